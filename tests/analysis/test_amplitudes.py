from dataclasses import replace

import numpy as np
import pytest
from amplitudes import amplitude_statistics
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

import cmblenslike
from cmblenslike import InputError, JointLikelihood
from cmblenslike.analysis.amplitudes import amplitudes, lensing_estimator, smoothing_estimator

PAPER, LOW_NOISE, BUILT = map(cmblenslike.load, ("schmittfull2013", "low_noise", "planck_like"))


def test_errors_and_correlation_are_eqs_56_to_61_written_out():
    found = amplitudes(PAPER)
    sigma, sigma_prime, correlation = amplitude_statistics(PAPER, ["E8", "D4", "ISW"])
    assert [found.lensing.error, found.smoothing.error, found.correlation] == pytest.approx(
        [sigma, sigma_prime, correlation], rel=1e-9
    )
    ratio = sigma / sigma_prime
    variance = (
        sigma * sigma_prime * (ratio + 1 / ratio + 2 * correlation) / (ratio + 1 / ratio) ** 2
    )
    assert found.combined.error**2 == pytest.approx(variance, rel=1e-9)
    assert found.error_rise**2 == pytest.approx(1 + 2 * ratio * correlation / (1 + ratio**2))
    assert amplitudes(PAPER.with_cross_terms([])).correlation == 0


@pytest.mark.parametrize(
    ("estimator", "parameter", "options"),
    [
        (lensing_estimator, "A_phiphi", {"use": ["pp"], "cmb_marginalized": False}),
        (smoothing_estimator, "A_smooth", {"use": ["tt", "te", "ee"]}),
    ],
)
def test_each_estimator_is_the_peak_and_width_of_the_likelihood(estimator, parameter, options):
    likelihood, fiducial = JointLikelihood(BUILT, **options), BUILT.fiducial

    def chi_squared(value):
        return likelihood.chi_squared(
            fiducial.lensed, unlensed=fiducial.unlensed, **{parameter: value}
        )

    found = estimator(BUILT)
    assert found.value == pytest.approx(minimize_scalar(chi_squared, (0.9, 1.1)).x, abs=1e-6)
    assert chi_squared(found.value + found.error) - chi_squared(found.value) == pytest.approx(1)


@given(st.floats(0, 2))
def test_the_combination_is_unbiased_though_smoothing_lowers_the_response(truth):
    lensed, unlensed = LOW_NOISE.fiducial.lensed, LOW_NOISE.fiducial.unlensed
    spectra = {n: truth * cl + (1 - truth) * (n != "pp") * unlensed[n] for n, cl in lensed.items()}
    dataset = LOW_NOISE.with_values(LOW_NOISE.predict(spectra))
    assert amplitudes(dataset).combined.value == pytest.approx(truth, abs=1e-9)
    assert lensing_estimator(dataset, smoothing=truth).value == pytest.approx(truth, abs=1e-9)


def test_the_errors_are_the_scatter_of_draws():
    found, count = amplitudes(LOW_NOISE), 20_000
    normal = np.random.default_rng(0).standard_normal((count, LOW_NOISE.size))
    draws = LOW_NOISE.values + normal @ np.linalg.cholesky(LOW_NOISE.covariance()).T
    for estimator in (found.lensing, found.smoothing, found.combined):
        assert estimator(draws).std() == pytest.approx(estimator.error, rel=4 / np.sqrt(2 * count))
    measured = np.corrcoef(found.lensing(draws), found.smoothing(draws))[0, 1]
    assert measured == pytest.approx(found.correlation, abs=4 / np.sqrt(count))


def test_a_missing_part_is_named():
    with pytest.raises(InputError, match="needs bandpowers of pp"):
        amplitudes(PAPER.select(["tt"]))
    with pytest.raises(InputError, match="needs bandpowers of tt or te"):
        amplitudes(PAPER.select(["pp"]))
    with pytest.raises(InputError, match="needs fiducial spectra"):
        amplitudes(replace(PAPER, fiducial=None))
