"""Instrumental noise: white or coloured, even or uneven.

A noise spectrum here is that of the map as observed: it is not divided by the beam.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.maps.frames import Frame, from_galactic
from cmblenslike.maps.geometry import Geometry
from cmblenslike.maps.grids import Harmonics, Maps
from cmblenslike.maps.harmonics import multiply, multipoles, unit_normal
from cmblenslike.theory.spectra import ARCMIN, Array, up_to

ECLIPTIC_POLE = (96.384, 29.811)
"""Galactic longitude and latitude, in degrees."""


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise of one map, independent between T, Q and U.

    White noise of each pixel's variance is drawn in pixels. Colour then multiplies its
    harmonics, so it leaves the pattern of depth in place.
    """

    geometry: Geometry
    levels: tuple[float, ...]
    """uK-arcmin of T, or of T and of each of Q and U, from the sky's mean variance."""
    relative_variance: Maps | None = None
    """Variance times pixel area, over its mean: one row for all fields, or rows for T, Q and U."""
    colour: Array | None = None
    """N_l over the white level: one row for all fields, or rows for T, E and B."""

    def __post_init__(self) -> None:
        for name in ("levels", "relative_variance", "colour"):
            values = getattr(self, name)
            if values is not None and not 0 <= np.min(values) <= np.max(values) < np.inf:
                raise InputError(f"the noise's {name} must be finite and not negative")
        if len(self.levels) not in (1, 2):
            raise InputError(f"the noise needs a level for T, or for T and P, not {self.levels}")
        for rows in self.relative_variance, self.colour:
            if rows is not None and len(np.atleast_2d(rows)) not in (1, len(self._white_power)):
                raise InputError(f"the noise has {len(rows)} rows for the levels {self.levels}")
        pattern = self.relative_variance
        if pattern is not None and pattern.shape[-1] != self.geometry.npix:
            raise InputError(
                f"the noise variance has {pattern.shape[-1]} pixels, but a map of "
                f"{self.geometry} has {self.geometry.npix}"
            )

    @classmethod
    def from_variance(
        cls, geometry: Geometry, variance: Maps, *, colour: Array | None = None
    ) -> Self:
        """Describe noise by the variance of each pixel.

        Parameters
        ----------
        geometry
            The pixels.
        variance
            In uK^2. Shape (1, npix) for T, or (3, npix) for T, Q and U.
        colour
            N_l over the white level, from l = 0: one row for all fields, or rows for T, E and B.
        """
        # In units of one pixel's area, so that equal pixels leave the variance as it is.
        unit = float(np.max(geometry.areas()))
        power = variance * (geometry.areas() / unit)
        means = geometry.mean(power)
        # Q and U share one level.
        means[1:] = means[1:].sum() / 2
        levels = np.sqrt(means[:2] * unit) / ARCMIN
        power /= np.where(means > 0, means, 1).astype(np.float32)[:, None]
        return cls(geometry, tuple(levels.tolist()), power, colour)

    @cached_property
    def _white_power(self) -> Array:
        return np.array([[(level * ARCMIN) ** 2] for level in (*self.levels, *self.levels[1:])])

    def _even_variance(self, fields: slice, pixels: slice = slice(None)) -> Maps:
        return np.asarray(self._white_power[fields] / self.geometry.areas(pixels), np.float32)

    def variance(self) -> Maps:
        """Return the white variance of each pixel in uK^2, with the rows T, or T, Q and U."""
        relative = self.relative_variance
        if relative is None:
            relative = np.broadcast_to(np.float32(1), self.geometry.npix)
        return np.multiply(self._even_variance(slice(None)), relative, dtype=np.float32)

    def spectra(self, lmax: int) -> dict[str, Array]:
        """Return the whole sky's mean N_l: ``tt``, and with polarization ``ee`` and ``bb``."""
        colour = np.ones(lmax + 1) if self.colour is None else up_to(self.colour, lmax, "the noise")
        return dict(zip(("tt", "ee", "bb"), self._white_power * colour, strict=False))

    def draw_maps(self, rng: np.random.Generator, *, threads: int) -> Maps:
        """Draw single-precision maps. Past the last multipole of ``colour`` they are white."""
        maps = self._white_maps(rng)
        if self.colour is not None:
            grid = self.geometry.grid
            lmax = min(self.colour.shape[-1] - 1, self.geometry.band_limit)
            white = grid.analyze_stokes(maps, lmax=lmax, threads=threads)
            excess = multiply(white, np.sqrt(self.colour) - 1)
            maps += grid.synthesize_stokes(excess, threads=threads)
        return maps

    def draw_harmonics(self, rng: np.random.Generator, *, lmax: int, threads: int) -> Harmonics:
        """Draw the whole sky's harmonics. Even noise needs no transform."""
        if self.relative_variance is None:
            power = np.array(list(self.spectra(lmax).values()))
            harmonics = multiply(unit_normal(len(power), lmax, rng), np.sqrt(power))
            harmonics[1:, [0, 1, lmax + 1]] = 0  # E and B have no l < 2.
            return harmonics
        white = self.geometry.harmonics(self._white_maps(rng), None, lmax=lmax, threads=threads)
        return white if self.colour is None else multiply(white, np.sqrt(self.colour))

    def scale(self, unit: Maps, field: int, pixels: slice = slice(None)) -> None:
        """Give unit normal numbers, in place, the white variance of these pixels of T, Q or U."""
        unit *= np.sqrt(self._even_variance(slice(field, field + 1), pixels)[0])
        if self.relative_variance is not None:
            rows = np.atleast_2d(self.relative_variance)
            unit *= np.sqrt(rows[field % len(rows), pixels])

    def _white_maps(self, rng: np.random.Generator) -> Maps:
        maps = rng.standard_normal((len(self._white_power), self.geometry.npix), dtype=np.float32)
        for field, row in enumerate(maps):
            self.scale(row, field)
        return maps


def stripes(rows: int, lmax: int, rng: np.random.Generator) -> Harmonics:
    """Draw fields with C_l = 1 from l = 2, whose power is all in the modes with |m| <= l / 10.

    Those vary little along the parallels, as the noise of scans along them does. They are also
    strongest towards the poles, so the fields are neither isotropic nor even.
    """
    ell = multipoles(lmax)
    m = np.repeat(np.arange(lmax + 1), np.arange(lmax + 1, 0, -1))
    highest = ell // 10
    gain = np.sqrt((2 * ell + 1) / (2 * highest + 1)) * (m <= highest) * (ell >= 2)
    return np.asarray(unit_normal(rows, lmax, rng) * gain.astype(np.float32))


def knee_colour(*, knee: float, slope: float, lmax: int, plateau: float = 1) -> Array:
    """Return the colour 1 + (knee / l)^slope, which keeps its value below l = ``plateau``."""
    return np.asarray(1 + (knee / np.maximum(np.arange(lmax + 1.0), plateau)) ** slope)


def scan_depth(geometry: Geometry, frame: Frame, contrast: float) -> Maps:
    """Return the `scan_variance` of a scan through the ecliptic poles, for maps in ``frame``."""
    return scan_variance(geometry, contrast=contrast, pole=from_galactic(ECLIPTIC_POLE, frame))


def scan_variance(
    geometry: Geometry, *, contrast: float, pole: tuple[float, float] = ECLIPTIC_POLE
) -> Maps:
    """Return the pattern of variance of a scan in circles through two poles.

    Such a scan, like Planck's, observes a pixel for a time proportional to 1 / cos(b), at the
    latitude b from its equator. That is softened near the poles, so that the variance goes as

        sqrt(cos(b)^2 + sin(b)^2 / contrast^2).

    Parameters
    ----------
    geometry
        The pixels.
    contrast
        The variance on the scan's equator over that at its poles, at least 1.
    pole
        A longitude and latitude in degrees.

    Returns
    -------
    Maps
        Shape (1, npix), with a mean of 1 over the whole sky.
    """
    if not 1 <= contrast < np.inf:
        raise InputError(f"the noise contrast must be at least 1, not {contrast}")

    def pattern_on(pixels: Geometry) -> Maps:
        variance = pixels.grid.cosine_from(*pole)
        variance **= 2
        variance *= contrast**-2 - 1
        return np.sqrt(np.maximum(variance + 1, contrast**-2), out=variance)

    variance = pattern_on(geometry)
    everywhere = variance if geometry.whole_sky == geometry else pattern_on(geometry.whole_sky)
    variance /= float(everywhere.mean(dtype=float))
    return variance
