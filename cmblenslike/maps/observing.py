"""The harmonics of a noisy, masked sky, without ever holding its maps.

Each zone of rings is synthesized, given its noise, masked and summed while it is in cache. The
result is that of whole maps with the noise of `Noise.draw_maps`, to rounding.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np

from cmblenslike.maps.grids import Harmonics, Maps, by_spin, lmax_of
from cmblenslike.maps.noise import Noise
from cmblenslike.maps.rings import Modes, Zone, in_order

NoiseDraw: TypeAlias = tuple[Noise, np.random.Generator]
"""White noise, and the source of its random numbers."""


class _Piece(NamedTuple):
    """One zone, as the sky's band limit and the result's have it, with a row for each noise."""

    of_sky: Zone
    of_result: Zone
    unit_noise: Maps


def observed_harmonics(
    sky: Harmonics, draws: Sequence[NoiseDraw], mask: Maps, *, lmax: int, threads: int
) -> list[Harmonics]:
    """Return the harmonics of mask (sky + noise), for each of several noises.

    Parameters
    ----------
    sky
        The rows T, or T, E and B, with any beam in them.
    draws
        The noises, which have no ``colour``, each with a generator of its own.
    mask
        The weight of each pixel of the noises' geometry.
    lmax
        The last multipole wanted.
    threads
        How many to use.

    Returns
    -------
    list
        For each noise, the rows of ``sky`` in single precision.
    """
    if any(noise.colour is not None for noise, _ in draws):
        raise ValueError("coloured noise needs whole maps")
    grid = draws[0][0].geometry.grid
    synthesis, analysis = (grid.transform(end, np.float32) for end in (lmax_of(sky), lmax))
    is_seen = [mask[zone.pixels].any() for zone in analysis.zones]
    sky_zones, result_zones = (list(compress(t.zones, is_seen)) for t in (synthesis, analysis))

    def fill(row: Maps, draw: NoiseDraw) -> None:
        draw[1].standard_normal(dtype=np.float32, out=row)

    def pieces() -> Iterator[_Piece]:
        """Draw the next map of each noise, even under the mask, so that no number is skipped."""
        zones = zip(synthesis.zones, analysis.zones, is_seen, strict=True)
        with ThreadPoolExecutor(threads) as pool:
            for of_sky, of_result, seen in zones:
                unit = np.empty((len(draws), len(mask[of_sky.pixels])), np.float32)
                list(pool.map(fill, unit, draws))
                if seen:
                    yield _Piece(of_sky, of_result, unit)

    def share(field: int, modes: Modes, piece: _Piece) -> tuple[Zone, Modes]:
        zone, maps = piece.of_result, piece.unit_noise
        for row, (noise, _) in zip(maps, draws, strict=True):
            noise.scale(row, field, zone.pixels)
        maps += piece.of_sky.synthesize(modes)
        maps *= mask[zone.pixels]
        return zone, zone.analyze(maps, grid.pixel_area[zone.rings])

    results = []
    for spin, rows in by_spin(sky.astype(np.complex64, copy=False)):
        modes = synthesis.modes(rows, spin=spin, zones=sky_zones, threads=threads)
        sums = [analysis.zeros(len(rows)) for _ in draws]
        # Random numbers come in the order T, Q, U, so each of those is a pass over the sky.
        for row, field in enumerate([1, 2] if spin else [0]):
            work = partial(share, field, modes[row : row + 1])
            for zone, parts in in_order(work, pieces(), threads):
                for total, part in zip(sums, parts, strict=True):
                    total[row][zone.sources[1:]] += part
        harmonics = partial(analysis.harmonics, spin=spin, zones=result_zones, threads=threads)
        results.append(list(map(harmonics, sums)))
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]
