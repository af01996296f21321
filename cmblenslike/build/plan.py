"""The pieces of work that a build consists of."""

from collections.abc import Callable, Hashable
from itertools import chain
from pathlib import Path

from cmblenslike.build.settings.foregrounds import tables_of
from cmblenslike.build.settings.parts import PartSettings
from cmblenslike.build.settings.simulations import SkyTruth
from cmblenslike.build.skies import files as sky_files
from cmblenslike.build.store import Store, file_digest
from cmblenslike.build.store.records import Task, TaskKind


def by_date(path: Path) -> tuple[str, int, int]:
    """Return what stood for a simulation's file in the names of version 0.1's records."""
    status = path.stat()
    return path.name, status.st_size, status.st_mtime_ns


def _variant_of(truth: SkyTruth) -> str:
    """Return a line that describes a held-out sky, and then one for each table that it reads."""
    return "\n".join([truth.text, *map(file_digest, tables_of(truth.foregrounds))])


class Plan:
    """The tasks of one part of a build, by their purpose."""

    def __init__(
        self, settings: PartSettings, store: Store, identify: Callable[[Path], Hashable]
    ) -> None:
        """``identify`` gives what stands for a file of the simulations in a record's name."""
        self._settings, self._identify = settings, identify
        self._variant = ""
        matched = settings.simulations.power_matching
        self.power = [self._task("power", index, index) for index in range(matched)]
        # With power matching, every result depends on the files that set the match.
        self._variant = " ".join(task.file_name for task in self.power if task.inputs)
        count = settings.simulations.count
        self.simulations = [self._task("simulation", i, i, max(i - 1, 0)) for i in range(count)]
        if not settings.pairs_skies:
            # A paired record holds all that an unpaired one does.
            self.simulations = [
                task if task in store else self._task("unpaired", task.index, task.index)
                for task in self.simulations
            ]
        has_sky = not settings.is_difference
        pairs = settings.lensing.n1_pairs if settings.lensing and has_sky else 0
        self.n1_pairs = [Task("n1", index) for index in range(pairs)]
        modulated = settings.tau_nl.modulated if settings.tau_nl and has_sky else 0
        self.modulated = [self._task("modulated", index, index) for index in range(modulated)]
        self.data = Task("data", 0, self._variant)
        self.held_out = [
            [Task("held_out", i, _variant_of(group.truth)) for i in range(group.count)]
            for group in settings.held_out
        ]

    @property
    def stages(self) -> dict[str, list[Task]]:
        """The tasks in the order in which they run. The others need the first stage finished."""
        return {
            "power matching": self.power,
            "data": [self.data],
            "simulations": self.simulations,
            "modulated skies": self.modulated,
            "N1 pairs": self.n1_pairs,
            "held-out skies": list(dict.fromkeys(chain(*self.held_out))),
        }

    def _task(self, kind: TaskKind, index: int, *read: int) -> Task:
        """Return the task of a simulation, which reads the files of the simulations ``read``."""
        observed = [side.observed for side in self._settings.sides]
        splits = [s for i in read for maps in observed for s in sky_files.simulation_files(maps, i)]
        inputs = [path for split in splits for path in split.paths]
        if potential := sky_files.potential_file(self._settings, index):
            inputs.append(potential)
        return Task(kind, index, self._variant, tuple(map(self._identify, inputs)), read)
