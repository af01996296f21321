"""Which of version 0.1's records of the user's files can still be trusted.

That version knew a simulation's files only by name, size and date. It also left the monopole and
dipole in harmonics, where a mask spreads them, and its records' names do not show that.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.build.context import BuildContext
from cmblenslike.build.plan import Plan
from cmblenslike.build.skies.files import FileSkies, data_files
from cmblenslike.build.skies.simulated import Sky
from cmblenslike.build.store.records import Record, Task
from cmblenslike.maps.grids import lmax_of
from cmblenslike.maps.harmonics import truncate

_ROUNDING = 1e-4
_LARGE_SCALES = slice(2, 31)


def require_current_data(context: BuildContext, data: Sky) -> None:
    """Refuse a store in which the data's record is not what their harmonics give today."""
    store, task = context.store, context.plan.data
    kinds = [context.headers[split.paths[0]].kind for split in data_files(context.settings)]
    if "alm" in kinds and task in store and not _same_large_scales(store.read(task), data):
        raise InputError(
            f"the records in {store.folder} are from a version that left the monopole and dipole "
            "in the data's harmonics, and are wrong. Delete that folder, or give another --store"
        )


def _same_large_scales(record: Record, sky: Sky) -> bool:
    stored, found = record["pseudo"]["tt"], sky.observation.spectra["tt"]
    return np.allclose(stored[_LARGE_SCALES], found[_LARGE_SCALES], rtol=1e-2)


class DatedRecords:
    """Serves a record named by dates, if the files of each sky behind it still give its spectra."""

    def __init__(self, context: BuildContext, files: FileSkies) -> None:
        self._store, self._files = context.store, files
        self._dated = context.dated_plan
        self._counterparts = dict(zip(_tasks(context.plan), _tasks(self._dated), strict=True))
        self._verified: dict[int, Record | None] = {}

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
        return self._store.read(dated) | (self._verified[task.index] or {})

    def _own_spectra(self, index: int) -> Record | None:
        """Return what a record now keeps of this sky's splits, or None if it is another sky."""
        dated = self._dated.simulations[index]
        if dated not in self._store:
            return None
        record, sky = self._store.read(dated), self._files.simulation(index)
        stored, found = record["pseudo"], sky.observation.spectra
        pairs: list[tuple[NDArray[Any], NDArray[Any]]]
        pairs = [(stored[name][2:], found[name][2:]) for name in found]
        if sky.potential is not None and "potential" in record:
            potential = record["potential"]
            pairs.append((potential, truncate(sky.potential, lmax_of(potential))))
        same = all(np.median(np.abs(a - b) - _ROUNDING * np.abs(a)) <= 0 for a, b in pairs)
        return sky.inputs if same and _same_large_scales(record, sky) else None


def _tasks(plan: Plan) -> list[Task]:
    return [*plan.power, *plan.simulations, *plan.modulated]
