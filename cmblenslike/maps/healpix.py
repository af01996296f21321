"""HEALPix's pixel windows."""

from pathlib import Path

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.theory.spectra import Array

_WINDOW_FOLDER = "pixel_window_functions"


def pixel_window(nside: int, lmax: int, *, folder: Path | None = None) -> Array:
    """Return HEALPix's pixel window.

    Parameters
    ----------
    nside
        A power of two.
    lmax
        The last multipole wanted, at most 4 nside.
    folder
        A copy of https://github.com/healpy/healpy-data, or its folder of pixel windows. Without it,
        healpy downloads the file once and keeps it: call this before work starts.

    Returns
    -------
    Array
        Shape (3, lmax + 1): what multiplies the harmonics of T, E and B.
    """
    import healpy  # Slow to import, and simulated skies have no pixel window.

    if not healpy.isnsideok(nside, nest=True):
        raise InputError(f"HEALPix has no pixel window for nside {nside}: not a power of two")
    if lmax > 4 * nside:
        raise InputError(f"the pixel window of nside {nside} ends at l = {4 * nside}, not {lmax}")
    if folder is not None and folder.name == _WINDOW_FOLDER:
        folder = folder.parent
    try:
        temperature, polarization = healpy.pixwin(nside, pol=True, lmax=lmax, datapath=folder)
    except (OSError, ValueError, TypeError) as error:
        if folder is not None:
            raise InputError(f"cannot read a pixel window from {folder}: {error}") from error
        raise InputError(
            f"cannot download the pixel window of nside {nside} ({error}). Run once on a machine "
            f"with a network, or give a folder that holds {_WINDOW_FOLDER}/"
            f"pixel_window_n{nside:04d}.fits from https://github.com/healpy/healpy-data"
        ) from error
    return np.array([temperature, polarization, polarization], dtype=float)
