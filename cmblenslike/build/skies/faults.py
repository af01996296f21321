"""Errors of the instrument that a simulated sky may have, for the null tests to find."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from cmblenslike.build.settings.simulations import SkyTruth
from cmblenslike.maps.grids import Harmonics, lmax_of
from cmblenslike.maps.harmonics import multiply
from cmblenslike.theory.spectra import gaussian_beam


def with_faults(signals: Sequence[Harmonics], truth: SkyTruth, splits: int) -> list[Harmonics]:
    """Return each split's signal with its faults, given one signal for all or each one's own."""
    if not truth.faults:
        return list(signals)
    widths, angles = (cycle(own or [0.0]) for own in (truth.extra_beam, truth.polarization_angle))
    return [
        _rotated(multiply(signal, gaussian_beam(width, lmax_of(signal))), angle)
        for _, signal, width, angle in zip(range(splits), cycle(signals), widths, angles)
    ]


def _rotated(harmonics: Harmonics, degrees: float) -> Harmonics:
    """Multiply Q + iU, and so E + iB, by exp(2i angle), in place."""
    if degrees and len(harmonics) == 3:
        cosine, sine = np.cos(np.radians(2 * degrees)), np.sin(np.radians(2 * degrees))
        harmonics[1:] = np.array([[cosine, -sine], [sine, cosine]]) @ harmonics[1:]
    return harmonics
