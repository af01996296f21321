"""The one reader of tables of numbers. docs/tables.md says what it takes."""

import csv
import io
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmblenslike.errors import InputError
from cmblenslike.theory.spectra import Array

_STARTS_LIKE_NUMBER = re.compile(r"[-+\u2212]?(\.?\d(?!\d*:)|(nan|inf)$)", re.IGNORECASE)
# A spreadsheet's error values start with # too, and must not make a row vanish.
_COMMENT = re.compile(r"#(?!N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?).*")
_UNIT = re.compile(r"\s*(\[[^]]*]|\([^)]*\))")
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
    """The finite numbers of a file, and the lines above them that could name its columns."""

    path: Path
    rows: Array
    headers: Sequence[Sequence[str]] = ()

    def columns(
        self, known: Collection[str], stated: Sequence[str] | None = None
    ) -> dict[str, Array]:
        """Return the columns that have ``known`` names, as ``stated`` or as in the header."""
        plain = {column_name(name): name for name in known}
        headers = [[plain.get(column_name(label)) for label in line] for line in self.headers]
        names = max(reversed(headers), key=lambda line: len(set(line) - {None}), default=[])
        if stated is not None:
            names = self._checked([plain.get(column_name(label)) for label in stated], names)
        for name in names:
            if name and names.count(name) > 1:
                raise InputError(f"{self.path} has two columns named {name}")
        return {name: self.rows[:, index] for index, name in enumerate(names) if name}

    def _checked(self, stated: list[str | None], header: list[str | None]) -> list[str | None]:
        if len(stated) != self.rows.shape[1]:
            raise InputError(
                f"{self.path} has {self.rows.shape[1]} columns, but `columns` names {len(stated)}"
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
                f"{', '.join(columns) or 'no names'}). Name all its {self.rows.shape[1]} columns "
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


def read_table(path: Path) -> Table:
    """Read a ``.npy`` array, or text with spaces, tabs, commas or semicolons between numbers."""
    try:
        if path.suffix.lower() == ".npy":
            return _read_array(path)
        # Bytes that are not UTF-8 are harmless in a comment, and are refused in a number.
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: save it as plain text or CSV in UTF-8")
    lines = text.split("\n")
    bare = [_COMMENT.sub("", line).rstrip(",; \t") for line in lines]
    start = next((index for index, line in enumerate(bare) if _holds_numbers(line)), None)
    if start is None:
        raise InputError(f"{path} holds no row of numbers")
    body = {n: line for n, line in enumerate(bare[start:], start + 1) if line.strip('",; \t')}
    rows = _numbers(path, body)
    headers = [labels for line in lines[:start] if (labels := _labels(line, rows.shape[1]))]
    return Table(path, rows, headers)


def _read_array(path: Path) -> Table:
    try:
        with path.open("rb") as stream:
            array = np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, MemoryError) as error:
        raise InputError(f"{path} is truncated, damaged or not a NumPy array: {error}") from error
    if array.dtype.kind not in "fiu" or array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{path} holds {array.dtype} of shape {array.shape}, not a table")
    if not np.isfinite(array).all():
        raise InputError(f"{path} holds NaN or infinity")
    return Table(path, array.astype(float).reshape(len(array), -1))


def _holds_numbers(line: str) -> bool:
    """Tell data from titles. A row with a slip in it is still data, so that it is reported."""
    cells = re.findall(r'[^\s,;"]+', line)
    numeric = [bool(_STARTS_LIKE_NUMBER.match(cell)) for cell in cells]
    return bool(cells) and sum(numeric) + numeric[0] / 2 > len(cells) / 2


def _labels(line: str, count: int) -> list[str] | None:
    """Split a line into ``count`` labels, without their units, if that can be done."""
    line = _UNIT.sub("", line.replace('"', "")).lstrip("# \t").rstrip(",; \t")
    splits = (re.split(separator, line) for separator in (r"\s*[,;\t]\s*", r"[\s,;]+"))
    return next((labels for labels in splits if len(labels) == count), None)


def _numbers(path: Path, lines: dict[int, str]) -> Array:
    first = next(iter(lines.values()))
    delimiter = next((mark for mark in ";," if mark in first), None)
    try:
        rows = np.loadtxt(
            list(lines.values()), delimiter=delimiter, comments=None, quotechar='"', ndmin=2
        )
    except ValueError as error:
        raise InputError(f"{path}: {_first_fault(lines, delimiter) or error}") from error
    if not np.isfinite(rows).all():
        line = list(lines)[np.argwhere(~np.isfinite(rows))[0, 0]]
        raise InputError(f"{path}: line {line} holds NaN or infinity")
    return rows


def _first_fault(lines: dict[int, str], delimiter: str | None) -> str | None:
    """Say which line NumPy stumbled over, since it does not count the ones that were skipped."""
    width = None
    for number, line in lines.items():
        cells = next(csv.reader([line], delimiter=delimiter)) if delimiter else line.split()
        for cell in cells:
            try:
                float(cell.strip('"'))
            except ValueError:
                return (
                    f"line {number} holds {cell[:40]!r}, which is not a number. Write numbers "
                    "as -1234.5 or 1.2e3, with a decimal point, and start remarks with #"
                )
        if len(cells) != (width := width or len(cells)):
            return f"line {number} has {len(cells)} columns, but the lines above have {width}"
    return None


def table_bytes(contents: Mapping[str, Any] | Array, *, title: str = "") -> bytes:
    """Return named columns, or a bare matrix, as text that loses no digit."""
    header = title
    if isinstance(contents, Mapping):
        header = f"{title}\n{' '.join(contents)}".strip()
        contents = np.column_stack(list(contents.values()))
    stream = io.BytesIO()
    np.savetxt(stream, contents, fmt="%.17g", header=header)
    return stream.getvalue()


def safe_name(text: str) -> str:
    """Return ``text`` with only what any file system and any settings file take as a name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)
