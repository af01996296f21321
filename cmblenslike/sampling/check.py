"""Measuring a surrogate's error against exact CAMB, on the chain that it gave."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cmblenslike.sampling.exact import ExactRun
from cmblenslike.sampling.surrogate import Surrogate
from cmblenslike.theory.spectra import Array

BURN_IN = 0.3
MAX_MEAN_SHIFT = 0.05
MAX_DERIVED_ERROR = 0.1
TAIL_ALLOWANCE = 20
"""The outermost points hold a part in 10^4 of the posterior, so their errors matter less."""
_TAIL_POINTS = 4
_MAX_EXCLUDED_SHARE = 0.02


@dataclass(frozen=True)
class Check:
    """Errors of a surrogate at fresh points. Differences are exact CAMB less the surrogate."""

    points: int
    """How many points were drawn from the chain, in proportion to their weights."""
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
        limits = [
            ("the scatter of chi^2", self.chi2_scatter, tolerance),
            ("the offset of chi^2", self.chi2_offset, tolerance),
            ("the error of chi^2 in the tails", self.chi2_tail_error, TAIL_ALLOWANCE * tolerance),
            ("the share excluded by CAMB", self.excluded_points / self.points, _MAX_EXCLUDED_SHARE),
            *((f"the shift of {p}", x, MAX_MEAN_SHIFT) for p, x in self.mean_shifts.items()),
            *((f"the error of {p}", x, MAX_DERIVED_ERROR) for p, x in self.derived_errors.items()),
        ]
        return [
            f"{what} is {value:.3g} (limit {limit:.3g})"
            for what, value, limit in limits
            if not abs(value) < limit
        ]

    def summary(self) -> str:
        """Return the main figures as one sentence."""
        shift = max(map(abs, self.mean_shifts.values()), default=np.inf)
        return (
            f"Against exact CAMB at {self.points} fresh posterior points, chi^2 scatters by "
            f"{self.chi2_scatter:.3f} and no mean moves by more than {shift:.3f} sigma."
        )


def check_chain(
    chain: Any, exact: ExactRun, surrogate: Surrogate, *, points: int, rng: np.random.Generator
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
    """
    parameters = exact.model.parameterization
    sampled, derived = list(parameters.sampled_params()), list(parameters.derived_params())
    weights = chain["weight"].to_numpy(float)
    positions = (np.arange(points) + rng.uniform()) * weights.sum() / points
    typical = np.searchsorted(weights.cumsum(), positions)
    tail = _outermost(exact.inputs(chain[sampled].to_numpy(float)), surrogate)
    rows = chain.iloc[np.concatenate([typical, tail])].reset_index(drop=True)
    truth = exact.evaluate(rows[sampled].to_numpy(float), "check")
    errors = truth.chi2 - rows["chi2"].to_numpy(float)
    allowed = np.isfinite(errors)
    tail_errors = errors[points:][allowed[points:]]
    kept = np.flatnonzero(allowed[:points])
    if len(kept) < 2:
        return Check(points, np.inf, np.inf, np.inf, points - len(kept), {}, {})
    exact_rows = rows.assign(**dict(zip(derived, truth.derived.T, strict=True))).iloc[kept]
    sigmas = _widths(chain, sampled + derived)
    differences = exact_rows[list(sigmas)] - rows.iloc[kept][list(sigmas)]
    factors = np.exp(-(errors[kept] - errors[kept].min()) / 2)
    return Check(
        points=points,
        chi2_scatter=float(errors[kept].std(ddof=1)),
        chi2_offset=float(errors[kept].mean()),
        chi2_tail_error=float(np.abs(tail_errors).max(initial=0)),
        excluded_points=points - len(kept),
        mean_shifts={
            p: float(np.average(exact_rows[p], weights=factors) - rows[p].iloc[:points].mean())
            / sigma
            for p, sigma in sigmas.items()
        },
        derived_errors={
            p: float(np.sqrt(np.mean(differences[p] ** 2))) / sigma
            for p, sigma in sigmas.items()
            if p in derived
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
