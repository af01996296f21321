"""Measuring a surrogate's error against exact CAMB, on the chain that it gave."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from cobaya import mpi

from cmblenslike.sampling.evaluations import Evaluations
from cmblenslike.sampling.exact import ExactRun
from cmblenslike.sampling.surrogate import Surrogate
from cmblenslike.theory.spectra import Array

BURN_IN = 0.3
MAX_MEAN_SHIFT = 0.05
MAX_DERIVED_ERROR = 0.1
TAIL_ALLOWANCE = 20
"""The outermost points hold a part in 10^4 of the posterior, so their errors matter less."""
FEWEST_POINTS = 20
"""The check may first stop after this many points, and again after each as many more."""
_LOOSEST_MARGIN = 0.7
_TAIL_POINTS = 4
_MAX_EXCLUDED_SHARE = 0.02


@dataclass(frozen=True)
class Check:
    """Errors of a surrogate at fresh points. Differences are exact CAMB less the surrogate."""

    points: int
    """How many points were evaluated, of those drawn from the chain by their weights."""
    chi2_scatter: float
    """The standard deviation of the differences in chi^2."""
    chi2_offset: float
    """Their mean."""
    chi2_tail_error: float
    """The largest difference at the chain's outermost points, which are checked as well."""
    excluded_points: int
    """Points to which exact CAMB gives zero likelihood."""
    mean_shifts: dict[str, float]
    """How far each mean moves when the points are reweighted to exact CAMB, in sigma."""
    derived_errors: dict[str, float]
    """The rms difference of each derived parameter, in sigma."""

    def faults(self, tolerance: float) -> list[str]:
        """Describe each figure that is over its limit. ``tolerance`` is that for chi^2."""
        tail = ("the error of chi^2 in the tails", self.chi2_tail_error, TAIL_ALLOWANCE * tolerance)
        return [
            f"{what} is {value:.3g} (limit {limit:.3g})"
            for what, value, limit in [*self._averages(tolerance), tail]
            if not abs(value) < limit
        ]

    def is_settled(self, tolerance: float, drawn: int) -> bool:
        """Say whether the rest of ``drawn`` points, in `spread_order`, would keep the verdict.

        After n of N points, a check has failed if the squared errors so far put the scatter of
        all N over its limit. It has passed if no average is above (n / N)^(1/3) of its limit, or
        above 0.7 of it.
        """
        least_scatter = self.chi2_scatter * np.sqrt((self.points - 1) / (drawn - 1))
        if least_scatter >= tolerance or self.chi2_tail_error >= TAIL_ALLOWANCE * tolerance:
            return True
        margin = min(np.cbrt(self.points / drawn), _LOOSEST_MARGIN)
        return all(abs(value) < margin * limit for _, value, limit in self._averages(tolerance))

    def _averages(self, tolerance: float) -> list[tuple[str, float, float]]:
        """Return the description, value and limit of each figure that more points could change."""
        return [
            ("the scatter of chi^2", self.chi2_scatter, tolerance),
            ("the offset of chi^2", self.chi2_offset, tolerance),
            ("the share excluded by CAMB", self.excluded_points / self.points, _MAX_EXCLUDED_SHARE),
            *((f"the shift of {p}", x, MAX_MEAN_SHIFT) for p, x in self.mean_shifts.items()),
            *((f"the error of {p}", x, MAX_DERIVED_ERROR) for p, x in self.derived_errors.items()),
        ]

    def summary(self) -> str:
        """Return the main figures as one sentence."""
        shift = max(map(abs, self.mean_shifts.values()), default=np.inf)
        return (
            f"Against exact CAMB at {self.points} fresh posterior points, chi^2 scatters by "
            f"{self.chi2_scatter:.3f} and no mean moves by more than {shift:.3f} sigma."
        )


def check_chain(
    chain: Any,
    exact: ExactRun,
    surrogate: Surrogate,
    *,
    points: int,
    rng: np.random.Generator,
    tolerance: float | None = None,
) -> Check:
    """Compare the chi^2 and derived parameters that a chain holds with exact CAMB's.

    The points lie at equal steps of the chain's cumulative weight, from a random start, so they
    follow the posterior and are as far apart as they can be. Weighting each by
    exp(-(its error in chi^2) / 2) shows how far the means would move with exact CAMB.

    Parameters
    ----------
    chain
        A pandas table of cobaya's columns, with its burn-in removed.
    exact
        The run with exact CAMB. It stores these calls too.
    surrogate
        The fit that the chain was sampled on.
    points
        How many points to draw, besides a few at the edge of the surrogate's region.
    rng
        Draws the start. Every MPI rank must pass one in the same state.
    tolerance
        The limit for chi^2. Given this, the check stops once its verdict `Check.is_settled`.
        Its figures are then those of the points that lie far out, where errors are largest.
    """
    parameters = exact.model.parameterization
    sampled, derived = list(parameters.sampled_params()), list(parameters.derived_params())
    values, weights = chain[sampled].to_numpy(float), chain["weight"].to_numpy(float)
    inputs, sigmas = exact.inputs(values), _widths(chain, sampled + derived)
    tail = mpi.share(_outermost(inputs, surrogate))
    errors = exact.evaluate(values[tail], "check of the tails").chi2 - chain["chi2"].iloc[tail]
    tail_error = float(np.abs(errors[np.isfinite(errors)].to_numpy()).max(initial=0))
    positions = (np.arange(points) + rng.uniform()) * weights.sum() / points
    drawn = np.searchsorted(weights.cumsum(), positions)
    drawn = drawn[mpi.share(list(spread_order(inputs[drawn])))]
    truths = []
    for start in range(0, points, FEWEST_POINTS):
        stop = start + FEWEST_POINTS
        truths.append(_table(exact.evaluate(values[drawn[start:stop]], "check"), derived))
        rows = chain.iloc[drawn[:stop]].reset_index(drop=True)
        check = _compare(rows, pd.concat(truths, ignore_index=True), sigmas, tail_error)
        if tolerance is not None and check.is_settled(tolerance, points):
            break
    return check


def spread_order(points: Array) -> Iterator[int]:
    """Yield the rows of ``points``: the most central, then always the farthest from all so far.

    Distances are in units of the points' covariance. A fit's errors are smooth and grow outwards,
    so the first rows show them far more surely than as many random ones would.
    """
    whitened = np.linalg.qr(points - points.mean(axis=0)).Q
    row = int(np.argmin(np.linalg.norm(whitened, axis=1)))
    distances = np.full(len(points), np.inf)
    for _ in points:
        yield row
        distances = np.minimum(distances, np.linalg.norm(whitened - whitened[row], axis=1))
        distances[row] = -np.inf
        row = int(np.argmax(distances))


def _table(truth: Evaluations, derived: list[str]) -> Any:
    return pd.DataFrame(truth.derived, columns=derived).assign(chi2=truth.chi2)


def _compare(rows: Any, truth: Any, sigmas: dict[str, float], tail_error: float) -> Check:
    """Measure a chain's ``rows`` against exact CAMB's chi^2 and derived parameters at them."""
    kept = np.isfinite(truth["chi2"])
    excluded = int(len(rows) - kept.sum())
    if kept.sum() < 2:
        return Check(len(rows), np.inf, np.inf, np.inf, excluded, {}, {})
    exact_rows = rows.assign(**truth)[kept]
    differences = exact_rows - rows[kept]
    errors = differences["chi2"]
    factors = np.exp(-(errors - errors.min()) / 2)
    return Check(
        points=len(rows),
        chi2_scatter=float(errors.std(ddof=1)),
        chi2_offset=float(errors.mean()),
        chi2_tail_error=tail_error,
        excluded_points=excluded,
        mean_shifts={
            p: float(np.average(exact_rows[p], weights=factors) - rows[p].mean()) / sigma
            for p, sigma in sigmas.items()
        },
        derived_errors={
            p: float(np.sqrt(np.mean(differences[p] ** 2))) / sigma
            for p, sigma in sigmas.items()
            if p in truth
        },
    )


def _widths(chain: Any, names: list[str]) -> dict[str, float]:
    """Return the posterior's sigma for each parameter that varies and is not itself a chi^2."""
    widths = {
        name: float(np.sqrt(np.cov(chain[name], aweights=chain["weight"])))
        for name in names
        if not name.startswith("chi2")
    }
    return {name: width for name, width in widths.items() if width > 1e-9 * chain[name].abs().max()}


def _outermost(inputs: Array, surrogate: Surrogate) -> Any:
    """Return the rows that lie nearest the edge of the surrogate's region, from inside."""
    region = surrogate.region
    rows = np.flatnonzero(region.frame.holds(inputs))
    reach = region.reach(region.frame.coordinates(inputs[rows]))
    reach[reach > 1] = 0
    # Neighbouring rows are alike, so each comes from its own stretch of the chain.
    stretches = np.array_split(np.arange(len(rows)), min(_TAIL_POINTS, len(rows)))
    return rows[[stretch[np.argmax(reach[stretch])] for stretch in stretches]]
