"""Carrying out a build's tasks. `cmblenslike.build.store.records` lists what each one gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

from cmblenslike.build.context import BuildContext
from cmblenslike.build.estimators.matching import PowerMatching
from cmblenslike.build.estimators.reconstruction import (
    Estimates,
    FilteredHarmonics,
    FilteredSky,
    Reconstruction,
)
from cmblenslike.build.screening.tolerance import power_check
from cmblenslike.build.settings.simulations import SkyTruth
from cmblenslike.build.skies import files as sky_files
from cmblenslike.build.skies.combined import part_observation, part_sky
from cmblenslike.build.skies.instrument import Instrument, Observation
from cmblenslike.build.skies.latest import LatestSky
from cmblenslike.build.skies.simulated import Part, SimulatedSkies, Sky, Stream
from cmblenslike.build.store.dated_records import DatedRecords
from cmblenslike.build.store.records import Record, Task, TaskKind
from cmblenslike.maps.grids import lmax_of
from cmblenslike.maps.harmonics import cross_spectrum, extend, truncate
from cmblenslike.theory.spectra import Array

CALIBRATION_TAU_NL = 1500
"""That of the modulated skies which measure k_L, as in Marzouk et al."""


@dataclass(frozen=True, eq=False)
class PreparedSky:
    """A sky that has been made and filtered, which is nearly all of its cost."""

    record: Record
    """The part of its record that needs no estimate."""
    harmonics: FilteredHarmonics


@dataclass(frozen=True, eq=False)
class _Side:
    """Where the skies of one set of maps come from."""

    instrument: Instrument
    simulated: SimulatedSkies
    files: sky_files.FileSkies

    def sky(self, stream: Stream, index: int, truth: SkyTruth) -> Sky:
        settings = self.instrument.settings
        if stream is Stream.DATA and settings.has_data:
            return self.files.data()
        if stream is Stream.SIMULATION and settings.has_simulation_files:
            return self.files.simulation(index)
        return self.simulated.sky(stream, index, truth)


class Worker:
    """Carries out one part's tasks. It keeps the legs of the data and of the last simulation."""

    def __init__(
        self,
        context: BuildContext,
        simulated: SimulatedSkies | None = None,
        *,
        latest: LatestSky | None = None,
    ) -> None:
        """``latest`` is shared with the other parts' workers. ``simulated`` replaces our skies."""
        self.context, self._settings = context, context.settings
        self._reconstruction, self._latest = context.reconstruction, latest or LatestSky()
        fiducial, sides = context.fiducial, context.settings.sides
        self._sides = [
            _Side(
                maps,
                simulated
                or SimulatedSkies(
                    maps, fiducial, latest=self._latest, noise_of=side.observed.noise_of
                ),
                sky_files.FileSkies(
                    maps, fiducial, context.headers, power_check(self._settings, maps, fiducial)
                ),
            )
            for maps, side in zip(context.observed, sides, strict=True)
        ]
        self._simulated = self._sides[0].simulated
        self._matching = PowerMatching(context.instrument, fiducial)
        self._last: tuple[int, FilteredSky] | None = None
        self.ready: dict[tuple[Stream, int], PreparedSky] = {}
        """Skies that `prepared` gave earlier, here or on another rank. Each is used once."""

    @classmethod
    def for_parts(cls, contexts: Sequence[BuildContext]) -> list[Self]:
        """Return a worker for each part. A sky that they ask for in turn is made once."""
        latest = LatestSky(is_shared=len(contexts) > 1 or contexts[0].settings.is_difference)
        return [cls(context, latest=latest) for context in contexts]

    def run(self, task: Task) -> Record:
        """Return the record of ``task``."""
        if task.inputs and (record := self._dated.record_for(task)):
            return record
        steps: dict[TaskKind, Callable[[int], Record]] = {
            "data": lambda _: self._data[0],
            "simulation": self._simulation,
            "unpaired": self._unpaired,
            "held_out": lambda index: self._held_out(index, task.variant),
            "power": self._power,
            "modulated": self._modulated,
            "n1": self._n1_pair,
        }
        return steps[task.kind](task.index)

    def expect(self, task: Task) -> None:
        """Have the files of ``task`` read while the one before it is carried out."""
        if task.inputs and (Stream.SIMULATION, task.index) not in self.ready:
            for side in self._sides:
                side.files.upcoming = task.index

    @cached_property
    def _dated(self) -> DatedRecords:
        return DatedRecords(self.context, self._sides[0].files)

    def data_sky(self) -> Sky:
        """Read or simulate the data."""
        return self._sky(Stream.DATA, 0, self._settings.simulated_data)

    def simulation_sky(self, index: int) -> Sky:
        """Read or make one simulation."""
        return self._sky(Stream.SIMULATION, index)

    def _sky(self, stream: Stream, index: int, truth: SkyTruth | None = None) -> Sky:
        which = stream, index, truth or SkyTruth()
        skies = [self._latest.get(which, s.instrument, partial(s.sky, *which)) for s in self._sides]
        return part_sky(self._settings, self.context.observed, skies)

    @cached_property
    def _data(self) -> tuple[Record, FilteredSky]:
        return self._own_record(self.prepared(Stream.DATA, 0), keep_harmonics=True)

    @cached_property
    def _data_power(self) -> Array:
        return self._matching.measure(self.data_sky().observation)

    @cached_property
    def shortfall(self) -> Array:
        """The power that the simulations lack beside the data."""
        tasks, store = self.context.plan.power, self.context.store
        stored = [store.read(task)["matching"] for task in tasks if task in store]
        # Only a dry run gets here with nothing stored, and it needs the cost, not the result.
        return self._matching.shortfall(self._data_power, stored or [self._data_power])

    def _power(self, index: int) -> Record:
        return {"matching": self._matching.measure(self.simulation_sky(index).observation)}

    def _matched(self, observation: Observation, stream: Stream, index: int) -> Observation:
        """Add the power that this sky lacks beside the data or, for the data, the simulations."""
        if not self._settings.simulations.power_matching:
            return observation
        power = -self.shortfall if stream is Stream.DATA else self.shortfall
        rng = self._simulated.rng(stream, index, Part.MATCHING)
        return observation + self._matching.addition(power, rng)

    def prepared(self, stream: Stream, index: int) -> PreparedSky:
        """Return the data or a simulation."""
        if (stream, index) in self.ready:
            return self.ready.pop((stream, index))
        sky = self.data_sky() if stream is Stream.DATA else self.simulation_sky(index)
        return self._prepare(sky, stream, index)

    def _prepare(self, sky: Sky, stream: Stream, index: int) -> PreparedSky:
        """Filter one sky. The CMB spectra are taken before any power is added."""
        record = sky.record
        harmonics = self._reconstruction.harmonics(self._matched(sky.observation, stream, index))
        if harmonics.spectra is not None:
            record["filtered"] = harmonics.spectra.astype("f4")
        if sky.potential is not None and (lmax := self._reconstruction.lmax.get("lensing")):
            resize = truncate if lmax_of(sky.potential) >= lmax else extend
            record["potential"] = resize(sky.potential, lmax)
        return PreparedSky(record, harmonics)

    def _own_record(
        self, sky: PreparedSky, *, keep_harmonics: bool = False
    ) -> tuple[Record, FilteredSky]:
        """Measure one sky by itself."""
        reconstruction, record = self._reconstruction, sky.record.copy()
        filtered = reconstruction.legs(sky.harmonics)
        paired = reconstruction.paired(filtered, filtered)
        record["estimate"] = paired.mean
        if paired.split_noise:
            record["split_noise"] = paired.split_noise
        if self._settings.is_isotropic:
            record |= own_spectra(reconstruction, paired.mean, paired.mean, record)
            # Harmonics are kept only for the mean field, and for the report's map.
            if not keep_harmonics:
                del record["estimate"]
                record.pop("potential", None)
        return record, filtered

    def _held_out(self, index: int, variant: str) -> Record:
        truth = SkyTruth.model_validate_json(variant.partition("\n")[0])
        sky = self._sky(Stream.HELD_OUT, index, truth)
        return self._own_record(self._prepare(sky, Stream.HELD_OUT, index))[0]

    def _unpaired(self, index: int) -> Record:
        return self._own_record(self.prepared(Stream.SIMULATION, index))[0]

    def _simulation(self, index: int) -> Record:
        """Measure a simulation by itself, and with a leg from the data or the one before it."""
        reconstruction, data = self._reconstruction, self._data[1]
        previous = self._last[1] if self._last and self._last[0] == index - 1 else None
        self._last = None
        if index > 0 and previous is None:
            previous = reconstruction.legs(self.prepared(Stream.SIMULATION, index - 1).harmonics)
        record, filtered = self._own_record(self.prepared(Stream.SIMULATION, index))
        record["with_data"] = reconstruction.power(filtered, data)
        if previous is not None:
            paired = reconstruction.paired(filtered, previous)
            mean, noise = paired.mean, paired.split_noise
            record["with_previous"] = reconstruction.power_between(mean, mean, noise)
            if noise:
                record["split_noise_with_previous"] = noise
        self._last = index, filtered
        return record

    def _modulated(self, index: int) -> Record:
        """Pair a simulation with itself modulated, so that all their noise cancels."""
        self._last = None
        reconstruction, sky = self._reconstruction, self.simulation_sky(index)
        parts = self._settings.estimators.items()
        names = {name for name, part in parts if part.source == "modulation"}
        lmax = max(reconstruction.lmax[name] for name in names)
        field = self._simulated.modulation_field(Stream.SIMULATION, index, CALIBRATION_TAU_NL, lmax)

        def estimates_of(observation: Observation) -> Estimates:
            filtered = reconstruction.filtered(observation, only=names)
            return reconstruction.estimates(filtered, filtered)

        plain = self._matched(sky.observation, Stream.SIMULATION, index)
        before, after = estimates_of(plain), estimates_of(plain + sky.modulation(field))
        return {"field": field, "change": {name: after[name] - before[name] for name in names}}

    def _n1_pair(self, index: int) -> Record:
        """Pair a sky with a second CMB, lensed once by the same potential and once by another.

        Estimates with a leg from each CMB do not respond to lensing. Their power is half of N0 and,
        only if the two share their lenses, half of N1. So twice the difference is N1.
        """
        self._last = None
        reconstruction, one, other = self._reconstruction, Stream.N1_FIRST, Stream.N1_SECOND

        def filtered(cmb: Stream, lenses: Stream) -> FilteredSky:
            seen = [side.simulated.lensed_by(cmb, lenses, index) for side in self._sides]
            observation = part_observation(self._settings, self.context.observed, seen)
            return reconstruction.filtered(observation, only={"lensing"})

        first = filtered(one, one)
        shared, apart = (reconstruction.power(first, filtered(other, by)) for by in (one, other))
        return {"n1": 2 * (shared["lensing"] - apart["lensing"])}


def own_spectra(
    reconstruction: Reconstruction, first: Estimates, second: Estimates, record: Record
) -> Record:
    """Return a sky's power for each source, and the lensing estimate's with its input."""
    powers = reconstruction.power_between(first, second, record.get("split_noise", {}))
    if (potential := record.get("potential")) is None:
        return {"power": powers}
    with_input = cross_spectrum(first["lensing"][0] + second["lensing"][0], potential) / 2
    own = cross_spectrum(potential, potential)
    return {"power": powers, "with_input": with_input, "input": own}
