"""Inverse-variance filtering of an observation, split by split or coadded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.skies.instrument import Instrument, Observation
from cmblenslike.maps.filter.optimal import OptimalFilter
from cmblenslike.maps.grids import Harmonics, Maps
from cmblenslike.maps.harmonics import mix, multiply, truncate
from cmblenslike.maps.noise import Noise
from cmblenslike.theory.estimator import Fields
from cmblenslike.theory.spectra import Array, Matrices, Spectra

Filter: TypeAlias = Callable[[Observation], Harmonics]

# Version 0.1 went far past a loose tolerance, and its records may be mixed with today's.
_LOOSEST_TOLERANCE = 1e-2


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

    def _weights(self) -> Array:
        inverse = 1 / np.maximum(self._noises(), 1e-100)
        return np.asarray(inverse / inverse.sum(axis=0))

    def filter(self, matrices: Matrices, signal: Spectra, *, fields: Fields, joint: bool) -> Filter:
        """Return the function that takes an observation to this map's filtered harmonics.

        Parameters
        ----------
        matrices
            The isotropic filter, (signal + noise)^-1, as (l, 3, 3). It is zero at unused l.
        signal
            The lensed spectra, from which the optimal filter is made instead.
        fields, joint
            Which fields the optimal filter solves for, and whether it uses TE between them.
        """
        if self.instrument.settings.filter.kind == "optimal":
            used = np.flatnonzero(matrices.any(axis=(1, 2)))
            return self._optimal(signal, fields, joint, (int(used[0]), int(used[-1])))
        lmax = len(matrices) - 1
        transfers = np.array([self.instrument.transfers[split] for split in self.splits])
        weights = self._weights()[..., : lmax + 1] / transfers[..., : lmax + 1]

        def isotropic(observation: Observation) -> Harmonics:
            first, *others = (
                multiply(truncate(observation.harmonics[split], lmax), weight)
                for split, weight in zip(self.splits, weights, strict=True)
            )
            return mix(matrices, sum(others, first))

        return isotropic

    def _optimal(
        self, signal: Spectra, fields: Fields, joint: bool, ell_range: tuple[int, int]
    ) -> Filter:
        instrument, settings = self.instrument, self.instrument.settings
        transfer, *others = (instrument.transfers[split] for split in self.splits)
        if any(not np.array_equal(transfer, other) for other in others):
            raise InputError(
                "the optimal filter cannot coadd splits with different beams: "
                "set across_splits: true, or give their coadd as a single split"
            )
        noises = [instrument.noises[split] for split in self.splits]
        weights = _pixel_weights(noises)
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
        solver = OptimalFilter(
            signal,
            geometry=instrument.geometry,
            transfer=transfer,
            noise_variance=_weighted_sum([w**2 for w in weights], (n.variance() for n in noises)),
            lmax=settings.sky_lmax,
            mask=instrument.mask,
            fields=fields,
            joint=joint,
            extra_noise=extra,
            templates=instrument.templates(),
            tolerance=min(settings.filter.tolerance, _LOOSEST_TOLERANCE),
            ell_range=ell_range,
            threads=instrument.threads,
        )

        def optimal(observation: Observation) -> Harmonics:
            coadd = _weighted_sum(weights, (observation.maps[split] for split in self.splits))
            return truncate(solver(coadd), settings.lmax)

        return optimal


def _pixel_weights(noises: Sequence[Noise]) -> list[Maps]:
    """Return inverse-variance weights: one for all pixels if the splits share their depth."""
    shared = all(noise.relative_variance is noises[0].relative_variance for noise in noises)
    variances = (noise.variance() for noise in noises)
    inverses = [1 / np.maximum(v.mean(1, keepdims=True) if shared else v, 1e-30) for v in variances]
    return [inverse / sum(inverses) for inverse in inverses]


def _weighted_sum(weights: Sequence[Maps], maps: Iterator[Maps]) -> Maps:
    """Sum with few copies, since at nside 2048 each is 600 MB. A lone map has a weight of one."""
    if len(weights) == 1:
        return next(maps)
    total = weights[0] * next(maps)
    for weight, part in zip(weights[1:], maps, strict=True):
        for row, row_weight, values in zip(total, weight, part, strict=True):
            row += row_weight * values
    return total


def estimator_maps(instrument: Instrument, *, across_splits: bool) -> list[CombinedSplits]:
    """Return the maps of an estimator: each split, or their coadd."""
    splits = range(len(instrument.transfers))
    groups = [[split] for split in splits] if across_splits else [list(splits)]
    return [CombinedSplits(instrument, group) for group in groups]
