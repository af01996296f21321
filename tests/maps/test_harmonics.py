import healpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmblenslike.base.errors import InputError
from cmblenslike.maps import harmonics as hm


def white(rows, lmax, seed=0):
    return hm.unit_normal(rows, lmax, np.random.default_rng(seed))


@given(lmax=st.integers(0, 40), extra=st.integers(0, 9))
def test_truncate_and_extend_agree_with_healpy(lmax, extra):
    high = lmax + extra
    long = white(3, high)
    short = hm.truncate(long, lmax)
    np.testing.assert_array_equal(short, healpy.resize_alm(long, high, high, lmax, lmax))
    np.testing.assert_array_equal(
        hm.extend(short, high), healpy.resize_alm(short, lmax, lmax, high, high)
    )


def test_short_input_is_never_padded():
    with pytest.raises(ValueError, match="l = 11 is needed"):
        hm.truncate(white(1, 10), 11)
    with pytest.raises(ValueError, match="l = 10 is needed"):
        hm.multiply(white(1, 10), np.ones(10))


@pytest.mark.parametrize("rows", [1, 3])
def test_mix_and_multiply_act_at_each_multipole_in_single_precision(rows):
    harmonics = white(rows, 12)
    matrices = np.random.default_rng(1).normal(size=(15, 3, 3))
    ells = healpy.Alm.getlm(12)[0]
    mixed = hm.mix(matrices, harmonics)
    expected = np.einsum("nij,jn->in", matrices[ells, :rows, :rows], harmonics)
    np.testing.assert_allclose(mixed, expected, atol=1e-5)
    scaled = hm.multiply(harmonics, matrices[:, 0, :rows].T)
    np.testing.assert_allclose(scaled, harmonics * matrices[ells, 0, :rows].T, atol=1e-5)
    assert mixed.dtype == scaled.dtype == np.complex64


def test_spectra_agree_with_healpy():
    a, b = white(3, 30, 1), white(3, 30, 2)
    a64, b64 = a.astype(complex), b.astype(complex)
    expected = (healpy.alm2cl(a64, b64) + healpy.alm2cl(b64, a64)) / 2
    spectra = hm.cmb_spectra(a, b)
    for name, row in zip(("tt", "ee", "bb", "te"), expected, strict=False):
        np.testing.assert_allclose(spectra[name], row, atol=1e-12)
    assert list(hm.cmb_spectra(a[:1], b[:1])) == ["tt"]


def test_drawn_fields_have_their_spectra():
    lmax, skies = 6, 1500
    truth = {"tt": 4e3, "ee": 1.0, "pp": 1e-16, "te": -30.0, "tp": 3e-7, "ep": 2e-9}
    spectra = {name: np.r_[0, np.full(lmax, value)] for name, value in truth.items()}
    rng = np.random.default_rng(4)
    drawn = [
        dict(zip("pte", hm.draw(spectra, "pte", lmax, rng), strict=True)) for _ in range(skies)
    ]
    for (a, b), value in truth.items():
        mean = np.mean([hm.cross_spectrum(sky[a], sky[b]) for sky in drawn], axis=0)
        modes = skies * (2 * np.arange(1, lmax + 1) + 1)
        sigma = np.sqrt((truth[a + a] * truth[b + b] + value**2) / modes)
        assert mean[0] == 0
        assert np.abs((mean[1:] - value) / sigma).max() < 4


def test_skies_that_share_their_first_row_share_that_field(fiducial):
    first, second = white(3, 20, 1), white(3, 20, 2)
    second[0] = first[0]
    a, b = (hm.correlate(fiducial.unlensed, "pte", unit) for unit in (first, second))
    np.testing.assert_array_equal(a[0], b[0])
    assert not np.allclose(a[1], b[1])


def test_impossible_spectra_are_refused():
    spectra = {"tt": np.ones(5), "ee": np.ones(5), "te": np.array([0, 0, 0, 1.1, 0])}
    with pytest.raises(InputError, match="l = 3"):
        hm.draw(spectra, "te", 4, np.random.default_rng(0))
