"""The user's cobaya input, and the inputs that are derived from it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from cobaya import mpi
from cobaya.input import load_input
from cobaya.log import LoggedError
from cobaya.output import split_prefix

from cmblenslike.base.errors import InputError
from cmblenslike.cobaya_input import read_run
from cmblenslike.extensions import extended, extension_names, label_for
from cmblenslike.likelihood.cobaya_base import CobayaLikelihood, reading_data_once
from cmblenslike.sampling.descent import inverse
from cmblenslike.sampling.outputs import ChainFiles
from cmblenslike.sampling.setup import CambSetup
from cmblenslike.theory.spectra import Array

THEORY = "cmblenslike.sampling.CambSurrogate"


def read_input(
    run: Path, output: Path | None, packages_path: Path | None, *, for_chain: bool
) -> dict[str, Any]:
    """Read a cobaya input. A chain needs CAMB and ``mcmc``, and a best fit CAMB or no theory."""
    info = read_run(run, output=output, packages_path=packages_path)
    for key in ("post", "minimize", "test") if for_chain else ("post", "test"):
        if info.get(key):
            raise InputError(f"{run} sets `{key}`: use cobaya-run for it")
    if not info["output"]:
        raise InputError(f"{run} switches its output off: give an output prefix")
    if for_chain or info.get("theory"):
        _require(run, info, "theory", "camb")
    if for_chain:
        _require(run, info, "sampler", "mcmc")
        if (info["sampler"]["mcmc"] or {}).get("temperature") not in (None, 1):
            raise InputError(f"{run} sets a `temperature`: use cobaya-run for it")
    return info


def with_models(
    info: Mapping[str, Any], models: Sequence[str], *, own_prefix: bool
) -> dict[str, Any]:
    """Return an `extended` input. With ``own_prefix``, its output ends in the models' names."""
    prefix, names = str(info["output"]), extension_names(models)
    if own_prefix and names:
        prefix += ("_" if split_prefix(prefix)[1] else "") + "_".join(names)
    return extended(info, names) | {"output": prefix}


def _require(run: Path, info: Mapping[str, Any], block: str, name: str) -> None:
    if not isinstance(info.get(block), Mapping) or name not in info[block]:
        raise InputError(f"{run} has no `{name}` under `{block}`: use cobaya-run for it")


@contextmanager
def working_on(run: Path) -> Iterator[None]:
    """Read a run's data once, stop every MPI rank if one fails, and name it in cobaya's errors."""
    try:
        with mpi.ProcessState("cmblenslike"), reading_data_once():
            yield
    except LoggedError as error:
        raise InputError(f"{run}: {error}") from error


def replace_camb(info: Mapping[str, Any], name: str, block: Mapping[str, Any]) -> dict[str, Any]:
    """Return a cobaya input with another theory in the place of ``camb``."""
    others = {key: value for key, value in info["theory"].items() if key != "camb"}
    return {**info, "theory": {name: dict(block), **others}}


def new_chain(
    info: Mapping[str, Any], setup: CambSetup, model: Any, *, start: Array, covariance: Array
) -> dict[str, Any]:
    """Return the input of a chain on the surrogate that begins about ``start``."""
    sampled = model.parameterization.sampled_params_info()
    conditional_widths = np.diag(inverse(covariance)) ** -0.5
    additions = {
        name: {
            "ref": {"dist": "norm", "loc": float(centre), "scale": float(width)},
            "latex": label_for(name, sampled[name].get("latex")),
        }
        for name, centre, width in zip(sampled, start, conditional_widths, strict=True)
    }
    chain = _on_surrogate(info, setup, model, additions)
    return {key: value for key, value in chain.items() if key not in ("force", "resume")}


def resumed_chain(info: Mapping[str, Any], setup: CambSetup, model: Any) -> dict[str, Any]:
    """Return the input that continues a chain. cobaya wants even its labels unchanged."""
    before = load_input(str(ChainFiles(info["output"]).updated_input))
    # Other data may need other CAMB options, which cobaya would refuse first without saying why.
    for name, block in before["likelihood"].items():
        if isinstance(likelihood := model.likelihood.get(name), CobayaLikelihood):
            likelihood.require_unchanged(block.get("version") or "")
    additions = {
        name: {key: param[key] for key in ("ref", "latex") if key in param}
        for name, param in before["params"].items()
    }
    return _on_surrogate(info, setup, model, additions) | {"force": False, "resume": True}


def _on_surrogate(
    info: Mapping[str, Any], setup: CambSetup, model: Any, additions: Mapping[str, Any]
) -> dict[str, Any]:
    sampled = model.parameterization.sampled_params_info()
    started = {name: {**param, **additions.get(name, {})} for name, param in sampled.items()}
    block = {"file": str(ChainFiles(info["output"]).surrogate), "camb": setup.options}
    return replace_camb(info, THEORY, block) | {
        "params": {**(info.get("params") or {}), **started},
        # Dragging pays only when the theory is slow.
        "sampler": {"mcmc": (info["sampler"]["mcmc"] or {}) | {"drag": False}},
    }
