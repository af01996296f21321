"""What the skies that we simulate lack, because their unlensed fields and lenses end.

The missing small lenses would have damped the acoustic peaks, made B modes and added to N1. All
that is known on average, so a reduction adds it to the bandpowers of each such sky.
"""

from functools import cache
from itertools import takewhile

import numpy as np

from cmblenslike.build.settings import BuildSettings
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.lensed import lensed_spectra
from cmblenslike.theory.spectra import Array, Spectra

_MARGINS = (512, 256, 128, 64, 0)  # The inputs that are tried, past the lensed sky's end.
# How far a shorter input may move the mean power, in standard deviations of one noiseless sky.
_SHIFT_IN_ESTIMATORS = 0.005
_SHIFT_IN_SPECTRA = 0.05  # The reduction takes this one out again.


def input_lmax(settings: BuildSettings, fiducial: Fiducial) -> int:
    """Return the last multipole of a simulated sky's unlensed fields and of its potential."""
    last = int(np.flatnonzero(fiducial.unlensed["tt"] + fiducial.unlensed["pp"])[-1])
    return min(settings.unlensed_lmax, last)


def sufficient_input_lmax(settings: BuildSettings, fiducial: Fiducial) -> int | None:
    """Return an input limit below `input_lmax` that makes the same skies on average, if any does.

    Let r_l be the relative change in the lensed spectrum. On a Gaussian sky, it moves the mean of
    no statistic by more than

        sqrt(sum over l of (2l + 1) r_l^2 / 2)

    standard deviations (the Cramer-Rao bound), whatever the mask and the noise. The limit also
    keeps every lens that can couple two multipoles of an estimator.
    """
    # B modes come from the smallest scales. Skies from files have no limit of ours.
    if settings.polarized or settings.has_simulation_files or settings.simulations.input_lmax:
        return None
    longest = input_lmax(settings, fiducial)
    reach = max((part.cmb_lmax for part in settings.estimators.values()), default=0)
    ell = np.arange(2, settings.lmax + 1)

    @cache
    def power(last: int) -> Array:
        return lensed_spectra(fiducial.up_to(last).unlensed, settings.lmax)["tt"][ell]

    def suffices(last: int) -> bool:
        terms = (ell + 0.5) * (power(last) / power(longest) - 1) ** 2
        in_estimators, in_spectra = np.sqrt([terms[ell <= reach].sum(), terms.sum()])
        return bool(in_estimators < _SHIFT_IN_ESTIMATORS and in_spectra < _SHIFT_IN_SPECTRA)

    limits = [settings.sky_lmax + margin for margin in _MARGINS]
    allowed = [last for last in limits if 2 * reach <= last < longest]
    return min(takewhile(suffices, allowed), default=None)


def missing_power(fiducial: Fiducial, last_input: int, lmax: int) -> Spectra:
    """Return the fiducial spectra less the mean ones of skies whose input ends at ``last_input``.

    They are raw C_l from l = 0: the CMB's to ``lmax``, and ``pp`` as far as the fiducial's.
    """
    simulated = lensed_spectra(fiducial.up_to(last_input).unlensed, lmax)
    potential = fiducial.lensed["pp"]
    missing = {name: fiducial.lensed[name][: lmax + 1] - cl for name, cl in simulated.items()}
    return missing | {"pp": np.where(np.arange(len(potential)) > last_input, potential, 0)}
