import numpy as np
import pytest

import cmblenslike


def test_many_models_at_once_are_each_model_alone():
    joint = cmblenslike.JointLikelihood(cmblenslike.load("low_noise"))
    rng, count = np.random.default_rng(0), 3
    lensed = {
        name: np.outer(spectrum, rng.uniform(0.99, 1.01, count))
        for name, spectrum in joint.typical_spectra.items()
    }
    unlensed = {name: 0.99 * spectrum for name, spectrum in lensed.items()}
    varied = {name: rng.uniform(0.9, 1.1, count) for name in joint.parameters[::2]}
    for given in (varied, {name: rng.uniform(0.9, 1.1, count) for name in joint.parameters}):
        together = joint.gaussian.predict(lensed, joint.defaults | given, unlensed)
        for index in range(count):
            own = [
                {n: x[..., index] for n, x in each.items()} for each in (lensed, given, unlensed)
            ]
            alone = joint.gaussian.predict(own[0], joint.defaults | own[1], own[2])
            np.testing.assert_allclose(together[:, index], alone, rtol=1e-10)
            for chi2 in (
                joint.gaussian.chi_squared,
                lambda model: joint.gaussian.block_chi_squared(model, "pp"),
            ):
                assert chi2(together)[index] == pytest.approx(chi2(alone))


def test_tau_nl_takes_a_tilt_for_each_amplitude():
    likelihood = cmblenslike.JointLikelihood(cmblenslike.load("schmittfull2013")).tau_nl
    amplitudes, tilts = np.array([100.0, 2000.0]), np.array([0.5, -1.0])
    alone = list(map(likelihood.chi_squared, amplitudes, tilts))
    assert likelihood.chi_squared_on(amplitudes, tilts) == pytest.approx(alone)
