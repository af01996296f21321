"""Checks of the tutorial docs/real_sky.md, on Planck's SMICA temperature at nside 512.

`python validation/smica.py DATA FOLDER` prints the figures of docs/validation.md. DATA is the
folder of public test data in docs/contributing.md. FOLDER gets the tutorial's files and stores.
The comparison with lenspyx needs its ``qest``, which is in its repository but not in its wheel.
"""

import re
import sys
from dataclasses import replace
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import healpy as hp
import numpy as np
from ruamel.yaml import YAML
from scipy import stats

from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.build.null_tests.measured import Measured
from cmblenslike.build.reduce.dipole import aberration_solver, dipole_solver
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.work import own_spectra
from cmblenslike.maps.harmonics import cross_spectrum
from cmblenslike.summary import null_test_table
from cmblenslike.tau_nl import estimator_weights, shape_test, weighted_estimate
from cmblenslike.theory.spectra import from_matrices

PAGE = Path(__file__).parents[1] / "docs/real_sky.md"
ENDS = (900, 920, 940, 960, 980, 1000)
CLIP, CLIPPED_SKIES = 300, 16  # The map's colour scale ended at +-300 uK.


def tutorial_settings(data, folder):
    """Put the map and the mask into ``folder``, and return the page's two builds as dicts."""
    folder.mkdir(exist_ok=True)
    if not (folder / "mask.fits").exists():
        (folder / "smica.fits").symlink_to(data / "planck_smica_nside512/smica_2013.fits")
        mask = hp.read_map(data / "planck_maps_nside128/com_mask_cutoff_0.9_nside_128.fits")
        hp.write_map(folder / "mask.fits", hp.ud_grade(mask, 512), coord="G", dtype=np.float32)
    blocks = re.findall(r"^```yaml\n(nside.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    return [YAML(typ="safe").load(block) for block in blocks]


def run(values, folder, name):
    return build(BuildSettings.from_dict(values, folder=folder), folder / f"{name}.store")


def with_steps(values):
    """Add a lensing reconstruction for each of `ENDS`, which is tested against the next."""
    names = [*(f"lensing_{end}" for end in ENDS[:-1]), "lensing"]
    steps = {
        name: {"like": "lensing", "cmb_range": [100, end], "compared_with": after}
        for (name, after), end in zip(pairwise(names), ENDS, strict=False)
    }
    return values | {"reconstructions": values["reconstructions"] | steps}


def beside_lenspyx(own):
    """Return the largest relative rms difference at any L of the data's gradient and curl."""
    from lenspyx.qest.qest import eval_qe

    reconstruction, worker = own.reconstruction, own.worker
    ((filtered,),) = reconstruction.filtered(reconstruction.sims.data().observation)
    weights = from_matrices(reconstruction.estimators[0].weights)
    legs = {"t": filtered[0].astype(complex)}
    theirs = eval_qe("ptt", len(weights["tt"]) - 1, weights, legs.get, reconstruction.lmax)
    (ours,) = worker.store.read(worker.data)["estimate"]
    return max(
        np.sqrt(np.max(cross_spectrum(a - b, a - b)[2:] / cross_spectrum(b, b)[2:]))
        for a, b in zip(ours, theirs, strict=True)
    )


def records_of(own, temperature, simulation=None):
    """Return the spectra of another map, less the build's mean field."""
    reconstruction = own.reconstruction
    filtered = reconstruction.filtered(reconstruction.sims.instrument.observe([temperature]))
    legs = reconstruction.legs(filtered)
    estimate = reconstruction.paired(legs, legs)[0]
    # A simulation is left out of the mean field as it was stored, and not as it is now.
    stored = estimate
    if simulation is not None:
        stored = own.worker.store.read(own.worker.simulations[simulation])
        stored = stored["estimate"]
    sides = own.mean_field.removed_from(stored, simulation)
    power = own_spectra(*(side + estimate - stored for side in sides), {})["power"]
    return {"power": power[None], "filtered": reconstruction.n0_spectra(filtered)[None]}


def clipping(named):
    """Return what clipping does to A, to A at l <= 980 and to tau_NL, for each simulated sky."""
    sims = named["lensing"].reconstruction.sims
    keeping, rows = sims.seen_through(replace(sims.instrument, keeps_maps=True)), []

    def measured(temperature, index):
        for own in named["lensing"], named["lensing_980"]:
            bandpowers = own.lensing.by_own_spectra(records_of(own, temperature, index))
            yield bandpowers[0, 0] @ Measured(own, None).amplitude_weights
        own = named["tau_nl"]
        estimates = own.modulation.estimates(records_of(own, temperature, index))
        yield estimates[0] @ estimator_weights(own.modulation.ells)

    for index in range(CLIPPED_SKIES):
        (sky,) = keeping.sim(index).observation.maps
        rows.append(np.subtract(*(list(measured(t, index)) for t in (sky.clip(-CLIP, CLIP), sky))))
    return np.array(rows)


def with_uneven_beam(own, folder):
    """Return the modulation of the real map, blurred by up to 5 arcmin towards a cube's corners."""
    sky = hp.remove_dipole(hp.read_map(folder / "smica.fits", dtype=float))
    alm = hp.map2alm(sky, iter=0)
    blur = hp.alm2map(hp.almxfl(alm, hp.gauss_beam(np.radians(5 / 60), 1535) - 1), 512)
    weight = 1.5 * (1 - np.sum(np.power(hp.pix2vec(512, np.arange(len(sky))), 4), axis=0))
    changed = (sky + (weight - weight.mean()) * blur).astype(np.float32)
    return own.modulation.blocks(records_of(own, changed[None]), "mixed")[0]


def mean_of(rows):
    return f"{np.mean(rows):.3g} +- {stats.sem(rows):.2g}"


def main(data, folder):
    values, at_rest = tutorial_settings(data, folder)
    result, still = run(with_steps(values), folder, "smica"), run(at_rest, folder, "motion")
    named, dataset = result.reduction.named, result.dataset
    print(*null_test_table(dataset.null_tests), dataset.series.amplitudes, sep="\n")
    fit = lensing_estimator(dataset)
    alone = lensing_estimator(dataset.with_terms(dataset.terms.keys() - {"monte_carlo"})).error
    print(f"A = {fit.value:.3f} +- {fit.error:.3f}, of which {alone:.3f} is not Monte Carlo")
    weights, spectrum = estimator_weights(dataset.tau_nl.ells), dataset.tau_nl
    print(
        "tau_NL:", weighted_estimate(spectrum), (weights**2 @ spectrum.monte_carlo_variance) ** 0.5
    )
    power = [
        own["pseudo"]["tt"]
        for own in (result.reduction.main.data, result.reduction.main.simulations)
    ]
    for low, high in pairwise((100, *ENDS)):
        (own,), others = (
            rows[:, low + 1 : high + 1] / power[1].mean(0)[low + 1 : high + 1] for rows in power
        )
        print(f"TT over the simulations' to {high}: {own.mean():.3f} +- {others.mean(1).std():.3f}")
    if find_spec("lenspyx") and find_spec("lenspyx.qest"):
        print("Beside lenspyx:", [beside_lenspyx(named[n]) for n in ("lensing", "lensing_980")])
    whole, cut, tau_nl = clipping(named).T
    print("Clipping: A", mean_of(whole), "; 980 less 1000", mean_of(cut - whole))
    print(f"  its scatter {np.std(cut - whole):.3f}; tau_NL", mean_of(tau_nl))
    uneven = with_uneven_beam(named["tau_nl"], folder)
    print("An uneven beam:", weighted_estimate(uneven), shape_test(uneven))
    pairs = ("lensing", "lensing", aberration_solver), ("doppler", "tau_nl", dipole_solver)
    for name, moving, solver in pairs:
        dipole, own = still.dataset.dipoles[name], still.reduction.named[name]
        resting = own.simulations["dipole"]
        gained = (named[moving].simulations["dipole"][: len(resting)] - resting) @ solver(own).T
        print(*dipole.describe(name), sep="\n")
        print("  The same skies gain from the motion:", mean_of(gained @ dipole.motion_direction))


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
