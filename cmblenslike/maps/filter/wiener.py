"""The most probable sky behind masked, noisy maps, by conjugate gradients.

With Y the synthesis, C the covariance of the sky as observed and N that of the pixel noise, the
sky s solves (C^-1 + Y^T N^-1 Y) s = Y^T N^-1 d. Then C^-1 s = Y^T (Y C Y^T + N)^-1 d.

All is in double precision. Rounding errors grow by the signal-to-noise ratio, so single precision
would leave errors of percents at low l for Planck, and diverge on deeper maps.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import ducc0
import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.maps.filter.first_guess import FirstGuess
from cmblenslike.maps.filter.inverse_noise import InverseNoise, Rows
from cmblenslike.maps.filter.preconditioner import Preconditioner
from cmblenslike.maps.grids import Harmonics, lmax_of
from cmblenslike.maps.harmonics import cross_spectrum, mix
from cmblenslike.theory.spectra import Array, Matrices

# Signal of this fraction of the least noise changes nothing, and makes C invertible.
_SIGNAL_FLOOR = 1e-10
_FIRST_BAND_END = 16


class ConvergenceError(InputError):
    """The optimal filter did not reach its tolerance."""


@dataclass(frozen=True, eq=False)
class Solution:
    """The harmonics of the most probable sky s, and what the solve took."""

    sky: Harmonics
    iterations: int


class WienerSystem:
    """The equations for the rows T, or E and B, or T, E and B.

    ``free_dipole`` gives T's monopole and dipole infinite power, which projects them out.
    ``tolerance`` is to hold over ``ell_range``, with both ends included.
    """

    def __init__(
        self,
        covariance: Matrices,
        noise: InverseNoise,
        *,
        free_dipole: bool,
        tolerance: float,
        ell_range: tuple[int, int],
        max_iterations: int,
    ) -> None:
        self.noise = noise
        self._tolerance, self._max_iterations = tolerance, max_iterations
        self._edges = _band_edges(*ell_range)
        least_noise = np.array([1 / float(row.max()) for row in noise.weights])
        floored = covariance + np.diag(_SIGNAL_FLOOR * least_noise)
        self.inverse_prior: Matrices = np.linalg.inv(floored)
        if free_dipole and noise.spins[0] == 0:
            self.inverse_prior[:2, 0, :] = self.inverse_prior[:2, :, 0] = 0
        self.preconditioner = Preconditioner(self.inverse_prior, noise)
        self.first_guess = FirstGuess(
            noise, self.preconditioner.isotropic, self.preconditioner.depths
        )
        # The inverse of the power of C^-1 s on an even sky.
        self._whitening = np.einsum("lii->il", floored + np.diag(1 / self.preconditioner.depths))

    def solve(self, maps: Rows) -> Solution:
        """Return the sky. Masked pixels may hold anything.

        The error is estimated as the change in C^-1 s over the last fifth or more of the
        iterations, relative to its size, for each field and octave of multipoles.
        """
        earlier, error, check_at = None, np.inf, 1
        for iteration, (sky, residual, exact) in enumerate(
            self.iterates(maps, self.preconditioner)
        ):
            if iteration > self._max_iterations:
                break
            if iteration < check_at and not exact:
                continue
            settled = self.settled(sky, residual)
            filtered = mix(self.inverse_prior, settled)
            if earlier is not None and not exact:
                error = self._largest_change(earlier, filtered)
            if exact or error <= self._tolerance:
                return Solution(settled, iteration)
            earlier, check_at = filtered, iteration + max(3, iteration // 4)
        raise ConvergenceError(
            f"the optimal filter did not converge in {self._max_iterations} iterations: its "
            f"error is about {error:.1g}, and the tolerance is {self._tolerance:g}. Check the "
            "units of the noise variance and its smallest values, or raise `tolerance`. If the sky "
            "is far above the noise even at the last multipole, as in a degraded map, add white "
            "noise to the map and state it, or use the isotropic filter"
        )

    def settled(self, sky: Harmonics, residual: Harmonics) -> Harmonics:
        """Take a last step, for the fields of no signal that conjugate gradients cannot see."""
        return sky + mix(self.preconditioner.isotropic, residual)

    def iterates(
        self, maps: Rows, precondition: Callable[[Harmonics], Harmonics]
    ) -> Iterator[tuple[Harmonics, Harmonics, bool]]:
        """Yield the sky, the residual, and whether only rounding is left of the residual."""
        sky = self.first_guess(maps)
        residual = self.noise.from_maps(maps, less=sky) - mix(self.inverse_prior, sky)
        direction = precondition(residual)
        size = harmonic_dot(residual, direction)
        negligible = size * 1e-40
        while True:
            if not np.isfinite(size):
                raise ConvergenceError(
                    "the optimal filter overflowed: check the units of its input"
                )
            yield sky, residual, abs(size) <= negligible
            image = self.noise.from_sky(direction)
            image += mix(self.inverse_prior, direction)
            length = size / harmonic_dot(direction, image)
            sky += length * direction
            residual -= length * image
            del image
            step = precondition(residual)
            previous, size = size, harmonic_dot(residual, step)
            direction *= size / previous
            direction += step
            del step

    def _largest_change(self, earlier: Harmonics, later: Harmonics) -> float:
        change, size = self._band_powers(later - earlier), self._band_powers(later)
        # A band that the maps leave empty is judged against the others.
        size = np.maximum(size, 1e-4 * np.median(size))
        return float(np.sqrt(np.max(change / size)))

    def _band_powers(self, filtered: Harmonics) -> Array:
        powers = np.array([cross_spectrum(row, row) for row in filtered]) * self._whitening
        return np.array([powers[:, low:high].mean(axis=1) for low, high in pairwise(self._edges)])


def _band_edges(lowest: int, highest: int) -> list[int]:
    """Cut a range at the powers of two, but leave no sliver at its lower end."""
    octaves = (_FIRST_BAND_END * 2**step for step in range(16))
    return [lowest, *(ell for ell in octaves if 1.5 * lowest <= ell < highest), highest + 1]


def harmonic_dot(first: Harmonics, second: Harmonics) -> float:
    """Return the sum over fields and all l and m of a* b, accumulated in high precision."""
    zonal = slice(lmax_of(first) + 1)
    return 2 * real_dot(first, second) - real_dot(first[:, zonal], second[:, zonal])


def real_dot(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Return Re(a* . b) in high precision. Unlike BLAS, it does not depend on thread counts."""
    return float(ducc0.misc.vdot(first, second).real)
