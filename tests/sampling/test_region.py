import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmblenslike.base.errors import InputError
from cmblenslike.sampling.region import Frame, Plan, Region


def covered(cloud):
    frame = Frame.around(["a"] * cloud.shape[1], cloud)
    picks = list(Plan(frame, np.empty(0), degree=2).picks(cloud))
    return Region.around(frame, cloud, cloud[picks]), picks


@given(st.integers(1, 5), st.integers(0, 100))
def test_the_planned_calls_cover_the_cloud_and_little_else(variables, seed):
    rng = np.random.default_rng(seed)
    cloud = rng.normal(size=(500, variables)) @ rng.normal(size=(variables, variables))
    region, picks = covered(cloud)
    assert len(region.powers) <= len(picks) <= 2 * len(region.powers)
    assert region.reach(region.frame.coordinates(cloud)).max() < 1
    assert region.reach(region.frame.coordinates(4 * cloud[picks])).max() > 1
    assert list(Plan(region.frame, cloud[picks], degree=2).picks(cloud)) == []


def test_many_calls_do_not_carry_the_region_beyond_their_cloud():
    cloud = np.random.default_rng(0).uniform(-1, 1, size=(2000, 2))
    region = Region.around(Frame.around(["a", "b"], cloud), cloud, cloud)
    assert region.reach(region.frame.coordinates(np.array([0, 1.6]))) > 1


def test_the_region_follows_a_curved_cloud():
    x, noise = np.random.default_rng(0).uniform(-1, 1, size=(2, 500))
    region, _ = covered(np.transpose([x, x**2 + 0.02 * noise]))
    on_curve, in_hollow = region.reach(region.frame.coordinates(np.array([[0.7, 0.49], [0, 0.4]])))
    assert on_curve < 1 < in_hollow


def test_inputs_that_move_together_are_refused():
    x = np.random.default_rng(0).normal(size=100)
    with pytest.raises(InputError, match="w, wa do not vary independently"):
        Frame.around(["w", "wa"], np.transpose([x, 2 * x]))
