"""Spectra and beams with one row for each multipole, and the conventions that they come in."""

from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from cmblenslike.base.beam import normalized
from cmblenslike.base.errors import InputError
from cmblenslike.base.limits import MAX_ELL, require_at_most
from cmblenslike.base.settings import ExistingPath, Settings
from cmblenslike.formats.table import Table, read_table
from cmblenslike.theory.spectra import CMB_SPECTRA, Array, ell_factor

_MICROKELVIN = {"uK^2": 1.0, "mK^2": 1e3, "K^2": 1e6, "dimensionless": 2.7255e6}
_COLUMNS = ("l", *CMB_SPECTRA, "pp", "kk", "tp", "ep")
_LARGEST_ERROR_MODE = 0.1  # Of a beam's peak. A larger column may be another beam.


def spelt_as(spellings: Mapping[str, str]) -> BeforeValidator:
    """Annotate a name that is matched without its letter case, ``_`` and ``^``."""

    def respell(value: Any) -> Any:
        key = str(value).lower().translate(str.maketrans("\xb5\u03bc\xb2", "uu2", "_^* "))
        return spellings.get(key, value)

    return BeforeValidator(respell)


Convention = Annotated[
    Literal["C_l", "D_l", "CLASS"],
    spelt_as({"cl": "C_l", "cell": "C_l", "dl": "D_l", "dell": "D_l", "class": "CLASS"}),
]
"""``D_l`` has [L(L+1)]^2 / 2pi for phi, as in CAMB. ``CLASS`` has l(l+1) / 2pi throughout."""
Unit = Annotated[
    Literal["uK^2", "mK^2", "K^2", "dimensionless"],
    spelt_as({name.lower().replace("^", ""): name for name in _MICROKELVIN} | {"muk2": "uK^2"}),
]


def stored_per_raw(name: str, convention: Convention, unit: Unit, lmax: int) -> Array:
    """Return what a file holds where the raw C_l, with fields in uK, is one.

    Parameters
    ----------
    name
        The spectrum. For ``kk`` the raw spectrum is phi's: C_L^kk = [L(L+1) / 2]^2 C_L^pp.
    convention, unit
        Those of the file.
    lmax
        The last multipole. The result has the shape (lmax + 1,).
    """
    ell = np.arange(lmax + 1.0)
    factor = (ell * (ell + 1) / 2) ** 2 if name == "kk" else np.ones(lmax + 1)
    if convention != "C_l":
        factor = factor * ell_factor(name if convention == "D_l" else "tt", lmax)
    cmb_fields = [field for field in name if field in "teb"]
    return np.asarray(factor / _MICROKELVIN[unit] ** len(cmb_fields))


class SpectrumTable(Settings):
    """A file with a column of multipoles and a column for each spectrum."""

    file: ExistingPath
    """The table. Its multipoles rise in steps of one, from any start."""
    convention: Convention
    """``C_l`` for raw spectra; ``D_l`` for l(l+1) C_l / 2pi, but [L(L+1)]^2 C_L / 2pi for phi, as
    in CAMB; or ``CLASS`` for l(l+1) C_l / 2pi throughout.
    """
    unit: Unit
    """Of the CMB spectra: ``uK^2``, ``mK^2``, ``K^2``, or ``dimensionless`` for (2.7255 K)^2."""
    columns: list[str] | None = None
    """A name for every column, if the header has none. Unknown names are passed over."""

    @cached_property
    def _table(self) -> Table:
        return read_table(self.file, finite=False)

    @cached_property
    def _columns(self) -> dict[str, Array]:
        columns = self._table.columns(_COLUMNS, self.columns)
        self._table.require(["l"], columns)
        return columns

    @property
    def names(self) -> list[str]:
        """The spectra in the file. Kappa's counts as ``pp``."""
        return [name.replace("kk", "pp") for name in self._columns if name != "l"]

    @property
    def ell_range(self) -> tuple[int, int]:
        """The first and the last multipole in the file, without rows of only NaN or infinity."""
        first = self._table.first_multipole(self._columns["l"])
        finite = [np.isfinite(column) for name, column in self._columns.items() if name != "l"]
        rows = np.flatnonzero(np.any(finite, axis=0)) if np.any(finite) else range(len(self._table))
        return first + int(rows[0]), first + int(rows[-1])

    def read(
        self, names: Collection[str], lmin: int, lmax: int, *, gaps: bool = False
    ) -> dict[str, Array]:
        """Read spectra, and convert them to raw C_l.

        Parameters
        ----------
        names
            Any of ``tt``, ``te``, ``ee``, ``bb``, ``pp``, ``tp`` and ``ep``. If the file has kappa
            in place of phi, ``pp`` is computed from that.
        lmin, lmax
            The multipoles to take from the file, both included.
        gaps
            Whether NaN and infinity among those are read as zero. Elsewhere they do no harm.

        Returns
        -------
        dict
            Arrays over l = 0..lmax, with T, E and B in uK. They are zero below `lmin`.

        Raises
        ------
        InputError
            If the file lacks one of the columns or multipoles, or a finite value there.
        """
        require_at_most(f"the last multipole wanted of {self.file}", lmax, 2 * MAX_ELL)
        self._table.require(names, self.names)
        first = _require_cover(self._table, self._columns["l"], lmin, lmax)
        spectra = {name: np.zeros(lmax + 1) for name in names}
        for name, spectrum in spectra.items():
            column = name if name in self._columns else "kk"
            factor = stored_per_raw(column, self.convention, self.unit, lmax)[lmin:]
            stored = self._columns[column][lmin - first : lmax + 1 - first]
            if not gaps:
                _require_finite(self.file, column, stored, lmin)
            np.divide(stored, factor, out=spectrum[lmin:], where=(factor > 0) & np.isfinite(stored))
        return spectra


def require_positive(label: str, spectrum: Array, lmin: int, lmax: int) -> None:
    """Refuse a spectrum from l = 0 that is not positive at every multipole in use."""
    if (wrong := spectrum[lmin : lmax + 1] <= 0).any():
        raise InputError(f"{label} is not positive at l = {lmin + wrong.argmax()}, which is used")


def _require_finite(path: Path, name: str, values: Array, first: int) -> None:
    if len(wrong := np.flatnonzero(~np.isfinite(values))):
        raise InputError(
            f"{path}: {name} is {values[wrong[0]]} at l = {first + wrong[0]}, which is used"
        )


def _require_cover(table: Table, ells: Array, lmin: int, lmax: int) -> int:
    first = table.first_multipole(ells)
    if first > lmin or ells[-1] < lmax:
        raise InputError(
            f"{table.path} covers l = {first} to {ells[-1]:.0f}, but l = {lmin} to {lmax} is needed"
        )
    return first


def read_beam(path: Path, lmax: int, *, further: int = 0) -> Array:
    """Read a beam's transfer function b_l (not its square) from a table.

    Parameters
    ----------
    path
        A table with the columns ``l`` and ``beam``. It needs no header if those come first and any
        others are small, as ACT's error modes are. It may start at l = 0, 1 or 2; its first value
        stands for the multipoles below.
    lmax
        The last multipole wanted, which the table must reach.
    further
        How many more are returned, as far as the table has them.

    Returns
    -------
    Array
        One row, from l = 0, `normalized`.

    Raises
    ------
    InputError
        If the beam is too short, is not positive, or is of a doubtful scale.
    """
    table = read_table(path, finite=False)
    known = ("l", "beam", "w_l", "b_l^2")  # The last two only so that they are refused.
    peaks = np.max(np.abs(table.cells), axis=0, where=np.isfinite(table.cells), initial=0)
    columns = table.columns(known)
    if "beam" not in columns or table.width == 2:
        is_plain = table.width >= 2 and (peaks[2:] < _LARGEST_ERROR_MODE * peaks[1]).all()
        stated = [*known[:2], *[""] * (table.width - 2)]
        columns = table.columns(known, stated) if is_plain else columns
    if not columns.keys() >= {"l", "beam"}:
        raise InputError(
            f"{path} needs two columns, l and b_l, with at most its error modes after them, or a "
            f"header that names those among its {table.width}"
        )
    first = _require_cover(table, columns["l"], 2, lmax)
    beam = np.pad(columns["beam"], (first, 0), mode="edge")[: lmax + further + 1]
    _require_finite(path, "b_l", beam[: lmax + 1], 0)
    require_positive(f"{path}: b_l", beam, 0, lmax)
    return normalized(beam[np.logical_and.accumulate(np.isfinite(beam))], lmax, f"{path}: b_l")
