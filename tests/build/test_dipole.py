"""The modulation's dipole, on simulated skies with a known one."""

from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
import real_sky
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cmblenslike import load
from cmblenslike.build.reduce.dipole import covariance_about_mean, dipole_of
from cmblenslike.build.reduce.field import reconstructed_fields
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.sims.simulated import Truth
from cmblenslike.maps.dipole import dipole_components, dipole_harmonics
from cmblenslike.maps.frames import unit_vector
from cmblenslike.summary import summary_text

TAU_NL = {"estimator": "temperature", "cmb_range": [2, 48], "range": [1, 6], "modulated": 12}
TO_EQUATORIAL = hp.Rotator(coord=["G", "C"])


def run(store, **changes):
    settings = {
        "nside": 32,
        "lmax": 48,
        "splits": [{"beam": 60, "noise": {"temperature": 100}}],
        "tau_nl": TAU_NL,
        "simulations": {"count": 12, "input_lmax": 95},
    }
    return build(BuildSettings.from_dict(settings | changes), store, progress=False)


@pytest.fixture(scope="module")
def lopsided(tmp_path_factory):
    """Equatorial maps of two thirds of the sky, so that a monopole looks like a dipole."""
    folder = tmp_path_factory.mktemp("lopsided")
    hp.write_map(folder / "mask.fits", 1.0 * (hp.pix2vec(32, np.arange(12288))[0] > -0.35))
    mask = {"map": folder / "mask.fits", "apodization": 900}
    return run(folder, mask=mask, coordinates="equatorial")


def change_of_dipole(own, monopole, vector, skies=8):
    """Return what a factor 1 + monopole + vector . n adds, on average, to fresh skies' dipole."""
    field = hp.map2alm(monopole + TO_EQUATORIAL(vector) @ hp.pix2vec(8, np.arange(768)), lmax=1)
    store, task, reconstruction = own.worker.store, own.worker.data, own.reconstruction
    record = store.read(task)
    estimate = record["estimate"].copy()
    for index in range(skies):
        sky = reconstruction.sims.held_out(index, Truth())
        both = map(reconstruction.filtered, (sky.observation, sky.modulation(field[None])))
        estimate += 2 * reconstruction.paired(*map(reconstruction.legs, both))[0] / skies
    before = dipole_of(own).vector
    store.write(task, record | {"estimate": estimate})
    after = dipole_of(own).vector
    store.write(task, record)
    return after - before


@pytest.mark.parametrize(
    ("monopole", "vector"), [(0, [0.06, -0.08, 0]), (0, [0, 0.06, 0.08]), (0.1, [0, 0, 0])]
)
def test_a_dipole_is_recovered_in_galactic_axes_and_a_monopole_gives_none(
    lopsided, monopole, vector
):
    found = change_of_dipole(lopsided.reduction.named["tau_nl"], monopole, np.array(vector, float))
    # The mean response of 8 skies scatters by sqrt(8) times less than one sky's dipole does.
    errors = 0.1 * np.sqrt(np.diag(lopsided.dataset.dipoles["tau_nl"].covariance)) * 2 / np.sqrt(8)
    assert errors.max() < 0.005
    assert np.all(np.abs(found - vector) < 4 * errors)


def test_p_values_are_uniform_with_few_simulations(lopsided):
    rng, template = np.random.default_rng(0), lopsided.dataset.dipoles["tau_nl"]
    probabilities = []
    for data, *samples in 5 + rng.normal(size=(3000, 9, 3)) @ rng.normal(size=(3, 3)):
        covariance, freedom = covariance_about_mean(np.array(samples))
        found = {"vector": data - np.mean(samples, axis=0), "covariance": covariance}
        probabilities.append(replace(template, **found, freedom=freedom).probability)
    assert stats.kstest(probabilities, "uniform").pvalue > 0.01


def test_the_range_of_a_p_value_is_its_scatter_over_sets_of_simulations(lopsided):
    rng, template = np.random.default_rng(0), lopsided.dataset.dipoles["tau_nl"]
    dipoles = []
    for samples in rng.normal(size=(1000, 100, 3)):
        covariance, freedom = covariance_about_mean(samples)
        found = {"vector": [2, 2, 1.5] - samples.mean(axis=0), "covariance": covariance}
        dipoles.append(replace(template, **found, freedom=freedom))
    scatter = np.percentile([dipole.probability for dipole in dipoles], [16, 84])
    quoted = np.median([dipole.probability_range for dipole in dipoles], axis=0)
    assert quoted == pytest.approx(scatter, rel=0.12) and scatter[1] > 2.5 * scatter[0]


def test_the_debiased_amplitude_has_the_true_square_on_average(lopsided):
    template = replace(lopsided.dataset.dipoles["tau_nl"], covariance=np.eye(3))
    vectors = np.random.default_rng(0).normal([0, 4, 0], size=(2000, 3))
    squares = [replace(template, vector=vector).debiased_amplitude ** 2 for vector in vectors]
    assert np.mean(squares) == pytest.approx(16, abs=3 * stats.sem(squares))  # The length's is 19.


def test_a_whole_sky_gives_the_same_with_and_without_kept_harmonics(tmp_path):
    quick = {"tau_nl": TAU_NL | {"modulated": 2}, "simulations": {"count": 40, "input_lmax": 95}}
    results = [run(tmp_path, **quick, **more) for more in ({}, {"mask": {"apodization": 0}})]
    even, masked = (result.dataset.dipoles["tau_nl"] for result in results)
    # They share their skies but not their noise, and one subtracts the mean of 40 skies.
    assert even.chance_amplitude == pytest.approx(masked.chance_amplitude, rel=0.1)
    assert np.linalg.norm(even.vector - masked.vector) < 3 * even.chance_amplitude / np.sqrt(40)
    again, kept = (reconstructed_fields(r)["tau_nl"].simulation(3).estimate for r in results)
    assert np.linalg.norm(again - kept) < 0.35 * np.linalg.norm(kept)


def test_info_gives_the_stored_dipole_beside_the_motion(lopsided, tmp_path):
    lopsided.dataset.save(tmp_path / "a.npz")
    text, dipole = summary_text(load(tmp_path / "a.npz")), lopsided.dataset.dipoles["tau_nl"]
    (longitude,), (latitude,) = hp.vec2ang(dipole.vector, lonlat=True)
    apart = np.degrees(hp.rotator.angdist((longitude, latitude), (264.02, 48.25), lonlat=True))[0]
    assert f"amplitude: {dipole.debiased_amplitude:.3g} +- " in text
    assert f"a length of {np.linalg.norm(dipole.vector):.3g} " in text
    assert f"direction: (l, b) = ({longitude:.0f}, {latitude:.0f})" in text
    assert f"p = {dipole.probability:.2g}" in text
    assert f"{apart:.0f} degrees away at (l, b) = (264, 48)" in text
    assert "The simulations lack it" in text


@given(st.lists(st.floats(-1, 1), min_size=4, max_size=4))
def test_components_are_those_of_healpys_map(components):
    harmonics = dipole_harmonics(np.array(components))
    expected = components[0] + np.array(components[1:]) @ hp.pix2vec(2, np.arange(48))
    np.testing.assert_allclose(hp.alm2map(harmonics[0], 2), expected, atol=1e-12)
    np.testing.assert_allclose(dipole_components(harmonics), components, atol=1e-12)


def test_smica_has_its_known_dipole_and_plancks_spectrum(real_data, tmp_path):
    dataset = real_sky.run(real_data, "smica", tmp_path, simulations=8, modulated=2).dataset
    dense = 0.085 * unit_vector(216, -21)  # From validation/dense_dipole.py.
    # That estimator differs by 0.017 a component, and 8 skies leave 0.011 in the mean field.
    apart = dataset.dipoles["tau_nl"].vector - dense
    assert np.sum(apart**2) / (0.017**2 + 0.011**2) < stats.chi2.isf(0.02, 3)
    assert real_sky.planck_chi_squared(real_data, dataset) < stats.chi2.isf(0.05, dataset.size)
