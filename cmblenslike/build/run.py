"""Running a build: what is left to do, on which rank, and at what cost."""

import resource
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from cmblenslike.base.files import user_path
from cmblenslike.base.progress import progress_bar
from cmblenslike.build.context import BuildContext
from cmblenslike.build.memory import require_room
from cmblenslike.build.outputs import Outputs
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.reduce.reduction import BuildResult, Reduction
from cmblenslike.build.screening.skies import Screening
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.store.dated_records import require_current_data
from cmblenslike.build.store.records import Task, to_arrays
from cmblenslike.build.work import Worker
from cmblenslike.theory.cosmology import Fiducial

_FIRST_SIMULATIONS = 8  # Of the user's, which are judged before the rest are run.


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
    """Make a data set from maps and simulations, doing only what ``store`` does not yet hold.

    The input is checked first. Then each sky is read or simulated, filtered, reconstructed and
    stored, so a build that was stopped carries on where it was. Last, the stored skies are combined
    into bandpowers and their covariance.

    Parameters
    ----------
    settings
        The maps, the simulations and the bandpowers, as from ``BuildSettings.from_file``.
    store
        The folder for finished work, which is made if need be. Several builds may share one.
    fiducial
        Spectra that take the place of the settings' ``cosmology``.
    ranks
        The processes that share the skies: by default, this one alone. Under ``mpiexec``, every
        rank passes ``Ranks.from_environment()``.
    progress
        Whether the first rank shows its progress on standard error.

    Returns
    -------
    BuildResult or None
        The result on the first rank, and None on the others. ``result.dataset.save(path)`` writes
        the data set.

    Raises
    ------
    InputError
        If a file is unreadable or does not fit the settings, the build cannot fit in memory, or the
        simulations contradict its covariance. Finished skies are kept. With several ranks, any
        error is printed and ends the job instead.
    """
    with ranks.failing_together(), threadpool_limits(ranks.threads):
        store = user_path(store)
        require_room(settings, store, processes=ranks.on_this_node)
        context = BuildContext.from_settings(settings, store, fiducial, ranks, progress=progress)
        reduction = Reduction(context) if ranks.rank == 0 else None
        _fill_store(context, ranks, progress=progress and ranks.rank == 0)
        return reduction.run() if reduction else None


def _screened(context: BuildContext, worker: Worker) -> Screening:
    """Judge the user's data, and what the store holds of them."""
    data = worker.data_sky()
    require_current_data(context, data)
    return Screening(context, data)


def _fill_store(context: BuildContext, ranks: Ranks, *, progress: bool) -> None:
    """Carry out what is left of each stage, while the first rank screens the user's skies."""
    settings, worker, records = context.settings, Worker(context), context.store
    screening = None
    if ranks.rank == 0 and settings.has_data:
        screening = _screened(context, worker)
        context.contents.remember(records)

    def carry_out(stage: str, tasks: Sequence[Task]) -> None:
        ranks.wait()
        mine = ranks.share([task for task in tasks if task not in records])
        for task in progress_bar(mine, stage, unit="sky", shown=progress and bool(mine)):
            # Another build in the same folder may have got there first.
            if task not in records:
                records.write(task, worker.run(task))
        ranks.wait()

    for stage, tasks in context.plan.stages.items():
        if settings.has_simulation_files and tasks is context.plan.simulations:
            first = max(_FIRST_SIMULATIONS, ranks.size)
            for name, part in (f"first {stage}", tasks[:first]), (stage, tasks[first:]):
                carry_out(name, part)
                if screening:
                    screening.add_simulations(part)
        else:
            carry_out(stage, tasks)


def build_to_file(
    settings: BuildSettings, output: Path, store: Path, *, replace: bool = False
) -> str | None:
    """Build on every rank of this job, and write the data set with its report beside it.

    Parameters
    ----------
    settings, store
        As for `build`.
    output
        The data set's file. The report of ``a.npz`` is ``a.report.png``.
    replace
        Whether a data set that is already at ``output`` may be replaced.

    Returns
    -------
    str or None
        The checks that the build made, as text, on the first rank. None on the others.
    """
    ranks = Ranks.from_environment()
    with ranks.failing_together():
        outputs = Outputs.at(user_path(output), replace=replace)
    result = build(settings, store, ranks=ranks)
    if result is None:
        return None
    from cmblenslike.build.checks import describe_checks
    from cmblenslike.build.report import plot_report

    outputs.write(result.dataset.save, partial(plot_report, result), user_path(store))
    return f"{describe_checks(result)}\nWrote {output} and {outputs.report}"


def estimate_cost(settings: BuildSettings, store: Path) -> Cost:
    """Check the input, time one task of each kind that is left, and write nothing.

    Parameters
    ----------
    settings, store
        As for `build`.
    """
    context = BuildContext.from_settings(settings, user_path(store), None, Ranks())
    worker, records = Worker(context), context.store
    _checked_bins = Reduction(context)  # Kept, since its matrices count towards the memory.
    if settings.has_data:
        _screened(context, worker)
    total, seconds, disk = 0, 0.0, 0
    for tasks in context.plan.stages.values():
        if left := sum(task not in records for task in tasks):
            if tasks[0].kind == "simulation":
                worker.run(Task("simulation", 0))  # So that the one timed has a neighbour.
            start = time.perf_counter()
            record = worker.run(tasks[min(1, len(tasks) - 1)])
            total += left
            seconds += left * (time.perf_counter() - start)
            disk += left * sum(array.nbytes for array in to_arrays(record).values())
    unit = 1 if sys.platform == "darwin" else 1024  # macOS counts bytes, and Linux KiB.
    peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(total, seconds, peak, disk)
