"""The settings that describe the maps of a build. docs/build.md describes each."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cmblenslike.base.settings import ExistingPath, LowerCase, Settings, SettingsPath, SkyFraction
from cmblenslike.maps.fits import MapConventions

NonNegative = Annotated[float, Field(ge=0)]
TableName = Annotated[int, Field(ge=1)] | str
"""A table of a FITS file: its number from 1, or its name."""


def numbered(pattern: Path, index: int) -> Path:
    """Return the file of one simulation: ``pattern`` with ``%d`` or ``%04d`` filled in.

    A folder that exists keeps its name, whatever is in it.
    """
    folder = next(parent for parent in pattern.parents if parent.is_dir())
    rest = str(pattern.relative_to(folder))
    return folder / re.sub(r"%\d*[dis]", lambda field: field[0] % index, rest)


def _check_pattern(pattern: Path) -> Path:
    if not pattern.name or numbered(pattern, 0) == numbered(pattern, 1):
        raise ValueError(
            f"{pattern} needs %d, or %04d and the like, where the simulation's number goes"
        )
    return pattern


Pattern = Annotated[SettingsPath, AfterValidator(_check_pattern)]


class FileConventions(Settings):
    """What a FITS header may leave unsaid."""

    unit: str | None = None
    ordering: str | None = None
    polarization_convention: str | None = None

    @property
    def stated(self) -> MapConventions:
        """The same, for the readers."""
        return MapConventions(self.unit, self.ordering, self.polarization_convention)


class MapFile(FileConventions):
    """One FITS file. A bare path will do where its header says everything."""

    file: ExistingPath


def _from_path(value: object) -> object:
    return {"file": value} if isinstance(value, str | Path) else value


MapFileOrPath = Annotated[MapFile, BeforeValidator(_from_path)]


class MaskFile(MapFile):
    """A mask, and its column in a file that holds several."""

    column: str | None = None


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


class BeamFile(Settings):
    """One of several beams in a FITS file."""

    file: ExistingPath
    table: TableName | None = None
    column: Annotated[tuple[str, ...], BeforeValidator(_as_list), Field(max_length=3)] = ()


class SimulationFiles(FileConventions):
    """Numbered FITS files. With ``noise``, each simulation is the sum of two files."""

    files: Pattern
    noise: Pattern | None = None


class HoleSettings(Settings):
    """Source holes at random places. Sizes are in arcmin."""

    count: Annotated[int, Field(ge=1, le=1_000_000)]
    radius: Annotated[float, Field(gt=0)]
    apodization: NonNegative


class MaskSettings(Settings):
    """The product of a file, a galactic-like cut and source holes, as far as each is given."""

    map: Annotated[MaskFile, BeforeValidator(_from_path)] | None = None
    sky_fraction: SkyFraction = 1.0
    apodization: NonNegative
    holes: HoleSettings | None = None


class MapNoiseSettings(Settings):
    """The noise of one map: levels in uK-arcmin or a file of variances, and its colour."""

    temperature: NonNegative | None = None
    polarization: NonNegative | None = None
    contrast: Annotated[float, Field(ge=1)] = 1.0
    variance: MapFileOrPath | None = None
    knee: NonNegative = 0.0
    slope: Annotated[float, Field(gt=0)] = 2.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        has_levels = self.polarization is not None or self.contrast != 1
        if (self.temperature is None) == (self.variance is None) or (self.variance and has_levels):
            raise ValueError("give either temperature (and polarization, contrast), or variance")
        return self


class SplitSettings(Settings):
    """One map of the sky, whose noise is independent of any other's."""

    beam: Annotated[NonNegative | ExistingPath | BeamFile, Field(union_mode="left_to_right")]
    noise: MapNoiseSettings
    data: MapFileOrPath | None = None
    simulations: SimulationFiles | None = None


class FilterSettings(Settings):
    """How maps are inverse-variance filtered."""

    kind: Annotated[Literal["isotropic", "optimal"], LowerCase] = "isotropic"
    templates: list[MapFileOrPath] = Field(default_factory=list)
    tolerance: Annotated[float, Field(ge=1e-6, lt=1)] = 1e-3

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.templates and self.kind != "optimal":
            raise ValueError("only the optimal filter can project templates")
        return self
