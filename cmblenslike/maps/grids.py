"""Pixel grids made of rings, and spherical-harmonic transforms on them.

Harmonics are stored as healpy stores them, with mmax = lmax, one row a field: their shape is
(fields, (lmax + 1)(lmax + 2) / 2). Maps have the shape (fields, npix). A transform keeps the
precision of its input.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from math import isqrt
from typing import Any, Self, TypeAlias

import ducc0
import numpy as np
from numpy.typing import DTypeLike, NDArray

from cmblenslike.maps.rings import RingTransform
from cmblenslike.theory.spectra import Array

Harmonics: TypeAlias = NDArray[np.complexfloating[Any, Any]]
"""Rows of harmonics: T alone, or T, E and B, unless a function says otherwise."""
Maps: TypeAlias = NDArray[np.floating[Any]]
"""Rows of pixels: T alone, or T, Q and U, unless a function says otherwise."""


def lmax_of(harmonics: Harmonics) -> int:
    """Return the band limit that the length of the last axis implies."""
    return (isqrt(8 * harmonics.shape[-1] + 1) - 3) // 2


def with_curl(harmonics: Harmonics, spin: int) -> Harmonics:
    """Give a lone row with spin a curl of zero. ducc0's mode for that case is the slower."""
    return np.pad(harmonics, ((0, 1), (0, 0))) if spin and len(harmonics) == 1 else harmonics


@dataclass(frozen=True, eq=False)
class Grid:
    """Rings of equally spaced pixels, in ducc0's terms, with the area of each ring's pixels."""

    theta: Array
    """Each ring's colatitude, in radians."""
    nphi: NDArray[np.uint64]
    """Each ring's number of pixels."""
    phi0: Array
    """The longitude of each ring's first pixel, in radians."""
    ringstart: NDArray[np.uint64]
    """The index in a map of each ring's first pixel."""
    pixel_area: Array
    """The weight in an integral of each ring's pixels, in steradians."""

    @classmethod
    def end_to_end(
        cls, theta: Array, nphi: NDArray[np.uint64], phi0: Array, pixel_area: Array
    ) -> Self:
        """Return the grid whose maps hold these rings one after another."""
        return cls(theta, nphi, phi0, np.cumsum(nphi) - nphi, pixel_area)

    @classmethod
    @cache
    def healpix(cls, nside: int) -> Self:
        """Return the HEALPix grid in RING order."""
        rings = ducc0.healpix.Healpix_Base(nside, "RING").sht_info()
        return cls(**rings, pixel_area=np.full(4 * nside - 1, np.pi / (3 * nside**2)))

    @classmethod
    @cache
    def gauss_legendre(cls, *, degree: int) -> Self:
        """Return the smallest Gauss-Legendre grid that integrates up to this ``degree``.

        Any product of spin harmonics of total spin zero, whose multipoles sum to at most
        ``degree``, is integrated to better than 1e-6. To analyze to L a product of two fields
        band-limited at lmax, ``degree`` is 2 lmax + L. Rings are thinned towards the poles.
        """
        count = degree // 2 + 1
        theta = ducc0.misc.GL_thetas(count)
        # Y_lm dies off as an Airy function once m is past l sin(theta).
        turning = (degree + 0.5) * np.sin(theta)
        highest_m = np.minimum(degree, turning + 6 * np.cbrt(turning) + 3).astype(int)
        nphi = np.array([ducc0.fft.good_size(m + 1, True) for m in highest_m], dtype=np.uint64)
        area = ducc0.misc.GL_weights(count, 1) / nphi
        return cls.end_to_end(theta, nphi, np.zeros(count), area)

    @property
    def npix(self) -> int:
        """The length of a map."""
        return int(np.max(self.ringstart + self.nphi))

    @property
    def rings(self) -> dict[str, NDArray[Any]]:
        """The geometry, as keyword arguments of ducc0's functions."""
        return {name: getattr(self, name) for name in ("theta", "nphi", "phi0", "ringstart")}

    def transform(self, lmax: int, precision: DTypeLike) -> RingTransform:
        """Return the transform up to ``lmax``, in the precision of a real or complex type."""
        return _transform(self, lmax, np.finfo(np.dtype(precision).name).dtype)

    def synthesize(self, harmonics: Harmonics, *, spin: int, threads: int) -> Maps:
        """Sum harmonics into maps of one spin.

        Parameters
        ----------
        harmonics
            One row for spin 0. Otherwise the gradient and the curl, such as E and B, or the
            gradient alone.
        spin
            Zero or more.
        threads
            How many to use.

        Returns
        -------
        Maps
            Shape (1, npix) for spin 0. Otherwise (2, npix): the real and imaginary parts of
            -sum (E + iB)_lm {spin}Y_lm, which for spin 2 are Q and U.
        """
        lmax, alm = lmax_of(harmonics), with_curl(harmonics, spin)
        if self._has_surplus_rings(lmax):
            return self.transform(lmax, alm.dtype).synthesize(alm, spin=spin, threads=threads)
        maps: Maps = ducc0.sht.synthesis(
            alm=alm, lmax=lmax, spin=spin, nthreads=threads, **self.rings
        )
        return maps

    def gradient(self, harmonics: Harmonics, *, threads: int) -> Maps:
        """Return the covariant gradient of one scalar row, or of the Q and U of rows E and B.

        The rows along theta come first, and then those along phi. For a scalar they are the spin-1
        maps of sqrt(l(l+1)) times it. Rounding errors are those of the field itself, times lmax.
        """
        return self.transform(lmax_of(harmonics), harmonics.dtype).gradient(
            harmonics, threads=threads
        )

    def analyze(
        self, maps: Maps, *, spin: int, lmax: int, weights: Maps | None = None, threads: int
    ) -> Harmonics:
        """Integrate maps of one spin against the harmonics, with each pixel's area as weight.

        This undoes `synthesize` on a Gauss-Legendre grid of high enough degree. On HEALPix's it is
        the plain sum over pixels, with no iteration.

        Parameters
        ----------
        maps
            Shape (1, npix) for spin 0, and otherwise (2, npix).
        spin
            Zero or more.
        lmax
            The last multipole wanted.
        weights
            A factor on each pixel of every row, such as a mask.
        threads
            How many to use.

        Returns
        -------
        Harmonics
            One row for spin 0, and otherwise the gradient and the curl.
        """

        def weighted(pixels: slice) -> Maps:
            if weights is None:
                return maps[:, pixels]
            return np.multiply(maps[:, pixels], weights[..., pixels], dtype=maps.dtype)

        if self._has_surplus_rings(lmax):
            transform = self.transform(lmax, maps.dtype)
            return transform.analyze(lambda zone: weighted(zone.pixels), spin=spin, threads=threads)
        harmonics: Harmonics = ducc0.sht.adjoint_synthesis(
            map=weighted(slice(None)),
            lmax=lmax,
            spin=spin,
            ringfactor=self.pixel_area,
            nthreads=threads,
            **self.rings,
        )
        return harmonics

    def _has_surplus_rings(self, lmax: int) -> bool:
        """Whether interpolating between rings costs less than the sums over l that it saves."""
        covered = min(float(np.ptp(self.theta)) / np.pi + 0.05, 1)
        return len(self.theta) > covered * (1.3 * lmax + 500) and lmax > 400

    def synthesize_stokes(self, harmonics: Harmonics, *, threads: int) -> Maps:
        """Return T, or T, Q and U in HEALPix's convention."""
        parts = by_spin(harmonics)
        return np.concatenate([self.synthesize(p, spin=s, threads=threads) for s, p in parts])

    def analyze_stokes(
        self, maps: Maps, *, lmax: int, weights: Maps | None = None, threads: int
    ) -> Harmonics:
        """Return T, or T, E and B, by `analyze`."""
        return np.concatenate(
            [
                self.analyze(rows, spin=spin, lmax=lmax, weights=weights, threads=threads)
                for spin, rows in by_spin(maps)
            ]
        )

    def cosine_from(self, longitude: float, latitude: float) -> Maps:
        """Return one single-precision row: the cosine of the angle from a direction in degrees."""
        return self.synthesize(dipole(longitude, latitude).astype(np.complex64), spin=0, threads=1)


@lru_cache(maxsize=64)
def _transform(grid: Grid, lmax: int, precision: np.dtype[Any]) -> RingTransform:
    return RingTransform(grid.rings, grid.pixel_area, lmax, precision)


def dipole(longitude: float, latitude: float) -> Harmonics:
    """Return one row of harmonics: the cosine of the angle from a direction in degrees."""
    longitude, latitude = np.radians([longitude, latitude])
    across = -np.cos(latitude) * np.exp(-1j * longitude) / np.sqrt(2)
    return np.asarray(np.sqrt(4 * np.pi / 3) * np.array([[0, np.sin(latitude), across]]))


def by_spin(rows: NDArray[Any]) -> list[tuple[int, NDArray[Any]]]:
    """Return the spin and the rows of T, and those of polarization if there are any."""
    return [(0, rows)] if len(rows) == 1 else [(0, rows[:1]), (2, rows[1:])]
