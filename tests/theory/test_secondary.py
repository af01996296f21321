"""The secondary contractions against their five-dimensional integral, for any weights."""

import numpy as np
import pytest
from flat_sky import look_up, pair_response, source_response
from scipy.stats import qmc

from cmblenslike.theory.binning import Bins
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.n1 import n1_derivatives
from cmblenslike.theory.response import n0_bias, normalization
from cmblenslike.theory.secondary import secondary_covariance
from cmblenslike.theory.sources import LENSING, POINT_SOURCES, extended_sources
from cmblenslike.theory.spectra import white_noise

LMAX, LOWEST, HIGHEST = 2000, 200, 1200
CLUSTERS = extended_sources(np.exp(-((np.arange(LMAX + 1) / 1500) ** 2)))


def direct_variance(estimator, window, potential, points=2**16):
    """Sample L, K and l1, with the whole covariance of two multipoles and the estimate at K."""
    draws = qmc.Sobol(5, seed=0).random(points).T
    first, second = (LOWEST + (HIGHEST - LOWEST) * draws[:2]).astype(int)
    total, lag = first + 0.5, (second + 0.5) * np.exp(2j * np.pi * draws[2])
    l1 = (LMAX + 1) * np.sqrt(draws[3]) * np.exp(2j * np.pi * draws[4])
    l2, l3 = total - l1, l1 - lag
    l4 = total - l3
    amplitude, parts = normalization(estimator, HIGHEST), estimator.weighting(HIGHEST)

    def weight(one, other):
        ell = np.abs(one + other).astype(int)
        change = pair_response(estimator.weights, one, other)
        for part in parts[1:]:
            change += part.scale[ell, None, None] * source_response(part.source, LMAX, one, other)
        return amplitude[ell, None, None] * change

    def between(matrices, one, other):
        return look_up(matrices, one) @ weight(one, other) @ look_up(matrices, other).mT

    # Two equal splits are their mean, less their half difference with the same weights.
    inverse, noise = estimator.filters[0], estimator.noises[0] / len(estimator.filters)
    mean, difference = (estimator.signal + noise) @ inverse, noise @ inverse
    vertices = (l1, -l3), (l2, -l4)
    f1, f2 = (pair_response(estimator.weights, *legs) for legs in vertices)
    g1, g2 = (between(mean, *legs) for legs in vertices)
    signal, far = potential[second, None, None], between(inverse, l3, l4) / 2
    carried = g1 @ far @ g2.mT / 2 + signal * (f1 @ far @ g2.mT + g1 @ far @ f2.mT)
    if len(estimator.filters) == 2:
        d1, d2 = (between(difference, *legs) for legs in vertices)
        carried += d1 @ far @ d2.mT / 2
    trace = np.sum(between(inverse, l1, l2) * carried, axis=(1, 2))
    volume = (HIGHEST - LOWEST) ** 2 * (LMAX + 1) ** 2 / (8 * np.pi**2)
    return 2 * volume * np.mean(trace * window[first] * window[second])


@pytest.mark.parametrize(
    ("splits", "options", "tolerance"),
    [
        (1, {"fields": "temperature"}, 0.02),
        (2, {}, 0.08),
        (1, {"joint": False}, 0.08),
        (1, {"fields": "temperature", "hardened_against": POINT_SOURCES}, 0.02),
        (1, {"hardened_against": POINT_SOURCES}, 0.02),
        (1, {"fields": "temperature", "hardened_against": CLUSTERS}, 0.02),
    ],
    ids=["optimal", "two splits", "separate", "hardened", "hardened and polarized", "profile"],
)
def test_it_is_the_integral_over_all_four_legs(fiducial, splits, options, tolerance):
    """Without its source terms, the first two hardened cases are 10% and 3% high."""
    noise = white_noise(temperature=10, polarization=14, fwhm_arcmin=4, lmax=LMAX)
    estimator = QuadraticEstimator.from_spectra(
        LENSING, fiducial.lensed, [noise] * splits, ell_range=(100, LMAX), **options
    )
    windows, potential = Bins.from_edges([LOWEST, HIGHEST]).windows("pp"), fiducial.lensed["pp"]
    slopes = n1_derivatives(estimator, potential[: 2 * LMAX], windows)["pp"]
    found = secondary_covariance(
        estimator, windows, potential=potential, n0=n0_bias(estimator, HIGHEST), n1_slopes=slopes
    )
    expected = direct_variance(estimator, windows[0], potential)
    assert found.item() / expected == pytest.approx(1, abs=tolerance)
