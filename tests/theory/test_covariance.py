from dataclasses import replace
from itertools import combinations_with_replacement

import direct_sums
import numpy as np
import pytest

from cmblenslike.theory import cmb_covariance
from cmblenslike.theory.covariance import SkyCoverage, cross_terms, reconstruction_terms
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.lensed import lensed_spectra_derivative
from cmblenslike.theory.response import n0_bias, n0_derivatives
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import CMB_SPECTRA, field_indices, to_matrices, white_noise

LMAX = 40
UNBINNED = dict.fromkeys(CMB_SPECTRA, np.eye(LMAX + 1)[2:])
NOISE = white_noise(temperature=900, polarization=20, fwhm_arcmin=30, lmax=LMAX)
LENS_ELLS = [3, 20]
LENS_WINDOWS = np.eye(21)[LENS_ELLS]


def assert_close(actual, expected, tolerance=1e-7):
    assert np.abs(expected).max() > 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def observed(fiducial):
    return {n: fiducial.lensed[n][: LMAX + 1] + NOISE.get(n, 0) for n in CMB_SPECTRA}


def estimator_of(fiducial, noise=NOISE, **options):
    return QuadraticEstimator.from_spectra(
        LENSING, fiducial.lensed, noise, ell_range=(2, LMAX), **options
    )


def test_gaussian_covariance_matches_simulated_spectra(fiducial):
    ell, count = 30, 40_000
    matrix = to_matrices(observed(fiducial), LMAX)[ell]
    modes = np.random.default_rng(3).multivariate_normal(np.zeros(3), matrix, (count, 2 * ell + 1))
    spectra = {n: np.mean(np.prod(modes[..., field_indices(n)], -1), 1) for n in CMB_SPECTRA}
    term = cmb_covariance.gaussian_covariance(
        observed(fiducial), dict.fromkeys(CMB_SPECTRA, np.eye(ell + 1)[[ell]])
    )
    for a, b in combinations_with_replacement(CMB_SPECTRA, 2):
        error = np.sqrt(2 * term[a, a] * term[b, b] / count)
        assert abs(np.cov(spectra[a], spectra[b])[0, 1] - term.get((a, b), 0)) < 4 * error


def test_lens_coupling_matches_direct_sums(fiducial):
    lensed = {**fiducial.lensed, "pp": fiducial.lensed["pp"][:31]}
    term = cmb_covariance.lens_coupling_covariance(lensed, UNBINNED)
    changes = [direct_sums.covariance_change(L, to_matrices(lensed, LMAX)) for L in range(31)]
    modes = 2 * np.arange(LMAX + 1) + 1
    for first, second in combinations_with_replacement(CMB_SPECTRA, 2):
        (a, b), (c, d) = field_indices(first), field_indices(second)
        expected = sum(
            power * (f[..., a, c] * f[..., b, d].conj() + f[..., a, d] * f[..., b, c].conj()).real
            for power, f in zip(lensed["pp"], changes, strict=True)
        )
        assert_close(term[first, second], (expected / np.outer(modes, modes))[2:, 2:])


def test_e_mode_variance_matches_direct_sums(fiducial):
    lensed = {"ee": fiducial.lensed["ee"][:71], "pp": fiducial.lensed["pp"][:31]}
    ell = np.arange(71)
    slope = sum(
        power * direct_sums.coupling(L, 70, 2) ** 2 * ((ell[:, None] + ell + L) % 2)
        for L, power in enumerate(lensed["pp"])
    ) / (2 * ell[:, None] + 1)
    expected = (slope * 2 * lensed["ee"] ** 2 / (2 * ell + 1)) @ slope.T
    term = cmb_covariance.e_mode_variance_covariance(lensed, UNBINNED)
    assert_close(term["bb", "bb"], expected[2 : LMAX + 1, 2 : LMAX + 1])


def test_lens_variance_in_bands_matches_the_sum_over_each_multipole(fiducial):
    short = {name: cl[: 601 if name == "pp" else 2201] for name, cl in fiducial.unlensed.items()}
    fiducial = replace(fiducial, unlensed=short)
    windows = {name: np.eye(1201)[[300, 810, 1130]] for name in ("tt", "bb")}
    ell = np.arange(1, 601)
    scatter = np.eye(601)[1:] * (fiducial.unlensed["pp"][ell] * np.sqrt(2 / (2 * ell + 1)))[:, None]
    slopes = lensed_spectra_derivative(fiducial.unlensed, scatter, 1200, spectra=windows)
    for (a, b), matrix in cmb_covariance.lens_variance_covariance(fiducial, windows).items():
        assert_close(matrix, windows[a] @ slopes[a].T @ slopes[b] @ windows[b].T, 5e-3)


@pytest.mark.parametrize("fields", ["temperature", "minimum_variance"])
def test_noise_terms_are_the_n0_derivative_through_the_gaussian_covariance(fiducial, fields):
    estimator = estimator_of(fiducial, fields=fields)
    slopes = {n: rows[:, 2:] for n, rows in n0_derivatives(estimator, LENS_WINDOWS).items()}
    gaussian = cmb_covariance.gaussian_covariance(observed(fiducial), UNBINNED)
    gaussian |= {(b, a): matrix.T for (a, b), matrix in gaussian.items()}
    terms = cross_terms(fiducial, estimator, UNBINNED, LENS_WINDOWS, realization_dependent=False)
    for name in ("tt", "te", "ee") + ("bb",) * (fields != "temperature"):
        expected = sum(matrix @ slopes[b].T for (a, b), matrix in gaussian.items() if a == name)
        assert_close(terms["noise_cross"][name, "pp"], expected)
    own = reconstruction_terms(
        estimator,
        LENS_WINDOWS,
        potential=fiducial.lensed["pp"],
        bias=n0_bias(estimator, 20),
        realization_dependent=False,
    )
    expected = sum(slopes[a] @ matrix @ slopes[b].T for (a, b), matrix in gaussian.items())
    np.testing.assert_allclose(own["n0_variance"]["pp", "pp"], expected, rtol=1e-7)


def test_d4_is_the_noise_term_times_twice_the_signal_to_noise_for_optimal_weights(fiducial):
    estimator = estimator_of(fiducial)
    terms = cross_terms(fiducial, estimator, UNBINNED, LENS_WINDOWS, realization_dependent=False)
    ratio = 2 * fiducial.lensed["pp"][LENS_ELLS] / n0_bias(estimator, 20)[LENS_ELLS]
    for pair, matrix in terms["D4"].items():
        assert_close(matrix, terms["noise_cross"][pair] * ratio)


def test_d4_across_splits_matches_direct_sums(fiducial):
    noisier = {name: 3 * spectrum for name, spectrum in NOISE.items()}
    estimator = estimator_of(fiducial, [NOISE, noisier], joint=False)
    ours = cross_terms(fiducial, estimator, UNBINNED, LENS_WINDOWS)["D4"]
    L, ell = LENS_ELLS[1], 25
    spectra, filters = [estimator.response] * 2, estimator.filters
    amplitude = 2 / direct_sums.kernel(L, *spectra, *filters)
    for name in CMB_SPECTRA:
        pick = to_matrices({name: np.eye(LMAX + 1)[ell] / len(set(name))}, LMAX) / (2 * ell + 1)
        expected = sum(
            direct_sums.kernel(
                L, *spectra, filters[1 - far], filters[far] @ estimator.observed(far, split) @ pick
            )
            for far in (0, 1)
            for split in (0, 1)
        )
        expected *= fiducial.lensed["pp"][L] * amplitude
        assert ours[name, "pp"][ell - 2, 1] == pytest.approx(expected, rel=1e-7, abs=0)


def test_isw_term_and_the_scaling_with_sky_fractions(fiducial):
    sky = SkyCoverage(cmb=0.5, lensing=0.4, overlap=0.3)
    terms = cross_terms(fiducial, estimator_of(fiducial), UNBINNED, LENS_WINDOWS, sky=sky)
    expected = np.zeros((LMAX - 1, 2))
    for column, L in enumerate(LENS_ELLS):
        expected[L - 2, column] = 1.5 * 2 / (2 * L + 1) * fiducial.unlensed["tp"][L] ** 2
    assert_close(terms["ISW"]["tt", "pp"], expected)
    assert "noise_cross" not in terms
