"""Catching a map that was read with the wrong unit, ordering, convention or beam."""

from pathlib import Path

import numpy as np

from cmblenslike.build.instrument import Instrument
from cmblenslike.errors import InputError
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import cmb_spectra
from cmblenslike.theory.spectra import FIELDS, Array, Spectra

_TOLERATED_FACTOR = 3
_FIRST_ELL, _LAST_ELL = 16, 2047  # Below, few modes; above, foregrounds and the mask's leakage.


def require_plausible_power(
    path: Path, harmonics: Harmonics, split: int, instrument: Instrument, lensed: Spectra
) -> None:
    """Refuse masked harmonics whose power in an octave of l is far from signal plus noise."""
    end = min(instrument.settings.lmax, _LAST_ELL) + 1
    ell = np.arange(min(_FIRST_ELL, end // 2), end)
    octaves = (
        np.floor(np.log2(ell / ell[0])) == np.arange(int(np.log2(end / ell[0] * 0.8)) + 1)[:, None]
    )
    bands = octaves * ell**2
    pseudo = cmb_spectra(harmonics, harmonics)
    measured, signal, expected = {}, {}, {}
    for name, noise in instrument.noise_spectra[split].items():
        transfer = instrument.transfers[split][FIELDS.index(name[0])]
        measured[name] = bands @ pseudo[name][ell] / instrument.mask_moment(2)
        signal[name] = bands @ (lensed[name][ell] * transfer[ell] ** 2)
        expected[name] = signal[name] + bands @ noise[ell]
    ratios = {name: measured[name] / expected[name] for name in ("tt", "ee") if name in measured}
    for name, ratio in ratios.items():
        if (far := (ratio > _TOLERATED_FACTOR) | (ratio < 1 / _TOLERATED_FACTOR)).any():
            band = ell[octaves[far.argmax()]]
            raise InputError(
                f"{path} has {ratio[far][0]:.3g} times the {name.upper()} power of the fiducial "
                f"signal and noise at l = {band[0]} to {band[-1]}. {_likely_cause(ratios['tt'])}"
            )
    if "ee" in measured:
        # The wrong sign of U shares the E modes equally between E and B.
        gap = expected["ee"] - expected["bb"]
        variance = expected["ee"] ** 2 / (octaves @ ell * instrument.mask_moment(2))
        information = np.sum(gap**2 / variance)
        kept = np.sum(gap * (measured["ee"] - measured["bb"]) / variance) / information
        if information > 200 and kept < 0.5:
            raise InputError(
                f"{path} has about as much B as E. The likely cause is `polarization_convention`: "
                "U has the opposite sign in IAU and COSMO maps"
            )


def _likely_cause(ratios: Array) -> str:
    if ratios.min() > 1e4 or ratios.max() < 1e-4:
        return "The likely cause is its `unit`: K, mK and uK differ by 1e6 in power"
    if not 0.6 < ratios[0] < 2:
        return "The likely cause is `ordering` (RING or NESTED), or foregrounds outside the mask"
    return "The likely cause is the `beam`, `pixel_window` or `noise` in the settings"
