"""The joint lensing release of ACT, Planck PR4 and SPT-3G MUSE, v1.2 (arXiv:2504.20038)."""

import zipfile
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.dataset import PUBLISHED, DataSet
from cmblenslike.dataset.bandpowers import Indices, require_array
from cmblenslike.formats.published import PublishedBlock, SpectrumUnits, converted
from cmblenslike.formats.spectrum_table import SpectrumTable
from cmblenslike.formats.table import read_table
from cmblenslike.formats.windows import from_zero, read_windows
from cmblenslike.published.checks import KnownChi2, chi_squared
from cmblenslike.published.release import Publication
from cmblenslike.published.sources import ACT_FIDUCIAL, JOINT_LENSING
from cmblenslike.theory.block_names import block_name
from cmblenslike.theory.spectra import Array

MEMBERS = ("act_dr6", "planck_pr4", "spt3g_muse")
"""The lensing releases that it covers."""

_TERM = f"{PUBLISHED}_lensing"
_ACT_BASELINE = slice(2, 12)  # 40 < L < 763
_ROWS = {
    "act": np.arange(18)[_ACT_BASELINE],
    "planck": np.arange(18, 27),
    "spt3g": np.arange(27, 43),
}
_PLAIN = "covmat_actplanckspt3g_analytic_offdiagonal_no_cmbmarg.txt"
_MARGINALIZED = "covmat_actplanckspt3g_analytic_offdiagonal.txt"
# Every other pair's file is a part of those two. This one has smaller errors for MUSE.
_PLAIN_WITHOUT_PLANCK = "covmat_actspt3g_no_cmbmarg.txt"


def read(data: Path, experiments: Collection[str]) -> DataSet:
    """Return some of ``act``, ``planck`` and ``spt3g`` as published, with no linear corrections."""
    folder = data / JOINT_LENSING.folder
    blocks = [_block(folder, experiment) for experiment in experiments]
    rows = np.concatenate([_ROWS[experiment] for experiment in experiments])
    marginalized = _covariance(folder / _MARGINALIZED, 43, rows)
    if set(experiments) == {"act", "spt3g"}:
        rows = np.where(rows >= _ROWS["spt3g"][0], rows - len(_ROWS["planck"]), rows)
        plain = _covariance(folder / _PLAIN_WITHOUT_PLANCK, 34, rows)
    else:
        plain = _covariance(folder / _PLAIN, 43, rows)
    # The publisher's code takes one Hartlap factor for all, from the fewest simulations.
    simulations = 400 if "planck" in experiments else 792

    def with_covariance(covariance: Array) -> DataSet:
        units = SpectrumUnits(values="C_l", windows="C_l", unit="uK^2")
        dataset = converted(blocks, covariance, units, origin=str(folder))
        terms = {_TERM: dataset.terms[PUBLISHED]}
        return replace(dataset, terms=terms, sample_sizes={_TERM: simulations})

    return replace(with_covariance(plain), lensing_alone=with_covariance(marginalized))


def joined(data: Path, releases: Mapping[str, DataSet]) -> DataSet:
    """Put each experiment's own linear corrections on the joint bandpowers and covariance."""
    dataset = read(data, releases)
    blocks = {}
    for experiment, release in releases.items():
        name, own = block_name(experiment, "pp"), release.blocks["pp"]
        blocks[name] = replace(
            dataset.blocks[name],
            corrections=own.corrections,
            offset=own.offset,
            calibration=own.calibration,
        )
    priors = tuple(prior for release in releases.values() for prior in release.priors)
    return replace(dataset, blocks=blocks, priors=priors)


def _block(folder: Path, experiment: str) -> PublishedBlock:
    if experiment == "spt3g":
        values, windows = _muse(folder / "muse_likelihood.npz")
    else:
        kept = _ACT_BASELINE if experiment == "act" else slice(None)
        values = read_table(folder / f"clkk_bandpowers_{experiment}.txt").matrix().ravel()[kept]
        windows = read_windows(folder / f"binning_matrix_{experiment}.txt", first_ell=0)[kept]
    count = len(_ROWS[experiment])
    require_array(f"{folder}: the bandpowers of {experiment}", values, (count,))
    require_array(f"{folder}: the windows of {experiment}", windows, (count, None))
    return PublishedBlock(spectrum="kk", experiment=experiment, values=values, windows=windows)


def _muse(path: Path) -> tuple[Array, Array]:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return arrays["d_kk"], from_zero(arrays["bpwf"], 1, str(path))
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is missing, truncated or damaged: {error}") from error


def _covariance(path: Path, size: int, rows: Indices) -> Array:
    matrix = read_table(path).matrix()
    require_array(str(path), matrix, (size, size))
    return matrix[np.ix_(rows, rows)]


def check(data: Path, experiments: Collection[str], expected: float) -> KnownChi2:
    """Compare with one of the publisher's values for lensing alone."""
    dataset = read(data, experiments).marginalized()
    table = {
        "file": data / ACT_FIDUCIAL.folder / "cosmo2017_10K_acc3_lenspotentialCls.dat",
        "convention": "D_l",
        "unit": "uK^2",
        "columns": ["l", "tt", "ee", "bb", "te", "pp", "tp", "ep"],
    }
    lmax = max(block.windows.shape[1] for block in dataset.blocks.values()) - 1
    spectra = SpectrumTable.from_dict(table, name="the test spectra").read(["pp"], 2, lmax)
    return KnownChi2(
        f"lensing alone of {', '.join(experiments)}", expected, chi_squared(dataset, spectra)
    )


COVARIANCE = Publication(
    name="joint_lensing",
    sources=(JOINT_LENSING, ACT_FIDUCIAL),
    citations=("Qu:2025aps",),
    checks=lambda data: [
        check(data, ["act", "planck"], 21.07),
        check(data, ["act", "planck", "spt3g"], 38.17),
    ],
)
