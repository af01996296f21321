"""A quicker start of cobaya."""

import sys
from importlib import import_module


def skip_compilation() -> None:
    """Load cobaya's numerical functions with numba's own switch ``DISABLE_JIT`` set.

    Where numba is installed, cobaya spends seconds of every process compiling its random
    rotations, which only a far longer chain than ours would repay. Other code still compiles.
    """
    if "cobaya.functions" in sys.modules:
        return
    try:
        config = import_module("numba").config
    except (ImportError, SystemError):  # cobaya does without it after these too.
        return
    before, config.DISABLE_JIT = config.DISABLE_JIT, True
    try:
        import_module("cobaya.functions")
    finally:
        config.DISABLE_JIT = before
