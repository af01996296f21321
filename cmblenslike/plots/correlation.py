"""The panel of a correlation matrix, with its blocks' names and multipoles."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm

from cmblenslike.dataset import DataSet
from cmblenslike.theory.spectra import Array

_MOST_TICKS, _MOST_IN_A_BLOCK = 16, 6


def draw_correlation(axes: Axes, covariance: Array, dataset: DataSet, title: str) -> None:
    """Draw a correlation matrix without its diagonal, on a scale that shows faint cross terms.

    ``covariance`` is that of the bandpowers of ``dataset``. A tick gives the centre of its bin.
    """
    errors = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(errors, errors) - np.eye(len(errors))
    # Every block gets the same width, so that a few lensing bins stay visible.
    ends, count = [0, *(block.stop for block in dataset.slices.values())], len(dataset.blocks)
    edges = np.interp(np.arange(len(errors) + 1), ends, np.arange(count + 1))
    image = axes.pcolormesh(
        edges,
        edges,
        correlation,
        cmap="RdBu_r",
        norm=SymLogNorm(1e-3, vmin=-1, vmax=1),
        rasterized=True,
    )
    for draw_lines in (axes.hlines, axes.vlines):
        draw_lines(range(1, count), 0, count, color="k", linewidth=0.4)
    ticks = _multipole_ticks(dataset)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(list(ticks), list(ticks.values()), fontsize="x-small")
    axes.tick_params(axis="x", labelrotation=90)
    _name_blocks(axes, list(dataset.blocks))
    axes.set(title=title, aspect="equal", xlim=(0, count), ylim=(count, 0), xlabel="multipole")
    axes.figure.colorbar(image, cax=axes.inset_axes((1.04, 0.1, 0.04, 0.8)))


def _multipole_ticks(dataset: DataSet) -> dict[float, str]:
    """Return the central multipoles of a few evenly spaced bins of each block, by their place."""
    wanted = int(np.clip(_MOST_TICKS // len(dataset.blocks), 1, _MOST_IN_A_BLOCK))
    ticks = {}
    for start, block in enumerate(dataset.blocks.values()):
        for index in ((np.arange(wanted) + 0.5) * len(block) / wanted).astype(int):
            ticks[start + (index + 0.5) / len(block)] = f"{block.bins.centres[index]:.0f}"
    return ticks


def _name_blocks(axes: Axes, names: list[str]) -> None:
    left = axes.secondary_yaxis("left")
    left.set_ticks(np.arange(len(names)) + 0.5, names)
    left.tick_params(length=0, pad=24)
