import copy
import shutil

import cobaya
import numpy as np
import pytest
from scipy import stats

from cmblenslike.base.errors import InputError
from cmblenslike.extensions import EXTENSIONS, PARAMETERS, extended
from cmblenslike.plots.chains import load_chain
from cmblenslike.sampling.best_fit import best_fit
from cmblenslike.sampling.compare import compare
from cmblenslike.sampling.comparison import ModelResult


def test_the_bayes_factor_and_the_gain_in_chi2_are_those_of_a_known_constraint(
    finished, distances, write_run, tmp_path
):
    """The distances do not depend on the running, which other data put at 0.1 +- 0.04."""
    shutil.copytree(finished / "camb.store", tmp_path / "camb.store")
    constraint = "lambda _self: -((_self.provider.get_param('nrun') - 0.1) / 0.04)**2 / 2"
    distances["likelihood"]["running"] = {"external": constraint, "requires": ["nrun"]}
    distances["params"]["nrun"] = 0.0
    distances["sampler"]["mcmc"]["Rminus1_stop"] = 0.02
    run, table = write_run(tmp_path, distances), tmp_path / "table.tex"
    (found,) = compare(run, ["running"], table=table).models
    assert found.delta_chi2 == pytest.approx(-6.25, abs=0.01)
    assert found.significance == pytest.approx(2.5, abs=0.01)
    expected = np.log(np.sqrt(2 * np.pi) * 0.04 / 2) + 6.25 / 2
    assert abs(found.log_bayes - expected) < 3 * found.log_bayes_error < 0.15
    assert r"$-6.25$ & $0.01$ & $2.5$" in table.read_text()

    chain = (tmp_path / "chain_running.1.txt").read_bytes()
    calls = len(list(tmp_path.rglob("call-*")))
    assert "nrun = 0." in str(compare(run, ["nrun"], table=table))
    assert (tmp_path / "chain_running.1.txt").read_bytes() == chain
    assert len(list(tmp_path.rglob("call-*"))) < calls + 10
    # The input that was run gives the same model.
    again = best_fit(tmp_path / "chain_running.model.yaml", force=True)
    assert again.parameters["nrun"] == pytest.approx(0.1, abs=0.002)
    assert load_chain(tmp_path / "chain_running").std("nrun") == pytest.approx(0.04, rel=0.1)


def test_the_pte_allows_for_a_reference_at_the_edge():
    """Simulated estimates of two parameters, one of which cannot be negative."""
    first, second = np.random.default_rng(0).normal(size=(2, 100_000))
    for gains, count in ((first.clip(0) ** 2, 1), (first.clip(0) ** 2 + second**2, 2)):
        result = ModelResult(
            name="r",
            posterior=None,
            parameters=["r", "w"][:count],
            delta_chi2=-3.0,
            at_edge=True,
            log_bayes=0,
            log_bayes_error=0,
        )
        assert result.pte == pytest.approx(np.mean(gains > 3), abs=0.004)


def test_all_models_together_change_what_camb_computes(distances):
    del distances["sampler"]
    before = copy.deepcopy(distances)
    info = extended(distances, ["mnu+neff+omk+running", "w0-wa", "Alens", "r"])
    assert distances == before
    info["likelihood"]["distances"]["requires"]["CAMBdata"] = None
    info["likelihood"]["distances"]["requires"]["Cl"] = {"bb": 30}
    info["theory"]["camb"]["extra_args"] |= {"lens_potential_accuracy": 0, "AccuracyBoost": 0.5}
    values = {"mnu": 0.3, "nnu": 3.5, "omk": 0.01, "nrun": 0.02, "w": -0.7, "wa": -1, "Alens": 1.2}
    model, point = cobaya.get_model(info), {"H0": 67, "omch2": 0.12, "r": 0.1, **values}
    assert model.logpost(point | {"wa": 0.8}) == -np.inf < model.logpost(point)
    used = model.provider.get_CAMBdata().Params
    assert used.WantTensors and used.num_nu_massive == 3 and used.N_eff == pytest.approx(3.5)
    found = used.omk, used.InitPower.nrun, used.InitPower.r, used.DarkEnergy.wa, used.Alens
    assert found == (0.01, 0.02, 0.1, -1, 1.2)


def test_the_share_of_the_prior_that_a_condition_allows():
    rng = np.random.default_rng(0)
    w, wa = (rng.uniform(*PARAMETERS[name].prior, 200_000) for name in ("w", "wa"))
    allowed = np.sum(w + wa < 0)
    assert stats.binomtest(allowed, len(w), EXTENSIONS["w0wa"].allowed_share).pvalue > 0.001


@pytest.mark.parametrize(
    ("models", "change", "message"),
    [
        (["lcdm"], {}, "'lcdm' is not one of mnu"),
        (["w+w0wa"], {}, "only one of w and w0wa"),
        (["omk", "mnu"], {"mnu": {"prior": [0, 1]}}, "does not hold mnu fixed"),
        ([], {}, "at least one model"),
    ],
)
def test_bad_models_are_refused_before_any_call(
    distances, write_run, tmp_path, models, change, message
):
    distances["params"] |= change
    with pytest.raises(InputError, match=message):
        compare(write_run(tmp_path, distances), models)
    assert not list(tmp_path.rglob("call-*"))
