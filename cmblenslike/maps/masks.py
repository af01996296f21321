"""Masks: one HEALPix map in RING order, 1 where the sky is kept and 0 where it is not.

For holes with a narrower taper than the galaxy's, apodize the two masks and multiply them.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from ducc0.healpix import Healpix_Base, vec2ang
from numpy.typing import NDArray
from scipy.spatial import KDTree

from cmblenslike.base.errors import InputError
from cmblenslike.maps.frames import Frame, from_galactic
from cmblenslike.maps.grids import Grid, nside_of
from cmblenslike.theory.spectra import ARCMIN, Array

Mask: TypeAlias = NDArray[np.floating[Any]]
_Pixels: TypeAlias = NDArray[np.int64]
_CHUNK = 2**20


def galactic_cut(nside: int, *, sky_fraction: float, frame: Frame = "galactic") -> Mask:
    """Cut the galactic plane: widest at the centre, and half as wide opposite it.

    Parameters
    ----------
    nside
        The resolution.
    sky_fraction
        How much is kept: the pixels with the largest |sin b| / (3 + cos b cos l).
    frame
        The coordinates of the map.
    """
    if not 0 < sky_fraction <= 1:
        raise InputError(f"the sky fraction must be above 0 and at most 1, not {sky_fraction}")
    grid = Grid.healpix(nside)
    height = np.abs(grid.cosine_from(*from_galactic((0, 90), frame))[0])
    height /= 3 + grid.cosine_from(*from_galactic((0, 0), frame))[0]
    threshold = np.quantile(height, 1 - sky_fraction, method="lower")
    return np.asarray(height >= threshold, dtype=np.float32)


def source_holes(nside: int, *, count: int, radius_arcmin: float, rng: np.random.Generator) -> Mask:
    """Cut discs at random places. Each has at least one pixel.

    Parameters
    ----------
    nside
        The resolution, on which the places do not depend.
    count
        How many discs there are on the whole sky. They may overlap.
    radius_arcmin
        The radius of each.
    rng
        The source of random numbers.
    """
    if count < 0 or not 0 < radius_arcmin < np.inf:
        raise InputError(
            f"source holes need a count of 0 or more and a positive radius, "
            f"not {count} and {radius_arcmin}"
        )
    base, centres = Healpix_Base(nside, "RING"), vec2ang(rng.standard_normal((count, 3)))
    cut = _within(base, centres, radius_arcmin * ARCMIN)
    cut[base.ang2pix(centres)] = True
    return np.asarray(~cut, dtype=np.float32)


def apodize(mask: Mask, *, width_arcmin: float) -> Mask:
    """Taper a mask. Where the nearest zero is at a distance d < width, it is multiplied by

        (1 - cos(pi d / width)) / 2.

    The nearest zero lies on the rim of the cut, so only the rim goes into a k-d tree, and only the
    pixels near it are looked up.

    Parameters
    ----------
    mask
        One map, which is not changed.
    width_arcmin
        The width of the taper, from 0 to 10800.

    Returns
    -------
    Mask
        Of the same shape, in single precision.
    """
    if not 0 <= width_arcmin <= 10800:
        raise InputError(f"the apodization must be 0 to 10800 arcmin wide, not {width_arcmin}")
    tapered, width = mask.astype(np.float32).reshape(-1), width_arcmin * ARCMIN
    base, kept = Healpix_Base(nside_of(mask), "RING"), tapered > 0
    if width == 0 or kept.all() or not kept.any():
        return tapered.reshape(mask.shape)
    rim = _rim(base, kept)
    tree = KDTree(base.pix2vec(rim), leafsize=32)
    for pixels in _chunks(_around(base, rim, width) & kept):
        chord, _ = tree.query(base.pix2vec(pixels), distance_upper_bound=width)
        distance = 2 * np.arcsin(np.minimum(chord / 2, 1))
        tapered[pixels] *= np.sin(np.pi / 2 * np.minimum(distance / width, 1)) ** 2
    return tapered.reshape(mask.shape)


def _chunks(chosen: NDArray[np.bool_]) -> Iterator[_Pixels]:
    for start in range(0, len(chosen), _CHUNK):
        if len(pixels := np.flatnonzero(chosen[start : start + _CHUNK])):
            yield start + pixels


def _rim(base: Healpix_Base, kept: NDArray[np.bool_]) -> _Pixels:
    """Return the masked pixels that touch a kept one."""
    rim = []
    for pixels in _chunks(~kept):
        neighbours = base.neighbors(pixels)
        rim.append(pixels[(kept[neighbours] & (neighbours >= 0)).any(axis=1)])
    return np.concatenate(rim)


def _around(base: Healpix_Base, pixels: _Pixels, radius: float) -> NDArray[np.bool_]:
    """Mark everything within ``radius`` of ``pixels``, and a little more, with few discs."""
    coarse = Healpix_Base(int(np.clip(3 / radius, 1, base.nside())), "RING")
    centres = coarse.pix2ang(np.unique(coarse.vec2pix(base.pix2vec(pixels))))
    return _within(base, centres, radius + coarse.max_pixrad())


def _within(base: Healpix_Base, centres: Array, radius: float) -> NDArray[np.bool_]:
    inside = np.zeros(base.npix(), bool)
    for centre in centres:
        for start, stop in base.query_disc(centre, radius).tolist():
            inside[start:stop] = True
    return inside
