"""The covariance of lensed CMB bandpowers on the full sky (Schmittfull et al. Eq. 24).

``windows`` maps each CMB spectrum to its bandpower windows on raw C_l, one row a bandpower.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations_with_replacement, product
from typing import TypeAlias

import ducc0
import numpy as np

from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.lensed import Order, lensed_spectra_derivative
from cmblenslike.theory.spectra import CMB_SPECTRA, Array, Spectra, padded, up_to

Windows: TypeAlias = Mapping[str, Array]
Term: TypeAlias = dict[tuple[str, str], Array]
"""One part of a covariance: a matrix for each pair of spectra that it couples, each pair once."""

# ducc0's codes for products of 3j symbols: spins 0 and 0, 0 and 2, and 2 and 2 of either parity.
_EVEN_CODES, _ODD_CODE = (0, 1, 2), 3
_LENS_LMAX = 3500  # Smaller lenses and E modes add nothing to the covariance.


def gaussian_covariance(observed: Spectra, windows: Windows) -> Term:
    """Return the Gaussian covariance (Eq. 20); ``observed`` includes the noise."""
    lmax, windows = _to_common_length(windows)
    modes = 2 * np.arange(lmax + 1) + 1
    term = {}
    for first, second in _pairs(windows):
        if (first == "bb") == (second == "bb"):
            power = sum(
                _spectrum(observed, p, lmax) * _spectrum(observed, q, lmax)
                for p, q in _pairings(first, second)
            )
            term[first, second] = (windows[first] * power / modes) @ windows[second].T
    return term


def lens_variance_covariance(fiducial: Fiducial, windows: Windows, *, order: Order = "all") -> Term:
    """Return the covariance from the cosmic variance of the lenses (Eq. 24, third term).

    The derivative by C_L^phiphi is smooth in L, so L is summed in narrow bands.
    """
    lmax, windows = _to_common_length(windows)
    potential = fiducial.unlensed["pp"][: _LENS_LMAX + 1]
    ell = np.arange(len(potential))
    band = np.floor(20 * np.log(np.maximum(ell, 1)) + ell / 25)
    members = band == np.unique(band[1:])[:, None]
    variance = members * 2 / (2 * ell + 1)
    changes = variance * potential / np.sqrt(variance.sum(axis=1, keepdims=True))
    slopes = lensed_spectra_derivative(
        fiducial.unlensed, changes, lmax, order=order, spectra=windows
    )
    binned = {name: windows[name] @ slopes[name].T for name in windows}
    return {(first, second): binned[first] @ binned[second].T for first, second in _pairs(windows)}


def lens_coupling_covariance(lensed: Spectra, windows: Windows) -> Term:
    """Return the covariance at first order in C^phiphi (Eq. 24, second term).

    For spectra ab and cd it is the sum over L of C_L^phiphi (f^ac f^bd + f^ad f^bc) over
    (2l+1)(2l'+1), with lensed spectra in f (footnote 4).
    """
    lmax, windows = _to_common_length(windows)
    term = {(a, b): np.zeros((len(windows[a]), len(windows[b]))) for a, b in _pairs(windows)}
    products: dict[int, list[tuple[tuple[str, str], int, Array, Array]]] = {}
    for names in term:
        odd = (names[0] == "bb") != (names[1] == "bb")
        for fields in _pairings(*names):
            for halves in product(*(_halves(lensed, pair, lmax) for pair in fields)):
                code = _ODD_CODE if odd else _EVEN_CODES[sum(spin for spin, *_ in halves) // 2]
                direction = sum(sense for _, sense, *_ in halves) // 2
                (*_, left, right), (*_, other_left, other_right) = halves
                entry = (names, direction, left * other_left, right * other_right)
                products.setdefault(code, []).append(entry)
    for code, entries in products.items():
        forward, mixed = _coupling_kernels(lensed["pp"], code, lmax, lmax)
        kernels = {1: forward, 0: mixed, -1: forward.T}
        for (first, second), direction, left, right in entries:
            coupled = (windows[first] * left) @ kernels[direction]
            term[first, second] += coupled @ (windows[second] * right).T
    return term


def e_mode_variance_covariance(lensed: Spectra, windows: Windows) -> Term:
    """Return the BB covariance from the cosmic variance of the E modes (Table II, second row)."""
    if "bb" not in windows:
        return {}
    e_modes = lensed["ee"][: _LENS_LMAX + 1]
    modes = 2 * np.arange(len(e_modes)) + 1
    lmax = windows["bb"].shape[1] - 1
    kernel, _ = _coupling_kernels(lensed["pp"], _ODD_CODE, lmax, len(e_modes) - 1)
    scatter = windows["bb"] @ kernel * (e_modes * np.sqrt(2 * modes))
    return {("bb", "bb"): scatter @ scatter.T}


def _to_common_length(windows: Windows) -> tuple[int, dict[str, Array]]:
    lmax = max(rows.shape[1] for rows in windows.values()) - 1
    return lmax, {name: padded(rows, lmax) for name, rows in windows.items()}


def _pairs(windows: Windows) -> Iterator[tuple[str, str]]:
    return combinations_with_replacement([name for name in CMB_SPECTRA if name in windows], 2)


def _pairings(first: str, second: str) -> list[tuple[str, str]]:
    """Return the two ways to pair the fields of one spectrum with those of another."""
    return [(first[0] + second[i], first[1] + second[1 - i]) for i in (0, 1)]


def _spectrum(spectra: Spectra, fields: str, lmax: int) -> Array:
    name = "te" if fields == "et" else fields
    return up_to(spectra[name], lmax, name)


def _halves(lensed: Spectra, fields: str, lmax: int) -> Iterator[tuple[int, int, Array, Array]]:
    """Yield each half of f (Eq. 8): its spin, its direction, and its factors at l and at l'."""
    ones = np.ones(lmax + 1)
    turned = (
        {"e": "b", "b": "e"} if fields.count("b") == 1 else dict(zip("teb", "teb", strict=True))
    )
    first, second = fields
    if first in turned:
        yield 2 * (first != "t"), 1, ones, _spectrum(lensed, turned[first] + second, lmax)
    if second in turned:
        yield 2 * (second != "t"), -1, _spectrum(lensed, first + turned[second], lmax), ones


def _coupling_kernels(potential: Array, code: int, rows: int, columns: int) -> tuple[Array, Array]:
    """Sum C_L F(l,L,l') times F(l,L,l'), and times F(l',L,l), over (2l+1)(2l'+1) (Eq. 6)."""

    def eigenvalue(lmax: int) -> Array:
        return np.arange(lmax + 1.0) * np.arange(1, lmax + 2)

    potential = potential[: _LENS_LMAX + 1]
    moments = potential * eigenvalue(len(potential) - 1) ** np.arange(3)[:, None] / 4
    sums = np.empty((3, rows + 1, columns + 1))
    ducc0.misc.experimental.coupling_matrix_rect(moments, [code] * 3, sums, nthreads=0)
    step = eigenvalue(columns) - eigenvalue(rows)[:, None]
    sums[0] *= step**2
    return sums[2] + 2 * step * sums[1] + sums[0], sums[2] - sums[0]
