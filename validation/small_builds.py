"""Builds in the small universe, and what their held-out skies show.

Run this file to repeat the closure tests with more simulations:
python validation/small_builds.py STORE
"""

import sys
from pathlib import Path

import numpy as np
from scipy import stats
from small_universe import small_universe

from cmblenslike import JointLikelihood
from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.build.checks import combined_posterior
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood

MASK = {
    "sky_fraction": 0.75,
    "apodization": 400,
    "holes": {"count": 10, "radius": 100, "apodization": 200},
}
CMB_BINS = {"range": [10, 249], "width": 20}
LENSING = {"cmb_range": [12, 256], "bins": {"edges": [2, 10, 20, 40, 70, 120]}}
TAU_NL = {"estimator": "temperature", "cmb_range": [12, 256]}
TRUE_TAU_NL = (0, 500, 1500)
ONE_PROCESS = Ranks()


def split(level=40, **noise):
    return {"beam": 30, "noise": {"temperature": level, **noise}}


def settings_of(count, **settings):
    simulations = {"count": count, **settings.pop("simulations", {})}
    values = {"nside": 128, "lmax": 256, "splits": [split()] * 2, "simulations": simulations}
    return BuildSettings.from_dict(values | settings)


def run(store, count, *, ranks=ONE_PROCESS, **settings):
    wanted = settings_of(count, **settings)
    return build(wanted, Path(store), fiducial=small_universe(), ranks=ranks, progress=False)


def lensing_build(store, estimator, masked, count, held_out, *, boosted):
    spectra = ["tt"] if estimator == "temperature" else ["tt", "te", "ee"]
    return run(
        store,
        count,
        splits=[split(contrast=4 if masked else 1)] * 2,
        mask=MASK if masked else None,
        cmb=dict.fromkeys(spectra, CMB_BINS),
        lensing=LENSING | {"estimator": estimator},
        held_out=[{"count": held_out}, {"count": boosted, "A_phiphi": 1.2}, {"count": boosted}],
    )


def lensing_closure(result):
    """Each figure is a value and the error that the numbers of skies imply."""
    dataset, (plain, boosted, paired) = result.dataset, result.held_out
    simulations, skies = result.reduction.analysis.count, len(plain)
    spectra, error = dataset.fiducial.lensed, lensing_estimator(dataset).error
    # The simulations' own errors are common to all held-out skies: they add no scatter.
    own_error = lensing_estimator(dataset.with_terms(dataset.terms.keys() - {"monte_carlo"})).error
    mean_error = np.sqrt(1 / skies + 2 / simulations)
    model = dataset.blocks["pp"].predict("pp", spectra)
    residuals = np.mean([sky.blocks["pp"].values for sky in plain], axis=0) - model
    errors = np.sqrt(np.diag(dataset.covariance(hartlap=False)))[dataset.slices["pp"]]
    chi_squared = np.array([JointLikelihood(sky).chi_squared(spectra) for sky in plain])
    amplitudes = [
        [lensing_estimator(sky, smoothing=truth).value for sky in group]
        for group, truth in ((plain, 1), (boosted, 1.2), (paired, 1))
    ]
    width_error = np.sqrt(0.5 / skies)
    scatter = np.std(amplitudes[0], ddof=1)
    # The stand-in for N0 is centred on each group, so only groups of the same skies pair up.
    rises = np.subtract(amplitudes[1], amplitudes[2])
    return {
        "largest bias of a bin, in sigma": (np.abs(residuals / errors).max(), mean_error),
        "chi2 per bin": (
            chi_squared.mean() / dataset.size,
            np.sqrt((2 / skies + 2 / simulations) / dataset.size),
        ),
        "scatter of chi2, over sqrt(2 bins)": (
            chi_squared.std() / np.sqrt(2 * dataset.size),
            width_error,
        ),
        "amplitude": (np.mean(amplitudes[0]), error * mean_error),
        "scatter over analytic error": (
            scatter / lensing_estimator(result.analytic).error,
            width_error,
        ),
        "scatter over error": (
            scatter / own_error,
            np.hypot(width_error, (2 * simulations) ** -0.5),
        ),
        "rise with 20% more lensing": (
            rises.mean(),
            np.hypot(stats.sem(rises), 0.2 * error * np.sqrt(2 / simulations)),
        ),
    }


def point_source_build(store, hardened, masked, count, held_out):
    """The same held-out skies with and without 100 sources, a tenth of the power at l = 256."""
    sources = {"count": 100, "power": 3000}
    blind_to = "point_sources" if hardened else None
    return run(
        store,
        count,
        mask=MASK if masked else None,
        lensing=LENSING | {"estimator": "temperature", "hardened_against": blind_to},
        held_out=[{"count": held_out}, {"count": held_out, "point_sources": sources}],
    )


def point_source_closure(result):
    """Each figure is a value and its Monte Carlo error."""
    estimator = lensing_estimator(result.dataset)
    clean, dirty = (estimator(np.array([sky.values for sky in g])) for g in result.held_out)
    count = result.reduction.analysis.count
    return {
        "amplitude without sources": (
            clean.mean(),
            clean.std() * (1 / len(clean) + 2 / count) ** 0.5,
        ),
        "bias from sources": (np.mean(dirty - clean), stats.sem(dirty - clean)),
        "error of one sky": (estimator.error, estimator.error / np.sqrt(2 * count)),
    }


def tau_nl_build(store, count, held_out, highest, seed=0, **options):
    return run(
        store,
        count,
        splits=[split(300, contrast=4)] * 2,
        mask=MASK,
        simulations={"seed": seed},
        tau_nl=TAU_NL | {"range": [1, highest], "modulated": count // 8},
        held_out=[{"count": held_out, "tau_NL": truth} for truth in TRUE_TAU_NL],
        **options,
    )


def tau_nl_closure(datasets, truth):
    """Return the peak and width of the product of posteriors, and how many limits cover."""
    grid, product = combined_posterior(datasets)
    peak, high = grid[product.argmax()], grid[product > np.exp(-0.5)][-1]
    covered = sum(TauNLLikelihood(sky.tau_nl).upper_limit() > truth for sky in datasets)
    not_positive = sum(
        (sky.tau_nl.estimates + sky.tau_nl.noise + sky.tau_nl.lensing_bias <= 0).any()
        for sky in datasets
    )
    return peak, high - peak, covered, not_positive


def show(title, figures):
    print(title)
    for name, (value, error) in figures.items():
        print(f"  {name}: {value:.3f} +- {error:.3f}", flush=True)


def main(store):
    for masked, sky in enumerate(("full sky", "masked")):
        for estimator in ("temperature", "minimum_variance"):
            result = lensing_build(store, estimator, masked, 100, 150, boosted=12)
            show(f"{estimator}, {sky}", lensing_closure(result))
        for hardened, kind in enumerate(("plain", "hardened")):
            result = point_source_build(store, hardened, masked, 100, 100)
            show(f"point sources, {kind}, {sky}", point_source_closure(result))


if __name__ == "__main__":
    main(sys.argv[1])
