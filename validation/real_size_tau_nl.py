"""The recovery of tau_NL at Planck's depth and size, from held-out skies.

The maps are those of ``planck_like``, with the observer's motion in every sky. Both estimators are
reconstructions of one build, so they share each sky.
"""

from dataclasses import replace
from itertools import takewhile

import numpy as np
import results
from scipy import stats
from small_builds import TRUE_TAU_NL

from cmblenslike.base.files import prefixed, unprefixed
from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.build.assemble import assemble
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.dataset.bandpowers import TauNLSpectrum
from cmblenslike.dataset.bundled import SETTINGS
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood
from cmblenslike.tau_nl import weighted_estimate

NAME, SKIES, SIMULATIONS, MODULATED = "real_size_tau_nl", 100, 50, 10
ESTIMATORS = ("minimum_variance", "temperature")
BOOST_FACTOR = 2.5  # Between those of 143 and 217 GHz.
GRID = np.linspace(0, 4000, 801)


def build_settings(estimator, count, **changes):
    """Return those of ``count`` held-out skies of each true value, and no more simulations."""
    values = read_yaml(SETTINGS / "planck_like.yaml") | {"cmb": {}, "lensing": None} | changes
    shared = values["tau_nl"] | {"source": "modulation", "modulated": min(MODULATED, count)}
    values["reconstructions"] = {name: shared | {"estimator": name} for name in ESTIMATORS}
    values["tau_nl"] = estimator
    motion = {"boost_factor": BOOST_FACTOR}
    simulations = {"count": min(SIMULATIONS, count), "doppler": motion}
    values["simulations"] = values["simulations"] | simulations
    values["held_out"] = [{"count": count, "tau_NL": truth} for truth in TRUE_TAU_NL]
    return BuildSettings.from_dict(values)


def simulate(store):
    build(build_settings(ESTIMATORS[0], SKIES), store)


def finished_skies(store):
    _, named = assemble(build_settings(ESTIMATORS[0], SKIES)).workers(store)
    worker = named[ESTIMATORS[-1]]
    return len(list(takewhile(worker.store.__contains__, worker.held_out[-1])))


def compact(store, count, **changes):
    arrays = {}
    for name in ESTIMATORS:
        result = build(build_settings(name, count, **changes), store, progress=False)
        estimates = [[sky.tau_nl.estimates for sky in group] for group in result.held_out]
        shared = vars(result.held_out[0][0].tau_nl) | {"estimates": np.float32(estimates)}
        arrays |= prefixed(name, {k: np.array(v) for k, v in shared.items() if v is not None})
    results.save(NAME, exact=arrays)


def recovery(estimator):
    """Yield, for each true value, the mean and the peak with their errors, and the coverage."""
    spectrum = TauNLSpectrum(**unprefixed(estimator, results.load(NAME)))
    count = spectrum.estimates.shape[1]
    # The mean power of the same simulations is subtracted from every sky.
    scatter = weighted_estimate(replace(spectrum, estimates=spectrum.noise))[1]
    common = scatter / np.sqrt(min(SIMULATIONS, count))
    resamples = np.random.default_rng(0).integers(count, size=(400, count))
    for truth, group in zip(TRUE_TAU_NL, spectrum.estimates, strict=True):
        skies = [replace(spectrum, estimates=row.astype(float)) for row in group]
        estimates = [weighted_estimate(sky)[0] for sky in skies]
        likelihoods = [TauNLLikelihood(sky) for sky in skies]
        curves = np.array([likelihood.chi_squared_on(GRID) for likelihood in likelihoods])
        peaks = [GRID[curves[chosen].sum(axis=0).argmin()] for chosen in resamples]
        covered = sum(likelihood.upper_limit() > truth for likelihood in likelihoods)
        yield (
            (np.mean(estimates), np.hypot(stats.sem(estimates), common)),
            (GRID[curves.sum(axis=0).argmin()], np.hypot(np.std(peaks), common)),
            (covered, count),
        )


def table():
    lines = [
        "| Estimator | True tau_NL | Mean of Eq. 2.32 | Peak of the product of posteriors "
        "| 95% limits that cover it |",
        "|---|---|---|---|---|",
    ]
    for name in ESTIMATORS:
        for truth, (*figures, (covered, count)) in zip(TRUE_TAU_NL, recovery(name), strict=True):
            cells = " | ".join(f"{value:.0f} +- {error:.0f}" for value, error in figures)
            lines.append(f"| `{name}` | {truth} | {cells} | {covered} of {count} |")
    return lines
