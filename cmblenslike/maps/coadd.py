"""The weighted mean of several splits, and its noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cmblenslike.maps.geometry.car import Car
from cmblenslike.maps.grids import Harmonics, Maps
from cmblenslike.maps.harmonics import multiply, truncate
from cmblenslike.maps.instrument import Instrument, Observation
from cmblenslike.theory.spectra import Array, Spectra, held
from cmblenslike.theory.splits import first_equal

_AUTO_SPECTRA = ("tt", "ee", "bb")


@dataclass(frozen=True, eq=False)
class Coadd:
    """The inverse-noise weighted mean of some ``splits``, taken at each l or ``in_pixels``."""

    instrument: Instrument
    splits: Sequence[int]
    in_pixels: bool = False

    @property
    def noise(self) -> Spectra:
        """Its beam-deconvolved noise spectra."""
        total = np.sum(self._weights**2 * self._noises, axis=0)
        return dict(zip(_AUTO_SPECTRA, total, strict=False))

    def harmonics(self, observation: Observation, lmax: int) -> Harmonics:
        """Return those of the apodized mean, without the beam."""
        weights = self._weights[..., : lmax + 1] / self._transfers[..., : lmax + 1]
        first, *others = (
            multiply(truncate(observation.harmonics[split], lmax), weight)
            for split, weight in zip(self.splits, weights, strict=True)
        )
        return sum(others, first)

    def maps(self, observation: Observation) -> Maps:
        """Return the mean in pixels, which has the beam `transfer`."""
        return self._weighted_sum(1, (observation.maps[split] for split in self.splits))

    @property
    def transfer(self) -> Array:
        """The beam of `maps`."""
        if self._beams_differ:
            return np.asarray(np.sum(np.array(self._pixel_weights) * self._transfers, axis=0))
        return np.asarray(self._transfers[0])

    def noise_in_pixels(self) -> tuple[Maps, Spectra]:
        """Return the white variance of `maps`, and the spectra of their noise beyond that."""
        instrument, last = self.instrument, self.instrument.sky_lmax
        noises, extra = [instrument.noises[split] for split in self.splits], dict[str, Array]()
        for index, (split, noise) in enumerate(zip(self.splits, noises, strict=True)):
            if noise.colour is not None:
                weight = 1.0 if len(noises) == 1 else float(np.mean(self._pixel_weights[index]))
                share = weight**2 * (1 - 1 / noise.colour[..., : last + 1])
                if isinstance(instrument.geometry, Car):
                    # The whole sky's mean level says little of a patch.
                    kept, whole = instrument.noise_spectra[split], noise.spectra(instrument.lmax)
                    share *= kept["tt"][-1] / whole["tt"][-1]
                for name, spectrum in noise.spectra(last).items():
                    extra[name] = extra.get(name, 0) + share * spectrum
        return self._weighted_sum(2, (noise.variance() for noise in noises)), extra

    @property
    def _noises(self) -> Array:
        return np.array([list(self.instrument.deconvolved_noise(s).values()) for s in self.splits])

    @property
    def _transfers(self) -> Array:
        return np.array([self.instrument.transfers[split] for split in self.splits])

    @property
    def _beams_differ(self) -> bool:
        return any(first_equal(self._transfers))

    @cached_property
    def _weights(self) -> Array:
        """The share of each split, less its beam, in the mean: (split, field, l)."""
        shares = 1 / np.maximum(self._noises, 1e-100)
        if self.in_pixels and self._beams_differ:
            shares = (np.array(self._pixel_weights) * self._transfers)[..., : shares.shape[-1]]
        return np.asarray(shares / shares.sum(axis=0))

    @cached_property
    def _pixel_weights(self) -> list[Maps]:
        """Inverse-variance weights, as (field, pixel) or, if they are even, (field, 1).

        They are even if the splits share their depth. With different beams they must be, for the
        mean to have one beam everywhere.
        """
        noises = [self.instrument.noises[split] for split in self.splits]
        variances: Iterator[Maps] = (noise.variance() for noise in noises)
        if self._beams_differ:
            variances = (_white_power(self.instrument, split).astype("f4") for split in self.splits)
        elif all(noise.relative_variance is noises[0].relative_variance for noise in noises):
            variances = (variance.mean(1, keepdims=True) for variance in variances)
        inverses = [1 / np.maximum(variance, 1e-30) for variance in variances]
        return [inverse / sum(inverses) for inverse in inverses]

    def _weighted_sum(self, power: int, maps: Iterator[Maps]) -> Maps:
        """Sum with few copies, since at nside 2048 each is 600 MB."""
        if len(self.splits) == 1:
            return next(maps)
        first, *others = self._pixel_weights
        total = first**power * next(maps)
        for weight, split in zip(others, maps, strict=True):
            for row, row_weight, values in zip(total, weight, split, strict=True):
                row += row_weight**power * values
        return total


def noise_of_mean(instrument: Instrument, split: int) -> tuple[Maps, Spectra]:
    """Return `Coadd.noise_in_pixels` for the plain mean of all splits, through one split's beam.

    For m splits, that mean has the noise b_i^2 sum over j of N_j / b_j^2 / m^2. As much of it as is
    white is put in the pixels.
    """
    count = len(instrument.noises)
    spectra = np.array([list(each.values()) for each in instrument.noise_spectra])
    white = sum(_white_power(instrument, own) for own in range(count))
    beams = np.array(instrument.beams)[..., : instrument.lmax + 1]
    total = np.sum(spectra * (beams[split] / beams) ** 2, axis=0)
    share = np.minimum((total / np.maximum(white, 1e-100)).min(axis=1, keepdims=True), 1)
    share[1:] = share[1:].min(initial=1)  # Q and U hold both E and B.
    # Past lmax, a beam may be zero.
    rest = held(np.maximum(total - share * white, 0) / count**2, instrument.sky_lmax)
    variance = sum(noise.variance() for noise in instrument.noises) / count**2
    in_pixels = np.multiply(share, variance, dtype=np.float32)
    return in_pixels, dict(zip(_AUTO_SPECTRA, rest, strict=False))


def _white_power(instrument: Instrument, split: int) -> Array:
    """Return the white part of a split's N_l on the sky that is kept, as (field, 1)."""
    lmax, colour = instrument.lmax, instrument.noises[split].colour
    last = np.array([spectrum[lmax:] for spectrum in instrument.noise_spectra[split].values()])
    return last if colour is None else last / colour[..., lmax, None]
