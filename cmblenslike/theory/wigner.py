"""Sums over Wigner's d functions at Gauss-Legendre nodes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import ducc0
import numpy as np
from numpy.typing import NDArray

from cmblenslike.theory.spectra import Array

Spins: TypeAlias = tuple[int, int]
"""The indices (m, n) of d^l_mn."""
_Complex: TypeAlias = NDArray[np.complex128]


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

        return _each_row(
            synthesize, spins, spectra, self.size, lmax, (lambda c: c * parity, np.flip)
        )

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

        return _each_row(analyze, spins, functions, lmax + 1, lmax, (np.flip, lambda c: c * parity))

    def _options(self, m: int, n: int, lmax: int) -> dict[str, Any]:
        indices = {"mval": np.array([m], np.uint64), "mstart": np.zeros(1, np.uint64)}
        return {"lmax": lmax, "theta": self._theta, "spin": n, **indices}


def _norm_and_parity(lmax: int) -> tuple[Array, Array]:
    ell = np.arange(lmax + 1)
    return np.sqrt((2 * ell + 1) / (4 * np.pi)), np.where(ell % 2, -1.0, 1.0)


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
) -> Array:
    """Run ``transform`` on each distinct non-zero row, as many to a call as it takes.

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

    def run(m: int, n: int, contents: list[bytes]) -> None:
        real = np.zeros((4 if n else 2, rows.shape[-1]))
        real[: len(contents)] = [np.frombuffer(content) for content in contents]
        # Rows of one call share their rounding errors, so they must be of one size.
        sizes = np.abs(real).max(axis=1)
        real[: len(contents)] /= sizes[: len(contents), None]
        packed = transform(m, n, real[0::2] + 1j * real[1::2])
        parts = (part for row in packed for part in (row.real, row.imag))
        for content, part, size in zip(contents, parts, sizes, strict=False):
            for result, mirrored, sign in distinct[m, n][content]:
                np.multiply(mirror[1](part) if mirrored else part, sign * size, out=result)

    with ThreadPoolExecutor(ducc0.misc.thread_pool_size()) as pool:
        calls = []
        for (m, n), targets in distinct.items():
            contents, step = list(targets), 4 if n else 2
            for start in range(0, len(contents), step):
                calls.append(pool.submit(run, m, n, contents[start : start + step]))
        for call in calls:
            call.result()
    return outputs.reshape(*inputs.shape[:-1], length)
