"""One lensed T, Q, U sky beside lenspyx: unlensed to l = 3072, at an accuracy of 1e-5.

A build needs the lensed harmonics, to apply a beam. The HEALPix map itself is timed too.
"""

import lenspyx
import numpy as np
from timing import THREADS, report, timed

from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial
from cmblenslike.maps.grids import Grid
from cmblenslike.maps.harmonics import draw, multiply
from cmblenslike.maps.lensing import LensedSky, remap

LMAX_UNLENSED, LMAX, NSIDE, ACCURACY = 3072, 2048, 2048, 1e-5


def difference(ours, theirs):
    errors = [np.std(a - b) / np.std(b) for a, b in zip(ours, theirs, strict=True)]
    return "relative rms differences " + ", ".join(f"{error:.0e}" for error in errors)


def main():
    spectra = load_fiducial(PLANCK_FIDUCIAL).unlensed
    fields = draw(spectra, "pte", LMAX_UNLENSED, np.random.default_rng(0))
    phi, unlensed, grid = fields[:1], fields[1:], Grid.healpix(NSIDE)
    ell = np.arange(LMAX_UNLENSED + 1.0)
    deflection = multiply(phi[0].astype(complex), np.sqrt(ell * (ell + 1)))
    options = {"geometry": ("healpix", {"nside": NSIDE}), "epsilon": ACCURACY, "nthreads": THREADS}
    row = {"target": 1.5, "peer_name": "lenspyx"}

    peer, expected = timed(lambda: lenspyx.alm2lenmap(list(unlensed), deflection, **options))
    expected = np.array(expected, dtype=np.float32)
    ours, maps = timed(lambda: remap(unlensed, phi, grid, accuracy=ACCURACY, threads=THREADS))
    report(f"Lensed TQU at nside {NSIDE}", ours, peer, **row, accuracy=difference(maps, expected))

    analysis, reference = timed(lambda: grid.analyze_stokes(expected, lmax=LMAX, threads=THREADS))
    own = {"lmax": LMAX, "accuracy": ACCURACY, "threads": THREADS}
    ours, found = timed(
        lambda: LensedSky.from_unlensed(unlensed, phi, **own).harmonics(threads=THREADS)
    )
    work = f"Lensed TEB to l = {LMAX}"
    report(work, ours, peer + analysis, **row, accuracy=difference(found, reference))


if __name__ == "__main__":
    main()
