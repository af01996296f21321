import cobaya
import numpy as np
import pytest
from cobaya.log import LoggedError

from cmblenslike.sampling.inputs import THEORY
from cmblenslike.sampling.posterior import SurrogatePosterior
from cmblenslike.sampling.setup import CambSetup
from cmblenslike.sampling.store import Call
from cmblenslike.sampling.surrogate import Surrogate

PEAK = [67.5, 0.12]


@pytest.fixture
def plain(finished, distances):
    """The input of a plain cobaya run on the saved surrogate."""
    del distances["sampler"]
    block = {"file": str(finished / "chain.surrogate.npz"), "camb": distances["theory"]["camb"]}
    return distances | {"theory": {THEORY: block}}


def test_camb_is_spared_inside_the_region_and_at_hopeless_points(plain, distances):
    model, exact = cobaya.get_model(plain), cobaya.get_model(distances)
    assert model.logpost(PEAK) == pytest.approx(exact.logpost(PEAK), abs=0.01)
    assert model.logpost([95, 0.35]) < model.logpost(PEAK) - 50
    assert model.theory[THEORY].camb_calls == 0


def test_a_posterior_outside_the_region_is_evaluated_exactly(plain, distances):
    likelihood = distances["likelihood"]["distances"]
    likelihood["external"] = likelihood["external"].replace("1300, 1770, 120.5", "970, 1280, 170")
    model, exact = cobaya.get_model(plain), cobaya.get_model(distances)
    model.logpost(PEAK)
    for calls, point in enumerate([[88, 0.27], [90, 0.28]], start=1):
        found, truth = model.logposterior(point), exact.logposterior(point)
        assert found.logpost == pytest.approx(truth.logpost, abs=1e-9)
        assert found.derived == pytest.approx(truth.derived, rel=1e-12)
        assert model.theory[THEORY].camb_calls == calls


def test_a_tail_beyond_the_region_is_not_cut_off(plain, distances):
    """With errors ten times larger, the posterior is far wider than the fitted region."""
    likelihood = distances["likelihood"]["distances"]
    likelihood["external"] = likelihood["external"].replace("[30, 40, 3]", "[300, 400, 30]")
    model, exact = cobaya.get_model(plain), cobaya.get_model(distances)
    model.logpost(PEAK)
    points = np.random.default_rng(0).uniform([45, 0.04], [95, 0.25], size=(30, 2))
    for point in points:
        if (truth := exact.logpost(point)) > exact.logpost(PEAK) - 6:
            assert model.logpost(point) == pytest.approx(truth, abs=0.01)
    assert model.theory[THEORY].camb_calls > 10


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"mnu": 0.1}, "mnu is 0.1 in the run but 0.06 in the surrogate"),
        ({"mnu": {"prior": {"min": 0, "max": 1}}}, "mnu is varied in the run"),
        ({"omk": 0.01}, "omk is 0.01 in the run but not set in the surrogate"),
        ({"sigma8": None}, "sigma8"),
    ],
)
def test_other_parameters_are_refused(plain, params, message):
    plain["params"] |= params
    with pytest.raises(LoggedError, match=message):
        cobaya.get_model(plain)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"camb": {"extra_args": {"nnu": 4}}}, "nnu is 4 in the run but 3.044"),
        ({"camb": None}, "nnu is not set in the run"),
        ({"extra_args": {"nnu": 4}}, "under this theory's `camb`"),
        ({"file": "absent.npz"}, "cannot read absent.npz"),
    ],
)
def test_other_settings_are_refused(plain, options, message):
    plain["theory"][THEORY] |= options
    with pytest.raises(LoggedError, match=message):
        cobaya.get_model(plain)


def test_plain_cobaya_runs_resumes_minimizes_and_reweights_with_it(plain, distances, tmp_path):
    prefix = str(tmp_path / "plain")
    plain["params"]["H0"]["ref"], plain["params"]["omch2"]["ref"] = PEAK
    for rows in (100, 200):
        sampler = {"mcmc": {"seed": 3, "max_samples": rows, "learn_every": 10**6}}
        _, result = cobaya.run(plain | {"sampler": sampler}, output=prefix, resume=True)
        assert len(result.collection) == rows

    exact = cobaya.get_model(distances)
    _, result = cobaya.run(plain | {"sampler": {"minimize": {"seed": 3, "best_of": 1}}})
    best = [result.products()["minimum"][name] for name in ("H0", "omch2")]
    assert exact.logpost(best) > max(
        exact.logpost(PEAK), -np.loadtxt(f"{prefix}.1.txt")[:, 1].min()
    )

    again = {"again": distances["likelihood"]["distances"]}
    post = {"suffix": "twice", "add": {"likelihood": again}}
    _, result = cobaya.post({"output": prefix, "post": post})
    twice = result.samples(combined=True)
    np.testing.assert_allclose(twice["chi2__again"], twice["chi2__distances"], atol=1e-3)


def test_a_product_that_it_lacks_is_refused(plain):
    plain["likelihood"]["distances"]["requires"]["Hubble"] = {"z": [1.0, 3.0]}
    with pytest.raises(LoggedError, match=r"does not hold Hubble at z = \[3.0\]"):
        cobaya.get_model(plain)


def test_every_product_matches_cobayas_camb_in_every_unit(tmp_path):
    spectra = {"tt": 60}  # ACT's lensing likelihood reads bb, and does not ask for it.
    at_redshifts = ["Hubble", "comoving_radial_distance", "Omega_b", "fsigma8", "sigma8_z"]
    requires = {
        "Cl": spectra | {"pp": 60, "pt": 60},
        "unlensed_Cl": spectra,
        "angular_diameter_distance_2": {"z_pairs": [[0.5, 2.0], [0.2, 1.0]]},
        "rdrag": None,
        **{name: {"z": [0.3, 1.5]} for name in at_redshifts},
    }
    block = {"extra_args": {"lens_potential_accuracy": 0, "AccuracyBoost": 0.5}}
    info = {
        "theory": {"camb": block},
        "likelihood": {"flat": {"external": lambda _self: 0.0, "requires": requires}},
        "params": {"As": {"prior": [1e-9, 3e-9]}, "H0": 67, "ombh2": 0.022, "TCMB": 2.8},
    }
    exact = cobaya.get_model(info)
    setup, calls = CambSetup.from_model(exact, block), []
    for inputs in np.array([[2.0e-9], [2.02e-9], [2.04e-9]]):
        exact.logpost(inputs)
        calls.append(Call(inputs, setup.request.read(exact.theory["camb"])))
    Surrogate.fit(setup, np.array([call.inputs for call in calls]), calls).save(
        tmp_path / "fit.npz"
    )
    model = SurrogatePosterior(info, Surrogate.load(tmp_path / "fit.npz")).model
    for each in (model, exact):
        each.logpost([2.03e-9])

    def both(method, *arguments, **options):
        return [getattr(m.provider, method)(*arguments, **options) for m in (model, exact)]

    for kind in ("Cl", "unlensed_Cl"):
        for options in ({}, {"ell_factor": True}, {"units": "1"}, {"units": "K2"}):
            ours, theirs = both(f"get_{kind}", **options)
            for name in theirs:
                np.testing.assert_allclose(ours[name], theirs[name], rtol=2e-3, err_msg=name)
    for name in at_redshifts:
        np.testing.assert_allclose(*both(f"get_{name}", [1.5, 0.3]), rtol=1e-6)
    pairs = [[0.5, 2.0], [1.0, 0.2]]
    np.testing.assert_allclose(*both("get_angular_diameter_distance_2", pairs), rtol=1e-6)
    np.testing.assert_allclose(*both("get_param", "rdrag"), rtol=1e-6)
