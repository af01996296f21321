"""The settings of a forecast. docs/forecast.md describes each."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cmblenslike.experiment import BinSettings, CMBName, Cosmology, EstimatorSettings
from cmblenslike.limits import MAX_BANDPOWERS, require_at_most
from cmblenslike.noise import NoiseSettings
from cmblenslike.settings import EllRange, LowerCase, ParameterName, Settings, SkyFraction
from cmblenslike.theory.cosmology import ZETA_LMAX
from cmblenslike.theory.covariance import SkyCoverage
from cmblenslike.theory.lensed import Order


class SkySettings(Settings):
    """The sky fractions of the CMB spectra, of the reconstructions, and of their overlap."""

    cmb: SkyFraction
    lensing: SkyFraction
    overlap: Annotated[float, Field(ge=0, le=1)]

    @model_validator(mode="before")
    @classmethod
    def _from_one_number(cls, value: object) -> object:
        is_number = isinstance(value, int | float | str)
        return dict.fromkeys(cls.model_fields, value) if is_number else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.cmb + self.lensing - 1 - 1e-9 <= self.overlap <= min(self.cmb, self.lensing):
            raise ValueError("two parts of the sky of these sizes cannot have this overlap")
        return self

    @property
    def coverage(self) -> SkyCoverage:
        """The same fractions, for the covariance."""
        return SkyCoverage(self.cmb, self.lensing, self.overlap)


class LensingSettings(EstimatorSettings):
    """The lensing reconstruction and its bandpowers."""

    bins: BinSettings
    n0: Annotated[Literal["realization_dependent", "analytic"], LowerCase] = "realization_dependent"
    linear_corrections: bool = True

    @model_validator(mode="after")
    def _check_reach(self) -> Self:
        self.require_reach(self.bins.bins.lmax)
        return self


class ModulationSettings(EstimatorSettings):
    """The modulation reconstruction behind the tau_NL block."""

    range: EllRange = (1, 50)

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.range[0] < 1 or self.range[1] > ZETA_LMAX:
            raise ValueError(f"range must lie within 1 to {ZETA_LMAX}")
        self.require_reach(self.range[1])
        return self


class ForecastModulationSettings(ModulationSettings):
    """The modulation reconstruction, and the tau_NL of the simulated sky."""

    true_value: Annotated[float, Field(ge=0)] = 0.0


class ForecastSettings(Settings):
    """An experiment's numbers."""

    cosmology: Cosmology | None = None
    noise: NoiseSettings
    sky_fraction: SkySettings
    cmb: dict[CMBName, BinSettings] = Field(default_factory=dict)
    lensing: LensingSettings | None = None
    tau_nl: ForecastModulationSettings | None = None
    templates: dict[ParameterName, Literal["point_sources", "beam"]] = Field(default_factory=dict)
    derivative_order: Annotated[Order, LowerCase] = "all"
    seed: Annotated[int, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.cmb or self.lensing or self.tau_nl):
            raise ValueError("give at least one of cmb, lensing and tau_nl")
        binned = [*self.cmb.values(), *([self.lensing.bins] if self.lensing else [])]
        require_at_most(
            "the number of bandpowers", sum(len(b.bins) for b in binned), MAX_BANDPOWERS
        )
        if "point_sources" in self.templates.values() and "tt" not in self.cmb:
            raise ValueError("templates: point_sources needs tt under cmb")
        if "beam" in self.templates.values() and not (self.cmb and self.noise.beam):
            raise ValueError("templates: beam needs bandpowers under cmb, and noise.beam")
        return self

    @property
    def estimators(self) -> list[EstimatorSettings]:
        """The reconstructions that are asked for."""
        return [part for part in (self.lensing, self.tau_nl) if part]

    @property
    def cmb_lmax(self) -> int:
        """The highest CMB multipole that anything uses."""
        ends = [bins.bins.lmax for bins in self.cmb.values()]
        return max(ends + [part.cmb_lmax for part in self.estimators])
