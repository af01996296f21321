import numpy as np
import pytest

from cmblenslike.sampling.check import Check, spread_order

ERRORS = {
    "noise": lambda x: np.random.default_rng(1).normal(size=x.shape[:2]),
    "linear": lambda x: x[..., 0],
    "cubic": lambda x: x[..., 0] ** 3 - 3 * x[..., 0],
    "product": lambda x: x[..., 0] * x[..., 1] * x[..., 2],
    "quartic": lambda x: x[..., 0] ** 4,
}


def check_of(errors):
    return Check(len(errors), errors.std(ddof=1), errors.mean(), 0, 0, {}, {})


def passes_early(errors):
    checks = (check_of(errors[:count]) for count in (20, 40, 60, 80))
    return any(check.is_settled(0.1, 100) and not check.faults(0.1) for check in checks)


@pytest.fixture(scope="module")
def draws():
    """300 sets of 100 points of a posterior in six dimensions, in the check's order."""
    sets = np.random.default_rng(0).normal(size=(300, 100, 6))
    return np.array([points[list(spread_order(points))] for points in sets])


@pytest.mark.parametrize("kind", ERRORS)
def test_what_all_the_points_would_just_fail_does_not_pass_early(draws, kind):
    """In random order, about half of the quartic errors would pass."""
    barely_failing = [0.101 * errors / errors.std(ddof=1) for errors in ERRORS[kind](draws)]
    assert np.mean([passes_early(errors) for errors in barely_failing]) < 0.02
    assert all(check_of(errors[:20] / 5).is_settled(0.1, 100) for errors in barely_failing)


def test_a_check_fails_early_only_if_perfect_further_points_could_not_save_it():
    signs = np.resize([1, -1], 20)
    for size, settled in ((0.22, False), (0.23, True)):
        assert check_of(size * signs).is_settled(0.1, 100) == settled
        assert bool(check_of(np.pad(size * signs, (0, 80))).faults(0.1)) == settled


def test_the_order_holds_each_row_once_even_if_points_repeat():
    points = np.repeat(np.random.default_rng(0).normal(size=(5, 2)), 3, axis=0)
    assert sorted(spread_order(points)) == list(range(15))
