"""Reading a beam's transfer function from a FITS table."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cmblenslike.base.beam import normalized
from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.maps.fits.header import choose_table, open_tables, table_names
from cmblenslike.theory.spectra import Array

_BEAM = r"(BEAM|BL|B_L)"
# As HEALPix, Planck's component maps and Planck's beam files name the beams of T, E and B.
_FIELDS = [
    rf"({_BEAM}.?)?({names})(.?{_BEAM})?"
    for names in ("T|TT|I|INT|TEMP|TEMPERATURE", "E|EE|P|POL|GRADIENT", "B|BB|CURL")
]


def read_beam(
    path: Path,
    lmax: int,
    *,
    further: int = 0,
    polarized: bool = True,
    table: int | str | None = None,
    columns: Sequence[str] = (),
) -> Array:
    """Read a beam's transfer function b_l (not its square).

    Parameters
    ----------
    path
        A FITS file with a table that starts at l = 0. It may follow a map, as in Planck's files.
    lmax
        The last multipole wanted, which the table must reach.
    further
        How many more are returned, as far as the table has them.
    polarized
        Whether to return the beams of E and B too.
    table
        The table's name, or its number from 1. Needed if several hold beams.
    columns
        The name of one column for all fields; of those for T and polarization; or of those for
        T, E and B. Needed if the columns differ and are not named after the fields.

    Returns
    -------
    Array
        From l = 0, with the rows T, E and B, or T alone if not `polarized`. Each is
        `normalized`.

    Raises
    ------
    InputError
        If the choice of beam is open, or it is too short, not finite, or of a doubtful scale.
    """
    with open_tables(path) as numbered:
        tables = dict(numbered)
        hdu = _only_beam(path, tables) if table is None else choose_table(path, tables, table)
        found = {name.upper(): np.array(hdu.data[name], float).ravel() for name in hdu.data.names}
    if "TT_2_TT" in found:
        raise InputError(f"{path} holds Planck's windows on spectra (Wl); give its beam (Bl)")
    for name in {"L", "ELL", "MULTIPOLE"} & set(found):
        ell = found.pop(name)
        if not np.array_equal(ell, np.arange(len(ell))):
            raise InputError(f"{path}: its column {name} does not count 0, 1, 2 and so on")
    names = [name.upper() for name in columns] or _field_columns(path, found)
    for name in names:
        require_choice(f"{path}: `column`", name, found)
    if not names or len(found[names[0]]) <= lmax:
        raise InputError(f"{path} has no beam that reaches l = {lmax}")
    names = [names[min(row, len(names) - 1)] for row in range(3 if polarized else 1)]
    beam = np.array([found[name][: lmax + further + 1] for name in names])
    beam = beam[:, np.logical_and.accumulate(np.isfinite(beam).all(axis=0))]
    if beam.shape[1] <= lmax:
        raise InputError(f"{path} has a beam that is NaN or infinite at l <= {lmax}")
    rows = zip(names, beam, strict=True)
    return np.array([normalized(row, lmax, f"{path}: the beam {name}") for name, row in rows])


def _only_beam(path: Path, tables: Mapping[int, Any]) -> Any:
    """Pass over maps, so that a beam stored after its map is found."""
    beams = {n: t for n, t in tables.items() if "ORDERING" not in t.header or "BEAM" in t.name}
    if not beams:
        raise InputError(f"{path} holds no table of a beam")
    if len(beams) > 1:
        raise InputError(f"{path} holds several beams: set `table` to one of {table_names(beams)}")
    return beams.popitem()[1]


def _field_columns(path: Path, found: Mapping[str, Array]) -> list[str]:
    """Go by name, so that the beams of several channels are never taken for T, E and B."""
    names = [name for name in found if not re.search("ERR|SIG|EIG|MODE", name)]
    t, e, b = ([name for name in names if re.fullmatch(field, name)] for field in _FIELDS)
    if len(t) == len(e) == 1:
        return t + e + b
    if not all(np.array_equal(found[name], found[names[0]]) for name in names):
        raise InputError(
            f"{path} holds several beams: set `column` to one of {', '.join(names)}, or to a list "
            "of those for T and for polarization"
        )
    return names[:1]
