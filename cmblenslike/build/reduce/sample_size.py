"""How many simulations a pure sample covariance needs."""

from itertools import count
from math import inf, sqrt

from cmblenslike.base.errors import InputError
from cmblenslike.build.analysis import Analysis

TOLERATED_EXCESS = 0.05
"""By how much a best fit may scatter more than its error says, on average."""
TOLERATED_ERROR = 0.1
"""By how much an error may be wrong in nine builds out of ten."""
_NINE_IN_TEN = 1.645  # Standard deviations.


def excess_scatter(simulations: int, bins: int) -> float:
    """Return the fraction by which a best fit scatters more than its quoted error says.

    It is that of Dodelson and Schneider (arXiv:1304.2593), for one parameter.
    """
    spare = simulations - bins
    if spare <= 4:
        return inf
    return sqrt(1 + (spare - 2) * max(bins - 1, 0) / ((spare - 1) * (spare - 4))) - 1


def simulations_needed(bins: int) -> int:
    """Return the fewest that keep a parameter's error within both tolerances."""
    # An error from n spare simulations is itself uncertain by 1 / sqrt(2n).
    spare = round((_NINE_IN_TEN / TOLERATED_ERROR) ** 2 / 2)
    return next(n for n in count(bins + spare) if excess_scatter(n, bins) <= TOLERATED_EXCESS)


def require_enough_simulations(analysis: Analysis) -> None:
    """Refuse ``covariance: simulations`` with too few. The other kinds lean on a model."""
    if analysis.covariance != "simulations":
        return
    named = analysis.reconstructions
    binned = [*analysis.cmb.values(), *([named[analysis.lensing].bins] if analysis.lensing else [])]
    sizes = {"bandpowers": sum(map(len, binned))}
    if analysis.tau_nl:
        sizes["multipoles of tau_nl"] = int(named[analysis.tau_nl].bins.widths.sum())
    what, bins = max(sizes.items(), key=lambda item: item[1])
    if analysis.count < (needed := simulations_needed(bins)):
        raise InputError(
            f"simulations.count: a sample covariance of {bins} {what} from "
            f"{analysis.count} simulations gives unreliable errors. Run at least "
            f"{needed}, or choose `covariance: mixed`"
        )
