"""How lensing bandpowers follow the CMB power that a sky happens to have (Eqs. 30, 36 and D4).

Equation numbers are those of Schmittfull et al.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.response import n0_filtered_gradient, normalization
from cmblenslike.theory.spectra import Array, Matrices, Spectra, from_matrices, to_matrices, up_to

_Part: TypeAlias = tuple[int, Matrices, int | None]
"""A derivative by a cross-spectrum, of shape (bandpower, l, 3, 3), between the indices of its two
filtered maps. None stands for the sky itself, whose spectra are then part of the derivative."""


@dataclass(frozen=True, eq=False)
class RealizedPower:
    """The part of some lensing bandpowers that is linear in the realized CMB spectra.

    Its covariance with any measured spectrum is its derivative times Eq. 20. That holds the
    cross-spectra of the estimator's maps with the measured ones, which have noise only where they
    are the same maps.

    The mean cross-spectrum of many splits scatters as the spectrum of their plain mean does, except
    in the term with noise on both sides. So a cross-only estimator is held as its `averaged` one,
    and that term is mended.
    """

    estimator: QuadraticEstimator
    """Of one map or two."""
    parts: tuple[_Part, ...]
    across: "_AcrossSplits | None" = None
    """The part that follows the cross-spectra of a cross-only estimator's splits."""

    @classmethod
    def in_response(cls, estimator: QuadraticEstimator, windows: Array, potential: Array) -> Self:
        """Return that of Eq. D4, with weight times response as its kernel, for any weights."""
        lmax, estimator = windows.shape[1] - 1, estimator.averaged
        kernel = estimator.response_kernel(lmax)
        signal = windows * 2 * up_to(potential, lmax, "pp") * normalization(estimator, lmax)
        a, b = estimator.leg_maps
        orders = sorted({(a, b), (b, a)})  # One order for one map, and two across splits.
        parts = (
            (far, kernel.matrix_gradient(signal, estimator.filters[near]) / len(orders), None)
            for near, far in orders
        )
        return cls(estimator, tuple(parts))

    @classmethod
    def in_n0(cls, estimator: QuadraticEstimator, windows: Array) -> Self:
        """Return that of Eq. 36, which a realization-dependent N0 removes."""
        gradients = n0_filtered_gradient(estimator, windows)
        if estimator.is_cross_only:
            gradient, shared = gradients[estimator.leg_maps], estimator.filters[0]
            across = _AcrossSplits(shared @ gradient @ shared, estimator.noises)
            return cls(estimator.averaged, ((0, gradient, 0),), across)
        return cls(estimator, tuple((a, gradient, b) for (a, b), gradient in gradients.items()))

    def __add__(self, other: Self) -> Self:
        assert not (self.across and other.across)
        return type(self)(self.estimator, self.parts + other.parts, self.across or other.across)

    def with_own_spectra(self) -> dict[str, Array]:
        """Return the covariance with the spectra across its maps, or of its only one.

        Each has the shape (bandpower, l).
        """
        rows, columns = (slice(3 * index, 3 * index + 3) for index in self.estimator.leg_maps)
        cross = self._with_own_maps()[..., rows, columns]
        return from_matrices(cross + self.across.with_spectra() if self.across else cross)

    def with_other_spectra(self) -> dict[str, Array]:
        """Return that with the spectra of maps of the same sky whose noise is independent."""
        return from_matrices(self._with_sky())

    def variance(self) -> Array:
        """Return the covariance of the bandpowers that their maps' measured spectra imply."""
        cross = self._with_own_maps()
        variance = _implied(cross, cross, _stacked_spectra(self.estimator), self._used())
        return variance + self.across.variance() if self.across else variance

    def covariance_with(self, other: Self, *, sky: Spectra | None = None) -> Array:
        """Return that with another experiment's, from the fields of the sky that both use.

        ``sky`` holds the cross-spectra of their maps, if either is delensed.
        """
        end = min(self.estimator.lmax, other.estimator.lmax) + 1
        signal = to_matrices(sky, end - 1) if sky else self.estimator.signal[:end]
        power = np.einsum("lii->li", signal)

        def with_shared(side: Self) -> Matrices:
            own = np.einsum("lii->li", side.estimator.signal[:end])
            share = np.divide(power, own, out=np.ones(own.shape), where=own > 0)
            return np.asarray(side._with_sky()[:, :end] * share[:, :, None] * share[:, None, :])

        ours, theirs = (side._used()[:end, :3] for side in (self, other))
        return _implied(with_shared(self), with_shared(other), signal, ours & theirs & (power > 0))

    def _used(self) -> NDArray[np.bool_]:
        """Return, for each l, which of the T, E and B of each map pass its filter."""
        return np.concatenate([np.einsum("lii->li", f) > 0 for f in self.estimator.filters], axis=1)

    def _with_own_maps(self) -> Matrices:
        stacked = _stacked_spectra(self.estimator)
        return self._with(lambda index: stacked[..., 3 * index : 3 * index + 3])

    def _with_sky(self) -> Matrices:
        return self._with(lambda _: self.estimator.signal)

    def _with(self, cross_spectra: Callable[[int], Matrices]) -> Matrices:
        """Return the covariance with the spectra between some maps, whose T, E and B are stacked.

        ``cross_spectra`` gives those of all these maps with one of the estimator's, by its index.
        The result has the shape (bandpower, l, 3 maps, 3 maps).
        """

        def leg(index: int | None) -> Matrices:
            if index is None:
                return np.tile(np.eye(3), (cross_spectra(0).shape[1] // 3, 1))
            return cross_spectra(index) @ self.estimator.filters[index]

        total = np.sum([leg(a) @ gradient @ leg(b).mT for a, gradient, b in self.parts], axis=0)
        modes = 2 * np.arange(total.shape[1]) + 1
        # The transpose is the second pairing in the Gaussian covariance of a spectrum.
        return np.asarray((total + total.mT) / modes[:, None, None])


@dataclass(frozen=True, eq=False)
class _AcrossSplits:
    """The scatter that the mean cross-spectra of splits have beyond the spectra of their mean."""

    gradient: Matrices
    """The bandpowers' derivative by those spectra, unfiltered: (bandpower, l, 3, 3)."""
    noises: tuple[Matrices, ...]

    def with_spectra(self) -> Matrices:
        """Return what it adds to the covariance of the bandpowers with those spectra."""
        count, total = len(self.noises), np.sum(self.noises, axis=0)
        every_pair = total @ self.gradient @ total
        different = every_pair - sum(noise @ self.gradient @ noise for noise in self.noises)
        excess = different / (count * (count - 1)) ** 2 - every_pair / count**4
        modes = 2 * np.arange(len(total)) + 1
        return np.asarray((excess + excess.mT) / modes[:, None, None])

    def variance(self) -> Array:
        """Return what it adds to the covariance of the bandpowers."""
        return np.tensordot(self.gradient, self.with_spectra(), ([1, 2, 3], [1, 2, 3]))


def _stacked_spectra(estimator: QuadraticEstimator) -> Matrices:
    """Return the expected spectra between the T, E and B of all the maps, at each l."""
    maps = range(len(estimator.filters))
    return np.block([[estimator.observed(i, j) for j in maps] for i in maps])


def _implied(
    first: Matrices, second: Matrices, spectra: Matrices, used: NDArray[np.bool_]
) -> Array:
    """Return first (Gaussian covariance of the spectra)^-1 second^T, over the ``used`` fields.

    With S the spectra, and X and X' the covariances of two bandpowers with them, that is the sum
    over l of (2l+1)/2 Tr[S^-1 X S^-1 X'].
    """
    both = used[:, :, None] & used[:, None, :]
    # Ones on the diagonal of the fields left out keep each matrix invertible.
    inverse = np.linalg.inv(np.where(both, spectra, np.eye(used.shape[1])))
    left, right = (inverse @ np.where(both, cross, 0) for cross in (first, second))
    half_modes = (np.arange(len(used)) + 0.5)[:, None, None]
    rows = (left * half_modes).reshape(len(left), -1)
    return np.asarray(rows @ right.mT.reshape(len(right), -1).T)
