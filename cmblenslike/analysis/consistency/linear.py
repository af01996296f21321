"""Data and a model that is linear about the best fit, and the statistics of their residuals.

Every test of consistency is a chi^2 of some linear combinations of the residuals r, which have
the covariance S. So its distribution is known, and so is its correlation with any other test.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy import linalg, stats

from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset.bandpowers import Indices
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.spectra import Array

LEAST_SHARE = 0.01
"""A combination is not tested if the fit leaves it less than this share of its variance."""
_DEGENERATE = 1e-9  # The weight, beside that of the whole fit, of what is not constrained.


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of a `LinearModel` that are tested together."""

    name: str
    kind: Literal["cmb", "lensing", "bao", "prior", "other", "expectation"]
    """``other`` is fitted but not tested, such as a likelihood whose data are not known. An
    ``expectation`` is tested but not fitted."""
    rows: Indices
    experiment: str = ""
    spectrum: str = ""
    bins: Bins | None = None


@dataclass(frozen=True, eq=False)
class Statistic:
    """chi^2 = |``matrix`` r + ``offset``|^2, whose terms have the variances ``weights``."""

    matrix: Array
    weights: Array
    unit: float | None = None
    """If it is one number over its error, that error."""
    offset: float = 0.0

    @property
    def distribution(self) -> stats.rv_continuous:
        """The shifted and scaled chi^2 with the first three moments of the weighted sum.

        It is exact if all weights are one (Buckley and Eagleson's approximation).
        """
        first, second, third = (np.sum(self.weights**power) for power in (1, 2, 3))
        return stats.chi2(second**3 / third**2, first - second**2 / third, third / second)


@dataclass(frozen=True, eq=False, kw_only=True)
class LinearModel:
    """n data, priors among them, and their prediction to first order in p parameters."""

    parameters: Mapping[str, float]
    """The point about which the model is expanded."""
    blocks: Sequence[Block]
    predicted: Array
    """Shape (n,)."""
    residuals: Array
    """r, the data less `predicted`."""
    covariance: Array
    """S, of shape (n, n)."""
    slopes: Array
    """J, the derivative of `predicted`, of shape (n, p)."""

    def rows(self, *kinds: str, experiment: str | None = None) -> Indices:
        """Return the rows of the blocks of these kinds, of one ``experiment`` or of all."""
        chosen = (b for b in self.blocks if b.kind in kinds and experiment in (None, b.experiment))
        return np.concatenate([np.zeros(0, np.intp), *(block.rows for block in chosen)])

    def independent(self) -> Self:
        """Return the model with no covariance between experiments, or between CMB and lensing."""
        covariance = np.zeros_like(self.covariance)
        for kind, experiment in {(block.kind, block.experiment) for block in self.blocks}:
            own = np.ix_(*[self.rows(kind, experiment=experiment)] * 2)
            covariance[own] = self.covariance[own]
        return replace(self, covariance=covariance)

    @cached_property
    def fitted(self) -> Indices:
        """The rows that the best fit goes by."""
        return self.rows("cmb", "lensing", "bao", "prior", "other")

    @cached_property
    def precision(self) -> Array:
        """The inverse of `covariance`."""
        return precision_matrix(self.covariance, "the covariance")

    @cached_property
    def _axes(self) -> Array:
        """The independent steps of one sigma in the parameters, as columns."""
        slopes = self.slopes[self.fitted]
        fisher = slopes.T @ self.precision[np.ix_(self.fitted, self.fitted)] @ slopes
        scales = np.sqrt(np.where(np.diag(fisher) > 0, np.diag(fisher), np.inf))
        weights, axes = np.linalg.eigh(fisher / np.outer(scales, scales))
        kept = weights > _DEGENERATE
        return np.asarray(axes[:, kept] / np.sqrt(weights[kept]) / scales[:, None])

    def fit(self, rows: Indices) -> tuple[Array, Array]:
        """Return G = (J^T S^-1 J)^-1 J^T S^-1 for some rows, and the parameters' covariance.

        G r is how far those rows move the parameters. Its shape is (p, n). What they leave
        unconstrained does not move, and gets a huge variance.
        """
        slopes, own = self.slopes[rows] @ self._axes, np.ix_(rows, rows)
        weighted = slopes.T @ precision_matrix(self.covariance[own], "the covariance")
        inverse = np.linalg.inv(weighted @ slopes + _DEGENERATE * np.eye(len(weighted)))
        estimator = np.zeros(self.slopes.T.shape)
        estimator[:, rows] = self._axes @ inverse @ weighted
        return estimator, self._axes @ inverse @ self._axes.T

    @cached_property
    def left_over(self) -> Array:
        """The matrix 1 - J G, which gives the residuals at the best fit."""
        return np.eye(len(self.residuals)) - self.slopes @ self.fit(self.fitted)[0]

    def variance(self, matrix: Array) -> Array:
        """Return the covariance of ``matrix`` r."""
        return matrix @ self.covariance @ matrix.T

    def goodness(self, combinations: Array) -> Statistic | None:
        """Return the plain chi^2 of these combinations of the residuals at the best fit.

        The fit has taken away some of their variance, so their weights are below one.
        """
        root = np.linalg.cholesky(self.variance(combinations))
        matrix = linalg.solve_triangular(root, combinations, lower=True) @ self.left_over
        weights = linalg.eigvalsh(self.variance(matrix))
        return Statistic(matrix, weights) if weights.max() > LEAST_SHARE else None

    def standardized(self, matrix: Array, before_fit: Array) -> Statistic | None:
        """Return the chi^2 of ``matrix`` r under its own covariance.

        Directions that keep too little of the covariance ``before_fit`` are left out.
        """
        shares, axes = linalg.eigh(self.variance(matrix), before_fit)
        kept = shares > LEAST_SHARE
        whitened = (axes[:, kept] / np.sqrt(shares[kept])).T @ matrix
        return Statistic(whitened, np.ones(len(whitened))) if kept.any() else None

    def number(self, weights: Array, offset: float = 0.0) -> Statistic:
        """Return the test of whether ``weights`` r + ``offset`` is zero."""
        error = float(np.sqrt(self.variance(weights)))
        return Statistic(weights[None] / error, np.ones(1), error, offset / error)


def chance_of_worst(
    model: LinearModel, statistics: Iterable[Statistic], lowest: float, draws: int = 10_000
) -> float:
    """Return the chance that consistent data give any of these tests a PTE as low as ``lowest``.

    It is the share of seeded Gaussian draws of the residuals that do. If that share is too small
    to count, it is the number of tests times the PTE, which no correlation can exceed.
    """
    tests, root = list(statistics), np.linalg.cholesky(model.covariance)
    if (bound := len(tests) * lowest) < 30 / draws:
        return bound
    skies = np.random.default_rng(0).standard_normal((len(root), draws), dtype=np.float32)
    is_as_bad = np.zeros(draws, bool)
    for test in tests:
        terms = (test.matrix @ root).astype(np.float32) @ skies
        is_as_bad |= np.einsum("ij,ij->j", terms, terms) >= test.distribution.isf(lowest)
    return float(np.clip(is_as_bad.mean(), lowest, bound))
