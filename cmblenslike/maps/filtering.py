"""The model of a filter that has taken modes out of the maps, such as stripes along the scans.

Such a filter is not isotropic, but on average it leaves a fraction t_l of the modes at each l, of
the sky and of the noise alike. That sets the windows and the analytic terms. The simulations, which
go through the filter itself, correct what is left.
"""

from dataclasses import dataclass, replace

import numpy as np

from cmblenslike.maps.noise import Noise
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.spectra import Array, Matrices, field_indices


@dataclass(frozen=True, eq=False)
class Filtering:
    """What a filter leaves of the power."""

    kept: Array
    """t_l from l = 0, with the rows T, or T, E and B."""

    def of_spectrum(self, name: str) -> Array:
        """Return t_l of ``tt``, ``te``, ``ee`` or ``bb``."""
        first, second = field_indices(name)
        return np.asarray(np.sqrt(self.kept[first] * self.kept[second]))

    def matrices(self, lmax: int) -> Matrices:
        """Return t_l of each pair of fields, as (lmax + 1, 3, 3)."""
        amplitudes = np.sqrt(np.broadcast_to(self.kept[:, : lmax + 1], (3, lmax + 1))).T
        return np.asarray(amplitudes[:, :, None] * amplitudes[:, None, :])

    def noise(self, noise: Noise) -> Noise:
        """Return noise with the spectrum that the filter leaves."""
        return replace(noise, colour=self.kept * (1 if noise.colour is None else noise.colour))

    def estimator(self, estimator: QuadraticEstimator) -> QuadraticEstimator:
        """Return the isotropic estimator that has the response and N0 of one on filtered maps.

        A pair of modes survives with the chance t_l t_l', which multiplies both the response and
        the unnormalized N0. The same follows from multiplying the filters by t_l, and dividing the
        maps' spectra by it. Below the width of the cut, in L, a pair survives or not together, and
        the response is up to 1 / t_l times higher.
        """
        kept = self.matrices(estimator.lmax)
        return replace(
            estimator,
            signal=estimator.signal / kept,
            noises=tuple(noise / kept for noise in estimator.noises),
            filters=tuple(matrices * kept for matrices in estimator.filters),
        )

    def response_doubt(self, ell_range: tuple[int, int]) -> float:
        """Return the fraction by which the power of an estimate may exceed that of `estimator`."""
        ell = np.arange(ell_range[0], ell_range[1] + 1)
        return float(abs(np.average(self.kept[:, ell].mean(axis=0), weights=ell) ** -2 - 1))
