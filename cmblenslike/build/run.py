"""Running a build: what is left to do, on which rank, and at what cost."""

import resource
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from cmblenslike.build.context import BuildContext
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.reduce import BuildResult, Reduction
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.store import Task
from cmblenslike.build.work import Worker
from cmblenslike.files import require_writable
from cmblenslike.theory.cosmology import Fiducial


@dataclass(frozen=True)
class Cost:
    """What the rest of a build would take in one process, estimated from one task of each kind."""

    tasks: int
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


def build(
    settings: BuildSettings,
    store: Path,
    *,
    fiducial: Fiducial | None = None,
    ranks: Ranks = Ranks(),  # noqa: B008
    progress: bool = True,
) -> BuildResult | None:
    """Do what ``store`` does not yet hold, and return the result on the first rank.

    A ``fiducial`` takes the place of the settings' cosmology.
    """
    with ranks.failing_together(), threadpool_limits(ranks.threads):
        context = BuildContext.from_settings(settings, store, fiducial, ranks)
        reduction = Reduction(context) if ranks.rank == 0 else None
        worker, records = Worker(context), context.store
        for stage, tasks in context.plan.stages.items():
            ranks.wait()
            mine = ranks.share([task for task in tasks if task not in records])
            silent = not (progress and mine) or ranks.rank > 0
            for task in tqdm(mine, desc=stage, disable=silent, unit="sky", smoothing=0.1):
                # Another build in the same folder may have got there first.
                if task not in records:
                    records.write(task, worker.run(task))
        del worker
        ranks.wait()
        return reduction.run() if reduction else None


def build_to_file(
    settings: BuildSettings, output: Path, store: Path, *, replace: bool = False
) -> str | None:
    """Build on every rank of this job, and write the data set with its report beside it.

    The first rank returns the checks that the build made, as text.
    """
    ranks, picture = Ranks.from_environment(), output.with_suffix(".report.png")
    with ranks.failing_together():
        require_writable(output, replace=replace)
        require_writable(picture)
    result = build(settings, store, ranks=ranks)
    if result is None:
        return None
    from cmblenslike.build.checks import describe_checks
    from cmblenslike.build.report import plot_report

    plot_report(result, picture)
    result.dataset.save(output)
    return f"{describe_checks(result)}\nWrote {output} and {picture}"


def estimate_cost(settings: BuildSettings, store: Path) -> Cost:
    """Check the input, time one task of each kind that is left, and write nothing."""
    context = BuildContext.from_settings(settings, store, None, Ranks())
    worker, records = Worker(context), context.store
    _checked_bins = Reduction(context)  # Kept, since its matrices count towards the memory.
    total, seconds, disk = 0, 0.0, 0
    for tasks in context.plan.stages.values():
        if left := sum(task not in records for task in tasks):
            if tasks[0].kind == "simulation":
                worker.run(Task("simulation", 0))  # So that the one timed has a neighbour.
            start = time.perf_counter()
            record = worker.run(tasks[min(1, len(tasks) - 1)])
            total += left
            seconds += left * (time.perf_counter() - start)
            disk += left * sum(array.nbytes for array in record.values())
    unit = 1 if sys.platform == "darwin" else 1024
    peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(total, seconds, peak, disk)
