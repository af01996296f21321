"""Filling a build's store: which rank carries out which task, and when.

Each rank gets a run of neighbouring simulations. Every one of those is paired with the data and
with the simulation before it, yet no sky is made twice. The first rank opens with the data, and
each other rank with the *last* sky of its run. One exchange then gives everyone the filtered data
and the sky before their run, after which no rank needs another until the reduction.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from heapq import heapify, heapreplace
from itertools import pairwise
from typing import TypeAlias

from cmblenslike.base.progress import progress_bar
from cmblenslike.build.context import BuildContext
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.screening.skies import Screening
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.skies.simulated import Stream
from cmblenslike.build.store.dated_records import require_current_data
from cmblenslike.build.store.records import Task
from cmblenslike.build.work import Worker

Stages: TypeAlias = Mapping[str, Sequence[Task]]

_FIRST_SIMULATIONS = 8  # Of the user's, which are judged before the rest are run.


def analytic_cost(settings: BuildSettings) -> int:
    """Return about how many skies could be made in the time of the reduction's analytic part."""
    if settings.filter.kind == "optimal":
        return 0
    return 4 if settings.mask else 1  # Most of it is transforms of the mask's powers and edges.


def shares(stages: Stages, size: int, *, head_start: int = 0) -> list[dict[str, Sequence[Task]]]:
    """Give each of ``size`` ranks a run of each stage, so that all have about as many tasks.

    The first rank gets the data and the highest runs, and ``head_start`` fewer tasks than the rest.
    """
    loads = [(head_start if rank == 0 else 0, rank) for rank in range(size)]
    result: list[dict[str, Sequence[Task]]] = [{} for _ in loads]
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


def screened(context: BuildContext, worker: Worker) -> Screening:
    """Judge the user's data, and what the store holds of them."""
    data = worker.data_sky()
    require_current_data(context, data)
    return Screening(context, data)


class Schedule:
    """Carries out what is left of a build's plan. Every rank makes one, and calls `run`."""

    def __init__(self, context: BuildContext, ranks: Ranks, *, progress: bool) -> None:
        self._context, self._ranks, self._worker = context, ranks, Worker(context)
        # With many ranks the first has no skies, but the last always has.
        self._progress = progress and ranks.rank == ranks.size - 1
        self._data_is_shared = False

    def run(self, meanwhile: Callable[[], None]) -> None:
        """Fill the store, while the first rank screens the user's skies.

        If there are other ranks, the first calls ``meanwhile`` in place of some of its skies.
        """
        context, ranks = self._context, self._ranks
        settings, plan, screening = context.settings, context.plan, None
        if ranks.rank == 0 and settings.has_data:
            screening = screened(context, self._worker)
            context.contents.remember(context.store)
        stages = plan.stages
        self._carry_out({"power matching": stages.pop("power matching")})
        judged = 0
        if settings.has_simulation_files:
            judged = max(_FIRST_SIMULATIONS, ranks.size - 1)
            first, stages["simulations"] = plan.simulations[:judged], plan.simulations[judged:]
            self._carry_out({"data": stages.pop("data"), "first simulations": first})
            if screening:
                screening.add_simulations(first)
        self._carry_out(stages, meanwhile, analytic_cost(settings))
        if screening and judged:
            screening.add_simulations(plan.simulations[judged:])

    def _carry_out(
        self, stages: Stages, meanwhile: Callable[[], None] | None = None, head_start: int = 0
    ) -> None:
        """Return once the store holds every task of ``stages``."""
        ranks, worker, store = self._ranks, self._worker, self._context.store
        left = ranks.on_first(lambda: {name: store.lacking(part) for name, part in stages.items()})
        kinds = {task.kind for tasks in left.values() for task in tasks}
        mine = shares(left, ranks.size, head_start=head_start)[ranks.rank]
        if ranks.size > 1 and self._context.plan.power and kinds - {"power"}:
            worker.shortfall = ranks.on_first(lambda: worker.shortfall)
        if ranks.size > 1 and "simulation" in kinds:
            self._open([t for tasks in mine.values() for t in tasks if t.kind == "simulation"])
        if meanwhile and ranks.size > 1 and ranks.rank == 0:
            meanwhile()
        for stage, tasks in mine.items():
            shown = self._progress and bool(tasks)
            following = dict(pairwise(tasks))
            for task in progress_bar(tasks, stage, unit="sky", shown=shown):
                if task in following:
                    worker.expect(following[task])
                # Another build in the same folder may have got there first.
                if task not in store:
                    store.write(task, worker.run(task))
        ranks.wait()

    def _open(self, run: Sequence[Task]) -> None:
        """Make the one sky that other ranks need of this one, and exchange it."""
        ranks, worker = self._ranks, self._worker
        last = {}
        if run and (ranks.rank > 0 or self._data_is_shared):
            key = Stream.SIMULATION, run[-1].index
            last[key] = worker.prepared(*key)
        if not self._data_is_shared:
            key = Stream.DATA, 0
            worker.ready[key] = ranks.on_first(partial(worker.prepared, *key))
            self._data_is_shared = True
        worker.ready |= last
        # Where the store already has some simulations, that sky may not be our neighbour.
        for key, sky in ranks.from_next(last).items():
            if run and key == (Stream.SIMULATION, run[0].index - 1):
                worker.ready[key] = sky
