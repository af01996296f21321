"""Comparing the errors of a build's amplitudes with their scatter in its simulations."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from cmblenslike.analysis.amplitudes import every_estimator
from cmblenslike.base.errors import InputError
from cmblenslike.build.reduce.sample_size import TOLERATED_ERROR
from cmblenslike.dataset import DataSet
from cmblenslike.theory.spectra import Array

_FALSE_ALARMS = 1e-4


@dataclass(frozen=True)
class AmplitudeCheck:
    """Each amplitude's scatter over its quoted error, and the number of simulations behind it."""

    ratios: dict[str, float]
    simulations: int

    @classmethod
    def of(cls, dataset: DataSet, samples: Array) -> "AmplitudeCheck":
        """Test ``dataset``'s covariance on ``samples``, which have a row for each simulation."""
        estimators = every_estimator(dataset).items()
        ratios = {name: float(np.std(fit(samples), ddof=1) / fit.error) for name, fit in estimators}
        return cls(ratios, len(samples))

    @property
    def failures(self) -> list[str]:
        """The amplitudes whose error is wrong, by too much and beyond doubt."""
        chance = stats.chi2(self.simulations - 1, scale=1 / (self.simulations - 1))
        lowest, highest = np.sqrt(chance.interval(1 - _FALSE_ALARMS))
        lowest, highest = min(lowest, 1 - TOLERATED_ERROR), max(highest, 1 + TOLERATED_ERROR)
        return [name for name, ratio in self.ratios.items() if not lowest <= ratio <= highest]

    def require_passed(self, kind: str) -> None:
        """Refuse a covariance of this ``kind`` if an amplitude fails."""
        if failures := self.failures:
            remedy = "Raise simulations.count" if kind == "mixed" else "Choose `mixed`"
            raise InputError(
                f"covariance: in the simulations, the amplitude of {failures[0]} scatters "
                f"{self.ratios[failures[0]]:.2f} times its {kind} error. {remedy} and run again: "
                "the finished simulations are kept"
            )

    def __str__(self) -> str:
        ratios = ", ".join(f"{name} {ratio:.2f}" for name, ratio in self.ratios.items())
        error = (2 * (self.simulations - 1)) ** -0.5
        return f"Held-out scatter of each amplitude over its error (+- {error:.2f}): {ratios}"
