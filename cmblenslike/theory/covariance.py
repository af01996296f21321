"""The joint covariance of CMB and lensing bandpowers, as named terms.

Equation numbers are those of Schmittfull et al. Windows act on raw C_l, one row a bandpower.
"""

from dataclasses import dataclass

import numpy as np

from cmblenslike.theory.cmb_covariance import Windows, lens_induced_covariance
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.cross_only import SplitNoise
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.lensed import Order
from cmblenslike.theory.lensing_block import LensingMeasurement
from cmblenslike.theory.pairs import Measurements, terms_between
from cmblenslike.theory.realized_power import RealizedPower
from cmblenslike.theory.spectra import Array, up_to
from cmblenslike.theory.terms import Terms, scaled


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
    return scaled(lens_induced_covariance(fiducial, windows, order=order), 1 / sky_fraction)


def reconstruction_terms(
    estimator: QuadraticEstimator,
    windows: Array,
    *,
    potential: Array,
    bias: Array,
    n1: Array | None = None,
    realization_dependent: bool = True,
    sky_fraction: float = 1.0,
    split_noise: SplitNoise | None = None,
) -> Terms:
    """Return the covariance of the lensing bandpowers.

    - ``gaussian`` is Eq. 29: a variance of 2 (C_L^phiphi + N0_L + N1_L)^2 / (2L+1) at each L.
      A cross-only N0 lacks the instrument's noise, so that is added to it here.
    - ``split_noise`` is the further scatter of a cross-only power, from the terms it leaves out.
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
    split_noise
        That of a cross-only estimator, if it is not the one that its noise spectra imply.

    Returns
    -------
    terms :
        Each holds one matrix, of shape (bandpower, bandpower), under ``("pp", "pp")``.
    """
    lmax = windows.shape[1] - 1
    potential = up_to(potential, lmax, "pp")
    split_noise = split_noise or SplitNoise.of(estimator, lmax)
    total = potential + up_to(bias, lmax, "N0 + N1") + split_noise.power
    squares = {"gaussian": total**2}
    if estimator.is_cross_only:
        squares["split_noise"] = split_noise.variance
    modes = 2 * np.arange(lmax + 1) + 1
    parts = {name: (windows * 2 * square / modes) @ windows.T for name, square in squares.items()}
    signal = potential if n1 is None else potential + n1[: lmax + 1]
    following = RealizedPower.in_response(estimator, windows, signal)
    if not realization_dependent:
        noise = RealizedPower.in_n0(estimator, windows)
        parts["n0_variance"] = noise.variance()
        following += noise
    parts["response_variance"] = following.variance() - parts.get("n0_variance", 0)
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
    """Return the covariance between one experiment's CMB and lensing bandpowers.

    For temperature and optimal weights, with C_l^obs the spectrum with its noise, the terms of
    cov(C_l, C_L^phiphi) are

        E8           2/(2L+1) (C_L^phiphi)^2 dC_l/dC_L^phiphi
        noise_cross  2/(2l+1) (C_l^obs)^2 dN0_L/dC_l                  (Eq. 36)
        D4           2 (C_L^phiphi / A_L) noise_cross
        ISW          2/(2L+1) (C_L^Tphi)^2 at l = L                   (Eq. F3)

    E8 arises because a sky with more lensing power also has smoother peaks, and D4 because one
    with more CMB power responds more to its lenses. If the estimator works across splits, the
    CMB bandpowers are taken to be their mean cross-spectra.
    `pairs.terms_between` is the same for any number of experiments.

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
    lensing = LensingMeasurement(lensing_windows, estimator, corrections, realization_dependent)

    def scale(first: str, second: str) -> float:
        return 1 / sky.lensing if first == second else sky.cross_scale

    return terms_between(fiducial, {"": Measurements(cmb_windows, lensing)}, scale, order=order)
