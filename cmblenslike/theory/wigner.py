"""Sums over Wigner's d functions at Gauss-Legendre nodes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from math import comb, sqrt
from typing import Any, TypeAlias

import ducc0
import numpy as np
from numpy.typing import NDArray

from cmblenslike.theory.spectra import Array
from cmblenslike.theory.threads import default_threads

Spins: TypeAlias = tuple[int, int]
"""The indices (m, n) of d^l_mn."""
_Complex: TypeAlias = NDArray[np.complex128]

# From this many rows, matrix products with a table of d functions beat ducc0's sums.
_ROWS_FOR_A_TABLE = 96
_ELLS_IN_A_TABLE = 128


class Quadrature:
    """Nodes that integrate exactly any product of d functions whose l sum to ``degree``.

    Both transforms take an array of shape ``(len(spins), ..., length)``: entry i of the first
    axis is summed with the d functions of ``spins[i]``. Equal rows are transformed once.
    """

    def __init__(self, degree: int) -> None:
        self.size = degree // 2 + 1
        self._theta = ducc0.misc.GL_thetas(self.size)
        self.weights = ducc0.misc.GL_weights(self.size, 1)

    def to_angles(self, spins: Sequence[Spins], spectra: Array) -> Array:
        """Return xi(theta) = sum over l of (2l+1)/4pi C_l d^l_mn(theta) at each node."""
        lmax = spectra.shape[-1] - 1
        norm, parity = _norm_and_parity(lmax)

        def synthesize(m: int, n: int, pair: _Complex) -> _Complex:
            alm = pair * norm
            if n:
                direct, mirrored = alm[0], alm[1] * parity * (-1) ** (m + n)
                alm = np.stack([direct + mirrored, 1j * (direct - mirrored)]) / -2
            legs: _Complex = ducc0.sht.alm2leg(alm=alm, **self._options(m, n, lmax))[..., 0]
            if n:
                legs = np.stack([legs[0] - 1j * legs[1], (legs[0] + 1j * legs[1])[::-1]])
            return legs

        def by_table(m: int, n: int, rows: Array) -> Array:
            sums = np.zeros((len(rows), self.size))
            for ells, table in _tables(m, n, lmax, self._theta):
                used = np.flatnonzero(rows[:, ells].any(axis=1))  # Few, if they are narrow bins.
                sums[used] += (rows[used, ells] * norm[ells] ** 2) @ table
            return sums

        mirror = (lambda c: c * parity, np.flip)
        return _each_row(synthesize, spins, spectra, self.size, lmax, mirror, by_table)

    def to_multipoles(self, spins: Sequence[Spins], functions: Array, lmax: int) -> Array:
        """Return C_l = 2 pi int dcos(theta) xi(theta) d^l_mn(theta) for l = 0..lmax."""
        norm, parity = _norm_and_parity(lmax)

        def analyze(m: int, n: int, pair: _Complex) -> _Complex:
            legs = pair * self.weights
            if n:
                direct, mirrored = legs[0], legs[1][::-1]
                legs = np.stack([direct + mirrored, 1j * (direct - mirrored)]) / -2
            alm: _Complex = np.zeros((len(legs), lmax + 1), complex)
            ducc0.sht.leg2alm(leg=legs[..., None], alm=alm, **self._options(m, n, lmax))
            if n:
                mirrored = (alm[0] + 1j * alm[1]) * parity * (-1) ** (m + n)
                alm = np.stack([alm[0] - 1j * alm[1], mirrored])
            return alm / norm

        mirror = (np.flip, lambda c: c * parity)
        return _each_row(analyze, spins, functions, lmax + 1, lmax, mirror)

    def _options(self, m: int, n: int, lmax: int) -> dict[str, Any]:
        indices = {"mval": np.array([m], np.uint64), "mstart": np.zeros(1, np.uint64)}
        return {"lmax": lmax, "theta": self._theta, "spin": n, **indices}


def _norm_and_parity(lmax: int) -> tuple[Array, Array]:
    ell = np.arange(lmax + 1)
    return np.sqrt((2 * ell + 1) / (4 * np.pi)), np.where(ell % 2, -1.0, 1.0)


def _tables(m: int, n: int, lmax: int, theta: Array) -> Iterator[tuple[slice, Array]]:
    """Yield d^l_mn(theta) for m >= n >= 0, a run of l at a time, by the recurrence in l."""
    x, half = np.cos(theta), theta / 2
    current = sqrt(comb(2 * m, m + n)) * np.cos(half) ** (m + n) * (-np.sin(half)) ** (m - n)
    previous, below = np.zeros(len(x)), 0.0
    for start in range(m, lmax + 1, _ELLS_IN_A_TABLE):
        ells = range(start, min(start + _ELLS_IN_A_TABLE, lmax + 1))
        table = np.empty((len(ells), len(x)))
        for row, ell in zip(table, ells, strict=True):
            row[:] = current
            above = sqrt(((ell + 1) ** 2 - m * m) * ((ell + 1) ** 2 - n * n)) / (ell + 1)
            current *= x - m * n / max(ell * (ell + 1), 1)
            current *= (2 * ell + 1) / above
            current -= below / above * previous
            previous, below = row, above
        yield slice(ells.start, ells.stop), table


def _canonical(m: int, n: int) -> tuple[int, int, bool, int]:
    """Return m >= n >= 0, whether theta is mirrored, and the sign that relate d_mn to those.

    It uses d_mn = (-1)^(m-n) d_nm = d_{-n,-m} and d^l_{m,-n}(x) = (-1)^(l+m) d^l_mn(-x).
    """
    flips = 0
    if abs(n) > abs(m):
        m, n, flips = n, m, m - n
    if m < 0:
        m, n, flips = -m, -n, flips + m - n
    return m, abs(n), n < 0, 1 - 2 * ((flips + m * (n < 0)) % 2)


def _each_row(
    transform: Callable[[int, int, _Complex], _Complex],
    spins: Sequence[Spins],
    inputs: Array,
    length: int,
    lmax: int,
    mirror: tuple[Callable[[Array], Array], Callable[[Array], Array]],
    by_table: Callable[[int, int, Array], Array] | None = None,
) -> Array:
    """Run ``transform`` on each distinct non-zero row or, if there are many, ``by_table`` on all.

    ducc0 transforms one complex row for spin 0 and two otherwise: two or four real rows.
    """
    rows = inputs.reshape(len(spins), -1, inputs.shape[-1])
    outputs = np.zeros((*rows.shape[:2], length))
    distinct: dict[Spins, dict[bytes, list[tuple[Array, bool, int]]]] = defaultdict(dict)
    for pair, group, results in zip(spins, rows, outputs, strict=True):
        m, n, mirrored, sign = _canonical(*pair)
        for row, result in zip(group, results, strict=True):
            if m <= lmax and row.any():
                content = (mirror[0](row) if mirrored else row).tobytes()
                distinct[m, n].setdefault(content, []).append((result, mirrored, sign))

    def packed(m: int, n: int, given: Array) -> Array:
        real = np.zeros((4 if n else 2, given.shape[1]))
        # Rows of one call share their rounding errors, so they must be of one size.
        sizes = np.abs(given).max(axis=1, keepdims=True)
        real[: len(given)] = given / sizes
        pairs = transform(m, n, real[0::2] + 1j * real[1::2])
        return np.asarray(
            np.stack([pairs.real, pairs.imag], 1).reshape(-1, length)[: len(given)] * sizes
        )

    def run(
        method: Callable[[int, int, Array], Array], spins: Spins, contents: list[bytes]
    ) -> None:
        parts = method(*spins, np.array([np.frombuffer(content) for content in contents]))
        for content, part in zip(contents, parts, strict=True):
            for result, mirrored, sign in distinct[spins][content]:
                np.multiply(mirror[1](part) if mirrored else part, sign, out=result)

    with ThreadPoolExecutor(default_threads()) as pool:
        calls = []
        for pair, targets in distinct.items():
            contents, step = list(targets), 4 if pair[1] else 2
            if by_table and len(contents) >= _ROWS_FOR_A_TABLE:
                run(by_table, pair, contents)
                continue
            for start in range(0, len(contents), step):
                calls.append(pool.submit(run, packed, pair, contents[start : start + step]))
        for call in calls:
            call.result()
    return outputs.reshape(*inputs.shape[:-1], length)
