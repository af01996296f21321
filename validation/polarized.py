"""A polarized experiment of 1 uK-arcmin, 1.4 arcmin and l <= 3000, in the small universe."""

from collections import defaultdict
from functools import cache

import numpy as np
import results
from lensed_skies import (
    cross_block,
    cross_misfit,
    input_variance,
    mean_amplitude,
    per_sky,
    response_noise,
    response_shortfall,
    term_amplitude,
)
from small_universe import ZOOM, small_universe

from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings
from cmblenslike.theory.lensed import lensed_spectra_derivative
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import CMB_SPECTRA

SKIES = 3000
LMAX, LAST_UNLENSED = 375, 500
NOISE = {"temperature": 1.0 * ZOOM}
BEAM = 1.4 * ZOOM
BANDPOWERS = {
    "cmb": {name: {"range": [4, LMAX], "width": 6} for name in ("tt", "te", "ee", "bb")},
    "lensing": {
        "cmb_range": [4, LMAX],
        "bins": {"edges": [2, 4, 7, 11, 16, 24, 36, 55, 85, 130, 190, 251], "fewest_modes": 12},
    },
}


def fiducial():
    return small_universe(LAST_UNLENSED)


def build_settings(count):
    lensing = BANDPOWERS["lensing"] | {"n0": "empirical", "monte_carlo_normalization": False}
    return BANDPOWERS | {
        "nside": 256,
        "lmax": LMAX,
        "splits": [{"beam": BEAM, "noise": NOISE}],
        "lensing": lensing,
        "covariance": "analytic",
        "simulations": {"count": count},
    }


def simulate(store, ranks):
    settings = BuildSettings.from_dict(build_settings(SKIES))
    if result := build(settings, store, fiducial=fiducial(), ranks=ranks):
        results.save("polarized", skies=per_sky(result))


@cache
def model(n0="realization_dependent"):
    """Return the forecast of this experiment, which holds the covariance that is tested."""
    noise, lensing = NOISE | {"beam": BEAM}, BANDPOWERS["lensing"] | {"n0": n0}
    values = BANDPOWERS | {"noise": noise, "sky_fraction": 1, "lensing": lensing}
    return forecast(ForecastSettings.from_dict(values), fiducial=fiducial())


def measurements():
    """Return each test's name, and for each CMB spectrum a value and its error."""
    skies, dataset, fixed = results.load("polarized"), model(), model("analytic")
    beyond_input, found = skies["pp"] - skies["input"], defaultdict(dict)
    for name in CMB_SPECTRA:
        cmb, smoothing = skies[name], skies[f"smoothing/{name}"]

        def block(*labels, of=dataset, name=name):
            return cross_block(of, name, labels)

        tests = {
            "E8": term_amplitude(
                skies["input"], smoothing, block("E8"), lensing_variance=input_variance(dataset)
            ),
            "D4 alone": term_amplitude(response_noise(skies), cmb, block("D4")),
            "D4 with our terms": term_amplitude(
                beyond_input, cmb, block("D4", "D4_n1", "D4_e_modes"), others=block("E8_response")
            ),
            "chi^2, E8 and D4 alone": cross_misfit(skies["pp"], cmb, papers_terms(dataset), name),
            "chi^2, all terms": cross_misfit(skies["pp"], cmb, dataset, name),
            "chi^2 with a fixed N0, the paper's terms": cross_misfit(
                skies["pp_fixed_n0"], cmb, papers_terms(fixed), name
            ),
            "chi^2 with a fixed N0, all terms": cross_misfit(
                skies["pp_fixed_n0"], cmb, fixed, name
            ),
        }
        for test, figure in tests.items():
            found[test][name] = figure
    return found


def papers_terms(dataset):
    return dataset.with_terms(dataset.terms.keys() - {"E8_response", "D4_n1", "D4_e_modes", "D2"})


def response_to_lenses():
    """Measure how the power beyond the input follows the input: what ``E8_response`` rests on."""
    skies, dataset = results.load("polarized"), model()
    block, unlensed = dataset.blocks["pp"], dataset.fiducial.unlensed
    ell = np.arange(block.windows.shape[1])
    changes = {"pp": block.windows * 2 * unlensed["pp"][ell] ** 2 / (2 * ell + 1)}
    changes |= lensed_spectra_derivative(unlensed, changes["pp"], LMAX)
    term = sum(m[:, : changes[n].shape[1]] @ changes[n].T for n, m in block.corrections.items())
    return term_amplitude(skies["input"], skies["pp"] - skies["input"], term)


def response():
    """Return :func:`lensed_skies.response_shortfall` for these skies."""
    settings = ForecastSettings.from_dict(model().provenance["settings"])
    estimator = settings.lensing.quadratic_estimator(
        LENSING, fiducial(), settings.noise.spectra(LMAX)
    )
    return response_shortfall(results.load("polarized"), model(), estimator, LAST_UNLENSED)


def lensing_misfit(*, without=()):
    """Return chi^2 per element of the lensing block's covariance, and its error."""
    dataset = model().select(["pp"])
    root = np.linalg.cholesky(dataset.covariance(dataset.terms.keys() - set(without)))
    rows = results.load("polarized")["pp"]
    excess = np.cov(np.linalg.solve(root, rows.T)) - np.eye(len(root))
    elements = len(root) * (len(root) + 1) / 2
    return np.sum(excess**2) * len(rows) / 2 / elements, np.sqrt(2 / elements)


def variance_ratio(lowest, highest):
    """Return the skies' variance of some lensing bandpowers over the model's, and its error."""
    bins, rows = model().blocks["pp"].bins, results.load("polarized")["pp"]
    ratios = rows.var(axis=0, ddof=1) / np.diag(model().select(["pp"]).covariance())
    chosen = ratios[(ZOOM * bins.centres > lowest) & (ZOOM * bins.centres < highest)]
    return chosen.mean(), np.sqrt(2 / len(rows) / len(chosen))


def table():
    """Return the lines of the page's tables."""

    def line(test, figures, form=".2f"):
        return f"| {test} | {' | '.join(f'{v:{form}} +- {e:{form}}' for v, e in figures)} |"

    measured, error, predicted = response()

    lines = ["| Test | TT | TE | EE | BB |", "|---|---|---|---|---|"]
    lines += [line(test, figures.values()) for test, figures in measurements().items()]
    return [
        *lines,
        "",
        "| Lensing bandpowers alone | Skies over model |",
        "|---|---|",
        line("Mean amplitude", [mean_amplitude(results.load("polarized"), model())], ".4f"),
        line("Mean response to the input phi", [(1 + predicted - measured, error)], ".4f"),
        line("chi^2 per element of their covariance", [lensing_misfit()]),
        line("chi^2 without the term `secondary`", [lensing_misfit(without=["secondary"])]),
        line("Change of the response and N1 with the realized lenses", [response_to_lenses()]),
        line("Variance at L < 440 on the real sky", [variance_ratio(0, 440)]),
        line("Variance from there to L = 2000", [variance_ratio(440, 2000)]),
    ]
