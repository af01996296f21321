"""An analysis like ACT's, calibrated on our simulations and tested on other codes' skies.

python validation/foreign_skies.py STUDY STORE runs one of `STUDIES`, or carries on, and keeps the
results. It runs under mpiexec. With no arguments it rewrites the tables of the validation.
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import results
from pixell_survey import Survey
from scipy import stats

from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.build.analysis import HeldOut
from cmblenslike.build.assemble import assemble
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.sims import Sky, Wrapped
from cmblenslike.experiment import LENSES_REACH, fiducial_for
from cmblenslike.maps.band_limit import missing_power
from cmblenslike.theory.spectra import binned, padded

PAGE = results.HERE.parent / "docs/validation_ground.md"
EXAMPLES = results.HERE.parent / "data/settings"
HELD_OUT = 100
BLOCKS, PARTS = ("tt", "te", "ee", "pp", "tau_nl"), ("residuals", "covariance", "signal")
# The pixels and declinations of each study, and its number of simulations.
STUDIES = {"wide": (5, (-60, 20), 40), "fine": (2, (-38, -20), 24)}


class ForeignHeldOut(Wrapped):
    """Our simulations, with held-out skies from a ``survey``."""

    def __init__(self, inner, survey):
        super().__init__(inner)
        self.survey = survey

    def held_out(self, index, truth):
        observation = self.instrument.observe(map(self._on_rings, self.survey.splits(index)))
        return Sky(observation, self.survey.potential(index)[None].astype(np.complex64))

    def _on_rings(self, image):
        car = self.instrument.geometry
        maps = np.zeros((3, car.npix), np.float32)
        car.rectangle(maps)[:] = image[:, ::-1, ::-1]
        maps[0] -= self.instrument.dipole_fit(maps[0])
        return maps

    def changed(self, sky, which):
        return sky

    def key(self):
        return {}


def settings_of(study, folder):
    """Return those of the example from files. The fine study has the multipoles of act_like."""
    values = read_yaml(EXAMPLES / "four_car_splits.yaml")
    if study == "fine":
        act = read_yaml(EXAMPLES / "act_like.yaml")
        values |= {key: act[key] for key in ("lmax", "cmb", "lensing")} | {"tau_nl": None}
    values["simulations"] = {"count": STUDIES[study][2]}
    return BuildSettings.from_dict(values, folder=folder)


def pipeline_of(study, store, ranks):
    folder, (resolution, declinations, _) = Path(store) / "maps", STUDIES[study]
    fiducial = fiducial_for(None, max(LENSES_REACH, 180 * 60 // resolution))
    survey = Survey(fiducial.unlensed, resolution, declinations)
    ranks.on_first(lambda: (folder / "mask.fits").exists() or survey.write(folder))
    given = assemble(settings_of(study, folder), fiducial=fiducial)
    pipeline = given.with_sims(ForeignHeldOut(given.sims, survey))
    return replace(pipeline, held_out=[HeldOut(HELD_OUT, "lenspyx and pixell", "maps")])


def expected_bandpowers(result):
    """Return the fiducial model's, less the little that the other skies' input lacks."""
    fiducial, last = result.reduction.fiducial, result.reduction.analysis.sims.survey.lmax
    missing = missing_power(fiducial, last, last)
    spectra = dict(fiducial.lensed)
    spectra |= {n: spectra[n] - padded(cl, len(spectra[n]) - 1) for n, cl in missing.items()}
    return result.dataset.predict(spectra)


def responses(result):
    """Return each held-out sky's, and each simulation's, cross-spectrum with phi over its power."""
    lensing, records = result.reduction.lensing, result.reduction.named["lensing"]
    reconstruction, windows = lensing.reconstruction, lensing.model.windows
    weights = lensing_estimator(result.dataset).weights[result.dataset.slices["pp"]]
    scale = reconstruction.normalization[0, 0] / reconstruction.filter.moment(1)
    return [
        binned(scale * own["with_input"], windows)
        @ weights
        / (binned(own["input"], windows) @ weights)
        for own in (records.held_out[0], records.simulations)
    ]


def measured(result):
    """Return each block's residuals as (sky, bin), one sky's covariance, and the signal."""
    dataset, (skies,), found = result.dataset, result.held_out, {}
    model = expected_bandpowers(result)
    residuals = np.array([sky.values for sky in skies]) - model
    # The simulations' own errors are common to all held-out skies: they add no scatter.
    covariance = dataset.with_terms(dataset.terms.keys() - {"monte_carlo"}).covariance(
        hartlap=False
    )
    blocks = {n: (residuals[:, p], covariance[p, p], model[p]) for n, p in dataset.slices.items()}
    if dataset.tau_nl:
        estimates = np.array([sky.tau_nl.estimates for sky in skies])
        blocks["tau_nl"] = estimates, dataset.tau_nl.covariance, np.ones(estimates.shape[1])
    for name, parts in blocks.items():
        found |= {f"{name}/{n}": own for n, own in zip(PARTS, parts, strict=True)}
    found["responses"], found["simulated_responses"] = responses(result)
    found["curl"] = np.array([sky.null_tests.tests[0].probability for sky in skies])
    return found


def blocks_of(found):
    return [name for name in BLOCKS if f"{name}/signal" in found]


def closure(found, name):
    """Return the figures of one block, each with its Monte Carlo error."""
    residuals, covariance, signal = (found[f"{name}/{part}"] for part in PARTS)
    (skies, bins), count = residuals.shape, len(found["simulated_responses"])
    # A reconstruction takes both its N0 and its mean field from the simulations.
    variance = 1 / skies + (2 if name in ("pp", "tau_nl") else 1) / count
    weights = np.linalg.solve(covariance, signal)
    error = (weights @ signal) ** -0.5
    amplitudes = residuals @ weights * error
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), residuals.T)
    squares = np.sum((whitened - whitened.mean(axis=1, keepdims=True)) ** 2, axis=0)
    return {
        "error": error,
        "bias": (amplitudes.mean(), variance**0.5),
        "mean": (np.sum(whitened.mean(axis=1) ** 2) / variance, bins),
        "scatter": (amplitudes.std(ddof=1), np.sqrt(0.5 / skies + 0.5 / count)),
        "variance": (
            squares.sum() / (skies - 1) / bins,
            np.hypot(stats.sem(squares) / bins, np.sqrt(2 / count / bins)),
        ),
    }


def response_ratio(found):
    theirs, ours = found["responses"], found["simulated_responses"]
    ratio = theirs.mean() / ours.mean()
    return ratio, ratio * np.hypot(*(stats.sem(own) / own.mean() for own in (theirs, ours)))


def table(study):
    found = results.load(f"foreign_{study}")
    lines = [
        "| Block | The amplitude's sigma | Its bias, in sigma | chi^2 of the mean bandpowers "
        "| The amplitude's scatter over sigma | The bins' variance over the stated one |",
        "|---|---|---|---|---|---|",
    ]
    for name in blocks_of(found):
        own = closure(found, name)
        error = f"{own['error']:.0f}" if name == "tau_nl" else f"{own['error']:.2%}"
        cells = ["{:+.2f} +- {:.2f}".format(*own["bias"]), "{:.1f} for {}".format(*own["mean"])]
        cells += ["{:.2f} +- {:.2f}".format(*own[figure]) for figure in ("scatter", "variance")]
        lines.append(f"| {' | '.join([name, error, *cells])} |")
    curl, ratio = found["curl"], "{:.3f} +- {:.3f}".format(*response_ratio(found))
    return [
        *lines,
        "",
        f"The reconstruction's cross-spectrum with the true phi is {ratio} times that on our "
        f"simulations. The curl has p < 0.05 on {np.sum(curl < 0.05)} of the {len(curl)} skies.",
    ]


def tables():
    return {f"foreign {study}": partial(table, study) for study in STUDIES}


def main(study=None, store=None):
    if not study:
        results.write_tables(PAGE, tables())
    elif result := pipeline_of(study, store, ranks := Ranks.from_environment()).run(store, ranks):
        results.save(f"foreign_{study}", exact=measured(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
