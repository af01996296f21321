"""Which splits of a map are combined, and which are kept apart.

Splits are maps of one sky with independent noise. A product that holds no split twice has no mean
from that noise, however it is correlated or spread over the sky.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import Literal, TypeAlias

import numpy as np

from cmblenslike.theory.spectra import Array

CROSS_ONLY_FROM = 4
"""The fewest splits that can give each of the four legs of an estimate's power its own."""

MapPair: TypeAlias = tuple[int, int]
"""The indices of two maps, or of one twice."""
Pairing: TypeAlias = Literal["coadd", "two_maps", "cross_only"]
"""How an estimator takes its legs from the splits.

- ``coadd``: both are from the weighted mean of all.
- ``two_maps``: one is from the even splits, and one from the odd. The mean field holds no noise.
- ``cross_only``: all four legs of the power are from different splits. Nor does N0 hold any.
"""


def lensing_pairing(splits: int, across_splits: bool | None) -> Pairing:
    """Return the pairing for lensing. Unless it is stated, it is cross-only where that can be."""
    if splits >= CROSS_ONLY_FROM:
        return "coadd" if across_splits is False else "cross_only"
    return "two_maps" if across_splits and splits > 1 else "coadd"


def modulation_pairing(splits: int, across_splits: bool | None) -> Pairing:
    """Return the pairing for tau_NL, whose likelihood needs the power of a single estimate."""
    return "coadd" if across_splits is False or splits == 1 else "two_maps"


def split_groups(splits: int, pairing: Pairing) -> list[range]:
    """Return the splits that are averaged into each of an estimator's maps."""
    maps = {"coadd": 1, "two_maps": 2, "cross_only": splits}[pairing]
    return [range(first, splits, maps) for first in range(maps)]


def map_pairs(maps: int) -> list[MapPair]:
    """Return each pair of different maps once or, if there is only one map, that with itself."""
    return list(combinations(range(maps), 2)) or [(0, 0)]


def first_equal(arrays: Sequence[Array] | Array) -> list[int]:
    """Return for each of ``arrays`` the index of the first that equals it, to share their work."""
    return [next(i for i, b in enumerate(arrays) if np.array_equal(a, b)) for a in arrays]
