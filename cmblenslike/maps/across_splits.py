"""Spectra and quadratic estimates from every pair of splits, without any split's own noise."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import comb

import numpy as np

from cmblenslike.maps.grids import Harmonics, lmax_of
from cmblenslike.maps.harmonics import cmb_spectra, cross_spectrum
from cmblenslike.maps.quadratic import Legs, QuadraticEngine
from cmblenslike.theory.spectra import Array
from cmblenslike.theory.splits import CROSS_ONLY_FROM, MapPair, map_pairs


def mean_cross_spectra(
    splits: Sequence[Harmonics],
    spectra: Callable[[Harmonics, Harmonics], dict[str, Array]] = cmb_spectra,
) -> dict[str, Array]:
    """Return the mean ``spectra`` of every two different splits, or those of the only one.

    ``spectra`` must be linear in each of its two arguments, and symmetric in them.
    """
    earlier, *others = splits
    if not others:
        return spectra(earlier, earlier)
    # Crossing each with the sum of those before it takes m - 1 spectra, not m (m - 1) / 2.
    parts = [spectra(earlier, others[0])]
    for latest, following in pairwise(others):
        earlier = earlier + latest
        parts.append(spectra(earlier, following))
    pairs = comb(len(splits), 2)
    return {name: np.sum([part[name] for part in parts], axis=0) / pairs for name in parts[0]}


@dataclass(frozen=True, eq=False)
class PairedEstimates:
    """Unnormalized estimates from the pairs of an estimator's maps, by the estimator's name."""

    mean: dict[str, Harmonics]
    """The mean over the pairs, with the rows of `QuadraticEngine.estimate`."""
    split_noise: Mapping[str, Array]
    """For a cross-only estimator, the power in ``mean`` that is the instrument's noise: (row, L).

    It is measured from how the pairs' estimates differ, so it holds no signal and no mean field
    that they share. The cross-only power is that of ``mean``, less this.
    """

    def power(self, name: str) -> Array:
        """Return one estimator's power, cross-only if it can be, with the shape (row, L)."""
        return _row_powers(self.mean[name]) - self.split_noise.get(name, 0)


def paired_estimates(
    engine: QuadraticEngine, first: Sequence[Legs], second: Sequence[Legs]
) -> PairedEstimates:
    """Estimate from every pair of different maps, or from the only map with itself.

    With g_ab the estimate from maps a and b, the cross-only power of m >= 4 maps is

        sum over a, b, c, d all different of g_ab g_cd^*  /  [m (m - 1) (m - 2) (m - 3)]

    (Madhavacheril et al., arXiv:2011.02475). It is found from m (m - 1) / 2 estimates, by taking
    from the sum over all terms those that share a split, as in that paper.

    Parameters
    ----------
    engine
        The engine that made the legs.
    first, second
        The legs of each of the engine's maps, for two skies or for one sky twice. Each estimate has
        one leg from each sky, averaged over both ways to choose them.
    """
    maps = len(engine.filters)
    if len(first) != maps or len(second) != maps:
        raise ValueError(f"the estimators need the legs of {maps} maps from each sky")

    def estimates() -> Iterator[tuple[MapPair, dict[str, Harmonics]]]:
        for a, b in map_pairs(maps):
            choices = [(first[a], second[b])]
            if a != b and first[a] is not second[a]:
                choices.append((first[b], second[a]))
            yield (a, b), engine.mean_estimate(choices)

    each = estimates()
    _, origin = next(each)
    if maps < CROSS_ONLY_FROM:
        return PairedEstimates(origin, {})
    sums = {name: _PairSums(estimate, maps) for name, estimate in origin.items()}
    for pair, named in each:
        for name, estimate in named.items():
            sums[name].add(pair, estimate)
    return PairedEstimates(
        {name: own.mean() for name, own in sums.items()},
        {name: own.split_noise() for name, own in sums.items()},
    )


class _PairSums:
    """Running sums over the pairs' estimates, so that only one array a split is held.

    The first pair's estimate is subtracted from all. That changes no result, but keeps a large mean
    field from cancelling in single precision.
    """

    def __init__(self, origin: Harmonics, maps: int) -> None:
        self._origin, self._pairs = origin, comb(maps, 2)
        self._by_split = np.zeros((maps, *origin.shape), origin.dtype)
        self._own_power = np.zeros((len(origin), lmax_of(origin) + 1))

    def add(self, pair: MapPair, estimate: Harmonics) -> None:
        offset = estimate - self._origin
        for split in pair:
            self._by_split[split] += offset
        self._own_power += _row_powers(offset)

    def mean(self) -> Harmonics:
        return self._origin + self._total() / self._pairs

    def split_noise(self) -> Array:
        every_term = _row_powers(self._total())
        # The sum over splits counts a pair with itself twice, once for each of its splits.
        sharing = np.sum([_row_powers(own) for own in self._by_split], axis=0) - self._own_power
        disjoint = self._pairs * comb(len(self._by_split) - 2, 2)
        return np.asarray(every_term / self._pairs**2 - (every_term - sharing) / disjoint)

    def _total(self) -> Harmonics:
        return np.asarray(self._by_split.sum(axis=0) / 2)


def _row_powers(estimate: Harmonics) -> Array:
    return np.array([cross_spectrum(row, row) for row in estimate])
