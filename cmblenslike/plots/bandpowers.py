"""One spectrum's panel: several experiments' points over a model, and their residuals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from cmblenslike.plots.figure import COLOURS, LABELS, logarithmic_multipoles
from cmblenslike.plots.points import Experiment, Model
from cmblenslike.plots.text import for_matplotlib
from cmblenslike.theory.spectra import Array, ell_factor

_MARKERS = "osD^P"
_MODEL_STYLE: dict[str, Any] = {"color": "k", "linewidth": 0.6}
_LOGARITHMIC = ("tt", "ee")
_LEAST_RESIDUALS = 3.9  # The strip shows at least this many sigma.
_FACTOR_LABELS = {"te": r"$10^{-3}\,\ell\,$", "pp": r"$10^7\,$"}


def draw_spectrum(
    upper: Axes,
    lower: Axes | None,
    spectrum: str,
    experiments: Sequence[Experiment],
    model: Model | None,
) -> None:
    """Draw a spectrum on ``upper``. Given a model, draw the residuals from it on ``lower``."""
    shown = {i: e.points[spectrum] for i, e in enumerate(experiments) if spectrum in e.points}
    first = max(min(int(points.bins.ell_min.min()) for points in shown.values()), 2)
    last = max(points.bins.lmax for points in shown.values())
    values = {i: points.values * _factor(spectrum, points.ell) for i, points in shown.items()}
    # Points that are not detections must not set the scale, or they would flatten the curve.
    telling = [values[i][np.abs(p.values) > 3 * p.errors] for i, p in shown.items()]
    # Delensed points have a curve of their own.
    curves = [p.curve[: last + 1] for p in shown.values() if p.curve is not None]
    for raw in {curve.tobytes(): curve for curve in curves}.values():
        ell = np.arange(len(raw), dtype=float)
        curve = raw * ell_factor(spectrum, len(raw) - 1) * _factor(spectrum, ell)
        upper.plot(ell[first:], curve[first:], label=model and model.label, **_MODEL_STYLE)
        telling.append(curve[first:])
    heights = np.concatenate(telling)
    _scale_heights(upper, spectrum, heights if heights.size else np.hstack([*values.values()]))
    for index, points in shown.items():
        style = _style(index)
        style["label"] = experiments[index].label
        errors, widths = points.errors * _factor(spectrum, points.ell), None
        if spectrum == "pp":
            widths = np.abs([points.bins.ell_min - points.ell, points.bins.ell_max - points.ell])
        bars = upper.errorbar(points.ell, values[index], errors, widths, **style).lines[2][-1]
        if spectrum in _LOGARITHMIC:  # There, a bar that reaches zero crosses the whole panel.
            bars.set_alpha(np.where(points.errors > points.values, 0.3, 1).tolist())
        _mark_beyond_axis(upper, points.ell, values[index], style["color"])
        if lower and points.residuals is not None:
            lower.plot(points.ell, points.residuals / points.errors, **style)
    if lower:
        _scale_residuals(lower, upper)
    _scale_multipoles(lower or upper, spectrum, first, last)


def draw_legend(
    figure: Figure, experiments: Sequence[Experiment], model: Model | None, *, columns: int
) -> None:
    """Name the experiments and the model once, above all the panels."""
    handles = [Line2D([], [], **_style(index)) for index in range(len(experiments))]
    labels = [experiment.label for experiment in experiments]
    if model:
        handles.append(Line2D([], [], **_MODEL_STYLE))
        labels.append(model.label)
    spacing = {"markerscale": 2, "handlelength": 1.2, "handletextpad": 0.4, "borderpad": 0}
    legend = figure.legend(
        handles, ["entry"] * len(labels), loc="outside upper center", ncols=columns, **spacing
    )
    # They are set afterwards, since a legend drops a label that starts with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(for_matplotlib(label))


def _style(index: int) -> dict[str, Any]:
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": "none",
        "linewidth": 0.55,
        "markersize": 2.2,
        "markeredgewidth": 0,
        "zorder": 3,
    }


def _factor(spectrum: str, ell: Array) -> Array | float:
    """Return what `_FACTOR_LABELS` say. TE changes sign, so it is l that lifts its damping tail."""
    if spectrum == "te":
        return ell / 1e3
    return 1e7 if spectrum == "pp" else 1


def _scale_heights(axes: Axes, spectrum: str, heights: Array) -> None:
    highest = np.abs(heights).max()
    if spectrum in _LOGARITHMIC:
        axes.set(yscale="log", ylim=(np.abs(heights[heights != 0]).min() / 2, 2 * highest))
    else:
        axes.set_ylim(min(heights.min(), 0) - 0.15 * highest, heights.max() + 0.3 * highest)
        axes.yaxis.minorticks_on()
    axes.set_ylabel(_FACTOR_LABELS.get(spectrum, "") + LABELS[spectrum])


def _mark_beyond_axis(axes: Axes, ell: Array, values: Array, colour: str) -> None:
    """Put an arrowhead at the edge for each point past it, as a negative one on a log scale is."""
    bottom, top = axes.get_ylim()
    for beyond, height, marker in ((values < bottom, 0.025, "v"), (values > top, 0.975, "^")):
        axes.scatter(
            ell[beyond],
            np.full(beyond.sum(), height),
            s=7,
            marker=marker,
            facecolors="white",
            edgecolors=colour,
            linewidths=0.5,
            transform=axes.get_xaxis_transform(),
            zorder=4,
        )


def _scale_residuals(lower: Axes, upper: Axes) -> None:
    lower.sharex(upper)
    upper.tick_params(which="both", labelbottom=False)
    reach = max(_LEAST_RESIDUALS, *np.abs(lower.get_ylim()))
    lower.axhspan(-1, 1, color="0.9", linewidth=0, zorder=0)
    lower.axhline(0, **_MODEL_STYLE)
    lower.set(ylim=(-reach, reach), ylabel=r"$\Delta / \sigma$")
    lower.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 3, 5, 10], symmetric=True))


def _scale_multipoles(axes: Axes, spectrum: str, first: int, last: int) -> None:
    if spectrum == "pp":
        logarithmic_multipoles(axes)
        axes.set_xlim(first / 1.1, last * 1.1)
    else:
        axes.set(xlabel=r"$\ell$", xlim=(max(first - 0.05 * last, 0), 1.01 * last))
        axes.xaxis.minorticks_on()
