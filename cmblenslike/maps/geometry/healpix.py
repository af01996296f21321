"""HEALPix's pixels, and their windows."""

from dataclasses import dataclass
from math import ceil, isqrt
from pathlib import Path
from typing import Any, Self

import numpy as np
from ducc0.healpix import Healpix_Base
from numpy.typing import NDArray
from scipy import fft

from cmblenslike.base.errors import InputError
from cmblenslike.maps.geometry import Geometry, Pixels, Region, in_chunks
from cmblenslike.maps.grids import Grid, Maps
from cmblenslike.theory.spectra import Array

_WINDOW_FOLDER = "pixel_window_functions"


@dataclass(frozen=True)
class Healpix(Geometry):
    """The whole sky in 12 nside^2 pixels of equal area, in RING order."""

    nside: int

    @classmethod
    def of(cls, maps: NDArray[Any]) -> Self:
        """Return the geometry that the length of the last axis implies."""
        nside = isqrt(maps.shape[-1] // 12)
        if 12 * nside**2 != maps.shape[-1]:
            raise ValueError(f"no HEALPix map has {maps.shape[-1]} pixels")
        return cls(nside)

    def __str__(self) -> str:
        return f"nside {self.nside}"

    @property
    def _base(self) -> Healpix_Base:
        return Healpix_Base(self.nside, "RING")

    @property
    def grid(self) -> Grid:
        return Grid.healpix(self.nside)

    @property
    def band_limit(self) -> int:
        return 3 * self.nside - 1

    @property
    def whole_sky(self) -> Geometry:
        return self

    def areas(self, pixels: slice = slice(None)) -> float:
        return np.pi / (3 * self.nside**2)

    def mean(self, maps: NDArray[Any]) -> Any:
        return np.mean(maps, axis=-1, dtype=float)

    def directions(self, pixels: Pixels) -> Array:
        return np.asarray(self._base.pix2vec(pixels))

    def discs(self, centres: Array, radius: float) -> Region:
        base, inside = self._base, np.zeros(self.npix, bool)
        for centre in centres:
            for start, stop in base.query_disc(centre, radius).tolist():
                inside[start:stop] = True
        inside[base.ang2pix(centres)] = True
        return inside

    def rim(self, kept: Region) -> Array:
        rim = [np.zeros((0, 3))]
        for pixels in in_chunks(~kept):
            neighbours = self._base.neighbors(pixels)
            rim.append(self.directions(pixels[(kept[neighbours] & (neighbours >= 0)).any(axis=1)]))
        return np.concatenate(rim)

    def footprint(self) -> Region:
        return np.ones(self.npix, bool)

    def shares_pixels(self, other: Geometry) -> bool:
        return other == self

    def pixel_window(
        self, lmax: int, *, mask: Maps | None = None, folder: Path | None = None
    ) -> Array:
        return pixel_window(self.nside, lmax, folder=folder)

    def cut_stripes(self, maps: Maps, *, lx: float, ly: float, threads: int) -> None:
        """Remove the orders |m| < ``lx`` from each ring. There are no columns for ``ly``."""
        if ly:
            raise InputError("stripes across the rings (ly) can be cut only on CAR")
        for ring in np.split(maps, self.grid.ringstart[1:].astype(int), axis=-1):
            modes = fft.rfft(ring)
            modes[:, : ceil(lx)] = 0
            ring[:] = fft.irfft(modes, ring.shape[-1])


def pixel_window(nside: int, lmax: int, *, folder: Path | None = None) -> Array:
    """Return HEALPix's pixel window.

    Parameters
    ----------
    nside
        A power of two.
    lmax
        The last multipole wanted, at most 4 nside.
    folder
        A copy of https://github.com/healpy/healpy-data, or its folder of pixel windows. Without it,
        healpy downloads the file once and keeps it: call this before work starts.

    Returns
    -------
    Array
        Shape (3, lmax + 1): what multiplies the harmonics of T, E and B.
    """
    import healpy  # Slow to import, and simulated skies have no pixel window.

    if not healpy.isnsideok(nside, nest=True):
        raise InputError(f"HEALPix has no pixel window for nside {nside}: not a power of two")
    if lmax > 4 * nside:
        raise InputError(f"the pixel window of nside {nside} ends at l = {4 * nside}, not {lmax}")
    if folder is not None and folder.name == _WINDOW_FOLDER:
        folder = folder.parent
    try:
        temperature, polarization = healpy.pixwin(nside, pol=True, lmax=lmax, datapath=folder)
    except (OSError, ValueError, TypeError) as error:
        if folder is not None:
            raise InputError(f"cannot read a pixel window from {folder}: {error}") from error
        raise InputError(
            f"cannot download the pixel window of nside {nside} ({error}). Run once on a machine "
            f"with a network, or give a folder that holds {_WINDOW_FOLDER}/"
            f"pixel_window_n{nside:04d}.fits from https://github.com/healpy/healpy-data"
        ) from error
    return np.array([temperature, polarization, polarization], dtype=float)
