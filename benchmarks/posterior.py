"""From nothing to a checked result, each with a new process and an empty store of CAMB calls.

    posterior.py [NAME ...] [--packages-path FOLDER]

- ``lcdm``: Planck's LCDM posterior, in the time of CAMB calls.
- ``baseline``: the same, and against cobaya with CAMB.
- ``combined``: the posterior of Planck + ACT + their lensing + BAO. It needs ACT's data.
- ``profile``: the profile of the neutrino mass on Planck + DESI.

cobaya's time is an estimate. It runs cobaya's own random walk on the surrogate with the fast-slow
blocking that cobaya chooses for CAMB, and prices each step at CAMB's measured cost. It favours the
baseline, which starts inside the posterior with a learned proposal.
"""

import argparse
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

from cmblenslike.base.cobaya_start import skip_compilation

PROJECT = Path(__file__).parents[1]
sys.path.append(str(PROJECT / "chains" / "thinned"))


def run_input(name, paths):
    from make import read_input

    info = read_input(name, SHARED / "data" / "planck_low_lognormal")
    info["sampler"]["mcmc"]["seed"] = 1
    return info | paths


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
    model.measure_and_set_speeds(n=3, discard=0)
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
        "covmat": f"{prefix}.covmat",
    }
    _, sampler = cobaya.run(info, output=False)
    shares = [factor * len(block) for factor, block in blocking]
    return [sampler.n_steps_raw * share / sum(shares) for share in shares]


def profile(paths):
    seconds = time_command("profile", run_input("planck_mnu_desi", paths), "mnu")
    errors = np.genfromtxt(f"{paths['output']}.profile_mnu.txt", names=True)["surrogate_error"]
    print(
        f"Profile of the neutrino mass on Planck + DESI: {seconds:.3g} s (target 600 s); "
        f"within {abs(errors).max():.3f} of CAMB's chi^2 at {len(errors)} minima (target 0.05)"
    )


def outcome(prefix):
    """Describe a finished chain's convergence, CAMB calls and check."""
    check = yaml_load_file(f"{prefix}.check.yaml")
    converged = yaml_load_file(f"{prefix}.checkpoint")["sampler"]["mcmc"]["Rminus1_last"]
    calls = check["camb_calls"]
    return (
        f"R-1 = {converged:.4f}; {calls['new'] + calls['in_chain']} CAMB calls, "
        f"{calls['on_same_transfers']} of them with no new transfer functions; "
        f"chi^2 scatter {check['chi2_scatter']:.3f} at {check['points']} fresh points"
    )


def combined(paths):
    seconds = time_command("sample", run_input("planck_act_desi", paths))
    print(f"Planck + ACT + BAO: {seconds:.3g} s (target 1800 s); {outcome(paths['output'])}")


def lcdm(paths):
    info = run_input("planck_lcdm", paths)
    seconds = time_command("sample", info)
    blocking, costs = camb_blocks(info)
    print(
        f"Planck LCDM: {seconds:.3g} s, the time of {seconds / max(costs):.0f} CAMB calls of "
        f"{max(costs):.3g} s (target 75); {outcome(paths['output'])}"
    )
    return seconds, blocking, costs


def baseline(paths):
    seconds, blocking, costs = lcdm(paths)
    steps = count_steps(paths["output"], blocking)
    for (_, block), count, cost in zip(blocking, steps, costs, strict=True):
        print(f"Baseline: {count:.0f} steps at {cost:.3g} s in {', '.join(block)}")
    report(
        "Planck LCDM posterior",
        seconds,
        np.dot(steps, costs),
        target=50,
        peer_name="cobaya + CAMB, estimated",
        accuracy=outcome(paths["output"]),
    )


def main():
    works = {work.__name__: work for work in (lcdm, baseline, combined, profile)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", default=["baseline"])
    parser.add_argument("--packages-path", default=str(SHARED / "data" / "packages"))
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(THREADS)
    skip_compilation()
    for work in [works[name] for name in options.names]:
        with tempfile.TemporaryDirectory() as folder:
            work({"output": str(Path(folder) / "run"), "packages_path": options.packages_path})


if __name__ == "__main__":
    main()
