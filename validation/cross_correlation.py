"""Exported kappa, crossed by healpy with simulated galaxies, in the small universe.

Only the files and their headers are used. `python validation/cross_correlation.py FOLDER` prints
the table in docs/validation.md.
"""

import sys
from pathlib import Path

import healpy as hp
import numpy as np
from astropy.io import fits
from scipy import stats
from small_builds import LENSING, MASK, run, split

from cmblenslike.build.products import MapOutputs

NSIDE, BIAS = 128, 3.0
EDGES = np.array([2, 10, 40, 120])
CALIBRATING, SKIES = 24, 40


def survey(nside=NSIDE):
    """Return a mask that fades out over half the sky, across the galactic cut."""
    return np.clip(2 * hp.pix2vec(nside, np.arange(12 * nside**2))[1] + 0.5, 0, 1)


def cross_amplitudes(folder, numbers, edges, galaxy_mask=None, factor=None):
    """Return the measured over the true cross-spectrum, as (sky, bin).

    The galaxies are BIAS times a sky's true kappa, plus noise. The true spectrum is that of the
    same galaxies with that kappa. ``factor`` multiplies each estimate, by L.
    """
    mask = hp.read_map(folder / "mask.fits")
    nside, rng, rows = hp.get_nside(mask), np.random.default_rng(0), []
    _, power, _ = hp.read_cl(folder / "noise_cl.fits")
    lmax, modes = len(power) - 1, (2 * np.arange(len(power)) + 1) / np.where(power > 0, power, 1)
    for number in numbers:
        path = folder / f"simulation_{number:04d}_alm.fits"
        estimate = hp.read_alm(path)
        truth = hp.read_alm(folder / f"simulation_{number:04d}_input_alm.fits")
        shot = rng.normal(size=len(mask)) * np.sqrt(power[edges[1]] / hp.nside2pixarea(nside))
        galaxies = BIAS * hp.alm2map(truth, nside) + shot
        if factor is not None:
            estimate = hp.almxfl(estimate, factor)
        weight, overlap = 1, fits.getval(path, "W1", ext=1)
        if galaxy_mask is not None:
            weight, overlap = galaxy_mask, np.mean(mask * galaxy_mask)
        measured = hp.alm2cl(estimate, hp.map2alm(weight * galaxies, lmax, iter=0)) / overlap
        true = hp.alm2cl(truth, hp.map2alm(galaxies, lmax, iter=0))
        rows.append([np.add.reduceat(modes * cl, edges[:-1]) for cl in (measured, true)])
    measured, true = np.moveaxis(rows, 1, 0)
    return 1 + (measured - true) / true.mean(axis=0)


def exported(root, name, n0, **settings):
    """Export skies, and return what gives them the RESPONSE that only the earlier ones measured."""
    responses, lensing = [], LENSING | {"n0": n0}
    for count, written in (CALIBRATING, 0), (CALIBRATING + SKIES,) * 2:
        result = run(root / "store", count, lensing=lensing, covariance="analytic", **settings)
        MapOutputs(root / name, written, replace=True).write(result)
        responses.append(hp.read_cl(root / name / "lensing/noise_cl.fits")[2])
    return root / name / "lensing", responses[1] / responses[0]


def main(root):
    fresh = range(CALIBRATING, CALIBRATING + SKIES)
    whole = exported(root, "whole", "analytic", splits=[split()])
    masked = exported(root, "masked", "monte_carlo", splits=[split(contrast=4)], mask=MASK)
    cases = {
        "Whole sky": (whole, None),
        "Masked CMB": (masked, None),
        "Masked CMB and galaxies": (masked, survey()),
    }
    for title, ((folder, factor), galaxy_mask) in cases.items():
        ratios = cross_amplitudes(folder, fresh, EDGES, galaxy_mask, factor)
        cells = (f"{np.mean(column):.3f} +- {stats.sem(column):.3f}" for column in ratios.T)
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
