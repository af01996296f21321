import numpy as np
import pytest

import cmblenslike
from cmblenslike import InputError, JointLikelihood
from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.analysis.lensing_fits import GaussianField, GaussianPower
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings

BUILT = cmblenslike.load("planck_like")


def test_eq_65_is_the_chains_likelihood_and_peaks_at_eq_54():
    likelihood, estimator = GaussianPower(BUILT), lensing_estimator(BUILT)
    chains = JointLikelihood(BUILT, use=["pp"], cmb_marginalized=False)
    expected = chains.chi_squared(BUILT.fiducial.lensed, A_phiphi=0.9, n_phiphi=0.1)
    assert likelihood.chi_squared(0.9, 0.1) == pytest.approx(expected)
    fit = likelihood.fit()
    assert [*fit.best, fit.covariance.item() ** 0.5] == pytest.approx(
        [estimator.value, estimator.error]
    )


def test_eq_64_on_single_multipoles_is_the_formula_as_printed():
    lensing = {"cmb_range": [10, 600], "bins": {"range": [2, 60], "width": 1, "fewest_modes": 1}}
    lensing["linear_corrections"] = False
    settings = {"noise": {"temperature": 1, "beam": 1}, "sky_fraction": 1, "lensing": lensing}
    dataset = forecast(ForecastSettings.from_dict(settings | {"derivative_order": "first"}))
    modes, signal = 2 * np.arange(2, 61) + 1, dataset.values
    noise = np.sqrt(np.diag(dataset.terms["gaussian"]["pp", "pp"]) * modes / 2) - signal
    power = (signal + noise) * np.random.default_rng(0).chisquare(modes) / modes
    likelihood = GaussianField(dataset.with_values(power - noise), sky_fraction=1)

    def printed(a):
        return modes @ (power / (a * signal + noise) + np.log(a * signal + noise))

    for a in (0.3, 2):
        difference = likelihood.chi_squared(a) - likelihood.chi_squared(1)
        assert difference == pytest.approx(printed(a) - printed(1), rel=1e-9)


def test_the_width_test_tells_a_right_covariance_from_a_narrow_one():
    likelihood, count = GaussianPower(BUILT), 400
    root = np.linalg.cholesky(likelihood.dataset.covariance())
    scatter = np.random.default_rng(1).standard_normal((count, len(root))) @ root.T
    for width in (1, 1.3):
        rows = likelihood.predict(1.1, 0.05) + width * scatter
        test = likelihood.width_test(rows, tilt=True)
        assert 1 + test.excess == pytest.approx(width**2, rel=4 / np.sqrt(count))
        errors = np.sqrt(np.diag(test.scatter) / count)
        assert np.all(np.abs(test.peaks.mean(axis=0) - [1.1, 0.05]) < 4 * errors)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="each row must hold 9 lensing"):
        GaussianPower(BUILT).width_test(np.zeros((5, 3)))
    with pytest.raises(InputError, match="sky_fraction must be"):
        GaussianField(BUILT, sky_fraction=67)
    with pytest.raises(InputError, match="needs a positive power"):
        GaussianField(BUILT, sky_fraction=0.67).fit(-np.ones(9))
