"""The build, from objects. docs/stages.md shows how to bring your own."""

import resource
import sys
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from cmblenslike.base.files import user_path
from cmblenslike.build.analysis import Analysis
from cmblenslike.build.keys import Key
from cmblenslike.build.null_tests import null_tests, series
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.reduce.analytic import AnalyticModel
from cmblenslike.build.reduce.measurements import SkyRecords
from cmblenslike.build.reduce.reconstructed import Reconstructed
from cmblenslike.build.reduce.reduction import BuildResult, Reduction
from cmblenslike.build.schedule import Schedule, analytic_cost, jobs_of, records_of
from cmblenslike.build.screening.skies import screened
from cmblenslike.build.screening.uses import Uses
from cmblenslike.build.stale import require_fresh
from cmblenslike.build.store import Store
from cmblenslike.build.store.blind import keep_blind
from cmblenslike.build.store.records import Record, Task, to_arrays
from cmblenslike.build.work import ReconstructionWorker, SpectraWorker, Worker

_FIRST_SIMULATIONS = 8  # Of the user's, which are judged before the rest are run.


@dataclass(frozen=True)
class Cost:
    """What the rest of a build would take in one process, estimated from one sky of each kind."""

    tasks: int
    """The number of skies."""
    seconds: float
    memory_bytes: int
    disk_bytes: int

    def __str__(self) -> str:
        return (
            f"Left to do: {self.tasks} tasks\n"
            f"Time: {tqdm.format_interval(self.seconds)} in one process, before combining them\n"
            f"Memory: {self.memory_bytes / 1e9:.1f} GB a process\n"
            f"Disk: {self.disk_bytes / 1e9:.2f} GB"
        )


class Pipeline(Analysis):
    """An `Analysis` that can be run. It takes the same arguments.

    Each sky goes from its `Sims` through a `Filter` and a `Reconstruction` into the store. The
    stored skies are then reduced to bandpowers, their covariance and the null tests.
    """

    def run(
        self,
        store: Path | str,
        ranks: Ranks = Ranks(),  # noqa: B008
        *,
        progress: bool = True,
    ) -> BuildResult | None:
        """Make the data set, doing only what the folder ``store`` does not yet hold.

        The other arguments, the result and the errors are those of `cmblenslike.build.run.build`.
        """
        with ranks.failing_together(), threadpool_limits(ranks.threads):
            root, model = user_path(store).absolute(), cache(partial(AnalyticModel, self))
            ranks.on_first(partial(keep_blind, root, self.blind))
            if ranks.size == 1:
                model()  # It refuses bad bins. Other ranks would wait for it, so there it is later.
            spectra, named = self.workers(root)
            schedule = Schedule(_distinct(spectra, named), root, ranks, progress=progress)
            self._fill(schedule, spectra, lambda: model().prepare())
            main = SkyRecords(spectra[0], ranks)
            records = {name: Reconstructed(worker, ranks) for name, worker in named.items()}
            if ranks.rank > 0:
                return None
            reduction = Reduction(model(), main, records)
            return reduction.result(partial(null_tests, reduction), series(reduction))

    def workers(self, root: Path) -> tuple[list[SpectraWorker], dict[str, ReconstructionWorker]]:
        """Return those of the spectra, with that of `sims` first, and of each reconstruction.

        Other maps' spectra are taken only so that their simulations can be checked.
        """
        checks = {own: Uses(self, own).power_check for own in self.observed if own.is_foreign}
        spectra = [SpectraWorker(self, self.sims, root, checks.pop(self.sims, None))]
        plain = replace(self, held_out=())
        spectra += [
            SpectraWorker(plain, s, root, c) for s, c in checks.items() if s.sims_form != "ours"
        ]
        named = self.reconstructions.items()
        return spectra, {name: ReconstructionWorker(self, own, root) for name, own in named}

    def _fill(
        self, schedule: Schedule, spectra: Sequence[Worker], meanwhile: Callable[[], None]
    ) -> None:
        """Carry out every task, while the first rank screens the user's skies."""
        workers, ranks, stages = schedule.workers, schedule.ranks, jobs_of(schedule.workers)
        screenings = screened(self) if ranks.rank == 0 else {}
        for sims in self.every_sims:
            sims.prepare(schedule.keep)
        require_fresh(workers if ranks.rank == 0 else [])
        foreign = [w for w in spectra if w.sims in self.observed and w.sims.sims_form != "ours"]

        def judge(chosen: slice) -> None:
            for worker in foreign if ranks.rank == 0 else []:
                records = map(worker.store.read, worker.simulations[chosen])
                screenings[worker.sims].add_simulations(list(records))

        first = max(_FIRST_SIMULATIONS, ranks.size - 1) if foreign else 0
        if first:
            jobs = stages["simulations"]
            schedule.carry_out({"data": stages.pop("data"), "first simulations": jobs[:first]})
            stages["simulations"] = jobs[first:]
            judge(slice(first))
        schedule.carry_out(stages, meanwhile, analytic_cost(self))
        judge(slice(first, None))
        for worker in workers:
            worker.forget()

    def cost(self, store: Path | str, *, also_done: Collection[Path] = ()) -> Cost:
        """Check the input, time one sky of each kind that is left, and write nothing.

        ``also_done`` are the paths of records that will be there without any work.
        """
        root, trials = user_path(store), list[tuple[int, float, int]]()
        _checked_bins = AnalyticModel(self)  # Kept, since its matrices count towards the memory.
        workers = _distinct(*self.workers(root))
        screened(self)

        def is_left(own: Store, task: Task) -> bool:
            return task not in own and own.path(task) not in also_done

        def tried(skies: int, work: Callable[[], Sequence[Record]]) -> Sequence[Record]:
            start, records = time.perf_counter(), work()
            size = sum(array.nbytes for own in records for array in to_arrays(own).values())
            trials.append((skies, skies * (time.perf_counter() - start), skies * size))
            return records

        def keep(key: Key, tasks: Sequence[Task], work: Callable[[Task], Record]) -> list[Record]:
            left = sum(map(partial(is_left, Store.for_key(root, key)), tasks))
            return list(tried(left, lambda: [work(tasks[0])])) * len(tasks)

        def carried_out(job: dict[Worker, Task]) -> list[Record]:
            return [record for *_, record in records_of(job)]

        for sims in self.every_sims:
            sims.prepare(keep)
        for stage, jobs in jobs_of(workers).items():
            every = [{workers[n]: task for n, task in job.items()} for job in jobs]
            left = [{w: t for w, t in job.items() if is_left(w.store, t)} for job in every]
            if left := list(filter(None, left)):
                if stage == "simulations" and len(left) > 1:
                    carried_out(left[0])  # So that the one that is timed has a neighbour.
                tried(len(left), partial(carried_out, left[:2][-1]))
        unit = 1 if sys.platform == "darwin" else 1024  # macOS counts bytes, and Linux KiB.
        peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        skies, seconds, disk = map(sum, zip((0, 0, 0), *trials, strict=True))
        return Cost(skies, seconds, peak, disk)


def _distinct(spectra: Sequence[Worker], named: Mapping[str, Worker]) -> list[Worker]:
    """Leave out a worker whose tasks another has, as two that differ only in their bins do."""
    workers = *spectra, *named.values()
    return list({(own.store, repr(own.stages)): own for own in workers}.values())
