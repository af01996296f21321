"""The recovery of tau_NL at Planck's depth and size, from held-out skies.

The maps are those of ``planck_like``, with the observer's motion in every sky. There is a build
for each estimator. Their records are those that ``cmblenslike build`` would make, but each sky is
lensed and observed once, for both builds and for all true values.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import results
from scipy import stats
from small_builds import TRUE_TAU_NL
from stored_skies import context_of, finished

from cmblenslike.base.files import prefixed, unprefixed
from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.skies.instrument import Observation
from cmblenslike.build.skies.simulated import SimulatedSkies
from cmblenslike.build.work import Worker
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
    values["tau_nl"] = values["tau_nl"] | {
        "estimator": estimator,
        "modulated": min(MODULATED, count),
    }
    motion = {"boost_factor": BOOST_FACTOR}
    simulations = {"count": min(SIMULATIONS, count), "doppler": motion}
    values["simulations"] = values["simulations"] | simulations
    values["held_out"] = [{"count": count, "tau_NL": truth} for truth in TRUE_TAU_NL]
    return BuildSettings.from_dict(values)


@lru_cache(maxsize=1)
def _plain_sky(skies, stream, index):
    return skies.sky(stream, index)


@lru_cache(maxsize=1)
def _unit_modulation(skies, stream, index):
    """Return what tau_NL = 1 adds. Any other value adds its root times this."""
    return _plain_sky(skies, stream, index).modulation(skies.modulation_field(stream, index, 1))


@dataclass(frozen=True, eq=False)
class SharedSkies(SimulatedSkies):
    """One build's view of polarized skies. Their T is that of a build of T alone."""

    polarized: SimulatedSkies

    def sky(self, stream, index, truth=None):
        sky = _plain_sky(self.polarized, stream, index)
        observation = self._seen(sky.observation)
        if truth and truth.tau_NL:
            change = _unit_modulation(self.polarized, stream, index)
            observation += self._seen(change, truth.tau_NL**0.5)
        inputs = {
            key: {name: cl for name, cl in spectra.items() if name in observation.spectra}
            for key, spectra in sky.inputs.items()
        }
        return replace(
            sky,
            observation=observation,
            modulation=lambda field: self._seen(sky.modulation(field)),
            inputs=inputs,
        )

    def _seen(self, observation, factor=1.0):
        fields = len(self.instrument.transfers[0])
        return Observation(tuple(factor * split[:fields] for split in observation.harmonics), ())


def _tasks_of(plan, index):
    """Return the tasks of the simulation and of the held-out sky with this number."""
    held_out = [group[index] for group in plan.held_out]
    own = slice(index, index + 1)
    return [*plan.simulations[own], *plan.modulated[own], *held_out]


def simulate(store, count=SKIES, **changes):
    """Fill both builds' records, in an order that lets them be stopped at any sky."""
    contexts = [context_of(build_settings(name, count, **changes), store) for name in ESTIMATORS]
    polarized = SimulatedSkies(contexts[0].instrument, contexts[0].fiducial)
    views = [SharedSkies(context.instrument, context.fiducial, polarized) for context in contexts]
    # A worker forgets the last simulation when it is given a modulated one, so there are two.
    pairing, others = (list(map(Worker, contexts, views)) for _ in range(2))

    def carry_out(tasks):
        for task in tasks:
            workers = pairing if task.kind in ("data", "simulation") else others
            for context, worker in zip(contexts, workers, strict=True):
                if task not in context.store:
                    context.store.write(task, worker.run(task))

    plan = contexts[0].plan
    carry_out([plan.data])
    for index in range(count):
        carry_out(_tasks_of(plan, index))


def finished_skies(store):
    # The last estimator's records are written last.
    context = context_of(build_settings(ESTIMATORS[-1], SKIES), store)
    return finished(context.store, (_tasks_of(context.plan, i) for i in range(SKIES)))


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
