"""Minima of chi^2 that are found on a surrogate, and checked against exact CAMB."""

from dataclasses import dataclass

import numpy as np
from cobaya import mpi

from cmblenslike.sampling.descent import Landscape, Mask
from cmblenslike.sampling.evaluations import Evaluations
from cmblenslike.sampling.exact import ExactRun
from cmblenslike.sampling.pilot import Cloud
from cmblenslike.sampling.posterior import Posterior, SurrogatePosterior
from cmblenslike.sampling.training import SurrogateError
from cmblenslike.theory.spectra import Array

TOLERANCE = 0.05
"""The most by which the surrogate's chi^2 may differ from CAMB's at a minimum."""
RANGES_ONLY = ("uniform", "loguniform", "reciprocal")
"""Priors that choose a measure and hold no data. Their densities would move a minimum."""
_CORRECTIONS = 4
_SLOPE_STEP = 0.5
_RETREATS = (0, 0.002, 0.01, 0.05)


@dataclass(frozen=True, eq=False)
class Minimum:
    """A point of sampled parameters, with what exact CAMB gives there."""

    row: Evaluations
    chi2: float
    """-2 ln of the likelihood times the priors, but for those in `RANGES_ONLY`."""
    surrogate_error: float
    """CAMB's chi^2 less that which the surrogate predicted."""

    @property
    def point(self) -> Array:
        return np.asarray(self.row.points[0])


class Minimizer:
    """Minimizes the chi^2 of a run's data and priors. All MPI ranks take the same steps.

    Parameters
    ----------
    posterior
        The run on its surrogate, or the run itself if it needs none.
    cloud
        Where that posterior is.
    exact
        The run on CAMB, if ``posterior`` is not.
    """

    def __init__(self, posterior: Posterior, cloud: Cloud, exact: ExactRun | None) -> None:
        self._posterior, self.cloud, self._exact = posterior, cloud, exact
        self._landscape = Landscape(self._chi2, *posterior.model.prior.bounds().T)
        priors = list(enumerate(posterior.model.prior.pdf))
        self._flat = sum(p.logpdf(p.median()) for _, p in priors if p.dist.name == "uniform")
        self._logarithmic = [(i, p) for i, p in priors if p.dist.name in RANGES_ONLY[1:]]

    def best(self) -> Minimum:
        """Return the minimum over all parameters."""
        return self.minimum(self.cloud.best, np.full(len(self.cloud.best), True))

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
            row = self._posterior(point[None])
            if self._exact is None or row.logpost[0] == -np.inf:
                return Minimum(row, float(self._chi2_of(row)[0]), 0.0)
            row = self._exactly(self._exact, point, free)
            point, chi2 = row.points[0], float(self._chi2_of(row)[0])
            error = mpi.share(chi2 - self._chi2(row.points)[0])
            found = Minimum(row, chi2, float(error - offset - slope @ point))
            is_fitted = corrections > 0 or mpi.share(self._is_in_region(self._exact, point))
            if not free.any() or (is_fitted and abs(found.surrogate_error) < TOLERANCE):
                return found
            if not np.isfinite(error):
                break
            slope = self._error_slope(self._exact, point, free, error)
            offset = error - slope @ point
        names = self._posterior.model.parameterization.sampled_params()
        where = ", ".join(f"{name} = {value:.6g}" for name, value in zip(names, point, strict=True))
        raise SurrogateError(
            f"the surrogate's chi^2 differs from CAMB's by {found.surrogate_error:.3g} at the "
            f"minimum {where}: use cobaya-run --minimize"
        )

    def _chi2(self, points: Array) -> Array:
        return self._chi2_of(self._posterior(points))

    def _chi2_of(self, rows: Evaluations) -> Array:
        chi2 = -2 * (rows.logpost - self._flat)
        for index, prior in self._logarithmic:
            chi2 += 2 * np.where(chi2 < np.inf, prior.logpdf(rows.points[:, index]), 0)
        return np.asarray(chi2)

    def _exactly(self, exact: ExactRun, point: Array, free: Mask) -> Evaluations:
        """Evaluate a minimum with CAMB, a little further in if it is just beyond CAMB's reach."""
        inwards = free * (self.cloud.points.mean(axis=0) - point)
        for share in _RETREATS:
            row = exact.evaluate((point + share * inwards)[None], "minimum")
            if row.logpost[0] > -np.inf:
                break
        return row

    def _is_in_region(self, exact: ExactRun, point: Array) -> bool:
        assert isinstance(self._posterior, SurrogatePosterior)
        return bool(self._posterior.surrogate.region.covers(exact.inputs(point[None]))[0])

    def _descend(self, start: Array, free: Mask, slope: Array) -> Array:
        """Minimize the surrogate's chi^2 plus a plane of this ``slope``."""
        low, high = self._landscape.low, self._landscape.high
        origin = start.clip(low, high)
        if self._chi2(origin[None])[0] == np.inf:
            # External priors can rule out the start, and still allow other values of the free ones.
            others = np.where(free, self.cloud.points, start)
            origin = others[np.argmin(self._chi2(others))]
        if self._chi2(origin[None])[0] == np.inf or not free.any():
            return start
        tilted = Landscape(lambda points: self._chi2(points) + (points - origin) @ slope, low, high)
        return tilted.descend(origin, self.cloud.covariance, free)

    def _error_slope(self, exact: ExactRun, point: Array, free: Mask, error: float) -> Array:
        """Measure how the surrogate's ``error`` in chi^2 changes about ``point``."""
        land = self._landscape
        axes, limits = land.axes(point, self.cloud.covariance, free)
        steps = (axes * np.where(limits.ub > -limits.lb, _SLOPE_STEP, -_SLOPE_STEP)).T
        steps[self._chi2(np.clip(point + steps, land.low, land.high)) == np.inf] *= -1
        points = mpi.share(np.clip(point + steps, land.low, land.high))
        exact_chi2 = self._chi2_of(exact.evaluate(points, "slope of the error"))
        with np.errstate(invalid="ignore"):
            changes = exact_chi2 - self._chi2(points) - error
        known, widths = np.isfinite(changes), np.sqrt(np.diag(self.cloud.covariance))
        slope: Array = np.linalg.lstsq((points - point)[known] / widths, changes[known])[0] / widths
        shared: Array = mpi.share(slope)
        return shared
