"""Tables in plain text."""

from collections.abc import Collection, Sequence
from operator import call


def aligned(
    rows: Sequence[Sequence[str]], *, left: Collection[int] = (0,), indent: str = ""
) -> str:
    """Return cells as lines, with the columns ``left`` set left and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [str.ljust if index in left else str.rjust for index in range(len(widths))]
    return "\n".join((indent + "  ".join(map(call, sides, row, widths))).rstrip() for row in rows)
