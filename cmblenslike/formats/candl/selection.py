"""The bandpowers that candl's ``data_selection`` keeps."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.dataset.bandpowers import Indices, require_array
from cmblenslike.formats.candl.arrays import read_vector
from cmblenslike.theory.spectra import Array
from cmblenslike.theory.terms import block_slices

Selection = Sequence[str] | Sequence[bool] | Path
"""Phrases that must all hold, or a flag for each bandpower, or a file of such flags."""


def selected(selection: Selection, windows: Mapping[str, Array]) -> dict[str, Indices]:
    """Return the positions that are kept in each spectrum, without the spectra that keep none."""
    size = sum(map(len, windows.values()))
    if isinstance(selection, Path):
        kept = read_vector(selection, size) == 1
    elif all(isinstance(item, str) for item in selection):
        kept = np.ones(size, dtype=bool)
        for phrase in selection:
            kept &= _kept_by(str(phrase), windows)
    else:
        kept = np.array(selection, dtype=bool)
    require_array("data_selection", kept.astype(float), (size,))
    if not kept.any():
        raise InputError("data_selection keeps no bandpower")
    positions = {label: np.flatnonzero(kept[rows]) for label, rows in block_slices(windows).items()}
    return {label: indices for label, indices in positions.items() if len(indices)}


def _kept_by(phrase: str, windows: Mapping[str, Array]) -> NDArray[np.bool_]:
    subject, _, action = phrase.rpartition(" ")
    if cut := re.fullmatch(r"ell([<>])(\d+\.?\d*)", subject):
        centres = np.concatenate([rows @ np.arange(rows.shape[1]) for rows in windows.values()])
        named = centres < float(cut[2]) if cut[1] == "<" else centres > float(cut[2])
    else:
        flags = [_is_named(label, subject) for label in windows]
        named = np.repeat(flags, [len(rows) for rows in windows.values()])
    if action not in ("only", "remove") or not (cut or named.any()):
        raise InputError(
            f"data_selection: {phrase!r} is not understood. Give a spectrum, its frequencies, "
            "ell<N or ell>N, and then only or remove"
        )
    return named if action == "only" else ~named


def _is_named(label: str, subject: str) -> bool:
    spectrum, _, frequencies = label.partition(" ")
    return subject in (label, spectrum) or set(subject.split("x")) == set(frequencies.split("x"))
