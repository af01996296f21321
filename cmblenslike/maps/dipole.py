"""Monopoles and dipoles: their components, and their fit to part of the sky."""

import numpy as np

from cmblenslike.maps.grids import Grid, Harmonics, Maps
from cmblenslike.maps.harmonics import truncate
from cmblenslike.theory.spectra import Array

# The harmonics (l, m) = (0, 0), (1, 0), (1, 1) of four real maps.
_MODES = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1j]])
# The same of 1, x, y and z.
_CARTESIAN = np.sqrt(2 * np.pi / 3) * np.array(
    [[np.sqrt(6), 0, 0], [0, 0, -1], [0, 0, 1j], [0, np.sqrt(2), 0]]
)


def dipole_harmonics(components: Array) -> Harmonics:
    """Return the harmonics of f_0 + d . n as one row, given (f_0, d_x, d_y, d_z)."""
    return np.asarray(components @ _CARTESIAN)[None]


def dipole_components(harmonics: Harmonics) -> Array:
    """Undo `dipole_harmonics`. Any higher multipoles are ignored."""
    overlaps = (_CARTESIAN.conj() @ truncate(harmonics, 1)[0]).real
    return np.asarray(overlaps / np.sum(np.abs(_CARTESIAN) ** 2, axis=1))


class DipoleFit:
    """The least-squares fit with these ``weights`` on the pixels of ``grid``, or with even ones."""

    def __init__(self, grid: Grid, weights: Maps | None, *, threads: int) -> None:
        self._grid, self._weights, self._threads = grid, weights, threads
        overlaps = [self._overlaps(self._map(unit, np.dtype(np.float64))) for unit in np.eye(4)]
        self._solver = np.linalg.pinv(np.transpose(overlaps))

    def __call__(self, temperature: Maps) -> Maps:
        """Return the fit to one map, in that map's precision."""
        return self._map(self._solver @ self._overlaps(temperature), temperature.dtype)

    def _map(self, amplitudes: Array, precision: np.dtype[np.floating]) -> Maps:
        harmonics = (amplitudes @ _MODES).astype(np.result_type(precision, 1j))
        return np.asarray(self._grid.synthesize(harmonics[None], spin=0, threads=self._threads)[0])

    def _overlaps(self, temperature: Maps) -> Array:
        weighted = temperature if self._weights is None else temperature * self._weights
        modes = self._grid.analyze(weighted[None], spin=0, lmax=1, threads=self._threads)[0]
        return np.asarray((_MODES.conj() @ modes).real)
