"""Short, heated chains on a trial surrogate, which show where CAMB calls are needed."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from cobaya import get_model, mpi
from cobaya.log import LoggedError, NoLogging
from cobaya.sampler import get_sampler

from cmblenslike.base.errors import InputError
from cmblenslike.cobaya_input import model_input
from cmblenslike.sampling.exact import Evaluations
from cmblenslike.sampling.inputs import replace_camb
from cmblenslike.sampling.jumps import with_jumps
from cmblenslike.sampling.provider import SurrogateProvider
from cmblenslike.sampling.surrogate import Surrogate
from cmblenslike.theory.spectra import Array

TEMPERATURE = 2.5
"""Widens a Gaussian posterior 1.6 times, so that the fit reaches into its tails."""
_KEPT_SHARE = 0.99
_CLOUD_SIZE = 2000
_STEPS_PER_PARAMETER = 500


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points of sampled parameters that spread over the posterior and its tails."""

    points: Array
    best: Array
    covariance: Array
    """An estimate for the unheated posterior."""


class Pilot:
    """The run's posterior with a surrogate that can be swapped, and that extrapolates freely."""

    def __init__(self, info: Mapping[str, Any], surrogate: Surrogate) -> None:
        class Trial(SurrogateProvider):
            def initialize(self) -> None:
                self.surrogate = surrogate
                super().initialize()

        with NoLogging():
            self.model = get_model(replace_camb(model_input(info), "trial", {"external": Trial}))

    def use(self, surrogate: Surrogate) -> None:
        """Swap in a new fit."""
        self.model.theory["trial"].surrogate = surrogate
        for component in self.model.components:
            component.set_cache_size(3)  # cobaya's default. Setting it empties the cache.

    def evaluate(self, points: Array) -> Evaluations:
        """Evaluate the posterior on the fit at ``points``, which have a column a parameter."""
        results = [self.model.logposterior(point, cached=False) for point in points]
        return Evaluations.from_results(results, self.model)


def explore(model: Any, start: Cloud, rng: np.random.Generator) -> Cloud:
    """Run cobaya's sampler from ``start`` on the main process, and share its cloud."""
    seed = int(rng.integers(2**31))
    cloud: Cloud = mpi.share(_chain(model, start, seed) if mpi.is_main_process() else None)
    return cloud


def _chain(model: Any, start: Cloud, seed: int) -> Cloud:
    names = list(model.parameterization.sampled_params())
    finite = (p for p in (start.best, *start.points) if model.logpost(p) > -np.inf)
    model.prior.set_reference(dict(zip(names, next(finite, start.best), strict=True)))
    options = {
        "temperature": TEMPERATURE,
        "covmat": start.covariance,
        "covmat_params": names,
        "proposal_scale": 1.9,
        "learn_proposal_Rminus1_max": np.inf,
        "learn_every": "60d",
        # A shorter chain misses the tails, and the real one then calls CAMB there.
        "Rminus1_stop": 0.3,
        "Rminus1_cl_stop": np.inf,
        "max_samples": _STEPS_PER_PARAMETER * len(names),
        "max_tries": "1000d",
        "blocking": [[1, names]],
        "measure_speeds": False,
        "seed": seed,
    }
    try:
        with _alone_and_quietly():
            sampler = get_sampler({"mcmc": with_jumps(options)}, model)
            sampler.run()
    except LoggedError as error:
        raise InputError(
            "cannot locate the posterior: give each parameter a `ref` near it and a "
            f"`proposal` near its width, or use cobaya-run. The pilot chain said: {error}"
        ) from error
    rows = sampler.collection.data.iloc[: len(sampler.collection)]
    return _cloud(rows.iloc[len(rows) // 4 :], names)


def _cloud(rows: Any, names: list[str]) -> Cloud:
    """Thin a heated chain to a cloud, without its least probable points."""
    points, weights = rows[names].to_numpy(float), rows["weight"].to_numpy(float)
    covariance = np.atleast_2d(np.cov(points.T, aweights=weights)) / TEMPERATURE
    ranked = np.argsort(rows["minuslogpost"].to_numpy())
    kept = np.sort(ranked[: int(_KEPT_SHARE * len(ranked))])
    thinned = kept[:: ceil(len(kept) / _CLOUD_SIZE)]
    return Cloud(points[thinned], points[ranked[0]], covariance)


@contextmanager
def _alone_and_quietly() -> Iterator[None]:
    """Let cobaya run a chain on this process alone, without warnings about the trial fit."""
    was_disabled, level = mpi.is_disabled(), logging.root.level
    mpi.set_mpi_disabled(True)
    logging.root.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logging.root.setLevel(level)
        mpi.set_mpi_disabled(was_disabled)
