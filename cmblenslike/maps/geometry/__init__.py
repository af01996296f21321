"""The pixels of a user's maps. All that depends on their layout is behind `Geometry`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cmblenslike.maps.grids import Grid, Harmonics, Maps
from cmblenslike.theory.spectra import Array

Pixels: TypeAlias = NDArray[np.int64]
"""Indices into a map."""
Region: TypeAlias = NDArray[np.bool_]
"""One map that is true in part of the sky."""
_CHUNK = 2**20


def in_chunks(chosen: Region) -> Iterator[Pixels]:
    """Yield the pixels of a region, few enough at a time that their directions fit in memory."""
    for start in range(0, len(chosen), _CHUNK):
        if len(pixels := np.flatnonzero(chosen[start : start + _CHUNK])):
            yield start + pixels


class Geometry(ABC):
    """Whole rings of pixels, from north to south and each from west to east.

    A map has the shape (fields, npix) in that order, with Q and U in HEALPix's convention. The
    rings need not cover the sphere, and what lies outside them counts as zero.
    """

    @property
    @abstractmethod
    def grid(self) -> Grid:
        """The rings, and the transforms on them."""

    @property
    def npix(self) -> int:
        """The length of a map."""
        return self.grid.npix

    @property
    @abstractmethod
    def band_limit(self) -> int:
        """The last multipole that the pixels resolve."""

    @property
    def highest_lmax(self) -> int:
        """The last multipole to analyse. Beyond it, sums over pixels alias power."""
        return 2 * (self.band_limit + 1) // 3

    @property
    @abstractmethod
    def whole_sky(self) -> "Geometry":
        """Equal pixels over all the sphere, on which a pattern's mean or quantile is taken."""

    @abstractmethod
    def areas(self, pixels: slice = slice(None)) -> Maps | float:
        """Return the area of each of some pixels in steradians, or the one that they all have."""

    @abstractmethod
    def mean(self, maps: NDArray[Any]) -> Any:
        """Return the integral over the sphere, divided by 4 pi, of one map or of each row."""

    @abstractmethod
    def directions(self, pixels: Pixels) -> Array:
        """Return the unit vector to each pixel's centre, as (pixel, 3)."""

    @abstractmethod
    def discs(self, centres: Array, radius: float) -> Region:
        """Mark the pixels that hold one of ``centres``, or whose own is within ``radius`` of one.

        ``centres`` has a row of colatitude and longitude for each disc. All are in radians.
        """

    @abstractmethod
    def rim(self, kept: Region) -> Array:
        """Return the `directions` of the places that are not ``kept`` but touch one that is."""

    @abstractmethod
    def footprint(self) -> Region:
        """Mark the pixels that a file can have. The rest only fill up the rings."""

    @abstractmethod
    def shares_pixels(self, other: "Geometry") -> bool:
        """Return whether the pixels of ``other`` are ours, wherever both have any."""

    @abstractmethod
    def pixel_window(
        self, lmax: int, *, mask: Maps | None = None, folder: Path | None = None
    ) -> Array:
        """Return what averaging over pixels does to the harmonics of T, E and B, as (3, lmax + 1).

        It is the mean over the sky that ``mask`` keeps. ``folder`` holds HEALPix's tables.
        """

    @abstractmethod
    def cut_stripes(self, maps: Maps, *, lx: float, ly: float, threads: int) -> None:
        """Remove, in place, modes of a wavenumber below ``lx`` along rings or ``ly`` across."""

    def harmonics(self, maps: Maps, mask: Maps | None, *, lmax: int, threads: int) -> Harmonics:
        """Return the harmonics of masked maps: plain sums over pixels, each times its area.

        Parameters
        ----------
        maps
            The rows T, or T, Q and U.
        mask
            The weight of each pixel, or None to take them all.
        lmax
            The last multipole wanted.
        threads
            How many to use.

        Returns
        -------
        Harmonics
            The rows T, or T, E and B.
        """
        if maps.shape[-1] != self.npix:
            raise ValueError(f"the maps have {maps.shape[-1]} pixels, but {self} has {self.npix}")
        return self.grid.analyze_stokes(maps, lmax=lmax, weights=mask, threads=threads)
