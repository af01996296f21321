"""Foregrounds, hardening and filled holes, on held-out skies of the small universe.

    python validation/foregrounds.py STORE [STUDY ...]

Groups of held-out skies share their CMB, lenses and noise, so their differences are precise.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import results
from scipy import stats
from small_builds import CMB_BINS, LENSING, MASK, run
from small_universe import small_universe

from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.spectra import to_matrices

TEMPERATURE = LENSING | {"estimator": "temperature"}
FWHM = 40
CLUSTERS = {"kind": "clusters", "count": 240, "power": 25, "pivot": 256, "profile": FWHM}
HARDENINGS = {
    "Plain": None,
    "Hardened against point sources": "point_sources",
    "Hardened against the profile": {"profile": FWHM},
    "Hardened against a profile 25% too wide": {"profile": 1.25 * FWHM},
}


def amplitudes(result, group, smoothing=1):
    estimator = lensing_estimator(result.dataset, smoothing=smoothing)
    return estimator(np.array([sky.values for sky in result.held_out[group]]))


def hardening(store):
    """Held-out skies have clusters that the simulations lack. One store serves every estimator."""
    named = {
        f"tt{number}": TEMPERATURE | {"source": "lensing", "hardened_against": against}
        for number, against in enumerate(HARDENINGS.values())
    }
    groups = [{"count": 200}, {"count": 200, "foregrounds": {"tsz": CLUSTERS}}]
    skies, errors, squared = {}, [], []
    for name in named:
        result = run(store, 60, mask=MASK, reconstructions=named, lensing=name, held_out=groups)
        skies[name] = np.transpose([amplitudes(result, group) for group in (0, 1)])
        errors.append(lensing_estimator(result.dataset).error)
        squared.append(second_order_n0(result))
    exact = {"errors": np.array(errors), "second_order": np.array(squared)}
    results.save("hardening", skies=skies, exact=exact)


def second_order_n0(result):
    """Return the amplitude of the clusters' own N0, which a realization-dependent one leaves."""
    lensing = result.reduction.lensing
    model = lensing.model
    power = result.reduction.analysis.sims.model.foreground_spectra
    noises = tuple(0 * noise for noise in model.estimator.noises)
    alone = replace(model.estimator, signal=to_matrices(power, 256), noises=noises)
    n0 = model.windows @ n0_bias(alone, model.bins.lmax) / lensing.normalization
    return lensing_estimator(result.dataset).weights @ n0


def hardening_biases():
    """Return each estimator's error, and its bias with that bias's own error, in sigma."""
    stored, found = results.load("hardening"), {}
    for number, (label, error) in enumerate(zip(HARDENINGS, stored["errors"], strict=True)):
        shifts = np.diff(stored[f"tt{number}"]).ravel() / error
        found[label] = error, shifts.mean(), stats.sem(shifts)
    return found


def hardening_table():
    lines = [
        "| Estimator | Error of the amplitude | Bias in sigma | Of which N0, calculated |",
        "|---|---|---|---|",
    ]
    rows = zip(hardening_biases().items(), results.load("hardening")["second_order"], strict=True)
    for (label, (error, bias, doubt)), n0 in rows:
        lines.append(f"| {label} | {error:.3f} | {bias:.2f} +- {doubt:.2f} | {n0 / error:.2f} |")
    return lines


def stated(store):
    """All three kinds are in the simulations, and the estimator is plain."""
    table, ell = Path(store) / "cib.txt", np.arange(2, 400)
    table.parent.mkdir(exist_ok=True)
    np.savetxt(table, np.transpose([ell, 25 * (ell / 256) ** 0.8]), header="l tt")
    spectra = {"file": table, "convention": "D_l", "unit": "uK^2"}
    foregrounds = {
        "radio": {"kind": "point_sources", "count": 2000, "power": 2000},
        "tsz": CLUSTERS,
        "cib": {"kind": "gaussian", "spectra": spectra, "lens_correlation": 0.8},
    }
    more = {"tsz": CLUSTERS | {"count": 360, "power": 37.5}}
    groups = [{"count": 150}, {"count": 12, "A_phiphi": 1.2}, {"count": 50, "foregrounds": more}]
    options = {"cmb": {"tt": CMB_BINS}, "lensing": TEMPERATURE, "held_out": groups}
    result = run(store, 100, mask=MASK, foregrounds=foregrounds, **options)
    dataset, lensing = result.dataset, result.reduction.lensing
    model = dataset.predict(small_universe().lensed)
    precision = np.linalg.inv(dataset.covariance())
    template = np.hstack([block.templates["delta_tsz"] for block in dataset.blocks.values()])
    plain, _, brighter = (np.array([sky.values for sky in g]) - model for g in result.held_out)
    fit = precision @ template / (template @ precision @ template)
    estimator = lensing_estimator(dataset)
    subtracted = lensing.model.windows @ lensing.source_bias / lensing.normalization
    skies = {
        "amplitude": amplitudes(result, 0),
        "rise": amplitudes(result, 1, 1.2) - amplitudes(result, 0)[:12],
        "chi2": np.einsum("si,ij,sj->s", plain, precision, plain) / dataset.size,
        "delta": plain @ fit,
        "more": brighter @ fit,
    }
    exact = {
        "error": np.array(estimator.error),
        "delta_doubt": np.sqrt(fit @ dataset.covariance(["monte_carlo"]) @ fit),
        "subtracted": np.array(estimator.weights[dataset.slices["pp"]] @ subtracted),
    }
    results.save("stated_foregrounds", skies=skies, exact=exact)


def stated_table():
    stored, simulations = results.load("stated_foregrounds"), 100
    error = stored["error"]

    def mean(name, common=0.0):
        """``common`` is the error from the simulations, which all the skies share."""
        return f"{stored[name].mean():.3f} +- {np.hypot(stats.sem(stored[name]), common):.3f}"

    per_sky = np.sqrt(2 / simulations)
    rows = {
        "Mean lensing amplitude": (1, mean("amplitude", error * per_sky)),
        "The sources' bias that was subtracted from it": ("", f"{stored['subtracted']:.3f}"),
        "Its rise with 20% more lensing": (0.2, mean("rise", 0.2 * error * per_sky)),
        "Mean chi^2 per bin, TT and lensing": (1, mean("chi2", stored["chi2"].std() / 10)),
        "`delta_tsz`": (0, mean("delta", stored["delta_doubt"])),
        "`delta_tsz` with half as many clusters again": (0.5, mean("more", stored["delta_doubt"])),
    }
    lines = [f"| {label} | {true} | {found} |" for label, (true, found) in rows.items()]
    return ["| Quantity | True | Recovered |", "|---|---|---|", *lines]


HOLES = {"count": 300, "radius": 50, "apodization": 100}
HOLE_CASES = {
    f"{estimator}_{maps}": (f"{label}, {maps}", estimator, maps)
    for estimator, label in [("temperature", "TT"), ("minimum_variance", "MV")]
    for maps in ("tapered", "filled")
}


def holes(store):
    """The same skies behind a mask with many holes, which are tapered or filled."""
    maps = {"tapered": {"like": "main"}, "filled": {"filter": {"fill_holes": 120}}}
    named = {
        name: LENSING | {"source": "lensing", "estimator": estimator, "maps": kind}
        for name, (_, estimator, kind) in HOLE_CASES.items()
    }
    options = {"mask": MASK | {"holes": HOLES}, "maps": maps, "reconstructions": named}
    skies, exact = {}, {}
    for name in named:
        result = run(store, 48, lensing=name, held_out=[{"count": 48}], **options)
        skies[name], lensing = amplitudes(result, 0), result.reduction.lensing
        error = lensing_estimator(result.dataset).error
        exact[f"{name}_figures"] = np.array([error, lensing.noise_excess.mean()])
    results.save("filled_holes", skies=skies, exact=exact)


def holes_table():
    stored = results.load("filled_holes")
    lines = [
        "| Holes | N0 over a whole sky's | Error of the amplitude | Its scatter | Its mean |",
        "|---|---|---|---|---|",
    ]
    for name, (label, *_) in HOLE_CASES.items():
        (error, excess), found = stored[f"{name}_figures"], stored[name]
        mean = f"{found.mean():.3f} +- {error * np.sqrt(3 / len(found)):.3f}"
        lines.append(f"| {label} | {excess:.2f} | {error:.3f} | {found.std(ddof=1):.3f} | {mean} |")
    return lines


def tables():
    return {"hardening": hardening_table, "stated foregrounds": stated_table, "holes": holes_table}


if __name__ == "__main__":
    studies = {"hardening": hardening, "stated": stated, "holes": holes}
    for study in sys.argv[2:] or studies:
        studies[study](sys.argv[1])
