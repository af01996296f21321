"""N1's double integral with sources in place of one or both of its lenses.

In the notation of ``integral.py``, a source with the profile u turns f(l, -l') into the matrix s
whose TT element is u_l u_l'. The sums over q at a fixed lag K are then two plain correlations:

    one source:  4 K_a sum over fields i of (l1_a C_l1 W u_l2)_iT * (W u_l2)_iT
    two sources: 2 (u_l1 W u_l2)_TT * (u_l1 W u_l2)_TT
"""

import numpy as np
from scipy.signal import fftconvolve

from cmblenslike.theory.n1.plane import MIRROR_SIGNS, Leg, Plane, Tables, product, transposed
from cmblenslike.theory.spectra import Array


def source_kernels(plane: Plane, tables: Tables, lmax: int) -> Array:
    """Return the integral with one source and that with two, as rows over K = 0..lmax."""
    weight = _unfolded(plane.weight)
    x, y = (plane.step * (np.arange(size) - (size - 1) / 2) for size in weight.shape[-2:])
    half = (plane.legs[0].x + plane.legs[1].x).mean() / 2
    leg = Leg.at(half + x[:, None], y[None, :], tables)
    on_first = leg.interpolated(tables.profile)
    weight = weight * on_first[::-1, ::-1]  # The second leg is the first at -q.
    lensed = product(leg.matrix(tables.spectra), weight)[:, 0]

    lag_x, lag_y = (plane.step * np.arange(1 - size, size) for size in weight.shape[-2:])
    lag_x, lag_y = lag_x[:, None], lag_y[None, :]
    one = 4 * lag_x * _correlation(leg.x * lensed, weight[:, 0])
    one += 4 * lag_y * _correlation(leg.y * lensed, weight[:, 0])
    two = 2 * _correlation(on_first * weight[:1, 0], on_first * weight[:1, 0])

    radius, ell = np.hypot(lag_x, lag_y), np.arange(lmax + 1.0)
    length = np.sqrt(ell * (ell + 1))
    rings = np.round(radius / plane.step).astype(int).ravel()

    def ring_means(values: Array) -> Array:
        """The origin is left out, since the first integral has no direction there."""
        return (np.bincount(rings, values.ravel()) / np.bincount(rings))[1:]

    # A lens acts as K^2, so the ratio to that is smooth enough to interpolate.
    # The floor only spares the origin a division by zero.
    smooth = [one / np.maximum(radius, 1e-3) ** 2, two]
    one, two = (np.interp(length, ring_means(radius), ring_means(f), right=0) for f in smooth)
    points_in_ring = np.pi * (2 * ell + 1) / plane.step**2
    return np.asarray(np.array([one * length**2, two]) * points_in_ring)


def _unfolded(quadrant: Array) -> Array:
    """Return the weights at every q, for fields that start with T."""
    # A mirror changes the sign of U, and q -> -q exchanges the legs.
    signs = MIRROR_SIGNS[: len(quadrant)]
    mirrored = (np.outer(signs, signs)[:, :, None, None] * quadrant)[..., ::-1]
    right = np.concatenate([mirrored, quadrant], axis=-1)
    return np.concatenate([transposed(right)[..., ::-1, ::-1], right], axis=-2)


def _correlation(first: Array, second: Array) -> Array:
    """Return the sum over q and the first axis of first(q) second(q - K), for every lag K."""
    return np.asarray(fftconvolve(first, second[:, ::-1, ::-1], axes=(1, 2)).sum(axis=0))
