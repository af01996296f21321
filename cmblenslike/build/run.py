"""Running a build: what is left to do, on which rank, and at what cost."""

import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from cmblenslike.base.files import user_path
from cmblenslike.build.context import contexts_of
from cmblenslike.build.memory import memory_for_skies, require_room
from cmblenslike.build.outputs import Outputs
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.products import map_outputs
from cmblenslike.build.reduce.measurements import Measurements
from cmblenslike.build.reduce.reduction import BuildResult, Reduction
from cmblenslike.build.schedule import Schedule, screened
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.store.blind import keep_blind
from cmblenslike.build.store.records import Task, to_arrays
from cmblenslike.build.work import Worker
from cmblenslike.dataset import DataSet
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
        Whether one rank shows its progress on standard error.

    Returns
    -------
    BuildResult or None
        The result on the first rank, and None on the others. ``result.dataset.save(path)`` writes
        the data set, and ``result.stored.save(path)`` does so even if it is blind.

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
        contexts = contexts_of(settings, store, fiducial, ranks, progress=progress)
        ranks.on_first(partial(keep_blind, store, settings.blind))
        reduction = cache(partial(Reduction, *contexts))
        if ranks.size == 1:
            reduction()  # It refuses bad bins. Other ranks would wait for it, so there it is later.
        with memory_for_skies(contexts[0].build, processes=ranks.on_this_node):
            Schedule(contexts, ranks, progress=progress).run(lambda: reduction().prepare())
        measurements = [Measurements(context, ranks) for context in contexts]
        return reduction().run(measurements) if ranks.rank == 0 else None


def build_to_file(
    settings: BuildSettings,
    output: Path,
    store: Path,
    *,
    replace: bool = False,
    maps: Path | None = None,
    map_simulations: int = 0,
) -> str | None:
    """Build on every rank of this job, and write the data set with its figures beside it.

    Parameters
    ----------
    settings, store
        As for `build`.
    output
        The data set's file. The report of ``a.npz`` is ``a.report.png``.
    replace
        Whether a data set that is already at ``output`` may be replaced, and files in ``maps``.
    maps
        A folder in which each reconstruction is written as FITS files, for cross-correlation.
    map_simulations
        How many simulations are written there too, each with its input.

    Returns
    -------
    str or None
        The checks that the build made, as text, on the first rank. None on the others.
    """
    ranks = Ranks.from_environment()
    with ranks.failing_together():
        outputs = Outputs.at(user_path(output), replace=replace)
        products = map_outputs(maps, settings, simulations=map_simulations, replace=replace)
    result = build(settings, store, ranks=ranks)
    if result is None:
        return None
    from cmblenslike.build.checks import describe_checks

    figures = _figures(result)
    finish = partial(outputs.write, result.stored.save, figures, user_path(store))
    # The data set comes last, since a build that finds it there refuses to start.
    written = products.write(result, finish) if products else []
    if not products:
        finish()
    *others, last = map(str, [output, *(outputs.figures[kind] for kind in figures)])
    lines = [describe_checks(result), f"Wrote {', '.join(others)}{' and ' * bool(others)}{last}"]
    return "\n".join(lines + written)


def _figures(result: BuildResult) -> dict[str, Callable[[Path], object]]:
    from cmblenslike.build.report import plot_report
    from cmblenslike.plots.null_tests import plot_null_tests, plot_series

    stored, figures = result.stored, dict[str, Callable[[Path], object]]()
    if isinstance(stored, DataSet):
        figures["report"] = partial(plot_report, result)
        if stored.series and stored.series.modulations:
            figures["series"] = partial(plot_series, stored.series, simulated=stored.simulated)
    # The report has the curl, if that is the only one.
    if stored.null_tests and (len(stored.null_tests.tests) > 1 or not figures):
        tests = stored.null_tests
        figures["null_tests"] = partial(plot_null_tests, tests, simulated=stored.simulated)
    return figures


def estimate_cost(settings: BuildSettings, store: Path) -> Cost:
    """Check the input, time one task of each kind that is left, and write nothing.

    Parameters
    ----------
    settings, store
        As for `build`.
    """
    contexts = contexts_of(settings, user_path(store), None, Ranks())
    workers = Worker.for_parts(contexts)
    _checked_bins = Reduction(*contexts)  # Kept, since its matrices count towards the memory.
    screened(workers)
    total, seconds, disk = 0, 0.0, 0
    with memory_for_skies(contexts[0].build):
        for stage in contexts[0].plan.stages:
            stages = [(worker, worker.context.plan.stages[stage]) for worker in workers]
            busy = [(w, own, n) for w, own in stages if (n := len(w.context.store.lacking(own)))]
            for worker, tasks, _ in busy:
                if tasks[0].kind == "simulation":
                    worker.run(Task("simulation", 0))  # So that the one timed has a neighbour.
            for worker, tasks, left in busy:
                start = time.perf_counter()
                record = worker.run(tasks[min(1, len(tasks) - 1)])
                total += left
                seconds += left * (time.perf_counter() - start)
                disk += left * sum(array.nbytes for array in to_arrays(record).values())
    unit = 1 if sys.platform == "darwin" else 1024  # macOS counts bytes, and Linux KiB.
    peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(total, seconds, peak, disk)
