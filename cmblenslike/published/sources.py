"""Where the published files come from. Each source is pinned, and has a folder of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from cobaya.install import download_github_release
from cobaya.likelihoods import planck_2018_lensing
from cobaya.likelihoods.base_classes import PlanckPlikLite


@dataclass(frozen=True)
class Download:
    """One download."""

    folder: str
    """Its name in the ``data`` folder of cobaya's packages."""
    download: Callable[[Path, bool], bool]
    """Takes a ``data`` folder and whether to hide progress bars. Returns whether it worked."""

    @classmethod
    def of_cobaya(cls, folder: str, likelihood: Any) -> Self:
        """Return the data of one of cobaya's own likelihoods, which pins them itself."""

        def download(data: Path, quiet: bool) -> bool:
            return bool(likelihood.install(path=str(data.parent), no_progress_bars=quiet))

        return cls(folder, download)

    @classmethod
    def on_github(cls, folder: str, repository: str, commit: str, inside: str = "") -> Self:
        """Return one commit of a repository, or only the folder ``inside`` it."""

        def download(data: Path, quiet: bool) -> bool:
            with TemporaryDirectory(dir=data) as scratch:
                options = {"directory": "whole", "no_progress_bars": quiet}
                if not download_github_release(scratch, repository, commit, **options):
                    return False
                Path(scratch, "whole", inside).rename(data / folder)
            return True

        return cls(folder, download)


PLIK_LITE = Download.of_cobaya("planck_2018_pliklite_native", PlanckPlikLite)
PLANCK_SUPPLEMENT = Download.of_cobaya("planck_supp_data_and_covmats", planck_2018_lensing.native)
PLANCK_PR4 = Download.on_github(
    "planck_PR4_lensing", "carronj/planck_PR4_lensing", "d0e89baf8f32bec9aab25a4486d31b20ff59f51f"
)
# The tag v1.8.2 is the last that holds the data together with their test spectra.
CANDL = Download.on_github(
    "candl_1.8.2", "Lbalkenhol/candl", "ffa939b1676643ccead46b319d143678b4ed0583", "candl"
)
SPT_CANDL_DATA = Download.on_github(
    "spt_candl_data_1.0.0",
    "SouthPoleTelescope/spt_candl_data",
    "b0514408641e6bf32fff4f0c86e1b2db756245c2",
    "spt_candl_data",
)
JOINT_LENSING = Download.on_github(
    "act_planck_spt3g_lensing_1.2",
    "qujia7/spt_act_likelihood",
    "8dae7419bef0012b3e1fc239d4d1069571e74825",
    "act_dr6_spt_lenslike/data/v1.2",
)
# The joint lensing release is tested on these spectra, which its repository does not hold.
ACT_FIDUCIAL = Download.on_github(
    "act_fiducial_spectra", "simonsobs/falafel", "cd3e189c5814162e5b870d13e5bfb32dedcdc046", "data"
)
