import shutil
from dataclasses import replace

import cobaya
import numpy as np
import pytest
from getdist import loadMCSamples
from scipy.optimize import minimize, minimize_scalar

import cmblenslike
from cmblenslike.base.errors import InputError
from cmblenslike.likelihood.joint import JointLikelihood
from cmblenslike.sampling.best_fit import best_fit, profile
from cmblenslike.sampling.training import Trainer


@pytest.fixture
def exact_chi2(distances):
    model = cobaya.get_model({key: distances[key] for key in ("theory", "likelihood", "params")})
    return lambda h0, omch2: -2 * model.loglike([h0, omch2], return_derived=False)


@pytest.fixture
def folder(finished, tmp_path):
    shutil.copytree(finished / "camb.store", tmp_path / "camb.store")
    return tmp_path


def test_the_best_fit_is_cambs_and_is_written_once(distances, exact_chi2, write_run, folder):
    run = write_run(folder, distances)
    found = best_fit(run)
    point = [found.parameters[name] for name in ("H0", "omch2")]
    truth = minimize(lambda p: exact_chi2(*p), point, method="Nelder-Mead", tol=1e-4)
    assert found.chi2["distances"] == pytest.approx(exact_chi2(*point), abs=1e-9)
    assert found.chi2["distances"] < truth.fun + 0.002
    written = np.genfromtxt(folder / "chain.minimum.txt", names=True)
    assert written["omegam"] == pytest.approx(found.parameters["omegam"])
    with pytest.raises(InputError, match="already exists"):
        best_fit(run)


def test_a_chains_surrogate_serves_its_best_fit_which_getdist_reads(finished, tmp_path):
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    before = len(list(tmp_path.rglob("call-*")))
    found = best_fit(tmp_path / "run.yaml", output=tmp_path / "chain")
    assert len(list(tmp_path.rglob("call-*"))) == before + 1
    read = loadMCSamples(str(tmp_path / "chain"), no_cache=True).getBestFit().getParamDict()
    assert {name: read[name] for name in found.parameters} == pytest.approx(found.parameters)
    assert read["chi2__distances"] == pytest.approx(found.chi2["distances"])


def test_a_minimum_slides_along_an_external_prior(write_run, tmp_path):
    info = {
        "likelihood": {"bowl": "lambda x, y, z: -((x - 3)**2 + 4 * (y - 1)**2 + z**2) / 2"},
        "prior": {"wall": "lambda x, y: 0 if x + y < 0 else -np.inf"},
        "params": {name: {"prior": [-20, 20], "ref": -2} for name in "xyz"},
    }
    assert best_fit(write_run(tmp_path, info)).chi2["bowl"] == pytest.approx(12.8, abs=0.01)


@pytest.mark.parametrize(
    ("prior", "limits", "words"),
    [
        ({"dist": "loguniform", "a": 1, "b": 1e4}, (304, 696), None),
        ({"min": 450, "max": 560}, (450, 560), "prior and not the data sets 450 and 560"),
        ({"dist": "norm", "loc": 500, "scale": 100}, (361, 639), "prior on x (norm) as data"),
    ],
)
def test_a_profile_is_the_datas_or_says_what_the_prior_did(
    write_run, tmp_path, prior, limits, words
):
    info = {
        "likelihood": {"unit": "lambda x: -((x - 500) / 100)**2 / 2"},
        "params": {"x": {"prior": prior, "ref": 480, "proposal": 30}},
    }
    found = profile(write_run(tmp_path, info), "x")
    assert found.intervals[0.95] == pytest.approx(limits, abs=2)
    assert words in str(found) if words else "prior" not in str(found)


def test_a_poor_surrogate_is_corrected_to_cambs_profile_from_a_bound(
    distances, exact_chi2, write_run, folder, monkeypatch
):
    train = Trainer.train

    def poor(self, tolerance):
        """Raise H(z) by half of its error."""
        surrogate = train(self, tolerance)
        fit = surrogate.fits["z/Hubble"]
        fit.coefficients[0] += 0.012
        return surrogate

    monkeypatch.setattr(Trainer, "train", poor)
    distances["params"]["H0"] |= {"prior": {"min": 69, "max": 100}, "ref": 70}
    found = profile(write_run(folder, distances), "H0")
    assert found.best == 69 == found.intervals[0.95][0] and len(found.table) >= 4
    for h0, chi2 in zip(found.table["H0"], found.table["chi2"], strict=True):
        truth = minimize_scalar(lambda x, h0=h0: exact_chi2(h0, x), bounds=(0.05, 0.2))
        assert chi2 == pytest.approx(truth.fun, abs=0.01)
    limit = np.interp(found.intervals[0.95][1], found.table["H0"], found.table["delta_chi2"])
    assert 2.71 < limit < 3.84


@pytest.fixture
def tau_nl_alone(tmp_path):
    """A run with no theory, whose data prefer a negative tau_NL."""
    dataset = cmblenslike.load("schmittfull2013").select(["tau_nl"])
    lowered = dataset.tau_nl.estimates - 0.1 * np.sqrt(np.diag(dataset.tau_nl.covariance))
    replace(dataset, tau_nl=replace(dataset.tau_nl, estimates=lowered)).save(tmp_path / "low.npz")
    return {
        "likelihood": {"cmblenslike.CMBLensLike": {"dataset": str(tmp_path / "low.npz")}},
        "params": {"tau_NL": {"prior": {"min": 0, "max": 20000}, "ref": 200, "proposal": 300}},
    }


def test_tau_nl_stops_at_zero_and_its_block_is_listed(tau_nl_alone, write_run, tmp_path):
    run, joint = (
        write_run(tmp_path, tau_nl_alone),
        JointLikelihood(cmblenslike.load(tmp_path / "low.npz")),
    )
    best, found = best_fit(run), profile(run, "tau_NL")
    at_zero = joint.chi_squared(tau_NL=0)
    assert best.parameters["tau_NL"] == found.best == found.intervals[0.95][0] == 0
    assert best.blocks == {"cmblenslike.CMBLensLike": {"tau_nl": (pytest.approx(at_zero), 50)}}
    assert 2.7 < joint.chi_squared(tau_NL=found.intervals[0.95][1]) - at_zero < 3.86


def test_each_gaussian_block_has_the_chi2_that_a_chain_records(write_run, tmp_path):
    options = {"dataset": "schmittfull2013", "use": ["tt", "pp"], "ell_range": {"tt": [30, 900]}}
    info = {
        "theory": {"camb": None},
        "likelihood": {"cmblenslike.CMBLensLike": options},
        "params": {
            **{"H0": 68, "ombh2": 0.0224, "omch2": 0.12, "As": 2.1e-9, "A_smooth": 1.1},
            "A_phiphi": {"prior": [0, 3], "ref": 1, "proposal": 0.03},
            **dict.fromkeys(["chi2_tt_CMBLensLike", "chi2_pp_CMBLensLike"]),
        },
    }
    best = best_fit(write_run(tmp_path, info))
    for block in ("tt", "pp"):
        chi2, _ = best.blocks["cmblenslike.CMBLensLike"][block]
        assert chi2 == pytest.approx(best.parameters[f"chi2_{block}_CMBLensLike"]) and chi2 > 0.01


def test_a_profile_counts_priors_and_follows_a_bounded_nuisance(write_run, tmp_path):
    """y would follow x, but stops at 0.5, and its prior holds it back."""
    prior = {"dist": "truncnorm", "a": -9, "b": 0.5}
    info = {
        "likelihood": {"tied": "lambda x, y, z: -((x - y)**2 + 100 * (z - x)**2) / 2"},
        "params": {"x": {"prior": [-9, 9]}, "y": {"prior": prior}, "z": {"prior": [-20, 20]}},
    }
    table = profile(write_run(tmp_path, info), "x").table
    y = np.minimum(table["x"] / 2, 0.5)
    np.testing.assert_allclose(table["delta_chi2"], (table["x"] - y) ** 2 + y**2, atol=0.002)
    assert table["y"].max() == 0.5


@pytest.mark.parametrize(
    ("change", "parameter", "message"),
    [
        ({}, "omegam", "does not sample omegam.*H0, omch2"),
        ({"theory": {"classy": None}}, "H0", "no `camb` under `theory`"),
    ],
)
def test_bad_input_is_refused_before_any_call(
    distances, write_run, tmp_path, change, parameter, message
):
    with pytest.raises(InputError, match=message):
        profile(write_run(tmp_path, distances | change), parameter)
    assert not list(tmp_path.rglob("call-*"))
