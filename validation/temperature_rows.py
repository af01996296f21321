"""The figures of Schmittfull et al., beside ours."""

import numpy as np
from lensed_skies import (
    cross_block,
    input_variance,
    response_noise,
    response_shortfall,
    term_amplitude,
)
from results import Row
from scipy import stats
from temperature import (
    LAST_TT,
    SETTINGS,
    as_in_the_paper,
    fiducial,
    forecast_settings,
    lensing_model,
    model,
    per_multipole_correlation,
    skies,
    unbinned,
    values,
)

from cmblenslike.analysis.amplitudes import amplitudes, lensing_estimator
from cmblenslike.analysis.decorrelation import projected, rank_one
from cmblenslike.analysis.lensing_fits import GaussianField, GaussianPower
from cmblenslike.forecast import forecast

CROSS = ("E8", "D4", "noise_cross")


def _mean(quantity, published, samples, form=".3f"):
    return Row(quantity, published, np.mean(samples), stats.sem(samples), form)


def _ratio(quantity, published, ratio):
    """A ratio of a sample's standard deviation to an expected one."""
    return Row(quantity, published, ratio, ratio / np.sqrt(2 * len(skies()["pp"])))


def mean_rows():
    dataset = as_in_the_paper(model()).select(["pp"])
    block, covariance = dataset.blocks["pp"], model().select(["pp"]).covariance()
    residuals, n1 = skies()["pp"] - block.values, block.windows @ lensing_model().n1
    shapes = np.array([block.values, n1])
    weighted = np.linalg.solve(covariance, shapes.T)
    fitted = 1 + np.linalg.solve(shapes @ weighted, (residuals @ weighted).T)
    bias = residuals.mean(axis=0) / np.sqrt(np.diag(covariance))
    fixed = lensing_estimator(as_in_the_paper(model(empirical=False)).select(["pp"]))
    amplitude = lensing_estimator(dataset)
    measured, error, predicted = response_shortfall(
        skies(), model(), lensing_model().estimator, SETTINGS.simulations.input_lmax
    )
    return [
        _mean("Mean A, empirical N0", "1", amplitude(skies()["pp"]), ".4f"),
        _mean("Mean A, fixed N0", "1", fixed(skies()["pp_fixed_n0"]), ".4f"),
        Row("Mean response to the input phi", "1", 1 + predicted - measured, error, ".4f"),
        _mean("Multiple of C in the mean power, fitted with N1", "1", fitted[0]),
        _mean("Multiple of N1 in the mean power", "1", fitted[1]),
        Row(
            f"Rms bias of the {len(bias)} bins, in one sky's sigma",
            "0",
            np.sqrt(np.mean(bias**2)),
            len(residuals) ** -0.5,
        ),
    ]


def term_rows():
    """Each term's multiple in the skies' covariance, once the others are taken out."""
    sky, first, fixed = skies(), model(), model(empirical=False, order="all")
    every, variance = model(order="all"), input_variance(first)
    noise = cross_block(fixed, "tt", ["noise_cross"])
    besides = cross_block(every, "tt", every.terms)
    tests = [
        ("Noise term (Eq. 36) with a fixed N0", "1", sky["pp_fixed_n0"], noise),
        ("Noise term with the empirical N0", "0", sky["pp"], noise),
    ]
    rows = [Row(q, p, *term_amplitude(x, sky["tt"], t, others=besides)) for q, p, x, t in tests]
    for quantity, published, dataset in (("first order", "1", first), ("all orders", "", every)):
        e8, smoothing = cross_block(dataset, "tt", ["E8"]), sky["smoothing/tt"]
        found = term_amplitude(sky["input"], smoothing, e8, lensing_variance=variance)
        rows.append(Row(f"E8 at {quantity}, from the input phi", published, *found))
    d4 = term_amplitude(response_noise(sky), sky["tt"], cross_block(first, "tt", ["D4"]))
    return [*rows, Row("D4, from the estimate times the input phi", "not resolved", *d4)]


def shape_rows():
    def largest(dataset, label):
        return np.abs(per_multipole_correlation(dataset, cross_block(dataset, "tt", [label]))).max()

    first, second = rank_one(unbinned()).singular_values[:2]
    noise = largest(model(empirical=False), "noise_cross")
    return [
        Row("Largest correlation of single multipoles: noise term", "0.5%", noise, form=".2%"),
        Row(
            "Largest correlation of single multipoles: E8",
            "0.04%",
            largest(unbinned(), "E8"),
            form=".3%",
        ),
        Row(
            "Largest correlation of single multipoles: D4",
            "0.08%",
            largest(unbinned(), "D4"),
            form=".3%",
        ),
        Row("E8's first singular value, in uK^2", "8.3e-8", first, form=".2e"),
        Row("E8's first singular value over its second", "34", first / second, form=".1f"),
    ]


def paper_model(*cross, empirical=True, lmax=1002):
    return as_in_the_paper(model(empirical=empirical), *cross).cut({"pp": (2, lmax)})


def measured_correlation(dataset, *, empirical):
    """Return Eq. 58 over the theoretical errors, and its own error."""
    found, rows = amplitudes(dataset), values(dataset, empirical=empirical)
    pair = [(fit(rows) - fit(rows).mean()) / fit.error for fit in (found.lensing, found.smoothing)]
    return np.cov(pair)[0, 1], stats.sem(np.prod(pair, axis=0))


def amplitude_rows():
    rows = []
    published = {True: ("2.5-2.6%", "up to 1.05", "7%"), False: ("2.7%", "up to 1.07", "10%")}
    for empirical, (error, ratio, most) in published.items():
        kind = "empirical" if empirical else "fixed"
        dataset = paper_model(*CROSS, empirical=empirical)
        found, rows_of_skies = amplitudes(dataset), values(dataset, empirical=empirical)
        scatter = found.lensing(rows_of_skies).std(ddof=1)
        rows += [
            Row(f"Error of A, {kind} N0", error, found.lensing.error, form=".2%"),
            _ratio(f"Scatter of A over its error, {kind} N0", ratio, scatter / found.lensing.error),
            Row(
                f"Correlation of A and A', {kind} N0",
                f"up to {most}",
                found.correlation,
                form=".1%",
            ),
            Row(
                f"Correlation of A and A' in the skies, {kind} N0",
                "agrees",
                *measured_correlation(dataset, empirical=empirical),
                ".1%",
            ),
        ]
    for label, share in zip(CROSS, ("4-5%", "2%", "3-4%"), strict=True):
        alone = amplitudes(paper_model(label, empirical=label != "noise_cross")).correlation
        rows.append(Row(f"Correlation of A and A' from `{label}` alone", share, alone, form=".1%"))
    dataset = paper_model(*CROSS)
    found, whole = amplitudes(dataset), amplitudes(model().cut({"tt": (2, LAST_TT)}))
    every = amplitudes(model(order="all").cut({"tt": (2, LAST_TT), "pp": (2, 1002)})).correlation
    scatter = found.smoothing(values(dataset)).std(ddof=1)
    return [
        *rows,
        Row("Correlation of A and A' from all our terms, empirical N0", "", every, form=".1%"),
        Row("Error of A'", "3.9%", found.smoothing.error, form=".2%"),
        Row(
            "Error of A' with the lenses' variance of Eq. 24", "", whole.smoothing.error, form=".2%"
        ),
        _ratio("Scatter of A' over its Gaussian error", "1.01", scatter / found.smoothing.error),
        Row("Rise in the combined error (Eq. 61)", "up to 3.5%", found.error_rise - 1, form=".1%"),
    ]


def other_analysis_rows():
    rows = []
    for dataset, published in ((unbinned(), "70%"), (paper_model("E8"), "60%")):
        lmax = dataset.blocks["pp"].bins.lmax
        rise = lensing_estimator(projected(dataset)).error / lensing_estimator(dataset).error - 1
        rows.append(
            Row(f"Rise in A's error by projection, L <= {lmax}", published, rise, form=".0%")
        )
    planck = forecast(forecast_settings(edges=[40, 85, 130, 175]), fiducial=fiducial())
    for ends, published in zip(
        ((40, 84), (85, 129), (130, 174)), ("5%", "3.6%", "2%"), strict=True
    ):
        found = amplitudes(as_in_the_paper(planck, *CROSS).cut({"pp": ends})).correlation
        rows.append(
            Row("Correlation of A' and L = {} to {}".format(*ends), published, found, form=".1%")
        )
    sharp = forecast_settings(
        noise={"temperature": 18, "beam": 1}, edges=[2, 13, *range(35, 996, 40)]
    )
    found = amplitudes(as_in_the_paper(forecast(sharp, fiducial=fiducial()), "E8")).correlation
    return [*rows, Row("E8's correlation at 18 uK-arcmin, 1 arcmin", "10-11%", found, form=".1%")]


def likelihood_cases(lmax=2650):
    """Return the six panels of Fig. 9: a title, a likelihood, and its skies' bandpowers."""
    full = paper_model(empirical=False, lmax=lmax).select(["pp"])
    diagonal, empirical = full.with_terms(["gaussian"]), paper_model(lmax=lmax).select(["pp"])
    field, fixed = GaussianField(full, sky_fraction=1), values(full, empirical=False)
    n1 = full.blocks["pp"].windows @ lensing_model().n1
    bins = full.blocks["pp"].bins
    modes = bins.widths * (2 * bins.centres + 1)
    draws = np.random.default_rng(0).chisquare(modes, fixed.shape) - modes
    gaussian = full.values + draws * np.sqrt(np.diag(diagonal.covariance()) / (2 * modes))
    return [
        ("Eq. 64, N1 left in", field, fixed + n1),
        ("Eq. 64", field, fixed),
        ("Eq. 64 on Gaussian fields", field, gaussian),
        ("Eq. 65, diagonal", GaussianPower(diagonal), fixed),
        ("Eq. 65 with Eq. 28", GaussianPower(full), fixed),
        ("Eq. 65, diagonal, empirical N0", GaussianPower(empirical), values(empirical)),
    ]


def likelihood_rows(width_tests, tilt_tests):
    published = ("over 1.3", "1", "over 1.25", "within 5%", "within 5%")
    (title, first), *others = width_tests.items()
    rows = [_mean(f"Mean A: {title}", "1.09", first.peaks[:, 0])]
    for (title, test), expected in zip(others, published, strict=True):
        rows.append(_ratio(f"Scatter over width: {title}", expected, 1 + test.excess))
    areas = ("40-65%", "up to 14%", "up to 22%")
    for (title, test), expected in zip(tilt_tests.items(), areas, strict=True):
        error = (1 + test.excess) / np.sqrt(len(test.peaks))
        rows.append(Row(f"Excess area in (A, n): {title}", expected, test.excess, error, ".0%"))
    return rows
