"""The report's bandpowers: the CMB spectra, lensing with its biases, and their correlations."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from cmblenslike.analysis.goodness import fiducial_fits
from cmblenslike.build.checks import curl_test
from cmblenslike.build.reduce.lensing import LensingBandpowers
from cmblenslike.build.reduce.reconstructed import Reconstructed
from cmblenslike.build.reduce.reduction import BuildResult
from cmblenslike.build.report.panel import Panel, panel
from cmblenslike.dataset import DataSet
from cmblenslike.plots.bandpowers import draw_spectrum
from cmblenslike.plots.correlation import draw_correlation
from cmblenslike.plots.figure import LABELS
from cmblenslike.plots.points import experiments_of, fiducial_model
from cmblenslike.theory.spectra import ell_factor

_MOST_POINTS = 100


def cmb_panels(result: BuildResult) -> list[Panel]:
    """Return each CMB spectrum over the fiducial model, with its residuals."""
    dataset = result.dataset
    return [partial(_draw_block, dataset.select([name])) for name in dataset.cmb_names]


def _draw_block(dataset: DataSet, figure: SubFigure) -> None:
    ((name, block),), model = dataset.blocks.items(), fiducial_model([dataset])
    upper, lower = figure.subplots(2, height_ratios=[3, 1])
    points = experiments_of([dataset], model, ["Data"], max(block.bins.lmax // _MOST_POINTS, 1))
    draw_spectrum(upper, lower, block.spectrum, points, model)
    if name == "pp":
        upper.autoscale(axis="y")  # To hold every error bar, even where nothing is detected.
    for line in (*upper.lines, *lower.lines):
        line.set_markersize(4)
    chi_squared, bins = fiducial_fits(dataset)[name]
    title = "Lensing" if name == "pp" else name.upper()
    upper.set_title(rf"{title}: $\chi^2$ = {chi_squared:.1f} for {bins} bins")
    upper.legend(fontsize="small")


def lensing_panels(result: BuildResult) -> list[Panel]:
    """Return the lensing block with its residuals, its biases, and the curl."""
    reduction = result.reduction
    if not (reduction.analysis.lensing and reduction.lensing):
        return []
    records = reduction.named[reduction.analysis.lensing]
    return [
        partial(_draw_block, result.dataset.select(["pp"])),
        panel(_draw_biases, records, reduction.lensing),
        panel(_draw_curl, result),
    ]


def _draw_biases(axes: Axes, records: Reconstructed, lensing: LensingBandpowers) -> None:
    model, lmax = lensing.model, lensing.model.bins.lmax
    curves = {
        "fiducial": model.fiducial.lensed["pp"][: lmax + 1],
        "N0": lensing.n0[0],
        "N1": lensing.n1[0],
    }
    if (power := records.mean_field_power) is not None:
        curves["mean field"] = np.abs(lensing.normalized(power)[0])
    ell, factor = np.arange(2, lmax + 1), ell_factor("pp", lmax)
    for name, curve in curves.items():
        axes.loglog(ell, (curve * factor)[2:], label=name, linewidth=1)
    axes.set(title="Biases of lensing", xlabel="$L$", ylabel=LABELS["pp"])
    axes.legend(fontsize="small")


def _draw_curl(axes: Axes, result: BuildResult) -> None:
    curl = curl_test(result)
    axes.errorbar(curl.bins.centres, curl.residuals, 1, fmt="k.")
    axes.axhline(0, color="C0", linewidth=1)
    axes.set(title=str(curl), xlabel="$L$", ylabel=r"curl power / $\sigma$")


def correlation_panels(result: BuildResult) -> list[Panel]:
    """Return the data set's correlations, and the analytic and simulated ones that they mix."""
    dataset = result.dataset
    if dataset.size < 2:
        return []
    samples = np.hstack([result.simulations[name] for name in dataset.blocks])
    matrices = {
        "the data set": dataset.covariance(),
        "analytic": result.analytic.covariance(),
        "simulations": np.cov(samples, rowvar=False),
    }
    return [panel(draw_correlation, c, dataset, f"Correlation: {n}") for n, c in matrices.items()]
