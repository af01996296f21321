"""What our covariance terms do to the parameters of the published combinations.

Each chain is sampled with all the terms, and its rows are then reweighted to fewer. The same rows
serve both, so a shift is far more precise than that between two chains. With no arguments, this
prints the table from the kept results.
"""

import argparse
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from cobaya import get_model
from cobaya.tools import recursive_update
from cobaya.yaml import yaml_dump_file, yaml_load_file

from cmblenslike import JointLikelihood
from cmblenslike.cobaya_input import model_input
from cmblenslike.dataset.names import joins_cmb_and_lensing
from cmblenslike.sampling.run import sample

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "chains" / "thinned"))
import make  # noqa: E402

RESULTS = HERE / "compact" / "cross_terms.yaml"
OURS = "cmblenslike.Published"
COMBINATIONS = ("planck_act_desi", "planck_act_spt")
# Each model's own parameter, and the example run from which its settings are taken.
MODELS = {"lcdm": None, "Alens": "planck_alens", "mnu": "planck_mnu_desi"}
PARAMETERS = ("ombh2", "omch2", "theta_MC_100", "tau", "logA", "ns", "H0", "sigma8")


def run_chain(combination, model, options):
    """Sample one model on one combination, unless that is done. Return the chain's prefix."""
    name = combination if model == "lcdm" else f"{combination}_{model.lower()}"
    prefix, info = options.work / name, make.read_input(combination, options.lognormal)
    if MODELS[model]:
        example = make.read_input(MODELS[model], options.lognormal)
        info["params"][model] = example["params"][model]
        neutrinos = example["theory"]["camb"]["extra_args"]["num_massive_neutrinos"]
        info["theory"]["camb"]["extra_args"]["num_massive_neutrinos"] = neutrinos
    if not Path(f"{prefix}.check.yaml").exists():
        run = options.work / f"{name}.yaml"
        info = recursive_update(info, {"sampler": {"mcmc": {"seed": 1}}})
        yaml_dump_file(str(run), info, error_if_exists=False)
        sample(run, output=prefix, packages_path=options.packages_path, force=True)
    return prefix


def with_fewer_terms(dataset):
    """Return the likelihoods without the terms between CMB and lensing, and without any of ours."""
    terms = {
        label: {pair: matrix for pair, matrix in term.items() if not joins_cmb_and_lensing(pair)}
        for label, term in dataset.terms.items()
    }
    return {
        "cmb_lensing": JointLikelihood(replace(dataset, terms=terms)),
        "all": JointLikelihood(dataset, cross_covariance=[]),
    }


def effects(prefix, parameters):
    """Return each parameter's posterior, and what switching on each group of terms does to it."""
    rows, info = make.thin(prefix)
    model = get_model(model_input(info))
    ours = model.likelihood[OURS]
    others, changes = with_fewer_terms(ours.joint.dataset), []
    for point in rows[list(model.parameterization.sampled_params())].to_numpy():
        whole = -2 * model.loglikes(point, as_dict=True, return_derived=False)[OURS]
        inputs = model.parameterization.to_input(point)
        own = {name: inputs[name] for name in ours.input_params}
        spectra = model.provider.get_Cl(ell_factor=True)
        changes.append([j.evaluate(spectra, None, own)["total"] - whole for j in others.values()])
    values = rows[parameters].to_numpy()
    mean, error = values.mean(axis=0), values.std(axis=0)
    found = {"mean": mean, "error": error}
    for label, change in zip(others, np.transpose(changes), strict=True):
        weights = np.exp(-(change - change.min()) / 2)
        without = np.average(values, axis=0, weights=weights)
        spread = np.sqrt(np.average((values - without) ** 2, axis=0, weights=weights))
        found[f"{label}_shift"] = (mean - without) / error
        found[f"{label}_rise"] = error / spread - 1
        found[f"{label}_effective_rows"] = np.full(
            len(mean), weights.sum() ** 2 / (weights @ weights)
        )
    return {
        name: {key: float(f"{column[index]:.6g}") for key, column in found.items()}
        for index, name in enumerate(parameters)
    }


def table(results, combination):
    """Return Markdown with a row for each parameter, and two columns for each model."""
    groups = {"cmb_lensing": "CMB-lensing", "all": "all"}
    columns = list(product(MODELS, groups))
    titles = [f"{model.replace('lcdm', 'LCDM')}: {groups[group]}" for model, group in columns]
    lines = [["Parameter", *titles], ["---"] * (len(columns) + 1)]
    for name in (*PARAMETERS, "Alens", "mnu"):
        found = [(results[combination][model].get(name), group) for model, group in columns]
        cells = [f"{x[f'{g}_shift']:+z.2f}, {x[f'{g}_rise']:+z.0%}" if x else "" for x, g in found]
        lines.append([f"`{name}`", *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", help="to make again, such as planck_act_desi:Alens")
    make.add_folders(parser)
    options = parser.parse_args()
    for combination, model in (run.split(":") for run in options.runs):
        parameters = [*PARAMETERS, model] if MODELS[model] else list(PARAMETERS)
        found = effects(run_chain(combination, model, options), parameters)
        results = yaml_load_file(str(RESULTS)) if RESULTS.exists() else {}
        results.setdefault(combination, {})[model] = found
        yaml_dump_file(str(RESULTS), results, error_if_exists=False)
    if not options.runs:
        for combination in COMBINATIONS:
            print(f"{combination}\n\n{table(yaml_load_file(str(RESULTS)), combination)}\n")


if __name__ == "__main__":
    main()
