"""What one part of a build sees of the maps: some of their splits, or a difference."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.settings.parts import PartSettings
from cmblenslike.build.skies.instrument import Instrument, Observation
from cmblenslike.build.skies.simulated import Sky
from cmblenslike.build.store.records import Record
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import multiply


def part_instrument(settings: PartSettings, observed: Sequence[Instrument]) -> Instrument:
    """Return the instrument of a part, given those of its sides. It shares the first one's maps."""
    first, splits = observed[0], settings.sides[0].splits
    transfers = [
        [instrument.transfers[split] for split in side.splits]
        for instrument, side in zip(observed, settings.sides, strict=True)
    ]
    if settings.filter.kind == "optimal" and not np.array_equal(transfers[0], transfers[-1]):
        raise InputError(
            "maps: the optimal filter cannot take the difference of maps with different beams. "
            "Give that difference `filter: {kind: isotropic}`"
        )
    noises = tuple(first.noises[split] for split in splits)
    return replace(first, settings=settings, transfers=tuple(transfers[0]), noises=noises)


def part_sky(settings: PartSettings, observed: Sequence[Instrument], skies: Sequence[Sky]) -> Sky:
    """Return a sky as a part sees it, given the same sky through each of its sides."""
    if settings.is_as_observed:
        return skies[0]

    def modulation(field: Harmonics) -> Observation:
        return part_observation(settings, observed, [sky.modulation(field) for sky in skies])

    observation = part_observation(settings, observed, [sky.observation for sky in skies])
    return Sky(observation, skies[0].potential, modulation, Record())


def part_observation(
    settings: PartSettings, observed: Sequence[Instrument], seen: Sequence[Observation]
) -> Observation:
    """Choose a part's splits. For two sides, return (a - b B_a / B_b) / 2, with B their beams."""
    first, *others = (
        Observation(
            tuple(observation.harmonics[split] for split in side.splits),
            tuple(observation.maps[split] for split in side.splits if observation.maps),
            filled=tuple(observation.filled[split] for split in side.splits if observation.filled),
        )
        for observation, side in zip(seen, settings.sides, strict=True)
    )
    if not others:
        return first
    (second,), end = others, settings.lmax + 1
    ours, theirs = (
        np.array([instrument.transfers[split][:, :end] for split in side.splits])
        for instrument, side in zip(observed, settings.sides, strict=True)
    )

    def difference(one: Sequence[Harmonics], other: Sequence[Harmonics]) -> tuple[Harmonics, ...]:
        matched = map(multiply, other, ours / theirs)
        return tuple((a - b) / 2 for a, b in zip(one, matched, strict=True))

    return Observation(
        difference(first.harmonics, second.harmonics),
        tuple((a - b) / 2 for a, b in zip(first.maps, second.maps, strict=True)),
        filled=difference(first.filled, second.filled),
    )
