"""Filling a mask's small holes from the pixels around them, so that they need no taper.

A hole h gets its mean for Gaussian maps, given the ring r around it:

    d_h = C_hr C_rr^-1 d_r,

where C is the covariance of signal plus noise. Were the ring the whole sky, the isotropic filter of
the filled map would be the optimal filter of the masked one. The ring's pixels are first averaged
in cells that just resolve the sky, so that fine pixels cost no more than coarse ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from ducc0.healpix import Healpix_Base, vec2ang
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.linalg import cholesky, solve_triangular

from cmblenslike.maps.geometry import Geometry, Pixels, Region
from cmblenslike.maps.grids import Maps
from cmblenslike.maps.holes import Hole, NearbyPixels
from cmblenslike.theory.spectra import Array, Spectra
from cmblenslike.theory.wigner import Quadrature

_RING_CELLS = 4  # The ring's width.
_LEAST_NOISE = 1e-5  # Of the sky's variance. It covers the error of taking a cell for a point.
_FAINTEST_MODE = 1e-3  # Of a cell's noise variance, for a pattern that is filled in.
_NODES_PER_MULTIPOLE = 8  # Of the correlation functions, which are splined.

_Factors: TypeAlias = tuple[NDArray[np.float32], NDArray[np.float32]]
"""A matrix of low rank, as the product of two."""


class _Correlations:
    """The sky's covariance between two sets of unit vectors, that are at most ``reach`` apart."""

    def __init__(self, spectra: Spectra, reach: float) -> None:
        tt = spectra["tt"]
        ee, bb = (spectra.get(name, 0 * tt) for name in ("ee", "bb"))
        quadrature = Quadrature(2 * _NODES_PER_MULTIPOLE * len(tt))
        rows = quadrature.to_angles([(0, 0), (2, 2), (2, -2)], np.array([tt, ee + bb, ee - bb]))
        chords = 2 * np.sin(quadrature.angles / 2)
        used = np.arange(len(chords))[: np.searchsorted(chords, reach) + 8]
        # Each function is even, which the mirrored nodes tell the spline.
        nodes, mirrored = np.r_[-chords[used[::-1]], chords[used]], np.r_[used[::-1], used]
        self._scalar, self._plus, self._minus = (CubicSpline(nodes, r[mirrored]) for r in rows)

    def temperature(self, first: Array, second: Array) -> Array:
        """Return that of T, as (first, second)."""
        return np.asarray(self._scalar(_chords(first, second)))

    def polarization(self, first: Array, second: Array) -> Array:
        """Return that of Q and U, as (2 first, 2 second) with every Q before the first U.

        With P = Q + iU measured from the line between two points, <P P'*> = xi_+ and <P P'> = xi_-.
        """
        chords = _chords(first, second)
        here, there = _turn(first, second), _turn(second, first).T
        plus = self._plus(chords) * here * there.conj()
        minus = self._minus(chords) * here * there
        total, difference = plus + minus, plus - minus
        blocks = [[total.real, -difference.imag], [total.imag, difference.real]]
        return np.asarray(np.block(blocks) / 2)


def _chords(first: Array, second: Array) -> Array:
    return np.asarray(np.sqrt(np.maximum(2 - 2 * first @ second.T, 0)))


def _turn(origins: Array, targets: Array) -> NDArray[np.complex128]:
    """Return exp(2i psi), for the angle psi from south towards east at which each target lies."""
    theta, phi = vec2ang(origins).T
    south = [np.cos(theta) * np.cos(phi), np.cos(theta) * np.sin(phi), -np.sin(theta)]
    east = [-np.sin(phi), np.cos(phi), 0 * phi]
    offsets = (np.transpose(south) + 1j * np.transpose(east)) @ targets.T
    # A point has no direction from itself, and any will do.
    return np.asarray(np.where(np.abs(offsets) > 1e-9, np.exp(2j * np.angle(offsets)), 1))


@dataclass(frozen=True, eq=False)
class _Fill:
    """How one hole is filled."""

    pixels: Pixels
    ring: Pixels
    """The pixels around it, cell by cell."""
    starts: Pixels
    """Where each cell starts among those."""
    weights: tuple[_Factors, ...]
    """From the cells' sums to the hole's pixels: for T and, if it is wanted, for Q and U."""


class HoleFilling:
    """Fills the same holes in any number of maps. It is linear in the maps.

    Parameters
    ----------
    geometry
        That of the maps.
    holes
        From `cmblenslike.maps.holes.find_holes`.
    usable
        One map: the pixels from which holes may be filled.
    spectra
        ``tt`` and, for polarized maps, ``ee`` and ``bb``, in uK^2 from l = 0 to where the sky ends.
        They have the beam in them, and any noise beyond the white part.
    noise
        The flat spectrum of the white noise in uK^2: of T and, for polarized maps, of Q and U.
    """

    def __init__(
        self,
        geometry: Geometry,
        holes: Sequence[Hole],
        usable: Region,
        spectra: Spectra,
        noise: Sequence[float],
    ) -> None:
        lmax = len(spectra["tt"]) - 1
        # The cells are HEALPix pixels of nside lmax / 2, which are 2 / lmax across.
        cells = Healpix_Base(lmax // 2, "RING")
        width = _RING_CELLS * 2 / min(lmax, geometry.highest_lmax)
        reach = max(hole.radius for hole in holes) + width
        nearby = NearbyPixels(geometry, usable, np.array([hole.centre for hole in holes]), reach)
        functions = _Correlations(spectra, 2 * reach)
        spins = list(zip((functions.temperature, functions.polarization), noise, strict=False))
        areas = np.broadcast_to(geometry.areas(), geometry.npix)
        self._fills: list[_Fill] = []
        for hole in holes:
            ring, directions = nearby.around(hole.centre, hole.radius + width)
            if not len(ring):
                continue
            cell = cells.vec2pix(directions)
            order = np.argsort(cell, kind="stable")
            _, starts, sizes = np.unique(cell[order], return_index=True, return_counts=True)
            centres = np.add.reduceat(directions[order], starts)
            centres /= np.linalg.norm(centres, axis=1, keepdims=True)
            ring, inside = ring[order], geometry.directions(hole.pixels)
            area = np.add.reduceat(areas[ring], starts)
            weights = [_weights(sky, inside, centres, level / area, sizes) for sky, level in spins]
            self._fills.append(_Fill(hole.pixels, ring, starts, tuple(weights)))

    def __call__(self, maps: Maps) -> Maps:
        """Return a copy of the rows T, or T, Q and U, with the holes filled."""
        filled = maps.copy()
        by_spin = [slice(0, 1), slice(1, 3)] if len(maps) > 1 else [slice(0, 1)]
        for fill in self._fills:
            sums = np.add.reduceat(maps[:, fill.ring], fill.starts, axis=1)
            for rows, (patterns, amplitudes) in zip(by_spin, fill.weights, strict=False):
                values = patterns @ (amplitudes @ sums[rows].ravel())
                filled[rows, fill.pixels] = values.reshape(-1, len(fill.pixels))
        return filled


def _weights(
    covariance: Callable[[Array, Array], Array],
    inside: Array,
    cells: Array,
    noise: Array,
    sizes: Pixels,
) -> _Factors:
    """Return C_hr C_rr^-1 over the cells' ``sizes``, given the variance of each one's ``noise``.

    The ring foretells only a few smooth patterns in the hole. Keeping just those saves most of the
    memory, which for fine pixels would be megabytes a hole.
    """
    ring = covariance(cells, cells)
    fields = len(ring) // len(cells)
    variances = np.tile(noise, fields) + _LEAST_NOISE * np.diag(ring) + 1e-30
    root = cholesky(ring + np.diag(variances), lower=True)
    whitened = solve_triangular(root, covariance(cells, inside), lower=True)
    powers, modes = np.linalg.eigh(whitened @ whitened.T / whitened.shape[1])
    modes = modes[:, powers > _FAINTEST_MODE * variances.min()]
    amplitudes = solve_triangular(root, modes, lower=True, trans="T").T / np.tile(sizes, fields)
    return (whitened.T @ modes).astype(np.float32), amplitudes.astype(np.float32)
