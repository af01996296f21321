"""The bundled mock of Schmittfull et al., against the paper and against direct 3j sums."""

from dataclasses import replace

import numpy as np
import pytest
from amplitudes import amplitude_statistics

import cmblenslike
from cmblenslike.forecast_settings import ForecastSettings
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood
from cmblenslike.theory.covariance import cross_terms
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.sources import LENSING, MODULATION
from cmblenslike.theory.spectra import ell_factor


@pytest.fixture(scope="module")
def dataset():
    return cmblenslike.load("schmittfull2013")


@pytest.fixture(scope="module")
def estimators(dataset):
    settings = ForecastSettings.from_dict(dataset.provenance["settings"])
    noise = settings.noise.spectra(2750)
    return {
        s: settings.lensing.quadratic_estimator(s, dataset.fiducial, noise)
        for s in (LENSING, MODULATION)
    }


@pytest.fixture(scope="module")
def unbinned(dataset, estimators):
    """E8 and D4 for TT at l = 2..2500 and L = 2..1002, and the Gaussian errors without N1."""
    fiducial, estimator = dataset.fiducial, estimators[LENSING]
    terms = cross_terms(
        fiducial, estimator, {"tt": np.eye(2501)[2:]}, np.eye(1003)[2:], order="first"
    )
    per_mode = np.sqrt(2 / (2 * np.arange(2501) + 1))
    cmb_error = estimator.observed(0, 0)[:2501, 0, 0] * per_mode
    lensing_error = (fiducial.lensed["pp"][:1003] + n0_bias(estimator, 1002)) * per_mode[:1003]
    return (
        {name: terms[name]["tt", "pp"] for name in ("E8", "D4")},
        cmb_error[2:],
        lensing_error[2:],
    )


def test_it_holds_the_papers_blocks(dataset):
    tt, pp = dataset.blocks["tt"].bins, dataset.blocks["pp"].bins
    assert (tt.ell_min[0], tt.lmax, (tt.ell_max - tt.ell_min + 1).max()) == (2, 2002, 10)
    assert [*pp.ell_min[:7], pp.lmax] == [2, 13, 35, 75, 115, 155, 195, 1002]
    assert dataset.tau_nl.ells.tolist() == list(range(1, 51))
    assert dataset.simulated
    assert not dataset.blocks["pp"].corrections


def test_normalizations_and_curvature_spectrum(dataset, estimators):
    amplitudes = n0_bias(estimators[LENSING], 1000)[[2, 100, 1000]]
    np.testing.assert_allclose(amplitudes, [4.707e-8, 1.600e-14, 5.032e-18], rtol=1e-3)
    np.testing.assert_allclose(dataset.fiducial.zeta[1], 8.527e-9, rtol=1e-3)
    np.testing.assert_allclose(n0_bias(estimators[MODULATION], 1)[1], 2.388e-6, rtol=1e-3)


def test_unbinned_amplitude_errors_and_correlations(dataset, unbinned):
    terms, cmb_error, lensing_error = unbinned
    lensed, unlensed = dataset.fiducial.lensed, dataset.fiducial.unlensed
    smoothing = (lensed["tt"] - unlensed["tt"])[2:2003] / cmb_error[:2001]
    signal = lensed["pp"][2:1003] / lensing_error
    sigma, sigma_prime = 1 / np.linalg.norm(signal), 1 / np.linalg.norm(smoothing)
    assert sigma == pytest.approx(0.0250, abs=1e-4)
    # A' scatters by more than its Gaussian error, through the lenses' variance in Eq. 24.
    scatter_prime = amplitude_statistics(dataset, [])[1]
    for name, of_amplitudes, largest in [("E8", 0.043, 0.00041), ("D4", 0.016, 0.00079)]:
        correlation = terms[name] / np.outer(cmb_error, lensing_error)
        total = sigma * sigma_prime**2 / scatter_prime * smoothing @ correlation[:2001] @ signal
        assert total == pytest.approx(of_amplitudes, abs=7e-4)
        assert np.abs(correlation).max() == pytest.approx(largest, abs=1e-5)


def test_e8_is_nearly_of_rank_one(unbinned):
    factors = np.outer(ell_factor("tt", 2500)[2:], ell_factor("pp", 500)[2:])
    first, second = np.linalg.svd(unbinned[0]["E8"][:, :499] * factors, compute_uv=False)[:2]
    assert first == pytest.approx(8.31e-8, abs=2e-10)
    assert first / second == pytest.approx(33.9, abs=0.1)


def test_binned_amplitudes_are_the_papers(dataset, estimators):
    sigma, sigma_prime, _ = amplitude_statistics(dataset, [])
    assert 0.025 < sigma < 0.026
    assert sigma_prime == pytest.approx(0.0386, abs=1e-4)
    # The paper's correlations are those of Gaussian auto-covariances (Eq. 62).
    dataset = replace(dataset, terms={n: dataset.terms[n] for n in ("gaussian", "E8", "D4")})
    assert amplitude_statistics(dataset, ["E8", "D4"])[2] == pytest.approx(0.060, abs=1e-3)
    windows = [dataset.blocks[name].windows for name in ("tt", "pp")]
    all_orders = cross_terms(dataset.fiducial, estimators[LENSING], {"tt": windows[0]}, windows[1])
    changed = replace(dataset, terms={**dataset.terms, **all_orders})
    assert amplitude_statistics(changed, ["E8"])[2] == pytest.approx(0.035, abs=1e-3)


def test_tau_nl_likelihood(dataset):
    likelihood = TauNLLikelihood(dataset.tau_nl)
    chi_squared = [likelihood.chi_squared(value) for value in (100, 500, 1500)]
    assert chi_squared == pytest.approx([0.180, 2.114, 8.223], rel=2e-3)
    assert likelihood.upper_limit() == pytest.approx(1028, abs=2)
