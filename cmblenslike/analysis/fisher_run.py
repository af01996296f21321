"""Fisher errors for the parameters of a cobaya run, by finite differences of its model."""

import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from cmblenslike.analysis.fisher import (
    FisherErrors,
    data_precision,
    fisher_errors,
    parameter_covariance,
)
from cmblenslike.analysis.fisher_forecast import FisherForecast
from cmblenslike.analysis.fisher_model import FisherModel, Prediction, fisher_model
from cmblenslike.base.errors import InputError
from cmblenslike.base.progress import progress_bar
from cmblenslike.dataset import DataSet
from cmblenslike.likelihood.cobaya_base import common_options
from cmblenslike.theory.spectra import Array

# The tau_NL block is independent of the others, so the cross terms do nothing to these.
_HELD_FIXED = ("tau_NL", "n_tau_NL")
# A step is quartered while the data's second difference is over this share of their first.
_MOST_BEND = 0.1
_NEGLIGIBLE_BEND = 0.02  # In sigma. The theory's own noise may leave this much.
_MOST_TRIES = 4


@dataclass(frozen=True, eq=False, kw_only=True)
class Derivatives:
    """A run's model, to first order about a point."""

    centre: Mapping[str, float]
    """Each varied parameter's value at that point."""
    measurements: list[tuple[DataSet, Array]]
    """Each of our data sets, with its derivative of shape (parameter, bandpower)."""
    other_information: Array
    """The Fisher matrix of the priors and the other likelihoods."""
    conditional: Sequence[DataSet]
    """The data sets of the likelihoods that have ``conditional: true``."""
    cross_terms: Sequence[Collection[str]]
    """The run's own ``cross_covariance`` for each of `measurements`."""
    bao: Sequence[tuple[Array, Array]]
    """Each BAO survey's precision, and the derivative of its distances. They are a part of
    `other_information`."""
    derived: Mapping[str, Array]
    """The derivative of each derived parameter that varies, of shape (parameter,)."""
    prediction: Prediction
    """The data and the derived parameters at the point."""
    labels: Mapping[str, str]
    """The LaTeX of each parameter."""

    def errors(self) -> FisherErrors:
        """Return the errors for each choice of cross terms."""
        return fisher_errors(
            list(self.centre),
            self.measurements,
            other_information=self.other_information,
            conditional=self.conditional,
            derived=self.derived,
        )

    @cached_property
    def forecast(self) -> FisherForecast:
        """The Gaussian posterior, with the cross terms that the run chose."""
        ours = [
            (data_precision(data.with_cross_terms(terms), conditional=data in self.conditional), j)
            for (data, j), terms in zip(self.measurements, self.cross_terms, strict=True)
        ]
        matrix = self.other_information + sum(j @ precision @ j.T for precision, j in ours)
        precisions, slopes = zip(*ours, *self.bao, strict=True)
        derived = {name: float(self.prediction.values[name]) for name in self.derived}
        return FisherForecast(
            centre={**self.centre, **derived},
            labels=self.labels,
            sampled_covariance=parameter_covariance(matrix, list(self.centre)),
            gradients=np.vstack([np.eye(len(matrix)), *self.derived.values()]),
            slopes=np.hstack(slopes),
            precision=block_diag(*precisions),
            predicted=self.prediction.data,
        )


def derivatives(info: Mapping[str, Any], *, progress: bool = False) -> Derivatives:
    """Differentiate the run of a cobaya input, about the centre of each parameter's ``ref``.

    The derivatives are central differences, or one-sided ones of the same order at the edge of a
    prior, as for r = 0. A step starts at the parameter's ``proposal``, and is
    quartered while the data bend over it. Gaussian BAO likelihoods enter through the derivatives
    of their distances. Other likelihoods and the priors enter through the curvature of their
    logarithm. ``tau_NL`` and ``n_tau_NL`` are held fixed.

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
    with fisher_model(info) as model:
        options = [common_options(info["likelihood"][each.get_name()] or {}) for each in model.ours]
        if progress:
            notes = dict.fromkeys(each.accuracy_note for each in model.ours)
            print(*notes, sep="\n", file=sys.stderr)
        stencil = _Stencil(model)
        slopes, gradients, curvature = stencil.differences(progress)
    sizes = [dataset.size for dataset in model.datasets] + [len(each.invcov) for each in model.bao]
    parts = np.split(slopes, np.cumsum(sizes)[:-1], axis=1)
    bao = [(each.invcov, j) for each, j in zip(model.bao, parts[len(model.ours) :], strict=True)]
    derived = zip(model.derived, gradients.T, strict=True)
    return Derivatives(
        centre={model.names[i]: float(model.centre[i]) for i in stencil.varied},
        measurements=list(zip(model.datasets, parts, strict=False)),
        other_information=curvature + sum(j @ precision @ j.T for precision, j in bao),
        conditional=[each.joint.dataset for each in model.ours if each.joint.options.conditional],
        cross_terms=[each.cross_covariance for each in options],
        bao=bao,
        derived={name: row for name, row in derived if row.any() and np.isfinite(row).all()},
        prediction=stencil.middle,
        labels=model.labels,
    )


class _Stencil:
    """A model at a few points about its centre."""

    def __init__(self, model: FisherModel) -> None:
        self._model = model
        self.varied = [i for i, name in enumerate(model.names) if name not in _HELD_FIXED]
        if not self.varied:
            raise InputError("the run samples no parameter that the bandpowers could depend on")
        below, above = np.abs(model.bounds - model.centre[:, None]).T
        self._at_edge = np.minimum(below, above) < model.steps / 4
        # Steps stay inside the prior. One at an edge points away from it.
        room = np.where(self._at_edge, np.maximum(below, above) / 2, np.minimum(below, above))
        self._steps = np.minimum(model.steps, 0.9 * room) * np.where(above < below, -1, 1)
        self._errors = np.concatenate([np.sqrt(np.diag(each)) for each in model.covariances()])
        self.middle = model.evaluate(model.centre)

    def _shift(self, index: int) -> Array:
        return np.asarray(np.diag(self._steps)[index])

    def _along(self, index: int) -> tuple[Array, Array, float]:
        """Settle one step. Return the slopes of data and derived values, and the rest's bend."""
        model, offset = self._model, int(self._at_edge[index])
        for _ in range(_MOST_TRIES):
            down, middle, up = (
                model.evaluate(model.centre + count * self._shift(index)) if count else self.middle
                for count in offset + np.array([-1, 0, 1])
            )
            first, second = (up.data - down.data) / 2, up.data + down.data - 2 * middle.data
            length, bend = (np.linalg.norm(each / self._errors) for each in (first, second))
            if bend <= _MOST_BEND * length + _NEGLIGIBLE_BEND:
                # The slope at the centre of the parabola through the three points.
                weights = np.array([-0.5 - offset, 2 * offset, 0.5 - offset]) / self._steps[index]
                three = down, middle, up
                data = weights @ [each.data - middle.data for each in three]
                derived = [[e.values[n] - middle.values[n] for n in model.derived] for e in three]
                return data, weights @ derived, up.rest + down.rest - 2 * middle.rest
            self._steps[index] /= 4
        raise InputError(
            f"the bandpowers have no steady derivative by {model.names[index]}: give it a proposal "
            "near its error, or raise the theory's accuracy"
        )

    def differences(self, progress: bool) -> tuple[Array, Array, Array]:
        """Return the slopes of the data and of the derived parameters, and the rest's curvature."""
        model, varied = self._model, self.varied
        bar = progress_bar(varied, "Derivatives", unit="parameter", shown=progress)
        slopes, gradients, bends = zip(*map(self._along, bar), strict=True)
        curvature, pairs = np.diag(bends), list(combinations(range(len(varied)), 2))
        shown = progress and model.has_other_data
        for i, j in progress_bar(pairs, "Other data", unit="pair", shown=shown):
            one, other = self._shift(varied[i]), self._shift(varied[j])
            ahead = model.rest(model.centre + one + other) - self.middle.rest
            if self._at_edge[[varied[i], varied[j]]].any():
                alone = (model.rest(model.centre + s) - self.middle.rest for s in (one, other))
                curvature[i, j] = curvature[j, i] = ahead - sum(alone)
            else:
                behind = model.rest(model.centre - one - other) - self.middle.rest
                curvature[i, j] = curvature[j, i] = (ahead + behind - bends[i] - bends[j]) / 2
        if not np.isfinite(curvature).all():
            raise InputError("a prior ends within a step of the ref: give smaller proposals")
        steps = self._steps[varied]
        return np.array(slopes), np.array(gradients), curvature / np.outer(steps, steps)
