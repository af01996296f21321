"""The cross-only estimator beside the coadd, on held-out skies whose noise is not as simulated.

All groups of held-out skies share their CMB, lenses and noise draws, so a shift of the amplitude is
measured on each sky. `simulate` takes about four minutes on one core.
"""

import numpy as np
import results
from small_builds import CMB_BINS, LENSING, MASK, run

from cmblenslike.analysis.amplitudes import lensing_estimator

SIMULATIONS, HELD_OUT = 200, 300
SPLITS = [
    {"beam": beam, "noise": {"temperature": level, "contrast": 4}}
    for beam, level in [(28, 800), (33, 750), (28, 850), (30, 900)]
]
CASES = {
    "as simulated": {},
    "30% more power": {"noise_power": 1.3},
    "stripes of 30% of its power": {"noise_stripes": 0.3},
}
ESTIMATORS = {"cross-only": True, "coadd": False}


def build(store, ranks, across_splits):
    lensing = LENSING | {"source": "lensing", "estimator": "temperature"}
    return run(
        store,
        SIMULATIONS,
        ranks=ranks,
        splits=SPLITS,
        mask=MASK,
        cmb={"tt": CMB_BINS},
        reconstructions={n: lensing | {"across_splits": a} for n, a in ESTIMATORS.items()},
        lensing=next(name for name, across in ESTIMATORS.items() if across == across_splits),
        held_out=[{"count": HELD_OUT, **truth} for truth in CASES.values()],
    )


def simulate(store, ranks):
    kept = {}
    for name, across_splits in ESTIMATORS.items():
        if (result := build(store, ranks, across_splits)) is None:
            continue
        dataset, analytic, spectra = result.dataset, result.analytic, result.dataset.fiducial.lensed
        fit = lensing_estimator(dataset)
        amplitudes = [[lensing_estimator(sky).value for sky in group] for group in result.held_out]
        model = np.hstack([block.predict(n, spectra) for n, block in dataset.blocks.items()])
        residuals = np.array([sky.values for sky in result.held_out[0]]) - model
        kept |= {
            f"{name}/amplitudes": np.array(amplitudes, "f4"),
            f"{name}/error": np.array(fit.error),
            f"{name}/analytic_error": np.array(lensing_estimator(analytic).error),
            f"{name}/variances": residuals.var(axis=0, ddof=1) / np.diag(analytic.covariance()),
            f"{name}/normalization": result.reduction.lensing.normalization,
        }
    if kept:
        results.save("splits", exact=kept)


def shifts(estimator):
    """Return each wrong noise's mean shift of the amplitude, and its error, in units of sigma."""
    stored = results.load("splits")
    plain, *others = stored[f"{estimator}/amplitudes"] / stored[f"{estimator}/error"]
    return [(np.mean(rows - plain), np.std(rows - plain) / np.sqrt(len(plain))) for rows in others]


def table():
    stored, columns, bins = results.load("splits"), [], len(LENSING["bins"]["edges"]) - 1
    for name in ESTIMATORS:
        plain, error = stored[f"{name}/amplitudes"][0], stored[f"{name}/error"]
        variances, count = stored[f"{name}/variances"], len(plain)
        figures = [
            # The simulations' own error is common to all the held-out skies.
            ((plain.mean() - 1) / error, np.sqrt(1 / count + 2 / SIMULATIONS)),
            *shifts(name),
            (plain.std(ddof=1) / stored[f"{name}/analytic_error"], np.sqrt(0.5 / count)),
            (variances[-bins:].mean(), np.sqrt(2 / count / bins)),
            (variances[:-bins].mean(), np.sqrt(2 / count / (len(variances) - bins))),
        ]
        columns.append([f"{error:.2f}", *(f"{a:.2f} +- {b:.2f}" for a, b in figures)])
    labels = [
        "The amplitude's error, sigma",
        "Its bias with the noise as simulated, in sigma",
        *(f"Its shift if the noise has {case}, in sigma" for case in list(CASES)[1:]),
        "Its scatter over the analytic error",
        "The lensing bins' variance over the analytic one",
        "The same of the TT bins",
    ]
    rows = [f"| {' | '.join(row)} |" for row in zip(labels, *columns, strict=True)]
    return ["| | Cross-only | Coadd |", "|---|---|---|", *rows]


if __name__ == "__main__":
    print("\n".join(table()))
