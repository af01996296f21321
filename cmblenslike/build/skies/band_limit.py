"""What the skies that we simulate lack, because their unlensed fields and lenses end.

The missing small lenses would have damped the acoustic peaks, made B modes and added to N1. All
that is known on average, so a reduction adds it to the bandpowers of each such sky.
"""

import numpy as np

from cmblenslike.build.settings import BuildSettings
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.lensed import lensed_spectra
from cmblenslike.theory.spectra import Spectra


def input_lmax(settings: BuildSettings, fiducial: Fiducial) -> int:
    """Return the last multipole of a simulated sky's unlensed fields and of its potential."""
    last = int(np.flatnonzero(fiducial.unlensed["tt"] + fiducial.unlensed["pp"])[-1])
    return min(settings.unlensed_lmax, last)


def missing_power(fiducial: Fiducial, last_input: int, lmax: int) -> Spectra:
    """Return the fiducial spectra less the mean ones of skies whose input ends at ``last_input``.

    They are raw C_l from l = 0: the CMB's to ``lmax``, and ``pp`` as far as the fiducial's.
    """
    simulated = lensed_spectra(fiducial.up_to(last_input).unlensed, lmax)
    potential = fiducial.lensed["pp"]
    missing = {name: fiducial.lensed[name][: lmax + 1] - cl for name, cl in simulated.items()}
    return missing | {"pp": np.where(np.arange(len(potential)) > last_input, potential, 0)}
