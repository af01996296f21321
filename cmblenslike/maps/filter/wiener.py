"""The most probable sky behind masked, noisy maps, by conjugate gradients.

With Y the synthesis, C the covariance of the sky as observed and N that of the pixel noise, the
sky s solves (C^-1 + Y^T N^-1 Y) s = Y^T N^-1 d. Then C^-1 s = Y^T (Y C Y^T + N)^-1 d.

Rounding errors grow by the signal-to-noise ratio. So the sky and the residual are in double
precision, and only the corrections to the first guess are transformed in single, if that is enough.
"""

import numpy as np

from cmblenslike.maps.filter.first_guess import FirstGuess
from cmblenslike.maps.filter.inverse_noise import InverseNoise, Rows
from cmblenslike.maps.filter.iteration import Convergence, conjugate_gradients, harmonic_dot
from cmblenslike.maps.filter.preconditioner import Preconditioner
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import mix
from cmblenslike.theory.spectra import Matrices

# Signal of this fraction of the least noise changes nothing, and makes C invertible.
_SIGNAL_FLOOR = 1e-10
_LEAST_GAP = 3
# Single precision leaves an error of a fifth of this, times the peak ratio of signal to noise.
_SINGLE_ERROR, _LEAST_PEAK = 1e-10, 1e6


class WienerSystem:
    """The equations for the rows T, or E and B, or T, E and B.

    ``free_dipole`` gives T's monopole and dipole infinite power, which projects them out.
    """

    def __init__(self, covariance: Matrices, noise: InverseNoise, *, free_dipole: bool) -> None:
        self.noise = noise
        least_noise = np.array([1 / float(row.max()) for row in noise.weights])
        self.inverse_prior: Matrices = np.linalg.inv(
            covariance + np.diag(_SIGNAL_FLOOR * least_noise)
        )
        if free_dipole:
            self.inverse_prior[:2, 0, :] = self.inverse_prior[:2, :, 0] = 0
        peak = np.max(np.einsum("lii->li", covariance) / least_noise)
        self._single_error = _SINGLE_ERROR * max(peak, _LEAST_PEAK)
        self._preconditioner = Preconditioner(self.inverse_prior, noise)
        self._first_guess = FirstGuess(noise, self._preconditioner.isotropic, noise.depths)

    def solve(self, maps: Rows, convergence: Convergence) -> tuple[Harmonics, int]:
        """Return the sky, and the iterations. Masked pixels may hold anything."""
        sky = self._first_guess(maps)
        residual = self.noise.from_maps(maps, less=sky) - mix(self.inverse_prior, sky)
        precision = np.complex64 if self._single_error < convergence.tolerance else np.complex128

        def apply(direction: Harmonics) -> tuple[Harmonics, Harmonics]:
            image = self.noise.from_sky(direction.astype(precision, copy=False))
            return image + mix(self.inverse_prior, direction), direction

        def settled() -> Harmonics:
            """Take a last step, for the fields of no signal that conjugate gradients cannot see."""
            return sky + mix(self._preconditioner.isotropic, residual)

        steps = conjugate_gradients(
            sky, residual, apply=apply, precondition=self._preconditioner, dot=harmonic_dot
        )
        count = convergence.run(steps, lambda: mix(self.inverse_prior, settled()), _LEAST_GAP)
        return settled(), count
