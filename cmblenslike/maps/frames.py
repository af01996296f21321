"""The coordinate systems that a HEALPix map may be in."""

from typing import Literal, TypeAlias

import numpy as np

from cmblenslike.theory.spectra import Array

Frame: TypeAlias = Literal["galactic", "ecliptic", "equatorial"]
HEALPIX_LETTERS = {"galactic": "G", "ecliptic": "E", "equatorial": "C"}


def from_galactic(direction: tuple[float, float], frame: Frame) -> tuple[float, float]:
    """Return a galactic longitude and latitude in ``frame``, all in degrees."""
    if frame == "galactic":
        return direction
    import healpy  # Slow to import.

    rotation = healpy.Rotator(coord=["G", HEALPIX_LETTERS[frame]])
    longitude, latitude = rotation(*direction, lonlat=True)
    return float(longitude), float(latitude)


def unit_vector(longitude: float, latitude: float) -> Array:
    """Return the (x, y, z) of a direction in degrees."""
    around, up = np.radians([longitude, latitude])
    return np.array([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])


def galactic_axes(frame: Frame) -> Array:
    """Return the galactic x, y and z in ``frame``, as rows. They take a vector to galactic axes."""
    axes = (0, 0), (90, 0), (0, 90)
    return np.array([unit_vector(*from_galactic(axis, frame)) for axis in axes])
