"""A sparse, approximate inverse of the covariance of pixels, by Vecchia's method.

Take the pixels in some order. What is left of each after its best prediction from all earlier ones,
divided by its error, is white. If the order runs from a sparse net of pixels to ever denser ones,
the nearest earlier pixels predict almost as well as all. Edges, holes and uneven noise are allowed
for, however far the sky is above the noise. All this sets only the speed of a solve.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial import KDTree

from cmblenslike.maps.geometry import Pixels
from cmblenslike.maps.grids import Maps
from cmblenslike.maps.rings import in_order
from cmblenslike.theory.spectra import Array
from cmblenslike.theory.wigner import Quadrature, Spins

_GROUP = 32  # So many pixels share their predictors, which makes the work dense products.
_PREDICTORS = 128
_THINNING = 4  # Each net has about this many times the pixels of the one before.
_NODES_FOR_EACH_MULTIPOLE = 60
_SPLINE_ERROR = 1e-9  # This fraction of each variance is added, so that no matrix is indefinite.
_GROUPS_IN_A_BATCH = 32  # A batch stays in the cache between its two products.

BYTES_OF_AN_ENTRY = 4.2 * (_PREDICTORS + _GROUP)
"""The memory for each entry of one pixel's own covariance: T has one, and Q and U have four."""


class Vecchia:
    """A symmetric, positive operator near (1 + D S D)^-1, on values of shape (pixel, Stokes map).

    Parameters
    ----------
    spectra
        Those of the sky's covariance S: one row for T, or rows for E and B.
    directions
        Each pixel's unit vector.
    scales
        The diagonal of D, which is one over the rms noise, as (pixel, Stokes map).
    threads
        How many to use at set-up.
    """

    def __init__(self, spectra: Array, directions: Array, scales: Array, *, threads: int) -> None:
        shuffled = np.random.default_rng(0).permutation(len(directions))
        self._groups = list(_groups(directions, shuffled))
        whiteners = partial(_whiteners, _SkyCovariance(spectra), directions, scales)
        self._whiteners = list(in_order(whiteners, self._groups, threads))
        pixels = np.concatenate([groups.ravel() for groups in self._groups])
        self._places = np.arange(scales.size).reshape(scales.shape)[pixels].ravel()

    def __call__(self, values: Array) -> Array:
        """Whiten the values, and apply the transpose of that."""
        single = np.ascontiguousarray(values, np.float32)
        parts = [
            np.vecmat(np.matvec(rows, single.take(groups, axis=0).reshape(len(rows), -1)), rows)
            for groups, rows in zip(self._groups, self._whiteners, strict=True)
        ]
        sums = np.bincount(self._places, np.concatenate(parts, axis=None))
        return np.asarray(sums, float).reshape(values.shape)


def _groups(directions: Array, pixels: Pixels) -> Iterator[Pixels]:
    """Yield batches of groups, whose rows hold a group's predictors and then its own pixels.

    ``pixels`` are in random order, so their first part is a sparser net over the same sky.
    """
    sparse = max(len(pixels) // _THINNING, _PREDICTORS)
    if len(pixels) < sparse + _GROUP:  # These few are predicted from all earlier ones.
        yield from (pixels[None, :end] for end in range(len(pixels), 0, -_GROUP))
        return
    sparse += (len(pixels) - sparse) % _GROUP
    order = np.r_[pixels[:sparse], _in_compact_runs(directions, pixels[sparse:])]
    places = directions[order]
    everything, net = KDTree(places), KDTree(places[:sparse])

    def with_predictors(start: int) -> Pixels:
        own = places[start : start + _GROUP]
        # Each pixel needs its own neighbours, since a group may straddle a hole.
        near = np.union1d(
            everything.query(own, _PREDICTORS // 2)[1], net.query(own.mean(axis=0), _PREDICTORS)[1]
        )
        near = near[near < start]
        nearest = np.argsort(-(own @ places[near].T).max(axis=0))[:_PREDICTORS]
        return np.concatenate([order[near[nearest]], order[start : start + _GROUP]])

    rows = np.array([with_predictors(start) for start in range(sparse, len(order), _GROUP)])
    yield from (rows[i : i + _GROUPS_IN_A_BATCH] for i in range(0, len(rows), _GROUPS_IN_A_BATCH))
    yield from _groups(directions, pixels[:sparse])


def _in_compact_runs(directions: Array, pixels: Pixels) -> Pixels:
    """Reorder pixels, by halving them across their longest extent until each part is a group."""
    if len(pixels) <= _GROUP:
        return pixels
    places, half = directions[pixels], len(pixels) // (2 * _GROUP) * _GROUP
    order = pixels[np.argpartition(places[:, np.ptp(places, axis=0).argmax()], half)]
    return np.concatenate([_in_compact_runs(directions, part) for part in np.split(order, [half])])


class _Correlation:
    """The correlation function of a spectrum, as a cubic spline with even steps in the angle."""

    def __init__(self, spins: Spins, spectrum: Array) -> None:
        count = _NODES_FOR_EACH_MULTIPOLE * len(spectrum)
        nodes, steps = Quadrature(4 * count), np.arange(-4, count + 4)
        spline = CubicSpline(nodes.angles, nodes.to_angles([spins], spectrum[None])[0])
        self._step = np.pi / count
        self._powers = CubicSpline(steps, spline(np.arccos(np.cos(steps * self._step)))).c[:, 4:]

    def __call__(self, angles: Array) -> Array:
        # SciPy would search for each angle's interval, at several times the cost.
        place = angles / self._step
        interval = place.astype(int)
        place -= interval
        values: Array = self._powers[0].take(interval)
        for coefficients in self._powers[1:]:
            values *= place
            values += coefficients.take(interval)
        return values


class _SkyCovariance:
    """That of T, for one spectrum, or that of Q and U, for those of E and B."""

    def __init__(self, spectra: Array) -> None:
        self._plus = _Correlation((0, 0) if len(spectra) == 1 else (2, 2), spectra.sum(axis=0))
        self._minus = _Correlation((2, -2), spectra[0] - spectra[1]) if len(spectra) > 1 else None

    def __call__(self, directions: Array) -> Array:
        """Return it between pixels. The Q and U of each are neighbouring rows."""
        angles = np.arccos(np.clip(directions @ directions.T, -1, 1))
        if self._minus is None:
            return self._plus(angles)
        longitude = np.arctan2(directions[:, 1], directions[:, 0])
        east = np.column_stack([-np.sin(longitude), np.cos(longitude), 0 * longitude])
        basis = np.cross(east, directions) + 1j * east
        # With P = Q + iU, these are half of <P* P> and of <P P>.
        plus = _turned(self._plus(angles) / 2, basis.conj() @ basis.T)
        minus = _turned(self._minus(angles) / 2, basis @ basis.T)
        with_p = np.stack([plus + minus, 1j * (plus - minus)], axis=1)  # <Q P> and <U P>.
        return np.asarray(with_p.view(float).reshape(2 * len(angles), -1))


def _turned(values: Array, overlaps: NDArray[Any]) -> NDArray[Any]:
    """Multiply by twice the phase of the overlaps between the pixels' bases."""
    return np.asarray(values / (overlaps.real**2 + overlaps.imag**2 + 1e-100) * overlaps**2)


def _whiteners(sky: _SkyCovariance, directions: Array, scales: Array, groups: Pixels) -> Maps:
    """Return each group's own rows of the inverse Cholesky factor of it and its predictors."""
    own = np.eye(scales[groups[0]].size)[:, -_GROUP * scales.shape[1] :]

    def whitener(pixels: Pixels) -> Array:
        scale = scales[pixels].ravel()
        covariance = sky(directions[pixels]) * np.outer(scale, scale)
        np.fill_diagonal(covariance, 1 + (1 + _SPLINE_ERROR) * covariance.diagonal())
        root = cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
        return np.asarray(solve_triangular(root, own, lower=True, trans="T", check_finite=False).T)

    return np.array([whitener(pixels) for pixels in groups], np.float32)
