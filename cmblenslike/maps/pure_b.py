"""Pure B modes of a masked sky (Smith, astro-ph/0511629; Grain et al., arXiv:0903.2350).

With P = Q + iU, the mask W and the spin-raising operator D, the pure harmonics are

    (E + iB)_lm = -sqrt[(l-2)! / (l+2)!] int P [D^2 (W Y_lm)]^*.

No E mode enters their B, if W and its gradient vanish on the edge of the kept sky. The product rule
gives three terms. That with no derivative of W is the plain masked B. The sum of the other two is
the *counterterm* C, which cancels the E modes in it:

    C_lm = 2 B[(DW)^* P]_lm / sqrt[(l-1)(l+2)] + B[(D^2 W)^* P]_lm sqrt[(l-2)! / (l+2)!],

where B[...] is the curl of a field of spin 1, or minus the imaginary part of one of spin 0.
C is treated as a fourth field, with the pseudo-spectra ``bc`` and ``cc``.
`cmblenslike.maps.purification` decides how much of it is added to B.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cmblenslike.maps.geometry import Geometry
from cmblenslike.maps.grids import Harmonics, Maps
from cmblenslike.maps.harmonics import cross_spectrum, multiply
from cmblenslike.maps.noise import Noise
from cmblenslike.theory.spectra import Array

_ITERATIONS = 2


@dataclass(frozen=True, eq=False)
class Purifier:
    """A mask and its derivatives, which give the counterterm of any maps."""

    geometry: Geometry
    mask: Maps
    slope: Maps
    """The real and imaginary parts of -DW, per radian, with the shape (2, npix)."""
    curvature: Maps
    """The same of -D^2 W."""
    lmax: int
    """The last multipole of the counterterm."""
    threads: int

    @classmethod
    def from_mask(cls, geometry: Geometry, mask: Maps, *, lmax: int, threads: int) -> Self:
        """Differentiate a mask.

        The derivatives fade out between ``lmax`` / 2 and ``lmax``, since finer detail in a mask is
        mostly that of its pixels. They are zero where the mask is, so no cut pixel is ever used.

        Parameters
        ----------
        geometry
            The pixels.
        mask
            One map of weights. The derivatives have its precision.
        lmax
            The last multipole wanted.
        threads
            How many to use.
        """
        grid, row = geometry.grid, mask.reshape(1, -1)
        harmonics = grid.analyze(row.astype(float), spin=0, lmax=lmax, threads=threads)
        # A plain sum over pixels errs at the poles, which two derivatives would magnify.
        for _ in range(_ITERATIONS):
            residual = row - grid.synthesize(harmonics, spin=0, threads=threads)
            harmonics += grid.analyze(residual, spin=0, lmax=lmax, threads=threads)
        ell = np.arange(lmax + 1.0)
        once = np.sqrt(ell * (ell + 1)) * np.sin(np.pi * np.maximum(ell / lmax, 0.5)) ** 2
        twice = once * np.sqrt(np.maximum((ell - 1) * (ell + 2), 0))
        precision = np.result_type(mask, np.complex64)
        slope, curvature = (
            grid.synthesize(multiply(harmonics, factor).astype(precision), spin=s, threads=threads)
            * (row > 0)
            for s, factor in ((1, once), (2, twice))
        )
        return cls(geometry, mask, slope, curvature, lmax, threads)

    @cached_property
    def factors(self) -> Array:
        """What multiplies the terms with 0, 1 and 2 derivatives of W, as (3, lmax + 1)."""
        ell = np.arange(2.0, self.lmax + 1)
        lowered = (ell - 1) * (ell + 2)
        rows = [np.ones_like(ell), 2 / np.sqrt(lowered), 1 / np.sqrt(lowered * ell * (ell + 1))]
        return np.pad(rows, ((0, 0), (2, 0)))

    def counterterm(self, maps: Maps) -> Harmonics:
        """Return C_lm as one row, for maps that are not masked and whose last rows are Q and U."""
        grid, (q, u), (real, imaginary) = self.geometry.grid, maps[-2:], self.slope
        vector = np.empty_like(maps[-2:])
        vector[0], vector[1] = real * q + imaginary * u, real * u - imaginary * q
        first = grid.analyze(vector, spin=1, lmax=self.lmax, threads=self.threads)[1:]
        scalar, (real, imaginary) = vector[:1], self.curvature
        scalar[0] = real * u - imaginary * q
        second = grid.analyze(scalar, spin=0, lmax=self.lmax, threads=self.threads)
        return multiply(second, self.factors[2]) - multiply(first, self.factors[1])

    def white_noise(self, noise: Noise) -> Array:
        """Return the mean ``cc`` of white noise, whose ``bc`` is zero.

        The two rows are the shares of the slope and of the curvature. Any colour is ignored.
        """
        q, u = noise.variance()[1:]
        real, imaginary = self.curvature**2
        patterns = (self.slope**2).sum(axis=0) * (q + u) / 2, real * u + imaginary * q
        geometry = self.geometry
        means = np.array([[geometry.mean(pattern * geometry.areas())] for pattern in patterns])
        return np.asarray(self.factors[1:] ** 2 * means)


def counterterm_spectra(
    b_modes: tuple[Harmonics, Harmonics], counterterms: tuple[Harmonics, Harmonics]
) -> dict[str, Array]:
    """Return ``bc``, which is (BC + CB) / 2, and ``cc`` between two maps, given each one's row."""
    crossed = map(cross_spectrum, b_modes, counterterms[::-1])
    return {"bc": np.mean(list(crossed), axis=0), "cc": cross_spectrum(*counterterms)}
