"""Polarized skies of the small universe behind a mask with holes, with and without a taper."""

from functools import cache

import numpy as np
import results
from small_builds import CMB_BINS, LENSING, MASK, run, split

from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.build.reduce.n0 import PairedSimulations, fitted_remainder
from cmblenslike.dataset.file import load
from cmblenslike.theory.spectra import CMB_SPECTRA

MASKS = {
    "tapered": MASK,
    "untapered": MASK | {"apodization": 0, "holes": MASK["holes"] | {"apodization": 0}},
}
SKIES = 1500


def build(store, name, count, **options):
    settings = {
        "cmb": dict.fromkeys(CMB_SPECTRA, CMB_BINS),
        "lensing": LENSING,
        "mask": MASKS[name] | {"pure_b": False},
    }
    return run(store, count, splits=[split(contrast=4)] * 2, **settings, **options)


def simulate(store, ranks):
    for name in MASKS:
        if result := build(store, name, SKIES, ranks=ranks):
            lensing = result.reduction.lensing
            paired, scale = lensing.paired_simulations, lensing.normalization
            skies = dict(result.simulations) | {
                "tracers": paired.tracers / scale[:, None],
                "with_previous": paired.sim_sim / scale,
                "with_data": paired.data_sim / scale,
            }
            results.save(name, skies=skies)
            result.analytic.save(_model_path(name))


def _model_path(name):
    return results.HERE / "compact" / f"{name}_model.npz"


@cache
def model(name):
    """Return the build's data set with its analytic covariance."""
    return load(_model_path(name))


def _paired(name, indices):
    """Return the pairings of the skies at ``indices``, which do not include the first."""
    skies = results.load(name)
    own, before = skies["tracers"][indices], skies["tracers"][indices - 1]
    with_previous, with_data = skies["with_previous"][indices - 1], skies["with_data"][indices]
    return PairedSimulations(own, own + before, with_previous, with_data)


@cache
def _with_equation_17(name):
    skies = results.load(name)
    return skies["pp"] + fitted_remainder(skies["tracers"], _paired(name, np.arange(1, SKIES)))


def lensing_from(name, indices):
    """Return the lensing bandpowers of some skies, as a build of those alone would."""
    paired = _paired(name, indices)
    return _with_equation_17(name)[indices] - fitted_remainder(paired.tracers, paired)


def stand_in_scatter(name):
    """Return A's scatter over its analytic error: with Eq. 17, as built, and with the data's N0.

    The last comes from the covariance of the built amplitude with one whose N0 is unbiased but
    noisy, from the sky's three partners.
    """
    skies, fit = results.load(name), lensing_estimator(model(name).select(["pp"]))
    plain, n0 = _with_equation_17(name), skies["tracers"][..., :3].sum(axis=-1)
    missed = skies["with_previous"] - n0[1:] - n0[:-1]
    missed = (missed[1:] + missed[:-1] + (skies["with_data"] - n0)[1:-1]) / 3
    exact = np.cov(fit(skies["pp"][1:-1]), fit(plain[1:-1] - missed))[0, 1] ** 0.5
    return np.array([fit(plain).std(), fit(skies["pp"]).std(), exact]) / fit.error


def table():
    """Return the lines of the page's table."""
    lines = [
        "| Mask | Eq. 17 alone | With the fitted remainder | The data's N0 |",
        "|---" * 4 + "|",
    ]
    for name in MASKS:
        cells = " | ".join(f"{ratio:.2f}" for ratio in stand_in_scatter(name))
        lines.append(f"| {name.capitalize()} | {cells} |")
    return lines
