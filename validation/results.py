"""The compact results that are kept with the project, and the rows of the table made from them."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from cmblenslike.base.files import prefixed, read_archive, unprefixed, write_archive

HERE = Path(__file__).parent
_FORMAT = {"kind": "validation result", "version": 1}


def path_of(name):
    return HERE / "compact" / f"{name}.npz"


def save(name, *, skies=None, exact=None):
    """Keep ``exact`` arrays whole, and ``skies``, which have a row a sky, to 0.05% of a sigma."""
    arrays = prefixed("exact", exact or {})
    for label, rows in (skies or {}).items():
        mean, scatter = rows.mean(axis=0), rows.std(axis=0)
        arrays[f"moments/{label}"] = np.array([mean, scatter])
        arrays[f"deviations/{label}"] = ((rows - mean) / scatter).astype(np.float16)
    write_archive(path_of(name), arrays, {}, **_FORMAT)


@cache
def load(name):
    """Return all that :func:`save` was given."""
    arrays = read_archive(path_of(name), **_FORMAT)[0]
    deviations, moments = unprefixed("deviations", arrays), unprefixed("moments", arrays)
    skies = {n: mean + scatter * deviations[n] for n, (mean, scatter) in moments.items()}
    return skies | unprefixed("exact", arrays)


def write_tables(page, tables):
    """Put the lines that each of ``tables`` returns into its marked place in a page."""
    text = page.read_text()
    for name, table in tables.items():
        start, end = f"<!-- {name} -->\n", "<!-- end -->"
        new = start + "\n".join(table()) + f"\n{end}"
        text, count = re.subn(f"{start}.*?{end}", lambda _, new=new: new, text, flags=re.DOTALL)
        assert count == 1, f"{page} has no place for the table {name}"
    page.write_text(text)


@dataclass(frozen=True)
class Row:
    """One figure. ``error`` is its Monte Carlo error, or None if it is analytic."""

    quantity: str
    published: str
    value: float
    error: float | None = None
    form: str = ".3f"
    width: float | None = None
    """That of a posterior."""

    def __str__(self):
        error = "" if self.error is None else format(self.error, self.form)
        value = " +- ".join(format(x, self.form) for x in (self.value, self.width) if x is not None)
        return f"| {self.quantity} | {self.published} | {value} | {error} |"
