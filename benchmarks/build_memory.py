"""The peak memory of planck_like at nside 2048: TQU, two splits, lensing and tau_NL.

python benchmarks/build_memory.py [isotropic | optimal]

The peak comes while a rank makes a simulation, and holds the legs of the data and of the one
before. Their values do not matter, and nor do a solve's iterations after the fifth.
"""

import resource
import sys
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np
from cmblenslike.build.context import BuildContext
from cmblenslike.build.estimators.reconstruction import FilteredHarmonics
from cmblenslike.build.memory import peak_memory
from cmblenslike.build.skies.simulated import Stream

from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.work import PreparedSky, Worker
from cmblenslike.dataset.bundled import SETTINGS
from cmblenslike.maps.filter.iteration import Convergence
from cmblenslike.maps.harmonics import multipoles

run = Convergence.run


def five_iterations(convergence, steps, *arguments):
    return run(convergence, islice(steps, 5), *arguments)


def main(kind="isotropic"):
    Convergence.run = five_iterations
    values = read_yaml(SETTINGS / "planck_like.yaml") | {"nside": 2048, "filter": {"kind": kind}}
    settings = BuildSettings.from_dict(values)
    empty = np.zeros((3, len(multipoles(settings.lmax))), np.complex64)
    # Lensing uses the coadd, and tau_NL each split.
    stand_in = PreparedSky({}, FilteredHarmonics([[empty], [empty, empty]], None))
    with tempfile.TemporaryDirectory() as folder:
        context = BuildContext.from_settings(settings, Path(folder), None, Ranks())
        worker = Worker(context)
        worker.ready = {(Stream.DATA, 0): stand_in, (Stream.SIMULATION, 0): stand_in}
        for task in context.plan.simulations[:2]:
            worker.run(task)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{kind} filter: {peak:.1f} GB; estimated {peak_memory(settings) / 1e9:.1f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
