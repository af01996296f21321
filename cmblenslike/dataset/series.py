"""What each of a build's reconstructions measures by itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.files import prefixed, unprefixed
from cmblenslike.dataset.bandpowers import TauNLSpectrum
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.spectra import Array

_LAST_MULTIPOLES = (2, 10)  # Those of Marzouk et al.'s Fig. 8, beside the whole range.


class SourceBandpowers(NamedTuple):
    """The debiased power of a source that has no likelihood, as the mean raw C_L of each bin."""

    bins: Bins
    values: Array
    errors: Array
    """Those without a signal, from the simulations."""


@dataclass(frozen=True, eq=False)
class Series:
    """The results of all reconstructions, blocks or not, by name. No likelihood uses them."""

    amplitudes: Mapping[str, tuple[float, float]]
    """Of lensing: the amplitude at the fiducial CMB spectra, and its error from the simulations."""
    modulations: Mapping[str, TauNLSpectrum]
    """Of the modulation: the block that it would give."""
    powers: Mapping[str, SourceBandpowers] = field(default_factory=dict)
    """Of any other source, such as the rotation of polarization, whose power is in radians^2."""

    def __post_init__(self) -> None:
        for name, spectrum in self.modulations.items():
            spectrum.check(name)

    def by_last_multipole(self, name: str) -> list[TauNLSpectrum]:
        """Return a modulation's spectrum up to L = 2, up to 10, and whole."""
        spectrum = self.modulations[name]
        ends = [end for end in _LAST_MULTIPOLES if spectrum.ells[0] <= end < spectrum.ells[-1]]
        return [*(spectrum.take((spectrum.ells <= end).nonzero()[0]) for end in ends), spectrum]

    def to_archive(self) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        """Return its arrays, and its entry in a header."""
        arrays: dict[str, NDArray[Any]] = {}
        counts = {}
        for name, spectrum in self.modulations.items():
            own, counts[name] = spectrum.to_archive()[0], spectrum.simulations
            arrays |= prefixed(name, own)
        powers = {
            name: [row.tolist() for row in (bins.ell_min, bins.ell_max, *rest)]
            for name, (bins, *rest) in self.powers.items()
        }
        return arrays, {
            "amplitudes": dict(self.amplitudes),
            "modulations": counts,
            "powers": powers,
        }

    @classmethod
    def from_archive(cls, arrays: Mapping[str, NDArray[Any]], header: Mapping[str, Any]) -> Self:
        """Undo `to_archive`."""
        return cls(
            {name: (value, error) for name, (value, error) in header["amplitudes"].items()},
            {
                name: TauNLSpectrum(**unprefixed(name, arrays), simulations=count)
                for name, count in header["modulations"].items()
            },
            {
                name: SourceBandpowers(Bins(*map(np.array, rows[:2])), *map(np.array, rows[2:]))
                for name, rows in header.get("powers", {}).items()
            },
        )
