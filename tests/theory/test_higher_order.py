"""Each term against the unbinned CMB covariance. tests/test_validation.py holds them to skies."""

from dataclasses import replace

import numpy as np
import pytest

from cmblenslike.theory.covariance import lensing_induced_terms
from cmblenslike.theory.higher_order import higher_order_terms
from cmblenslike.theory.lensed import lensed_spectra_derivative
from cmblenslike.theory.spectra import CMB_SPECTRA, raw_per_scaled

LMAX, LENS_LMAX = 60, 40
ELL = np.arange(LMAX + 1.0)


def smooth_rows(name, count, lmax=LMAX):
    waves = np.cos(np.outer(np.arange(count) + len(name), np.arange(lmax + 1)) / 60)
    return waves * (np.arange(lmax + 1) >= 2) / np.maximum(raw_per_scaled(name, lmax), 1e-30)


def assert_close(found, expected, tolerance):
    assert np.abs(expected).max() > 0
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.fixture(scope="module")
def case(fiducial):
    short = fiducial.up_to(1100)
    potential = short.unlensed["pp"][: LENS_LMAX + 1]
    short = replace(
        short, unlensed=short.unlensed | {"pp": potential}, lensed=short.lensed | {"pp": potential}
    )
    windows = {name: smooth_rows(name, 3) for name in CMB_SPECTRA}
    lensing = smooth_rows("pp", 2, LENS_LMAX)
    corrections = {name: 1e-9 * smooth_rows(name, 3)[1:] for name in CMB_SPECTRA}
    slopes = {name: 3e-9 * smooth_rows(name, 4)[2:] for name in CMB_SPECTRA}
    arguments = {"corrections": corrections | {"pp": 0.2 * lensing[::-1]}, "n0_slopes": slopes}
    d4 = {("tt", "pp"): np.ones((3, 2))}
    terms = higher_order_terms(short, windows, lensing, d4=d4, **arguments)
    unbinned = lensing_induced_terms(short, dict.fromkeys(CMB_SPECTRA, np.eye(LMAX + 1)))
    return short, windows, lensing, arguments, terms, unbinned


def between(term, first, second):
    both = term | {(b, a): matrix.T for (a, b), matrix in term.items()}
    return sum(
        first[a] @ m @ second[b].T for (a, b), m in both.items() if a in first and b in second
    )


def test_what_follows_the_lenses_is_the_chain_rule_at_each_multipole(case):
    fiducial, windows, lensing, arguments, terms, _ = case
    scatter = np.diag(fiducial.unlensed["pp"] * np.sqrt(2 / (2 * ELL[: LENS_LMAX + 1] + 1)))
    changes = lensed_spectra_derivative(fiducial.unlensed, scatter, LMAX) | {"pp": scatter}
    shift, by_n0 = (sum(m @ changes[n].T for n, m in rows.items()) for rows in arguments.values())
    for name, rows in windows.items():
        assert_close(terms["E8_response"][name, "pp"], rows @ changes[name].T @ shift.T, 0.03)
    direct = lensing @ scatter
    total = direct + shift + by_n0
    assert_close(terms["lens_variance"]["pp", "pp"], total @ total.T - direct @ direct.T, 0.03)


def test_d2_is_the_slope_of_n0_through_the_non_gaussian_cmb_covariance(case):
    _, windows, _, arguments, terms, unbinned = case
    for name, rows in windows.items():
        parts = [between(term, {name: rows}, arguments["n0_slopes"]) for term in unbinned.values()]
        assert_close(terms["D2"][name, "pp"], sum(parts), 0.01)


def test_the_rest_follow_the_coupling_of_e_and_b_and_the_share_of_n1(case):
    fiducial, windows, lensing, arguments, terms, unbinned = case
    corrections, slopes = arguments.values()
    coupling = unbinned["lens_coupling"]
    assert list(terms["D4_e_modes"]) == [("bb", "pp")]
    expected = between(coupling, {"bb": windows["bb"]}, corrections)
    assert_close(terms["D4_e_modes"]["bb", "pp"], expected, 1e-7)
    mixed = between(coupling, {"bb": slopes["bb"]}, corrections)
    own = between(coupling, slopes, slopes) + between(unbinned["e_mode_variance"], slopes, slopes)
    assert_close(terms["n0_coupling"]["pp", "pp"], own + mixed + mixed.T, 1e-7)
    signal = lensing @ fiducial.lensed["pp"]
    np.testing.assert_allclose(terms["D4_n1"]["tt", "pp"][0], 0.2 * signal[::-1] / signal)
