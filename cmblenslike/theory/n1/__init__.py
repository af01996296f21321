"""The N1 bias of the lensing reconstruction's power, and its derivatives, on the flat sky.

N1 is the power that lenses at every multipole K leave in the estimate at L, through the secondary
contractions of the trispectrum (Schmittfull et al. Eq. 15). It is linear in C_K^phiphi. At each L,
``plane`` lays the weights on a lattice, ``integral`` correlates them, and ``lags`` averages the
result over the direction of K.

All results are for the normalized estimator, in raw C_L^phiphi. Lensing multipoles stand for
wavevectors of length sqrt(L(L+1)). N1 is zero where there is no estimate: at L = 0, and beyond
twice the highest CMB multipole. Lenses beyond the end of ``clpp`` are left out; those up to twice
the highest CMB multipole contribute. The weights follow the sky's curvature at the lowest L, except
in the curl estimator.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline, make_lsq_spline

from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.n1.integral import N1Integral
from cmblenslike.theory.n1.plane import FINE_STEP, MAX_STEP, MIN_POINTS, Plane, Tables
from cmblenslike.theory.n1.point_sources import source_kernels
from cmblenslike.theory.response import remembered, shared_n0
from cmblenslike.theory.sources import POINT_SOURCES
from cmblenslike.theory.spectra import CMB_SPECTRA, Array, padded
from cmblenslike.theory.threads import default_threads, single_threaded_blas

_SMOOTHING_DEGREE = 5
_MAX_NODE_GAP = 50
"""N1 oscillates in L with the acoustic peaks, by as much as its own size for polarization."""


def n1_matrix(
    estimator: QuadraticEstimator,
    ells: Sequence[int] | NDArray[np.integer],
    *,
    lmax_phi: int,
    curl: bool = False,
    max_step: float = MAX_STEP,
    threads: int | None = None,
) -> Array:
    """Return the matrix that takes raw C_K^phiphi to N1.

    Parameters
    ----------
    estimator
        An estimator of lensing.
    ells
        The L at which to compute N1.
    lmax_phi
        The last K.
    curl
        Whether to give the N1 that lensing leaves in the curl estimator.
    max_step
        The coarsest spacing of the lattice, in multipoles: at most 40. The error goes as its
        square, and the time as the inverse of that.
    threads
        How many L to work on at once. By default, one for each core that is allowed.

    Returns
    -------
    matrix :
        dN1_L/dC_K^phiphi, with the shape (len(ells), lmax_phi + 1).
    """
    tables, size = Tables.from_estimator(estimator), lmax_phi + 1
    return _at_each(tables, ells, lambda k: k.by_lensing(lmax_phi), size, curl, threads, max_step)


def n1_bias(
    estimator: QuadraticEstimator,
    clpp: Array,
    lmax: int,
    *,
    curl: bool = False,
    max_step: float = FINE_STEP,
    threads: int | None = None,
) -> Array:
    """Return N1 at every L, splined between L that are at most 50 apart.

    Parameters
    ----------
    estimator
        An estimator of lensing.
    clpp
        Raw C_K^phiphi from K = 0.
    lmax
        The last L.
    curl, max_step, threads
        As for `n1_matrix`. The lattice is finer here, and is good to about 0.3% of N1.

    Returns
    -------
    n1 :
        A raw C_L^phiphi for L = 0..lmax.
    """
    ells, spline = _spline(Tables.from_estimator(estimator).lmax, lmax)
    matrix = n1_matrix(
        estimator, ells, lmax_phi=len(clpp) - 1, curl=curl, max_step=max_step, threads=threads
    )
    return spline @ (matrix @ clpp)


def shared_n1(
    estimators: tuple[QuadraticEstimator, QuadraticEstimator], n1: tuple[Array, Array], n0: Array
) -> Array:
    """Approximate the N1 in the cross-power of two estimates of one sky.

    N1 holds no noise, so two estimators with the same weights share the whole of it. Otherwise it
    is taken as the geometric mean of their N1, times the correlation that their Gaussian parts
    would have without noise.

    Parameters
    ----------
    estimators
        Two estimators of lensing.
    n1
        The `n1_bias` of each. It counts as zero past its end.
    n0
        Their `response.shared_n0`, whose length the result has.
    """
    lmax = len(n0) - 1
    both = np.array([padded(each[: lmax + 1], lmax) for each in n1])
    noiseless = np.prod([remembered(_noiseless_n0, each, lmax) for each in estimators], axis=0)
    squared = np.divide(np.maximum(both, 0).prod(axis=0), noiseless, 0 * n0, where=noiseless > 0)
    # Where an N1 is negative the lower one is taken, which keeps the covariance positive definite.
    return np.asarray(n0 * np.sqrt(squared) + np.minimum(both.min(axis=0), 0))


def _noiseless_n0(estimator: QuadraticEstimator, lmax: int) -> Array:
    return shared_n0(estimator, estimator, lmax)


def n1_derivatives(
    estimator: QuadraticEstimator, clpp: Array, windows: Array, *, threads: int | None = None
) -> dict[str, Array]:
    """Return the derivatives of the binned N1 by the true sky's spectra.

    The CMB spectra are those through which the true sky responds to lensing; weights, filters and
    normalization stay fixed (Planck 2018 VIII, arXiv:1807.06210). The derivatives hold for changes
    as smooth as the acoustic peaks, not for single multipoles.

    Parameters
    ----------
    estimator
        An estimator of lensing.
    clpp
        Raw C_K^phiphi from K = 0.
    windows
        The bandpowers' windows on raw C_L^phiphi, with the shape (bandpower, L).
    threads
        How many L to work on at once. By default, one for each core that is allowed.

    Returns
    -------
    derivatives :
        d(``windows`` @ N1)/dC_l. That by ``pp`` has the shape (bandpower, len(clpp)), and those by
        ``tt``, ``te``, ``ee`` and ``bb`` have (bandpower, estimator.lmax + 1).
    """
    return N1Slopes.of(estimator, clpp, windows.shape[-1] - 1, threads=threads).binned(windows)


@dataclass(frozen=True, eq=False)
class N1Slopes:
    """`n1_derivatives` before any windows, which may then be weighted by the N1 that it gives."""

    spline: Array
    """Takes the L at which N1 was computed to L = 0..lmax."""
    at_nodes: dict[str, Array]
    """The derivative by each spectrum, with a row for each of those L."""

    @classmethod
    def of(
        cls, estimator: QuadraticEstimator, clpp: Array, lmax: int, *, threads: int | None = None
    ) -> Self:
        """Compute them for L = 0..lmax, with the other arguments of `n1_derivatives`."""
        tables = Tables.from_estimator(estimator)
        (ells, spline), size = _spline(tables.lmax, lmax), tables.spectra.shape[-1]

        def both(kernel: N1Integral) -> Array:
            reached = clpp[: 2 * estimator.lmax + 1]
            return np.append(*kernel.by_cmb_and_lensing(reached, size, len(clpp) - 1))

        rows = _at_each(tables, ells, both, 4 * size + len(clpp), False, threads)
        *by_cmb, by_lensing = np.split(rows, size * np.arange(1, 5), axis=-1)
        at_nodes = {"pp": by_lensing}
        for name, spiky in zip(CMB_SPECTRA, by_cmb, strict=True):
            at_nodes[name] = _smoothed(spiky, name, tables)[:, : estimator.lmax + 1]
        return cls(spline, at_nodes)

    def bias(self, clpp: Array) -> Array:
        """Return `n1_bias` on the coarsest lattice."""
        return self.spline @ (self.at_nodes["pp"] @ clpp)

    def binned(self, windows: Array) -> dict[str, Array]:
        """Return `n1_derivatives`."""
        mixing = windows @ self.spline
        return {name: mixing @ rows for name, rows in self.at_nodes.items()}


def n1_source_derivatives(estimator: QuadraticEstimator, windows: Array) -> Array:
    """Return d(``windows`` @ N1)/dC_K with sources at one vertex, and at both.

    The estimator must be hardened against sources, with or without a profile. The result has the
    shape (2, bandpower, K), with K as long as the windows.
    """
    other = estimator.hardened_against
    if other is None or other.acts_on != POINT_SOURCES.acts_on:
        raise ValueError("this needs an estimator that is hardened against sources")
    tables, lmax = Tables.from_estimator(estimator), windows.shape[-1] - 1
    ells, spline = _spline(tables.lmax, lmax)

    def both(kernel: N1Integral) -> Array:
        return source_kernels(kernel.plane, tables, lmax).ravel()

    binned = windows @ spline @ _at_each(tables, ells, both, 2 * (lmax + 1), False, None)
    return np.array(np.split(binned, 2, axis=1))


def _at_each(
    tables: Tables,
    ells: Sequence[int] | NDArray[np.integer],
    work: Callable[[N1Integral], Array],
    size: int,
    curl: bool,
    threads: int | None,
    max_step: float = MAX_STEP,
) -> Array:
    """Stack ``work`` on the kernel of each L, with zeros where there is no estimate."""

    def at(ell: int) -> Array:
        plane = Plane.at(tables, int(ell), curl=curl, max_step=max_step)
        return np.zeros(size) if plane is None else work(N1Integral(plane))

    with single_threaded_blas(), ThreadPoolExecutor(threads or default_threads()) as pool:
        return np.array(list(pool.map(at, ells))).reshape(len(ells), size)


def _spline(lmax_cmb: int, lmax: int) -> tuple[list[int], Array]:
    """Return the L at which to compute N1, and the matrix that takes it there to L = 0..lmax."""
    end = 2 * lmax_cmb
    ells = [1]
    # Two nodes past lmax keep the spline's loose end away from the result.
    while ells[-1] < end and (len(ells) < 4 or ells[-3] < lmax):
        last = ells[-1]
        # Nodes are closer at low L, for a small lmax_cmb, and where N1 runs out towards ``end``.
        step = min(last / 2, _MAX_NODE_GAP, lmax_cmb / 16, (end - last) / 3)
        ells.append(last + max(1, int(step)))
    nodes, ell = np.array(ells, dtype=float), np.arange(1.0, min(lmax, end) + 1)
    matrix = np.zeros((lmax + 1, len(ells)))
    # The bias of the convergence's power is nearly flat.
    scaled = CubicSpline(nodes, np.diag((nodes * (nodes + 1)) ** 2))(ell)
    matrix[1 : len(ell) + 1] = scaled / (ell * (ell + 1))[:, None] ** 2
    return ells, matrix


def _smoothed(spiky: Array, name: str, tables: Tables) -> Array:
    """Rid a derivative of the lattice's spikes, keeping its response to smooth relative changes.

    The projection onto splines is symmetric, so projecting the derivative is the same as
    projecting the change that it multiplies.
    """
    smooth = np.zeros_like(spiky)
    autos = [CMB_SPECTRA.index(field * 2) for field in name]
    ell = np.flatnonzero(tables.filters[:, autos].any(axis=(0, 1)))
    if not ell.size:
        return smooth
    low, high = ell[0], ell[-1] + 1
    scale = np.sqrt(np.abs(tables.spectra[autos].prod(axis=0)))
    if not scale[low:high].all():
        scale = np.ones_like(scale)
    relative = spiky * scale
    # Cells that an edge cuts have their centres outside it.
    relative[:, low] += relative[:, :low].sum(axis=1)
    relative[:, high - 1] += relative[:, high:].sum(axis=1)
    # Knots two lattice steps apart cannot follow the spikes.
    spacing = max(2 * min(MAX_STEP, tables.lmax / MIN_POINTS), 2 * _SMOOTHING_DEGREE)
    degree = min(_SMOOTHING_DEGREE, high - low - 1)
    knots = np.linspace(low, high, int((high - low) / spacing) + 2)
    ell = np.arange(low, high)
    fit = make_lsq_spline(ell, relative[:, ell].T, np.pad(knots, degree, mode="edge"), degree)
    smooth[:, ell] = fit(ell).T / scale[ell]
    return smooth
