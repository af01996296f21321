import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from cmblenslike.base.errors import InputError
from cmblenslike.formats.windows import nominal_bins, read_windows, require_aligned
from cmblenslike.theory.binning import Bins


@given(
    st.lists(st.integers(15, 60), min_size=3, max_size=8),
    st.sampled_from([-2, -1, 1, 2]),
    st.booleans(),
)
def test_any_shift_is_caught_with_or_without_tails(widths, shift, coupled):
    bins = Bins.from_edges(np.cumsum([40, *widths]))
    windows = np.pad(bins.members, [(0, 0), (0, 40)])
    windows = gaussian_filter1d(windows, 2) if coupled else windows
    assert np.array_equal(nominal_bins(windows).ell_min, bins.ell_min)
    for stated in ({"bins": bins, "centres": None}, {"bins": None, "centres": bins.centres}):
        require_aligned("tt", windows, **stated)
        with pytest.raises(InputError, match=f"shifted by .{abs(shift)} "):
            require_aligned("tt", np.roll(windows, shift, axis=1), **stated)


def test_row_numbers_are_not_taken_for_multipoles(tmp_path):
    (tmp_path / "windows.csv").write_text(",first,second\n0,1,0\n1,0,1\n")
    with pytest.raises(InputError, match="row numbers"):
        read_windows(tmp_path / "windows.csv", None)


@pytest.mark.parametrize(("above", "below"), [(0, 1), (2, 3)])
def test_rows_of_zeros_around_the_multipoles_are_padding(tmp_path, above, below):
    rows = [[2, 1, 0], [3, 0, 0.5], [4, 0, 0.5]]
    np.savetxt(path := tmp_path / "windows.txt", np.pad(rows, [(above, below), (0, 0)]))
    assert read_windows(path, None).tolist() == [[0, 0, 1, 0, 0], [0, 0, 0, 0.5, 0.5]]
    with pytest.raises(InputError, match="leave out `first_ell`"):
        read_windows(path, 2)


@pytest.mark.parametrize(
    ("ells", "cause"),
    [([2, 3, 3, 4, 5], "l = 3 is followed by l = 3"), ([6, 5, 4, 3, 2], "6 is followed by l = 5")],
)
def test_disordered_multipoles_are_not_taken_for_weights(tmp_path, ells, cause):
    np.savetxt(path := tmp_path / "windows.txt", np.column_stack([ells, np.ones(5)]))
    with pytest.raises(InputError, match=cause):
        read_windows(path, None)
