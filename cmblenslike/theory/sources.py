"""Sources of statistical anisotropy: what a quadratic estimator reconstructs.

A source with harmonics a_LM and spin r changes the spin-s field, of harmonics X_lm, by

    delta X_s = sum over rho = +r, -r of  (sum of field_weight(L) a_LM  {rho}Y_LM)
                times  (sum of leg_weight(s sign(rho), l) X_lm  {s - rho}Y_lm),

with a single term when r = 0. A source with a profile u_l changes a field that is then convolved
with it, so its change in the covariance of l and l' gains the factor u_l u_l'. Theory and maps both
build on this one description.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmblenslike.theory.spectra import Array, Matrices, up_to

_SOME_ELLS = np.array([2.0, 30.0, 1000.0])


@dataclass(frozen=True, eq=False)
class Profile:
    """The shape of an extended source."""

    values: Array
    """Its Legendre transform u_l from l = 0, like a beam's. Any normalization will do."""


@dataclass(frozen=True)
class Source:
    """The weights that define a source; see the module's docstring."""

    name: str
    """What messages call it."""
    spin: int
    """r: 0 for a source that multiplies the field, and 1 for one that acts on its gradient."""
    field_weight: Callable[[Array], Array]
    """Takes an array of L to the factor on a_LM."""
    leg_weight: Callable[[int, Array], NDArray[Any]]
    """Takes the spin s and an array of l to the factor on X_lm.

    It is real or, for a source of spin 0 that a mirror turns over, imaginary and odd in s.
    """
    acts_on: Callable[[Matrices], Matrices] = lambda cmb: cmb
    """The spectra of the X that it changes, given those of the CMB."""
    profile: Profile | None = None
    """What the changed field is convolved with, if anything."""

    def __post_init__(self) -> None:
        if self.phase == 1:
            return
        up, none, down = (self.leg_weight(spin, _SOME_ELLS) for spin in (2, 0, -2))
        if self.spin or up.real.any() or none.any() or (up + down).any():
            raise ValueError(
                f"{self.name}: a complex leg_weight must be imaginary and odd in s, with spin 0"
            )

    @property
    def phase(self) -> complex:
        """1, or i if `leg_weight` is imaginary."""
        return 1j if np.iscomplexobj(self.leg_weight(2, _SOME_ELLS)) else 1

    def real_leg_weight(self, spin: int, ell: Array) -> Array:
        """Return `leg_weight` over `phase`."""
        return np.asarray((self.leg_weight(spin, ell) / self.phase).real)

    def profile_to(self, lmax: int) -> Array:
        """Return u_l for l = 0..lmax, which is one for a source without a profile."""
        if self.profile is None:
            return np.ones(lmax + 1)
        return up_to(self.profile.values, lmax, f"the profile of {self.name}")


@dataclass(frozen=True, eq=False)
class Change:
    """What ``source`` does to the covariance of fields with these ``spectra``, times a ``scale``.

    The weights of an estimator are a sum of these. A scale is one number, or one for each L.
    Elements of ``spectra`` that pair B with T or E arise only for lensed gradients. They are given
    for the gradient that lowers the spin, and change sign for the one that raises it.
    """

    source: Source
    spectra: Matrices
    scale: Array | float = 1.0


def _half_gradient(ell: Array) -> Array:
    return np.asarray(-np.sqrt(ell * (ell + 1)) / 2)


def _spin_lowering(spin: int, ell: Array) -> Array:
    """Return sqrt[(l+s)(l-s+1)], the size of the factor that a gradient puts on a harmonic."""
    return np.asarray(np.sqrt(np.maximum((ell + spin) * (ell - spin + 1), 0)))


def _one(_spin: int, ell: Array) -> Array:
    return np.ones_like(ell)


def _white_temperature(cmb: Matrices) -> Matrices:
    """Return TT = 1/2, so that the changes of the two legs add up to the source itself."""
    return np.broadcast_to(np.diag([0.5, 0, 0]), cmb.shape)


LENSING = Source("lensing", 1, _half_gradient, _spin_lowering)
"""Remapping by the gradient of the potential phi (Schmittfull et al. Eq. 1)."""

MODULATION = Source("modulation", 0, np.ones_like, _one)
"""Multiplication by 1 + f (Marzouk et al. Eq. 1.2)."""

ROTATION = Source("rotation", 0, np.ones_like, lambda spin, ell: np.full(ell.shape, 1j * spin))
"""Multiplication of Q + iU by exp(2i alpha), with alpha in radians: cosmic birefringence."""

POINT_SOURCES = Source("point_sources", 0, np.ones_like, _one, _white_temperature)
"""The local power of unresolved, unpolarized sources, as a C_l in uK^2: white noise, modulated."""


def extended_sources(profile: Array) -> Source:
    """Return the local power of unpolarized sources that all have one shape, such as clusters.

    Where that power is s, on the flat sky they add

        <T(l) T(l')> = u_l u_l' s(l + l')

    to the covariance (Sailer, Schaan and Ferraro, arXiv:2007.04325).

    Parameters
    ----------
    profile
        u_l from l = 0, as far as the last multipole of any estimator that uses it. Sources at
        random places have a power spectrum in proportion to its square.
    """
    return replace(POINT_SOURCES, name="extended sources", profile=Profile(profile))
