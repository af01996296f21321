"""The optimal filter of masked maps: `fine` against plancklens, and `degraded` in CPU seconds.

    python optimal_filter.py [fine] [degraded] [deep]

`degraded` and `deep` also run on version 0.2.0, if that is put first on PYTHONPATH.

plancklens is not on PyPI. Its recorded cost on this case is 120 U, at an rms error of 1.6% in the
filtered harmonics at l >= 100. Errors here are against a solve of far tighter tolerance.
"""

import sys
import time

import healpy as hp
import numpy as np
from timing import SHARED, THREADS, report, timed, yardstick

from cmblenslike.base.errors import InputError
from cmblenslike.base.heap import reused_memory
from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial
from cmblenslike.maps.filter.optimal import OptimalFilter
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.grids import Grid
from cmblenslike.maps.harmonics import cross_spectrum, draw, multiply
from cmblenslike.maps.masks import source_holes
from cmblenslike.maps.quadratic import QuadraticEngine
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.response import normalization
from cmblenslike.theory.sources import LENSING, MODULATION
from cmblenslike.theory.spectra import ARCMIN, gaussian_beam

NSIDE, LMAX, MAPS = 1024, 1536, 4
BEAM, NOISE = gaussian_beam(5, LMAX), (35 * ARCMIN) ** 2
PEER_COST = 120
# A build tells the filter what its estimators use.
USED = {"ell_range": (100, LMAX), "fields": "temperature"}
EDGES = {"lensing": [8, 41, 85, 130, 175, 220, 265, 310, 355, 401], "modulation": range(1, 12)}


def filter_options(rng):
    """Return those of a sky with a galactic cut and 1000 holes."""
    mask = np.abs(Grid.healpix(NSIDE).cosine_from(0, 90)) >= 0.3
    mask = mask * source_holes(Healpix(NSIDE), count=1000, radius_arcmin=15, rng=rng)
    variance = np.full(mask.size, NOISE / hp.nside2pixarea(NSIDE))
    options = {"transfer": BEAM, "noise_variance": variance, "mask": mask, "lmax": LMAX}
    return options | USED | {"geometry": Healpix(NSIDE), "threads": THREADS}


def simulated_map(signal, variance, rng):
    harmonics = multiply(draw(signal, "t", LMAX, rng), BEAM)
    sky = Grid.healpix(NSIDE).synthesize(harmonics, spin=0, threads=THREADS)
    return sky + np.sqrt(variance) * rng.normal(size=sky.shape)


def describe_error(found, exact):
    modes = 2 * np.arange(LMAX + 1) + 1
    error, size = (modes * cross_spectrum(x, x) for x in (found - exact, exact))
    return f"rms error {np.sqrt(error[100:].sum() / size[100:].sum()):.1e} at l >= 100"


def describe_shifts(signal, found, exact):
    """Give each estimate's rms change in its worst bin, over the rms of its noise on a whole sky.

    It bounds the mean field's change. A bandpower's is typically 1.4 times it, in sigma.
    """
    estimators = {
        name: QuadraticEstimator.from_spectra(source, signal, {"tt": NOISE / BEAM**2}, **USED)
        for name, source in (("lensing", LENSING), ("modulation", MODULATION))
    }
    lmax = {name: edges[-1] - 1 for name, edges in EDGES.items()}
    engine = QuadraticEngine(estimators, lmax, threads=THREADS)
    ours, true = (engine.estimate(legs, legs) for legs in map(engine.legs, (found, exact)))
    texts = []
    for name, edges in EDGES.items():
        change, modes = ours[name][0] - true[name][0], 2 * np.arange(edges[-1]) + 1
        # Before normalization, N0 is one over the normalization.
        power = cross_spectrum(change, change) * normalization(estimators[name], lmax[name])
        total, count = (np.add.reduceat(modes * row, edges[:-1]) for row in (power, 1))
        texts.append(f"{np.sqrt(np.max(total / count)):.1e} sigma in {name}")
    return ", ".join(texts)


def fine():
    signal, rng = load_fiducial(PLANCK_FIDUCIAL).lensed, np.random.default_rng(0)
    options = filter_options(rng)
    set_up, optimal = timed(lambda: OptimalFilter(signal, **options))
    seconds, iterations = [], []
    with reused_memory():  # As in a build.
        for _ in range(MAPS):
            data = simulated_map(signal, options["noise_variance"], rng)
            took, found = timed(lambda data=data: optimal(data))
            seconds.append(took)
            iterations += optimal.iterations
    unit = yardstick()
    exact = OptimalFilter(signal, tolerance=2e-4, **options)(data)
    report(
        f"Optimal filter, a map ({iterations} iterations, {np.mean(seconds) / unit:.1f} U, "
        f"after {set_up / unit:.0f} U of set-up)",
        np.mean(seconds),
        PEER_COST * unit,
        target=8,
        peer_name=f"plancklens ({PEER_COST} U, recorded)",
        accuracy=f"{describe_error(found, exact)}; {describe_shifts(signal, found, exact)}",
    )


def degraded_case(fields, level, *, real=False, tight=True):
    """Time one map at nside 128 behind Planck's mask, as a build with lmax 256 filters it."""
    data, nside, lmax, rng = SHARED / "data", 128, 383, np.random.default_rng(0)
    signal, folder = load_fiducial(PLANCK_FIDUCIAL).lensed, data / "planck_maps_nside128"
    beam = gaussian_beam(60, lmax) * hp.pixwin(nside, lmax=lmax, datapath=data / "healpix_pixwin")
    mask = hp.read_map(folder / "com_mask_cutoff_0.9_nside_128.fits")
    variance = np.full(mask.size, (level * ARCMIN) ** 2 / hp.nside2pixarea(nside))
    if real:
        maps = hp.read_map(folder / "map_smica_nside_128.fits")[None]
    else:
        sky = multiply(draw(signal, "t" if fields == "temperature" else "teb", lmax, rng), beam)
        maps = Grid.healpix(nside).synthesize_stokes(sky, threads=1)
        maps = maps + np.sqrt(variance) * rng.normal(size=maps.shape)
    options = {"geometry": Healpix(nside), "transfer": beam, "noise_variance": variance}
    options |= {"mask": mask, "lmax": lmax, "ell_range": (2, 256), "fields": fields, "threads": 1}
    print(f"{'SMICA' if real else 'Simulated'} {fields}, {level} uK-arcmin:", end=" ", flush=True)
    with reused_memory():
        start = time.process_time()
        optimal = OptimalFilter(signal, **options)
        ready = time.process_time()
        try:
            found = optimal(maps)
        except InputError:
            print(f"no convergence after {time.process_time() - ready:.0f} CPU-s")
            return
        seconds = time.process_time() - ready
    text = f"{seconds:.3f} CPU-s in {optimal.iterations} iterations"
    text += f", after {ready - start:.2f} of set-up"
    if tight:
        exact = OptimalFilter(signal, tolerance=1e-5, **options)(maps)
        octaves, modes = [2, 16, 32, 64, 128, 257], 2 * np.arange(lmax + 1) + 1
        error, size = (
            np.add.reduceat(modes * cross_spectrum(x, x), octaves)[:-1]
            for x in (found - exact, exact)
        )
        text += f"; rms error {np.sqrt(np.max(error / size)):.1e} in the worst octave"
    print(text)


def degraded():
    degraded_case("temperature", 35)


def deep():
    degraded_case("temperature", 5, real=True, tight=False)
    degraded_case("temperature", 1, tight=False)
    degraded_case("polarization", 0.3, tight=False)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["fine", "degraded"]:
        {"fine": fine, "degraded": degraded, "deep": deep}[name]()
