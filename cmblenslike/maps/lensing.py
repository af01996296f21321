"""Lensed, boosted and modulated skies, by remapping on the sphere."""

from dataclasses import dataclass
from typing import Self

import ducc0
import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.maps.grids import Grid, Harmonics, Maps, dipole, lmax_of, with_curl
from cmblenslike.maps.harmonics import extend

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
        product = self.maps * self.grid.synthesize(single, spin=0, threads=threads)
        return self.grid.analyze_stokes(product, lmax=self.lmax, threads=threads)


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
    phi = np.atleast_2d(phi)
    if doppler:
        velocity = doppler.beta * dipole(doppler.longitude, doppler.latitude)
        phi = phi - extend(velocity, lmax_of(phi))
    polarized = len(unlensed) > 1
    angles = ducc0.misc.get_deflected_angles(
        # In double precision, since phi's largest scales dwarf its change from pixel to pixel.
        deflect=grid.gradient(phi.astype(complex), threads=threads).T,
        calc_rotation=polarized,
        nthreads=threads,
        **grid.rings,
    )
    maps = np.empty((3 if polarized else 1, grid.npix), np.float32)
    single = unlensed.astype(np.complex64, copy=False)
    options = {"lmax": lmax_of(single), "epsilon": accuracy, "nthreads": threads}
    ducc0.sht.synthesis_general(alm=single[:1], map=maps[:1], spin=0, loc=angles[:, :2], **options)
    if polarized:
        stokes = np.empty(grid.npix, np.complex64)
        # Q and U as two rows, in the memory of the Q + iU that is then rotated.
        parts = stokes.view(np.float32).reshape(-1, 2).T
        ducc0.sht.synthesis_general(
            alm=with_curl(single[1:], 2), map=parts, spin=2, loc=angles[:, :2], **options
        )
        ducc0.misc.lensing_rotate(stokes, angles[:, 2].astype(np.float32), 2, threads)
        maps[1:] = parts
    if doppler:
        cosine = grid.cosine_from(doppler.longitude, doppler.latitude)
        maps *= 1 + doppler.boost_factor * doppler.beta * cosine
    return maps
