"""Harmonics, masks and spectra as the FITS tables that HEALPix defines.

healpy reads them all. Its own writers are not used because two of the three take no header.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path
from textwrap import wrap
from typing import Any, Self

import numpy as np
from astropy.io import fits

from cmblenslike.base.files import atomic_write
from cmblenslike.maps.fits.image import world_coordinates
from cmblenslike.maps.frames import Frame
from cmblenslike.maps.geometry import Geometry
from cmblenslike.maps.geometry.car import Car
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.grids import Harmonics, Maps, lmax_of
from cmblenslike.maps.harmonics import multipoles
from cmblenslike.theory.spectra import Array

_COMMENT_WIDTH = 72


@dataclass(frozen=True)
class Notes:
    """What a header says beyond the table's layout. All text must be printable ASCII."""

    cards: Mapping[str, tuple[str | float, str]] = field(default_factory=dict)
    """A value and a short comment, by a keyword of up to eight letters."""
    comments: Sequence[str] = ()
    """Paragraphs, which become COMMENT cards."""

    def __add__(self, other: "Notes") -> Self:
        cards, comments = {**self.cards, **other.cards}, [*self.comments, *other.comments]
        return replace(self, cards=cards, comments=comments)

    def add_to(self, header: fits.Header) -> None:
        """Write them into an astropy header."""
        header.update(self.cards)
        for paragraph in self.comments:
            for line in wrap(paragraph, _COMMENT_WIDTH):
                header.add_comment(line)


def write_alm(path: Path, harmonics: Harmonics, notes: Notes) -> None:
    """Write one row of harmonics for ``healpy.read_alm``, in the precision that healpy needs."""
    lmax, (values,) = lmax_of(harmonics), harmonics
    ell = multipoles(lmax)
    m = np.repeat(np.arange(lmax + 1), np.arange(lmax + 1, 0, -1))
    columns = [
        fits.Column("INDEX", "J", unit="l*l+l+m+1", array=ell**2 + ell + m + 1),
        fits.Column("REAL", "D", array=values.real),
        fits.Column("IMAG", "D", array=values.imag),
    ]
    layout = Notes({"MAX-LPOL": (lmax, "Last multipole"), "MAX-MPOL": (lmax, "Last order m")})
    _write_table(path, columns, layout + notes)


def write_mask(path: Path, pixels: Maps, geometry: Geometry, frame: Frame, notes: Notes) -> None:
    """Write one map: as a table for ``healpy.read_map`` or, on CAR, as an image for pixell."""
    if isinstance(geometry, Car):
        image = fits.PrimaryHDU(geometry.rectangle(pixels)[::-1, ::-1].astype(np.float32))
        image.header.update(world_coordinates(geometry, frame))
        _write(path, [image], notes)
        return
    layout: dict[str, tuple[str | float, str]] = {
        "PIXTYPE": ("HEALPIX", "Pixelization"),
        "ORDERING": ("RING", "Order of the pixels"),
        "NSIDE": (Healpix.of(pixels).nside, "Resolution"),
        "FIRSTPIX": (0, "First pixel"),
        "LASTPIX": (pixels.size - 1, "Last pixel"),
        "INDXSCHM": ("IMPLICIT", "Pixels are not numbered"),
        "OBJECT": ("FULLSKY", "Every pixel is listed"),
    }
    _write_table(path, [fits.Column("MASK", "E", array=pixels)], Notes(layout) + notes)


def write_spectra(path: Path, spectra: Mapping[str, Array], notes: Notes) -> None:
    """Write a column for each of ``spectra``, with a row for each l from 0: ``healpy.read_cl``."""
    _write_table(path, [fits.Column(name, "D", array=cl) for name, cl in spectra.items()], notes)


def _write_table(path: Path, columns: Sequence[fits.Column], notes: Notes) -> None:
    _write(path, [fits.PrimaryHDU(), fits.BinTableHDU.from_columns(columns)], notes)


def _write(path: Path, units: list[Any], notes: Notes) -> None:
    notes.add_to(units[-1].header)
    contents = BytesIO()  # astropy refuses a file that was opened exclusively.
    fits.HDUList(units).writeto(contents)
    with atomic_write(path) as stream:
        stream.write(contents.getbuffer())
