"""Filling a build's store: which rank carries out which task, and when.

Each rank gets a run of neighbouring simulations. Every one of those is paired with the data and
with the simulation before it, yet no sky is made twice. The first rank opens with the data, and
each other rank with the *last* sky of its run. One exchange then gives everyone the filtered data
and the sky before their run, after which no rank needs another until the reduction.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from heapq import heapify, heapreplace
from itertools import chain, zip_longest
from math import ceil
from typing import TypeAlias, TypeVar

from cmblenslike.base.progress import progress_bar
from cmblenslike.build.context import BuildContext
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.screening.skies import PatternCheck, Screening
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.skies.simulated import Stream
from cmblenslike.build.store.dated_records import require_current_data
from cmblenslike.build.store.records import Task
from cmblenslike.build.work import Worker

Job: TypeAlias = Mapping[int, Task]
"""The tasks of one sky, by the number of their part. Done in a row, they make that sky once."""
_Item = TypeVar("_Item")

_FIRST_SIMULATIONS = 8  # Of the user's, which are judged before the rest are run.
_MASK_COST, _LARGEST_HEAD_START = 12, 4  # In skies. They set only the balance between ranks.


def analytic_cost(settings: BuildSettings) -> int:
    """Return about how many skies could be made in the time of the reduction's analytic part."""
    if settings.filter.kind == "optimal":
        return 0
    if not settings.mask:
        return 1
    # Most of it is transforms of the mask's powers and edges, while a sky is lensed past lmax.
    reach = 1 if settings.has_simulation_files else settings.lmax / settings.unlensed_lmax
    return min(ceil(_MASK_COST * reach**3), _LARGEST_HEAD_START)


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


def screened(workers: Sequence[Worker]) -> list[Screening | None]:
    """Judge the user's data of each part, and what the store holds of them."""
    if not workers[0].context.settings.has_data:
        return [None] * len(workers)
    screenings, patterns = [], []
    for worker in workers:
        context, screening = worker.context, None
        if not context.settings.is_difference:
            data = worker.data_sky()
            if context.settings.is_as_observed:
                require_current_data(context, data)
                screening = Screening(context, data)
            patterns.append((PatternCheck(context, data), worker))
        screenings.append(screening)
    for index in range(max(check.simulations for check, _ in patterns)):
        for check, worker in patterns:
            if index < check.simulations:
                check.add(worker.simulation_sky(index))
    return screenings


def _jobs(tasks: Sequence[Sequence[Task]]) -> list[Job]:
    """Gather each part's ``tasks`` of one stage by their sky. All list the skies in one order."""
    skies = zip_longest(*tasks)
    return [{part: task for part, task in enumerate(sky) if task} for sky in skies]


class Schedule:
    """Carries out what is left of a build's plans. Every rank makes one, and calls `run`."""

    def __init__(self, contexts: Sequence[BuildContext], ranks: Ranks, *, progress: bool) -> None:
        self._contexts, self._ranks, self._workers = contexts, ranks, Worker.for_parts(contexts)
        # With many ranks the first has no skies, but the last always has.
        self._progress = progress and ranks.rank == ranks.size - 1
        self._with_shared_data: set[int] = set()

    def run(self, meanwhile: Callable[[], None]) -> None:
        """Fill the store, while the first rank screens the user's skies.

        If there are other ranks, the first calls ``meanwhile`` in place of some of its skies.
        """
        first, ranks, screenings = self._contexts[0], self._ranks, []
        settings, plans = first.settings, [context.plan for context in self._contexts]
        if ranks.rank == 0 and settings.has_data:
            found = zip(screened(self._workers), plans, strict=True)
            screenings = [(screening, plan) for screening, plan in found if screening]
            first.contents.remember(first.store)
        stages = {name: _jobs([plan.stages[name] for plan in plans]) for name in first.plan.stages}
        self._carry_out({"power matching": stages.pop("power matching")})
        judged = 0
        if settings.has_simulation_files:
            judged, jobs = max(_FIRST_SIMULATIONS, ranks.size - 1), stages["simulations"]
            stages["simulations"] = jobs[judged:]
            self._carry_out({"data": stages.pop("data"), "first simulations": jobs[:judged]})
            for screening, plan in screenings:
                screening.add_simulations(plan.simulations[:judged])
        self._carry_out(stages, meanwhile, analytic_cost(settings))
        for screening, plan in screenings if judged else []:
            screening.add_simulations(plan.simulations[judged:])

    def _lacking(self, jobs: Sequence[Job]) -> list[Job]:
        stores = [context.store for context in self._contexts]
        left = ({p: task for p, task in job.items() if task not in stores[p]} for job in jobs)
        return list(filter(None, left))

    def _carry_out(
        self,
        stages: Mapping[str, Sequence[Job]],
        meanwhile: Callable[[], None] | None = None,
        head_start: int = 0,
    ) -> None:
        """Return once the store holds every task of ``stages``."""
        ranks = self._ranks
        left = ranks.on_first(lambda: {name: self._lacking(jobs) for name, jobs in stages.items()})
        mine = shares(left, ranks.size, head_start=head_start)[ranks.rank]
        if ranks.size > 1:
            self._exchange(list(chain(*left.values())), list(chain(*mine.values())))
        if meanwhile and ranks.size > 1 and ranks.rank == 0:
            meanwhile()
        for stage, jobs in mine.items():
            shown = self._progress and bool(jobs)
            for place, job in enumerate(progress_bar(jobs, stage, unit="sky", shown=shown)):
                for following in jobs[place + 1 : place + 2]:
                    for part, task in following.items():
                        self._workers[part].expect(task)
                for part, task in job.items():
                    # Another build in the same folder may have got there first.
                    if task not in (store := self._contexts[part].store):
                        store.write(task, self._workers[part].run(task))
        ranks.wait()

    def _exchange(self, left: Sequence[Job], mine: Sequence[Job]) -> None:
        """Make the one sky that other ranks need of this one, and hand it on for every part."""
        ranks, runs = self._ranks, {}
        for part, worker in enumerate(self._workers):
            kinds = {job[part].kind for job in left if part in job}
            if worker.context.plan.power and kinds - {"power"}:
                worker.shortfall = ranks.on_first(partial(getattr, worker, "shortfall"))
            if "simulation" in kinds:
                tasks = [job[part] for job in mine if part in job]
                runs[part] = [task.index for task in tasks if task.kind == "simulation"]
        last = {
            (part, run[-1]): self._workers[part].prepared(Stream.SIMULATION, run[-1])
            for part, run in runs.items()
            if run and (ranks.rank > 0 or part in self._with_shared_data)
        }
        for part in sorted(runs.keys() - self._with_shared_data):
            worker, key = self._workers[part], (Stream.DATA, 0)
            worker.ready[key] = ranks.on_first(partial(worker.prepared, *key))
            self._with_shared_data.add(part)
        # Where the store already has some simulations, the next rank's may not be our neighbour.
        given = ranks.from_next(last) if runs else {}
        before = {key: sky for key, sky in given.items() if runs[key[0]][:1] == [key[1] + 1]}
        for (part, index), sky in (last | before).items():
            self._workers[part].ready[Stream.SIMULATION, index] = sky
