"""Planck's foreground-marginalized CMB bandpowers (arXiv:1907.12875)."""

from pathlib import Path

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.dataset import PUBLISHED, DataSet
from cmblenslike.dataset.bandpowers import Bandpowers
from cmblenslike.formats.cobaya_reader import read_with_cobaya
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.spectra import ell_factor
from cmblenslike.theory.terms import block_slices, split_term


def read_plik_lite(path: Path) -> DataSet:
    """Read plik_lite's bandpowers, by cobaya's reader.

    Parameters
    ----------
    path
        Its ``.dataset`` file.

    Returns
    -------
    DataSet
        Those of ``tt``, ``te`` and ``ee`` that the file uses, with the one covariance term
        ``published``. Planck's C_l are scaled to D_l in uK^2 at the centre of each bin.
    """
    plik = read_with_cobaya("PlanckPlikLite", path)
    used = {
        n: rows for n, rows in zip(("tt", "te", "ee"), plik.used_bins, strict=True) if len(rows)
    }
    last = max(rows.max() for rows in used.values())
    if min(len(plik.blmin), len(plik.blmax)) <= last or len(plik.weights) <= plik.blmax[last]:
        raise InputError(f"{path}: its file of bin edges or of weights is truncated")
    blocks, scales, places = {}, {}, block_slices(used)
    for name, rows in used.items():
        bins = Bins(plik.blmin[rows], plik.blmax[rows])
        scales[name] = bins.centres * (bins.centres + 1) / (2 * np.pi)
        weights = plik.weights[: bins.lmax + 1] * ell_factor(name, bins.lmax)
        windows = bins.members * weights * scales[name][:, None]
        values = plik.X_data[places[name]] * scales[name]
        blocks[name] = Bandpowers(bins=bins, values=values, windows=windows)
    scale = np.concatenate(list(scales.values()))
    covariance = split_term(plik.cov * np.outer(scale, scale), places)
    return DataSet(blocks=blocks, terms={PUBLISHED: covariance}, simulated=False)
