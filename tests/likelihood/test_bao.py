from dataclasses import replace

import numpy as np
import pytest
from cobaya import get_model
from cobaya.log import LoggedError
from stored_theory import stored_theory

import cmblenslike
from cmblenslike.analysis.fisher_bias import bias_of, true_run
from cmblenslike.analysis.fisher_run import derivatives

BAO, OURS = "cmblenslike.ForecastBAO", "cmblenslike.CMBLensLike"
DATASET = cmblenslike.load("schmittfull2013")
SIMULATED = DATASET.fiducial.origin["parameters"]
ROWS = [[0.3, 0, 0.1, "DV_over_rs"], [1.0, 99, 0.2, "DM_over_rs"], [1.0, 0, 0.3, "DH_over_rs"]]


@pytest.fixture
def packages(tmp_path):
    """A folder in which cobaya takes its BAO data to be installed."""
    (tmp_path / "data/bao_data").mkdir(parents=True)
    (tmp_path / "data/bao_data/version.dat").write_text("v99")
    return str(tmp_path)


def run_of(likelihoods, dataset="schmittfull2013", **more):
    """Stored spectra for the CMB, so that cobaya's CAMB computes only the background."""
    fixed = {name: SIMULATED[name] for name in ("ombh2", "omch2", "mnu", "tau")}
    hubble = {"prior": {"min": 40, "max": 99}, "ref": SIMULATED["H0"], "proposal": 0.3}
    theory = stored_theory(DATASET.fiducial.lensed)
    theory["stored"]["provides"] = ["Cl"]
    return {
        "theory": theory | {"camb": None},
        "likelihood": {OURS: {"dataset": str(dataset), "use": ["tt"]}, **likelihoods},
        "params": {"H0": hubble, **fixed},
        **more,
    }


def test_distances_are_centred_on_the_simulated_cosmology_with_the_surveys_errors():
    info = run_of({BAO: {"data": ROWS}})
    model, hubble = get_model(info), SIMULATED["H0"]

    def chi_squared(value):
        return -2 * model.loglikes([value], as_dict=True)[0][BAO]

    assert chi_squared(hubble) < 1e-5
    forecast = derivatives(info).forecast
    error = forecast.errors["H0"]
    assert (chi_squared(hubble + error) + chi_squared(hubble - error)) / 2 == pytest.approx(1, 1e-3)
    # The distances follow a wrong theory too. Here they alone feel it.
    truth = true_run(info, {"params": {"omch2": SIMULATED["omch2"] + 0.002}})
    shift = bias_of(forecast, truth).shifts["H0"]
    true_model = get_model(truth)
    true_model.loglikes([hubble])
    likelihood = true_model.likelihood[BAO]
    model.likelihood[BAO].data["value"] = [likelihood.theory_fun(z, n)[0] for z, *_, n in ROWS]
    around = [chi_squared(hubble + shift + step * error) for step in (-0.5, 0, 0.5)]
    assert abs(shift) > 0.03 * error and abs(around[2] - around[0]) < 0.01


def test_desis_covariance_is_used_and_its_real_distances_are_remarked_on(real_data, caplog):
    packages = str(real_data / "packages")
    forecast = get_model(run_of({BAO: {"survey": "bao.desi_dr2"}}, packages_path=packages))
    assert forecast.loglikes([SIMULATED["H0"]], as_dict=True)[0][BAO] > -1e-4
    assert "real sky" not in caplog.text
    real = get_model(run_of({"bao.desi_dr2": None}, packages_path=packages))
    assert "ForecastBAO: {survey: bao.desi_dr2}" in caplog.text
    assert np.array_equal(forecast.likelihood[BAO].invcov, real.likelihood["bao.desi_dr2"].invcov)


def test_only_data_that_are_known_to_be_measured_are_remarked_on(caplog, packages, tmp_path):
    (tmp_path / "data/mock.txt").write_text("0.3 8.0 0.1 DV_over_rs\n")
    own_mock = {"measurements_file": "mock.txt", "cov_file": None, "invcov_file": None}
    get_model(run_of({"one": None, "bao.generic": own_mock}, packages_path=packages))
    assert "real sky" not in caplog.text
    get_model(run_of({BAO: {"data": ROWS}, "H0.riess2020": None}))
    assert "those of H0.riess2020 are the real sky's" in caplog.text


def with_origin(**changes):
    return replace(
        DATASET, fiducial=replace(DATASET.fiducial, origin=DATASET.fiducial.origin | changes)
    )


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (replace(DATASET, simulated=False), {"data": ROWS}, "no simulated cmblenslike data"),
        (replace(DATASET, provenance={"command": "join"}), {"data": ROWS}, "is not recorded"),
        (with_origin(files={}), {"data": ROWS}, "is not recorded"),
        (DATASET, {}, "give either survey"),
        (DATASET, {"survey": "one"}, "one is not a BAO likelihood"),
        (DATASET, {"survey": "bao.sdss_dr7_mgs"}, "is not Gaussian"),
        (DATASET, {"data": [[0.5, 0, 0.1, "f_sigma8"]]}, "distances only"),
    ],
)
def test_a_forecast_that_cannot_be_centred_is_refused(
    tmp_path, packages, dataset, options, message
):
    dataset.select(["tt"]).cut({"tt": (2, 200)}).save(tmp_path / "data.npz")
    with pytest.raises(LoggedError, match=message):
        get_model(run_of({BAO: options}, tmp_path / "data.npz", packages_path=packages))


def test_data_sets_of_different_cosmologies_are_refused(tmp_path):
    with_origin(parameters=SIMULATED | {"H0": 60}).select(["tau_nl"]).save(tmp_path / "other.npz")
    info = run_of(
        {BAO: {"data": ROWS}, "b": {"class": OURS, "dataset": str(tmp_path / "other.npz")}}
    )
    info["params"]["tau_NL"] = 0
    with pytest.raises(LoggedError, match="simulated in different cosmologies"):
        get_model(info)
