"""Response and Gaussian noise of a quadratic estimator on the full sky, and their derivatives.

Derivatives are taken of bandpowers: ``windows`` has a row for each, over L = 0..Lmax. Rows of
the identity give single multipoles.
"""

from collections.abc import Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.kernel import Kernel
from cmblenslike.theory.sources import Source
from cmblenslike.theory.spectra import Array, Matrices, Spectra, gradient_by_spectrum, to_matrices
from cmblenslike.theory.splits import MapPair

_REMEMBERED: WeakKeyDictionary[QuadraticEstimator, dict[object, Array]] = WeakKeyDictionary()


def remembered(
    function: Callable[..., Array], estimator: QuadraticEstimator, lmax: int, **options: bool
) -> Array:
    """Return a spectrum of an estimator, computed once, though every pair of experiments asks."""
    known, key = _REMEMBERED.setdefault(estimator, {}), (function, lmax, *options.items())
    if key not in known:
        known[key] = function(estimator, lmax, **options)
    return known[key].copy()


def response(
    estimator: QuadraticEstimator, lmax: int, *, to: Source | None = None, curl: bool = False
) -> Array:
    """Return R_L, the mean unnormalized estimate per unit of source.

    It is 1/A_L of Schmittfull et al. Eq. 10, and Marzouk et al. Eq. 2.21. For temperature, with
    the weights g and the sky's response f,

        R_L = 1/(2L+1) sum over l1, l2 of g(l1, L, l2) f(l1, L, l2).

    Parameters
    ----------
    estimator
        The estimator.
    lmax
        The last L.
    to
        Another source. The result is then the mean estimate per unit of that one.
    curl
        Whether to take the curl mode of a source with spin instead of the gradient.

    Returns
    -------
    response :
        R_L for L = 0..lmax. It is zero where nothing can be reconstructed: beyond twice the last
        CMB multipole, and below L = spin, or spin + 1 for a curl.
    """
    kernel = estimator.response_kernel(lmax, to=to, curl=curl)
    first, second = estimator.leg_maps
    result = kernel(estimator.filters[first], estimator.filters[second]) / 2
    lowest = estimator.source.spin + 1 if curl else estimator.source.spin
    result[:lowest] = 0
    result[2 * estimator.lmax + 1 :] = 0
    return result


def normalization(estimator: QuadraticEstimator, lmax: int, *, curl: bool = False) -> Array:
    """Return A_L = 1/R_L, which makes the estimate unbiased (Schmittfull et al. Eq. 10).

    Parameters
    ----------
    estimator
        The estimator.
    lmax
        The last L.
    curl
        Whether to take the curl mode of a source with spin instead of the gradient.

    Returns
    -------
    normalization :
        A_L for L = 0..lmax, and zero where the response is not positive.
    """
    values = remembered(response, estimator, lmax, curl=curl)
    return np.divide(1, values, out=np.zeros(lmax + 1), where=values > 0)


def n0_bias(estimator: QuadraticEstimator, lmax: int, *, curl: bool = False) -> Array:
    """Return N0_L, the Gaussian power of the normalized estimate (Schmittfull et al. Eq. 16).

    For the temperature of one map, with the weights g and C the spectrum with its noise,

        N0_L = 2 A_L^2 / (2L+1) sum over l1, l2 of g(l1, L, l2)^2 C_l1 C_l2.

    For optimal weights this equals A_L. For a cross-only estimator, C is the sky's spectrum alone,
    and `cmblenslike.theory.cross_only.SplitNoise` gives the noise that is left in its scatter.

    Parameters
    ----------
    estimator
        The estimator.
    lmax
        The last L.
    curl
        Whether to take the curl mode of a source with spin instead of the gradient.

    Returns
    -------
    n0 :
        A raw spectrum of the source for L = 0..lmax, such as C_L^phiphi. It is zero, not infinite,
        where nothing can be reconstructed.
    """
    amplitude = normalization(estimator, lmax, curl=curl)
    if estimator.is_optimal:
        return amplitude
    kernel = estimator.noise_kernel(lmax, curl=curl)
    (a, b), (c, d) = estimator.sides
    straight = crossed = kernel(estimator.filtered(a, c), estimator.filtered(b, d))
    if a != b:
        crossed = kernel(estimator.filtered(a, d), estimator.filtered(b, c))
    return amplitude**2 * (straight + crossed) / 4


def shared_n0(
    first: QuadraticEstimator, second: QuadraticEstimator, lmax: int, *, sky: Spectra | None = None
) -> Array:
    """Return the Gaussian cross-power of two normalized estimates of one sky.

    Their maps have independent noise, so it comes from the CMB modes that both use. For the
    temperature, with each one's weights g and normalization A, and the lensed spectrum C,

        N0_L = 2 A_L A'_L / (2L+1) sum over l1, l2 of g(l1, L, l2) g'(l1, L, l2) C_l1 C_l2.

    Parameters
    ----------
    first, second
        Estimators of one source, for one fiducial sky.
    lmax
        The last L.
    sky
        The cross-spectra of their maps, if either is delensed.

    Returns
    -------
    n0 :
        A raw spectrum of the source for L = 0..lmax.
    """
    end = min(first.lmax, second.lmax) + 1
    one, other = (
        [replace(part, spectra=part.spectra[:end]) for part in estimator.weighting(lmax)]
        for estimator in (first, second)
    )
    kernel = Kernel(one, other, lmax)
    signal = to_matrices(sky, end - 1) if sky else first.signal[:end]

    def filtered(ours: int, theirs: int) -> Matrices:
        return first.filters[ours][:end] @ signal @ second.filters[theirs][:end]

    (a, b), (c, d) = first.leg_maps, second.leg_maps
    # The legs can be paired in two ways, which differ only if both estimators have splits.
    pairings = [(c, d)] if a == b or c == d else [(c, d), (d, c)]
    power = np.mean([kernel(filtered(a, i), filtered(b, j)) for i, j in pairings], axis=0)
    return np.asarray(normalization(first, lmax) * normalization(second, lmax) * power / 2)


def n0_filtered_gradient(
    estimator: QuadraticEstimator, windows: Array, *, curl: bool = False
) -> dict[MapPair, Matrices]:
    """Return the derivative of binned N0 by the filtered cross-spectra of each pair of maps.

    Weights and normalization stay fixed. Each entry has shape (bandpower, l, 3, 3). A cross-only
    estimator has the one entry (0, 1), for the mean spectra between every two different maps.
    """
    lmax = windows.shape[1] - 1
    kernel = estimator.noise_kernel(lmax, curl=curl)
    scaled = windows * normalization(estimator, lmax, curl=curl) ** 2 / 4
    a, b = estimator.leg_maps
    if a == b or estimator.is_cross_only:
        return {(a, b): 4 * kernel.matrix_gradient(scaled, estimator.filtered(a, b))}
    partners = {(a, a): (b, b), (b, b): (a, a), (a, b): (b, a), (b, a): (a, b)}
    return {
        maps: kernel.matrix_gradient(scaled, estimator.filtered(*partner))
        for maps, partner in partners.items()
    }


def n0_derivatives(estimator: QuadraticEstimator, windows: Array) -> dict[str, Array]:
    """Return the derivative of the binned N0 by the maps' spectra, at fixed weights.

    This is d(2 N0-hat)/dC_l-hat of Schmittfull et al. Eq. 31. For temperature,

        dN0_L/dC_l = 4 A_L^2 / (2L+1) sum over l2 of g(l, L, l2)^2 C_l2,

    and summed against the observed spectra it gives 2 N0. Across splits, the change is one
    that all maps share.

    Parameters
    ----------
    estimator
        The estimator.
    windows
        The bandpowers' windows on raw C_L, with the shape (bandpower, L).

    Returns
    -------
    derivatives :
        By ``tt``, ``te``, ``ee`` and ``bb``, each of shape (bandpower, estimator.lmax + 1), per
        unit of raw C_l in uK^2.
    """
    filters = estimator.filters
    parts = n0_filtered_gradient(estimator, windows)
    return gradient_by_spectrum(
        np.sum([filters[a] @ part @ filters[b] for (a, b), part in parts.items()], axis=0)
    )


def response_derivatives(estimator: QuadraticEstimator, windows: Array) -> dict[str, Array]:
    """Return d(windows @ ln R_L)/dC_l by the true sky's spectra, at fixed weights.

    Parameters
    ----------
    estimator
        The estimator.
    windows
        The weight of ln R_L in each sum, with the shape (bandpower, L).

    Returns
    -------
    derivatives :
        By ``tt``, ``te``, ``ee`` and ``bb``, each of shape (bandpower, estimator.lmax + 1), per
        unit of raw C_l in uK^2.
    """
    lmax = windows.shape[1] - 1
    kernel = estimator.response_kernel(lmax)
    scaled = windows * normalization(estimator, lmax) / 2
    first, second = (estimator.filters[index] for index in estimator.leg_maps)
    return gradient_by_spectrum(kernel.spectra_gradient(scaled, first, second))
