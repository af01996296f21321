"""What all benchmarks share: a timer, the yardstick U, and where the public data is."""

import os
import time
from functools import cache
from pathlib import Path

import ducc0
import numpy as np

THREADS = 2
SHARED = Path(os.environ.get("CMBLENSLIKE_SHARED", Path(__file__).parents[2] / "shared"))


def best_time(work, *, repeats=3, calls=1):
    """Return the seconds of one call in the fastest of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        for _ in range(calls):
            work()
        times.append((time.perf_counter() - start) / calls)
    return min(times)


def timed(work):
    """Return the seconds of one call, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


@cache
def yardstick():
    """Return U: the seconds of one float64 spin-0 synthesis to nside 2048 at lmax 2048."""
    rings = ducc0.healpix.Healpix_Base(2048, "RING").sht_info()
    alm = np.random.default_rng(0).normal(size=(1, 2049 * 2050)).view(complex)
    return best_time(
        lambda: ducc0.sht.synthesis(alm=alm, lmax=2048, spin=0, nthreads=THREADS, **rings)
    )


def report(work, ours, peer, *, target, peer_name, accuracy):
    """Print one row: both costs in seconds, their ratio beside its target, and the accuracy."""
    print(
        f"{work}: {ours:.3g} s; {peer_name}: {peer:.3g} s; "
        f"{peer / ours:.1f}x (target {target}x); {accuracy}",
        flush=True,
    )
