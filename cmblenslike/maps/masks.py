"""Masks: one HEALPix map in RING order, 1 where the sky is kept and 0 where it is not.

For holes with a narrower taper than the galaxy's, apodize the two masks and multiply them.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cmblenslike.errors import InputError
from cmblenslike.maps.grids import Grid
from cmblenslike.maps.healpix import disc, distance_to_masked
from cmblenslike.theory.spectra import ARCMIN

Mask: TypeAlias = NDArray[np.floating[Any]]


def galactic_cut(nside: int, *, sky_fraction: float) -> Mask:
    """Cut a band along the equator, twice as wide at longitude 0 as at 180 degrees."""
    if not 0 < sky_fraction <= 1:
        raise InputError(f"the sky fraction must be above 0 and at most 1, not {sky_fraction}")
    grid = Grid.healpix(nside)
    height = np.abs(grid.cosine_from(0, 90)[0])
    height /= 3 + grid.cosine_from(0, 0)[0]
    threshold = np.quantile(height, 1 - sky_fraction, method="lower")
    return np.asarray(height >= threshold, dtype=np.float32)


def source_holes(nside: int, *, count: int, radius_arcmin: float, rng: np.random.Generator) -> Mask:
    """Cut discs at random places, which do not depend on ``nside``. Each has at least one pixel."""
    if count < 0 or not 0 < radius_arcmin < np.inf:
        raise InputError(
            f"source holes need a count of 0 or more and a positive radius, "
            f"not {count} and {radius_arcmin}"
        )
    mask = np.ones(12 * nside**2, np.float32)
    for centre in rng.standard_normal((count, 3)):
        mask[disc(nside, centre / np.linalg.norm(centre), radius_arcmin * ARCMIN)] = 0
    return mask


def apodize(mask: Mask, *, width_arcmin: float) -> Mask:
    """Multiply by (1 - cos(pi d / width)) / 2 where the nearest zero is at a distance d < width."""
    if not 0 <= width_arcmin <= 10800:
        raise InputError(f"the apodization must be 0 to 10800 arcmin wide, not {width_arcmin}")
    tapered, kept, width = mask.astype(np.float32), mask > 0, width_arcmin * ARCMIN
    if width > 0 and not kept.all():
        distance = distance_to_masked(kept, width)
        edge = kept & (distance < width)
        tapered[edge] *= np.sin(np.pi / 2 * distance[edge] / width) ** 2
    return tapered
