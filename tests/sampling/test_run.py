import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import camb
import cobaya
import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.tools import get_external_function
from cobaya.yaml import yaml_dump_file, yaml_load_file

import cmblenslike
from cmblenslike.base.errors import InputError
from cmblenslike.likelihood.cobaya_base import reading_data_once
from cmblenslike.plots.chain_files import StoredChain
from cmblenslike.plots.chains import load_chain
from cmblenslike.sampling.best_fit import best_fit
from cmblenslike.sampling.exact import ExactRun
from cmblenslike.sampling.inputs import THEORY
from cmblenslike.sampling.run import sample
from cmblenslike.sampling.setup import CambSetup
from cmblenslike.sampling.store import CallStore
from cmblenslike.sampling.surrogate import Surrogate
from cmblenslike.sampling.training import SurrogateError, Trainer

QUICK = {"mcmc": {"seed": 2, "max_samples": 400, "learn_proposal": False, "learn_every": 10**6}}


def report(folder):
    return yaml_load_file(str(folder / "chain.check.yaml"))


def copy_store(finished, folder):
    shutil.copytree(finished / "camb.store", folder / "camb.store")


def test_the_chain_is_the_posterior_that_a_grid_of_camb_gives(finished, distances):
    del distances["sampler"]
    chain, model = load_chain(finished / "chain"), cobaya.get_model(distances)
    names = ["H0", "omch2"]
    nodes, weights = np.polynomial.hermite_e.hermegauss(7)
    unit = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    points = chain.mean(names) + unit @ np.linalg.cholesky(chain.cov(names)).T
    density = np.exp([model.logpost(point) for point in points] + np.sum(unit**2, axis=1) / 2)
    weights = density * np.outer(weights, weights).ravel()
    for name, values in zip(names, points.T, strict=True):
        sigma = np.sqrt(np.cov(values, aweights=weights, ddof=0))
        noise = chain.getEffectiveSamples(chain.index[name]) ** -0.5
        assert noise < 0.05
        assert abs(chain.mean(name) - np.average(values, weights=weights)) < 4 * noise * sigma
        assert chain.std(name) == pytest.approx(sigma, rel=4 * noise / np.sqrt(2))
    check = report(finished)
    assert check["passed"] and check["points"] == 20 and 0 < check["chi2_scatter"] < 0.1
    assert set(check["mean_shifts"]) == {"H0", "omch2", "omegam"}


def test_cobaya_post_reweights_the_chain_with_exact_camb(finished, distances, tmp_path):
    post = {
        "output": str(tmp_path / "chain"),
        "suffix": "exact",
        "thin": 200,
        "remove": {"theory": {THEORY: None}, "likelihood": {"distances": None}},
        "add": {"theory": distances["theory"], "likelihood": distances["likelihood"]},
    }
    _, result = cobaya.post({"output": str(finished / "chain"), "post": post})
    exact = result.samples(combined=True)
    original = np.loadtxt(finished / "chain.1.txt")
    assert len(exact) > 10
    for h0, chi2 in zip(exact["H0"], exact["chi2"], strict=True):
        assert chi2 == pytest.approx(original[np.argmin(abs(original[:, 2] - h0)), -1], abs=0.1)


def spoil(monkeypatch, product, *, times, factor=1.3):
    """Steepen one product's fit, as a bad fit would, for the first so many surrogates."""
    train, spoiled = Trainer.train, []

    def poor(self, tolerance):
        surrogate = train(self, tolerance)
        if len(spoiled) == times:
            return surrogate
        spoiled.append(surrogate)
        fit = surrogate.fits[product]
        factors = np.where(surrogate.powers[fit.terms].any(axis=1), factor, 1)[:, None]
        fit = replace(fit, coefficients=factors * fit.coefficients)
        self.posterior.surrogate = replace(surrogate, fits=surrogate.fits | {product: fit})
        return self.posterior.surrogate

    monkeypatch.setattr(Trainer, "train", poor)


@pytest.mark.parametrize(
    ("product", "fault"),
    [("z/Hubble", "the scatter of chi^2"), ("derived/omegam", "the error of omegam")],
)
def test_a_poor_surrogate_is_caught_and_its_chain_is_kept_to_be_mended(
    finished, distances, write_run, tmp_path, monkeypatch, product, fault
):
    copy_store(finished, tmp_path)
    spoil(monkeypatch, product, times=100)
    with pytest.raises(SurrogateError, match=r"cobaya-run.*it is kept"):
        sample(write_run(tmp_path, distances | {"sampler": QUICK}), max_calls=30)
    assert not report(tmp_path)["passed"]
    assert any(line.startswith(fault) for line in report(tmp_path)["faults"])
    assert "FAILED" in StoredChain.at(tmp_path / "chain").warning()
    monkeypatch.undo()
    sample(tmp_path / "run.yaml", resume=True)
    assert report(tmp_path)["passed"] and StoredChain.at(tmp_path / "chain").warning() is None


def test_a_chain_that_misses_its_check_is_reweighted_to_the_right_posterior(
    finished, distances, write_run, tmp_path, monkeypatch
):
    copy_store(finished, tmp_path)
    spoil(monkeypatch, "z/Hubble", times=100, factor=1.5)
    run = write_run(tmp_path, distances)
    with pytest.raises(SurrogateError):
        sample(run, max_calls=20)
    monkeypatch.undo()
    before, right = (load_chain(each / "chain", burn_in=0) for each in (tmp_path, finished))
    sample(run, resume=True)
    after = load_chain(tmp_path / "chain", burn_in=0)
    after.filter(np.isin(after["H0"], before["H0"]))
    assert after.numrows > 0.7 * before.numrows and report(tmp_path)["passed"]
    noise = np.sqrt(sum(0.5 / each.getEffectiveSamples(1) for each in (after, right)))
    off, mended = (each.std("omch2") / right.std("omch2") - 1 for each in (before, after))
    assert abs(off) > 6 * noise and abs(mended) < 4 * noise


def test_no_result_depends_on_the_order_or_the_units_of_parameters(
    finished, distances, write_run, tmp_path
):
    """cobaya's own sampler finds the covariance of these not positive-definite, by rounding."""
    copy_store(finished, tmp_path)
    distances["params"] = {
        "tiny": {"prior": [2e-13, 4e-12], "ref": 2e-12, "proposal": 1e-13, "drop": True},
        "huge": {"prior": [4e7, 1e8], "ref": 5.8e7, "proposal": 1e6, "drop": True},
        **distances["params"],
        "omch2": "lambda tiny: 1e11 * tiny",
        "H0": "lambda huge: 1e-6 * huge",
    }
    run = write_run(tmp_path, distances)
    sample(run)
    sample(run, resume=True)
    ours, right = (load_chain(each / "chain", burn_in=0) for each in (tmp_path, finished))
    noise = np.sqrt(sum(1 / each.getEffectiveSamples(0) for each in (ours, right)))
    for name in ("H0", "omch2"):
        assert abs(ours.mean(name) - right.mean(name)) < 4 * noise * right.std(name)
        assert ours.std(name) == pytest.approx(right.std(name), rel=3 * noise)
    np.testing.assert_allclose(np.loadtxt(tmp_path / "chain.covmat"), ours.cov([0, 1]), rtol=0.01)
    assert best_fit(run).chi2["distances"] < ours["chi2"].min() + 0.01


def test_stored_calls_serve_another_likelihood_whose_chain_resumes(
    finished, distances, write_run, tmp_path
):
    copy_store(finished, tmp_path)
    likelihood = distances["likelihood"]["distances"]
    likelihood["external"] = likelihood["external"].replace("[30, 40, 3]", "[20, 30, 3]")
    sample(write_run(tmp_path, distances | {"sampler": QUICK}), check_points=20)
    calls, before = report(tmp_path)["camb_calls"], np.loadtxt(tmp_path / "chain.1.txt")
    assert calls["reused"] == len(list(finished.rglob("call-*"))) > 30
    assert calls["new"] - 24 < 0.7 * (calls["reused"] - 24)  # Less the checks' own calls.

    # Version 0.2 stored no default labels, and a callback of its own.
    stored = yaml_load_file(str(tmp_path / "chain.updated.yaml"))
    del stored["params"]["H0"]["latex"]
    callback = "import_module('cmblenslike.sampling.jumps').learn_jumps"
    stored["sampler"]["mcmc"]["callback_function"] = callback
    assert callable(get_external_function(callback))
    yaml_dump_file(str(tmp_path / "chain.updated.yaml"), stored, error_if_exists=False)
    longer = {"mcmc": QUICK["mcmc"] | {"max_samples": 600}}
    sample(write_run(tmp_path, distances | {"sampler": longer}), resume=True, check_points=20)
    after = np.loadtxt(tmp_path / "chain.1.txt")
    assert len(after) == 600 and np.allclose(after[:400], before, rtol=1e-8, atol=0)
    assert report(tmp_path)["passed"] and report(tmp_path)["camb_calls"]["new"] == 24


def test_a_check_is_kept_by_a_refused_resume_and_dropped_by_a_plain_one(
    finished, distances, write_run, tmp_path
):
    copy_store(finished, tmp_path)
    dataset, path = cmblenslike.load("schmittfull2013").select(["tau_nl"]), tmp_path / "data.npz"
    dataset.save(path)
    distances["likelihood"]["cmblenslike.CMBLensLike"] = {"dataset": str(path)}
    distances["params"]["tau_NL"] = 100.0
    run = write_run(tmp_path, distances | {"sampler": QUICK})
    sample(run, check_points=20)
    before = {file: file.read_bytes() for file in tmp_path.glob("chain.*")}
    tau_nl = replace(dataset.tau_nl, estimates=dataset.tau_nl.estimates + 50)
    replace(dataset, tau_nl=tau_nl).save(path)
    with pytest.raises(InputError, match="have changed since the chain began"):
        sample(run, resume=True)
    assert before == {file: file.read_bytes() for file in tmp_path.glob("chain.*")}

    plain = yaml_load_file(str(tmp_path / "chain.input.yaml"))
    plain["sampler"]["mcmc"]["max_samples"] = 450
    with pytest.raises(LoggedError, match="have changed since the chain began"):
        cobaya.run(plain, output=str(tmp_path / "chain"), resume=True)
    assert StoredChain.at(tmp_path / "chain").warning() is None
    dataset.save(path)
    cobaya.run(plain, output=str(tmp_path / "chain"), resume=True)
    assert "its check was made on other rows" in StoredChain.at(tmp_path / "chain").warning()


def test_a_prior_on_h0_through_theta_is_kept(distances, write_run, tmp_path):
    distances["theory"]["camb"]["extra_args"]["theta_H0_range"] = [66, 100]
    distances["params"] |= {
        "cosmomc_theta": {"prior": {"min": 0.009, "max": 0.012}, "ref": 0.01045, "proposal": 2e-5},
        "omch2": 0.12,
        "H0": None,
    }
    sample(write_run(tmp_path, distances | {"sampler": QUICK}), check_points=20)
    assert 66 < load_chain(tmp_path / "chain")["H0"].min() < 66.2
    assert Surrogate.load(tmp_path / "chain.surrogate.npz").setup.varied == ["cosmomc_theta"]


def test_mpi_ranks_share_the_calls_and_run_a_chain_each(distances, write_run, tmp_path):
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent)
    if not mpiexec:
        pytest.skip("needs mpiexec")
    run = write_run(tmp_path, distances | {"sampler": QUICK})
    script = (
        "import sys, pathlib; from cmblenslike.sampling.run import sample; "
        "sample(pathlib.Path(sys.argv[1]), check_points=20)"
    )
    command = [mpiexec, "-n", "2", sys.executable, "-c", script, run]
    subprocess.run(command, check=True, timeout=300, env=os.environ | {"OMP_NUM_THREADS": "1"})
    first, second = (np.loadtxt(tmp_path / f"chain.{rank}.txt") for rank in (1, 2))
    assert not np.array_equal(first, second)
    assert report(tmp_path)["passed"]
    # Both ranks' calls are stored. A tail point may be among the check's other points.
    assert len(list(tmp_path.rglob("call-*"))) >= report(tmp_path)["camb_calls"]["new"] - 4


def test_calls_on_the_same_transfer_functions_are_exact_and_cheap(tmp_path, monkeypatch):
    """Non-linear lensing makes the usual transfer functions depend on the primordial spectrum."""
    coarse = {"lens_potential_accuracy": 1, "lens_k_eta_reference": 1500, "AccuracyBoost": 0.5}
    block = {"extra_args": coarse | {"halofit_version": "takahashi"}}
    flat = {"external": lambda _self: 0.0, "requires": {"Cl": {"tt": 300, "pp": 300}}}
    params = {
        "H0": {"prior": [60, 70], "proposal": 1},
        "As": {"prior": [1e-9, 4e-9], "proposal": 2e-10},
        "ns": {"prior": [0.8, 1.1], "proposal": 0.02},
    }
    info = {"theory": {"camb": block}, "likelihood": {"flat": flat}, "params": params}
    model, computed, compute = cobaya.get_model(info), [], camb.get_transfer_functions
    monkeypatch.setattr(
        camb, "get_transfer_functions", lambda *a, **k: computed.append(a) or compute(*a, **k)
    )
    setup = CambSetup.from_model(model, block)
    exact = ExactRun(model, CallStore.open(tmp_path, setup))
    Trainer(exact, info, max_calls=10, rng=np.random.default_rng(0))
    assert len(computed) == exact.attempts - exact.on_same_transfers <= 3
    second = exact.calls[1]
    assert second.inputs[1] == exact.calls[0].inputs[1] and setup.varied[1] == "H0"
    model.logposterior(dict(zip(setup.varied, second.inputs, strict=True)), cached=False)
    afresh = setup.request.read(model.theory["camb"])
    np.testing.assert_allclose(second.products["Cl/pp"], afresh["Cl/pp"], rtol=1e-10)


def test_a_fixed_cosmology_runs_on_camb_itself(distances, write_run, tmp_path):
    distances["params"] |= {"H0": 67, "omch2": 0.12, "x": {"prior": {"min": -5, "max": 5}}}
    distances["likelihood"]["other"] = "lambda x: -x**2 / 2"
    assert sample(write_run(tmp_path, distances | {"sampler": QUICK})) is None
    assert "camb" in yaml_load_file(str(tmp_path / "chain.updated.yaml"))["theory"]


def test_models_of_one_input_read_their_data_once(monkeypatch):
    reads, dataset = [], cmblenslike.load("schmittfull2013").select(["tau_nl"])
    monkeypatch.setattr(
        cmblenslike.CMBLensLike, "read_dataset", lambda *_: reads.append(1) or dataset
    )
    info = {"likelihood": {"cmblenslike.CMBLensLike": None}, "params": {"tau_NL": [0, 1e4]}}
    with reading_data_once():
        cobaya.get_model(info)
        cobaya.get_model(info)
    assert len(reads) == 1
    cobaya.get_model(info)
    assert len(reads) == 2


def test_an_existing_chain_is_left_alone(finished):
    before = {path: path.read_bytes() for path in finished.glob("chain.*")}
    with pytest.raises(InputError, match=r"there is a chain at .*--force"):
        sample(finished / "run.yaml")
    assert before == {path: path.read_bytes() for path in finished.glob("chain.*")}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"theory": {"classy": None}}, {}, "no `camb` under `theory`"),
        ({"sampler": {"minimize": None}}, {}, "no `mcmc` under `sampler`"),
        ({"sampler": {"mcmc": {"temperature": 2}}}, {}, "sets a `temperature`"),
        ({"output": None}, {}, "give an output prefix"),
        ({"likelihood": {"no_such_likelihood": None}}, {}, "no_such_likelihood"),
        ({"sampler": {"mcmc": {"Rminus1_stpo": 0.1}}}, {}, "Rminus1_stpo"),
        ({}, {"tolerance": 0}, "tolerance is 0"),
        ({}, {"check_points": 3}, "check_points"),
        ({}, {"force": True, "resume": True}, "cannot both"),
    ],
)
def test_bad_input_is_refused_before_any_call(
    distances, write_run, tmp_path, change, options, message
):
    with pytest.raises(InputError, match=message):
        sample(write_run(tmp_path, distances | change), **options)
    assert not list(tmp_path.rglob("call-*"))


@pytest.mark.parametrize("text", [None, "", "- a\n- b\n", "a: [1\n", "words"])
def test_an_unreadable_input_is_named(tmp_path, text):
    if text is not None:
        (tmp_path / "run.yaml").write_text(text)
    with pytest.raises(InputError, match=r"run\.yaml"):
        sample(tmp_path / "run.yaml")
