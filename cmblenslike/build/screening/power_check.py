"""Catching a map that was read with the wrong unit, ordering or convention, or as two splits."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.screening.mismatch import FILTERED, IF_MEANT
from cmblenslike.build.skies.instrument import Instrument
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import cross_spectrum
from cmblenslike.theory.spectra import FIELDS, Array, Spectra

_TOLERATED_FACTOR = 3
_FACTOR_NOBODY_MEANS = 1e4
_LEAST_INDEPENDENT_NOISE = 0.05
_FIRST_ELL, _LAST_ELL = 16, 2047  # Below, few modes; above, foregrounds and the mask's leakage.


def require_plausible_power(
    path: Path, pseudo: Spectra, split: int, instrument: Instrument, lensed: Spectra
) -> None:
    """Refuse pseudo-spectra whose power in an octave of l is far from signal plus noise."""
    end = min(instrument.settings.lmax, _LAST_ELL) + 1
    ell = np.arange(min(_FIRST_ELL, end // 2), end)
    # A last octave that is only just begun has too few modes.
    count = int(np.log2(0.8 * end / ell[0])) + 1
    octaves = np.floor(np.log2(ell / ell[0])) == np.arange(count)[:, None]
    if instrument.filtering:  # Where little is left, that is mostly leakage.
        least = instrument.filtering.kept[:, ell].min(axis=0)
        octaves = octaves[octaves @ least / octaves.sum(axis=1) >= min(0.5, least.mean() / 2)]
    bands = octaves * ell**2
    measured, signal, expected = {}, {}, {}
    for name, noise in instrument.noise_spectra[split].items():
        transfer = instrument.transfers[split][FIELDS.index(name[0])]
        left = instrument.filtering.of_spectrum(name)[ell] if instrument.filtering else 1
        measured[name] = bands @ pseudo[name][ell] / instrument.mask_moment(2)
        signal[name] = bands @ (left * lensed[name][ell] * transfer[ell] ** 2)
        expected[name] = signal[name] + bands @ (left * noise[ell])
    ratios = {name: measured[name] / expected[name] for name in ("tt", "ee") if name in measured}
    allowed = instrument.settings.mismatch_allowed
    factor = _FACTOR_NOBODY_MEANS if allowed else _TOLERATED_FACTOR
    for name, ratio in ratios.items():
        if (far := (ratio > factor) | (ratio < 1 / factor)).any():
            band = ell[octaves[far.argmax()]]
            raise InputError(
                f"{path} has {ratio[far][0]:.3g} times the {name.upper()} power of the fiducial "
                f"signal and noise at l = {band[0]} to {band[-1]}. {_likely_cause(ratios['tt'])}"
            )
    if "ee" in measured and allowed != "any":
        # The wrong sign of U shares the E modes equally between E and B.
        gap = expected["ee"] - expected["bb"]
        variance = expected["ee"] ** 2 / (octaves @ ell * instrument.mask_moment(2))
        information = np.sum(gap**2 / variance)
        kept = np.sum(gap * (measured["ee"] - measured["bb"]) / variance) / information
        # `kept` is 1 for the right sign and 0 for the wrong one: 0.5 is 7 sigma from both.
        if information > 200 and kept < 0.5:
            raise InputError(
                f"{path} has about as much B as E. The likely cause is `polarization_convention`: "
                "U has the opposite sign in IAU and COSMO maps"
            )


def require_independent_noise(
    paths: Sequence[Path],
    splits: Sequence[Harmonics],
    own: Sequence[Spectra],
    instrument: Instrument,
) -> None:
    """Refuse two splits that have far less power apart from each other than their stated noise.

    Each of the masked ``splits`` is from one of ``paths``, and has its ``own`` spectra.
    """
    stated = instrument.noise_spectra
    for a, b in combinations(range(len(splits)), 2):
        for name, first, second in zip(stated[a], splits[a], splits[b], strict=True):
            apart = np.sqrt(own[a][name] * own[b][name]) - np.abs(cross_spectrum(first, second))
            noise = np.sqrt(stated[a][name] * stated[b][name])
            if not noise.all():
                continue
            ratio = np.median(apart[2:] / noise[2:]) / instrument.mask_moment(2)
            if ratio < _LEAST_INDEPENDENT_NOISE:
                raise InputError(
                    f"the splits {paths[a]} and {paths[b]} hold the same map, or the same noise: "
                    f"in {name.upper()} they differ by {max(ratio, 0):.1%} of the power that "
                    "`noise` states. Give maps with independent noise, or leave one of these out"
                )


def _likely_cause(ratios: Array) -> str:
    if ratios.min() > _FACTOR_NOBODY_MEANS or ratios.max() < 1 / _FACTOR_NOBODY_MEANS:
        return "The likely cause is its `unit`: K, mK and uK differ by 1e6 in power"
    if ratios[0] < 0.6 < ratios[-1] < 1.2:
        cause = FILTERED
    elif not 0.6 < ratios[0] < 2:
        cause = "`ordering` (RING or NESTED), or foregrounds outside the mask"
    else:
        cause = "the `beam`, `pixel_window` or `noise` in the settings"
    return f"The likely cause is {cause}. {IF_MEANT}"
