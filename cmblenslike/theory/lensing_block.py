"""The covariance terms that hold an estimator's filters, between its block and any other.

Equation numbers are those of Schmittfull et al.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from cmblenslike.theory.block_names import experiment_of, spectrum_of
from cmblenslike.theory.cmb_covariance import Windows
from cmblenslike.theory.delensing import Delensing, reciprocal
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.higher_order import Block, Following
from cmblenslike.theory.lenses import Lenses
from cmblenslike.theory.n1 import shared_n1
from cmblenslike.theory.realized_power import RealizedPower
from cmblenslike.theory.response import n0_derivatives, shared_n0
from cmblenslike.theory.secondary import secondary_leaks
from cmblenslike.theory.spectra import (
    Array,
    Spectra,
    binned_overlap,
    padded,
    spectrum_scale,
    to_matrices,
    up_to,
)
from cmblenslike.theory.terms import Terms

_PASSES = 3  # Of two iterative estimators' shared noise, which sets the lenses that they share.


@dataclass(frozen=True, eq=False)
class LensingMeasurement:
    """One experiment's lensing bandpowers."""

    windows: Array
    """The windows on raw C_L^phiphi, with the shape (bandpower, L)."""
    estimator: QuadraticEstimator | None = None
    """None if they are not a quadratic estimate. They then follow the realized lenses alone."""
    corrections: Windows | None = None
    """Their `linear_corrections`, without N0's part. These bring the `higher_order_terms`."""
    realization_dependent: bool = True
    """Whether the N0 that is subtracted follows the data's own power (Eq. 17)."""
    n1: Array | None = None
    """N1 as a raw C_L^phiphi, as far as the windows. Two deep reconstructions share much of it."""
    noise: Array | None = None
    """The noise power of the estimated phi, and zero where there is none. Delensing needs it."""
    delensing: Delensing | None = None
    """That of an `iterated` estimator. ``estimator`` to ``n1`` are then those of its sky."""
    own_share: Spectra | None = None
    """If its experiment's CMB spectra are of other maps: the cross-spectra, over its own power."""


@dataclass(frozen=True, eq=False, kw_only=True)
class LensingBlock(LensingMeasurement):
    """A measurement of the ``true`` lenses. It keeps what several pairs of blocks need."""

    true: Lenses
    _shared_noises: dict["LensingBlock", Array] = field(default_factory=dict)

    @cached_property
    def lenses(self) -> Lenses:
        """The estimate itself."""
        return Lenses(self.true.fiducial, self, b=1.0)

    @cached_property
    def in_maps(self) -> Lenses:
        """The lenses in the maps on which its estimator works."""
        return self.true.less(self.delensing, self)

    def left_by(self, delensing: Delensing | None) -> Lenses:
        """Return the lenses in the experiment's maps after this delensing."""
        return self.in_maps if delensing == self.delensing else self.true.less(delensing, self)

    def noise_with(self, other: Self) -> Array:
        """Return the cross-spectrum of two estimates' noise, as far as the fiducial spectra."""
        lmax = self.true.fiducial.lmax
        if other is self:
            assert self.noise is not None
            return padded(self.noise[: lmax + 1], lmax)
        if other not in self._shared_noises:
            noise = np.zeros(lmax + 1)
            for _ in range(_PASSES if self.delensing and other.delensing else 1):
                noise = self._shared_n0(other, lmax, noise)
            self._shared_noises[other] = other._shared_noises[self] = noise
        return self._shared_noises[other]

    def following(self) -> Following:
        """Return what the higher-order terms need."""
        slopes = {}
        if self.estimator and self.corrections is not None and not self.realization_dependent:
            slopes = n0_derivatives(self.estimator, self.windows)
        return Following(self.windows, self.lenses, self.in_maps, self.corrections or {}, slopes)

    def with_cmb(self, name: str, cmb: Mapping[str, Block]) -> Terms:
        """Return Eqs. D4 and 36 between each CMB block and this block, which has that ``name``."""
        powers = {"D4": self._in_response}
        if not self.realization_dependent:
            powers["noise_cross"] = self._in_n0
        terms: Terms = {label: {} for label in powers}
        # D4 follows the variance of the spectra that the two blocks' maps have in common.
        fields = dict.fromkeys(block.lenses for block in cmb.values())
        common = {lenses: self.in_maps.common_sky(lenses).lensed for lenses in fields}
        for label, power in powers.items():
            own, other = power.with_own_spectra(), self._of_cmb(power).with_other_spectra()
            if self.own_share:
                # Eq. 36 holds the two maps' cross-spectrum twice. D4 has the response for one.
                shares, times = self.own_share, 1 if label == "D4" else 2
                own = {n: rows * shares[n][: rows.shape[1]] ** times for n, rows in own.items()}
            for block_name, block in cmb.items():
                spectrum, windows = spectrum_of(block_name), block.windows
                if block.lenses is not self.in_maps:
                    share = spectrum_scale(spectrum, common[block.lenses])
                    share *= reciprocal(spectrum_scale(spectrum, self.in_maps.sky.lensed))
                    windows = windows * share[: windows.shape[1]] ** 2
                cross = own if experiment_of(block_name) == experiment_of(name) else other
                terms[label][block_name, name] = binned_overlap(cross[spectrum], windows)
        return terms

    def with_lensing(self, other: Self) -> dict[str, Array]:
        """Return what this block shares with another experiment's, by the names of the terms."""
        both = (self, other)
        lmax = max(side.windows.shape[1] for side in both) - 1
        ours, theirs = (padded(side.windows, lmax) for side in both)
        shared, parts = up_to(self.true.fiducial.unlensed["pp"], lmax, "pp"), {}
        if self.estimator and other.estimator:
            is_iterative = self.delensing or other.delensing
            n0 = (
                self.noise_with(other)[: lmax + 1] if is_iterative else self._shared_n0(other, lmax)
            )
            shared = shared + n0
            if self.n1 is not None and other.n1 is not None:
                shared += shared_n1((self._on_cmb, other._on_cmb), (self.n1, other.n1), n0)
            sky = self._common_spectra(other)
            first, second = (side._of_cmb(side._following) for side in both)
            parts["response_variance"] = first.covariance_with(second, sky=sky)
            if not any(side.realization_dependent for side in both):
                first, second = (side._of_cmb(side._in_n0) for side in both)
                parts["n0_variance"] = first.covariance_with(second)
                parts["response_variance"] -= parts["n0_variance"]
            if all(side.n1 is not None and side.corrections for side in both):
                leaks = self._leaks(other, n0), other._leaks(self, n0)
                parts["secondary"] = leaks[0] @ theirs.T + ours @ leaks[1].T
        variance = 2 * shared**2 / (2 * np.arange(lmax + 1) + 1)
        return {"shared_sky": (ours * variance) @ theirs.T} | parts

    def _shared_n0(self, other: Self, lmax: int, so_far: Array | None = None) -> Array:
        if not (self.estimator and other.estimator):
            return np.zeros(lmax + 1)
        sky = self._common_spectra(other, so_far)
        return shared_n0(self._on_cmb, other._on_cmb, lmax, sky=sky)

    def _common_spectra(self, other: Self, noise: Array | None = None) -> Spectra | None:
        """Return the cross-spectra of the two estimators' maps, unless both are lensed."""
        if self.in_maps is other.in_maps:
            return None
        return self.in_maps.common_sky(other.in_maps, noise).lensed

    @cached_property
    def _on_cmb(self) -> QuadraticEstimator:
        """The estimator without any foregrounds in its maps, which no other experiment shares."""
        assert self.estimator is not None
        cmb = to_matrices(self.in_maps.sky.lensed, self.estimator.lmax)
        is_clean = np.array_equal(cmb, self.estimator.signal)
        return self.estimator if is_clean else replace(self.estimator, signal=cmb)

    def _of_cmb(self, power: RealizedPower) -> RealizedPower:
        return replace(power, estimator=replace(power.estimator, signal=self._on_cmb.signal))

    @cached_property
    def _in_response(self) -> RealizedPower:
        assert self.estimator is not None
        potential = self.in_maps.sky.unlensed["pp"]
        return RealizedPower.in_response(self.estimator, self.windows, potential)

    @cached_property
    def _in_n0(self) -> RealizedPower:
        assert self.estimator is not None
        return RealizedPower.in_n0(self.estimator, self.windows)

    @cached_property
    def _following(self) -> RealizedPower:
        """All that follows the realized CMB power, as in `covariance.reconstruction_terms`."""
        if self.estimator is None or self.n1 is None or self.corrections is None:
            total = self._in_response
        else:
            end = self.windows.shape[1]
            signal = self.in_maps.sky.unlensed["pp"][:end] + self.n1[:end]
            total = RealizedPower.in_response(self.estimator, self.windows, signal)
        return total if self.realization_dependent else total + self._in_n0

    def _leaks(self, other: Self, n0: Array) -> Array:
        assert self.estimator is not None and self.corrections is not None
        lmax, potential = len(n0) - 1, self.in_maps.cross(other.lenses)
        windows = padded(self.windows, lmax)
        slopes = padded(self.corrections["pp"][:, : lmax + 1], lmax)
        return secondary_leaks(
            self.estimator, windows, potential=potential, n0=n0, n1_slopes=slopes
        )
