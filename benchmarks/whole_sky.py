"""One whole simulation of planck_like at nside 2048, beside the same job by lenspyx and healpy.

The job is to draw and lens a sky, observe it in two noisy splits behind the mask, take its
spectra, and estimate lensing and the modulation with itself, the data and the sky before it.
The peer gets the same random numbers, so its spectra test ours. lenspyx's wheel has no estimators,
so the peer is charged their recorded costs from estimators.py, which are for one map and not two.

Our sky is timed twice: as a build runs under a tight limit on memory, and as it runs with room.
"""

import resource
import tempfile
import time

import healpy
import lenspyx
import numpy as np
from estimators import CASES
from skies import Skies
from timing import THREADS, report, timed, yardstick

from cmblenslike.base.heap import reused_memory
from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.build.assemble import assemble
from cmblenslike.build.reduce.analytic import AnalyticModel
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.sims import Draw, Stream, Which
from cmblenslike.dataset.bundled import SETTINGS
from cmblenslike.maps.harmonics import correlate, unit_normal

NSIDE, INDEX = 2048, 5
RECORDED_ESTIMATES = sum(
    cost for _, fields, reach, _, cost, _ in CASES if fields != "temperature" and reach <= 400
)


def in_mid_build(skies, index, name):
    """Print the cost of a simulation that follows others, and return its seconds and record."""
    # Only the second of a build reaches the peak of memory, which costs extra the first time.
    for earlier in index - 2, index - 1:
        skies.run(earlier)
    start = time.process_time()
    seconds, (record, *_) = timed(lambda: skies.run(index))
    cpu = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(
        f"One whole sky {name}: {seconds:.3g} s, {cpu:.3g} CPU seconds, "
        f"{seconds / yardstick():.1f} U (target 17 U); {peak:.2f} GB (target 3 GB)",
        flush=True,
    )
    return seconds, record


def ours(pipeline, store):
    """Return the seconds and the record of simulation INDEX."""
    _held_by_the_first_rank, skies = AnalyticModel(pipeline), Skies(pipeline, store)
    in_mid_build(skies, INDEX - 3, "in little memory")
    with reused_memory():
        return in_mid_build(skies, INDEX, "with room")


def peer_spectra(pipeline):
    """Return TT and EE across the splits. Lensing has our accuracy, and as many rings."""
    sims, instrument, last = pipeline.sims, pipeline.sims.instrument, pipeline.sims.input_lmax

    def rng(draw):
        return sims.rng(Which(Stream.SIMULATION, INDEX), draw)

    unit = [unit_normal(1, last, rng(Draw.LENSES)), unit_normal(2, last, rng(Draw.CMB))]
    phi, *unlensed = correlate(pipeline.fiducial.unlensed, "pte", np.concatenate(unit))
    ell, geometry = np.arange(last + 1.0), ("thingauss", {"lmax": 3636, "smax": 2})
    deflection = healpy.almxfl(phi.astype(complex), np.sqrt(ell * (ell + 1)))
    t, q, u = lenspyx.alm2lenmap(unlensed, deflection, geometry, epsilon=1e-5, nthreads=THREADS)
    analyze, reach = lenspyx.get_geom(geometry).adjoint_synthesis, [instrument.sky_lmax] * 2
    lensed = [*analyze(t[None], 0, *reach, THREADS), *analyze(np.array([q, u]), 2, *reach, THREADS)]
    beamed = list(map(healpy.almxfl, np.array(lensed, complex), instrument.transfers[0]))
    signal, splits = healpy.alm2map(beamed, NSIDE), []
    for index, noise in enumerate(instrument.noises):
        maps = rng(Draw.NOISE + index).standard_normal(signal.shape, dtype=np.float32)
        maps *= np.sqrt(noise.variance())
        masked = (maps + signal) * instrument.apodized
        splits.append(healpy.map2alm(masked, lmax=instrument.lmax, iter=0))
    own, across = healpy.alm2cl(splits[0]), healpy.alm2cl(*splits)
    return {name: (across[row], own[row]) for row, name in enumerate(("tt", "ee"))}


def largest_shift(found, expected, sky_fraction):
    """Return the largest difference of any band of 40 multipoles, in standard deviations."""
    ell, shifts = np.arange(30, 2030).reshape(-1, 40), []
    for name, (across, own) in expected.items():
        variance = (across**2 + own**2)[ell] / ((2 * ell + 1) * sky_fraction)
        shifts.append((found[name] - across)[ell].sum(axis=1) / np.sqrt(variance.sum(axis=1)))
    return np.abs(shifts).max()


def main():
    settings = BuildSettings.from_dict(read_yaml(SETTINGS / "planck_like.yaml") | {"nside": NSIDE})
    pipeline = assemble(settings)
    with tempfile.TemporaryDirectory() as folder:
        seconds, record = ours(pipeline, folder)
    unit = yardstick()
    peer, expected = timed(lambda: peer_spectra(pipeline))
    shift = largest_shift(record["pseudo"], expected, settings.mask.sky_fraction)
    report(
        "The whole job",
        seconds,
        peer + RECORDED_ESTIMATES * unit,
        target=2,
        peer_name=f"lenspyx and healpy ({peer / unit:.1f} U, and {RECORDED_ESTIMATES} recorded)",
        accuracy=f"TT and EE agree to {shift:.0e} sigma in every bin",
    )


if __name__ == "__main__":
    main()
