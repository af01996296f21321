import numpy as np
import pytest
from scipy import stats

from cmblenslike import InputError, JointLikelihood, load
from cmblenslike.analytic import LensingModel
from cmblenslike.bundled import SETTINGS
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings
from cmblenslike.theory.sources import LENSING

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
    estimator = settings.lensing.describe(LENSING, fiducial, settings.noise.spectra(630))
    n1 = block.windows @ LensingModel.from_estimator(estimator, fiducial, block.bins).n1
    # Signal and N1 are both quadratic in the CMB spectra and linear in the lenses'.
    for name, power in (("tt", 2), ("pp", 1)):
        changed = {**fiducial.lensed, name: 1.01 * fiducial.lensed[name]}
        shift = block.predict("pp", changed) - block.values
        np.testing.assert_allclose(shift, 0.01 * power * (block.values + n1), rtol=5e-3)


@pytest.mark.parametrize("name", ["schmittfull2013", "low_noise"])
def test_bundled_data_sets_were_made_from_their_settings(name):
    recorded = ForecastSettings.from_dict(load(name).provenance["settings"])
    assert recorded == ForecastSettings.from_file(SETTINGS / f"{name}.yaml")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fsky": 1}, "'fsky' is not one of cosmology, noise, sky_fraction"),
        ({"sky_fraction": 40}, "sky_fraction.cmb: Input should be less than or equal to 1"),
        ({"sky_fraction": {"cmb": 0.2, "lensing": 0.3, "overlap": 0.3}}, "this overlap"),
        ({"cmb": {"tt": {"edges": [30, 20]}}}, "increasing"),
        ({"cmb": {"tt": {"range": [2, 10**6], "width": 5}}}, "less than or equal to 20000"),
        ({"cmb": {"tt": {"width": 5}}}, "either edges, or range and width"),
        ({"tau_nl": {"cmb_range": [2, 20]}}, "L = 50 cannot be reconstructed"),
        ({"noise": {"temperature": 2, "beam": 3000}}, "leaves no signal"),
        ({"cosmology": {"H0": 70, "omega_baryon": 1}}, "cosmology: CAMB refuses it.*omega_baryon"),
    ],
)
def test_bad_settings_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        small(**changes)
