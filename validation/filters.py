"""The optimal filter in the small universe: its closure, its gain, and its default tolerance.

python validation/filters.py STORE [closure] [tolerance]

It can be stopped and started again, and runs under mpiexec. With only STORE, it runs both studies.
"""

import sys

import numpy as np
import results
from scipy import stats
from small_builds import LENSING, MASK, TAU_NL, run, split

from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.build.parallel import Ranks

SIMULATIONS, HELD_OUT, BOOSTED, BOOST = 120, 150, 8, 1.2
KINDS = ("isotropic", "optimal")
# Two maps that add up to Planck's depth, once angles are scaled to the real sky.
PLANCK_LIKE = [split(400, contrast=6)] * 2
# Its holes are two or three pixels wide.
FINE_MASK = MASK | {"holes": {"count": 150, "radius": 45, "apodization": 90}}
TEMPERATURE = LENSING | {"estimator": "temperature"}
HALF_SIZE = {"nside": 64, "lmax": 128}
HALF_SIZE_LENSING = {"cmb_range": [12, 128], "bins": {"edges": [2, 10, 20, 40, 70]}}
TOLERANCE_CASES = {
    "T at Planck's depth, with tau_NL": {
        "splits": [split(280, contrast=6)],
        "lensing": TEMPERATURE,
        "tau_nl": TAU_NL | {"range": [1, 10], "modulated": 2},
    },
    "T, seven times deeper": HALF_SIZE
    | {
        "splits": [split(40, contrast=6)],
        "lensing": HALF_SIZE_LENSING | {"estimator": "temperature"},
    },
    "T, Q and U at that depth": HALF_SIZE
    | {"splits": [split(40, contrast=6)], "lensing": HALF_SIZE_LENSING},
}
EXACT = 1e-4


def closure(store, ranks):
    """Put the same skies through both filters, and keep each one's lensing bandpowers."""
    settings = {"splits": PLANCK_LIKE, "mask": MASK, "lensing": TEMPERATURE}
    held_out = [{"count": HELD_OUT}, {"count": BOOSTED, "A_phiphi": BOOST}]
    skies, exact = {}, {}
    for kind in KINDS:
        options = {"filter": {"kind": kind}, "held_out": held_out, "ranks": ranks}
        if result := run(store, SIMULATIONS, **settings, **options):
            dataset = result.dataset
            fit = lensing_estimator(dataset)
            # More lensing smooths the CMB, which lowers the estimator's response.
            fits = {"plain": fit, "boosted": lensing_estimator(dataset, smoothing=BOOST)}
            for group, datasets in zip(fits, result.held_out, strict=True):
                values = np.array([sky.values for sky in datasets])
                skies[f"{kind}/{group}/amplitudes"] = fits[group](values)[:, None]
                skies[f"{kind}/{group}/residuals"] = values - dataset.predict(
                    dataset.fiducial.lensed
                )
            # The simulations' own errors are common to all held-out skies: they add no scatter.
            own = dataset.with_terms(dataset.terms.keys() - {"monte_carlo"})
            exact[f"{kind}/covariance"] = own.covariance()
            exact[f"{kind}/error"] = np.array(lensing_estimator(own).error)
            exact[f"{kind}/shared_error"] = np.sqrt(fit.error**2 - exact[f"{kind}/error"] ** 2)
    if skies:
        results.save("filters", skies=skies, exact=exact)


def amplitudes(kind, group="plain"):
    return results.load("filters")[f"{kind}/{group}/amplitudes"][:, 0]


def closure_figures(kind):
    """Each figure is a value and its Monte Carlo error."""
    stored, plain = results.load("filters"), amplitudes(kind)
    residuals, error = stored[f"{kind}/plain/residuals"], stored[f"{kind}/error"]
    chi_squared = np.sum(
        residuals.T * np.linalg.solve(stored[f"{kind}/covariance"], residuals.T), 0
    )
    rises, bins = amplitudes(kind, "boosted") - plain[:BOOSTED], residuals.shape[1]
    width_error = np.sqrt(0.5 / HELD_OUT + 0.5 / SIMULATIONS)
    shared = stored[f"{kind}/shared_error"]
    return {
        "Mean amplitude": (plain.mean(), np.hypot(stats.sem(plain), shared)),
        "Its scatter": (plain.std(ddof=1), plain.std() * np.sqrt(0.5 / HELD_OUT)),
        "Scatter over quoted error": (plain.std(ddof=1) / error, width_error),
        "chi^2 for each bin": (chi_squared.mean() / bins, 2 * width_error / np.sqrt(bins)),
        "Rise with 20% more lensing": (rises.mean(), np.hypot(stats.sem(rises), 0.2 * shared)),
    }


def gain():
    """Return the isotropic filter's scatter over the optimal one's, and its bootstrap error."""
    found = stats.bootstrap(
        [amplitudes(kind) for kind in KINDS],
        lambda isotropic, optimal, axis: isotropic.std(axis) / optimal.std(axis),
        paired=True,
        n_resamples=2000,
        method="basic",
        rng=0,
    )
    return amplitudes("isotropic").std() / amplitudes("optimal").std(), found.standard_error


def shifts(found, exact):
    """Return the largest change of each kind between two builds, in units of the errors."""
    errors = np.sqrt(np.diag(exact.dataset.covariance()))
    rows, covariances, mean_fields = [], [], []
    for result in found, exact:
        reduction, dataset = result.reduction, result.dataset
        lensing, power = (
            reduction.lensing,
            {n: r.mean_field_power for n, r in reduction.named.items()},
        )
        values = np.vstack([dataset.values, result.simulations["pp"]]) / errors
        covariance = (dataset.covariance() / np.outer(errors, errors)).ravel()
        mean_field = lensing.model.windows @ lensing.normalized(power["lensing"])[0] / errors
        if spectrum := dataset.tau_nl:
            scatter = np.sqrt(np.diag(exact.dataset.tau_nl.covariance))
            estimates = np.vstack([spectrum.estimates, result.simulations["tau_nl"]])
            values = np.hstack([values, estimates / scatter])
            covariance = np.append(covariance, spectrum.covariance / np.outer(scatter, scatter))
            modulation = reduction.modulation
            in_tau = modulation.normalized(power["tau_nl"]) * modulation.calibration
            in_tau = in_tau[spectrum.ells] / modulation.zeta[spectrum.ells]
            mean_field = np.append(mean_field, in_tau / scatter)
        rows.append(values), covariances.append(covariance), mean_fields.append(mean_field)
    return np.array([np.abs(np.subtract(*pair)).max() for pair in (rows, mean_fields, covariances)])


def tolerance(store, ranks):
    """Build each case at the default tolerance and at a far tighter one, behind the finest mask."""
    found = {}
    for name, settings in TOLERANCE_CASES.items():
        default, exact = (
            run(
                store, 8, mask=FINE_MASK, filter={"kind": "optimal", **own}, ranks=ranks, **settings
            )
            for own in ({}, {"tolerance": EXACT})
        )
        if default:
            found[name] = shifts(default, exact)
            print(f"{name}: {found[name]}", flush=True)
    if found:
        results.save("filter_tolerance", exact=found)


def closure_table():
    """Return the lines of the page's table."""
    lines = ["| Figure | Isotropic filter | Optimal filter |", "|---" * 3 + "|"]
    figures = [closure_figures(kind) for kind in KINDS]
    for name in figures[0]:
        cells = " | ".join("{:.3f} +- {:.3f}".format(*each[name]) for each in figures)
        lines.append(f"| {name} | {cells} |")
    return [*lines, "| Gain in the amplitude's error | | {:.2f} +- {:.2f} |".format(*gain())]


def tolerance_table():
    """Return the lines of the page's table."""
    lines = ["| Maps | Bandpowers | Mean field | Covariance |", "|---" * 4 + "|"]
    for name, row in results.load("filter_tolerance").items():
        lines.append(f"| {name} | {' | '.join(f'{shift:.4f}' for shift in row)} |")
    return lines


def simulate(store, ranks):
    closure(store, ranks)
    tolerance(store, ranks)


if __name__ == "__main__":
    for study in sys.argv[2:] or ["simulate"]:
        globals()[study](sys.argv[1], Ranks.from_environment())
