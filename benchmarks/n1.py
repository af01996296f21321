"""N1 and its matrix for the jointly filtered estimator of a Planck-like experiment."""

import numpy as np
from timing import SHARED, THREADS, best_time, report, yardstick

from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.n1 import n1_bias, n1_derivatives, n1_matrix
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import raw_per_scaled, white_noise

LMAX_PHI = 4096
PEER_COST = 0.5
"""The cost of lensitbiases for the same work, in U."""


def read_ffp10(name, **columns):
    table = np.loadtxt(SHARED / "data" / "ffp10" / f"FFP10_wdipole_{name}.dat")
    return {n: np.r_[0, table[:, i]] * raw_per_scaled(n, len(table)) for n, i in columns.items()}


def main():
    estimator = QuadraticEstimator.from_spectra(
        LENSING,
        read_ffp10("lensedCls", tt=1, ee=2, bb=3, te=4),
        white_noise(temperature=35, polarization=55, fwhm_arcmin=5, lmax=2048),
        ell_range=(100, 2048),
    )
    clpp = read_ffp10("lenspotentialCls", pp=5)["pp"][: LMAX_PHI + 1]
    reference = np.loadtxt(SHARED / "reference" / "noise_planck_like.txt")
    reference = reference[reference[:, 0] >= 100]
    ours = n1_bias(estimator, clpp, 2000)[reference[:, 0].astype(int)]
    ells = np.linspace(10, 2048, 30).astype(int)
    report(
        "Joint N1 and its matrix at 30 L",
        best_time(lambda: n1_matrix(estimator, ells, lmax_phi=LMAX_PHI, threads=THREADS) @ clpp),
        PEER_COST * yardstick(),
        target=2,
        peer_name=f"lensitbiases ({PEER_COST} U)",
        accuracy=f"within {np.abs(ours / reference[:, -1] - 1).max():.1%} of its N1 as tabulated",
    )
    windows = 1.0 * (np.arange(2048) // 64 == np.arange(32)[:, None])
    seconds = best_time(lambda: n1_derivatives(estimator, clpp, windows, threads=THREADS))
    print(f"Derivatives of 32 bandpowers of N1: {seconds:.3g} s")


if __name__ == "__main__":
    main()
