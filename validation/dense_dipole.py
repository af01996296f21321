"""The optimal quadratic estimator of a dipolar modulation, by dense algebra on coarse pixels.

It shares no code with a build. With x the kept pixels, C their covariance, and S the part of C
from the modulated multipoles, the estimate of d in T (1 + d . n) is

    d = F^-1 (g - <g>),    g = sum over pixels of n (C^-1 x) (S C^-1 x),

where F is the covariance of g on skies with no modulation.
"""

import healpy as hp
import numpy as np
from numpy.polynomial.legendre import legval
from scipy import linalg

NSIDE, LMAX, BEAM_ARCMIN = 32, 160, 160
LAST_MODULATED = 64
_DRAWS = 4000  # They fix F to 2%.
_JITTER = 0.05  # In uK^2 a pixel. It keeps C positive in single precision.


class DenseDipole:
    """For maps of any finer nside, with this ``transfer`` function and a sky of this ``power``."""

    def __init__(self, mask, transfer, power, rng):
        beam = hp.gauss_beam(np.radians(BEAM_ARCMIN / 60), LMAX)
        self._smoothing = beam / transfer[: LMAX + 1]
        smoothed = power[: LMAX + 1] * beam**2
        self._modulated = smoothed[: LAST_MODULATED + 1]
        self._kept = np.flatnonzero(hp.ud_grade(mask, NSIDE) > 0.9)
        self._directions = np.array(hp.pix2vec(NSIDE, self._kept))
        self._root = linalg.cholesky(self._covariance(smoothed).T, lower=True, overwrite_a=True)
        # The monopole and dipole are not drawn with care, since C gives them no weight.
        white = rng.standard_normal((len(self._kept), _DRAWS), np.float32)
        filtered = linalg.solve_triangular(self._root, white, lower=True, trans="T")
        draws = np.array([self._unnormalized(column) for column in filtered.T])
        self._mean_field, self.fisher = draws.mean(axis=0), np.cov(draws, rowvar=False)

    def _covariance(self, power):
        power = np.concatenate([[10 * power[2]] * 2, power[2:]])
        angles = np.linspace(0, np.pi, 100_001)
        correlation = legval(np.cos(angles), power * (2 * np.arange(LMAX + 1) + 1) / (4 * np.pi))
        covariance = np.empty((len(self._kept),) * 2, np.float32)
        for row, direction in zip(covariance, self._directions.T, strict=True):
            separations = np.arccos(np.clip(direction @ self._directions, -1, 1))
            row[:] = np.interp(separations, angles, correlation)
        covariance[np.diag_indices_from(covariance)] += _JITTER
        return covariance

    def _unnormalized(self, filtered):
        pixels = np.zeros(hp.nside2npix(NSIDE))
        pixels[self._kept] = filtered / hp.nside2pixarea(NSIDE)
        harmonics = hp.almxfl(hp.map2alm(pixels, LAST_MODULATED, iter=0), self._modulated)
        return self._directions @ (filtered * hp.alm2map(harmonics, NSIDE)[self._kept])

    def __call__(self, temperature):
        """Return d, as (x, y, z), of one whole map in uK."""
        harmonics = hp.almxfl(hp.map2alm(temperature, LMAX, iter=0), self._smoothing)
        pixels = hp.alm2map(harmonics, NSIDE)[self._kept].astype(np.float32)
        filtered = linalg.cho_solve((self._root, True), pixels, check_finite=False)
        return np.linalg.solve(self.fisher, self._unnormalized(filtered) - self._mean_field)
