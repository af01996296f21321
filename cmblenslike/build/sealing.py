"""Files that show a blind build's data, and so are kept under its seal."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from cmblenslike.dataset.blind import BlindDataSet

DATA_MAP, SEALED_MAP = "data_alm.fits", "data_alm.sealed"
"""The names of the data's reconstruction, among the files of ``--maps``."""


def sealed_file(blind: BlindDataSet, name: str, write: Callable[[Path], object]) -> bytes:
    """Return what ``write`` puts into a file of this ``name``, sealed. No open copy is left."""
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, name))
        return blind.seal(Path(folder, name).read_bytes())
