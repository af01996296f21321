"""The settings of further maps of a build's sky."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from cmblenslike.base.settings import LowerCase, Settings
from cmblenslike.build.settings.instrument import FilterSettings, MaskSettings, SplitSettings
from cmblenslike.build.settings.names import Name

MAIN_MAPS = "main"
"""The name of the build's own ``splits``, ``mask`` and ``filter``."""


class ObservedMaps(NamedTuple):
    """Maps that are read or simulated, with all that they take from those that they are like."""

    splits: list[SplitSettings]
    mask: MaskSettings | None
    filter: FilterSettings
    noise_of: str = ""
    """The name of the maps that give the splits, unless those are the main ones."""

    @property
    def has_signal_files(self) -> bool:
        """Whether the user's simulations have their signal and their noise in separate files."""
        return all(split.simulations and split.simulations.noise for split in self.splits)


class MapsSettings(Settings):
    """Other maps of the same sky, or the same maps seen otherwise."""

    like: Name = MAIN_MAPS
    """The maps that give whatever is left out here."""
    splits: Annotated[list[SplitSettings], Field(min_length=1)] | None = None
    """Other splits. Where we simulate them, their noise is independent of all other splits'."""
    use_splits: Annotated[list[Annotated[int, Field(ge=1)]], Field(min_length=1)] | None = None
    """The splits that are kept, counted from 1."""
    difference: Annotated[Literal["splits"] | tuple[Name, Name], LowerCase] | None = None
    """Half of one set of maps less another, or of the first half of the splits less the rest."""
    mask: MaskSettings | None = None
    filter: FilterSettings | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.use_splits and len(set(self.use_splits)) < len(self.use_splits):
            raise ValueError("use_splits names a split twice")
        is_of_two = isinstance(self.difference, tuple)
        if is_of_two and (self.splits or self.use_splits or self.like != MAIN_MAPS):
            raise ValueError("a difference of two maps takes only a mask and a filter")
        return self
