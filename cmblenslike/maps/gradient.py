"""The spin-1 maps of a pure gradient, from two scalar transforms: faster than one with spin."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cmblenslike.maps.grids import Grid, Harmonics, Maps, lmax_of
from cmblenslike.maps.harmonics import extend, multiply, multipoles


def synthesize_gradient(grid: Grid, harmonics: Harmonics, *, threads: int) -> Maps:
    """Return ``grid.synthesize(harmonics, spin=1)`` for one row, on contiguous, pole-free rings.

    With e_l^2 = (l^2 - m^2) / (4 l^2 - 1), the derivative in theta follows from
    sin(theta) dY_lm/dtheta = l e_(l+1) Y_(l+1)m - (l + 1) e_l Y_(l-1)m.
    """
    lmax = lmax_of(harmonics)
    ell = np.arange(lmax + 1.0)
    potential = extend(multiply(harmonics, 1 / np.sqrt(np.maximum(ell * (ell + 1), 1))), lmax + 1)
    from_below, from_above, m = _recurrence(lmax + 1)
    # e_l vanishes at l = m, so nothing passes between neighbouring m.
    by_theta = np.zeros_like(potential)
    by_theta[:, 1:] = from_below[1:] * potential[:, :-1]
    by_theta[:, :-1] -= from_above[1:] * potential[:, 1:]
    derivatives = (by_theta, 1j * m * potential)
    maps = np.concatenate([grid.synthesize(part, spin=0, threads=threads) for part in derivatives])
    maps /= np.repeat(np.sin(grid.theta).astype(maps.dtype), grid.nphi.astype(int))
    return maps


@lru_cache(maxsize=2)
def _recurrence(lmax: int) -> NDArray[np.float32]:
    ell = multipoles(lmax)
    m = np.repeat(np.arange(lmax + 1), np.arange(lmax + 1, 0, -1))
    coupling = np.sqrt((ell**2 - m**2) / (4 * ell**2 - 1))
    return np.array([(ell - 1) * coupling, (ell + 1) * coupling, m], dtype=np.float32)
