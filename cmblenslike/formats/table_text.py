"""Finding the header, the numbers and the columns of text in a text table.

`numpy.loadtxt` reads a table of numbers alone, and `csv` splits the rows of any other. What is here
decides where the data start, which mark divides them, and whether a cell is a label or a slip. The
guesses of pandas and astropy do not serve: they take a title for the header, and read a row with a
decimal comma as text or as other numbers.
"""

import csv
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.theory.spectra import Array

_DELIMITERS = ";\t,"
_PUNCTUATION_TO_SPACE = str.maketrans(',;"', "   ")
# Not the 2:TT by which CLASS names a column.
_STARTS_LIKE_NUMBER = re.compile(r"[-+\u2212]?(\.?\d(?!\d*:)|(nan|inf)$)", re.IGNORECASE)
# A spreadsheet's error values start with # too, and must not make a row vanish.
_COMMENT = re.compile(r"#(?!N/A|DIV/0!|VALUE!|REF!|NUM!|NAME\?).*")
_UNIT = re.compile(r"\s*(\[[^]]*]|\([^)]*\))")


@dataclass(frozen=True)
class TextCell:
    """A cell that is not a number, and the number of its line."""

    line: int
    cell: str

    @property
    def is_label(self) -> bool:
        """Whether it is a word, rather than a gap or a number that is written wrongly."""
        return self.cell[:1].isalpha()

    def refusal(self, path: Path) -> InputError:
        """Return the error for a place where a number is needed."""
        return InputError(
            f"{path}: line {self.line} holds {self.cell[:40]!r}, which is not a number. Write "
            "numbers as -1234.5 or 1.2e3, with a decimal point, and start remarks with #"
        )


def parse(
    text: str, path: Path, *, finite: bool
) -> tuple[Array, list[list[str]], dict[int, TextCell]]:
    """Return the ``cells``, ``headers`` and ``text`` of a ``Table``. Errors name ``path``."""
    lines = text.split("\n")
    uncommented = enumerate((_COMMENT.sub("", line) for line in lines), 1)
    filled = {number: line for number, line in uncommented if line.strip('",; \t')}
    start = _first_row(filled)
    if start is None:
        raise InputError(f"{path} holds no row of numbers")
    body = {number: line for number, line in filled.items() if number >= start}
    try:
        cells, words = _only_numbers(list(body.values())), dict[int, TextCell]()
    except ValueError:
        cells, words = _numbers_and_text(path, body)
    if finite and (wrong := ~np.isfinite(np.delete(cells, list(words), axis=1))).any():
        line = list(body)[wrong.any(axis=1).argmax()]
        raise InputError(f"{path}: line {line} holds NaN or infinity")
    labels = (_labels(line, cells.shape[1], body[start]) for line in lines[: start - 1])
    return cells, list(filter(None, labels)), words


def _words(line: str) -> list[str]:
    return line.translate(_PUNCTUATION_TO_SPACE).split()


def _cells(line: str, delimiter: str) -> list[str]:
    """Split a line at ``delimiter``, except inside quotes. A space stands for any white space."""
    if delimiter == " ":
        line = " ".join(line.split())
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # A cell of over 100,000 characters.
        return [line]
    return [cell.strip() for cell in cells]


def _filled(cells: list[str]) -> list[str]:
    """Drop the empty cells that a spreadsheet adds to the end of a row."""
    return cells[: max((count for count, cell in enumerate(cells, 1) if cell), default=0)]


def _delimiter(lines: Collection[str]) -> str:
    """Return the mark that splits most of the lines. Any other is part of some text."""
    for mark in _DELIMITERS:
        split = [line for line in lines if mark in line and len(_cells(line.strip(), mark)) > 1]
        if len(split) > len(lines) / 2:
            return mark
    return " "


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _holds_numbers(line: str) -> bool:
    """Tell data from titles. A row with a slip in it is still data, so that it is reported."""
    numeric = [bool(_STARTS_LIKE_NUMBER.match(word)) for word in _words(line)]
    majority = numeric.count(True) - numeric.count(False)
    return majority > 0 or (majority == 0 and numeric[:1] == [True])


def _first_row(lines: Mapping[int, str]) -> int | None:
    """Return the number of the line at which the data start.

    A row with much text looks like a title, so it is known by having its numbers in the same
    columns as the row below it.
    """
    if not lines:
        return None
    plain = next((number for number, line in lines.items() if _holds_numbers(line)), None)
    # The anchor is a sure row of data, or else the last line. The data reach up from it.
    start = anchor = plain or max(lines)
    delimiter = _delimiter([line for number, line in lines.items() if number >= anchor][:20])
    row = _cells(lines[anchor], delimiter)
    for number in reversed([number for number in lines if number < anchor]):
        if not _is_like(_cells(lines[number], delimiter), row):
            break
        start = number
    return start if plain or start < anchor else None


def _is_like(cells: list[str], row: list[str]) -> bool:
    """Tell whether ``cells`` have numbers just where ``row`` has, and room for their text."""
    ours, theirs = ([i for i, cell in enumerate(both) if _is_number(cell)] for both in (cells, row))
    has_text = len(theirs) < len(_filled(row))
    return bool(ours) and ours == theirs and (has_text or len(cells) == len(row))


def _labels(line: str, count: int, row: str) -> list[str] | None:
    """Split a line into ``count`` labels, without their units, if that can be done.

    It is split at any mark, at any space, or just as the first ``row`` of data is.
    """
    line = _UNIT.sub("", line).lstrip("# \t")
    bare = line.replace('"', "").lstrip("# \t").rstrip(",; \t")
    splits = [re.split(separator, bare) for separator in (r"\s*[,;\t]\s*", r"[\s,;]+")]
    for mark in _DELIMITERS:
        labels, cells = _cells(line, mark), _cells(row, mark)
        if mark in row and len(labels) == len(cells) and len(_filled(cells)) <= count:
            splits.append(labels[:count])
    return next((labels for labels in splits if len(labels) == count), None)


def _only_numbers(lines: Sequence[str]) -> Array:
    lines = [line.rstrip(",; \t") for line in lines]
    delimiter = next((mark for mark in ";," if mark in lines[0]), None)
    return np.loadtxt(lines, delimiter=delimiter, comments=None, quotechar='"', ndmin=2)


def _numbers_and_text(path: Path, lines: Mapping[int, str]) -> tuple[Array, dict[int, TextCell]]:
    """Read cell by cell what NumPy refuses. Each column must be all numbers, or have none.

    Return the cells, with NaN for text, and the first text of each column that has any.
    """
    delimiter = _delimiter(list(lines.values()))
    width = 0
    rows, text, numeric = [], dict[int, TextCell](), set[int]()
    for number, line in lines.items():
        cells = _cells(line, delimiter)
        width = width or len(cells)
        if len(_filled(cells)) > width or any(index >= len(cells) for index in numeric):
            raise InputError(
                f"{path}: line {number} has {len(cells)} columns, but the lines above have {width}"
            )
        row = np.full(width, np.nan)
        for index, cell in enumerate(cells[:width]):
            if _is_number(cell):
                row[index] = float(cell)
                numeric.add(index)
            elif index not in text or not text[index].cell:
                text[index] = TextCell(number, cell)
        rows.append(row)
    for index, first in text.items():
        # Such as 1,5 or 1 234: the other columns may then be split in the wrong places too.
        is_numbers = bool(first.cell) and all(map(_is_number, _words(first.cell)))
        if index in numeric or is_numbers or not numeric:
            raise first.refusal(path)
    # Empty columns at the end are a spreadsheet's.
    while width - 1 in text and not text[width - 1].cell:
        width -= 1
        del text[width]
    return np.array(rows)[:, :width], text
