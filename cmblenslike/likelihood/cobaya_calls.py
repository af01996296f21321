"""What cobaya knows about a run but does not tell its components.

A component is given only the model, so these read the variables of cobaya's functions that are
building it. The tests of resuming and of cobaya-post fail if cobaya renames one.
"""

import inspect
import os
from collections.abc import Mapping
from typing import Any


def _variables_of(module: str, function: str) -> Mapping[str, Any] | None:
    frame = inspect.currentframe()
    while frame is not None:
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) == (module, function):
            return frame.f_locals
        frame = frame.f_back
    return None


def must_match_chain() -> bool:
    """Tell whether cobaya is about to append to a chain, and was not told to allow changes."""
    run = _variables_of("cobaya.run", "run") or {}
    return "out" in run and run["out"].is_resuming() and not run["allow_changes"]


def chain_being_written() -> str | None:
    """Return the prefix of the chain to which cobaya is adding rows, if there is one."""
    run = _variables_of("cobaya.run", "run") or {}
    if not run.get("out") or run["which_sampler"] == "minimize" or run["info"].get("test"):
        return None
    return f"{run['out'].folder}{os.sep}{run['out'].prefix}"


def likelihood_blocks(model: Any) -> dict[str, Any]:
    """Return the input block of each likelihood in the posterior that ``model`` is part of.

    Under cobaya-post, the model itself holds only the likelihoods that are being added.
    """
    post = _variables_of("cobaya.post", "post") or {}
    return {**post.get("out_combined", {}).get("likelihood", {}), **model.info()["likelihood"]}


def options_being_handled() -> Mapping[str, Any] | None:
    """Return the run's options for the component that cobaya is installing or citing, if any."""
    if install := _variables_of("cobaya.install", "install"):
        return dict(install["info"])
    if bib := _variables_of("cobaya.bib", "get_bib_info"):
        return dict(bib["component_infos"].get(bib["component"], {}))
    return None
