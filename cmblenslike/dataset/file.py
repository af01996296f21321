"""Finding and opening a data set's file, and the record of how a data set was made."""

import warnings
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import read_archive, user_path
from cmblenslike.dataset import FILE_FORMAT, DataSet
from cmblenslike.dataset.blind import BLIND_FORMAT, BlindDataSet
from cmblenslike.dataset.bundled import bundled_datasets
from cmblenslike.dataset.outdated import OutdatedDataSetWarning, known_faults


def provenance(command: str, settings: Mapping[str, Any], **more: Any) -> dict[str, Any]:
    """Return the record of how a data set was made, with the versions of the codes that did it.

    Parameters
    ----------
    command
        The builder, such as ``"forecast"``.
    settings
        Its settings, as plain JSON values.
    **more
        Further entries of the record.
    """
    versions = {name: version(name) for name in ("cmblenslike", "camb", "ducc0", "numpy")}
    return {"command": command, "settings": settings, "versions": versions, **more}


def is_dataset(name_or_path: str) -> bool:
    """Tell whether a name means a data set: a bundled one, an archive, or a ``.npz`` path."""
    path = user_path(name_or_path)
    return name_or_path in bundled_datasets() or path.suffix == ".npz" or is_zipfile(path)


def load(name_or_path: str | Path) -> DataSet:
    """Open a data set. This runs no code from the file.

    Parameters
    ----------
    name_or_path
        The name of a bundled data set, such as ``"planck_like"``, or a file that `DataSet.save`
        or one of the commands wrote.

    Raises
    ------
    InputError
        If there is no such data set, if a bundled name is also a file in the working folder, or if
        the file is blind, damaged or of a newer format.

    Warns
    -----
    OutdatedDataSetWarning
        If an earlier version made it with numbers now known to be off. They are left as stored.
    """
    dataset = load_even_if_blind(name_or_path)
    if isinstance(dataset, BlindDataSet):
        raise InputError(
            f"{name_or_path} is blind, so only `info` and `plot` can open it, for its null tests. "
            "Once the analysis is fixed, run `cmblenslike unblind` on it"
        )
    return dataset


def load_even_if_blind(name_or_path: str | Path) -> DataSet | BlindDataSet:
    """Open a data set as `load` does, or what may be seen of a blind one."""
    bundled = bundled_datasets()
    path = user_path(name_or_path)
    if name_or_path in bundled:
        if path.is_file():
            raise InputError(
                f"{name_or_path} names both a bundled data set and a file here: "
                f"write ./{name_or_path} for the file, or rename it"
            )
        path = bundled[str(name_or_path)]
    if not path.exists():
        raise InputError(
            f"no data set {str(name_or_path)!r}: there is no file {path.absolute()}, "
            f"and the bundled data sets are {', '.join(bundled)}"
        )
    arrays, header = read_archive(path, **FILE_FORMAT, other_kinds=[BLIND_FORMAT["kind"]])
    try:
        if header["kind"] == BLIND_FORMAT["kind"]:
            return BlindDataSet.from_archive(arrays, header)
        dataset = DataSet.from_archive(arrays, header)
    except KeyError as error:
        raise InputError(f"{path} is incomplete: it lacks {error}") from error
    except (InputError, TypeError) as error:
        raise InputError(f"{path}: {error}") from error
    if faults := "; ".join(known_faults(dataset)):
        message = f"{path} was made by an earlier cmblenslike, and should be made again: {faults}"
        warnings.warn(message, OutdatedDataSetWarning, stacklevel=3)
    return dataset
