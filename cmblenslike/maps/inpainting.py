"""The mask of the reconstructions, if its small holes are inpainted rather than tapered."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.maps.filter.filling import HoleFilling
from cmblenslike.maps.geometry import Geometry
from cmblenslike.maps.grids import Maps
from cmblenslike.maps.holes import Hole, find_holes
from cmblenslike.maps.masks import apodize
from cmblenslike.theory.spectra import FIELDS, Array, Spectra, padded

LARGEST_HOLE = 64
"""Its radius in radians times the last multipole, whose square sets the cost of filling it."""


@dataclass(frozen=True, eq=False)
class FilledHoles:
    """How the maps are prepared for the isotropic filter."""

    fill: HoleFilling
    apodized: Maps
    """The apodized mask without those holes."""
    response: Maps
    """Its square, but zero in the holes: what is filled in is not lensed."""

    @classmethod
    def from_cuts(
        cls,
        geometry: Geometry,
        radius: float,
        cuts: Sequence[tuple[Maps, float]],
        observed: Spectra,
        white: Sequence[float],
    ) -> Self:
        """Close the holes, up to ``radius``, of the mask's factors, which come with their tapers.

        Sizes are in arcmin. ``observed`` and ``white`` are the ``spectra`` and the ``noise`` of
        `HoleFilling`.
        """
        holes: list[Hole] = []
        tapered = []
        for cut, width in cuts:
            closed = cut.copy()
            # A mask from a file may have tapered its holes. The sky under such a taper is kept.
            for hole in find_holes(geometry, cut >= 1, radius_arcmin=radius):
                closed[hole.pixels] = 1
                holes.append(Hole(hole.pixels[cut[hole.pixels] == 0], hole.centre, hole.radius))
            tapered.append(apodize(geometry, closed, width_arcmin=width))
        if not (holes := [hole for hole in holes if len(hole.pixels)]):
            raise InputError(
                f"filter.fill_holes: the mask has no hole within a radius of {radius:g} arcmin, "
                "with a value of 1 all around it"
            )
        apodized = reduce(np.multiply, tapered)
        seen = np.all([cut > 0 for cut, _ in cuts], axis=0)
        return cls(
            HoleFilling(geometry, holes, seen, observed, white), apodized, apodized**2 * seen
        )


def coadd_spectra(
    sky: Spectra, transfers: Sequence[Array], noises: Sequence[Spectra]
) -> tuple[Spectra, list[float]]:
    """Return the spectra of the splits' mean without its white noise, and that noise in T and E."""
    transfer, observed, white = np.mean(transfers, axis=0), {}, []
    for name in noises[0]:
        signal = sky[name][: transfer.shape[-1]] * transfer[FIELDS.index(name[0])] ** 2
        noise = np.mean([split[name] for split in noises], axis=0) / len(noises)
        # The largest scales of the atmosphere matter to no hole, and would swamp the rest.
        coloured = np.clip(noise - noise[-1], 0, sky["tt"].max())
        observed[name] = signal + padded(coloured, len(signal) - 1)
        white.append(float(noise[-1]))
    return observed, white[:2]
