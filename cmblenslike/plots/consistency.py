"""The figure of the tests of consistency."""

from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cmblenslike.analysis.consistency.report import Consistency
from cmblenslike.dataset.bandpowers import SPECTRA
from cmblenslike.plots.figure import COLOURS, logarithmic_multipoles, page_in

_ROW_HEIGHT, _PANEL_HEIGHT = 0.13, 1.6  # In inches.
_LEAST_PTE = 1e-4  # A lower one is drawn as an arrow at the edge.


def plot_consistency(result: Consistency, output: Path) -> Figure:
    """Draw each test's PTE beside that for independent data, and each pair's difference.

    Parameters
    ----------
    result
        What `cmblenslike.analysis.consistency.consistency` returned.
    output
        The ``.png`` or ``.pdf`` file to write.
    """
    pairs = result.differences
    rows = len(result.tests) + len({test.group for test in result.tests})
    height = max(_ROW_HEIGHT * rows + 1.1, _PANEL_HEIGHT * len(pairs))
    kind = "simulated" if result.simulated else "measured"
    title = f"Consistency of {kind} data: chance of the worst {result.chance_of_worst:.2g}"
    with page_in(output, height=height, title=title) as figure:
        grid = figure.add_gridspec(max(len(pairs), 1), 2 if pairs else 1)
        _draw_tests(figure.add_subplot(grid[:, 0]), result)
        for row, (pair, spectra) in enumerate(pairs.items()):
            axes = figure.add_subplot(grid[row, 1])
            for name, (ells, values, errors) in spectra.items():
                colour = COLOURS[SPECTRA.index(name)]
                axes.plot(ells, values / errors, "o", color=colour, markersize=2.5, label=name)
            axes.axhspan(-2, 2, color="0.92", linewidth=0, zorder=0)
            axes.axhline(0, color="0.5", linewidth=0.5)
            logarithmic_multipoles(axes)
            axes.set(xlabel="multipole", ylabel=r"difference / $\sigma$")
            axes.set_title(pair, parse_math=False)
            axes.legend(ncols=len(spectra), fontsize="small", handletextpad=0, columnspacing=0.5)
    return figure


def _draw_tests(axes: Axes, result: Consistency) -> None:
    labels: list[str] = []
    points = []
    for group, tests in groupby(result.tests, key=lambda test: test.group):
        axes.axhline(len(labels) - 0.5, color="0.75", linewidth=0.4)
        style = {"fontsize": "small", "fontweight": "bold", "va": "center", "parse_math": False}
        axes.text(0.02, len(labels) + 0.1, group, style, transform=axes.get_yaxis_transform())
        labels.append("")
        for test in tests:
            apart = test.independent.pte if test.independent else np.nan
            points.append((len(labels), test.shared.pte, apart))
            labels.append(test.name)
    places, shared, independent = np.transpose(points)
    open_marker: dict[str, Any] = {"color": COLOURS[1], "fillstyle": "none", "markeredgewidth": 0.6}
    axes.plot(
        independent.clip(_LEAST_PTE),
        places,
        "o",
        markersize=5,
        label="if independent",
        **open_marker,
    )
    low = shared < _LEAST_PTE
    axes.plot(
        shared[~low], places[~low], "o", color=COLOURS[0], markersize=3, label="shared covariance"
    )
    axes.plot(np.full(low.sum(), _LEAST_PTE), places[low], "<", color=COLOURS[0], markersize=4)
    axes.axvline(0.05, color="0.5", linestyle=":")
    axes.set_yticks(range(len(labels)), labels, parse_math=False, fontsize="small")
    axes.tick_params(axis="y", length=0)
    axes.set(xscale="log", xlim=(_LEAST_PTE / 2, 1.4), ylim=(len(labels) - 0.3, -0.7), xlabel="PTE")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, fontsize="small")
