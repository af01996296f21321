"""Fisher errors for the parameters of a cobaya run, by finite differences of its model."""

import logging
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, compress
from typing import Any

import numpy as np
from cobaya import get_model
from cobaya.log import LoggedError

from cmblenslike.analysis.fisher import FisherErrors, fisher_errors
from cmblenslike.base.errors import InputError
from cmblenslike.base.progress import progress_bar
from cmblenslike.cobaya_input import model_input
from cmblenslike.dataset import DataSet
from cmblenslike.likelihood.cobaya_base import CobayaLikelihood
from cmblenslike.theory.spectra import Array

# The tau_NL block is independent of the others, so the cross terms do nothing to these.
_HELD_FIXED = ("tau_NL", "n_tau_NL")
_PRIOR_WIDTHS_IN_A_STEP = 0.05
# A step is quartered while the bandpowers' second difference is over this share of their first.
_MOST_BEND = 0.1
_NEGLIGIBLE_BEND = 0.02  # In sigma. The theory's own noise may leave this much.
_MOST_TRIES = 4


@dataclass(frozen=True, eq=False)
class Derivatives:
    """A run's model, to first order about a point. These are `fisher_errors`'s arguments."""

    centre: Mapping[str, float]
    """Each varied parameter's value at that point."""
    measurements: list[tuple[DataSet, Array]]
    """Each of our data sets, with its derivative of shape (parameter, bandpower)."""
    other_information: Array
    """The Fisher matrix of the priors and the other likelihoods."""
    conditional: Sequence[DataSet] = ()
    """The data sets of the likelihoods that have ``conditional: true``."""

    def errors(self) -> FisherErrors:
        """Return the errors for each choice of cross terms."""
        return fisher_errors(
            list(self.centre),
            self.measurements,
            other_information=self.other_information,
            conditional=self.conditional,
        )


def derivatives(info: Mapping[str, Any], *, progress: bool = False) -> Derivatives:
    """Differentiate the run of a cobaya input, about the centre of each parameter's ``ref``.

    The derivatives are central differences. A step starts at the parameter's ``proposal``, and is
    quartered while the bandpowers bend over it. Other likelihoods and the priors enter through the
    curvature of their logarithm. ``tau_NL`` and ``n_tau_NL`` are held fixed.

    Parameters
    ----------
    info
        A cobaya input with at least one of our likelihoods. Its sampler is not run.
    progress
        Whether to show progress, and notes on accuracy, on standard error.

    Raises
    ------
    InputError
        If cobaya cannot evaluate the run, the posterior is zero near the centre, or a derivative
        does not settle.
    """
    blocks = info.get("likelihood") or {}
    # Every cross term is loaded, whatever the run itself chooses.
    complete = {name: _without_choice(block) for name, block in blocks.items()}
    try:
        run = {**model_input(info), "likelihood": complete, "debug": logging.WARNING}
        with get_model(run) as model:
            return _Stencil(model).derivatives(progress)
    except LoggedError as error:
        raise InputError(f"cobaya cannot evaluate this run: {error}") from error


def _without_choice(block: Any) -> Any:
    if not isinstance(block, Mapping):
        return block
    return {key: value for key, value in block.items() if key != "cross_covariance"}


class _Stencil:
    """A cobaya model at a few points about its centre."""

    def __init__(self, model: Any) -> None:
        self._model = model
        likelihoods = model.likelihood.values()
        self._is_ours = [isinstance(each, CobayaLikelihood) for each in likelihoods]
        self._ours = [each for each in compress(likelihoods, self._is_ours) if each.joint.gaussian]
        if not self._ours:
            raise InputError("the run has no cmblenslike likelihood with CMB or lensing bandpowers")
        sampled = model.parameterization.sampled_params_info()
        self._names = list(sampled)
        self._varied = [i for i, name in enumerate(sampled) if name not in _HELD_FIXED]
        if not self._varied:
            raise InputError("the run samples no parameter that the bandpowers could depend on")
        prior = model.prior
        described = zip(sampled.values(), prior.ref_pdf, prior.pdf, strict=True)
        self._centre, self._steps = np.array([_centre_and_step(*p) for p in described]).T
        room = np.abs(prior.bounds() - self._centre[:, None]).min(axis=1)
        if edge := [self._names[i] for i in self._varied if not room[i]]:
            raise InputError(f"the ref of {edge[0]} is at the edge of its prior: move it inside")
        self._steps = np.minimum(self._steps, 0.9 * room)  # Stay inside the prior.
        self._datasets = [each.joint.dataset for each in self._ours]
        self._errors = np.concatenate([np.diag(d.covariance()) ** 0.5 for d in self._datasets])

    def _shift(self, index: int) -> Array:
        return np.asarray(np.diag(self._steps)[index])

    def _point(self, shift: Array) -> str:
        pairs = zip(self._names, self._centre + shift, strict=True)
        return ", ".join(f"{name} = {value:.6g}" for name, value in pairs)

    def _evaluate(self, shift: Array) -> tuple[Array, float]:
        """Return our bandpowers over their errors, and -ln of the rest of the posterior."""
        point = self._centre + shift
        result = self._model.logposterior(point)
        if not np.isfinite(result.logpost):
            raise InputError(
                f"the posterior is zero at {self._point(shift)}: change ref or proposal"
            )
        inputs = self._model.parameterization.to_input(point)
        predictions = [x.predict({n: inputs[n] for n in x.input_params}) for x in self._ours]
        rest = result.logprior + np.sum(result.loglikes, where=np.logical_not(self._is_ours))
        return np.concatenate(predictions) / self._errors, -float(rest)

    def _rest(self, shift: Array) -> float:
        if all(self._is_ours):  # The priors need no theory.
            return -float(self._model.logprior(self._centre + shift))
        return self._evaluate(shift)[1]

    def _along(self, index: int, middle: tuple[Array, float]) -> tuple[Array, float]:
        """Settle one step. Return the slope along it, and the rest's second difference."""
        for _ in range(_MOST_TRIES):
            up, down = (self._evaluate(sign * self._shift(index)) for sign in (1, -1))
            first, second = (up[0] - down[0]) / 2, up[0] + down[0] - 2 * middle[0]
            if np.linalg.norm(second) <= _MOST_BEND * np.linalg.norm(first) + _NEGLIGIBLE_BEND:
                return first / self._steps[index], up[1] + down[1] - 2 * middle[1]
            self._steps[index] /= 4
        raise InputError(
            f"the bandpowers have no steady derivative by {self._names[index]}: give it a proposal "
            "near its error, or raise the theory's accuracy"
        )

    def derivatives(self, progress: bool) -> Derivatives:
        if progress:
            notes = dict.fromkeys(each.accuracy_note for each in self._ours)
            print(*notes, sep="\n", file=sys.stderr)
        varied, middle = self._varied, self._evaluate(0 * self._steps)
        bar = progress_bar(varied, "Derivatives", unit="parameter", shown=progress)
        slopes, bends = zip(*(self._along(index, middle) for index in bar), strict=True)
        curvature, pairs = np.diag(bends), list(combinations(range(len(varied)), 2))
        shown = progress and not all(self._is_ours)
        for i, j in progress_bar(pairs, "Other data", unit="pair", shown=shown):
            shift = self._shift(varied[i]) + self._shift(varied[j])
            both = self._rest(shift) + self._rest(-shift) - 2 * middle[1]
            curvature[i, j] = curvature[j, i] = (both - bends[i] - bends[j]) / 2
        if not np.isfinite(curvature).all():
            raise InputError("a prior ends within a step of the ref: give smaller proposals")
        ends = np.cumsum([dataset.size for dataset in self._datasets])[:-1]
        parts = np.split(np.array(slopes) * self._errors, ends, axis=1)
        return Derivatives(
            {self._names[i]: float(self._centre[i]) for i in varied},
            list(zip(self._datasets, parts, strict=True)),
            curvature / np.outer(self._steps[varied], self._steps[varied]),
            [each.joint.dataset for each in self._ours if each.joint.options.conditional],
        )


def _centre_and_step(info: Mapping[str, Any], ref: Any, prior: Any) -> tuple[float, float]:
    """Return a parameter's centre and first step. ``ref`` is a distribution, a number or NaN."""
    if hasattr(ref, "median"):
        centre, width = ref.median(), ref.std()
    else:
        centre = ref if np.isfinite(ref) else prior.median()
        width = _PRIOR_WIDTHS_IN_A_STEP * prior.std()
    return float(centre), float(info.get("proposal") or width)
