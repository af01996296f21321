"""Cutting stripes, such as a telescope's pickup from the ground, out of masked maps."""

import numpy as np

from cmblenslike.maps.geometry import Geometry, Region
from cmblenslike.maps.grids import Maps


def without_stripes(
    geometry: Geometry, maps: Maps, kept: Region, *, lx: float, ly: float, threads: int
) -> Maps:
    """Return maps without their Fourier modes of |l_x| < ``lx`` or |l_y| < ``ly``.

    Parameters
    ----------
    geometry
        The pixels. Its `Geometry.cut_stripes` says how the wavenumbers are defined.
    maps
        The rows T, or T, Q and U, which are not changed.
    kept
        The pixels to use. The rest are set to zero first, so that nothing in them spreads.
    lx, ly
        The wavenumbers along and across the rings.
    threads
        How many to use.
    """
    cut = np.where(kept, maps, maps.dtype.type(0))
    if lx:
        # The mask's gaps would scatter a stripe out of the modes that are cut.
        starts, lengths = geometry.grid.ringstart.astype(int), geometry.grid.nphi.astype(int)
        counts = np.maximum(np.add.reduceat(kept, starts, dtype=int), 1)
        for field in cut:
            means = np.add.reduceat(field, starts, dtype=float) / counts
            np.subtract(field, means.astype(field.dtype).repeat(lengths), out=field, where=kept)
    geometry.cut_stripes(cut, lx=lx, ly=ly, threads=threads)
    return cut
