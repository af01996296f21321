"""The average over angle of a function on a quadrant of lags K, which are in lattice steps.

The average is a piecewise-linear least-squares fit in |K|. Unlike binning, that has neither the
scatter of lattice counts nor the bias of smoothing.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import solveh_banded

from cmblenslike.theory.spectra import Array

_FINE_STEPS = 4
"""Lags below this are sampled twice per step, since C^phiphi peaks among them."""


def lag_axis(steps: int) -> tuple[Array, Array]:
    """Return the lags below ``steps`` on an axis, and the length that each and its mirror span."""
    lags = np.r_[np.arange(0, min(_FINE_STEPS, steps), 0.5), np.arange(_FINE_STEPS, steps)]
    lengths = 2 * np.gradient(lags)
    lengths[0] /= 2
    return lags, lengths


def node_position(radius: Array) -> Array:
    """Number the fit's nodes: two steps apart, and closer near the origin."""
    return radius / 2 + 3 * radius / (radius + 3)


def deposit(position: Array, values: Array, size: int) -> Array:
    """Share each value between the two nodes around it: the adjoint of linear interpolation."""
    below = position.astype(np.intp).ravel()
    upper = values.ravel() * (position.ravel() - below)
    shared = np.bincount(below, values.ravel() - upper, size) + np.bincount(below + 1, upper, size)
    return np.asarray(shared, dtype=np.float64)


class Lags:
    """A rectangle of lags, outside which the function is zero. The origin is left out."""

    def __init__(self, steps_x: int, steps_y: int) -> None:
        (x, widths), (y, heights) = lag_axis(steps_x), lag_axis(steps_y)
        self.x, self.y = x[:, None], y[None, :]
        self.position = node_position(np.sqrt(self.x**2 + self.y**2))
        self.nodes = int(self.position[-1, -1]) + 2
        self.areas = np.outer(widths, heights)
        self.areas[0, 0] = 0

    def fit(self, values: Array) -> Array:
        """Return the fit at its nodes."""
        return self._solve(deposit(self.position, values * self.areas, self.nodes))

    def fit_adjoint(self, by_node: Array) -> Array:
        """Carry a gradient by the nodes back to the values."""
        return self.areas * np.interp(self.position, np.arange(self.nodes), self._solve(by_node))

    def _solve(self, moments: Array) -> Array:
        """Solve the fit's normal equations, which are tridiagonal."""
        # Rounding up to a power of two lets lattices of many sizes share one cached matrix.
        bands = _normal_matrix(2 ** self.nodes.bit_length())[:, : self.nodes]
        return np.asarray(solveh_banded(bands, moments, lower=True, check_finite=False))


@lru_cache(maxsize=8)
def _normal_matrix(nodes: int) -> Array:
    """Return the diagonal and subdiagonal of the fit's normal equations on the whole plane."""
    lags = Lags(2 * nodes, 2 * nodes)
    fraction = lags.position % 1
    overlaps = (lags.areas * fraction * (1 - fraction)).ravel()
    beside = np.bincount(lags.position.astype(np.intp).ravel(), overlaps)[:nodes]
    diagonal = deposit(lags.position, lags.areas, lags.nodes)[:nodes] - beside
    diagonal[1:] -= beside[:-1]
    return np.array([diagonal, beside])
