"""The joint covariance of CMB and lensing bandpowers, as named terms.

Equation numbers are those of Schmittfull et al. Windows act on raw C_l, one row a bandpower.
"""

from dataclasses import dataclass

import numpy as np

from cmblenslike.theory.cmb_covariance import (
    Windows,
    e_mode_variance_covariance,
    lens_coupling_covariance,
    lens_variance_covariance,
)
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.higher_order import higher_order_terms
from cmblenslike.theory.lensed import Order, lensed_spectra_derivative
from cmblenslike.theory.response import n0_derivatives, n0_filtered_gradient, normalization
from cmblenslike.theory.spectra import Array, Matrices, binned_overlap, from_matrices, up_to
from cmblenslike.theory.terms import Term, Terms, scaled


@dataclass(frozen=True)
class SkyCoverage:
    """The sky fractions of the CMB spectra, of the reconstruction, and of both at once."""

    cmb: float = 1.0
    lensing: float = 1.0
    overlap: float = 1.0

    @property
    def cross_scale(self) -> float:
        """The factor from full-sky cross terms to these: overlap / (cmb lensing)."""
        return self.overlap / (self.cmb * self.lensing)


def lensing_induced_terms(
    fiducial: Fiducial, windows: Windows, *, sky_fraction: float = 1.0, order: Order = "all"
) -> Terms:
    """Return what lensing adds to the covariance of the CMB bandpowers (Eq. 24).

    Parameters
    ----------
    fiducial
        The sky's spectra, which must reach 1000 multipoles past the windows.
    windows
        For any of ``tt``, ``te``, ``ee`` and ``bb``, an array of shape (bandpower, l).
    sky_fraction
        The terms are divided by it.
    order
        The order in C^phiphi of the lensed spectra's derivative.

    Returns
    -------
    terms :
        ``lens_coupling`` (the second term of Eq. 24), ``lens_variance`` (the third) and, with BB,
        ``e_mode_variance``. Each holds a matrix for each pair of spectra.
    """
    terms = {
        "lens_coupling": lens_coupling_covariance(fiducial.lensed, windows),
        "lens_variance": lens_variance_covariance(fiducial, windows, order=order),
        "e_mode_variance": e_mode_variance_covariance(fiducial.lensed, windows),
    }
    return scaled(terms, 1 / sky_fraction)


def reconstruction_terms(
    estimator: QuadraticEstimator,
    windows: Array,
    *,
    potential: Array,
    bias: Array,
    n1: Array | None = None,
    realization_dependent: bool = True,
    sky_fraction: float = 1.0,
) -> Terms:
    """Return the covariance of the lensing bandpowers.

    - ``gaussian`` is Eq. 29: a variance of 2 (C_L^phiphi + N0_L + N1_L)^2 / (2L+1) at each L.
    - ``n0_variance`` is Eq. 30: the Gaussian noise follows the realized CMB power. A
      realization-dependent N0 removes it.
    - ``response_variance`` is the scatter that D4 implies: the realized CMB power rescales the
      signal. Without it a low-noise joint covariance need not be positive definite.

    Parameters
    ----------
    estimator
        An estimator of lensing.
    windows
        The bandpowers' windows on raw C_L^phiphi, with the shape (bandpower, L).
    potential
        Raw C_L^phiphi, at least as long as the windows.
    bias
        N0 + N1, in the same form.
    n1
        N1 alone. If it is given, the realized CMB power rescales it along with the signal.
    realization_dependent
        Whether the N0 that is subtracted follows the data's own power (Eq. 17).
    sky_fraction
        The terms are divided by it.

    Returns
    -------
    terms :
        Each holds one matrix, of shape (bandpower, bandpower), under ``("pp", "pp")``.
    """
    lmax = windows.shape[1] - 1
    potential = up_to(potential, lmax, "pp")
    total = potential + up_to(bias, lmax, "N0 + N1")
    parts = {"gaussian": (windows * 2 * total**2 / (2 * np.arange(lmax + 1) + 1)) @ windows.T}
    signal = potential if n1 is None else potential + n1[: lmax + 1]
    cross = _signal_cross(estimator, windows, signal)
    if not realization_dependent:
        noise = _noise_cross(estimator, windows)
        parts["n0_variance"] = _implied_variance(estimator, noise)
        cross += noise
    parts["response_variance"] = _implied_variance(estimator, cross) - parts.get("n0_variance", 0)
    return scaled({name: {("pp", "pp"): part} for name, part in parts.items()}, 1 / sky_fraction)


def cross_terms(
    fiducial: Fiducial,
    estimator: QuadraticEstimator,
    cmb_windows: Windows,
    lensing_windows: Array,
    *,
    sky: SkyCoverage = SkyCoverage(),
    order: Order = "all",
    realization_dependent: bool = True,
    corrections: Windows | None = None,
) -> Terms:
    """Return the covariance between CMB and lensing bandpowers.

    For temperature and optimal weights, with C_l^obs the spectrum with its noise, the terms of
    cov(C_l, C_L^phiphi) are

        E8           2/(2L+1) (C_L^phiphi)^2 dC_l/dC_L^phiphi
        noise_cross  2/(2l+1) (C_l^obs)^2 dN0_L/dC_l                  (Eq. 36)
        D4           2 (C_L^phiphi / A_L) noise_cross
        ISW          2/(2L+1) (C_L^Tphi)^2 at l = L                   (Eq. F3)

    E8 arises because a sky with more lensing power also has smoother peaks, and D4 because one
    with more CMB power responds more to its lenses. If the estimator works across two splits, the
    CMB bandpowers are taken to be their cross-spectra.

    Parameters
    ----------
    fiducial
        The sky's spectra, which must reach 1000 multipoles past the CMB windows.
    estimator
        An estimator of lensing.
    cmb_windows
        For any of ``tt``, ``te``, ``ee`` and ``bb``, an array of shape (bandpower, l).
    lensing_windows
        The windows on raw C_L^phiphi, with the shape (bandpower, L).
    sky
        The sky fractions. Cross terms are multiplied by overlap / (cmb lensing).
    order
        The order in C^phiphi of the derivative in E8. The paper's is ``first``.
    realization_dependent
        Whether the N0 that is subtracted follows the data's own power (Eq. 17), which removes
        ``noise_cross``.
    corrections
        The lensing bandpowers' `linear_corrections`. They bring the `higher_order_terms`, of which
        some belong to the covariance of the lensing bandpowers themselves.

    Returns
    -------
    terms :
        By name and then by pair of spectra: ``terms["E8"]["tt", "pp"]`` has the shape
        (TT bandpower, lensing bandpower).
    """
    unbinned = {}
    if cmb_windows:
        e8, isw = _lens_cross(fiducial, cmb_windows, lensing_windows, order)
        d4 = _by_spectrum(_signal_cross(estimator, lensing_windows, fiducial.unlensed["pp"]))
        unbinned = {"E8": e8, "D4": d4, "ISW": isw}
        if not realization_dependent:
            unbinned["noise_cross"] = _by_spectrum(_noise_cross(estimator, lensing_windows))
    terms = {label: _binned_cross(parts, cmb_windows) for label, parts in unbinned.items()}
    if corrections is not None:
        terms |= higher_order_terms(
            fiducial,
            cmb_windows,
            lensing_windows,
            corrections=corrections,
            d4=terms.get("D4", {}),
            n0_slopes={} if realization_dependent else n0_derivatives(estimator, lensing_windows),
        )
    own = {label: term for label, term in terms.items() if ("pp", "pp") in term}
    return scaled(terms, sky.cross_scale) | scaled(own, 1 / sky.lensing)


def _lens_cross(
    fiducial: Fiducial, cmb_windows: Windows, lensing_windows: Array, order: Order
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return Eqs. E8 and F3 by CMB spectrum, with the shape (lensing bandpower, l)."""
    unlensed, lmax = fiducial.unlensed, lensing_windows.shape[1] - 1
    per_mode = lensing_windows * 2 / (2 * np.arange(lmax + 1) + 1)
    variance = per_mode * up_to(unlensed["pp"], lmax, "pp") ** 2
    cmb_lmax = max(rows.shape[1] for rows in cmb_windows.values()) - 1
    e8 = lensed_spectra_derivative(unlensed, variance, cmb_lmax, order=order, spectra=cmb_windows)
    tp, ep = unlensed["tp"][: lmax + 1], unlensed["ep"][: lmax + 1]
    return e8, {"tt": per_mode * tp * tp, "te": per_mode * tp * ep, "ee": per_mode * ep * ep}


def _binned_cross(parts: dict[str, Array], cmb: Windows) -> Term:
    """Bin the CMB side of a cross term, for each spectrum that has both a part and windows."""
    return {(n, "pp"): binned_overlap(parts[n], rows) for n, rows in cmb.items() if n in parts}


# Below, a "cross" holds the covariance of each lensing bandpower with the measured spectra
# between all the estimator's maps, stacked: its shape is (bandpower, l, 3 maps, 3 maps).


def _stacked_spectra(estimator: QuadraticEstimator) -> Matrices:
    """Return the expected spectra between the T, E and B of all the maps, at each l."""
    maps = range(len(estimator.filters))
    return np.block([[estimator.observed(i, j) for j in maps] for i in maps])


def _with_filtered(estimator: QuadraticEstimator, index: int) -> Matrices:
    """Return the cross-spectra of all the maps with one filtered map."""
    return _stacked_spectra(estimator)[..., 3 * index : 3 * index + 3] @ estimator.filters[index]


def _symmetrized_per_mode(matrices: Matrices) -> Matrices:
    """Return (M + M^T) / (2l+1): the two pairings in the Gaussian covariance of a spectrum."""
    modes = 2 * np.arange(matrices.shape[1]) + 1
    return np.asarray((matrices + matrices.swapaxes(2, 3)) / modes[:, None, None])


def _noise_cross(estimator: QuadraticEstimator, windows: Array) -> Matrices:
    """Eq. 36: the derivative of N0 times the Gaussian covariance of the spectra."""
    parts = [
        _with_filtered(estimator, a) @ gradient @ _with_filtered(estimator, b).swapaxes(1, 2)
        for (a, b), gradient in n0_filtered_gradient(estimator, windows).items()
    ]
    return _symmetrized_per_mode(np.sum(parts, axis=0))


def _signal_cross(estimator: QuadraticEstimator, windows: Array, potential: Array) -> Matrices:
    """Eq. D4, with weight times response as its kernel, so that it holds for any weights."""
    lmax = windows.shape[1] - 1
    kernel = estimator.response_kernel(lmax)
    signal = windows * 2 * up_to(potential, lmax, "pp") * normalization(estimator, lmax)
    a, b = estimator.leg_maps
    parts = [
        _with_filtered(estimator, far) @ kernel.matrix_gradient(signal, estimator.filters[near])
        for near, far in {(a, b), (b, a)}  # One order for one map, and two across splits.
    ]
    return _symmetrized_per_mode(np.tile(np.mean(parts, axis=0), len(estimator.filters)))


def _by_spectrum(cross: Matrices) -> dict[str, Array]:
    """Keep the spectra of the first map with the last, which the CMB bandpowers measure."""
    return from_matrices(cross[..., :3, -3:])


def _implied_variance(estimator: QuadraticEstimator, cross: Matrices) -> Array:
    """Return the variance of the part of the bandpowers that follows the measured spectra.

    It is cross (Gaussian covariance of the spectra)^-1 cross^T. With S the spectra and X the cross
    of a bandpower, that is the sum over l of (2l+1)/2 Tr[S^-1 X S^-1 X'].
    """
    used = np.concatenate([np.einsum("lii->li", f) > 0 for f in estimator.filters], axis=1)
    both = used[:, :, None] & used[:, None, :]
    # Ones on the diagonal of the fields left out keep each matrix invertible.
    spectra = np.where(both, _stacked_spectra(estimator), np.eye(used.shape[1]))
    whitened = np.linalg.solve(spectra, np.where(both, cross, 0))
    half_modes = (np.arange(len(used)) + 0.5)[:, None, None]
    rows = (whitened * half_modes).reshape(len(cross), -1)
    return np.asarray(rows @ whitened.swapaxes(2, 3).reshape(len(cross), -1).T)
