"""The recovery of tau_NL from held-out skies of the small universe (Marzouk et al. Fig. 4)."""

from dataclasses import replace

import numpy as np
import results
from scipy import stats
from small_builds import TRUE_TAU_NL, tau_nl_build

import cmblenslike
from cmblenslike.base.files import prefixed, unprefixed
from cmblenslike.dataset.bandpowers import TauNLSpectrum
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood
from cmblenslike.plots.figure import figure_in
from cmblenslike.tau_nl import weighted_estimate

SEEDS, SIMULATIONS, HELD_OUT = 8, 300, 150
GRID = np.linspace(0, 2200, 441)


def simulate(store, ranks):
    arrays = {}
    for seed in range(SEEDS):
        options = {"ranks": ranks, "covariance": "simulations"}
        if result := tau_nl_build(store, SIMULATIONS, HELD_OUT, 20, seed, **options):
            estimates = [[sky.tau_nl.estimates for sky in group] for group in result.held_out]
            shared = vars(result.held_out[0][0].tau_nl) | {"estimates": np.float32(estimates)}
            arrays |= prefixed(str(seed), {name: np.array(part) for name, part in shared.items()})
    if arrays:
        results.save("modulation", exact=arrays)


def recovery():
    """Return, by true value and seed, the product of posteriors and the limits that cover it."""
    stored = results.load("modulation")
    products = np.zeros((len(TRUE_TAU_NL), SEEDS, len(GRID)))
    covered = np.zeros((len(TRUE_TAU_NL), SEEDS))
    for seed in range(SEEDS):
        spectrum = TauNLSpectrum(**unprefixed(str(seed), stored))
        for index, (truth, group) in enumerate(zip(TRUE_TAU_NL, spectrum.estimates, strict=True)):
            skies = [TauNLLikelihood(replace(spectrum, estimates=row)) for row in group]
            chi_squared = np.sum([sky.chi_squared_on(GRID) for sky in skies], axis=0)
            products[index, seed] = np.exp((chi_squared.min() - chi_squared) / 2)
            # Any limit covers zero.
            covered[index, seed] = np.mean(
                [not truth or sky.upper_limit() > truth for sky in skies]
            )
    return products, covered


def rows(products, covered):
    error = weighted_estimate(cmblenslike.load("planck_like").tau_nl)[1]
    # That many skewed estimates fix their scatter to 7%.
    found = [
        results.Row("Error of Eq. 2.32 in `planck_like`", "250-320", error, 0.07 * error, ".0f")
    ]
    for truth, peaks, share in zip(TRUE_TAU_NL, GRID[products.argmax(-1)], covered, strict=True):
        quantity = f"Peak of the product of posteriors, for tau_NL = {truth}"
        found.append(results.Row(quantity, "the input", peaks.mean(), stats.sem(peaks), ".0f"))
        if truth:
            quantity = f"95% limits that cover tau_NL = {truth}"
            found.append(results.Row(quantity, "", share.mean(), stats.sem(share), ".1%"))
    return found


def draw(path, products):
    title = f"Marzouk et al. Fig. 4: {HELD_OUT} simulated skies for each of {SEEDS} seeds"
    with figure_in(path, size=(8, 3.6), title=title) as figure:
        axes = figure.subplots()
        for index, (truth, curves) in enumerate(zip(TRUE_TAU_NL, products, strict=True)):
            axes.plot(GRID, curves.T, f"C{index}", linewidth=0.8)
            axes.axvline(truth, color="k", linestyle="-.")
        axes.set(xlabel=r"$\tau_{\rm NL}$", ylabel="product of posteriors", ylim=(0, 1.05))
