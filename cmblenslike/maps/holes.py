"""Finding the small holes of a mask, such as those cut around sources."""

from dataclasses import dataclass

import numpy as np
from ducc0.healpix import vec2ang
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from cmblenslike.maps.geometry import Geometry, Pixels, Region
from cmblenslike.theory.spectra import ARCMIN, Array

_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Hole:
    """A patch of masked pixels with kept ones all around it."""

    pixels: Pixels
    centre: Array
    """A unit vector."""
    radius: float
    """The chord from the centre to the furthest of the pixels."""


class NearbyPixels:
    """The pixels of a region that lie within a chord ``reach`` of some unit vectors."""

    def __init__(self, geometry: Geometry, region: Region, centres: Array, reach: float) -> None:
        near = geometry.discs(vec2ang(centres), 2 * np.arcsin(min(reach / 2, 1)))
        self._pixels = np.flatnonzero(near & region)
        self._tree = KDTree(geometry.directions(self._pixels))

    def around(self, centre: Array, reach: float) -> tuple[Pixels, Array]:
        """Return those within ``reach`` of one of the vectors, and their directions."""
        found = np.array(self._tree.query_ball_point(centre, reach, return_sorted=True), int)
        return self._pixels[found], self._tree.data[found]


def find_holes(geometry: Geometry, kept: Region, *, radius_arcmin: float) -> list[Hole]:
    """Return the holes of a mask that reach no further than a radius from their centres.

    The mask's rim falls into separate loops, and a masked pixel belongs to the loop that is nearest
    to it. Holes that are under two pixels apart count as one.

    Parameters
    ----------
    geometry
        That of the mask.
    kept
        One map, which is false where the sky is masked.
    radius_arcmin
        The radius of the largest hole. A pixel is added to it, for the jagged edge of a disc.
    """
    spacing, rim = np.pi / geometry.band_limit, geometry.rim(kept)
    if not len(rim):
        return []
    tree, largest = KDTree(rim), radius_arcmin * ARCMIN + spacing
    links = tree.query_pairs(2 * spacing, output_type="ndarray")
    graph = coo_array((np.ones(len(links), bool), tuple(links.T)), shape=(len(rim), len(rim)))
    count, loops = connected_components(graph, directed=False)
    centres, radii = np.zeros((count, 3)), np.zeros(count)
    np.add.at(centres, loops, rim)
    # A loop that runs round the sky has no centre, and comes out too large.
    centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), _ROUNDING)
    np.maximum.at(radii, loops, np.linalg.norm(rim - centres[loops], axis=1))
    small = np.flatnonzero(radii <= largest)
    if not small.size:
        return []
    masked, holes = NearbyPixels(geometry, ~kept, centres[small], largest + 2 * spacing), []
    for loop in small:
        centre, radius = centres[loop], float(radii[loop])
        pixels, directions = masked.around(centre, radius + 2 * spacing)
        own = loops[tree.query(directions)[1]] == loop
        # The loop of an island in a large cut has its masked pixels on the outside.
        if (np.linalg.norm(directions[own] - centre, axis=1) <= radius + spacing / 2).all():
            holes.append(Hole(pixels[own], centre, radius))
    return holes
