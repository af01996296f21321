"""An approximate inverse of C^-1 + Y^T W Y, for any mask and depth W.

The inverse for even noise is right wherever the sky is seen. Inside the mask only the prior C^-1
holds a mode, so that inverse is too small by the signal-to-noise ratio, which reaches 1e7. What
it lacks is added by multilevel diagonal scaling: on each of a
ladder of scales, a compact bump at every point, divided by the matrix's diagonal element for that
bump. The quotient is large just where a bump fits inside the mask.
"""

from dataclasses import dataclass
from functools import cached_property

import ducc0
import numpy as np
from scipy.special import i0

from cmblenslike.maps.filter.inverse_noise import InverseNoise
from cmblenslike.maps.grids import Grid, Harmonics, Maps, lmax_of
from cmblenslike.maps.harmonics import extend, mix, multiply, multipoles, truncate
from cmblenslike.theory.spectra import Array, Matrices

# These set only the speed. They were tuned on masks with holes, at 1 to 35 uK-arcmin.
_SCALE_RATIO_BY_SPIN = {0: 3, 2: 2}
_GAIN_BY_SPIN = {0: 4, 2: 1}
_COARSEST_LMAX = 6
_LEAST_SIGNAL_TO_NOISE = 10
_DATA_PENALTY_BY_SPIN = {0: 9, 2: 4}


@dataclass(frozen=True, eq=False)
class _Level:
    """One scale of one field: smooth by the bump, weight each point by its gain, smooth again."""

    bump: Array
    grid: Grid
    gain: Maps

    def apply(self, residual: Harmonics, threads: int) -> Harmonics:
        lmax = len(self.bump) - 1
        smoothed = truncate(residual, lmax).astype(np.complex64) * self._bump_of_each
        maps = self.grid.synthesize(smoothed, spin=0, threads=threads)
        maps *= self.gain
        return self.grid.analyze(maps, spin=0, lmax=lmax, threads=threads) * self._bump_of_each

    @cached_property
    def _bump_of_each(self) -> Maps:
        """The bump at each coefficient, which every iteration would otherwise look up twice."""
        return self.bump.astype(np.float32)[multipoles(len(self.bump) - 1)]


class Preconditioner:
    """A fixed, symmetric and positive operator on rows of harmonics."""

    def __init__(self, inverse_prior: Matrices, noise: InverseNoise) -> None:
        self._threads = threads = noise.threads
        # E and B both see the mean of Q's and U's weights.
        by_spin = {0: noise.weights[:1], 2: noise.weights[-2:]}
        self.isotropic: Matrices = np.linalg.inv(inverse_prior + np.diag(noise.depths)).astype(
            float
        )
        """The inverse for an unmasked sky of the mean depth."""
        self._levels: dict[int, list[_Level]] = {}
        for row, spin in enumerate(noise.spins):
            stiffness = inverse_prior[:, row, row]
            bumps = _bumps(stiffness / noise.depths[row], spin)
            if bumps:
                pixels = np.mean(by_spin[spin], axis=0, dtype=float, keepdims=True)
                reach = 2 * (len(bumps[0]) - 1)
                depth = noise.grid.analyze(pixels, spin=0, lmax=reach, threads=threads)
                self._levels[row] = [_level(spin, b, stiffness, depth, threads) for b in bumps]

    def __call__(self, residual: Harmonics) -> Harmonics:
        """Return the approximate solution for this right-hand side."""
        step = mix(self.isotropic, residual)
        for row, levels in self._levels.items():
            total = np.zeros((1, 1), np.complex64)
            for level in reversed(levels):  # From the coarsest, so that few sums are large.
                part = level.apply(residual[row, None], self._threads)
                total = extend(total, lmax_of(part))
                total += part
            step[row, None] += extend(total, lmax_of(step))
        return step


def _bumps(noise_to_signal: Array, spin: int) -> list[Array]:
    """Return Kaiser windows in l, finest first: the most compact bumps for their band limit."""
    strong = np.flatnonzero(noise_to_signal[2:] < 1 / _LEAST_SIGNAL_TO_NOISE) + 2
    lmax = min(len(noise_to_signal) - 1, 3 * strong.max(initial=0))
    bumps = []
    while lmax >= _COARSEST_LMAX:
        ell = np.arange(lmax + 1.0)
        # The tails, of power exp(-2 beta), must hide from data that outweigh the prior.
        beta = 2 + np.log1p(1 / noise_to_signal[lmax // 3]) / 2
        bump = i0(beta * np.sqrt(1 - (ell / (lmax + 1)) ** 2))
        if spin:
            # E or B is compact in Q and U only as second derivatives of a compact bump.
            bump *= np.sqrt((ell - 1) * ell * (ell + 1) * (ell + 2))
        bump[:2] *= noise_to_signal[:2] < 1  # A dipole that is held at zero would freeze the bump.
        bumps.append(bump / bump.max())
        lmax //= _SCALE_RATIO_BY_SPIN[spin]
    return bumps


def _level(spin: int, bump: Array, stiffness: Array, depth: Harmonics, threads: int) -> _Level:
    """Find the gain: one over the diagonal element of a bump, from the prior and the data."""
    lmax = len(bump) - 1
    grid = Grid.gauss_legendre(degree=2 * lmax)
    power = (2 * np.arange(lmax + 1) + 1) / (4 * np.pi) * bump**2
    seen = multiply(truncate(depth, 2 * lmax), _squared_profile(bump, spin))
    from_data = np.maximum(grid.synthesize(seen, spin=0, threads=threads), 0)
    diagonal = np.sum(power * stiffness[: lmax + 1]) + _DATA_PENALTY_BY_SPIN[spin] * from_data
    gain = _GAIN_BY_SPIN[spin] * power.sum() / diagonal
    return _Level(bump, grid, gain.astype(np.float32))


def _squared_profile(bump: Array, spin: int) -> Array:
    """Return the transfer function of convolution with the square of the bump's Stokes maps."""
    lmax = len(bump) - 1
    count = 2 * lmax + 1
    zero = np.zeros(1, np.uint64)
    axisymmetric = {"mval": zero, "mstart": zero, "theta": ducc0.misc.GL_thetas(count)}
    at_pole = np.sqrt((2 * np.arange(count) + 1) / (4 * np.pi))
    profile = ducc0.sht.alm2leg(
        alm=(bump * at_pole[: lmax + 1])[None].astype(complex),
        lmax=lmax,
        spin=spin,
        mode="GRAD_ONLY" if spin else "STANDARD",
        **axisymmetric,
    )
    squared = profile[:1] ** 2 * ducc0.misc.GL_weights(count, 1)[:, None]
    return np.asarray(
        ducc0.sht.leg2alm(leg=squared, lmax=2 * lmax, **axisymmetric)[0].real / at_pole
    )
