"""Short, heated chains on a trial surrogate, which show where CAMB calls are needed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from cobaya import mpi

from cmblenslike.base.errors import InputError
from cmblenslike.sampling.descent import Landscape
from cmblenslike.sampling.jumps import Mixture
from cmblenslike.sampling.posterior import Posterior
from cmblenslike.sampling.walkers import LOST, Walkers
from cmblenslike.theory.spectra import Array

TEMPERATURE = 2.5
"""Widens a Gaussian posterior 1.6 times, so that the fit reaches into its tails."""
_KEPT_SHARE = 0.99
_CLOUD_SIZE = 2000
_PILOT_SAMPLES, _BURN_IN_SAMPLES = 200, 300
"""In independent samples."""


@dataclass(frozen=True, eq=False)
class Cloud:
    """Points of sampled parameters that spread over the posterior and its tails."""

    points: Array
    best: Array
    covariance: Array
    """An estimate for the unheated posterior."""

    @cached_property
    def mixture(self) -> Mixture:
        """A distribution that is fitted to the points."""
        return Mixture.fit(self.points)


def burned_in(posterior: Posterior, cloud: Cloud, rng: np.random.Generator) -> Walkers:
    """Return walkers that sample the unheated posterior, which a pilot's ``cloud`` spreads over."""
    walkers = Walkers(posterior, cloud.mixture.narrowed(np.sqrt(TEMPERATURE)), cloud.mixture, rng)
    walkers.settle(_BURN_IN_SAMPLES)
    return walkers


def starting_cloud(model: Any, rng: np.random.Generator) -> Cloud:
    """Scatter points about the middle of the reference distribution, by the proposal widths."""
    draws = [model.prior.reference(warn_if_no_ref=False, random_state=rng) for _ in range(50)]
    centre, spread = np.median(draws, axis=0), np.std(draws, axis=0)
    prior_width = np.ptp([pdf.interval(0.99) for pdf in model.prior.pdf], axis=1)
    widest = prior_width / 30  # Also the width about a fixed `ref`, which has no spread.
    widths = np.where(spread > 1e-8 * prior_width, np.minimum(spread, widest), widest)
    proposals = model.parameterization.get_sampled_params_proposals().values()
    widths = np.array([given or width for given, width in zip(proposals, widths, strict=True)])
    points = centre + widths * rng.normal(size=(300, len(centre)))
    low, high = model.prior.bounds().T
    # Mirror through the centre the points that are outside the prior's bounds.
    points = np.where((points < low) | (points > high), 2 * centre - points, points)
    points = points[[model.logprior(point) > -np.inf for point in points]]
    if len(points) <= 2 * len(centre):
        raise InputError("the prior rules out nearly all points within a `proposal` of the `ref`")
    return Cloud(points, centre, np.diag(widths**2))


def explore(posterior: Posterior, start: Cloud, rng: np.random.Generator) -> Cloud:
    """Climb from ``start`` and run heated chains, on the main process, and share their cloud."""
    own = np.random.default_rng(rng.integers(2**31))
    cloud: Cloud = mpi.share(_explore(posterior, start, own) if mpi.is_main_process() else None)
    return cloud


def _explore(posterior: Posterior, start: Cloud, rng: np.random.Generator) -> Cloud:
    landscape = Landscape(lambda x: -2 * posterior(x).logpost, *posterior.model.prior.bounds().T)
    candidates = np.vstack([start.best, start.points[:: len(start.points) // 50 + 1]])
    if not np.isfinite(values := landscape.chi2(candidates)).any():
        raise InputError(LOST)
    best = candidates[np.argmin(values)]
    covariance = landscape.covariance(best, start.covariance, rng)
    best = landscape.approach(best, covariance, np.full(len(best), True))[0]
    peak = Mixture.of([1], [best], [TEMPERATURE * landscape.covariance(best, covariance, rng)])
    both = peak.beside(start.mixture, 0.5)
    walkers = Walkers(posterior, both, both, rng, temperature=TEMPERATURE)
    walkers.settle(_PILOT_SAMPLES)
    states = walkers.states()
    ranked = np.argsort(-states.logpost)
    kept = np.sort(ranked[: int(_KEPT_SHARE * len(ranked))])
    return Cloud(
        states.points[kept[:: -(-len(kept) // _CLOUD_SIZE)]],
        best if posterior(best[None]).logpost > states.logpost.max() else states.points[ranked[0]],
        np.atleast_2d(np.cov(states.points.T)) / TEMPERATURE,
    )
