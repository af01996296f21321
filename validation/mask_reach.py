"""What the sky past lmax + 128 does to a build from maps that healpy made.

python validation/mask_reach.py [spectra | reconstructions]

A simulated map is a + b, where b holds the multipoles past lmax + 128, up to the pixels' limit. The
mean result of a + b and a - b, less that of a, is what b adds, free of nearly all cosmic variance.
"""

import sys
import tempfile
from pathlib import Path

import healpy
import numpy as np

from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial

LENSED = load_fiducial(PLANCK_FIDUCIAL).lensed


def survey(nside, lmax, beam=1.4, noise=10):
    """Return the settings of 40% of the sky with source holes, in units of nside 1024's pixels."""
    scale = 1024 / nside
    holes = {"count": round(41253 / scale**2), "radius": 5 * scale, "apodization": 18 * scale}
    return {
        "nside": nside,
        "lmax": lmax,
        "pixel_window": False,
        "splits": [{"beam": beam, "noise": {"temperature": noise}}],
        "mask": {"sky_fraction": 0.4, "apodization": 60 * scale, "holes": holes},
        "simulations": {"count": 8},
        "covariance": "analytic",
    }


def write_maps(folder, values, sky=LENSED):
    """Write a + b, a - b and a, each with the same white noise, and return their paths."""
    nside, split = values["nside"], values["splits"][0]
    last, fields = 3 * nside - 1, 3 if values["cmb"].keys() - {"tt"} else 1
    np.random.seed(1)  # noqa: NPY002 (healpy draws from the global generator.)
    alms = healpy.synalm([sky[n][: last + 1] for n in ("tt", "ee", "bb", "te")], new=True)
    beams = healpy.gauss_beam(np.radians(split["beam"] / 60), last)
    is_far = np.arange(last + 1) > values["lmax"] + 128
    a, b = (
        healpy.alm2map(np.squeeze([healpy.almxfl(x, beams * kept) for x in alms[:fields]]), nside)
        for kept in (~is_far, is_far)
    )
    sigma = split["noise"]["temperature"] / healpy.nside2resol(nside, arcmin=True)
    noise = np.random.default_rng(1).normal(size=(fields, 12 * nside**2))
    a = a + sigma * np.sqrt([[1], [2], [2]])[:fields] * noise
    paths = [folder / f"{name}.fits" for name in ("plus", "minus", "near")]
    for path, maps in zip(paths, (a + b, a - b, a), strict=True):
        header = [("POLCCONV", "COSMO")]
        healpy.write_map(path, maps, column_units="uK", extra_header=header, dtype=np.float32)
    return paths


def built(values, path, **stated):
    """Return the data set of one map."""
    splits = [values["splits"][0] | {"data": {"file": str(path), **stated}}]
    settings = BuildSettings.from_dict(values | {"splits": splits})
    return build(settings, path.parent / "store", progress=False).dataset


def added(results):
    """Return what b adds, from a result of each of the three maps."""
    plus, minus, near = results
    return (plus + minus) / 2 - near


def shifts(datasets, lmax, sky=LENSED):
    """Return by block, in standard deviations, what b adds and what the windows leave of that."""
    dataset = datasets[0]
    far = {name: cl * (np.arange(len(cl)) > lmax + 128) for name, cl in sky.items()}
    errors = np.sqrt(np.diag(dataset.covariance()))
    found = added([own.values for own in datasets]) / errors
    left = (
        found
        - (dataset.predict(far) - dataset.predict({n: 0 * cl for n, cl in far.items()})) / errors
    )
    return {name: (found[rows], left[rows]) for name, rows in dataset.slices.items()}


def spectra(folder):
    """Print TT's last bins, for a survey like the Simons Observatory's."""
    values = survey(1024, 2000) | {"cmb": {"tt": {"range": [101, 2000], "width": 50}}}
    datasets = [built(values, path) for path in write_maps(folder, values)]
    found, left = shifts(datasets, 2000)["tt"]
    print("The windows end at", datasets[0].blocks["tt"].windows.shape[1] - 1)
    print("Added to the last bins:", found[-4:].round(2))
    print(f"Largest bias of any bin: {np.abs(left).max():.3f}")


def reconstructions(folder):
    """Print the bias of lensing and of tau_NL, if the simulations lack b."""
    bins, used = {"range": [20, 819], "width": 100}, {"cmb_range": [100, 1000]}
    values = survey(512, 1000) | {"cmb": {}, "simulations": {"count": 8, "sky_lmax": 1128}}
    values |= {"tau_nl": used | {"range": [1, 10], "modulated": 2}, "deboosted": True}
    paths = write_maps(folder, values)
    for n0 in "realization_dependent", "monte_carlo":
        values["lensing"] = used | {"bins": bins, "n0": n0, "monte_carlo_normalization": False}
        datasets = [built(values, path) for path in paths]
        errors = np.sqrt(np.diag(datasets[0].covariance()))
        print(f"Lensing, {n0}:", (added([d.values for d in datasets]) / errors).round(2))
    dipoles = [dataset.dipoles["tau_nl"] for dataset in datasets]
    errors = np.sqrt(np.diag(dipoles[0].covariance))
    print("Dipole:", (added([dipole.vector for dipole in dipoles]) / errors).round(2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        {"spectra": spectra, "reconstructions": reconstructions}[sys.argv[1]](Path(name))
