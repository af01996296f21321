"""The covariance between the measurements of one or more experiments that see one sky.

Equation numbers are those of Schmittfull et al. Different experiments have independent noise.

Most terms come from the sky alone. For those, several experiments are one with more bandpowers:
their windows are stacked, so that each costly derivative is taken once. Only the terms that hold
an estimator's filters are computed for each pair.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, combinations_with_replacement, product
from typing import Self, TypeAlias

import numpy as np

from cmblenslike.theory.block_names import block_name, experiment_of, is_lensing, spectrum_of
from cmblenslike.theory.cmb_covariance import (
    Windows,
    gaussian_between,
    lens_induced_covariance,
    lens_variance_covariance,
)
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.higher_order import higher_order_terms
from cmblenslike.theory.lensed import Order, lensed_spectra_derivative
from cmblenslike.theory.n1 import shared_n1
from cmblenslike.theory.realized_power import RealizedPower
from cmblenslike.theory.response import n0_derivatives, shared_n0
from cmblenslike.theory.secondary import secondary_leaks
from cmblenslike.theory.spectra import Array, binned_overlap, padded, up_to
from cmblenslike.theory.stack import Stack, by_spectrum
from cmblenslike.theory.terms import Term, Terms, merged

_Pair: TypeAlias = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Reconstruction:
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


@dataclass(frozen=True, eq=False)
class Measurements:
    """What one experiment measures."""

    cmb: Windows = field(default_factory=dict)
    """For any of ``tt``, ``te``, ``ee`` and ``bb``, an array of shape (bandpower, l)."""
    lensing: Reconstruction | None = None
    """Its lensing bandpowers, from the same maps."""


def footprint_of(block: str) -> str:
    """Return where a block lies: ``act.cmb`` for ``act.tt``, and ``lensing`` for ``pp``."""
    return block_name(experiment_of(block), "lensing" if is_lensing(block) else "cmb")


def terms_between(
    fiducial: Fiducial,
    experiments: Mapping[str, Measurements],
    scale: Callable[[str, str], float],
    *,
    order: Order = "all",
    quick: bool = False,
    known: Collection[tuple[str, str]] = (),
) -> Terms:
    """Return the covariance between every two blocks that differ in experiment or in kind.

    - A CMB block and a lensing block have the terms of `covariance.cross_terms`. If they are of
      different experiments, the lensed spectra without noise take the place of C_l^obs.
    - Two experiments' CMB blocks have ``shared_sky``, which is Eq. 20 without noise, and the terms
      of `covariance.lensing_induced_terms`.
    - Two experiments' lensing blocks have ``shared_sky``: 2 (C_L^phiphi + N0_L + N1_L)^2 / (2L+1),
      with the `response.shared_n0` and the `n1.shared_n1`. They also share the
      ``response_variance``, ``n0_variance`` and ``secondary`` of `covariance.reconstruction_terms`
      and `secondary.secondary_covariance`.

    What the `higher_order_terms` add to a lensing block's own covariance is returned too.

    Parameters
    ----------
    fiducial
        The sky's spectra, which must reach 1000 multipoles past the CMB windows.
    experiments
        By name. The one with the name ``""`` has the bare block names ``tt`` to ``pp``.
    scale
        Takes the names of two footprints (`footprint_of`) to overlap / (f f'), by which their
        full-sky terms are multiplied. A pair for which it is zero has no terms.
    order
        The order in C^phiphi of the lensed spectra's derivative. The paper's is ``first``.
    quick
        Whether to approximate, for published bandpowers: the derivative keeps only small angles,
        and of the lens-induced terms, two CMB blocks share only ``lens_variance``. Two deep
        experiments on one sky need the exact terms to stay positive definite.
    known
        Pairs of blocks, in either order, that are left out because their covariance is known.

    Returns
    -------
    terms :
        By name and then by pair of blocks, such as ``terms["E8"]["planck.tt", "act.pp"]``. A CMB
        block comes before a lensing one, and otherwise they are in the order of ``experiments``.
    """
    cmb = {block_name(e, n): rows for e, m in experiments.items() for n, rows in m.cmb.items()}
    lensing = {
        block_name(name, "pp"): _Lensing(fiducial, measured.lensing)
        for name, measured in experiments.items()
        if measured.lensing
    }
    left_out = {frozenset(pair) for pair in known}

    def wanted(pairs: Iterable[_Pair]) -> dict[_Pair, float]:
        unknown = [pair for pair in pairs if frozenset(pair) not in left_out]
        return {pair: factor for pair in unknown if (factor := scale(*map(footprint_of, pair)))}

    apart = [(a, b) for a, b in combinations(cmb, 2) if experiment_of(a) != experiment_of(b)]
    cmb_pairs, mixed_pairs = wanted(apart), wanted(product(cmb, lensing))
    lensing_pairs = wanted(combinations(lensing, 2))
    factors = cmb_pairs | mixed_pairs | lensing_pairs | wanted((name, name) for name in lensing)
    full_sky = merged(
        _cmb_with_cmb(fiducial, cmb, cmb_pairs, order, quick),
        _cmb_with_lensing(fiducial, cmb, lensing, order, quick),
        *(_as_terms((a, b), lensing[a].with_lensing(lensing[b])) for a, b in lensing_pairs),
    )
    terms = {
        label: {pair: factors[pair] * matrix for pair, matrix in term.items() if pair in factors}
        for label, term in full_sky.items()
    }
    return {label: term for label, term in terms.items() if term}


def _cmb_with_cmb(
    fiducial: Fiducial, cmb: Windows, pairs: Collection[_Pair], order: Order, quick: bool
) -> Terms:
    """Return what the CMB blocks of different experiments share, on the full sky."""
    if not pairs:
        return {}
    shared = gaussian_between(fiducial.lensed, cmb, pairs)
    stack = Stack.of(cmb)
    if quick:
        variance = lens_variance_covariance(fiducial, stack.windows, order=order, quick=True)
        induced = {"lens_variance": variance}
    else:
        induced = lens_induced_covariance(fiducial, stack.windows, order=order)
    return {"shared_sky": shared} | {n: stack.split(term, pairs) for n, term in induced.items()}


def _cmb_with_lensing(
    fiducial: Fiducial,
    cmb: Windows,
    lensing: Mapping[str, "_Lensing"],
    order: Order,
    quick: bool,
) -> Terms:
    """Return the cross terms on the full sky, and the higher-order ones between lensing blocks."""
    if not lensing:
        return {}
    stack = Stack.of({**cmb, **{name: block.given.windows for name, block in lensing.items()}})
    cmb_windows = {name: rows for name, rows in stack.windows.items() if name != "pp"}
    terms: Terms = {}
    if cmb:
        e8, isw = _from_realized_lenses(fiducial, cmb_windows, stack.windows["pp"], order, quick)
        quadratic = [name for name, block in lensing.items() if block.given.estimator]
        terms = merged(
            {"E8": stack.split(e8, product(cmb, lensing)), "D4": {}},
            {"ISW": stack.split(isw, product(cmb, quadratic))},
            *(lensing[name].with_cmb(name, cmb) for name in quadratic),
        )
    corrected = {name for name, block in lensing.items() if block.given.corrections is not None}
    if corrected:
        sizes = [len(block.given.windows) for block in lensing.values()]
        higher = higher_order_terms(
            fiducial,
            cmb_windows,
            stack.windows["pp"],
            corrections=by_spectrum([b.given.corrections or {} for b in lensing.values()], sizes),
            d4=stack.gathered(terms.get("D4", {})),
            n0_slopes=by_spectrum([block.n0_slopes() for block in lensing.values()], sizes),
            quick=quick,
        )
        pairs = [*product(cmb, lensing), *combinations_with_replacement(lensing, 2)]
        pairs = [pair for pair in pairs if corrected.intersection(pair)]
        terms |= {label: stack.split(term, pairs) for label, term in higher.items()}
    return terms


def _from_realized_lenses(
    fiducial: Fiducial, cmb: Windows, lensing: Array, order: Order, quick: bool
) -> tuple[Term, Term]:
    """Return Eqs. E8 and F3."""
    unlensed, lmax = fiducial.unlensed, lensing.shape[1] - 1
    per_mode = lensing * 2 / (2 * np.arange(lmax + 1) + 1)
    variance = per_mode * up_to(unlensed["pp"], lmax, "pp") ** 2
    cmb_lmax = max(rows.shape[1] for rows in cmb.values()) - 1
    e8 = lensed_spectra_derivative(
        unlensed, variance, cmb_lmax, order=order, spectra=cmb, quick=quick
    )
    tp, ep = unlensed["tp"][: lmax + 1], unlensed["ep"][: lmax + 1]
    isw = {"tt": per_mode * tp * tp, "te": per_mode * tp * ep, "ee": per_mode * ep * ep}

    def binned(parts: Mapping[str, Array]) -> Term:
        return {(n, "pp"): binned_overlap(parts[n], rows) for n, rows in cmb.items() if n in parts}

    return binned(e8), binned(isw)


@dataclass(frozen=True, eq=False)
class _Lensing:
    """A reconstruction on the fiducial sky. It keeps the derivatives that several pairs need."""

    fiducial: Fiducial
    given: Reconstruction

    @property
    def estimator(self) -> QuadraticEstimator:
        assert self.given.estimator is not None
        return self.given.estimator

    @cached_property
    def _in_response(self) -> RealizedPower:
        potential = self.fiducial.unlensed["pp"]
        return RealizedPower.in_response(self.estimator, self.given.windows, potential)

    @cached_property
    def _in_n0(self) -> RealizedPower:
        return RealizedPower.in_n0(self.estimator, self.given.windows)

    @cached_property
    def _following(self) -> RealizedPower:
        """All that follows the realized CMB power, as in `covariance.reconstruction_terms`."""
        windows, n1 = self.given.windows, self.given.n1
        if n1 is None or self.given.corrections is None:
            total = self._in_response
        else:
            end = windows.shape[1]
            signal = self.fiducial.unlensed["pp"][:end] + n1[:end]
            total = RealizedPower.in_response(self.estimator, windows, signal)
        return total if self.given.realization_dependent else total + self._in_n0

    def n0_slopes(self) -> Windows:
        """Return the derivative of a fixed N0 by the CMB spectra, for the higher-order terms."""
        if self.given.realization_dependent or self.given.corrections is None:
            return {}
        return n0_derivatives(self.estimator, self.given.windows)

    def with_cmb(self, name: str, cmb: Windows) -> Terms:
        """Return Eqs. D4 and 36 between each CMB block and this block, which has that ``name``."""
        powers = {"D4": self._in_response}
        if not self.given.realization_dependent:
            powers["noise_cross"] = self._in_n0
        terms: Terms = {label: {} for label in powers}
        for label, power in powers.items():
            own, other = power.with_own_spectra(), power.with_other_spectra()
            for block, rows in cmb.items():
                cross = own if experiment_of(block) == experiment_of(name) else other
                terms[label][block, name] = binned_overlap(cross[spectrum_of(block)], rows)
        return terms

    def with_lensing(self, other: Self) -> dict[str, Array]:
        """Return what this block shares with another experiment's, by the names of the terms."""
        both = (self.given, other.given)
        lmax = max(side.windows.shape[1] for side in both) - 1
        ours, theirs = (padded(side.windows, lmax) for side in both)
        shared, parts = up_to(self.fiducial.unlensed["pp"], lmax, "pp"), {}
        if all(side.estimator for side in both):
            n0 = shared_n0(self.estimator, other.estimator, lmax)
            shared = shared + n0
            if self.given.n1 is not None and other.given.n1 is not None:
                estimators = self.estimator, other.estimator
                shared += shared_n1(estimators, (self.given.n1, other.given.n1), n0)
            parts["response_variance"] = self._following.covariance_with(other._following)
            if not any(side.realization_dependent for side in both):
                parts["n0_variance"] = self._in_n0.covariance_with(other._in_n0)
                parts["response_variance"] -= parts["n0_variance"]
            if all(side.n1 is not None and side.corrections for side in both):
                parts["secondary"] = self._leaks(n0) @ theirs.T + ours @ other._leaks(n0).T
        variance = 2 * shared**2 / (2 * np.arange(lmax + 1) + 1)
        return {"shared_sky": (ours * variance) @ theirs.T} | parts

    def _leaks(self, n0: Array) -> Array:
        assert self.given.corrections is not None
        lmax, potential = len(n0) - 1, self.fiducial.unlensed["pp"]
        windows = padded(self.given.windows, lmax)
        slopes = padded(self.given.corrections["pp"][:, : lmax + 1], lmax)
        return secondary_leaks(
            self.estimator, windows, potential=potential, n0=n0, n1_slopes=slopes
        )


def _as_terms(pair: _Pair, matrices: Mapping[str, Array]) -> Terms:
    return {label: {pair: matrix} for label, matrix in matrices.items()}
