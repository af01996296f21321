"""The coordinate systems that a HEALPix map may be in."""

from typing import Literal, TypeAlias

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
