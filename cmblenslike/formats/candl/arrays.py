"""Reading candl's vectors and matrices."""

from pathlib import Path

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.dataset.bandpowers import require_array
from cmblenslike.formats.table import read_matrix, read_table
from cmblenslike.formats.windows import from_zero
from cmblenslike.theory.spectra import Array


def read_by_multipole(path: Path, lmax: int | None = None) -> Array:
    """Return a row for each column after the multipoles, from l = 0 and with zeros below l = 2.

    Like candl, it counts the file's rows from that of l = 2. Published files end in rows of zeros
    with any label, whose number sets how far the linear corrections reach.
    """
    table = read_table(path).matrix()
    table = table[np.argmax(table[:, 0] == 2) :]
    ell = np.arange(2, len(table) + 2)
    if (wrong := (table[:, 0] != ell) & table[:, 1:].any(axis=1)).any():
        raise InputError(
            f"{path}: its first column must count the multipoles from l = 2, but has "
            f"{table[wrong.argmax(), 0]:g} in the place of {ell[wrong.argmax()]}"
        )
    if lmax is None:
        lmax = ell[-1]
    if ell[-1] < lmax:
        raise InputError(f"{path} ends at l = {ell[-1]}, before l = {lmax}")
    return from_zero(table[: lmax - 1, 1:].T, 2, str(path))


def read_vector(path: Path, size: int) -> Array:
    """Return a file's numbers, which must be ``size``."""
    vector = read_table(path).matrix().ravel()
    require_array(str(path), vector, (size,))
    return vector


def read_rows(path: Path, size: int, rows: slice) -> Array:
    """Return some rows of a square matrix, which is a table or the first extension of FITS."""
    if path.suffix != ".fits":
        return read_matrix(path, (size, size))[rows]
    from astropy.io import fits  # It is slow to import, and most data sets do not need it.

    try:
        with fits.open(path) as extensions:
            shape, matrix = extensions[1].shape, extensions[1].section[rows]
    except (OSError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is truncated, damaged or holds no image: {error}") from error
    if shape != (size, size):
        raise InputError(f"{path} has shape {shape}, not {(size, size)}")
    return np.asarray(matrix, dtype=float)
