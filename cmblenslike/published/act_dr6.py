"""ACT DR6: the CMB-only spectra (arXiv:2503.14452) and lensing (arXiv:2304.05202, 2304.05203)."""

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


def _read_cmb(data: Path) -> DataSet:
    return read_cmb_files(
        "candl", data / CANDL.folder / "data/ACT_DR6_CMB_only_v0/ACT_DR6_CMB_only.yaml"
    )


def _cmb_checks(data: Path) -> Iterator[KnownChi2]:
    spectra = data / CANDL.folder / "tests/ACT_DR6_TTTEEE_test_spec.txt"
    found = on_candl_spectra(_read_cmb(data), spectra, A_act=1.01, P_act=0.95)
    yield KnownChi2("TT, TE and EE", 695.5870, found)


def _read_lensing(data: Path) -> DataSet:
    folder = data / CANDL.folder / "data/ACT_DR6_Lens_v1"
    return read_lensing_files(
        "candl", folder / "ACT_DR6_KK_lens_and_CMB.yaml", folder / "ACT_DR6_KK_lens_only.yaml"
    )


def _lensing_checks(data: Path) -> Iterator[KnownChi2]:
    dataset, tests = _read_lensing(data), data / CANDL.folder / "tests"
    found = on_candl_spectra(dataset, tests / "ACT_DR6_Lens_and_CMB_test_spec.txt")
    yield KnownChi2("lensing with CMB corrections", 14.1305, found)
    found = on_candl_spectra(dataset.marginalized(), tests / "ACT_DR6_Lens_test_spec.txt")
    yield KnownChi2("lensing alone", 14.0569, found)


CMB = Release(
    name="act_dr6",
    experiment="act",
    spectra=TT_TE_EE,
    title="ACT DR6 CMB-only TT, TE and EE",
    citations=("Naess:2025act", "Louis:2025act", "Calabrese:2025act", "Balkenhol:2024candl"),
    sources=(CANDL,),
    read=_read_cmb,
    checks=_cmb_checks,
    sky=0.242,  # 10,000 square degrees
    parameters={"A_act": TT_TE_EE, "P_act": ("te", "ee")},
    priors=(Prior.gaussian("A_act", 1, 0.003, absolute=True), Prior.flat("P_act", 1, 0.9, 1.1)),
)
LENSING = Release(
    name="act_dr6",
    experiment="act",
    spectra=("pp",),
    title="ACT DR6 lensing",
    citations=("Qu:2023act", "Madhavacheril:2023act", "MacCrann:2023act", "Balkenhol:2024candl"),
    sources=(CANDL,),
    read=_read_lensing,
    checks=_lensing_checks,
    sky=0.228,  # 9,400 square degrees
    priors=(PLANCK_CALIBRATION,),
    # An effective level, with foregrounds, atmosphere and hardening in it. It is well above the
    # maps' depth, and gives error bars between 0.7 and 1.1 times the published ones.
    reconstruction=ReconstructionSettings.from_dict(
        {
            "estimator": "minimum_variance",
            "cmb_range": [600, 3000],
            "noise": {"temperature": 30, "beam": 1.4},
        }
    ),
)
