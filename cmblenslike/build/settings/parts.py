"""Dividing a build into parts, each of which has records of its own.

A part is one set of maps with at most one reconstruction of each source. It has the settings of a
plain build, so that its records depend on nothing but itself and the sky that all parts share.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import Field, InstanceOf, model_validator

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.build.settings import DEFAULT_MODULATION_LMAX, BuildSettings
from cmblenslike.build.settings.maps import MAIN_MAPS
from cmblenslike.build.settings.names import SOURCE_OF_BLOCK
from cmblenslike.build.settings.reconstructions import ReconstructionSettings


@dataclass(frozen=True)
class SharedSky:
    """What the whole build asks of each sky. `BuildSettings` describes each."""

    polarized: bool
    lensed_lmax: int
    potential_lmax: int | None
    modulation_lmax: int


@dataclass(frozen=True)
class Side:
    """Some splits of maps that are read or simulated. A difference has two sides."""

    observed: "PartSettings"
    splits: tuple[int, ...]


class PartSettings(BuildSettings):
    """The settings of one part. Its ``splits`` are those of its first side."""

    sky: InstanceOf[SharedSky] = Field(exclude=True)
    noise_of: str | None = None
    """The name of the maps whose noise we draw, unless they are the main ones."""
    sides: tuple[InstanceOf[Side], ...] = Field(default=(), exclude=True)
    """What its maps are made of. The settings in a side have none."""
    names: dict[str, str] = Field(default_factory=dict, exclude=True)
    """The user's name of each reconstruction, by its key in the records."""
    serves: tuple[InstanceOf[ReconstructionSettings], ...] = Field(default=(), exclude=True)
    """The estimators of other parts, for which this one only has the maps checked."""

    @model_validator(mode="after")
    def _check_blocks(self) -> Self:
        return self  # Only the whole build needs one.

    @model_validator(mode="after")
    def _check_faults(self) -> Self:
        return self  # They belong to the build's own splits.

    @property
    def polarized(self) -> bool:
        """Whether any part needs Q and U."""
        return self.sky.polarized

    @property
    def lensed_lmax(self) -> int:
        """Up to where any part needs lensing to be right."""
        return self.sky.lensed_lmax

    @property
    def potential_lmax(self) -> int | None:
        """The highest L of any part's lensing reconstruction."""
        return self.sky.potential_lmax

    @property
    def modulation_lmax(self) -> int:
        """Where the modulation of a sky with a true tau_NL ends, for all parts."""
        return self.sky.modulation_lmax

    @property
    def users_of_maps(self) -> list[ReconstructionSettings]:
        """Its own estimators, and those that it `serves`."""
        return [*super().users_of_maps, *self.serves]

    @property
    def is_difference(self) -> bool:
        """Whether the sky cancels in its maps, so that its reconstructions respond to nothing."""
        return len(self.sides) == 2

    @property
    def is_as_observed(self) -> bool:
        """Whether its maps are all the splits of one side, in their order."""
        return all(
            side.splits == tuple(range(len(side.observed.splits))) and not self.is_difference
            for side in self.sides
        )

    @property
    def has_uneven_noise(self) -> bool:
        """Whether the depth of any split that it observes varies over the sky."""
        return super().has_uneven_noise or any(s.observed.has_uneven_noise for s in self.sides)

    @property
    def pairs_skies(self) -> bool:
        """Whether any N0 needs paired skies. A difference is only compared with its simulations."""
        return super().pairs_skies and not self.is_difference

    def work(self) -> dict[str, Any]:
        """Return what its records depend on: those of a plain build, and what sets it apart."""
        work = super().work()
        if not self.is_as_observed:
            work["sides"] = [[side.observed.work(), side.splits] for side in self.sides]
        alone = self.tau_nl.lmax if self.tau_nl else DEFAULT_MODULATION_LMAX
        is_modulated = any(truth.tau_NL for truth in (self.simulated_data, *self.held_out) if truth)
        if is_modulated and self.modulation_lmax != alone:
            work["modulation_lmax"] = self.modulation_lmax
        return work


def parts_of(settings: BuildSettings, *, together: bool = True) -> list[PartSettings]:
    """Return the parts of a build. The first sees its maps as observed: the main ones, if any.

    The reconstructions named ``lensing`` and ``tau_nl`` make one part if they have the same maps
    and are wanted ``together``, as they always did. Every other makes its own.
    """
    named = settings.named
    groups = [[name] for name in named]
    usual = [name for name in SOURCE_OF_BLOCK if name in named]
    if together and len(usual) == 2 and named["lensing"].maps == named["tau_nl"].maps:
        groups = [usual, *(group for group in groups if group[0] not in usual)]
    groups.sort(key=lambda group: named[group[0]].maps != MAIN_MAPS)
    if settings.cmb and not any(part.maps == MAIN_MAPS for part in named.values()):
        groups.insert(0, [])
    maps = _Maps(settings)
    for name in settings.maps:
        maps.sides(name)  # So that maps which nothing uses yet are checked too.
    parts = [_part(maps, {name: named[name] for name in group}) for group in groups]
    blocks = {block.label for block in (settings.lensing, settings.tau_nl) if block}
    for part in parts:
        if part.is_difference and (wrong := blocks & set(part.names.values())):
            raise InputError(
                f"{wrong.pop()} is reconstructed from a difference of maps, which holds no sky. "
                "It can be a null test, but not the data set's block"
            )
    parts += _onlookers(parts)
    first = next(part for part in parts if part.is_as_observed)
    return [first, *(part for part in parts if part is not first)]


def _onlookers(parts: Sequence[PartSettings]) -> list[PartSettings]:
    """Return a part with no reconstruction for maps that the others use only in part, or subtract.

    The checks of the user's maps, and the tests of EB and TB, need their spectra as observed.
    """
    seen = [part.splits for part in parts if part.is_as_observed]
    added = []
    for maps in (side.observed for part in parts for side in part.sides):
        if maps.splits not in seen and (maps.has_data or not seen):
            seen.append(maps.splits)
            users = [p for p in parts if any(s.observed.splits == maps.splits for s in p.sides)]
            serves = tuple(estimator for part in users for estimator in part.users_of_maps)
            added.append(maps.model_copy(update={"sides": (_whole(maps),), "serves": serves}))
    return added


def _part(maps: "_Maps", wanted: Mapping[str, ReconstructionSettings]) -> PartSettings:
    name = next((part.maps for part in wanted.values()), MAIN_MAPS)
    sides = maps.sides(name)
    first = sides[0].observed
    changes: dict[str, Any] = {
        "splits": [first.splits[split] for split in sides[0].splits],
        "sides": sides,
        "names": {part.key: label for label, part in wanted.items()},
        "cmb": maps.build.cmb if name == MAIN_MAPS else {},
        # The sides have checked the boost factors against all their splits.
        "simulations": first.simulations.model_copy(update={"doppler": None}),
    }
    for part in wanted.values():
        changes[part.key] = part.model_copy(
            update={"name": None, "maps": MAIN_MAPS, "compared_with": None}
        )
    checked = PartSettings.from_dict(
        dict(first) | changes, name=f"reconstructions.{min(wanted, default='')}"
    )
    return checked.model_copy(update={"simulations": first.simulations})


class _Maps:
    """Works out what each name under ``maps`` stands for."""

    def __init__(self, build: BuildSettings) -> None:
        self.build = build
        sky = SharedSky(
            build.polarized, build.lensed_lmax, build.potential_lmax, build.modulation_lmax
        )
        nothing: dict[str, Any] = dict.fromkeys(SOURCE_OF_BLOCK)
        nothing |= {"cmb": {}, "reconstructions": {}, "maps": {}}
        self._main = PartSettings.from_dict(dict(build) | nothing | {"sky": sky})

    def sides(self, name: str, within: Sequence[str] = ()) -> tuple[Side, ...]:
        """Return what the maps ``name`` are made of."""
        if name == MAIN_MAPS:
            return (_whole(self._main),)
        require_choice(
            f"maps.{within[-1]}" if within else "maps", name, [MAIN_MAPS, *self.build.maps]
        )
        where, within = f"maps.{name}", [*within, name]
        if name in within[:-1]:
            raise InputError(f"{where}: it is made of itself")
        wanted = self.build.maps[name]
        if isinstance(wanted.difference, tuple):
            sides = sum((self.sides(other, within) for other in wanted.difference), ())
        else:
            sides = self.sides(wanted.like, within)
        if len(sides) > 1 and (wanted.splits or wanted.use_splits or wanted.difference == "splits"):
            raise InputError(f"{where}: maps like a difference take only a mask and a filter")
        first = sides[0].observed
        seen = {"mask": wanted.mask or first.mask, "filter": wanted.filter or first.filter}
        if wanted.splits:
            own = {"splits": wanted.splits, "noise_of": name}
            sides = (_whole(self._changed(first, where, seen | own)),)
        else:
            sides = tuple(
                replace(s, observed=self._changed(s.observed, where, seen)) for s in sides
            )
        if wanted.use_splits:
            sides = (_chosen(sides[0], wanted.use_splits, where),)
        if wanted.difference == "splits":
            sides = _halves(sides[0], where)
        if wanted.difference:
            _require_subtractable(sides, where)
        return sides

    def _changed(self, maps: PartSettings, where: str, changes: Mapping[str, Any]) -> PartSettings:
        main, other = self._main, PartSettings.from_dict(dict(maps) | dict(changes), name=where)
        files = [(part.has_data, part.has_simulation_files) for part in (main, other)]
        if files[0] != files[1]:
            raise InputError(
                f"{where}: give data and simulations where the build's own splits have them, and "
                "only there, since all maps must show the same skies"
            )
        # A whole, even sky is simulated without pixels, and so with other noise.
        if main.mask is None and (other.mask or other.filter.kind != main.filter.kind):
            raise InputError(
                f"{where}: another mask or kind of filter needs a mask in the build itself. "
                "For the whole sky, give `mask: {apodization: 0}`"
            )
        return other


def _whole(observed: PartSettings) -> Side:
    return Side(observed, tuple(range(len(observed.splits))))


def _chosen(side: Side, numbers: Sequence[int], where: str) -> Side:
    if max(numbers) > len(side.splits):
        raise InputError(f"{where}.use_splits: there is no split {max(numbers)}")
    return replace(side, splits=tuple(side.splits[number - 1] for number in numbers))


def _halves(side: Side, where: str) -> tuple[Side, Side]:
    half, odd = divmod(len(side.splits), 2)
    if odd:
        raise InputError(f"{where}: the difference of the splits needs an even number of them")
    return replace(side, splits=side.splits[:half]), replace(side, splits=side.splits[half:])


def _require_subtractable(sides: Sequence[Side], where: str) -> None:
    if len(sides) > 2:
        raise InputError(f"{where}: a difference cannot be taken of a difference")
    first, second = sides
    if len(first.splits) != len(second.splits):
        raise InputError(
            f"{where}: the two maps have {len(first.splits)} and {len(second.splits)} splits. "
            "Choose equally many with use_splits"
        )
    is_shared = any(a == b for a, b in zip(first.splits, second.splits, strict=True))
    if first.observed == second.observed and is_shared:
        raise InputError(f"{where}: it takes a split from itself, which leaves nothing")
