"""Response and Gaussian noise of a quadratic estimator on the full sky, and their derivatives.

Derivatives are taken of bandpowers: ``windows`` has a row for each, over L = 0..Lmax. Rows of
the identity give single multipoles.
"""

import numpy as np

from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.sources import Source
from cmblenslike.theory.spectra import Array, Matrices, gradient_by_spectrum


def response(
    estimator: QuadraticEstimator, lmax: int, *, to: Source | None = None, curl: bool = False
) -> Array:
    """Return R_L, the mean unnormalized estimate per unit of source, for L = 0..lmax.

    It is 1/A_L of Schmittfull et al. Eq. 10, and Marzouk et al. Eq. 2.21. It is zero where
    nothing can be reconstructed: beyond twice the last CMB multipole, and at the lowest L of a
    source with spin. With ``to``, it is the mean estimate per unit of that other source.
    """
    kernel = estimator.response_kernel(lmax, to=to, curl=curl)
    first, second = estimator.leg_maps
    result = kernel(estimator.filters[first], estimator.filters[second]) / 2
    lowest = estimator.source.spin + 1 if curl else estimator.source.spin
    result[:lowest] = 0
    result[2 * estimator.lmax + 1 :] = 0
    return result


def normalization(estimator: QuadraticEstimator, lmax: int, *, curl: bool = False) -> Array:
    """Return A_L = 1/R_L, and zero where the response is."""
    values = response(estimator, lmax, curl=curl)
    return np.divide(1, values, out=np.zeros(lmax + 1), where=values > 0)


def n0_bias(estimator: QuadraticEstimator, lmax: int, *, curl: bool = False) -> Array:
    """Return N0_L, the Gaussian power of the normalized estimate (Schmittfull et al. Eq. 16)."""
    amplitude = normalization(estimator, lmax, curl=curl)
    if estimator.is_optimal:
        return amplitude
    kernel = estimator.noise_kernel(lmax, curl=curl)
    a, b = estimator.leg_maps
    straight = kernel(estimator.filtered(a, a), estimator.filtered(b, b))
    crossed = straight if a == b else kernel(estimator.filtered(a, b), estimator.filtered(b, a))
    return amplitude**2 * (straight + crossed) / 4


def n0_filtered_gradient(
    estimator: QuadraticEstimator, windows: Array, *, curl: bool = False
) -> dict[tuple[int, int], Matrices]:
    """Return the derivative of binned N0 by the filtered cross-spectra of each pair of maps.

    Weights and normalization stay fixed. Each entry has shape (bandpower, l, 3, 3).
    """
    lmax = windows.shape[1] - 1
    kernel = estimator.noise_kernel(lmax, curl=curl)
    scaled = windows * normalization(estimator, lmax, curl=curl) ** 2 / 4
    a, b = estimator.leg_maps
    if a == b:
        return {(a, a): 4 * kernel.matrix_gradient(scaled, estimator.filtered(a, a))}
    partners = {(a, a): (b, b), (b, b): (a, a), (a, b): (b, a), (b, a): (a, b)}
    return {
        maps: kernel.matrix_gradient(scaled, estimator.filtered(*partner))
        for maps, partner in partners.items()
    }


def n0_derivatives(estimator: QuadraticEstimator, windows: Array) -> dict[str, Array]:
    """Return d(binned N0)/dC_l for TT, TE, EE and BB (Schmittfull et al. Eq. 31).

    This is the paper's d(2 N0-hat)/dC_l-hat: summed against the observed spectra it gives 2 N0.
    Across two splits, the change is one that both maps share.
    """
    filters = estimator.filters
    parts = n0_filtered_gradient(estimator, windows)
    return gradient_by_spectrum(
        np.sum([filters[a] @ part @ filters[b] for (a, b), part in parts.items()], axis=0)
    )


def response_derivatives(estimator: QuadraticEstimator, windows: Array) -> dict[str, Array]:
    """Return d(windows @ ln R_L)/dC_l for the true sky's TT, TE, EE and BB, at fixed weights."""
    lmax = windows.shape[1] - 1
    kernel = estimator.response_kernel(lmax)
    scaled = windows * normalization(estimator, lmax) / 2
    first, second = (estimator.filters[index] for index in estimator.leg_maps)
    return gradient_by_spectrum(kernel.spectra_gradient(scaled, first, second))
