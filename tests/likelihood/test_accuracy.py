"""The accuracy that the likelihood asks of CAMB and CLASS."""

from dataclasses import replace

import numpy as np
import pytest
from cobaya import get_model
from cobaya.log import LoggedError

import cmblenslike
from cmblenslike import InputError
from cmblenslike.analysis.fisher_run import derivatives
from cmblenslike.sampling.inputs import THEORY
from cmblenslike.sampling.setup import CambSetup
from cmblenslike.sampling.store import Call
from cmblenslike.sampling.surrogate import Surrogate
from cmblenslike.theory.spectra import ell_factor

NAME = "cmblenslike.CMBLensLike"
ACCURACY = "lens_potential_accuracy"
DEEP = cmblenslike.load("low_noise")
TRUTH = {p: v for p, v in DEEP.fiducial.origin["parameters"].items() if p not in ("lmax", ACCURACY)}
LOW_BB = {"use": "bb", "ell_range": {"bb": [2, 650]}}
VARIED = {"As": {"prior": [1e-9, 3e-9], "ref": TRUTH["As"]}}


def run_of(dataset="low_noise", extra_args=None, **options):
    return {
        "theory": {"camb": {"extra_args": extra_args}},
        "likelihood": {NAME: {"dataset": dataset, "use": "tt te ee bb pp", **options}},
        "params": dict(TRUTH),
    }


def chi_squared(info):
    return -2 * get_model(info).loglike({}, return_derived=False)


def camb_arguments(info):
    return get_model(info).theory["camb"].extra_args


@pytest.mark.parametrize("options", [{}, LOW_BB])
def test_a_plain_camb_block_fits_deep_data_at_the_truth(options, caplog):
    """With cobaya's own settings, chi^2 is about 50 for each."""
    assert chi_squared(run_of(**options) | {"debug": 20}) < 0.2
    assert f"CAMB runs with {ACCURACY}: 4 and lmax" in caplog.text


def test_the_need_follows_the_covariance(tmp_path):
    def needed(factor, simulated):
        terms = {n: {p: factor * m for p, m in term.items()} for n, term in DEEP.terms.items()}
        replace(DEEP, terms=terms, simulated=simulated).save(tmp_path / "data.npz")
        return camb_arguments(run_of(str(tmp_path / "data.npz")))[ACCURACY]

    # The real sky, unlike this simulation, was not made with an accuracy of 4.
    assert needed(1e4, True) == 1 < needed(1, True) == 4 < needed(1, False)


def test_shallow_data_and_finer_settings_are_left_alone():
    shallow = camb_arguments(run_of("planck_like", use="tt te ee pp"))
    assert (shallow[ACCURACY], shallow["lmax"]) == (1, 3500)
    finer = {ACCURACY: 8, "lmax": 9000}
    assert camb_arguments(run_of(extra_args=finer)) == finer
    same_reach = {ACCURACY: 1, "max_eta_k": 72000}
    assert camb_arguments(run_of(extra_args=same_reach))[ACCURACY] == 1


def test_a_coarse_setting_stops_the_run_with_its_error_and_the_line_to_write():
    with pytest.raises(LoggedError, match=f"extra_args:`, set\n    {ACCURACY}: 4") as caught:
        get_model(run_of(extra_args={ACCURACY: 1}))
    stated = float(str(caught.value).split("chi^2 = ")[1].split(",")[0])
    allowed = run_of(extra_args={ACCURACY: 1}, max_theory_error=100)
    # Their square roots differ by at most that of the error from lmax, whose chi^2 is below 0.1.
    assert chi_squared(allowed) ** 0.5 == pytest.approx(stated**0.5, abs=0.1**0.5)


def test_fisher_refuses_a_coarse_setting():
    info = run_of(extra_args={ACCURACY: 1})
    with pytest.raises(InputError, match="too coarse"):
        derivatives(info | {"params": TRUTH | VARIED})


def test_a_lowered_boost_is_measured():
    info = run_of(extra_args={"AccuracyBoost": 0.4}, use="ee", ell_range={"ee": [2, 1000]})
    with pytest.raises(LoggedError, match=r"AccuracyBoost: 0.4 is too coarse(.|\n)*Boost: 1"):
        get_model(info)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        (
            {"NonLinear": "NonLinear_none"},
            r"linear lensing \(NonLinear: NonLinear_none\) is too coarse",
        ),
        ({"DoLensing": False}, "these data are lensed"),
    ],
)
def test_linear_lensing_and_none_are_refused(setting, message):
    options = {"use": "pp", "cmb_marginalized": True, "ell_range": {"pp": [2, 700]}}
    with pytest.raises(LoggedError, match=message):
        get_model(run_of(extra_args=setting, **options))


def run_on_surrogate(info, setup, path):
    """Return ``info`` on a surrogate of ``setup`` that gives the fiducial spectra."""
    lmax = setup.request.lmax
    spectra = {
        name: np.pad(DEEP.fiducial.lensed[name[3:]], (0, lmax))[: lmax + 1]
        * ell_factor(name[3:], lmax)
        for name in setup.request.names()
    }
    inputs = TRUTH["As"] * np.array([[0.99], [1], [1.01]])
    calls = [Call(point, {name: dl[2:] for name, dl in spectra.items()}) for point in inputs]
    Surrogate.fit(setup, inputs, calls).save(path)
    return info | {"theory": {THEORY: {"file": str(path)}}}


def test_a_surrogate_gets_the_accuracy_and_a_coarse_one_is_refused(tmp_path):
    info = run_of(use="bb pp", ell_range={"bb": [2, 650]}) | {"params": TRUTH | VARIED}
    setup = CambSetup.from_model(get_model(info), None)
    assert setup.options["extra_args"][ACCURACY] > 1
    model = get_model(run_on_surrogate(info, setup, tmp_path / "fit.npz"))
    assert -2 * model.loglike([TRUTH["As"]])[0] < 1e-6
    coarse = replace(setup, options={"extra_args": {ACCURACY: 1}})
    with pytest.raises(LoggedError, match=f"{ACCURACY}: 1 is too coarse.*Make it again"):
        get_model(run_on_surrogate(info, coarse, tmp_path / "fit.npz"))


def test_a_surrogate_gets_the_lmax_and_a_short_one_is_refused(tmp_path):
    info = run_of(**LOW_BB) | {"params": TRUTH | VARIED}
    setup = CambSetup.from_model(get_model(info), None)
    get_model(run_on_surrogate(info, setup, tmp_path / "fit.npz"))
    short = replace(setup, request=replace(setup.request, lmax=650))
    with pytest.raises(
        LoggedError, match=f"lmax: 650 is too coarse(.|\n)*lmax: {setup.request.lmax}"
    ):
        get_model(run_on_surrogate(info, short, tmp_path / "fit.npz"))


def test_the_planck_examples_keep_their_settings(real_data):
    info = run_of(extra_args={ACCURACY: 1}) | {"packages_path": str(real_data / "packages")}
    info["likelihood"] = {"cmblenslike.Planck": {"cross_covariance": []}}
    assert camb_arguments(info) == {ACCURACY: 1, "lmax": 2508}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"use": "tt te ee", "ell_range": {name: [2, 650] for name in ("tt", "te", "ee")}}, 202.1),
        ({"use": "pp", "cmb_marginalized": True}, 8.48),
    ],
)
def test_class_on_low_multipoles_and_on_lensing_alone(real_data, options, expected):
    pytest.importorskip("classy")
    names = {"omega_b": "ombh2", "omega_cdm": "omch2", "tau_reio": "tau", "A_s": "As", "n_s": "ns"}
    params = {theirs: TRUTH[ours] for theirs, ours in names.items()} | {"H0": TRUTH["H0"]}
    info = {
        "theory": {"classy": {"extra_args": {"N_ncdm": 1, "N_ur": 2.0308, "m_ncdm": 0.06}}},
        "likelihood": {"cmblenslike.Planck": options},
        "params": params | ({} if "cmb_marginalized" in options else {"A_planck": 1.00044}),
        "packages_path": str(real_data / "packages"),
    }
    assert chi_squared(info) == pytest.approx(expected, rel=0.002)


def test_class_reaches_further_in_k_when_tensors_cost_it_the_limber_sum():
    pytest.importorskip("classy")
    info = run_of(**LOW_BB) | {"theory": {"classy": None}, "params": {"r": 0.01}}
    arguments = get_model(info).theory["classy"].extra_args
    assert arguments["k_max_tau0_over_l_max"] * arguments["l_max_scalars"] >= 2 * 18000
    with pytest.raises(LoggedError, match=r"k_max_tau0_over_l_max: 2 is too coarse"):
        get_model(info | {"theory": {"classy": {"extra_args": {"k_max_tau0_over_l_max": 2}}}})
