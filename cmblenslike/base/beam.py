"""The scale of a beam that is read from a file."""

from cmblenslike.base.errors import InputError
from cmblenslike.theory.spectra import Array

_NEAR_ONE = 0.1
_NO_CALIBRATION = 10  # A factor beyond this is a unit, and no efficiency or gain.


def normalized(beam: Array, lmax: int, name: str) -> Array:
    """Return b_l from l = 0, divided by its first value if it is far from one.

    The transform of a profile that peaks at one starts at the solid angle over 2 pi, and ACT's
    files are left so. A beam within 10% of one up to ``lmax`` may hold a calibration, which stays.

    Raises
    ------
    InputError
        Naming the beam, if neither describes it.
    """
    peak = beam[: lmax + 1].max()
    if abs(peak - 1) < _NEAR_ONE:
        return beam
    is_unit = not 1 / _NO_CALIBRATION < peak < _NO_CALIBRATION
    if not (is_unit and 0 < peak < (1 + _NEAR_ONE) * beam[0]):
        raise InputError(
            f"{name} starts at {beam[0]:.3g} and peaks at {peak:.3g}; normalize it to one at low l"
        )
    return beam / float(beam[0])
