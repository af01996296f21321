"""One reconstruction's spectra on the skies that are tested, and then on the simulations.

Both kinds of sky go through the same steps, so that under the null hypothesis nothing sets them
apart. Two reconstructions can share nearly all their scatter, and a small difference in method
would then be a large one in their difference.
"""

from functools import cached_property

import numpy as np

from cmblenslike.build.reduce.lensing import LensingBandpowers
from cmblenslike.build.reduce.reconstructed import Reconstructed
from cmblenslike.theory.spectra import Array, binned


class Measured:
    """The records of the data or, if there is a ``group``, of those held-out skies."""

    def __init__(self, records: Reconstructed, group: int | None) -> None:
        self.records, self.reconstruction, self.group = records, records.reconstruction, group
        self.tested = records.tested(group)
        """The records of the skies that are tested."""
        self.simulations = len(records.simulations["power"])
        """The number of simulations."""

    @property
    def power(self) -> Array:
        """The normalized power of the gradient or scalar, biases and all, as (sky, L)."""
        rows = np.concatenate([self.tested["power"][:, 0], self.records.simulations["power"][:, 0]])
        return np.asarray(rows * self.reconstruction.power_normalization[0])

    @property
    def lensing(self) -> LensingBandpowers:
        """The steps of its lensing bandpowers."""
        assert self.records.lensing is not None
        return self.records.lensing

    @cached_property
    def bandpowers(self) -> Array:
        """Those of lensing, as (sky, gradient or curl, bin)."""
        tested = self.lensing.by_own_spectra(self.tested, self.records.form(self.group))
        return np.concatenate([tested, self.lensing.by_own_spectra(self.records.simulations)])

    @cached_property
    def amplitude_weights(self) -> Array:
        """What turns gradient bandpowers into an amplitude, by their Gaussian variances."""
        model = self.lensing.model
        signal = binned(model.fiducial.lensed["pp"], model.windows)
        total = signal + binned(self.lensing.map_noise[0], model.windows)
        weights = signal * ((model.bins.ell_max + 1) ** 2 - model.bins.ell_min**2) / total**2
        return np.asarray(weights / (weights @ signal))

    @property
    def amplitudes(self) -> Array:
        """Each sky's amplitude of lensing."""
        return self._amplitude(self.bandpowers[:, 0])

    def _amplitude(self, gradients: Array) -> Array:
        """Allow for N1, which grows with the amplitude but was subtracted at the fiducial one."""
        weights = self.amplitude_weights
        return np.asarray(1 + (gradients @ weights - 1) / (1 + self._n1[0] @ weights))

    def own_amplitude(self) -> tuple[float, float]:
        """Return the data's amplitude with the N0 of the settings, and its error."""
        lensing, weights = self.lensing, self.amplitude_weights
        simulated = lensing.of_skies(self.records.simulations)[:, 0]
        errors = simulated.std(axis=0, ddof=1) * weights / (1 + self._n1[0] @ weights)
        variance = self._amplitude(simulated).var(ddof=1)
        variance += errors @ lensing.monte_carlo_fraction @ errors
        amplitude = self._amplitude(lensing.of_data(self.records.data)[0])
        return float(amplitude), float(np.sqrt(variance))

    @cached_property
    def _n1(self) -> Array:
        lensing = self.lensing
        return np.asarray(binned(lensing.n1, lensing.model.windows) / lensing.normalization)

    def excess_n1(self, amplitudes: Array) -> Array:
        """Return the N1 that skies with these ``amplitudes`` still hold in their `bandpowers`."""
        return np.asarray((amplitudes - 1)[:, None, None] * self._n1)
