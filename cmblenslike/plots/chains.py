"""Triangle plots of cobaya chains and of Fisher forecasts."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from getdist import MCSamples, ParamInfo
from getdist.plots import get_subplot_plotter
from matplotlib import pyplot
from matplotlib.figure import Figure

from cmblenslike.base.files import write_text
from cmblenslike.extensions import REFERENCE_VALUES
from cmblenslike.plots.chain_files import StoredChain, quiet_getdist
from cmblenslike.plots.figure import (
    COLOURS,
    COLUMN_WIDTH,
    PAGE_WIDTH,
    image_format,
    journal_style,
    save_figure,
)
from cmblenslike.plots.limits import limits_latex, limits_text
from cmblenslike.plots.posteriors import Posterior, chosen_parameters, load_posteriors
from cmblenslike.plots.text import for_matplotlib

_LEAST_PANEL = 0.85  # In inches. With many parameters, the figure outgrows a page.
_MOST_IN_A_COLUMN = 3


def triangle(
    posteriors: Sequence[Posterior],
    params: Sequence[str] | None = None,
    *,
    markers: Mapping[str, float] | None = None,
) -> Figure:
    """Draw the 68% and 95% contours of each pair of parameters, and the posterior of each.

    Parameters
    ----------
    posteriors
        As `load_posteriors` returns them. Later ones are drawn on top.
    params
        The parameters to show. By default, all that any of them sampled.
    markers
        Values of the reference model, which dashed lines mark. A parameter that extends LCDM, such
        as ``w`` or ``A_phiphi``, is marked at LCDM's value unless it is given here.

    Returns
    -------
    Figure
        One column of a journal wide for up to three parameters, and otherwise two.

    Raises
    ------
    InputError
        If one of ``params`` or ``markers`` is in no posterior.
    """
    symbols = chosen_parameters(posteriors, params)
    chosen_parameters(posteriors, list(markers or ()))  # Refuses an unknown name.
    marked = {**REFERENCE_VALUES, **(markers or {})}
    for posterior in posteriors:  # getdist draws the labels that it finds there.
        for parameter in posterior.distribution.paramNames.names:
            parameter.label = symbols.get(parameter.name, parameter.label)
    width = max(PAGE_WIDTH, _LEAST_PANEL * len(symbols))
    if len(symbols) <= _MOST_IN_A_COLUMN:
        width = COLUMN_WIDTH
    colours = [COLOURS[index % len(COLOURS)] for index in range(len(posteriors))]
    with journal_style(), quiet_getdist():
        plotter = get_subplot_plotter(width_inch=width, scaling=False, rc_sizes=True)
        plotter.settings.figure_legend_frame = False
        plotter.settings.alpha_filled_add = 0.6
        plotter.settings.axes_fontsize = 8
        if len(symbols) > 2:  # Upright, a narrow panel has room for only one number.
            plotter.settings.axis_tick_x_rotation = 45
        try:
            plotter.triangle_plot(
                [each.distribution for each in posteriors],
                [ParamInfo(name=name, label=symbol) for name, symbol in symbols.items()],
                filled=True,
                contour_colors=colours,
                legend_labels=["chain"] * len(posteriors),
                legend_loc="upper right",
                markers=marked,
            )
            for index, name in enumerate(symbols):
                if name in marked:
                    _bring_into_view(plotter.subplots, index, marked[name])
        finally:
            pyplot.close(plotter.fig)
        for text, each in zip(plotter.legend.get_texts(), posteriors, strict=True):
            text.set_text(for_matplotlib(each.label))
    figure: Figure = plotter.fig
    return figure


def _bring_into_view(panels: Any, index: int, value: float) -> None:
    """Widen a parameter's axes to a marker just beyond them, which is where it matters most."""
    low, high = panels[index, index].get_xlim()
    width = high - low
    if 0 < max(low - value, value - high) < width:
        limits = min(low, value - 0.05 * width), max(high, value + 0.05 * width)
        for panel in panels[index:, index]:
            panel.set_xlim(limits)
        for panel in panels[index, :index]:
            panel.set_ylim(limits)


def plot_chains(
    roots: Sequence[Path | str],
    output: Path,
    *,
    params: Sequence[str] | None = None,
    burn_in: float = 0.3,
    labels: Sequence[str] | None = None,
    markers: Mapping[str, float] | None = None,
    table: Path | None = None,
) -> str:
    """Write the `triangle` of some chains, and return their `limits_text`.

    Parameters
    ----------
    roots, burn_in, labels
        Those of `load_posteriors`.
    output
        The picture to write or replace. Its suffix, such as ``.png`` or ``.pdf``, sets the format.
    params, markers
        Those of `triangle`.
    table
        A file to write or replace with their `limits_latex`.
    """
    image_format(output)
    posteriors = load_posteriors(roots, labels=labels, burn_in=burn_in, needed=params or ())
    limits = limits_text(posteriors, params)
    save_figure(triangle(posteriors, params, markers=markers), output, bbox_inches="tight")
    if table:
        write_text(table, limits_latex(posteriors, params))
    return limits


def load_chain(root: Path, *, burn_in: float = 0.3) -> MCSamples:
    """Read a cobaya chain as getdist samples of its posterior.

    A tempered chain is cooled, and a column that holds NaN or inf is left out.

    Parameters
    ----------
    root
        The chain's prefix, its folder, or one of its files.
    burn_in
        The fraction to drop from the start of each chain file, as in `load_posteriors`.
    """
    return StoredChain.at(root).samples(burn_in=burn_in)
