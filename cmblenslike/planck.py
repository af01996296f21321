"""Planck's public bandpowers: where they are installed, and the settings that join them."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from cobaya.install import download_github_release
from cobaya.likelihoods import planck_2018_lensing
from cobaya.likelihoods.base_classes import PlanckPlikLite
from cobaya.tools import resolve_packages_path

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.base.files import user_path
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.calibration import calibrated
from cmblenslike.formats.cmblikes import MARGINALIZED
from cmblenslike.join import join
from cmblenslike.join_settings import JoinSettings

_PLIK_LITE = "planck_2018_pliklite_native/plik_lite_v22.dataset"
_RELEASES = {
    "2018": "planck_supp_data_and_covmats/lensing/2018/"
    "smicadx12_Dec5_ftl_mv2_ndclpp_p_teb_consext8.dataset",
    "pr4": "planck_PR4_lensing/planckpr4lensing/data_pr4/"
    "pp_consext8_npipe_smicaed_TiPi_jTP_pre30T_kfilt_rdn0cov_PS1.dataset",
}
_PR4_SOURCE = ("carronj/planck_PR4_lensing", "d0e89baf8f32bec9aab25a4486d31b20ff59f51f")
# The CMB masks lie inside the lensing mask, so only the latter's sky fraction matters.
_SKY = {"cmb": 0.57, "lensing": 0.67, "overlap": 0.57}
_RECONSTRUCTION = {
    "noise": {"temperature": 35, "polarization": 55, "beam": 5},
    "cmb_range": [100, 2048],
}


def planck_dataset(
    packages_path: Path | str | None = None,
    *,
    lensing: str | int | Path = "pr4",
    use: Collection[str] | None = None,
    cross_terms: bool = True,
) -> DataSet:
    """Return Planck's plik_lite bandpowers joined with one of its lensing reconstructions.

    The published covariances are left as they are. The terms between them are computed for the
    published windows, and for a reconstruction from 100 <= l <= 2048 on 67% of the sky, with a 5
    arcmin beam and noise of 35 uK-arcmin in temperature and 55 in polarization.

    Parameters
    ----------
    packages_path
        Where ``cobaya-install cmblenslike.Planck`` put the data. By default, the folder that
        cobaya remembers.
    lensing
        ``"pr4"``, ``"2018"``, or the path of another Planck lensing ``.dataset``. If
        ``NAME_CMBmarged.dataset`` lies beside it, that becomes the data set's ``lensing_alone``.
    use
        The blocks that are needed, of ``tt``, ``te``, ``ee`` and ``pp``. By default, all. This only
        decides which files are read: any CMB block brings all three, so call `DataSet.select` to
        drop the others.
    cross_terms
        Whether to compute the covariance between CMB and lensing bandpowers.

    Raises
    ------
    InputError
        If a file that is needed is not installed, or ``lensing`` names a marginalized one.
    """
    blocks = ("tt", "te", "ee", "pp")
    for name in use or ():
        require_choice("use", name, blocks)
    wanted = set(use or blocks)
    settings: dict[str, Any] = {"sky_fraction": _SKY, "cross_terms": cross_terms}
    if wanted - {"pp"}:
        settings["cmb"] = {"plik_lite": _installed(packages_path, _PLIK_LITE)}
    if "pp" in wanted:
        settings["lensing"] = _lensing_part(packages_path, str(lensing))
    joined = join(JoinSettings.from_dict(settings)).of_experiment("planck").with_plain_names()
    return calibrated(joined, "A_planck")


def _lensing_part(packages_path: Path | str | None, name: str) -> dict[str, Any]:
    if name.lower() in _RELEASES:
        path = _installed(packages_path, _RELEASES[name.lower()])
    elif not (path := user_path(name).absolute()).is_file():
        raise InputError(f"lensing: {name!r} is not 2018 or pr4, and there is no file {path}")
    if path.stem.endswith(MARGINALIZED):
        plain = path.with_stem(path.stem.removesuffix(MARGINALIZED))
        raise InputError(
            f"lensing: {path.name} is marginalized over the CMB. Name {plain.name}, and set "
            "cmb_marginalized: true for lensing alone"
        )
    marginalized = path.with_stem(path.stem + MARGINALIZED)
    return {
        "cmblikes": path,
        "marginalized": {"cmblikes": marginalized} if marginalized.exists() else None,
        "reconstruction": _RECONSTRUCTION,
        "compute_corrections": False,
    }


def _installed(packages_path: Path | str | None, name: str) -> Path:
    folder = packages_path or resolve_packages_path()
    remedy = "Run `cobaya-install cmblenslike.Planck --packages-path DIR`, and give that DIR"
    if not folder:
        raise InputError(
            "the Planck data were not found: no packages path is set in the run, on the command "
            f"line, in COBAYA_PACKAGES_PATH or in cobaya's config file. {remedy}"
        )
    path = user_path(folder).absolute() / "data" / name
    if not path.is_file():
        raise InputError(f"the Planck data were not found: there is no {path}. {remedy}")
    return path


def is_installed(packages_path: Path) -> bool:
    """Tell whether plik_lite and both lensing releases are in ``packages_path``."""
    return all((packages_path / "data" / n).is_file() for n in (_PLIK_LITE, *_RELEASES.values()))


def install(packages_path: Path, *, force: bool = False, quiet: bool = False) -> bool:
    """Download what is missing, or all with ``force``. Return whether that worked."""
    data = packages_path / "data"
    options = {"path": str(packages_path), "no_progress_bars": quiet}
    downloads: dict[str, Callable[[], bool]] = {
        _PLIK_LITE: lambda: PlanckPlikLite.install(**options),
        _RELEASES["2018"]: lambda: planck_2018_lensing.native.install(**options),
        _RELEASES["pr4"]: lambda: download_github_release(
            str(data), *_PR4_SOURCE, no_progress_bars=quiet
        ),
    }
    return all(fetch() for name, fetch in downloads.items() if force or not (data / name).is_file())
