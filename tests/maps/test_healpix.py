from urllib.error import URLError

import numpy as np
import pytest
from astropy.table import Table

from cmblenslike.base.errors import InputError
from cmblenslike.maps.geometry.healpix import pixel_window

DOWNLOAD = "astropy.utils.data.get_pkg_data_filename"
STORED = np.linspace([1, 0.9], [0.5, 0.4], 17).T


@pytest.fixture
def window_file(tmp_path):
    path = tmp_path / "pixel_window_functions" / "pixel_window_n0004.fits"
    path.parent.mkdir()
    Table(list(STORED), names=["TEMPERATURE", "POLARIZATION"]).write(path)
    return path


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def refuse(*args, **kwargs):
        raise URLError("no route to host")

    monkeypatch.setattr(DOWNLOAD, refuse)


@pytest.mark.parametrize("level", [0, 1])
def test_a_window_comes_from_either_folder(window_file, level):
    window = pixel_window(4, 16, folder=window_file.parents[level])
    np.testing.assert_array_equal(window, STORED[[0, 1, 1]])


def test_a_window_is_downloaded(window_file, monkeypatch):
    monkeypatch.setattr(DOWNLOAD, lambda *args, **kwargs: str(window_file))
    np.testing.assert_array_equal(pixel_window(4, 10), STORED[[0, 1, 1], :11])


def test_healpixs_own_window_is_near_that_of_a_square(real_data):
    window = pixel_window(256, 512, folder=real_data / "healpix_pixwin")
    variance = np.pi / (3 * 256**2) / 12
    np.testing.assert_allclose(window[:, 512], np.exp(-(512**2) * variance / 2), rtol=0.02)


def test_a_window_that_cannot_be_had_says_why(tmp_path):
    with pytest.raises(InputError, match=r"cannot download.*no route.*pixel_window_n0004"):
        pixel_window(4, 8)
    with pytest.raises(InputError, match=r"not found.*pixel_window_n0004"):
        pixel_window(4, 8, folder=tmp_path)
    with pytest.raises(InputError, match="ends at l = 16"):
        pixel_window(4, 17)
    with pytest.raises(InputError, match="power of two"):
        pixel_window(6, 8)
