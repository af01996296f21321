"""The settings of a build's simulated skies."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from cmblenslike.base.limits import MAX_SIMULATIONS
from cmblenslike.base.settings import LowerCase, Multipole, NonNegative, Settings, as_list
from cmblenslike.build.settings.instrument import Pattern, TableName
from cmblenslike.experiment.foreground_settings import ForegroundSettings, PointSourceSettings
from cmblenslike.maps.lensing import Doppler

Count = Annotated[int, Field(ge=0, le=MAX_SIMULATIONS)]


class DopplerSettings(Settings):
    """The Sun's motion, as simulated skies feel it."""

    beta: Annotated[float, Field(ge=0, le=0.1)] = Doppler.beta
    """The speed, over that of light."""
    boost_factor: float | list[float] = Doppler.boost_factor
    """x coth(x/2) - 1, with x = h nu / k T: one for all splits, or a list with one for each.

    Unset, it follows from each split's ``frequency``, if that is given.
    """

    @property
    def factors(self) -> list[float]:
        """The boost factors that were given."""
        return self.boost_factor if isinstance(self.boost_factor, list) else [self.boost_factor]


class PotentialFiles(Settings):
    """Numbered files of harmonics, and the table of each that holds the lensing potential."""

    files: Pattern
    """Their name, with ``%d`` or ``%04d`` where the simulation's number goes."""
    table: TableName = 1
    """Its number from 1, or its name."""


class SimulationSettings(Settings):
    """How many simulations there are, and what all of them share."""

    count: Annotated[Count, Field(ge=8)]
    """Their number, which is at least 8."""
    seed: Annotated[int, Field(ge=0)] = 0
    """A simulated sky depends only on this and on its number."""
    first: Annotated[int, Field(ge=0)] = 0
    """The number in the name of the first simulation's files."""
    potential: Pattern | PotentialFiles | None = None
    """The harmonics of each simulation's input phi, which make the normalization more precise."""
    foregrounds_in: Annotated[Literal["signal", "noise"], LowerCase] | None = None
    """Which files hold the ``foregrounds``, if the user's simulations have their noise apart."""
    doppler: DopplerSettings | None = None
    """If set, simulated skies are aberrated and modulated by the observer's motion."""
    power_matching: Count = 0
    """On how many simulations their power is matched with the data's (Marzouk et al. App. A)."""
    sky_lmax: Multipole | None = None
    """Where the lensed sky ends behind a mask, and to which files of harmonics are read.

    Unset, it is 128 past ``lmax``: further if the data are maps whose mask brings more down.
    """
    input_lmax: Multipole | None = None
    """Where the unlensed sky and phi end. The power that skies then lack is added to their
    bandpowers.

    Unset, it is 1000 past ``lmax``: 2000 with BB, and less for T alone where that suffices.
    """

    @property
    def potential_files(self) -> PotentialFiles | None:
        """``potential`` in its long form."""
        if isinstance(self.potential, Path):
            return PotentialFiles.model_construct(files=self.potential)
        return self.potential


class SkyTruth(Settings):
    """How a simulated sky departs from the simulations that calibrate the analysis."""

    A_phiphi: NonNegative = 1.0
    """A factor on the power of its lenses."""
    tau_NL: NonNegative = 0.0
    """It is multiplied by 1 + f, where f is Gaussian with the spectrum tau_NL C_L^zeta*."""
    power: Annotated[float, Field(gt=0)] = 1.0
    """A factor on the power of both its signal and its noise."""
    noise_contrast: Annotated[float, Field(ge=1)] | None = None
    """A ``contrast`` of the noise in place of each split's own."""
    noise_power: Annotated[float, Field(ge=0, le=100)] = 1.0
    """A factor on the power of its noise alone."""
    noise_stripes: Annotated[float, Field(ge=0, le=100)] = 0.0
    """The power of further noise in stripes along the parallels, over that of each split's own.

    It lies in the modes whose m is at most a tenth of l.
    """
    point_sources: PointSourceSettings | None = None
    """Exactly this many sources, beside any ``foregrounds``."""
    foregrounds: ForegroundSettings = Field(default_factory=dict)
    """Further components. One with the name of a stated component takes its place."""
    extra_beam: Annotated[tuple[NonNegative, ...], BeforeValidator(as_list)] = ()
    """The FWHM in arcmin of a Gaussian beside the stated beam: for all splits, or for each."""
    polarization_angle: Annotated[tuple[float, ...], BeforeValidator(as_list)] = ()
    """Q + iU is multiplied by exp(2i angle), in degrees: for all splits, or for each."""

    @property
    def faults(self) -> dict[str, tuple[float, ...]]:
        """The last two, if they are set. Only the main maps' first frequency has them."""
        given = {"extra_beam": self.extra_beam, "polarization_angle": self.polarization_angle}
        return {key: values for key, values in given.items() if values}


class HeldOutSettings(SkyTruth):
    """Simulated skies that serve for no bias, normalization or covariance."""

    count: Annotated[Count, Field(ge=2)]
    """How many skies the group has."""
