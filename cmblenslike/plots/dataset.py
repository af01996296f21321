"""A data set's bandpowers, residuals and correlations on one page."""

from contextlib import suppress
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from cmblenslike.base.errors import InputError
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import SPECTRA, TauNLSpectrum
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood
from cmblenslike.plots.figure import LABELS, draw_correlation, figure_in, logarithmic_multipoles
from cmblenslike.theory.block_names import spectrum_of
from cmblenslike.theory.spectra import Array

_COLUMNS = 3
_POINTS: dict[str, Any] = {"fmt": ".", "markersize": 4, "elinewidth": 0.8}


def plot_dataset(dataset: DataSet, output: Path) -> None:
    """Draw a data set on one page.

    Each spectrum has a panel, with every experiment's bandpowers and their residuals from the
    fiducial model. Their correlation matrix follows, and then the spectrum and posterior of
    tau_NL, if the data set has them.

    Parameters
    ----------
    dataset
        The data set.
    output
        The picture to write or replace. Its suffix, such as ``.png`` or ``.pdf``, sets the format.
    """
    spectra = [name for name in SPECTRA if name in map(spectrum_of, dataset.blocks)]
    count = len(spectra)
    if dataset.blocks:
        count += 1  # The correlation matrix.
    if dataset.tau_nl is not None:
        count += 2  # Its spectrum and its posterior.
    columns, rows = min(count, _COLUMNS), ceil(count / _COLUMNS)
    title = "Simulated data" if dataset.simulated else "Measured data"
    with figure_in(output, size=(5 * columns, 4.2 * rows), title=title) as figure:
        panels = iter(figure.subfigures(rows, columns, squeeze=False).flat)
        covariance = dataset.covariance()
        for spectrum in spectra:
            _draw_spectrum(next(panels), dataset, spectrum, np.sqrt(np.diag(covariance)))
        if dataset.blocks:
            draw_correlation(next(panels).subplots(), covariance, dataset.slices, "Correlation")
        if dataset.tau_nl is not None:
            draw_tau_nl_spectrum(next(panels).subplots(), dataset.tau_nl)
            draw_tau_nl_posterior(next(panels).subplots(), dataset.tau_nl)


def _draw_spectrum(panel: SubFigure, dataset: DataSet, spectrum: str, all_errors: Array) -> None:
    upper, lower = panel.subplots(2, sharex=True, height_ratios=[5, 2])
    blocks = {name: block for name, block in dataset.blocks.items() if block.spectrum == spectrum}
    for name, block in blocks.items():
        ell, errors = block.bins.centres, all_errors[dataset.slices[name]]
        style = _POINTS | {"color": f"C{dataset.experiments.index(block.experiment)}"}
        upper.errorbar(ell, block.values, errors, label=block.experiment or "bandpowers", **style)
        if dataset.fiducial is not None:
            model = block.predict(name, dataset.fiducial.lensed)
            label = "fiducial" if name == next(iter(blocks)) else None
            upper.plot(ell, model, "k", linewidth=0.8, label=label)
            lower.errorbar(ell, (block.values - model) / errors, 1, **style)
    upper.set(ylabel=LABELS[spectrum])
    upper.legend()
    lower.axhline(0, color="k", linewidth=0.8)
    lower.set(xlabel="$L$" if spectrum == "pp" else r"$\ell$", ylabel=r"residual / $\sigma$")


def draw_tau_nl_spectrum(axes: Axes, spectrum: TauNLSpectrum) -> None:
    """Draw tau_NL(L) over its noise, with the scatter of unmodulated skies (Marzouk Fig. 9)."""
    order = np.argsort(spectrum.ells)
    ells, noise = spectrum.ells[order], spectrum.noise[order]
    scatter = np.sqrt(np.diag(spectrum.covariance))[order] / noise
    for width in (1, 2):
        label = r"1 and 2 $\sigma$, no modulation" if width == 1 else None
        axes.fill_between(
            ells, -width * scatter, width * scatter, color="C1", alpha=0.25, label=label
        )
    axes.plot(ells, spectrum.estimates[order] / noise, ".-", label="estimate")
    axes.plot(ells, 1500 / noise, "k:", label=r"$\tau_{\rm NL} = 1500$")
    axes.set(ylabel=r"$\hat C_L^f / N_L^{(0)}$")
    logarithmic_multipoles(axes)
    axes.legend()


def draw_tau_nl_posterior(axes: Axes, spectrum: TauNLSpectrum) -> None:
    """Draw the posterior for several highest L, and the 95% limit from all (Marzouk Fig. 9)."""
    highest = int(spectrum.ells.max())
    for lmax in sorted({2, 10, highest} & set(spectrum.ells.tolist())):
        # Too few multipoles give no proper posterior, and so no curve.
        with suppress(InputError):
            likelihood = TauNLLikelihood(spectrum.take(np.flatnonzero(spectrum.ells <= lmax)))
            grid, density = likelihood.posterior()
            axes.plot(grid, density / density.max(), label=rf"$L \leq {lmax}$")
            if lmax == highest:
                limit = likelihood.upper_limit()
                axes.axvline(limit, color="k", linestyle="--", label=f"95% limit: {limit:.0f}")
                axes.set(xlim=(0, 2.5 * limit))
                axes.legend()
    axes.set(xlabel=r"$\tau_{\rm NL}$", ylabel="posterior", ylim=(0, 1.05))
