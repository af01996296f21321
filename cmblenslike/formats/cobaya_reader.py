"""Reading a ``.dataset`` file with one of cobaya's own likelihood classes."""

from pathlib import Path
from typing import Any

from cmblenslike.errors import InputError


def read_with_cobaya(likelihood: Any, path: Path) -> Any:
    """Return an instance of the class ``likelihood`` that has loaded ``path``."""
    # Without install options, cobaya does not look for its own copy of the data.
    reader = type(likelihood.__name__, (likelihood,), {"install_options": {}})
    try:
        return reader({"dataset_file": str(path.absolute())})
    except Exception as error:  # Its readers fail in many ways, down to bare assertions.
        raise InputError(
            f"{path}, or a file that it names, is missing, truncated or damaged: {error!r}"
        ) from error
