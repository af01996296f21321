"""Reading a build's records back as spectra, with the mean field removed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import add
from typing import TypeAlias

import numpy as np

from cmblenslike.build.parallel import Ranks
from cmblenslike.build.reconstruction import power_between
from cmblenslike.build.sims import Form
from cmblenslike.build.store.records import Record, Task, to_arrays, to_record
from cmblenslike.build.work import ReconstructionWorker, Worker, own_spectra
from cmblenslike.maps.dipole import dipole_components
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import cross_spectrum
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
    def halves(self) -> list[Harmonics]:
        """The two independent mean fields."""
        return [total / count for total, count in zip(self.sums, self.counts, strict=True)]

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
        return _joined(
            [to_record({n: a[None] for n, a in own if not np.iscomplexobj(a)}) for own in records]
        )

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


class Powers(SkyRecords):
    """Those of a reconstruction, with any mean field removed."""

    worker: ReconstructionWorker

    def __init__(self, worker: ReconstructionWorker, ranks: Ranks) -> None:
        self.mean_field: MeanField | None = None
        if not worker.reconstruction.is_isotropic:
            count, store = len(worker.simulations), worker.store
            sums = np.zeros((2, *store.read(worker.data)["estimate"].shape), complex)
            for task in ranks.share(worker.simulations):
                sums[task.index % 2] += store.read(task)["estimate"]
            self.mean_field = MeanField(ranks.combined(sums, add), (count - count // 2, count // 2))
        super().__init__(worker, ranks)

    def _read(self, task: Task) -> Record:
        record = super()._read(task)
        if self.mean_field is None:
            return record
        index = task.index if task.kind in ("simulation", "unpaired") else None
        first, second = self.mean_field.removed_from(record["estimate"], index)
        whole, one, other = (estimate[0, 0] for estimate in (record["estimate"], first, second))
        # Each side is crossed with the half that was removed from the other.
        crossed = cross_spectrum(one, whole - other) + cross_spectrum(other, whole - one)
        record |= own_spectra(first, second, record)
        record["with_mean_field"], record["first_power"] = crossed / 2, cross_spectrum(one, other)
        record["dipole"] = dipole_components(whole[None])
        return record

    @property
    def modulated(self) -> Iterator[Record]:
        """The records of the modulated skies, read one at a time."""
        return map(self.worker.store.read, self.worker.modulated)

    @property
    def mean_field_power(self) -> Array | None:
        """The unnormalized power of the mean field, between its two halves."""
        halves = self.mean_field.halves if self.mean_field else None
        return power_between(halves[0], halves[1]) if halves else None


def _joined(stacks: list[Stack]) -> Stack:
    """Move the rows of ``stacks`` into one, an array at a time."""
    columns: dict[str, list[Array]] = {}
    while stacks:
        for name, rows in to_arrays(stacks.pop(0)).items():
            columns.setdefault(name, []).append(rows)
    return to_record({name: np.concatenate(columns.pop(name)) for name in list(columns)})
