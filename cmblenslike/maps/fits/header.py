"""What a FITS file's header says, read without touching its data."""

import re
import zlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from math import isqrt
from os import SEEK_CUR
from pathlib import Path
from typing import Any, Literal

from astropy.io import fits
from astropy.utils.data import get_readable_fileobj

from cmblenslike.base.errors import InputError, errors_of
from cmblenslike.base.limits import MAX_ELL, MAX_NSIDE, require_at_most
from cmblenslike.maps.fits.image import CarImage, is_sky_image, unpacked
from cmblenslike.maps.frames import Frame
from cmblenslike.maps.geometry import Geometry
from cmblenslike.maps.geometry.healpix import Healpix

_SILENT = ("", "UNKNOWN", "N/A", "NONE")
_FRAMES: dict[str, Frame] = {"G": "galactic", "E": "ecliptic", "C": "equatorial", "Q": "equatorial"}
_MICROKELVIN = {"": 1e6, "m": 1e3, "milli": 1e3, "u": 1.0, "mu": 1.0, "micro": 1.0}
_UNIT = re.compile(r"(|m|milli|u|mu|micro)k(?:elvin)?(?:cmb|thermodynamic|thermo)?(2?)")
_CHOICES = {
    "ordering": {"RING": "RING", "NEST": "NESTED", "NESTED": "NESTED"},
    "polarization_convention": {"COSMO": "COSMO", "HEALPIX": "COSMO", "IAU": "IAU"},
}


@dataclass(frozen=True)
class MapConventions:
    """What the settings state about a file. Each is needed only where its header is silent."""

    unit: str | None = None
    """K, mK or uK, thermodynamic. A variance is in the square of this."""
    ordering: str | None = None
    """RING or NESTED."""
    polarization_convention: str | None = None
    """COSMO or IAU."""
    masked_by: Path | None = None
    """The file of a mask by which a map was already multiplied."""


@dataclass(frozen=True)
class SkyFile:
    """The header of a map or of harmonics. What it leaves unsaid is None."""

    path: Path
    kind: Literal["map", "alm"]
    columns: tuple[str, ...]
    """A map's columns of values, in upper case; or T, E and B, as far as harmonics have them."""
    units: tuple[str | None, ...]
    """The unit of each of `columns`, as the header spells it."""
    coordinates: Frame | None
    nside: int | None = None
    lmax: int | None = None
    """Of harmonics, if the header gives it or the table's length implies it."""
    ordering: str | None = None
    """As the header spells it, as is `polarization_convention`. `resolve` gives the meaning."""
    polarization_convention: str | None = None
    first_column: int = 0
    """Where `columns` start in the table: at 1 in a partial-sky file, after the pixel numbers."""
    image: CarImage | None = None
    """The layout of a CAR map. Its planes stand for `columns`."""

    @property
    def geometry(self) -> Geometry | None:
        """A map's pixels."""
        if self.image:
            return self.image.geometry
        return Healpix(self.nside) if self.nside else None

    def require_pixels_of(self, geometry: Geometry) -> None:
        """Refuse a map that cannot be put into ``geometry`` without resampling."""
        if self.geometry and not geometry.shares_pixels(self.geometry):
            raise InputError(f"{self.path} has {self.geometry}, but the settings say {geometry}")

    def resolve(self, setting: str, stated: MapConventions) -> str:
        """Return the ``ordering`` or ``polarization_convention`` of the header or the settings."""
        choices = _CHOICES[setting]
        allowed = " or ".join(dict.fromkeys(choices.values()))
        header, given = getattr(self, setting), getattr(stated, setting)
        for value, source in (header, "its header"), (given, "the settings"):
            if value is not None and value.upper() not in choices:
                raise InputError(
                    f"{self.path}: `{setting}` is {value!r} in {source}, not {allowed}"
                )
        meanings = {choices[value.upper()] for value in (header, given) if value is not None}
        if not meanings:
            raise self._silent(setting, allowed)
        if len(meanings) > 1:
            raise self._contradicted(setting, header, given)
        return meanings.pop()

    def scales(self, columns: list[int], stated: MapConventions, *, power: int) -> dict[int, float]:
        """Return what takes each column to uK^power. One with no unit shares that of the rest."""
        given = None if stated.unit is None else self._scale(stated.unit, power, "the settings")
        units = {column: self.units[column] for column in columns}
        found = {unit: self._scale(unit, power, "its header") for unit in units.values() if unit}
        for unit, scale in found.items():
            if given not in (None, scale):
                raise self._contradicted("unit", unit, stated.unit)
        default = given or next(iter(found.values()), None)
        if default is None:
            raise self._silent("unit", "K, mK or uK")
        return {column: found[unit] if unit else default for column, unit in units.items()}

    def _scale(self, unit: str, power: int, source: str) -> float:
        if power < 0:
            inverse, count = re.subn(r"^1?\s*/|-(?=2)", "", unit)
            if count != 1 and source != "the settings":
                raise InputError(f"{self.path}: `unit` is {unit!r} in {source}, not such as uK^-2")
            return 1 / self._scale(inverse, -power, source)
        match = _UNIT.fullmatch(re.sub(r"[\W_]", "", re.sub("[µμ]", "u", unit.lower()), flags=re.A))
        # The settings give the unit of the map even for its variance.
        powers = (1, power) if source == "the settings" else (power,)
        # Without their punctuation, 1/K and K^-2 would pass.
        has_factor_or_inverse = re.search(r"[/\d].|-\d", unit.rstrip(")"))
        if not match or int(match[2] or 1) not in powers or has_factor_or_inverse:
            wanted = "K, mK or uK" if power == 1 else "the square of K, mK or uK"
            remedy = ". For an inverse variance, set `inverse: true`" if power == 2 else ""
            raise InputError(
                f"{self.path}: `unit` is {unit!r} in {source}, not {wanted} in thermodynamic "
                f"(CMB) temperature{remedy}"
            )
        return _MICROKELVIN[match[1]] ** power

    def _silent(self, setting: str, allowed: str) -> InputError:
        return InputError(f"{self.path}: its header is silent, so set `{setting}` to {allowed}")

    def _contradicted(self, setting: str, header: str, given: str | None) -> InputError:
        return InputError(
            f"{self.path}: the settings give `{setting}: {given}`, but its header says {header}"
        )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn whatever a missing or broken FITS file raises into an error that names it."""
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, KeyError, TypeError, ValueError, zlib.error, fits.VerifyError) as e:
        if isinstance(e, OSError) and e.strerror:
            raise InputError(f"cannot read {path}: {e.strerror}") from e
        raise InputError(f"{path} is truncated, damaged or not a FITS table ({e})") from e


def inspect(path: Path) -> SkyFile:
    """Read the header of a HEALPix or CAR map, or the headers of a file of harmonics.

    Parameters
    ----------
    path
        A FITS file, compressed or not.

    Raises
    ------
    InputError
        If the file is missing, holds neither a map nor harmonics, is above the limits on size, or
        is cut short. A compressed map is not unpacked, so only reading it shows that it is cut.
    """
    with _reading(path), closing(_data_headers(path)) as tables:
        first = next(tables, None)
        if first is None:
            raise InputError(f"{path} holds no HEALPix table, and no CAR image")
        if is_sky_image(first):
            return _image_file(path, first)
        names = [(_text(first, f"TTYPE{n + 1}") or "").upper() for n in range(first["TFIELDS"])]
        if [name[:4] for name in names[:3]] == ["INDE", "REAL", "IMAG"]:
            return _harmonics_file(path, [first, *tables])
        return _map_file(path, first, names)


@contextmanager
def open_tables(path: Path) -> Iterator[Iterator[tuple[int, Any]]]:
    """Open a FITS file, and give each table in turn: its number from 1, and astropy's HDU."""
    # Left to unpack as it goes, astropy takes a cut for the end of the file, and skips the CRC.
    with _reading(path), fits.open(path, decompress_in_memory=True) as hdus:
        yield ((number, hdu) for number, hdu in enumerate(hdus) if "TFIELDS" in hdu.header)


@contextmanager
def open_image(path: Path) -> Iterator[Any]:
    """Open a FITS file, and give astropy's HDU of its first image of the sky."""
    with _reading(path), fits.open(path, decompress_in_memory=True) as hdus:
        yield next(hdu for hdu in hdus if is_sky_image(hdu.header))


def choose_table(path: Path, tables: Mapping[int, Any], table: int | str) -> Any:
    """Return the table that has this name or number."""
    for number, hdu in tables.items():
        if str(table).upper() in (str(number), hdu.name):
            return hdu
    raise InputError(f"{path}: `table` is {table!r}, not one of {table_names(tables)}")


def table_names(tables: Mapping[int, Any]) -> str:
    """List tables for a message, each by its number and any name."""
    return ", ".join(f"{number} {hdu.name}".strip() for number, hdu in tables.items())


def _data_headers(path: Path) -> Generator[Any, None, None]:
    """Yield the header of each table or image of the sky, before touching its data.

    `fits.open` moves past the data first, even when lazy, and so unpacks all of a gzipped map.
    """
    with path.open("rb") as raw, get_readable_fileobj(raw, "binary") as stream:
        if not stream.peek(6).startswith(b"SIMPLE"):
            raise InputError(f"{path} is not a FITS file")
        while stream.peek(1)[:1] not in (b"", b"\0"):  # Some files are padded with zeros.
            header = fits.Header.fromfile(stream)
            end, is_compressed = stream.tell() + header.data_size, stream is not raw
            if not is_compressed and end > path.stat().st_size:
                raise InputError(f"{path} is truncated: its header promises {end} bytes")
            if "TFIELDS" in (own := unpacked(header)) or is_sky_image(own):
                yield own
            stream.seek(header.data_size_padded, SEEK_CUR)


def _text(header: Any, key: str) -> str | None:
    value = header.get(key)
    return None if value is None or str(value).strip().upper() in _SILENT else str(value).strip()


def _coordinates(header: Any) -> Frame | None:
    name = (_text(header, "COORDSYS") or "").upper()
    return "equatorial" if name.startswith("EQ") else _FRAMES.get(name[:1])


def _harmonics_file(path: Path, tables: Sequence[Any]) -> SkyFile:
    first, fields = tables[0], tables[:3]
    rows = first["NAXIS2"]
    # A full table has (lmax + 1)(lmax + 2) / 2 rows.
    implied = (isqrt(8 * rows + 1) - 3) // 2
    require_at_most(f"{path}: lmax", implied, MAX_ELL)
    lmax = first.get("MAX-LPOL", implied if (implied + 1) * (implied + 2) == 2 * rows else None)
    units = tuple(_text(table, "TUNIT2") for table in fields)
    return SkyFile(path, "alm", tuple("TEB"[: len(fields)]), units, _coordinates(first), lmax=lmax)


def _image_file(path: Path, header: Any) -> SkyFile:
    with errors_of(path):
        image = CarImage.from_header(header)
    return SkyFile(
        path,
        "map",
        tuple("IQU"[: image.planes]),
        (_text(header, "BUNIT"),) * image.planes,
        image.frame,
        polarization_convention=_text(header, "POLCCONV") or _text(header, "POLCONV"),
        image=image,
    )


def _map_file(path: Path, header: Any, names: Sequence[str]) -> SkyFile:
    explicit = (_text(header, "INDXSCHM") or "").upper() == "EXPLICIT" or names[:1] == ["PIXEL"]
    first_column = 1 if explicit else 0
    # A row holds many pixels if its format starts with a count, as 1024E does.
    repeat = re.match(r"\d+", header["TFORM1"].strip())
    length = header["NAXIS2"] * (int(repeat[0]) if repeat else 1)
    nside = int(header.get("NSIDE", 0 if explicit else isqrt(length // 12)))
    require_at_most(f"{path}: nside", nside, MAX_NSIDE)
    first = header.get("FIRSTPIX", 0)
    ranged = 0 <= first <= header.get("LASTPIX", -1) == first + length - 1 < 12 * nside**2
    pixels_are_known = explicit or ranged or length == 12 * nside**2
    if nside < 1 or not names[first_column:] or not pixels_are_known:
        raise InputError(f"{path} is not a HEALPix map: it has {length} pixels for nside {nside}")
    return SkyFile(
        path,
        "map",
        tuple(names[first_column:]),
        tuple(_text(header, f"TUNIT{n + 1}") for n in range(first_column, len(names))),
        _coordinates(header),
        nside=nside,
        ordering=_text(header, "ORDERING"),
        polarization_convention=_text(header, "POLCCONV"),
        first_column=first_column,
    )
