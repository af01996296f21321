"""CAR maps in FITS images, as pixell writes them and ACT releases them."""

from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.maps.frames import Frame
from cmblenslike.maps.geometry.car import Car
from cmblenslike.maps.grids import Maps

_FRAMES: dict[tuple[str, str], Frame] = {
    ("RA---CAR", "DEC--CAR"): "equatorial",
    ("GLON-CAR", "GLAT-CAR"): "galactic",
    ("ELON-CAR", "ELAT-CAR"): "ecliptic",
}
_ROTATIONS = ("PC1_2", "PC2_1", "CD1_2", "CD2_1", "CROTA2")


def unpacked(header: Any) -> Any:
    """Return a header as it is, or that of the image which a table holds in compressed tiles."""
    if not header.get("ZIMAGE"):
        return header
    image = header.copy()
    image.update({key[1:]: header[key] for key in header["ZNAXIS*"]})
    del image["TFIELDS"]
    return image


def is_sky_image(header: Any) -> bool:
    """Return whether a header is that of an image with coordinates."""
    return "TFIELDS" not in header and header.get("NAXIS", 0) >= 2 and "CTYPE1" in header


@dataclass(frozen=True)
class CarImage:
    """Where an image's pixels lie on the sky."""

    geometry: Car
    frame: Frame
    planes: int
    """1 for T or any single map, and 3 for T, Q and U."""
    southwards: bool
    """Whether the rows run from north to south. ACT's do not."""
    eastwards: bool
    """Whether longitude rises along a row. In ACT's it falls."""
    rounding: str | None
    """The ``ZQUANTIZ`` of a compression that rounded the values. None if it lost nothing."""

    @classmethod
    def from_header(cls, header: Any) -> Self:
        """Read the world coordinates (Calabretta and Greisen, astro-ph/0207413)."""
        axes = tuple(str(header.get(f"CTYPE{n}", "")).strip().upper() for n in (1, 2))
        if axes not in _FRAMES:
            raise InputError(f"its axes are {' and '.join(axes)}, not those of a CAR map")
        is_turned = any(header.get(key, 0) for key in _ROTATIONS) or header.get("LONPOLE", 0) % 360
        if is_turned or header.get("CRVAL2", 0) or header.get("LATPOLE", 90) <= 0:
            raise InputError("its CAR rows are not parallels: it is rotated, or CRVAL2 is not 0")
        if any(str(header.get(f"CUNIT{n}", "deg")).strip().lower()[:3] != "deg" for n in (1, 2)):
            raise InputError("its coordinates are not in degrees")
        (width, longitudes), (height, latitudes) = (_axis(header, n) for n in (1, 2))
        shape = header["NAXIS2"], header["NAXIS1"]
        car = Car.from_steps(max(latitudes), min(longitudes), shape, (abs(height), abs(width)))
        frame = _FRAMES[axes[0], axes[1]]
        return cls(car, frame, _planes(header), height < 0, width > 0, _rounding(header))

    @property
    def keeps_zeros(self) -> bool:
        """Whether zeros are still zeros. The default dithering of ``fpack`` makes noise of them."""
        return self.rounding != "SUBTRACTIVE_DITHER_1"

    def read(self, hdu: Any, planes: list[int], onto: Car) -> Maps:
        """Return planes in the pixels of ``onto``, with NaN where the image has none.

        Rows that ``onto`` lacks are not read.
        """
        own, place = self.geometry, onto.place_of(self.geometry)
        assert place is not None
        maps = np.full((len(planes), onto.npix), np.nan, np.float32)
        first, stop = max(place[0], 0), min(place[0] + own.rows, onto.rows)
        if stop <= first:
            return maps
        image = hdu.data.reshape(-1, own.rows, own.columns)
        image = image[:, :: 1 if self.southwards else -1, :: 1 if self.eastwards else -1]
        image = image[:, first - place[0] : stop - place[0]]
        # The image may start within the rectangle, or reach into it from the west, or both.
        for start in place[1], place[1] - onto.around:
            west, east = max(start, 0), min(start + own.columns, onto.columns)
            for target, plane in zip(onto.rectangle(maps), planes, strict=True):
                if west < east:
                    target[first:stop, west:east] = image[plane, :, west - start : east - start]
        return maps


def world_coordinates(car: Car, frame: Frame) -> dict[str, str | float]:
    """Return the header of an image of ``car`` in which latitude rises and longitude falls."""
    kinds = next(axes for axes, own in _FRAMES.items() if own == frame)
    keys = {"CTYPE": kinds, "CUNIT": ("deg", "deg"), **car.image_axes._asdict()}
    return {f"{key.upper()}{n + 1}": both[n] for key, both in keys.items() for n in range(2)}


def _rounding(header: Any) -> str | None:
    is_scaled = "ZSCALE" in header or "ZSCALE" in header["TTYPE*"].values()
    if header.get("ZBITPIX", 0) >= 0 or not is_scaled:
        return None
    return str(header.get("ZQUANTIZ", "NO_DITHER")).strip().upper()


def _axis(header: Any, n: int) -> tuple[float, list[float]]:
    """Return an axis's step, and the coordinates of its two end pixels."""
    step = header.get(f"CD{n}_{n}") or header[f"CDELT{n}"] * header.get(f"PC{n}_{n}", 1)
    value, pixel = header.get(f"CRVAL{n}", 0), header.get(f"CRPIX{n}", 0)
    return step, [value + step * (end - pixel) for end in (1, header[f"NAXIS{n}"])]


def _planes(header: Any) -> int:
    lengths = [header[f"NAXIS{n}"] for n in range(3, header["NAXIS"] + 1)]
    if prod(lengths) not in (1, 3):
        raise InputError(f"it holds {prod(lengths)} maps, not one or T, Q and U")
    for n, length in enumerate(lengths, 3):
        kind = str(header.get(f"CTYPE{n}", "")).strip().upper()
        step = header.get(f"CDELT{n}", 1)
        first = header.get(f"CRVAL{n}", 1) + step * (1 - header.get(f"CRPIX{n}", 1))
        is_stokes = (first, step) == (1, 1) if kind == "STOKES" else not kind or length == 1
        if not is_stokes:
            raise InputError(f"its axis {n} ({kind}) does not run over I, Q and U")
    return int(prod(lengths))
