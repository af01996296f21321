"""Planck's public bandpowers: where they are installed, and the settings that join them."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from cobaya.install import download_github_release
from cobaya.likelihoods import planck_2018_lensing
from cobaya.likelihoods.base_classes import PlanckPlikLite
from cobaya.tools import resolve_packages_path

from cmblenslike.bundled import PLANCK_FIDUCIAL
from cmblenslike.dataset import DataSet
from cmblenslike.errors import InputError, require_choice
from cmblenslike.fiducial import load_fiducial
from cmblenslike.formats.cmblikes import read_cmblikes
from cmblenslike.formats.plik_lite import read_plik_lite
from cmblenslike.join import join_parts
from cmblenslike.theory.covariance import SkyCoverage
from cmblenslike.theory.estimator import Fields, QuadraticEstimator
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import white_noise

_PLIK_LITE = "planck_2018_pliklite_native/plik_lite_v22.dataset"
_RELEASES = {
    "2018": "planck_supp_data_and_covmats/lensing/2018/"
    "smicadx12_Dec5_ftl_mv2_ndclpp_p_teb_consext8.dataset",
    "pr4": "planck_PR4_lensing/planckpr4lensing/data_pr4/"
    "pp_consext8_npipe_smicaed_TiPi_jTP_pre30T_kfilt_rdn0cov_PS1.dataset",
}
_PR4_SOURCE = ("carronj/planck_PR4_lensing", "d0e89baf8f32bec9aab25a4486d31b20ff59f51f")
_MARGINALIZED = "_CMBmarged"
# The CMB masks lie inside the lensing mask, so only the latter's sky fraction matters.
_SKY = SkyCoverage(cmb=0.57, lensing=0.67, overlap=0.57)
_NOISE = white_noise(temperature=35, polarization=55, fwhm_arcmin=5, lmax=2048)


def planck_dataset(
    packages_path: Path | str | None = None,
    *,
    lensing: str | int | Path = "pr4",
    use: Collection[str] | None = None,
    cross_terms: bool = True,
) -> DataSet:
    """Return plik_lite joined with the ``2018`` or ``pr4`` lensing, or that of a ``.dataset``.

    ``packages_path`` is where ``cobaya-install`` put the data, by default the one that cobaya
    remembers. Files of blocks that are not in ``use`` are not needed.
    """
    blocks = ("tt", "te", "ee", "pp")
    for name in use or ():
        require_choice("use", name, blocks)
    wanted = set(use or blocks)
    cmb = read_plik_lite(_installed(packages_path, _PLIK_LITE)) if wanted - {"pp"} else None
    lenses = _read_lensing(packages_path, lensing, joined=bool(cmb)) if "pp" in wanted else None
    fiducial = load_fiducial(PLANCK_FIDUCIAL)
    estimator = None
    if cmb and lenses and cross_terms:
        estimator = QuadraticEstimator.from_spectra(
            LENSING,
            fiducial.lensed,
            _NOISE,
            ell_range=(100, 2048),
            fields=_fields_of(lenses),
            weights=fiducial.gradient,
        )
    joined = join_parts(cmb, lenses, fiducial=fiducial, estimator=estimator, sky=_SKY)
    return replace(joined, provenance={"command": "Planck", "settings": {"lensing": str(lensing)}})


def _fields_of(lensing: DataSet) -> Fields:
    """Tell the estimator from the spectra that its linear corrections depend on."""
    corrected = lensing.blocks["pp"].corrections.keys() & {"tt", "ee"}
    if not corrected:
        raise InputError(
            "lensing: this file has no linear corrections that tell which estimator D4 is for. "
            "State it with `cmblenslike join`, or set cross_covariance: []"
        )
    if len(corrected) == 1:
        return "temperature" if "tt" in corrected else "polarization"
    return "minimum_variance"


def _read_lensing(packages_path: Path | str | None, lensing: object, *, joined: bool) -> DataSet:
    name = str(lensing)
    if name.lower() in _RELEASES:
        path = _installed(packages_path, _RELEASES[name.lower()])
    elif not (path := Path(name).expanduser().absolute()).is_file():
        raise InputError(f"lensing: {name!r} is not 2018 or pr4, and there is no file {path}")
    if path.stem.endswith(_MARGINALIZED):
        plain = path.with_stem(path.stem.removesuffix(_MARGINALIZED))
        raise InputError(
            f"lensing: {path.name} is marginalized over the CMB. Name {plain.name}, and set "
            "cmb_marginalized: true for lensing alone"
        )
    marginalized = path.with_stem(path.stem + _MARGINALIZED)
    alone = read_cmblikes(marginalized) if marginalized.exists() and not joined else None
    return replace(read_cmblikes(path), lensing_alone=alone)


def _installed(packages_path: Path | str | None, name: str) -> Path:
    folder = packages_path or resolve_packages_path()
    remedy = "Run `cobaya-install cmblenslike.Planck --packages-path DIR`, and give that DIR"
    if not folder:
        raise InputError(
            "the Planck data were not found: no packages path is set in the run, on the command "
            f"line, in COBAYA_PACKAGES_PATH or in cobaya's config file. {remedy}"
        )
    path = Path(folder).expanduser().absolute() / "data" / name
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
    downloads = {
        _PLIK_LITE: lambda: PlanckPlikLite.install(**options),
        _RELEASES["2018"]: lambda: planck_2018_lensing.native.install(**options),
        _RELEASES["pr4"]: lambda: download_github_release(
            str(data), *_PR4_SOURCE, no_progress_bars=quiet
        ),
    }
    return all(fetch() for name, fetch in downloads.items() if force or not (data / name).is_file())
