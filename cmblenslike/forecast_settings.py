"""The settings of a forecast. docs/forecast.md describes each."""

from typing import Annotated, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from cmblenslike.base.limits import MAX_BANDPOWERS, MAX_SPLITS, require_at_most, require_memory
from cmblenslike.base.settings import LowerCase, ParameterName, Settings, given_keys
from cmblenslike.experiment import Cosmology
from cmblenslike.experiment.calibration import CalibrationSettings, ExperimentName
from cmblenslike.experiment.foreground_settings import Deprojection, ForegroundSettings
from cmblenslike.experiment.noise import NoiseSettings
from cmblenslike.experiment.outside_lensing import LensingCurveSettings, TracerSettings
from cmblenslike.experiment.settings import (
    BinSettings,
    CMBName,
    EstimatorSettings,
    LensingSettings,
    ModulationSettings,
    SkySettings,
)
from cmblenslike.experiment.sky import ExperimentSky, OverlapSettings
from cmblenslike.maps.foregrounds import parameter_of
from cmblenslike.theory.cosmology import LENSING_MARGIN
from cmblenslike.theory.lensed import Order
from cmblenslike.theory.splits import lensing_pairing, split_groups

# Fitted to the peaks of forecasts of up to 4500 bandpowers, in bytes.
_BASE_MEMORY = 0.3e9
_PER_BIN_AND_MULTIPOLE = 80  # While the derivatives by the lenses are made.
_PER_PAIR_OF_BINS = 60  # While the terms of the covariance are summed and inverted.


class ForecastLensingSettings(LensingSettings):
    """The lensing reconstruction, and how it uses the splits."""

    across_splits: bool | None = None
    """Whether its legs are from different splits. Unset, they are if there are four or more."""
    deproject: Deprojection | None = None
    """What is nulled in its combination of ``noise.channels``. Unset, the same as for ``cmb``."""
    iterative: bool = False
    """Whether it delenses its maps and estimates again, until that gains no more."""


_Lensing = Annotated[
    Annotated[ForecastLensingSettings, Tag("[estimator]")]
    | Annotated[LensingCurveSettings, Tag("[curve]")],
    Discriminator(lambda value: "[curve]" if "noise" in given_keys(value) else "[estimator]"),
]


class ForecastModulationSettings(ModulationSettings):
    """The modulation reconstruction, and the tau_NL of the simulated sky."""

    true_value: Annotated[float, Field(ge=0)] = 0.0
    """The tau_NL of the simulated sky."""
    across_splits: bool | None = None
    """Whether its legs are from different splits. Unset, they are if there are any."""
    deproject: Deprojection | None = None
    """As for lensing."""


class _Measured(Settings):
    """What an experiment measures. At least one of ``cmb``, ``lensing`` and ``tau_nl``."""

    splits: Annotated[int, Field(ge=1, le=MAX_SPLITS)] | None = None
    """Into how many equally deep splits the map is divided. Its ``noise`` is that of their mean."""
    cmb: dict[CMBName, BinSettings] = Field(default_factory=dict)
    """The bins of any of ``tt``, ``te``, ``ee`` and ``bb``."""
    foregrounds: ForegroundSettings = Field(default_factory=dict)
    """What its maps hold beside the CMB."""
    deproject: Deprojection = ()
    """What is nulled in the combination of ``noise.channels``."""
    delensed: bool = False
    """Whether those are of maps delensed by its own ``lensing``, the ``tracer``, or both."""
    lensing: _Lensing | None = None
    """The lensing reconstruction or its curve of ``noise``, and its bins."""
    tau_nl: ForecastModulationSettings | None = None
    """The modulation reconstruction."""
    templates: dict[ParameterName, Literal["point_sources", "beam"]] = Field(default_factory=dict)
    """The shape that each named parameter adds to the CMB bandpowers.

    ``point_sources`` is TT with D_3000 = 1 uK^2. For ``beam``, the parameter is the fraction by
    which the true FWHM is larger.
    """

    @property
    def lensing_estimator(self) -> ForecastLensingSettings | None:
        """``lensing``, unless that is a curve of noise."""
        return self.lensing if isinstance(self.lensing, ForecastLensingSettings) else None

    @property
    def lensing_maps(self) -> list[range]:
        """The splits in each map that the lensing estimator takes."""
        assert self.lensing_estimator is not None
        splits = self.splits or 1
        return split_groups(splits, lensing_pairing(splits, self.lensing_estimator.across_splits))

    def _require_consistent(self, noise: NoiseSettings) -> None:
        if not (self.cmb or self.lensing or self.tau_nl):
            raise ValueError("give at least one of cmb, lensing and tau_nl")
        if self.delensed and not self.cmb:
            raise ValueError("delensed: give the bins of the spectra to delens under cmb")
        lensing = self.lensing_estimator
        if lensing and lensing.iterative and len(self.lensing_maps) > 1:
            raise ValueError(
                "lensing.iterative: the iterative estimator takes one map, the mean of the splits. "
                "Set lensing.across_splits: false"
            )
        is_across = any(each.across_splits for each in (lensing, self.tau_nl) if each)
        if is_across and (self.splits or 1) == 1:
            raise ValueError("across_splits needs two splits or more: give their number as splits")
        if not noise.channels and any(own.deproject for own in (self, lensing, self.tau_nl) if own):
            raise ValueError("deproject needs several frequencies: give noise.channels")
        if "point_sources" in self.templates.values() and "tt" not in self.cmb:
            raise ValueError("templates: point_sources needs tt under cmb")
        if "beam" in self.templates.values() and not (self.cmb and noise.beam):
            raise ValueError("templates: beam needs bandpowers under cmb, and noise.beam")


class ForecastExperiment(_Measured):
    """One of a forecast's ``experiments``, with the keys ``splits`` to ``templates`` too."""

    name: ExperimentName
    """What its blocks are called, as in ``NAME.tt``."""
    noise: NoiseSettings
    """The noise of the map from which everything is measured. It is independent of the others'."""
    sky: ExperimentSky
    """A fraction or a mask, or one each for the CMB and lensing. tau_NL has that of lensing."""
    calibration: CalibrationSettings | None = None
    """The names of its calibration parameters. By default, ``A_NAME`` and ``P_NAME``."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._require_consistent(self.noise)
        return self

    @property
    def calibrated_by(self) -> CalibrationSettings:
        """The stated ``calibration``, or else the default."""
        return self.calibration or CalibrationSettings.named_after(self.name)

    @property
    def parameters(self) -> list[str]:
        """The names of its calibrations and templates."""
        amplitudes = (parameter_of(name, self.name) for name in self.foregrounds)
        calibrations = filter(None, self.calibrated_by.model_dump().values())
        return [*calibrations, *self.templates, *amplitudes]

    @property
    def binnings(self) -> dict[str, BinSettings]:
        """The bins of each Gaussian block, by spectrum."""
        lensing = {"pp": self.lensing.bins} if self.lensing else {}
        return {str(name): bins for name, bins in self.cmb.items()} | lensing

    @property
    def estimators(self) -> list[EstimatorSettings]:
        """The reconstructions that are asked for."""
        return [each for each in (self.lensing_estimator, self.tau_nl) if each]

    @property
    def cmb_lmax(self) -> int:
        """The highest CMB multipole that anything uses."""
        ends = [bins.bins.lmax for bins in self.cmb.values()]
        return max(ends + [each.cmb_lmax for each in self.estimators], default=2)


class ForecastSettings(_Measured):
    """The numbers of one experiment, or a list of ``experiments`` that see one sky."""

    cosmology: Cosmology | None = None
    """Arguments of ``camb.set_params``, or files of spectra. By default, Planck's of 2018."""
    noise: NoiseSettings | None = None
    """The noise of the map from which everything is measured."""
    sky_fraction: SkySettings | None = None
    """One number, or one each for the CMB and lensing. tau_NL has that of lensing."""
    experiments: list[ForecastExperiment] = Field(default_factory=list)
    """Named experiments, in place of ``noise``, ``sky_fraction`` and the keys of each one."""
    overlaps: list[OverlapSettings] = Field(default_factory=list)
    """How much sky each two of them share, where masks or a full sky do not say."""
    tracer: TracerSettings | None = None
    """An external tracer of the lenses, which serves every experiment that is ``delensed``."""
    derivative_order: Annotated[Order, LowerCase] = "all"
    """``first`` gives the paper's covariance: first order in C^phiphi, and no higher-order term."""
    seed: Annotated[int, Field(ge=0)] | None = None
    """Draws the data from their covariance. Without it they have no scatter."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.experiments:
            self._check_several()
        elif self.noise is None or self.sky_fraction is None:
            raise ValueError("give noise and sky_fraction, or a list of experiments")
        elif self.overlaps:
            raise ValueError("overlaps needs a list of experiments")
        else:
            self._require_consistent(self.noise)
            if taken := self.templates.keys() & map(parameter_of, self.foregrounds):
                raise ValueError(f"templates: {taken.pop()} is the amplitude of a foreground")
        self._check_delensing()
        require_at_most("the number of bandpowers", self.size, MAX_BANDPOWERS)
        return self

    def _check_delensing(self) -> None:
        delensed = [own for own in self.every_experiment if own.delensed]
        if self.tracer and not delensed:
            raise ValueError("tracer: it only serves to delens, so set delensed: true")
        if not self.tracer and not all(own.lensing for own in delensed):
            raise ValueError("delensed: give the lensing or the tracer to delens with")
        estimators = [
            own.lensing_estimator for own in self.every_experiment if own.lensing_estimator
        ]
        is_any_delensed = delensed or any(each.iterative for each in estimators)
        if is_any_delensed and any(each.n0 == "analytic" for each in estimators):
            raise ValueError(
                "lensing.n0: the scatter that a fixed N0 leaves is not modelled where maps are "
                "delensed or an estimator is iterative. Use realization_dependent"
            )

    def _check_several(self) -> None:
        for key in ("noise", "sky_fraction", *_Measured.model_fields):
            if getattr(self, key):
                own = key.removesuffix("_fraction")
                raise ValueError(f"{key}: with a list of experiments, give each its own {own}")
        names = [experiment.name for experiment in self.experiments]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"experiments: two are named {repeated[0]}")
        parameters = [name for each in self.experiments for name in each.parameters]
        if repeated := [name for name in parameters if parameters.count(name) > 1]:
            raise ValueError(
                f"experiments: two calibrations or templates are named {repeated[0]}. Give each a "
                "name of its own: a run can still tie the two under params"
            )
        if len(modulated := [each.name for each in self.experiments if each.tau_nl]) > 1:
            raise ValueError(
                f"tau_nl: a data set has one modulation spectrum, but {' and '.join(modulated)} "
                "each ask for one. Keep it for the experiment that measures it best"
            )

    @property
    def every_experiment(self) -> list[ForecastExperiment]:
        """Each experiment. Without a list there is one, whose name is an empty string."""
        if self.experiments:
            return self.experiments
        measured = {key: getattr(self, key) for key in _Measured.model_fields}
        return [
            ForecastExperiment.model_construct(
                name="", noise=self.noise, sky=self.sky_fraction, **measured
            )
        ]

    @property
    def size(self) -> int:
        """The number of Gaussian bandpowers."""
        return sum(
            len(each.bins) for own in self.every_experiment for each in own.binnings.values()
        )

    @property
    def cmb_lmax(self) -> int:
        """The highest CMB multipole that anything uses."""
        return max(own.cmb_lmax for own in self.every_experiment)

    @property
    def estimators(self) -> list[EstimatorSettings]:
        """The reconstructions that are asked for."""
        return [estimator for own in self.every_experiment for estimator in own.estimators]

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
