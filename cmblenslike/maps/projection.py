"""Projection of temperature templates: the limit of infinite variance in their amplitudes.

A template would leave conjugate gradients one very slow mode. So each is filtered once instead,
and its best-fit multiple is taken from every solution, which is Woodbury's identity.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cmblenslike.maps.grids import Grid, Maps, nside_of
from cmblenslike.maps.harmonics import mix
from cmblenslike.maps.wiener import Solution, WienerSystem, harmonic_dot, real_dot
from cmblenslike.theory.spectra import Array

# A template is redundant if the others leave less of it than single precision can hold.
_REDUNDANT = 1e-6
# The harmonics (l, m) = (0, 0), (1, 0), (1, 1) of four real maps.
_MONOPOLE_AND_DIPOLE = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1j]])


@dataclass(frozen=True, eq=False)
class _Fit:
    solution: Solution
    misfit: Maps


class ProjectedSystem:
    """A system whose first row is T, made blind to finite ``templates`` of T.

    ``dipole`` says that the system leaves the monopole and dipole free.
    """

    def __init__(
        self, system: WienerSystem, templates: Sequence[Maps], *, dipole: bool, threads: int
    ) -> None:
        self._system, self._threads = system, threads
        self._weights = system.weights[0]
        self._grid = Grid.healpix(nside_of(system.weights))
        self._dipole_fit: Maps = np.zeros((4, 4))
        if dipole:
            overlaps = [self._dipole_overlaps(self._dipole_map(unit)) for unit in np.eye(4)]
            self._dipole_fit = np.linalg.pinv(overlaps, hermitian=True)
        self._templates: list[Array] = []
        for template in templates:
            self._add(template)
        self._fits = [self._fit(self._in_temperature(template)) for template in self._templates]
        self._curvature = np.array([self._overlaps(fit) for fit in self._fits])

    def solve(self, maps: Maps) -> Solution:
        """Return the sky behind the maps less their best-fit templates. Overwrites the maps."""
        # This changes no answer, but spares the solve a large offset such as 2.7 K.
        maps[0] = self._cleaned(maps[0])
        if not self._templates:
            return self._system.solve(maps)
        fit = self._fit(maps)
        amplitudes = np.linalg.solve(self._curvature, self._overlaps(fit)).tolist()
        explained = sum(a * t.solution.sky for a, t in zip(amplitudes, self._fits, strict=True))
        return Solution(fit.solution.sky - explained, fit.solution.iterations)

    def _fit(self, maps: Maps) -> _Fit:
        solution = self._system.solve(maps)
        return _Fit(solution, self._system.misfit(solution.sky, maps))

    def _overlaps(self, fit: _Fit) -> list[float]:
        """Return t^T (Y C Y^T + N)^-1 d by template, to second order in the solves' errors."""
        filtered = mix(self._system.inverse_prior, fit.solution.sky)
        return [
            real_dot(template.misfit, fit.misfit) + harmonic_dot(template.solution.sky, filtered)
            for template in self._fits
        ]

    def _in_temperature(self, template: Array) -> Maps:
        maps = np.zeros(self._system.weights.shape)
        maps[0] = template
        return maps

    def _add(self, template: Maps) -> None:
        """Extend the templates, which are orthogonal under the weights and of unit rms."""
        new = self._cleaned(self._cleaned(template))
        size = self._mean_product(new, new)
        if size > _REDUNDANT**2 * self._mean_product(template.astype(float), template):
            self._templates.append(new / np.sqrt(size))

    def _mean_product(self, first: Maps, second: Maps) -> float:
        return real_dot(first * self._weights, second) / float(self._weights.sum(dtype=float))

    def _cleaned(self, temperature: Maps) -> Array:
        """Return the map less its noise-weighted fit by all that is projected."""
        cleaned = temperature.astype(float)
        if self._dipole_fit.any():
            cleaned -= self._dipole_map(self._dipole_fit @ self._dipole_overlaps(cleaned))
        for template in self._templates:
            cleaned -= self._mean_product(cleaned, template) * template
        return cleaned

    def _dipole_map(self, amplitudes: Array) -> Maps:
        harmonics = (amplitudes @ _MONOPOLE_AND_DIPOLE)[None]
        return np.asarray(self._grid.synthesize(harmonics, spin=0, threads=self._threads)[0])

    def _dipole_overlaps(self, temperature: Maps) -> list[float]:
        weighted = (temperature * self._weights)[None]
        harmonics = self._grid.analyze(weighted, spin=0, lmax=1, threads=self._threads)
        return [harmonic_dot(unit[None], harmonics) for unit in _MONOPOLE_AND_DIPOLE]
