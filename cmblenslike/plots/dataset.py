"""The figure of data sets: bandpowers over a model, their correlations, and tau_NL."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import SPECTRA, TauNLSpectrum
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood
from cmblenslike.plots.bandpowers import draw_legend, draw_spectrum
from cmblenslike.plots.correlation import draw_correlation
from cmblenslike.plots.figure import (
    COLUMN_WIDTH,
    PAGE_WIDTH,
    journal_style,
    logarithmic_multipoles,
    save_figure,
)
from cmblenslike.plots.points import (
    BIN_WIDTH,
    Model,
    default_labels,
    experiments_of,
    fiducial_model,
)
from cmblenslike.plots.text import one_label_each
from cmblenslike.tau_nl import credible_interval

_ROW_HEIGHT, _LEGEND_HEIGHT = 2.55, 0.3  # In inches.
_POSTERIOR = "tau_nl posterior"


def plot_dataset(
    dataset: DataSet | Sequence[DataSet] | Mapping[str, DataSet],
    output: Path | None = None,
    *,
    model: Model | None = None,
    panels: Sequence[str] | None = None,
    labels: Sequence[str] | None = None,
    bin_width: int = BIN_WIDTH,
    lmax: int | None = None,
) -> Figure:
    """Draw bandpowers over a model's smooth spectra, with their residuals below.

    Parameters
    ----------
    dataset
        A data set, or several to overlay. The keys of a mapping name experiments that have no name.
    output
        The picture to write or replace, if any. Its suffix, such as ``.pdf``, sets the format.
    model
        The spectra to compare with. By default, the first fiducial ones that reach far enough.
    panels
        Any of ``tt``, ``te``, ``ee``, ``bb`` and ``pp`` and, for a single data set,
        ``correlation`` and ``tau_nl``, in the order wanted. By default, all that there are.
    labels
        A name for each experiment, data set by data set. Mathematics goes between dollar signs.
    bin_width
        Neighbouring CMB bandpowers are averaged until they span this many multipoles, or an
        octave. With 1, each is drawn as it is.
    lmax
        Bandpowers that reach past this multipole are left out.

    Returns
    -------
    Figure
        One column of a journal wide for a single panel, and otherwise two. Each of its axes has a
        label, such as ``tt`` or ``tt residuals``.

    Raises
    ------
    InputError
        If a panel has no data, the labels are too few or too many, or the model ends too early.
    """
    given = [dataset] if isinstance(dataset, DataSet) else dataset
    datasets = list(given.values() if isinstance(given, Mapping) else given)
    names = list(given) if isinstance(given, Mapping) else [""] * len(given)
    if lmax is not None:
        datasets = [_up_to(each, lmax) for each in datasets]
    chosen = _chosen_panels(datasets, panels)
    model = model or fiducial_model(datasets)
    titles = one_label_each(labels, default_labels(datasets, names), "experiment")
    experiments = experiments_of(datasets, model, titles, bin_width)
    with journal_style():
        figure, axes = _laid_out(chosen, residuals=model is not None)
        for name in (name for name in chosen if name in SPECTRA):
            draw_spectrum(axes[name], axes.get(f"{name} residuals"), name, experiments, model)
        first = datasets[0]
        if "correlation" in chosen:
            draw_correlation(axes["correlation"], first.covariance(), first, "Correlation")
            axes["correlation"].set_anchor("W")
        if first.tau_nl is not None and "tau_nl" in chosen:
            draw_tau_nl_spectrum(axes["tau_nl"], first.tau_nl)
            draw_tau_nl_posterior(axes[_POSTERIOR], first.tau_nl)
        if set(chosen) & set(SPECTRA):
            draw_legend(figure, experiments, model, columns=2 if len(chosen) == 1 else 4)
        elif first.simulated:
            figure.suptitle("Simulated data")
        figure.align_ylabels()
    if output is not None:
        save_figure(figure, output)
    return figure


def _up_to(dataset: DataSet, lmax: int) -> DataSet:
    kept = {name: np.flatnonzero(part.bins.ell_max <= lmax) for name, part in dataset.parts.items()}
    if not any(map(len, kept.values())):
        raise InputError(f"lmax: {lmax} leaves no bandpower of {', '.join(kept)}")
    return dataset.take({name: indices for name, indices in kept.items() if len(indices)})


def _chosen_panels(datasets: Sequence[DataSet], wanted: Sequence[str] | None) -> list[str]:
    held = {block.spectrum for each in datasets for block in each.blocks.values()}
    possible = [name for name in SPECTRA if name in held]
    if len(datasets) == 1:
        if held:
            possible.append("correlation")
        if datasets[0].tau_nl is not None:
            possible.append("tau_nl")
    if not possible:
        raise InputError("there are no CMB or lensing bandpowers to overlay")
    chosen = list(dict.fromkeys(name.lower() for name in wanted or possible))
    for name in chosen:
        require_choice("panel", name, possible)
    if "tau_nl" in chosen:
        chosen.insert(chosen.index("tau_nl") + 1, _POSTERIOR)
    return chosen


def _laid_out(panels: Sequence[str], *, residuals: bool) -> tuple[Figure, dict[str, Axes]]:
    """Return a figure with two panels in a row, each spectrum above a strip for its residuals."""
    rows = [panels] if len(panels) == 1 else zip_longest(panels[::2], panels[1::2], fillvalue=".")
    strips = {name: f"{name} residuals" for name in SPECTRA} if residuals else {}
    mosaic: list[Any] = []
    for row in rows:
        mosaic += [list(row), [strips.get(name, name) for name in row]]
    count = len(mosaic) // 2
    width = COLUMN_WIDTH if len(panels) == 1 else PAGE_WIDTH
    figure = Figure(figsize=(width, count * _ROW_HEIGHT + _LEGEND_HEIGHT))
    figure.set_layout_engine("constrained", h_pad=0.025, hspace=0)
    return figure, figure.subplot_mosaic(mosaic, height_ratios=[3, 1] * count)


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
    """Draw the posterior for several highest L, and the 95% bounds from all (Marzouk Fig. 9)."""
    highest = int(spectrum.ells.max())
    for lmax in sorted({2, 10, highest} & set(spectrum.ells.tolist())):
        # Too few multipoles give no proper posterior, and so no curve.
        with suppress(InputError):
            likelihood = TauNLLikelihood(spectrum.take(np.flatnonzero(spectrum.ells <= lmax)))
            grid, density = likelihood.posterior()
            axes.plot(grid, density / density.max(), label=rf"$L \leq {lmax}$")
            if lmax == highest:
                low, high = credible_interval(spectrum)
                label = f"95%: {low:.0f} to {high:.0f}" if low else f"95% limit: {high:.0f}"
                axes.vlines([low, high] if low else high, 0, 1.05, "k", "--", label=label)
                axes.set(xlim=(0, 2.5 * high))
                axes.legend()
    axes.set(xlabel=r"$\tau_{\rm NL}$", ylabel="posterior", ylim=(0, 1.05))
