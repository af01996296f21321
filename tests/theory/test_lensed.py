import direct_sums
import numpy as np
import pytest
from camb import correlations

from cmblenslike.theory.lensed import gradient_spectra, lensed_spectra, lensed_spectra_derivative
from cmblenslike.theory.spectra import ell_factor, from_matrices, raw_per_scaled, to_matrices

CAMB_ORDER = ("tt", "ee", "bb", "te")


@pytest.mark.parametrize("L", [1, 2, 25])
def test_first_order_is_equation_27(fiducial, L):
    unlensed = {name: cl[:1101] for name, cl in fiducial.unlensed.items()}
    ours = lensed_spectra_derivative(unlensed, np.eye(L + 1)[[L]], 100, order="first")
    ell = np.arange(131)
    even = (ell[:, None] + ell + L) % 2 == 0
    scalar, spin = (direct_sums.coupling(L, 130, s) for s in (0, 2))
    cases = {
        "tt": (scalar**2, "tt", 0),
        "te": (scalar * spin, "te", 2),
        "ee": (spin**2 * even, "ee", 4),
        "bb": (spin**2 * ~even, "ee", None),
    }
    for name, (kernel, source, spin_term) in cases.items():
        expected = kernel @ unlensed[source][:131] / (2 * ell + 1)
        if spin_term is not None:
            loss = L * (L + 1) * (2 * L + 1) / (8 * np.pi) * (ell * (ell + 1) - spin_term)
            expected -= loss * unlensed[name][:131]
        scale = np.abs(expected[2:101]).max()
        np.testing.assert_allclose(ours[name][0, 2:], expected[2:101], atol=1e-6 * scale + 1e-12)


def test_all_orders_match_finite_differences_of_camb(fiducial):
    lmax = 3000
    unlensed = {name: cl[: lmax + 1] for name, cl in fiducial.unlensed.items()}
    scaled = np.array([unlensed[name] * ell_factor(name, lmax) for name in CAMB_ORDER]).T
    ell = np.arange(lmax + 1)
    changes = np.array([(ell >= 20) & (ell < 100), (ell >= 300) & (ell < 900)]) * unlensed["pp"]
    ours = lensed_spectra_derivative(unlensed, changes, 2000)
    first = lensed_spectra_derivative(unlensed, changes, 2000, order="first")
    for index, change in enumerate(changes):
        up, down = (
            correlations.lensed_cls(
                scaled, (unlensed["pp"] + step * change) * ell_factor("pp", lmax), theta_max=0.2
            )
            for step in (0.01, -0.01)
        )
        for name, column in zip(CAMB_ORDER, (up - down).T / 0.02, strict=True):
            expected, factor = column[200:2001], raw_per_scaled(name, 2000)[200:]
            error = np.abs(ours[name][index, 200:] / factor - expected).max()
            assert error < 2e-3 * np.abs(expected).max()
            assert np.abs(first[name][index, 200:] / factor - expected).max() > 10 * error


def test_lensed_spectra_are_cambs(fiducial):
    for name, found in lensed_spectra(fiducial.unlensed, 2000).items():
        # CAMB lenses only small angles, which makes its own BB ring by 1e-3 below l = 100.
        ells = slice(100 if name == "bb" else 30, 2001)
        scale = np.sqrt(fiducial.lensed[name[0] * 2] * fiducial.lensed[name[1] * 2])[ells]
        assert np.abs((found[ells] - fiducial.lensed[name][ells]) / scale).max() < 1e-3, name


def test_gradient_spectra_are_near_cambs_flat_ones_and_unlensed_without_lenses(fiducial):
    unlensed = fiducial.up_to(3000).unlensed
    found = from_matrices(gradient_spectra(unlensed, 1500))
    for name in ("tt", "ee"):
        expected, lensed = (group[name][100:1501] for group in (fiducial.gradient, fiducial.lensed))
        assert (
            np.abs(found[name][100:] / expected - 1).max()
            < 0.25 * np.abs(lensed / expected - 1).max()
        )
    without = gradient_spectra({**fiducial.up_to(300).unlensed, "pp": np.zeros(301)}, 200)
    np.testing.assert_allclose(without[3:], to_matrices(unlensed, 200)[3:], atol=1e-9, rtol=1e-7)


def test_short_unlensed_spectra_are_refused(fiducial):
    short = {name: cl[:2509] for name, cl in fiducial.unlensed.items()}
    with pytest.raises(ValueError, match="unlensed tt ends at l = 2508; l = 3300"):
        lensed_spectra_derivative(short, np.ones((1, 10)), 2300)
