"""Taking over records that know the user's files only by name, size and date, as version 0.1's."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.files import unprefixed
from cmblenslike.build.context import BuildContext
from cmblenslike.build.plan import Plan
from cmblenslike.build.skies.files import FileSkies
from cmblenslike.build.store import Record, Task
from cmblenslike.theory.spectra import Spectra

_ROUNDING = 1e-4


def _by_date(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return path.name, status.st_size, status.st_mtime_ns


class DatedRecords:
    """Serves such a record once the files of every sky behind it give that sky's stored spectra."""

    def __init__(self, context: BuildContext, files: FileSkies) -> None:
        self._store, self._files = context.store, files
        self._dated = Plan(context.settings, context.store, _by_date)
        self._counterparts = dict(zip(_tasks(context.plan), _tasks(self._dated), strict=True))
        self._verified: dict[int, Spectra | None] = {}

    def record_for(self, task: Task) -> Record | None:
        """Return the record of ``task``, if an old one can stand for it."""
        dated = self._counterparts.get(task)
        if dated is None or dated not in self._store:
            return None
        for index in {*dated.skies, *(power.index for power in self._dated.power)}:
            if index not in self._verified:
                self._verified[index] = self._own_spectra(index)
            if self._verified[index] is None:
                return None
        return self._store.read(dated) | dict(self._verified[task.index] or {})

    def _own_spectra(self, index: int) -> Spectra | None:
        """Return what a record now keeps of this sky's splits, or None if it is another sky."""
        dated = self._dated.simulations[index]
        if dated not in self._store:
            return None
        record, sky = self._store.read(dated), self._files.simulation(index)
        stored, found = unprefixed("pseudo", record), sky.observation.spectra
        pairs: list[tuple[NDArray[Any], NDArray[Any]]]
        pairs = [(stored[name][2:], found[name][2:]) for name in found]
        if sky.potential is not None:
            pairs.append((record["potential"], sky.potential))
        same = all(np.median(np.abs(a - b) - _ROUNDING * np.abs(a)) <= 0 for a, b in pairs)
        return sky.inputs if same else None


def _tasks(plan: Plan) -> Iterator[Task]:
    yield from (*plan.power, *plan.simulations, *plan.modulated)
