"""Each term between two experiments, as a multiple fitted to the skies of two_experiments.py."""

from dataclasses import replace
from functools import cache
from itertools import permutations
from pathlib import Path
from tempfile import TemporaryDirectory

import healpy
import numpy as np
import results
from scipy import stats
from small_universe import small_universe
from two_experiments import EXPERIMENTS, LAST_LENS, SPECTRA

from cmblenslike.base.files import unprefixed
from cmblenslike.experiment.sky import Footprints, MaskFile
from cmblenslike.maps.grids import Grid
from cmblenslike.theory.lensing_block import LensingMeasurement
from cmblenslike.theory.n1 import shared_n1
from cmblenslike.theory.pairs import Measurements, terms_between
from cmblenslike.theory.response import shared_n0
from cmblenslike.theory.spectra import binned


@cache
def footprints():
    """Return the sky fractions and overlaps, from the masks as a user would give them."""
    with TemporaryDirectory() as folder:
        skies = {}
        for name, experiment in EXPERIMENTS.items():
            file = Path(folder, f"{name}.fits")
            healpy.write_map(file, experiment.mask(Grid.healpix(32)), coord="G", dtype=np.float32)
            skies |= dict.fromkeys([f"{name}.cmb", f"{name}.lensing"], MaskFile(file=file))
        return Footprints.from_settings(skies)


def _measurements(name):
    experiment, biases = EXPERIMENTS[name], unprefixed(name, results.load("two_experiments"))
    lensing = LensingMeasurement(
        experiment.windows["pp"],
        experiment.estimator,
        unprefixed("corrections", biases),
        realization_dependent=False,
        n1=biases["n1"],
    )
    return Measurements({spectrum: experiment.windows[spectrum] for spectrum in SPECTRA}, lensing)


@cache
def terms(*, estimators=True):
    """Return the model. Without ``estimators``, it has only what the realized lenses bring."""
    experiments = {name: _measurements(name) for name in EXPERIMENTS}
    if not estimators:
        experiments = {
            name: replace(each, cmb={}, lensing=LensingMeasurement(each.lensing.windows))
            for name, each in experiments.items()
        }
    return terms_between(small_universe(), experiments, footprints().scale)


def _matrix(model, labels, rows, columns):
    def block(a, b):
        return sum(model[label][a, b] for label in labels if (a, b) in model[label])

    return np.block([[block(a, b) for b in columns] for a in rows])


def _shares(x, y, term, others):
    """Return what each pair of skies adds to the fit of cov(x, y) - others as a multiple of term.

    The second result is the fit's normalization.
    """
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    weights = term / np.outer(x.var(axis=0), y.var(axis=0))
    shares = np.sum((x @ weights) * y, axis=1) - np.sum(weights * others)
    return shares.reshape(-1, 2).mean(axis=1), np.sum(weights * term)


def _multiple(*cases):
    """Return the multiple that fits all cases (the arguments of `_shares`), and its error."""
    shares, norms = zip(*(_shares(*case) for case in cases), strict=True)
    total = np.sum(shares, axis=0) / sum(norms)
    return total.mean(), stats.sem(total)


def _cmb_names(experiment):
    return [f"{experiment}.{spectrum}" for spectrum in SPECTRA]


def _cmb(experiment, kind=""):
    skies = results.load("two_experiments")
    return np.hstack([skies[f"{experiment}.{kind}{spectrum}"] for spectrum in SPECTRA])


def _cross_cases(cmb, lensing):
    """Return, for each cross term, the parts of the skies' spectra that show it most clearly."""
    skies, model = results.load("two_experiments"), terms()
    measured, lenses, with_lenses = (skies[f"{lensing}.{n}"] for n in ("pp", "input", "with_input"))
    response = with_lenses.mean(axis=0) / lenses.mean(axis=0)

    def matrix(*labels):
        return _matrix(model, labels, _cmb_names(cmb), [f"{lensing}.pp"])

    return {
        "E8": (_cmb(cmb, "smoothing/"), lenses, matrix("E8"), 0),
        "D4": (_cmb(cmb), 2 * (with_lenses - response * lenses), matrix("D4"), 0),
        # The skies have no correlation of the lenses with the unlensed CMB.
        "noise_cross": (
            _cmb(cmb),
            measured,
            matrix("noise_cross"),
            matrix(*model.keys() - {"noise_cross", "ISW"}),
        ),
    }


@cache
def multiples():
    """Return each fitted multiple and its error, by the row of the page's table."""
    skies, model, found = results.load("two_experiments"), terms(), {}
    cases = [_cross_cases(*pair) for pair in permutations(EXPERIMENTS)]
    for label in cases[0]:
        found[f"CMB and the other's lensing: `{label}`"] = _multiple(*(c[label] for c in cases))
    names, rest = [_cmb_names(name) for name in EXPERIMENTS], model.keys() - {"shared_sky"}
    shared, others = (_matrix(model, labels, *names) for labels in (["shared_sky"], rest))
    found["CMB and CMB: `shared_sky`"] = _multiple((*map(_cmb, EXPERIMENTS), shared, others))
    names = [[f"{name}.pp"] for name in EXPERIMENTS]
    total, shared = (_matrix(model, labels, *names) for labels in (model, ["shared_sky"]))
    signal = _matrix(terms(estimators=False), ["shared_sky"], *names)
    measured, lenses = ([skies[f"{name}.{n}"] for name in EXPERIMENTS] for n in ("pp", "input"))
    return found | {
        "Lensing and lensing: the signal in `shared_sky`": _multiple((*lenses, signal, 0)),
        "Lensing and lensing: what N0 and N1 add to it": _multiple(
            (*measured, shared - signal, total - shared + signal)
        ),
        "Lensing and lensing: all terms": _multiple((*measured, total, 0)),
    }


def shared_noise():
    """Return the cross-power of the estimates' errors over the shared N0 and N1, and its error."""
    skies, (wide, deep) = results.load("two_experiments"), EXPERIMENTS.values()
    n0 = shared_n0(wide.estimator, deep.estimator, LAST_LENS)
    n1 = shared_n1((wide.estimator, deep.estimator), (skies["wide/n1"], skies["deep/n1"]), n0)
    grid = Grid.healpix(32)
    common = np.mean((wide.mask(grid) * deep.mask(grid)) ** 2)
    expected = binned(n0 + n1, deep.binning("pp")) * common
    ratios = (skies["errors"] / expected).reshape(-1, 2 * len(expected)).mean(axis=1)
    return ratios.mean(), stats.sem(ratios)


def table():
    """Return the lines of the page's table."""
    lines = ["| Term between the two experiments | Skies over model |", "|---|---|"]
    lines += [f"| {test} | {v:.2f} +- {error:.2f} |" for test, (v, error) in multiples().items()]
    ratio, error = shared_noise()
    return [
        *lines,
        f"| The shared N0 and N1, in the mean cross-power | {ratio:.3f} +- {error:.3f} |",
    ]
