"""Whether the data's noise is spread over the sky as the simulations' is.

In one map, uneven noise looks like a modulation of the CMB. The two differ only in their dependence
on l: a modulation multiplies the signal S_l, and the pattern multiplies the noise N_l. So each
region's power is summed with the weights

    h_l = (2l + 1) (N_l - a S_l) / (S_l + N_l)^2,

where a makes the sum of h_l S_l zero. That measures its noise, whatever modulates the sky.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from cmblenslike.maps.checks.mismatch import CHANCE
from cmblenslike.maps.grids import Grid, Harmonics, Maps
from cmblenslike.maps.harmonics import multiply
from cmblenslike.maps.instrument import Instrument
from cmblenslike.theory.spectra import FIELDS, Array, Spectra

_SIDE, _STEPS = 8, 360  # Regions along each coordinate, and the steps of their edges in longitude.
_GROUPINGS = [(2, 1), (1, 4), (4, 4), (8, 8)]  # Large regions see a dipole best.
_LEAST_MODES = 50  # Of a region, so that its power is near to Gaussian.
_SIGNAL_ERROR = 0.01  # By which the shape of the data's signal may differ between regions.
_UNEVEN_SOURCES = 0.5  # By which the power of sources that no simulation has may.


class Regions:
    """Parts of the kept sky with equal weights: bands of latitude, each cut up in longitude."""

    def __init__(self, grid: Grid, weight: Maps) -> None:
        steps = np.outer(grid.nphi.astype(int), np.arange(_STEPS + 1)) // _STEPS
        self._starts = (grid.ringstart.astype(int)[:, None] + steps[:, :-1]).ravel()
        self._areas = (np.diff(steps) > 0) * grid.pixel_area[:, None]
        cells = self._cells(weight)
        bands = _equal_shares(cells.sum(axis=1))
        columns = np.array([_equal_shares(cells[bands == b].sum(axis=0)) for b in range(_SIDE)])
        self._labels = (_SIDE * bands[:, None] + columns[bands]).ravel()
        self.weights = self.integrals(weight)
        """The integral of ``weight`` over each."""

    def _cells(self, pixels: Maps) -> Array:
        return np.asarray(np.add.reduceat(pixels, self._starts).reshape(-1, _STEPS) * self._areas)

    def integrals(self, pixels: Maps) -> Array:
        """Return the integral of one map over each region, as (band, column)."""
        sums = np.bincount(self._labels, self._cells(pixels).ravel(), _SIDE**2)
        return np.asarray(sums.reshape(_SIDE, _SIDE))


def _equal_shares(weights: Array) -> NDArray[np.int64]:
    middles = (np.cumsum(weights) - weights / 2) / (weights.sum() or 1)
    return np.asarray(np.minimum(_SIDE * middles, _SIDE - 1).astype(int))


class NoisePattern:
    """Measures the noise of the splits' weighted mean in each region, for each of T, E and B."""

    def __init__(self, instrument: Instrument, sky: Spectra, used: Mapping[str, range]) -> None:
        """``sky`` has the spectra before the beam, and ``used`` the multipoles of each."""
        self._instrument = instrument = instrument.with_mean_filter()
        self._weights: dict[str, tuple[Array, Array, float]] = {}
        """For each field: the splits' shares, h_l / (2l + 1), and the number of modes."""
        self._sky_fraction = instrument.mask_moment(2) ** 2 / instrument.mask_moment(4)
        for name in instrument.noise_spectra[0]:
            noises = np.array([own[name] for own in instrument.noise_spectra])
            ell = np.array(used[name], int)
            if len(ell) < 2 or not noises[:, ell].all():
                continue
            shares = 1 / noises[:, ell[-1]] / np.sum(1 / noises[:, ell[-1]])
            beams = [transfer[FIELDS.index(name[0]), ell] for transfer in instrument.transfers]
            signal, noise = sky[name][ell] * (shares @ beams) ** 2, shares**2 @ noises[:, ell]
            inverse = (2 * ell + 1) / (signal + noise) ** 2
            own = noise - signal * (inverse @ (noise * signal)) / (inverse @ signal**2 or 1)
            # Where even twice the noise would not be seen at 5 sigma, its pattern does no harm.
            if self._sky_fraction * inverse @ (own * noise) > 2 * 5**2:
                weights = np.zeros(noises.shape[1])
                weights[ell] = own / (signal + noise) ** 2 / (inverse @ (own * noise))
                power = (inverse * np.abs(own)) * (signal + noise)
                modes = power.sum() ** 2 / np.sum(power**2 / (2 * ell + 1))
                self._weights[name] = shares, weights, modes
        mask = instrument.apodized
        weight = np.ones(instrument.grid.npix, "f4") if mask is None else mask**2
        self._regions = Regions(instrument.grid, weight)

    def __bool__(self) -> bool:
        return bool(self._weights)

    def measure(self, splits: Sequence[Harmonics]) -> Array:
        """Return a sky's power under the positive and the negative h_l, as (field, 2, 8, 8)."""
        instrument, powers = self._instrument, []
        for name, (shares, weights, _) in self._weights.items():
            field = FIELDS.index(name[0])
            mean = sum(float(a) * own[[field]] for a, own in zip(shares, splits, strict=True))
            for part in weights.clip(min=0), (-weights).clip(min=0):
                filtered = multiply(np.asarray(mean), np.sqrt(4 * np.pi * part))
                (pixels,) = instrument.grid.synthesize(filtered, spin=0, threads=instrument.threads)
                powers.append(self._regions.integrals(pixels**2))
        return np.reshape(powers, (-1, 2, _SIDE, _SIDE))

    def find_mismatch(
        self, data: Array, simulations: Sequence[Array], error: float, *, sources: bool
    ) -> str | None:
        """Return how the data's pattern differs from the simulations', or None if it does not.

        Both are from `measure`. ``error`` is the fraction by which a region's noise may differ.
        Noise that is the same in every region is left to the checks of the spectra. With
        ``sources``, such an excess in T is taken for theirs, and need not be even.
        """
        for field, (name, (_, _, modes)) in enumerate(self._weights.items()):
            powers = np.array([sky[field] for sky in (data, *simulations)])
            noises, areas = powers[:, 0] - powers[:, 1], self._regions.weights
            variance = _scatter(noises[1:], powers.sum(axis=1))
            rows = np.array([noises[0], noises[1:].mean(axis=0), powers[0, 1], areas, variance])
            uneven = _UNEVEN_SOURCES if sources and name == "tt" else 0
            for shape in _GROUPINGS:
                if modes * self._sky_fraction < _LEAST_MODES * np.prod(shape):
                    break
                own, expected, signal, area, scatter = _grouped(rows, shape)
                excess = area * (own - expected).sum() / area.sum()
                allowed = np.square([error * expected, _SIGNAL_ERROR * signal, uneven * excess])
                chi_squared = np.sum((own - expected - excess) ** 2 / (scatter + allowed.sum(0)))
                freedom = len(own) - 1, areas.size * (len(simulations) - 1)
                if chi_squared > freedom[0] * stats.f.isf(CHANCE, *freedom):
                    ratios = 1 + (own - expected) / np.maximum(expected, expected.mean() / 10)
                    return (
                        f"in {name.upper()}, the noise of {len(own)} regions of the sky is from "
                        f"{ratios.min():.2f} to {ratios.max():.2f} times the simulations'"
                    )
        return None


def _scatter(noises: Array, totals: Array) -> Array:
    """Return each region's variance of the data's noise less the mean of simulated ``noises``.

    It follows the region's whole power, which a real modulation changes. ``totals`` has that of
    the data and then of each simulation. The regions share one relative variance, but for any
    whose own is far higher.
    """
    usual = totals[1:].mean(axis=0)
    relative = noises.var(axis=0, ddof=1) / np.where(usual > 0, usual, 1) ** 2
    relative = np.maximum(relative / 2, relative.mean())
    return np.asarray(relative * (np.maximum(totals[0], usual) ** 2 + usual**2 / len(noises)))


def _grouped(rows: Array, shape: tuple[int, int]) -> Array:
    """Add up neighbouring regions in each row, and leave out any that hold no pixel."""
    bands, columns = shape
    blocks = rows.reshape(len(rows), bands, _SIDE // bands, columns, _SIDE // columns)
    sums = blocks.sum(axis=(2, 4)).reshape(len(rows), -1)
    return np.asarray(sums[:, sums[-1] > 0])
