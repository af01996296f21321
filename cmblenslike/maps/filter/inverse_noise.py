"""The inverse pixel noise N^-1, between harmonics and HEALPix maps.

Pixels are visited a few rings at a time, so no whole map is ever held in double precision, and
rings that are wholly masked are skipped.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from cmblenslike.maps.grids import Grid, Harmonics, Maps, nside_of
from cmblenslike.maps.rings import Modes, Zone

Rows: TypeAlias = Sequence[Maps] | Maps
"""Stokes maps, which need not share one array."""

_ROWS_BY_SPIN = {1: {0: slice(0, 1)}, 2: {2: slice(0, 2)}, 3: {0: slice(0, 1), 2: slice(1, 3)}}


class InverseNoise:
    """N^-1 for the maps T, or Q and U, or T, Q and U. Y is the synthesis up to ``lmax``.

    ``weights`` has a row for each map: 1 / (pixel variance times pixel area), zero where masked.
    """

    def __init__(self, weights: Rows, lmax: int, *, threads: int) -> None:
        self.weights, self.lmax, self.threads = weights, lmax, threads
        self.grid = Grid.healpix(nside_of(weights[0]))
        self._rows_by_spin = _ROWS_BY_SPIN[len(weights)]
        self.spins = [spin for spin, rows in self._rows_by_spin.items() for _ in weights[rows]]
        self._transform = self.grid.transform(lmax, np.float64)
        self._seen = {zone for zone in self._transform.zones if _within(weights, zone).any()}

    def from_maps(self, maps: Rows) -> Harmonics:
        """Return Y^T N^-1 d. Masked pixels may hold anything."""
        parts = [
            self._analyze(spin, partial(self._unmasked, maps, rows))
            for spin, rows in self._rows_by_spin.items()
        ]
        return np.concatenate(parts)

    def from_sky(self, sky: Harmonics) -> Harmonics:
        """Return Y^T N^-1 Y s."""
        parts = [
            self._analyze(spin, partial(Zone.synthesize, modes=self._modes(sky, spin)))
            for spin in self._rows_by_spin
        ]
        return np.concatenate(parts)

    def misfit(self, sky: Harmonics, maps: Rows) -> Maps:
        """Return N^(-1/2) (d - Y s). Single precision is ample for this difference."""
        misfit = np.empty((len(maps), self.grid.npix), np.float32)
        for spin, rows in self._rows_by_spin.items():
            modes = self._modes(sky, spin)
            for zone in self._transform.zones:
                difference = self._unmasked(maps, rows, zone) - zone.synthesize(modes)
                weights = _within(self.weights[rows], zone) * self.grid.pixel_area[0]
                misfit[rows, zone.pixels] = difference * np.sqrt(weights)
        return misfit

    def _modes(self, sky: Harmonics, spin: int) -> Modes:
        return self._transform.modes(sky[self._rows_by_spin[spin]], spin=spin, threads=self.threads)

    def _unmasked(self, maps: Rows, rows: slice, zone: Zone) -> Maps:
        seen = _within(self.weights[rows], zone) > 0
        return np.where(seen, _within(maps[rows], zone), 0).astype(float)

    def _analyze(self, spin: int, maps_in: Callable[[Zone], Maps]) -> Harmonics:
        def weighted(zone: Zone) -> Maps | None:
            if zone not in self._seen:
                return None
            maps = maps_in(zone)
            for row, weights in zip(maps, self.weights[self._rows_by_spin[spin]], strict=True):
                row *= weights[zone.pixels]
            return maps

        return self._transform.analyze(weighted, spin=spin, threads=self.threads)


def _within(maps: Rows, zone: Zone) -> Maps:
    return np.array([row[zone.pixels] for row in maps])
