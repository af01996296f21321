"""Bandpower windows: reading them, and finding where they lie."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.base.limits import MAX_BANDPOWERS, MAX_ELL, require_at_most
from cmblenslike.formats.table import read_table
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.spectra import Array

_SHARP_EDGE = 0.01  # Of a window's peak. One that starts and ends above this has no tails.


def read_windows(path: Path, first_ell: int | None) -> Array:
    """Read bandpower windows, in whatever convention the file has.

    Parameters
    ----------
    path
        A table of weights.
    first_ell
        None if the first column holds the multipoles, and each other one a bandpower's weights.
        Otherwise the multipole of the first weight: the multipoles then run along the longer side
        of the matrix, or along each row of a square one.

    Returns
    -------
    Array
        Shape (bandpowers, lmax + 1), from l = 0.
    """
    table = read_table(path)
    rows = table.matrix()
    if table.headers and table.headers[-1][0].lower() in ("", "index") and 0 not in table.text:
        raise InputError(f"{path}: its first column holds row numbers; remove it, or name it l")
    # Rows of zeros at either end are what is left of an array that was made too long.
    filled = np.flatnonzero(rows.any(axis=1))
    unpadded = rows[filled[0] : filled[-1] + 1] if len(filled) else rows
    has_multipoles = _starts_with_multipoles(unpadded)
    if first_ell is None:
        if not has_multipoles:
            raise InputError(
                f"{path}: its first column does not hold rising multipoles. If the file has "
                "none, give the multipole of its first weight as `first_ell`"
            )
        first_ell, rows = table.first_multipole(unpadded[:, 0]), unpadded[:, 1:].T
    elif has_multipoles:
        raise InputError(f"{path} has a column of multipoles, so leave out `first_ell`")
    elif len(rows) > rows.shape[1]:
        rows = rows.T
    return from_zero(rows, first_ell, str(path))


def _starts_with_multipoles(rows: Array) -> bool:
    """Tell multipoles from weights, even if some are missing, repeated or out of order."""
    if min(rows.shape) < 2:
        return False
    steps = np.diff(rows[:, 0])
    return bool((steps >= 1).all() or (abs(np.median(steps)) == 1 and len(steps) > 2))


def from_zero(rows: Array, first_ell: int, origin: str) -> Array:
    """Extend windows that start at ``first_ell`` down to l = 0, if they are within the limits."""
    require_at_most(f"{origin}: the last multipole", first_ell + rows.shape[1] - 1, MAX_ELL)
    require_at_most(f"{origin}: the number of bandpowers", len(rows), MAX_BANDPOWERS)
    return np.pad(rows, [(0, 0), (first_ell, 0)])


def trimmed(rows: Array) -> Array:
    """Drop the multipoles past the last one that has any weight."""
    return rows[:, : max(np.flatnonzero(rows.any(axis=0)), default=0) + 1]


def extent(inside: NDArray[np.bool_]) -> Bins:
    """Return the first and the last multipole at which each row is true."""
    return Bins(inside.argmax(axis=1), inside.shape[1] - 1 - inside[:, ::-1].argmax(axis=1))


def nominal_bins(windows: Array) -> Bins:
    """Label each window by its support or, if it has tails, by where it passes half its peak."""
    relative = windows / windows.max(axis=1, keepdims=True)
    support, rows = extent(relative != 0), np.arange(len(windows))
    ends = np.minimum(relative[rows, support.ell_min], relative[rows, support.ell_max])
    return extent(relative > np.where(ends > _SHARP_EDGE, 0, 0.5)[:, None])


def require_aligned(
    label: str, windows: Array, *, bins: Bins | None, centres: Array | None
) -> None:
    """Refuse windows that lie elsewhere than the bins or centres that came with them.

    It looks for an offset that most bins share, as from a wrong first multipole, and then for any
    bandpower that lies more than half a width outside its window, as from a wrong order.

    Parameters
    ----------
    label
        Starts the message.
    windows
        Shape (bandpowers, lmax + 1), from l = 0.
    bins, centres
        As published. `centres` counts only without `bins`; with neither, nothing is checked.
    """
    found = nominal_bins(windows)
    if bins is not None:
        centres = bins.centres
        lower, upper = _common(found.ell_min - bins.ell_min), _common(found.ell_max - bins.ell_max)
        # Bins that share their ends overhang at the top; tails widen a window on both sides.
        is_shifted = lower * upper > 0 or (lower < 0 and upper == 0)
        shift = lower if is_shifted else 0
    elif centres is not None:
        means = abs(windows) @ np.arange(windows.shape[1]) / abs(windows).sum(axis=1)
        shift = min(_common(found.centres - centres), _common(means - centres), key=abs)
    else:
        return
    if shift:
        raise InputError(
            f"{label}: the windows are shifted by {shift:+.3g} in l from the stated bins. "
            "Check the multipole at which they start"
        )
    slack = (found.ell_max - found.ell_min + 1) / 2
    lowest, highest = (bins.ell_min, bins.ell_max) if bins else (centres, centres)
    if (astray := (highest < found.ell_min - slack) | (lowest > found.ell_max + slack)).any():
        i = astray.argmax()
        raise InputError(
            f"{label}: bandpower {i + 1} is at l = {centres[i]:g}, but its window covers "
            f"l = {found.ell_min[i]} to {found.ell_max[i]}"
        )


def _common(offsets: NDArray[Any]) -> float:
    """Return the offset that most bins share, or zero if there is none beyond rounding."""
    middle = float(np.median(offsets))
    return middle if abs(middle) > 0.75 and np.median(abs(offsets - middle)) <= 0.3 else 0.0
