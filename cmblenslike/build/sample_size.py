"""How many simulations a sample covariance needs (Dodelson and Schneider, arXiv:1304.2593)."""

from itertools import count
from math import inf, sqrt

from cmblenslike.build.settings import BuildSettings
from cmblenslike.errors import InputError

TOLERATED_EXCESS = 0.05


def excess_scatter(simulations: int, bins: int) -> float:
    """Return the fraction by which a best fit scatters more than its quoted error says."""
    spare = simulations - bins
    if spare <= 4:
        return inf
    return sqrt(1 + (spare - 2) * max(bins - 1, 0) / ((spare - 1) * (spare - 4))) - 1


def require_enough_simulations(settings: BuildSettings) -> None:
    """Refuse a build that has too few simulations for its covariance."""
    count = settings.simulations.count
    lensing = len(settings.lensing.bins.bins) if settings.lensing else 0
    gaussian = lensing + sum(len(bins.bins) for bins in settings.cmb.values())
    if settings.covariance != "analytic":
        sampled = gaussian if settings.covariance == "simulations" else lensing
        _require_enough(count, sampled, "bandpowers")
        if settings.tau_nl:
            lowest, highest = settings.tau_nl.range
            _require_enough(count, highest - lowest + 1, "multipoles of tau_nl")


def _require_enough(simulations: int, bins: int, what: str) -> None:
    """Refuse a sample covariance that would make parameter errors over 5% wrong."""
    if excess_scatter(simulations, bins) > TOLERATED_EXCESS:
        needed = next(n for n in count(bins) if excess_scatter(n, bins) <= TOLERATED_EXCESS)
        raise InputError(
            f"simulations.count: a sample covariance of {bins} {what} from {simulations} "
            f"simulations makes parameter errors over {TOLERATED_EXCESS:.0%} wrong. Run at least "
            f"{needed}, use fewer {what}, or choose another covariance"
        )
