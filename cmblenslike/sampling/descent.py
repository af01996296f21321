"""Finding a minimum of chi^2, and the curvature there, from many points at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize

from cmblenslike.theory.spectra import Array

Mask = NDArray[np.bool_]

_STEP = 0.15
"""In sigma. Differences over small steps would show only the steps of tabulated likelihoods."""
_NEAR_BOUND = 5.0
_SETTLED = 0.002
_MOST_ROUNDS, _MOST_GENERATIONS = 5, 100
_FORBIDDEN = 1e6


def inverse(matrix: Array) -> Array:
    """Invert a covariance or a precision, whatever the units of its parameters."""
    scales = np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))
    return np.asarray(np.linalg.inv(matrix / scales) / scales)


def conditional(covariance: Array, free: Mask) -> Array:
    """Return the covariance when all but the ``free`` parameters are held."""
    held, block = np.zeros_like(covariance), np.ix_(free, free)
    held[block] = inverse(inverse(covariance)[block])
    return held


@dataclass(frozen=True, eq=False)
class Landscape:
    """A chi^2 within the bounds of its parameters."""

    chi2: Callable[[Array], Array]
    """Gives a value for each row of points, which is inf where the run allows none."""
    low: Array
    high: Array

    def descend(self, start: Array, covariance: Array, free: Mask) -> Array:
        """Return the minimum over the ``free`` parameters that ``start`` leads to.

        ``covariance`` is a guess at the posterior's, which sets the size of the steps.
        """
        point = start
        for _ in range(_MOST_ROUNDS):
            point, fall = self.approach(point, covariance, free)
            if fall < _SETTLED:
                break
        axes, _ = self.axes(point, covariance, free)
        around = np.clip(point + _STEP * np.vstack([axes.T, -axes.T]), self.low, self.high)
        if not np.isfinite(self.chi2(around)).all():
            point = self._along_wall(point, axes)
        # Rounding must not leave a minimum just off its bound.
        tiny, ends = 1e-6 * np.sqrt(np.diag(covariance)) * free, [self.low, self.high]
        return np.select([point < self.low + tiny, point > self.high - tiny], ends, point)

    def covariance(self, centre: Array, guess: Array, rng: np.random.Generator) -> Array:
        """Return the covariance that a quadratic implies, if fitted to points about ``centre``.

        The points spread as ``guess`` does. No direction comes out over ten times wider than that.
        """
        root, size = np.linalg.cholesky(guess), len(centre)
        first, second = np.triu_indices(size)
        points = centre + rng.normal(size=(2 * len(first) + 4 * size + 20, size)) @ root.T
        points = np.clip(points, self.low, self.high)
        values = self.chi2(points) / 2
        if (known := np.isfinite(values)).sum() <= len(first) + 2 * size:
            return guess / 4
        widths = np.sqrt(np.diag(guess))
        steps = np.linalg.solve(root / widths[:, None], ((points[known] - centre) / widths).T).T
        design = np.c_[np.ones(len(steps)), steps, steps[:, first] * steps[:, second]]
        fit = np.linalg.lstsq(design, values[known] - values[known].min())[0]
        curvature = np.zeros((size, size))
        curvature[first, second] = fit[size + 1 :]
        # No parameter spreads further than a flat prior between its bounds would let it.
        ranges = root / (self.high - self.low)[:, None]
        precisions, axes = np.linalg.eigh(curvature + curvature.T + 12 * ranges.T @ ranges)
        spread = root @ axes / np.sqrt(np.abs(precisions).clip(0.01))
        return np.asarray(spread @ spread.T)

    def axes(self, origin: Array, covariance: Array, free: Mask) -> tuple[Array, Bounds]:
        """Return steps of one sigma as columns, and how many of each stay within the bounds.

        The steps are uncorrelated, but a parameter near a bound moves with only one of them.
        """
        own = conditional(covariance, free)
        widths = np.sqrt(np.diag(own))
        near = free & (np.minimum(origin - self.low, self.high - origin) < _NEAR_BOUND * widths)
        far = free & ~near
        along = own[:, near] @ inverse(own[np.ix_(near, near)]) * widths[near]
        along[near] = np.diag(widths[near])
        root = np.linalg.cholesky(conditional(covariance, far)[np.ix_(far, far)])
        unbounded = np.full(far.sum(), np.inf)
        lowest, highest = ((end - origin)[near] / widths[near] for end in (self.low, self.high))
        limits = Bounds(np.append(lowest, -unbounded), np.append(highest, unbounded))
        return np.hstack([along, np.eye(len(origin))[:, far] @ root]), limits

    def approach(self, origin: Array, covariance: Array, free: Mask) -> tuple[Array, float]:
        """Return the lowest point that one run of SLSQP meets, and how far chi^2 fell."""
        axes, limits = self.axes(origin, covariance, free)
        value = self.chi2(origin[None])[0]
        best = origin, value

        def objective(steps: Array) -> float:
            nonlocal best
            point = np.clip(origin + axes @ steps, self.low, self.high)
            if (found := self.chi2(point[None])[0]) < best[1]:
                best = point, found
            return float(min(found - value, _FORBIDDEN)) / 2

        def gradient(steps: Array) -> Array:
            return self._slopes(np.clip(origin + axes @ steps, self.low, self.high), axes) / 2

        options = {"ftol": _SETTLED / 20, "maxiter": 10 * axes.shape[1]}
        start = np.zeros(axes.shape[1])
        minimize(objective, start, jac=gradient, method="SLSQP", bounds=limits, options=options)
        return best[0], float(value - best[1])

    def _slopes(self, point: Array, axes: Array) -> Array:
        """Differentiate along each axis, from two steps on one side if the other is forbidden."""
        steps = _STEP * axes.T
        values = self.chi2(np.vstack([point, point + steps, point - steps]))
        with np.errstate(invalid="ignore"):
            up, down = np.split(values[1:] - values[0], 2)
            slopes, side = (up - down) / 2, np.where(np.isfinite(up), 1, -1)
            if (blocked := ~np.isfinite(slopes)).any():
                twice = self.chi2(point + 2 * (side[:, None] * steps)[blocked]) - values[0]
                slopes[blocked] = side[blocked] * (2 * np.fmin(up, down)[blocked] - twice / 2)
        return np.where(np.isfinite(slopes), slopes, 0) / _STEP

    def _along_wall(self, point: Array, axes: Array) -> Array:
        """Descend by the cross-entropy method, where something other than a bound is in the way.

        An external prior, or CAMB's range of H0, stops a gradient where it first meets it.
        """
        rng, size = np.random.default_rng(0), axes.shape[1]
        centre, root = point, axes
        for _ in range(_MOST_GENERATIONS):
            steps = np.vstack([np.zeros(size), rng.normal(size=(20 * size + 20, size))])
            points = np.clip(np.vstack([centre + steps @ root.T, point]), self.low, self.high)
            values = self.chi2(points)
            elite = np.argsort(values[:-1])[: 4 * size + 4]
            point, chosen = points[np.argmin(values)], steps[elite]
            if values[elite[-1]] - values.min() < 5 * _SETTLED:
                break
            centre = centre + root @ chosen.mean(axis=0)
            root = root @ np.linalg.cholesky((chosen.T @ chosen / len(chosen) + np.eye(size)) / 2)
        return point
