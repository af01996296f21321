from dataclasses import replace

import camb
import numpy as np
import pytest

from cmblenslike.base.errors import InputError
from cmblenslike.extensions import extended
from cmblenslike.sampling.products import Request
from cmblenslike.sampling.setup import CambSetup
from cmblenslike.sampling.store import Call, CallStore

REQUEST = Request(2500, {"Cl": ["pp", "tt"]}, {"Hubble": [0.5, 1.0]}, ["sigma8"])
SETUP = CambSetup("2.0", {"extra_args": {"nnu": 3.044}}, {"mnu": 0.06}, ["As", "ns"], REQUEST)


@pytest.fixture
def root(tmp_path):
    call = Call(np.array([2e-9, 0.96]), {"derived/sigma8": np.array([0.8])})
    CallStore.open(tmp_path, SETUP).add(call)
    return tmp_path


def test_a_narrower_request_shares_the_calls_and_keeps_their_request(root):
    narrower = Request(2000, {"Cl": ["tt"]}, {"Hubble": [1.0]}, [])
    store = CallStore.open(root, replace(SETUP, request=narrower))
    (call,) = store.calls()
    assert store.setup == SETUP
    assert call.inputs.tolist() == [2e-9, 0.96] and call.products["derived/sigma8"] == 0.8


@pytest.mark.parametrize(
    "change",
    [
        {"version": "2.1"},
        {"options": {"extra_args": {"nnu": 3.046}}},
        {"fixed": {"mnu": 0.1}},
        {"fixed": {"mnu": 0.06, "Alens": 1.2}},
        {"fixed": {}},
        {"fixed": {"mnu": 0.06, "ns": 0.96}, "varied": ["As"]},
        {"varied": ["As", "nrun"]},
        {"varied": ["As", "ns", "r"]},
        {"request": replace(REQUEST, lmax=2501)},
        {"request": replace(REQUEST, spectra={"unlensed_Cl": ["tt"]})},
        {"request": replace(REQUEST, redshifts={"Hubble": [0.6]})},
        {"request": replace(REQUEST, derived=["age"])},
    ],
)
def test_any_other_set_up_starts_afresh(root, change):
    assert CallStore.open(root, replace(SETUP, **change)).calls() == []


def test_a_run_with_more_varied_inputs_gets_the_calls_but_gives_none_back(root):
    wider = replace(SETUP, fixed={}, varied=["Alens", "As", "mnu", "ns"])
    store = CallStore.open(root, wider)
    store.add(Call(np.array([1.1, 2e-9, 0.1, 0.96]), {"derived/sigma8": np.array([0.7])}))
    own, borrowed = CallStore.open(root, wider).calls()
    assert own.inputs[0] == 1.1 and borrowed.inputs.tolist() == [1, 2e-9, 0.06, 0.96]
    assert borrowed.products["derived/sigma8"] == 0.8
    assert len(CallStore.open(root, SETUP).calls()) == 1


@pytest.mark.parametrize("model", ["alens", "neff", "running", "w", "w0wa"])
def test_an_extension_gets_the_calls_of_lcdm_at_cambs_own_defaults(root, model):
    info = extended({"theory": {"camb": SETUP.options}}, [model])
    varied = [*SETUP.varied, *info["params"]]
    wider = replace(SETUP, options=info["theory"]["camb"], varied=varied)
    (call,) = CallStore.open(root, wider).calls()
    stated = dict(zip(varied[2:], call.inputs[2:], strict=True))
    defaults, explicit = camb.set_params(H0=67), camb.set_params(H0=67, **stated)
    assert repr(explicit) == repr(defaults)


def test_calls_with_another_model_of_dark_energy_serve_only_at_w_of_minus_one(tmp_path):
    fluid = replace(SETUP, fixed={"w": -0.9})
    CallStore.open(tmp_path, fluid).add(Call(np.array([2e-9, 0.96]), {}))
    ppf = replace(fluid, options={"extra_args": {"dark_energy_model": "ppf"}})
    assert CallStore.open(tmp_path, ppf).calls() == []


def test_a_damaged_call_is_named(root):
    (path,) = root.rglob("call-*")
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=f"{path.name} is truncated"):
        CallStore.open(root, SETUP).calls()


@pytest.mark.parametrize("product", ["CAMBdata", ("Pk_grid", True, "delta_tot", "delta_tot")])
def test_products_that_cannot_be_fitted_are_refused(product):
    with pytest.raises(InputError, match="use cobaya-run"):
        Request.from_requirements({product: None})
