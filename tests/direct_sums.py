"""Textbook sums over 3j symbols, which share no code with the package's quadrature."""

from functools import cache

import ducc0
import numpy as np


@cache
def three_j(L, lmax, spin):
    """(l1 L l2; spin 0 -spin) for l1, l2 = 0..lmax."""
    table = np.zeros((lmax + 1, lmax + 1))
    for l2 in range(spin, lmax + 1):
        first, values = ducc0.misc.wigner3j_int(L, l2, 0, -spin)
        values = values[: max(lmax + 1 - first, 0)]
        table[first : first + len(values), l2] = values
    return table


def coupling(L, lmax, spin, source="lensing"):
    """F(l1, L, l2) of Schmittfull et al. Eq. 6, or its counterpart for a modulation."""
    l1, l2 = np.ogrid[: lmax + 1, : lmax + 1]
    geometry = np.sqrt((2 * l1 + 1) * (2 * L + 1) * (2 * l2 + 1) / (4 * np.pi))
    gradient = (L * (L + 1) - l1 * (l1 + 1) + l2 * (l2 + 1)) / 2 if source == "lensing" else 1
    return gradient * geometry * three_j(L, lmax, spin)


def covariance_change(L, spectra, source="lensing"):
    """f^XY(l1, L, l2) over (T, E, B), with shape (l1, l2, 3, 3), from matrices of spectra."""
    lmax = len(spectra) - 1
    l1, l2 = np.ogrid[: lmax + 1, : lmax + 1]
    even = (l1 + l2 + L) % 2 == 0
    polarized = coupling(L, lmax, 2, source)
    change = np.zeros((lmax + 1, lmax + 1, 3, 3), complex)
    change[..., 0, 0] = coupling(L, lmax, 0, source)
    change[..., 1, 1] = change[..., 2, 2] = polarized * even
    change[..., 1, 2] = 1j * polarized * ~even
    change[..., 2, 1] = -1j * polarized * ~even
    if source == "rotation":  # E + iB gains the factor 2i, and T nothing.
        change = change @ np.array([[0, 0, 0], [0, 0, -2], [0, 2, 0]])
    half = change @ spectra[None]
    return half + half.transpose(1, 0, 3, 2).conj()


def contract(L, f, other, left, right):
    """The sum over l1, l2 of Tr[f^dagger P f' Q^T] / (2L + 1)."""
    total = np.sum(f.conj() * (left[:, None] @ other @ right[None].swapaxes(2, 3)))
    return total.real / (2 * L + 1)


def kernel(L, first, second, left, right, source="lensing"):
    """The same, for the changes that one source makes in two sets of spectra."""
    f, other = covariance_change(L, first, source), covariance_change(L, second, source)
    return contract(L, f, other, left, right)
