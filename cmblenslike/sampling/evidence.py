"""The Bayesian evidence of a run, from its chain and from points drawn about it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from cmblenslike.sampling.evaluations import Evaluations
from cmblenslike.sampling.jumps import Mixture
from cmblenslike.theory.spectra import Array

_DRAWS = 1000
_STRETCHES = 16


class Evidence(NamedTuple):
    """ln of the integral of the likelihood times the priors, and its standard error."""

    log: float
    error: float


def bridge_evidence(
    posterior: Callable[[Array], Evaluations],
    chain: Evaluations,
    weights: Array,
    wide: Mixture,
    rng: np.random.Generator,
) -> Evidence:
    """Estimate the evidence Z by bridge sampling (Meng and Wong 1996, Statistica Sinica 6, 831).

    A normalized `Mixture` q is fitted to the first half of the chain. With p the likelihood times
    the priors, Z is the value at which

        the mean over points from q of p / (p + Z q) = the mean over the chain of Z q / (p + Z q),

    since both are then the integral of p q / (p + Z q). Only the second half enters that mean.
    Every term lies between 0 and 1, so the error is finite however poorly q fits the tails. It
    comes from the scatter of the independent points, and of 16 stretches of the chain.

    Parameters
    ----------
    posterior
        Evaluates points.
    chain
        Rows that sample that posterior, in their order, with no burn-in.
    weights
        For how many steps each row lasts.
    wide
        A distribution that reaches beyond the posterior, and becomes a part of q.
    rng
        Draws from q.
    """
    first, second = np.array_split(np.repeat(np.arange(len(chain)), weights.astype(int)), 2)
    mixture = Mixture.fit(chain.points[first]).beside(wide)
    of_chain, of_draws = (
        rows.logpost - mixture.log_density(rows.points)
        for rows in (chain[second], posterior(mixture.draw(_DRAWS, rng)))
    )

    def imbalance(log_z: float) -> float:
        return float(expit(of_draws - log_z).mean() - expit(log_z - of_chain).mean())

    log_z = brentq(imbalance, of_chain.min() - 50, max(of_chain.max(), of_draws.max()) + 50)
    stretches = np.array_split(expit(log_z - of_chain), _STRETCHES)
    terms = expit(of_draws - log_z), np.array([each.mean() for each in stretches])
    variance = sum(each.var(ddof=1) / len(each) / each.mean() ** 2 for each in terms)
    return Evidence(float(log_z), float(np.sqrt(variance)))
