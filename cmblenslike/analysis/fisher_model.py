"""A cobaya model as a function from its sampled parameters to the data that it predicts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.extensions import label_for
from cmblenslike.likelihood.cobaya_bao import distances, is_gaussian_bao
from cmblenslike.likelihood.cobaya_base import CobayaLikelihood
from cmblenslike.likelihood.cobaya_models import opened_model, with_gaussian_blocks
from cmblenslike.theory.spectra import Array

_PRIOR_WIDTHS_IN_A_STEP = 0.05


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a model gives at one point."""

    data: Array
    """Our likelihoods' bandpowers, and then the distances of each Gaussian BAO likelihood."""
    values: Mapping[str, float]
    """The fixed and derived parameters."""
    rest: float
    """Minus the logarithm of the priors, and of the likelihoods whose data are not known."""


class FisherModel:
    """A run's model, with the centre and a first step of each sampled parameter."""

    def __init__(self, model: Any) -> None:
        self._model = model
        likelihoods = model.likelihood.items()
        self.ours = with_gaussian_blocks(model)
        self.datasets = [each.joint.dataset for each in self.ours]
        self.bao = [each for _, each in likelihoods if is_gaussian_bao(each)]
        self.untested = [n for n, each in likelihoods if each not in (*self.ours, *self.bao)]
        """The likelihoods that have no part in `Prediction.data`."""
        self._is_other = [
            not (isinstance(each, CobayaLikelihood) or is_gaussian_bao(each))
            for _, each in likelihoods
        ]
        self.has_other_data = any(self._is_other)
        parameters, prior = model.parameterization, model.prior
        sampled = parameters.sampled_params_info()
        self.names: list[str] = list(sampled)
        self.priors = dict(zip(sampled, prior.pdf, strict=True))
        self.derived = [n for n in parameters.derived_params() if not n.startswith("chi2_")]
        self.labels = {n: label_for(n, label) for n, label in parameters.labels().items()}
        described = zip(sampled.values(), prior.ref_pdf, prior.pdf, strict=True)
        pairs = np.reshape([_centre_and_step(*each) for each in described], (-1, 2))
        self.centre, self.steps = pairs.T
        self.bounds: Array = prior.bounds()

    def covariances(self) -> list[Array]:
        """Return the covariance of each likelihood's part of `Prediction.data`."""
        of_bao = [np.linalg.inv(each.invcov) for each in self.bao]
        return [*(dataset.covariance() for dataset in self.datasets), *of_bao]

    def evaluate(self, point: Array) -> Prediction:
        """Compute the theory at a point, where the posterior must not be zero."""
        result = self._model.logposterior(point)
        if not np.isfinite(result.logpost):
            place = ", ".join(f"{n} = {x:.6g}" for n, x in zip(self.names, point, strict=True))
            raise InputError(f"the posterior is zero at {place}: change ref or proposal")
        parameters = self._model.parameterization
        inputs = parameters.to_input(point)
        data = [each.predict({n: inputs[n] for n in each.input_params}) for each in self.ours]
        derived = dict(zip(parameters.derived_params(), result.derived, strict=True))
        return Prediction(
            data=np.concatenate([*data, *map(distances, self.bao)]),
            values=parameters.constant_params() | derived,
            rest=-float(result.logprior + np.sum(result.loglikes, where=self._is_other)),
        )

    def rest(self, point: Array) -> float:
        """Return `Prediction.rest`, with no theory if only priors need it."""
        if self.has_other_data:
            return self.evaluate(point).rest
        return -float(self._model.logprior(point))


@contextmanager
def fisher_model(info: Mapping[str, Any]) -> Iterator[FisherModel]:
    """Open a cobaya input with every cross term loaded, whatever the run itself chooses."""
    blocks = info.get("likelihood") or {}
    complete = {name: _without_choice(block) for name, block in blocks.items()}
    with opened_model({**info, "likelihood": complete}) as model:
        yield FisherModel(model)


def _without_choice(block: Any) -> Any:
    if not isinstance(block, Mapping):
        return block
    return {key: value for key, value in block.items() if key != "cross_covariance"}


def _centre_and_step(info: Mapping[str, Any], ref: Any, prior: Any) -> tuple[float, float]:
    """Return a parameter's centre and first step. ``ref`` is a distribution, a number or NaN."""
    if hasattr(ref, "median"):
        centre, width = ref.median(), ref.std()
    else:
        centre = ref if np.isfinite(ref) else prior.median()
        width = _PRIOR_WIDTHS_IN_A_STEP * prior.std()
    return float(centre), float(info.get("proposal") or width)
