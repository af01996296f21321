import numpy as np
import pytest

from cmblenslike.sampling.intervals import interval, next_value

POSITIVE = (0, np.inf)


def scanned(chi2, best, bounds, width=1.0):
    values = np.array([best], float)
    while (value := next_value(values, chi2(values), bounds, width=width)) is not None:
        values = np.sort(np.append(values, value))
        assert len(values) < 25
    values = values[np.isfinite(chi2(values))]
    return values, chi2(values)


def neyman_interval(estimate, bounds, level):
    """Build the belt of a unit Gaussian by ranking a grid of outcomes by likelihood ratio."""
    outcomes, truths = np.linspace(-9, 13, 4401), np.arange(bounds[0], min(bounds[1], 7), 0.01)
    held = []
    for truth in truths:
        ranks = (outcomes - truth) ** 2 - (outcomes - outcomes.clip(*bounds)) ** 2
        density = np.exp(-((outcomes - truth) ** 2) / 2)
        own = (estimate - truth) ** 2 - (estimate - np.clip(estimate, *bounds)) ** 2
        held.append(density[ranks < own].sum() / density.sum() < level)
    return truths[held][[0, -1]]


@pytest.mark.parametrize("level", [0.6827, 0.95])
@pytest.mark.parametrize(
    ("estimate", "bounds"),
    [*((x, POSITIVE) for x in (-2, -0.5, 0, 0.4, 2.2, 3, 4.5)), (0.3, (0, 2)), (5.5, (0, 4))],
)
def test_a_gaussian_gives_the_interval_of_neymans_construction(estimate, bounds, level):
    profile = scanned(lambda x: (x - estimate) ** 2, np.clip(estimate, *bounds), bounds)
    expected = neyman_interval(estimate, bounds, level)
    assert interval(*profile, bounds, level) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("width", [0.05, 1, 30])
def test_a_skewed_profile_gives_the_limits_of_its_gaussian_variable(width):
    """ln(1 + x) is Gaussian. The rough width may be far off."""
    profile = scanned(lambda x: (np.log1p(x) - 1) ** 2, np.e - 1, POSITIVE, width)
    limits = np.log1p(interval(*profile, POSITIVE, 0.95))
    assert limits == pytest.approx(neyman_interval(1, POSITIVE, 0.95), abs=0.03)


def test_a_profile_that_is_no_parabola_keeps_the_usual_threshold_at_its_bound():
    profile = scanned(lambda x: 4 * np.log1p(x), 0, POSITIVE)
    assert interval(*profile, POSITIVE, 0.95) == pytest.approx([0, np.expm1(3.841 / 4)], rel=0.01)


def test_a_limit_that_the_profile_cannot_reach_is_none_and_a_flat_one_is_the_range():
    profile = scanned(lambda x: np.where(x < 1.5, x**2, np.inf), 0, (-50, 50))
    assert interval(*profile, (-50, 50), 0.6827) == pytest.approx([-1, 1], abs=0.01)
    assert interval(*profile, (-50, 50), 0.95) == (pytest.approx(-1.96, abs=0.01), None)
    assert interval(*scanned(lambda x: 0 * x, 1, (0, 5)), (0, 5), 0.95) == (0, 5)
