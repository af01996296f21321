"""Whether bins hold enough modes for a Gaussian likelihood."""

from math import ceil, sqrt

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.theory.binning import Bins

FEWEST_MODES = 20


def require_enough_modes(bins: Bins, name: str, sky_fraction: float, fewest: int) -> None:
    """Refuse a bin with too few modes on this much sky, and give edges that would do."""
    # Merge bins from below until each has enough. The sum of 2l + 1 below an edge is edge^2.
    edges = [int(bins.ell_min[0])]
    for end in bins.ell_max + 1:
        if (end**2 - edges[-1] ** 2) * sky_fraction >= fewest:
            edges.append(int(end))
    modes = ((bins.ell_max + 1) ** 2 - bins.ell_min**2) * sky_fraction
    if (poor := np.flatnonzero(modes < fewest)).size:
        first, last = poor[0], poor[-1]
        # The last bin takes what is left over, or grows until it is wide enough.
        least_end = ceil(sqrt(edges[0] ** 2 + fewest / sky_fraction))
        edges = [*(edges[:-1] or edges), max(bins.lmax + 1, least_end)]
        changed = int(np.searchsorted(edges, bins.ell_max[last] + 1)) + 1
        shown = ", ".join(map(str, edges[:changed])) + (", ..." if edges[changed:] else "")
        raise InputError(
            f"{name}: the bin from {bins.ell_min[first]} to {bins.ell_max[first]} has "
            f"{modes[first]:.0f} modes on this sky, and a Gaussian likelihood needs at least "
            f"{fewest}. Start higher, or widen the bins to edges: [{shown}]"
        )
