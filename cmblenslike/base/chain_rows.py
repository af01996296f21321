"""The record of which rows of a chain were checked."""

from collections.abc import Iterable
from pathlib import Path

from cmblenslike.base.files import short_digest


def rows_record(files: Iterable[Path | str]) -> dict[str, int | str]:
    """Return the number of rows in a chain's files, and a digest that ignores the files' names."""
    texts = (Path(file).read_text().splitlines() for file in files)
    rows = sorted(line for lines in texts for line in lines if line and not line.startswith("#"))
    return {"count": len(rows), "digest": f"sha256:{short_digest(''.join(rows))}"}
