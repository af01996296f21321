"""Names, types and conventions of power spectra.

Spectra are raw C_l, indexed from l = 0, with T, E and B in uK.
"""

from collections.abc import Collection, Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Spectra: TypeAlias = Mapping[str, Array]
"""Spectra by name: ``tt``, ``te``, ``ee``, ``bb``, and ``pp``, ``tp``, ``ep`` for phi."""
Matrices: TypeAlias = NDArray[np.float64]
"""One 3 x 3 matrix over (T, E, B) for each l, with shape ``(..., lmax + 1, 3, 3)``."""

FIELDS = "teb"
CMB_SPECTRA = ("tt", "te", "ee", "bb")
HELICITY = {
    0: np.array([1.0, 0, 0]),
    2: np.array([0, 1, 1]) / np.sqrt(2),
    -2: np.array([0, 1, -1]) / np.sqrt(2),
}
"""Each spin's combination of T, E and B. The i of E +- iB cancels in every parity-even product."""
ARCMIN = np.pi / 10800
"""One arcminute, in radians."""
POINT_SOURCE_UNIT = 2 * np.pi / (3000 * 3001)
"""The flat C_l whose D_l is one at l = 3000."""


def field_indices(spectrum: str) -> tuple[int, int]:
    """Return the row and column of a CMB spectrum in a (T, E, B) matrix."""
    return FIELDS.index(spectrum[0]), FIELDS.index(spectrum[1])


def up_to(spectrum: Array, lmax: int, name: str = "a spectrum") -> Array:
    """Cut the last axis to l = 0..lmax. A shorter one is an error, never padded."""
    if spectrum.shape[-1] <= lmax:
        raise ValueError(f"{name} ends at l = {spectrum.shape[-1] - 1}; l = {lmax} is needed")
    return spectrum[..., : lmax + 1]


def binned(spectrum: Array, windows: Array, name: str = "a spectrum") -> Array:
    """Apply windows, one row a bandpower, along a last axis that reaches as far as they do."""
    return up_to(spectrum, windows.shape[1] - 1, name) @ windows.T


def binned_overlap(spectrum: Array, windows: Array) -> Array:
    """Apply windows as far as both reach. For changes and derivatives, which vanish past their end.

    The result has a row for each window, and a column for each row of ``spectrum``.
    """
    end = min(windows.shape[1], spectrum.shape[-1])
    return windows[:, :end] @ spectrum[..., :end].T


def padded(windows: Array, lmax: int) -> Array:
    """Extend the last axis with zeros to l = lmax. For weights, which vanish past their end."""
    extended = np.zeros((*windows.shape[:-1], lmax + 1))
    extended[..., : windows.shape[-1]] = windows
    return extended


def padded_alike(windows: Collection[Array]) -> list[Array]:
    """Return each of several arrays, `padded` as far as the longest."""
    lmax = max(rows.shape[-1] for rows in windows) - 1
    return [padded(rows, lmax) for rows in windows]


def held(spectrum: Array, lmax: int) -> Array:
    """Make the last axis end at l = lmax, repeating its last value if it is shorter."""
    return spectrum[..., np.minimum(np.arange(lmax + 1), spectrum.shape[-1] - 1)]


def spectrum_scale(name: str, spectra: Spectra) -> Array:
    """Return sqrt(|C^aa C^bb|) for the spectrum ab: its size, which never crosses zero."""
    return np.asarray(np.sqrt(np.abs(spectra[name[0] * 2] * spectra[name[1] * 2])))


def polarization_level(temperature: float, polarization: float | None) -> float:
    """Return the noise level of Q and U: as stated, or else sqrt(2) times that of T."""
    return float(np.sqrt(2)) * temperature if polarization is None else polarization


def to_matrices(spectra: Spectra, lmax: int) -> Matrices:
    """Arrange the CMB spectra as symmetric matrices. An absent spectrum is zero."""
    matrices = np.zeros((lmax + 1, 3, 3))
    for name in CMB_SPECTRA:
        if name in spectra:
            row, column = field_indices(name)
            matrices[:, row, column] = matrices[:, column, row] = up_to(spectra[name], lmax, name)
    return matrices


def from_matrices(matrices: Matrices) -> dict[str, Array]:
    """Read the CMB spectra off the symmetric part of ``matrices``."""
    pairs = {name: field_indices(name) for name in CMB_SPECTRA}
    return {n: (matrices[..., i, j] + matrices[..., j, i]) / 2 for n, (i, j) in pairs.items()}


def gradient_by_spectrum(gradient: Matrices) -> dict[str, Array]:
    """Turn a derivative by matrix element into one by spectrum: TE fills two elements."""
    return {n: 2 * part if n == "te" else part for n, part in from_matrices(gradient).items()}


def ell_factor(spectrum: str, lmax: int) -> Array:
    """Return D_l / C_l: l(l+1)/2pi for the CMB, with one more sqrt(l(l+1)) for each phi."""
    ell = np.arange(lmax + 1.0)
    return np.asarray((ell * (ell + 1)) ** (1 + spectrum.count("p") / 2) / (2 * np.pi))


def raw_per_scaled(spectrum: str, lmax: int) -> Array:
    """Return C_l / D_l, taken as zero at l = 0."""
    return np.concatenate([[0.0], 1 / ell_factor(spectrum, lmax)[1:]])


def gaussian_beam(fwhm_arcmin: float, lmax: int) -> Array:
    """Return the transfer function of a Gaussian beam for l = 0..lmax, the same for T, E and B.

    b_l = exp[-l(l+1) FWHM^2 / (16 ln 2)]
    """
    ell = np.arange(lmax + 1.0)
    return np.asarray(np.exp(-ell * (ell + 1) * (fwhm_arcmin * ARCMIN) ** 2 / (16 * np.log(2))))


def white_noise(
    *, temperature: float, polarization: float, fwhm_arcmin: float, lmax: int
) -> dict[str, Array]:
    """Return the spectra of beam-deconvolved white noise (Schmittfull et al. Eq. 18).

        N_l = level^2 exp[l(l+1) FWHM^2 / (8 ln 2)]

    Parameters
    ----------
    temperature
        The noise level of T, in uK-arcmin.
    polarization
        That of each of Q and U, in uK-arcmin.
    fwhm_arcmin
        The full width at half maximum of the Gaussian beam.
    lmax
        The last multipole.

    Returns
    -------
    noise :
        ``tt``, ``ee`` and ``bb`` for l = 0..lmax, as raw C_l in uK^2.
    """
    shape = (ARCMIN / gaussian_beam(fwhm_arcmin, lmax)) ** 2
    levels = {"tt": temperature, "ee": polarization, "bb": polarization}
    return {name: level**2 * shape for name, level in levels.items()}
