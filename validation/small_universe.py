"""A cheap stand-in for full-size builds: the fiducial sky with every angle eight times larger.

Its acoustic peaks lie below l = 300 and are lensed as strongly as the real ones, so that it is
statistically one sixty-fourth of the real sky. Correlations between broad bands are the real sky's.
"""

from functools import cache

import numpy as np
from camb import correlations

from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.spectra import ell_factor, raw_per_scaled

ZOOM = 8
_LENSED_END, _LENGTH = 700, 1400
_ORDER = ("tt", "ee", "bb", "te")


@cache
def small_universe(last=330):
    """Return its spectra, with unlensed power and lenses up to l = ``last``."""
    real = load_fiducial(PLANCK_FIDUCIAL)
    ell = np.arange(_LENGTH + 1)

    def zoomed(name, spectrum):
        scaled = (spectrum * ell_factor(name, real.lmax))[np.minimum(ZOOM * ell, real.lmax)]
        kept = (ell >= 2) & (ell <= last)
        return kept * scaled * ZOOM ** name.count("p") * raw_per_scaled(name, _LENGTH)

    unlensed = {name: zoomed(name, spectrum) for name, spectrum in real.unlensed.items()}
    columns = np.array([unlensed[name] * ell_factor(name, _LENGTH) for name in _ORDER]).T
    potential = unlensed["pp"] * ell_factor("pp", _LENGTH)
    end = _LENSED_END + 1
    smoothed = correlations.lensed_cls(columns[:end], potential[:end], theta_max=None)
    lensed = {
        name: np.pad(column, (0, _LENGTH - _LENSED_END)) * raw_per_scaled(name, _LENGTH)
        for name, column in zip(_ORDER, smoothed.T, strict=True)
    }
    gradient = {n: lensed[n] + zoomed(n, real.gradient[n] - real.lensed[n]) for n in _ORDER}
    lensed["pp"] = unlensed["pp"]
    # As many times more curvature as there are fewer modes, so tau_NL is measured as by Planck.
    return Fiducial(lensed, unlensed, gradient, ZOOM**2 * real.zeta, {})
