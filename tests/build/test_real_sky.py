"""A short form of the tutorial on Planck's real temperature map."""

import healpy as hp
import numpy as np
import pytest
import smica

from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.build.settings import BuildSettings
from cmblenslike.tau_nl import weighted_estimate


@pytest.fixture(scope="module")
def result(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("smica")
    values, at_rest = smica.tutorial_settings(real_data, folder)
    for whole in values, at_rest:
        BuildSettings.from_dict(whole, folder=folder)
    values |= {"cmb": {}, "maps": {}, "reconstructions": {}, "covariance": "analytic"}
    values["lensing"] |= {"linear_corrections": False, "monte_carlo_normalization": False}
    values["tau_nl"]["modulated"] = 2
    values["simulations"]["count"] = 8
    return smica.run(values, folder, "short")


def test_the_real_sky_is_lensed_and_has_no_curl_or_tau_nl(result):
    fit = lensing_estimator(result.dataset)
    assert fit.value == pytest.approx(1, abs=2.5 * fit.error) and fit.value > 3 * fit.error
    assert result.dataset.null_tests.probabilities.min() > 0.01
    estimate, error = weighted_estimate(result.dataset.tau_nl)
    assert abs(estimate) < 3 * error < 4000


def test_the_estimate_is_healpys_divergence_of_the_map_times_its_gradient(result):
    own = result.reduction.named["lensing"]
    reconstruction, worker = own.reconstruction, own.worker
    ((filtered,),) = reconstruction.filtered(reconstruction.sims.data().observation)
    alm, ell = filtered[0].astype(complex), np.arange(1001.0)
    weights = reconstruction.sims.model.fiducial.gradient["tt"][:1001]
    slope = hp.almxfl(alm, weights * np.sqrt(ell * (ell + 1)))
    product = hp.alm2map(alm, 512) * np.array(hp.alm2map_spin([slope, 0 * slope], 512, 1, 1000))
    modes = hp.map2alm_spin(list(product), 1, reconstruction.lmax)
    expected = np.array([hp.almxfl(row, np.sqrt(ell * (ell + 1))) for row in modes])
    (found,) = worker.store.read(worker.data)["estimate"]
    errors = np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
    assert errors.max() < 2e-3
