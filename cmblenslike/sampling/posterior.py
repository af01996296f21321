"""Evaluating a run's posterior on a surrogate, at many points at once."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from cobaya import get_model
from cobaya.conventions import get_chi2_name
from cobaya.log import LoggedError, NoLogging

from cmblenslike.cobaya_input import model_input
from cmblenslike.likelihood.cobaya_bao import is_gaussian_bao
from cmblenslike.likelihood.cobaya_base import CobayaLikelihood
from cmblenslike.sampling.evaluations import Evaluations
from cmblenslike.sampling.inputs import replace_camb
from cmblenslike.sampling.products import Products
from cmblenslike.sampling.provider import GivenProducts
from cmblenslike.sampling.surrogate import Surrogate
from cmblenslike.theory.spectra import Array

_BATCH = 64
"""Enough points for fast matrix products, and few enough for their spectra to stay in cache."""

_Together = Callable[[Mapping[str, Array], dict[str, Any]], Array]
"""Gives ln L for an array of each input parameter, and fills in the likelihood's outputs."""


class Posterior:
    """A cobaya model, evaluated by cobaya at one point after another."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def __call__(self, points: Array) -> Evaluations:
        """Evaluate ``points``, which have a row a point and a column a sampled parameter."""
        results = [self.model.logposterior(point) for point in points]
        return Evaluations.from_results(points, results, self.model)


class SurrogatePosterior(Posterior):
    """A run with a surrogate in the place of CAMB, which extrapolates wherever it is asked.

    The surrogate, our likelihoods and Gaussian BAO take all points in matrix products. Any other
    likelihood runs its own code on each point's products, and cobaya's code gives the priors and
    the derived parameters. A run whose parts depend on more than CAMB is left wholly to cobaya.
    """

    def __init__(self, info: Mapping[str, Any], surrogate: Surrogate) -> None:
        block = {"external": GivenProducts.of(surrogate)}
        with NoLogging():
            super().__init__(get_model(replace_camb(model_input(info), "trial", block)))
        model = self.model
        self._theory = model.theory["trial"]
        sources = {*model.theory.values(), *model.provider.requirement_providers.values()}
        self._needs_only_camb = sources == {self._theory}
        self.together: dict[str, _Together] | None = None
        """The likelihoods that take many points at once, which the first points show."""

    @property
    def surrogate(self) -> Surrogate:
        """The fit in use. It may be replaced by another with the same `Request`."""
        held: Surrogate = self._theory.surrogate
        return held

    @surrogate.setter
    def surrogate(self, surrogate: Surrogate) -> None:
        self._theory.surrogate = surrogate
        self.model.set_cache_size(3)  # cobaya's default. Setting it empties the caches.

    def __call__(self, points: Array) -> Evaluations:
        if not self._needs_only_camb:
            return super().__call__(points)
        model, found = self.model, Evaluations.ruled_out(points, self.model)
        inputs = {}
        for row, point in enumerate(found.points):
            if (logprior := model.prior.logps_internal(point)) > -np.inf:
                values = dict(model.parameterization.to_input(point.tolist()))
                external = model.prior.logps_external(values)
                found.logpriors[row] = logprior, *external
                if -np.inf not in external:
                    inputs[row] = values
        allowed = list(inputs)
        with NoLogging():  # Likelihoods warn of the wild points that a search tries.
            for start in range(0, len(allowed), _BATCH):
                self._fill(found, {row: inputs[row] for row in allowed[start : start + _BATCH]})
        return found

    def _fill(self, found: Evaluations, inputs: Mapping[int, Mapping[str, float]]) -> None:
        """Work out the likelihoods and derived parameters of the rows that have ``inputs``."""
        model, varied = self.model, self.surrogate.setup.varied
        camb_inputs = np.array([[values[name] for name in varied] for values in inputs.values()])
        is_answered = self.surrogate.answers(camb_inputs)
        if not len(rows := np.array(list(inputs))[is_answered]):
            return
        products = self._theory.predict(camb_inputs[is_answered])
        columns = {name: np.array([inputs[row][name] for row in rows]) for name in inputs[rows[0]]}
        if self.together is None:
            self.together = self._able_to_take_many(columns, products)
        loglikes: dict[str, Array] = {}
        outputs = {name: products[f"derived/{name}"][:, 0] for name in self._theory.output_params}
        self._serve(columns, products)
        for name, evaluate in self.together.items():
            loglikes[name] = evaluate(columns, outputs)
        for index, row in enumerate(rows):
            own = {name: values[index] for name, values in outputs.items()}
            if len(loglikes) < len(model.likelihood):
                self._serve(inputs[row], {name: each[index] for name, each in products.items()})
            values = [
                loglikes[name][index] if name in loglikes else _alone(each, inputs[row], own)
                for name, each in model.likelihood.items()
            ]
            if sum(values) > -np.inf:
                found.loglikes[row] = values
                found.derived[row] = self._derived(found.points[row], values, own)

    def _serve(self, inputs: Mapping[str, Any], products: Products) -> None:
        self.model.provider.set_current_input_params(inputs)
        self._theory.serve(inputs, products)

    def _derived(self, point: Array, loglikes: list[float], outputs: dict[str, Any]) -> list[float]:
        for each, loglike in zip(self.model.likelihood.values(), loglikes, strict=True):
            for name in map(get_chi2_name, each.type_list):
                outputs[name] = outputs.get(name, 0) - 2 * loglike
        self.model.parameterization.to_input(point.tolist())  # Derived ones may depend on these.
        return list(self.model.parameterization.to_derived(outputs).values())

    def _able_to_take_many(
        self, columns: Mapping[str, Array], products: Products
    ) -> dict[str, _Together]:
        """Return the likelihoods that we know, if they give the last point what it gets alone."""
        able: dict[str, _Together] = {}
        last = {name: float(values[-1]) for name, values in columns.items()}
        for name, each in self.model.likelihood.items():
            is_ours = type(each).logp is CobayaLikelihood.logp
            if not (is_ours or is_gaussian_bao(each)):
                continue
            self._serve(last, {name: values[-1] for name, values in products.items()})
            alone = _alone(each, last, {})
            evaluate = partial(_ours if is_ours else _gaussian_bao, each)
            self._serve(columns, products)
            # A subclass may have methods that were written for one point.
            try:
                with NoLogging(logging.ERROR):
                    if np.isclose(evaluate(columns, {})[-1], alone, rtol=1e-8):
                        able[name] = evaluate
            except (ValueError, TypeError, IndexError, LoggedError):
                continue
        return able


def _alone(likelihood: Any, inputs: Mapping[str, float], outputs: dict[str, Any]) -> float:
    """Return ln L at one point, with errors treated as cobaya does, and fill in ``outputs``."""
    own = {name: inputs[name] for name in likelihood.input_params}
    if not likelihood.check_cache_and_compute(own, want_derived=True, cached=False):
        return -np.inf
    outputs.update(likelihood.current_derived)
    return float(likelihood.current_logp)


def _ours(likelihood: Any, inputs: Mapping[str, Array], outputs: dict[str, Any]) -> Array:
    own = {name: inputs[name] for name in likelihood.input_params}
    return np.broadcast_to(likelihood.logp(outputs, **own), len(next(iter(inputs.values()))))


def _gaussian_bao(likelihood: Any, inputs: Mapping[str, Array], outputs: dict[str, Any]) -> Array:
    data = likelihood.data
    distances = np.vstack(list(map(likelihood.theory_fun, data["z"], data["observable"])))
    residuals = distances.T - data["value"].to_numpy()
    return np.asarray(-np.vecdot(residuals @ likelihood.invcov, residuals) / 2)
