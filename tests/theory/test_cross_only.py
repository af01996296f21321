from itertools import permutations
from math import perm

import direct_sums
import numpy as np
import pytest

from cmblenslike.theory.covariance import cross_terms, reconstruction_terms
from cmblenslike.theory.cross_only import SplitNoise
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.n1 import n1_bias
from cmblenslike.theory.response import n0_bias, n0_derivatives, normalization
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import CMB_SPECTRA, field_indices, white_noise

LMAX, L = 30, 17
DEPTHS = (1, 2, 2, 5, 3)


def noise(factor, lmax=LMAX):
    level = np.sqrt(factor)
    return white_noise(temperature=9e3 * level, polarization=90 * level, fwhm_arcmin=30, lmax=lmax)


def describe(fiducial, depths, lmax=LMAX, **options):
    noises = [noise(depth, lmax) for depth in depths]
    return QuadraticEstimator.from_spectra(
        LENSING, fiducial.lensed, noises, ell_range=(4, lmax), **options
    )


@pytest.mark.parametrize("count", [4, 5])
def test_mean_and_variance_are_the_sums_over_every_four_splits(fiducial, count):
    estimator = describe(fiducial, DEPTHS[:count])
    change = direct_sums.covariance_change(L, estimator.response)
    response = direct_sums.contract(L, change, change, *estimator.filters[:2]) / 2
    # The sky's filtered spectra, and then each split's own.
    spectra = [estimator.filtered(0, 1), *(estimator.filtered(a, a) for a in range(count))]
    sums = np.array(
        [[direct_sums.contract(L, change, change, p, q) for p in spectra] for q in spectra]
    )
    kind, pairs = np.diag(np.arange(count) + 1), list(permutations(range(count), 2))
    covariance = np.array(
        [
            [sums[kind[a, c], kind[b, d]] + sums[kind[a, d], kind[b, c]] for c, d in pairs]
            for a, b in pairs
        ]
    ) / (4 * response**2)
    weights = np.array([[len({*p, *q}) == 4 for p in pairs] for q in pairs]) / perm(count, 4)
    n0, window = n0_bias(estimator, L), np.eye(L + 1)[[L]]
    assert n0[L] == pytest.approx(np.sum(weights * covariance), rel=1e-8, abs=0)

    potential = np.full(L + 1, n0[L])
    terms = reconstruction_terms(estimator, window, potential=potential, bias=n0)
    product = weights @ (covariance + potential[L])
    expected = 2 * np.trace(product @ product) / (2 * L + 1)
    gaussian, further = (terms[name]["pp", "pp"].item() for name in ("gaussian", "split_noise"))
    assert further > 0.01 * gaussian
    assert gaussian + further == pytest.approx(expected, rel=1e-8, abs=0)


@pytest.mark.parametrize("count", [4, 8, 32])
def test_noise_alone_costs_the_share_of_terms_that_are_left_out(fiducial, count):
    estimator = describe(fiducial, [1e9] * count, fields="temperature")
    found, coadd = SplitNoise.of(estimator, L), n0_bias(estimator.averaged, L)[L]
    ratio = (found.power[L] ** 2 + found.variance[L]) / coadd**2
    assert ratio == pytest.approx(count**4 / perm(count, 4), rel=1e-5)


def test_a_fixed_n0_scatters_with_the_mean_cross_spectra(fiducial):
    estimator, window = describe(fiducial, DEPTHS), np.eye(L + 1)[[L]]
    pairs, slopes = list(permutations(range(len(DEPTHS)), 2)), n0_derivatives(estimator, window)

    def wick(first, second):
        (i, j), (k, m), seen = field_indices(first), field_indices(second), estimator.observed
        products = [
            seen(a, c)[:, i, k] * seen(b, d)[:, j, m] + seen(a, d)[:, i, m] * seen(b, c)[:, j, k]
            for a, b in pairs
            for c, d in pairs
        ]
        return np.mean(products, axis=0) / (2 * np.arange(LMAX + 1) + 1)

    expected = {a: sum(wick(a, b) * slopes[b][0] for b in CMB_SPECTRA) for a in CMB_SPECTRA}
    unbinned = dict.fromkeys(CMB_SPECTRA, np.eye(LMAX + 1))
    terms = cross_terms(fiducial, estimator, unbinned, window, realization_dependent=False)
    for name, cross in expected.items():
        found = terms["noise_cross"][name, "pp"][:, 0]
        np.testing.assert_allclose(found, cross, atol=1e-8 * np.abs(cross).max())
    potential = fiducial.lensed["pp"]
    own = reconstruction_terms(
        estimator, window, potential=potential, bias=potential, realization_dependent=False
    )
    variance = sum(slopes[name][0] @ expected[name] for name in CMB_SPECTRA)
    assert own["n0_variance"]["pp", "pp"].item() == pytest.approx(variance, rel=1e-8, abs=0)


def test_response_and_n1_are_those_of_the_mean_map(fiducial):
    pytempura = pytest.importorskip("pytempura")
    depths, options = np.array(DEPTHS[:4]) / 1e4, {"lmax": 300, "fields": "temperature"}
    splits, mean = (describe(fiducial, d, **options) for d in (depths, [depths.mean() / 4]))
    signal = fiducial.lensed["tt"][:301]
    observed = signal + noise(depths.mean() / 4, 300)["tt"]
    expected, _ = pytempura.norm_lens.qtt(200, 4, 300, signal, signal, observed)
    np.testing.assert_allclose(normalization(splits, 200)[2:], expected[2:], rtol=1e-6)
    n1 = [n1_bias(estimator, fiducial.lensed["pp"], 20) for estimator in (splits, mean)]
    np.testing.assert_allclose(*n1, rtol=1e-8)
