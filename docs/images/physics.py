"""Draw physics.png, the picture of docs/physics.md, from the package's own theory."""

from pathlib import Path

import numpy as np
from matplotlib.colors import CenteredNorm

from cmblenslike.experiment import fiducial_for
from cmblenslike.plots.figure import LABELS, figure_in, logarithmic_multipoles
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.covariance import cross_terms
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.n1 import n1_bias
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import ell_factor, white_noise

CMB_LMAX = 2500
LENSING_LMAX = 1000
CMB_BINS = Bins.from_edges(range(30, CMB_LMAX, 30))
LENSING_BINS = Bins.from_edges(range(10, 411, 20))


def draw_smoothing(axes, fiducial):
    ell = np.arange(600, CMB_LMAX + 1)
    for label, spectra in {"unlensed": fiducial.unlensed, "lensed": fiducial.lensed}.items():
        axes.plot(ell, ell_factor("tt", CMB_LMAX)[ell] * spectra["tt"][ell], label=label)
    axes.set(title="(a) Lensing smooths the peaks", xlabel=r"$\ell$", ylabel=LABELS["tt"])
    axes.set(xlim=(1000, 2000), ylim=(200, 1350))
    axes.legend()


def draw_reconstruction(axes, signal, n0, n1):
    ell = np.arange(10, LENSING_LMAX + 1)
    for label, spectrum in {"signal": signal, "N0": n0, "N1": n1}.items():
        axes.plot(ell, ell_factor("pp", LENSING_LMAX)[ell] * spectrum[ell], label=label)
    logarithmic_multipoles(axes)
    axes.set(title="(b) The power of the reconstruction", ylabel=LABELS["pp"], yscale="log")
    axes.legend()


def draw_correlation(axes, correlation, title):
    image = axes.pcolormesh(
        CMB_BINS.centres,
        LENSING_BINS.centres,
        100 * correlation.T,
        cmap="RdBu_r",
        norm=CenteredNorm(),
    )
    axes.set(
        title=title, xlabel=r"$\ell$ of the TT bandpower", ylabel="$L$ of the lensing bandpower"
    )
    axes.figure.colorbar(image, ax=axes, label="correlation [%]")


def main():
    fiducial = fiducial_for(None, CMB_LMAX)
    noise = white_noise(temperature=27, polarization=54, fwhm_arcmin=7, lmax=CMB_LMAX)
    estimator = QuadraticEstimator.from_spectra(
        LENSING, fiducial.lensed, noise, ell_range=(2, CMB_LMAX), fields="temperature"
    )
    signal = fiducial.lensed["pp"]
    n0, n1 = n0_bias(estimator, LENSING_LMAX), n1_bias(estimator, signal, LENSING_LMAX)

    cmb_windows, lensing_windows = {"tt": CMB_BINS.windows("tt")}, LENSING_BINS.windows("pp")
    terms = cross_terms(fiducial, estimator, cmb_windows, lensing_windows)
    observed_tt = fiducial.lensed["tt"][: CMB_LMAX + 1] + noise["tt"]
    observed_pp = signal[: LENSING_LMAX + 1] + n0 + n1
    errors = np.outer(
        gaussian_errors(cmb_windows["tt"], observed_tt),
        gaussian_errors(lensing_windows, observed_pp),
    )

    output = Path(__file__).with_suffix(".png")
    title = "Temperature on the full sky, with 27 uK-arcmin noise and a 7 arcmin beam"
    with figure_in(output, size=(10, 7.5), title=title) as figure:
        axes = figure.subplots(2, 2)
        draw_smoothing(axes[0, 0], fiducial)
        draw_reconstruction(axes[0, 1], signal, n0, n1)
        draw_correlation(axes[1, 0], terms["E8"]["tt", "pp"] / errors, "(c) E8: the same lenses")
        draw_correlation(axes[1, 1], terms["D4"]["tt", "pp"] / errors, "(d) D4: the same CMB")


def gaussian_errors(windows, power):
    """Return the errors of the bandpowers of a Gaussian field on the full sky."""
    ell = np.arange(windows.shape[1])
    return np.sqrt(windows**2 @ (2 * power[ell] ** 2 / (2 * ell + 1)))


if __name__ == "__main__":
    main()
