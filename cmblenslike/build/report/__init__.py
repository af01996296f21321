"""The pictures that show whether a build went well."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil
from pathlib import Path

from matplotlib.figure import Figure

from cmblenslike.build.reduce.reduction import BuildResult
from cmblenslike.build.report.modulation import modulation_panels
from cmblenslike.build.report.panel import Panel
from cmblenslike.build.report.skies import sky_panels
from cmblenslike.build.report.spectra import cmb_panels, correlation_panels, lensing_panels
from cmblenslike.plots.figure import figure_in

_COLUMNS = 3
_WIDTH, _MAP_HEIGHT, _PLOT_HEIGHT = 15.6, 3.9, 4.0  # In inches.


def plot_report(result: BuildResult, output: Path) -> Figure:
    """Draw maps, spectra with their residuals and biases, correlations and the tau_NL checks."""
    plots = cmb_panels(result) + lensing_panels(result) + modulation_panels(result)
    maps = _in_rows(sky_panels(result))
    others = _in_rows(plots) + _in_rows(correlation_panels(result))
    heights = [_MAP_HEIGHT] * len(maps) + [_PLOT_HEIGHT] * len(others)
    title = f"Build of {'simulated' if result.dataset.simulated else 'measured'} data"
    with figure_in(output, size=(_WIDTH, sum(heights)), title=title) as figure:
        # Six columns hold one, two or three panels, so that a shorter row leaves no gap.
        grid = figure.add_gridspec(len(heights), 6, height_ratios=heights)
        for row, panels in enumerate(maps + others):
            width = 6 // len(panels)
            for column, panel in enumerate(panels):
                panel(figure.add_subfigure(grid[row, column * width : (column + 1) * width]))
    return figure


def _in_rows(panels: Sequence[Panel]) -> list[Sequence[Panel]]:
    """Divide panels as evenly as possible among the fewest rows."""
    rows = ceil(len(panels) / _COLUMNS)
    starts = [ceil(row * len(panels) / rows) for row in range(rows)]
    return [panels[start:stop] for start, stop in pairwise([*starts, len(panels)])]
