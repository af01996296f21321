"""The bundled data set that was built from simulations of Planck's depth."""

import numpy as np
import pytest
from scipy import stats

import cmblenslike
from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.build.settings import BuildSettings
from cmblenslike.dataset.bundled import SETTINGS
from cmblenslike.dataset.outdated import known_faults
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings
from cmblenslike.tau_nl import weighted_estimate


@pytest.fixture(scope="module")
def dataset():
    return cmblenslike.load("planck_like")


def test_it_was_built_from_its_settings(dataset):
    settings = BuildSettings.from_file(SETTINGS / "planck_like.yaml")
    stored, unused = (
        BuildSettings.from_dict(dataset.provenance["settings"]),
        {"filter": {"tolerance"}},
    )
    assert stored.model_dump(exclude=unused) == settings.model_dump(exclude=unused)
    assert list(dataset.parts) == ["tt", "te", "ee", "pp", "tau_nl"]
    assert dataset.simulated
    assert not list(known_faults(dataset))


def test_its_sky_is_a_fair_draw_of_the_fiducial_model(dataset):
    likelihood = cmblenslike.JointLikelihood(dataset)
    parts = likelihood.chi_squared_by_block(dataset.fiducial.lensed, tau_NL=0)
    for name, block in dataset.parts.items():
        assert 0.001 < stats.chi2.cdf(parts[name], len(block)) < 0.999, name


def test_its_errors_are_like_plancks(dataset):
    lensing = {key: dataset.provenance["settings"]["lensing"][key] for key in ("cmb_range", "bins")}
    noise = {"temperature": 35, "polarization": 55, "beam": 5}
    ideal = forecast(ForecastSettings(noise=noise, sky_fraction=0.67, lensing=lensing))
    # Mask and uneven noise cost a little, and 300 simulations fix an error to 4%.
    assert 0.88 < lensing_estimator(dataset).error / lensing_estimator(ideal).error < 1.2
    # Marzouk et al. find 250 to 320. A sample of 300 skewed estimates fixes it to 7%.
    assert 250 * 0.86 < weighted_estimate(dataset.tau_nl)[1] < 320
    assert np.all(dataset.tau_nl.noise > 0)
