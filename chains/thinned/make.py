"""Run the chains of yaml/, and write thinned copies beside this script."""

import argparse
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from cobaya import get_model, mpi
from cobaya.tools import recursive_update
from cobaya.yaml import yaml_dump_file, yaml_load_file

from cmblenslike.cobaya_input import model_input
from cmblenslike.sampling.check import BURN_IN
from cmblenslike.sampling.run import sample

HERE = Path(__file__).resolve().parent
ROWS = 3000
PLANCK = "cmblenslike.Planck"
STAND_IN = "lognormal_tt.LognormalTT"
ACT_RECIPE = {
    "ell_range": {"planck.tt": [30, 1000], "planck.te": [30, 600], "planck.ee": [30, 600]},
    "cross_covariance": [],
    "calibration": "separate",
}
# Each chain's input, and the options of our likelihood that differ from it.
CHAINS = {
    "planck_lcdm": ("planck_lcdm", {}),
    "planck_alens": ("planck_alens", {}),
    "planck_mnu_desi": ("planck_mnu_desi", {}),
    "planck_lensing": ("planck_lensing", {}),
    "planck_lensing_2018": ("planck_lensing", {"lensing": 2018}),
    "planck_act_desi": ("planck_act_desi", {}),
    "planck_act_desi_cut": ("planck_act_desi", ACT_RECIPE),
    "planck_act_spt": ("planck_act_spt", {}),
    "joint_lensing": ("joint_lensing", {}),
    "joint_amplitudes": ("joint_amplitudes", {}),
}
# Reweighting the same rows shows changes that the noise of a second chain would hide.
WITHOUT_CROSS_TERMS = {"planck_lcdm_no_cross": "planck_lcdm"}
# Tighter than the inputs' own, so that sampling noise stays near 0.02 sigma.
SAMPLER = {"Rminus1_stop": 0.004, "seed": 1}


def read_input(name, lognormal):
    """Return a chain's input, with the stand-in for low-l TT if its folder is given."""
    source, options = CHAINS[name]
    info = yaml_load_file(str(HERE.parents[1] / "yaml" / f"{source}.yaml"))
    likelihoods = info["likelihood"]
    (ours,) = (name for name in likelihoods if name.startswith("cmblenslike."))
    likelihoods[ours] |= options
    if options is ACT_RECIPE:
        info["params"]["A_planck"] = "lambda A_act: A_act"
    if lognormal and "planck_2018_lowl.TT" in likelihoods:
        del likelihoods["planck_2018_lowl.TT"]
        likelihoods[STAND_IN] = {"python_path": str(HERE), "path": str(lognormal)}
    return info


def thin(prefix):
    """Return ROWS equal-weight rows of a chain after its burn-in, and its updated input."""
    files = sorted(prefix.parent.glob(f"{prefix.name}.[0-9]*.txt"))
    tables = [np.loadtxt(file) for file in files]
    table = np.vstack([rows[int(BURN_IN * len(rows)) :] for rows in tables])
    steps = table[:, 0].cumsum()
    table = table[np.searchsorted(steps, np.linspace(1, steps[-1], ROWS))]
    columns = files[0].read_text().partition("\n")[0].split()[1:]
    rows = pd.DataFrame(table, columns=columns).assign(weight=1.0)
    return rows, yaml_load_file(f"{prefix}.updated.yaml")


def drop_cross_terms(rows, info):
    """Reweight the rows, on the chain's surrogate, to a likelihood without cross-covariance."""
    info["likelihood"][PLANCK]["cross_covariance"] = []
    model = get_model(model_input(info))
    points = rows[list(model.parameterization.sampled_params())].to_numpy()
    results = [model.loglikes(point, as_dict=True, return_derived=False) for point in points]
    change = -2 * np.array([result[PLANCK] for result in results]) - rows[f"chi2__{PLANCK}"]
    rows["weight"] = np.exp(-(change - change.mean()) / 2)
    rows["minuslogpost"] += change / 2
    for column in ("chi2", "chi2__CMB", f"chi2__{PLANCK}"):
        rows[column] += change
    return rows, info


def save(rows, info, name):
    """Write a chain beside this script, with no local paths in it."""
    np.savetxt(HERE / f"{name}.1.txt", rows, fmt="%.8g", header=" ".join(rows))
    info.pop("packages_path", None)
    info["output"] = name
    # This tells `cmblenslike plot` that the burn-in has been dropped.
    info["post"] = {"skip": BURN_IN}
    for block in (*info["theory"].values(), *info["likelihood"].values()):
        for option in ("file", "path", "python_path"):
            if block.get(option):
                block[option] = Path(block[option]).name
    yaml_dump_file(str(HERE / f"{name}.updated.yaml"), info, error_if_exists=False)


def run_chain(name, options):
    run, prefix = options.work / f"{name}.yaml", options.work / name
    if mpi.is_main_process():
        options.work.mkdir(parents=True, exist_ok=True)
        info = recursive_update(read_input(name, options.lognormal), {"sampler": {"mcmc": SAMPLER}})
        yaml_dump_file(str(run), info, error_if_exists=False)
    mpi.sync_processes()
    sample(run, output=prefix, packages_path=options.packages_path, force=options.force)
    if mpi.is_main_process():
        save(*thin(prefix), name)
        shutil.copyfile(f"{prefix}.check.yaml", HERE / f"{name}.check.yaml")


def add_folders(parser):
    parser.add_argument("--packages-path", type=Path, help="where cobaya-install put the data")
    parser.add_argument("--lognormal", type=Path, help="folder of the log-normal low-l TT bins")
    parser.add_argument("--work", type=Path, default=HERE.parent, help="folder for the full chains")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=[*CHAINS, *WITHOUT_CROSS_TERMS])
    add_folders(parser)
    parser.add_argument("--force", action="store_true", help="replace full chains that exist")
    options = parser.parse_args()
    for name in options.names:
        if name in CHAINS:
            run_chain(name, options)
            continue
        rows, info = drop_cross_terms(*thin(options.work / WITHOUT_CROSS_TERMS[name]))
        if mpi.is_main_process():
            save(rows, info, name)


if __name__ == "__main__":
    main()
