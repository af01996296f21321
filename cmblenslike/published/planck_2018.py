"""Planck 2018: plik_lite (arXiv:1907.12875) and the lensing spectrum (arXiv:1807.06210)."""

from collections.abc import Iterator
from pathlib import Path

from cmblenslike.base.errors import InputError
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.calibration import calibrated
from cmblenslike.dataset.priors import PLANCK_CALIBRATION
from cmblenslike.formats.cmblikes import MARGINALIZED
from cmblenslike.join_settings import ReconstructionSettings
from cmblenslike.published.checks import KnownChi2, on_planck_fiducial
from cmblenslike.published.release import (
    TT_TE_EE,
    Release,
    read_cmb_files,
    read_lensing_files,
)
from cmblenslike.published.sources import PLANCK_SUPPLEMENT, PLIK_LITE

CMB_FILE = f"{PLIK_LITE.folder}/plik_lite_v22.dataset"
LENSING_FILE = (
    f"{PLANCK_SUPPLEMENT.folder}/lensing/2018/smicadx12_Dec5_ftl_mv2_ndclpp_p_teb_consext8.dataset"
)


def _read_cmb(data: Path) -> DataSet:
    return calibrated(read_cmb_files("plik_lite", data / CMB_FILE), "A_planck")


def read_lensing(path: Path) -> DataSet:
    """Read one of Planck's lensing ``.dataset`` files, and any marginalized form beside it."""
    if path.stem.endswith(MARGINALIZED):
        plain = path.with_stem(path.stem.removesuffix(MARGINALIZED))
        raise InputError(
            f"lensing: {path.name} is marginalized over the CMB. Name {plain.name}, and set "
            "cmb_marginalized: true for lensing alone"
        )
    marginalized = path.with_stem(path.stem + MARGINALIZED)
    dataset = read_lensing_files("cmblikes", path, marginalized if marginalized.exists() else None)
    return calibrated(dataset, "A_planck")


def lensing_checks(path: Path, *, plain: float, alone: float) -> Iterator[KnownChi2]:
    """Compare with the chi^2 that cobaya's own class gives for our stored fiducial spectra."""
    dataset = read_lensing(path)
    yield KnownChi2("lensing with CMB corrections", plain, on_planck_fiducial(dataset))
    yield KnownChi2("lensing alone", alone, on_planck_fiducial(dataset.marginalized()))


CMB = Release(
    name="planck",
    experiment="planck",
    spectra=TT_TE_EE,
    title=r"Planck 2018 \textsc{plik\_lite} TT, TE and EE",
    citations=("Aghanim:2019ame",),
    sources=(PLIK_LITE,),
    read=_read_cmb,
    checks=lambda data: [KnownChi2("TT, TE and EE", 584.6151, on_planck_fiducial(_read_cmb(data)))],
    sky=0.57,
    parameters={"A_planck": TT_TE_EE},
    priors=(PLANCK_CALIBRATION,),
)
LENSING = Release(
    name="planck_2018",
    experiment="planck",
    spectra=("pp",),
    title="Planck 2018 lensing",
    citations=("Aghanim:2018oex",),
    sources=(PLANCK_SUPPLEMENT,),
    read=lambda data: read_lensing(data / LENSING_FILE),
    checks=lambda data: lensing_checks(data / LENSING_FILE, plain=8.9071, alone=9.0242),
    sky=0.67,
    parameters={"A_planck": ("pp",)},
    priors=(PLANCK_CALIBRATION,),
    # The estimator's fields are told from the linear corrections.
    reconstruction=ReconstructionSettings.from_dict(
        {"noise": {"temperature": 35, "polarization": 55, "beam": 5}, "cmb_range": [100, 2048]}
    ),
)
