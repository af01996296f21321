"""Today's model of delensed spectra against the skies of delensed_skies.py."""

from functools import cache
from itertools import combinations

import numpy as np
import results
from delensed_skies import DELENSING, DEPTHS, model

from cmblenslike.analysis.amplitudes import every_estimator
from cmblenslike.theory.spectra import CMB_SPECTRA


@cache
def residuals():
    """Return each sky's bandpowers less the model's."""
    skies, dataset = results.load("delensed"), model()
    return np.hstack([skies[name] for name in dataset.blocks]) - dataset.values


@cache
def weights(experiment):
    """Return the weights of one experiment's amplitudes, over the bandpowers of all."""
    dataset, own = model(), model().select([experiment])
    rows = np.r_[tuple(dataset.slices[name] for name in own.blocks)]
    found = every_estimator(own)
    return {
        name.removeprefix(f"{experiment}."): each.weights @ np.eye(dataset.size)[rows]
        for name, each in found.items()
    }


def scatter_over_error(row):
    return (residuals() @ row).std() / np.sqrt(row @ model().covariance() @ row)


def amplitude_scatters():
    return {e: {n: scatter_over_error(w) for n, w in weights(e).items()} for e in DEPTHS}


def difference_scatters():
    """The difference of two experiments' amplitudes is small only if their shared terms are."""
    return {
        (a, b): {n: scatter_over_error(weights(a)[n] - weights(b)[n]) for n in weights("plain")}
        for a, b in combinations(DEPTHS, 2)
    }


def correlations():
    """Return that of each smoothing with each lensing amplitude: the skies', and the model's."""
    found = {}
    for a in DEPTHS:
        for b in DELENSING:
            rows = np.array([weights(a)["smoothing"], weights(b)["lensing"]])
            (first, cross), (_, second) = rows @ model().covariance() @ rows.T
            found[a, b] = np.corrcoef(rows @ residuals().T)[0, 1], cross / np.sqrt(first * second)
    return found


def mean_errors():
    """Return the largest mean residual of each CMB block's bins, over the error of one sky."""
    dataset = model()
    shifts = np.abs(residuals().mean(axis=0)) / np.sqrt(np.diag(dataset.covariance()))
    return {e: {n: shifts[dataset.slices[f"{e}.{n}"]].max() for n in CMB_SPECTRA} for e in DEPTHS}


def chi_squared():
    """Return the skies' mean chi^2 a bandpower, about the model and under its whole covariance."""
    whitened = np.linalg.solve(np.linalg.cholesky(model().covariance()), residuals().T)
    return np.mean(whitened**2)


def table():
    columns = [*CMB_SPECTRA, "smoothing", "lensing", "lensing given the CMB"]
    lines = ["| | TT | TE | EE | BB | Smoothing | Lensing | Joint |"]
    lines.append("|---" * (len(columns) + 1) + "|")
    groups = {
        "Largest error of the mean: {}": mean_errors(),
        "Scatter over error: {}": amplitude_scatters(),
        "The same for {0[0]} less {0[1]}": difference_scatters(),
    }
    for title, rows in groups.items():
        for key, row in rows.items():
            cells = (f"{row[name]:.2f}" if name in row else "" for name in columns)
            lines.append(f"| {title.format(key)} | {' | '.join(cells)} |")
    lines += ["", "| Smoothing of | Lensing of | Correlation in the skies | In the model |"]
    lines.append("|---|---|---|---|")
    for (a, b), (found, expected) in correlations().items():
        lines.append(f"| {a} | {b} | {found:.2f} | {expected:.2f} |")
    return lines
