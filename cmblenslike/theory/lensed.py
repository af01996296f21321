"""How the lensed CMB spectra depend on C_L^phiphi.

Lensing changes the correlation function of spins s and s' through three functions of angle:
the variance of the deflection, its correlation C_gl, and the anisotropic part C_gl,2.
"""

from collections.abc import Collection
from typing import Literal, TypeAlias

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import ive

from cmblenslike.theory.cosmology import LENSING_MARGIN
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import CMB_SPECTRA, Array, Spectra, up_to
from cmblenslike.theory.wigner import Quadrature, Spins

Order: TypeAlias = Literal["all", "first"]

# Each correlation function: its spins, and the spectra that it sums.
_CORRELATIONS: dict[Spins, dict[str, int]] = {
    (0, 0): {"tt": 1},
    (2, 0): {"te": 1},
    (2, 2): {"ee": 1, "bb": 1},
    (2, -2): {"ee": 1, "bb": -1},
}
_DAMPED_BY = 3500  # Unlensed power beyond this cannot matter to any lower multipole.
_BESSEL_ORDERS = np.arange(-2, 3)


def lensed_spectra_derivative(
    unlensed: Spectra,
    changes: Array,
    lmax: int,
    *,
    order: Order = "all",
    spectra: Collection[str] = CMB_SPECTRA,
) -> dict[str, Array]:
    """Return the sum over L of dC_l/dC_L^phiphi ``changes[i, L]``, with shape (i, lmax + 1).

    Rows of the identity give the derivative itself. ``unlensed`` must reach 1000 multipoles past
    ``lmax``, and holds ``pp`` too. First order is Eq. 27 of Schmittfull et al.; all orders is the
    correlation-function method of Challinor and Lewis (astro-ph/0502425).
    """
    wanted = {spins: parts for spins, parts in _CORRELATIONS.items() if parts.keys() & spectra}
    available = len(unlensed["tt"]) - 1
    unlensed_lmax = max(lmax + LENSING_MARGIN, min(available, _DAMPED_BY))
    quadrature = Quadrature(unlensed_lmax + lmax + changes.shape[1])
    variance, isotropic, anisotropic = _deflection_correlations(quadrature, changes)
    fiducial = _deflection_correlations(quadrature, unlensed["pp"][None])
    functions = np.empty((len(wanted), len(changes), quadrature.size))
    for function, (spins, parts) in zip(functions, wanted.items(), strict=True):
        power = np.sum(
            [s * up_to(unlensed[n], unlensed_lmax, f"unlensed {n}") for n, s in parts.items()], 0
        )
        slopes = (
            _first_order_slopes(quadrature, spins, power)
            if order == "first"
            else _all_order_slopes(quadrature, spins, power, fiducial)
        )
        function[:] = variance * slopes[0] + isotropic * slopes[1] + anisotropic * slopes[2]
    sums = dict(zip(wanted, quadrature.to_multipoles(list(wanted), functions, lmax), strict=True))
    return {
        name: np.mean([p[name] * sums[spins] for spins, p in wanted.items() if name in p], axis=0)
        for name in spectra
    }


def _deflection_correlations(quadrature: Quadrature, power: Array) -> tuple[Array, Array, Array]:
    ell = np.arange(power.shape[1])
    deflection = ell * (ell + 1) * power
    isotropic, anisotropic = quadrature.to_angles([(1, 1), (1, -1)], np.stack([deflection] * 2))
    return deflection @ ((2 * ell + 1) / (4 * np.pi))[:, None], isotropic, anisotropic


def _first_order_slopes(quadrature: Quadrature, spins: Spins, power: Array) -> list[Array]:
    first, second = spins
    ell = np.arange(len(power), dtype=float)
    senses = [(1, 1), (-1, -1), (1, -1), (-1, 1)]
    weights = [(first**2 + second**2) / 4 - ell * (ell + 1) / 2] + [
        LENSING.leg_weight(a * first, ell) * LENSING.leg_weight(b * second, ell) / 4
        for a, b in senses
    ]
    shifted = [spins] + [(first - a, second - b) for a, b in senses]
    sums = quadrature.to_angles(shifted, power * np.array(weights))
    return [sums[0], sums[1] + sums[2], sums[3] + sums[4]]


def _all_order_slopes(
    quadrature: Quadrature, spins: Spins, power: Array, fiducial: tuple[Array, Array, Array]
) -> list[Array]:
    """Differentiate the sum over l and k of C_l exp(-x sigma^2) I_k(x C_gl,2) d^l_{s+k,s'-k}.

    Here x = l(l+1)/2. Expanding the smooth factor in Chebyshev polynomials of x separates l
    from the angle, so that each polynomial costs one sum over l.
    """
    variance, isotropic, anisotropic = fiducial
    sigma_squared = variance - isotropic
    ell = np.arange(len(power))
    x = ell * (ell + 1) / 2
    count = int(5 + 2.8 * np.sqrt(x[-1] * sigma_squared.max()))  # Good to about 1e-6.
    nodes = chebyshev.chebpts1(count)
    cardinal = np.linalg.solve(
        chebyshev.chebvander(nodes, count - 1).T,
        chebyshev.chebvander(2 * x / x[-1] - 1, count - 1).T,
    )
    shifted = [(spins[0] + int(k), spins[1] - int(k)) for k in _BESSEL_ORDERS]
    sums = quadrature.to_angles(shifted, np.stack([cardinal * x * power] * len(shifted)))
    x_nodes = (nodes[:, None] + 1) * x[-1] / 2
    argument = x_nodes * anisotropic
    bessel = ive(np.arange(_BESSEL_ORDERS[-1] + 2)[:, None, None], argument)
    sums *= np.exp(np.abs(argument) - x_nodes * sigma_squared)
    by_sigma = -np.sum(sums * bessel[abs(_BESSEL_ORDERS)], axis=(0, 1))
    bessel_slope = (bessel[abs(_BESSEL_ORDERS - 1)] + bessel[abs(_BESSEL_ORDERS + 1)]) / 2
    return [by_sigma, -by_sigma, np.sum(sums * bessel_slope, axis=(0, 1))]
