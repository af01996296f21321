"""Where a view of the sky puts each direction."""

import healpy as hp
import numpy as np
import pytest

from cmblenslike.maps.dipole import dipole_harmonics
from cmblenslike.plots.sky import PatchView, SkyView


def view_of(kept):
    return SkyView.around(hp.map2alm(1.0 * kept, lmax=64, iter=0)[None])


@pytest.mark.parametrize("centre", [(0, -56), (180, 10), (40, -90)])
def test_a_round_patch_is_round_and_fills_its_picture(centre):
    axis = hp.ang2vec(*centre, lonlat=True)
    view = view_of(axis @ hp.pix2vec(32, np.arange(12288)) > np.cos(np.radians(25)))
    left, right, bottom, top = view.extent
    assert isinstance(view, PatchView) and right - left == pytest.approx(top - bottom, rel=0.05)
    (cosine,) = view.image(dipole_harmonics(np.array([0, *axis])))
    assert 0.45 < np.mean(cosine > np.cos(np.radians(25))) < np.pi / 4


def test_longitude_rises_to_the_left_and_north_is_up():
    view = PatchView(extent=(-0.5, 0.5, -0.5, 0.5), centre=(0, -30))
    (east,), (north,) = (view.image(dipole_harmonics(row)) for row in np.eye(4)[2:])
    assert east[:, 0].mean() > 0.3 and north[-1].mean() > north[0].mean()
    assert view.project(10, -30)[0] < 0 < view.project(0, -20)[1]


def test_a_galactic_cut_is_no_patch():
    assert type(view_of(np.abs(hp.pix2vec(32, np.arange(12288))[2]) > 0.5)) is SkyView
