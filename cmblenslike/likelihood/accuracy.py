"""The accuracy that a data set needs of CAMB or CLASS, and giving it to cobaya's theory.

A setting's error is the chi^2 between the bandpowers that it gives and those of a converged code.
No parameter moves by more than the square root of that, in units of its own error.
"""

from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, Protocol, runtime_checkable

import numpy as np
from cobaya.theories.camb import CAMB
from cobaya.theories.classy import classy

from cmblenslike.base.errors import InputError
from cmblenslike.likelihood import theory_errors
from cmblenslike.likelihood.joint import JointLikelihood
from cmblenslike.theory.spectra import Spectra, spectrum_scale

ACCURACY = "lens_potential_accuracy"
_AIM = 0.1
"""The error that is aimed for where the run leaves the choice to us."""
_ACCURACY_CHOICES = (1, 2, 4, 8, 12, 20)
_CLASS_K_REACH = "k_max_tau0_over_l_max"
_LMAX_STEP = 500
_BOOSTS = ("AccuracyBoost", "lAccuracyBoost", "lSampleBoost")
# These values of NonLinear leave the lenses linear. cobaya overrules CAMB's other switch for that.
_LINEAR = ("NonLinear_none", "NonLinear_pk", 0, 1)
# These are the defaults of CAMBparams.set_for_lmax.
_K_ETA_PER_ACCURACY = 18000
_OUTPUT_MARGIN = 200


@runtime_checkable
class MadeWithCamb(Protocol):
    """A theory whose spectra CAMB computed earlier, so that their accuracy is fixed."""

    def camb_arguments(self) -> Mapping[str, Any]:
        """Return the ``extra_args`` that CAMB had, ``lmax`` included."""


def is_boltzmann_code(theory: object) -> bool:
    """Tell whether a cobaya theory is one whose accuracy and conventions we know."""
    return isinstance(theory, CAMB | classy | MadeWithCamb)


class AccuracyNeeds:
    """The settings of CAMB or CLASS that the Gaussian blocks of a likelihood need.

    `theory_errors` holds each code's fractional error at a series of settings. Those errors are
    put on the data set's fiducial spectra, and the change in the bandpowers is measured as a chi^2
    under the data's covariance. Where the choice is ours, the lowest setting with a chi^2 of at
    most 0.1 is taken.

    Parameters
    ----------
    joint
        The likelihood. It must have a Gaussian block.
    tolerance
        The chi^2 above which a run's own setting is refused: ``max_theory_error``.
    """

    def __init__(self, joint: JointLikelihood, tolerance: float) -> None:
        self._joint, self._tolerance = joint, tolerance
        self._reach = max(joint.lmax.values())
        self._ells = np.arange(self._reach + 1.0)
        self._truth = _accuracy_of_truth(joint)
        self.accuracy = self._lowest(_ACCURACY_CHOICES, self.accuracy_error)
        """The ``lens_potential_accuracy`` that CAMB needs."""

    def accuracy_error(self, accuracy: float) -> float:
        """Return the error of CAMB at this ``lens_potential_accuracy``."""
        own, truth = (
            theory_errors.stored_errors("camb_accuracy", level, self._ells)
            for level in (min(accuracy, self._truth), self._truth)
        )
        return self._chi_squared({name: own[name] - truth[name] for name in own})

    def lmax_error(self, code: str, lmax: int) -> float:
        """Return the error of the code ``camb`` or ``class`` when it computes up to ``lmax``."""
        return self._chi_squared(theory_errors.stored_errors(f"{code}_lmax", lmax, self._ells))

    def lmax(self, code: str, least: int) -> int:
        """Return how far ``camb`` or ``class`` must compute, and no less than ``least``."""
        least = max(least, self._reach)
        converged = theory_errors.CAMB_LMAXES[-1]
        higher = range((least // _LMAX_STEP + 1) * _LMAX_STEP, converged + 1, _LMAX_STEP)
        return self._lowest([least, *higher], lambda lmax: self.lmax_error(code, lmax))

    def meet(self, model: Any) -> str:
        """Make a cobaya model's theory accurate enough, or refuse it. Return what was done."""
        source = model.provider.requirement_providers["Cl"]
        # The spectra may come from a theory that only reworks a Boltzmann code's.
        for theory in (source, *model.theory.values()):
            if isinstance(theory, MadeWithCamb):
                return self._judge_stored(theory)
            if isinstance(theory, CAMB) and "lmax" in theory.extra_args:
                return self._steer_camb(theory, _given(model, theory))
            if isinstance(theory, classy) and "l_max_scalars" in theory.extra_args:
                return self._steer_class(theory, _given(model, theory))
        return (
            f"The accuracy of {source} cannot be judged. These data need that of CAMB with "
            f"{self._camb_needs()}."
        )

    def _steer_camb(self, theory: Any, given: Mapping[str, Any]) -> str:
        arguments = theory.extra_args
        if given.get(ACCURACY) is None and _accuracy(arguments) < self.accuracy:
            per_accuracy = _accuracy({**arguments, ACCURACY: 1, "max_eta_k": None})
            arguments[ACCURACY] = int(np.ceil(self.accuracy / per_accuracy))
        self._judge_camb(arguments, _where_to_set(theory))
        # Like cobaya, we take the run's lmax for the least that it wants.
        extra_margin = _lmax(arguments) - arguments["lmax"]
        if self.lmax_error("camb", _lmax(arguments)) > min(_AIM, self._tolerance):
            arguments["lmax"] = self.lmax("camb", _lmax(arguments)) - extra_margin
        return f"CAMB runs with {_described(arguments)}, which is accurate enough for these data."

    def _steer_class(self, theory: Any, given: Mapping[str, Any]) -> str:
        arguments = theory.extra_args
        # CLASS lenses its last multipoles badly, and gives no lensing potential without tCl.
        least = max(arguments["l_max_scalars"], theory_errors.CLASS_LMAXES[0])
        arguments["l_max_scalars"] = lmax = self.lmax("class", least)
        arguments["output"] = " ".join(sorted({*arguments["output"].split(), "tCl"}))
        settings = f"l_max_scalars: {lmax}"
        # cobaya switches this off for tensors. CLASS's lenses then end at some k, as CAMB's do.
        if arguments.get("want_lcmb_full_limber") in ("no", "n", False):
            needed = int(np.ceil(self.accuracy * _K_ETA_PER_ACCURACY / lmax))
            if _CLASS_K_REACH not in given:
                arguments[_CLASS_K_REACH] = max(needed, arguments.get(_CLASS_K_REACH, 2))
            reach = f"{_CLASS_K_REACH}: {arguments[_CLASS_K_REACH]}"
            error = self.accuracy_error(arguments[_CLASS_K_REACH] * lmax / _K_ETA_PER_ACCURACY)
            self._require(error, reach, _where_to_set(theory), f"{_CLASS_K_REACH}: {needed}")
            settings += f" and {reach}"
        if arguments.get("non_linear") == "none":
            self._judge_linear("non_linear: none", _where_to_set(theory), "non_linear: hmcode")
        return f"CLASS runs with {settings}, which is accurate enough for these data."

    def _judge_stored(self, theory: MadeWithCamb) -> str:
        arguments = theory.camb_arguments()
        remedy = f"{theory} was made with it. Make it again with these `extra_args` for camb:"
        self._judge_camb(arguments, remedy)
        error = self.lmax_error("camb", _lmax(arguments))
        self._require(error, f"lmax: {arguments['lmax']}", remedy, self._camb_needs("\n    "))
        return f"{theory} was made with {_described(arguments)}, which is accurate enough."

    def _judge_camb(self, arguments: Mapping[str, Any], remedy: str) -> None:
        if not arguments.get("DoLensing", True):
            raise InputError(
                f"these data are lensed, but DoLensing is off. {remedy}\n    DoLensing: true"
            )
        if (setting := arguments.get("NonLinear")) in _LINEAR:
            self._judge_linear(f"NonLinear: {setting}", remedy, "NonLinear: NonLinear_both")
        accuracy = _accuracy(arguments)
        lines = f"{ACCURACY}: {self.accuracy}"
        if arguments.get("lens_k_eta_reference"):
            lines += f"\n    lens_k_eta_reference: {_K_ETA_PER_ACCURACY}"
        self._require(self.accuracy_error(accuracy), f"{ACCURACY}: {accuracy:g}", remedy, lines)
        lowered = {
            name: value
            for name, value in arguments.items()
            if name.rpartition(".")[2] in _BOOSTS and isinstance(value, Real) and float(value) < 1
        }
        if lowered:
            error = self._chi_squared(theory_errors.measured_errors(lowered, self._ells))
            setting = ", ".join(f"{name}: {value}" for name, value in lowered.items())
            self._require(error, setting, remedy, "\n    ".join(f"{name}: 1" for name in lowered))

    def _judge_linear(self, setting: str, remedy: str, line: str) -> None:
        """Refuse lensing by the linear power spectrum, unless the data were simulated with it."""
        if self._truth >= 1:
            error = self._chi_squared(
                theory_errors.measured_errors({"nonlinear": False}, self._ells)
            )
            self._require(error, f"linear lensing ({setting})", remedy, line)

    def _require(self, error: float, setting: str, remedy: str, lines: str) -> None:
        if error > self._tolerance:
            raise InputError(
                f"{setting} is too coarse for these data: its error alone has chi^2 = "
                f"{error:.3g}, and max_theory_error is {self._tolerance:g}. {remedy}\n    {lines}"
            )

    def _camb_needs(self, separator: str = " and ") -> str:
        return f"{ACCURACY}: {self.accuracy}{separator}lmax: {self.lmax('camb', 0)}"

    def _lowest(self, settings: Iterable[int], error: Callable[[int], float]) -> int:
        """Return the first of ``settings`` that is accurate enough, or else the last."""
        for setting in settings:
            if error(setting) <= min(_AIM, self._tolerance):
                break
        return setting

    def _chi_squared(self, errors: Spectra) -> float:
        """Return the chi^2 that these fractional errors of the spectra make."""
        joint, exact = self._joint, self._joint.typical_spectra
        assert joint.gaussian is not None
        wrong = {n: exact[n] + errors[n] * spectrum_scale(n, exact) for n in joint.lmax}
        first, second = (
            joint.gaussian.predict(each, joint.defaults, joint.typical_unlensed)
            for each in (wrong, exact)
        )
        return joint.gaussian.squared_length(first - second)


def _given(model: Any, theory: Any) -> Mapping[str, Any]:
    """Return the run's own ``extra_args``. The theory's copy also holds what cobaya chose."""
    return model.info()["theory"][theory.get_name()].get("extra_args") or {}


def _where_to_set(theory: Any) -> str:
    return f"Under `theory: {theory}: extra_args:`, set"


def _accuracy_of_truth(joint: JointLikelihood) -> float:
    """A simulated sky is no more accurate than the CAMB run behind it."""
    converged, fiducial = theory_errors.CAMB_ACCURACIES[-1], joint.dataset.fiducial
    if not joint.dataset.simulated or fiducial is None or "files" in fiducial.origin:
        return converged
    stated = fiducial.origin.get("parameters", {}).get(ACCURACY)
    return converged if stated is None else float(stated)


def _stated_accuracy(arguments: Mapping[str, Any]) -> float:
    """Return ``lens_potential_accuracy``, or the default of ``CAMBparams.set_for_lmax``."""
    stated = arguments.get(ACCURACY)
    return float(max(4, (arguments["lmax"] - 1500) / 500) if stated is None else stated)


def _accuracy(arguments: Mapping[str, Any]) -> float:
    """Return the ``lens_potential_accuracy`` that alone reaches the k that ``arguments`` do."""
    stated = _stated_accuracy(arguments)
    if stated < 1:  # cobaya then leaves out non-linear growth, however far k reaches.
        return stated
    k_eta = stated * arguments.get("lens_k_eta_reference", _K_ETA_PER_ACCURACY)
    return float(max(k_eta, arguments.get("max_eta_k") or 0) / _K_ETA_PER_ACCURACY)


def _lmax(arguments: Mapping[str, Any]) -> int:
    """Return the ``lmax`` that computes as far with the default margin as ``arguments`` do."""
    margin = arguments.get("lens_output_margin", _OUTPUT_MARGIN)
    return int(arguments["lmax"] + margin) - _OUTPUT_MARGIN


def _described(arguments: Mapping[str, Any]) -> str:
    return f"{ACCURACY}: {_stated_accuracy(arguments):g} and lmax: {arguments['lmax']}"
