"""Forecasts of several experiments, on a short stretch of the small universe."""

import numpy as np
import pytest
from small_universe import small_universe

from cmblenslike import InputError, JointLikelihood
from cmblenslike.dataset.bundled import SETTINGS
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings

BINS = {"range": [10, 129], "width": 20}
MEASURED = {
    "cmb": dict.fromkeys(["tt", "te", "ee", "bb"], BINS),
    "lensing": {"cmb_range": [10, 130], "bins": {"edges": [4, 10, 30]}},
}
TAU_NL = {"cmb_range": [10, 100], "range": [1, 3]}
OVERLAP = [{"between": ["a", "b"], "fraction": 0.5}]


def noise(level):
    return {"temperature": level, "beam": 10}


def experiment(name, level=8, **changes):
    return {"name": name, "noise": noise(level), "sky": 0.5, "cmb": {"tt": BINS}} | changes


def run(**settings):
    return forecast(ForecastSettings.from_dict(settings), fiducial=small_universe())


def error(dataset, spectrum):
    """Return the error of the amplitude of one spectrum, with the others known."""
    slope = np.concatenate([b.values * (b.spectrum == spectrum) for b in dataset.blocks.values()])
    errors = np.sqrt(np.diag(covariance := dataset.covariance()))
    slope, correlation = slope / errors, covariance / np.outer(errors, errors)
    return (slope @ np.linalg.solve(correlation, slope)) ** -0.5


def test_two_deep_experiments_on_one_sky_are_better_than_one_and_worse_than_their_coadd():
    both = run(experiments=[experiment(name, 30, **MEASURED) for name in "ab"], overlaps=OVERLAP)
    coadd = run(noise=noise(30 / np.sqrt(2)), sky_fraction=0.5, **MEASURED)
    one = both.select(["a"])
    for spectrum in ("bb", "pp"):
        assert error(coadd, spectrum) < error(both, spectrum) < 0.97 * error(one, spectrum)
    assert error(both, "tt") == pytest.approx(error(coadd, "tt"), rel=0.05)
    assert error(both.with_cross_terms([]), "tt") < 0.8 * error(coadd, "tt")
    assert list(both.lensing_alone.blocks) == ["a.pp", "b.pp"]


def test_each_experiment_has_its_own_parameters_sky_and_noise():
    first = experiment("A", 500, templates={"dust": "point_sources"})
    second = experiment("b", sky=0.25, calibration={"overall": "gain"}, tau_nl=TAU_NL)
    dataset = run(experiments=[first, second], overlaps=[OVERLAP[0] | {"fraction": 0.1}])
    alone = run(noise=noise(8), sky_fraction=0.25, cmb={"tt": BINS}, tau_nl=TAU_NL)
    np.testing.assert_array_equal(dataset.select(["b"]).covariance(), alone.covariance())
    np.testing.assert_array_equal(dataset.tau_nl.covariance, alone.tau_nl.covariance)
    lensed, windows = dataset.fiducial.lensed, dataset.blocks["a.tt"].windows
    variance = windows**2 @ (2 * lensed["tt"][:130] ** 2 / (2 * np.arange(130) + 1))
    shared = dataset.terms["shared_sky"]["a.tt", "b.tt"]
    np.testing.assert_allclose(shared, np.diag(variance) * 0.1 / (0.5 * 0.25))
    parameters = {name: set(block.parameters) for name, block in dataset.blocks.items()}
    assert parameters == {"a.tt": {"A_a", "dust"}, "b.tt": {"gain"}}
    assert JointLikelihood(dataset, use="tt").chi_squared(lensed) == pytest.approx(0, abs=1e-9)


def test_a_list_of_one_has_bare_names():
    assert list(run(experiments=[experiment("a")]).blocks) == ["tt"]


def test_the_example_is_valid():
    settings = ForecastSettings.from_file(SETTINGS / "two_experiments.yaml")
    assert ForecastSettings.from_dict(settings.model_dump(mode="json")) == settings


@pytest.mark.parametrize(
    ("second", "changes", "message"),
    [
        ({}, {"overlaps": []}, "the overlap of a.cmb and b.cmb is needed"),
        ({}, {"noise": noise(1)}, "noise: with a list of experiments, give each its own"),
        ({}, {"experiments": []}, "give noise and sky_fraction, or a list"),
        ({"name": "A"}, {}, "two are named a"),
        ({"cmb": {}}, {}, "experiments.1: give at least one of"),
        ({"tau_nl": TAU_NL}, {}, "a and b each ask for one"),
        ({"calibration": {"overall": "A_a"}}, {}, "two calibrations or templates are named A_a"),
        ({"cmb": {"tt": {"edges": [2, 4]}}}, {}, "b: cmb.tt: the bin from 2 to 3"),
    ],
)
def test_bad_settings_are_named(second, changes, message):
    experiments = [experiment("a", tau_nl=TAU_NL), experiment("b") | second]
    with pytest.raises(InputError, match=message):
        run(**{"experiments": experiments, "overlaps": OVERLAP} | changes)
