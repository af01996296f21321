"""A cheap stand-in for full-size builds: the fiducial sky with every angle eight times larger.

Its acoustic peaks lie below l = 300 and are lensed as strongly as the real ones, so that it is
statistically one sixty-fourth of the real sky.
"""

from functools import cache

import numpy as np
from camb import correlations

from cmblenslike.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.spectra import ell_factor, raw_per_scaled

ZOOM = 8
_LAST, _LENGTH = 330, 1400
_ORDER = ("tt", "ee", "bb", "te")


@cache
def small_universe():
    real = load_fiducial(PLANCK_FIDUCIAL)
    ell = np.arange(_LENGTH + 1)
    kept = (ell >= 2) & (ell <= _LAST)
    unlensed = {}
    for name, spectrum in real.unlensed.items():
        scaled = (spectrum * ell_factor(name, real.lmax))[np.minimum(ZOOM * ell, real.lmax)]
        unlensed[name] = kept * scaled * ZOOM ** name.count("p") * raw_per_scaled(name, _LENGTH)
    columns = np.array([unlensed[name] * ell_factor(name, _LENGTH) for name in _ORDER]).T
    potential = unlensed["pp"] * ell_factor("pp", _LENGTH)
    smoothed = correlations.lensed_cls(columns[:701], potential[:701], theta_max=None)
    lensed = {
        name: np.pad(column, (0, _LENGTH - 700)) * raw_per_scaled(name, _LENGTH)
        for name, column in zip(_ORDER, smoothed.T, strict=True)
    }
    lensed["pp"] = unlensed["pp"]
    # As many times more curvature as there are fewer modes, so tau_NL is measured as by Planck.
    return Fiducial(lensed, unlensed, lensed, ZOOM**2 * real.zeta, {})
