"""Delensing against CAMB and two peers. tests/test_delensed_skies.py holds it to skies."""

from dataclasses import replace

import numpy as np
import pytest
from camb import correlations
from hypothesis import given
from hypothesis import strategies as st

from cmblenslike.theory.cosmology import compute_fiducial
from cmblenslike.theory.delensing import Delensing, iterated, tracer_noise, with_lenses
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.lensed import lensed_spectra, windows_before_lensing
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import (
    CMB_SPECTRA,
    ell_factor,
    raw_per_scaled,
    spectrum_scale,
    white_noise,
)

CAMB_ORDER = ("tt", "ee", "bb", "te")


def flat_noise(level, lmax):
    """Return a noise that is constant in [L(L+1)]^2 N_L / 2pi."""
    return level * raw_per_scaled("pp", lmax)


@pytest.fixture(scope="module")
def unlensed(fiducial):
    return fiducial.up_to(4000).unlensed


@pytest.mark.parametrize("level", [3e-9, 5e-8])
def test_the_spectra_are_cambs_lensing_by_the_same_residual(unlensed, level):
    delensing = Delensing.optimal(unlensed["pp"], [flat_noise(level, 4000)])
    scaled = np.array([unlensed[name] * ell_factor(name, 4000) for name in CAMB_ORDER]).T
    residual = delensing.residual(unlensed["pp"]) * ell_factor("pp", 4000)
    columns = correlations.lensed_cls(scaled, residual, theta_max=0.2)
    expected = dict(zip(CAMB_ORDER, columns.T * raw_per_scaled("tt", 4000), strict=True))
    for name, found in delensing.spectra(unlensed).items():
        errors = (found - expected[name])[30:3001] / spectrum_scale(name, expected)[30:3001]
        assert np.abs(errors).max() < (5e-3 if name == "bb" else 2e-4), name


def test_small_angles_give_what_all_angles_do(unlensed):
    exact, quick = (lensed_spectra(unlensed, 3000, quick=quick) for quick in (False, True))
    for name in CMB_SPECTRA:
        errors = (quick[name] - exact[name])[2:] / spectrum_scale(name, exact)[2:]
        assert np.abs(errors).max() < (1e-2 if name == "bb" else 2e-4), name


def test_lenses_past_the_end_are_continued(fiducial):
    short = fiducial.up_to(4000)
    found = with_lenses(short, short.unlensed["pp"]).lensed["bb"][3000]
    cut = lensed_spectra(short.unlensed, 3000, quick=True)["bb"][3000]
    assert cut / fiducial.lensed["bb"][3000] < 0.95
    assert found / fiducial.lensed["bb"][3000] == pytest.approx(1, abs=0.015)


@pytest.mark.parametrize("name", CMB_SPECTRA)
def test_windows_before_lensing_are_the_transpose(unlensed, name):
    sky = unlensed | {"bb": 0.1 * unlensed["ee"]}
    windows = np.random.default_rng(0).normal(size=(3, 3001)) * ell_factor(name, 3000)
    found = sum(rows @ sky[n] for n, rows in windows_before_lensing(sky, windows, name).items())
    assert found == pytest.approx(windows @ lensed_spectra(sky, 3000, quick=True)[name], rel=1e-9)


@given(st.floats(0.05, 0.99), st.floats(1e-9, 1e-6), st.floats(0.5, 1.5))
def test_the_wiener_filter_leaves_least_and_a_tracer_removes_its_share(unlensed, rho, level, wrong):
    potential = unlensed["pp"]
    tracer, own = tracer_noise(potential, rho), flat_noise(level, 1000)
    alone = Delensing.optimal(potential, [tracer]).residual(potential)
    np.testing.assert_allclose(alone, (1 - rho**2) * potential)
    both = Delensing.optimal(potential, [tracer, own])
    left = both.residual(potential)
    np.testing.assert_allclose(1 / left[2:1001], 1 / alone[2:1001] + 1 / own[2:])
    np.testing.assert_allclose(left[1001:], alone[1001:])
    other = replace(both, filter=wrong * both.filter)
    assert (other.residual(potential) >= left * (1 - 1e-12)).all()


def test_the_iterated_n0_and_b_modes_are_plancklens(fiducial, real_data):
    table = np.loadtxt(real_data / "ffp10" / "FFP10_wdipole_lenspotentialCls.dat")[1:3000]
    columns = dict(zip((*CAMB_ORDER, "pp"), np.pad(table[:, 1:6].T, [(0, 0), (2, 0)]), strict=True))
    unlensed = {name: column * raw_per_scaled(name, 3000) for name, column in columns.items()}
    sky = with_lenses(replace(fiducial.up_to(3000), unlensed=unlensed), unlensed["pp"])
    noise = white_noise(temperature=1, polarization=1.414, fwhm_arcmin=1.4, lmax=2000)

    def estimator(sky):
        options = {"ell_range": (30, 2000), "fields": "polarization"}
        return QuadraticEstimator.from_spectra(LENSING, sky.lensed, noise, **options)

    found = iterated(estimator, sky, lmax=3000)
    ells, first, last, ee, bb = np.loadtxt(real_data.parent / "reference/iterative_lensing.txt").T
    ells = ells.astype(int)
    assert n0_bias(estimator(sky), 2000)[ells] == pytest.approx(first, rel=0.02, abs=0)
    assert found.noise[ells] == pytest.approx(last, rel=0.02, abs=0)
    assert found.spectra(unlensed)["bb"][ells] == pytest.approx(bb, rel=0.03, abs=0)
    assert found.spectra(unlensed)["ee"][ells] == pytest.approx(ee, rel=1e-3, abs=0)


def test_the_delensed_over_the_lensed_spectra_are_class_delenss(real_data):
    ells, n0, *ratios = np.loadtxt(real_data.parent / "reference/delensed_spectra.txt").T
    cosmology = {"H0": 67.5, "ombh2": 0.0222, "omch2": 0.1197, "mnu": 0, "tau": 0.06}
    cosmology |= {"As": 2.196e-9, "ns": 0.9655, "halofit_version": "takahashi"}
    sky, ell = compute_fiducial(cosmology, 4000), np.arange(2001.0)
    noise = np.interp(ell, ells, n0 * ells**4) / np.maximum(ell, 1) ** 4
    found = Delensing.optimal(sky.unlensed["pp"], [noise]).sky(sky).lensed
    # That run ends at l = 2000, which spoils its last multipoles, and its BB much sooner.
    limits = {"tt": (1800, 0.002), "ee": (1800, 0.004), "bb": (600, 0.1)}
    for (name, (end, tolerance)), expected in zip(limits.items(), ratios, strict=True):
        ours = (found[name][2:] / sky.lensed[name][2:])[ells.astype(int) - 2]
        assert ours[ells <= end] == pytest.approx(expected[ells <= end], rel=tolerance)
