import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from cmblenslike.errors import InputError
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
