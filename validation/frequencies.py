"""Two frequencies with clusters, on masked held-out skies of the small universe.

    python validation/frequencies.py STORE

Groups of held-out skies share their CMB, lenses and noise, so their differences are precise.
"""

import sys

import numpy as np
import results
from scipy import stats
from small_builds import CMB_BINS, LENSING, MASK, run

from cmblenslike.analysis.amplitudes import lensing_estimator

SIMULATIONS, HELD_OUT, PAIRED = 60, 60, 30
SPLITS = [
    {"frequency": 90, "beam": 36, "noise": {"temperature": 50, "contrast": 2}},
    {"frequency": 150, "beam": 24, "noise": {"temperature": 60, "knee": 60, "slope": 3}},
] * 2
RANDOM = {"kind": "clusters", "scaling": "tsz", "count": 600, "profile": 40}
RANDOM |= {"power": 25, "pivot": 256}
TRACING = RANDOM | {"bias": 8}
BLOCKS = ("tt", "te", "ee", "bb", "pp")
COMMON = {"splits": SPLITS, "mask": MASK, "cmb": dict.fromkeys(BLOCKS[:-1], CMB_BINS)}
TEMPERATURE = LENSING | {"estimator": "temperature", "source": "lensing"}


def closure(result, label):
    """Return each block's amplitude less one in sigma, and its chi^2 a bin, for each sky."""
    dataset, skies = result.dataset, {}
    model = dataset.predict(dataset.fiducial.lensed)
    residuals = np.array([sky.values for sky in result.held_out[0]]) - model
    for name, rows in dataset.slices.items():
        precision, own = np.linalg.inv(dataset.covariance()[rows, rows]), residuals[:, rows]
        weights = precision @ model[rows]
        shifts = own @ weights / np.sqrt(weights @ model[rows])
        skies[f"{label}_{name}"] = np.transpose([shifts, np.mean(own @ precision * own, axis=1)])
    return skies


def main(store):
    groups = [{"count": HELD_OUT, "foregrounds": {"tsz": TRACING}}, {"count": PAIRED}]
    groups.append({"count": PAIRED, "foregrounds": {"tsz": RANDOM}})
    named = {"plain": TEMPERATURE | {"maps": "plain"}, "deprojected": TEMPERATURE}
    options = {"deproject": "tsz", "maps": {"plain": {"deproject": []}}, "reconstructions": named}
    skies, errors = {}, []
    for name in named:
        result = run(store, SIMULATIONS, **COMMON, **options, lensing=name, held_out=groups)
        estimator = lensing_estimator(result.dataset.select(["pp"]))
        tracing, clean, random = (
            estimator(np.array([sky.blocks["pp"].values for sky in group[:PAIRED]]))
            for group in result.held_out
        )
        skies[name] = np.transpose([random - clean, tracing - clean]) / estimator.error
        errors.append(estimator.error)
    skies |= closure(result, "deprojected")
    stated = {"tsz": TRACING, "dust": {"kind": "dust", "power": 2}}
    options = {"foregrounds": stated, "lensing": TEMPERATURE, "held_out": [{"count": HELD_OUT}]}
    skies |= closure(run(store, SIMULATIONS, **COMMON, **options), "stated")
    results.save("frequencies", skies=skies, exact={"errors": np.array(errors)})


def bias_table():
    stored = results.load("frequencies")
    lines = [
        "| Combination | Error of the amplitude | Bias, at random | Bias, tracing the lenses |",
        "|---|---|---|---|",
    ]
    for name, error in zip(("plain", "deprojected"), stored["errors"], strict=True):
        cells = (f"{own.mean():+.3f} +- {stats.sem(own):.3f}" for own in stored[name].T)
        lines.append(f"| {name.capitalize()} | {error:.3f} | {' | '.join(cells)} |")
    return lines


def closure_table():
    stored, doubt = results.load("frequencies"), np.sqrt(1 / SIMULATIONS + 1 / HELD_OUT)
    lines = [f"| Clusters | {' | '.join(BLOCKS)} |", "|---" * 6 + "|"]
    for label in "deprojected", "stated":
        means = (stored[f"{label}_{name}"].mean(axis=0) for name in BLOCKS)
        cells = (f"{shift:+.2f} +- {doubt:.2f} ({chi2:.2f})" for shift, chi2 in means)
        lines.append(f"| {label.capitalize()} | {' | '.join(cells)} |")
    return lines


def tables():
    return {"clusters by combination": bias_table, "closure of frequencies": closure_table}


if __name__ == "__main__":
    main(sys.argv[1])
    print(*bias_table(), *closure_table(), sep="\n")
