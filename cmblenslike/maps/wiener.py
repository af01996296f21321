"""The most probable sky behind masked, noisy maps, by conjugate gradients.

With Y the synthesis, C the covariance of the sky as observed and N that of the pixel noise, the
sky s solves (C^-1 + Y^T N^-1 Y) s = Y^T N^-1 d. Then C^-1 s = Y^T (Y C Y^T + N)^-1 d.

All is in double precision. Rounding errors grow by the signal-to-noise ratio, so single precision
would leave errors of percents at low l for Planck, and diverge on deeper maps.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import ducc0
import numpy as np
from numpy.typing import NDArray

from cmblenslike.errors import InputError
from cmblenslike.maps.grids import Grid, Harmonics, Maps, lmax_of, nside_of
from cmblenslike.maps.harmonics import cross_spectrum, mix
from cmblenslike.maps.preconditioner import Preconditioner
from cmblenslike.theory.spectra import Array, Matrices

_SPINS = {1: (0,), 2: (2, 2), 3: (0, 2, 2)}
_TRANSFORMS = {1: [(0, slice(1))], 2: [(2, slice(2))], 3: [(0, slice(1)), (2, slice(1, 3))]}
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

    ``weights`` has a row for each Stokes map: 1 / (pixel variance times pixel area), and zero
    where masked. ``free_dipole`` gives T's monopole and dipole infinite power, which is the same
    as projecting them out.
    """

    def __init__(
        self,
        covariance: Matrices,
        weights: Maps,
        *,
        free_dipole: bool,
        tolerance: float,
        max_iterations: int,
        threads: int,
    ) -> None:
        self.weights = weights
        self._tolerance, self._max_iterations = tolerance, max_iterations
        self._lmax = len(covariance) - 1
        self._grid = Grid.healpix(nside_of(weights))
        self._transform = {
            "lmax": self._lmax,
            "nthreads": threads,
            "theta_interpol": True,
            **self._grid.rings,
        }
        spins = _SPINS[len(weights)]
        self._parts = _TRANSFORMS[len(weights)]
        floored = covariance + np.diag(_SIGNAL_FLOOR / weights.max(axis=1).astype(float))
        self.inverse_prior: Matrices = np.linalg.inv(floored)
        if free_dipole and spins[0] == 0:
            self.inverse_prior[:2, 0, :] = self.inverse_prior[:2, :, 0] = 0
        polarized = (weights[-2] + weights[-1]) / 2 if spins[-1] else weights[0]
        depths = [polarized if spin else weights[0] for spin in spins]
        self._precondition = Preconditioner(
            self.inverse_prior, depths, spins, self._grid, threads=threads
        )
        # The inverse of the power of C^-1 s on an even sky.
        noise = np.diag([1 / np.mean(depth[depth > 0], dtype=float) for depth in depths])
        self._whitening = np.einsum("lii->il", floored + noise)

    def solve(self, maps: Maps) -> Solution:
        """Return the sky. The maps must be finite everywhere.

        The error is estimated as the change in C^-1 s over the last fifth or more of the
        iterations, relative to its size, for each field and octave of multipoles.
        """
        earlier, error, check_at = None, np.inf, 1
        for iteration, (sky, residual, exact) in enumerate(self._iterates(maps)):
            if iteration < min(check_at, self._max_iterations) and not exact:
                continue
            # This last step settles fields of no signal, which conjugate gradients cannot see.
            settled = sky + mix(self._precondition.isotropic, residual)
            filtered = mix(self.inverse_prior, settled)
            if earlier is not None and iteration == check_at:
                error = self._largest_change(earlier, filtered)
            if exact or error <= self._tolerance:
                return Solution(settled, iteration)
            if iteration >= self._max_iterations:
                break
            earlier, check_at = filtered, iteration + max(3, iteration // 4)
        raise ConvergenceError(
            f"the optimal filter did not converge in {self._max_iterations} iterations: its "
            f"error is about {error:.1g}, and the tolerance is {self._tolerance:g}. Check the "
            "units of the noise variance and its smallest values, or raise max_iterations"
        )

    def misfit(self, sky: Harmonics, maps: Maps) -> Maps:
        """Return N^(-1/2) (d - Y s). Single precision is ample for this difference."""
        misfit = np.empty(maps.shape, np.float32)
        for spin, rows in self._parts:
            np.subtract(maps[rows], self._synthesize(sky[rows], spin), out=misfit[rows])
            misfit[rows] *= np.sqrt(self.weights[rows] * float(self._grid.pixel_area[0]))
        return misfit

    def _synthesize(self, sky: Harmonics, spin: int) -> Maps:
        maps: Maps = ducc0.sht.synthesis(alm=sky, spin=spin, **self._transform)
        return maps

    def _weighted_analysis(self, maps_of: Callable[[int, slice], Maps]) -> Harmonics:
        """Return Y^T N^-1 of maps that are made, and overwritten, one spin at a time."""

        def analyze(spin: int, rows: slice) -> Harmonics:
            maps = maps_of(spin, rows)
            maps *= self.weights[rows]
            harmonics: Harmonics = ducc0.sht.adjoint_synthesis(
                map=maps, spin=spin, ringfactor=self._grid.pixel_area, **self._transform
            )
            return harmonics

        return np.concatenate([analyze(*part) for part in self._parts])

    def _apply(self, sky: Harmonics) -> Harmonics:
        image = self._weighted_analysis(lambda spin, rows: self._synthesize(sky[rows], spin))
        image += mix(self.inverse_prior, sky)
        return image

    def _iterates(self, maps: Maps) -> Iterator[tuple[Harmonics, Harmonics, bool]]:
        """Yield the sky, the residual, and whether only rounding is left of the residual."""
        residual = self._weighted_analysis(lambda _, rows: maps[rows].astype(float))
        sky, direction = np.zeros_like(residual), self._precondition(residual)
        size = harmonic_dot(residual, direction)
        negligible = size * 1e-40
        while True:
            if not np.isfinite(size):
                raise ConvergenceError(
                    "the optimal filter overflowed: check the units of its input"
                )
            yield sky, residual, size <= negligible
            image = self._apply(direction)
            length = size / harmonic_dot(direction, image)
            sky += length * direction
            residual -= length * image
            step = self._precondition(residual)
            previous, size = size, harmonic_dot(residual, step)
            direction = step + size / previous * direction

    def _largest_change(self, earlier: Harmonics, later: Harmonics) -> float:
        change, size = self._band_powers(later - earlier), self._band_powers(later)
        # A band that the maps leave empty is judged against the others.
        size = np.maximum(size, 1e-4 * np.median(size))
        return float(np.sqrt(np.max(change / size)))

    def _band_powers(self, filtered: Harmonics) -> Array:
        powers = np.array([cross_spectrum(row, row) for row in filtered]) * self._whitening
        octaves = _FIRST_BAND_END << np.arange(16)
        starts = np.array([2, *octaves[octaves < self._lmax]])
        return np.asarray(
            np.add.reduceat(powers, starts, axis=1) / np.diff([*starts, self._lmax + 1])
        )


def harmonic_dot(first: Harmonics, second: Harmonics) -> float:
    """Return the sum over fields and all l and m of a* b, accumulated in high precision."""
    zonal = slice(lmax_of(first) + 1)
    return 2 * real_dot(first, second) - real_dot(first[:, zonal], second[:, zonal])


def real_dot(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Return Re(a* . b) in high precision. Unlike BLAS, it does not depend on thread counts."""
    return float(ducc0.misc.vdot(first, second).real)
