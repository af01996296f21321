"""The peak memory of planck_like at nside 2048: TQU, two splits, lensing and tau_NL.

python benchmarks/build_memory.py [isotropic | optimal]

The peak comes while a rank makes a simulation, and holds the legs of the data and of the one
before. Their values do not matter.
"""

import resource
import sys
import tempfile

import numpy as np
from skies import Skies

from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.build.assemble import assemble
from cmblenslike.build.assemble.memory import peak_memory
from cmblenslike.build.filters import LOOSEST_TOLERANCE
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.sims import DATA, Stream, Which
from cmblenslike.build.work import PreparedSky
from cmblenslike.dataset.bundled import SETTINGS
from cmblenslike.maps.harmonics import multipoles


def main(kind="isotropic"):
    solver = {"kind": kind, "tolerance": LOOSEST_TOLERANCE}
    values = read_yaml(SETTINGS / "planck_like.yaml") | {"nside": 2048, "filter": solver}
    settings = BuildSettings.from_dict(values)
    empty = np.zeros((3, len(multipoles(settings.lmax))), np.complex64)
    with tempfile.TemporaryDirectory() as folder:
        skies = Skies(assemble(settings), folder)
        for worker in skies.workers:
            maps = len(worker.reconstruction.filter.coadds) if worker in skies.named.values() else 0
            stand_in = PreparedSky({}, [[empty] * maps])
            worker.ready = {DATA: stand_in, Which(Stream.SIMULATION, 0): stand_in}
        for index in range(2):
            skies.run(index)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{kind} filter: {peak:.1f} GB; estimated {peak_memory(settings) / 1e9:.1f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
