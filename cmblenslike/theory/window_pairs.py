"""Integrals over angle of two correlation functions, for every pair of windows at once.

A covariance between bandpowers is a sum of products,

    sum over theta of f(theta) xi_b(theta) xi'_b'(theta),
    xi_b(theta) = sum over l of (2l+1)/4pi windows[b, l] weights_l d^l_mn(theta).

Many of the xi are multiples of each other, and all of them need only a few tables of d functions.
So each distinct xi is made once, from one pass through its table.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from cmblenslike.theory.spectra import Array
from cmblenslike.theory.threads import default_threads, single_threaded_blas
from cmblenslike.theory.wigner import Multiples, Spins, sums_by_table

_BYTES_AT_ONCE = 1e8  # For the xi, which are made for some of the angles at a time.


@dataclass(frozen=True, eq=False)
class Factor:
    """The xi of one group of windows."""

    group: int
    spins: Spins
    weights: Array


def sum_of_products(
    angles: Array, groups: Sequence[Array], products: Iterable[tuple[Array, Factor, Factor]]
) -> Array:
    """Return the sum of the module's docstring.

    Parameters
    ----------
    angles
        Increasing theta, symmetric about pi / 2.
    groups
        Windows, each with the shape (row, l) and all of one length.
    products
        Each is f at those angles, and the two factors.

    Returns
    -------
    matrix :
        Over the rows of all the groups: those of the first factor, and then those of the second.
    """
    distinct, windows = Multiples(), {}

    def find(factor: Factor) -> tuple[int, float]:
        index, scale = distinct.find(factor.spins, factor.weights, factor.group)
        windows[index] = groups[factor.group]
        return index, scale

    # For each first factor and two groups, the function that multiplies each second factor.
    functions: dict[tuple[int, int, int], dict[int, Array]] = defaultdict(dict)
    for function, first, second in products:
        if first.weights.any() and second.weights.any():
            (left, a), (right, b) = find(first), find(second)
            partners = functions[left, first.group, second.group]
            partners[right] = partners.get(right, 0) + a * b * function
    ends = list(accumulate(map(len, groups)))
    places = [slice(end - len(rows), end) for end, rows in zip(ends, groups, strict=True)]

    def over(nodes: NDArray[np.intp]) -> Array:
        xi, total = _transformed(distinct, windows, angles[nodes]), np.zeros((ends[-1], ends[-1]))
        for (left, first, second), partners in functions.items():
            weighted = sum(xi[right] * function[nodes] for right, function in partners.items())
            total[places[first], places[second]] += xi[left] @ np.transpose(weighted)
        return total

    threads, needed = default_threads(), 8 * len(angles) * sum(map(len, windows.values()))
    count = threads * (1 + int(needed / _BYTES_AT_ONCE))
    # A node stays with its mirror image, so that one table serves both signs of n.
    from_pole = np.minimum(np.arange(len(angles)), np.arange(len(angles))[::-1])
    parts = [np.flatnonzero(from_pole % count == part) for part in range(count)]
    with single_threaded_blas(), ThreadPoolExecutor(threads) as pool:
        return np.asarray(sum(pool.map(over, parts)))


def _transformed(
    distinct: Multiples, windows: Mapping[int, Array], angles: Array
) -> dict[int, Array]:
    """Return the xi of each distinct factor and its windows, with the shape (row, angle)."""
    by_table: dict[Spins, list[int]] = defaultdict(list)
    for index, (m, n) in enumerate(distinct.spins):
        by_table[m, abs(n)].append(index)
    xi = {}
    for (m, n), indices in by_table.items():
        # d^l_{m,-n}(theta) = (-1)^(l+m) d^l_mn(pi - theta)
        parity = (-1) ** (m + np.arange(len(distinct.factors[0])))
        mirrored = {index for index in indices if distinct.spins[index][1] < 0}
        groups = [(windows[i], distinct.factors[i] * parity ** (i in mirrored)) for i in indices]
        ends = list(accumulate(len(rows) for rows, _ in groups))
        sums = np.split(sums_by_table(m, n, groups, angles), ends[:-1])
        for index, part in zip(indices, sums, strict=True):
            xi[index] = np.flip(part, axis=1) if index in mirrored else part
    return xi
