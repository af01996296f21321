"""How a foreground depends on the frequency, and the weights that combine several channels."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from cmblenslike.theory.spectra import Array

Law: TypeAlias = Literal["cmb", "tsz", "cib", "radio", "dust"]
# The spectral index, and the temperature in K, of the Simons Observatory's likelihood MFLike.
_USUAL = {"cib": (2.2, 9.6), "dust": (1.5, 19.6), "radio": (-2.5, 0.0)}
_MOST_NOISE = 1e100  # A beam leaves nothing of such a channel, and more would overflow.


@dataclass(frozen=True)
class Emission:
    """A spectrum in frequency, in the CMB's thermodynamic units, from ``fgspectra``."""

    law: Law = "cmb"
    frequency: float = 150.0
    """Where it is one, in GHz. The tSZ effect is minus one there, if that is below its null."""
    index: float | None = None
    """beta of the modified black body or, for ``radio``, of the Rayleigh-Jeans temperature."""

    def at(self, frequency: float | None) -> float:
        """Return the factor on a map at this frequency in GHz, by default its own."""
        if self.law == "cmb":
            return 1.0
        from fgspectra import frequency as laws

        both = np.array([frequency or self.frequency, self.frequency], float)
        if self.law == "tsz":
            here, reference = laws.ThermalSZ.f(both)
            return float(here / abs(reference))
        usual, temperature = _USUAL[self.law]
        given = {"nu": both, "nu_0": both[1], "beta": usual if self.index is None else self.index}
        if self.law == "radio":
            return float(laws.PowerLaw()(**given)[0])
        return float(laws.ModifiedBlackBody()(temp=temperature, **given)[0])


def boost_factor(frequency: float) -> float:
    """Return x coth(x/2) - 1, by which the observer's speed modulates a map at this frequency."""
    from fgspectra.frequency import ThermalSZ

    return float(ThermalSZ.f(frequency)) + 3


def ilc_weights(noises: Array, foregrounds: Array, nulled: Array) -> Array:
    """Return the weights of the (constrained) internal linear combination of n channels.

    They keep the CMB, and leave the least power. With C the channels' covariance, and A the
    columns of ones and of each spectrum that is nulled, they are the first column of

        C^-1 A (A^T C^-1 A)^-1.

    Parameters
    ----------
    noises
        Each channel's beam-deconvolved noise power, as (..., n).
    foregrounds
        Their cross-spectra between the channels, as (..., n, n).
    nulled
        The factor of each component to be deprojected in each channel, as (k, n). k may be zero.

    Returns
    -------
    Array
        Shape (..., n).

    Raises
    ------
    ValueError
        If the channels cannot tell the ``nulled`` spectra from the CMB, or from each other.
    """
    count = noises.shape[-1]
    mixing = np.vstack([np.ones(count), *nulled]).T
    if np.linalg.matrix_rank(mixing, rtol=1e-6) < mixing.shape[1]:
        raise ValueError(
            f"it needs {mixing.shape[1]} frequencies or more, at which each component differs "
            "from the CMB and from the others"
        )
    covariance = foregrounds + noises.clip(1 / _MOST_NOISE, _MOST_NOISE)[..., None] * np.eye(count)
    # Wide beams make the channels differ by many orders of magnitude, so each is whitened first.
    scale = np.einsum("...ii->...i", covariance)[..., None] ** -0.5
    root = np.linalg.cholesky(scale * covariance * scale.mT + 1e-13 * np.eye(count))
    q, r = np.linalg.qr(np.linalg.solve(root, scale * mixing))
    with np.errstate(all="ignore"):
        weights = (scale * np.linalg.solve(root.mT, q @ np.linalg.inv(r).mT))[..., 0]
    if not np.allclose(weights @ mixing, np.eye(mixing.shape[1])[0], rtol=0, atol=1e-6):
        raise ValueError("at the last multipoles, the beams leave too few channels with any signal")
    return np.asarray(weights)
