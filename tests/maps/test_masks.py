import healpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmblenslike.base.errors import InputError
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.masks import apodize, galactic_cut, source_holes


def holes(nside, count, radius, seed=0):
    return source_holes(
        Healpix(nside), count=count, radius_arcmin=radius, rng=np.random.default_rng(seed)
    )


@given(fraction=st.floats(0.05, 1))
def test_the_galactic_cut_keeps_its_sky_fraction(fraction):
    assert galactic_cut(Healpix(32), sky_fraction=fraction).mean() == pytest.approx(
        fraction, abs=1e-3
    )


def test_the_galactic_cut_is_widest_at_the_centre():
    mask = galactic_cut(Healpix(32), sky_fraction=0.7)
    places = healpy.ang2pix(32, [0, 180, 180, 0], [20, 20, 0, -80], lonlat=True)
    assert mask[places].tolist() == [0, 1, 0, 1]


def test_holes_have_their_area_and_follow_the_seed():
    mask = holes(256, 100, 60)
    assert 1 - mask.mean() == pytest.approx(100 * np.sin(np.radians(0.5)) ** 2, rel=0.02)
    np.testing.assert_array_equal(mask, holes(256, 100, 60))
    assert (mask != holes(256, 100, 60, seed=1)).any()


def test_holes_smaller_than_a_pixel_still_mask_one():
    assert (holes(32, 5, 1) == 0).sum() == 5


@pytest.mark.parametrize("nside", [16, 12])
def test_apodization_is_a_cosine_of_the_true_distance(nside):
    mask = galactic_cut(Healpix(nside), sky_fraction=0.8) * holes(nside, 10, 200)
    vectors = np.transpose(healpy.pix2vec(nside, np.arange(mask.size)))
    distance = np.arccos(np.minimum((vectors @ vectors[mask == 0].T).max(axis=1), 1))
    expected = (1 - np.cos(np.pi * np.minimum(distance / np.radians(15), 1))) / 2
    np.testing.assert_allclose(
        apodize(Healpix.of(mask), mask, width_arcmin=900), expected, atol=1e-6
    )


def test_nothing_to_apodize():
    mask = holes(8, 3, 500)
    np.testing.assert_array_equal(apodize(Healpix.of(mask), mask, width_arcmin=0), mask)
    np.testing.assert_array_equal(apodize(Healpix(8), np.ones(768), width_arcmin=600), 1)


def test_bad_settings_are_refused():
    with pytest.raises(InputError, match="sky fraction"):
        galactic_cut(Healpix(8), sky_fraction=67)
    with pytest.raises(InputError, match="radius"):
        holes(8, 3, -1)
    with pytest.raises(InputError, match="apodization"):
        apodize(Healpix(1), np.ones(12), width_arcmin=-1)


def test_no_holes():
    assert holes(4, 0, 10).all()
