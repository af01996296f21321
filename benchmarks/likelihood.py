"""The likelihood and its analytic theory beside cobaya and CAMB."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import candl
import numpy as np
from camb.correlations import lensed_cl_derivatives
from cobaya import Theory, get_model
from timing import SHARED, best_time, report, yardstick

from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial
from cmblenslike.published import planck_pr4
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.covariance import cross_terms
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.response import n0_bias, response
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import ell_factor, padded, raw_per_scaled, white_noise

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from packages import add_d1_with_top_hats, link_candl, link_public_data

ALL_THREE = {
    "cmb": ["planck", "act_dr6", "spt3g_d1"],
    "lensing": ["planck_pr4", "act_dr6", "spt3g_muse"],
}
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


class StoredSpectra(Theory):
    """Hands over the fiducial spectra, so that only the likelihoods are timed."""

    params = {"stored": 1.0}  # noqa: RUF012  cobaya wants every theory to have a parameter.

    def initialize(self):
        lmax = 8501  # The end of candl's windows for ACT, which have no weight past 6325.
        self.raw = {name: padded(cl, lmax) for name, cl in FIDUCIAL.lensed.items()}
        self.scaled = {name: cl * ell_factor(name, lmax) for name, cl in self.raw.items()}
        self.ell = {"ell": np.arange(lmax + 1)}

    def get_Cl(self, ell_factor=False, units=None):
        return (self.scaled if ell_factor else self.raw) | self.ell


def one_published_logp(packages):
    """Planck, ACT and their lensing, beside cobaya's and candl's likelihoods of each."""
    in_candl = {"class": "candl.interface.CandlCobayaLikelihood", "feedback": False}
    pr4 = str(packages / "data" / planck_pr4.LENSING_FILE)
    ours = {"cmb": ["planck", "act_dr6"], "lensing": ["planck_pr4", "act_dr6"]}
    theirs = {
        "planck_2018_highl_plik.TTTEEE_lite_native": None,
        "planck_2018_lensing.native": {"dataset_file": pr4},
        "act": in_candl | {"data_set_file": "candl.data.ACT_DR6_TTTEEE"},
        "act_lensing": in_candl
        | {"data_set_file": "candl.data.ACT_DR6_Lens_and_CMB", "lensing": True},
    }
    point, seconds = {"A_planck": 1.0, "A_act": 1.0, "P_act": 1.0}, {}
    for likelihoods in ({"cmblenslike.Published": ours}, theirs):
        params = point | ({"tau": 0.05} if likelihoods is theirs else {})
        info = {"theory": {"stored": StoredSpectra}, "likelihood": likelihoods, "params": params}
        model = get_model(info, packages_path=str(packages))
        model.loglike({})
        for name, like in model.likelihood.items():
            seconds[name] = best_time(lambda like=like: like.logp(**point), repeats=5, calls=20)
    each = ", ".join(f"{name} {1000 * seconds[name]:.2f} ms" for name in theirs)
    total = sum(seconds[name] for name in theirs)
    work, peer = "One logp of Planck, ACT and lensing", "the publishers' codes"
    report(work, seconds["cmblenslike.Published"], total, target=5, peer_name=peer, accuracy=each)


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


def start_up(name, options, packages, target):
    code = f"import cmblenslike; cmblenslike.{name}({options}, packages_path={str(packages)!r})"
    # The tests' pixell brings numba, with which cobaya compiles its sampler in every process.
    plain = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    command = [sys.executable, "-c", code]
    seconds = best_time(lambda: subprocess.run(command, env=plain, check=True, capture_output=True))
    print(f"{name}'s start-up, with Python's and every import: {seconds:.2f} s (target {target} s)")


def published():
    with tempfile.TemporaryDirectory() as folder:
        packages = Path(folder)
        link_candl(packages, Path(candl.__file__).parent)
        link_public_data(packages, SHARED / "data")
        add_d1_with_top_hats(packages, SHARED / "data")
        one_published_logp(packages)
        start_up("Published", ALL_THREE, packages, target=10)


def main():
    one_logp()
    cross_covariance()
    response_and_noise()
    start_up("Planck", {}, PACKAGES, target=3)
    published()


if __name__ == "__main__":
    main()
