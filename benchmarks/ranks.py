"""Builds on several MPI ranks of one thread each.

python benchmarks/ranks.py [two] [many]

``two`` times the command on one rank and on two, for 40 simulations. ``many`` measures the CPU time
of each part of that build, and adds the parts up as the schedule would for up to 256 ranks.
"""

import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from math import ceil, log2
from pathlib import Path

from commands import LARGE, measure
from skies import Skies
from threadpoolctl import threadpool_limits
from timing import timed

from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.build.assemble import assemble
from cmblenslike.build.null_tests import null_tests, series
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.reduce.analytic import AnalyticModel
from cmblenslike.build.reduce.measurements import Powers, SkyRecords
from cmblenslike.build.reduce.reduction import Reduction
from cmblenslike.build.schedule import analytic_cost, shares
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.store.records import to_arrays

SETTINGS = LARGE / "ranks.yaml"
MEASURED, MOST = 8, 600
BYTES_A_SECOND = 1e9  # Assumed for the network.


def two():
    build = "cmblenslike", "build", SETTINGS, "-o"
    alone, _ = timed(lambda: measure("One rank", *build, "one.npz", threads=1))
    shared, _ = timed(
        lambda: measure("Two ranks", "mpiexec", "-n", 2, *build, "two.npz", threads=1)
    )
    print(f"Two ranks: {alone / shared:.2f}x (target 1.9x)")


class OneThread(Ranks):
    threads = 1


@dataclass
class Parts:
    """CPU seconds."""

    start: float
    analytic: float
    sky: float
    legs: float
    sending: float
    reading: float
    end: float
    head_start: int

    def total(self, count, size):
        """Return the seconds of a build of ``count`` simulations on ``size`` ranks."""
        stages = {"data": [None], "simulations": range(count)}
        divided = shares(stages, size, head_start=self.head_start)
        first, *others = (self.sky * sum(map(len, share.values())) for share in divided)
        # The data's legs and a neighbour's, of which the first rank has counted one.
        skies = max([first + self.analytic, *(seconds + self.legs for seconds in others)])
        if others:
            skies += self.legs + self.sending * (1 + log2(size))
        return self.start + skies + self.reading * ceil(count / size) + self.end


def cpu_timed(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def finish(model, main, powers):
    # As in the command, the imports are among the last steps.
    from cmblenslike.build.checks import describe_checks
    from cmblenslike.build.report import plot_report

    reduction = Reduction(model, main, powers)
    result = reduction.result(partial(null_tests, reduction), series(reduction))
    describe_checks(result)
    result.dataset.save("set.npz")
    plot_report(result, Path("report.png"))


def prepared_model(pipeline):
    model = AnalyticModel(pipeline)
    model.prepare()
    return model


def read(skies):
    powers = {name: Powers(worker, Ranks()) for name, worker in skies.named.items()}
    return SkyRecords(skies.spectra[0], Ranks()), powers


def measured_parts():
    values = read_yaml(SETTINGS) | {"simulations": {"count": MEASURED}}
    pipeline = assemble(BuildSettings.from_dict(values), ranks=OneThread())
    start, skies = time.process_time(), Skies(pipeline, "store")
    (reconstruction,) = pipeline.reconstructions.values()
    filtered = reconstruction.filtered(pipeline.sims.data().observation)
    legs = cpu_timed(lambda: reconstruction.legs(filtered))[0]
    sent = sum(own.nbytes for maps in filtered for own in maps)
    skies.run(0, stage="data", keep=True)
    skies.run(0, keep=True)
    sky = cpu_timed(lambda: [skies.run(n, keep=True) for n in range(1, MEASURED)])[0] / (
        MEASURED - 1
    )
    analytic, model = cpu_timed(lambda: prepared_model(pipeline))
    reading, (main, powers) = cpu_timed(lambda: read(skies))
    # The last steps are timed on as many rows as the largest build has.
    held = 0
    for records in main, *powers.values():
        first, *rest = records.worker.simulations
        records.simulations = records.of([first, *islice(cycle(rest), MOST - 1)])
        held += sum(rows.nbytes for rows in to_arrays(records.simulations).values())
    print(f"The first rank holds {held / MOST / 1e6:.2f} MB of each simulation")
    end = cpu_timed(lambda: finish(model, main, powers))[0]
    sending, head_start = sent / BYTES_A_SECOND, analytic_cost(pipeline)
    return Parts(start, analytic, sky, legs, sending, reading / MEASURED, end, head_start)


def many():
    with threadpool_limits(1):
        parts = measured_parts()
    print(", ".join(f"{name} {value:.3g}" for name, value in vars(parts).items()))
    for count, sizes in (40, [2]), (MOST, [1, 2, 16, 64, 256]):
        for size in sizes:
            seconds = parts.total(count, size)
            speed_up = parts.total(count, 1) / seconds
            print(f"{count} simulations on {size} ranks: {seconds:.0f} s, {speed_up:.3g}x")


def main(names):
    # The start-up that `many` measures is this process's, so it comes first.
    for part in many, two:
        if not names or part.__name__ in names:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                part()


if __name__ == "__main__":
    main(sys.argv[1:])
