import shutil

import numpy as np
import pytest
from amplitudes import amplitude_statistics
from cobaya import get_model
from cobaya.likelihoods import planck_2018_lensing
from cobaya.likelihoods.base_classes import CMBlikes
from cobaya.likelihoods.planck_2018_highl_plik.TTTEEE_lite_native import TTTEEE_lite_native
from cobaya.log import LoggedError
from perturbed_spectra import perturbed, scaled
from stored_theory import stored_theory

from cmblenslike import Planck, planck
from cmblenslike.published import planck_2018, planck_pr4
from cmblenslike.theory.spectra import raw_per_scaled

A_PLANCK = 1.00044
LENSING_FILES = {"2018": planck_2018.LENSING_FILE, "pr4": planck_pr4.LENSING_FILE}


@pytest.fixture(scope="module")
def packages(real_data):
    return real_data / "packages"


@pytest.fixture(scope="module")
def best_fit(real_data):
    table = np.loadtxt(next((real_data / "planck_2018_bestfit").iterdir()), skiprows=1)
    return {
        name: np.r_[0, 0, column] * raw_per_scaled(name, 2508)
        for name, column in zip(("tt", "te", "ee", "bb", "pp"), table.T[1:], strict=True)
    }


def model_of(packages, spectra, likelihoods, params=None):
    params = {"stored": 1.0, **(params or {})}
    info = {"theory": stored_theory(spectra), "likelihood": likelihoods, "params": params}
    return get_model(info, packages_path=str(packages))


def cobayas_lensing(packages, release, suffix=""):
    path = packages / "data" / LENSING_FILES[release]
    return CMBlikes({"dataset_file": str(path.with_stem(path.stem + suffix))})


@pytest.mark.parametrize(
    ("release", "seed", "calibration"), [("2018", 2, 0.996), ("pr4", 3, 1.005)]
)
def test_without_cross_terms_it_is_the_sum_of_cobayas_likelihoods(
    packages, best_fit, release, seed, calibration
):
    spectra = perturbed(best_fit, seed)
    options = {"lensing": release, "cross_covariance": []}
    model = model_of(packages, spectra, {"cmblenslike.Planck": options})
    dl = scaled(spectra)
    plik = TTTEEE_lite_native(packages_path=str(packages))
    expected = plik.get_chi_squared(0, dl["tt"], dl["te"], dl["ee"], calibration)
    expected -= 2 * cobayas_lensing(packages, release).log_likelihood(dl, A_planck=calibration)
    assert -2 * model.loglike({"A_planck": calibration})[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("release", "lensing_chi2"), [(2018, 8.8640), ("PR4", 8.6981)])
def test_chi_squared_at_the_best_fit(packages, best_fit, release, lensing_chi2):
    likelihoods = {
        "cmb": {"class": "cmblenslike.Planck", "use": ["tt", "te", "ee"]},
        "lenses": {"external": Planck, "use": "pp", "lensing": release, "cmb_marginalized": False},
    }
    model = model_of(packages, best_fit, likelihoods)
    chi_squared = -2 * model.loglikes({"A_planck": A_PLANCK})[0]
    assert chi_squared == pytest.approx([584.5752, lensing_chi2], abs=1e-4)


@pytest.mark.parametrize("release", ["2018", "pr4"])
def test_lensing_alone_is_the_published_marginalized_likelihood(packages, best_fit, release):
    spectra = perturbed(best_fit, 4)
    options = {"lensing": release, "use": ["pp"], "cmb_marginalized": True}
    model = model_of(packages, spectra, {"cmblenslike.Planck": options}, {"A_phiphi": 1.0})
    expected = cobayas_lensing(packages, release, "_CMBmarged").log_likelihood(scaled(spectra))
    assert model.loglike({})[0] == pytest.approx(expected, abs=1e-7)
    assert list(model.likelihood["cmblenslike.Planck"].get_requirements()["Cl"]) == ["pp"]


@pytest.mark.parametrize(("release", "correlation"), [("2018", 0.057), ("pr4", 0.064)])
def test_e8_correlates_the_two_amplitudes(packages, release, correlation):
    dataset = planck.planck_dataset(packages, lensing=release)
    assert amplitude_statistics(dataset, ["E8"])[2] == pytest.approx(correlation, abs=1e-3)


def test_a_lensing_dataset_by_path(packages, best_fit):
    path = packages / "data" / LENSING_FILES["2018"]
    by_name, by_path = (
        model_of(packages, best_fit, {"cmblenslike.Planck": {"lensing": lensing}}).loglike([1.0])[0]
        for lensing in (2018, str(path))
    )
    assert by_name == by_path
    with pytest.raises(LoggedError, match="is marginalized over the CMB"):
        marginalized = str(path.with_stem(path.stem + "_CMBmarged"))
        model_of(packages, best_fit, {"cmblenslike.Planck": {"lensing": marginalized}})


@pytest.mark.parametrize(
    ("other", "use", "shared"),
    [
        ("planck_2018_highl_plik.TTTEEE_lite_native", None, "tt, te, ee"),
        ("planck_2018_highl_plik.TT_lite_native", None, "tt"),
        ("planck_2018_lensing.native", None, "pp"),
        ("cmblenslike.Planck", ["ee"], "ee"),
        ("planck_2018_highl_plik.TT_lite_native", ["te", "ee", "pp"], None),
        ("planck_2018_lensing.native", ["tt"], None),
        ("planck_2018_lowl.EE", None, None),
    ],
)
def test_data_are_never_counted_twice(packages, best_fit, other, use, shared):
    likelihoods = {"ours": {"external": Planck, "use": use, "cross_covariance": []}, other: None}
    if shared is None:
        assert np.isfinite(model_of(packages, best_fit, likelihoods).loglikes([1.0])[0]).all()
    else:
        with pytest.raises(LoggedError, match=f"also holds (Planck's|these data of) {shared},"):
            model_of(packages, best_fit, likelihoods)


@pytest.mark.parametrize(
    "pattern",
    [
        "cl_cmb_plik_v22.dat",
        "c_matrix_plik_v22.dat",
        "blmax.dat",
        "*PS1_bandpowers.dat",
        "*PS1_cov.dat",
        "*PS1_window/window3.dat",
    ],
)
def test_a_truncated_file_is_refused(packages, tmp_path, pattern):
    shutil.copytree(packages, tmp_path / "packages", copy_function=shutil.copyfile)
    path = next(tmp_path.rglob(pattern))
    content = path.read_bytes()
    path.write_bytes(content[: content.rfind(b"\n", 0, len(content) // 4) + 1])
    with pytest.raises(LoggedError, match="truncated"):
        Planck(packages_path=str(tmp_path / "packages"))


def test_missing_data_name_the_place_and_the_remedy(tmp_path):
    with pytest.raises(LoggedError, match=f"there is no {tmp_path}.*cobaya-install"):
        Planck(packages_path=str(tmp_path))
    with pytest.raises(LoggedError, match="'2015' is not 2018 or pr4"):
        Planck({"lensing": 2015, "use": "pp"}, packages_path=str(tmp_path))


def test_the_calibration_prior_is_cobayas_own():
    defaults = Planck.get_modified_defaults(Planck.get_defaults())
    assert defaults["params"] == planck_2018_lensing.native.get_defaults()["params"]
