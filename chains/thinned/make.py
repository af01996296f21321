"""Run the chains of yaml/, and write thinned copies beside this script."""

import argparse
import shutil
from pathlib import Path

import numpy as np
from cobaya import mpi
from cobaya.tools import recursive_update
from cobaya.yaml import yaml_dump_file, yaml_load_file

from cmblenslike.sampling.check import BURN_IN
from cmblenslike.sampling.run import sample

HERE = Path(__file__).resolve().parent
ROWS = 3000
STAND_IN = "lognormal_tt.LognormalTT"
# Each chain's input, and the options of cmblenslike.Planck that differ from it.
CHAINS = {
    "planck_lcdm": ("planck_lcdm", {}),
    "planck_lcdm_no_cross": ("planck_lcdm", {"cross_covariance": []}),
    "planck_alens": ("planck_alens", {}),
    "planck_mnu_desi": ("planck_mnu_desi", {}),
    "planck_lensing": ("planck_lensing", {}),
    "planck_lensing_2018": ("planck_lensing", {"lensing": 2018}),
    "planck_like_tau_nl": ("planck_like_tau_nl", {}),
}
# Tighter than the inputs' own, so that sampling noise stays near 0.02 sigma.
SAMPLER = {"Rminus1_stop": 0.004, "seed": 1}


def read_input(name, lognormal):
    """Return a chain's input, with the stand-in for low-l TT if its folder is given."""
    source, options = CHAINS[name]
    info = yaml_load_file(str(HERE.parents[1] / "yaml" / f"{source}.yaml"))
    likelihoods = info["likelihood"]
    if options:
        likelihoods["cmblenslike.Planck"] |= options
    if lognormal and "planck_2018_lowl.TT" in likelihoods:
        del likelihoods["planck_2018_lowl.TT"]
        likelihoods[STAND_IN] = {"python_path": str(HERE), "path": str(lognormal)}
    return info


def thin(prefix, destination):
    """Copy a chain as about ROWS equal-weight rows after burn-in, with no local paths."""
    files = sorted(prefix.parent.glob(f"{prefix.name}.[0-9]*.txt"))
    tables = [np.loadtxt(file) for file in files]
    table = np.vstack([rows[int(BURN_IN * len(rows)) :] for rows in tables])
    steps = table[:, 0].cumsum()
    table = table[np.searchsorted(steps, np.linspace(1, steps[-1], ROWS))]
    table[:, 0] = 1
    header = " ".join(files[0].read_text().partition("\n")[0].split()[1:])
    np.savetxt(f"{destination}.1.txt", table, fmt="%.8g", header=header)

    info = yaml_load_file(f"{prefix}.updated.yaml")
    info.pop("packages_path", None)
    info["output"] = destination.name
    # This tells `cmblenslike plot` that the burn-in has been dropped.
    info["post"] = {"skip": BURN_IN}
    for block in (*info["theory"].values(), *info["likelihood"].values()):
        for option in ("file", "path", "python_path"):
            if block.get(option):
                block[option] = Path(block[option]).name
    yaml_dump_file(f"{destination}.updated.yaml", info, error_if_exists=False)
    shutil.copyfile(f"{prefix}.check.yaml", f"{destination}.check.yaml")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=CHAINS)
    parser.add_argument("--packages-path", type=Path, help="where cobaya-install put the data")
    parser.add_argument("--lognormal", type=Path, help="folder of the log-normal low-l TT bins")
    parser.add_argument("--work", type=Path, default=HERE.parent, help="folder for the full chains")
    parser.add_argument("--force", action="store_true", help="replace full chains that exist")
    options = parser.parse_args()
    for name in options.names:
        prefix = options.work / name
        run = options.work / f"{name}.yaml"
        if mpi.is_main_process():
            options.work.mkdir(parents=True, exist_ok=True)
            info = read_input(name, options.lognormal)
            info = recursive_update(info, {"sampler": {"mcmc": SAMPLER}})
            yaml_dump_file(str(run), info, error_if_exists=False)
        mpi.sync_processes()
        sample(run, output=prefix, packages_path=options.packages_path, force=options.force)
        if mpi.is_main_process():
            thin(prefix, HERE / name)


if __name__ == "__main__":
    main()
