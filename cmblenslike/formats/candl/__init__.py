"""Data sets in the format of candl (arXiv:2401.13433). Only its files are read, never its code."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cmblenslike.base.errors import InputError, errors_of
from cmblenslike.base.files import user_path
from cmblenslike.dataset import PUBLISHED, DataSet
from cmblenslike.dataset.bandpowers import require_array
from cmblenslike.dataset.calibration import with_absolute_priors
from cmblenslike.formats.candl.arrays import read_by_multipole, read_vector
from cmblenslike.formats.candl.description import Description
from cmblenslike.formats.candl.prediction import LinearModel, ours_per_theirs, spectrum_in
from cmblenslike.formats.candl.selection import selected
from cmblenslike.formats.published import SpectrumUnits, converted
from cmblenslike.formats.table import read_matrix
from cmblenslike.theory.spectra import Array, Spectra, raw_per_scaled
from cmblenslike.theory.terms import block_slices


def read_candl(path: Path | str) -> DataSet:
    """Read a Gaussian likelihood of CMB or lensing bandpowers from candl's files.

    Its windows, linear and normalization corrections, templates, calibrations, Hartlap factor and
    ``data_selection`` are kept, and aberration is folded into the windows. docs/published.md lists
    the modules of candl that are understood.

    Parameters
    ----------
    path
        The ``.yaml`` file that describes the data set.

    Returns
    -------
    DataSet
        In D_l, with lensing as phi, and with the one covariance term ``published``. The file's
        priors are its ``priors``.

    Raises
    ------
    InputError
        If a file is missing or does not fit the others, a spectrum is measured at several
        frequencies, or the description has a module or key that is not understood. It is named.
    """
    path = user_path(path).absolute()
    description = Description.from_file(path)
    with errors_of(path):
        return _dataset(description)


def read_candl_spectra(path: Path) -> Spectra:
    """Read one of candl's test spectra, as raw C_l from l = 0.

    Its columns are l, TT, TE, EE, BB, PP and KK, and either of the last two may be all zeros.
    """
    columns = read_by_multipole(path)
    require_array(f"{path} without its multipoles", columns.T, (None, 6))
    *cmb, phi, kappa = columns
    scaled = dict(zip(("tt", "te", "ee", "bb"), cmb, strict=True))
    scaled["pp"] = phi if phi.any() else kappa * ours_per_theirs("kk")
    return {name: dl * raw_per_scaled(name, len(dl) - 1) for name, dl in scaled.items()}


def _dataset(description: Description) -> DataSet:
    windows = _windows(description)
    places, size = block_slices(windows), sum(description.counts.values())
    values = read_vector(description.band_power_file, size)
    covariance = read_matrix(description.covariance_file, (size, size))

    kept = selected(description.data_selection, windows)
    if len(set(map(spectrum_in, kept))) < len(kept):
        raise InputError(
            f"it holds a spectrum several times ({', '.join(kept)}), and an experiment can have "
            "only one of each. Use a foreground-marginalized (lite) form, or a data_selection"
        )
    models = [LinearModel(label, windows[label]) for label in kept]
    for model in models:
        # Each step acts on what the earlier ones made, so the last is nearest to the bandpowers.
        for step in reversed(description.data_model):
            step.fold_into(model)

    rows = np.r_[tuple(places[label] for label in kept)]
    scale = np.concatenate([np.full(len(windows[label]), ours_per_theirs(label)) for label in kept])
    whole = converted(
        [model.block(values[places[model.label]]) for model in models],
        covariance[np.ix_(rows, rows)] * np.outer(scale, scale),
        SpectrumUnits(values="D_l", windows="D_l", unit="uK^2"),
        origin="its bandpowers",
        check=False,
    )
    hartlap = description.hartlap_correction
    whole = replace(
        whole,
        sample_sizes={PUBLISHED: hartlap.n_sims} if hartlap else {},
        priors=tuple(prior.read() for prior in description.priors),
    )
    return with_absolute_priors(whole).take({spectrum_in(n): rows for n, rows in kept.items()})


def _windows(description: Description) -> dict[str, Array]:
    """Read each spectrum's windows, from a file for each spectrum or else one for each bin."""
    folder, counts = description.window_functions_folder, description.counts
    if (folder / "window_1.txt").exists() and not any(folder.glob("*_window_functions.txt")):
        numbers = range(1, max(counts.values()) + 1)
        by_bin = [read_by_multipole(folder / f"window_{number}.txt") for number in numbers]
        for number, rows in zip(numbers, by_bin, strict=True):
            require_array(f"window_{number}.txt", rows, (len(counts), by_bin[0].shape[1]))
        windows = dict(zip(counts, np.stack(by_bin, axis=1), strict=True))
    else:
        windows = {
            label: read_by_multipole(folder / f"{label.replace(' ', '_')}_window_functions.txt")
            for label in counts
        }
    for label, rows in windows.items():
        if len(rows) != counts[label]:
            raise InputError(f"{label} has {len(rows)} windows for {counts[label]} bandpowers")
    return windows
