"""Reading a user's cobaya input."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cobaya.input import load_input
from cobaya.log import LoggedError
from cobaya.yaml import InputImportError, InputSyntaxError

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import user_path

_UNREADABLE = (OSError, TypeError, ValueError, InputImportError, InputSyntaxError, LoggedError)
_MODEL_KEYS = ("params", "likelihood", "prior", "theory", "packages_path", "auto_params")


def read_run(run: Path, **paths: Path | None) -> dict[str, Any]:
    """Read a cobaya input with cobaya's own reader, and return it as a dictionary.

    Parameters
    ----------
    run
        The input file.
    **paths
        ``output`` or ``packages_path``, to replace the input's own unless None.
    """
    try:
        info: dict[str, Any] = load_input(str(user_path(run)))
    except RecursionError as error:
        raise InputError(f"cannot read {run}: it is nested too deeply") from error
    except _UNREADABLE as error:
        raise InputError(f"cannot read {run} as a cobaya input: {error}") from error
    return info | {key: str(user_path(path)) for key, path in paths.items() if path is not None}


def model_input(info: Mapping[str, Any]) -> dict[str, Any]:
    """Return the blocks of a cobaya input that define its posterior, and its verbosity."""
    return {key: info[key] for key in (*_MODEL_KEYS, "stop_at_error", "debug") if key in info}
