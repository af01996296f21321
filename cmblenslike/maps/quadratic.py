"""Quadratic estimates of any source from filtered harmonics.

The unnormalized estimate from maps a and b is (Marzouk et al. Eqs. 2.12 and 2.20)

    g_LM = (1/2) Xbar_a^dagger (dC / da_LM^*) Xbar_b,

whose mean is R_L a_LM, with R_L from `cmblenslike.theory.response.response`. In pixels it
is the Stokes maps of Xbar_a times the change that the source makes in those of C Xbar_b, averaged
over both orders. These real-space legs cost more than all else, so they are made once a map.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from cmblenslike.maps.grids import Grid, Harmonics, Maps
from cmblenslike.maps.harmonics import mix, multiply, truncate
from cmblenslike.maps.rings import in_order
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.sources import LENSING, Change, Profile, Source
from cmblenslike.theory.spectra import Matrices, padded

_ROWS_OF_SPIN = {0: slice(0, 1), 2: slice(1, 3)}
_PIXELS_IN_CACHE = 2**15

_Product: TypeAlias = tuple[Maps, Maps]


@dataclass(frozen=True, eq=False)
class Legs:
    """The real-space legs of one filtered map. Only the engine that made them can pair them."""

    engine: "QuadraticEngine"
    stokes: dict[tuple[int, Profile | None], Maps]
    """Xbar by spin (T for 0, Q and U for 2), and by the profile that it is convolved with."""
    changes: dict[Change, dict[int, Maps]]
    """By part of the weights and spin, the change in C Xbar: (component, Stokes, pixel)."""


class QuadraticEngine:
    """Makes several estimates at once from the same filtered maps, on one shared grid.

    Filter the harmonics, make their `legs`, and pair those with `estimate`. Work is in single
    precision, good to 1e-4 or better.

    Parameters
    ----------
    estimators
        By any names. They may differ in source and in fields, but must filter alike the fields that
        they have in common: TT and PP can share an engine with a separately filtered
        minimum-variance estimator, while a jointly filtered one needs its own.
    lmax
        The highest multipole that each reconstructs, by the same names.
    threads
        How many to use.
    """

    def __init__(
        self, estimators: Mapping[str, QuadraticEstimator], lmax: Mapping[str, int], *, threads: int
    ) -> None:
        self.estimators = dict(estimators)
        self.lmax = {name: lmax[name] for name in estimators}
        self.threads = threads
        self.filters = _common_filters(self.estimators)
        """For each split, the isotropic filter of all the estimators: (cmb_lmax + 1, 3, 3)."""
        self.cmb_lmax = len(self.filters[0]) - 1
        self.grid = Grid.gauss_legendre(degree=2 * self.cmb_lmax + max(self.lmax.values()))
        self._kept = _kept(self.filters)
        self._parts = {name: self._cut_weighting(name) for name in estimators}
        self._spins = {p: _spins_in(p.spectra) for parts in self._parts.values() for p in parts}
        self._stokes_spins = sorted(set().union(*self._spins.values()))

    def legs(self, filtered: Harmonics) -> Legs:
        """Synthesize the real-space legs of one map.

        Parameters
        ----------
        filtered
            The inverse-variance filtered harmonics Xbar in 1 / uK, such as
            ``mix(engine.filters[0], sky)`` for a sky without its beam. The rows are T, or T, E and
            B, to `cmb_lmax` or further. Fields and multipoles that the estimators leave out are
            ignored.
        """
        rows = 3 if 2 in self._stokes_spins else 1
        if filtered.ndim != 2 or len(filtered) not in (rows, 3):
            raise ValueError(f"harmonics of shape {filtered.shape} lack the rows {'TEB'[:rows]}")
        single = truncate(filtered[:rows], self.cmb_lmax).astype(np.complex64, copy=False)
        kept = multiply(single, self._kept.T[:rows])
        stokes, changes = {}, {}
        for part, spins in self._spins.items():
            seen, profile = kept, part.source.profile
            if profile:
                seen = multiply(kept, padded(profile.values[: self.cmb_lmax + 1], self.cmb_lmax))
            for s in spins:
                if (s, profile) not in stokes:
                    stokes[s, profile] = self._synthesize(seen[_ROWS_OF_SPIN[s]], s)
            wiener = mix(part.spectra, seen)
            changes[part] = {
                s: self._change(part.source, s, wiener[_ROWS_OF_SPIN[s]]) for s in spins
            }
        return Legs(self, stokes, changes)

    def estimate(self, first: Legs, second: Legs) -> dict[str, Harmonics]:
        """Return each estimator's unnormalized g_LM (Marzouk et al. Eqs. 2.12 and 2.20).

        Parameters
        ----------
        first, second
            The `legs` of two maps, in either order, or those of one map twice.

        Returns
        -------
        dict
            Harmonics to each estimator's `lmax`, by its name. A source with spin has two rows,
            gradient and curl; one without has a single row. The mean field is still in them.
            Multiplied by `cmblenslike.theory.response.normalization`, the first row estimates the
            source.
        """
        return self.mean_estimate([(first, second)])

    def mean_estimate(self, pairs: Sequence[tuple[Legs, Legs]]) -> dict[str, Harmonics]:
        """Return the mean of `estimate` over ``pairs``, for the cost of one analysis."""
        if not pairs or any(legs.engine is not self for pair in pairs for legs in pair):
            raise ValueError("an estimate needs at least one pair of legs, all from this engine")
        orders = list(pairs)
        if any(first is not second for first, second in pairs):
            orders += [(second, first) for first, second in pairs]
        estimates = {}
        for name, (own, *others) in self._parts.items():
            estimates[name] = self._estimate(own, self.lmax[name], orders)
            for part in others:
                estimates[name][0] += self._estimate(part, self.lmax[name], orders)[0]
        return estimates

    def _estimate(self, part: Change, lmax: int, orders: list[tuple[Legs, Legs]]) -> Harmonics:
        source = part.source
        products = [
            (first.stokes[spin, source.profile], second.changes[part][spin])
            for first, second in orders
            for spin in self._spins[part]
        ]
        total = _sum_of_products(products, self.threads)
        # Transforms need lmax >= spin.
        reach = max(lmax, source.spin)
        harmonics = self.grid.analyze(total, spin=source.spin, lmax=reach, threads=self.threads)
        weight = part.scale * source.field_weight(np.arange(lmax + 1.0))
        return multiply(truncate(harmonics, lmax), weight / len(orders))

    def _cut_weighting(self, name: str) -> list[Change]:
        estimator = self.estimators[name]
        kept = _kept(estimator.filters)
        both = kept[:, :, None] * kept[:, None, :]
        return [
            replace(part, spectra=_extended(part.spectra * both, self.cmb_lmax))
            for part in estimator.weighting(self.lmax[name])
        ]

    def _synthesize(self, harmonics: Harmonics, spin: int) -> Maps:
        return self.grid.synthesize(harmonics, spin=spin, threads=self.threads)

    def _spin_field(self, harmonics: Harmonics, spin: int) -> Maps:
        """Return the real and imaginary parts of -sum (E + iB) {spin}Y, for a spin of any sign."""
        if spin > 0:
            return self._synthesize(harmonics, spin)
        if spin == 0:
            return -np.concatenate([self._synthesize(row[None], 0) for row in harmonics])
        conjugate = np.array([[1], [-1]], np.float32)
        field = self._synthesize(harmonics * conjugate, -spin)
        field *= (-1) ** spin * conjugate
        return field

    def _change(self, source: Source, spin: int, wiener: Harmonics) -> Maps:
        """Return the change in the Stokes maps per unit of each component of the source.

        The components are the maps that a transform makes of field_weight(L) a_LM. With spin,
        they are the real and imaginary parts of minus the rho = +r sum that defines a Source.
        """
        if source == LENSING:
            # Its weights make a gradient, which takes half the sums over l of the general form.
            gradient = self.grid.gradient(-2 * wiener, threads=self.threads)
            return gradient.reshape(2, len(wiener), -1)
        ell = np.arange(self.cmb_lmax + 1.0)
        sign = (-1) ** source.spin
        if source.spin == 0:
            if source.phase != 1 and spin:
                wiener = np.array([-wiener[1], wiener[0]])  # i (E + iB)
            return self._synthesize(multiply(wiener, source.real_leg_weight(spin, ell)), spin)[None]
        if spin == 0:
            weighted = multiply(wiener, 2 * sign * source.leg_weight(0, ell))
            return self._synthesize(weighted, source.spin)[:, None]
        lowered = self._spin_field(multiply(wiener, -source.leg_weight(2, ell)), 2 - source.spin)
        raising = -sign * source.leg_weight(-2, ell)
        raised = self._spin_field(multiply(wiener, raising), 2 + source.spin)
        # With components x and y, Q + iU changes by (x + iy) lowered + (x - iy) raised.
        change = np.empty((2, *lowered.shape), np.float32)
        np.add(lowered, raised, out=change[0])
        np.subtract(raised[1], lowered[1], out=change[1, 0])
        np.subtract(lowered[0], raised[0], out=change[1, 1])
        return change


def _sum_of_products(products: list[_Product], threads: int) -> Maps:
    """Sum Stokes maps times changes, in pieces small enough for the total to stay in cache."""
    components, _, npix = products[0][1].shape
    total = np.zeros((components, npix), np.float32)

    def add_piece(start: int) -> None:
        piece = slice(start, start + _PIXELS_IN_CACHE)
        for stokes, change in products:
            total[:, piece] += np.einsum("sp,csp->cp", stokes[:, piece], change[..., piece])

    list(in_order(add_piece, range(0, npix, _PIXELS_IN_CACHE), threads))
    return total


def _spins_in(weights: Matrices) -> list[int]:
    spins = [spin for spin, rows in _ROWS_OF_SPIN.items() if weights[:, rows].any()]
    if not spins:
        raise ValueError("an estimator's weights are zero at every multipole that it keeps")
    return spins


def _kept(filters: Sequence[Matrices]) -> Matrices:
    """Return 1 for each multipole and field that passes a filter, and 0 for the others."""
    return np.asarray(np.any(filters, axis=(0, 3)), dtype=float)


def _extended(matrices: Matrices, lmax: int) -> Matrices:
    return np.pad(matrices, ((0, lmax + 1 - len(matrices)), (0, 0), (0, 0)))


def _common_filters(estimators: Mapping[str, QuadraticEstimator]) -> tuple[Matrices, ...]:
    """Merge the estimators' filters field by field, refusing any that disagree."""
    lmax = max(estimator.lmax for estimator in estimators.values())
    splits = {len(estimator.filters) for estimator in estimators.values()}
    if len(splits) > 1:
        raise ValueError("estimators that share an engine must use the same number of splits")
    common = np.zeros((splits.pop(), lmax + 1, 3, 3))
    for name, estimator in estimators.items():
        own = np.array([_extended(matrices, lmax) for matrices in estimator.filters])
        # E and B share their Stokes maps, so an estimator of one sees the other too.
        for field in (_ROWS_OF_SPIN[spin] for spin in _spins_in(own[0])):
            earlier, row = common[:, :, field], own[:, :, field]
            if earlier.any() and not np.allclose(earlier, row, rtol=1e-9, atol=0):
                raise ValueError(
                    f"estimator {name!r} filters {'TEB'[field]} unlike the others, "
                    "so it needs an engine of its own"
                )
            common[:, :, field] = row
    return tuple(common)
