from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from cmblenslike import InputError, JointLikelihood, load
from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.dataset.bundled import SETTINGS
from cmblenslike.experiment.analytic import LensingModel
from cmblenslike.experiment.marginalize import cmb_transfer
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings
from cmblenslike.theory.response import n0_bias, response
from cmblenslike.theory.sources import LENSING, MODULATION

SMALL = {
    "noise": {"temperature": 2, "beam": 10},
    "sky_fraction": 0.5,
    "cmb": {"TT": {"range": [30, 629], "width": 10}},
    "lensing": {
        "estimator": "temperature",
        "cmb_range": [30, 630],
        "bins": {"edges": [8, 60, 200]},
    },
    "tau_nl": {"cmb_range": [30, 630], "range": [1, 10], "true_value": 5000},
}


def small(**changes):
    return forecast(ForecastSettings.from_dict(SMALL | changes))


@pytest.fixture(scope="module")
def scatter_free():
    return small()


def test_a_seeded_draw_repeats_and_scatters_as_its_covariance_says(scatter_free):
    first, again = small(seed=5), small(seed=5)
    assert np.array_equal(first.values, again.values)
    assert np.array_equal(first.tau_nl.estimates, again.tau_nl.estimates)
    assert scatter_free.tau_nl.estimates == pytest.approx(5000)
    chi_squared = JointLikelihood(first, use="tt pp").chi_squared(first.fiducial.lensed)
    assert 0.001 < stats.chi2.cdf(chi_squared, first.size) < 0.999


def hardened_against(sources):
    lensing = SMALL["lensing"] | {"hardened_against": sources}
    return small(lensing=lensing, tau_nl=None, cmb={}).covariance()


def test_a_profile_is_a_width_or_the_root_of_a_table_and_a_narrow_one_is_a_point(tmp_path):
    ell = np.arange(20, 700)
    squared = ell * (ell + 1.0)
    power = 7 * squared * np.exp(-squared * np.radians(20 / 60) ** 2 / (8 * np.log(2)))
    np.savetxt(tmp_path / "tsz.txt", np.transpose([ell, power]), header="l tt")
    table = {"file": tmp_path / "tsz.txt", "convention": "D_l", "unit": "uK^2"}
    wide, point = hardened_against({"Profile": 20}), hardened_against("Point_Sources")
    np.testing.assert_allclose(hardened_against({"profile": table}), wide, rtol=1e-5)
    np.testing.assert_allclose(hardened_against({"profile": 0.01}), point, rtol=1e-5)
    assert np.abs(np.diag(wide) / np.diag(point) - 1).max() > 5e-3


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ({"profile": 200}, "under 0.001 of its peak at l = 154"),
        ({"profile": 0}, "hardened_against.*profile.*greater than 0"),
        ("clusters", "hardened_against.*'point_sources', or .*profile"),
    ],
)
def test_a_profile_that_cannot_be_used_is_refused(sources, message):
    with pytest.raises(InputError, match=message):
        hardened_against(sources)


def test_fixed_n0_brings_equations_30_and_36(scatter_free):
    fixed = small(lensing=SMALL["lensing"] | {"n0": "analytic"}, tau_nl=None)
    assert fixed.terms.keys() - scatter_free.terms.keys() == {
        "n0_variance",
        "n0_coupling",
        "noise_cross",
        "D2",
    }
    assert "noise_cross" not in fixed.with_cross_terms([]).terms


def test_linear_corrections_follow_a_recomputed_response_and_n1(scatter_free):

    settings, fiducial = ForecastSettings.from_dict(SMALL), scatter_free.fiducial
    block = scatter_free.blocks["pp"]
    estimator = settings.lensing.quadratic_estimator(LENSING, fiducial, settings.noise.spectra(630))
    n1 = block.windows @ LensingModel.from_estimator(estimator, fiducial, block.bins).n1
    # Signal and N1 are both quadratic in the CMB spectra and linear in the lenses'.
    for name, power in (("tt", 2), ("pp", 1)):
        changed = {**fiducial.lensed, name: 1.01 * fiducial.lensed[name]}
        shift = block.predict("pp", changed) - block.values
        np.testing.assert_allclose(shift, 0.01 * power * (block.values + n1), rtol=5e-3)


def test_a_fixed_n0_follows_the_true_cmb_power():
    settings = ForecastSettings.from_dict(
        SMALL | {"lensing": SMALL["lensing"] | {"n0": "analytic"}}
    )
    dataset = forecast(settings)
    fiducial, block = dataset.fiducial, dataset.blocks["pp"]
    estimator = settings.lensing.quadratic_estimator(LENSING, fiducial, settings.noise.spectra(630))
    model = LensingModel.from_estimator(estimator, fiducial, block.bins)
    # With TT 0.5% higher, and the weights as they were.
    n0 = n0_bias(replace(estimator, signal=1.005 * estimator.signal), block.bins.lmax)
    n1 = block.windows @ model.n1
    measured = 1.005**2 * (block.values + n1) - n1 + block.windows @ (n0 - model.n0)
    predicted = block.predict("pp", {**fiducial.lensed, "tt": 1.005 * fiducial.lensed["tt"]})
    assert np.all(measured > 1.1 * block.values)
    np.testing.assert_allclose(predicted - block.values, measured - block.values, rtol=0.005)


def test_bins_of_few_modes_are_refused_with_edges_that_do():
    cmb = {"ee": {"range": [2, 30], "width": 1}}
    with pytest.raises(InputError, match=r"cmb.ee: the bin from 2 to 2 has 2 modes") as refusal:
        small(cmb=cmb)
    assert "edges: [2, 7, 10, 12, 14, 16, 18, 20, ...]" in str(refusal.value)
    edges = [2, 7, 10, 12, 14, 16, 18, *range(20, 32)]
    assert small(cmb={"ee": {"edges": edges}}, lensing=None, tau_nl=None).size == 18
    with pytest.raises(InputError, match=r"lensing.bins: .* edges: \[2, 7\]"):
        small(lensing=SMALL["lensing"] | {"bins": {"edges": [2, 4]}})


def test_b_modes_add_a_tenth_to_the_response_of_a_deep_modulation_estimate():
    settings = ForecastSettings.from_file(SETTINGS / "low_noise.yaml")
    fiducial, noise = load("low_noise").fiducial, settings.noise.spectra(3000)
    with_b, without = (
        response(part.quadratic_estimator(MODULATION, fiducial, noise), 10)[2:]
        for part in (settings.tau_nl, settings.tau_nl.model_copy(update={"b_modes": False}))
    )
    assert np.mean(with_b / without) == pytest.approx(1.11, abs=0.02)


def test_an_estimator_without_b_modes_needs_no_curve_of_their_noise(tmp_path):
    levels = ForecastSettings.from_dict(SMALL).noise.spectra(630)
    file = tmp_path / "noise.txt"
    np.savetxt(file, np.c_[np.arange(631), levels["tt"], levels["ee"]], header="l tt ee")
    curves = {"curves": {"file": str(file), "convention": "C_l", "unit": "uK^2"}}
    alone = {"cmb": {}, "lensing": None, "tau_nl": SMALL["tau_nl"] | {"b_modes": False}}
    assert small(noise=curves, **alone).tau_nl.noise == pytest.approx(small(**alone).tau_nl.noise)
    with pytest.raises(InputError, match="bb"):
        small(noise=curves, cmb={}, lensing=None)


def test_the_marginalized_error_of_low_noise_is_the_scatter_of_its_estimator():
    dataset = load("low_noise")
    alone = lensing_estimator(replace(dataset.marginalized(), fiducial=dataset.fiducial))
    draws = np.random.default_rng(0).standard_normal((4000, dataset.size))
    draws = draws @ np.linalg.cholesky(dataset.covariance()).T
    data = draws[:, dataset.slices["pp"]] - draws @ cmb_transfer(dataset, dataset.fiducial.lensed).T
    assert np.std(data @ alone.weights) == pytest.approx(alone.error, rel=3 / np.sqrt(8000))
    assert alone.error == pytest.approx(0.0034, abs=1.5e-4)


@pytest.mark.parametrize("name", ["schmittfull2013", "low_noise"])
def test_bundled_data_sets_were_made_from_their_settings(name):
    recorded = ForecastSettings.from_dict(load(name).provenance["settings"])
    assert recorded == ForecastSettings.from_file(SETTINGS / f"{name}.yaml")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fsky": 1}, "'fsky' is not one of splits, cmb, .*, cosmology, noise, sky_fraction"),
        ({"sky_fraction": 40}, "sky_fraction.cmb: Input should be less than or equal to 1"),
        ({"sky_fraction": {"cmb": 0.2, "lensing": 0.3, "overlap": 0.3}}, "this overlap"),
        ({"cmb": {"tt": {"edges": [30, 20]}}}, "increasing"),
        ({"cmb": {"tt": {"range": [2, 10**6], "width": 5}}}, "less than or equal to 20000"),
        ({"cmb": {"tt": {"width": 5}}}, "either edges, or range and width"),
        ({"cmb": {"tt": {"edges": [30, 60], "width": 5}}}, "either edges, or range and width"),
        ({"noise": {"temperature": 2}}, "either temperature and beam"),
        ({"tau_nl": {"cmb_range": [2, 20]}}, "L = 50 cannot be reconstructed"),
        ({"noise": {"temperature": 2, "beam": 3000}}, "leaves no signal"),
        ({"cosmology": {"H0": 70, "omega_baryon": 1}}, "cosmology: CAMB refuses it.*omega_baryon"),
    ],
)
def test_bad_settings_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        small(**changes)


def test_splits_cost_the_noise_terms_that_they_leave_out():
    noisy = {"noise": {"temperature": 1e5, "beam": 10}, "tau_nl": None, "derivative_order": "first"}
    whole, split = small(**noisy), small(**noisy, splits=4)
    coadd = small(**noisy, splits=4, lensing=SMALL["lensing"] | {"across_splits": False})
    for dataset, lensing_cost in (split, 4**4 / 24), (coadd, 1):
        ratios = np.diag(dataset.covariance()) / np.diag(whole.covariance())
        np.testing.assert_allclose(ratios[dataset.slices["tt"]], 4 / 3, rtol=0.01)
        np.testing.assert_allclose(ratios[dataset.slices["pp"]], lensing_cost, rtol=0.01)
    with pytest.raises(InputError, match="across_splits needs two splits or more"):
        small(lensing=SMALL["lensing"] | {"across_splits": True})
