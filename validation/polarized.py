"""A polarized experiment of 1 uK-arcmin and 1.4 arcmin, in a universe of any size."""

from collections import defaultdict
from dataclasses import dataclass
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

from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings
from cmblenslike.theory.lensed import lensed_spectra_derivative
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import CMB_SPECTRA

SKIES = 3000
# In the small universe, where the real sky's multipoles are ZOOM times smaller.
_LENSING_EDGES = [2, 4, 7, 11, 16, 24, 36, 55, 85, 130, 190, 251]


@dataclass(frozen=True)
class Experiment:
    name: str
    """That of its compact results."""
    zoom: int
    """How many times larger than ours the angles of its universe are."""
    reach: int
    """Its last CMB multipole on the real sky. The unlensed input goes 1000 further."""

    @property
    def lmax(self):
        return self.reach // self.zoom

    @property
    def last_input(self):
        return (self.reach + 1000) // self.zoom

    @property
    def fiducial(self):
        """None is the default, Planck's."""
        return small_universe(self.last_input) if self.zoom == ZOOM else None

    @property
    def noise(self):
        return {"temperature": 1.0 * self.zoom}

    @property
    def beam(self):
        return 1.4 * self.zoom

    def bandpowers(self, **lensing):
        scale = ZOOM // self.zoom
        ells = [4 * scale, self.lmax]
        bins = {"edges": [scale * edge for edge in _LENSING_EDGES], "fewest_modes": 12}
        return {
            "cmb": {name: {"range": ells, "width": 6 * scale} for name in ("tt", "te", "ee", "bb")},
            "lensing": {"cmb_range": ells, "bins": bins, **lensing},
        }

    def build_settings(self, count):
        return self.bandpowers(n0="empirical", monte_carlo_normalization=False) | {
            "nside": 2048 // self.zoom,
            "lmax": self.lmax,
            "splits": [{"beam": self.beam, "noise": self.noise}],
            "covariance": "analytic",
            "simulations": {"count": count, "input_lmax": self.last_input},
        }

    @property
    def skies(self):
        return results.load(self.name)


SMALL = Experiment("polarized", ZOOM, reach=3000)
REAL_SIZE = Experiment("real_size_polarized", 1, reach=2000)


def simulate(store, ranks):
    settings = BuildSettings.from_dict(SMALL.build_settings(SKIES))
    if result := build(settings, store, fiducial=SMALL.fiducial, ranks=ranks):
        results.save(SMALL.name, skies=per_sky(result))


def model(experiment=SMALL, n0="realization_dependent"):
    """Return the forecast of this experiment, which holds the covariance that is tested."""
    return _forecast(experiment, n0)


@cache
def _forecast(experiment, n0):
    noise = experiment.noise | {"beam": experiment.beam}
    values = experiment.bandpowers(n0=n0) | {"noise": noise, "sky_fraction": 1}
    return forecast(ForecastSettings.from_dict(values), fiducial=experiment.fiducial)


def measurements(experiment=SMALL):
    """Return each test's name, and for each CMB spectrum a value and its error."""
    skies, dataset, fixed = experiment.skies, model(experiment), model(experiment, "analytic")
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


def response_to_lenses(experiment=SMALL):
    """Measure how the power beyond the input follows the input: what ``E8_response`` rests on."""
    skies, dataset = experiment.skies, model(experiment)
    block, unlensed = dataset.blocks["pp"], dataset.fiducial.unlensed
    ell = np.arange(block.windows.shape[1])
    changes = {"pp": block.windows * 2 * unlensed["pp"][ell] ** 2 / (2 * ell + 1)}
    changes |= lensed_spectra_derivative(unlensed, changes["pp"], experiment.lmax)
    term = sum(m[:, : changes[n].shape[1]] @ changes[n].T for n, m in block.corrections.items())
    return term_amplitude(skies["input"], skies["pp"] - skies["input"], term)


def response(experiment=SMALL):
    """Return :func:`lensed_skies.response_shortfall` for these skies."""
    settings = ForecastSettings.from_dict(model(experiment).provenance["settings"])
    estimator = settings.lensing.quadratic_estimator(
        LENSING, model(experiment).fiducial, settings.noise.spectra(experiment.lmax)
    )
    return response_shortfall(experiment.skies, model(experiment), estimator, experiment.last_input)


def lensing_misfit(experiment, *, without=()):
    """Return chi^2 per element of the lensing block's covariance, and its error."""
    dataset = model(experiment).select(["pp"])
    root = np.linalg.cholesky(dataset.covariance(dataset.terms.keys() - set(without)))
    rows = experiment.skies["pp"]
    excess = np.cov(np.linalg.solve(root, rows.T)) - np.eye(len(root))
    elements = len(root) * (len(root) + 1) / 2
    return np.sum(excess**2) * len(rows) / 2 / elements, np.sqrt(2 / elements)


def variance_ratio(experiment, lowest, highest):
    """Return the skies' variance of some lensing bandpowers over the model's, and its error."""
    bins, rows = model(experiment).blocks["pp"].bins, experiment.skies["pp"]
    ratios = rows.var(axis=0, ddof=1) / np.diag(model(experiment).select(["pp"]).covariance())
    chosen = ratios[
        (experiment.zoom * bins.centres > lowest) & (experiment.zoom * bins.centres < highest)
    ]
    return chosen.mean(), np.sqrt(2 / len(rows) / len(chosen))


def amplitude_scatter(experiment):
    """Return the skies' scatter in the lensing amplitude over the model's error, and its error."""
    fit, rows = lensing_estimator(model(experiment).select(["pp"])), experiment.skies["pp"]
    return np.std(rows @ fit.weights, ddof=1) / fit.error, (2 * len(rows) - 2) ** -0.5


def table(experiment=SMALL):
    """Return the lines of the page's tables."""

    def line(test, figures, form=".2f"):
        return f"| {test} | {' | '.join(f'{v:{form}} +- {e:{form}}' for v, e in figures)} |"

    measured, error, predicted = response(experiment)

    lines = [
        f"| Test on {len(experiment.skies['pp'])} skies | TT | TE | EE | BB |",
        "|---|---|---|---|---|",
    ]
    lines += [line(test, figures.values()) for test, figures in measurements(experiment).items()]
    return [
        *lines,
        "",
        "| Lensing bandpowers alone | Skies over model |",
        "|---|---|",
        line("Mean amplitude", [mean_amplitude(experiment.skies, model(experiment))], ".4f"),
        line("Scatter of the amplitude", [amplitude_scatter(experiment)]),
        line("Mean response to the input phi", [(1 + predicted - measured, error)], ".4f"),
        line("chi^2 per element of their covariance", [lensing_misfit(experiment)]),
        line(
            "chi^2 without the term `secondary`",
            [lensing_misfit(experiment, without=["secondary"])],
        ),
        line(
            "Change of the response and N1 with the realized lenses",
            [response_to_lenses(experiment)],
        ),
        line("Variance at L < 440 on the real sky", [variance_ratio(experiment, 0, 440)]),
        line("Variance from there to L = 2000", [variance_ratio(experiment, 440, 2000)]),
    ]
