"""The optimal filter solved for pixels, which is quick where the sky is far above the noise.

With D = N^(-1/2) on the unmasked pixels, y solves (1 + D Y C Y^T D) y = D d, and the filtered
harmonics are Y^T D y. Masked pixels are not in these equations. In those for the sky, only the
prior holds a mode under the mask, and edges make ever more slow modes as the noise falls.
"""

import numpy as np
from scipy.linalg import orth

from cmblenslike.maps.filter.inverse_noise import InverseNoise, Rows
from cmblenslike.maps.filter.iteration import Convergence, conjugate_gradients, real_dot
from cmblenslike.maps.filter.projection import REDUNDANT
from cmblenslike.maps.filter.vecchia import Vecchia
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import mix, multipoles
from cmblenslike.theory.spectra import Array, Matrices
from cmblenslike.theory.threads import single_threaded_blas

_FREE_POWER = 100  # For the preconditioner, a free dipole has this many times the highest power.
_LEAST_GAP = 1


class PixelSystem:
    """The equations for the rows T, or Q and U, or T, Q and U.

    They are blind to the ``templates`` of T and, with ``free_dipole``, to its monopole and dipole.
    """

    def __init__(
        self, covariance: Matrices, noise: InverseNoise, *, templates: Rows, free_dipole: bool
    ) -> None:
        self._noise, self._free_dipole = noise, free_dipole
        self._covariance, spectra = covariance.copy(), np.einsum("lii->il", covariance).copy()
        self._pixels = np.flatnonzero(np.any(noise.weights, axis=0))
        directions = noise.geometry.directions(self._pixels)
        self._areas = noise.grid.pixel_area.repeat(noise.grid.nphi.astype(int))[self._pixels]
        self._scales = np.sqrt([row[self._pixels] * self._areas for row in noise.weights])
        ignored = [self._scaled([template])[0] for template in templates]
        if free_dipole:
            self._covariance[:2], spectra[0, :2] = 0, _FREE_POWER * spectra[0, 2:].max()
            ignored += [self._scales[0], *(self._scales[0] * directions.T)]
        # TE is left to the iterations, as it would nearly double the memory.
        self._inverses = [
            (rows, Vecchia(spectra[rows], directions, self._scales[rows].T, threads=noise.threads))
            for rows in noise.rows_by_spin.values()
        ]
        units = [row / np.sqrt(real_dot(row, row)) for row in ignored if row.any()]
        # The duals give the best-fit amounts in a residual, as weighted by the preconditioner.
        with single_threaded_blas():
            self._ignored = orth(np.reshape(units, (-1, len(self._pixels))).T, REDUNDANT).T.copy()
            weighted = [self._inverses[0][1](row[:, None]) for row in self._ignored]
            duals = np.reshape(weighted, self._ignored.shape)
            self._duals = np.linalg.solve(duals @ self._ignored.T, duals)

    def solve(self, maps: Rows, convergence: Convergence) -> tuple[Harmonics, int]:
        """Return the filtered harmonics, and the iterations. Masked pixels may hold anything."""
        filtered = np.zeros((len(maps), len(multipoles(self._noise.lmax))), complex)
        steps = conjugate_gradients(
            filtered, self._scaled(maps), apply=self._apply, precondition=self._step, dot=real_dot
        )
        with single_threaded_blas():
            count = convergence.run(steps, filtered.copy, _LEAST_GAP)
        if self._free_dipole:  # They are zero but for rounding.
            filtered[:, multipoles(self._noise.lmax) < 2] = 0
        return filtered, count

    def _scaled(self, maps: Rows) -> Array:
        scales = self._scales[: len(maps)]
        return np.asarray(np.where(scales > 0, [row[self._pixels] for row in maps], 0) * scales)

    def _step(self, residual: Array) -> Array:
        """Take what is ignored out of the residual, in place, and return a step free of it."""
        residual[0] -= (self._duals @ residual[0]) @ self._ignored
        step = np.concatenate([inverse(residual[rows].T).T for rows, inverse in self._inverses])
        step[0] -= (self._ignored @ step[0]) @ self._duals
        return step

    def _apply(self, values: Array) -> tuple[Array, Harmonics]:
        grid, lmax, threads = self._noise.grid, self._noise.lmax, self._noise.threads
        maps = np.zeros((len(values), grid.npix))
        for row, own in zip(maps, values * self._scales / self._areas, strict=True):
            row[self._pixels] = own
        filtered = np.concatenate(
            [
                grid.analyze(maps[rows], spin=spin, lmax=lmax, threads=threads)
                for spin, rows in self._noise.rows_by_spin.items()
            ]
        )
        seen = [
            row[self._pixels] for row in self._noise.synthesize(mix(self._covariance, filtered))
        ]
        return values + self._scales * seen, filtered
