import numpy as np
import pytest
import sacc

from cmblenslike.base.errors import InputError
from cmblenslike.formats.sacc_file import SaccFile

TRACERS = {"s0": "temperature", "s2": "polarization"}
TT, EE = ("cl_00", "s0", "s0", 9), ("cl_ee", "s2", "s2", 4)


def values_in(tmp_path, points, tracers=TRACERS):
    """Write one simulated bandpower of each (data type, tracer, tracer, value), and read them."""
    data = sacc.Sacc()
    for name in TRACERS:
        data.add_tracer("Misc", name)
    for *kind, value in points:
        window = sacc.BandpowerWindow(np.arange(99, 102), np.full((3, 1), 1 / 3))
        data.add_ell_cl(*kind, np.array([100]), np.array([value]), window=window)
    data.add_covariance(np.eye(len(points)))
    data.save_fits(str(path := tmp_path / "theirs.fits"))
    settings = {"file": path, "convention": "D_l", "unit": "uK^2", "tracers": tracers}
    blocks = SaccFile.from_dict(settings).read().blocks
    return {name: block.values.item() for name, block in blocks.items()}


@pytest.mark.parametrize(
    "cross",
    [
        [("cl_0e", "s0", "s2", 2)],
        [("cl_0e", "s2", "s0", 2)],
        [("cl_e0", "s0", "s2", 2)],
        [("cl_e0", "s2", "s0", 2)],
        [("cl_0e", "s2", "s0", 2), ("cl_0e", "s0", "s2", 2)],
    ],
)
def test_te_is_read_once_with_its_tracers_in_either_order(tmp_path, cross):
    assert values_in(tmp_path, [TT, *cross, EE]) == {"tt": 9, "te": 2, "ee": 4}


def test_one_tracer_may_stand_for_temperature_and_polarization(tmp_path):
    points = [TT, ("cl_0e", "s0", "s0", 2), ("cl_ee", "s0", "s0", 4)]
    assert values_in(tmp_path, points, {"s0": "temperature"}) == {"tt": 9, "te": 2, "ee": 4}


def test_no_cmb_spectrum_is_dropped_in_silence(tmp_path):
    with pytest.raises(InputError, match="cl_00 of s0 x s0, which polarization cannot have"):
        values_in(tmp_path, [TT, EE], {"s0": "polarization", "s2": "temperature"})


def test_two_different_te_spectra_are_refused(tmp_path):
    with pytest.raises(InputError, match="holds te twice"):
        values_in(tmp_path, [("cl_0e", "s0", "s2", 2), ("cl_0e", "s2", "s0", 3)])
