"""SPT-3G's lensing spectrum from the polarization of 2019 and 2020, by MUSE (arXiv:2411.06000).

It is no quadratic estimate, so it has neither linear corrections nor D4.
"""

from cmblenslike.published import joint_lensing
from cmblenslike.published.release import Release
from cmblenslike.published.spt3g_2018 import MAIN_FIELD

LENSING = Release(
    name="spt3g_muse",
    experiment="spt3g",
    spectra=("pp",),
    title="SPT-3G MUSE lensing",
    citations=("Ge:2024spt", *joint_lensing.COVARIANCE.citations),
    sources=joint_lensing.COVARIANCE.sources,
    read=lambda data: joint_lensing.read(data, ["spt3g"]).with_plain_names(),
    checks=lambda data: [joint_lensing.check(data, ["spt3g"], 19.69)],
    sky=MAIN_FIELD,
)
