"""Fisher errors of the deep survey with and without delensing, beside hdfisher's for CMB-S4.

python validation/deep_survey.py HDFISHER    # a copy of github.com/CMB-HD/hdfisher
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from results import HERE

from cmblenslike.analysis.fisher_run import derivatives
from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.cobaya_input import read_run
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings

SHOWN = {"nnu": "nnu", "mnu": "mnu", "theta_MC_100": "theta", "r": None}  # With hdfisher's names.


def cases(hdfisher):
    deep = read_yaml(HERE.parent / "data" / "settings" / "deep_survey.yaml")
    curve = {"file": hdfisher / "noise" / "s4_lmin30lmax5000Lmax3000_nlkk.txt"}
    curve |= {"columns": ["l", "kk"], "convention": "C_l"}
    edges = np.loadtxt(hdfisher / "bin_edges.txt").astype(int) + 1
    to_3000, to_5000 = (
        {"edges": edges[(edges > 30) & (edges < end)].tolist()} for end in (3000, 5000)
    )
    cmb = dict.fromkeys(["te", "ee", "bb"], to_5000) | {"tt": to_3000}
    return {
        "Lensed, quadratic": deep
        | {"delensed": False, "lensing": deep["lensing"] | {"iterative": False}},
        "Lensed, iterative": deep | {"delensed": False},
        "Delensed, iterative": deep,
        "Delensed, hdfisher's bins and N0": deep
        | {"cmb": cmb, "lensing": {"noise": curve, "bins": to_3000}},
    }


def our_rows(label, settings, folder):
    run = read_run(HERE.parent / "yaml" / "deep_survey.yaml")
    run["likelihood"]["cmblenslike.CMBLensLike"]["dataset"] = path = f"{folder}/deep.npz"
    forecast(ForecastSettings.from_dict(settings)).save(path)
    found = derivatives(run).errors()
    places = [found.parameters.index(name) for name in SHOWN]
    errors, rises = found.errors["E8+D4"][places], found.rise("E8+D4")[places]
    cells = (f"{error:.3g} ({rise:+.1%})" for error, rise in zip(errors, rises, strict=True))
    return f"| {label} | {' | '.join(cells)} |"


def their_row(hdfisher):
    name = "s4_fsky0pt6_lmin30lmax5000lmaxTT3000Lmax3000_delensed_fisher.txt"
    path = hdfisher / "fisher_matrices" / name
    names = path.read_text().partition("\n")[0].lstrip("#").split()
    errors = dict(zip(names, np.sqrt(np.diag(np.linalg.inv(np.loadtxt(path)))), strict=True))
    cells = (f"{errors[name]:.3g}" if name else "" for name in SHOWN.values())
    return f"| hdfisher's matrix, delensed | {' | '.join(cells)} |"


if __name__ == "__main__":
    data = Path(sys.argv[1]) / "hdfisher" / "data"
    with TemporaryDirectory() as scratch:
        for case in cases(data).items():
            print(our_rows(*case, scratch), flush=True)
    print(their_row(data))
