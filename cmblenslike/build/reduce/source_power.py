"""The power of any source that has no likelihood, such as the rotation of polarization."""

import numpy as np

from cmblenslike.build.reconstruction import Reconstruction
from cmblenslike.build.reduce.measurements import Stack
from cmblenslike.build.reduce.n0 import (
    monte_carlo_n0,
    realization_dependent_n0,
    semi_analytic_changes,
)
from cmblenslike.theory.spectra import Array, binned

PAIRED_N0_VARIANCE = 9
"""The most that a realization-dependent N0 adds to the data's variance, in one sky's over N."""


class SourcePower:
    """Debiases the power of any sky, as the mean raw C_L of each bin's modes.

    With C_L the power of the estimate less its mean field, A_L the analytic normalization, w the
    sky's mean of the squared response pattern, and W the bins' windows,

        bandpowers = W (A_L^2 C_L / w - N0_L - B_L).

    B is what the simulations have beyond their N0, which is mostly lensing's bias.
    """

    def __init__(self, reconstruction: Reconstruction, simulations: Stack) -> None:
        self._reconstruction, self._simulations = reconstruction, simulations

    def _bandpowers(self, power: Array) -> Array:
        own, excess = self._reconstruction, power - self._simulations["power"].mean(axis=0)
        return binned((excess * own.power_normalization)[..., 0, :], own.windows)

    def of_data(self, data: Stack) -> Array:
        """Return the data's bandpowers, with their realization-dependent N0."""
        own = realization_dependent_n0(self._simulations) - monte_carlo_n0(self._simulations)
        return self._bandpowers(data["power"][0] - own)

    def of_skies(self, skies: Stack) -> Array:
        """Return those of other skies as (sky, bin), each with its semi-analytic N0."""
        mean = self._simulations["filtered"].mean(axis=0, dtype=float)
        changes = semi_analytic_changes(self._reconstruction.n0_slopes, skies["filtered"], mean)
        return np.asarray(self._bandpowers(skies["power"]) - changes[:, 0].sum(axis=-1))

    @property
    def errors(self) -> Array:
        """Those of the data's bandpowers, if there is no signal."""
        simulated = self.of_skies(self._simulations)
        inflation = 1 + PAIRED_N0_VARIANCE / len(simulated)
        return np.asarray(simulated.std(axis=0, ddof=1) * inflation**0.5)
