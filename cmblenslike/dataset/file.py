"""The file that holds a data set. docs/datasets.md gives its layout."""

import warnings
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import is_zipfile

from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import prefixed, read_archive, unprefixed, write_archive
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import Bandpowers, TauNLSpectrum
from cmblenslike.dataset.bundled import bundled_datasets
from cmblenslike.dataset.outdated import OutdatedDataSetWarning, known_faults
from cmblenslike.fiducial import fiducial_arrays, fiducial_from_arrays
from cmblenslike.theory.binning import Bins

_FORMAT: dict[str, Any] = {"kind": "data set", "version": 1}
_Arrays = dict[str, NDArray[Any]]


def provenance(command: str, settings: Mapping[str, Any], **more: Any) -> dict[str, Any]:
    """Return the record of how a data set was made."""
    versions = {name: version(name) for name in ("cmblenslike", "camb", "ducc0", "numpy")}
    return {"command": command, "settings": settings, "versions": versions, **more}


def save(dataset: DataSet, path: Path) -> None:
    """Write ``dataset`` to ``path``, atomically."""
    write_archive(path, *_flatten(dataset), **_FORMAT)


def is_dataset(name_or_path: str) -> bool:
    """Tell whether a name means a data set: a bundled one, an archive, or a ``.npz`` path."""
    path = Path(name_or_path).expanduser()
    return name_or_path in bundled_datasets() or path.suffix == ".npz" or is_zipfile(path)


def load(name_or_path: str | Path) -> DataSet:
    """Return a bundled data set by its name, or read a data set file."""
    bundled = bundled_datasets()
    path = Path(name_or_path).expanduser()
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
    arrays, header = read_archive(path, **_FORMAT)
    try:
        dataset = _restore(arrays, header)
    except KeyError as error:
        raise InputError(f"{path} is incomplete: it lacks {error}") from error
    except (InputError, TypeError) as error:
        raise InputError(f"{path}: {error}") from error
    if faults := "; ".join(known_faults(dataset)):
        message = f"{path} was made by an earlier cmblenslike, and should be made again: {faults}"
        warnings.warn(message, OutdatedDataSetWarning, stacklevel=2)
    return dataset


def _flatten(dataset: DataSet) -> tuple[_Arrays, dict[str, Any]]:
    arrays: _Arrays = {}
    header: dict[str, Any] = {
        "blocks": list(dataset.blocks),
        "terms": {label: list(term) for label, term in dataset.terms.items()},
        "sample_sizes": dict(dataset.sample_sizes),
        "simulated": dataset.simulated,
        "provenance": dict(dataset.provenance),
    }
    for name, block in dataset.blocks.items():
        own = {"values": block.values, "windows": block.windows, **vars(block.bins)}
        own |= {} if block.offset is None else {"offset": block.offset}
        own |= prefixed("corrections", block.corrections) | prefixed("templates", block.templates)
        arrays |= prefixed(name, own)
    for label, term in dataset.terms.items():
        arrays |= {f"covariance/{label}/{a}/{b}": matrix for (a, b), matrix in term.items()}
    if dataset.tau_nl is not None:
        own = dict(vars(dataset.tau_nl))
        header["tau_nl"] = {"simulations": own.pop("simulations")}
        arrays |= prefixed("tau_nl", own)
    if dataset.fiducial is not None:
        header["fiducial"] = dataset.fiducial.origin
        arrays |= prefixed("fiducial", fiducial_arrays(dataset.fiducial))
    if dataset.lensing_alone is not None:
        own, header["lensing_alone"] = _flatten(dataset.lensing_alone)
        arrays |= prefixed("lensing_alone", own)
    return arrays, header


def _restore(arrays: _Arrays, header: Mapping[str, Any]) -> DataSet:
    optional: dict[str, Any] = {}
    if "tau_nl" in header:
        optional["tau_nl"] = TauNLSpectrum(**unprefixed("tau_nl", arrays) | header["tau_nl"])
    if "fiducial" in header:
        optional["fiducial"] = fiducial_from_arrays(
            unprefixed("fiducial", arrays), header["fiducial"]
        )
    if "lensing_alone" in header:
        optional["lensing_alone"] = _restore(
            unprefixed("lensing_alone", arrays), header["lensing_alone"]
        )
    return DataSet(
        blocks={name: _restore_block(unprefixed(name, arrays)) for name in header["blocks"]},
        terms={
            label: {(a, b): arrays[f"covariance/{label}/{a}/{b}"] for a, b in pairs}
            for label, pairs in header["terms"].items()
        },
        sample_sizes=header["sample_sizes"],
        simulated=header["simulated"],
        provenance=header["provenance"],
        **optional,
    )


def _restore_block(arrays: _Arrays) -> Bandpowers:
    return Bandpowers(
        bins=Bins(arrays["ell_min"], arrays["ell_max"]),
        values=arrays["values"],
        windows=arrays["windows"],
        corrections=unprefixed("corrections", arrays),
        offset=arrays.get("offset"),
        templates=unprefixed("templates", arrays),
    )
