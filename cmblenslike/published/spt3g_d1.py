"""SPT-3G D1: the foreground-marginalized TT, TE and EE of 2019 and 2020 (arXiv:2506.20707)."""

from collections.abc import Iterator
from pathlib import Path

from cmblenslike.dataset import DataSet
from cmblenslike.dataset.priors import Prior
from cmblenslike.published.checks import KnownChi2, on_candl_spectra
from cmblenslike.published.release import (
    TT_TE_EE,
    Release,
    read_cmb_files,
)
from cmblenslike.published.sources import SPT_CANDL_DATA
from cmblenslike.published.spt3g_2018 import MAIN_FIELD


def _read(data: Path) -> DataSet:
    return read_cmb_files(
        "candl", data / SPT_CANDL_DATA.folder / "SPT3G_D1_TnE/lite/SPT3G_D1_TnE_lite.yaml"
    )


def _checks(data: Path) -> Iterator[KnownChi2]:
    dataset, point = _read(data), {"Tcal": 1.001, "Ecal": 0.999, "tau": 0.054}
    spectra = data / SPT_CANDL_DATA.folder / "tests/SPT3G_D1_TnE_test_spec.txt"
    of_priors = sum(
        (point[prior.parameters[0]] - prior.means[0]) ** 2 / prior.covariance[0][0]
        for prior in dataset.priors
    )
    found = on_candl_spectra(dataset, spectra, **point) + of_priors
    yield KnownChi2("TT, TE and EE with their priors", 2 * 83.20924, found)


CMB = Release(
    name="spt3g_d1",
    experiment="spt3g",
    spectra=TT_TE_EE,
    title="SPT-3G D1 foreground-marginalized TT, TE and EE",
    citations=("Camphuis:2025spt", "Balkenhol:2024lite", "Balkenhol:2024candl"),
    sources=(SPT_CANDL_DATA,),
    read=_read,
    checks=_checks,
    sky=MAIN_FIELD,
    parameters={"Tcal": TT_TE_EE, "Ecal": ("te", "ee")},
    priors=(Prior.gaussian("Tcal", 1, 0.0036, absolute=True), Prior.flat("Ecal", 1, 0.8, 1.2)),
)
