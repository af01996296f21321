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
        """The factor from full-sky cross terms to these."""
        return self.overlap / (self.cmb * self.lensing)


def lensing_induced_terms(
    fiducial: Fiducial, windows: Windows, *, sky_fraction: float = 1.0, order: Order = "all"
) -> Terms:
    """Return what lensing adds to the covariance of the CMB bandpowers (Eq. 24)."""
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
    """Return the covariance of the lensing bandpowers. ``bias`` is N0 + N1.

    ``gaussian`` is Eq. 29. ``n0_variance`` is Eq. 30, which realization-dependent N0 removes.
    ``response_variance`` is the scatter that D4 implies: the realized CMB power rescales the
    signal, and ``n1`` if that is given. Without it a low-noise joint covariance need not be
    positive definite.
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

    The terms are ``E8``, ``D4``, ``ISW`` (Eq. F3) and, unless N0 is realization-dependent,
    ``noise_cross`` (Eq. 36). If the estimator works across two splits, the CMB bandpowers are
    taken to be their cross-spectra.

    The lensing bandpowers' linear ``corrections`` bring :func:`.higher_order.higher_order_terms`,
    of which some belong to the covariance of the lensing bandpowers themselves.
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
    maps = range(len(estimator.filters))
    return np.block([[estimator.observed(i, j) for j in maps] for i in maps])


def _with_filtered(estimator: QuadraticEstimator, index: int) -> Matrices:
    """Return the cross-spectra of all the maps with one filtered map."""
    return _stacked_spectra(estimator)[..., 3 * index : 3 * index + 3] @ estimator.filters[index]


def _symmetrized_per_mode(matrices: Matrices) -> Matrices:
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
    return from_matrices(cross[..., :3, -3:])


def _implied_variance(estimator: QuadraticEstimator, cross: Matrices) -> Array:
    """Return the variance of the part of the bandpowers that follows the measured spectra."""
    used = np.concatenate([np.einsum("lii->li", f) > 0 for f in estimator.filters], axis=1)
    both = used[:, :, None] & used[:, None, :]
    # Ones on the diagonal of the fields left out keep each matrix invertible.
    spectra = np.where(both, _stacked_spectra(estimator), np.eye(used.shape[1]))
    whitened = np.linalg.solve(spectra, np.where(both, cross, 0))
    half_modes = (np.arange(len(used)) + 0.5)[:, None, None]
    rows = (whitened * half_modes).reshape(len(cross), -1)
    return np.asarray(rows @ whitened.swapaxes(2, 3).reshape(len(cross), -1).T)
