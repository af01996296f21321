"""The double integral of N1 at one L, as correlations on a lattice.

With W the normalized weights, K = l1 - l1' and f(l, -l') = (l - l') . (l C_l - l' C_l'),

    N1 = 2 sum over q, q' of C_K^phiphi tr[W(q)^T f(l1, -l1') W(q') f(l2, -l2')]

(Kesden, Cooray and Kamionkowski, astro-ph/0302536). Multiplied out, the trace summed at fixed K is

    -2 K_a K_b (M_ab * W - S_a * S_b + D_a * D_b),

where * is a correlation over q, M_ab = l1_a C_l1 W C_l2 l2_b, and S_a and D_a are half the sum and
half the difference of l1_a C_l1 W and W C_l2 l2_a. The symmetric and antisymmetric elements of
each are even or odd along each axis, so cosine and sine transforms of one quadrant suffice.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement

import numpy as np

from cmblenslike.theory.n1.lags import Lags, deposit, lag_axis, node_position
from cmblenslike.theory.n1.plane import MIRROR_SIGNS, Plane, product, transposed
from cmblenslike.theory.spectra import Array

# The terms are W, M_xx, M_yy, M_xy + M_yx, S_x, S_y, D_x and D_y. Along each axis of q, a term has
# the parity of W (1) or the opposite one (-1).
_PARITIES_X = np.array([1, 1, 1, -1, 1, -1, -1, 1])
_PARITIES_Y = np.array([1, 1, 1, -1, 1, -1, 1, -1])


@dataclass(frozen=True, eq=False)
class N1Integral:
    """N1 at one L as a function of the lensing and the CMB spectra."""

    plane: Plane

    def by_lensing(self, lmax_phi: int) -> Array:
        """Return dN1/dC_K^phiphi for K = 0..lmax_phi.

        The correlations are products of transforms. They are summed over fields, taken back to
        lags K, contracted with K_a K_b, and averaged over the direction of K.
        """
        products = sum(_products(sign, terms) for _, sign, _, terms in self._transforms())
        return self._from_products(np.asarray(products), lmax_phi)

    def by_cmb_and_lensing(self, clpp: Array, size: int, lmax_phi: int) -> tuple[Array, Array]:
        """Return dN1/dC_l in rows of TT, TE, EE and BB, and `by_lensing` from the same transforms.

        The first runs the steps of ``clpp @ by_lensing`` backwards, each replaced by its adjoint,
        so that one pass gives all ``size`` multipoles. It is as spiky as the lattice makes it.
        """
        position, measure = self._multipoles(len(clpp) - 1)
        inside = position < self._lags.nodes - 1
        by_node = deposit(position[inside], (measure * clpp)[inside], self._lags.nodes)
        x, y = self._inverses
        xx, yy, xy = x.mT @ (self._lag_factors * self._lags.fit_adjoint(by_node)) @ y
        gradient, products = np.zeros((7, *self.plane.weight.shape)), np.zeros((3, *xx.shape))
        for (row, column), sign, (x, y), terms in self._transforms():
            products += _products(sign, terms)
            (w, _, _, _, sx, sy, dx, dy), cross = terms, sign * xy
            by_m = [xx * w, yy * w, cross * w]
            by_s = [-2 * (xx * sx + cross * sy), -2 * (yy * sy + cross * sx)]
            by_d = [2 * (xx * dx - cross * dy), 2 * (yy * dy - cross * dx)]
            part = x[1:].mT @ np.array(by_m + by_s + by_d) @ y[1:] * _norm(row, column)
            gradient[:, row, column] += part
            gradient[:, column, row] += sign * part
        first, second = self.plane.legs
        by_first, by_second = self._terms_adjoint(gradient)
        by_cmb = first.table_gradient(by_first, size) + second.table_gradient(by_second, size)
        return by_cmb, self._from_products(products, lmax_phi)

    def _from_products(self, products: Array, lmax_phi: int) -> Array:
        x, y = self._inverses
        nodes = self._lags.fit((self._lag_factors * (x @ products @ y.mT)).sum(axis=0))
        position, measure = self._multipoles(lmax_phi)
        return measure * np.interp(position, np.arange(len(nodes)), nodes, right=0)

    def _terms(self) -> Array:
        """Return W, three M, two S and two D, with the shape (8, field, field, x, y)."""
        (first, second), weight = self.plane.legs, self.plane.weight
        left = product(self.plane.spectra[0], weight)
        right = product(weight, self.plane.spectra[1])
        both = product(left, self.plane.spectra[1])
        left_x, right_x, y = first.x / 2 * left, second.x / 2 * right, first.y / 2
        by_s = [left_x + right_x, y * (left - right)]
        by_d = [left_x - right_x, y * (left + right)]
        return np.array([weight, *(f * both for f in self._moments), *by_s, *by_d])

    def _terms_adjoint(self, gradient: Array) -> tuple[Array, Array]:
        """Carry a gradient by the terms after W back to the spectra on the two legs."""
        (first, second), weight = self.plane.legs, self.plane.weight
        mxx, myy, mxy, sx, sy, dx, dy = gradient
        both = self._moments[0] * mxx + self._moments[1] * myy + self._moments[2] * mxy
        left = (first.x * (sx + dx) + first.y * (sy + dy)) / 2
        right = (second.x * (sx - dx) + second.y * (sy - dy)) / 2
        return (
            product(left + product(both, self.plane.spectra[1]), transposed(weight)),
            product(transposed(weight), right + product(self.plane.spectra[0], both)),
        )

    @property
    def _moments(self) -> tuple[Array, Array, Array]:
        """l1_a l2_b for xx, yy and xy + yx."""
        first, second = self.plane.legs
        return first.x * second.x, first.y * second.y, first.x * second.y + first.y * second.x

    def _transforms(self) -> Iterator[tuple[tuple[int, int], int, tuple[Array, Array], Array]]:
        """Yield each element's indices, its symmetry, its transforms and the transformed terms."""
        terms = self._terms()
        # The transforms of all terms, for each parity that W can have along an axis.
        along_x, along_y = (
            {sign: np.array([_waves(points)[0][p] for p in sign * parities]) for sign in (1, -1)}
            for points, parities in zip(terms.shape[-2:], (_PARITIES_X, _PARITIES_Y), strict=True)
        )
        mirror_signs = MIRROR_SIGNS[self.plane.legs[0].fields]
        handedness = -1 if self.plane.curl else 1
        for row, column in combinations_with_replacement(range(len(mirror_signs)), 2):
            parity_y = handedness * mirror_signs[row] * mirror_signs[column]
            for sign in (1,) if row == column else (1, -1):
                # Both mirrors together exchange the legs, which transposes W.
                x, y = along_x[sign * parity_y], along_y[parity_y]
                norm = _norm(row, column)
                element = norm * terms[:, row, column] + (sign * norm) * terms[:, column, row]
                yield (row, column), sign, (x, y), x @ element @ y.mT

    @cached_property
    def _lags(self) -> Lags:
        return Lags(*(2 * points for points in self.plane.weight.shape[-2:]))

    @property
    def _inverses(self) -> tuple[Array, Array]:
        """The transforms back to lags K, for the xx, yy and xy correlations."""
        x, y = (_waves(points)[1] for points in self.plane.weight.shape[-2:])
        return x, y

    @property
    def _lag_factors(self) -> Array:
        """-4 K_a K_b / K^4: N1 per unit of K^4 C_K varies slowly, and is finite at K = 0."""
        x, y = self._lags.x, self._lags.y
        # The floor only spares the origin, which the fit leaves out, a division by zero.
        scale = -4 / (self.plane.step * np.maximum(x**2 + y**2, 1e-6)) ** 2
        return np.array([x * x * scale, y * y * scale, x * y * scale])

    def _multipoles(self, lmax_phi: int) -> tuple[Array, Array]:
        """Return each K's place among the nodes, and K^4 times the lattice points in its ring."""
        ell = np.arange(lmax_phi + 1.0)
        squared, step = ell * (ell + 1), self.plane.step
        return node_position(np.sqrt(squared) / step), np.pi * (2 * ell + 1) * (squared / step) ** 2


def _products(sign: int, terms: Array) -> Array:
    """Return the transforms of one element's xx, yy and xy correlations."""
    w, mxx, myy, mxy, sx, sy, dx, dy = terms
    mixed = sign * (mxy * w - 2 * (sx * sy + dx * dy))
    return np.array([mxx * w - sx * sx + dx * dx, myy * w - sy * sy + dy * dy, mixed])


@lru_cache(maxsize=32)
def _waves(points: int) -> tuple[dict[int, Array], Array]:
    """Return the transforms along one axis as matrices, padded against wrapping.

    Those from q are by parity: cosines for an even function (1), and sines for an odd one (-1).
    Those back to K are stacked for the xx, yy and xy correlations, of which the last is odd. At
    these sizes a matrix product is faster than a padded FFT.
    """
    frequency = np.pi * (np.arange(2 * points) + 0.5) / (2 * points)
    forward = np.outer(frequency, np.arange(points) + 0.5)
    back = np.outer(lag_axis(2 * points)[0], frequency)
    inverses = np.array([np.cos(back), np.cos(back), np.sin(back)]) / (2 * points)
    return {1: 2 * np.cos(forward), -1: 2 * np.sin(forward)}, inverses


def _norm(row: int, column: int) -> float:
    """Return the factor that makes an element plus or minus its transpose orthonormal."""
    return 0.5 if row == column else 0.5**0.5
