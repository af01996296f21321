"""The pieces of work that a build consists of."""

from collections.abc import Callable, Hashable
from pathlib import Path

from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.settings.simulations import HeldOutSettings
from cmblenslike.build.skies import files as sky_files
from cmblenslike.build.store import Store, Task


class Plan:
    """The tasks that some settings call for, by their purpose."""

    def __init__(
        self, settings: BuildSettings, store: Store, identify: Callable[[Path], Hashable]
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
            self.simulations = [
                task if task in store else self._task("unpaired", task.index, task.index)
                for task in self.simulations
            ]
        pairs = settings.lensing.n1_pairs if settings.lensing else 0
        self.n1_pairs = [Task("n1", index) for index in range(pairs)]
        modulated = settings.tau_nl.modulated if settings.tau_nl else 0
        self.modulated = [self._task("modulated", index, index) for index in range(modulated)]
        self.data = Task("data", 0, self._variant)
        self.held_out = [self._held_out(group) for group in settings.held_out]

    @property
    def stages(self) -> dict[str, list[Task]]:
        """The tasks in the order in which they run. A stage needs the first one finished."""
        return {
            "power matching": self.power,
            "data": [self.data],
            "simulations": self.simulations,
            "modulated skies": self.modulated,
            "N1 pairs": self.n1_pairs,
            "held-out skies": list(
                dict.fromkeys(task for group in self.held_out for task in group)
            ),
        }

    def _task(self, kind: str, index: int, *read: int) -> Task:
        splits = [split for i in read for split in sky_files.simulation_files(self._settings, i)]
        inputs = [path for paths, _ in splits for path in paths]
        if potential := sky_files.potential_file(self._settings, index):
            inputs.append(potential)
        return Task(kind, index, self._variant, tuple(map(self._identify, inputs)), read)

    def _held_out(self, group: HeldOutSettings) -> list[Task]:
        return [Task("held_out", i, group.truth.model_dump_json()) for i in range(group.count)]
