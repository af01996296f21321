"""The likelihood under cobaya's samplers and tools, on simulated data."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from amplitudes import amplitude_statistics
from cobaya import get_model, post, run
from cobaya.bib import get_bib_info
from cobaya.log import LoggedError
from cobaya.yaml import yaml_dump
from stored_theory import stored_theory

import cmblenslike
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood

NAME = "cmblenslike.CMBLensLike"
DATASET = cmblenslike.load("schmittfull2013")
LENSED, UNLENSED = DATASET.fiducial.lensed, DATASET.fiducial.unlensed
AMPLITUDE = {"prior": {"min": 0, "max": 2}, "ref": 1.02, "proposal": 0.03}
TAU_NL = {"prior": {"min": 0, "max": 20000}, "ref": 300, "proposal": 400}


def run_of(params, lensed=LENSED, **options):
    return {
        "theory": stored_theory(lensed, UNLENSED),
        "likelihood": {NAME: {"dataset": "schmittfull2013", **options}},
        "params": params,
    }


def tau_nl_run(output):
    return {
        "likelihood": {
            NAME: {"dataset": "schmittfull2013", "use": ["tau_nl"], "cross_covariance": []}
        },
        "params": {"tau_NL": TAU_NL},
        "sampler": {"mcmc": {"max_samples": 200, "seed": 1}},
        "output": str(output),
    }


def test_a_chain_gives_the_fisher_errors_and_the_integrated_limit():
    info = run_of({"A_phiphi": AMPLITUDE, "A_smooth": AMPLITUDE, "tau_NL": TAU_NL})
    options = {"seed": 1, "max_samples": 6000, "Rminus1_stop": 0, "measure_speeds": False}
    chain = run(info | {"sampler": {"mcmc": options}})[1].samples(skip_samples=0.1, to_getdist=True)
    independent = chain.getEffectiveSamples("tau_NL")
    sigma, sigma_prime, _ = amplitude_statistics(DATASET, [])
    for name, error in (("A_phiphi", sigma), ("A_smooth", sigma_prime)):
        assert chain.mean(name) == pytest.approx(1, abs=4 * error / np.sqrt(independent))
        assert chain.std(name) == pytest.approx(error, rel=4 / np.sqrt(2 * independent))
    below = chain.mean(chain["tau_NL"] < TauNLLikelihood(DATASET.tau_nl).upper_limit())
    assert below == pytest.approx(0.95, abs=4 * np.sqrt(0.05 * 0.95 / independent))


def test_minimize_finds_the_truth():
    info = run_of({"A_phiphi": AMPLITUDE, "A_smooth": AMPLITUDE}, use=["tt", "pp"])
    best = run(info | {"sampler": {"minimize": {"seed": 1}}})[1].products()["minimum"]
    assert (best["A_phiphi"], best["A_smooth"]) == pytest.approx((1, 1), abs=2e-3)


def test_evaluate_with_two_instances_and_their_own_chi_squared():
    info = run_of({"A_phiphi": AMPLITUDE, "chi2_pp_CMBLensLike": None, "chi2_pp_other": None})
    info["likelihood"][NAME] |= {"use": ["tt", "pp"], "ell_range": {"pp": [115, 2000]}}
    info["likelihood"]["other"] = {
        "class": NAME,
        "dataset": "schmittfull2013",
        "use": "pp",
        "ell_range": {"pp": [2, 114]},
        "cmb_marginalized": True,
    }
    point = run(info | {"sampler": {"evaluate": None}})[1].products()["sample"].data.iloc[0]
    sigma = amplitude_statistics(DATASET.cut({"pp": (115, 2000)}), [])[0]
    assert point["chi2_pp_CMBLensLike"] == pytest.approx((0.02 / sigma) ** 2)
    assert 0 < point["chi2_pp_other"] == point["chi2__other"] != point["chi2_pp_CMBLensLike"]


def test_resume_and_post(tmp_path):
    info = tau_nl_run(tmp_path / "chain")
    run(info)
    info["sampler"]["mcmc"]["max_samples"] = 400
    assert len(run(info, resume=True)[1].samples()) == 400
    cut = {"class": NAME, **info["likelihood"][NAME], "ell_range": {"tau_nl": [1, 2]}}
    change = {"remove": {"likelihood": {NAME: None}}, "add": {"likelihood": {"cut": cut}}}
    samples = post({"output": info["output"], "post": {"suffix": "cut", **change}})[1].samples(
        combined=True
    )
    expected = TauNLLikelihood(DATASET.cut({"tau_nl": (1, 2)}).tau_nl)
    assert samples["chi2__cut"].iloc[-1] == pytest.approx(
        expected.chi_squared(samples["tau_NL"].iloc[-1]), rel=1e-5
    )


def test_mpiexec_writes_a_chain_for_each_rank(tmp_path):
    pytest.importorskip("mpi4py")
    # It stops by convergence, since cobaya's ranks can deadlock at max_samples.
    sampler = {"mcmc": {"seed": 1, "Rminus1_stop": 0.05, "Rminus1_cl_stop": 0.5}}
    (tmp_path / "run.yaml").write_text(yaml_dump(tau_nl_run("chain") | {"sampler": sampler}))
    tools = Path(sys.executable).parent
    command = [tools / "mpiexec", "-n", "2", tools / "cobaya-run", "run.yaml"]
    log = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=200)
    assert "These data are simulated" in log
    assert [len(np.loadtxt(tmp_path / f"chain.{rank}.txt")) > 20 for rank in (1, 2)] == [True, True]


def test_the_theory_is_asked_only_for_what_is_used():
    def requested(params, **options):
        return get_model(run_of(params, **options)).likelihood[NAME].get_requirements()

    assert requested({"A_cal": 1}, use="tt") == {"Cl": {"tt": 2002}}
    assert requested({"A_smooth": 1}, use="tt pp")["unlensed_Cl"] == {"tt": 2002}
    assert requested({"tau_NL": 1}, use="tau_nl") == {}


@pytest.mark.parametrize(
    ("info", "message"),
    [
        (run_of({"A_cal": 1}), "needs the parameter tau_NL"),
        (run_of({"tau_NL": 0}, dataset=None), "dataset: give a path, or one of"),
        (run_of({"tau_NL": 0}, dataset="nowhere"), "bundled data sets are .*schmittfull2013"),
        (run_of({"tau_NL": 0}, use=["ee"]), "use: 'ee' is not one of tt, pp, tau_nl"),
        (run_of({"tau_NL": 0}, cross_covarience=[]), "did you mean 'cross_covariance'"),
        (run_of({"tau_NL": 0}, {**LENSED, "tt": LENSED["tt"][:900]}), "ends at l = 899"),
        (run_of({"tau_NL": 0}, {**LENSED, "pp": LENSED["pp"] * np.nan}), "NaN"),
    ],
)
def test_bad_input_stops_the_run(info, message):
    with pytest.raises(LoggedError, match=message):
        get_model(info).loglike({})


@pytest.mark.parametrize(
    ("name", "paper"), [(NAME, "2205.14408"), ("cmblenslike.Planck", "2206.07773")]
)
def test_citations(name, paper):
    citations = get_bib_info({"likelihood": {name: None}})[1]["likelihood"][name]
    assert "1308.0286" in citations
    assert paper in citations


def test_a_chain_loads_neither_healpy_nor_matplotlib():
    code = (
        "import sys, cmblenslike; cmblenslike.Planck;"
        "cmblenslike.CMBLensLike({'dataset': 'low_noise'});"
        "print([m for m in sys.modules if m.startswith("
        "('healpy', 'matplotlib', 'cmblenslike.maps', 'cmblenslike.build'))])"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    )
    assert result.stdout.splitlines()[-1] == "[]"
