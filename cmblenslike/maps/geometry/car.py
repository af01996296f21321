"""Plate carree (CAR) pixels, as pixell writes them: even steps in both coordinates."""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil, floor
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from ducc0.healpix import ang2vec
from numpy.typing import NDArray
from scipy import fft, ndimage

from cmblenslike.base.errors import InputError
from cmblenslike.base.limits import MAX_CAR_PIXELS, require_at_most
from cmblenslike.maps.geometry import Geometry, Pixels, Region
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.grids import Grid, Harmonics, Maps, by_spin, lmax_of
from cmblenslike.theory.spectra import Array

_MISPLACEMENT = 1e-3  # In pixels. Headers give steps to 12 digits or so.
_WINDOW_ANGLES, _WINDOW_LATITUDES = 8, 32


def _whole(pixels: float) -> int | None:
    return round(pixels) if abs(pixels - round(pixels)) < _MISPLACEMENT else None


def _steps_in(degrees: float, step: float) -> int:
    if not step > 0 or not (count := _whole(degrees / step)):
        raise InputError(
            f"pixels of {60 * step:.6g} arcmin do not fit evenly into {degrees:g} degrees"
        )
    return count


class ImageAxes(NamedTuple):
    """The world coordinates of a FITS image, each for longitude and then latitude."""

    cdelt: tuple[float, float]
    crval: tuple[float, float]
    crpix: tuple[float, float]


@dataclass(frozen=True)
class Car(Geometry):
    """A rectangle of CAR pixels. Angles are in degrees.

    A map holds only the rectangle's rings, but each of them whole, starting at the rectangle's
    western column. `rectangle` gives the part with data, and the rest is outside the `footprint`.
    """

    north: float
    """The latitude of the centres of the first row."""
    west: float
    """The longitude of the centres of the first column."""
    rows: int
    columns: int
    height: float
    """That of a pixel."""
    around: int
    """The number of pixels in a whole ring."""

    def __post_init__(self) -> None:
        pole = 90 + _MISPLACEMENT * self.height
        if self.rows < 2 or self.columns < 2:
            raise InputError("the CAR rectangle needs at least two rows and two columns")
        if not -pole <= self._south < self.north <= pole or self.columns > self.around:
            raise InputError("the CAR rectangle reaches past a pole, or more than around the sky")
        require_at_most("the number of pixels in the CAR rings", self.npix, MAX_CAR_PIXELS)

    @classmethod
    def from_steps(
        cls, north: float, west: float, shape: tuple[int, int], steps: tuple[float, float]
    ) -> Self:
        """Return the rectangle of ``shape`` (rows, columns) and ``steps`` (height, width)."""
        return cls(north, west % 360, *shape, steps[0], _steps_in(360, steps[1]))

    @classmethod
    def from_resolution(
        cls,
        arcmin: float,
        *,
        latitudes: tuple[float, float] | None = None,
        longitudes: tuple[float, float] | None = None,
    ) -> "Car":
        """Return the pixels of pixell's ``fullsky_geometry``, or those that `cropped` keeps."""
        rows = _steps_in(180, arcmin / 60)
        height = 180 / rows
        north = 90 - height / 2
        first, count = _rows_within(north, rows, height, latitudes)
        band = cls(north - first * height, 180 + height, count, 2 * rows, height, 2 * rows)
        return band.cropped(longitudes=longitudes)

    def cropped(
        self,
        *,
        latitudes: tuple[float, float] | None = None,
        longitudes: tuple[float, float] | None = None,
    ) -> "Car":
        """Keep the pixels with centres from south to north, and from west eastwards to east."""
        first, rows = _rows_within(self.north, self.rows, self.height, latitudes)
        band = replace(self, north=self.north - first * self.height, rows=rows)
        if longitudes is None:
            return band
        west, east = longitudes
        start = (west - self.west) % 360 / self.width
        span = ((east - west) % 360 or 360) / self.width
        wanted = np.arange(ceil(start - _MISPLACEMENT), floor(start + span + _MISPLACEMENT) + 1)
        wanted = wanted[: self.around]
        kept = wanted[wanted % self.around < self.columns]
        if not len(kept) or (np.diff(kept) > 1).any():
            raise InputError(f"longitudes {west:g} to {east:g} are not one piece of {self}")
        return replace(band, west=(self.west + int(kept[0]) * self.width) % 360, columns=len(kept))

    def __str__(self) -> str:
        return (
            f"CAR with {self.rows} x {self.columns} pixels of {60 * self.height:.4g} x "
            f"{60 * self.width:.4g} arcmin from ({self.west:.6g}, {self.north:.6g}) degrees"
        )

    @property
    def width(self) -> float:
        """That of a pixel, in longitude."""
        return 360 / self.around

    @property
    def _south(self) -> float:
        return self.north - (self.rows - 1) * self.height

    def _colatitudes(self, rows: NDArray[Any]) -> Array:
        return np.asarray(np.radians(90 - self.north + rows * self.height).clip(0, np.pi))

    @property
    def grid(self) -> Grid:
        return _grid(self)

    @property
    def npix(self) -> int:
        return self.rows * self.around

    @property
    def band_limit(self) -> int:
        return round(180 / max(self.height, self.width)) - 1

    @property
    def whole_sky(self) -> Geometry:
        return Healpix(256)

    def rectangle(self, maps: NDArray[Any]) -> NDArray[Any]:
        """Return a view of the pixels in the footprint, as (..., row, column)."""
        return maps.reshape(*maps.shape[:-1], self.rows, self.around)[..., : self.columns]

    def footprint(self) -> Region:
        inside = np.zeros(self.npix, bool)
        self.rectangle(inside)[:] = True
        return inside

    def shares_pixels(self, other: Geometry) -> bool:
        return isinstance(other, Car) and self.place_of(other) is not None

    def place_of(self, other: "Car") -> tuple[int, int] | None:
        """Return the row and column of another rectangle's first pixel, if its pixels are ours."""
        row = _whole((self.north - other.north) / self.height)
        column = _whole((other.west - self.west) / self.width)
        drift = abs(other.height / self.height - 1) * other.rows
        if row is None or column is None or other.around != self.around or drift > _MISPLACEMENT:
            return None
        return row, column % self.around

    def areas(self, pixels: slice = slice(None)) -> Maps:
        start, stop, _ = pixels.indices(self.npix)
        first, last = start // self.around, ceil(stop / self.around)
        whole_rings = self.grid.pixel_area[first:last].astype(np.float32).repeat(self.around)
        return whole_rings[start - first * self.around : stop - first * self.around]

    def _ring_sums(self, maps: NDArray[Any]) -> Array:
        rings = maps.reshape(*maps.shape[:-1], self.rows, self.around)
        return np.asarray(rings.sum(axis=-1, dtype=float) * self.grid.pixel_area)

    def mean(self, maps: NDArray[Any]) -> Any:
        return self._ring_sums(maps).sum(axis=-1) / (4 * np.pi)

    def directions(self, pixels: Pixels) -> Array:
        rows, columns = np.divmod(pixels, self.around)
        longitudes = np.radians((self.west + columns * self.width) % 360)
        return np.asarray(ang2vec(np.column_stack([self._colatitudes(rows), longitudes])))

    def discs(self, centres: Array, radius: float) -> Region:
        inside, theta = np.zeros((self.rows, self.around), bool), self.grid.theta
        height, width = np.radians([self.height, self.width])
        for colatitude, longitude in centres:
            middle = (longitude - np.radians(self.west)) / width
            if 0 <= (row := round((colatitude - theta[0]) / height)) < self.rows:
                inside[row, round(middle) % self.around] = True
            rows = np.arange(*np.searchsorted(theta, [colatitude - radius, colatitude + radius]))
            # The spherical law of cosines gives how far the disc reaches along each ring.
            sines = np.maximum(np.sin(theta[rows]) * np.sin(colatitude), 1e-30)
            cosines = (
                np.cos(min(radius, np.pi)) - np.cos(theta[rows]) * np.cos(colatitude)
            ) / sines
            for row, reach in zip(rows, np.arccos(cosines.clip(-1, 1)) / width, strict=True):
                first = ceil(middle - reach)
                start, count = first % self.around, floor(middle + reach) + 1 - first
                inside[row, start : start + count] = True
                inside[row, : max(start + count - self.around, 0)] = True
        return inside.ravel()

    def rim(self, kept: Region) -> Array:
        # One more row on each side stands for the sky beyond the rings, unless a pole is there.
        rings = np.pad(kept.reshape(self.rows, self.around), ((1, 1), (0, 0)))
        rim = ndimage.maximum_filter(rings, size=3, mode=("constant", "wrap")) & ~rings
        rim[0] &= self.north + self.height < 90 + _MISPLACEMENT * self.height
        rim[-1] &= self._south - self.height > -90 - _MISPLACEMENT * self.height
        return self.directions(np.flatnonzero(rim) - self.around)

    def pixel_window(
        self, lmax: int, *, mask: Maps | None = None, folder: Path | None = None
    ) -> Array:
        """Return the rms of sinc(l_x w / 2) sinc(l_y h / 2) over directions and the masked sky.

        Here h is a pixel's height, and w its width, which shrinks with the cosine of the latitude.
        """
        weights = self._ring_sums(self.footprint() if mask is None else mask**2)
        groups = np.array_split(np.flatnonzero(weights), _WINDOW_LATITUDES)
        angles = (np.arange(_WINDOW_ANGLES) + 0.5) * np.pi / (2 * _WINDOW_ANGLES)
        ell = np.arange(lmax + 1.0)[:, None]
        cycles_a_degree, power = np.sqrt(ell * (ell + 1)) / 360, np.zeros(lmax + 1)
        along_y = np.sinc(cycles_a_degree * np.sin(angles) * self.height)
        for rings in filter(len, groups):
            width = self.width * np.average(np.sin(self.grid.theta[rings]), weights=weights[rings])
            along_x = np.sinc(cycles_a_degree * np.cos(angles) * width)
            power += weights[rings].sum() * np.mean((along_x * along_y) ** 2, axis=1)
        return np.tile(np.sqrt(power / weights.sum()), (3, 1))

    def pixel_means(self, harmonics: Harmonics, *, threads: int) -> Maps:
        """Return the mean over each pixel of T, or of T, Q and U: the exact window."""
        lmax = lmax_of(harmonics)
        orders = np.arange(lmax + 1)
        along_rings = np.sinc(orders / self.around).astype(harmonics.real.dtype)
        averaged = harmonics * along_rings.repeat(lmax + 1 - orders)
        transform, height = self.grid.transform(lmax, harmonics.dtype), np.radians(self.height)
        return np.concatenate(
            [
                transform.band_means(rows, height=height, spin=spin, threads=threads)
                for spin, rows in by_spin(averaged)
            ]
        )

    def cut_stripes(self, maps: Maps, *, lx: float, ly: float, threads: int) -> None:
        """Remove Fourier modes of the rectangle, with wavenumbers as pixell's ``laxes`` gives them.

        So a pixel's width is taken to be its mean over the rows.
        """
        height = np.radians(self.height)
        width = self.grid.pixel_area.mean() / height
        for field in self.rectangle(maps):
            for axis, size, cut in (1, width, lx), (0, height, ly):
                length = field.shape[axis]
                if count := np.count_nonzero(2 * np.pi * fft.rfftfreq(length, size) < cut):
                    modes = fft.rfft(field, axis=axis, workers=threads)
                    modes.swapaxes(0, axis)[:count] = 0
                    field[:] = fft.irfft(modes, length, axis=axis, workers=threads)

    @property
    def image_axes(self) -> ImageAxes:
        """Those of the `rectangle` with its rows and columns reversed, as in ACT's files."""
        middle = (self.west + (self.columns - 1) * self.width / 2 + 180) % 360 - 180
        reference = (self.columns + 1) / 2, 1 - self._south / self.height
        return ImageAxes((-self.width, self.height), (middle, 0.0), reference)

    def to_enmap(self, maps: Maps) -> Any:
        """Return the footprint of maps as a pixell ``ndmap``. It needs the extra ``pixell``.

        Its axes are those of ACT's files, with declination rising and right ascension falling.
        """
        try:
            from pixell import enmap, wcsutils
        except ImportError as error:
            raise InputError('this needs pixell: pip install "cmblenslike[pixell]"') from error
        wcs = wcsutils.WCS(naxis=2)
        wcs.wcs.ctype = ["RA---CAR", "DEC--CAR"]
        wcs.wcs.cdelt, wcs.wcs.crval, wcs.wcs.crpix = self.image_axes
        return enmap.enmap(self.rectangle(maps)[..., ::-1, ::-1], wcs)


def _rows_within(
    north: float, rows: int, height: float, latitudes: tuple[float, float] | None
) -> tuple[int, int]:
    """Return the first row between two latitudes, and the number of those rows."""
    lowest, highest = latitudes or (-90, 90)
    first = max(ceil((north - highest) / height - _MISPLACEMENT), 0)
    return first, min(floor((north - lowest) / height + _MISPLACEMENT) + 1, rows) - first


@lru_cache(maxsize=16)
def _grid(car: Car) -> Grid:
    rows = np.arange(car.rows)
    edges = np.cos(car._colatitudes(np.arange(car.rows + 1) - 0.5))
    nphi = np.full(car.rows, car.around, np.uint64)
    areas = -np.diff(edges) * np.radians(car.width)
    phi0 = np.full(car.rows, np.radians(car.west))
    return Grid.end_to_end(car._colatitudes(rows), nphi, phi0, areas)
