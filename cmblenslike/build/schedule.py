"""Filling a build's store: which rank carries out which task, and when.

Each rank gets a run of neighbouring simulations. Every one of those is paired with the data and
with the simulation before it, yet no sky is made twice. The first rank opens with the data, and
each other rank with the *last* sky of its run. One exchange then gives everyone the filtered data
and the sky before their run, after which no rank needs another until the reduction.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from heapq import heapify, heapreplace
from itertools import chain, zip_longest
from math import ceil
from pathlib import Path
from typing import TypeAlias, TypeVar

from cmblenslike.base.progress import progress_bar
from cmblenslike.build.analysis import Analysis
from cmblenslike.build.keys import Key
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.sims import DATA, Stream, Which
from cmblenslike.build.store import Store
from cmblenslike.build.store.records import Record, Task
from cmblenslike.build.work import Worker, give_skies, give_sky
from cmblenslike.theory.cosmology import LENSING_MARGIN

Job: TypeAlias = Mapping[int, Task]
"""The tasks of one sky, by the number of their worker."""
_Item = TypeVar("_Item")

_MASK_COST, _LARGEST_HEAD_START = 12, 4  # In skies. They set only the balance between ranks.


def analytic_cost(analysis: Analysis) -> int:
    """Return about how many skies could be made in the time of the reduction's analytic part."""
    instrument = analysis.sims.instrument
    if instrument.keeps_maps or instrument.apodized is None:
        return int(not instrument.keeps_maps)
    # Most of it is transforms of the mask's powers and edges, while a sky is lensed past lmax.
    beyond = LENSING_MARGIN if analysis.sims.sims_form == "ours" else 0
    return min(ceil(_MASK_COST / (1 + beyond / instrument.lmax) ** 3), _LARGEST_HEAD_START)


def shares(
    stages: Mapping[str, Sequence[_Item]], size: int, *, head_start: int = 0
) -> list[dict[str, Sequence[_Item]]]:
    """Give each of ``size`` ranks a run of each stage, so that all have about as many tasks.

    The first rank gets the data and the highest runs, and ``head_start`` fewer tasks than the rest.
    """
    loads = [(head_start if rank == 0 else 0, rank) for rank in range(size)]
    result: list[dict[str, Sequence[_Item]]] = [{} for _ in loads]
    for stage, tasks in stages.items():
        counts = [0] * size
        if stage == "data":
            counts[0] = len(tasks)
            loads = [(load + counts[rank], rank) for load, rank in loads]
        else:
            heapify(loads)
            for _ in tasks:
                load, rank = loads[0]
                counts[rank] += 1
                heapreplace(loads, (load + 1, rank))
        stop = len(tasks)
        for share, count in zip(result, counts, strict=True):
            share[stage], stop = tasks[stop - count : stop], stop - count
    return result


def jobs_of(workers: Sequence[Worker]) -> dict[str, list[Job]]:
    """Gather the tasks of each stage by their sky. All workers list the skies in one order."""
    stages = [worker.stages for worker in workers]
    return {
        name: [
            {number: task for number, task in enumerate(sky) if task}
            for sky in zip_longest(*(own[name] for own in stages))
        ]
        for name in stages[0]
    }


def records_of(job: Mapping[Worker, Task]) -> Iterable[tuple[Worker, Task, Record]]:
    """Carry out the tasks of one sky."""
    give_skies(job)
    return ((worker, task, worker.finish(task)) for worker, task in job.items())


class Schedule:
    """Carries out what the store lacks of some workers' tasks. Every rank makes one."""

    def __init__(
        self, workers: Sequence[Worker], root: Path, ranks: Ranks, *, progress: bool
    ) -> None:
        self.workers, self._root, self.ranks = workers, root, ranks
        # With many ranks the first has no skies, but the last always has.
        self._progress = progress and ranks.rank == ranks.size - 1
        self._have_data: set[int] = set()

    def keep(self, key: Key, tasks: Sequence[Task], work: Callable[[Task], Record]) -> list[Record]:
        """Serve `Sims.prepare`."""
        store, ranks = Store.for_key(self._root, key), self.ranks
        mine = ranks.share(ranks.on_first(lambda: [task for task in tasks if task not in store]))
        for task in self._shown(mine, "preparing"):
            store.write(task, work(task))
        ranks.wait()
        return ranks.on_first(lambda: list(map(store.read, tasks)))

    def _shown(self, skies: Sequence[_Item], stage: str) -> Iterable[_Item]:
        return progress_bar(skies, stage, unit="sky", shown=self._progress and bool(skies))

    def _lacking(self, job: Job) -> Job:
        return {n: task for n, task in job.items() if task not in self.workers[n].store}

    def carry_out(
        self,
        stages: Mapping[str, Sequence[Job]],
        meanwhile: Callable[[], object] | None = None,
        head_start: int = 0,
    ) -> None:
        """Return once the store holds every task of ``stages``.

        If there are other ranks, the first calls ``meanwhile`` in place of ``head_start`` skies.
        """
        ranks, workers = self.ranks, self.workers
        left = ranks.on_first(
            lambda: {n: list(filter(None, map(self._lacking, jobs))) for n, jobs in stages.items()}
        )
        mine = shares(left, ranks.size, head_start=head_start)[ranks.rank]
        if ranks.size > 1:
            self._exchange(list(chain(*left.values())), list(chain(*mine.values())))
            if meanwhile and ranks.rank == 0:
                meanwhile()
        for stage, jobs in mine.items():
            for place, job in enumerate(self._shown(jobs, stage)):
                for following in jobs[place + 1 : place + 2]:
                    for number, task in following.items():
                        workers[number].expect(task)
                # Another build in the same folder may have got there first.
                wanted = {workers[number]: task for number, task in self._lacking(job).items()}
                for worker, task, record in records_of(wanted):
                    worker.store.write(task, record)
        ranks.wait()

    def _exchange(self, left: Sequence[Job], mine: Sequence[Job]) -> None:
        """Make the one sky that other ranks need of this one, and hand it on."""
        ranks, workers = self.ranks, self.workers
        paired = {n for job in left for n, task in job.items() if task.kind == "simulation"}
        if not paired:
            return
        run = [job for job in mine if any(task.kind == "simulation" for task in job.values())]
        without_data, last = sorted(paired - self._have_data), {}
        if run and (ranks.rank > 0 or not without_data):
            which = Which(Stream.SIMULATION, next(iter(run[-1].values())).index)
            give_sky(which, [(workers[number], task) for number, task in run[-1].items()])
            last = {(n, which): workers[n].ready[which] for n in paired & run[-1].keys()}
        if ranks.rank == 0 and without_data:
            first = [job for job in mine if any(task.kind == "data" for task in job.values())]
            takers = [workers[number] for number in sorted({*without_data, *chain(*first)})]
            give_sky(DATA, [(worker, worker.data) for worker in takers])
        for number in without_data:
            ready = workers[number].ready
            ready[DATA] = ranks.on_first(partial(ready.__getitem__, DATA))
        self._have_data |= paired
        # Where the store already has some simulations, the next rank's may not be our neighbour.
        for (number, which), sky in ranks.from_next(last).items():
            if run and number in run[0] and run[0][number].index == which.index + 1:
                workers[number].ready[which] = sky
