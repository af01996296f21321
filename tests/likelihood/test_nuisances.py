"""What a data set knows to be uncertain is sampled by default, and Planck's calibration once."""

from dataclasses import replace

import numpy as np
import pytest
from cobaya import get_model
from cobaya.input import update_info
from cobaya.likelihoods import planck_2018_lensing
from cobaya.log import LoggedError
from stored_theory import stored_theory

import cmblenslike
from cmblenslike.analysis.fisher_run import derivatives
from cmblenslike.dataset.outdated import OutdatedDataSetWarning
from cmblenslike.dataset.priors import Prior, foreground_priors
from cmblenslike.published import published_dataset

PUBLISHED, SAVED = "cmblenslike.Published", "cmblenslike.CMBLensLike"
ALL = {"cmb": ["planck", "act_dr6", "spt3g_2018"], "lensing": ["planck_pr4", "act_dr6"]}
OLD = {"versions": {"cmblenslike": "0.2.0"}}


def sampled(likelihood, params=None):
    found = update_info({"likelihood": likelihood, "params": params or {}})["params"]
    return {name: entry for name, entry in found.items() if "prior" in entry}


@pytest.fixture(scope="module")
def saved(all_packages, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "all.npz"
    published_dataset(all_packages, **ALL, cross_terms=False).save(path)
    return str(path)


@pytest.mark.parametrize(
    ("options", "errors"),
    [
        ({}, {"A_planck": 0.0025, "A_act": 0.05, "P_act": None, "Tcal": 0.05, "Ecal": 0.05}),
        ({"use": ["act.tt", "spt3g.tt", "pp"]}, {"A_act": 0.003, "Tcal": 0.05}),
        ({"use": ["spt3g.ee", "act.pp"]}, {"Ecal": 0.007274}),
        ({"use": "act.pp", "cmb_marginalized": False}, {"A_planck": 0.0025}),
        ({"use": "pp", "cmb_marginalized": True}, {}),
        ({"use": ["act", "planck.pp"], "conditional": True}, {"A_act": 0.003}),
        (
            {"use": ["tt", "act.pp"], "calibration": "separate"},
            {"A_planck": 0.0025, "A_act": 0.003, "Tcal": 0.004493},
        ),
    ],
)
def test_one_calibration_has_the_absolute_prior_in_a_saved_set_too(saved, options, errors):
    found = sampled({PUBLISHED: ALL | options})
    assert {name: entry["prior"].get("scale") for name, entry in found.items()} == errors
    assert sampled({SAVED: {"dataset": saved, **options}}) == found


def test_plancks_calibration_has_cobayas_own_entry():
    ours = cmblenslike.Planck.get_modified_defaults({})["params"]
    assert ours == planck_2018_lensing.native.get_defaults()["params"]


def test_a_set_that_an_earlier_version_saved_gets_the_same(saved, tmp_path):
    dataset = cmblenslike.load(saved)
    priors = (Prior.gaussian("A_act", 1, 0.003), Prior.gaussian("tau", 0.05, 0.01))
    replace(dataset, priors=priors, provenance=dataset.provenance | OLD).save(tmp_path / "old.npz")
    assert sampled({SAVED: {"dataset": str(tmp_path / "old.npz")}}) == sampled({PUBLISHED: ALL})
    with pytest.warns(OutdatedDataSetWarning, match="held its calibrations or foregrounds fixed"):
        cmblenslike.load(tmp_path / "old.npz")


def amplitude_error(fiducial, options, params=None):
    """Return the Fisher error of a factor on all the spectra, as A_s exp(-2 tau) nearly is."""

    class Scaled(stored_theory(fiducial.lensed)["stored"]["external"]):
        def get_Cl(self, **options):
            factor = self.current_state["params"]["stored"]
            return {name: factor * cl for name, cl in super().get_Cl(**options).items()}

    amplitude = {"prior": {"min": 0.5, "max": 1.5}, "ref": 1, "proposal": 0.003}
    info = {
        "theory": {"stored": {"external": Scaled}},
        "likelihood": {"ours": options | {"class": SAVED, "cross_covariance": []}},
        "params": {"stored": amplitude, **(params or {})},
    }
    return np.sqrt(derivatives(info).forecast.sampled_covariance[0, 0])


def test_more_experiments_do_not_improve_the_absolute_calibration(saved, fiducial):
    def error(params=None, **options):
        return amplitude_error(fiducial, {"dataset": saved, **options}, params)

    # The spectra go as the square of a calibration that is known to 0.25%.
    alone = error(use=["planck.tt", "planck.te", "planck.ee"])
    assert 0.005 < alone < 0.0054
    assert error(use=["tt", "te", "ee"]) == pytest.approx(alone, rel=0.01)
    independent = 2 * (0.0025**-2 + 0.003**-2) ** -0.5
    pair = {"use": ["planck.tt", "act.tt"], "calibration": "separate"}
    assert independent < error(**pair) < np.hypot(independent, 0.002)  # The bandpowers add 0.0015.
    # Unless it follows the calibration, ACT's lensing passes for a measurement of it.
    assert error(use=["planck.tt", "act.pp"]) > 1.05 * error(
        use=["planck.tt", "act.pp"], calibration="separate"
    )


def test_acts_tie_is_refused_unless_its_prior_comes_with_it(saved, fiducial):
    def model(**options):
        info = {
            "theory": stored_theory(fiducial.lensed),
            "likelihood": {SAVED: {"dataset": saved, "use": ["planck.tt", "act.tt"], **options}},
            "params": {"stored": 1.0, "A_planck": "lambda A_act: A_act"},
        }
        return get_model(info)

    with pytest.raises(LoggedError, match=r"tied to A_act, which has none.*calibration: separate"):
        model()
    assert [pdf.std() for pdf in model(calibration="separate").prior.pdf] == [0.003]


@pytest.mark.parametrize("is_released", [False, True])
def test_a_builds_foreground_is_sampled_unless_the_run_says_otherwise(tmp_path, is_released):
    dataset = cmblenslike.load("schmittfull2013").select(["tt"])
    tt = replace(dataset.blocks["tt"], templates={"delta_radio": np.ones(dataset.size)})
    known = {"priors": foreground_priors(["delta_radio"])}
    known = (
        {"provenance": OLD | {"command": "build", "settings": {"splits": [{}]}}}
        if is_released
        else known
    )
    replace(dataset, blocks={"tt": tt}, **known).save(tmp_path / "built.npz")
    ours = {SAVED: {"dataset": str(tmp_path / "built.npz")}}
    assert sampled(ours)["delta_radio"]["prior"] == {"dist": "norm", "loc": 0, "scale": 0.3}
    assert not sampled(ours, {"delta_radio": 0})
    flat = {"stored": 1.0, "delta_radio": {"prior": {"min": -1, "max": 1}}}
    theory = stored_theory(dataset.fiducial.lensed)
    model = get_model({"theory": theory, "likelihood": ours, "params": flat})
    assert model.logprior([0.9]) == model.logprior([0.0])
    assert model.loglike([0.9])[0] < model.loglike([0.0])[0]
