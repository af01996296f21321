"""Inverse-variance filtering of an observation, split by split or coadded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeAlias

import numpy as np

from cmblenslike.build.skies.instrument import Instrument, Observation
from cmblenslike.maps.filter.optimal import OptimalFilter
from cmblenslike.maps.grids import Harmonics, Maps
from cmblenslike.maps.harmonics import mix, multiply, truncate
from cmblenslike.theory.estimator import Fields
from cmblenslike.theory.spectra import Array, Matrices, Spectra
from cmblenslike.theory.splits import Pairing, first_equal, split_groups

Filter: TypeAlias = Callable[[Observation], Harmonics]

# Version 0.1 went far past a loose tolerance, and its records may be mixed with today's.
_LOOSEST_TOLERANCE = 1e-2


@dataclass(frozen=True, eq=False)
class SkyModel:
    """What the optimal filter solves for."""

    signal: Spectra
    """The lensed spectra, with any foregrounds."""
    fields: Fields
    joint: bool
    """Whether it uses TE between them."""


@dataclass(frozen=True, eq=False)
class EstimatorMaps:
    """The maps from which an estimator takes its legs."""

    instrument: Instrument
    pairing: Pairing

    @property
    def noises(self) -> list[Spectra]:
        """The beam-deconvolved noise spectra of each."""
        return [combined.noise for combined in self._maps]

    def filters(self, matrices: Sequence[Matrices], model: SkyModel) -> list[Filter]:
        """Return the filter of each, given its isotropic one. See `CombinedSplits.filter`."""
        if self.pairing == "cross_only" and self.instrument.settings.filter.kind == "optimal":
            return _optimal_for_the_mean(self.instrument, matrices[0], model)
        return [each.filter(own, model) for each, own in zip(self._maps, matrices, strict=True)]

    @property
    def _maps(self) -> list["CombinedSplits"]:
        groups = split_groups(len(self.instrument.noises), self.pairing)
        return [CombinedSplits(self.instrument, group) for group in groups]


@dataclass(frozen=True, eq=False)
class CombinedSplits:
    """One map for an estimator: a split, or the inverse-noise weighted mean of several."""

    instrument: Instrument
    splits: Sequence[int]

    @property
    def noise(self) -> Spectra:
        """The beam-deconvolved noise spectra."""
        total = np.sum(self._weights() ** 2 * self._noises(), axis=0)
        return dict(zip(("tt", "ee", "bb"), total, strict=False))

    def _noises(self) -> Array:
        return np.array([list(self.instrument.deconvolved_noise(s).values()) for s in self.splits])

    def _transfers(self) -> Array:
        return np.array([self.instrument.transfers[split] for split in self.splits])

    @property
    def _beams_differ(self) -> bool:
        first, *others = self._transfers()
        return any(not np.array_equal(first, other) for other in others)

    def _weights(self) -> Array:
        """Return the share of each split, less its beam, in the mean: (split, field, l)."""
        settings = self.instrument.settings
        if settings.filter.kind == "optimal" and self._beams_differ:
            shares = (np.array(self._pixel_weights()) * self._transfers())[..., : settings.lmax + 1]
        else:
            shares = 1 / np.maximum(self._noises(), 1e-100)
        return np.asarray(shares / shares.sum(axis=0))

    def _pixel_weights(self) -> list[Maps]:
        """Return inverse-variance weights, as (field, pixel) or, if they are even, (field, 1).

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

    def filter(self, matrices: Matrices, model: SkyModel) -> Filter:
        """Return the function that takes an observation to this map's filtered harmonics.

        Parameters
        ----------
        matrices
            The isotropic filter, (signal + noise)^-1, as (l, 3, 3). It is zero at unused l.
        model
            That from which the optimal filter is made instead.
        """
        if self.instrument.settings.filter.kind == "optimal":
            return self._optimal(matrices, model)
        lmax = len(matrices) - 1
        weights = self._weights()[..., : lmax + 1] / self._transfers()[..., : lmax + 1]

        def isotropic(observation: Observation) -> Harmonics:
            first, *others = (
                multiply(truncate(observation.harmonics[split], lmax), weight)
                for split, weight in zip(self.splits, weights, strict=True)
            )
            return mix(matrices, sum(others, first))

        return isotropic

    def _optimal(self, matrices: Matrices, model: SkyModel) -> Filter:
        instrument, settings = self.instrument, self.instrument.settings
        noises, weights = [instrument.noises[split] for split in self.splits], self._pixel_weights()
        transfer = instrument.transfers[self.splits[0]]
        if self._beams_differ:
            transfer = np.sum(np.array(weights) * self._transfers(), axis=0)
        # Noise beyond the white part is isotropic to the filter, which treats it as signal.
        extra: dict[str, Array] = {}
        for split, noise, weight in zip(self.splits, noises, weights, strict=True):
            if noise.colour is not None:
                share = float(np.mean(weight)) ** 2 * (1 - 1 / noise.colour)
                if settings.car:  # The whole sky's mean level says little of a patch.
                    kept, whole = instrument.noise_spectra[split], noise.spectra(settings.lmax)
                    share *= kept["tt"][-1] / whole["tt"][-1]
                for name, spectrum in noise.spectra(settings.sky_lmax).items():
                    extra[name] = extra.get(name, 0) + share * spectrum
        variance = _weighted_sum([w**2 for w in weights], (noise.variance() for noise in noises))
        solver = _solver(instrument, matrices, model, transfer, variance, extra)

        def optimal(observation: Observation) -> Harmonics:
            coadd = _weighted_sum(weights, (observation.maps[split] for split in self.splits))
            return truncate(solver(coadd), settings.lmax)

        return optimal


def _optimal_for_the_mean(
    instrument: Instrument, matrices: Matrices, model: SkyModel
) -> list[Filter]:
    """Return for each split the filter that is optimal for the plain mean of all, less their beams.

    Seen through split i's beam, that mean has the noise b_i^2 sum over j of N_j / b_j^2 / m^2. As
    much of it as is white is put in the pixels. Splits with one beam share a solver.
    """
    settings, noises, count = instrument.settings, instrument.noises, len(instrument.noises)
    lmax, beyond = settings.lmax, settings.sky_lmax - settings.lmax
    spectra = np.array([list(each.values()) for each in instrument.noise_spectra])
    white = sum(_white_power(instrument, split) for split in range(count))
    variance = sum(noise.variance() for noise in noises) / count**2
    beams = np.array(instrument.transfers)[..., : lmax + 1]

    @cache
    def solver(split: int) -> OptimalFilter:
        total = np.sum(spectra * (beams[split] / beams) ** 2, axis=0)
        share = np.minimum((total / np.maximum(white, 1e-100)).min(axis=1, keepdims=True), 1)
        share[1:] = share[1:].min(initial=1)  # Q and U hold both E and B.
        rest = np.maximum(total - share * white, 0) / count**2
        rest = np.pad(rest, [(0, 0), (0, beyond)], mode="edge")  # There, a beam may be zero.
        extra = dict(zip(("tt", "ee", "bb"), rest, strict=False))
        in_pixels = np.multiply(share, variance, dtype=np.float32)
        return _solver(instrument, matrices, model, instrument.transfers[split], in_pixels, extra)

    def filtered(split: int, solve: OptimalFilter, observation: Observation) -> Harmonics:
        return truncate(solve(observation.maps[split]), lmax)

    return [partial(filtered, i, solver(first)) for i, first in enumerate(first_equal(beams))]


def _white_power(instrument: Instrument, split: int) -> Array:
    """Return the white part of a split's N_l on the sky that is kept, as (field, 1)."""
    lmax, colour = instrument.settings.lmax, instrument.noises[split].colour
    last = np.array([spectrum[lmax:] for spectrum in instrument.noise_spectra[split].values()])
    return last if colour is None else last / colour[..., lmax, None]


def _solver(
    instrument: Instrument,
    matrices: Matrices,
    model: SkyModel,
    transfer: Array,
    variance: Maps,
    extra: Spectra,
) -> OptimalFilter:
    """Return a solver that is accurate at the multipoles which ``matrices`` keep."""
    settings, used = instrument.settings, np.flatnonzero(matrices.any(axis=(1, 2)))
    return OptimalFilter(
        model.signal,
        geometry=instrument.geometry,
        transfer=transfer,
        noise_variance=variance,
        lmax=settings.sky_lmax,
        mask=instrument.mask,
        fields=model.fields,
        joint=model.joint,
        extra_noise=extra,
        templates=instrument.templates(),
        tolerance=min(settings.filter.tolerance, _LOOSEST_TOLERANCE),
        ell_range=(int(used[0]), int(used[-1])),
        threads=instrument.threads,
    )


def _weighted_sum(weights: Sequence[Maps], maps: Iterator[Maps]) -> Maps:
    """Sum with few copies, since at nside 2048 each is 600 MB. A lone map has a weight of one."""
    if len(weights) == 1:
        return next(maps)
    total = weights[0] * next(maps)
    for weight, part in zip(weights[1:], maps, strict=True):
        for row, row_weight, values in zip(total, weight, part, strict=True):
            row += row_weight * values
    return total
