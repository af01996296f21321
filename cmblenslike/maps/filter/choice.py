"""Whether to solve for the sky's harmonics or for the pixels. Both give one answer.

Which is quicker depends on the mask, the noise and the spectra in ways that no formula of ours
follows. So both are tried on one fixed, simulated sky, and compared by their counts of iterations.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cmblenslike.maps.filter.inverse_noise import Rows
from cmblenslike.maps.filter.iteration import Convergence, ConvergenceError
from cmblenslike.maps.filter.pixels import PixelSystem
from cmblenslike.maps.filter.vecchia import BYTES_OF_AN_ENTRY
from cmblenslike.maps.filter.wiener import WienerSystem
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import multiply, unit_normal

_MOST_BYTES = 2.5e9
_LEAST_REACH = 1.6  # Of lmax times a pixel's width. Finer pixels only repeat their neighbours.
_TRIAL_TOLERANCE = 1e-2
_LONGEST_TRIAL = 300
# Harmonics that take so few iterations, plus one for so many bytes saved, need no rival.
_FEW_ITERATIONS, _BYTES_WORTH_AN_ITERATION = 20, 3e7
_COST_RATIO = 2  # Of an iteration for pixels to one for harmonics.


def pixels_if_quicker(
    system: WienerSystem, make_pixels: Callable[[], PixelSystem], convergence: Convergence
) -> PixelSystem | None:
    """Return the system for pixels, if it fits in memory and beats that for harmonics."""
    noise = system.noise
    entries = sum(len(noise.weights[rows]) ** 2 for rows in noise.rows_by_spin.values())
    memory = BYTES_OF_AN_ENTRY * entries * max(np.count_nonzero(row) for row in noise.weights)
    if memory > _MOST_BYTES or noise.lmax * np.sqrt(noise.grid.pixel_area.max()) < _LEAST_REACH:
        return None
    unit = unit_normal(len(noise.weights), noise.lmax, np.random.default_rng(0))
    maps = noise.synthesize(multiply(unit, np.sqrt(convergence.power)))

    def trial(solve: Callable[[Rows, Convergence], tuple[Harmonics, int]], most: int) -> int | None:
        rough = replace(convergence, tolerance=_TRIAL_TOLERANCE, max_iterations=most)
        try:
            return solve(maps, rough)[1]
        except ConvergenceError:
            return None

    few = _FEW_ITERATIONS + int(memory / _BYTES_WORTH_AN_ITERATION)
    if trial(system.solve, few) is not None:
        return None
    pixels = make_pixels()
    cost = _COST_RATIO * (trial(pixels.solve, _LONGEST_TRIAL) or _LONGEST_TRIAL)
    return pixels if cost <= few or trial(system.solve, cost) is None else None
