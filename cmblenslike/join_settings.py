"""The settings of a join. docs/join.md describes each."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cmblenslike.base.limits import MAX_SIMULATIONS
from cmblenslike.base.settings import EllRange, ExistingPath, LowerCase, ParameterName, Settings
from cmblenslike.experiment import Cosmology
from cmblenslike.experiment.noise import NoiseSettings
from cmblenslike.experiment.settings import EstimatorSettings, SkySettings
from cmblenslike.formats.bandpower_tables import BandpowerTables
from cmblenslike.formats.modulation_table import ModulationTable
from cmblenslike.formats.sacc_file import SaccFile
from cmblenslike.formats.spectrum_table import SpectrumTable

_Block = Annotated[Literal["tt", "te", "ee", "bb", "pp"], LowerCase]


class SourceSettings(Settings):
    """Bandpowers in one of four formats."""

    tables: BandpowerTables | None = None
    sacc: SaccFile | None = None
    cmblikes: ExistingPath | None = None
    plik_lite: ExistingPath | None = None

    @model_validator(mode="after")
    def _check_one_format(self) -> Self:
        if sum(getattr(self, name) is not None for name in SourceSettings.model_fields) != 1:
            raise ValueError("give exactly one of tables, sacc, cmblikes and plik_lite")
        return self


class PartSettings(SourceSettings):
    """Published bandpowers, and which of them to keep."""

    use: list[_Block] | None = None
    bins: dict[_Block, EllRange] = Field(default_factory=dict)
    """The first and the last bandpower to keep, counted from one."""
    ell_range: dict[_Block, EllRange] = Field(default_factory=dict)
    simulations: Annotated[int, Field(ge=1, le=MAX_SIMULATIONS)] | None = None
    """How many the covariance is the sample covariance of."""
    templates: dict[ParameterName, SpectrumTable] = Field(default_factory=dict)


class JointPartSettings(PartSettings):
    """A part that may hold lensing bandpowers."""

    marginalized: SourceSettings | None = None
    """The same lensing bandpowers, as published for use without CMB spectra."""


class ReconstructionSettings(EstimatorSettings):
    """The estimator behind published lensing bandpowers."""

    noise: NoiseSettings
    n0: Annotated[Literal["realization_dependent", "analytic"], LowerCase] = "realization_dependent"


class LensingPartSettings(JointPartSettings):
    """Published lensing bandpowers, and how they were reconstructed."""

    reconstruction: ReconstructionSettings | None = None
    compute_corrections: bool = True
    """Whether to compute linear corrections if none are published."""


class JoinSettings(Settings):
    """The parts of a data set."""

    cmb: PartSettings | None = None
    lensing: LensingPartSettings | None = None
    joint: JointPartSettings | None = None
    """Bandpowers that come with their whole covariance, in place of ``cmb`` and ``lensing``."""
    tau_nl: ModulationTable | None = None
    sky_fraction: SkySettings | None = None
    cross_terms: bool = True
    cosmology: Cosmology | None = None
    simulated: bool = False
    check_conventions: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.cmb or self.lensing or self.joint or self.tau_nl):
            raise ValueError("give at least one of cmb, lensing, joint and tau_nl")
        if self.joint and (self.cmb or self.lensing):
            raise ValueError("give joint, or cmb and lensing, not both")
        if self.needs_cross_terms and not (self.sky_fraction and self.reconstruction):
            raise ValueError("E8 and D4 need sky_fraction and lensing.reconstruction")
        return self

    @property
    def needs_cross_terms(self) -> bool:
        """Whether there are two parts whose cross-covariance is wanted."""
        return bool(self.cmb and self.lensing and self.cross_terms)

    @property
    def reconstruction(self) -> ReconstructionSettings | None:
        """The estimator of the lensing part, if it is stated."""
        return self.lensing.reconstruction if self.lensing else None
