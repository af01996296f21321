"""The figures of a build's null tests, and of its series of modulation reconstructions."""

from math import ceil
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from cmblenslike.base.errors import InputError
from cmblenslike.dataset.bandpowers import TauNLSpectrum
from cmblenslike.dataset.null_tests import FAILING_PROBABILITY, NullTests
from cmblenslike.dataset.series import Series
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood
from cmblenslike.plots.figure import COLOURS, logarithmic_multipoles, page_in
from cmblenslike.tau_nl import credible_interval

_PASSED, _FAILED, _BAND = COLOURS[0], COLOURS[1], "0.88"
_ROW_HEIGHT, _DISTRIBUTION_HEIGHT = 0.24, 1.9  # In inches.
_MOST_SIGMAS, _LEAST_PROBABILITY = 4.5, 1e-4  # What lies beyond is drawn as an arrow at the edge.
_SERIES_COLUMNS = 4


def plot_null_tests(tests: NullTests, output: Path, *, simulated: bool) -> Figure:
    """Draw each test's bins, shift and p-value, over the distribution of the p-values.

    Parameters
    ----------
    tests
        A data set's ``null_tests``.
    output
        The ``.png`` or ``.pdf`` file to write.
    simulated
        Whether the data are, which the title says.
    """
    heights = [_ROW_HEIGHT * len(tests.tests) + 0.9, _DISTRIBUTION_HEIGHT]
    title = f"Null tests of {'simulated' if simulated else 'measured'} data"
    with page_in(output, height=sum(heights), title=title) as figure:
        grid = figure.add_gridspec(2, height_ratios=[heights[0] - 0.8, heights[1] - 0.5])
        rows = (
            grid[0].subgridspec(1, 3, width_ratios=[3, 2, 2]).subplots(sharey=True, squeeze=False)
        )
        _draw_rows(tests, *rows[0])
        left, right = grid[1].subgridspec(1, 2).subplots(squeeze=False)[0]
        _draw_distribution(left, tests)
        _draw_worst(right, tests)
    return figure


def _draw_rows(tests: NullTests, bins: Axes, shifts: Axes, probabilities: Axes) -> None:
    for row, test in enumerate(tests.tests):
        colour = _FAILED if test.failed else _PASSED
        heights = row + 0.7 * ((np.arange(len(test.bins)) + 0.5) / len(test.bins) - 0.5)
        for residual, height in zip(test.residuals, heights, strict=True):
            _mark(bins, residual, height, (-_MOST_SIGMAS, _MOST_SIGMAS), colour, 2.5)
        if shift := test.shift:
            _mark(shifts, shift.value / shift.error, row, (-_MOST_SIGMAS, _MOST_SIGMAS), colour, 4)
        _mark(probabilities, test.probability, row, (_LEAST_PROBABILITY, 1), colour, 4)
    for axes in bins, shifts:
        axes.axvspan(-2, 2, color=_BAND, linewidth=0, zorder=0)
        axes.axvline(0, color="0.5", linewidth=0.5, zorder=1)
        axes.set(xlim=(-5, 5), xticks=range(-4, 5, 2))
    for axes in bins, shifts, probabilities:
        axes.tick_params(axis="y", length=0)
        for row in range(1, len(tests.tests)):
            axes.axhline(row - 0.5, color="0.75", linewidth=0.3)
    bins.set_yticks(range(len(tests.tests)), [t.name for t in tests.tests], parse_math=False)
    bins.set(xlabel=r"each bin / $\sigma$, with $L$ rising downwards")
    bins.set_ylim(len(tests.tests) - 0.5, -0.5)
    shifts.set(xlabel=r"shift / $\sigma$")
    probabilities.axvline(FAILING_PROBABILITY, color=_FAILED, linestyle=":")
    probabilities.set(xscale="log", xlim=(_LEAST_PROBABILITY / 2, 1.5), xlabel="$p$")


def _mark(
    axes: Axes, value: float, height: float, ends: tuple[float, float], colour: str, size: float
) -> None:
    marker = {-1: "<", 0: "o", 1: ">"}[int(value > ends[1]) - int(value < ends[0])]
    axes.plot(np.clip(value, *ends), height, marker, color=colour, markersize=size)


def _draw_distribution(axes: Axes, tests: NullTests) -> None:
    ranks = np.arange(len(tests.tests) + 1) / len(tests.tests)
    low, high = np.percentile(np.sort(tests.simulated, axis=1), [2.5, 97.5], axis=0)
    shape = {"orientation": "horizontal", "baseline": low}
    axes.stairs(high, ranks, **shape, fill=True, color=_BAND, label="95% of simulations")
    axes.plot([0, 1], [0, 1], color="0.5", linewidth=0.5)
    axes.step([0, *np.sort(tests.probabilities), 1], [*ranks, 1], where="post", color=_PASSED)
    title = f"As far from uniform: chance {tests.chance_of_distribution:.2g}"
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="$p$", ylabel="share of tests below", title=title)
    axes.legend(loc="lower right", fontsize="small")


def _draw_worst(axes: Axes, tests: NullTests) -> None:
    edges = np.geomspace(_LEAST_PROBABILITY, 1, 17)
    lowest = tests.simulated.min(axis=1).clip(_LEAST_PROBABILITY)
    axes.hist(lowest, edges.tolist(), color=_BAND, edgecolor="0.6", linewidth=0.4)
    own = max(tests.worst.probability, _LEAST_PROBABILITY)
    axes.axvline(own, color=_FAILED if tests.failed else _PASSED, label="data")
    title = f"As bad as the worst: chance {tests.chance_of_worst:.2g}"
    axes.set(xscale="log", xlabel="lowest $p$ of a sky", ylabel="simulations", title=title)
    axes.legend(loc="best", fontsize="small")


def plot_series(series: Series, output: Path, *, simulated: bool) -> Figure:
    """Draw each modulation's spectrum and its posteriors (Marzouk et al. Figs. 7 and 8).

    Parameters
    ----------
    series
        A data set's ``series``.
    output
        The ``.png`` or ``.pdf`` file to write.
    simulated
        Whether the data are, which the title says.
    """
    names = list(series.modulations)
    if not names:
        raise InputError("the series has no reconstruction of the modulation")
    rows = ceil(len(names) / _SERIES_COLUMNS)
    columns = ceil(len(names) / rows)
    title = f"Modulation of {'simulated' if simulated else 'measured'} data"
    with page_in(output, height=3.4 * rows, title=title) as figure:
        grid = figure.subplots(2 * rows, columns, squeeze=False)
        for place, (upper, lower) in enumerate(zip(grid[::2].flat, grid[1::2].flat, strict=True)):
            if place >= len(names):
                upper.remove(), lower.remove()
                continue
            upper.set_title(names[place], parse_math=False)
            _draw_spectrum(upper, series.modulations[names[place]])
            _draw_posteriors(lower, series.by_last_multipole(names[place]))
            if place % columns == 0:
                upper.set_ylabel(r"$\tau_{\rm NL}(L)\ /\ L^{3/2}$")
                lower.set_ylabel("posterior")
    return figure


def _draw_spectrum(axes: Axes, spectrum: TauNLSpectrum) -> None:
    """Draw the estimates over the intervals of a chi^2 with their variance and no modulation."""
    ells, noise = spectrum.ells, spectrum.fiducial_noise
    modes, scale = 2 * noise**2 / np.diag(spectrum.covariance), ells**-1.5  # Its errors are flat.
    for level in 0.99, 0.95, 0.68:
        low, high = (noise * scale * (end / modes - 1) for end in stats.chi2.interval(level, modes))
        axes.fill_between(ells, low, high, color=COLOURS[4], alpha=0.25, linewidth=0)
    axes.axhline(0, color="0.5", linewidth=0.5)
    axes.plot(ells, spectrum.estimates * scale, "k.", markersize=3)
    axes.ticklabel_format(axis="y", scilimits=(-3, 4))
    logarithmic_multipoles(axes)


def _draw_posteriors(axes: Axes, spectra: list[TauNLSpectrum]) -> None:
    try:
        low, limit = credible_interval(spectra[-1])
    except InputError:
        axes.text(0.5, 0.5, "no limit", ha="center", transform=axes.transAxes)
        return
    grid = np.linspace(0, 2 * limit, 200)
    for spectrum, colour in zip(spectra, COLOURS, strict=False):
        chi_squared = TauNLLikelihood(spectrum).chi_squared_on(grid)
        posterior = np.exp((chi_squared.min() - chi_squared) / 2)
        axes.plot(grid, posterior, color=colour, label=rf"$L \leq {spectrum.ells[-1]}$")
    axes.vlines([low, limit] if low else limit, 0, 1.05, COLOURS[len(spectra) - 1], "--")
    axes.set(xlim=(0, grid[-1]), ylim=(0, 1.05), xlabel=r"$\tau_{\rm NL}$")
    axes.ticklabel_format(axis="x", scilimits=(-3, 4))
    axes.legend(fontsize="x-small", handlelength=1)
