"""Whether a map was multiplied by a mask before it was given to us.

It would then be tapered twice. That takes only a percent or so of its power, which the checks of
its spectra take for a calibration. In the pixels it is plain.
"""

import numpy as np
from scipy import ndimage, stats

from cmblenslike.maps.checks.mismatch import CHANCE
from cmblenslike.maps.geometry import Geometry, Pixels, Region, in_chunks
from cmblenslike.maps.grids import Grid, Maps

# The foot of a taper lies below this weight. One that is past it within two pixels is steep.
_FOOT = 0.1
# A foot of fewer pixels, or with less of the kept sky, could be faint by chance and does no harm.
_FEWEST_PIXELS, _LEAST_SHARE, _SAMPLE = 200, 1e-3, 20_000
_FAINT_VALUES, _FAINT_STEPS, _FAINT_RIM = 0.25, 0.85, 0.75
_ZEROS_IN_A_ROW, _MOST_ZEROS = 4, 3e-4
_STEPS = (0, 1), (0, -1), (1, 0), (-1, 0)


def in_runs(chosen: Region, length: int) -> Region:
    """Keep the pixels that are among ``length`` chosen ones in a row, as few are by chance."""
    return np.asarray(ndimage.grey_opening(chosen, size=length))


class MaskedAlready:
    """Looks at a map along the edge of ``mask``, which is None for the whole sky."""

    def __init__(self, geometry: Geometry, mask: Maps | None) -> None:
        self._mask = mask = np.ones(geometry.npix, "f4") if mask is None else mask.ravel()
        kept = mask > 0
        # Each pixel is compared with the one before it, which must be kept too.
        zones = [own & kept & np.roll(kept, 1) for own in (mask < _FOOT, mask > mask.max() / 2)]
        fewest = max(_FEWEST_PIXELS, _LEAST_SHARE * np.count_nonzero(kept))
        is_enough = min(map(np.count_nonzero, zones)) >= fewest
        self._foot_and_top = list(map(_sample, zones)) if is_enough else []
        # The first two pixels on each line that leads from the cut into a steep edge.
        pairs = [np.zeros((2, 0), int)]
        for step in _STEPS:
            for cut in in_chunks(~kept):
                rim = _moved(geometry.grid, cut, step)
                inner = _moved(geometry.grid, rim := rim[kept[rim]], step)
                pairs.append(np.array([rim, inner])[:, mask[inner] > _FOOT])
        self._rim, self._inner = np.hstack(pairs)

    def find(self, temperature: Maps) -> str | None:
        """Return what shows that one map was masked, or None if nothing does."""
        if (zeros := temperature == 0).any() and not zeros[self._mask > 0].all():
            share = self._mask[in_runs(zeros, _ZEROS_IN_A_ROW)].sum() / self._mask.sum()
            if share > _MOST_ZEROS:
                return f"{share:.2%} of the sky that is kept is exactly zero"
        if self._has_faint_rim(temperature) or self._has_faint_foot(temperature):
            return "it fades towards the edge of the mask"
        return None

    def _has_faint_rim(self, temperature: Maps) -> bool:
        rim, inner = np.abs(temperature[self._rim]), np.abs(temperature[self._inner])
        fainter = np.count_nonzero(rim < _FAINT_RIM * inner)
        by_chance = stats.binom.sf(np.count_nonzero(rim < inner) - 1, len(rim), 0.5)
        return bool(fainter > len(rim) / 2 and by_chance < CHANCE)

    def _has_faint_foot(self, temperature: Maps) -> bool:
        if not self._foot_and_top:
            return False
        # A dipole may be faint along the edge too, but it leaves the steps between pixels alone.
        foot, top = (
            np.median(np.abs([temperature[own], temperature[own] - temperature[own - 1]]), axis=1)
            for own in self._foot_and_top
        )
        return bool((foot < top * [_FAINT_VALUES, _FAINT_STEPS]).all())


def _sample(zone: Region) -> Pixels:
    pixels = np.flatnonzero(zone)
    return pixels[:: 1 + len(pixels) // _SAMPLE].copy()


def _moved(grid: Grid, pixels: Pixels, step: tuple[int, int]) -> Pixels:
    """Return the pixels that are ``step`` rings to the south, and places along the ring, away."""
    starts, lengths = grid.ringstart.astype(int), grid.nphi.astype(int)
    rings = np.searchsorted(starts, pixels, side="right") - 1
    others = (rings + step[0]).clip(0, len(starts) - 1)
    places = ((pixels - starts[rings] + 0.5) * lengths[others] / lengths[rings]).astype(int)
    return np.asarray(starts[others] + (places + step[1]) % lengths[others])
