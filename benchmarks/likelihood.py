"""The likelihood and its analytic theory beside cobaya and CAMB."""

import subprocess
import sys

import numpy as np
from camb.correlations import lensed_cl_derivatives
from cobaya import get_model
from timing import SHARED, best_time, report, yardstick

from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.covariance import cross_terms
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.response import n0_bias, response
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import ell_factor, raw_per_scaled, white_noise

PACKAGES = str(SHARED / "data" / "packages")
FIDUCIAL = load_fiducial(PLANCK_FIDUCIAL)


def planck_like(lmax):
    noise = white_noise(temperature=35, polarization=55, fwhm_arcmin=5, lmax=lmax)
    return QuadraticEstimator.from_spectra(LENSING, FIDUCIAL.lensed, noise, ell_range=(100, lmax))


def one_logp():
    """Each likelihood's logp, with its call to the theory's get_Cl, on one CAMB result."""
    cosmology = dict(FIDUCIAL.origin["parameters"])
    del cosmology["lmax"], cosmology["lens_potential_accuracy"]
    runs = [
        {"cmblenslike.Planck": {"lensing": 2018}},
        {"cmblenslike.Planck": {"lensing": 2018, "cross_covariance": []}},
        {"planck_2018_highl_plik.TTTEEE_lite_native": None, "planck_2018_lensing.native": None},
    ]
    seconds, totals = [], []
    for likelihoods in runs:
        theory = {"camb": {"extra_args": {"lens_potential_accuracy": 1}}}
        info = {"theory": theory, "likelihood": likelihoods, "params": cosmology}
        model = get_model(info, packages_path=PACKAGES)
        totals.append(model.loglike([1.0], return_derived=False))
        parts = list(model.likelihood.values())
        seconds.append(
            best_time(lambda p=parts: [x.logp(A_planck=1.0) for x in p], repeats=7, calls=500)
        )
    accuracy = f"chi^2 without cross terms differs by {2 * abs(totals[1] - totals[2]):.1g}"
    report("One logp", seconds[0], seconds[2], target=5, peer_name="cobaya", accuracy=accuracy)


def cross_covariance():
    """E8 and D4 of TT, TE, EE and BB in bins of 30 against 20 lensing bins, to l = 3000."""
    names = ("tt", "ee", "bb", "te")
    cmb = {name: Bins.from_edges(range(31, 3002, 30)).windows(name) for name in names}
    lensing = Bins.from_edges(range(8, 1009, 50)).windows("pp")
    scaled = np.array([FIDUCIAL.unlensed[n][:3001] * ell_factor(n, 3000) for n in names]).T
    potential = FIDUCIAL.unlensed["pp"][:3001]
    results = {}

    def ours():
        results["ours"] = cross_terms(FIDUCIAL, planck_like(3000), cmb, lensing)

    def camb():
        results["camb"] = lensed_cl_derivatives(scaled, potential * ell_factor("pp", 3000))

    seconds = best_time(ours), best_time(camb, repeats=1)
    per_mode = lensing * (2 * potential / (2 * np.arange(3001) + 1))[:1008]
    peer = (cmb["tt"] * raw_per_scaled("tt", 3000)) @ results["camb"][0][:, :1008] @ per_mode.T
    error = np.abs(results["ours"]["E8"]["tt", "pp"] - peer)[:60].max() / np.abs(peer).max()
    accuracy = f"TT's E8 differs by {error:.1g} of its peak at l < 1830"
    report("Binned E8 + D4", *seconds, target=10, peer_name="CAMB, E8 only", accuracy=accuracy)


def response_and_noise():
    seconds = best_time(lambda: (response(e := planck_like(2048), 2048), n0_bias(e, 2048)))
    accuracy = "N0 within 1e-4 of plancklens in the tests"
    report("Response + N0", seconds, yardstick(), target=2, peer_name="1 U", accuracy=accuracy)


def start_up():
    code = f"import cmblenslike; cmblenslike.Planck(packages_path={PACKAGES!r})"
    seconds = best_time(
        lambda: subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    )
    print(f"Planck's start-up, with Python's and every import: {seconds:.2f} s (target 3 s)")


def main():
    one_logp()
    cross_covariance()
    response_and_noise()
    start_up()


if __name__ == "__main__":
    main()
