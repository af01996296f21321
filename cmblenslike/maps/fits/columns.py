"""Finding the columns of a FITS file that hold T, Q and U, their variances, or a mask."""

import re

from cmblenslike.base.errors import InputError
from cmblenslike.maps.fits.header import (
    MapConventions,
    SkyFile,
)
from cmblenslike.maps.fits.table import is_nested

# Column names, such as I_STOKES, Q_POLARISATION and UU_COV, and those that say nothing.
_STOKES = [rf"(STOKES.?)?{x}(.?STOKES.*|.?POL.*|[_ -].*)?" for x in ("(I|T|TEMPERATURE)", "Q", "U")]
_VARIANCES = [rf"((COV|VAR).?)?{x}(.?(COV|VAR).*)?" for x in ("(II|TT)", "QQ", "UU")]
_UNNAMED = r"(COL|COLUMN|FIELD|UNKNOWN|MAP|F)?.?\d*"


def _find(file: SkyFile, pattern: str) -> int | None:
    return next((n for n, name in enumerate(file.columns) if re.fullmatch(pattern, name)), None)


def stokes_columns(file: SkyFile, polarized: bool) -> list[int]:
    """Go by name, so that hit counts are never read as Q; by position only if there is none."""
    t, q, u = (_find(file, pattern) for pattern in _STOKES)
    if t is None and 0 not in (q, u):
        t = 0
    if len(file.columns) >= 3 and all(re.fullmatch(_UNNAMED, name) for name in file.columns[1:3]):
        q, u = q or 1, u or 2
    needed = [t, q, u] if polarized else [t]
    found = [column for column in needed if column is not None]
    if len(set(found)) < len(needed):
        wanted = "T, Q and U" if polarized else "T"
        raise InputError(
            f"{file.path}: cannot find {wanted} in its columns {', '.join(file.columns)}"
        )
    return found


def sky_columns(file: SkyFile, polarized: bool, stated: MapConventions) -> dict[int, float]:
    """Return the columns to read, each with the factor that converts it."""
    if file.kind == "alm":
        if polarized and len(file.columns) < 3:
            raise InputError(f"{file.path} has no tables of E and B after that of T")
        return file.scales([0, 1, 2] if polarized else [0], stated, power=1)
    columns = stokes_columns(file, polarized)
    scales = file.scales(columns, stated, power=1)
    is_nested(file, stated)
    if polarized and file.resolve("polarization_convention", stated) == "IAU":
        scales[columns[2]] *= -1
    return scales


def variance_columns(file: SkyFile, polarized: bool) -> list[int]:
    """Return the columns that are named as variances, or else those of a map."""
    named = [_find(file, pattern) for pattern in _VARIANCES[: 3 if polarized else 1]]
    columns = [column for column in named if column is not None]
    return columns if len(columns) == len(named) else stokes_columns(file, polarized)


def mask_column(file: SkyFile, name: str | None) -> int | None:
    """Return the column of that name or, with no name, the only one that can be the mask."""
    if name is not None:
        return _find(file, re.escape(name.upper()))
    # WMAP's masks are laid out as maps. But so is a map with its mask in a later column.
    as_a_map = _find(file, _STOKES[0]) == 0 and _find(file, ".*MASK.*") in (None, 0)
    return 0 if len(file.columns) == 1 or as_a_map else None
