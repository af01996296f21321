"""Today's covariance model against the simulated skies that are kept in validation/compact."""

import error_bars
import fisher_rises
import foregrounds
import foreign_skies
import frequencies
import masked
import numpy as np
import polarized
import pytest
import real_size_polarized
import real_size_tau_nl
import results
import temperature
import temperature_rows
from lensed_skies import mean_amplitude, response_shortfall
from scipy import stats
from small_builds import TRUE_TAU_NL

from cmblenslike.build.reduce.covariance import AmplitudeCheck
from cmblenslike.maps.band_limit import missing_power
from cmblenslike.theory.spectra import binned


def assert_measured(value, error, truth=1, *, resolution=0.25):
    """It agrees with ``truth``, and could have been told from zero and from twice that."""
    assert error < resolution
    assert value == pytest.approx(truth, abs=3.5 * error)


def by_name(rows):
    return {row.quantity: (row.value, row.error) for row in rows}


def test_the_mean_reconstruction_is_the_signal_and_both_biases():
    found = by_name(temperature_rows.mean_rows())
    assert_measured(*found["Mean A, fixed N0"], resolution=0.002)
    assert_measured(*found["Multiple of N1 in the mean power"], resolution=0.01)


def test_the_temperature_skies_have_each_cross_term():
    fixed, empirical, _, e8, d4 = by_name(temperature_rows.term_rows()).values()
    for figure in fixed, e8, d4:
        assert_measured(*figure)
    assert_measured(*empirical, truth=0, resolution=0.05)


def test_eq_65_has_the_width_of_the_scatter_and_eq_64_is_too_narrow():
    cases = {name: case for name, *case in temperature_rows.likelihood_cases()}
    field, power = (
        likelihood.width_test(rows)
        for likelihood, rows in map(cases.get, ("Eq. 64", "Eq. 65 with Eq. 28"))
    )
    error = (2 * len(power.peaks)) ** -0.5
    assert abs(power.excess) < 0.05 + 2 * error  # The paper's own agreement is 5%.
    assert field.excess > 0.3 - 2 * error


def test_the_fisher_errors_rise_as_in_the_paper():
    assert [row.value for row in fisher_rises.rows()] == pytest.approx([0.005, 0.007], abs=5e-4)


def test_the_polarized_skies_have_every_term_and_need_those_beyond_the_paper():
    found = polarized.measurements()
    for test in ("E8", "D4 with our terms", "chi^2, all terms", "chi^2 with a fixed N0, all terms"):
        for figure in found[test].values():
            assert_measured(*figure)
    for test in ("D4 alone", "chi^2, E8 and D4 alone"):
        value, error = found[test]["bb"]
        assert value > 1 + 6 * error
    assert_measured(*polarized.response_to_lenses())


def test_the_skies_of_the_real_size_fit_and_lack_only_what_the_formula_for_n1_does():
    experiment = real_size_polarized.EXPERIMENT
    found = polarized.measurements(experiment)
    for test in ("E8", "chi^2, all terms", "chi^2 with a fixed N0, all terms"):
        for figure in found[test].values():
            assert_measured(*figure)
    assert_measured(*polarized.amplitude_scatter(experiment), resolution=0.05)
    assert_measured(*real_size_polarized.default_amplitude(), resolution=5e-4)
    skies = experiment.skies
    excess, pairs = (
        (skies["pp"] - skies["input"])[:, -2:],
        (skies["paired_n1"] - skies["n1"])[:, -2:],
    )
    error = np.hypot(stats.sem(excess), stats.sem(pairs))
    assert np.all(excess.mean(axis=0) < -3 * error)
    assert np.all(np.abs(excess.mean(axis=0) - pairs.mean(axis=0)) < 3 * error)


@pytest.mark.parametrize("estimator", real_size_tau_nl.ESTIMATORS)
def test_the_likelihood_recovers_tau_nl_from_the_skies_of_the_real_size(estimator):
    rows = zip(TRUE_TAU_NL, real_size_tau_nl.recovery(estimator), strict=True)
    for truth, (mean, peak, (covered, count)) in rows:
        for figure in mean, peak:
            assert_measured(*figure, truth=truth, resolution=140)
        assert covered >= stats.binom.ppf(0.005, count, 0.95)


def test_the_response_is_that_of_the_gradient_spectra_on_the_sphere():
    estimator = temperature.lensing_model().estimator
    of_temperature = response_shortfall(temperature.skies(), temperature.model(), estimator, 3000)
    for measured, error, predicted in of_temperature, polarized.response():
        assert predicted > 5 * error
        assert measured == pytest.approx(predicted, abs=3 * error)


def test_the_mean_amplitude_needs_no_monte_carlo_normalization():
    studies = {"temperature": temperature.model(order="all"), "polarized": polarized.model()}
    for name, dataset in studies.items():
        assert mean_amplitude(results.load(name), dataset)[0] == pytest.approx(1, abs=0.0015)


def test_the_skies_lack_the_power_that_their_band_limit_implies():
    fiducial, windows = temperature.fiducial(), temperature.model().blocks["tt"].windows
    smoothing = temperature.skies()["smoothing/tt"]
    lacking = binned(fiducial.lensed["tt"] - fiducial.unlensed["tt"], windows) - smoothing.mean(0)
    expected, error = (
        binned(missing_power(fiducial, 3000, 2750)["tt"], windows),
        stats.sem(smoothing),
    )
    assert np.mean((lacking / error) ** 2) > 100
    assert_measured(np.mean(((lacking - expected) / error) ** 2), np.sqrt(2 / len(error)))


@pytest.mark.parametrize(("name", "spectra"), error_bars.CASES[:3])
def test_the_analytic_error_of_the_lensing_amplitude_is_its_scatter(name, spectra):
    joint, _, marginalized, _ = error_bars.analytic_ratios(name, spectra)[0]
    assert [joint, marginalized] == pytest.approx([1, 1], abs=0.03)


@pytest.mark.parametrize(("name", "spectra"), error_bars.CASES)
@pytest.mark.parametrize("count", [100, 300])
def test_the_default_errors_are_right_to_a_tenth_in_nine_draws_of_ten(name, spectra, count):
    draws = 40
    within = np.sum(np.abs(error_bars.ratios(name, spectra, count, draws) - 1) < 0.1, axis=0)
    assert within.min() >= stats.binom.ppf(0.005, draws, 0.9)


@pytest.mark.parametrize("name", masked.MASKS)
def test_todays_analytic_covariance_fits_the_masked_skies(name, tmp_path):
    """Without its terms for edges, TT's is 1.46 behind the untapered mask, and lensing's 1.2."""
    analytic = masked.build(tmp_path, name, 24, covariance="analytic").analytic
    analytic = analytic.with_terms(analytic.terms.keys() - {"mean_field"})
    skies = np.hstack([results.load(name)[block] for block in analytic.blocks])
    ratios = AmplitudeCheck.of(analytic, skies).ratios
    assert ratios == pytest.approx(dict.fromkeys(ratios, 1), abs=0.1)


def test_the_fitted_n0_takes_out_most_of_the_scatter_that_the_data_lack():
    plain, fitted, exact = masked.stand_in_scatter("untapered")
    assert plain > 1.12 * exact
    assert fitted == pytest.approx(exact, rel=0.05)


def test_clusters_bias_the_plain_combination_but_not_the_deprojected_and_every_block_closes():
    stored = results.load("frequencies")
    for plain, left in zip(stored["plain"].T, stored["deprojected"].T, strict=True):
        assert plain.mean() - 3 * stats.sem(plain) > 1
        assert abs(left.mean()) + 3 * stats.sem(left) < 0.2
    doubt = np.sqrt(1 / frequencies.SIMULATIONS + 1 / frequencies.HELD_OUT)
    for label in "deprojected", "stated":
        for name in frequencies.BLOCKS:
            shift, chi_squared = stored[f"{label}_{name}"].mean(axis=0)
            assert abs(shift) < 3 * doubt
            assert chi_squared == pytest.approx(1, abs=0.25)


def test_clusters_bias_the_plain_estimator_by_over_one_sigma_and_the_hardened_by_under_a_fifth():
    biases = foregrounds.hardening_biases()
    (_, plain, doubt), (_, left, left_doubt) = (
        biases["Plain"],
        biases["Hardened against the profile"],
    )
    assert plain - 3 * doubt > 1
    assert abs(left) + 3 * left_doubt < 0.2


@pytest.mark.parametrize("study", foreign_skies.STUDIES)
def test_every_block_closes_on_the_skies_that_other_codes_made(study):
    found = results.load(f"foreign_{study}")
    assert len(found["responses"]) >= 100
    assert_measured(*foreign_skies.response_ratio(found), resolution=0.02)
    for name in foreign_skies.blocks_of(found):
        own = foreign_skies.closure(found, name)
        assert_measured(*own["bias"], truth=0, resolution=0.35)
        assert_measured(*own["scatter"])
        assert_measured(*own["variance"])
        assert stats.chi2.sf(*own["mean"]) > 1e-3
