"""Small operations on rows of harmonics. All keep single precision single.

Harmonics are in healpy's order with mmax = lmax, so a row has (lmax + 1)(lmax + 2) / 2 of them.
Spectra are raw C_l from l = 0.
"""

from functools import lru_cache
from itertools import combinations_with_replacement

import ducc0
import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.maps.grids import Harmonics, lmax_of
from cmblenslike.theory.spectra import CMB_SPECTRA, Array, Matrices, Spectra, field_indices, up_to


@lru_cache(maxsize=4)
def multipoles(lmax: int) -> NDArray[np.intp]:
    """Return the l of each stored coefficient. The array is shared, so it is read-only."""
    ell = np.arange(lmax + 1)
    ells = np.concatenate([ell[m:] for m in ell])
    ells.flags.writeable = False
    return ells


def multiply(harmonics: Harmonics, per_ell: Array) -> Harmonics:
    """Return f_l a_lm, as `healpy.almxfl` does for one row.

    Parameters
    ----------
    harmonics
        One field, or rows of them.
    per_ell
        f_l from l = 0, for all rows or as a row for each. It must reach the band limit.
    """
    lmax = lmax_of(harmonics)
    factors = up_to(per_ell, lmax).astype(harmonics.real.dtype)
    return np.asarray(harmonics * factors.take(multipoles(lmax), axis=-1))


def mix(matrices: Matrices, harmonics: Harmonics) -> Harmonics:
    """Return the sum over j of M_l^ij a_lm^j, which is how an isotropic filter is applied.

    Parameters
    ----------
    matrices
        Shape (lmax + 1 or more, n, n), such as one of `QuadraticEngine.filters`.
    harmonics
        Up to n rows. With fewer, the matrices' leading block is used.
    """
    mixed = np.zeros_like(harmonics)
    for row, column in np.ndindex(len(harmonics), len(harmonics)):
        if matrices[:, row, column].any():
            mixed[row] += multiply(harmonics[column], matrices[:, row, column])
    return mixed


def truncate(harmonics: Harmonics, lmax: int) -> Harmonics:
    """Drop l > lmax. The input itself is returned if it ends there; a shorter one is an error."""
    have = lmax_of(harmonics)
    if have < lmax:
        raise ValueError(f"the harmonics end at l = {have}; l = {lmax} is needed")
    if have == lmax:
        return harmonics
    return harmonics.compress(multipoles(have) <= lmax, axis=-1)


def extend(harmonics: Harmonics, lmax: int) -> Harmonics:
    """Return a copy with zeros up to a higher ``lmax``, for a field that is band-limited."""
    extended = np.zeros((*harmonics.shape[:-1], len(multipoles(lmax))), harmonics.dtype)
    extended[..., multipoles(lmax) <= lmax_of(harmonics)] = harmonics
    return extended


def resized(harmonics: Harmonics, lmax: int) -> Harmonics:
    """Return harmonics that end at ``lmax``, by `truncate` or by `extend`."""
    return (truncate if lmax_of(harmonics) >= lmax else extend)(harmonics, lmax)


def cross_spectrum(first: Harmonics, second: Harmonics) -> Array:
    """Return the spectrum of two real fields, summed in double precision.

        C_l = sum over m from -l to l of Re(a_lm b_lm^*) / (2l + 1)

    Parameters
    ----------
    first, second
        One field each, with the same band limit.

    Returns
    -------
    Array
        Shape (lmax + 1,).
    """
    lmax = lmax_of(first)
    a, b = first.reshape(-1), second.reshape(-1)
    products = np.multiply(a.real, b.real, dtype=float)
    products += np.multiply(a.imag, b.imag, dtype=float)
    # Each stored m stands for -m too, except m = 0, which comes first.
    sums = 2 * np.bincount(multipoles(lmax), products) - products[: lmax + 1]
    return np.asarray(sums / (2 * np.arange(lmax + 1) + 1))


def cmb_spectra(first: Harmonics, second: Harmonics) -> dict[str, Array]:
    """Return the spectra that rows of T, E and B, or the first few, have. TE is (TE + ET) / 2."""
    spectra = {}
    for name in (name for name in CMB_SPECTRA if max(field_indices(name)) < len(first)):
        i, j = field_indices(name)
        spectra[name] = cross_spectrum(first[i], second[j])
        if i != j and first is not second:
            spectra[name] = (spectra[name] + cross_spectrum(first[j], second[i])) / 2
    return spectra


def unit_normal(rows: int, lmax: int, rng: np.random.Generator) -> Harmonics:
    """Draw independent real fields with C_l = 1, in single precision."""
    parts = rng.standard_normal((rows, 2 * len(multipoles(lmax))), dtype=np.float32)
    # For m > 0 the real and imaginary parts share the variance. Those of m = 0 come first.
    parts[:, 2 * (lmax + 1) :] *= np.float32(np.sqrt(0.5))
    harmonics = parts.view(np.complex64)
    harmonics[:, : lmax + 1].imag = 0
    return harmonics


def correlate(spectra: Spectra, fields: str, unit: Harmonics) -> Harmonics:
    """Give independent fields these spectra, by the Cholesky factor of their covariance at each l.

    Each field depends only on its own row and those before it. So with ``fields="pte"``, two
    skies that share the first row share phi, and each has the right T-phi and E-phi spectra.

    Parameters
    ----------
    spectra
        By name, such as ``tt`` or ``tp``, up to the band limit. An absent cross-spectrum is zero;
        an absent auto-spectrum is an error.
    fields
        One letter for each row.
    unit
        Rows from `unit_normal`.

    Raises
    ------
    InputError
        If a power is negative or a correlation is above one.
    """
    lmax = lmax_of(unit)
    covariance = np.zeros((lmax + 1, len(fields), len(fields)))
    for (i, a), (j, b) in combinations_with_replacement(enumerate(fields), 2):
        name = a + b if a + b in spectra else b + a
        if i == j or name in spectra:
            covariance[:, j, i] = up_to(spectra[name], lmax, name)
    return mix(_lower_root(covariance, fields), unit)


def draw(spectra: Spectra, fields: str, lmax: int, rng: np.random.Generator) -> Harmonics:
    """Draw correlated Gaussian fields.

    Parameters
    ----------
    spectra
        By name, such as ``tt`` or ``tp``, to `lmax` or further. An absent cross-spectrum is zero.
    fields
        One letter for each row wanted, such as ``"teb"`` or ``"pte"``.
    lmax
        The band limit.
    rng
        The source of random numbers.

    Returns
    -------
    Harmonics
        A row for each field, in single precision.
    """
    return correlate(spectra, fields, unit_normal(len(fields), lmax, rng))


def poisson_sources(
    count: int, power: float, lmax: int, rng: np.random.Generator, *, threads: int
) -> Harmonics:
    """Draw equal point sources at random places, each of flux sqrt(4 pi power / count).

    Parameters
    ----------
    count
        How many there are on the whole sky. Fewer are brighter, and less Gaussian.
    power
        Their mean C_l for l > 0, in uK^2.
    lmax
        The band limit.
    rng
        The source of random numbers.
    threads
        How many to use.

    Returns
    -------
    Harmonics
        One field with no axis of rows, in single precision and with no monopole.
    """
    places = np.column_stack(
        [np.arccos(rng.uniform(-1, 1, count)), rng.uniform(0, 2 * np.pi, count)]
    )
    fluxes = np.full((1, count), np.sqrt(4 * np.pi * power / count), np.float32)
    harmonics: Harmonics = ducc0.sht.adjoint_synthesis_general(
        map=fluxes, loc=places, spin=0, lmax=lmax, epsilon=1e-5, nthreads=threads
    )[0]
    harmonics[0] = 0
    return harmonics


def _lower_root(covariance: Array, fields: str) -> Array:
    """Return Cholesky factors, allowing the zero power at which LAPACK's routine stops."""
    root = np.zeros_like(covariance)
    for j, field in enumerate(fields):
        column = covariance[:, j:, j] - np.einsum("lik,lk->li", root[:, j:], root[:, j])
        impossible = ~(column[:, 0] >= -1e-9 * np.abs(covariance[:, j, j]))
        if impossible.any():
            raise InputError(
                f"the spectra of {field!r} are not those of any sky at l = {impossible.argmax()}: "
                "a power is negative or not a number, or a correlation is above 1"
            )
        pivot = np.sqrt(np.maximum(column[:, :1], 0))
        np.divide(column, pivot, out=root[:, j:, j], where=pivot > 0)
    return root
