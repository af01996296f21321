"""The covariance of lensing bandpowers from the secondary contractions of the eight-point function.

N1 arises because a lens at K correlates two CMB multipoles that the estimator at L holds on
different sides. The chance correlation of those two, which is the reconstruction's noise at K, does
so too. A sky with much noise power at K thus has more power at every L.
"""

import numpy as np

from cmblenslike.theory.cross_only import SplitNoise
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.n1 import n1_source_derivatives
from cmblenslike.theory.spectra import Array, up_to


def secondary_covariance(
    estimator: QuadraticEstimator,
    windows: Array,
    *,
    potential: Array,
    n0: Array,
    n1_slopes: Array,
    split_noise: SplitNoise | None = None,
) -> Array:
    """Return A + A^T on the full sky, with the shape (bandpower, bandpower).

    With k[g, h] the binned N1 integral that has g and h at its two vertices,

        A = sum over K of (k[g, g] / 2 + 2 C_K k[f, g]) 2 / (2K + 1) windows[:, K].

    Here f is the response to a lens, and g the covariance of two multipoles with the estimate at K.
    For optimal weights g = N0 f, so that A = k diag[2 (N0^2 / 2 + 2 C N0) / (2K + 1)] windows^T.
    Other filters and splits leave that form good to about 6%. Hardening subtracts c_K times a
    source estimate, and g = N0 (f - c_K s).

    ``windows`` act on raw C_L^phiphi from L = 0. ``potential`` is that spectrum, ``n0`` the
    estimator's noise, and ``n1_slopes`` is k[f, f]: the derivative of the binned N1 by C_K^phiphi.

    The cross-only power is symmetric in its four splits, so their noise enters here just as it does
    in the Gaussian variance: N0 gains n, and N0^2 gains x too. ``split_noise`` holds those, and is
    by default what the estimator's noise spectra imply.
    """
    lmax = windows.shape[1] - 1
    split_noise = split_noise or SplitNoise.of(estimator, lmax)
    half = secondary_leaks(
        estimator,
        windows,
        potential=potential,
        n0=up_to(n0, lmax, "N0") + split_noise.power,
        n1_slopes=n1_slopes,
        split_variance=split_noise.variance,
    )
    half = half @ windows.T
    return np.asarray(half + half.T)


def secondary_leaks(
    estimator: QuadraticEstimator,
    windows: Array,
    *,
    potential: Array,
    n0: Array,
    n1_slopes: Array,
    split_variance: Array | float = 0.0,
) -> Array:
    """Return the A of `secondary_covariance` before its windows in K: the shape is that of those.

    For the covariance with another estimator's power at K, ``n0`` is the N0 that the two share.
    """
    lmax = windows.shape[1] - 1
    signal, noise = up_to(potential, lmax, "pp"), up_to(n0, lmax, "N0")
    squared = noise**2 + split_variance
    leaks = up_to(n1_slopes, lmax, "N1's derivative") * (squared / 2 + 2 * signal * noise)
    if estimator.hardened_against:
        one_source, two_sources = n1_source_derivatives(estimator, windows)
        scale = estimator.weighting(lmax)[1].scale  # This is -c_K.
        leaks += one_source * scale * (squared + 2 * signal * noise)
        leaks += two_sources * scale**2 * squared / 2
    return np.asarray(leaks * 2 / (2 * np.arange(lmax + 1) + 1))
