"""The folder in which a build keeps each finished piece of work."""

import hashlib
import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeAlias

from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import (
    atomic_write,
    read_archive,
    require_writable,
    short_digest,
    write_archive,
)

Record: TypeAlias = dict[str, NDArray[Any]]

_FORMAT: dict[str, Any] = {"kind": "build record", "version": 1}
# Raise this with any change to the numbers that a sky gives, so that old records stay apart.
_REVISION = 1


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
class Task:
    """One piece of work, named by everything beyond the shared settings that it depends on."""

    kind: str
    index: int
    variant: str = ""
    inputs: tuple[Hashable, ...] = ()
    """What stands for each of the user's files that it reads."""
    skies: tuple[int, ...] = ()
    """The simulations that it reads."""

    @property
    def file_name(self) -> str:
        """A name that changes with ``variant`` and with ``inputs``."""
        depends_on = repr([self.variant, list(self.inputs)])
        suffix = f"-{short_digest(depends_on)}" if self.variant or self.inputs else ""
        return f"{self.kind}-{self.index:05d}{suffix}.npz"


@dataclass(frozen=True)
class Store:
    """Records of one choice of settings.

    A record appears whole or not at all, and depends only on its name. So any number of
    processes and builds may share a store without locks, and be killed at any moment.
    """

    folder: Path
    description: str

    @classmethod
    def for_work(cls, root: Path, work: Mapping[str, Any]) -> Self:
        """Return the store under ``root`` that belongs to ``work``, without touching the disk."""
        text = json.dumps(
            {"revision": _REVISION, **work}, default=_identify, sort_keys=True, indent=1
        )
        store = cls(root / short_digest(text), text)
        require_writable(store.folder / "settings.json")
        return store

    def __contains__(self, task: Task) -> bool:
        return (self.folder / task.file_name).is_file()

    def write(self, task: Task, record: Record) -> None:
        """Keep the result of ``task``."""
        path, note = self.folder / task.file_name, self.folder / "settings.json"
        try:
            if not note.exists():
                with atomic_write(note) as stream:
                    stream.write(self.description.encode())
            write_archive(path, record, {}, compress=False, **_FORMAT)
        except OSError as error:
            raise InputError(
                f"cannot write {path}: {error.strerror}. Finished work is kept: mend that, "
                "and the same command carries on"
            ) from error

    def read(self, task: Task) -> Record:
        """Return the result of a finished ``task``."""
        try:
            return read_archive(self.folder / task.file_name, **_FORMAT)[0]
        except InputError as error:
            raise InputError(f"{error}. Delete that file, and it will be made again") from error
