"""The sum over pairs of CMB multipoles behind every response, N0 and cross term.

A source changes the CMB covariance by a 3 x 3 matrix f(l1, L, l2) over (T, E, B): for lensed
temperature, Eq. 8 of Schmittfull et al. For two such changes f and f', and matrices P and Q,

    K_L[P, Q] = 1/(2L+1) sum over l1, l2 of Tr[f^dagger P(l1) f' Q(l2)^T].

With the filters for P and Q it is twice the response (Eq. 10), and with the filtered maps' spectra
it gives N0 (Eq. 16).

Each f is a short sum of terms: a 3j symbol times a vector at l1 (the left leg) and a vector at l2
(the right leg). A product of two 3j symbols is an integral over angle of three d functions, one
for each of l1, l2 and L. So for each pair of terms, one from f and one from f',

1. P is contracted with the two left legs, and summed over l1 into a function of angle;
2. so is Q with the two right legs, over l2;
3. the product of the two functions is integrated against d^L.

That costs of order lmax^2 for all L, in place of lmax^3. A derivative by Q takes the same steps in
another order: it sums over l1 and L, and integrates against d^l2.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from cmblenslike.theory.sources import Change
from cmblenslike.theory.spectra import HELICITY, Array, Matrices
from cmblenslike.theory.wigner import Multiples, Quadrature, Spins
from cmblenslike.theory.window_pairs import Factor, sum_of_products

_PARITY_EVEN = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]], dtype=bool)
"""The elements of a (T, E, B) matrix that a mirror leaves as they are."""
_WINDOWS_AT_ONCE = 32  # Bounds the memory of a gradient.


@dataclass(frozen=True, eq=False)
class _Leg:
    """The part of a term that depends on one CMB multipole: a vector over (T, E, B) for each l."""

    spin: int
    vector: Array
    per_spectra: Array | None = None
    """The u in ``vector`` = C u, on the leg that carries the spectra C."""


@dataclass(frozen=True, eq=False)
class _Term:
    """One 3j symbol (l1 L l2; left.spin, -field_spin, right.spin), and its two vectors."""

    change: Change
    field_spin: int
    left: _Leg
    right: _Leg


_Pairs = list[tuple[_Term, _Term]]


def _terms(change: Change, field_spin: int) -> list[_Term]:
    """Return the terms of f for one spin of the source: two for each helicity that it changes."""
    source, spectra = change.source, change.spectra
    ell = np.arange(len(spectra), dtype=float)
    direction = -1 if field_spin < 0 else 1
    by_sense = {1: spectra, -1: np.where(_PARITY_EVEN, spectra, -spectra)}
    profile = source.profile_to(len(ell) - 1)[:, None]

    def changed(spin: int, helicity: int, sense: int) -> _Leg:
        weight = source.real_leg_weight(sense * helicity, ell)
        unit = weight[:, None] * profile * HELICITY[helicity]
        return _Leg(spin, _apply(by_sense[sense], unit), unit)

    terms = []
    for helicity, combination in HELICITY.items():
        plain = profile * combination
        on_right = changed(field_spin - helicity, helicity, direction)
        on_left = changed(field_spin + helicity, helicity, -direction)
        if on_right.vector.any():
            terms.append(_Term(change, field_spin, _Leg(helicity, plain), on_right))
            terms.append(_Term(change, field_spin, on_left, _Leg(-helicity, plain)))
    return terms


def _group(pair: tuple[_Term, _Term]) -> tuple[Spins, Change, Change]:
    """Return what sets a pair's dependence on L."""
    first, second = pair
    return (-first.field_spin, -second.field_spin), first.change, second.change


def _apply(matrices: Matrices, vectors: Array) -> Array:
    return np.asarray(np.einsum("lij,lj->li", matrices, vectors))


def _contract(legs: list[tuple[_Leg, _Leg]], matrices: Matrices) -> tuple[list[Spins], Array]:
    """Return the spins of each pair of legs, and u^T M v of their vectors at each l."""
    applied = {leg: _apply(matrices, leg.vector) for leg in {second for _, second in legs}}
    sums = [np.einsum("li,li->l", first.vector, applied[second]) for first, second in legs]
    return [(first.spin, second.spin) for first, second in legs], np.array(sums)


class Kernel:
    """K_L[P, Q] and its derivatives; see the module's docstring.

    P and Q have the shape (l, 3, 3), and are as long as the changes' spectra.

    Parameters
    ----------
    first
        The changes whose sum is f.
    second
        Those whose sum is f'.
    lmax
        The last L.
    curl
        Whether a source with spin acts through the curl of its potential instead of the gradient.
    """

    def __init__(
        self, first: Sequence[Change], second: Sequence[Change], lmax: int, *, curl: bool = False
    ) -> None:
        self._lmax = lmax
        self._cmb_lmax = len(first[0].spectra) - 1
        self._quadrature = Quadrature(2 * self._cmb_lmax + lmax)
        # The terms whose first field spin is negative are the mirror images of these.
        ours = [term for c in first for term in _terms(c, c.source.spin)]
        spins = [(c, rho) for c in second for rho in sorted({c.source.spin, -c.source.spin})]
        self._pairs: _Pairs = list(product(ours, [t for part in spins for t in _terms(*part)]))
        self._groups = list(dict.fromkeys(map(_group, self._pairs)))
        self._field_spins = [spins for spins, *_ in self._groups]
        ell, weights = np.arange(lmax + 1.0), []
        for (m, n), a, b in self._groups:
            factor = a.scale * b.scale * (1 if m == 0 else 2)  # Itself and its mirror image.
            factor = factor * (a.source.phase == b.source.phase)  # Else their parities differ.
            if curl and m != n:
                factor = -factor
            weights.append(factor * a.source.field_weight(ell) * b.source.field_weight(ell))
        self._field_weights = np.array(weights)

    def __call__(self, left: Matrices, right: Matrices) -> Array:
        """Return K_L[left, right] for L = 0..lmax."""
        left_spins, left_sums = _contract([(a.left, b.left) for a, b in self._pairs], left)
        right_spins, right_sums = _contract([(a.right, b.right) for a, b in self._pairs], right)
        sums = np.concatenate([left_sums, right_sums])
        on_left, on_right = np.split(self._quadrature.to_angles(left_spins + right_spins, sums), 2)
        # Pairs with the same dependence on L are summed before the integral over angle.
        products = np.zeros((len(self._field_spins), self._quadrature.size))
        for index, function in zip(self._spin_index(self._pairs), on_left * on_right, strict=True):
            products[index] += function
        parts = self._quadrature.to_multipoles(self._field_spins, products, self._lmax)
        return np.asarray(np.sum(self._field_weights * parts, axis=0))

    def matrix_gradient(
        self, windows: Array, left: Matrices, *, scales: Array | None = None
    ) -> Matrices:
        """Return the derivative of ``windows @ K[left, Q]`` by Q, with the shape (window, l, 3, 3).

        Elements that pair B with T or E are left at zero. ``scales``, of shape (window, l), give
        each window its own multiple of ``left``. One row of ``windows`` may then stand for all.
        """
        vectors = [(first.right.vector, second.right.vector) for first, second in self._pairs]
        return self._gradient(windows, left, self._pairs, vectors, scales)

    def spectra_gradient(self, windows: Array, left: Matrices, right: Matrices) -> Matrices:
        """Return the derivative of ``windows @ K[left, right]`` by the spectra of f'."""
        units = {pair: u for pair in self._pairs if (u := pair[1].right.per_spectra) is not None}

        def on_right(near: Matrices, far: Matrices) -> Matrices:
            transposed = far.swapaxes(1, 2)
            vectors = [(_apply(transposed, a.right.vector), u) for (a, _), u in units.items()]
            return self._gradient(windows, near, list(units), vectors)

        # The terms with the spectra at l1 are those with the spectra at l2, legs exchanged.
        gradient = on_right(left, right)
        return gradient + (gradient if left is right else on_right(right, left))

    def between_windows(self, weights: Array, groups: Sequence[tuple[Matrices, Array]]) -> Array:
        """Return ``weights @ K[P, Q]`` for every P and Q that ``groups`` hold, for f = f'.

        Parameters
        ----------
        weights
            One for each L = 0..lmax.
        groups
            Each is a symmetric 3 x 3 matrix and an array of shape (row, l). It holds the product
            of the matrix with each row.

        Returns
        -------
        matrix :
            A symmetric matrix over the rows of all the groups, in their order.
        """
        quadrature = self._quadrature
        per_mode = self._field_weights * weights * 4 * np.pi / (2 * np.arange(self._lmax + 1) + 1)
        on_field = quadrature.to_angles(self._field_spins, per_mode) * quadrature.weights
        # The other half of the pairs gives the transpose.
        pairs = [pair for pair in self._pairs if pair[0].right.per_spectra is not None]

        def factors(legs: list[tuple[_Leg, _Leg]], group: int) -> list[Factor]:
            spins, sums = _contract(legs, groups[group][0][None])
            return [Factor(group, *each) for each in zip(spins, sums, strict=True)]

        left = [factors([(a.left, b.left) for a, b in pairs], g) for g in range(len(groups))]
        right = [factors([(a.right, b.right) for a, b in pairs], g) for g in range(len(groups))]
        products = (
            (on_field[index], left[first][pair], right[second][pair])
            for first, second in product(range(len(groups)), repeat=2)
            for pair, index in enumerate(self._spin_index(pairs))
        )
        half = sum_of_products(quadrature.angles, [rows for _, rows in groups], products)
        return half + half.T

    def _spin_index(self, pairs: _Pairs) -> list[int]:
        return [self._groups.index(_group(pair)) for pair in pairs]

    def _gradient(
        self,
        windows: Array,
        left: Matrices,
        pairs: _Pairs,
        vectors: list[tuple[Array, Array]],
        scales: Array | None = None,
    ) -> Matrices:
        """Sum each pair's ``vectors``, as an outer product, weighted by its sum over l1 and L."""
        quadrature, lmax = self._quadrature, self._cmb_lmax
        scales = np.ones((1, lmax + 1)) if scales is None else scales
        gradient = np.zeros((max(len(windows), len(scales)), lmax + 1, 3, 3))
        lefts, mixtures, elements = self._distinct_sums(left, pairs, vectors)
        if not elements:
            return gradient
        to_elements = np.stack(elements, axis=1) * (2 * np.arange(lmax + 1) + 1)[:, None, None]
        per_mode = self._field_weights[:, None] / (2 * np.arange(self._lmax + 1) + 1)
        on_lefts = np.array(lefts.factors)[:, None]
        shares = np.array(mixtures.factors)[..., : len(on_lefts)].swapaxes(0, 1)
        for start in range(0, len(gradient), _WINDOWS_AT_ONCE):
            chunk = slice(start, start + _WINDOWS_AT_ONCE)
            by_field, by_left = (m[chunk] if len(m) > 1 else m for m in (windows, scales))
            on_field = quadrature.to_angles(self._field_spins, per_mode * by_field)
            on_left = quadrature.to_angles(lefts.spins, on_lefts * by_left)
            functions = np.einsum("fwt,fdwt->dwt", on_field, np.tensordot(shares, on_left, 1))
            weights = quadrature.to_multipoles(mixtures.spins, functions, lmax)
            even = np.ascontiguousarray(weights.T) @ to_elements
            gradient[chunk, :, _PARITY_EVEN] = even.swapaxes(0, 1)
        return gradient

    def _distinct_sums(
        self, left: Matrices, pairs: _Pairs, vectors: list[tuple[Array, Array]]
    ) -> tuple[Multiples, Multiples, list[Array]]:
        """Find the few sums that `_gradient` needs, which symmetry makes a third of the pairs.

        Returns
        -------
        lefts :
            The distinct weights over l1.
        mixtures :
            For each distinct integral over angle, its share of each field's function times each of
            those sums over l1.
        elements :
            For each integral, what multiplies it in the parity-even elements at each l2.
        """
        lefts, outers, mixtures = Multiples(), Multiples(), Multiples()
        shares = np.zeros((len(pairs), len(self._field_spins), len(pairs)))
        on_left = zip(*_contract([(a.left, b.left) for a, b in pairs], left), strict=True)
        each = zip(pairs, on_left, vectors, self._spin_index(pairs), strict=True)
        for (a, b), (spins, weights), (u, v), field in each:
            outer = (u[:, :, None] * v[:, None, :])[:, _PARITY_EVEN]
            if weights.any() and outer.any():
                column, first = lefts.find(spins, weights)
                row, second = outers.find((a.right.spin, b.right.spin), outer)
                shares[row, field, column] += first * second
        elements: dict[int, Array] = {}
        for spins, outer, share in zip(outers.spins, outers.factors, shares, strict=False):
            if share.any():
                index, scale = mixtures.find(spins, share)
                elements[index] = elements.get(index, 0) + scale * outer
        return lefts, mixtures, list(elements.values())
