"""Catching a map that was read with the wrong unit, ordering or convention, or as two splits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.maps.checks.mismatch import FILTERED
from cmblenslike.maps.checks.shared_noise import quietest_combination
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.instrument import Instrument, Observation
from cmblenslike.theory.spectra import FIELDS, Array, Spectra

IF_NOISE = "If it is the noise, set `mismatch_allowed: noise`: no result here depends on its value"

_TOLERATED_FACTOR = 3
_FACTOR_NOBODY_MEANS = 1e4
_LEAST_INDEPENDENT_NOISE = 0.05
_FIRST_ELL, _LAST_ELL = 16, 2047  # Below, few modes; above, foregrounds and the mask's leakage.


@dataclass(frozen=True, eq=False)
class PowerCheck:
    """What every sky that we did not make must pass."""

    instrument: Instrument
    signal: Spectra
    """The sky's spectra, before the beam."""
    used: Mapping[str, range]
    """The multipoles of each spectrum that the analysis uses. No others are judged."""
    noise_is_harmless: bool
    """Whether no result depends on the stated noise."""
    noise_is_free: bool
    """Whether the maps' noise may therefore be far from it."""

    def __call__(self, names: Sequence[Sequence[str]], observation: Observation) -> None:
        """Refuse a sky, given the `Sims.names` of its splits."""
        for split, (name, *_) in enumerate(names):
            own = {spectrum: rows[split] for spectrum, rows in observation.own_spectra.items()}
            self._require_plausible_power(name, own, split)
            self._require_sign_of_u(name, own, split)
        if len(names) > 1:
            self._require_independent_noise([own[-1] for own in names], observation.harmonics)

    def _octaves(self, name: str) -> Array:
        """Return whether each l is in each octave that is judged, as (octave, l)."""
        used, ell = self.used[name], np.arange(self.instrument.lmax + 1)
        start = max(used.start, min(_FIRST_ELL, used.stop // 2), 1)
        end = min(used.stop, max(_LAST_ELL + 1, 2 * start))
        # A last octave that is only just begun has too few modes.
        count = int(np.log2(max(0.8 * end / start, 1))) + (end > start)
        lowest = start * 2 ** np.arange(count)[:, None]
        octaves = (lowest <= ell) & (ell < np.minimum(2 * lowest, end))
        if count and (filtering := self.instrument.filtering):
            # Where little is left, that is mostly leakage.
            least = filtering.kept[:, ell].min(axis=0)
            enough = min(0.5, least[start:end].mean() / 2)
            octaves = octaves[octaves @ least / octaves.sum(axis=1) >= enough]
        return np.asarray(octaves)

    def _powers(self, octaves: Array, name: str, pseudo: Spectra, split: int) -> tuple[Array, ...]:
        """Return the measured power and the stated one in each octave."""
        instrument, ell = self.instrument, np.arange(octaves.shape[1])
        transfer = instrument.transfers[split][FIELDS.index(name[0]), ell]
        left = instrument.filtering.of_spectrum(name)[ell] if instrument.filtering else 1
        total = self.signal[name][ell] * transfer**2 + instrument.noise_spectra[split][name]
        bands = octaves * ell**2
        return bands @ pseudo[name][ell] / instrument.mask_moment(2), bands @ (left * total)

    def _require_plausible_power(self, path: str, pseudo: Spectra, split: int) -> None:
        factor = _FACTOR_NOBODY_MEANS if self.noise_is_free else _TOLERATED_FACTOR
        # BB may be mostly what the mask leaks from E.
        for name in (name for name in ("tt", "ee") if self.used[name]):
            octaves = self._octaves(name)
            ratios = np.divide(*self._powers(octaves, name, pseudo, split))
            if (far := (ratios > factor) | (ratios < 1 / factor)).any():
                band = np.flatnonzero(octaves[far.argmax()])
                raise InputError(
                    f"{path} has {ratios[far][0]:.3g} times the {name.upper()} power of the "
                    f"fiducial signal and noise at l = {band[0]} to {band[-1]}. "
                    f"The likely cause is {self._likely_cause(ratios)}"
                )

    def _likely_cause(self, ratios: Array) -> str:
        if ratios.min() > _FACTOR_NOBODY_MEANS or ratios.max() < 1 / _FACTOR_NOBODY_MEANS:
            return "its `unit`: K, mK and uK differ by 1e6 in power"
        cause = "the `beam`, `pixel_window` or `noise` in the settings"
        if ratios[0] < 0.6 < ratios[-1] < 1.2:
            return FILTERED
        if not 0.6 < ratios[0] < 2:
            cause = f"`ordering` (RING or NESTED), foregrounds outside the mask, or {cause}"
        return f"{cause}. {IF_NOISE}" if self.noise_is_harmless else cause

    def _require_sign_of_u(self, path: str, pseudo: Spectra, split: int) -> None:
        """The wrong one shares the E modes equally between E and B."""
        if "ee" not in self.instrument.noise_spectra[split]:
            return
        octaves = self._octaves("ee")
        (ee, stated), (bb, stated_bb) = (
            self._powers(octaves, name, pseudo, split) for name in ("ee", "bb")
        )
        modes = octaves @ np.arange(octaves.shape[1]) * self.instrument.mask_moment(2)
        gap, variance = stated - stated_bb, stated**2 / modes
        information = np.sum(gap**2 / variance)
        # The fraction kept is 1 for the right sign and 0 for the wrong: 0.5 is 7 sigma from both.
        if information > 200 and np.sum(gap * (ee - bb) / variance) / information < 0.5:
            raise InputError(
                f"{path} has about as much B as E. The likely cause is `polarization_convention`: "
                "U has the opposite sign in IAU and COSMO maps"
            )

    def _require_independent_noise(self, paths: Sequence[str], splits: Sequence[Harmonics]) -> None:
        """Refuse splits of which one is a combination of the others."""
        instrument = self.instrument.with_mean_filter()
        for field, name in enumerate(instrument.noise_spectra[0]):
            noises = np.array([own[name] for own in instrument.noise_spectra])
            weights = self._octaves(name).any(axis=0) * np.arange(noises.shape[1], dtype=float)
            if not weights.any() or not noises[:, weights > 0].all():
                continue
            fields, masked = [own[field] for own in splits], noises * instrument.mask_moment(2)
            ratio, sharing = quietest_combination(fields, masked, weights)
            if ratio < _LEAST_INDEPENDENT_NOISE:
                raise InputError(
                    f"the splits {' and '.join(paths[split] for split in sharing)} hold "
                    f"the same map, or the same noise: in {name.upper()} a combination of them has "
                    f"{ratio:.1%} of the power that `noise` states. Give maps with "
                    "independent noise, and leave out any copy or coadd"
                )
