"""The lensing spectrum of Planck's PR4 maps (arXiv:2206.07773)."""

from dataclasses import replace

from cmblenslike.published import planck_2018
from cmblenslike.published.sources import PLANCK_PR4

LENSING_FILE = (
    f"{PLANCK_PR4.folder}/planckpr4lensing/data_pr4/"
    "pp_consext8_npipe_smicaed_TiPi_jTP_pre30T_kfilt_rdn0cov_PS1.dataset"
)

LENSING = replace(
    planck_2018.LENSING,
    name="planck_pr4",
    title="Planck PR4 lensing",
    citations=("Carron:2022eyg",),
    sources=(PLANCK_PR4,),
    read=lambda data: planck_2018.read_lensing(data / LENSING_FILE),
    checks=lambda data: planck_2018.lensing_checks(data / LENSING_FILE, plain=8.7844, alone=8.4696),
)
