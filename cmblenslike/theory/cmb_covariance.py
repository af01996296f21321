"""The covariance of lensed CMB bandpowers on the full sky (Schmittfull et al. Eq. 24).

``windows`` maps each CMB spectrum to its bandpower windows on raw C_l, one row a bandpower.
"""

from collections.abc import Iterable, Mapping
from itertools import combinations_with_replacement
from typing import TypeAlias

import numpy as np

from cmblenslike.theory.block_names import spectrum_of
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.kernel import Kernel
from cmblenslike.theory.lensed import Order, bandpower_derivative
from cmblenslike.theory.sources import LENSING, Change
from cmblenslike.theory.spectra import (
    CMB_SPECTRA,
    Array,
    Spectra,
    binned_overlap,
    from_matrices,
    padded,
    to_matrices,
    up_to,
)
from cmblenslike.theory.terms import Term, Terms, block_slices, split_term

Windows: TypeAlias = Mapping[str, Array]
"""Windows on raw C_l from l = 0 by the name of their spectrum, each of shape (bandpower, l)."""

COARSE_BANDS = 6
"""The ``coarseness`` of `lens_modes` that will do for a term that is a correction."""
_LENS_LMAX = 3500  # Smaller lenses and E modes add nothing to the covariance.


def gaussian_covariance(observed: Spectra, windows: Windows) -> Term:
    """Return the Gaussian covariance of CMB bandpowers on the full sky.

    This is Eq. 20 of Schmittfull et al., for any fields a, b, c and d:

        cov(C_l^ab, C_l^cd) = (C_l^ac C_l^bd + C_l^ad C_l^bc) / (2l+1).

    Parameters
    ----------
    observed
        The lensed spectra with their noise, as raw C_l as far as the longest window. TE's variance
        needs ``tt`` and ``ee`` too.
    windows
        For any of ``tt``, ``te``, ``ee`` and ``bb``, an array of shape (bandpower, l).

    Returns
    -------
    term :
        A matrix for each pair of spectra, such as ``("tt", "te")``, in the order above. BB is
        paired with itself alone.
    """
    ordered = {name: windows[name] for name in CMB_SPECTRA if name in windows}
    return gaussian_between(observed, ordered, combinations_with_replacement(ordered, 2))


def gaussian_between(shared: Spectra, blocks: Windows, pairs: Iterable[tuple[str, str]]) -> Term:
    """Return Eq. 20 for these ``pairs`` of ``blocks``, whose windows are given by their names.

    ``shared`` holds the cross-spectra of the maps behind a pair: the lensed spectra alone if their
    noise is independent. A pair of BB with another spectrum is left out.
    """

    def power(fields: str, lmax: int) -> Array:
        name = "te" if fields == "et" else fields
        return up_to(shared[name], lmax, name)

    term = {}
    for first, second in pairs:
        a, b, c, d = tuple(spectrum_of(first) + spectrum_of(second))
        if (a == "b") == (c == "b"):  # B is uncorrelated with T and E.
            lmax = min(blocks[first].shape[1], blocks[second].shape[1]) - 1
            straight = power(a + c, lmax) * power(b + d, lmax)
            crossed = power(a + d, lmax) * power(b + c, lmax)
            variance = (straight + crossed) / (2 * np.arange(lmax + 1) + 1)
            weighted = blocks[second][:, : lmax + 1] * variance
            term[first, second] = binned_overlap(weighted, blocks[first])
    return term


def lens_modes(potential: Array, *, coarseness: float = 1) -> Array:
    """Return the cosmic variance of the lenses as independent changes in C_L^phiphi, one a row.

    Each fills a band of L, so they serve for whatever depends smoothly on L. For two such linear
    functions a and b of C_L^phiphi, the covariance is the sum over rows of a(row) b(row). A larger
    ``coarseness`` widens the bands in proportion.
    """
    variance = lens_bands(len(potential), coarseness=coarseness)
    potential = potential[: variance.shape[1]]
    return np.asarray(variance * potential / np.sqrt(variance.sum(axis=1, keepdims=True)))


def lens_bands(length: int, *, coarseness: float = 1) -> Array:
    """Return 2 / (2L+1) within each band of `lens_modes`, for a spectrum of this length."""
    ell = np.arange(min(length, _LENS_LMAX + 1))
    # At a coarseness of one, a band is a twentieth of L wide at low L, and tends to 25 at high L.
    band = np.floor((20 * np.log(np.maximum(ell, 1)) + ell / 25) / coarseness)
    return np.where(band == np.unique(band[1:])[:, None], 2 / (2 * ell + 1), 0)


def lens_induced_covariance(fiducial: Fiducial, windows: Windows, *, order: Order) -> Terms:
    """Return the three terms that lensing adds, by their names."""
    return {
        "lens_coupling": lens_coupling_covariance(fiducial.lensed, windows),
        "lens_variance": lens_variance_covariance(fiducial, windows, order=order),
        "e_mode_variance": e_mode_variance_covariance(fiducial.lensed, windows),
    }


def lens_variance_covariance(
    fiducial: Fiducial, windows: Windows, *, order: Order = "all", quick: bool = False
) -> Term:
    """Return the covariance from the cosmic variance of the lenses (Eq. 24, third term).

    sum over L of dC_l/dC_L^phiphi  2 (C_L^phiphi)^2 / (2L+1)  dC_l'/dC_L^phiphi

    If ``quick``, the sum is over wide bands of L, and the derivative keeps only small angles.
    """
    _, windows = _to_common_length(windows)
    changes = lens_modes(fiducial.unlensed["pp"], coarseness=COARSE_BANDS if quick else 1)
    binned = bandpower_derivative(fiducial.unlensed, changes, windows, order=order, quick=quick)
    return {(a, b): binned[a] @ binned[b].T for a, b in combinations_with_replacement(windows, 2)}


def lens_coupling_covariance(lensed: Spectra, windows: Windows) -> Term:
    """Return the covariance at first order in C^phiphi (Eq. 24, second term).

    For spectra ab and cd it is the sum over L of C_L^phiphi (f^ac f^bd + f^ad f^bc) over
    (2l+1)(2l'+1), with lensed spectra in f (footnote 4).
    """
    lmax, windows = _to_common_length(windows)
    kernel, weights = _lens_kernel(lensed, lmax)
    modes = 2 * np.arange(lmax + 1) + 1
    groups = [(_selector(name), rows / modes) for name, rows in windows.items()]
    return split_term(kernel.between_windows(weights, groups), block_slices(windows))


def lens_coupling_with(lensed: Spectra, summed: Windows, lmax: int) -> dict[str, Array]:
    """Return `lens_coupling_covariance` between a few bandpowers and every multipole to ``lmax``.

    Each bandpower is the sum over spectra of its row of ``summed``, which must end by ``lmax``.
    The result has the shape (bandpower, l) for each spectrum.
    """
    kernel, weights = _lens_kernel(lensed, lmax)
    modes = 2 * np.arange(lmax + 1) + 1
    gradients = [
        kernel.matrix_gradient(weights[None], _selector(n)[None], scales=padded(rows, lmax) / modes)
        for n, rows in summed.items()
    ]
    return from_matrices(np.sum(gradients, axis=0) / modes[:, None, None])


def e_mode_variance_covariance(lensed: Spectra, windows: Windows) -> Term:
    """Return the BB covariance from the cosmic variance of the E modes (Table II, second row)."""
    if "bb" not in windows:
        return {}
    scatter = e_mode_scatter(lensed, windows["bb"])
    return {("bb", "bb"): scatter @ scatter.T}


def e_mode_scatter(lensed: Spectra, windows: Array) -> Array:
    """Return how BB bandpowers move with one standard deviation of each multipole of EE."""
    lmax = max(min(len(lensed["ee"]) - 1, _LENS_LMAX), windows.shape[1] - 1)
    e_modes = lensed["ee"][: lmax + 1]
    rows = lens_coupling_with({"ee": e_modes, "pp": lensed["pp"]}, {"bb": windows}, lmax)
    deviation = e_modes / np.sqrt(np.arange(lmax + 1) + 0.5)
    return np.asarray(np.divide(rows["ee"], deviation, 0 * rows["ee"], where=e_modes > 0))


def _lens_kernel(lensed: Spectra, lmax: int) -> tuple[Kernel, Array]:
    """Return the kernel of lensing, and the weights over L that make a covariance of it."""
    potential = lensed["pp"][: _LENS_LMAX + 1]
    lensing = [Change(LENSING, to_matrices(lensed, lmax))]
    weights = 2 * (2 * np.arange(len(potential)) + 1) * potential
    return Kernel(lensing, lensing, len(potential) - 1), weights


def _selector(name: str) -> Array:
    """Return the symmetric matrix whose trace with the matrix of spectra is this spectrum."""
    element = 0.5 if name == "te" else 1.0
    return np.asarray(to_matrices({name: np.array([element])}, 0)[0])


def _to_common_length(windows: Windows) -> tuple[int, dict[str, Array]]:
    lmax = max(rows.shape[1] for rows in windows.values()) - 1
    return lmax, {name: padded(windows[name], lmax) for name in CMB_SPECTRA if name in windows}
