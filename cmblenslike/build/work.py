"""A build's tasks, and how each is carried out. `store.records` lists what each one gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from cmblenslike.base.errors import InputError
from cmblenslike.build.analysis import Analysis
from cmblenslike.build.filters import Filter
from cmblenslike.build.keys import Key, fingerprint
from cmblenslike.build.reconstruction import (
    CALIBRATION_TAU_NL,
    Filtered,
    LensingReconstruction,
    ModulationReconstruction,
    Reconstruction,
    SkyLegs,
    power_between,
)
from cmblenslike.build.sims import DATA, Sims, Sky, Stream, Which
from cmblenslike.build.sims.simulated import modulation_field
from cmblenslike.build.store import Store
from cmblenslike.build.store.records import Record, Task, TaskKind
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import cross_spectrum, resized
from cmblenslike.maps.instrument import Observation
from cmblenslike.theory.sources import LENSING, MODULATION
from cmblenslike.theory.spectra import Array

SharedMaps = dict[tuple[Sims, Filter], list[Harmonics]]


@dataclass(frozen=True, eq=False)
class PreparedSky:
    """What is kept of a sky once it is made and filtered. It can be sent to another rank."""

    record: Record
    filtered: Filtered


class Worker(ABC):
    """Makes the records of one folder of the store.

    A task has two steps, so that several workers can share each sky: `take` the skies that the
    task `lacks`, and then `finish` it.
    """

    def __init__(self, analysis: Analysis, sims: Sims, root: Path, key: Key) -> None:
        self.sims, self.store = sims, Store.for_key(root, key)
        self.ready: dict[Which, PreparedSky] = {}
        """Skies that were taken, here or on another rank. Each is used once."""
        self.data = Task("data", 0)
        self.simulations = [self._task("unpaired", i) for i in range(analysis.count)]
        self.modulated: list[Task] = []
        self.n1_pairs: list[Task] = []
        self.held_out_forms = [group.form for group in analysis.held_out]
        self._truths = {fingerprint(group.truth): group.truth for group in analysis.held_out}
        self.held_out = [
            [Task("held_out", index, (fingerprint(group.truth),)) for index in range(group.count)]
            for group in analysis.held_out
        ]

    @property
    def stages(self) -> dict[str, list[Task]]:
        """The tasks in their order. Those that need more of a `Sims` come early, to fail early."""
        return {
            "data": [self.data],
            "modulated skies": self.modulated,
            "N1 pairs": self.n1_pairs,
            "simulations": self.simulations,
            "held-out skies": list(dict.fromkeys(t for group in self.held_out for t in group)),
        }

    def _task(self, kind: TaskKind, index: int) -> Task:
        own = self.sims.inputs(index)
        paired = Task("simulation", index, own + self.sims.inputs(max(index - 1, 0)))
        if kind == "simulation":
            return paired
        # A paired record holds all that an unpaired one does.
        return Task(kind, index, own, paired if kind == "unpaired" else None)

    def which(self, task: Task) -> Which:
        """Return the sky of a task."""
        if task.kind == "held_out":
            return Which(Stream.HELD_OUT, task.index, self._truths[task.inputs[0]])
        return DATA if task.kind == "data" else Which(Stream.SIMULATION, task.index)

    def expect(self, task: Task) -> None:
        """Have the sky of ``task`` read while the one before it is carried out."""
        if task.inputs and task.kind != "held_out" and self.which(task) not in self.ready:
            self.sims.expect(task.index)

    def lacks(self, task: Task) -> list[Which]:
        """Return the skies that must be taken before ``task`` can be finished."""
        return [which for which in [self.which(task)] if which not in self.ready]

    @abstractmethod
    def take(self, task: Task, which: Which, sky: Sky, shared: SharedMaps) -> None:
        """Keep what ``task`` needs of a sky. ``shared`` has what others have filtered of it."""

    def finish(self, task: Task) -> Record:
        """Return the record of ``task``."""
        return self.ready.pop(self.which(task)).record

    def forget(self) -> None:
        """Free the memory of the skies in hand."""
        self.ready.clear()


class SpectraWorker(Worker):
    """Takes the pseudo-C_l of each sky, and has it pass a ``check``."""

    def __init__(
        self,
        analysis: Analysis,
        sims: Sims,
        root: Path,
        check: Callable[[list[list[str]], Observation], None] | None = None,
    ) -> None:
        key = {"spectra of": sims.identity, "pure_b": sims.instrument.purifier is not None}
        super().__init__(analysis, sims, root, key)
        self._check = check

    def take(self, task: Task, which: Which, sky: Sky, shared: SharedMaps) -> None:
        form = self.sims.data_form if which == DATA else self.sims.sims_form
        # A held-out sky may differ on purpose.
        if self._check and form != "ours" and which.stream is not Stream.HELD_OUT:
            self._check(self.sims.names(which), sky.observation)
        self.ready[which] = PreparedSky(spectra_of(sky, each_split=form != "ours"), [])


def spectra_of(sky: Sky, *, each_split: bool) -> Record:
    """Return the record of a sky's spectra, with those of ``each_split`` by itself if wanted."""
    observation = sky.observation
    record, splits = sky.inputs | {"pseudo": observation.spectra}, observation.harmonics
    if each_split and len(splits) > 1:
        record["splits"] = observation.own_spectra
    if len(splits[0]) == 3:
        t, e, b = sum(splits[1:], splits[0]) / len(splits)
        record["parity"] = {"eb": cross_spectrum(e, b), "tb": cross_spectrum(t, b)}
    return record


class ReconstructionWorker(Worker):
    """Reconstructs each sky. It keeps the legs of the data and of the last simulation."""

    def __init__(self, analysis: Analysis, reconstruction: Reconstruction, root: Path) -> None:
        super().__init__(analysis, reconstruction.sims, root, reconstruction.key())
        self.reconstruction = reconstruction
        if reconstruction.pairs_skies:
            self.simulations = [self._task("simulation", i) for i in range(analysis.count)]
        if self.sims.has_sky and isinstance(reconstruction, LensingReconstruction):
            self.n1_pairs = [Task("n1", index) for index in range(reconstruction.n1_pairs)]
        if self.sims.has_sky and isinstance(reconstruction, ModulationReconstruction):
            self.modulated = [self._task("modulated", i) for i in range(reconstruction.modulated)]
        self._legs: dict[Which, tuple[Record, SkyLegs]] = {}
        self._change = Record()

    def lacks(self, task: Task) -> list[Which]:
        if task.kind == "modulated":
            return [self.which(task)]
        return [w for w in self._skies(task) if w not in self.ready and w not in self._legs]

    def _skies(self, task: Task) -> list[Which]:
        if task.kind == "n1":
            one, other = Stream.N1_FIRST, Stream.N1_SECOND
            return [
                Which(c, task.index, by) for c, by in ((one, one), (other, one), (other, other))
            ]
        if task.kind != "simulation":
            return [self.which(task)]
        before = [Which(Stream.SIMULATION, task.index - 1)] if task.index else []
        return [DATA, *before, self.which(task)]

    def take(self, task: Task, which: Which, sky: Sky, shared: SharedMaps) -> None:
        reconstruction, record = self.reconstruction, Record()
        for own in reconstruction.filters:
            if (self.sims, own) not in shared:
                shared[self.sims, own] = own.of(sky.observation)
        filtered = [shared[self.sims, own] for own in reconstruction.filters]
        if task.kind == "modulated":
            self._change = self._modulated(which, sky, filtered)
            return
        if reconstruction.source != MODULATION:
            record["filtered"] = reconstruction.n0_spectra(filtered)
        if reconstruction.source == LENSING and sky.potential is not None:
            record["potential"] = resized(sky.potential, reconstruction.lmax)
        self.ready[which] = PreparedSky(record, filtered)

    def _modulated(self, which: Which, sky: Sky, filtered: Filtered) -> Record:
        """Pair a simulation with itself modulated, so that all their noise cancels."""
        reconstruction = self.reconstruction
        if sky.modulation is None:
            raise InputError("tau_NL is calibrated on modulated skies: give each Sky a modulation")
        field = modulation_field(self.sims, which, CALIBRATION_TAU_NL, reconstruction.lmax)
        legs = reconstruction.legs(filtered)
        before, _ = reconstruction.paired(legs, legs)
        del legs
        after = reconstruction.estimates(sky.observation + sky.modulation(field))
        return {"field": field, "change": after - before}

    def finish(self, task: Task) -> Record:
        if task.kind == "modulated":
            return self._change
        skies = self._skies(task)
        # Only the data and the latest simulation will be paired again.
        self._legs = {w: legs for w, legs in self._legs.items() if w == DATA or w in skies}
        legs = {which: self._legs.get(which) or self._legs_of(which) for which in skies}
        if task.kind == "n1":
            return self._n1_pair(*(own for _, own in legs.values()))
        inputs, own = legs[skies[-1]]
        partners = [legs[which][1] for which in skies[:-1]]
        if self.reconstruction.pairs_skies and task.kind != "held_out":
            self._legs = {which: legs[which] for which in (DATA, skies[-1])}
        return self._own_record(task, inputs, own) | self._paired_record(own, partners)

    def forget(self) -> None:
        super().forget()
        self._legs.clear()

    def _legs_of(self, which: Which) -> tuple[Record, SkyLegs]:
        sky = self.ready.pop(which)
        return sky.record, self.reconstruction.legs(sky.filtered)

    def _own_record(self, task: Task, inputs: Record, legs: SkyLegs) -> Record:
        """Measure one sky by itself. Harmonics are kept for a mean field, and for the maps."""
        estimate, noise = self.reconstruction.paired(legs, legs)
        record = inputs | (Record() if noise is None else Record(split_noise=noise))
        if self.reconstruction.is_isotropic:
            record |= own_spectra(estimate, estimate, record)
        if task.kind == "data" or not self.reconstruction.is_isotropic:
            record["estimate"] = estimate
        else:
            record.pop("potential", None)
        return record

    def _paired_record(self, legs: SkyLegs, partners: list[SkyLegs]) -> Record:
        """Measure a simulation with a leg from the data, and from any simulation before it."""
        record = Record()
        if partners:
            record["data_sim"] = self._power(legs, partners[0])
        if partners[1:]:
            estimate, noise = self.reconstruction.paired(legs, partners[1])
            record["sim_sim"] = power_between(estimate, estimate, noise)
            if noise is not None:
                record["sim_sim_split_noise"] = noise
        return record

    def _power(self, first: SkyLegs, second: SkyLegs) -> Array:
        estimate, noise = self.reconstruction.paired(first, second)
        return power_between(estimate, estimate, noise)

    def _n1_pair(self, first: SkyLegs, same_lenses: SkyLegs, other_lenses: SkyLegs) -> Record:
        """Pair a sky with a second CMB, lensed once by the same potential and once by another.

        Estimates with a leg from each CMB do not respond to lensing. Their power is half of N0 and,
        only if the two share their lenses, half of N1. So twice the difference is N1.
        """
        return {"n1": 2 * (self._power(first, same_lenses) - self._power(first, other_lenses))}


def own_spectra(first: Harmonics, second: Harmonics, record: Record) -> Record:
    """Return the power between a sky's estimates less two mean fields, and with its input phi."""
    power = power_between(first, second, record.get("split_noise"))
    if (potential := record.get("potential")) is None:
        return {"power": power}
    with_input = cross_spectrum(first[0, 0] + second[0, 0], potential) / 2
    return {"power": power, "with_input": with_input, "input": cross_spectrum(potential, potential)}


def give_sky(which: Which, takers: Iterable[tuple[Worker, Task]]) -> None:
    """Make one sky for several workers. What they have in common of it is made once."""
    held: list[Sky] = []
    shared: SharedMaps = {}
    for worker, task in takers:
        held.append(worker.sims.sky(which))
        worker.take(task, which, held[-1], shared)


def give_skies(job: Mapping[Worker, Task]) -> None:
    """Give each worker all the skies that its task lacks."""
    lacking = {worker: worker.lacks(task) for worker, task in job.items()}
    skies = dict.fromkeys(which for own in lacking.values() for which in own)
    for which in sorted(skies, key=lambda which: which[:2]):
        give_sky(which, [(w, task) for w, task in job.items() if which in lacking[w]])
