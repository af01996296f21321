"""Sources of statistical anisotropy: what a quadratic estimator reconstructs.

A source with harmonics a_LM and spin r changes the spin-s field, of harmonics X_lm, by

    delta X_s = sum over rho = +r, -r of  (sum of field_weight(L) a_LM  {rho}Y_LM)
                times  (sum of leg_weight(s sign(rho), l) X_lm  {s - rho}Y_lm),

with a single term when r = 0. Theory and maps both build on this one description.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cmblenslike.theory.spectra import Array


@dataclass(frozen=True)
class Source:
    """The weights that define a source; see the module's docstring."""

    name: str
    spin: int
    field_weight: Callable[[Array], Array]
    leg_weight: Callable[[int, Array], Array]


def _half_gradient(ell: Array) -> Array:
    return np.asarray(-np.sqrt(ell * (ell + 1)) / 2)


def _spin_lowering(spin: int, ell: Array) -> Array:
    return np.asarray(np.sqrt(np.maximum((ell + spin) * (ell - spin + 1), 0)))


LENSING = Source("lensing", 1, _half_gradient, _spin_lowering)
"""Remapping by the gradient of the potential phi (Schmittfull et al. Eq. 1)."""

MODULATION = Source("modulation", 0, np.ones_like, lambda _spin, ell: np.ones_like(ell))
"""Multiplication by 1 + f (Marzouk et al. Eq. 1.2)."""
