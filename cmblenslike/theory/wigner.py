"""Sums over Wigner's d functions at Gauss-Legendre nodes.

A spectrum and its correlation function are a pair of transforms,

    xi(theta) = sum over l of (2l+1)/4pi C_l d^l_mn(theta),
    C_l = 2 pi int dcos(theta) xi(theta) d^l_mn(theta).

A sum over pairs of multipoles with two 3j symbols is a product of two correlation functions, which
is why responses, N0 and lensed spectra all come through here.

d^l_mn is the part in theta of the harmonic of order m and spin n, so the sums are ducc0's Legendre
transforms for that single m. Those are complex, and for n > 0 they do the spins +n and -n at once.
Real rows are packed to fill all of that: two or four to a call.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from math import comb, sqrt
from typing import Any, TypeAlias

import ducc0
import numpy as np
from numpy.typing import NDArray
from scipy.special import erfc

from cmblenslike.theory.spectra import Array
from cmblenslike.theory.threads import default_threads

Spins: TypeAlias = tuple[int, int]
"""The indices (m, n) of d^l_mn."""
_Complex: TypeAlias = NDArray[np.complex128]
_Transform: TypeAlias = Callable[[int, int, Array], Array]
"""Takes m >= n >= 0 and real rows to the transformed rows."""

# From this many rows, matrix products with a table of d functions beat ducc0's sums.
_ROWS_FOR_A_TABLE = 96
_ELLS_IN_A_TABLE = 128
_ROUNDING = 1e-13


class Quadrature:
    """Gauss-Legendre nodes in cos(theta), and the transforms to and from them.

    Parameters
    ----------
    degree
        The integral of a product of d functions is exact if their l sum to no more than this.
    largest_angle
        If given, in radians, `to_multipoles` tapers its integral to zero there. That smooths its
        result over some 3 / ``largest_angle`` multipoles, and leaves few nodes to work on.
    """

    def __init__(self, degree: int, *, largest_angle: float | None = None) -> None:
        self.angles: Array = ducc0.misc.GL_thetas(degree // 2 + 1)
        """The nodes' theta in radians, increasing."""
        self.weights = ducc0.misc.GL_weights(degree // 2 + 1, 1)
        self.taper: Array | float = 1.0
        if largest_angle is not None:
            # The transforms mirror theta, so the nodes about the other pole stay too.
            kept = np.minimum(self.angles, self.angles[::-1]) < largest_angle
            self.angles, self.weights = self.angles[kept], self.weights[kept]
            self.taper = erfc(10 * (self.angles / largest_angle - 0.6)) / 2
        self.size = len(self.angles)

    def to_angles(self, spins: Sequence[Spins], spectra: Array) -> Array:
        """Return xi(theta) = sum over l of (2l+1)/4pi C_l d^l_mn(theta) at each node.

        Parameters
        ----------
        spins
            (m, n) for each entry of the first axis of ``spectra``.
        spectra
            C_l from l = 0, with the shape (len(spins), ..., l).

        Returns
        -------
        functions :
            An array of shape (len(spins), ..., size), with theta increasing.
        """
        lmax = spectra.shape[-1] - 1
        norm, parity = _norm_and_parity(lmax)

        def by_ducc(m: int, n: int, rows: Array) -> Array:
            packed, sizes = _pack(rows, n)
            alm = packed * norm
            if n:
                alm = _to_spin_basis(alm[0], alm[1] * parity * (-1) ** (m + n))
            legs = ducc0.sht.alm2leg(alm=alm, **self._options(m, n, lmax))[..., 0]
            if n:
                legs = np.stack([legs[0] - 1j * legs[1], np.flip(legs[0] + 1j * legs[1])])
            return _unpack(legs, sizes)

        def by_table(m: int, n: int, rows: Array) -> Array:
            return sums_by_table(m, n, [(rows, np.ones(lmax + 1))], self.angles)

        return _each_row(
            by_ducc, spins, spectra, self.size, lmax, lambda c: c * parity, np.flip, by_table
        )

    def to_multipoles(self, spins: Sequence[Spins], functions: Array, lmax: int) -> Array:
        """Return C_l = 2 pi int dcos(theta) xi(theta) d^l_mn(theta).

        Parameters
        ----------
        spins
            (m, n) for each entry of the first axis of ``functions``.
        functions
            xi at the nodes, with the shape (len(spins), ..., size).
        lmax
            The last multipole.

        Returns
        -------
        spectra :
            An array of shape (len(spins), ..., lmax + 1).
        """
        norm, parity = _norm_and_parity(lmax)
        functions = functions if np.isscalar(self.taper) else functions * self.taper

        def by_ducc(m: int, n: int, rows: Array) -> Array:
            packed, sizes = _pack(rows, n)
            legs = packed * self.weights
            if n:
                legs = _to_spin_basis(legs[0], np.flip(legs[1]))
            alm: _Complex = np.zeros((len(legs), lmax + 1), complex)
            ducc0.sht.leg2alm(leg=legs[..., None], alm=alm, **self._options(m, n, lmax))
            if n:
                mirrored = (alm[0] + 1j * alm[1]) * parity * (-1) ** (m + n)
                alm = np.stack([alm[0] - 1j * alm[1], mirrored])
            return _unpack(alm / norm, sizes)

        return _each_row(by_ducc, spins, functions, lmax + 1, lmax, np.flip, lambda c: c * parity)

    def _options(self, m: int, n: int, lmax: int) -> dict[str, Any]:
        indices = {"mval": np.array([m], np.uint64), "mstart": np.zeros(1, np.uint64)}
        return {"lmax": lmax, "theta": self.angles, "spin": n, **indices}


def _norm_and_parity(lmax: int) -> tuple[Array, Array]:
    """Return sqrt((2l+1)/4pi), by which a harmonic differs from a d function, and (-1)^l."""
    return np.sqrt((2 * np.arange(lmax + 1) + 1) / (4 * np.pi)), np.resize([1.0, -1.0], lmax + 1)


def _rows_in_a_call(spin: int) -> int:
    """ducc0 transforms one complex row for spin 0 and two otherwise: two or four real rows."""
    return 2 if spin == 0 else 4


def _pack(rows: Array, spin: int) -> tuple[_Complex, Array]:
    """Return real rows as the complex ones of one call, and the size taken out of each."""
    # Rows of one call share their rounding errors, so they must be of one size.
    sizes = np.abs(rows).max(axis=1, keepdims=True)
    real = np.zeros((_rows_in_a_call(spin), rows.shape[1]))
    real[: len(rows)] = rows / sizes
    return real[0::2] + 1j * real[1::2], sizes


def _unpack(packed: _Complex, sizes: Array) -> Array:
    """Undo ``_pack``."""
    real = np.stack([packed.real, packed.imag], axis=1).reshape(-1, packed.shape[1])
    return real[: len(sizes)] * sizes


def _to_spin_basis(direct: _Complex, mirrored: _Complex) -> _Complex:
    """Turn rows of spin +n and -n into ducc0's two components, as E +- iB into E and B."""
    return np.stack([direct + mirrored, 1j * (direct - mirrored)]) / -2


def d_functions(m: int, n: int, ells: NDArray[np.intp], theta: Array) -> Array:
    """Return d^l_mn(theta) at these increasing l, with the shape (l, theta)."""
    m, n, sign = _ordered(m, n)
    values = np.zeros((len(ells), len(theta)))
    for run, scales, table in _tables(m, n, ells[-1], theta):
        inside = (ells >= run.start) & (ells < run.stop)
        values[inside] = (sign * scales[:, None] * table)[ells[inside] - run.start]
    return values


def sums_by_table(m: int, n: int, groups: Sequence[tuple[Array, Array]], theta: Array) -> Array:
    """Return `Quadrature.to_angles` of many rows for m >= |n|, as products with a table of d^l_mn.

    Each group is an array (row, l) and a weight for each l. Their results are laid end to end.
    """
    lmax, count = len(groups[0][1]) - 1, sum(len(rows) for rows, _ in groups)
    sums, modes = np.zeros((count, len(theta))), _norm_and_parity(lmax)[0] ** 2
    for ells, scales, table in _tables(m, n, lmax, theta):
        parts = np.vstack([rows[:, ells] * weights[ells] for rows, weights in groups])
        used = np.flatnonzero(parts.any(axis=1))  # Few, if they are narrow bins.
        for row, part in zip(used, (parts[used] * (scales * modes[ells])) @ table, strict=True):
            sums[row] += part
    return sums


def _tables(m: int, n: int, lmax: int, theta: Array) -> Iterator[tuple[slice, Array, Array]]:
    """Yield d^l_mn(theta) for m >= |n|, a run of l at a time.

    Each run comes as its l, a scale s_l, and u with the shape (l, theta), where d^l = s_l u^l. The
    scale is that which makes the recurrence u^(l+1) = (a_l cos(theta) + b_l) u^l - u^(l-1).
    """
    ell = np.arange(m, lmax + 1.0)
    above = np.sqrt(((ell + 1) ** 2 - m * m) * ((ell + 1) ** 2 - n * n)) / (ell + 1)
    scales = np.ones(len(ell) + 1)
    for first in (0, 1):
        scales[first + 2 :: 2] = np.cumprod((above[:-1] / above[1:])[first::2])
    slopes = (2 * ell + 1) / above * scales[:-1] / scales[1:]
    steps = np.stack([slopes, -slopes * m * n / np.maximum(ell * (ell + 1), 1)], axis=1)
    basis, half = np.stack([np.cos(theta), np.ones(len(theta))]), theta / 2
    current = sqrt(comb(2 * m, m + n)) * np.cos(half) ** (m + n) * (-np.sin(half)) ** (m - n)
    previous = np.zeros(len(theta))
    for start in range(0, len(ell), _ELLS_IN_A_TABLE):
        end = min(start + _ELLS_IN_A_TABLE, len(ell))
        table = np.empty((end - start + 1, len(theta)))
        table[0] = current
        np.matmul(steps[start:end], basis, out=table[1:])
        for row in table[1:]:
            row *= current
            row -= previous
            previous, current = current, row
        yield slice(m + start, m + end), scales[start:end], table[:-1]


def _ordered(m: int, n: int) -> tuple[int, int, int]:
    """Return m >= |n| and the sign that relate d_mn to those: d_mn = (-1)^(m-n) d_nm = d_-n,-m."""
    sign = 1
    if abs(n) > abs(m):
        m, n, sign = n, m, (-1) ** abs(m - n)
    if m < 0:
        m, n, sign = -m, -n, sign * (-1) ** abs(m - n)
    return m, n, sign


def _canonical(m: int, n: int) -> tuple[int, int, bool, int]:
    """Return m >= n >= 0, whether theta is mirrored, and the sign that relate d_mn to those.

    It uses d^l_{m,-n}(x) = (-1)^(l+m) d^l_mn(-x).
    """
    m, n, sign = _ordered(m, n)
    return (m, -n, True, sign * (-1) ** m) if n < 0 else (m, n, False, sign)


class Multiples:
    """Finds which factors of d functions are multiples of each other, and need one transform."""

    def __init__(self) -> None:
        self.spins: list[Spins] = []
        """Those of each distinct factor, with m >= |n|."""
        self.factors: list[Array] = []
        self._alike: dict[tuple[Spins, int], list[int]] = defaultdict(list)

    def find(self, spins: Spins, factor: Array, kind: int = 0) -> tuple[int, float]:
        """Return i and c for which ``factor`` d_spins is c times the distinct product i.

        The factor must not be zero. Those of different ``kind`` are kept apart.
        """
        m, n, sign = _ordered(*spins)
        spins = m, n
        for index in self._alike[spins, kind]:
            known = self.factors[index]
            scale = np.vdot(known, factor) / np.vdot(known, known)
            if np.abs(factor - scale * known).max() < _ROUNDING * np.abs(factor).max():
                return index, sign * float(scale)
        self._alike[spins, kind].append(len(self.factors))
        self.spins.append(spins)
        self.factors.append(factor)
        return len(self.factors) - 1, sign


@dataclass(frozen=True, eq=False)
class _Row:
    """One row to transform with m >= n >= 0, and how its result returns to the spins asked for."""

    values: Array
    out: Array
    """The view of the output that it fills."""
    mirrored: bool
    sign: int


def _equal_sets(rows: list[_Row]) -> list[list[_Row]]:
    """Gather the rows that have equal values. Only those with one weighted sum are compared."""
    weights = np.sqrt(np.arange(len(rows[0].values)) + 1)
    by_sum: dict[float, list[list[_Row]]] = defaultdict(list)
    for row in rows:
        candidates = by_sum[(weights * row.values).sum()]
        for equal in candidates:
            if np.array_equal(row.values, equal[0].values):
                equal.append(row)
                break
        else:
            candidates.append([row])
    return [equal for sets in by_sum.values() for equal in sets]


def _each_row(
    by_ducc: _Transform,
    spins: Sequence[Spins],
    inputs: Array,
    length: int,
    lmax: int,
    mirror_input: Callable[[Array], Array],
    mirror_output: Callable[[Array], Array],
    by_table: _Transform | None = None,
) -> Array:
    """Transform the last axis of ``inputs`` to one of ``length``, with the least work.

    Every pair of spins is reduced to m >= n >= 0. Where that takes theta to pi - theta, a row goes
    through ``mirror_input`` before and ``mirror_output`` after. Many rows are then zero or equal,
    and only the distinct ones are transformed: a few at a time on threads by ``by_ducc`` or, if
    there are many, all at once by ``by_table``.
    """
    groups = inputs.reshape(len(spins), -1, inputs.shape[-1])
    outputs = np.zeros((*groups.shape[:2], length))
    by_spins: dict[Spins, list[_Row]] = defaultdict(list)
    for pair, group, results in zip(spins, groups, outputs, strict=True):
        m, n, mirrored, sign = _canonical(*pair)
        for row, out in zip(group, results, strict=True):
            if m <= lmax and row.any():
                values = mirror_input(row) if mirrored else row
                by_spins[m, n].append(_Row(values, out, mirrored, sign))

    def run(transform: _Transform, m: int, n: int, sets: list[list[_Row]]) -> None:
        results = transform(m, n, np.array([equal[0].values for equal in sets]))
        for equal, result in zip(sets, results, strict=True):
            for row in equal:
                np.multiply(mirror_output(result) if row.mirrored else result, row.sign, row.out)

    with ThreadPoolExecutor(default_threads()) as pool:
        calls = []
        for (m, n), rows in by_spins.items():
            sets, step = _equal_sets(rows), _rows_in_a_call(n)
            if by_table and len(sets) >= _ROWS_FOR_A_TABLE:
                run(by_table, m, n, sets)
                continue
            for start in range(0, len(sets), step):
                calls.append(pool.submit(run, by_ducc, m, n, sets[start : start + step]))
        for call in calls:
            call.result()
    return outputs.reshape(*inputs.shape[:-1], length)
