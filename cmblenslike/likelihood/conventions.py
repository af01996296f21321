"""Catching theory spectra that are shifted, padded or in another convention."""

from collections.abc import Mapping

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.theory.spectra import Spectra

_FADED_TENSORS = 0.01  # Codes cut off the BB of tensors alone once it has died away.
_LARGEST_RATIO = 100
_COMPARED = slice(2, 1001)  # Cosmologies differ far more in the damping tail.


def require_start_at_zero(spectra: Spectra, lmax: Mapping[str, int], origin: str) -> None:
    """Refuse spectra, C_l or D_l, that have power where the sky has no multipole."""
    for name in lmax:
        first = np.abs(spectra[name][:3])
        # T and phi may have a dipole. A constant, such as white noise, may run down to l = 0.
        absent = first[:1] if name in ("tt", "pp") else first[:2]
        is_constant = np.isclose(first[0], first[1], rtol=1e-3, atol=0)
        if absent.max() > 0.1 * first[-1] and not is_constant:
            raise InputError(
                f"{name} of {origin} has power at l = {absent.argmax()}, so it seems to start at "
                "a higher l: arrays must start at l = 0, with zeros below the first multipole"
            )


def require_complete(scaled: Spectra, lmax: Mapping[str, int], origin: str, faded: float) -> None:
    """Refuse D_l that turn to zeros before ``lmax``, while above ``faded`` times their peak."""
    for name, end in lmax.items():
        sizes = np.abs(np.trim_zeros(scaled[name][: end + 1], "b"))
        limit = max(faded, _FADED_TENSORS) if name == "bb" else faded
        if 0 < len(sizes) <= end and sizes[-1] > limit * sizes.max():
            raise InputError(
                f"{name} of {origin} is zero from l = {len(sizes)}; it must reach l = {end}"
            )


def require_typical_size(
    scaled: Spectra, typical: Spectra, lmax: Mapping[str, int], origin: str, remedy: str
) -> None:
    """Refuse D_l so far from the ``typical`` ones that their convention must be wrong."""
    for name, end in lmax.items():
        own, expected = (np.abs(each[name][: end + 1][_COMPARED]) for each in (scaled, typical))
        if not expected.any():
            continue
        ratio = np.median(own[expected > 0] / expected[expected > 0])
        # A model without lensing has next to no BB.
        if ratio > _LARGEST_RATIO or (ratio < 1 / _LARGEST_RATIO and name != "bb"):
            raise InputError(
                f"{name} of {origin} is {ratio:.3g} times the data set's fiducial spectrum: "
                f"{remedy}"
            )
