"""Confidence intervals from a profile likelihood, and the values at which to take the profile."""

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr

from cmblenslike.theory.spectra import Array

_HIGHEST_ROOT = 2.3
"""A profile reaches the square of this in chi^2, which is beyond any 95% limit."""
_ROOT_STEP = 0.55
_WIDEST_ROOT_STEP = 0.9
_FINEST_STEP = 0.02
_PARABOLA_ERROR = 0.15
_GRID_POINTS = 20001

Limits = tuple[float | None, float | None]


def next_value(
    values: Array, chi2: Array, bounds: tuple[float, float], *, width: float
) -> float | None:
    """Return the value that a profile needs next, or None if it is complete.

    It is complete when it reaches each bound or a rise of 5.3, in even steps of the rise's root.

    Parameters
    ----------
    values, chi2
        The profile so far, by increasing value. chi^2 is inf where the run allows no point.
    bounds
        The ends of the parameter's range.
    width
        The parameter's rough error.
    """
    roots = np.sqrt(chi2 - chi2.min()).clip(max=2 * _HIGHEST_ROOT)
    for end, inner, direction, bound in ((0, 1, -1, bounds[0]), (-1, -2, 1, bounds[1])):
        if roots[end] < _HIGHEST_ROOT and values[end] != bound:
            step = _ROOT_STEP * width
            if roots[end] > 0:
                rise = max(roots[end] - roots[inner], _ROOT_STEP / 2)
                step = max(abs(values[end] - values[inner]) * _ROOT_STEP / rise, step / 4)
            return float(np.clip(values[end] + direction * step, *bounds))
    coarse = np.flatnonzero(
        (np.abs(np.diff(roots)) > _WIDEST_ROOT_STEP)
        & (np.minimum(roots[1:], roots[:-1]) < _HIGHEST_ROOT - _ROOT_STEP / 2)
        & (np.diff(values) > _FINEST_STEP * width)
    )
    return float(values[coarse[0] : coarse[0] + 2].mean()) if len(coarse) else None


def interval(values: Array, chi2: Array, bounds: tuple[float, float], level: float) -> Limits:
    """Return the interval of Feldman and Cousins (arXiv:physics/9711021) for a profile.

    It holds each value whose rise t in chi^2 would be exceeded more often than 1 - ``level`` if
    that value were true. Far from a bound, that is t < 1 for 68.3% and t < 3.84 for 95%. A bound
    m sigma away stops the best fit from going further, so that on its side the estimate must be
    (t + m^2) / 2m sigma off, and not sqrt(t), to give a rise t > m^2.

    Distances in sigma are differences of sqrt(t + x^2), where x is the `depth`. So the estimate
    need only be Gaussian in some function of the parameter.

    Parameters
    ----------
    values, chi2
        The profile, by increasing value, with its minimum among its points.
    bounds
        The ends of the parameter's range.
    level
        The confidence level, such as 0.95.

    Returns
    -------
    Limits
        The lowest and highest value. A limit is None if the profile ends before it or a bound.
    """
    beyond = depth(values, chi2, bounds)
    side = np.sign(beyond or values - values[np.argmin(chi2)])
    roots = side * np.sqrt(chi2 - chi2.min() + beyond**2)
    grid = np.linspace(values[0], values[-1], _GRID_POINTS)
    on_grid = PchipInterpolator(values, roots)(grid)
    rise = (on_grid**2 - beyond**2).clip(0)
    # Past the profile's ends, the root goes on at its mean slope.
    ends = roots[[0, -1]] + (bounds - values[[0, -1]]) * np.ptp(roots) / np.ptp(values)
    below, above = (_offset_for(rise, np.abs(on_grid - end)) for end in ends)
    accepted = grid[ndtr(above) - ndtr(-below) < level]
    cut_short = {values[0], values[-1]} - set(bounds)
    low, high = (None if limit in cut_short else float(limit) for limit in accepted[[0, -1]])
    return low, high


def depth(values: Array, chi2: Array, bounds: tuple[float, float]) -> float:
    """Return by how many sigma the vertex of a parabolic profile lies outside ``bounds``.

    It is negative above the upper bound. It is zero for a vertex inside, and for a profile that is
    no parabola: `interval` then keeps the usual thresholds, which are the safe side.
    """
    if len(values) < 4:
        return 0.0
    centre, scale = values.mean(), values.std()
    scaled = (values - centre) / scale
    curvature, slope, _ = parabola = np.polyfit(scaled, chi2, 2)
    if curvature <= 0 or np.abs(np.polyval(parabola, scaled) - chi2).max() > _PARABOLA_ERROR:
        return 0.0
    vertex = centre - scale * slope / (2 * curvature)
    return float((np.clip(vertex, *bounds) - vertex) / scale * np.sqrt(curvature))


def _offset_for(rise: Array, room: Array) -> Array:
    """Return the estimate's offset, in sigma, that gives a ``rise`` with a bound ``room`` away."""
    room = np.minimum(room, np.sqrt(rise)).clip(1e-12)
    return (rise + room**2) / (2 * room)
