from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cmblenslike import InputError
from cmblenslike.dataset.bandpowers import TauNLSpectrum
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood
from cmblenslike.maps.grids import Grid
from cmblenslike.maps.harmonics import cross_spectrum, draw
from cmblenslike.tau_nl import weighted_estimate

ELLS = np.arange(1, 21)
MODES = 2 * ELLS + 1
NOISE = 140.0 * ELLS * (ELLS + 1)


def full_sky(power, **changes):
    spectrum = TauNLSpectrum(
        ells=ELLS,
        estimates=power - NOISE,
        noise=NOISE,
        lensing_bias=0 * NOISE,
        fiducial_noise=NOISE,
        covariance=np.diag(2 * NOISE**2 / MODES),
        monte_carlo_variance=0 * NOISE,
        windows=np.eye(21)[1:],
    )
    return replace(spectrum, **changes)


def drawn(seed, tau_nl=0):
    return (NOISE + tau_nl) * np.random.default_rng(seed).chisquare(MODES) / MODES


@given(st.integers(0, 1000), st.floats(0, 5000), st.floats(-1, 1))
def test_it_is_the_exact_likelihood_on_the_full_sky(seed, tau_nl, tilt):
    power = drawn(seed, 500)

    def exact(model):
        return -2 * stats.gamma.logpdf(power, MODES / 2, scale=2 * model / MODES).sum()

    expected = exact(NOISE + tau_nl * (ELLS / 2) ** tilt) - exact(power)
    assert TauNLLikelihood(full_sky(power)).chi_squared(tau_nl, tilt) == pytest.approx(expected)


def test_the_lensing_bias_is_part_of_the_measured_power_unless_switched_off():
    power = drawn(1)
    biased = full_sky(power, noise=0.9 * NOISE, lensing_bias=0.1 * NOISE)
    expected = TauNLLikelihood(full_sky(power)).chi_squared(800)
    assert TauNLLikelihood(biased).chi_squared(800) == pytest.approx(expected)
    x = (power - 0.1 * NOISE) / (800 + 0.9 * NOISE)
    printed = TauNLLikelihood(biased, lensing_bias=False).chi_squared(800)
    assert printed == pytest.approx(MODES @ (x - np.log(x) - 1))


def test_hartlap_factor_and_monte_carlo_variance_widen_it():
    plain = full_sky(drawn(2))
    widened = replace(plain, simulations=101, monte_carlo_variance=0.25 * np.diag(plain.covariance))
    printed = TauNLLikelihood(widened, debiased=False)
    ratio = printed.chi_squared(900) / TauNLLikelihood(plain).chi_squared(900)
    assert ratio == pytest.approx((101 - 20 - 2) / 100 / 1.25)


def test_power_that_is_not_positive_gives_the_limit_of_zero_power():
    limits = []
    for dipole in (1e-3, 1e-9, 0, -50, -500):
        power = drawn(3)
        power[0] = dipole
        limits.append(TauNLLikelihood(full_sky(power)).upper_limit())
    np.testing.assert_allclose(limits, limits[0], rtol=1e-4)


@pytest.mark.parametrize("truth", [500, 1500])
def test_limits_cover_the_truth(truth):
    trials = 200
    covered = sum(
        TauNLLikelihood(full_sky(drawn(seed, truth))).upper_limit() > truth
        for seed in range(trials)
    )
    assert covered >= stats.binom.ppf(0.001, trials, 0.95)


def test_on_a_cut_sky_only_the_debiased_form_peaks_at_the_truth():
    grid, rng, skies, truth = Grid.gauss_legendre(degree=120), np.random.default_rng(5), 3000, 1500
    mask = np.abs(grid.cosine_from(0, 90)) > 0.3
    zeta = np.r_[0, 1 / (np.arange(1, 31) * np.arange(2, 32))]

    def power(spectrum):
        maps = mask * grid.synthesize(draw({"ff": spectrum}, "f", 30, rng), spin=0, threads=1)
        harmonics = grid.analyze(maps.astype("f4"), spin=0, lmax=20, threads=1)
        return cross_spectrum(harmonics, harmonics)[1:]

    null, modulated = (
        np.array([power(140 + tau_nl * zeta) for _ in range(skies)]) for tau_nl in (0, truth)
    )
    gain = np.mean([power(zeta) for _ in range(skies)], axis=0)
    noise = null.mean(axis=0) / gain
    cut = full_sky(noise, noise=noise, fiducial_noise=noise, estimates=0 * noise)
    cut = replace(cut, covariance=np.cov(null / gain, rowvar=False))
    values = np.linspace(1200, 2000, 81)

    def peak(debiased):
        spectra = (replace(cut, estimates=row - noise) for row in modulated / gain)
        total = sum(TauNLLikelihood(s, debiased=debiased).chi_squared_on(values) for s in spectra)
        return values[total.argmin()]

    # One sky measures tau_NL to 55%, and as many again set the gain and the noise.
    error = 0.55 * truth * np.sqrt(3 / skies)
    assert peak(True) == pytest.approx(truth, abs=3 * error)
    assert peak(False) > truth + 3 * error


def test_the_weighted_estimate_scatters_as_its_error_says():
    estimates, errors = np.transpose([weighted_estimate(full_sky(drawn(s))) for s in range(4000)])
    assert abs(estimates.mean()) < 4 * errors[0] / np.sqrt(4000)
    assert estimates.std() == pytest.approx(errors[0], rel=0.08)


def test_a_negative_power_or_an_improper_posterior_is_an_error():
    spectrum = full_sky(drawn(4))
    with pytest.raises(InputError, match="start its prior at 0"):
        TauNLLikelihood(spectrum).chi_squared(-1000)
    dipole = replace(spectrum, covariance=2 * spectrum.covariance).take(np.array([0]))
    with pytest.raises(InputError, match="too long a tail"):
        TauNLLikelihood(dipole).upper_limit()
