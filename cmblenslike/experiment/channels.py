"""The map that a forecast analyses: one channel, or a linear combination of several."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cmblenslike.experiment.noise import NoiseSettings
from cmblenslike.maps.foregrounds import SkyModel
from cmblenslike.theory.spectra import CMB_SPECTRA, FIELDS, Array, Spectra, field_indices


@dataclass(frozen=True, eq=False)
class CleanedMap:
    """The noise and the foregrounds that are left in a map. Spectra are raw C_l from l = 0."""

    noise: Spectra
    """The instrument's beam-deconvolved ``tt``, ``ee`` and ``bb``."""
    model: SkyModel
    """What is left of each foreground. Unlike the noise, it is the same in every split."""
    weights: Array | None = None
    """Those of any channels, as (T E or B, l, channel)."""
    with_channels: Array | None = None
    """The cross-spectrum of its noise and foregrounds with each channel's, in the same shape."""

    @classmethod
    def of(
        cls, noise: NoiseSettings, model: SkyModel, lmax: int, deproject: Sequence[str] = ()
    ) -> Self:
        """Combine any channels at least variance up to ``lmax``, with ``deproject`` nulled."""
        alone = noise.spectra(lmax)
        if not noise.channels:
            return cls(alone, model.at(None))
        frequencies = [channel.frequency for channel in noise.channels]
        noises = np.stack([channel.spectra(lmax) for channel in noise.channels], axis=-1)
        weights = model.ilc_weights(frequencies, noises, deproject)
        left = {
            2 * name: row for name, row in zip(FIELDS, np.vecdot(weights**2, noises), strict=True)
        }
        shared = np.vecdot(model.between_channels(frequencies, lmax), weights[..., None, :])
        return cls(left, model.combined(frequencies, weights), weights, shared + noises * weights)

    def share_with(self, other: Self) -> Spectra | None:
        """Return its cross-spectra with another combination of the channels, over its own power.

        For TE it is the geometric mean of that ratio in T and in E.
        """
        if self.weights is None or other.weights is None or self.with_channels is None:
            return None
        end, lensed = self.weights.shape[1], self.model.fiducial.lensed
        cmb = np.array([lensed[2 * name][:end] for name in FIELDS])
        cross, own = (cmb + np.vecdot(self.with_channels, w) for w in (other.weights, self.weights))
        ratio = np.abs(cross / own)
        return {n: np.sqrt(ratio[list(field_indices(n))].prod(axis=0)) for n in CMB_SPECTRA}
