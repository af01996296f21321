"""Minima of chi^2 that are found on a surrogate, and checked against exact CAMB."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from cobaya import mpi
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize

from cmblenslike.sampling.exact import ExactRun
from cmblenslike.sampling.pilot import Cloud
from cmblenslike.sampling.training import SurrogateError
from cmblenslike.theory.spectra import Array

TOLERANCE = 0.05
"""The most by which the surrogate's chi^2 may differ from CAMB's at a minimum."""
_CORRECTIONS = 4
_SLOPE_STEP = 0.5
_NEAR_BOUND = 5.0
_RADII = {"initial_tr_radius": 0.5, "final_tr_radius": 0.005}
"""In sigma. Differences over small steps would show only the steps of tabulated likelihoods."""

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Minimum:
    """A point of sampled parameters, with cobaya's ``LogPosterior`` of it from exact CAMB."""

    point: Array
    result: Any
    surrogate_error: float
    """CAMB's chi^2 less that which the surrogate predicted."""

    @property
    def chi2(self) -> float:
        """-2 ln of the likelihood times the priors."""
        return float(-2 * self.result.logpost)


@dataclass(frozen=True, eq=False)
class Minimizer:
    """Minimizes -2 ln of a run's posterior. All MPI ranks take the same steps."""

    model: Any
    """The run on its surrogate, or the run itself if it needs none."""
    cloud: Cloud
    exact: ExactRun | None

    def minimum(self, start: Array, free: Mask) -> Minimum:
        """Return the minimum over the ``free`` parameters that ``start`` leads to.

        If CAMB disagrees there, or the surrogate was not fitted there, the slope of the surrogate's
        error is measured with CAMB. The search goes on with that plane added, and is checked anew.

        Raises
        ------
        SurrogateError
            If four such corrections bring no agreement.
        """
        point, slope, offset = start, np.zeros(len(start)), 0.0
        for corrections in range(_CORRECTIONS + 1):
            point = mpi.share(self._descend(point, free, slope) if mpi.is_main_process() else None)
            if self.exact is None or self._chi2(point) == np.inf:
                return Minimum(point, self.model.logposterior(point), 0.0)
            (result,) = self.exact.evaluate(point[None], "minimum").results
            error = mpi.share(-2 * result.logpost - self._chi2(point))
            found = Minimum(point, result, error - offset - slope @ point)
            inputs = self.exact.inputs(point[None])[0]
            is_fitted = corrections > 0 or mpi.share(self._is_in_region(inputs))
            if not free.any() or (is_fitted and abs(found.surrogate_error) < TOLERANCE):
                return found
            if not np.isfinite(error):
                break
            slope = self._error_slope(self.exact, point, free, error)
            offset = error - slope @ point
        names = self.model.parameterization.sampled_params()
        where = ", ".join(f"{name} = {value:.6g}" for name, value in zip(names, point, strict=True))
        raise SurrogateError(
            f"the surrogate's chi^2 differs from CAMB's by {found.surrogate_error:.3g} at the "
            f"minimum {where}: use cobaya-run --minimize"
        )

    def _chi2(self, point: Array) -> float:
        return float(-2 * self.model.logpost(point))

    def _is_in_region(self, inputs: Array) -> bool:
        region = self.model.theory["trial"].surrogate.region
        if not region.frame.holds(inputs):
            return False
        return bool(region.reach(region.frame.coordinates(inputs)) < 1)

    def _descend(self, start: Array, free: Mask, slope: Array) -> Array:
        """Minimize the surrogate's chi^2 plus a plane of this ``slope``."""
        low, high = self._bounds()
        # External priors can rule out the start, and still allow other values of the free ones.
        starts = (
            np.where(free, each, start) for each in (start.clip(low, high), *self.cloud.points)
        )
        origin: Array | None = next((p for p in starts if self._chi2(p) < np.inf), None)
        if origin is None or not free.any():
            return start
        axes, limits = self._axes(origin, free)

        def objective(steps: Array) -> float:
            point = np.clip(origin + axes @ steps, low, high)
            return self._chi2(point) + float(slope @ (point - origin))

        zero = np.zeros(axes.shape[1])
        steps = minimize(objective, zero, method="COBYQA", bounds=limits, options=_RADII).x
        point = origin + axes @ steps
        # Rounding must not leave a minimum just off its bound.
        tiny = 1e-9 * np.sqrt(np.diag(self.cloud.covariance))
        snapped: Array = np.select([point < low + tiny, point > high - tiny], [low, high], point)
        return snapped

    def _axes(self, origin: Array, free: Mask) -> tuple[Array, Bounds]:
        """Return steps of one sigma as columns, and how many of each stay within the bounds.

        The steps are uncorrelated, but a parameter near a bound moves with only one of them.
        """
        covariance, (low, high) = self._covariance_of(free), self._bounds()
        widths = np.sqrt(np.diag(covariance))
        near = free & (np.minimum(origin - low, high - origin) < _NEAR_BOUND * widths)
        far = free & ~near
        along = covariance[:, near] @ np.linalg.inv(covariance[np.ix_(near, near)]) * widths[near]
        across = np.eye(len(origin))[:, far] @ np.linalg.cholesky(
            self._covariance_of(far)[np.ix_(far, far)]
        )
        unbounded = np.full(far.sum(), np.inf)
        lowest, highest = ((end - origin)[near] / widths[near] for end in (low, high))
        limits = Bounds(np.append(lowest, -unbounded), np.append(highest, unbounded))
        return np.hstack([along, across]), limits

    def _error_slope(self, exact: ExactRun, point: Array, free: Mask, error: float) -> Array:
        """Measure how the surrogate's ``error`` in chi^2 changes about ``point``."""
        axes, limits = self._axes(point, free)
        lengths = np.where(limits.ub > -limits.lb, _SLOPE_STEP, -_SLOPE_STEP)
        points = mpi.share(np.clip(point + (axes * lengths).T, *self._bounds()))
        results = exact.evaluate(points, "slope of the error").results
        changes = np.array(
            [-2 * r.logpost - self._chi2(p) - error for r, p in zip(results, points, strict=True)]
        )
        known, widths = np.isfinite(changes), np.sqrt(np.diag(self.cloud.covariance))
        slope: Array = np.linalg.lstsq((points - point)[known] / widths, changes[known])[0] / widths
        shared: Array = mpi.share(slope)
        return shared

    def _covariance_of(self, free: Mask) -> Array:
        """Return the cloud's covariance when all but the ``free`` parameters are held."""
        covariance, block = np.zeros_like(self.cloud.covariance), np.ix_(free, free)
        covariance[block] = np.linalg.inv(np.linalg.inv(self.cloud.covariance)[block])
        return covariance

    def _bounds(self) -> Array:
        return np.transpose([pdf.support() for pdf in self.model.prior.pdf])
