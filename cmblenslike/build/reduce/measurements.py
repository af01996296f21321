"""Reading a build's records back as spectra, and the mean field of its estimates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from cmblenslike.build.parallel import Ranks
from cmblenslike.build.sims import Form
from cmblenslike.build.store.records import Record, Task, to_arrays, to_record
from cmblenslike.build.work import Worker
from cmblenslike.maps.grids import Harmonics
from cmblenslike.theory.spectra import Array

Stack: TypeAlias = Record
"""The records of several skies, without harmonics. Arrays gain a first axis over the skies."""


@dataclass(frozen=True, eq=False)
class MeanField:
    """The mean estimates of the even and of the odd simulations (Marzouk et al. Eq. 2.23)."""

    sums: Harmonics
    """As (half, estimator, row, coefficient)."""
    counts: tuple[int, int]

    @property
    def halves(self) -> tuple[Harmonics, Harmonics]:
        """The two independent mean fields."""
        return self.sums[0] / self.counts[0], self.sums[1] / self.counts[1]

    def removed_from(self, estimate: Harmonics, simulation: int | None) -> list[Harmonics]:
        """Subtract each half's mean. A ``simulation`` is first taken out of its own half."""
        results = []
        for half, (total, count) in enumerate(zip(self.sums, self.counts, strict=True)):
            if simulation is not None and simulation % 2 == half:
                total, count = total - estimate, count - 1
            results.append(estimate - total / count)
        return results


class SkyRecords:
    """The spectra in one worker's finished records, whole on the first rank alone."""

    def __init__(self, worker: Worker, ranks: Ranks) -> None:
        """Each rank reads its share, holding one sky's harmonics at a time."""
        self.worker, self.instrument = worker, worker.sims.instrument
        self.data, self.simulations, *self.held_out = (
            _joined(ranks.gathered(self.of(ranks.share(tasks))))
            for tasks in ([worker.data], worker.simulations, *worker.held_out)
        )

    def of(self, tasks: Sequence[Task]) -> Stack:
        """Return the spectra of the data, of simulations, or of held-out skies."""
        records = (to_arrays(self._read(task)).items() for task in tasks)
        spectra = ({n: a[None] for n, a in own if not np.iscomplexobj(a)} for own in records)
        return _joined(list(map(to_record, spectra)))

    def tested(self, group: int | None) -> Stack:
        """Return the spectra of a ``group`` of held-out skies or, for None, the data's."""
        return self.data if group is None else self.held_out[group]

    def form(self, group: int | None) -> Form:
        """Return that of the `tested` skies."""
        worker = self.worker
        if group is None:
            return worker.sims.data_form
        return worker.held_out_forms[group] or worker.sims.sims_form

    def _read(self, task: Task) -> Record:
        return self.worker.store.read(task)


def _joined(stacks: list[Stack]) -> Stack:
    """Move the rows of ``stacks`` into one, an array at a time."""
    columns: dict[str, list[Array]] = {}
    while stacks:
        for name, rows in to_arrays(stacks.pop(0)).items():
            columns.setdefault(name, []).append(rows)
    return to_record({name: np.concatenate(columns.pop(name)) for name in list(columns)})
