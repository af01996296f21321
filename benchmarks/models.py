"""Chains, best fits and evidences of extended models, in CPU seconds on one thread.

    models.py NAME ... [--packages-path FOLDER] [--released FOLDER] [--work FOLDER]

- ``eight``: `cmblenslike compare` of seven extensions, on Planck + ACT + their lensing + DESI.
  It needs ACT's data. Version 0.2 makes a chain and a best fit of each of those eight models.
- ``w``, ``omk``: that model on Planck alone, for each of ``--seeds``, from an empty store.
- ``evidence``: the evidence of w0-wa on Planck + DESI + Union3, against nautilus on the same
  surrogate. It needs the package nautilus-sampler.
- ``calibrations``: `cmblenslike best-fit` with 2 cosmological parameters and 16 calibrations.

``--released`` is a folder that holds version 0.2's package, which is then timed too. Results are
kept in ``--work``, if that is given, and what is there is not run again.
"""

import os

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from cobaya.yaml import yaml_dump_file, yaml_load_file
from timing import SHARED, report

from cmblenslike.extensions import extended
from cmblenslike.sampling.evidence import bridge_evidence
from cmblenslike.sampling.pilot import burned_in, explore, starting_cloud
from cmblenslike.sampling.posterior import SurrogatePosterior
from cmblenslike.sampling.surrogate import Surrogate

sys.path.append(str(Path(__file__).parents[1] / "chains" / "thinned"))
MODELS = ("mnu", "neff", "omk", "running", "w", "w0wa", "alens")


def run_input(name, options, *, seed=1):
    from make import read_input

    info = read_input(name, SHARED / "data" / "planck_low_lognormal")
    info["sampler"]["mcmc"]["seed"] = seed
    return info | {"packages_path": str(options.packages_path)}


def cpu_seconds(prefix, command, info, *arguments, package=None):
    """Run a command on an input in a new process. Return its CPU seconds, and if it succeeded."""
    record, run = (Path(f"{prefix}.{command}.{ending}") for ending in ("seconds", "yaml"))
    if not record.exists():
        prefix.parent.mkdir(parents=True, exist_ok=True)
        yaml_dump_file(str(run), info, error_if_exists=False)
        start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        with record.with_suffix(".log").open("w") as log:
            main = "from cmblenslike.cli import main; main()"
            status = subprocess.run(
                [sys.executable, "-c", main, command, run, "-o", prefix, "--force", *arguments],
                cwd=prefix.parent,
                env=os.environ | ({"PYTHONPATH": str(package)} if package else {}),
                stdout=log,
                stderr=log,
            ).returncode
        record.write_text(
            f"{sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start} {status}"
        )
    seconds, status = record.read_text().split()
    return float(seconds), status == "0"


def eight(options):
    info, folder = run_input("planck_act_desi", options), options.work / "eight"
    models = [f"--model={name}" for name in MODELS]
    ours, finished = cpu_seconds(folder / "new" / "run", "compare", info, *models)
    assert finished
    print(f"Eight models, with their evidences: {ours:.0f} s", flush=True)
    if not options.released:
        return
    theirs = 0
    for names in ([], *([name] for name in MODELS)):
        prefix, own = folder / "released" / "".join(["run", *names]), extended(info, names)
        # Version 0.2 is spared the finer integration that `--model omk` sets.
        own["theory"]["camb"]["extra_args"].pop("Accuracy.IntkAccuracyBoost", None)
        for command in ("sample", "best-fit"):
            seconds, finished = cpu_seconds(prefix, command, own, package=options.released)
            print(f"Version 0.2, {prefix.name}, {command}: {seconds:.0f} s, finished: {finished}")
            theirs += seconds
    report("Eight models", ours, theirs, target=3, peer_name="0.2", accuracy="checked by CAMB")


def seeds(model, options):
    for seed in range(1, options.seeds + 1):
        prefix, info = (
            options.work / f"{model}_{seed}" / "run",
            run_input("planck_lcdm", options, seed=seed),
        )
        seconds, passed = cpu_seconds(prefix, "sample", info, "--model", model)
        line = f"{model}, seed {seed}: {seconds:.0f} s (target 180 s); passed: {passed}"
        if passed:
            check, table = (
                yaml_load_file(f"{prefix}.check.yaml"),
                np.genfromtxt(f"{prefix}.1.txt", names=True),
            )
            calls = check["camb_calls"]["new"] + check["camb_calls"]["in_chain"]
            line += f"; {calls} CAMB calls; chi^2 scatters by {check['chi2_scatter']:.3f}"
            line += f"; mean {np.average(table[model], weights=table['weight']):.4g}"
        print(line, flush=True)


def evidence(options):
    """Both start from the surrogate alone. The priors are cut to 8 sigma, which helps nautilus."""
    from nautilus import Sampler

    info, prefix = run_input("planck_mnu_desi", options), options.work / "evidence" / "run"
    info["params"]["mnu"], info["likelihood"]["sn.union3"] = 0.06, None
    info = extended(info, ["w0wa"])
    assert cpu_seconds(prefix, "sample", info)[1]
    table = np.genfromtxt(f"{prefix}.1.txt", names=True)
    for name, param in info["params"].items():
        if isinstance(param, dict) and (prior := param.get("prior")):
            low, high = table[name].mean() + 8 * table[name].std() * np.array([-1, 1])
            param["prior"] = {"min": max(low, prior["min"]), "max": min(high, prior["max"])}
    posterior = SurrogatePosterior(info, Surrogate.load(Path(f"{prefix}.surrogate.npz")))
    priors, rng = posterior.model.prior.pdf, np.random.default_rng(1)

    start = time.process_time()
    cloud = explore(posterior, starting_cloud(posterior.model, rng), rng)
    chain = burned_in(posterior, cloud, rng).states()
    ours = bridge_evidence(posterior, chain, np.ones(len(chain)), cloud.mixture, rng)
    seconds = time.process_time() - start

    def log_likelihood(points):
        rows = posterior(points)
        return np.where(rows.logpost > -np.inf, rows.logpost - rows.logpriors[:, 0], -np.inf)

    def from_unit_cube(points):
        return np.transpose([prior.ppf(x) for prior, x in zip(priors, points.T, strict=True)])

    start = time.process_time()
    peer = Sampler(from_unit_cube, log_likelihood, len(priors), n_live=500, vectorized=True, seed=1)
    peer.run(n_eff=100, discard_exploration=True)  # An error of 0.1.
    theirs = time.process_time() - start
    peer.run(n_eff=2500, discard_exploration=True)
    both = f"ln Z = {ours.log:.3f} +- {ours.error:.3f}; nautilus, run on, has {peer.log_z:.3f}"
    both += f" +- {peer.n_eff**-0.5:.3f}"
    report("The evidence", seconds, theirs, target=5, peer_name="nautilus", accuracy=both)


def calibrations(options):
    folder, names = options.work / "calibrations", [f"e{number}" for number in range(8)]
    experiments = [
        {
            "name": name,
            "sky": 0.4,
            "noise": {"temperature": 10 + 3 * number, "beam": 2 + number / 2},
            "cmb": {name: {"range": [30, 2479], "width": 50} for name in ("tt", "te", "ee")},
            "lensing": {"cmb_range": [100, 2479], "bins": {"edges": [40, 100, 200, 400, 800]}},
        }
        for number, name in enumerate(names)
    ]
    overlaps = [{"between": [a, b], "fraction": 0.4} for a in names for b in names if a < b]
    settings = {"experiments": experiments, "overlaps": overlaps, "seed": 1}
    assert cpu_seconds(folder / "data.npz", "forecast", settings, package=options.released)[1]
    calibration = {"prior": {"dist": "norm", "loc": 1, "scale": 0.01}, "ref": 1, "proposal": 0.001}
    info = {
        "theory": {"camb": None},
        "likelihood": {"cmblenslike.CMBLensLike": {"dataset": str(folder / "data.npz")}},
        "params": {
            "omch2": {"prior": [0.05, 0.2], "ref": 0.12, "proposal": 0.001},
            "ns": {"prior": [0.8, 1.2], "ref": 0.966, "proposal": 0.003},
            **{"ombh2": 0.022383, "cosmomc_theta": 0.01040947, "tau": 0.0543, "As": 2.1005e-9},
            **{f"{kind}_{name}": dict(calibration) for name in names for kind in "AP"},
        },
    }
    packages = {"new": None} | ({"released": options.released} if options.released else {})
    found = []
    for name, package in packages.items():
        seconds, finished = cpu_seconds(folder / name / "run", "best-fit", info, package=package)
        assert finished
        minimum = np.genfromtxt(folder / name / "run.minimum.txt", names=True)
        found.append(seconds)
        print(
            f"best-fit, {name}: {seconds:.3g} s; -2 ln posterior {2 * minimum['minuslogpost']:.3f}"
        )
    if options.released:
        report("16 calibrations", *found, target=10, peer_name="0.2", accuracy="checked by CAMB")


def main():
    works = {work.__name__: work for work in (eight, evidence, calibrations)}
    works |= {model: lambda options, model=model: seeds(model, options) for model in ("w", "omk")}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="+", choices=works)
    absolute = {"type": lambda text: Path(text).absolute()}
    parser.add_argument("--packages-path", default=SHARED / "data" / "packages", **absolute)
    parser.add_argument("--released", **absolute)
    parser.add_argument("--work", **absolute)
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.work = options.work or Path(folder)
        for name in options.names:
            works[name](options)


if __name__ == "__main__":
    main()
