"""Inverting a covariance, or saying why it cannot be."""

import numpy as np
from scipy import linalg

from cmblenslike.base.errors import InputError
from cmblenslike.theory.spectra import Array


def hartlap_factor(simulations: int, size: int) -> float:
    """Return (N - p - 2) / (N - 1), the factor that unbiases an inverse sample covariance.

    It is from Hartlap, Simon and Schneider (astro-ph/0608064).

    Parameters
    ----------
    simulations
        N, the number of samples. It must be above p + 2.
    size
        p, the number of rows of the matrix that is inverted.
    """
    if simulations <= size + 2:
        raise InputError(
            f"a covariance from {simulations} simulations cannot be inverted for {size} bins: "
            f"it needs more than {size + 2}"
        )
    return (simulations - size - 2) / (simulations - 1)


def precision_matrix(covariance: Array, name: str) -> Array:
    """Return the inverse of a covariance, from the Cholesky factor of its correlation matrix.

    Parameters
    ----------
    covariance
        Shape (n, n). Its rows may have any units.
    name
        What an error calls it.

    Raises
    ------
    InputError
        If it is not symmetric, or not positive definite by more than rounding.
    """
    variance = np.diag(covariance)
    if (variance <= 0).any():
        raise InputError(
            f"{name} is not positive definite: variance {np.argmin(variance)} is not positive"
        )
    # Blocks differ by thirty orders of magnitude, so the work is done on correlations.
    scale = np.outer(variance**-0.5, variance**-0.5)
    correlation = covariance * scale
    if np.abs(correlation - correlation.T).max() > 1e-5:
        raise InputError(f"{name} is not symmetric")
    factor, failed = linalg.lapack.dpotrf(correlation)
    if failed or np.diag(factor).min() < 1e-6:
        raise InputError(
            f"{name} is not positive definite: the lowest eigenvalue of its correlation matrix "
            f"is {linalg.eigvalsh(correlation)[0]:.3g}"
        )
    return np.asarray(linalg.cho_solve((factor, False), np.eye(len(factor))) * scale)
