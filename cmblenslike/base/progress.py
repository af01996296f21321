"""Showing how far long work has come, on a terminal or in a log file."""

import io
import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

_Item = TypeVar("_Item")
_SECONDS_BETWEEN_LINES = 60


class _Lines(io.StringIO):
    """Prints each state of a bar as a line of its own."""

    def write(self, text: str) -> int:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)
        return len(text)


def progress_bar(
    items: Iterable[_Item], description: str, *, unit: str, shown: bool
) -> Iterable[_Item]:
    """Yield ``items``, with a bar on a terminal, and otherwise a line a minute and at each end."""
    if not shown:
        return items
    if sys.stderr.isatty():
        return tqdm(items, description, unit=unit, smoothing=0.1)
    return tqdm(
        items,
        description,
        unit=unit,
        file=_Lines(),
        mininterval=_SECONDS_BETWEEN_LINES,
        miniters=1,
        bar_format="{desc}: {n_fmt}/{total_fmt} [{elapsed}<{remaining}, {rate_fmt}]",
    )
