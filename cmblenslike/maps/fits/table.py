"""HEALPix maps and harmonics, which FITS files hold as tables."""

from pathlib import Path
from typing import Any

import ducc0
import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.maps.fits.header import (
    MapConventions,
    SkyFile,
)
from cmblenslike.maps.grids import Harmonics, Maps

UNSEEN_BEYOND = 1e29  # HEALPix marks missing pixels with -1.6375e30, in either precision.
_PIXELS_AT_ONCE = 2**22


def is_nested(file: SkyFile, stated: MapConventions) -> bool:
    """Tell whether a map is in the NESTED order, and refuse one whose order is unknown."""
    nested = not file.image and file.resolve("ordering", stated) == "NESTED"
    if nested and (file.nside or 0).bit_count() != 1:
        raise InputError(f"{file.path}: a NESTED map's nside is a power of two, not {file.nside}")
    return nested


def ring_maps(file: SkyFile, table: Any, wanted: list[int], *, nested: bool) -> Maps:
    """Copy columns to their pixels, a few rows at a time to bound the memory. The rest is NaN."""
    base = ducc0.healpix.Healpix_Base(file.nside, "NEST" if nested else "RING")
    maps = np.full((len(wanted), base.npix()), np.nan, np.float32)
    columns = [table.data.field(file.first_column + column) for column in wanted]
    first = 0 if columns[0].size == base.npix() else table.header.get("FIRSTPIX", 0)
    per_row = columns[0][:1].size or 1
    step = max(_PIXELS_AT_ONCE // per_row, 1)
    for start in range(0, len(columns[0]), step):
        values = [column[start : start + step].ravel() for column in columns]
        if file.first_column == 1:
            pixels = table.data.field(0)[start : start + step].ravel().astype(np.int64)
        else:
            pixels = first + start * per_row + np.arange(len(values[0]))
        if pixels.min() < 0 or pixels.max() >= base.npix():
            raise InputError(f"{file.path} lists pixels that nside {file.nside} does not have")
        places = base.nest2ring(pixels) if nested else pixels
        if file.first_column == 0 and not nested:
            places = slice(pixels[0], pixels[-1] + 1)  # Far faster than the same indices.
        for row, part in zip(maps, values, strict=True):
            row[places] = part
    return maps


def read_harmonics(path: Path, table: Any, lmax: int, scale: float) -> Harmonics:
    """Return one table's harmonics times ``scale``, in healpy's order."""
    index, real, imaginary = (table.data.field(n).ravel() for n in range(3))
    ell = np.sqrt(np.maximum(index - 1.0, 0)).astype(np.int64)
    m = index - 1 - ell * (ell + 1)
    if (m < 0).any():
        raise InputError(f"{path}: its index is not l^2 + l + m + 1 with m >= 0")
    for name, last in ("l", ell.max()), ("m", m.max()):
        if last < lmax:
            raise InputError(f"{path} ends at {name} = {last}, but {name} = {lmax} is needed")
    used = ell <= lmax
    values = real[used] + 1j * imaginary[used]
    if not (np.abs(values) < UNSEEN_BEYOND).all():
        raise InputError(f"{path} has harmonics that are NaN, infinite or UNSEEN")
    harmonics = np.zeros((lmax + 1) * (lmax + 2) // 2, np.complex64)
    # healpy's order: all l of m = 0, then all l of m = 1, and so on.
    harmonics[(m * (2 * lmax + 1 - m) // 2 + ell)[used]] = scale * values
    return harmonics
