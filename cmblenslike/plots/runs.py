"""The data of a cobaya run, and its best fit, ready for `plot_dataset`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.input import update_info
from cobaya.log import LoggedError

from cmblenslike.base.errors import InputError
from cmblenslike.cobaya_input import model_input, read_run
from cmblenslike.dataset import DataSet
from cmblenslike.likelihood.cobaya_base import CobayaLikelihood
from cmblenslike.likelihood.cobaya_models import opened_model, with_gaussian_blocks
from cmblenslike.likelihood.parameters import DEFAULTS, rescaled_lenses, smoothed
from cmblenslike.plots.chain_files import StoredChain, is_chain_file, priors_of
from cmblenslike.plots.points import Model
from cmblenslike.theory.spectra import Array, Spectra, padded

# cobaya adds these to a stored input, and they would not hold for a part of the run.
_RECORDED = ("input_params", "output_params")
# Without the run's other likelihoods, CAMB may stop at another multipole.
_CHI2_ALLOWANCE = 1.0


def is_run(path: Path) -> bool:
    """Tell whether a name is that of a cobaya input, and not of a chain's copy of one."""
    return path.suffix in (".yaml", ".yml") and not is_chain_file(path)


def run_datasets(run: Path, *, packages_path: Path | None = None) -> list[DataSet]:
    """Return the data set of each of our likelihoods in a cobaya input, after its cuts.

    Parameters
    ----------
    run
        The input. Its theory is not run.
    packages_path
        Where ``cobaya-install`` put the data, if the input does not say.
    """
    info = read_run(run, packages_path=packages_path)
    with opened_model(_our_part(info, {})) as model:
        return [each.joint.dataset for each in with_gaussian_blocks(model)]


def best_fit(root: Path, *, packages_path: Path | None = None) -> tuple[list[DataSet], Model]:
    """Return a run's data sets, and the spectra at its best fit.

    That is the minimum in ``PREFIX.minimum.txt`` if it is this run's, or else a chain's row of
    highest posterior. Either must still have the chi^2 that was stored with it.
    This runs the theory, and so the formulae in its input, as ``cobaya-post`` would.
    CAMB itself takes the place of a surrogate.

    Parameters
    ----------
    root
        A chain's prefix, its folder or one of its files, or an input that ``cmblenslike best-fit``
        has been run on.
    packages_path
        Where ``cobaya-install`` put the data, if the input does not say.

    Returns
    -------
    datasets : list[DataSet]
        The data of each of our likelihoods, less what that point's calibrations and templates add
        to the model. Their residuals from the model are those of the likelihood.
    model : Model
        The spectra, which include ``A_phiphi``, ``n_phiphi`` and ``A_smooth``.

    Raises
    ------
    InputError
        If the chain cannot be read, its data have changed, cobaya cannot evaluate the input, or
        an input's minimum is missing or from another version of it.
    """
    if is_run(root):
        given = read_run(root)
        try:
            info = update_info(model_input(given))  # With the likelihoods' own parameters.
        except LoggedError as error:
            raise InputError(f"{root}: {error}") from error
        stored, row = StoredChain(str(given.get("output"))), {}
    else:
        stored = StoredChain.at(root)
        info, row = dict(stored.info), stored.best_row()
    if packages_path is not None:
        info["packages_path"] = str(packages_path)
    minimum, sampled = stored.minimum(), priors_of(info)
    # A chain's best row comes closer than this to its own minimum.
    reach = max(len(sampled), _CHI2_ALLOWANCE)
    is_near = not row or 0 < row["minuslogpost"] - minimum.get("minuslogpost", np.inf) < reach
    if is_near and _is_of(info, minimum) and (found := _at(info, minimum, _CHI2_ALLOWANCE)):
        return found
    if not row:
        raise InputError(
            f"{root}, as it now stands, has no best fit beside its output: run "
            "`cmblenslike best-fit` on it with --force, or give the prefix of its chain"
        )
    if found := _at(info, row, reach):
        return found
    raise InputError(
        f"the best row of {root} no longer has the chi^2 that the chain holds, so its data or "
        "theory have changed: sample it again"
    )


def _is_of(info: Mapping[str, Any], minimum: Mapping[str, float]) -> bool:
    """Tell whether a minimum has the likelihoods and the priors of an input."""
    priors = priors_of(info)
    terms = {f"chi2__{name}" for name in info["likelihood"]}
    terms |= {f"minuslogprior__{name}" for name in ("0", *(info.get("prior") or ()))}
    held = {name for name in minimum if name.startswith(("chi2__", "minuslogprior__"))}
    if not minimum.keys() >= {*priors, *terms} or held - terms - info["params"].keys():
        return False
    log_prior = sum(prior.logpdf(minimum[p]) for p, prior in priors.items())
    return bool(abs(log_prior + minimum["minuslogprior__0"]) < 1e-3)


def _at(
    info: Mapping[str, Any], row: Mapping[str, float], allowance: float
) -> tuple[list[DataSet], Model] | None:
    """Return `best_fit`'s result at a stored row, or None if its chi^2 is now another."""
    with opened_model(_our_part(info, {name: row[name] for name in priors_of(info)})) as model:
        likelihoods = with_gaussian_blocks(model)
        result = model.logposterior({})
        for name, chi2 in zip(model.likelihood, -2 * result.loglikes, strict=True):
            if not abs(row.get(f"chi2__{name}", chi2) - chi2) <= allowance:
                return None
        inputs = model.parameterization.to_input({})
        spectra = _spectra(model.provider, likelihoods, DEFAULTS | inputs)
        unlensed, datasets = None, []
        if any(each.joint.dataset.delensed_names for each in likelihoods):
            # To first order, that is what A_smooth does. The residuals are exact in any case.
            lenses = model.provider.get_Cl(ell_factor=False)["pp"] * inputs.get("A_smooth", 1)
            unlensed = {**model.provider.get_unlensed_Cl(ell_factor=False), "pp": lenses}
        for each in likelihoods:
            dataset = each.joint.dataset
            residuals = dataset.values - each.predict({n: inputs[n] for n in each.input_params})
            datasets.append(dataset.with_values(dataset.predict(spectra, unlensed) + residuals))
    return datasets, Model("Best fit", spectra, unlensed)


def _spectra(
    provider: Any, likelihoods: Sequence[CobayaLikelihood], parameters: Mapping[str, float]
) -> dict[str, Array]:
    """Return the raw spectra of the sky, and zeros to the end of any window that is padded."""
    blocks = [item for each in likelihoods for item in each.joint.dataset.blocks.items()]
    parts = [part for name, block in blocks for part in block.linear_parts(name)]
    lmax = max(rows.shape[1] for _, rows in parts) - 1

    def to_lmax(spectra: Spectra, name: str) -> Array:
        return padded(spectra.get(name, np.zeros(1))[: lmax + 1], lmax)

    lensed = provider.get_Cl(ell_factor=False)
    spectra = {name: to_lmax(lensed, name) for name, _ in parts}
    for name, spectrum in spectra.items():
        if name == "pp":
            amplitude, tilt = parameters["A_phiphi"], parameters["n_phiphi"]
            spectra[name] = rescaled_lenses(spectrum, amplitude, tilt)
        elif parameters["A_smooth"] != 1:
            unlensed = to_lmax(provider.get_unlensed_Cl(ell_factor=False), name)
            spectra[name] = smoothed(spectrum, unlensed, parameters["A_smooth"])
    return spectra


def _our_part(info: Mapping[str, Any], point: Mapping[str, float]) -> dict[str, Any]:
    """Return the input of our likelihoods alone, on exact theory, fixed at ``point``.

    Other people's likelihoods are left out, so they need not be installed.
    """
    ours = {
        name: _as_given(block)
        for name, block in (info.get("likelihood") or {}).items()
        if str(_as_given(block).get("class") or name).startswith("cmblenslike.")
    }
    if not ours:
        raise InputError("the run has no cmblenslike likelihood, so it has no bandpowers to draw")
    theory = {}
    for name, block in (info.get("theory") or {}).items():
        if name.endswith("CambSurrogate"):
            name, block = "camb", block.get("camb")
        theory[name] = _as_given(block)
    params = {name: p for name, p in (info.get("params") or {}).items() if _is_input(p)}
    for name, value in point.items():
        params[name] = {"value": value, "drop": bool(params[name].get("drop"))}
    return {
        "likelihood": ours | {"one": None},  # It takes the parameters of those that are left out.
        "theory": theory,
        "params": params,
        "packages_path": info.get("packages_path"),
    }


def _as_given(block: Any) -> dict[str, Any]:
    options = block if isinstance(block, Mapping) else {}
    return {key: value for key, value in options.items() if key not in _RECORDED}


def _is_input(parameter: Any) -> bool:
    if isinstance(parameter, Mapping):
        return "prior" in parameter or "value" in parameter
    return parameter is not None
