"""Some of the splits of other maps, and the difference of two sets of maps."""

from collections.abc import Sequence

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.keys import Key
from cmblenslike.build.sims import Sims, Sky, Which, Wrapped
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import multiply
from cmblenslike.maps.instrument import Observation


class Splits(Wrapped):
    """The splits of ``inner`` that are ``chosen``, counted from zero."""

    def __init__(self, inner: Sims, chosen: Sequence[int]) -> None:
        if max(chosen) >= len(inner.instrument.noises):
            raise InputError(f"there is no split {max(chosen) + 1}")
        if isinstance(inner, Splits):
            chosen = [inner.chosen[split] for split in chosen]
            inner = inner.inner
        super().__init__(inner)
        self.chosen: list[int] = list(chosen)
        self.instrument, self.is_isotropic = inner.instrument.of_splits(chosen), inner.is_isotropic

    def changed(self, sky: Sky, which: Which) -> Sky:
        def modulation(field: Harmonics) -> Observation:
            assert sky.modulation is not None
            return sky.modulation(field).of_splits(self.chosen)

        observation = sky.observation.of_splits(self.chosen)
        return Sky(observation, sky.potential, modulation if sky.modulation else None)

    def key(self) -> Key:
        return {"chosen": self.chosen}

    def names(self, which: Which) -> list[list[str]]:
        return [self.inner.names(which)[split] for split in self.chosen]


class Difference(Wrapped):
    """(a - b B_a / B_b) / 2 of each split, for the maps a of ``inner`` and b of ``other``.

    B is each one's beam. The sky cancels, so what is reconstructed from it is a null test.
    """

    def __init__(self, inner: Sims, other: Sims) -> None:
        ours, theirs = (np.array(sims.instrument.transfers) for sims in (inner, other))
        if not (inner.has_sky and other.has_sky):
            raise InputError("a difference cannot be taken of a difference")
        if len(ours) != len(theirs):
            raise InputError(
                f"the two maps have {len(ours)} and {len(theirs)} splits. "
                "Choose equally many with use_splits"
            )
        if any(a == b for a, b in zip(_each_split(inner), _each_split(other), strict=True)):
            raise InputError("it takes a split from itself, which leaves nothing")
        if inner.instrument.keeps_maps and not np.array_equal(ours, theirs):
            raise InputError(
                "the optimal filter cannot take the difference of maps with different beams. "
                "Give that difference `filter: {kind: isotropic}`"
            )
        super().__init__(inner, other)
        self.other, self.has_sky = other, False
        self.is_isotropic = inner.is_isotropic and other.is_isotropic
        end = self.instrument.lmax + 1
        self._beam_ratios = ours[..., :end] / theirs[..., :end]

    @classmethod
    def of_halves(cls, sims: Sims) -> "Difference":
        """Return that of the first half of the splits less the second."""
        half, odd = divmod(len(sims.instrument.noises), 2)
        if odd:
            raise InputError("the difference of the splits needs an even number of them")
        return cls(Splits(sims, range(half)), Splits(sims, range(half, 2 * half)))

    def changed(self, sky: Sky, which: Which) -> Sky:
        def less(one: Sequence[Harmonics], other: Sequence[Harmonics]) -> tuple[Harmonics, ...]:
            matched = map(multiply, other, self._beam_ratios)
            return tuple((a - b) / 2 for a, b in zip(one, matched, strict=True))

        subtracted = self.other.sky(which)
        first, second = sky.observation, subtracted.observation
        observation = Observation(
            less(first.harmonics, second.harmonics),
            tuple((a - b) / 2 for a, b in zip(first.maps, second.maps, strict=True)),
            filled=less(first.filled, second.filled),
        )
        return Sky(observation, sky.potential, made_from=(subtracted,))

    def key(self) -> Key:
        return {"less": self.other.identity}


def _each_split(sims: Sims) -> list[tuple[Sims, int]]:
    if isinstance(sims, Splits):
        return [(sims.inner, split) for split in sims.chosen]
    return [(sims, split) for split in range(len(sims.instrument.noises))]
