"""The lenses that each measurement sees, and what any two measurements see in common.

Lensed spectra see phi, a reconstruction sees phi + n, and delensed spectra see (1 - W) phi - W n.
Where the cosmic variance of the lenses joins two measurements, the cross-spectrum of their two
fields takes the place of C_L^phiphi. That of the residual lenses with their own estimate is
(1 - W) C - W N, which vanishes for the Wiener filter.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.delensing import Delensing, reciprocal, with_lenses
from cmblenslike.theory.spectra import Array, padded


class Estimate(Protocol):
    """An experiment's reconstruction."""

    def noise_with(self, other: Self, /) -> Array:
        """Return the cross-spectrum of its noise with another's, as long as the fiducial's."""


@dataclass(frozen=True, eq=False)
class Lenses:
    """The field a_L phi + b_L n + c_L t, for the noise n of an estimate and t of a tracer.

    There is one external tracer for all experiments, and t has unit power.
    """

    fiducial: Fiducial
    """The true sky."""
    estimate: Estimate | None = None
    delensing: Delensing | None = None
    """What leaves this field behind, if anything."""
    a: Array | float = 1.0
    b: Array | float = 0.0
    c: Array | float = 0.0

    def less(self, delensing: Delensing | None, estimate: Estimate | None = None) -> "Lenses":
        """Return what a delensing leaves of the true lenses.

        The weight that its noise has beyond that of ``estimate`` is the tracer's.
        """
        if delensing is None:
            return self
        lmax = self.fiducial.lmax
        weight, noise = padded(delensing.filter, lmax), padded(delensing.noise, lmax)
        own = noise * reciprocal(estimate.noise_with(estimate)) if estimate else 0 * noise
        tracer = np.sqrt(np.maximum(1 - own, 0) * noise)
        return Lenses(
            self.fiducial, estimate, delensing, 1 - weight, -weight * own, -weight * tracer
        )

    @cached_property
    def sky(self) -> Fiducial:
        """The sky of the maps that have these lenses: the true one, unless they are delensed."""
        return self.delensing.sky(self.fiducial) if self.delensing else self.fiducial

    def cross(self, other: Self, noise: Array | None = None) -> Array:
        """Return the raw cross-spectrum of two fields, whose estimates may share this ``noise``."""
        power = self.a * other.a * self.fiducial.unlensed["pp"] + self.c * other.c
        if self.estimate and other.estimate:
            noise = self.estimate.noise_with(other.estimate) if noise is None else noise
            power = power + self.b * other.b * noise
        return np.asarray(power)

    def common_sky(self, other: Self, noise: Array | None = None) -> Fiducial:
        """Return the sky from which those of two sets of maps follow by independent lenses."""
        if self is other:
            return self.sky
        return with_lenses(self.fiducial, self.cross(other, noise))
