"""Measured pseudo-spectra beside the stated ones, in broad bands over the multipoles in use."""

from collections.abc import Mapping
from itertools import combinations
from math import ceil, comb

import numpy as np
from scipy.ndimage import uniform_filter1d

from cmblenslike.maps.checks.stated_spectra import Across, StatedSpectra, is_own
from cmblenslike.theory.spectra import Array, Matrices, field_indices

_LEAST_MODES = 200  # So that a band's scatter is near to Gaussian.
_LEAST_RATIO = 1.12  # Of a band's two ends.
_SMOOTHING = 31


def _bands(ells: range, sky_fraction: float) -> list[range]:
    def end_from(start: int) -> int:
        return ceil(max(_LEAST_RATIO * start, (start**2 + _LEAST_MODES / sky_fraction) ** 0.5))

    bands, start = [], ells.start
    while (stop := end_from(start)) <= ells.stop:
        is_last = end_from(stop) > ells.stop
        bands.append(range(start, ells.stop if is_last else stop))
        start = bands[-1].stop
    return bands


class Comparison:
    """One split's bands, or those across all. Each is a mean over l, in units of its scatter."""

    def __init__(
        self, stated: StatedSpectra, measured: Mapping[Across, Matrices], across: Across
    ) -> None:
        lmax = stated.instrument.lmax
        self.signal = stated.signals[across]
        self.noise = stated.noises[across[0]] if is_own(across) else np.zeros_like(self.signal)
        self.bands = [
            (name, band)
            for name, used in stated.used.items()
            for band in _bands(used, stated.sky_fraction)
        ]
        totals = [_total(stated, measured[split, split], split) for split in across]
        per_mode = _wick(totals, totals[0] if is_own(across) else self.signal)
        # Measured TE is the mean of TE and ET.
        per_mode = (per_mode + per_mode.swapaxes(1, 2)) / 2
        per_mode = (per_mode + per_mode.swapaxes(3, 4)) / 2
        modes = (2 * np.arange(lmax + 1) + 1) * stated.sky_fraction
        indices = [field_indices(name) for name, _ in self.bands]
        self._rows, self._columns = np.array(indices, int).reshape(-1, 2).T
        self._weights = np.zeros((len(self.bands), lmax + 1))
        covariances = per_mode[:, self._rows, self._columns]
        for row, (name, band) in enumerate(self.bands):
            scatter = np.sqrt(covariances[band, row, *field_indices(name)])
            self._weights[row, band] = modes[band] / modes[band].sum() / scatter
        self.covariance = np.array(
            [
                self.binned(covariances[:, row] * (weights / modes)[:, None, None])
                for row, weights in enumerate(self._weights)
            ]
        )
        """Of one Gaussian sky."""

    def binned(self, spectra: Matrices) -> Array:
        """Return the value of each band."""
        return np.asarray(np.sum(self._weights * spectra[:, self._rows, self._columns].T, axis=1))


def _wick(totals: list[Matrices], between: Matrices) -> Array:
    """Return one mode's covariance of the mean spectra of every two maps, as (l, i, j, k, m).

    ``totals`` are each map's own spectra, and ``between`` those of any two. By Wick's theorem, the
    covariance of spectra ij and km is C_ik C_jm + C_im C_jk.
    """

    def straight(first: Matrices, second: Matrices) -> Array:
        return np.asarray(np.einsum("lik,ljm->lijkm", first, second))

    count, pairs = len(totals), comb(len(totals), 2)
    # A pair of maps is crossed with itself, with those that share one map, and with the rest.
    same = sum(straight(a, b) for a, b in combinations(totals, 2)) / pairs
    sharing = 2 * (count - 2) * straight(np.mean(totals, axis=0), between)
    apart = comb(count - 2, 2) * straight(between, between)
    crossed = np.einsum("lim,ljk->lijkm", between, between)
    return np.asarray((same + sharing + apart) / pairs + crossed)


def smooth_ratio(measured: Array, expected: Array) -> Array:
    """Return the running mean of one spectrum over another, along the first axis."""
    ratio = np.divide(measured, expected, out=np.ones_like(expected), where=expected > 0)
    ratio[:2] = ratio[2]
    return np.asarray(uniform_filter1d(ratio, _SMOOTHING, axis=0))


def _total(stated: StatedSpectra, measured: Matrices, split: int) -> Matrices:
    """Return a split's stated power or, where that is more, its own: the scatter follows that."""
    total, fields = stated.signals[split, split] + stated.noises[split], np.arange(3)
    excess = smooth_ratio(measured[:, fields, fields], total[:, fields, fields])
    total[:, fields, fields] *= np.maximum(excess, 1)
    return np.asarray(total)
