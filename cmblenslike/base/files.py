"""Atomic writes, and the archive of arrays that all our stored files are."""

import hashlib
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError

_HEADER = "header.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RecursionError)


def user_path(path: Path | str) -> Path:
    """Return ``path`` with a leading ``~`` expanded, which a shell does not do after ``=``."""
    try:
        return Path(path).expanduser()
    except RuntimeError as error:
        raise InputError(f"{path}: there is no home folder {Path(path).parts[0]}") from error


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes the name ``path`` only once it is complete and on disk."""
    path = user_path(path)
    with _partial_beside(path) as partial:
        with _synced(partial) as stream:
            yield stream
        partial.replace(path)


def write_text(path: Path, text: str) -> None:
    """Write a text file, all of it or nothing."""
    with atomic_write(path) as stream:
        stream.write(text.encode())


def write_together(files: Mapping[Path, bytes], *, obsolete: Collection[Path] = ()) -> None:
    """Write ``files`` in order and delete ``obsolete`` ones, so that old and new never mix.

    Nothing old is touched until all that is new is on disk, and nothing new takes its name until
    all that is old has gone.
    """
    with ExitStack() as stack:
        partials = {path: stack.enter_context(_partial_beside(path)) for path in files}
        for path, partial in partials.items():
            with _synced(partial) as stream:
                stream.write(files[path])
        for path in [*obsolete, *reversed(partials)]:
            path.unlink(missing_ok=True)
        for path, partial in partials.items():
            partial.replace(path)


@contextmanager
def _partial_beside(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _synced(path: Path) -> Iterator[IO[bytes]]:
    with path.open("xb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


def require_writable(path: Path, *, replace: bool = True) -> None:
    """Refuse an output file that could not or may not be written, before work is spent on it."""
    path = user_path(path)
    if path.is_file() and not replace:
        raise InputError(f"{path} already exists: choose another name, or add --force")
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder; give a file name")
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"cannot write {path}: {parent} is not a writable folder")


def write_archive(
    path: Path,
    arrays: Mapping[str, NDArray[Any]],
    header: Mapping[str, Any],
    *,
    kind: str,
    version: int,
    compress: bool = True,
) -> None:
    """Write arrays and a header atomically, as a NumPy ``.npz`` with no pickle.

    Parameters
    ----------
    path
        The file's whole name.
    arrays
        The arrays by name. `prefixed` puts them in groups.
    header
        Plain JSON values.
    kind
        What the file is, such as ``"data set"``. `read_archive` refuses any other kind.
    version
        The version of that kind's format.
    compress
        Whether to deflate the arrays.
    """
    text = json.dumps({"kind": kind, "version": version, **header})
    save = np.savez_compressed if compress else np.savez
    with atomic_write(path) as stream:
        save(stream, allow_pickle=False, **{_HEADER: np.bytes_(text)}, **arrays)


def read_archive(
    path: Path, *, kind: str, version: int, other_kinds: Collection[str] = ()
) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    """Read the arrays and header of an archive of one of these kinds, up to ``version``."""
    try:
        with user_path(path).open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop(_HEADER).item())
        found_kind, found_version = header["kind"], header["version"]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except _DAMAGE as error:
        raise InputError(
            f"{path} is truncated, damaged or not a cmblenslike {kind} ({error})"
        ) from error
    if found_kind not in (kind, *other_kinds):
        raise InputError(f"{path} is a cmblenslike {found_kind}, not a {kind}")
    if found_version > version:
        raise InputError(
            f"{path} has format version {found_version}, but this cmblenslike reads up to "
            f"version {version}: upgrade cmblenslike"
        )
    return arrays, header


def short_digest(text: str) -> str:
    """Return a file name that stands for ``text``."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def unprefixed(group: str, arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Return the arrays whose names start with ``group/``, without that prefix."""
    prefix = f"{group}/"
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def prefixed(group: str, arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """Undo `unprefixed`."""
    return {f"{group}/{name}": array for name, array in arrays.items()}
