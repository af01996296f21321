"""Results for tau_NL that need no chain (Marzouk et al. Sec. II D)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cmblenslike.dataset.bandpowers import TauNLSpectrum
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.spectra import Array


@dataclass(frozen=True)
class TauNLResult:
    """tau_NL from a range of multipoles."""

    estimate: float
    """The weighted estimate of Eq. 2.32."""
    error: float
    """Its standard deviation on skies without modulation."""
    upper_limit: float
    """The 95% limit, for a flat prior from zero."""


def estimator_weights(ells: NDArray[np.int64]) -> Array:
    """Return the weight of each tau_NL(L) in Eq. 2.32: (2L+1) / [L(L+1)]^2, with a sum of one."""
    weights = (2 * ells + 1) / (ells * (ells + 1.0)) ** 2
    return np.asarray(weights / weights.sum())


def weighted_estimate(spectrum: TauNLSpectrum) -> tuple[float, float]:
    """Return the estimate of Eq. 2.32, and its error on skies without modulation."""
    weights = estimator_weights(spectrum.ells)
    error = np.sqrt(weights @ spectrum.covariance @ weights)
    return float(weights @ spectrum.estimates), float(error)


def forecast_error(
    estimator: QuadraticEstimator,
    zeta: Array,
    *,
    ell_range: tuple[int, int] = (1, 10),
    sky_fraction: float = 1.0,
    simulations: int = 1000,
) -> tuple[float, float]:
    """Return the error on tau_NL from N0 alone, and how well simulations can measure it.

    With w_L the weights of Eq. 2.32, the estimate's variance on skies without modulation is

        sum over L of 2 (w_L N0_L / C_L^zeta*)^2 / [(2L+1) sky_fraction].

    This is Fig. 10, with the moments of the chi^2 distribution in place of draws from it.

    Parameters
    ----------
    estimator
        An estimator of ``MODULATION``.
    zeta
        Raw C_L^zeta* from L = 0, such as ``Fiducial.zeta``.
    ell_range
        The first and the last L, both included.
    sky_fraction
        The share of each L's modes that is seen.
    simulations
        The number of skies from which the error would be measured.

    Returns
    -------
    error :
        The standard deviation of the estimate of tau_NL.
    scatter :
        The standard deviation of that error between sets of ``simulations``.
    """
    if estimator.is_cross_only:
        raise ValueError(
            "tau_NL is estimated from one map or across two: coadd the splits into two"
        )
    ells = np.arange(ell_range[0], ell_range[1] + 1)
    noise = estimator_weights(ells) * n0_bias(estimator, ell_range[1])[ells] / zeta[ells]
    modes = (2 * ells + 1) * sky_fraction
    # The mean of n squared unit normals has the cumulants 2 / n and, fourth, 48 / n^3.
    variance, fourth_cumulant = np.sum(2 * noise**2 / modes), np.sum(48 * noise**4 / modes**3)
    relative_scatter = np.sqrt((2 + fourth_cumulant / variance**2) / simulations) / 2
    return float(np.sqrt(variance)), float(np.sqrt(variance) * relative_scatter)


def tau_nl_result(spectrum: TauNLSpectrum) -> TauNLResult:
    """Return the estimate of tau_NL, its error and its upper limit.

    The estimate is Eq. 2.32, the mean of C_L^f / C_L^zeta* with weights (2L+1) / [L(L+1)]^2. The
    limit is that of the likelihood that chains use.

    Parameters
    ----------
    spectrum
        A data set's ``tau_nl``. All its L are used, so cut the data set first to choose them.
    """
    return TauNLResult(*weighted_estimate(spectrum), TauNLLikelihood(spectrum).upper_limit())
