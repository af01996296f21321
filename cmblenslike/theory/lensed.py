"""The lensed CMB spectra, and how they depend on C_L^phiphi.

Lensing changes the correlation function of spins s and s' through three quantities: the variance
of the deflection, its correlation C_gl(theta), and the anisotropic part C_gl,2(theta). With
sigma^2 = variance - C_gl and x = l(l+1)/2, the lensed function is taken to be

    xi(theta) = sum over l and k of
                (2l+1)/4pi C_l exp(-x sigma^2) I_k(x C_gl,2) d^l_{s+k,s'-k}(theta),

for the unlensed C_l and the modified Bessel functions I_k, with |k| <= 2. This follows Challinor
and Lewis (astro-ph/0502425). The three quantities are linear in C_L^phiphi, so a derivative by it
needs only the three slopes of xi.
"""

from collections.abc import Collection, Mapping
from itertools import product
from typing import Literal, TypeAlias

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import ive

from cmblenslike.theory.cosmology import LENSING_MARGIN, Fiducial
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import (
    CMB_SPECTRA,
    HELICITY,
    Array,
    Matrices,
    Spectra,
    to_matrices,
    up_to,
)
from cmblenslike.theory.wigner import Quadrature, Spins

Order: TypeAlias = Literal["all", "first"]
"""To all orders in C^phiphi, or to the first, as in Schmittfull et al."""

# Each correlation function: its spins, and the spectra that it sums.
_CORRELATIONS: dict[Spins, dict[str, int]] = {
    (0, 0): {"tt": 1},
    (2, 0): {"te": 1},
    (2, 2): {"ee": 1, "bb": 1},
    (2, -2): {"ee": 1, "bb": -1},
}
_DAMPED_BY = 3500  # Unlensed power beyond this cannot matter to any lower multipole.
_SMALL_ANGLE = 0.1  # Radians: several times the acoustic scale.
_BESSEL_ORDERS = np.arange(-2, 3)  # The k that are kept in the sum over I_k.


def lensed_spectra(unlensed: Spectra, lmax: int) -> dict[str, Array]:
    """Return the lensed spectra of a sky with no more power than ``unlensed``.

    Parameters
    ----------
    unlensed
        Raw ``tt``, ``te``, ``ee``, ``bb`` and ``pp`` from l = 0, taken to be zero past their end.
    lmax
        The last lensed multipole.

    Returns
    -------
    lensed :
        ``tt``, ``te``, ``ee`` and ``bb`` for l = 0..lmax.
    """
    lensing = _Lensing(unlensed, lmax)
    sums = {s: lensing.of(s, _combined(unlensed, parts)) for s, parts in _CORRELATIONS.items()}
    return _by_spectrum(sums, CMB_SPECTRA)


def gradient_spectra(unlensed: Spectra, lmax: int) -> Matrices:
    """Return the spectra that give the response to a lens, with all other lenses in place.

    Element (i, j) is the cross-spectrum of the lensed field i with the lensed gradient of field j,
    over the gradient's factor in l (Lewis, Challinor and Hanson, arXiv:1101.2234). On the sphere a
    gradient is a field of one less spin, and is lensed as one. The matrix is not symmetric, and
    also pairs B with T and E: see `sources.Change`.

    ``unlensed`` is as for `lensed_spectra`. The result has the shape (lmax + 1, 3, 3).
    """
    lensing, last = _Lensing(unlensed, lmax), len(unlensed["tt"]) - 1
    matrices, result = to_matrices(unlensed, last), np.zeros((lmax + 1, 3, 3))
    for (spin, plain), (moved, differentiated) in product(HELICITY.items(), repeat=2):
        before, after = (LENSING.leg_weight(moved, np.arange(end + 1.0)) for end in (last, lmax))
        lensed = lensing.of((moved - 1, spin), before * (matrices @ differentiated @ plain))
        power = np.divide(lensed, after, out=np.zeros(lmax + 1), where=after > 0)
        result += power[:, None, None] * np.outer(plain, differentiated)
    return result


def lensing_response(fiducial: Fiducial, lmax: int) -> Matrices:
    """Return `gradient_spectra` of the fiducial sky, whose lenses go on past its spectra.

    Those small lenses change the lensed and the gradient spectra alike, so only the difference of
    the two is computed.
    """
    unlensed = fiducial.up_to(min(fiducial.lmax, lmax + LENSING_MARGIN)).unlensed
    excess = gradient_spectra(unlensed, lmax) - to_matrices(lensed_spectra(unlensed, lmax), lmax)
    return to_matrices(fiducial.lensed, lmax) + excess


def lensed_spectra_derivative(
    unlensed: Spectra,
    changes: Array,
    lmax: int,
    *,
    order: Order = "all",
    spectra: Collection[str] = CMB_SPECTRA,
    quick: bool = False,
) -> dict[str, Array]:
    """Return how the lensed spectra respond to changes in the lenses' power.

        delta C_l[i] = sum over L of dC_l/dC_L^phiphi changes[i, L]

    Parameters
    ----------
    unlensed
        The raw unlensed spectra from l = 0, and ``pp``. They must reach 1000 multipoles past
        ``lmax``.
    changes
        Changes in raw C_L^phiphi from L = 0, with the shape (change, L). Rows of the identity give
        the derivative itself.
    lmax
        The last lensed multipole.
    order
        ``first`` is Eq. 27 of Schmittfull et al. ``all`` differentiates the correlation functions
        of the module's docstring, about the ``pp`` of ``unlensed``.
    spectra
        Which of ``tt``, ``te``, ``ee`` and ``bb`` to return.
    quick
        Whether to keep only small angles of the correlation functions. That is many times as fast,
        and smooths the result over some 30 multipoles.

    Returns
    -------
    responses :
        For each of ``spectra``, changes in raw C_l with the shape (change, lmax + 1).
    """
    wanted = {spins: parts for spins, parts in _CORRELATIONS.items() if parts.keys() & spectra}
    available = len(unlensed["tt"]) - 1
    unlensed_lmax = max(lmax + LENSING_MARGIN, min(available, _DAMPED_BY))
    degree = unlensed_lmax + lmax + changes.shape[1]
    quadrature = Quadrature(degree, largest_angle=_SMALL_ANGLE if quick else None)
    variance, isotropic, anisotropic = _deflection_correlations(quadrature, changes)
    fiducial = _deflection_correlations(quadrature, unlensed["pp"][None])
    functions = np.empty((len(wanted), len(changes), quadrature.size))
    for function, (spins, parts) in zip(functions, wanted.items(), strict=True):
        power = up_to(_combined(unlensed, parts), unlensed_lmax, f"unlensed {next(iter(parts))}")
        if order == "first":
            slopes = _first_order_slopes(quadrature, spins, power)
        else:
            slopes = _all_order_slopes(quadrature, spins, power, fiducial)
        function[:] = variance * slopes[0] + isotropic * slopes[1] + anisotropic * slopes[2]
    sums = dict(zip(wanted, quadrature.to_multipoles(list(wanted), functions, lmax), strict=True))
    return _by_spectrum(sums, spectra)


def _combined(spectra: Spectra, parts: Mapping[str, int]) -> Array:
    """Return the signed sum of spectra whose transform is one correlation function."""
    return np.asarray(np.sum([sign * spectra[name] for name, sign in parts.items()], axis=0))


def _by_spectrum(sums: Mapping[Spins, Array], names: Collection[str]) -> dict[str, Array]:
    """Undo ``_combined``: EE and BB are half the sum and half the difference of two transforms."""
    return {
        name: np.mean([p[name] * sums[s] for s, p in _CORRELATIONS.items() if name in p], axis=0)
        for name in names
    }


class _Lensing:
    """Lenses the cross-spectrum of two fields of any spins."""

    def __init__(self, unlensed: Spectra, lmax: int) -> None:
        self._lmax = lmax
        self._quadrature = Quadrature(len(unlensed["tt"]) + lmax + len(unlensed["pp"]))
        self._deflection = _deflection_correlations(self._quadrature, unlensed["pp"][None])

    def of(self, spins: Spins, power: Array) -> Array:
        sums, bessel = _damped_sums(self._quadrature, spins, power, self._deflection)
        function = np.sum(sums * bessel[abs(_BESSEL_ORDERS)], axis=(0, 1))
        return np.asarray(self._quadrature.to_multipoles([spins], function[None], self._lmax)[0])


def _deflection_correlations(quadrature: Quadrature, power: Array) -> tuple[Array, Array, Array]:
    """Return the deflection's variance, C_gl and C_gl,2 for each row of C_L^phiphi."""
    ell = np.arange(power.shape[1])
    deflection = ell * (ell + 1) * power
    isotropic, anisotropic = quadrature.to_angles([(1, 1), (1, -1)], np.stack([deflection] * 2))
    return deflection @ ((2 * ell + 1) / (4 * np.pi))[:, None], isotropic, anisotropic


def _first_order_slopes(quadrature: Quadrature, spins: Spins, power: Array) -> list[Array]:
    """Differentiate the correlation function by the variance, C_gl and C_gl,2, with no lensing."""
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
    quadrature: Quadrature, spins: Spins, power: Array, deflection: tuple[Array, Array, Array]
) -> list[Array]:
    """Differentiate the lensed correlation function by the variance, C_gl and C_gl,2."""
    ell = np.arange(len(power))
    sums, bessel = _damped_sums(quadrature, spins, ell * (ell + 1) / 2 * power, deflection)
    by_sigma = -np.sum(sums * bessel[abs(_BESSEL_ORDERS)], axis=(0, 1))
    bessel_slope = (bessel[abs(_BESSEL_ORDERS - 1)] + bessel[abs(_BESSEL_ORDERS + 1)]) / 2
    return [by_sigma, -by_sigma, np.sum(sums * bessel_slope, axis=(0, 1))]


def _damped_sums(
    quadrature: Quadrature, spins: Spins, power: Array, deflection: tuple[Array, Array, Array]
) -> tuple[Array, Array]:
    """Prepare the sum over l and k of C_l exp(-x sigma^2) I_k(x C_gl,2) d^l_{s+k,s'-k}.

    Here x = l(l+1)/2. Expanding the smooth factor in Chebyshev polynomials of x separates l
    from the angle, so that each polynomial costs one sum over l. The results are those sums, with
    the shape (k, node in x, angle), and the scaled I_0, I_1, ... that multiply them.
    """
    variance, isotropic, anisotropic = deflection
    sigma_squared = variance - isotropic
    ell = np.arange(len(power))
    x = ell * (ell + 1) / 2
    # The polynomials that follow exp(-x sigma^2) to about 1e-6 over the whole range of x.
    count = int(5 + 2.8 * np.sqrt(x[-1] * sigma_squared.max()))
    nodes = chebyshev.chebpts1(count)
    # Row i is the polynomial that is one at node i and zero at the others, at each l.
    cardinal = np.linalg.solve(
        chebyshev.chebvander(nodes, count - 1).T,
        chebyshev.chebvander(2 * x / x[-1] - 1, count - 1).T,
    )
    shifted = [(spins[0] + int(k), spins[1] - int(k)) for k in _BESSEL_ORDERS]
    sums = quadrature.to_angles(shifted, np.stack([cardinal * power] * len(shifted)))
    x_nodes = (nodes[:, None] + 1) * x[-1] / 2
    argument = x_nodes * anisotropic
    bessel = ive(np.arange(_BESSEL_ORDERS[-1] + 2)[:, None, None], argument)
    sums *= np.exp(np.abs(argument) - x_nodes * sigma_squared)
    return sums, bessel
