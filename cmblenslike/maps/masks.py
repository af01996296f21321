"""Masks: one map, 1 where the sky is kept and 0 where it is not.

For holes with a narrower taper than the galaxy's, apodize the two masks and multiply them.
"""

from typing import Any, TypeAlias

import numpy as np
from ducc0.healpix import Healpix_Base, vec2ang
from numpy.typing import NDArray
from scipy.spatial import KDTree

from cmblenslike.base.errors import InputError
from cmblenslike.maps.frames import Frame, from_galactic
from cmblenslike.maps.geometry import Geometry, Region, in_chunks
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.theory.spectra import ARCMIN, Array

Mask: TypeAlias = NDArray[np.floating[Any]]


def galactic_cut(geometry: Geometry, *, sky_fraction: float, frame: Frame = "galactic") -> Mask:
    """Cut the galactic plane: widest at the centre, and half as wide opposite it.

    Parameters
    ----------
    geometry
        The pixels.
    sky_fraction
        How much of the whole sky is kept: the pixels with the largest |sin b| / (3 + cos b cos l).
    frame
        The coordinates of the map.
    """
    if not 0 < sky_fraction <= 1:
        raise InputError(f"the sky fraction must be above 0 and at most 1, not {sky_fraction}")

    def height_on(pixels: Geometry) -> Mask:
        height: Mask = np.abs(pixels.grid.cosine_from(*from_galactic((0, 90), frame))[0])
        height /= 3 + pixels.grid.cosine_from(*from_galactic((0, 0), frame))[0]
        return height

    height = height_on(geometry)
    everywhere = height if geometry.whole_sky == geometry else height_on(geometry.whole_sky)
    threshold = np.quantile(everywhere, 1 - sky_fraction, method="lower") if sky_fraction < 1 else 0
    return np.asarray(height >= threshold, dtype=np.float32)


def source_holes(
    geometry: Geometry, *, count: int, radius_arcmin: float, rng: np.random.Generator
) -> Mask:
    """Cut discs at random places. Each has at least one pixel.

    Parameters
    ----------
    geometry
        The pixels, on which the places do not depend.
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
    cut = geometry.discs(vec2ang(rng.standard_normal((count, 3))), radius_arcmin * ARCMIN)
    return np.asarray(~cut, dtype=np.float32)


def apodize(geometry: Geometry, mask: Mask, *, width_arcmin: float) -> Mask:
    """Taper a mask. Where the nearest zero is at a distance d < width, it is multiplied by

        (1 - cos(pi d / width)) / 2.

    The nearest zero lies on the rim of the cut, so only the rim goes into a k-d tree, and only the
    pixels near it are looked up.

    Parameters
    ----------
    geometry
        The pixels. What lies outside them counts as a zero of the mask.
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
    kept = tapered > 0
    if width == 0 or not len(rim := geometry.rim(kept)):
        return tapered.reshape(mask.shape)
    tree = KDTree(rim, leafsize=32)
    for pixels in in_chunks(_around(geometry, rim, width) & kept):
        chord, _ = tree.query(geometry.directions(pixels), distance_upper_bound=width)
        distance = 2 * np.arcsin(np.minimum(chord / 2, 1))
        tapered[pixels] *= np.sin(np.pi / 2 * np.minimum(distance / width, 1)) ** 2
    return tapered.reshape(mask.shape)


def regraded(mask: Mask, nside: int) -> Mask:
    """Return a HEALPix mask at another ``nside``. All that it cut stays cut.

    A larger pixel has the mean of its parts, but zero if any of them is zero: a source that lies in
    a small hole is in that pixel. Smaller pixels are interpolated, unless the mask has no taper.
    """
    if (own := Healpix.of(mask).nside) == nside:
        return mask
    import healpy  # Slow to import.

    if not all(healpy.isnsideok([own, nside], nest=True)):
        raise InputError(f"a mask goes from nside {own} to {nside} only if both are powers of two")
    result: Mask = healpy.ud_grade(mask, nside).astype(np.float32)
    if nside < own:
        result[healpy.ud_grade((mask == 0).astype(np.float32), nside) > 0] = 0
    elif ((mask > 0) & (mask < 1)).any():
        for pixels in in_chunks(result > 0):
            result[pixels] = healpy.get_interp_val(mask, *healpy.pix2ang(nside, pixels))
    return result


def _around(geometry: Geometry, directions: Array, radius: float) -> Region:
    """Mark everything within ``radius`` of ``directions``, and a little more, with few discs."""
    coarse = Healpix_Base(max(int(min(3 / radius, geometry.band_limit / 3)), 1), "RING")
    centres = coarse.pix2ang(np.unique(coarse.vec2pix(directions)))
    return geometry.discs(centres, radius + coarse.max_pixrad())
