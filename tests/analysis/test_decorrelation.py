import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cmblenslike
from cmblenslike import InputError, JointLikelihood
from cmblenslike.analysis.amplitudes import amplitudes
from cmblenslike.analysis.decorrelation import delensed, projected, rank_one

PAPER = cmblenslike.load("schmittfull2013").select(["tt", "pp"])


@pytest.fixture(scope="module")
def pair():
    dataset = cmblenslike.load("planck_like").select(["tt", "te", "ee", "pp"])
    return JointLikelihood(dataset), JointLikelihood(delensed(dataset), cross_covariance=[])


def test_the_first_mode_is_nearly_all_of_e8():
    mode, e8 = rank_one(PAPER), PAPER.terms["E8"]["tt", "pp"]
    approximation = mode.singular_values[0] * np.outer(mode.cmb, mode.lensing)
    assert np.abs(approximation - e8).max() < 0.05 * np.abs(e8).max()
    assert PAPER.blocks["pp"].bins.widths @ mode.lensing**2 == pytest.approx(1)
    assert mode.lensing[:3].min() > 0


def test_projection_removes_e8s_correlation_at_a_price():
    dataset = PAPER.with_terms(["gaussian", "E8"])
    before, after = amplitudes(dataset), amplitudes(projected(dataset))
    assert abs(after.correlation) < 0.1 * before.correlation
    assert after.lensing.error / before.lensing.error == pytest.approx(1.6, abs=0.1)
    assert after.smoothing.error == before.smoothing.error


@given(st.floats(0.5, 1.5), st.floats(0.5, 1.5), st.floats(0.98, 1.02))
def test_delensing_keeps_the_likelihood_with_no_cross_block(pair, lenses, smoothing, calibration):
    fiducial = pair[0].dataset.fiducial
    parameters = {"A_phiphi": lenses, "A_smooth": smoothing, "A_cal": calibration}
    joint, apart = (
        x.chi_squared(fiducial.lensed, unlensed=fiducial.unlensed, **parameters) for x in pair
    )
    assert apart == pytest.approx(joint, rel=1e-9)


def test_delensing_is_eqs_50_and_51():
    dataset = PAPER.with_terms(["gaussian", "E8"])
    excess = np.zeros(dataset.size)
    excess[dataset.slices["pp"].start + 2] = 1e-8
    found = delensed(dataset.with_values(dataset.values + excess))
    gain = dataset.terms["E8"]["tt", "pp"][:, 2] / dataset.terms["gaussian"]["pp", "pp"][2, 2]
    change = found.blocks["tt"].values - dataset.blocks["tt"].values
    np.testing.assert_allclose(change, -1e-8 * gain, rtol=0, atol=1e-9)
    np.testing.assert_allclose(found.predict(dataset.fiducial.lensed), dataset.values, rtol=1e-10)


def test_a_data_set_without_the_needed_parts_is_refused():
    with pytest.raises(InputError, match="no term E8 between ee and pp"):
        rank_one(PAPER, "ee")
    with pytest.raises(InputError, match="both CMB and lensing"):
        delensed(PAPER.select(["pp"]))
