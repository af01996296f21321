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
    """Bandpowers in exactly one of four formats."""

    tables: BandpowerTables | None = None
    """Plain tables."""
    sacc: SaccFile | None = None
    """A SACC file."""
    cmblikes: ExistingPath | None = None
    """The ``.dataset`` file of a binned Gaussian lensing likelihood."""
    plik_lite: ExistingPath | None = None
    """The ``.dataset`` file of Planck's plik_lite."""

    @model_validator(mode="after")
    def _check_one_format(self) -> Self:
        if sum(getattr(self, name) is not None for name in SourceSettings.model_fields) != 1:
            raise ValueError("give exactly one of tables, sacc, cmblikes and plik_lite")
        return self


class PartSettings(SourceSettings):
    """Published bandpowers, and which of them to keep."""

    use: list[_Block] | None = None
    """The spectra to keep, by default all. Kappa is ``pp`` here."""
    bins: dict[_Block, EllRange] = Field(default_factory=dict)
    """For each spectrum, the first and the last bandpower to keep, counted from one."""
    ell_range: dict[_Block, EllRange] = Field(default_factory=dict)
    """For each spectrum, the lowest and the highest multipole. Bins wholly inside are kept."""
    simulations: Annotated[int, Field(ge=1, le=MAX_SIMULATIONS)] | None = None
    """How many the covariance is the sample covariance of."""
    templates: dict[ParameterName, SpectrumTable] = Field(default_factory=dict)
    """For each parameter, the spectra that a unit of it adds. They are binned with the windows."""


class JointPartSettings(PartSettings):
    """A part that may hold lensing bandpowers."""

    marginalized: SourceSettings | None = None
    """The same lensing bandpowers, as published for use without CMB spectra."""


class ReconstructionSettings(EstimatorSettings):
    """The estimator behind published lensing bandpowers."""

    noise: NoiseSettings
    """That of the maps from which the lensing was reconstructed."""
    n0: Annotated[Literal["realization_dependent", "analytic"], LowerCase] = "realization_dependent"
    """Whether the N0 that was subtracted follows the data's own CMB power, or is fixed."""


class LensingPartSettings(JointPartSettings):
    """Published lensing bandpowers, and how they were reconstructed."""

    reconstruction: ReconstructionSettings | None = None
    """The estimator. It is needed for the cross terms, and to compute linear corrections."""
    compute_corrections: bool = True
    """Whether to compute linear corrections if none are published."""


class JoinSettings(Settings):
    """The parts of a data set, of which at least one is needed. `from_file` reads them."""

    cmb: PartSettings | None = None
    """CMB bandpowers."""
    lensing: LensingPartSettings | None = None
    """Lensing bandpowers."""
    joint: JointPartSettings | None = None
    """Bandpowers that come with their whole covariance, in place of ``cmb`` and ``lensing``."""
    tau_nl: ModulationTable | None = None
    """A modulation spectrum."""
    sky_fraction: SkySettings | None = None
    """Of each part and of their overlap. The cross terms go as overlap / (cmb lensing)."""
    cross_terms: bool = True
    """False leaves `cmb` and `lensing` uncorrelated."""
    cosmology: Cosmology | None = None
    """The fiducial one, as CAMB's arguments or as files. By default Planck's of 2018."""
    simulated: bool = False
    """Marks the data set as simulated."""
    check_conventions: bool = True
    """False skips the checks against the fiducial spectra and the stated bins."""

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
