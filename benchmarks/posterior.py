"""Planck LCDM from nothing to a checked chain, against an estimate for cobaya with CAMB.

The estimate runs cobaya's sampler on the surrogate with the fast-slow blocking that cobaya
chooses for CAMB, and prices each step at CAMB's measured cost. It favours the baseline, which
starts inside the posterior with a learned proposal.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cobaya
from cobaya.yaml import yaml_dump_file, yaml_load_file
from timing import SHARED, THREADS, report

PROJECT = Path(__file__).parents[1]
sys.path.append(str(PROJECT / "chains" / "thinned"))


def time_sample(info, folder):
    """Return the wall-clock seconds of the command, in a new process with an empty store."""
    run = folder / "run.yaml"
    yaml_dump_file(str(run), info)
    command = [Path(sys.executable).with_name("cmblenslike"), "sample", run]
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - start


def camb_blocks(info):
    """Return cobaya's blocks with their oversampling, and the seconds of a step in each."""
    model = cobaya.get_model({key: info[key] for key in info.keys() - {"sampler", "output"}})
    model.logpost(model.prior.reference())  # The first call also fills CAMB's tables.
    model.measure_and_set_speeds(n=2, discard=0)
    blocks, factors = model.get_param_blocking_for_sampler(oversample_power=0.4)
    costs = [
        sum(1 / part.speed for part in set(model.sampled_dependence[block[0]])) for block in blocks
    ]
    return list(zip(factors, blocks, strict=True)), costs


def count_steps(prefix, blocking):
    """Return the steps that a chain to the same R-1 takes in each block."""
    info = yaml_load_file(f"{prefix}.input.yaml")
    info["sampler"]["mcmc"] |= {"blocking": blocking, "measure_speeds": False}
    _, sampler = cobaya.run(info, output=False)
    shares = [factor * len(block) for factor, block in blocking]
    return [sampler.n_steps_raw * share / sum(shares) for share in shares]


def main():
    from make import read_input

    os.environ["OMP_NUM_THREADS"] = str(THREADS)
    info = read_input("planck_lcdm", SHARED / "data" / "planck_low_lognormal")
    info["packages_path"] = str(SHARED / "data" / "packages")
    info["sampler"]["mcmc"]["seed"] = 1
    with tempfile.TemporaryDirectory() as folder:
        info["output"] = prefix = str(Path(folder) / "lcdm")
        ours = time_sample(info, Path(folder))
        check = yaml_load_file(f"{prefix}.check.yaml")
        converged = yaml_load_file(f"{prefix}.checkpoint")["sampler"]["mcmc"]["Rminus1_last"]
        blocking, costs = camb_blocks(info)
        steps = count_steps(prefix, blocking)
    for (_, block), count, cost in zip(blocking, steps, costs, strict=True):
        print(f"Baseline: {count:.0f} steps at {cost:.3g} s in {', '.join(block)}")
    calls = check["camb_calls"]["new"] + check["camb_calls"]["in_chain"]
    report(
        f"Planck LCDM posterior (R-1 = {converged:.4f}, {calls} CAMB calls, target 300 s)",
        ours,
        sum(count * cost for count, cost in zip(steps, costs, strict=True)),
        target=50,
        peer_name="cobaya + CAMB, estimated",
        accuracy=f"chi^2 scatter {check['chi2_scatter']:.3f} at {check['points']} fresh points",
    )


if __name__ == "__main__":
    main()
