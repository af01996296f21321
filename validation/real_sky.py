"""The dipole and TT of Planck's SMICA and NILC maps, beside a dense optimal estimator.

`python validation/real_sky.py DATA STORE` prints the figures of docs/validation.md. DATA is the
folder of public test data in docs/contributing.md.
"""

import sys
from dataclasses import replace
from pathlib import Path

import healpy as hp
import numpy as np
from dense_dipole import DenseDipole
from scipy import stats

from cmblenslike.build.reduce.dipole import dipole_solver
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.dataset.dipole import direction_of
from cmblenslike.theory.spectra import raw_per_scaled

MAPS = "smica", "nilc"
SIMULATIONS, PLANCK_CALIBRATION = 100, 1.00044
MASK = "planck_maps_nside128/com_mask_cutoff_0.9_nside_128.fits"


def map_file(data, name):
    return data / f"planck_maps_nside128/map_{name}_nside_128.fits"


def run(data, name, store, simulations=SIMULATIONS, modulated=30):
    sky = {"file": map_file(data, name), "unit": "uK"}
    settings = {
        "nside": 128,
        "lmax": 256,
        "pixel_window": data / "healpix_pixwin",
        "splits": [{"data": sky, "beam": 60, "noise": {"temperature": 5}}],
        "mask": {"map": data / MASK, "apodization": 120},
        "cmb": {"tt": {"range": [2, 256], "width": 15}},
        "tau_nl": {"cmb_range": [2, 64], "range": [1, 10], "modulated": modulated},
        "simulations": {"count": simulations},
    }
    return build(BuildSettings.from_dict(settings), store)


def planck_chi_squared(data, dataset):
    """Return that of TT at Planck's best fit of 2018."""
    (path,) = (data / "planck_2018_bestfit").iterdir()
    scaled = np.pad(np.loadtxt(path, skiprows=1)[:, 1], (2, 0)) / PLANCK_CALIBRATION**2
    residuals = dataset.values - dataset.predict({"tt": scaled * raw_per_scaled("tt", 2508)})
    return residuals @ np.linalg.solve(dataset.covariance(), residuals)


def row(title, vector):
    return "  {}: {:.3f} towards ({:.0f}, {:.0f});".format(
        title, np.linalg.norm(vector), *direction_of(vector)
    )


def whole_maps(sims):
    """Yield the simulations of a build without their mask."""
    keeping = sims.seen_through(replace(sims.instrument, keeps_maps=True))
    for index in range(SIMULATIONS):
        yield keeping.sim(index).observation.maps[0][0]


def main(data, store):
    results = {name: run(data, name, store) for name in MAPS}
    own = results["smica"].reduction.named["tau_nl"]  # Both builds have the same simulations.
    sims = own.reconstruction.sims
    model = sims.instrument.transfers[0][0], sims.model.fiducial.lensed["tt"]
    dense = DenseDipole(hp.read_map(data / MASK), *model, np.random.default_rng(0))
    dense_skies = np.array(list(map(dense, whole_maps(sims))))
    scatter = np.cov(own.simulations["dipole"] @ dipole_solver(own).T - dense_skies, rowvar=False)
    print("Scatter of the build less the dense estimator:", np.sqrt(np.diag(scatter)).round(4))
    for name, result in results.items():
        chi_squared = planck_chi_squared(data, result.dataset)
        print(f"{name}: TT has chi2 = {chi_squared:.1f} for {result.dataset.size} bins")
        dipole = result.dataset.dipoles["tau_nl"]
        print(row("build", dipole.vector), *dipole.describe(name), sep="\n")
        print("  errors:", np.sqrt(np.diag(dipole.covariance)).round(4))
        vector = dense(hp.read_map(map_file(data, name)))
        chi_squared = (dipole.vector - vector) @ np.linalg.solve(scatter, dipole.vector - vector)
        probability = stats.chi2.sf(chi_squared, 3)
        print(
            row("dense", vector), f"less the build: chi2 = {chi_squared:.1f}, p = {probability:.2f}"
        )
    print("Errors of the dense estimator:", dense_skies.std(axis=0, ddof=1).round(4))


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
