"""The inverse pixel noise N^-1, between harmonics and HEALPix maps.

Pixels are visited a few rings at a time, so no whole map is ever held in double precision, and
rings that are wholly masked are skipped.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import ducc0
import numpy as np
from numpy.typing import NDArray

from cmblenslike.maps.grids import Grid, Harmonics, Maps, nside_of

Rows: TypeAlias = Sequence[Maps] | Maps
"""Stokes maps, which need not share one array."""
_RingModes: TypeAlias = NDArray[np.complex128]

_ROWS_BY_SPIN = {1: {0: slice(0, 1)}, 2: {2: slice(0, 2)}, 3: {0: slice(0, 1), 2: slice(1, 3)}}
_RINGS_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class _Zone:
    rings: slice
    pixels: slice
    geometry: dict[str, Any]


class InverseNoise:
    """N^-1 for the maps T, or Q and U, or T, Q and U. Y is the synthesis up to ``lmax``.

    ``weights`` has a row for each map: 1 / (pixel variance times pixel area), zero where masked.
    """

    def __init__(self, weights: Rows, lmax: int, *, threads: int) -> None:
        self.weights, self.lmax, self.threads = weights, lmax, threads
        self.grid = Grid.healpix(nside_of(weights[0]))
        self._area = float(self.grid.pixel_area[0])
        self._rows_by_spin = _ROWS_BY_SPIN[len(weights)]
        self.spins = [spin for spin, rows in self._rows_by_spin.items() for _ in weights[rows]]
        self._legendre = {
            "lmax": lmax,
            "theta": self.grid.theta,
            "theta_interpol": True,
            "nthreads": threads,
        }
        self._zones = list(_zones(self.grid, threads))

    def from_maps(self, maps: Rows) -> Harmonics:
        """Return Y^T N^-1 d. Masked pixels may hold anything."""
        parts = []
        for spin, rows in self._rows_by_spin.items():
            modes = np.empty((len(maps[rows]), len(self.grid.theta), self.lmax + 1), complex)
            parts.append(self._analyze(spin, modes, partial(self._unmasked, maps, rows)))
        return np.concatenate(parts)

    def from_sky(self, sky: Harmonics) -> Harmonics:
        """Return Y^T N^-1 Y s."""
        return np.concatenate([self._from_sky(sky, spin) for spin in self._rows_by_spin])

    def misfit(self, sky: Harmonics, maps: Rows) -> Maps:
        """Return N^(-1/2) (d - Y s). Single precision is ample for this difference."""
        misfit = np.empty((len(maps), self.grid.npix), np.float32)
        for spin, rows in self._rows_by_spin.items():
            modes = ducc0.sht.alm2leg(alm=sky[rows], spin=spin, **self._legendre)
            for zone in self._zones:
                difference = self._unmasked(maps, rows, zone) - _pixels(modes, zone)
                weights = _within(self.weights[rows], zone) * self._area
                misfit[rows, zone.pixels] = difference * np.sqrt(weights)
        return misfit

    def _from_sky(self, sky: Harmonics, spin: int) -> Harmonics:
        modes = ducc0.sht.alm2leg(alm=sky[self._rows_by_spin[spin]], spin=spin, **self._legendre)
        return self._analyze(spin, modes, partial(_pixels, modes))

    def _unmasked(self, maps: Rows, rows: slice, zone: _Zone) -> Maps:
        seen = _within(self.weights[rows], zone) > 0
        return np.where(seen, _within(maps[rows], zone), 0).astype(float)

    def _analyze(self, spin: int, modes: _RingModes, maps_in: Callable[[_Zone], Maps]) -> Harmonics:
        """Weight and analyze the maps of one spin, with ``modes`` as the space to work in."""
        for zone in self._zones:
            weights = _within(self.weights[self._rows_by_spin[spin]], zone)
            if weights.any():
                maps = maps_in(zone)
                maps *= weights
                ducc0.sht.map2leg(
                    map=maps, leg=modes[:, zone.rings], mmax=self.lmax, **zone.geometry
                )
            else:
                modes[:, zone.rings] = 0
        return np.asarray(ducc0.sht.leg2alm(leg=modes, spin=spin, **self._legendre) * self._area)


def _zones(grid: Grid, threads: int) -> Iterator[_Zone]:
    for first in range(0, len(grid.theta), _RINGS_AT_ONCE):
        rings = slice(first, first + _RINGS_AT_ONCE)
        start, nphi = grid.ringstart[first], grid.nphi[rings]
        geometry = {
            "nphi": nphi,
            "phi0": grid.phi0[rings],
            "ringstart": grid.ringstart[rings] - start,
            "nthreads": threads,
        }
        yield _Zone(rings, slice(int(start), int(start + nphi.sum())), geometry)


def _within(maps: Rows, zone: _Zone) -> Maps:
    return np.array([row[zone.pixels] for row in maps])


def _pixels(modes: _RingModes, zone: _Zone) -> Maps:
    maps: Maps = ducc0.sht.leg2map(leg=modes[:, zone.rings], **zone.geometry)
    return maps
