"""Lensing bandpowers in the ``.dataset`` format of cobaya's CMBlikes."""

from pathlib import Path
from typing import Any

import numpy as np
from cobaya.likelihoods.base_classes import CMBlikes

from cmblenslike.bandpowers import Bandpowers
from cmblenslike.dataset import DataSet
from cmblenslike.errors import InputError
from cmblenslike.formats.cobaya_reader import read_with_cobaya
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.spectra import Array, ell_factor


def read_cmblikes(path: Path) -> DataSet:
    """Read Gaussian lensing bandpowers with their windows and linear corrections."""
    like = read_with_cobaya(CMBlikes, path)
    if like.like_approx != "gaussian" or not like.binned or like.used_map_order != ["P"]:
        raise InputError(f"{path} is not a binned Gaussian likelihood of PP alone")
    windows = _by_spectrum(like, like.bins)["pp"]
    corrected = like.linear_correction is not None
    bins = _bins(like, windows)
    if (short := _support(windows).ell_max < bins.ell_max).any():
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
    terms = {"published_lensing": {("pp", "pp"): like.cov}}
    return DataSet(blocks={"pp": block}, terms=terms, simulated=False)


def _by_spectrum(like: Any, windows: Any) -> dict[str, Array]:
    """Turn cobaya's windows on D_l from ``cl_lmin`` into windows on raw C_l from zero."""
    result = {}
    for (i, j), rows in zip(windows.cols_in.T, windows.binning_matrix, strict=True):
        if min(i, j) >= 0 and rows.any():
            name = "".join(like.field_names[k] for k in like.map_cls[i, j].theory_ij).lower()
            on_raw = np.pad(rows, [(0, 0), (like.pcl_lmin, 0)]) * ell_factor(name, like.pcl_lmax)
            result[name] = on_raw[:, : np.flatnonzero(on_raw.any(axis=0))[-1] + 1]
    return result


def _bins(like: Any, windows: Array) -> Bins:
    columns = like.full_bandpower_headers
    if {"L_min", "L_max"} <= set(columns):
        table = like.full_bandpowers[like.bin_min : like.bin_max + 1]
        return Bins(*(table[:, columns.index(end)].astype(np.int64) for end in ("L_min", "L_max")))
    return _support(windows)


def _support(windows: Array) -> Bins:
    inside = windows != 0
    return Bins(inside.argmax(axis=1), windows.shape[1] - 1 - inside[:, ::-1].argmax(axis=1))
