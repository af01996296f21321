"""The shape of a modulation's spectrum, and the bounds that are given for it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

from cmblenslike import load
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood
from cmblenslike.summary import summary_text
from cmblenslike.tau_nl import credible_interval, shape_test


@pytest.fixture(scope="module")
def dataset():
    return load("schmittfull2013").select(["tau_nl"]).cut({"tau_nl": (1, 20)})


def drawn(spectrum, tau_nl, rng):
    """Return the spectrum of a Gaussian field on the whole sky."""
    modes, noise = 2 * spectrum.ells + 1, spectrum.noise
    spectrum = replace(spectrum, noise=0.99 * noise, lensing_bias=0.01 * noise)
    return replace(spectrum, estimates=(tau_nl + noise) * rng.chisquare(modes) / modes - noise)


@pytest.mark.parametrize("tau_nl", [0, 2000, 1e6])
def test_p_values_are_uniform_at_any_tau_nl(dataset, tau_nl):
    rng = np.random.default_rng(0)
    found = [shape_test(drawn(dataset.tau_nl, tau_nl, rng)).probability for _ in range(600)]
    assert stats.kstest(found, "uniform").pvalue > 0.003
    assert np.sum(np.array(found) < 0.01) <= stats.binom.isf(0.003, 600, 0.01)


@pytest.mark.parametrize("tau_nl", [0, 2000, 1e6])
def test_the_spectrum_between_two_estimators_passes(dataset, tau_nl):
    rng, spectrum, found = np.random.default_rng(0), dataset.tau_nl, []
    for _ in range(300):
        estimates = []
        for ell, noise in zip(spectrum.ells, np.sqrt(2) * spectrum.noise, strict=True):
            field, *own = rng.normal(size=(3, 2 * ell + 1)) * np.sqrt([[tau_nl], [noise], [noise]])
            estimates.append(np.mean((field + own[0]) * (field + own[1])))
        found.append(shape_test(replace(spectrum, estimates=np.array(estimates))).probability)
    assert np.sum(np.array(found) < 0.01) <= stats.binom.isf(0.003, 300, 0.01)
    spike = np.where(spectrum.ells == 4, 30 * (tau_nl + spectrum.noise), 0)
    assert shape_test(replace(spectrum, estimates=estimates + spike)).failed


def test_power_at_one_multipole_is_given_no_limit(dataset):
    spectrum = drawn(dataset.tau_nl, 0, np.random.default_rng(1))
    spike = np.where(spectrum.ells == 4, 30 * spectrum.noise, 0)
    faulty = replace(dataset, tau_nl=replace(spectrum, estimates=spectrum.estimates + spike))
    text = summary_text(faulty)
    assert "FAILED" in text and "at L = 4" in text
    assert "95%" not in text and "weighted estimate" not in text
    assert shape_test(spectrum.take(np.array([0]))) is None


def test_where_zero_is_excluded_the_bounds_are_the_shortest_interval(dataset):
    assert credible_interval(dataset.tau_nl) == (0, TauNLLikelihood(dataset.tau_nl).upper_limit())
    spectrum = drawn(dataset.tau_nl, 20000, np.random.default_rng(2))
    likelihood, (low, high) = TauNLLikelihood(spectrum), credible_interval(spectrum)

    def density(tau_nl):
        return np.exp(-likelihood.chi_squared(tau_nl) / 2)

    inside, below, above = (
        integrate.quad(density, *ends, epsabs=0)[0]
        for ends in ((low, high), (0, low), (high, 50 * high))
    )
    assert inside / (inside + below + above) == pytest.approx(0.95, abs=0.002)
    assert density(low) == pytest.approx(density(high), rel=0.05)
    text = summary_text(replace(dataset, tau_nl=spectrum))
    assert f"95% interval: {low:.0f} < tau_NL < {high:.0f}" in text and "limit" not in text
