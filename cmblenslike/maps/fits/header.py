"""What a HEALPix FITS file's header says, read without touching its data."""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import isqrt
from os import SEEK_END
from pathlib import Path
from typing import IO, Any, Literal

from astropy.io import fits
from astropy.utils.data import get_readable_fileobj

from cmblenslike.base.errors import InputError
from cmblenslike.base.limits import MAX_ELL, MAX_NSIDE, require_at_most
from cmblenslike.maps.frames import Frame

_BLOCK = 2880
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


@dataclass(frozen=True)
class SkyFile:
    """The header of a map or of harmonics. What it leaves unsaid is None."""

    path: Path
    kind: Literal["map", "alm"]
    columns: tuple[str, ...]
    """A map's columns of values, in upper case; or T, E and B, as far as harmonics have them."""
    units: tuple[str | None, ...]
    coordinates: Frame | None
    nside: int | None = None
    lmax: int | None = None
    """Of harmonics, if the header gives it or the table's length implies it."""
    ordering: str | None = None
    polarization_convention: str | None = None
    explicit: bool = False
    """Whether pixel numbers come before the columns of values, as in a partial-sky file."""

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

    def scales(self, columns: Sequence[int], stated: MapConventions, *, power: int) -> list[float]:
        """Return what takes each column to uK^power. One with no unit shares that of the rest."""
        given = None if stated.unit is None else self._scale(stated.unit, power, "the settings")
        units = [self.units[column] for column in columns]
        found = {unit: self._scale(unit, power, "its header") for unit in units if unit}
        for unit, scale in found.items():
            if given not in (None, scale):
                raise self._contradicted("unit", unit, stated.unit)
        default = given or next(iter(found.values()), None)
        if default is None:
            raise self._silent("unit", "K, mK or uK")
        return [found[unit] if unit else default for unit in units]

    def _scale(self, unit: str, power: int, source: str) -> float:
        match = _UNIT.fullmatch(re.sub(r"[\W_]", "", re.sub("[µμ]", "u", unit.lower()), flags=re.A))
        powers = (1, power) if source == "the settings" else (power,)
        if (
            not match
            or int(match[2] or 1) not in powers
            or re.search(r"[/\d].|-\d", unit.rstrip(")"))
        ):
            wanted = "K, mK or uK" if power == 1 else "the square of K, mK or uK"
            raise InputError(
                f"{self.path}: `unit` is {unit!r} in {source}, not {wanted} in thermodynamic "
                "(CMB) temperature"
            )
        return _MICROKELVIN[match[1]] ** power

    def _silent(self, setting: str, allowed: str) -> InputError:
        return InputError(f"{self.path}: its header is silent, so set `{setting}` to {allowed}")

    def _contradicted(self, setting: str, header: str, given: str | None) -> InputError:
        return InputError(
            f"{self.path}: the settings give `{setting}: {given}`, but its header says {header}"
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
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
    """Read the header of a map or of harmonics, and refuse a file that is cut short or too big."""
    with reading(path), path.open("rb") as raw, get_readable_fileobj(raw, "binary") as stream:
        tables = _tables(path, stream)
        first = next(tables, None)
        if first is None:
            raise InputError(f"{path} holds no HEALPix table")
        names = [_text(first, f"TTYPE{n + 1}") or "" for n in range(first["TFIELDS"])]
        if [name.upper()[:4] for name in names[:3]] == ["INDE", "REAL", "IMAG"]:
            return _harmonics_file(path, [first, *tables])
        return _map_file(path, first, [name.upper() for name in names])


def choose_table(path: Path, hdus: Any, table: int | str) -> Any:
    """Return the table of an open file that has this name, or this number from 1."""
    tables = {number: hdu for number, hdu in enumerate(hdus) if "TFIELDS" in hdu.header}
    for number, hdu in tables.items():
        if str(table).upper() in (str(number), hdu.name):
            return hdu
    names = ", ".join(f"{number} {hdu.name}".strip() for number, hdu in tables.items())
    raise InputError(f"{path}: `table` is {table!r}, not one of {names}")


def _tables(path: Path, stream: IO[bytes]) -> Iterator[Any]:
    """Yield the header of each table in turn, once its data is known to be there.

    ``fits.open`` would unpack the whole of a gzipped file to give its first table's header.
    """
    if stream.read(6) != b"SIMPLE":
        raise InputError(f"{path} is not a FITS file")
    start = 0
    while stream.seek(start) == start and stream.read(1) not in (b"", b"\0"):
        stream.seek(start)
        header = fits.Header.fromfile(stream)
        start, end = stream.tell() + header.data_size_padded, stream.tell() + header.data_size
        if not _gzip_reaches(path, end) and (stream.seek(end - 1), stream.read(1))[1] == b"":
            raise InputError(f"{path} is truncated: its header promises {end} bytes")
        if "TFIELDS" in header:
            yield header


def _gzip_reaches(path: Path, end: int) -> bool:
    """Whether a gzip trailer vouches for this length, which saves unpacking the whole file."""
    with path.open("rb") as raw:
        compressed = raw.read(2) == b"\x1f\x8b"
        raw.seek(-4, SEEK_END)
        length = int.from_bytes(raw.read(4), "little")
    return compressed and length >= end and length % _BLOCK == 0


def _text(header: Any, key: str) -> str | None:
    value = header.get(key)
    return None if value is None or str(value).strip().upper() in _SILENT else str(value).strip()


def _coordinates(header: Any) -> Frame | None:
    name = (_text(header, "COORDSYS") or "").upper()
    return "equatorial" if name.startswith("EQ") else _FRAMES.get(name[:1])


def _harmonics_file(path: Path, tables: Sequence[Any]) -> SkyFile:
    first, fields = tables[0], tables[:3]
    rows = first["NAXIS2"]
    implied = (isqrt(8 * rows + 1) - 3) // 2
    require_at_most(f"{path}: lmax", implied, MAX_ELL)
    lmax = first.get("MAX-LPOL", implied if (implied + 1) * (implied + 2) == 2 * rows else None)
    units = tuple(_text(table, "TUNIT2") for table in fields)
    return SkyFile(path, "alm", tuple("TEB"[: len(fields)]), units, _coordinates(first), lmax=lmax)


def _map_file(path: Path, header: Any, names: Sequence[str]) -> SkyFile:
    explicit = (_text(header, "INDXSCHM") or "").upper() == "EXPLICIT" or names[:1] == ["PIXEL"]
    repeat = re.match(r"\d+", header["TFORM1"].strip())
    length = header["NAXIS2"] * (int(repeat[0]) if repeat else 1)
    nside = int(header.get("NSIDE", 0 if explicit else isqrt(length // 12)))
    require_at_most(f"{path}: nside", nside, MAX_NSIDE)
    first = header.get("FIRSTPIX", 0)
    ranged = 0 <= first <= header.get("LASTPIX", -1) == first + length - 1 < 12 * nside**2
    if nside < 1 or len(names) <= explicit or not (explicit or ranged or length == 12 * nside**2):
        raise InputError(f"{path} is not a HEALPix map: it has {length} pixels for nside {nside}")
    return SkyFile(
        path,
        "map",
        tuple(names[explicit:]),
        tuple(_text(header, f"TUNIT{n + 1}") for n in range(explicit, len(names))),
        _coordinates(header),
        nside=nside,
        ordering=_text(header, "ORDERING"),
        polarization_convention=_text(header, "POLCCONV"),
        explicit=explicit,
    )
