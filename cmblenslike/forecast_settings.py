"""The settings of a forecast. docs/forecast.md describes each."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cmblenslike.base.limits import MAX_BANDPOWERS, require_at_most, require_memory
from cmblenslike.base.settings import LowerCase, ParameterName, Settings
from cmblenslike.experiment import Cosmology
from cmblenslike.experiment.noise import NoiseSettings
from cmblenslike.experiment.settings import (
    BinSettings,
    CMBName,
    EstimatorSettings,
    LensingSettings,
    ModulationSettings,
    SkySettings,
)
from cmblenslike.theory.cosmology import LENSING_MARGIN
from cmblenslike.theory.lensed import Order

# Fitted to the peaks of forecasts of up to 4500 bandpowers, in bytes.
_BASE_MEMORY = 0.3e9
_PER_BIN_AND_MULTIPOLE = 80  # While the derivatives by the lenses are made.
_PER_PAIR_OF_BINS = 60  # While the terms of the covariance are summed and inverted.


class ForecastModulationSettings(ModulationSettings):
    """The modulation reconstruction, and the tau_NL of the simulated sky."""

    true_value: Annotated[float, Field(ge=0)] = 0.0
    """The tau_NL of the simulated sky."""


class ForecastSettings(Settings):
    """An experiment's numbers. At least one of ``cmb``, ``lensing`` and ``tau_nl`` is needed."""

    cosmology: Cosmology | None = None
    """Arguments of ``camb.set_params``, or files of spectra. By default, Planck's of 2018."""
    noise: NoiseSettings
    """The noise of the map from which everything is measured."""
    sky_fraction: SkySettings
    """One number, or one for each part. tau_NL has that of lensing."""
    cmb: dict[CMBName, BinSettings] = Field(default_factory=dict)
    """The bins of any of ``tt``, ``te``, ``ee`` and ``bb``."""
    lensing: LensingSettings | None = None
    """The lensing reconstruction and its bins."""
    tau_nl: ForecastModulationSettings | None = None
    """The modulation reconstruction."""
    templates: dict[ParameterName, Literal["point_sources", "beam"]] = Field(default_factory=dict)
    """The shape that each named parameter adds to the CMB bandpowers.

    ``point_sources`` is TT with D_3000 = 1 uK^2. For ``beam``, the parameter is the fraction by
    which the true FWHM is larger.
    """
    derivative_order: Annotated[Order, LowerCase] = "all"
    """``first`` gives the paper's covariance: first order in C^phiphi, and no higher-order term."""
    seed: Annotated[int, Field(ge=0)] | None = None
    """Draws the data from their covariance. Without it they have no scatter."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.cmb or self.lensing or self.tau_nl):
            raise ValueError("give at least one of cmb, lensing and tau_nl")
        require_at_most("the number of bandpowers", self.size, MAX_BANDPOWERS)
        if "point_sources" in self.templates.values() and "tt" not in self.cmb:
            raise ValueError("templates: point_sources needs tt under cmb")
        if "beam" in self.templates.values() and not (self.cmb and self.noise.beam):
            raise ValueError("templates: beam needs bandpowers under cmb, and noise.beam")
        return self

    @property
    def size(self) -> int:
        """The number of Gaussian bandpowers."""
        binned = [*self.cmb.values(), *([self.lensing.bins] if self.lensing else [])]
        return sum(len(binning.bins) for binning in binned)

    @property
    def peak_memory(self) -> float:
        """An estimate of the bytes that the forecast needs."""
        multipoles = self.cmb_lmax + LENSING_MARGIN
        per_bin = max(_PER_BIN_AND_MULTIPOLE * multipoles, _PER_PAIR_OF_BINS * self.size)
        return _BASE_MEMORY + self.size * per_bin

    def require_memory(self) -> None:
        """Refuse a forecast that this process has no room for."""
        what = f"a forecast of {self.size} bandpowers to l = {self.cmb_lmax}"
        require_memory(what, self.peak_memory, "use wider bins")

    @property
    def estimators(self) -> list[EstimatorSettings]:
        """The reconstructions that are asked for."""
        return [part for part in (self.lensing, self.tau_nl) if part]

    @property
    def cmb_lmax(self) -> int:
        """The highest CMB multipole that anything uses."""
        ends = [bins.bins.lmax for bins in self.cmb.values()]
        return max(ends + [part.cmb_lmax for part in self.estimators])
