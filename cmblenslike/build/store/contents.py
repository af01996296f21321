"""Knowing the user's files by what they hold."""

from collections.abc import Sequence
from operator import or_
from pathlib import Path

import numpy as np

from cmblenslike.base.progress import progress_bar
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.store import Store, file_digest
from cmblenslike.build.store.records import Task

_KNOWN = Task("digests", 0)


def digests_of(
    paths: Sequence[Path], root: Path | None, ranks: Ranks, *, progress: bool
) -> dict[Path, str]:
    """Return the digest of each file, read on all ranks.

    The store at ``root``, if one is given, remembers them. A file is then read for that only once.
    """
    store = Store.for_key(root, {"digests of": "files"}) if root else None
    stamps, known = ranks.on_first(lambda: ({p: _stamp(p) for p in paths}, _known(store)))
    mine = ranks.share([path for path, stamp in stamps.items() if stamp not in known])
    shown = progress and bool(mine) and ranks.rank == ranks.size - 1
    found = {
        stamps[p]: file_digest(p) for p in progress_bar(mine, "files", unit="file", shown=shown)
    }
    together = known | ranks.combined(found, or_)
    if store and ranks.rank == 0 and together != known:
        store.write(_KNOWN, {"rows": np.array(list(together.items()))})
    return {path: together[stamp] for path, stamp in stamps.items()}


def _stamp(path: Path) -> str:
    """Return what changes whenever a file does: no copy can keep the inode and its change time."""
    status = path.stat()
    return repr([str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns])


def _known(store: Store | None) -> dict[str, str]:
    return dict(store.read(_KNOWN)["rows"].tolist()) if store and _KNOWN in store else {}
