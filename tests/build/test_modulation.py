"""tau_NL from simulated skies in the small universe."""

from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from scipy import stats
from small_builds import TAU_NL, run, split, tau_nl_build, tau_nl_closure
from small_universe import small_universe

from cmblenslike.build.reduce.modulation import ModulationSpectrum
from cmblenslike.build.reduce.n0 import monte_carlo_n0, realization_dependent_n0
from cmblenslike.build.report import plot_report
from cmblenslike.build.sims import Stream, Which
from cmblenslike.build.sims.simulated import modulation_field
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood
from cmblenslike.maps.harmonics import cross_spectrum, draw
from cmblenslike.maps.instrument import Observation
from cmblenslike.tau_nl import estimator_weights, forecast_error, weighted_estimate
from cmblenslike.theory.response import n0_bias

SIMULATIONS, SKIES = 64, 30


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(scope="module")
def masked(store):
    return tau_nl_build(store, SIMULATIONS, SKIES, 6)


def quick(store, tau_nl, count=8, **settings):
    wanted = TAU_NL | {"modulated": 2} | tau_nl
    return run(store, count, tau_nl=wanted, covariance="analytic", **settings)


def significance(spectrum):
    return spectrum.estimates / np.sqrt(
        np.diag(spectrum.covariance) + spectrum.monte_carlo_variance
    )


@pytest.mark.parametrize(("group", "truth"), [(0, 0), (1, 500), (2, 1500)])
def test_held_out_skies_recover_and_cover_the_truth(masked, group, truth):
    peak, width, covered, _ = tau_nl_closure(masked.held_out[group], truth)
    # The simulations' mean power is subtracted from every sky alike.
    common = weighted_estimate(masked.dataset.tau_nl)[1] / np.sqrt(SIMULATIONS)
    assert peak == pytest.approx(truth, abs=3.5 * np.hypot(width, common))
    assert covered >= stats.binom.ppf(0.001, SKIES, 0.95)


def test_a_sky_without_positive_power_has_a_limit_that_needs_no_floor(masked):
    spectrum = masked.dataset.tau_nl
    limits = []
    for power in (0, -0.01, -1):
        estimates = spectrum.estimates.copy()
        estimates[0] = (power - 1) * (spectrum.noise + spectrum.lensing_bias)[0]
        limits.append(TauNLLikelihood(replace(spectrum, estimates=estimates)).upper_limit())
    assert limits == pytest.approx([limits[0]] * 3, rel=1e-9)


def test_the_analytic_covariance_and_windows_follow_the_mask(masked, tmp_path):
    reduction = masked.reduction
    sampled, analytic = (
        reduction.modulation.block(reduction.named["tau_nl"].data, kind)
        for kind in ("simulations", "analytic")
    )
    ratios = np.diag(sampled.covariance) / np.diag(analytic.covariance)
    assert ratios.mean() == pytest.approx(1, abs=3.5 * np.sqrt(4 / SIMULATIONS / len(ratios)))
    assert sampled.windows.sum(axis=1) == pytest.approx(1)
    assert sampled.windows[2, 1] > 0.1  # A galactic cut moves dipole power to L = 3.
    plot_report(masked, tmp_path / "report.png")
    assert (tmp_path / "report.png").stat().st_size > 50_000


def test_the_full_sky_needs_no_calibration(store):
    modulation = quick(store, {"range": [5, 40]}).reduction.modulation
    # Higher up, the small universe's strong modulation has an N1 of its own.
    assert modulation.calibration[1:7] == pytest.approx(1, abs=0.06)


def test_multipoles_that_the_mask_ties_together_have_no_test_of_their_shape(tmp_path):
    # The data's Monte Carlo error sets them apart, but a simulation has none.
    hp.write_map(tmp_path / "north.fits", 1.0 * (np.arange(12 * 128**2) < 5 * 128**2))
    mask = {"map": tmp_path / "north.fits", "apodization": 400}
    dataset = quick(tmp_path, {"range": [9, 10]}, mask=mask).dataset
    assert dataset.null_tests is None


def test_wrong_uneven_noise_biases_one_map_but_not_two_splits(store):
    settings = {"splits": [split(500)] * 2, "simulated_data": {"noise_contrast": 30}}
    one_map, joint = (
        significance(
            quick(store, {"range": [2, 2], "across_splits": across}, 16, **settings).dataset.tau_nl
        )
        for across in (False, True)
    )
    assert one_map > 10
    assert abs(joint) < 3


def test_a_power_mismatch_biases_only_the_monte_carlo_n0(store):
    def excess(n0, power):
        spectrum = quick(
            store, {"range": [5, 40], "n0": n0}, simulated_data={"power": power}
        ).dataset.tau_nl
        return np.mean(spectrum.estimates / spectrum.fiducial_noise)

    assert excess("monte_carlo", 1.02) - excess("monte_carlo", 1) == pytest.approx(0.04, abs=0.006)
    assert abs(excess("realization_dependent", 1.02) - excess("realization_dependent", 1)) < 0.006


def test_power_matching_brings_simulations_and_data_together(store):
    def mismatch(power, matched):
        settings = {"simulated_data": {"power": power}, "splits": [split(300), split(500)]}
        lensing = {"estimator": "temperature", "cmb_range": [12, 256], "across_splits": True}
        lensing |= {"bins": {"edges": [2, 100]}, "linear_corrections": False}
        simulations = {"power_matching": matched}
        reduction = run(
            store, 8, lensing=lensing, simulations=simulations, covariance="analytic", **settings
        ).reduction
        data, simulated = (
            s["filtered"][..., 12:, 0, 0].mean(axis=0)
            for s in (reduction.named["lensing"].data, reduction.named["lensing"].simulations)
        )
        return data.sum(axis=1) / simulated.sum(axis=1) - 1

    assert mismatch(1.15, 0) == pytest.approx(0.15, abs=0.04)
    # Both auto-spectra and the cross-spectrum, whichever side lacks the power.
    assert np.abs([mismatch(1.15, 8), mismatch(0.87, 8)]).max() < 0.02


def test_the_mean_field_removes_the_doppler_effect(store):
    doppler = {"doppler": {"beta": 0.05, "boost_factor": 3}}
    result = quick(store, {"range": [1, 3]}, 24, simulations=doppler)
    modulation, spectrum = result.reduction.modulation, result.dataset.tau_nl
    mean_field = modulation.normalized(result.reduction.named["tau_nl"].mean_field_power)
    assert mean_field[1] > 50 * modulation.mean_power[1]
    assert np.abs(significance(spectrum)).max() < 3.5


def test_temperature_across_polarization_has_no_n0_but_sees_the_signal(store):
    estimators = {"second_estimator": "polarization", "range": [1, 4], "across_splits": False}
    result = run(
        store,
        12,
        nside=64,
        lmax=128,
        covariance="analytic",
        held_out=[{"count": 40, "tau_NL": 30000}],
        tau_nl=TAU_NL | estimators | {"cmb_range": [12, 128], "modulated": 3},
    )
    modulation, spectrum = result.reduction.modulation, result.dataset.tau_nl
    assert modulation.calibration[1:5] == pytest.approx(1, abs=0.2)
    assert np.mean(modulation.mean_power[5:40]) < 0.3 * np.mean(
        spectrum.noise * modulation.zeta[1:5]
    )
    # Each sky is compared with the power of its own field, which scatters by 60%.
    skies = result.reduction.analysis.sims
    fields = [
        modulation_field(skies, Which(Stream.HELD_OUT, index), 30000, 64) for index in range(40)
    ]
    inputs = np.array([cross_spectrum(f, f)[1:5] for f in fields]) / modulation.zeta[1:5]
    found = np.array([sky.tau_nl.estimates for sky in result.held_out[0]])
    differences = (found - inputs) @ estimator_weights(spectrum.ells) / 30000
    assert 3 * stats.sem(differences) < 0.25
    assert differences.mean() == pytest.approx(0, abs=3 * stats.sem(differences))
    assert np.isfinite(TauNLLikelihood(spectrum).chi_squared(0))


def test_eight_simulations_give_a_steady_n0_at_the_lowest_multipoles(masked):
    records, plain, steadied = masked.reduction.named["tau_nl"], [], []
    for start in range(0, SIMULATIONS, 8):
        simulations = records.of(records.worker.simulations[start : start + 8])
        few = ModulationSpectrum(records.reconstruction, simulations, records.modulated)
        spectrum = few.block(records.data, "mixed")
        steadied.append((spectrum.noise + spectrum.lensing_bias) / spectrum.fiducial_noise)
        pairings = realization_dependent_n0(simulations) - monte_carlo_n0(simulations)
        plain.append(1 + few.normalized(pairings)[1:7] / few.mean_power[1:7])
    assert np.min(plain) < 0
    assert np.abs(np.array(steadied) - 1).max() < 0.5


def test_without_b_modes_the_estimate_ignores_them(store):
    lensing = {"estimator": "polarization", "cmb_range": [12, 64], "bins": {"edges": [4, 40]}}
    lensing |= {"monte_carlo_normalization": False}  # It keeps B, with the same filter otherwise.
    settings = {"nside": 32, "lmax": 64, "splits": [split(1)], "lensing": lensing}
    tau_nl = {"estimator": "polarization", "cmb_range": [12, 64], "range": [1, 3], "b_modes": False}
    reduction = quick(store, tau_nl, **settings).reduction
    reconstruction = reduction.named["tau_nl"].reconstruction
    sky = draw(small_universe().lensed, "teb", 64, np.random.default_rng(0))

    def estimate(harmonics):
        return reconstruction.estimates(Observation((harmonics,)))

    np.testing.assert_allclose(estimate(sky * [[1], [1], [30]]), estimate(sky), atol=1e-3)
    assert reduction.modulation.calibration[1:4] == pytest.approx(1, abs=0.15)


def test_the_quick_forecast_matches_draws_of_the_noise(masked):
    estimator, zeta = (
        masked.reduction.named["tau_nl"].reconstruction.estimators[0],
        small_universe().zeta,
    )
    error, scatter = forecast_error(estimator, zeta, sky_fraction=0.7, simulations=200)
    ells = np.arange(1, 11)
    modes = 0.7 * (2 * ells + 1)
    draws = np.random.default_rng(0).chisquare(modes, (2000, 200, 10)) / modes
    weights = (2 * ells + 1) / (ells * (ells + 1)) ** 2 / (1 - 11.0**-2)
    errors = (draws @ (weights * n0_bias(estimator, 10)[1:] / zeta[1:11])).std(axis=1, ddof=1)
    assert (error, scatter) == pytest.approx((errors.mean(), errors.std()), rel=0.06)
