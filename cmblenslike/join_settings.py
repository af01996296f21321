"""The settings of a join."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cmblenslike.base.limits import MAX_SIMULATIONS
from cmblenslike.base.settings import (
    EllRange,
    ExistingPath,
    LowerCase,
    ParameterName,
    Settings,
    one_or_many,
)
from cmblenslike.experiment import Cosmology
from cmblenslike.experiment.calibration import CalibrationSettings, ExperimentName
from cmblenslike.experiment.noise import NoiseSettings
from cmblenslike.experiment.settings import EstimatorSettings, SkySettings
from cmblenslike.experiment.sky import OverlapSettings, Sky
from cmblenslike.formats.bandpower_tables import BandpowerTables
from cmblenslike.formats.modulation_table import ModulationTable
from cmblenslike.formats.sacc_file import SaccFile
from cmblenslike.formats.spectrum_table import SpectrumTable

_Block = Annotated[str, LowerCase]


class SourceSettings(Settings):
    """Bandpowers in exactly one format."""

    tables: BandpowerTables | None = None
    """Plain tables."""
    sacc: SaccFile | None = None
    """A SACC file."""
    cmblikes: ExistingPath | None = None
    """A binned Gaussian lensing ``.dataset`` in cobaya's CMBlikes format, with its corrections."""
    plik_lite: ExistingPath | None = None
    """The ``.dataset`` file of Planck's plik_lite."""
    candl: ExistingPath | None = None
    """The YAML file of a likelihood in candl's format."""

    @model_validator(mode="after")
    def _check_one_format(self) -> Self:
        if sum(getattr(self, name) is not None for name in SourceSettings.model_fields) != 1:
            raise ValueError("give exactly one of tables, sacc, cmblikes, plik_lite and candl")
        return self


class PartSettings(SourceSettings):
    """Published bandpowers, and which of them to keep."""

    name: ExperimentName | None = None
    """The experiment, in letters, digits and ``_``. Its CMB and lensing parts have the same name.
    """
    sky: Sky | None = None
    """The fraction of the sky that the part covers, or its mask."""
    calibration: CalibrationSettings | None = None
    """Its parameters. By default the files' own, or else ``A_NAME`` and ``P_NAME``.

    A lensing part takes those of its CMB part.
    """
    parameter_names: dict[str, ParameterName] = Field(default_factory=dict)
    """Other names for the calibrations and templates of the files, as in ``{Tcal: T_spt}``."""
    use: list[_Block] | None = None
    """The spectra to keep, by default all. Kappa is ``pp`` here."""
    bins: dict[_Block, EllRange] = Field(default_factory=dict)
    """For each spectrum, the first and the last bandpower to keep, counted from one."""
    ell_range: dict[_Block, EllRange] = Field(default_factory=dict)
    """For each spectrum, the lowest and the highest multipole. Bins wholly inside are kept."""
    simulations: Annotated[int, Field(ge=1, le=MAX_SIMULATIONS)] | None = None
    """If the covariance is a pure sample covariance, the number of simulations behind it.

    The likelihood then applies the Hartlap factor for the bins that its cuts leave.
    """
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


class LensingOrigin(Settings):
    """Where and how one experiment's lensing was reconstructed."""

    sky: Sky | None = None
    """The fraction of the sky that it covers, or the mask of its maps."""
    reconstruction: ReconstructionSettings | None = None
    """The estimator. It is needed for the cross terms, and to compute linear corrections."""
    quadratic: bool = True
    """False for bandpowers that are not a quadratic estimate, such as MUSE's. They need no
    `reconstruction` and no linear corrections, and of the cross terms they get E8 alone."""

    @model_validator(mode="after")
    def _check_estimator(self) -> Self:
        if self.reconstruction and not self.quadratic:
            raise ValueError("a reconstruction describes a quadratic estimator: remove one")
        return self


class LensingPartSettings(JointPartSettings, LensingOrigin):
    """Published lensing bandpowers, and how they were reconstructed."""

    experiments: dict[ExperimentName, LensingOrigin] = Field(default_factory=dict)
    """In place of `name` and its companions, if the files hold several experiments' bandpowers
    with the covariance between them."""
    compute_corrections: bool = True
    """Whether to compute linear corrections if none are published."""

    @model_validator(mode="after")
    def _check_one_description(self) -> Self:
        single = self.model_fields_set & {"name", "calibration", *LensingOrigin.model_fields}
        if self.experiments and single:
            raise ValueError(f"give experiments or {single.pop()}, not both")
        return self

    @property
    def origins(self) -> Mapping[str, LensingOrigin]:
        """Each experiment's description, under an empty name if it has none."""
        return self.experiments or {self.name or "": self}


class JoinSettings(Settings):
    """The parts of a data set, of which at least one is needed."""

    cmb: Annotated[list[PartSettings], one_or_many(PartSettings)] = Field(default_factory=list)
    """CMB bandpowers: one part, or a list of named ones."""
    lensing: Annotated[list[LensingPartSettings], one_or_many(LensingPartSettings)] = Field(
        default_factory=list
    )
    """Lensing bandpowers: one part, or a list of named ones."""
    joint: JointPartSettings | None = None
    """Bandpowers that come with their whole covariance, in place of ``cmb`` and ``lensing``."""
    tau_nl: ModulationTable | None = None
    """A modulation spectrum."""
    overlaps: list[OverlapSettings] = Field(default_factory=list)
    """The sky that two parts have in common, where their masks do not give it."""
    sky_fraction: SkySettings | None = None
    """For one experiment, both parts' `sky` and their overlap at once."""
    cross_terms: bool = True
    """False leaves the parts uncorrelated."""
    cosmology: Cosmology | None = None
    """The fiducial one, as CAMB's arguments or as files. By default Planck's of 2018."""
    simulated: bool = False
    """Marks the data set as simulated."""
    check_conventions: bool = True
    """False skips the checks against the fiducial spectra and the stated bins."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not (self.parts or self.tau_nl):
            raise ValueError("give at least one of cmb, lensing, joint and tau_nl")
        if self.joint and (self.cmb or self.lensing):
            raise ValueError("give joint, or cmb and lensing, not both")
        names = {part.name or "" for part in self.cmb}
        names |= {name for part in self.lensing for name in part.origins}
        if "" in names and max(len(names), len(self.cmb), len(self.lensing)) > 1:
            raise ValueError("give every part the `name` of its experiment")
        has_skies = self.overlaps or any(part.sky for _, part in self.parts)
        if self.sky_fraction and (has_skies or len(names) > 1):
            raise ValueError("sky_fraction is for one experiment, in place of `sky` and overlaps")
        return self

    @property
    def parts(self) -> list[tuple[str, PartSettings]]:
        """Each part of bandpowers, after its key: ``cmb``, ``lensing`` or ``joint``."""
        joint = [self.joint] if self.joint else []
        # Lensing is reconstructed from the maps of its experiment, so it takes their calibration.
        stated = {part.name: part.calibration for part in self.cmb}
        lensing = [
            part.model_copy(update={"calibration": part.calibration or stated.get(part.name)})
            if not (part.candl or part.experiments)
            else part
            for part in self.lensing
        ]
        kinds: dict[str, Sequence[PartSettings]] = {
            "cmb": self.cmb,
            "lensing": lensing,
            "joint": joint,
        }
        return [(kind, part) for kind, parts in kinds.items() for part in parts]
