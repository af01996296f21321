"""The covariance that lensing bandpowers inherit from the spectra on which they depend.

Schmittfull et al. take the reconstruction's signal to be the realized C^phiphi. But its response
and N1 follow the realized CMB spectra and lenses too, as the linear corrections say, and so does
an N0 that is not realization-dependent. Simulations of a low-noise sky need all these terms.
"""

import numpy as np

from cmblenslike.theory.cmb_covariance import (
    COARSE_BANDS,
    Windows,
    e_mode_variance_covariance,
    lens_coupling_with,
    lens_modes,
)
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.lensed import lensed_spectra_derivative
from cmblenslike.theory.spectra import Array, Spectra, binned_overlap
from cmblenslike.theory.stack import Stack
from cmblenslike.theory.terms import Term, Terms


def higher_order_terms(
    fiducial: Fiducial,
    cmb_windows: Windows,
    lensing_windows: Array,
    *,
    corrections: Windows,
    d4: Term,
    n0_slopes: Windows,
    quick: bool = False,
) -> Terms:
    """Return the terms beyond the paper's model, for the full sky.

    - ``E8_response``: the realized lenses also set N1 and, by smoothing the CMB, the response.
    - ``D4_n1``: the realized CMB power rescales N1 as it does the signal. It is Eq. D5, given the
      shape of D4, which is exact for its sum over CMB multipoles.
    - ``D4_e_modes``: the E modes that set the response are those that are lensed into B.
    - ``D2``: N0 carries the non-Gaussian covariance of the CMB spectra (Eq. D2).
    - ``lens_variance`` and ``n0_coupling``: what these add to the bandpowers' own covariance.

    Parameters
    ----------
    fiducial
        The sky's spectra.
    cmb_windows
        For each CMB spectrum, an array of shape (bandpower, l).
    lensing_windows
        The windows on raw C_L^phiphi, with the shape (bandpower, L).
    corrections
        The lensing bandpowers' `linear_corrections`, without N0's part.
    d4
        The term D4 of the same bandpowers, on the full sky.
    n0_slopes
        The derivative of their N0 by the CMB spectra. Empty if that N0 is realization-dependent.
    quick
        As for `lensed_spectra_derivative`.
    """
    lensed = fiducial.lensed
    following = {name: rows for name, rows in corrections.items() if name != "pp"}
    n0_slopes = {name: rows for name, rows in n0_slopes.items() if rows.any()}
    terms = _from_lenses(fiducial, cmb_windows, lensing_windows, corrections, n0_slopes, quick)
    if "pp" in corrections:
        n1, signal = (binned_overlap(lensed["pp"], m) for m in (corrections["pp"], lensing_windows))
        terms["D4_n1"] = {pair: matrix * n1 / signal for pair, matrix in d4.items()}

    def through_e_modes(windows: Windows) -> dict[str, Array]:
        if "bb" not in windows or not following:
            return {}
        return {"bb": np.sum([*_coupled(lensed, {"bb": windows["bb"]}, following).values()], 0).T}

    def through_n0(windows: Windows) -> dict[str, Array]:
        found = _coupled(lensed, n0_slopes, windows)
        if "bb" in n0_slopes and "bb" in windows:
            both = Stack.of({"summed.bb": n0_slopes["bb"], "bb": windows["bb"]})
            term = e_mode_variance_covariance(lensed, both.windows)
            found["bb"] += both.split(term, [("bb", "summed.bb")])["bb", "summed.bb"]
        return found

    terms["D4_e_modes"] = _with_lensing(through_e_modes(cmb_windows))
    if n0_slopes:
        for pair, matrix in _with_lensing(through_n0(cmb_windows)).items():
            terms["D2"][pair] += matrix
        mixed = [part + part.T for part in through_e_modes(n0_slopes).values()]
        own = np.sum([*through_n0(n0_slopes).values(), *mixed], axis=0)
        terms["n0_coupling"] = {("pp", "pp"): own}
    return terms


def _from_lenses(
    fiducial: Fiducial,
    cmb: Windows,
    lensing: Array,
    corrections: Windows,
    n0_slopes: Windows,
    quick: bool,
) -> Terms:
    """Return what the cosmic variance of the lenses adds beyond E8.

    Each mode of that variance moves the CMB bandpowers (``seen``), and the lensing ones both
    through their windows (``direct``) and through the response, N1 and N0 (``shifts``). A
    covariance is a sum over modes of the product of two such moves.
    """
    if not (corrections or n0_slopes):
        return {}
    modes = lens_modes(fiducial.unlensed["pp"], coarseness=COARSE_BANDS)
    groups = (cmb, corrections, n0_slopes)
    used = [(name, rows) for group in groups for name, rows in group.items() if name != "pp"]
    changes = {"pp": modes}
    if used:
        lmax, names = max(m.shape[1] for _, m in used) - 1, {name for name, _ in used}
        changes |= lensed_spectra_derivative(
            fiducial.unlensed, modes, lmax, spectra=names, quick=quick
        )
    sources = {"E8_response": corrections, "D2": n0_slopes}
    shifts = {label: _applied(rows, changes) for label, rows in sources.items() if rows}
    seen = {name: binned_overlap(changes[name], rows) for name, rows in cmb.items()}
    terms = {
        label: _with_lensing({name: rows @ shift.T for name, rows in seen.items()})
        for label, shift in shifts.items()
    }
    direct, shift = binned_overlap(modes, lensing), np.sum(list(shifts.values()), axis=0)
    own = direct @ shift.T + shift @ direct.T + shift @ shift.T
    return terms | {"lens_variance": {("pp", "pp"): own}}


def _applied(windows: Windows, spectra: Spectra) -> Array:
    """Sum each window on its spectrum, or on each row of changes in it, as far as both reach."""
    parts = [binned_overlap(spectra[name], rows) for name, rows in windows.items()]
    return np.asarray(np.sum(parts, axis=0))


def _with_lensing(matrices: dict[str, Array]) -> Term:
    return {(name, "pp"): matrix for name, matrix in matrices.items()}


def _coupled(lensed: Spectra, summed: Windows, other: Windows) -> dict[str, Array]:
    """Return the ``lens_coupling`` of each of ``other`` with the sum over spectra of ``summed``."""
    lmax = max(rows.shape[1] for group in (summed, other) for rows in group.values()) - 1
    covariances = lens_coupling_with(lensed, summed, lmax)
    return {name: binned_overlap(covariances[name], rows) for name, rows in other.items()}
