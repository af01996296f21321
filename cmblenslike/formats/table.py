"""The one reader of tables of numbers. docs/tables.md says what it takes."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import user_path
from cmblenslike.dataset.bandpowers import require_array
from cmblenslike.formats.table_text import TextCell, parse
from cmblenslike.theory.spectra import Array

_DECORATED_SPECTRUM = re.compile(r"(?:[cdn](?:l|ell)?|noise)?([tebpk])x?([tebpk])")
_SYNONYMS = {
    **dict.fromkeys(["ell", "ells", "multipole"], "l"),
    **dict.fromkeys(["phiphi", "dd"], "pp"),
    **dict.fromkeys(["tphi", "dt", "pt"], "tp"),
    **dict.fromkeys(["ephi", "de", "pe"], "ep"),
    **dict.fromkeys(["b", "bl", "bell"], "beam"),
    "et": "te",
    "kappakappa": "kk",
}


def column_name(label: str) -> str:
    """Return the plain name of a column: ``tt`` for ``TT``, ``2:TT``, ``TxT`` or ``Dl_TT``."""
    name = re.sub(r"^\d+:|[\s_^-]", "", label.lower())
    name = re.sub(r"^ell(?=min|max|eff|av|cent)", "l", name)
    if spectrum := _DECORATED_SPECTRUM.fullmatch(name):
        name = "".join(spectrum.groups())
    return _SYNONYMS.get(name, name)


@dataclass(frozen=True, eq=False)
class Table:
    """The cells of a file, and the lines above them that could name its columns."""

    path: Path
    cells: Array
    """Shape (rows, columns). NaN in the columns of text."""
    headers: Sequence[Sequence[str]] = ()
    """Each line above the cells that splits into one label a column, from the top down."""
    text: Mapping[int, TextCell] = field(default_factory=dict)
    """The first cell of each column that holds no number, by the column's index."""

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def width(self) -> int:
        """The number of columns, those of text included."""
        return int(self.cells.shape[1])

    def matrix(self) -> Array:
        """Return all the numbers, without any columns of labels."""
        for text in self.text.values():
            if not text.is_label:
                raise text.refusal(self.path)
        return np.delete(self.cells, list(self.text), axis=1) if self.text else self.cells

    def columns(
        self, known: Collection[str], stated: Sequence[str] | None = None
    ) -> dict[str, Array]:
        """Return columns by name, whatever their order and spelling in the file.

        The header is the line that holds the most known names, and the lowest of any that tie.

        Parameters
        ----------
        known
            The names to look for. They are compared as `column_name` gives them.
        stated
            A name for every column, in place of a header. It may not contradict one.

        Returns
        -------
        dict
            Each column that was found, of shape (rows,), under its name in `known`.

        Raises
        ------
        InputError
            If two columns have one name, a named one holds text, or `stated` does not fit.
        """
        plain = {column_name(name): name for name in known}
        headers = [[plain.get(column_name(label)) for label in line] for line in self.headers]
        names = max(reversed(headers), key=lambda line: len(set(line) - {None}), default=[])
        if stated is not None:
            names = self._checked([plain.get(column_name(label)) for label in stated], names)
        for index, name in enumerate(names):
            if name and names.count(name) > 1:
                raise InputError(f"{self.path} has two columns named {name}")
            if name and index in self.text:
                raise self.text[index].refusal(self.path)
        return {name: self.cells[:, index] for index, name in enumerate(names) if name}

    def _checked(self, stated: list[str | None], header: list[str | None]) -> list[str | None]:
        if len(stated) != self.width:
            raise InputError(
                f"{self.path} has {self.width} columns, but `columns` names {len(stated)}"
            )
        for index, (ours, theirs) in enumerate(zip(stated, header, strict=False)):
            if ours and theirs and ours != theirs:
                raise InputError(
                    f"{self.path}: its header calls column {index + 1} {theirs}, "
                    f"but `columns` calls it {ours}"
                )
        return stated

    def require(self, names: Collection[str], columns: Collection[str]) -> None:
        """Refuse ``columns`` that lack one of ``names``."""
        if missing := [name for name in names if name not in columns]:
            raise InputError(
                f"{self.path} has no column named {', '.join(missing)} (found: "
                f"{', '.join(columns) or 'no names'}). Name all its {self.width} columns "
                "in a header line, or under `columns`"
            )

    def whole_numbers(self, column: Array) -> NDArray[np.int64]:
        """Return a column of multipoles as integers."""
        if (wrong := (column != np.round(column)) | (column < 0) | (column > 2**31)).any():
            raise InputError(f"{self.path}: {column[wrong][0]:g} is not a multipole")
        return column.astype(np.int64)

    def first_multipole(self, column: Array) -> int:
        """Return where a column of multipoles starts, which must rise in steps of one."""
        ells = self.whole_numbers(column)
        if len(jumps := np.flatnonzero(np.diff(ells) != 1)):
            raise InputError(
                f"{self.path}: l = {ells[jumps[0]]} is followed by l = {ells[jumps[0] + 1]}; "
                "it needs one row for each multipole, in rising order"
            )
        return int(ells[0])


def read_table(path: Path, *, finite: bool = True) -> Table:
    """Read a table of numbers.

    Parameters
    ----------
    path
        A ``.npy`` array of one or two dimensions, or UTF-8 text with spaces, tabs, commas or
        semicolons between its cells. Text may have titles, comments and columns of labels.
    finite
        False lets NaN and infinity through, for a caller that checks the cells which it uses.

    Raises
    ------
    InputError
        If the file cannot be read, holds NaN or infinity, has rows of unequal length, or has text
        or a gap in a column of numbers. For text, the message gives the line.
    """
    path = user_path(path)
    try:
        if path.suffix.lower() == ".npy":
            return _read_array(path, finite=finite)
        # Bytes that are not UTF-8 are harmless in a comment, and are refused in a number.
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: save it as plain text or CSV in UTF-8")
    return Table(path, *parse(text, path, finite=finite))


def read_matrix(path: Path, shape: tuple[int | None, int | None]) -> Array:
    """Read the numbers of a table that must have this ``shape``, in which None is any length."""
    matrix = read_table(path).matrix()
    require_array(str(path), matrix, shape)
    return matrix


def _read_array(path: Path, *, finite: bool) -> Table:
    try:
        with path.open("rb") as stream:
            array = np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, MemoryError) as error:
        raise InputError(f"{path} is truncated, damaged or not a NumPy array: {error}") from error
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{path} holds {array.dtype} of shape {array.shape}, not a table")
    if finite and not np.isfinite(array).all():
        raise InputError(f"{path} holds NaN or infinity")
    return Table(path, array.astype(float).reshape(len(array), -1))


def table_bytes(contents: Mapping[str, Any] | Array, *, title: str = "") -> bytes:
    """Return named columns, or a bare matrix, as text that loses no digit."""
    header = title
    if isinstance(contents, Mapping):
        header = f"{title}\n{' '.join(contents)}".strip()
        contents = np.column_stack(list(contents.values()))
    comments = [f"# {line}" for line in header.split("\n")] if header else []
    rows = map(_row_text, contents if contents.ndim == 2 else contents[:, None])
    return "\n".join([*comments, *rows, ""]).encode()


def _row_text(row: Array) -> str:
    """Format only what lies between a row's outer zeros: windows and terms are mostly those."""
    filled = np.flatnonzero(row)
    start, stop = (filled[0], filled[-1] + 1) if filled.size else (0, 0)
    layout = "0 " * start + "%.17g " * (stop - start) + "0 " * (len(row) - stop)
    return layout[:-1] % tuple(row[start:stop].tolist())


def safe_name(text: str) -> str:
    """Return ``text`` with only what any file system and any settings file take as a name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)
