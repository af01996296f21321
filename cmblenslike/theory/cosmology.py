"""Fiducial spectra from CAMB."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.integrate import simpson
from scipy.special import spherical_jn

from cmblenslike.theory.spectra import Array, Spectra, up_to

LENSING_MARGIN = 1000
"""How far unlensed spectra must reach past the last lensed multipole that is used."""
ZETA_LMAX = 1000
"""The last multipole of the curvature spectrum, and so of a tau_NL block."""


@dataclass(frozen=True, eq=False)
class Fiducial:
    """The spectra of one cosmology, as raw C_l from l = 0, with T, E and B in uK."""

    lensed: Spectra
    """``tt``, ``te``, ``ee``, ``bb`` and ``pp``."""
    unlensed: Spectra
    """The same, and ``tp`` and ``ep``."""
    gradient: Spectra
    """The spectra that give the lensing response to all orders (arXiv:1101.2234)."""
    zeta: Array
    """C_L of the primordial curvature perturbation at recombination."""
    origin: Mapping[str, Any]
    """CAMB's version and the parameters that it was given."""

    @property
    def lmax(self) -> int:
        """The last multipole of every spectrum but ``zeta``."""
        return len(self.lensed["tt"]) - 1

    def up_to(self, lmax: int) -> Self:
        """Return the spectra cut at ``lmax``."""

        def cut(spectra: Spectra) -> Spectra:
            return {name: up_to(spectrum, lmax, name) for name, spectrum in spectra.items()}

        return replace(
            self, lensed=cut(self.lensed), unlensed=cut(self.unlensed), gradient=cut(self.gradient)
        )


def compute_fiducial(parameters: Mapping[str, Any], lmax: int) -> Fiducial:
    """Compute the spectra of a cosmology with CAMB.

    Parameters
    ----------
    parameters
        Arguments of ``camb.set_params``. ``lens_potential_accuracy`` is 4 unless it is among them.
    lmax
        The last multipole of every spectrum but ``zeta``, which ends at L = 1000. Lensing
        calculations need it 1000 past the last multipole that they return.
    """
    import camb

    arguments = {"lens_potential_accuracy": 4, **parameters, "lmax": lmax}
    results = camb.get_results(camb.set_params(**arguments))
    options = {"lmax": lmax, "CMB_unit": "muK", "raw_cl": True}
    order = ("tt", "ee", "bb", "te")

    def named(names: tuple[str, ...], columns: Array) -> dict[str, Array]:
        return dict(zip(names, np.ascontiguousarray(columns.T), strict=True))

    potential = named(("pp", "tp", "ep"), results.get_lens_potential_cls(**options))
    distance = results.tau0 - results.tau_maxvis
    return Fiducial(
        lensed=named(order, results.get_lensed_scalar_cls(**options)) | {"pp": potential["pp"]},
        unlensed=named(order, results.get_unlensed_scalar_cls(**options)) | potential,
        # Column 3 of the gradient spectra is not TE, which comes after it.
        gradient=named(order, results.get_lensed_gradient_cls(**options)[:, [0, 1, 2, 4]]),
        zeta=curvature_spectrum(results.Params.scalar_power, distance, ZETA_LMAX),
        origin={"camb": camb.__version__, "parameters": arguments},
    )


def curvature_spectrum(
    primordial_power: Callable[[Array], Array], distance: float, lmax: int
) -> Array:
    """Return the angular spectrum of the primordial curvature perturbation on a sphere.

        C_L^zeta* = 4 pi int dlnk P(k) j_L(k distance)^2

    This is the unit of the modulation's power in Marzouk et al. (below Eq. 2.2).

    Parameters
    ----------
    primordial_power
        Takes k in 1/Mpc to the dimensionless P(k), which must be smooth on the scale of j_L's
        oscillations.
    distance
        The comoving distance to recombination, in Mpc.
    lmax
        The last multipole.

    Returns
    -------
    spectrum :
        Raw C_L for L = 0..lmax. The monopole is zero.
    """
    spectrum = np.zeros(lmax + 1)
    # L(L+1) C_L is nearly flat, so it is integrated at a few L and interpolated.
    exact = np.unique(np.geomspace(1, lmax, 48).round().astype(int))
    scaled = np.empty(len(exact))
    for index, ell in enumerate(exact):
        # With x = k distance, j_L(x) is negligible until a few L^(1/3) below x = L.
        end = 4.0 * ell + 400
        x = np.arange(max(ell - 8 * np.cbrt(ell), 0) + 1e-3, end, 0.1)
        near = simpson(primordial_power(x / distance) * spherical_jn(ell, x) ** 2 / x, x=x)
        # Far out, j_L^2 is replaced by its mean over an oscillation.
        x = np.geomspace(x[-1], 300 * end, 400)
        mean_square = 1 / (2 * x * np.sqrt(x**2 - (ell + 0.5) ** 2))
        far = np.trapezoid(primordial_power(x / distance) * mean_square, np.log(x))
        scaled[index] = 4 * np.pi * (near + far) * ell * (ell + 1)
    ells = np.arange(1, lmax + 1)
    smooth = np.exp(np.interp(np.log(ells), np.log(exact), np.log(scaled)))
    spectrum[1:] = smooth / (ells * (ells + 1))
    return spectrum
