"""Lensed, boosted and modulated skies, by remapping on the sphere."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import ducc0
import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.base.heap import release_memory
from cmblenslike.maps.frames import Frame, from_galactic
from cmblenslike.maps.grids import Grid, Harmonics, Maps, dipole, lmax_of, with_curl
from cmblenslike.maps.harmonics import extend
from cmblenslike.maps.rings import RingTransform, Zone
from cmblenslike.theory.spectra import Array

# Lensing moves power up by phi's band limit, and a little more at second order. The grid
# resolves all of that, but for what the smallest lenses move further than _WIDEST_SPREAD.
_SECOND_ORDER_SPREAD = 192
_WIDEST_SPREAD = 2048


@dataclass(frozen=True)
class Doppler:
    """The observer's motion, to first order in v/c (Planck 2013 XXVII, arXiv:1303.5087).

    The anisotropies become X(n - grad(beta . n)) (1 + boost_factor beta . n). The dipole that
    the monopole gives is left out. The defaults are the Sun's motion, in galactic coordinates.
    """

    beta: float = 1.2336e-3
    """The speed, over that of light."""
    longitude: float = 264.021
    """Degrees, as is ``latitude``."""
    latitude: float = 48.253
    boost_factor: float = 1.0
    """x coth(x/2) - 1 with x = h nu / k T for an intensity map; 1 for true temperature."""

    @classmethod
    def of_sun(cls, frame: Frame, boost_factor: float, beta: float = beta) -> Self:
        """Return the Sun's motion, for maps in ``frame``."""
        return cls(beta, *from_galactic((cls.longitude, cls.latitude), frame), boost_factor)


@dataclass(frozen=True, eq=False)
class LensedSky:
    """One remapping, from which the plain sky and any number of modulated ones are read."""

    grid: Grid
    maps: Maps
    lmax: int

    @classmethod
    def from_unlensed(
        cls,
        unlensed: Harmonics,
        phi: Harmonics,
        *,
        lmax: int,
        doppler: Doppler | None = None,
        accuracy: float = 1e-5,
        threads: int,
    ) -> Self:
        """Lens a sky as `remap` does, on a grid from which its harmonics can be read.

        The lensed power at lmax is right only if `unlensed` and `phi` reach about 1000 multipoles
        further, and BB needs more. With both to 3072, near l = 2000, BB lacks 3% of its power, and
        aliasing adds 2e-5 of TT and EE and 2e-3 of BB.

        Parameters
        ----------
        unlensed
            The rows T, or T and E, or T, E and B.
        phi
            The harmonics of the lensing potential.
        lmax
            The last multipole of the lensed harmonics.
        doppler
            The observer's motion, if any.
        accuracy
            The rms error of the maps relative to their rms, between 1e-6 and 0.1.
        threads
            How many to use.
        """
        spread = min(lmax_of(phi) + _SECOND_ORDER_SPREAD, _WIDEST_SPREAD)
        grid = Grid.gauss_legendre(degree=lmax + max(lmax, lmax_of(unlensed) + spread))
        maps = remap(unlensed, phi, grid, doppler=doppler, accuracy=accuracy, threads=threads)
        return cls(grid, maps, lmax)

    def harmonics(self, *, threads: int) -> Harmonics:
        """Return T, or T, E and B."""
        return self.grid.analyze_stokes(self.maps, lmax=self.lmax, threads=threads)

    def modulation(self, field: Harmonics, *, threads: int) -> Harmonics:
        """Return the harmonics of f X, for one row of harmonics of a large-scale field f.

        The modulated sky (1 + a f) X is ``harmonics() + a * modulation(f)``, for any a.
        """
        single = np.atleast_2d(field).astype(np.complex64)
        factor = self.grid.synthesize(single, spin=0, threads=threads)
        return self.grid.analyze_stokes(self.maps, lmax=self.lmax, weights=factor, threads=threads)


def remap(
    unlensed: Harmonics,
    phi: Harmonics,
    grid: Grid,
    *,
    doppler: Doppler | None = None,
    accuracy: float = 1e-5,
    threads: int,
) -> Maps:
    """Return the lensed sky X(n + grad phi).

    Points move along geodesics, and polarization is parallel-transported along them (Lewis,
    astro-ph/0502469, Appendix A). ducc0 evaluates the unlensed sky at the moved points.

    Parameters
    ----------
    unlensed
        The rows T, or T and E, or T, E and B.
    phi
        The harmonics of the lensing potential.
    grid
        The points n.
    doppler
        The observer's motion, if any.
    accuracy
        The rms error of the maps relative to their rms, between 1e-6 and 0.1.
    threads
        How many to use.

    Returns
    -------
    Maps
        The rows T, or T, Q and U, in single precision and the unit of `unlensed`.
    """
    if not 1e-6 < accuracy < 0.1:
        raise InputError(f"the lensing accuracy must be between 1e-6 and 0.1, not {accuracy}")
    # What is kept comes first, so that the later steps can all use one stretch of freed memory.
    polarized = len(unlensed) > 1
    maps = np.empty((3 if polarized else 1, grid.npix), np.float32)
    phi = np.atleast_2d(phi)
    if doppler:
        velocity = doppler.beta * dipole(doppler.longitude, doppler.latitude)
        phi = phi - extend(velocity, lmax_of(phi))
    transform = grid.transform(lmax_of(phi), float)  # Phi's large scales dwarf its small ones.
    places = _moved_points(phi, grid, transform, threads)
    single = unlensed.astype(np.complex64, copy=False)
    options = {"lmax": lmax_of(single), "loc": places, "epsilon": accuracy, "nthreads": threads}
    release_memory()  # A build's memory peaks in the next call.
    if polarized:
        ducc0.sht.synthesis_general(alm=with_curl(single[1:], 2), map=maps[1:], spin=2, **options)
        list(transform.each_zone(partial(_transport, maps[1:], places, grid), threads))
    ducc0.sht.synthesis_general(alm=single[:1], map=maps[:1], spin=0, **options)
    if doppler:
        cosine = grid.cosine_from(doppler.longitude, doppler.latitude)
        maps *= 1 + doppler.boost_factor * doppler.beta * cosine
    return maps


def _moved_points(phi: Harmonics, grid: Grid, transform: RingTransform, threads: int) -> Array:
    """Return the colatitude and longitude of each n + grad phi, as (npix, 2)."""
    places = np.empty((grid.npix, 2))
    modes = transform.modes(phi.astype(complex), spin=0, threads=threads)

    def move(zone: Zone) -> None:
        theta, longitude = _pixel_centres(grid, zone)
        deflection = np.empty((2, len(theta)))
        transform.gradient_in(modes, zone, deflection)
        rings, counts = grid.theta[zone.rings], zone.geometry["nphi"].astype(int)
        sine, cosine = np.array([np.sin(rings), np.cos(rings)], np.float32).repeat(counts, axis=1)
        down, across = _geodesic_step(sine, cosine, deflection.astype(np.float32))
        theta += down
        longitude += across
        longitude -= 2 * np.pi * np.floor(longitude / (2 * np.pi))
        places[zone.pixels, 0] = theta.clip(0, np.pi, out=theta)
        places[zone.pixels, 1] = longitude

    list(transform.each_zone(move, threads))
    return places


def _pixel_centres(grid: Grid, zone: Zone) -> tuple[Array, Array]:
    """Return the colatitude and the longitude of each pixel of a zone."""
    counts = zone.geometry["nphi"].astype(int)
    rings = zip(grid.phi0[zone.rings], counts, strict=True)
    longitudes = [first + 2 * np.pi / count * np.arange(count) for first, count in rings]
    return grid.theta[zone.rings].repeat(counts), np.concatenate(longitudes)


def _geodesic_step(sine: Maps, cosine: Maps, deflection: Maps) -> tuple[Maps, Maps]:
    """Return the changes in theta and in longitude of points with this sin and cos of theta.

    The point n goes to n cos|d| + d sin|d| / |d|. The changes are small and are found without
    cancellation, so single precision places it to 1e-7 of the deflection d.
    """
    length = np.sqrt(deflection[0] ** 2 + deflection[1] ** 2).clip(1e-30)
    up, (south, east) = np.cos(length), deflection * (np.sin(length) / length)
    from_axis = up * sine + south * cosine  # In the plane of the starting meridian.
    across = np.arctan2(east, from_axis)
    # Turning the point back into that plane takes it this much further from the axis.
    further = 2 * np.sqrt(from_axis**2 + east**2) * np.sin(across / 2) ** 2
    return np.arctan2(south + further * cosine, up + further * sine), across


def _transport(stokes: Maps, places: Array, grid: Grid, zone: Zone) -> None:
    """Turn a zone's Q and U, in place, from the bases at ``places`` to those of their pixels.

    By Napier's analogies, along a geodesic the basis turns by an angle with

        tan(angle / 2) = tan(half the change in longitude) cos(mean theta) / cos(half its change).
    """
    (theta, longitude), (own, own_longitude) = places[zone.pixels].T, _pixel_centres(grid, zone)
    across = longitude - own_longitude
    across, mean, down = ((x / 2).astype(np.float32) for x in (across, theta + own, theta - own))
    twice = 4 * np.arctan2(np.sin(across) * np.cos(mean), np.cos(across) * np.cos(down))
    (q, u), cosine, sine = stokes[:, zone.pixels], np.cos(twice), np.sin(twice)
    stokes[:, zone.pixels] = q * cosine - u * sine, q * sine + u * cosine
