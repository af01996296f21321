"""Analytic pieces of a data set, which forecasts and builds share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cmblenslike.bandpowers import Bandpowers
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.cmb_covariance import Windows
from cmblenslike.theory.corrections import linear_corrections
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.covariance import SkyCoverage, cross_terms, reconstruction_terms
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.lensed import Order
from cmblenslike.theory.n1 import n1_bias
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.spectra import Array, ell_factor
from cmblenslike.theory.terms import Terms


def compact(windows: Array) -> Array:
    """Round dense windows to single precision, which is ample and halves their size on disk."""
    return windows.astype(np.float32).astype(float)


@dataclass(frozen=True, eq=False)
class LensingModel:
    """The biases and bandpower windows of a lensing estimator on the fiducial sky."""

    estimator: QuadraticEstimator
    fiducial: Fiducial
    bins: Bins
    n0: Array
    n1: Array
    windows: Array
    """In each bin, the inverse-variance weighted mean of [L(L+1)]^2 C_L / 2pi."""

    @classmethod
    def from_estimator(cls, estimator: QuadraticEstimator, fiducial: Fiducial, bins: Bins) -> Self:
        """Compute N0, N1 and the windows."""
        potential = fiducial.lensed["pp"]
        n0, n1 = n0_bias(estimator, bins.lmax), n1_bias(estimator, potential, bins.lmax)
        total = (potential[: bins.lmax + 1] + n0 + n1) * ell_factor("pp", bins.lmax)
        modes = 2 * np.arange(bins.lmax + 1) + 1
        weights = np.divide(modes, total**2, out=np.zeros(len(modes)), where=n0 > 0)
        return cls(estimator, fiducial, bins, n0, n1, bins.windows("pp", weights))

    def block(self, values: Array | None = None, *, corrected: bool) -> Bandpowers:
        """Return bandpowers with these ``values``, by default the fiducial ones."""
        lensed = self.fiducial.lensed
        if values is None:
            values = self.windows @ lensed["pp"][: self.bins.lmax + 1]
        block = Bandpowers(bins=self.bins, values=values, windows=self.windows)
        if not corrected:
            return block
        return block.with_corrections(self.corrections, lensed)

    @cached_property
    def corrections(self) -> dict[str, Array]:
        """How the bandpowers follow the true spectra."""
        exact = linear_corrections(self.estimator, self.windows, self.fiducial.lensed["pp"])
        return {name: compact(rows) for name, rows in exact.items()}

    def terms(
        self,
        cmb_windows: Windows,
        sky: SkyCoverage,
        *,
        order: Order,
        realization_dependent: bool,
        n0_scale: Array | float = 1.0,
    ) -> Terms:
        """Return the covariance of the lensing bandpowers, and theirs with any CMB bandpowers.

        At first ``order`` it is the paper's model, with no higher-order term.
        """
        own = reconstruction_terms(
            self.estimator,
            self.windows,
            potential=self.fiducial.lensed["pp"],
            bias=self.n0 * n0_scale + self.n1,
            n1=self.n1 if order == "all" else None,
            realization_dependent=realization_dependent,
            sky_fraction=sky.lensing,
        )
        return own | cross_terms(
            self.fiducial,
            self.estimator,
            cmb_windows,
            self.windows,
            sky=sky,
            order=order,
            realization_dependent=realization_dependent,
            corrections=self.corrections if order == "all" else None,
        )
