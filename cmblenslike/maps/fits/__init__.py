"""Reading users' FITS files as single-precision maps in uK, in the COSMO convention.

astropy reads the tables. This package adds what healpy's readers leave out: units, the sign of U,
columns found by name, and the refusal to guess an ordering. Those readers are not used because they
fail on a range of pixels and on harmonics that omit some l, and wrap a negative pixel number.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError, errors_of
from cmblenslike.maps.fits.columns import mask_column, sky_columns, stokes_columns, variance_columns
from cmblenslike.maps.fits.header import (
    MapConventions,
    SkyFile,
    choose_table,
    inspect,
    open_image,
    open_tables,
)
from cmblenslike.maps.fits.table import UNSEEN_BEYOND, is_nested, read_harmonics, ring_maps
from cmblenslike.maps.geometry import Geometry
from cmblenslike.maps.geometry.car import Car
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.grids import Harmonics, Maps
from cmblenslike.maps.masks import regraded

__all__ = [
    "MapConventions",
    "SkyFile",
    "SkyMap",
    "check_potential",
    "check_sky",
    "inspect",
    "read_alm",
    "read_map",
    "read_mask",
    "read_potential",
    "read_template",
    "read_variance",
]

_NOTHING_STATED = MapConventions()
_LEAST_WEIGHT = 1e-20  # Below it, a masked map in K leaves the range of single precision.


@dataclass(frozen=True, eq=False)
class SkyMap:
    """Maps in the order of their geometry, and where they have values."""

    maps: Maps
    """Shape (1, npix) for T, or (3, npix) for T, Q and U. Zero where not `valid`."""
    valid: NDArray[np.bool_]
    """Shape (npix,). False at a pixel that any of the rows lacks."""


def check_sky(path: Path, *, polarized: bool, stated: MapConventions = _NOTHING_STATED) -> SkyFile:
    """Return the header, after the checks of `read_map` or `read_alm` that need no data."""
    file = inspect(path)
    sky_columns(file, polarized, stated)
    if stated.masked_by and file.kind != "map":
        raise InputError(f"{path} holds harmonics, but `masked_by` can be undone only in a map")
    return file


def read_map(
    source: Path | SkyFile,
    *,
    polarized: bool,
    stated: MapConventions = _NOTHING_STATED,
    geometry: Geometry | None = None,
) -> SkyMap:
    """Read a HEALPix or CAR map of the whole sky or of part of it.

    Parameters
    ----------
    source
        A path, or the header that `inspect` read from it.
    polarized
        Whether to read Q and U as well as T.
    stated
        The conventions that the header leaves out. They may not contradict it.
    geometry
        For a CAR file, the pixels to put it in: its own, or another rectangle of them.

    Returns
    -------
    SkyMap
        In uK, the geometry's order and the COSMO convention. Pixels that are UNSEEN, NaN, equal to
        the header's BAD_DATA, or not listed are not valid. A mask that it was ``masked_by`` is
        divided out, and the pixels that this cut are not valid either.

    Raises
    ------
    InputError
        If the file is damaged, lacks a column or any valid pixel, or a convention is unknown.
    """
    file = _of_kind(source, "map")
    sky = _read_columns(file, sky_columns(file, polarized, stated), stated, geometry)
    if stated.masked_by is None:
        return sky
    # Only the very weights that it was multiplied by can be divided out.
    mask_file, pixels = _of_kind(stated.masked_by, "map"), geometry or file.geometry
    assert pixels is not None
    mask_file.require_pixels_of(pixels)
    ordering = MapConventions(ordering=mask_file.ordering or stated.ordering)
    mask = read_mask(stated.masked_by, stated=ordering, geometry=pixels)
    _require_exact(file, "dividing by `masked_by` would magnify its rounding errors")
    valid = sky.valid & (mask > _LEAST_WEIGHT)
    return SkyMap(np.divide(sky.maps, mask, out=np.zeros_like(sky.maps), where=valid), valid)


def read_variance(
    path: Path,
    *,
    polarized: bool,
    inverse: bool = False,
    stated: MapConventions = _NOTHING_STATED,
    geometry: Geometry | None = None,
) -> SkyMap:
    """Read the noise variance of each pixel.

    Parameters
    ----------
    path
        In a HEALPix file, the columns are those named like Planck's II_COV, QQ_COV and UU_COV, or
        else as for a map. A CAR file of one plane is that of T, and Q and U have twice as much.
    polarized
        Whether to read the variances of Q and U as well as that of T.
    inverse
        Whether the file holds one over the variance, as ACT's ``ivar`` files do.
    stated
        The conventions that the header leaves out. They may not contradict it.
    geometry
        For a CAR file, the pixels to put it in: its own, or another rectangle of them.

    Returns
    -------
    SkyMap
        In uK^2. A pixel with a variance of zero is not valid.
    """
    file = _of_kind(path, "map")
    _require_zeros(file)
    is_doubled = polarized and file.image is not None and file.image.planes == 1
    polarized &= not is_doubled
    scales = file.scales(variance_columns(file, polarized), stated, power=-2 if inverse else 2)
    variance = _read_columns(file, scales, stated, geometry).maps
    if variance.min() < 0:
        raise InputError(f"{path} has negative values, so it is not a map of variance")
    valid = variance.min(axis=0) > (1 / UNSEEN_BEYOND if inverse else 0)
    variance[:, ~valid] = 0
    if inverse:
        np.divide(1, variance, out=variance, where=valid)
    return SkyMap(variance * np.array([[1], [2], [2]], "f4") if is_doubled else variance, valid)


def read_mask(
    path: Path,
    *,
    column: str | None = None,
    stated: MapConventions = _NOTHING_STATED,
    geometry: Geometry | None = None,
) -> Maps:
    """Read a mask.

    Parameters
    ----------
    path
        A file of weights from 0 to 1. Up to 0.01 beyond those is clipped.
    column
        The name of the mask's column, if the file holds several maps.
    stated
        The ordering, if the header leaves it out.
    geometry
        The pixels to put it in. For a CAR file they are its own, or another rectangle of them. A
        HEALPix mask of another nside is `regraded`.

    Returns
    -------
    Maps
        Shape (npix,). Zero where the file has no value.
    """
    file = _of_kind(path, "map")
    choose = f"set `column` to one of {', '.join(file.columns)}"
    if (index := mask_column(file, column)) is None:
        raise InputError(f"{path}: {choose}")
    _require_zeros(file)
    nside = geometry.nside if isinstance(geometry, Healpix) and file.nside else None
    mask: Maps = _read_columns(file, {index: 1.0}, stated, None if nside else geometry).maps[0]
    # Tapers that were made by smoothing ring a little past 0 and 1. A sky in K is far below 1.
    if mask.min() < -1e-2 or not 0.5 < mask.max() <= 1 + 1e-2:
        remedy = f": {choose}" if len(file.columns) > 1 else ""
        raise InputError(
            f"{path} runs from {mask.min():g} to {mask.max():g}, but a mask runs from 0 where the "
            f"sky is cut to 1 where it is kept{remedy}"
        )
    np.clip(mask, 0, 1, out=mask)
    with errors_of(path):
        return regraded(mask, nside) if nside else mask


def read_template(
    path: Path, *, stated: MapConventions = _NOTHING_STATED, geometry: Geometry | None = None
) -> Maps:
    """Read a temperature map of any unit, of shape (1, npix). Missing pixels are zero."""
    file = _of_kind(path, "map")
    return _read_columns(
        file, dict.fromkeys(stokes_columns(file, False), 1.0), stated, geometry
    ).maps


def read_alm(
    source: Path | SkyFile, *, polarized: bool, lmax: int, stated: MapConventions = _NOTHING_STATED
) -> Harmonics:
    """Read harmonics, from a table for each field as `healpy.write_alm` writes them.

    Parameters
    ----------
    source
        A path, or the header that `inspect` read from it.
    polarized
        Whether to read E and B as well as T. They do not depend on a convention for U.
    lmax
        The last multipole wanted. The file must reach it in both l and m.
    stated
        The unit, if the header leaves it out.

    Returns
    -------
    Harmonics
        The rows T, or T, E and B, in uK. Coefficients that the file does not list are zero.
    """
    file = _of_kind(source, "alm")
    scales = sky_columns(file, polarized, stated)
    with open_tables(file.path) as tables:
        fields = zip(scales.values(), tables, strict=False)
        return np.array([read_harmonics(file.path, hdu, lmax, unit) for unit, (_, hdu) in fields])


def check_potential(path: Path) -> SkyFile:
    """Refuse, from the header alone, a file that does not hold harmonics."""
    return _of_kind(path, "alm")


def read_potential(path: Path, *, lmax: int, table: int | str = 1) -> Harmonics:
    """Read the harmonics of a lensing potential, which have no unit.

    Parameters
    ----------
    path
        A file as `healpy.write_alm` writes it.
    lmax
        The last multipole wanted. The file must reach it in both l and m.
    table
        The table's name, or its number from 1.

    Returns
    -------
    Harmonics
        One row.
    """
    check_potential(path)
    with open_tables(path) as tables:
        return read_harmonics(path, choose_table(path, dict(tables), table), lmax, 1.0)[None]


def _of_kind(source: Path | SkyFile, kind: str) -> SkyFile:
    file = source if isinstance(source, SkyFile) else inspect(source)
    if file.kind != kind:
        described = {"map": "a map", "alm": "harmonics"}
        raise InputError(f"{file.path} holds {described[file.kind]}, not {described[kind]}")
    return file


def _require_zeros(file: SkyFile) -> None:
    if file.image and not file.image.keeps_zeros:
        _require_exact(file, "its dithering has turned the zeros, which mark the cut, into noise")


def _require_exact(file: SkyFile, harm: str) -> None:
    if file.image and file.image.rounding:
        raise InputError(
            f"{file.path} was compressed with loss, and {harm}. Give the original, or compress "
            "that without loss (fpack -g -q 0)"
        )


def _read_columns(
    file: SkyFile, scales: dict[int, float], stated: MapConventions, geometry: Geometry | None
) -> SkyMap:
    """Read the columns that `scales` lists, each times its factor."""
    if geometry:
        file.require_pixels_of(geometry)
    if file.image:
        if not isinstance(geometry, Car):
            raise InputError(f"{file.path} is a CAR map, but a HEALPix map is needed here")
        with open_image(file.path) as hdu:
            maps, marker = file.image.read(hdu, list(scales), geometry), None
    else:
        with open_tables(file.path) as tables:
            _, table = next(tables)
            maps = ring_maps(file, table, list(scales), nested=is_nested(file, stated))
            marker = table.header.get("BAD_DATA")
    valid = np.ones(maps.shape[1], bool)
    for row in maps:
        valid &= np.abs(row) < UNSEEN_BEYOND
        if isinstance(marker, int | float):
            valid &= row != np.float32(marker)
    if not valid.any():
        raise InputError(f"{file.path} has no valid pixel: all are NaN, UNSEEN or out of range")
    if not valid.all():
        maps[:, ~valid] = 0
    maps *= np.array(list(scales.values()), np.float32)[:, None]
    return SkyMap(maps, valid)
