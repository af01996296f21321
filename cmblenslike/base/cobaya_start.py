"""A quicker start of cobaya."""

import logging
import sys
from importlib import import_module


def skip_compilation() -> None:
    """Load cobaya's numerical functions in the form that they have without numba.

    Where numba is installed, cobaya spends seconds of every process compiling its random
    rotations, which only a far longer chain than ours would repay. numba itself stays usable.
    """
    if "numba" in sys.modules:
        return
    sys.modules["numba"] = None  # type: ignore[assignment]  # Its import now fails.
    # cobaya logs that failure, and a root logger with no handler would then add its own for good.
    logging.root.addHandler(handler := logging.NullHandler())
    try:
        import_module("cobaya.functions")
    finally:
        del sys.modules["numba"]
        logging.root.removeHandler(handler)
