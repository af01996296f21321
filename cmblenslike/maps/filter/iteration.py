"""Conjugate gradients, and when to stop them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import ducc0
import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.maps.grids import Harmonics, lmax_of
from cmblenslike.maps.harmonics import cross_spectrum
from cmblenslike.theory.spectra import Array

Vector: TypeAlias = NDArray[Any]
_FIRST_BAND_END = 16


class ConvergenceError(InputError):
    """The optimal filter did not reach its tolerance."""


def conjugate_gradients(
    result: Harmonics,
    residual: Vector,
    *,
    apply: Callable[[Vector], tuple[Vector, Harmonics]],
    precondition: Callable[[Vector], Vector],
    dot: Callable[[Vector, Vector], float],
) -> Iterator[None]:
    """Solve A x = b, yielding after each iteration until only rounding is left.

    ``result`` is some linear function of x, and ``residual`` is b - A x. Both are updated in place.
    ``apply`` gives A times a vector, and that function of the vector.
    """
    direction = precondition(residual)
    size = dot(residual, direction)
    negligible = size * 1e-40
    while not abs(size) <= negligible < np.inf:
        if not np.isfinite(size):
            raise ConvergenceError("the optimal filter overflowed: check the units of its input")
        image, change = apply(direction)
        length = size / dot(direction, image)
        result += length * change
        residual -= length * image
        del image, change
        yield
        step = precondition(residual)
        previous, size = size, dot(residual, step)
        direction *= size / previous
        direction += step
        del step


@dataclass(frozen=True, eq=False)
class Convergence:
    """The test that ``tolerance`` holds over ``ell_range``, with both ends included.

    The error is estimated as the change in the filtered harmonics over the last fifth or so of
    the iterations, relative to their size, for each field and octave of multipoles. ``power`` has
    each field's spectrum of sky plus noise, which makes those harmonics white.
    """

    power: Array
    tolerance: float
    ell_range: tuple[int, int]
    max_iterations: int

    def run(self, steps: Iterator[None], filtered: Callable[[], Harmonics], least_gap: int) -> int:
        """Take enough ``steps``, and return how many. Checks are at least ``least_gap`` apart."""
        earlier, error, check_at, iteration = None, np.inf, 1, 0
        for iteration, _ in enumerate(steps, 1):
            if iteration == check_at:
                later = filtered()
                if earlier is not None:
                    error = self._largest_change(earlier, later)
                if error <= self.tolerance:
                    break
                earlier, check_at = later, iteration + max(least_gap, iteration // 4)
            if iteration >= self.max_iterations:
                raise ConvergenceError(
                    f"the optimal filter did not converge in {self.max_iterations} iterations: "
                    f"its error is about {error:.1g}, and the tolerance is {self.tolerance:g}. "
                    "Check the units of the noise variance and its smallest values, or raise "
                    "`tolerance`"
                )
        return iteration

    def _largest_change(self, earlier: Harmonics, later: Harmonics) -> float:
        change, size = self._band_powers(later - earlier), self._band_powers(later)
        # A band that the maps leave empty is judged against the others.
        size = np.maximum(size, 1e-4 * np.median(size))
        return float(np.sqrt(np.max(change / size)))

    def _band_powers(self, filtered: Harmonics) -> Array:
        powers = np.array([cross_spectrum(row, row) for row in filtered]) * self.power
        bands = pairwise(_band_edges(*self.ell_range))
        return np.array([powers[:, low:high].mean(axis=1) for low, high in bands])


def _band_edges(lowest: int, highest: int) -> list[int]:
    """Cut a range at the powers of two, but leave no sliver at its lower end."""
    octaves = (_FIRST_BAND_END * 2**step for step in range(16))
    return [lowest, *(ell for ell in octaves if 1.5 * lowest <= ell < highest), highest + 1]


def harmonic_dot(first: Harmonics, second: Harmonics) -> float:
    """Return the sum over fields and all l and m of a* b, accumulated in high precision."""
    zonal = slice(lmax_of(first) + 1)
    return 2 * real_dot(first, second) - real_dot(first[:, zonal], second[:, zonal])


def real_dot(first: NDArray[Any], second: NDArray[Any]) -> float:
    """Return Re(a* . b) in high precision. Unlike BLAS, it does not depend on thread counts."""
    return float(ducc0.misc.vdot(first, second).real)
