"""The folders in which a build keeps each finished piece of work.

A store has a folder for the spectra of each set of maps, and one for each reconstruction. Each is
named by the digest of its ``key.json``, and holds a file for each task.
`cmblenslike.build.store.records` lists what those files hold. Only the first hundred tasks of each
kind lie in that folder itself. Each further hundred have a folder in it, named by their first
number, so that hundreds of ranks do not all write to one.

A key stands for its numbers. Whoever changes what a sky gives for a key, or the form of a key,
raises the format's version and extends `cmblenslike.build.migration`.
"""

import hashlib
import json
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
from cmblenslike.build.keys import Key
from cmblenslike.build.store.records import Record, Task, to_arrays, to_record

FORMAT: dict[str, Any] = {"kind": "build record", "version": 3}
_TASKS_IN_A_FOLDER = 100


def file_digest(path: Path) -> str:
    """Return what stands for a file's bytes."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@dataclass(frozen=True)
class Store:
    """The records of one key.

    A record appears whole or not at all, and depends only on its name. So any number of
    processes and builds may share a store without locks, and be killed at any moment.
    """

    folder: Path
    description: str
    """The text of ``key.json``."""

    @classmethod
    def for_key(cls, root: Path, key: Key) -> Self:
        """Return the records under ``root`` that belong to ``key``, without writing anything."""
        try:
            text = json.dumps(key, sort_keys=True, indent=1)
        except TypeError as error:
            raise InputError(
                f"a key holds only plain values: {error}. Take a fingerprint"
            ) from error
        store = cls(root / short_digest(text), text)
        require_writable(store.folder / "key.json")
        return store

    def path(self, task: Task) -> Path:
        """Return the file that holds the record of ``task``, or that will."""
        if task.served_by and task.served_by in self:
            task = task.served_by
        first = task.index - task.index % _TASKS_IN_A_FOLDER
        return self.folder / (f"{first:05d}" if first else "") / task.file_name

    def __contains__(self, task: Task) -> bool:
        return self.path(task).is_file()

    def write(self, task: Task, record: Record) -> None:
        """Keep the result of ``task``."""
        path, note = self.path(task._replace(served_by=None)), self.folder / "key.json"
        try:
            if not note.exists():
                with atomic_write(note) as stream:
                    stream.write(self.description.encode())
            write_archive(path, to_arrays(record), {}, compress=False, **FORMAT)
        except OSError as error:
            raise InputError(
                f"cannot write {path}: {error.strerror}. Finished work is kept: mend that, "
                "and the same command carries on"
            ) from error

    def read(self, task: Task) -> Record:
        """Return the result of a finished ``task``."""
        try:
            return to_record(read_archive(self.path(task), **FORMAT)[0])
        except InputError as error:
            raise InputError(f"{error}. Delete that file, and it will be made again") from error
