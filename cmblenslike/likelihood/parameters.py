"""The likelihood's own parameters."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from cmblenslike.theory.spectra import Array

DEFAULTS = {
    "A_phiphi": 1.0,
    "n_phiphi": 0.0,
    "A_smooth": 1.0,
    "n_tau_NL": 0.0,
    "A_cal": 1.0,
    "P_cal": 1.0,
}
"""The value that each takes unless it is given. ``tau_NL`` has none; a template's is zero."""

LENSING_PIVOT = 124
"""The multipole about which ``n_phiphi`` tilts (Schmittfull et al. Eq. 66)."""
TAU_NL_PIVOT = 2


def defaults_with(templates: Iterable[str], calibrations: Iterable[str] = ()) -> dict[str, float]:
    """Return every default, for a data set that has these ``templates`` and ``calibrations``."""
    return DEFAULTS | dict.fromkeys(calibrations, 1.0) | dict.fromkeys(templates, 0.0)


def rescaled_lenses(potential: Array, amplitude: float, tilt: float) -> Array:
    """Return a lensing spectrum from L = 0 for ``A_phiphi`` and ``n_phiphi`` (Eq. 66)."""
    if np.count_nonzero(tilt):
        tilts = np.broadcast_to(tilt, potential.shape[1:])  # One for each model, if there are many.
        potential = potential * np.exp(np.multiply.outer(_log_over_pivot(len(potential)), tilts))
    return potential * amplitude


@cache
def _log_over_pivot(length: int) -> Array:
    return np.log(np.maximum(np.arange(length), 1) / LENSING_PIVOT)


def smoothed(lensed: Array, unlensed: Array, amplitude: float) -> Array:
    """Return a CMB spectrum for ``A_smooth`` = ``amplitude`` (Schmittfull et al. Eq. 55)."""
    return lensed + (amplitude - 1) * (lensed - unlensed)
