"""The time and peak memory of what users type, each in a new process.

python benchmarks/commands.py [usual] [large] [builds] [large_build] [planck_size]
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from timing import SHARED, THREADS

from cmblenslike.base.yaml_text import read_yaml, yaml_text

PROJECT = Path(__file__).resolve().parents[1]
SETTINGS, LARGE = PROJECT / "data" / "settings", PROJECT / "benchmarks" / "settings"


def measure(label, *command, threads=THREADS):
    """Run a command in the working folder, and print its seconds and its largest process's peak."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    arguments, start = list(map(str, command)), time.perf_counter()
    with Path("log.txt").open("w") as log:
        process = subprocess.Popen(
            arguments, stdout=log, stderr=log, env=os.environ | limits | {"PATH": path}
        )
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{shlex.join(arguments)} failed:\n{Path('log.txt').read_text()[-2000:]}")
    print(f"{label}: {seconds:.2f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB", flush=True)


def ours(label, *arguments, **options):
    measure(label, "cmblenslike", *arguments, **options)


def python(label, code):
    measure(label, sys.executable, "-c", f"import cmblenslike; {code}")


def changed(settings, **changes):
    """Write a copy of a settings file with some keys replaced, and return its name."""
    values = read_yaml(settings) | changes
    Path("changed.yaml").write_text(yaml_text(values))
    return "changed.yaml"


def one_data_set(size, settings):
    ours(f"forecast, {size}", "forecast", settings, "-o", "set.npz")
    python(f"load, {size}", "cmblenslike.load('set.npz')")
    python(f"likelihood start-up, {size}", "cmblenslike.CMBLensLike({'dataset': 'set.npz'})")
    ours(f"info, {size}", "info", "set.npz")
    ours(f"plot, {size}", "plot", "set.npz", "-o", "set.png")
    for kind in ("sacc", "cmblikes", "text"):
        ours(f"export {kind}, {size}", "export", "set.npz", "--format", kind, "-o", kind)
    ours(f"join of that text, {size}", "join", "text/join.yaml", "-o", "joined.npz")


def usual():
    python("import", "")
    ours("--help", "--help")
    ours("examples", "examples")
    one_data_set("low_noise", SETTINGS / "low_noise.yaml")
    packages = str(SHARED / "data" / "packages")
    python("likelihood start-up, Planck", f"cmblenslike.Planck(packages_path={packages!r})")
    ours("join, ACT", "join", SETTINGS / "act_dr6.yaml", "--data", SHARED / "data", "-o", "act.npz")
    ours("fisher, quickstart", "fisher", "yaml/quickstart.yaml")
    measure("cobaya-run, quickstart", "cobaya-run", "yaml/quickstart.yaml")
    ours("plot of its chain", "plot", "chains/quickstart", "-o", "chain.png")
    chains = [PROJECT / "chains" / "thinned" / f"planck_{n}" for n in ("lcdm", "alens", "mnu_desi")]
    ours("plot of three Planck chains", "plot", *chains, "-o", "chains.png")


def large():
    one_data_set("2000 bandpowers to l = 5000", LARGE / "large_forecast.yaml")


def builds():
    arguments = "build", SETTINGS / "small_build.yaml", "-o", "small.npz", "--force"
    ours("small build", *arguments)
    ours("the same, resumed with every sky stored", *arguments)


def large_build():
    ours("dry run at nside 4096", "build", LARGE / "large_build.yaml", "-o", "x.npz", "--dry-run")
    print(Path("log.txt").read_text())


def planck_size():
    settings = changed(SETTINGS / "planck_like.yaml", nside=2048)
    ours("dry run of planck_like at nside 2048", "build", settings, "-o", "x.npz", "--dry-run")
    print(Path("log.txt").read_text())


def main(names):
    every = usual, large, builds, large_build, planck_size
    groups = {group.__name__: group for group in every}
    for name in names or groups:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            groups[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
