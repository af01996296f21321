"""The peak memory of a polarized build: that of planck_like, at nside 2048.

A process holds the data and two simulations at most, so three skies reach the peak.
"""

import resource
import sys
import tempfile
from pathlib import Path

from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.build.context import BuildContext
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.reduce.reduction import Reduction
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.work import Worker
from cmblenslike.dataset.bundled import SETTINGS


def main(kind="isotropic"):
    values = read_yaml(SETTINGS / "planck_like.yaml") | {"nside": 2048}
    if kind == "optimal":
        # Lensing alone, from one map. The tolerance changes the time, and not the memory.
        values |= {"filter": {"kind": kind, "tolerance": 0.9}, "tau_nl": None}
        values["splits"] = values["splits"][:1]
    with tempfile.TemporaryDirectory() as folder:
        settings = BuildSettings.from_dict(values)
        context = BuildContext.from_settings(settings, Path(folder), None, Ranks())
        _held_by_the_first_rank, worker = Reduction(context), Worker(context)
        for task in context.plan.simulations[:2]:
            worker.run(task)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
            print(f"{kind} filter, after simulation {task.index}: {peak:.1f} GB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
