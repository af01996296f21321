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

from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import product
from typing import Literal, TypeAlias

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import ive

from cmblenslike.theory.cosmology import LENSING_MARGIN, Fiducial
from cmblenslike.theory.small_angles import SMALL_ANGLE, SmallAngles
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import (
    CMB_SPECTRA,
    HELICITY,
    Array,
    Matrices,
    Spectra,
    padded,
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
_BESSEL_ORDERS = np.arange(-2, 3)  # The k that are kept in the sum over I_k.


def lensed_spectra(unlensed: Spectra, lmax: int, *, quick: bool = False) -> dict[str, Array]:
    """Return the lensed spectra of a sky with no more power than ``unlensed``.

    Parameters
    ----------
    unlensed
        Raw ``tt``, ``te``, ``ee``, ``bb`` and ``pp`` from l = 0, taken to be zero past their end.
    lmax
        The last lensed multipole.
    quick
        Whether to change the correlation functions only at `small_angles`, as CAMB does. All the
        spectra must then have one length, and reach ``lmax``.

    Returns
    -------
    lensed :
        ``tt``, ``te``, ``ee`` and ``bb`` for l = 0..lmax.
    """
    lensing = _Lensing(unlensed, lmax, quick)
    sums = {s: lensing.of(s, _combined(unlensed, parts)) for s, parts in _CORRELATIONS.items()}
    return _by_spectrum(sums, CMB_SPECTRA)


def gradient_spectra(unlensed: Spectra, lmax: int, *, quick: bool = False) -> Matrices:
    """Return the spectra that give the response to a lens, with all other lenses in place.

    Element (i, j) is the cross-spectrum of the lensed field i with the lensed gradient of field j,
    over the gradient's factor in l (Lewis, Challinor and Hanson, arXiv:1101.2234). On the sphere a
    gradient is a field of one less spin, and is lensed as one. The matrix is not symmetric, and
    also pairs B with T and E: see `sources.Change`.

    The arguments are as for `lensed_spectra`. The result has the shape (lmax + 1, 3, 3).
    """
    lensing, last = _Lensing(unlensed, lmax, quick), len(unlensed["tt"]) - 1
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


def windows_before_lensing(unlensed: Spectra, windows: Array, name: str) -> dict[str, Array]:
    """Return the windows on ``unlensed`` that give what these give on its lensed spectra.

    At a fixed ``pp`` lensing is linear, and this is the transpose of the quick `lensed_spectra`.

    Parameters
    ----------
    unlensed
        As for that function.
    windows
        On the lensed spectrum ``name``, with the shape (bandpower, l).

    Returns
    -------
    windows :
        For each spectrum that lensing turns into that one, and as long as ``unlensed``.
    """
    lensing = _Lensing(unlensed, len(unlensed["tt"]) - 1, quick=True)
    before: dict[str, Array] = {}
    for spins, share in _shares(name).items():
        rows = lensing.transposed(spins, windows) * share
        for source, sign in _CORRELATIONS[spins].items():
            before[source] = before.get(source, 0) + sign * rows
    return before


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
    quadrature, deflections, slopes = _linearized(unlensed, changes, lmax, order, spectra, quick)
    functions = np.array([sum(map(np.multiply, deflections, each)) for each in slopes.values()])
    sums = dict(zip(slopes, quadrature.to_multipoles(list(slopes), functions, lmax), strict=True))
    return _by_spectrum(sums, spectra)


def bandpower_derivative(
    unlensed: Spectra,
    changes: Array,
    windows: Mapping[str, Array],
    *,
    order: Order = "all",
    quick: bool = False,
) -> dict[str, Array]:
    """Return `lensed_spectra_derivative` of bandpowers, with the shape (bandpower, change).

    The ``windows`` of each spectrum, all of one length, are taken to angles in place of taking each
    change to multipoles. That is faster for many changes.
    """
    lmax = next(iter(windows.values())).shape[1] - 1
    quadrature, deflections, slopes = _linearized(unlensed, changes, lmax, order, windows, quick)
    weights, found = quadrature.weights * quadrature.taper, {}
    for name, rows in windows.items():
        shares = _shares(name)
        per_mode = rows * 4 * np.pi / (2 * np.arange(lmax + 1) + 1)
        functions = quadrature.to_angles(
            list(shares), np.multiply.outer([*shares.values()], per_mode)
        )
        kernels = np.einsum(
            "sbt,sdt->dbt", functions, np.array([slopes[s] for s in shares]) * weights
        )
        found[name] = kernels[0].sum(axis=1, keepdims=True) @ deflections[0].T
        found[name] += kernels[1] @ deflections[1].T + kernels[2] @ deflections[2].T
    return found


def _linearized(
    unlensed: Spectra, changes: Array, lmax: int, order: Order, names: Collection[str], quick: bool
) -> tuple[Quadrature, tuple[Array, Array, Array], dict[Spins, list[Array]]]:
    """Return the angles, each change's deflections, and each correlation function's slopes."""
    available = len(unlensed["tt"]) - 1
    unlensed_lmax = max(lmax + LENSING_MARGIN, min(available, _DAMPED_BY))
    degree = unlensed_lmax + lmax + changes.shape[1]
    quadrature = Quadrature(degree, largest_angle=SMALL_ANGLE if quick else None)
    slopes_of: Callable[[Spins, Array], list[Array]] = partial(_first_order_slopes, quadrature)
    if order == "all":
        deflection = _deflection_correlations(quadrature, unlensed["pp"][None])
        slopes_of = _Smoothing(quadrature, np.arange(unlensed_lmax + 1.0), deflection).slopes
    slopes = {}
    for spins, parts in _CORRELATIONS.items():
        if parts.keys() & names:
            power = up_to(
                _combined(unlensed, parts), unlensed_lmax, f"unlensed {next(iter(parts))}"
            )
            slopes[spins] = slopes_of(spins, power)
    return quadrature, _deflection_correlations(quadrature, changes), slopes


def _combined(spectra: Spectra, parts: Mapping[str, int]) -> Array:
    """Return the signed sum of spectra whose transform is one correlation function."""
    return np.asarray(np.sum([sign * spectra[name] for name, sign in parts.items()], axis=0))


def _by_spectrum(sums: Mapping[Spins, Array], names: Collection[str]) -> dict[str, Array]:
    """Undo ``_combined``."""
    return {n: np.sum([f * sums[s] for s, f in _shares(n).items()], axis=0) for n in names}


def _shares(name: str) -> dict[Spins, float]:
    """Return a spectrum's share of each transform: EE and BB are half a sum and a difference."""
    signs = {spins: parts[name] for spins, parts in _CORRELATIONS.items() if name in parts}
    return {spins: sign / len(signs) for spins, sign in signs.items()}


class _Lensing:
    """Lenses the cross-spectrum of two fields of any spins."""

    def __init__(self, unlensed: Spectra, lmax: int, quick: bool) -> None:
        self._lmax, potential = lmax, unlensed["pp"][None]
        self._angles: Quadrature | SmallAngles
        if quick:
            self._angles = SmallAngles.suited_to(unlensed["ee"])
            ell, potential = self._angles.ells, self._angles.sampled(potential)
            deflection = _deflection_correlations(self._angles, potential, ell)
        else:
            self._angles = Quadrature(len(unlensed["tt"]) + lmax + len(unlensed["pp"]))
            ell = np.arange(float(len(unlensed["tt"])))
            deflection = _deflection_correlations(self._angles, potential)
        self._smoothing = _Smoothing(self._angles, ell, deflection)

    def of(self, spins: Spins, power: Array) -> Array:
        angles, end = self._angles, self._lmax + 1
        if isinstance(angles, Quadrature):
            change = angles.to_multipoles([spins], self._smoothing.change(spins, power), end - 1)[0]
        else:
            function = self._smoothing.change(spins, angles.sampled(power))
            change = angles.interpolated(angles.to_multipoles([spins], function[None])[0, 0])
        return np.asarray(padded(power[:end], self._lmax) + change[:end])

    def transposed(self, spins: Spins, windows: Array) -> Array:
        """Apply the transpose of a quick `of` to each row."""
        angles, windows = self._angles, padded(windows, self._lmax)
        assert isinstance(angles, SmallAngles)
        functions = np.vstack([self._smoothing.change(spins, e) for e in np.eye(len(angles.ells))])
        changes = angles.to_multipoles([spins], functions[None])[0]
        return windows + angles.interpolated(angles.sampled(windows) @ changes.T)


class _Smoothing:
    """The sum over l and k of C_l exp(-x sigma^2) I_k(x C_gl,2) d^l_{s+k,s'-k}, for x = l(l+1)/2.

    Expanding the smooth factor in Chebyshev polynomials of x separates l from the angle, so that
    each polynomial costs one sum over the multipoles ``ell``.
    """

    def __init__(
        self, angles: Quadrature | SmallAngles, ell: Array, deflection: tuple[Array, Array, Array]
    ) -> None:
        variance, isotropic, anisotropic = deflection
        sigma_squared, x = variance - isotropic, ell * (ell + 1) / 2
        # The polynomials that follow exp(-x sigma^2) to about 1e-6 over the whole range of x.
        count = int(5 + 2.8 * np.sqrt(x[-1] * np.abs(sigma_squared).max()))
        nodes = chebyshev.chebpts1(count)
        # Row i is the polynomial that is one at node i and zero at the others, at each l.
        self._cardinal = np.linalg.solve(
            chebyshev.chebvander(nodes, count - 1).T,
            chebyshev.chebvander(2 * x / x[-1] - 1, count - 1).T,
        )
        x_nodes = (nodes[:, None] + 1) * x[-1] / 2
        argument = x_nodes * anisotropic
        scaled = ive(np.arange(_BESSEL_ORDERS[-1] + 2)[:, None, None], argument)
        # exp(-x sigma^2) I_k, with the shape (k from zero, node in x, angle).
        self._factors = scaled * np.exp(np.abs(argument) - x_nodes * sigma_squared)
        self._angles, self._x = angles, x

    def change(self, spins: Spins, power: Array) -> Array:
        """Return the lensed correlation function less the unlensed one, as one row."""
        factors = self._factors[abs(_BESSEL_ORDERS)] - (_BESSEL_ORDERS == 0)[:, None, None]
        return np.asarray(np.einsum("knt,knt->t", self._sums(spins, power), factors)[None])

    def slopes(self, spins: Spins, power: Array) -> list[Array]:
        """Differentiate the lensed correlation function by the variance, C_gl and C_gl,2."""
        sums, factors = self._sums(spins, self._x * power), self._factors
        by_sigma = -np.sum(sums * factors[abs(_BESSEL_ORDERS)], axis=(0, 1))
        bessel_slope = (factors[abs(_BESSEL_ORDERS - 1)] + factors[abs(_BESSEL_ORDERS + 1)]) / 2
        return [by_sigma, -by_sigma, np.sum(sums * bessel_slope, axis=(0, 1))]

    def _sums(self, spins: Spins, power: Array) -> Array:
        """Return the sums over l, with the shape (k, node in x, angle)."""
        shifted = [(spins[0] + int(k), spins[1] - int(k)) for k in _BESSEL_ORDERS]
        return self._angles.to_angles(shifted, np.stack([self._cardinal * power] * len(shifted)))


def _deflection_correlations(
    angles: Quadrature | SmallAngles, power: Array, ell: Array | None = None
) -> tuple[Array, Array, Array]:
    """Return the deflection's variance, C_gl and C_gl,2 for each row of C_L^phiphi."""
    ell = np.arange(float(power.shape[1])) if ell is None else ell
    deflection = ell * (ell + 1) * power
    isotropic, anisotropic = angles.to_angles([(1, 1), (1, -1)], np.stack([deflection] * 2))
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
