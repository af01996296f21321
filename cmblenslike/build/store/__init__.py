"""The folder in which a build keeps each finished piece of work.

A store has a subfolder for each part of a build (`cmblenslike.build.settings.parts`), named by
the digest of its ``settings.json``, and in it a file for each task.
`cmblenslike.build.store.records` lists what
those files hold. Only the first hundred tasks of each kind lie in that subfolder itself. Each
further hundred have a folder in it, named by their first number, so that hundreds of ranks do not
all write to one. Format version 1 had no such folders, and its records are read where they are.

One rule keeps the records of different versions apart: **a record's name stands for its numbers
for good.** So any version reads the records of an earlier one, and finishes its build with more
of the same. There is no revision to raise. Whoever changes what a sky gives does one of these:

- An improvement is made in the reduction, as in `cmblenslike.build.skies.band_limit`, or comes
  with a new setting whose default is None, or with a new kind of task. Old names stay valid.
- A repair of wrong numbers adds an entry to `BuildSettings.work`, for only those settings that
  had them, as ``coordinates`` does. Those builds start a new subfolder beside the old one.

tests/test_released_formats.py makes released records again, and fails if their numbers moved.
Where version 0.1's names fall short of the rule, `cmblenslike.build.store.dated_records` compares
its records with the user's files.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import (
    atomic_write,
    read_archive,
    require_writable,
    short_digest,
    write_archive,
)
from cmblenslike.build.store.records import Record, Task, to_arrays, to_record

_FORMAT: dict[str, Any] = {"kind": "build record", "version": 2}
_TASKS_IN_A_FOLDER = 100


def file_digest(path: Path) -> str:
    """Return what stands for a file's bytes."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _identify(value: object) -> str:
    """Stand for a file by its contents, wherever it lies, and for a pattern by its path."""
    if not isinstance(value, Path):
        raise TypeError(f"{value!r} cannot name stored work")
    return file_digest(value) if value.is_file() else str(value.resolve())


@dataclass(frozen=True)
class Store:
    """Records of one choice of settings.

    A record appears whole or not at all, and depends only on its name. So any number of
    processes and builds may share a store without locks, and be killed at any moment.
    """

    folder: Path
    description: str
    """The text of ``settings.json``."""

    @classmethod
    def for_work(cls, root: Path, work: Mapping[str, Any]) -> Self:
        """Return the store under ``root`` that belongs to ``work``, without touching the disk."""
        # Every released name holds this entry, so it never changes.
        text = json.dumps({"revision": 1, **work}, default=_identify, sort_keys=True, indent=1)
        store = cls(root / short_digest(text), text)
        require_writable(store.folder / "settings.json")
        return store

    def path(self, task: Task) -> Path:
        """Return the file that holds the record of ``task``, or that will."""
        first = task.index - task.index % _TASKS_IN_A_FOLDER
        unsorted = self.folder / task.file_name
        if first == 0 or unsorted.is_file():
            return unsorted
        return self.folder / f"{first:05d}" / task.file_name

    def __contains__(self, task: Task) -> bool:
        return self.path(task).is_file()

    def lacking(self, tasks: Iterable[Task]) -> list[Task]:
        """Return those of ``tasks`` that have no record."""
        return [task for task in tasks if task not in self]

    def write(self, task: Task, record: Record) -> None:
        """Keep the result of ``task``."""
        path, note = self.path(task), self.folder / "settings.json"
        try:
            if not note.exists():
                with atomic_write(note) as stream:
                    stream.write(self.description.encode())
            write_archive(path, to_arrays(record), {}, compress=False, **_FORMAT)
        except OSError as error:
            raise InputError(
                f"cannot write {path}: {error.strerror}. Finished work is kept: mend that, "
                "and the same command carries on"
            ) from error

    def read(self, task: Task) -> Record:
        """Return the result of a finished ``task``."""
        try:
            return to_record(read_archive(self.path(task), **_FORMAT)[0])
        except InputError as error:
            raise InputError(f"{error}. Delete that file, and it will be made again") from error
