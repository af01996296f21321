"""The bias of a run whose model is not the true one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.log import NoLogging

from cmblenslike.analysis.fisher_forecast import Bias, FisherForecast
from cmblenslike.analysis.fisher_model import fisher_model
from cmblenslike.base.errors import InputError
from cmblenslike.cobaya_input import read_run


def read_truth(text: str) -> dict[str, Any]:
    """Return the ``truth`` that the option ``--bias`` gives, as NAME=VALUE or as a YAML file."""
    if Path(text).suffix in (".yaml", ".yml"):
        return read_run(Path(text))
    try:
        pairs = [item.split("=") for item in text.split(",")]
        values = {name.strip(): float(value) for name, value in pairs}
    except ValueError as error:
        raise InputError(f"--bias {text}: give NAME=VALUE, or a .yaml file") from error
    return {"params": values}


def true_run(info: Mapping[str, Any], truth: Mapping[str, Any]) -> dict[str, Any]:
    """Return the cobaya input of the true sky. A fault in it is found with no theory computed.

    Parameters
    ----------
    info
        The run's input.
    truth
        What differs, as a part of an input. Its ``params`` are added to the run's, and its
        ``theory`` replaces the run's.

    Raises
    ------
    InputError
        If cobaya cannot load it, or it changes the likelihoods or which parameters are sampled.
    """
    if truth.get("likelihood") not in (None, info.get("likelihood")):
        raise InputError("the truth may change the run's theory and params, but not its likelihood")
    params = dict(info.get("params") or {})
    for name, value in (truth.get("params") or {}).items():
        old = params.get(name)
        is_dropped = isinstance(old, Mapping) and old.get("drop")
        keeps_drop = is_dropped and not isinstance(value, Mapping)
        params[name] = {"value": value, "drop": True} if keeps_drop else value
    changed = {**info, "theory": truth.get("theory") or info.get("theory"), "params": params}
    with NoLogging(), fisher_model(info) as fitted, fisher_model(changed) as true:
        if differing := set(fitted.names) ^ set(true.names):
            raise InputError(
                f"{', '.join(sorted(differing))}: the truth must leave the run's sampled "
                "parameters as they are, and give a value to any other. What is fitted causes no "
                "bias, so fix it in the run to see the bias of leaving it out"
            )
    return changed


def bias_of(forecast: FisherForecast, true_info: Mapping[str, Any]) -> Bias:
    """Return the bias of a run if the sky follows another model, at the same sampled parameters.

    Parameters
    ----------
    forecast
        The run's, from `Derivatives.forecast`.
    true_info
        The cobaya input of the true sky, from `true_run`. Its theory is computed once.

    Raises
    ------
    InputError
        If cobaya cannot evaluate that input, or it predicts the run's own data.
    """
    with NoLogging(), fisher_model(true_info) as model:
        own = zip(model.names, model.centre, strict=True)
        truth = model.evaluate(np.array([forecast.centre.get(name, at) for name, at in own]))
    if np.array_equal(truth.data, forecast.predicted):
        raise InputError("the truth predicts the same data as the run, so there is no bias")
    derived = [name for name in forecast.centre if name not in forecast.sampled]
    true_values = {name: truth.values[name] for name in derived}
    return forecast.bias(truth.data - forecast.predicted, true_values=true_values)
