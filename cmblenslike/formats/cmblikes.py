"""Lensing bandpowers in the ``.dataset`` format of cobaya's CMBlikes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import short_digest
from cmblenslike.dataset import PUBLISHED, DataSet
from cmblenslike.dataset.bandpowers import Bandpowers, stacked
from cmblenslike.formats.cobaya_reader import read_with_cobaya
from cmblenslike.formats.table import safe_name, table_bytes
from cmblenslike.formats.windows import extent, trimmed
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.spectra import Array, ell_factor, padded, raw_per_scaled

MARGINALIZED = "_CMBmarged"
"""Ends the stem of the file for lensing alone, as in Planck's releases."""


def read_cmblikes(path: Path) -> DataSet:
    """Read lensing bandpowers with their windows and linear corrections, by cobaya's reader.

    Parameters
    ----------
    path
        A ``.dataset`` file of a binned Gaussian likelihood of PP alone.

    Returns
    -------
    DataSet
        The block ``pp``, with the one covariance term ``published``.

    Raises
    ------
    InputError
        If it is another kind of likelihood, or a file that it names is missing or incomplete.
    """
    like = read_with_cobaya("CMBlikes", path)
    if like.like_approx != "gaussian" or not like.binned or like.used_map_order != ["P"]:
        raise InputError(f"{path} is not a binned Gaussian likelihood of PP alone")
    if like.aberration_coeff:
        raise InputError(f"{path}: aberration_coeff is not supported")
    _require_complete(like, path)
    by_spectrum = _by_spectrum(like, like.bins)
    if list(by_spectrum) != ["pp"]:
        raise InputError(f"{path}: its windows must act on PP alone")
    windows = by_spectrum["pp"]
    corrected = like.linear_correction is not None
    bins = _bins(like, windows)
    if (short := extent(windows != 0).ell_max < bins.ell_max).any():
        raise InputError(
            f"{path}: the window of bin {short.argmax() + 1} is truncated before L_max"
        )
    block = Bandpowers(
        bins=bins,
        values=like.bandpowers[0],
        windows=windows,
        corrections=_by_spectrum(like, like.linear_correction) if corrected else {},
        offset=-like.fid_correction[0] if corrected else None,
    )
    terms = {PUBLISHED: {("pp", "pp"): like.cov}}
    return DataSet(blocks={"pp": block}, terms=terms, simulated=like.ini.bool("simulated", False))


def _require_complete(like: Any, path: Path) -> None:
    """Refuse what cobaya would fill with zeros, or pass over."""
    numbers = like.full_bandpowers[:, 0]
    if not set(range(like.bin_min + 1, like.bin_max + 2)) <= set(numbers):
        raise InputError(f"{path}: its bandpowers must be numbered 1 to {like.nbins}, with no gap")
    if "PP" not in like.full_bandpower_headers and not like.has_map_names:
        raise InputError(f"{path}: its bandpowers have no column PP")
    size = like.nbins * len(like.ini.split("covmat_cl"))
    if like.full_cov.shape != (size, size):
        raise InputError(
            f"{path}: its covariance has shape {like.full_cov.shape}, not {size} square"
        )


def _by_spectrum(like: Any, windows: Any) -> dict[str, Array]:
    """Turn cobaya's windows on D_l from ``cl_lmin`` into windows on raw C_l from zero."""
    result = {}
    for (i, j), rows in zip(windows.cols_in.T, windows.binning_matrix, strict=True):
        if min(i, j) >= 0 and rows.any():
            name = "".join(like.field_names[k] for k in like.map_cls[i, j].theory_ij).lower()
            on_raw = np.pad(rows, [(0, 0), (like.pcl_lmin, 0)]) * ell_factor(name, like.pcl_lmax)
            result[name] = trimmed(on_raw)
    return result


def _bins(like: Any, windows: Array) -> Bins:
    columns = like.full_bandpower_headers
    if {"L_min", "L_max"} <= set(columns):
        table = like.full_bandpowers[like.bin_min : like.bin_max + 1]
        return Bins(*(table[:, columns.index(end)].astype(np.int64) for end in ("L_min", "L_max")))
    return extent(windows != 0)


def cmblikes_files(lensing: DataSet, path: Path) -> dict[Path, bytes]:
    """Return the files from which cobaya's CMBlikes gives the chi^2 of a lensing block.

    Parameters
    ----------
    lensing
        A data set of lensing blocks alone, with two or more bandpowers. They are laid end to end.
    path
        Where the ``.dataset`` file is to go. Its tables go in a folder beside it.

    Returns
    -------
    dict
        The contents of each file, that of `path` first. Nothing is written.
    """
    block = stacked(list(lensing.blocks.values()))
    if len(block) < 2:
        raise InputError("cobaya's CMBlikes cannot read a single bandpower")
    if "%" in str(path.absolute().parent):
        raise InputError(f"cobaya's CMBlikes cannot read from {path.parent}, which has a % in it")
    folder, numbers = _folder_of(path), np.arange(1, len(block) + 1)
    covariance = lensing.covariance()
    columns = {
        "bin": numbers,
        "L_min": block.bins.ell_min,
        "L_max": block.bins.ell_max,
        "L_av": block.bins.centres,
        "PP": block.values,
        "Error": np.sqrt(np.diag(covariance)),
    }
    files = {"bandpowers.dat": table_bytes(columns), "covariance.dat": table_bytes(covariance)}
    files |= _window_files("window", {"pp": block.windows})
    keys = {
        "simulated": "T" if lensing.simulated else "F",
        "like_approx": "gaussian",
        "fields_use": "P",
        "fields_required": " ".join(sorted(set("p" + "".join(block.corrections)))).upper(),
        "binned": "T",
        "nbins": len(block),
        "cl_lmin": 1,
        "cl_lmax": max(rows.shape[1] for _, rows in block.linear_parts("pp")) - 1,
        "cl_hat_file": f"{folder}/bandpowers.dat",
        "bin_window_files": f"{folder}/window%u.dat",
        "bin_window_in_order": "PP",
        "covmat_cl": "PP",
        "covmat_fiducial": f"{folder}/covariance.dat",
    }
    if block.corrections or block.offset is not None:
        corrections = block.corrections or {"pp": np.zeros_like(block.windows)}
        offset = np.zeros(len(block)) if block.offset is None else block.offset
        files |= _window_files("correction", corrections)
        files["fiducial_correction.dat"] = table_bytes({"bin": numbers, "PP": -offset})
        keys |= {
            "linear_correction_fiducial_file": f"{folder}/fiducial_correction.dat",
            "linear_correction_bin_window_files": f"{folder}/correction%u.dat",
            "linear_correction_bin_window_in_order": " ".join(corrections).upper(),
            "linear_correction_bin_window_out_order": " ".join(["PP"] * len(corrections)),
        }
    text = "".join(f"{key} = {value}\n" for key, value in keys.items())
    return {path: text.encode()} | {path.parent / folder / n: data for n, data in files.items()}


def _folder_of(path: Path) -> str:
    """Name the folder for the tables of ``path``, which no other ``.dataset`` may depend on."""
    plain = safe_name(path.stem)
    folder = f"{plain}_files" if plain == path.stem else f"{plain}_{short_digest(path.stem)}_files"
    for other in filter(Path.is_file, path.parent.glob("*.dataset")):
        is_ours = path.is_file() and other.samefile(path)
        if not is_ours and f"= {folder}/".encode() in other.read_bytes():
            raise InputError(
                f"{path} keeps its tables in {folder}, where {other} has its own: "
                "choose another name"
            )
    return folder


def _window_files(stem: str, matrices: Mapping[str, Array]) -> dict[str, bytes]:
    """Return one file for each bandpower, of weights on D_l from l = 1."""
    lmax = max(rows.shape[1] for rows in matrices.values()) - 1
    scaled = [padded(rows, lmax) * raw_per_scaled(name, lmax) for name, rows in matrices.items()]
    return {
        f"{stem}{number}.dat": table_bytes(np.column_stack([np.arange(lmax + 1), *weights])[1:])
        for number, weights in enumerate(zip(*scaled, strict=True), 1)
    }
