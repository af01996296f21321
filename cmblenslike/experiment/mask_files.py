"""Reading footprints' masks, of any resolution and coordinates, onto one grid."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import healpy
import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.maps import fits
from cmblenslike.maps.frames import HEALPIX_LETTERS, Frame
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.grids import Maps

if TYPE_CHECKING:
    from cmblenslike.experiment.sky import MaskFile

_PIXELS_AT_ONCE = 2**20


def on_one_grid(files: Sequence["MaskFile"]) -> dict["MaskFile", Maps]:
    """Return the masks in the pixels and the coordinates of the finest one."""
    masks = {
        file: fits.read_mask(
            file.file, column=file.column, stated=fits.MapConventions(ordering=file.ordering)
        )
        for file in files
    }
    if len(files) == 1:
        return masks
    frames = {file: _frame(file) for file in files}
    finest = max(files, key=lambda file: len(masks[file]))
    nside = Healpix.of(masks[finest]).nside
    return {file: _resampled(masks[file], frames[file], nside, frames[finest]) for file in files}


def _frame(mask: "MaskFile") -> Frame:
    header = fits.inspect(mask.file).coordinates
    if header and mask.frame and header != mask.frame:
        raise InputError(
            f"{mask.file}: the settings give `frame: {mask.frame}`, but its header says {header}"
        )
    if not (frame := header or mask.frame):
        raise InputError(
            f"{mask.file}: its header is silent on its coordinates, so give the mask as "
            "{file: ..., frame: ...}, with galactic, ecliptic or equatorial"
        )
    return frame


def _resampled(mask: Maps, frame: Frame, nside: int, new_frame: Frame) -> Maps:
    """Return the mask's value at the centre of each pixel of another grid."""
    own_nside = Healpix.of(mask).nside
    if (own_nside, frame) == (nside, new_frame):
        return mask
    rotation = healpy.Rotator(coord=[HEALPIX_LETTERS[new_frame], HEALPIX_LETTERS[frame]]).mat
    resampled = np.empty(12 * nside**2, mask.dtype)
    for start in range(0, len(resampled), _PIXELS_AT_ONCE):
        pixels = np.arange(start, min(start + _PIXELS_AT_ONCE, len(resampled)))
        directions = rotation @ healpy.pix2vec(nside, pixels)
        resampled[pixels] = mask[healpy.vec2pix(own_nside, *directions)]
    return resampled
