"""Comparing numbers that should be zero with the same numbers of the simulations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import special

from cmblenslike.dataset.null_tests import NullTest, Shift
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.spectra import Array

Test: TypeAlias = Callable[[int], tuple[NullTest, Array]]
"""Takes the number of a tested sky to its test, and to the p-value of each simulation."""

_SIMULATIONS_A_BIN = 3  # With fewer, the noise of the covariance takes most of a test's power.


@dataclass(frozen=True, eq=False)
class Statistic:
    """What one test measures on the skies that are tested, and then on each simulation."""

    name: str
    bins: Bins
    values: Array
    """As (sky, bin). Each column is close to Gaussian."""
    simulations: int
    """How many of the last rows are simulations."""
    shifts: tuple[str, Array] | None = None
    """A `Shift`'s quantity, and its value on each sky."""
    shift_scales: Array | None = None
    """What the scatter of each sky's shift is proportional to, if that is not the same for all."""
    monte_carlo: float = 1
    """The variance that N simulations add to a tested sky, in units of one sky's over N."""

    def __call__(self, sky: int) -> tuple[NullTest, Array]:
        """Return Hotelling's test of one tested sky, and the p-value of each simulation.

        For p bins and a covariance from N simulations, chi^2 (N - p) / (p (N - 1)) follows the F
        distribution with p and N - p degrees of freedom. A simulation is part of that covariance,
        so its chi^2 N / (N - 1)^2 follows the beta distribution with p / 2 and (N - p - 1) / 2.
        """
        count = self.simulations
        rows = [sky, *range(-count, 0)]
        bins, values = _merged(self.bins, self.values[rows], max(count // _SIMULATIONS_A_BIN, 1))
        values = values - values[1:].mean(axis=0)
        size, inflation = len(bins), 1 + self.monte_carlo / count
        covariance = np.atleast_2d(np.cov(values[1:], rowvar=False))
        own, *others = np.sum(values.T * np.linalg.solve(covariance, values.T), axis=0)
        chi_squared = float(own / inflation)
        ratio = chi_squared * (count - size) / (size * (count - 1))
        shift = None
        if self.shifts:
            quantity, shifts = self.shifts[0], self.shifts[1][rows]
            scales = np.ones(len(rows)) if self.shift_scales is None else self.shift_scales[rows]
            error = scales[0] * (shifts / scales)[1:].std(ddof=1) * np.sqrt(inflation)
            # A shift over its sampled scatter follows Student's t, which has long tails.
            error *= special.stdtrit(count - 1, special.ndtr(3)) / 3
            shift = Shift(quantity, float(shifts[0] - shifts[1:].mean()), float(error))
        test = NullTest(
            name=self.name,
            bins=bins,
            values=values[0],
            covariance=covariance * inflation,
            chi_squared=chi_squared,
            probability=float(special.fdtrc(size, count - size, ratio)),
            shift=shift,
        )
        fractions = np.minimum(np.array(others) * count / (count - 1) ** 2, 1)
        return test, special.betainc((count - size - 1) / 2, size / 2, 1 - fractions)


def _merged(bins: Bins, values: Array, most: int) -> tuple[Bins, Array]:
    """Scale each bin by its scatter, and add neighbours until there are at ``most`` so many."""
    # The tested sky counts in that scatter, or the simulations would seem to scatter less than it.
    scaled = values / values.std(axis=0)
    groups = np.array_split(np.arange(len(bins)), min(most, len(bins)))
    first, last = (np.array([group[end] for group in groups]) for end in (0, -1))
    return Bins(bins.ell_min[first], bins.ell_max[last]), np.add.reduceat(scaled, first, axis=1)
