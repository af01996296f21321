"""The inverse pixel noise N^-1, between harmonics and maps.

Pixels are visited a few rings at a time, so no large map is ever held in double precision, and
rings that are wholly masked are skipped.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from cmblenslike.maps.geometry import Geometry
from cmblenslike.maps.grids import Grid, Harmonics, Maps
from cmblenslike.maps.rings import Modes, Zone

Rows: TypeAlias = Sequence[Maps] | Maps
"""Stokes maps, which need not share one array."""

_ROWS_BY_SPIN = {1: {0: slice(0, 1)}, 2: {2: slice(0, 2)}, 3: {0: slice(0, 1), 2: slice(1, 3)}}
_PIXELS_HELD_WHOLE = 12 * 128**2  # So few rings are not worth interpolating between.


class InverseNoise:
    """N^-1 for the maps T, or Q and U, or T, Q and U. Y is the synthesis up to ``lmax``.

    ``weights`` has a row for each map: 1 / (pixel variance times pixel area), zero where masked.
    """

    def __init__(self, geometry: Geometry, weights: Rows, lmax: int, *, threads: int) -> None:
        self.weights, self.lmax, self.threads = weights, lmax, threads
        self.geometry, self.grid = geometry, geometry.grid
        self.rows_by_spin = _ROWS_BY_SPIN[len(weights)]
        self.spins = [spin for spin, rows in self.rows_by_spin.items() for _ in weights[rows]]
        means = [row.sum(dtype=float) / np.count_nonzero(row) for row in weights]
        self.depths = np.array([np.mean(means[self.rows_by_spin[spin]]) for spin in self.spins])
        """Each field's mean weight on the unmasked sky. E and B both see those of Q and U."""
        zones = self.grid.transform(lmax, np.float64).zones
        self._seen = {zone.rings.start for zone in zones if within(weights, zone).any()}

    def synthesize(self, sky: Harmonics) -> list[Maps]:
        """Return the rows of Y s."""
        return [
            row
            for spin, rows in self.rows_by_spin.items()
            for row in self.grid.synthesize(sky[rows], spin=spin, threads=self.threads)
        ]

    def from_maps(self, maps: Rows, less: Harmonics) -> Harmonics:
        """Return Y^T N^-1 (d - Y s), with ``less`` for s. Masked pixels may hold anything."""
        parts = [
            self._analyze(less, spin, partial(self._difference, maps, rows))
            for spin, rows in self.rows_by_spin.items()
        ]
        return np.concatenate(parts)

    def from_sky(self, sky: Harmonics) -> Harmonics:
        """Return Y^T N^-1 Y s, in the precision of s."""
        return np.concatenate([self._from_sky(sky, spin) for spin in self.rows_by_spin])

    def _from_sky(self, sky: Harmonics, spin: int) -> Harmonics:
        if self.grid.npix > _PIXELS_HELD_WHOLE:
            return self._analyze(sky, spin, lambda modes, zone: zone.synthesize(modes))
        rows, (grid, weights) = self.rows_by_spin[spin], self._seen_rings
        maps = grid.synthesize(sky[rows], spin=spin, threads=self.threads)
        maps *= weights[rows]
        return grid.analyze(maps, spin=spin, lmax=self.lmax, threads=self.threads)

    @cached_property
    def _seen_rings(self) -> tuple[Grid, Maps]:
        """The rings that are not wholly masked, and the weights of their pixels."""
        grid, weights = self.grid, np.array(self.weights)
        kept = np.logical_or.reduceat(weights.any(axis=0), grid.ringstart.astype(int))
        seen = Grid.end_to_end(
            grid.theta[kept], grid.nphi[kept], grid.phi0[kept], grid.pixel_area[kept]
        )
        return seen, weights[:, kept.repeat(grid.nphi.astype(int))]

    def misfit(self, sky: Harmonics, maps: Rows) -> Maps:
        """Return N^(-1/2) (d - Y s). Single precision is ample for this difference."""
        misfit = np.zeros((len(maps), self.grid.npix), np.float32)
        for spin, rows in self.rows_by_spin.items():
            modes = self._modes(sky, spin)
            for zone in self._seen_zones(sky):
                difference = self._difference(maps, rows, modes, zone)
                weights = within(self.weights[rows], zone) * self.geometry.areas(zone.pixels)
                misfit[rows, zone.pixels] = difference * np.sqrt(weights)
        return misfit

    def _seen_zones(self, sky: Harmonics) -> list[Zone]:
        zones = self.grid.transform(self.lmax, sky.dtype).zones
        return [zone for zone in zones if zone.rings.start in self._seen]

    def _modes(self, sky: Harmonics, spin: int) -> Modes:
        own, transform = sky[self.rows_by_spin[spin]], self.grid.transform(self.lmax, sky.dtype)
        return transform.modes(own, spin=spin, zones=self._seen_zones(sky), threads=self.threads)

    def _difference(self, maps: Rows, rows: slice, modes: Modes, zone: Zone) -> Maps:
        seen = within(self.weights[rows], zone) > 0
        return np.asarray(np.where(seen, within(maps[rows], zone), 0) - zone.synthesize(modes))

    def _analyze(
        self, sky: Harmonics, spin: int, maps_in: Callable[[Modes, Zone], Maps]
    ) -> Harmonics:
        """Apply Y^T N^-1 to maps that are made, zone by zone, from the modes of a sky."""
        modes, transform = self._modes(sky, spin), self.grid.transform(self.lmax, sky.dtype)

        def weighted(zone: Zone) -> Maps | None:
            if zone.rings.start not in self._seen:
                return None
            maps = maps_in(modes, zone)
            for row, weights in zip(maps, self.weights[self.rows_by_spin[spin]], strict=True):
                row *= weights[zone.pixels]
            return maps

        return transform.analyze(weighted, spin=spin, threads=self.threads)


def within(maps: Rows, zone: Zone) -> Maps:
    """Return a copy of the pixels of one zone."""
    return np.array([row[zone.pixels] for row in maps])
