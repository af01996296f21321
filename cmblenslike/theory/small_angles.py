"""The transforms of `wigner.Quadrature` at small angles alone, as small matrices.

Lensing changes a correlation function only within a few acoustic scales. There, a d function is so
smooth in l that its values at a few hundred multipoles give all the rest. Lensing four spectra then
takes less than a millisecond, which suits a chain.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from cmblenslike.theory.spectra import Array, ell_factor
from cmblenslike.theory.wigner import Quadrature, Spins, d_functions

SMALL_ANGLE = 0.1
"""In radians: several times the acoustic scale."""
_MEAN_MULTIPOLE = 1200  # That of the D_l^EE of our own sky.
_SPLINE_DEGREE = 5


class SmallAngles:
    """Transforms between spectra and their correlation functions within ``largest_angle``.

    Parameters
    ----------
    lmax
        The last multipole of the spectra.
    largest_angle
        In radians. `to_multipoles` tapers its integral to zero there.
    """

    def __init__(self, lmax: int, largest_angle: float) -> None:
        quadrature = Quadrature(5 * lmax // 2, largest_angle=largest_angle)
        kept = quadrature.angles < largest_angle
        self._angles = quadrature.angles[kept]
        self._weights = (quadrature.weights * quadrature.taper)[kept]
        ells = [0]
        while ells[-1] < lmax:  # Closer at low l, where the spectra are steep.
            step = int(np.clip(min(ells[-1] / 6, 3 / largest_angle), 1, None))
            ells.append(lmax if ells[-1] + 1.5 * step > lmax else ells[-1] + step)
        self.ells = np.array(ells, dtype=float)
        """The multipoles from which all others are interpolated."""
        spline = make_interp_spline(self.ells, np.eye(len(ells)), _SPLINE_DEGREE)
        self._coefficients = spline.c
        self._basis = BSpline.design_matrix(np.arange(lmax + 1.0), spline.t, _SPLINE_DEGREE)
        self._transposed_basis = self._basis.T.tocsr()
        self._tables: dict[tuple[Spins, ...], Array] = {}

    @staticmethod
    def suited_to(e_modes: Array) -> "SmallAngles":
        """Return those for a raw C_l^EE: its length, and the size of its acoustic scale."""
        scaled = e_modes * ell_factor("ee", len(e_modes) - 1)
        mean = scaled @ np.arange(len(scaled)) / scaled.sum() if scaled.any() else _MEAN_MULTIPOLE
        octaves = np.floor(np.log2(max(_MEAN_MULTIPOLE / mean, 1)) + 0.25)
        return _shared(len(e_modes) - 1, SMALL_ANGLE * 2**octaves)

    def sampled(self, spectra: Array) -> Array:
        """Return power at `ells` alone that has the same correlation functions as each row."""
        return np.asarray((self._transposed_basis @ spectra.T).T @ self._coefficients)

    def interpolated(self, values: Array) -> Array:
        """Take each row of values at `ells` to every multipole. It is the adjoint of `sampled`."""
        return np.asarray((self._basis @ (self._coefficients @ values.T)).T)

    def to_angles(self, spins: Sequence[Spins], spectra: Array) -> Array:
        """Do as `Quadrature.to_angles`, for `sampled` spectra with the shape (spins, row, ell)."""
        return np.asarray(spectra * ((2 * self.ells + 1) / (4 * np.pi)) @ self._d(spins))

    def to_multipoles(self, spins: Sequence[Spins], functions: Array) -> Array:
        """Do as `Quadrature.to_multipoles` at `ells`, for the shape (spins, row, angle)."""
        return np.asarray(functions * self._weights @ self._d(spins).mT)

    def _d(self, spins: Sequence[Spins]) -> Array:
        if (key := tuple(spins)) not in self._tables:
            ells = self.ells.astype(int)
            self._tables[key] = np.array([d_functions(*pair, ells, self._angles) for pair in key])
        return self._tables[key]


_shared = lru_cache(maxsize=8)(SmallAngles)  # Their tables take longer than a lensing does.
