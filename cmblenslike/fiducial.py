"""Storing the spectra of a fiducial cosmology."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cmblenslike.base.files import read_archive, unprefixed, write_archive
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.spectra import Array

_FORMAT: dict[str, Any] = {"kind": "fiducial", "version": 1}
_GROUPS = ("lensed", "unlensed", "gradient")


def fiducial_arrays(fiducial: Fiducial) -> dict[str, Array]:
    """Flatten the spectra to names such as ``lensed/tt``."""
    groups = {group: getattr(fiducial, group) for group in _GROUPS}
    arrays = {f"{group}/{name}": cl for group in groups for name, cl in groups[group].items()}
    return arrays | {"zeta": fiducial.zeta}


def fiducial_from_arrays(arrays: Mapping[str, Array], origin: Mapping[str, Any]) -> Fiducial:
    """Undo `fiducial_arrays`."""
    groups = {group: unprefixed(group, arrays) for group in _GROUPS}
    return Fiducial(**groups, zeta=arrays["zeta"], origin=origin)


def save_fiducial(fiducial: Fiducial, path: Path) -> None:
    """Write the spectra to one file."""
    write_archive(path, fiducial_arrays(fiducial), {"origin": fiducial.origin}, **_FORMAT)


def load_fiducial(path: Path) -> Fiducial:
    """Read a file that `save_fiducial` wrote."""
    arrays, header = read_archive(path, **_FORMAT)
    return fiducial_from_arrays(arrays, header["origin"])
