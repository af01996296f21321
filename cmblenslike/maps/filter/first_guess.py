"""Where conjugate gradients start: the isotropic Wiener filter of maps whose holes are filled.

Away from the mask that is nearly the answer. From zero, a quarter of the iterations would go to
reaching it. The holes are filled from large scales to small ones, each time with the local mean of
what the seen sky has left. All this sets only the speed of a solve.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cmblenslike.maps.filter.inverse_noise import InverseNoise, Rows, within
from cmblenslike.maps.grids import Grid, Harmonics, Maps
from cmblenslike.maps.harmonics import extend, mix, multiply, truncate
from cmblenslike.maps.rings import Modes, Zone
from cmblenslike.theory.spectra import Array, Matrices

_FINEST = 0.6  # The band limit of the fill, over that of the sky.
_SCALE_RATIO = 3
_COARSEST_LMAX = 6
_STEEPNESS = 2
_LEAST_COVERAGE = 0.3  # A local mean over less than this is scaled down.
_LEAST_DEPTH = 0.05  # Pixels under this fraction of the mean depth are filled like holes.


@dataclass(frozen=True, eq=False)
class _Scale:
    smoothing: Array
    grid: Grid
    seen: Maps
    """The seen sky, with just the multipoles that matter at this scale."""
    gain: Maps
    """One over its smoothed coverage."""

    @classmethod
    def of(cls, lmax: int, seen: Harmonics, threads: int) -> "_Scale":
        grid = Grid.gauss_legendre(degree=2 * _mask_reach(lmax))
        smoothing = np.exp(-_STEEPNESS * np.linspace(0, 1, lmax + 1) ** 2)
        parts = truncate(seen, _mask_reach(lmax)), multiply(truncate(seen, lmax), smoothing)
        sharp, smooth = (grid.synthesize(part, spin=0, threads=threads) for part in parts)
        return cls(smoothing, grid, sharp, 1 / np.maximum(smooth, _LEAST_COVERAGE))

    def refined(self, fill: Harmonics, masked: Harmonics, spin: int, threads: int) -> Harmonics:
        """Add this scale to a coarser ``fill``, given the harmonics of the ``masked`` maps."""
        lmax = len(self.smoothing) - 1

        def times(pattern: Maps, harmonics: Harmonics) -> Harmonics:
            maps = pattern * self.grid.synthesize(harmonics, spin=spin, threads=threads)
            return self.grid.analyze(maps, spin=spin, lmax=lmax, threads=threads)

        left = truncate(masked, lmax) - times(self.seen, fill)
        return extend(fill, lmax) + times(self.gain, multiply(left, self.smoothing))


def _mask_reach(lmax: int) -> int:
    """Return up to where the mask couples the coarser fill to a scale of this ``lmax``."""
    return lmax + lmax // _SCALE_RATIO


class _Filling:
    """Fills the holes of T, or of Q and U."""

    def __init__(self, noise: InverseNoise, spin: int, depths: Array) -> None:
        self._noise, self._spin, self._rows = noise, spin, noise.rows_by_spin[spin]
        self._least = float(_LEAST_DEPTH * depths[self._rows.start])
        lmax = self._lmax = max(int(_FINEST * noise.lmax), 2)
        transform = noise.grid.transform(_mask_reach(lmax), np.float32)
        seen = transform.analyze(
            lambda zone: self._is_seen(zone).astype(np.float32), spin=0, threads=noise.threads
        )
        self._scales: list[_Scale] = []
        while lmax >= _COARSEST_LMAX:
            self._scales.insert(0, _Scale.of(lmax, seen, noise.threads))
            lmax //= _SCALE_RATIO

    def __call__(self, maps: Rows) -> Harmonics:
        """Return the harmonics of the filled maps."""
        spin, threads = self._spin, self._noise.threads
        coarse, fine = (
            self._noise.grid.transform(lmax, np.float32) for lmax in (self._lmax, self._noise.lmax)
        )
        masked = coarse.analyze(partial(self._filled, maps, None), spin=spin, threads=threads)
        fill = np.zeros_like(truncate(masked, 2))
        for scale in self._scales:
            fill = scale.refined(fill, masked, spin, threads)
        modes = fine.modes(extend(fill, self._noise.lmax), spin=spin, threads=threads)
        return fine.analyze(partial(self._filled, maps, modes), spin=spin, threads=threads)

    def _is_seen(self, zone: Zone) -> NDArray[np.bool_]:
        weights = within(self._noise.weights[self._rows], zone)
        return np.asarray(weights.min(axis=0, keepdims=True) > self._least)

    def _filled(self, maps: Rows, fill: Modes | None, zone: Zone) -> Maps:
        in_holes = 0 if fill is None else zone.synthesize(fill)
        pixels = np.where(self._is_seen(zone), within(maps[self._rows], zone), in_holes)
        return pixels.astype(np.float32, copy=False)


class FirstGuess:
    """A fixed, linear estimate of the sky behind maps."""

    def __init__(self, noise: InverseNoise, isotropic: Matrices, depths: Array) -> None:
        """``isotropic`` is that of the `Preconditioner`, and ``depths`` the mean weights."""
        self._wiener = isotropic * depths
        self._fillings = [_Filling(noise, spin, depths) for spin in noise.rows_by_spin]

    def __call__(self, maps: Rows) -> Harmonics:
        """Return its harmonics. Masked pixels may hold anything."""
        filled = np.concatenate([filling(maps) for filling in self._fillings], dtype=complex)
        return mix(self._wiener, filled)
