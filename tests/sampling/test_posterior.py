import cobaya
import numpy as np
import pytest

from cmblenslike.sampling.posterior import Posterior, SurrogatePosterior
from cmblenslike.sampling.setup import CambSetup
from cmblenslike.sampling.store import Call
from cmblenslike.sampling.surrogate import Surrogate


def assert_as_cobaya_gives_it(posterior, points):
    ours, theirs = posterior(points), Posterior(posterior.model)(points)
    allowed = theirs.logpost > -np.inf
    assert np.array_equal(ours.logpost > -np.inf, allowed) and 0 < allowed.sum() < len(points)
    for name, values in vars(theirs[allowed]).items():
        np.testing.assert_allclose(getattr(ours[allowed], name), values, rtol=1e-9, err_msg=name)


def test_many_points_get_what_cobaya_gives_each_with_other_peoples_likelihoods(real_data):
    info = {
        "packages_path": str(real_data / "packages"),
        "theory": {"camb": None},
        "likelihood": {
            **dict.fromkeys(["planck_2018_lowl.EE", "cmblenslike.Planck", "bao.desi_dr2"]),
            "sn.union3": None,
            "cmblenslike.CMBLensLike": {"dataset": "schmittfull2013", "use": ["tau_nl"]},
            "own": {
                "external": "lambda _self: (-_self.provider.get_param('H0'), {'twice': 2.0})",
                "requires": ["H0"],
                "output_params": ["twice"],
            },
        },
        "prior": {"wall": "lambda A_smooth: -A_smooth if A_smooth < 1.05 else -np.inf"},
        "params": {
            "omch2": {"prior": [0.118, 0.123]},
            **{name: {"prior": [0.9, 1.1]} for name in ("A_smooth", "A_phiphi")},
            "tau_NL": {"prior": {"dist": "loguniform", "a": 1, "b": 1e3}},
            "n_tau_NL": {"prior": [-1, 1]},
            **{"ombh2": 0.0224, "cosmomc_theta": 0.01041, "tau": 0.055, "As": 2.1e-9},
            **dict.fromkeys(["omegam", "twice", "chi2_pp_Planck"]),
            "product": {"derived": "lambda omegam, A_smooth, twice: omegam * A_smooth * twice"},
        },
    }
    exact, calls = cobaya.get_model(info), []
    setup = CambSetup.from_model(exact, None)
    exact.add_requirements(setup.request.requirements())
    inputs = np.array([[0.118], [0.12], [0.123]])
    for omch2 in inputs:
        exact.logpost([*omch2, 1, 1, 10, 0, 1])
        calls.append(Call(omch2, setup.request.read(exact.theory["camb"])))
    posterior = SurrogatePosterior(info, Surrogate.fit(setup, inputs, calls))
    points = exact.prior.sample(100, ignore_external=True, random_state=np.random.default_rng(0))
    points[0, 0] = 0.2
    assert_as_cobaya_gives_it(posterior, points)
    assert set(posterior.together) == {
        "cmblenslike.Planck",
        "bao.desi_dr2",
        "cmblenslike.CMBLensLike",
    }


@pytest.mark.parametrize("chained", [False, True])
def test_a_likelihood_may_fail_at_a_point_or_need_anothers_result(finished, distances, chained):
    distances["likelihood"]["first"] = {
        "external": "lambda _self, H0: (0, {'root': np.sqrt(H0 - 65) if H0 > 65 else 1 / 0})",
        "output_params": ["root"],
    }
    distances["params"]["root"] = None
    if chained:
        second = {
            "external": "lambda _self: _self.provider.get_param('root')",
            "requires": ["root"],
        }
        distances["likelihood"] = {"second": second, **distances["likelihood"]}
    posterior = SurrogatePosterior(distances, Surrogate.load(finished / "chain.surrogate.npz"))
    assert_as_cobaya_gives_it(posterior, np.array([[64, 0.12], [67, 0.12], [68, 0.11]]))
