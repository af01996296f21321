"""The covariance of a build's Gaussian blocks: analytic, simulated or mixed, and its check."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from cmblenslike.analysis.amplitudes import every_estimator
from cmblenslike.base.errors import InputError
from cmblenslike.build.reduce.sample_size import TOLERATED_ERROR
from cmblenslike.build.reduce.shrinkage import (
    shrunk_amplitudes,
    shrunk_conditional,
    shrunk_covariance,
)
from cmblenslike.dataset import DataSet
from cmblenslike.theory.spectra import Array
from cmblenslike.theory.terms import split_term

_MOST_ROUNDS = 10
_FOLDS = 8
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


def with_covariance(kind: str, analytic: DataSet, samples: Array) -> DataSet:
    """Give a data set that holds the analytic terms the covariance of this ``kind``.

    ``samples`` has a row for each simulation, laid out as ``analytic.values``.
    """
    if kind == "analytic":
        return analytic
    if kind == "simulations":
        sampled = np.atleast_2d(np.cov(samples, rowvar=False))
        terms = {"simulations": split_term(sampled, analytic.slices)}
        return replace(analytic, terms=terms, sample_sizes={"simulations": len(samples)})
    return _mixed(analytic, samples)


def held_out_check(kind: str, analytic: DataSet, samples: Array) -> AmplitudeCheck:
    """Test `with_covariance` on each eighth of the ``samples``, having made it of the others."""
    if kind == "analytic":
        return AmplitudeCheck.of(analytic, samples)
    deviations, squares = samples - samples.mean(axis=0), defaultdict[str, float](float)
    for fold in np.array_split(np.arange(len(samples)), _FOLDS):
        dataset = with_covariance(kind, analytic, np.delete(samples, fold, axis=0))
        for name, fit in every_estimator(dataset).items():
            squares[name] += float(np.sum((deviations[fold] @ fit.weights / fit.error) ** 2))
    ratios = {name: (total / (len(samples) - 1)) ** 0.5 for name, total in squares.items()}
    return AmplitudeCheck(ratios, len(samples))


def _mixed(analytic: DataSet, samples: Array) -> DataSet:
    """Add what the simulations show the analytic terms to lack, as one more term."""
    model = analytic.covariance()

    def with_total(total: Array) -> DataSet:
        excess = split_term((total + total.T) / 2 - model, analytic.slices)
        return replace(analytic, terms={**analytic.terms, "simulations_excess": excess})

    ells = [block.bins.centres for block in analytic.blocks.values()]
    if "pp" in analytic.blocks and len(ells) > 1:
        cmb = slice(analytic.slices["pp"].start)
        given = shrunk_covariance(model[cmb, cmb], samples[:, cmb], ells[:-1])
        total = shrunk_conditional(model, samples, given, ells[-1])
    else:
        total = shrunk_covariance(model, samples, ells)
    # The stretch also moves each amplitude's weights, so a model that is far off needs more rounds.
    for _ in range(_MOST_ROUNDS):
        weights = np.array([fit.weights for fit in every_estimator(with_total(total)).values()])
        total = shrunk_amplitudes(total, samples, weights)
        if not AmplitudeCheck.of(with_total(total), samples).failures:
            break
    return with_total(total)
