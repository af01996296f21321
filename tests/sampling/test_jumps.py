import cobaya
import numpy as np
import pytest
from getdist import MCSamples

from cmblenslike.sampling.jumps import with_jumps


@pytest.mark.parametrize("temperature", [1, 2.5])
def test_jumps_sample_a_bounded_skewed_posterior_in_few_steps(temperature):
    """x is exponential, like a neutrino mass, and the others are normal about it."""
    others = {name: {"prior": [-99, 99], "ref": 1, "proposal": 1} for name in "abc"}
    options = {"seed": 1, "temperature": temperature, "max_samples": 4000, "Rminus1_stop": 0}
    info = {
        "likelihood": {"skew": "lambda x, a, b, c: -x - ((a - x)**2 + b**2 + c**2) / 2"},
        "params": {"x": {"prior": [0, 99], "ref": 1, "proposal": 1}, **others},
        "sampler": {"mcmc": with_jumps(options | {"learn_every": "200d"})},
    }
    _, sampler = cobaya.run(info)
    rows = sampler.collection.data.iloc[800:4000]
    x, b, weights = (rows[name].to_numpy(float) for name in ("x", "b", "weight"))
    moments = np.transpose([x / temperature, b**2 / temperature, x > 3 * temperature])
    chain = MCSamples(samples=moments, weights=weights)
    for index, expected in enumerate([1, 1, np.exp(-3)]):
        noise = chain.std(index) / np.sqrt(chain.getEffectiveSamples(index))
        assert abs(chain.mean(index) - expected) < 4 * noise
    # A random walk needs over 20 steps for each independent sample of x.
    assert weights.sum() / chain.getEffectiveSamples(0) < 10


@pytest.mark.parametrize("options", [{"callback_function": "print"}, {"learn_proposal": False}])
def test_a_users_callback_or_fixed_proposal_is_kept(options):
    assert with_jumps(options) == options
