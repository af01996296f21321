"""Analytic pieces of a data set, which forecasts and builds share."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cmblenslike.dataset.bandpowers import Bandpowers
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.cmb_covariance import Windows
from cmblenslike.theory.corrections import linear_corrections, with_fixed_n0
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.covariance import SkyCoverage, cross_terms, reconstruction_terms
from cmblenslike.theory.cross_only import SplitNoise
from cmblenslike.theory.delensing import Delensing, reciprocal
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.lensed import Order
from cmblenslike.theory.lensing_block import LensingMeasurement
from cmblenslike.theory.n1 import N1Slopes
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.secondary import secondary_covariance
from cmblenslike.theory.spectra import Array, ell_factor, padded
from cmblenslike.theory.terms import Terms


def single_precision(windows: Array) -> Array:
    """Round dense windows to single precision, which is ample and halves their size on disk."""
    return windows.astype(np.float32).astype(float)


def weighted_windows(bins: Bins, squared_power: Array) -> Array:
    """Return, for each bin, the inverse-variance weighted mean of [L(L+1)]^2 C_L / 2pi.

    ``squared_power`` is the square of the estimate's whole raw power, and zero where it has none.
    """
    modes = 2 * np.arange(bins.lmax + 1) + 1
    return bins.windows("pp", modes * reciprocal(squared_power * ell_factor("pp", bins.lmax) ** 2))


@dataclass(frozen=True, eq=False)
class LensingModel:
    """The biases and bandpower windows of a lensing estimator on the fiducial sky.

    An iterative estimator is the quadratic one on the delensed sky. Its N1 and its corrections are
    those of the residual lenses, since only they are left to be found with the fiducial response.
    """

    estimator: QuadraticEstimator
    fiducial: Fiducial
    bins: Bins
    n0: Array
    """N0 as a raw C_L^phiphi, for L = 0 to the end of the bins."""
    n1: Array
    """N1, in the same form. It is precise enough for weights and variances, not to subtract."""
    n1_slopes: N1Slopes
    split_noise: SplitNoise
    """The noise that scatters a cross-only estimator's power, though it is not in its N0."""
    windows: Array
    """In each bin, the inverse-variance weighted mean of [L(L+1)]^2 C_L / 2pi."""

    realization_dependent: bool
    """Whether the N0 that is subtracted follows the data's own CMB power."""
    delensing: Delensing | None
    """That of an iterative estimator."""
    sky: Fiducial
    """The spectra of the estimator's maps: ``fiducial``, unless it is iterative."""

    @classmethod
    def from_estimator(
        cls,
        estimator: QuadraticEstimator,
        fiducial: Fiducial,
        bins: Bins,
        *,
        realization_dependent: bool = True,
        delensing: Delensing | None = None,
    ) -> Self:
        """Compute N0, N1 and the windows.

        Within a bin, the weight of L is the inverse of its variance (Schmittfull et al. Eq. 29):
        (2L+1) over the square of [L(L+1)]^2 (C_L + N0_L + N1_L) / 2pi. For a cross-only estimator,
        that square has its `SplitNoise` too.
        """
        sky = delensing.sky(fiducial) if delensing else fiducial
        n0 = n0_bias(estimator, bins.lmax)
        slopes = N1Slopes.of(estimator, sky.lensed["pp"], bins.lmax)
        n1 = slopes.bias(sky.lensed["pp"])
        split_noise = SplitNoise.of(estimator, bins.lmax)
        total = fiducial.lensed["pp"][: bins.lmax + 1] + n0 + n1 + split_noise.power
        windows = weighted_windows(bins, np.where(n0 > 0, total**2 + split_noise.variance, 0))
        biases = n0, n1, slopes, split_noise
        return cls(
            estimator, fiducial, bins, *biases, windows, realization_dependent, delensing, sky
        )

    def block(self, values: Array | None = None, *, corrected: bool) -> Bandpowers:
        """Return bandpowers with these ``values``, by default the fiducial ones.

        If ``corrected``, their prediction has the linear corrections.
        """
        lensed = self.fiducial.lensed
        if values is None:
            values = self.windows @ lensed["pp"][: self.bins.lmax + 1]
        block = Bandpowers(bins=self.bins, values=values, windows=self.windows)
        if not corrected:
            return block
        block = replace(block, delensing=self.delensing)
        return block.with_corrections(self.corrections, block.seen(lensed, self.fiducial.unlensed))

    @cached_property
    def corrections(self) -> dict[str, Array]:
        """How the bandpowers follow the true spectra: through the response, N1 and a fixed N0."""
        exact = self._response_and_n1
        if not self.realization_dependent:
            exact = with_fixed_n0(exact, self.estimator, self.windows)
        if self.delensing:
            left = 1 - padded(self.delensing.filter, self.fiducial.lmax)[: exact["pp"].shape[1]]
            exact = exact | {"pp": exact["pp"] * left**2}
        return {name: single_precision(rows) for name, rows in exact.items()}

    @cached_property
    def _response_and_n1(self) -> dict[str, Array]:
        potential = self.sky.lensed["pp"]
        return linear_corrections(self.estimator, self.windows, potential, n1=self.n1_slopes)

    def cross_terms(self, cmb_windows: Windows, sky: SkyCoverage) -> Terms:
        """Return the `covariance.cross_terms` with any CMB bandpowers, to all orders."""
        return cross_terms(
            self.fiducial,
            self.estimator,
            cmb_windows,
            self.windows,
            sky=sky,
            realization_dependent=self.realization_dependent,
            corrections=self._response_and_n1,
        )

    def reconstruction(self, order: Order) -> LensingMeasurement:
        """Return what `terms_between` needs. At ``first`` order it has no linear corrections."""
        corrections = self._response_and_n1 if order == "all" else None
        given = self.windows, self.estimator, corrections, self.realization_dependent, self.n1
        return LensingMeasurement(*given, delensing=self.delensing)

    def own_terms(
        self,
        sky_fraction: float,
        *,
        order: Order,
        n0_scale: Array | float = 1.0,
        split_scale: Array | float = 1.0,
    ) -> Terms:
        """Return the bandpowers' own covariance, apart from what `terms_between` adds to it.

        Parameters
        ----------
        sky_fraction
            That of the reconstruction.
        order
            ``first`` is the paper's model, with no higher-order term.
        n0_scale
            The real reconstruction noise over this model's N0: one number, or one for each L. It
            enters the terms ``gaussian`` and ``secondary``.
        split_scale
            The same for the power of the ``split_noise``.
        """
        potential, n0 = self.sky.lensed["pp"], self.n0 * n0_scale
        # Lenses that are taken out of the maps still add to the scatter of the estimate.
        taken_out = (self.fiducial.lensed["pp"] - potential)[: len(n0)]
        split_noise = self.split_noise.scaled(split_scale)
        own = reconstruction_terms(
            self.estimator,
            self.windows,
            potential=potential,
            bias=n0 + self.n1 + taken_out,
            n1=self.n1 if order == "all" else None,
            realization_dependent=self.realization_dependent,
            sky_fraction=sky_fraction,
            split_noise=split_noise,
        )
        if order == "all":
            secondary = secondary_covariance(
                self.estimator,
                self.windows,
                # The residual lenses have nothing in common with the estimate.
                potential=0 * potential if self.delensing else potential,
                n0=n0,
                n1_slopes=self._response_and_n1["pp"],
                split_noise=split_noise,
            )
            own["secondary"] = {("pp", "pp"): secondary / sky_fraction}
        return own
