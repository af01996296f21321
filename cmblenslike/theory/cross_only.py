"""The scatter of the cross-only power (Madhavacheril et al., arXiv:2011.02475).

With m splits there is an estimate g_p for each of the P = m (m - 1) / 2 pairs p of them. The
cross-only power is the mean of g_p g_q^* over all p and q that have no split in common:

    power = sum over p, q of W_pq g_p g_q^*.

The instrument's noise leaves its mean alone, but not its variance. At each L and M the estimates
have the covariance s + N_pq, where s = C + N0 + N1 comes from the sky, and for p = (a, b)

    N_pq = u_a [a is in q] + u_b [b is in q] + v_p [q is p].

Here u_a has the noise of split a on one leg and the sky on the other, and v_p has noise on both.
Taking the estimates to be Gaussian, the power has the variance

    2 / (2L+1) Tr[W (s + N) W (s + N)] = 2 / (2L+1) [(s + n)^2 + x],

where n is the mean of N_pq over all p and q, and x = Tr[W N W N] - n^2. For four equal splits and
no sky, that is 4^4 / 4! = 10.7 times the variance of their coadd's power.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.response import normalization
from cmblenslike.theory.spectra import Array
from cmblenslike.theory.splits import first_equal, map_pairs


@dataclass(frozen=True, eq=False)
class SplitNoise:
    """The instrument's noise in the scatter of a cross-only power, as raw spectra from L = 0.

    Both are zero for any other estimator, whose N0 holds all its noise.
    """

    power: Array
    """n: the power of the mean of the pairs' estimates, beyond the cross-only N0."""
    variance: Array
    """x: what the differences between the pairs' estimates add to the squared total power."""

    @classmethod
    def of(cls, estimator: QuadraticEstimator, lmax: int) -> Self:
        """Return that of ``estimator`` for L = 0..lmax. The module gives the equations."""
        if not estimator.is_cross_only:
            return cls(np.zeros(lmax + 1), np.zeros(lmax + 1))
        splits = len(estimator.noises)
        pairs = map_pairs(splits)
        u, v = _noise_parts(estimator, lmax)
        holds = np.array([[split in pair for split in range(splits)] for pair in pairs], float)
        disjoint = holds @ holds.T == 0
        weights = disjoint / disjoint.sum()
        # N is a sum of outer products: of each column of ``vectors``, times a row of ``parts``.
        vectors, parts = np.hstack([holds, np.eye(len(pairs))]), np.concatenate([u, v])
        power = vectors.mean(axis=0) ** 2 @ parts
        trace = np.sum(parts * ((vectors.T @ weights @ vectors) ** 2 @ parts), axis=0)
        return cls(power, trace - power**2)

    def scaled(self, factor: Array | float) -> Self:
        """Return that of reconstruction noise with ``factor`` times the power."""
        return type(self)(factor * self.power, factor**2 * self.variance)


def _noise_parts(estimator: QuadraticEstimator, lmax: int) -> tuple[Array, Array]:
    """Return u for each split and v for each pair, with the shapes (split, L) and (pair, L)."""
    kernel, scale = estimator.noise_kernel(lmax), normalization(estimator, lmax) ** 2 / 4
    filtered = [f @ noise @ f for f, noise in zip(estimator.filters, estimator.noises, strict=True)]
    same = first_equal(filtered)
    with_sky = cache(lambda a: kernel(filtered[a], estimator.filtered(0, 1)))
    with_noise = cache(lambda a, b: kernel(filtered[a], filtered[b]))
    u = [with_sky(a) for a in same]
    v = [with_noise(same[a], same[b]) for a, b in map_pairs(len(same))]
    return scale * np.array(u), scale * np.array(v)
