"""The settings that describe the maps of a build."""

import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from cmblenslike.base.settings import (
    ExistingPath,
    Frequency,
    LowerCase,
    NonNegative,
    Settings,
    SettingsPath,
    SkyFraction,
    as_list,
)
from cmblenslike.build.filters import LOOSEST_TOLERANCE
from cmblenslike.maps.filter.optimal import DEFAULT_TOLERANCE
from cmblenslike.maps.fits import MapConventions, inspect
from cmblenslike.maps.geometry.car import Car

Latitude = Annotated[float, Field(ge=-90, le=90)]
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
    """What a FITS header may leave unsaid. Where the header speaks, these must agree with it."""

    unit: str | None = None
    """K, mK or uK."""
    ordering: str | None = None
    """RING or NESTED."""
    polarization_convention: str | None = None
    """COSMO or IAU, which differ in the sign of U."""

    @property
    def stated(self) -> MapConventions:
        """The same, for the readers."""
        return MapConventions(self.unit, self.ordering, self.polarization_convention)


class MapFile(FileConventions):
    """One FITS file. A bare path will do where its header says everything."""

    file: ExistingPath
    """Its path."""


def _from_path(value: object) -> object:
    return {"file": value} if isinstance(value, str | Path) else value


MapFileOrPath = Annotated[MapFile, BeforeValidator(_from_path)]


class SkyConventions(FileConventions):
    """The same for maps of the sky."""

    masked_by: ExistingPath | None = None
    """The file of a mask by which they were already multiplied. It is divided out."""

    @property
    def stated(self) -> MapConventions:
        """The same, for the readers."""
        return replace(super().stated, masked_by=self.masked_by)


class DataFile(SkyConventions, MapFile):
    """A measured map, or its harmonics. A bare path will do where its header says everything."""


class MaskFile(MapFile):
    """A mask, and its column in a file that holds several."""

    column: str | None = None
    """The name of that column."""


class VarianceFile(MapFile):
    """A map of each pixel's noise variance."""

    inverse: bool = False
    """True if it holds one over the variance, as ACT's ``ivar`` files do."""


class CarSettings(Settings):
    """CAR pixels: those of a file or of pixell's whole sky, and the part of them that is used."""

    file: ExistingPath | None = None
    """Any map in those pixels, of which only the header is read. A bare path will do."""
    resolution: Annotated[float, Field(ge=0.1)] | None = None
    """The side of a pixel on the equator, in arcmin."""
    declination: tuple[Latitude, Latitude] | None = None
    """The lowest and the highest that are kept, in degrees."""
    right_ascension: tuple[float, float] | None = None
    """The western and the eastern end, in degrees: [-50, 50] and [310, 50] are the same."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.file is None) == (self.resolution is None):
            raise ValueError("give either file or resolution")
        if self.declination and self.declination[0] >= self.declination[1]:
            raise ValueError("declination: give [lowest, highest]")
        _ = self.geometry
        return self

    @cached_property
    def geometry(self) -> Car:
        """The pixels."""
        ends = {"latitudes": self.declination, "longitudes": self.right_ascension}
        if self.resolution is not None:
            return Car.from_resolution(self.resolution, **ends)
        assert self.file is not None
        if (image := inspect(self.file).image) is None:
            raise ValueError(f"{self.file} is not a CAR map. For HEALPix, give nside")
        return image.geometry.cropped(**ends)


CarOrPath = Annotated[CarSettings, BeforeValidator(_from_path)]


class BeamFile(Settings):
    """One of several beams in a FITS file."""

    file: ExistingPath
    """Its path."""
    table: TableName | None = None
    """The table that holds it: its number from 1, or its name."""
    column: Annotated[tuple[str, ...], BeforeValidator(as_list), Field(max_length=3)] = ()
    """The name of its column, or those of the columns for T and for polarization."""


class SimulationFiles(SkyConventions):
    """Numbered FITS files. With ``noise``, each simulation is the sum of two files."""

    files: Pattern
    """Maps or harmonics, with ``%d`` or ``%04d`` where the simulation's number goes."""
    noise: Pattern | None = None
    """The same for the noise, if ``files`` hold only the signal. tau_NL needs them apart."""


class HoleSettings(Settings):
    """Source holes at random places. Sizes are in arcmin."""

    count: Annotated[int, Field(ge=1, le=1_000_000)]
    """How many there are on the whole sky."""
    radius: Annotated[float, Field(gt=0)]
    """That of each."""
    apodization: NonNegative
    """The width of the cosine taper around each."""


class MaskSettings(Settings):
    """The product of a file, a galactic-like cut and source holes, as far as each is given."""

    map: Annotated[MaskFile, BeforeValidator(_from_path)] | None = None
    """A FITS file of the mask."""
    sky_fraction: SkyFraction = 1.0
    """What a cut about the galactic plane keeps."""
    apodization: NonNegative
    """The width of a cosine taper, in arcmin. Give 0 for a ``map`` that has its own."""
    holes: HoleSettings | None = None
    """Source holes at random places."""
    pure_b: bool = True
    """Whether BB is purified of the E modes that the mask leaks into it."""


class MapNoiseSettings(Settings):
    """The noise of one map: levels or a file of variances, and its colour.

    It sets the filters and the analytic covariance, even where the simulations are files. The
    white spectrum is multiplied by

        1 + (knee / l)^slope.
    """

    temperature: NonNegative | None = None
    """The white level, in uK-arcmin."""
    polarization: NonNegative | None = None
    """That of Q and of U. Unset, it is sqrt(2) times ``temperature``."""
    contrast: Annotated[float, Field(ge=1)] = 1.0
    """The variance on the ecliptic over that at its poles."""
    variance: Annotated[VarianceFile, BeforeValidator(_from_path)] | None = None
    """A map of each pixel's variance, in place of the three above."""
    knee: NonNegative = 0.0
    """The multipole at which the noise power is twice the white one, or 0 for white noise."""
    slope: Annotated[float, Field(gt=0)] = 2.0
    """That of the 1/f noise."""
    plateau: Annotated[float, Field(ge=1)] = 1.0
    """The multipole below which the noise stops rising, as in maps that lack their largest scales.

    Source holes scatter those scales to every l, so they can set the errors though they are unused.
    """

    @model_validator(mode="after")
    def _check(self) -> Self:
        has_levels = self.polarization is not None or self.contrast != 1
        if (self.temperature is None) == (self.variance is None) or (self.variance and has_levels):
            raise ValueError("give either temperature (and polarization, contrast), or variance")
        return self


class SplitSettings(Settings):
    """One map of the sky, whose noise is independent of any other's."""

    frequency: Frequency | None = None
    """In GHz. Splits of different frequencies are combined: the first of each, and so on."""
    beam: Annotated[NonNegative | ExistingPath | BeamFile, Field(union_mode="left_to_right")]
    """A Gaussian's FWHM in arcmin, or a FITS or text file of b_l."""
    noise: MapNoiseSettings
    """Its level, pattern and colour."""
    data: Annotated[DataFile, BeforeValidator(_from_path)] | None = None
    """The measured map, or its harmonics. Unset, one more simulation stands for it."""
    simulations: SimulationFiles | None = None
    """The user's lensed simulations of this map. Unset, the build makes its own."""


class StripeSettings(Settings):
    """The Fourier modes that are cut from the data and from every simulation."""

    lx: NonNegative = 0.0
    """Those with a lower wavenumber along the rings: stripes of constant declination."""
    ly: NonNegative = 0.0
    """Those with a lower wavenumber across the rings. It needs CAR."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.lx or self.ly):
            raise ValueError("give lx, ly or both")
        return self


class FilterSettings(Settings):
    """How maps are inverse-variance filtered."""

    kind: Annotated[Literal["isotropic", "optimal"], LowerCase] = "isotropic"
    """Weights for each l on the apodized map, or conjugate gradients with mask and uneven noise."""
    fill_holes: Annotated[float, Field(gt=0)] | None = None
    """The radius in arcmin up to which the isotropic filter inpaints the mask's holes."""
    templates: list[MapFileOrPath] = Field(default_factory=list)
    """Maps that the optimal filter projects out of T."""
    tolerance: Annotated[float, Field(ge=1e-6, le=LOOSEST_TOLERANCE)] = DEFAULT_TOLERANCE
    """The relative rms error that the optimal filter may leave in each field and octave of l."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.templates and self.kind != "optimal":
            raise ValueError("only the optimal filter can project templates")
        if self.fill_holes and self.kind == "optimal":
            raise ValueError("the optimal filter allows for holes by itself: leave out fill_holes")
        return self
