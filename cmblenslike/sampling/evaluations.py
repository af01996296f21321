"""A run's posterior at many points, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from cobaya.collection import SampleCollection
from cobaya.model import LogPosterior

from cmblenslike.theory.spectra import Array


@dataclass(frozen=True, eq=False)
class Evaluations:
    """What cobaya gives at some points. Each array has a row a point, and cobaya's own order."""

    points: Array
    """The sampled parameters."""
    logpriors: Array
    """That of the parameters' own priors, and then that of each external prior."""
    loglikes: Array
    derived: Array

    @classmethod
    def ruled_out(cls, points: Array, model: Any) -> Self:
        """Return rows for ``points`` whose posterior is zero until they are filled in."""
        derived = model.parameterization.derived_params()
        return cls(
            np.array(points, float).reshape(-1, model.prior.d()),
            np.full((len(points), len(model.prior)), -np.inf),
            np.full((len(points), len(model.likelihood)), -np.inf),
            np.full((len(points), len(derived)), np.nan),
        )

    @classmethod
    def from_results(cls, points: Array, results: Sequence[Any], model: Any) -> Self:
        """Gather the ``LogPosterior`` that a cobaya model gave at each point."""
        rows = cls.ruled_out(points, model)
        for row, result in enumerate(results):
            if result.logpost > -np.inf:
                rows.logpriors[row], rows.loglikes[row] = result.logpriors, result.loglikes
                rows.derived[row] = result.derived
        return rows

    @classmethod
    def from_chain(cls, table: Any, model: Any) -> Self:
        """Read a pandas table that has the columns of a chain of ``model``."""
        names = SampleCollection(model)
        groups = names.minuslogprior_names, names.chi2_names, names.derived_params
        priors, chi2, derived = (table[group].to_numpy(float, copy=True) for group in groups)
        return cls(table[names.sampled_params].to_numpy(float), -priors, -chi2 / 2, derived)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Put the rows of ``parts`` end to end."""
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))

    def __setitem__(self, rows: Any, other: Self) -> None:
        for name, array in vars(self).items():
            array[rows] = getattr(other, name)

    @property
    def chi2(self) -> Array:
        """-2 ln of the likelihoods."""
        return np.asarray(-2 * self.loglikes.sum(axis=1))

    @property
    def logpost(self) -> Array:
        """ln of the likelihoods times the priors. NaN counts as ruled out."""
        return np.asarray(np.fmax(self.logpriors.sum(axis=1) - self.chi2 / 2, -np.inf))

    def add_to(self, collection: Any, weights: Array) -> None:
        """Append the rows to one of cobaya's ``SampleCollection``."""
        parts = (array.tolist() for array in (weights, *vars(self).values()))
        for weight, point, logpriors, loglikes, derived in zip(*parts, strict=True):
            result = LogPosterior(logpriors=logpriors, loglikes=loglikes, derived=derived)
            collection.add(point, logpost=result, weight=weight)

    def table(self, model: Any) -> Any:
        """Return the rows as a pandas table with the columns of a chain of ``model``."""
        collection = SampleCollection(model)
        self.add_to(collection, np.ones(len(self)))
        return rows_of(collection)


def rows_of(collection: Any) -> Any:
    """Return a pandas table of the rows that a ``SampleCollection`` holds."""
    return pd.DataFrame(collection.data.iloc[: len(collection)], dtype=float)
