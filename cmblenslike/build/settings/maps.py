"""The settings of further maps of a build's sky."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from cmblenslike.base.settings import Frequency, LowerCase, Settings
from cmblenslike.build.settings.instrument import FilterSettings, MaskSettings, SplitSettings
from cmblenslike.build.settings.names import Name
from cmblenslike.experiment.foreground_settings import Deprojection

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
    def channels(self) -> dict[float | None, list[int]]:
        """The places of each frequency's splits."""
        frequencies = [split.frequency for split in self.splits]
        return {own: [n for n, f in enumerate(frequencies) if f == own] for own in frequencies}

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
    frequency: Frequency | None = None
    """One of several frequencies, which is taken by itself."""
    deproject: Deprojection | None = None
    """What is nulled in the combination of the frequencies."""
    use_splits: Annotated[list[Annotated[int, Field(ge=1)]], Field(min_length=1)] | None = None
    """The splits that are kept, counted from 1."""
    difference: Annotated[Literal["splits"] | tuple[Name, Name], LowerCase] | None = None
    """``[A, B]`` is half of the maps A less the maps B, split by split.

    B is first brought to A's beam, and both get A's mask and filter unless others are given.
    ``splits`` is half of the first half of the splits less the rest.
    """
    mask: MaskSettings | None = None
    """Another mask, which replaces the whole of that key."""
    filter: FilterSettings | None = None
    """Another filter, likewise."""

    @property
    def chooses_channels(self) -> bool:
        """Whether it says what is made of several frequencies."""
        return self.frequency is not None or self.deproject is not None

    @property
    def made_of(self) -> tuple[str, ...]:
        """The names of the two maps of a difference, or else of those that it is ``like``."""
        return self.difference if isinstance(self.difference, tuple) else (self.like,)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.use_splits and len(set(self.use_splits)) < len(self.use_splits):
            raise ValueError("use_splits names a split twice")
        is_of_two = isinstance(self.difference, tuple)
        if self.frequency and self.deproject:
            raise ValueError("deproject needs all the frequencies, so leave out frequency")
        is_changed = self.splits or self.use_splits or self.chooses_channels
        if is_of_two and (is_changed or self.like != MAIN_MAPS):
            raise ValueError("a difference of two maps takes only a mask and a filter")
        return self
