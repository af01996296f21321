"""Least-squares polynomials whose terms are chosen by leave-one-out cross-validation."""

from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from cmblenslike.theory.spectra import Array

Powers = NDArray[np.int64]
"""One row a monomial, one column a variable."""

MAX_DEGREE = 6
_PATIENCE = 6
_LEAST_GAIN = 0.1
_COMPONENTS = 30


def all_powers(variables: int, degree: int) -> Powers:
    """Return every monomial up to ``degree``, lowest first."""
    factors = combinations_with_replacement(range(variables + 1), degree)
    return np.array([np.bincount(f, minlength=variables + 1)[1:] for f in factors])


def monomials(points: Array, powers: Powers) -> Array:
    """Evaluate the monomials at ``points``, whose last axis runs over the variables."""
    table = np.vander(points.ravel(), MAX_DEGREE + 1, increasing=True)
    table = table.reshape(*points.shape, MAX_DEGREE + 1)
    values: Array = table[..., np.arange(points.shape[-1]), powers].prod(axis=-1)
    return values


def choose_powers(points: Array, values: Array, weights: Array, *, most: int) -> Powers:
    """Grow a linear polynomial, by the most useful term at a time, while it predicts better.

    The candidates are the chosen terms times one more variable. Each is scored by the sum of
    squared leave-one-out residuals r_i / (1 - h_i), where h_i is the leverage of point i. An
    orthonormal basis of the chosen terms gives both without refitting. Terms are kept up to the
    last that lowered the best score by a tenth, and the search ends six terms after it.

    Parameters
    ----------
    points
        Shape (calls, variables).
    values
        Shape (calls, outputs). All outputs share the terms.
    weights
        Shape (calls,). They multiply the residuals.
    most
        The number of terms at which to stop. The constant and linear ones are always kept.

    Returns
    -------
    Powers
        Shape (terms, variables), starting with the constant and the linear terms.
    """
    variables = points.shape[1]
    chosen = [tuple(row) for row in all_powers(variables, 1)]
    basis, _ = np.linalg.qr(weights[:, None] * monomials(points, np.array(chosen)))
    residual = weights[:, None] * values
    residual = _leading_components(residual - basis @ (basis.T @ residual))
    best_error = _left_out_errors(basis, residual, np.zeros((len(points), 1)))[0]
    best_count = len(chosen)
    while len(chosen) < min(most, best_count + _PATIENCE):
        candidates = _next_terms(chosen)
        if not candidates:
            break
        columns = _orthonormal(weights[:, None] * monomials(points, np.array(candidates)), basis)
        errors = _left_out_errors(basis, residual, columns)
        best = int(np.argmin(errors))
        column = columns[:, best : best + 1]
        basis, residual = np.hstack([basis, column]), residual - column @ (column.T @ residual)
        chosen.append(candidates[best])
        if errors[best] < (1 - _LEAST_GAIN) * best_error:
            best_error, best_count = errors[best], len(chosen)
    return np.array(chosen[:best_count])


def fit_coefficients(points: Array, values: Array, weights: Array, powers: Powers) -> Array:
    """Return the weighted least-squares coefficients, one row a monomial."""
    design = weights[:, None] * monomials(points, powers)
    return np.linalg.pinv(design) @ (weights[:, None] * values)


def _leading_components(residual: Array) -> Array:
    """Compress the columns to their largest principal components, which speeds up the search."""
    if residual.shape[1] <= _COMPONENTS:
        return residual
    variances, vectors = np.linalg.eigh(residual @ residual.T)
    components: Array = (vectors * np.sqrt(variances.clip(0)))[:, -_COMPONENTS:]
    return components


def _next_terms(chosen: list[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """Return the unused terms that are one factor above a chosen one."""
    steps = np.eye(len(chosen[0]), dtype=int)
    raised = (np.array(chosen)[:, None] + steps).reshape(-1, len(steps))
    return sorted(set(map(tuple, raised[raised.sum(axis=1) <= MAX_DEGREE].tolist())) - set(chosen))


def _orthonormal(columns: Array, basis: Array) -> Array:
    """Return the unit part of each column outside ``basis``, or zero if it has none."""
    before = np.linalg.norm(columns, axis=0)
    for _ in range(2):  # Once loses orthogonality for nearly dependent columns.
        columns = columns - basis @ (basis.T @ columns)
    after = np.linalg.norm(columns, axis=0)
    return columns / np.where(after > 1e-9 * before, after, np.inf)


def _left_out_errors(basis: Array, residual: Array, columns: Array) -> Array:
    """Return the summed squares of leave-one-out residuals once each column joins the basis."""
    gains = columns.T @ residual
    squares = (
        np.sum(residual**2, axis=1)[:, None]
        - 2 * columns * (residual @ gains.T)
        + columns**2 * np.sum(gains**2, axis=1)
    )
    slack = 1 - np.sum(basis**2, axis=1)[:, None] - columns**2
    errors: Array = np.sum(squares.clip(0) / slack.clip(1e-6) ** 2, axis=0)
    return errors
