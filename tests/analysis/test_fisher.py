from dataclasses import replace

import numpy as np
import pytest
from cobaya import get_model
from stored_theory import stored_theory

import cmblenslike
from cmblenslike import InputError
from cmblenslike.analysis.amplitudes import amplitudes
from cmblenslike.analysis.fisher import fisher_errors
from cmblenslike.analysis.fisher_run import derivatives

OURS = "cmblenslike.CMBLensLike"
FLAT = {"prior": {"min": 0, "max": 2}, "ref": 1}


def run(params, dataset="schmittfull2013", others=None, **options):
    fiducial = cmblenslike.load(dataset).fiducial
    return {
        "theory": stored_theory(fiducial.lensed, fiducial.unlensed),
        "likelihood": {OURS: {"dataset": dataset, **options}, **(others or {})},
        "params": {"stored": 1.0, "tau_NL": {"prior": {"min": 0, "max": 1e4}}, **params},
    }


def test_one_amplitude_for_both_has_the_error_of_the_optimal_combination():
    params = {"A_phiphi": FLAT, "A_smooth": {"value": "lambda A_phiphi: A_phiphi"}}
    errors = derivatives(run(params, cross_covariance=[])).errors()
    found = amplitudes(cmblenslike.load("schmittfull2013"))
    assert errors.parameters == ["A_phiphi"]
    assert errors.errors["none"] == pytest.approx(found.combined.error / found.error_rise)
    # The joint fit is optimal, so it loses less than Eq. 59's fixed weights do.
    assert 0 < errors.rise("E8") < errors.rise("E8+D4") < found.error_rise - 1
    assert errors.rise("E8+D4") > 0.7 * (found.error_rise - 1)
    assert f"({errors.rise('E8')[0]:+.2%})" in str(errors)


def test_errors_are_the_curvature_of_the_posterior_with_priors_and_other_likelihoods():
    params = {
        "A_phiphi": FLAT | {"proposal": 0.01},
        "n_phiphi": {"prior": {"min": -30, "max": 30}},  # Its first step is far too long.
        "A_cal": {"prior": {"dist": "norm", "loc": 1, "scale": 0.0003}},
        "extra": {"prior": {"min": -9, "max": 9}},
    }
    other = {"other": "lambda A_phiphi, extra: -((A_phiphi - 1 + extra) ** 2 + extra**2) * 1e4"}
    info = run(params, "low_noise", other)
    errors = derivatives(info).errors()
    model, found = get_model(info), errors.errors["E8+D4"]
    centre, steps = np.array([0.0, 1, 0, 1, 0]), 0.1 * np.diag([0, *found])[1:]
    curvature = [
        [
            sum(-s * t * model.logpost(centre + s * a + t * b) for s in (1, -1) for t in (1, -1))
            / 4
            for a in steps
        ]
        for b in steps
    ]
    np.testing.assert_allclose(0.1 * np.sqrt(np.diag(np.linalg.inv(curvature))), 1, rtol=3e-3)


@pytest.mark.parametrize("edge", ["min", "max"])
def test_a_parameter_at_the_edge_of_its_prior_has_the_errors_that_it_has_inside(edge):
    """The bandpowers bend with the tilt, so a first-order difference would be 1% off."""
    other = {"other": "lambda A_phiphi, n_phiphi: -((A_phiphi - 1 + n_phiphi) ** 2) * 1e4"}
    tilt = {"prior": {"min": -1, "max": 1}, "ref": 0, "proposal": 0.02}
    inside, at_edge = (
        derivatives(run({"A_phiphi": FLAT, "n_phiphi": each}, "low_noise", other)).forecast
        for each in (tilt, tilt | {"prior": tilt["prior"] | {edge: 0}})
    )
    np.testing.assert_allclose(at_edge.covariance, inside.covariance, rtol=5e-3)


def test_a_measured_cross_covariance_is_compared_whole():
    dataset = cmblenslike.load("schmittfull2013")
    pairs = dataset.terms["gaussian"] | {("tt", "pp"): dataset.terms["D4"]["tt", "pp"]}
    measured = replace(dataset, terms={"simulations": pairs})
    assert list(fisher_errors(["a"], [(measured, dataset.values[None])]).errors) == [
        "none",
        "E8+D4",
    ]


@pytest.mark.parametrize(
    ("params", "options", "message"),
    [
        ({"A_phiphi": FLAT | {"ref": 3}}, {}, "posterior is zero at"),
        ({}, {}, "samples no parameter"),
        ({}, {"use": ["tau_nl"]}, "no cmblenslike likelihood with CMB or lensing"),
        ({"A_phiphi": FLAT}, {"use": ["bb"]}, "cobaya cannot evaluate.*use"),
        (
            {
                "a": FLAT | {"drop": True},
                "b": FLAT | {"drop": True},
                "A_phiphi": "lambda a, b: a * b",
            },
            {},
            "nothing in the run constrains a mix of a, b",
        ),
    ],
)
def test_a_run_that_has_no_fisher_errors_is_told_why(params, options, message):
    with pytest.raises(InputError, match=message):
        derivatives(run(params, **options)).errors()
