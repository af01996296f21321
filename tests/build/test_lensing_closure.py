"""Lensing and CMB bandpowers from simulated skies in the small universe."""

import numpy as np
import pytest
from scipy import stats
from small_builds import (
    CMB_BINS,
    LENSING,
    MASK,
    lensing_build,
    lensing_closure,
    point_source_build,
    point_source_closure,
    run,
    split,
)

from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.build.checks import curl_test, describe_checks
from cmblenslike.build.reduce.lensing import LensingBandpowers
from cmblenslike.build.report import plot_report
from cmblenslike.experiment.marginalize import cmb_transfer

TEMPERATURE = LENSING | {"estimator": "temperature"}
EXPECTED = {
    "largest bias of a bin, in sigma": 0,
    "chi2 per bin": 1,
    "scatter of chi2, over sqrt(2 bins)": 1,
    "amplitude": 1,
    "scatter over analytic error": 1,
    "scatter over error": 1,
    "rise with 20% more lensing": 0.2,
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.mark.parametrize("masked", [False, True], ids=["full", "masked"])
@pytest.mark.parametrize("estimator", ["temperature", "minimum_variance"])
def test_held_out_skies_recover_the_input(store, tmp_path, estimator, masked):
    result = lensing_build(store, estimator, masked, 48, 150, boosted=12)
    figures = lensing_closure(result)
    for name, (value, error) in figures.items():
        assert value == pytest.approx(EXPECTED[name], abs=3 * error), name
    # A variance that was wrong by a factor of 1.5, either way, lies outside those tolerances.
    assert 3 * figures["scatter over analytic error"][1] < 1 - 1.5**-0.5
    assert 3 * figures["chi2 per bin"][1] < 1 - 1 / 1.5
    fit = lensing_estimator(result.dataset)
    assert fit.value == pytest.approx(1, abs=3.5 * fit.error)
    assert curl_test(result).probability > 0.0005
    assert "12 held-out skies, A_phiphi = 1.2" in describe_checks(result)
    assert "Held-out scatter of each amplitude over its error" in describe_checks(result)
    plot_report(result, tmp_path / "report.png")
    assert (tmp_path / "report.png").stat().st_size > 100_000


def full_sky(store, *, covariance="mixed", **lensing):
    """The skies of the first test above, combined in another way."""
    settings = {"cmb": {"tt": CMB_BINS}, "lensing": TEMPERATURE | lensing}
    return run(store, 48, covariance=covariance, **settings)


def test_the_four_kinds_of_n0_agree(store):
    results = {
        kind: full_sky(store, n0=kind, monte_carlo_normalization=False, covariance="analytic")
        for kind in ("analytic", "monte_carlo", "empirical", "realization_dependent")
    }
    values = {kind: result.dataset.blocks["pp"].values for kind, result in results.items()}
    errors = np.sqrt(np.diag(results["analytic"].dataset.covariance(["gaussian"])))[-5:]
    assert np.all(np.abs(values["monte_carlo"] - values["analytic"]) < 4 * errors / np.sqrt(48))
    difference = values["realization_dependent"] - values["empirical"]
    assert np.all(np.abs(difference) < 4 * errors * np.sqrt(5 / 48))
    for kind, result in results.items():
        fixed = kind in ("analytic", "monte_carlo")
        assert {"noise_cross", "n0_variance"} & result.dataset.terms.keys() == (
            {"noise_cross", "n0_variance"} if fixed else set()
        )


def test_n0_follows_data_that_have_more_power_than_the_simulations(store):
    def amplitude(kind, power):
        settings = {"lensing": TEMPERATURE | {"n0": kind}, "simulated_data": {"power": power}}
        return lensing_estimator(run(store, 8, covariance="analytic", **settings).dataset).value

    # The signal itself goes as the square of the power.
    bias = {
        kind: amplitude(kind, 1.05) - 1.05**2 * amplitude(kind, 1)
        for kind in ("monte_carlo", "empirical", "realization_dependent")
    }
    assert bias["monte_carlo"] > 0.2
    assert (
        max(abs(bias["empirical"]), abs(bias["realization_dependent"])) < 0.15 * bias["monte_carlo"]
    )


def test_the_curl_tests_probability_is_uniform_for_skies_with_more_lensing(store):
    settings = {"cmb": {"tt": CMB_BINS}, "lensing": TEMPERATURE | {"n0": "empirical"}}
    result = run(store, 48, held_out=[{"count": 40, "A_phiphi": 1.2}], **settings)
    probabilities = [sky.null_tests["curl of lensing"].probability for sky in result.held_out[0]]
    assert stats.kstest(probabilities, "uniform").pvalue > 0.005


def test_n1_from_pairs_matches_the_analytic_one(store):
    reduction = full_sky(store, n1_pairs=24, covariance="analytic").reduction
    lensing, windows = reduction.lensing, reduction.lensing.model.windows
    worker = reduction.named["lensing"].worker
    pairs = [worker.store.read(task)["n1"] for task in worker.n1_pairs]
    ratios = (lensing.normalized(np.array(pairs))[:, 0] @ windows.T / (windows @ lensing.model.n1))[
        :, 3:
    ]
    error = ratios.mean(axis=1).std() / np.sqrt(len(pairs))
    assert error < 0.15
    assert ratios.mean() == pytest.approx(1, abs=3.5 * error)
    assert np.array_equal(lensing.n1, lensing.normalized(np.mean(pairs, axis=0)))


def test_no_covariance_counts_a_cross_term_twice(store):
    def cross_terms(dataset):
        return {name for name, term in dataset.terms.items() if ("tt", "pp") in term}

    mixed = full_sky(store).dataset
    assert cross_terms(mixed) == {"E8", "E8_response", "D4", "D4_n1", "ISW", "simulations_excess"}
    few = {"cmb": {"tt": {"edges": [10, 100, 250]}}, "covariance": "simulations"}
    result = run(store, 144, lensing=TEMPERATURE | {"bins": {"edges": [2, 40, 120]}}, **few)
    sampled = result.dataset
    assert cross_terms(sampled) == {"simulations"}
    assert sampled.sample_sizes == sampled.lensing_alone.sample_sizes == {"simulations": 144}
    with pytest.raises(ValueError, match="only as part of one measured"):
        sampled.with_cross_terms(["E8"])
    rows = np.hstack([result.simulations[name] for name in sampled.blocks])
    alone = result.simulations["pp"] - rows @ cmb_transfer(sampled, sampled.fiducial.lensed).T
    found = sampled.lensing_alone.covariance(["simulations"], hartlap=False)
    np.testing.assert_allclose(found, np.cov(alone.T), rtol=1e-9)


@pytest.mark.parametrize(
    ("n0", "normalized"),
    [("realization_dependent", True), ("realization_dependent", False), ("monte_carlo", False)],
)
def test_the_monte_carlo_fraction_is_the_scatter_between_sets_of_simulations(store, n0, normalized):
    lensing = TEMPERATURE | {"n0": n0, "monte_carlo_normalization": normalized}
    result = run(store, 144, lensing=lensing)
    records, values, fractions = result.reduction.named["lensing"], [], []
    for start in range(1, 136, 9):
        few = LensingBandpowers(
            records.reconstruction, records.of(records.worker.simulations[start : start + 8]), []
        )
        values.append(few.of_data(records.data)[0])
        fractions.append(np.diag(few.monte_carlo_fraction))
    expected = np.mean(fractions, axis=0) * np.diag(result.analytic.covariance())
    ratios = np.var(values, axis=0, ddof=1) / expected
    error = np.sqrt(2 / (len(values) - 1) / len(ratios))
    assert ratios.mean() == pytest.approx(1, abs=2.5 * error)


def test_skies_with_a_low_band_limit_still_give_the_fiducial_spectra(store):
    settings = {
        "cmb": {"tt": {"edges": [200, 257]}},
        "splits": [split(1)],
        "covariance": "analytic",
    }
    result = run(store, 40, simulations={"input_lmax": 256}, **settings)
    dataset, rows = result.dataset, result.simulations["tt"][:, 0]
    windows, error = dataset.blocks["tt"].windows, stats.sem(rows)
    assert windows @ result.reduction.analysis.sims.missing["tt"] > 10 * error
    assert rows.mean() == pytest.approx(dataset.predict(dataset.fiducial.lensed)[0], abs=3 * error)


def test_one_map_with_coloured_uneven_noise_has_unbiased_spectra(store):
    noisy = [split(200, contrast=4, knee=60)]
    result = run(
        store,
        16,
        splits=noisy,
        mask=MASK,
        cmb={name: {"range": [10, 109], "width": 20} for name in ("ee", "bb")},
        nside=64,
        lmax=128,
    )
    dataset = result.analytic
    model = [block.predict(name, dataset.fiducial.lensed) for name, block in dataset.blocks.items()]
    mean = np.hstack([result.simulations[name] for name in dataset.blocks]).mean(axis=0)
    assert (
        np.abs((mean - np.concatenate(model)) / np.sqrt(np.diag(dataset.covariance()) / 16)).max()
        < 3.7
    )


def test_the_optimal_filter_recovers_the_input(store):
    lensing = {
        "cmb_range": [12, 128],
        "bins": {"edges": [2, 20, 60]},
    }
    settings = {"nside": 64, "lmax": 128, "mask": MASK, "splits": [split(60, contrast=4)] * 2}
    result = run(
        store,
        8,
        filter={"kind": "optimal", "tolerance": 0.01},
        lensing=lensing,
        covariance="analytic",
        **settings,
    )
    lensing, records = result.reduction.lensing, result.reduction.named["lensing"]
    skies = records.of(records.worker.simulations)
    assert lensing.normalization == pytest.approx(1, abs=0.2)
    # The solver also returns multipoles below the estimator's range, which make no N0.
    before = lensing.n0_tracers(skies)
    assert skies["filtered"][:, :, 2:12].any()
    skies["filtered"][:, :, :12] *= 2
    assert np.array_equal(lensing.n0_tracers(skies), before)
    fit = lensing_estimator(result.dataset)
    assert fit.value == pytest.approx(1, abs=3.5 * fit.error)


def test_hardening_removes_the_bias_from_poisson_sources(store):
    plain, hardened = (
        point_source_closure(point_source_build(store, blind, False, 48, 16)) for blind in (0, 1)
    )
    (bias, error), (left, left_error) = (each["bias from sources"] for each in (plain, hardened))
    assert bias > 6 * max(error, left_error)
    assert abs(left) < 3.5 * left_error
    amplitude, error = hardened["amplitude without sources"]
    assert amplitude == pytest.approx(1, abs=3.5 * error)
