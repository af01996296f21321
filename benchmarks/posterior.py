"""Planck LCDM from nothing to a checked chain, in CAMB calls and against cobaya with CAMB.

With the argument ``profile``, it times the profile of the neutrino mass on Planck + DESI instead.

cobaya's time is an estimate. It runs cobaya's own random walk on the surrogate with the fast-slow
blocking that cobaya chooses for CAMB, and prices each step at CAMB's measured cost. It favours the
baseline, which starts inside the posterior with a learned proposal.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cobaya
import numpy as np
from cobaya.yaml import yaml_dump_file, yaml_load_file
from timing import SHARED, THREADS, report

PROJECT = Path(__file__).parents[1]
sys.path.append(str(PROJECT / "chains" / "thinned"))


def planck_input(name, prefix):
    from make import read_input

    info = read_input(name, SHARED / "data" / "planck_low_lognormal")
    info["sampler"]["mcmc"]["seed"] = 1
    return info | {"packages_path": str(SHARED / "data" / "packages"), "output": prefix}


def time_command(name, info, *arguments):
    """Return the wall-clock seconds of a command, in a new process with an empty store."""
    run = f"{info['output']}.yaml"
    yaml_dump_file(run, info)
    start = time.perf_counter()
    subprocess.run(
        [Path(sys.executable).with_name("cmblenslike"), name, run, *arguments], check=True
    )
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
    info["sampler"]["mcmc"] |= {
        "blocking": blocking,
        "measure_speeds": False,
        "callback_function": None,
    }
    _, sampler = cobaya.run(info, output=False)
    shares = [factor * len(block) for factor, block in blocking]
    return [sampler.n_steps_raw * share / sum(shares) for share in shares]


def profile(prefix):
    seconds = time_command("profile", planck_input("planck_mnu_desi", prefix), "mnu")
    errors = np.genfromtxt(f"{prefix}.profile_mnu.txt", names=True)["surrogate_error"]
    print(
        f"Profile of the neutrino mass on Planck + DESI: {seconds:.3g} s (target 600 s); "
        f"within {abs(errors).max():.3f} of CAMB's chi^2 at {len(errors)} minima (target 0.05)"
    )


def posterior(prefix):
    info = planck_input("planck_lcdm", prefix)
    ours = time_command("sample", info)
    check = yaml_load_file(f"{prefix}.check.yaml")
    converged = yaml_load_file(f"{prefix}.checkpoint")["sampler"]["mcmc"]["Rminus1_last"]
    blocking, costs = camb_blocks(info)
    steps = count_steps(prefix, blocking)
    for (_, block), count, cost in zip(blocking, steps, costs, strict=True):
        print(f"Baseline: {count:.0f} steps at {cost:.3g} s in {', '.join(block)}")
    calls = check["camb_calls"]["new"] + check["camb_calls"]["in_chain"]
    print(f"The posterior took the time of {ours / max(costs):.0f} CAMB calls (target 75)")
    report(
        f"Planck LCDM posterior (R-1 = {converged:.4f}, {calls} CAMB calls, "
        f"{check['camb_calls']['on_same_transfers']} of them with no new transfer functions)",
        ours,
        sum(count * cost for count, cost in zip(steps, costs, strict=True)),
        target=50,
        peer_name="cobaya + CAMB, estimated",
        accuracy=f"chi^2 scatter {check['chi2_scatter']:.3f} at {check['points']} fresh points",
    )


def main():
    os.environ["OMP_NUM_THREADS"] = str(THREADS)
    with tempfile.TemporaryDirectory() as folder:
        work = profile if sys.argv[1:] == ["profile"] else posterior
        work(str(Path(folder) / "planck"))


if __name__ == "__main__":
    main()
