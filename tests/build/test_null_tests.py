"""Null tests are uniform on clean skies, and see each kind of fault."""

import numpy as np
import pytest
from scipy import stats
from small_builds import run, split

import cmblenslike
from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.base.errors import InputError
from cmblenslike.build.null_tests.statistic import Statistic
from cmblenslike.dataset.null_tests import NullTests
from cmblenslike.plots.null_tests import plot_null_tests, plot_series
from cmblenslike.summary import summary_text
from cmblenslike.theory.binning import Bins

CLEAN = 40
FAULTS = [
    {"point_sources": {"count": 3, "power": 4e7}},
    {"extra_beam": [0, 60]},
    {"polarization_angle": 2},
]


def statistic(values, simulations):
    return Statistic("x", Bins.from_edges(range(2, values.shape[1] + 3)), values, simulations)


@pytest.mark.parametrize("bins", [3, 9], ids=["as they are", "merged"])
def test_p_values_are_uniform_with_few_simulations(bins):
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(600, 11, bins)) @ rng.normal(size=(bins, bins)) + 5
    found = [statistic(values, 10)(0)[0] for values in draws]
    assert stats.kstest([test.probability for test in found], "uniform").pvalue > 0.01
    # The chi^2 distribution, which ignores the noise of the covariance, would not do.
    assert stats.kstest([test.chi_squared for test in found], stats.chi2(3).cdf).pvalue < 1e-4


def test_a_simulation_gets_the_p_value_that_it_would_have_as_the_data():
    values = np.random.default_rng(1).normal(size=(14, 3))
    as_data = statistic(values[1:], 12)(0)[0].probability
    assert statistic(values, 13)(0)[1][0] == pytest.approx(as_data)


@pytest.mark.parametrize(("correlation", "expected"), [(0, 1 - 0.99**5), (1, 0.01)])
def test_the_chance_of_the_worst_allows_for_correlated_tests(correlation, expected):
    rng = np.random.default_rng(2)
    rows = (1 - correlation) * rng.normal(size=(5, 4001)) + correlation * rng.normal(size=4001)
    rows[:, 0] = 0
    rows[0, 0] = stats.norm.isf(0.005)
    tests, simulated = zip(*(statistic(row[:, None], 4000)(0) for row in rows), strict=True)
    found = NullTests(tests, np.transpose(simulated))
    assert found.chance_of_worst == pytest.approx(expected, abs=4 * (expected / 4000) ** 0.5)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    bins = {"edges": [4, 14, 30]}
    return run(
        tmp_path_factory.mktemp("store"),
        24,
        nside=16,
        lmax=32,
        splits=[split(10)] * 2,
        lensing={"cmb_range": [2, 32], "bins": bins, "monte_carlo_normalization": False},
        tau_nl={"estimator": "temperature", "cmb_range": [2, 32], "range": [1, 12], "modulated": 2},
        maps={"halves": {"difference": "splits"}},
        reconstructions={
            "same": {"like": "tau_nl", "modulated": 3},
            "low": {"like": "lensing", "cmb_range": [2, 24]},
            "hardened": {"like": "tau_nl", "hardened_against": "point_sources"},
            "halves": {"like": "tau_nl", "maps": "halves"},
        },
        simulations={"input_lmax": 64},
        covariance="analytic",
        held_out=[{"count": CLEAN}, *({"count": 2, **fault} for fault in FAULTS)],
    )


def test_clean_skies_pass_the_default_tests(result):
    curls = ["curl of lensing", "curl of low"]
    # The difference of `same` would only be a multiple of tau_NL, and so give it away.
    shapes = [f"shape of {name}" for name in ("tau_nl", "same", "hardened")]
    differences = ["low less lensing", "hardened less tau_nl"]
    names = [*curls, *differences, *shapes, "null map halves", "EB", "TB"]
    assert [test.name for test in result.dataset.null_tests.tests] == names
    found = np.array([sky.null_tests.probabilities for sky in result.held_out[0]])
    # The skies share 24 simulations, which moves a test's mean p by 0.07, and chance by 0.05.
    assert found.mean(axis=0) == pytest.approx(0.5, abs=0.25)
    assert found.mean() == pytest.approx(0.5, abs=0.1)
    assert sum(sky.null_tests.failed for sky in result.held_out[0]) <= 1


@pytest.mark.parametrize(
    ("group", "name"), [(1, "hardened less tau_nl"), (2, "null map halves"), (3, "EB")]
)
def test_each_fault_trips_its_test(result, group, name):
    for sky in result.held_out[group]:
        assert sky.null_tests[name].failed and sky.null_tests.failed
        assert "Do not trust the results" in summary_text(sky)


def test_the_blocks_amplitude_in_the_series_is_that_of_its_fit(result):
    fit, (value, error) = (
        lensing_estimator(result.dataset),
        result.dataset.series.amplitudes["lensing"],
    )
    # Their weights differ a little, and the scatter of 24 simulations is known to 15%.
    assert value == pytest.approx(fit.value, abs=0.3 * fit.error)
    assert error == pytest.approx(fit.error, rel=0.4)


def test_eb_measures_the_angle(result):
    for sky in result.held_out[3]:
        shift = sky.null_tests["EB"].shift
        assert shift.value == pytest.approx(2, abs=4 * shift.error + 0.3) and shift.error < 0.3


def test_a_shift_of_three_errors_is_as_rare_as_three_sigma_with_few_simulations():
    bins, beyond = Bins.from_edges([2, 10]), 0
    for values in np.random.default_rng(0).normal(size=(4000, 9, 1)):
        shift = Statistic("EB", bins, values, 8, ("angle", values[:, 0]))(0)[0].shift
        beyond += abs(shift.value) > 3 * shift.error
    # The plain scatter of 8 simulations would give 80.
    assert stats.poisson.ppf(0.001, 10.8) <= beyond <= stats.poisson.isf(0.001, 10.8)


def test_tests_and_series_are_stored_and_drawn(result, tmp_path):
    result.dataset.save(tmp_path / "a.npz")
    loaded = cmblenslike.load(tmp_path / "a.npz")
    assert summary_text(loaded) == summary_text(result.dataset)
    assert "hardened  to L = 10" in summary_text(loaded)
    np.testing.assert_array_equal(
        loaded.series.modulations["tau_nl"].estimates, loaded.tau_nl.estimates
    )
    figure = plot_null_tests(loaded.null_tests, tmp_path / "tests.pdf", simulated=True)
    drawn = [line.get_xdata()[0] for line in figure.axes[2].lines if line.get_marker() == "o"]
    assert drawn == pytest.approx(loaded.null_tests.probabilities)
    figure = plot_series(loaded.series, tmp_path / "series.pdf", simulated=True)
    assert [axes.get_title() for axes in figure.axes[:3]] == ["tau_nl", "same", "hardened"]


def test_a_fault_needs_one_value_for_each_split(tmp_path):
    bins = {"tt": {"edges": [10, 20]}}
    with pytest.raises(InputError, match="extra_beam: give one, or one for each split"):
        run(tmp_path, 8, cmb=bins, simulated_data={"extra_beam": [1, 2, 3]})
