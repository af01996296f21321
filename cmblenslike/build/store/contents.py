"""Knowing the user's files by what they hold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import or_
from pathlib import Path
from typing import Self

import numpy as np

from cmblenslike.base.progress import progress_bar
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.store import Store, file_digest
from cmblenslike.build.store.records import Task

_KNOWN = Task("digests", 0)


def _stamp(path: Path) -> str:
    """Return what changes whenever a file does: no copy can keep the inode and its change time."""
    status = path.stat()
    return repr([str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns])


@dataclass(frozen=True)
class Contents:
    """The digest of each file. The store remembers them, so that a file is read for that once."""

    digests: Mapping[Path, str]
    stamps: Mapping[Path, str]

    @classmethod
    def of(cls, paths: Sequence[Path], store: Store, ranks: Ranks, *, progress: bool) -> Self:
        """Read, on all ranks, each file that ``store`` has not seen as it is now."""
        stamps, known = ranks.on_first(lambda: ({p: _stamp(p) for p in paths}, _known(store)))
        digests = {path: known[stamp] for path, stamp in stamps.items() if stamp in known}
        mine = ranks.share([path for path in stamps if path not in digests])
        shown = progress and bool(mine) and ranks.rank == ranks.size - 1
        found = {p: file_digest(p) for p in progress_bar(mine, "files", unit="file", shown=shown)}
        return cls(digests | ranks.combined(found, or_), stamps)

    def remember(self, store: Store) -> None:
        """Add the digests to those in ``store``."""
        known = _known(store)
        together = known | {self.stamps[path]: digest for path, digest in self.digests.items()}
        if together != known:
            store.write(_KNOWN, {"rows": np.array(list(together.items()))})


def _known(store: Store) -> dict[str, str]:
    return dict(store.read(_KNOWN)["rows"].tolist()) if _KNOWN in store else {}
