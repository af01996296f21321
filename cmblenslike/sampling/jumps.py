"""Steps that cross the whole posterior, mixed into the random walk of cobaya's ``mcmc``."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cmblenslike.theory.spectra import Array

_DEGREES_OF_FREEDOM = 8
_LEAST_SHARE, _GREATEST_SHARE = 0.1, 0.8
_OPTIONS = {
    "callback_function": f"import_module('{__name__}').learn_jumps",
    "callback_every": "20d",
    # cobaya's 40d, for the fifth of the steps that always stay a random walk.
    "max_tries": "200d",
}


def with_jumps(mcmc: Mapping[str, Any]) -> dict[str, Any]:
    """Return ``mcmc`` options that jump, unless they have a callback or a fixed proposal."""
    if mcmc.get("callback_function") or not mcmc.get("learn_proposal", True):
        return dict(mcmc)
    return _OPTIONS | {key: value for key, value in mcmc.items() if key != "callback_function"}


def learn_jumps(sampler: Any) -> None:
    """Fit the jumps of a running ``mcmc`` to its chain. Stored inputs name this callback."""
    before = sampler.get_new_sample
    acceptance = before.acceptance() if isinstance(before, _Steps) else 0.25
    sampler.get_new_sample = _Steps(sampler, np.clip(2 * acceptance, _LEAST_SHARE, _GREATEST_SHARE))


class _Steps:
    """Makes a ``share`` of the steps jumps, and leaves the rest to cobaya.

    A jump proposes x' from a Student's t distribution q with the chain's mean and covariance,
    wherever the chain is, and takes it with probability min(1, p(x') q(x) / [p(x) q(x')]).
    Each accepted jump is nearly an independent sample, for which a random walk in d dimensions
    needs about 3d steps. Where p is unlike q, few are accepted, and their share falls.
    """

    def __init__(self, sampler: Any, share: float) -> None:
        self._sampler, self._share, self._rng = sampler, share, sampler._rng
        self._mean = sampler.collection.mean(first=len(sampler.collection) // 2, tempered=True)
        self._root = np.linalg.cholesky(sampler.proposer.get_covariance())
        self._whitening = np.linalg.inv(self._root)
        self._tried = self._accepted = 0

    def __call__(self) -> bool:
        sampler = self._sampler
        if self._rng.uniform() > self._share:
            return bool(sampler.get_new_sample_metropolis())
        stretch = np.sqrt(_DEGREES_OF_FREEDOM / self._rng.chisquare(_DEGREES_OF_FREEDOM))
        trial = self._mean + stretch * self._root @ self._rng.normal(size=len(self._mean))
        result, current = sampler.model.logposterior(trial), sampler.current_point
        # cobaya divides both by the temperature, which must not act on q.
        accept: bool = sampler.metropolis_accept(
            result.logpost - sampler.temperature * self._log_density(trial),
            current.logpost - sampler.temperature * self._log_density(current.values),
        )
        sampler.process_accept_or_reject(accept, trial, result)
        self._tried += 1
        if accept:
            self._accepted += 1
        return accept

    def acceptance(self) -> float:
        """Return the fraction of the jumps that were accepted."""
        return self._accepted / max(self._tried, 1)

    def _log_density(self, point: Array) -> float:
        offset = self._whitening @ (point - self._mean)
        power = (_DEGREES_OF_FREEDOM + len(point)) / 2
        return float(-power * np.log1p(offset @ offset / _DEGREES_OF_FREEDOM))
