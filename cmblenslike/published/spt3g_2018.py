"""SPT-3G's 2018 data: lite TT, TE, EE (arXiv:2212.05642, 2412.00826), and lensing (2308.11608)."""

from collections.abc import Iterator
from pathlib import Path

from cmblenslike.dataset import DataSet
from cmblenslike.dataset.priors import PLANCK_CALIBRATION, Prior
from cmblenslike.join_settings import ReconstructionSettings
from cmblenslike.published.checks import KnownChi2, on_candl_spectra
from cmblenslike.published.release import (
    TT_TE_EE,
    Release,
    read_cmb_files,
    read_lensing_files,
)
from cmblenslike.published.sources import CANDL

MAIN_FIELD = 0.036
"""The fraction of the sky in SPT-3G's main field, of 1,500 square degrees."""


def _read_cmb(data: Path) -> DataSet:
    return read_cmb_files(
        "candl", data / CANDL.folder / "data/SPT3G_2018_TTTEEE_v0/SPT3G_2018_TTTEEE_lite.yaml"
    )


def _cmb_checks(data: Path) -> Iterator[KnownChi2]:
    spectra = data / CANDL.folder / "tests/SPT3G_2018_TTTEEE_lite_test_spec.txt"
    found = on_candl_spectra(_read_cmb(data), spectra, Tcal=1.001, Ecal=1.001)
    yield KnownChi2("TT, TE and EE", 141.7400, found)


def _read_lensing(data: Path) -> DataSet:
    folder = data / CANDL.folder / "data/SPT3G_2018_Lens_v0"
    return read_lensing_files(
        "candl", folder / "SPT3G_2018_PP_lens_and_CMB.yaml", folder / "SPT3G_2018_PP_lens_only.yaml"
    )


def _lensing_checks(data: Path) -> Iterator[KnownChi2]:
    dataset, tests = _read_lensing(data), data / CANDL.folder / "tests"
    spectra = tests / "SPT3G_2018_Lens_and_CMB_test_spec.txt"
    found = on_candl_spectra(dataset, spectra, A_fg=1.6788166)
    yield KnownChi2("lensing with CMB corrections", 20.7735, found)
    spectra = tests / "SPT3G_2018_Lens_test_spec.txt"
    found = on_candl_spectra(dataset.marginalized(), spectra, A_fg=0.1859125)
    yield KnownChi2("lensing alone", 13.6901, found)


CMB = Release(
    name="spt3g_2018",
    experiment="spt3g",
    spectra=TT_TE_EE,
    title="SPT-3G 2018 foreground-marginalized TT, TE and EE",
    citations=("Balkenhol:2022spt", "Balkenhol:2024lite", "Balkenhol:2024candl"),
    sources=(CANDL,),
    read=_read_cmb,
    checks=_cmb_checks,
    sky=MAIN_FIELD,
    parameters={"Tcal": ("tt", "te"), "Ecal": ("te", "ee")},
    priors=(
        Prior(
            ("Tcal", "Ecal"), (1, 1), ((2.019e-5, 6.246e-6), (6.246e-6, 5.291e-5)), absolute=True
        ),
    ),
)
LENSING = Release(
    name="spt3g_2018",
    experiment="spt3g",
    spectra=("pp",),
    title="SPT-3G 2018 lensing",
    citations=("Pan:2023spt", "Balkenhol:2024candl"),
    sources=(CANDL,),
    read=_read_lensing,
    checks=_lensing_checks,
    sky=MAIN_FIELD,
    templates=("A_fg",),
    priors=(PLANCK_CALIBRATION, Prior.flat("A_fg", 1, 0, 3)),
    # An effective level, which gives error bars between 0.8 and 1.05 times the published ones.
    reconstruction=ReconstructionSettings.from_dict(
        {
            "estimator": "temperature",
            "cmb_range": [300, 3000],
            "noise": {"temperature": 26, "beam": 1.4},
        }
    ),
)
