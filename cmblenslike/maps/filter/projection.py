"""Projection of temperature templates: the limit of infinite variance in their amplitudes.

A template would leave conjugate gradients one very slow mode. So each is filtered once instead,
and its best-fit multiple is taken from every solution, which is Woodbury's identity.
"""

from dataclasses import dataclass

import numpy as np

from cmblenslike.maps.dipole import DipoleFit
from cmblenslike.maps.filter.inverse_noise import Rows
from cmblenslike.maps.filter.iteration import Convergence, harmonic_dot, real_dot
from cmblenslike.maps.filter.wiener import WienerSystem
from cmblenslike.maps.grids import Harmonics, Maps
from cmblenslike.maps.harmonics import mix
from cmblenslike.theory.spectra import Array

# A template is redundant if the others leave less of it than single precision can hold.
REDUNDANT = 1e-6


@dataclass(frozen=True, eq=False)
class _Fit:
    sky: Harmonics
    iterations: int
    misfit: Maps


class ProjectedSystem:
    """The filter of a system, made blind to any ``templates`` of its first row, T.

    ``dipole`` says that the system leaves the monopole and dipole free.
    """

    def __init__(
        self, system: WienerSystem, convergence: Convergence, *, templates: Rows, dipole: bool
    ) -> None:
        self._system = system
        self._grid = system.noise.grid
        self._weights = system.noise.weights[0]
        self._dipole = (
            DipoleFit(self._grid, self._weights, threads=system.noise.threads) if dipole else None
        )
        self._templates: list[Array] = []
        for template in templates:
            self._add(template)
        unpolarized = (len(system.noise.spins) - 1) * [np.broadcast_to(0.0, self._grid.npix)]
        self._fits = [
            self._fit([template, *unpolarized], convergence) for template in self._templates
        ]
        self._curvature = np.array([self._overlaps(fit) for fit in self._fits])

    def solve(self, maps: Rows, convergence: Convergence) -> tuple[Harmonics, int]:
        """Return the filtered harmonics, and the iterations. Masked pixels may hold anything."""
        sky, iterations = self._sky(maps, convergence)
        return mix(self._system.inverse_prior, sky), iterations

    def _sky(self, maps: Rows, convergence: Convergence) -> tuple[Harmonics, int]:
        """Return the sky behind the maps less their best-fit templates."""
        if not self._templates and not self._dipole:
            return self._system.solve(maps, convergence)
        # This changes no answer, but spares the solve a large offset such as 2.7 K.
        precision = np.result_type(maps[0], np.float32)
        maps = [self._cleaned(maps[0]).astype(precision, copy=False), *maps[1:]]
        if not self._templates:
            return self._system.solve(maps, convergence)
        fit = self._fit(maps, convergence)
        amplitudes = np.linalg.solve(self._curvature, self._overlaps(fit)).tolist()
        explained = sum(a * t.sky for a, t in zip(amplitudes, self._fits, strict=True))
        return fit.sky - explained, fit.iterations

    def _fit(self, maps: Rows, convergence: Convergence) -> _Fit:
        sky, iterations = self._system.solve(maps, convergence)
        return _Fit(sky, iterations, self._system.noise.misfit(sky, maps))

    def _overlaps(self, fit: _Fit) -> list[float]:
        """Return t^T (Y C Y^T + N)^-1 d by template, to second order in the solves' errors."""
        filtered = mix(self._system.inverse_prior, fit.sky)
        return [
            real_dot(template.misfit, fit.misfit) + harmonic_dot(template.sky, filtered)
            for template in self._fits
        ]

    def _add(self, template: Maps) -> None:
        """Extend the templates, which are orthogonal under the weights and of unit rms."""
        seen = self._unmasked(template)
        new = self._cleaned(self._cleaned(seen))
        size = self._mean_product(new, new)
        if size > REDUNDANT**2 * self._mean_product(seen, seen):
            self._templates.append(new / np.sqrt(size))

    def _mean_product(self, first: Maps, second: Maps) -> float:
        return real_dot(first * self._weights, second) / float(self._weights.sum(dtype=float))

    def _unmasked(self, temperature: Maps) -> Array:
        return np.where(self._weights > 0, temperature, np.float64(0))

    def _cleaned(self, temperature: Maps) -> Array:
        """Return the map less its noise-weighted fit by all that is projected."""
        cleaned = self._unmasked(temperature)
        if self._dipole:
            cleaned -= self._dipole(cleaned)
        for template in self._templates:
            cleaned -= self._mean_product(cleaned, template) * template
        return cleaned
