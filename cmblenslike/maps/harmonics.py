"""Small operations on rows of harmonics. All keep single precision single."""

from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any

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


def _per_coefficient(per_ell: Array, harmonics: Harmonics) -> NDArray[np.floating[Any]]:
    lmax = lmax_of(harmonics)
    return up_to(per_ell, lmax).astype(harmonics.real.dtype).take(multipoles(lmax), axis=-1)


def multiply(harmonics: Harmonics, per_ell: Array) -> Harmonics:
    """Multiply by a function of l, or by one for each row. It must reach the band limit."""
    return np.asarray(harmonics * _per_coefficient(per_ell, harmonics))


def mix(matrices: Matrices, harmonics: Harmonics) -> Harmonics:
    """Apply a matrix over the rows at each l. With fewer rows, its leading block is used."""
    mixed = np.zeros_like(harmonics)
    for row, column in np.ndindex(len(harmonics), len(harmonics)):
        if matrices[:, row, column].any():
            mixed[row] += multiply(harmonics[column], matrices[:, row, column])
    return mixed


def _common_coefficients(low: int, high: int) -> NDArray[np.bool_]:
    return multipoles(high) <= low


def truncate(harmonics: Harmonics, lmax: int) -> Harmonics:
    """Drop l > lmax. The input itself is returned if it ends there; a shorter one is an error."""
    have = lmax_of(harmonics)
    if have < lmax:
        raise ValueError(f"the harmonics end at l = {have}; l = {lmax} is needed")
    if have == lmax:
        return harmonics
    return harmonics.compress(_common_coefficients(lmax, have), axis=-1)


def extend(harmonics: Harmonics, lmax: int) -> Harmonics:
    """Return a copy with zeros up to a higher ``lmax``, for a field that is band-limited."""
    extended = np.zeros((*harmonics.shape[:-1], len(multipoles(lmax))), harmonics.dtype)
    extended[..., _common_coefficients(lmax_of(harmonics), lmax)] = harmonics
    return extended


def cross_spectrum(first: Harmonics, second: Harmonics) -> Array:
    """Return the mean over m of Re(a b*) for two single fields, summed in double precision."""
    lmax = lmax_of(first)
    a, b = first.reshape(-1), second.reshape(-1)
    products = np.multiply(a.real, b.real, dtype=float)
    products += np.multiply(a.imag, b.imag, dtype=float)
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
    parts[:, 2 * (lmax + 1) :] *= np.float32(np.sqrt(0.5))
    harmonics = parts.view(np.complex64)
    harmonics[:, : lmax + 1].imag = 0
    return harmonics


def correlate(spectra: Spectra, fields: str, unit: Harmonics) -> Harmonics:
    """Give the rows of :func:`unit_normal` these spectra, one letter of ``fields`` a row.

    Each field depends only on its own row and those before it. So with ``fields="pte"``, two
    skies that share the first row share phi, and each has the right T-phi and E-phi spectra.
    An absent cross-spectrum is zero; an absent auto-spectrum is an error.
    """
    lmax = lmax_of(unit)
    covariance = np.zeros((lmax + 1, len(fields), len(fields)))
    for (i, a), (j, b) in combinations_with_replacement(enumerate(fields), 2):
        name = a + b if a + b in spectra else b + a
        if i == j or name in spectra:
            covariance[:, j, i] = up_to(spectra[name], lmax, name)
    return mix(_lower_root(covariance, fields), unit)


def draw(spectra: Spectra, fields: str, lmax: int, rng: np.random.Generator) -> Harmonics:
    """Draw correlated Gaussian fields in single precision, such as ``fields="tep"``."""
    return correlate(spectra, fields, unit_normal(len(fields), lmax, rng))


def poisson_sources(
    count: int, power: float, lmax: int, rng: np.random.Generator, *, threads: int
) -> Harmonics:
    """Draw one field of ``count`` equal points at random places, with C_l = ``power`` for l > 0."""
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
