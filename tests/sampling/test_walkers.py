"""The chains and the evidence, on posteriors that are known in closed form."""

import cobaya
import numpy as np
import pytest
from scipy import stats

from cmblenslike.sampling.evaluations import Evaluations
from cmblenslike.sampling.evidence import bridge_evidence
from cmblenslike.sampling.jumps import Mixture
from cmblenslike.sampling.pilot import Cloud, burned_in, explore, starting_cloud
from cmblenslike.sampling.posterior import Posterior
from cmblenslike.sampling.walkers import COUNT, Walkers

SCALES = np.array([2e-11, 1.0, 3e4, 1.0])


def posterior_of(log_density):
    """The density in odd units. It is all in the likelihood, and the priors only give bounds."""

    class Known(Posterior):
        def __call__(self, points):
            none = np.zeros((len(points), 1))
            return Evaluations(points, none, log_density(points / SCALES)[:, None], none.copy())

    lowest = [0 if log_density is bounded else -1e9, -1e9, -1e9, -1e9]
    params = {name: {"prior": [low, 1e9]} for name, low in zip("abcd", lowest, strict=True)}
    return Known(cobaya.get_model({"likelihood": {"one": None}, "params": params}))


def gaussian(x):
    return -np.sum(np.diff(x, prepend=0) ** 2, axis=1) / 2


def bounded(x):
    """The first is exponential, like a neutrino mass, and the others are normal about it."""
    return np.where(x[:, 0] > 0, -x[:, 0] - np.sum(np.diff(x) ** 2, axis=1) / 2, -np.inf)


def banana(x):
    """A narrow parabola, beside a funnel."""
    first, second, third, fourth = x.T
    return -(first**2 + (2 * (second - first**2)) ** 2 + third**2 + fourth**2 / np.exp(third)) / 2


# Each density, its integral, and a function of the parameters with its mean.
CASES = {
    "gaussian": (gaussian, (2 * np.pi) ** 2, lambda x: x[..., 3] ** 2, 4),
    "bounded": (bounded, (2 * np.pi) ** 1.5, lambda x: x[..., 0] > 3, np.exp(-3)),
    "banana": (banana, (2 * np.pi) ** 2 / 2 * np.exp(1 / 8), lambda x: x[..., 1], 1),
}


def heated(log_density, rng):
    """Return a pilot's points, from a start that is three sigma off."""
    start = Mixture.of([1], [3 * SCALES], [np.diag(SCALES**2)])
    walkers = Walkers(posterior_of(log_density), start, start, rng, temperature=2.5)
    walkers.settle(200)
    return walkers.states().points


def sampled(log_density, steps, rng):
    """Return the states of a chain, and the pilot's distribution."""
    cloud = Cloud(heated(log_density, rng), best=None, covariance=None)
    walkers = burned_in(posterior_of(log_density), cloud, rng)
    walkers.restart(posterior_of(log_density))
    walkers.advance(steps)
    return walkers.states(), cloud.mixture


@pytest.mark.parametrize("case", CASES)
def test_walkers_sample_the_posterior_in_few_steps(case):
    log_density, _, function, expected = CASES[case]
    chain, _ = sampled(log_density, 600, np.random.default_rng(1))
    values = function(chain.points.reshape(COUNT, -1, 4) / SCALES)
    noise = values.mean(axis=1).std() / np.sqrt(COUNT)
    assert abs(values.mean() - expected) < 4 * noise
    # A random walk needs over 12 steps for an independent sample of the first, and 100 of the last.
    assert values.size * noise**2 / values.var() < (40 if case == "banana" else 6)


def test_a_temperature_widens_the_posterior_and_not_the_jumps():
    points = heated(bounded, np.random.default_rng(1)) / SCALES
    assert points[:, 0].mean() == pytest.approx(2.5, rel=4 / np.sqrt(200))


@pytest.mark.parametrize("case", CASES)
def test_the_evidence_is_the_integral_within_its_stated_error(case):
    log_density, integral, *_ = CASES[case]
    pulls = []
    for seed in range(6):
        chain, wide = sampled(log_density, 100, rng := np.random.default_rng(seed))
        found = bridge_evidence(posterior_of(log_density), chain, np.ones(len(chain)), wide, rng)
        assert found.error < 0.06
        pulls.append((found.log - np.log(integral * SCALES.prod())) / found.error)
    assert 0.001 < stats.chi2.sf(np.sum(np.square(pulls)), len(pulls)) < 0.999


def test_a_periodic_parameter_is_followed_across_its_ends():
    angle = {"prior": [0, 2 * np.pi], "periodic": True, "ref": 0.1, "proposal": 0.05}
    info = {"likelihood": {"peak": "lambda x: 400 * np.cos(x)"}, "params": {"x": angle}}
    posterior, rng = Posterior(cobaya.get_model(info)), np.random.default_rng(0)
    cloud = explore(posterior, starting_cloud(posterior.model, rng), rng)
    assert np.mean(cloud.points > np.pi) == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(200))


def test_the_mixture_has_the_density_of_its_t_distributions():
    scales = [[[2, 1], [1, 3]], [[1, 0], [0, 0.1]]]
    mixture = Mixture.of([1, 3], [[0, 0], [2, 1]], scales)
    points = mixture.draw(5, np.random.default_rng(0))
    parts = [stats.multivariate_t(m, s, df=6) for m, s in zip(mixture.means, scales, strict=True)]
    expected = 0.25 * parts[0].pdf(points) + 0.75 * parts[1].pdf(points)
    np.testing.assert_allclose(np.exp(mixture.log_density(points)), expected)
