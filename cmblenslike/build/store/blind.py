"""Remembering that a store serves a blind analysis, so that no other build shows its result."""

from pathlib import Path

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import atomic_write

_MARK = "blind.txt"


def keep_blind(root: Path, blind: bool | None) -> None:
    """Mark the store of a ``blind`` build, and refuse a marked one to settings that are silent."""
    mark = root / _MARK
    if blind is None and mark.exists():
        raise InputError(
            f"{root} holds the work of a blind build, which this one would reveal. Set "
            "`blind: true` or, once you have unblinded, `blind: false`"
        )
    if blind and not mark.exists():
        with atomic_write(mark) as stream:
            stream.write(b"A blind build has used this store, so every build must set `blind`.\n")
