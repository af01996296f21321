"""Results for tau_NL that need no chain (Marzouk et al. Sec. II D)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from cmblenslike.dataset.bandpowers import TauNLSpectrum
from cmblenslike.dataset.null_tests import NullTest
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.spectra import Array

_LEAST_STEP = 1.1  # From the first L of one bin of the shape's test to that of the next.
_MOST_CORRELATION = 0.3  # Between the first L of two such bins.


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


def credible_interval(spectrum: TauNLSpectrum, probability: float = 0.95) -> tuple[float, float]:
    """Return the shortest interval of tau_NL that holds ``probability``, for a flat prior from 0.

    Unless the data exclude zero, that is from 0 to the upper limit.
    """
    likelihood = TauNLLikelihood(spectrum)
    grid, density = likelihood.posterior()
    order = np.argsort(-density)
    mass = np.cumsum((density * np.gradient(grid))[order])
    inside = grid[order[: np.searchsorted(mass, probability * mass[-1]) + 1]]
    if inside.min() == 0:
        return 0.0, likelihood.upper_limit(probability)
    return float(inside.min()), float(inside.max())


def shape_test(spectrum: TauNLSpectrum, name: str = "shape of tau_nl") -> NullTest | None:
    """Test whether any scale-invariant tau_NL fits a spectrum. The result does not tell which.

    The ratio x = (estimate + noise) / (tau_NL + noise) has the same covariance S at any true
    tau_NL, and is a scaled chi^2. Its cube root is nearly Gaussian (Wilson and Hilferty), so the
    residuals are 3 (x^(1/3) - 1) + S_LL / 3. Their chi^2 is taken at its least, which costs one
    degree of freedom. For that to hold near zero too, tau_NL may be negative here.

    The spectrum between two estimators is no chi^2, and x is often negative. It has no lensing
    bias of its own. So in any spectrum without one, a low x counts only as x - 1, which makes the
    p-value somewhat too high for either kind.

    Returns
    -------
    NullTest or None
        None if the spectrum has fewer than two independent bins.
    """
    spectrum = spectrum.take(np.argsort(spectrum.ells))
    covariance, noise = spectrum.relative_covariance(), spectrum.noise + spectrum.lensing_bias
    bins = _independent_bins(spectrum.ells, covariance)
    if len(bins) < 2:
        return None
    weights = bins.members[:, spectrum.ells] / np.diag(covariance)
    weights /= weights.sum(axis=1, keepdims=True)
    covariance = weights @ covariance @ weights.T
    tau_nl = noise.min() * np.expm1(np.linspace(-4, 20, 2401))[:, None]
    ratios = ((spectrum.estimates + noise) / (tau_nl + noise)) @ weights.T
    residuals = 3 * (np.cbrt(ratios) - 1) + np.diag(covariance) / 3
    if not spectrum.lensing_bias.any():
        residuals = np.where(ratios < 1, ratios - 1, 3 * (np.cbrt(ratios) - 1))
    chi_squared = np.sum(residuals @ np.linalg.inv(covariance) * residuals, axis=1)
    best = chi_squared.argmin()
    return NullTest(
        name=name,
        bins=bins,
        values=residuals[best],
        covariance=covariance,
        chi_squared=float(chi_squared[best]),
        probability=float(special.chdtrc(len(bins) - 1, chi_squared[best])),
    )


def _independent_bins(ells: NDArray[np.int64], covariance: Array) -> Bins:
    """Keep the lowest L apart, as far as the mask does."""
    errors, firsts = np.sqrt(np.diag(covariance)), [0]
    correlation = covariance / np.outer(errors, errors)
    for index, ell in enumerate(ells):
        last = firsts[-1]
        if ell > _LEAST_STEP * ells[last] and correlation[last, index] < _MOST_CORRELATION:
            firsts.append(index)
    return Bins.from_edges([*ells[firsts].tolist(), int(ells[-1]) + 1])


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
