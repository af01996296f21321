"""A build's covariance: its sky fractions, what it takes from simulations, and its own test."""

import healpy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_builds import MASK, TAU_NL, run, split
from small_universe import small_universe

import cmblenslike
from cmblenslike.analysis.amplitudes import every_estimator
from cmblenslike.build.assemble import assemble
from cmblenslike.build.reduce.analytic import sky_coverage
from cmblenslike.build.reduce.covariance import AmplitudeCheck, held_out_check, with_covariance
from cmblenslike.build.reduce.sample_size import excess_scatter, simulations_needed
from cmblenslike.build.reduce.shrinkage import shrunk_covariance
from cmblenslike.build.settings import BuildSettings

DEEP = cmblenslike.load("low_noise").cut(dict.fromkeys(("tt", "te", "ee"), (30, 600)))


def drawn(covariance, count, seed):
    errors = np.sqrt(np.diag(covariance))
    root = np.linalg.cholesky(covariance / np.outer(errors, errors))
    return np.random.default_rng(seed).standard_normal((count, len(root))) @ root.T * errors


@pytest.mark.parametrize("kind", ["isotropic", "optimal"])
def test_sky_coverage_gives_the_covariance_of_masked_white_noise(kind):
    values = {"nside": 8, "lmax": 16, "splits": [split()], "simulations": {"count": 8}}
    values |= {"mask": {"sky_fraction": 0.6, "apodization": 2400}, "filter": {"kind": kind}}
    wanted = BuildSettings.from_dict(
        values | {"tau_nl": TAU_NL | {"cmb_range": [2, 16], "range": [1, 3], "modulated": 2}}
    )
    weighting = assemble(wanted, fiducial=small_universe()).reconstructions["tau_nl"].filter
    sky = sky_coverage(instrument := weighting.instrument, weighting)
    # A quadratic estimate holds the taper twice, unless the filter takes the bare mask.
    patterns = {"isotropic": instrument.apodized**2, "optimal": instrument.mask}
    weights = np.array([instrument.apodized, patterns[kind]]).reshape(2, -1) ** 2
    powers = np.random.default_rng(0).standard_normal((20_000, 768)) ** 2 @ weights.T
    found = np.cov((powers / weights.sum(axis=1)).T) * 768 / 2
    expected = [[1 / sky.cmb, sky.cross_scale], [sky.cross_scale, 1 / sky.lensing]]
    np.testing.assert_allclose(found, expected, rtol=3.5 * np.sqrt(2 / len(powers)))
    assert abs(sky.lensing / sky.cmb - 1) > 0.1


@settings(max_examples=12)
@given(count=st.integers(8, 60), seed=st.integers(0, 1000), factor=st.floats(0.3, 3))
def test_any_few_simulations_give_a_covariance_that_passes_its_test(count, seed, factor):
    samples = DEEP.values + factor * drawn(DEEP.covariance(), count, seed)
    mixed = with_covariance("mixed", DEEP, samples)
    cmblenslike.JointLikelihood(mixed, use=list(mixed.blocks))  # It needs a positive definite one.
    AmplitudeCheck.of(mixed, samples).require_passed("mixed")


def test_eight_simulations_do_not_spoil_an_exact_model():
    truth, lowest = DEEP.covariance(), []
    for seed in range(40):
        mixed = with_covariance("mixed", DEEP, DEEP.values + drawn(truth, 8, seed))
        fits = every_estimator(mixed).values()
        ratios = [fit.error / np.sqrt(fit.weights @ truth @ fit.weights) for fit in fits]
        lowest.append(min(*ratios, *np.sqrt(np.diag(mixed.covariance()) / np.diag(truth))))
    assert min(lowest) > 0.7


def test_the_printed_check_sees_a_covariance_that_only_fits_its_own_simulations():
    samples = DEEP.values + drawn(DEEP.covariance(), 2 * DEEP.size, 0)
    seen = AmplitudeCheck.of(with_covariance("simulations", DEEP, samples), samples).ratios
    unseen = held_out_check("simulations", DEEP, samples).ratios
    joint, made_of = "lensing given the CMB", round(len(samples) * 7 / 8)
    expected = 1 + excess_scatter(made_of, DEEP.size)
    assert unseen[joint] == pytest.approx(expected, rel=4 / np.sqrt(len(samples)))
    assert seen[joint] < 1 and expected > 1.4


def test_a_right_model_stays_and_many_simulations_overrule_a_wrong_one():
    ells = [np.arange(10.0, 22)]
    truth = 1.3 * 0.5 ** np.abs(np.subtract.outer(*2 * ells))

    def misfit(model, count):
        found = [shrunk_covariance(model, drawn(truth, count, seed), ells) for seed in range(20)]
        return np.sqrt(np.mean((found - truth) ** 2))

    assert misfit(truth, 40) < 0.25 * 1.3 / np.sqrt(40)
    assert misfit(np.eye(12), 4000) < 1.2 * 1.3 / np.sqrt(4000)


def test_an_amplitude_that_scatters_too_much_fails_the_model_and_corrects_the_mix():
    lensing = DEEP.slices["pp"]
    samples = DEEP.values + drawn(DEEP.covariance(), 300, 0)
    samples[:, lensing] *= 1 + 0.004 * np.random.default_rng(1).standard_normal((300, 1))
    with pytest.raises(cmblenslike.InputError, match=r"amplitude of lensing scatters 1\.[23]"):
        AmplitudeCheck.of(DEEP, samples).require_passed("analytic")
    ratios = AmplitudeCheck.of(with_covariance("mixed", DEEP, samples), samples).ratios
    assert ratios == pytest.approx(dict.fromkeys(ratios, 1), abs=0.1)


def test_excess_scatter_is_dodelson_and_schneiders():
    found = [excess_scatter(300, bins) for bins in (50, 150)]
    assert found == pytest.approx([0.09, 0.42], abs=6e-3)


def test_a_sample_covariance_of_the_size_asked_for_is_right_to_a_tenth():
    count = simulations_needed(4)
    samples = np.random.default_rng(0).standard_normal((2000, count, 4))
    precisions = np.linalg.inv([np.cov(rows.T) for rows in samples]) * (count - 6) / (count - 1)
    weights = precisions.sum(axis=2)
    ratios = np.linalg.norm(weights, axis=1) / np.sqrt(weights.sum(axis=1))
    assert np.mean(np.abs(ratios - 1) < 0.1) == pytest.approx(0.9, abs=0.035)


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ({"cmb": {"tt": {"edges": [10, 50, 90]}}}, "2 bandpowers from 37 .* at least 137"),
        ({"tau_nl": TAU_NL | {"range": [1, 30]}}, "30 multipoles of tau_nl from 37"),
    ],
)
def test_too_few_for_a_sample_covariance_are_refused_before_any_runs(tmp_path, blocks, message):
    with pytest.raises(cmblenslike.InputError, match=message):
        run(tmp_path, 37, covariance="simulations", **blocks)
    assert not list(tmp_path.rglob("*.npz"))


def test_the_mask_counts_against_the_modes_of_a_bin(tmp_path):
    with pytest.raises(cmblenslike.InputError, match="from 2 to 4 has 14 modes"):
        run(tmp_path, 8, mask=MASK, cmb={"tt": {"edges": [2, 5, 50]}})


@pytest.mark.parametrize("splits", [1, 4])
def test_the_analytic_errors_of_lensing_hold_where_half_the_sky_is_nine_times_noisier(
    splits, tmp_path
):
    north = healpy.pix2vec(32, np.arange(12 * 32**2))[2] > 0
    variance = splits * np.where(north, 9e3, 1e3)
    healpy.write_map(tmp_path / "variance.fits", variance, column_units="uK^2", dtype=float)
    noisy = {"beam": 60, "noise": {"variance": str(tmp_path / "variance.fits")}}
    lensing = {"estimator": "temperature", "cmb_range": [24, 64]}
    lensing |= {"bins": {"range": [20, 79], "width": 10}, "monte_carlo_normalization": False}
    options = {"nside": 32, "lmax": 64, "lensing": lensing, "covariance": "analytic"}
    result = run(tmp_path / "store", 200, splits=[noisy] * splits, **options)
    found, analytic = result.simulations["pp"].var(axis=0, ddof=1), result.analytic
    even = analytic.with_terms(analytic.terms.keys() - {"uneven_noise"})
    # The variances of six bins of 200 skies scatter by 4% together.
    assert np.mean(found / np.diag(analytic.covariance())) == pytest.approx(1, abs=0.15)
    assert np.mean(found / np.diag(even.covariance())) > 1.2
