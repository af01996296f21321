"""The quadratic estimators of one part of a build, sharing filters and legs where they can."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from cmblenslike.build.estimators.filters import EstimatorMaps, Filter, SkyModel
from cmblenslike.build.skies.foregrounds import sky_spectra
from cmblenslike.build.skies.instrument import Instrument, Observation
from cmblenslike.maps.across_splits import PairedEstimates, mean_cross_spectra, paired_estimates
from cmblenslike.maps.grids import Harmonics, Maps
from cmblenslike.maps.harmonics import cmb_spectra, cross_spectrum, truncate
from cmblenslike.maps.quadratic import Legs, QuadraticEngine
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.estimator import Fields, QuadraticEstimator
from cmblenslike.theory.lensed import lensing_response
from cmblenslike.theory.response import normalization
from cmblenslike.theory.sources import LENSING, MODULATION
from cmblenslike.theory.spectra import Array, Matrices, to_matrices
from cmblenslike.theory.splits import Pairing

Estimates: TypeAlias = Mapping[str, Harmonics]
"""Unnormalized estimates, by the name of the estimator."""


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The power between two estimators of one source, which are usually the same."""

    first: str
    second: str

    def between(self, first: Estimates, second: Estimates) -> Array:
        """Return the unnormalized power, with a row for the gradient and, if any, the curl."""
        rows = zip(first[self.first], second[self.second], strict=True)
        return np.array([cross_spectrum(a, b) for a, b in rows])


@dataclass(frozen=True, eq=False)
class FilteredSky:
    """One sky's legs, ready to be paired with those of any other."""

    legs: Mapping[QuadraticEngine, tuple[Legs, ...]]


@dataclass(frozen=True, eq=False)
class FilteredHarmonics:
    """One sky after the filters. It is smaller than its legs, and can be sent to another rank."""

    maps: list[list[Harmonics]]
    """For each engine, its filtered maps, or none if it was left out."""
    spectra: Matrices | None
    """The filtered spectra that the lensing estimator's N0 follows: see its ``n0_pairs``."""


class Reconstruction:
    """Turns observations into estimates of every source that the settings ask for.

    A quadratic estimate is a product of two filtered maps, its legs. `filtered` makes a sky's legs
    once, and `estimates` multiplies those of any two skies, so a pair costs no further filtering.
    """

    def __init__(self, instrument: Instrument, fiducial: Fiducial) -> None:
        settings = instrument.settings
        self.instrument, self._fiducial = instrument, fiducial
        self.geometry = instrument.geometry
        self._signal = sky_spectra(settings, fiducial)
        self._estimators: dict[str, QuadraticEstimator] = {}
        self.lmax: dict[str, int] = {}
        # Estimators share their filters if they agree on: pairing, joint, ranges and B modes.
        self._groups: dict[tuple[Pairing, bool, object], list[str]] = defaultdict(list)
        for name, part in settings.estimators.items():
            pairing = part.pairing(len(settings.splits))
            noises = EstimatorMaps(instrument, pairing).noises
            source = LENSING if part.source == "lensing" else MODULATION
            estimator = part.quadratic_estimator(source, fiducial, noises, sky=self._signal)
            self._estimators[name], self.lmax[name] = estimator, part.lmax
            joint = part.joint_filter and part.estimator == "minimum_variance"
            modes = part.cmb_range, part.polarization_range, part.b_modes is False
            self._groups[pairing, joint, modes].append(name)
        self.spectra = {
            name: Spectrum(name, f"{name}.second" if f"{name}.second" in self.lmax else name)
            for name in settings.named
        }

    @cached_property
    def estimators(self) -> dict[str, QuadraticEstimator]:
        """Each with its true response. That of lensing is slow, and only a reduction needs it."""
        estimators = dict(self._estimators)
        if lensing := estimators.get("lensing"):
            response = lensing_response(self._fiducial, lensing.lmax)
            estimators["lensing"] = replace(lensing, response=response)
        if filtering := self.instrument.filtering:
            return {name: filtering.estimator(own) for name, own in estimators.items()}
        return estimators

    @cached_property
    def _filters(self) -> dict[QuadraticEngine, list[Filter]]:
        instrument, parts = self.instrument, self.instrument.settings.estimators
        filters = {}
        for (pairing, joint, _), names in self._groups.items():
            estimators = {name: self._estimators[name] for name in names}
            engine = QuadraticEngine(estimators, self.lmax, threads=instrument.threads)
            used = {parts[name].estimator for name in names}
            fields: Fields = used.pop() if len(used) == 1 else "minimum_variance"
            model = SkyModel(self._signal, fields, joint)
            filters[engine] = EstimatorMaps(instrument, pairing).filters(engine.filters, model)
        return filters

    def filtered(self, observation: Observation, only: Collection[str] = ()) -> FilteredSky:
        """Filter one sky for every estimator, or for at least those named in ``only``."""
        return self.legs(self.harmonics(observation, only))

    def harmonics(self, observation: Observation, only: Collection[str] = ()) -> FilteredHarmonics:
        """Do the first half of `filtered`."""
        groups, spectra = [], None
        if observation.filled:
            observation = Observation(observation.filled, ())
        for engine, filters in self._filters.items():
            is_wanted = not only or engine.estimators.keys() & only
            maps = [apply(observation) for apply in filters if is_wanted]
            if maps and "lensing" in engine.estimators:
                spectra = _n0_spectra(maps, engine.estimators["lensing"])
            groups.append([part.astype(np.complex64, copy=False) for part in maps])
        return FilteredHarmonics(groups, spectra)

    def legs(self, harmonics: FilteredHarmonics) -> FilteredSky:
        """Do the second half of `filtered`."""
        groups = zip(self._filters, harmonics.maps, strict=True)
        return FilteredSky(
            {engine: tuple(map(engine.legs, maps)) for engine, maps in groups if maps}
        )

    def paired(self, first: FilteredSky, second: FilteredSky) -> PairedEstimates:
        """Return the estimates with one leg from each sky, symmetrized over skies and splits."""
        parts = [paired_estimates(e, legs, second.legs[e]) for e, legs in first.legs.items()]
        return PairedEstimates(
            {name: mean for part in parts for name, mean in part.mean.items()},
            {name: noise for part in parts for name, noise in part.split_noise.items()},
        )

    def estimates(self, first: FilteredSky, second: FilteredSky) -> dict[str, Harmonics]:
        """Return the harmonics of `paired`."""
        return self.paired(first, second).mean

    def power(self, first: FilteredSky, second: FilteredSky) -> dict[str, Array]:
        """Return the unnormalized power of `paired`, for each source."""
        paired = self.paired(first, second)
        return self.power_between(paired.mean, paired.mean, paired.split_noise)

    def power_between(
        self, first: Estimates, second: Estimates, split_noise: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Return each source's power between a sky's estimates, with or without two mean fields."""
        return {
            name: spectrum.between(first, second) - split_noise.get(name, 0)
            for name, spectrum in self.spectra.items()
            if name in first
        }

    @property
    def response_pattern(self) -> Maps | None:
        """The response at each pixel, relative to the full sky's, as far as the mask sets it."""
        instrument = self.instrument
        if instrument.apodized is None:
            return None
        if instrument.holes:
            return instrument.holes.response
        is_optimal = instrument.settings.filter.kind == "optimal"
        return instrument.mask if is_optimal else instrument.apodized**2

    def pattern_moment(self, power: int) -> float:
        """Return the sky's mean of a power of `response_pattern`."""
        instrument = self.instrument
        is_tapered = instrument.settings.filter.kind == "isotropic" and not instrument.holes
        if is_tapered or (pattern := self.response_pattern) is None:
            return instrument.mask_moment(2 * power)
        return float(instrument.geometry.mean(pattern**power))

    @cached_property
    def sky_fraction(self) -> float:
        """The fraction of the sky's modes that the power of an estimate has."""
        return self.pattern_moment(2) ** 2 / self.pattern_moment(4)

    def normalization(self, name: str) -> Array:
        """Return one estimator's A_L, with the rows of its estimates."""
        estimator = self.estimators[name]
        curls = [False, True] if estimator.source.spin else [False]
        return np.array([normalization(estimator, self.lmax[name], curl=curl) for curl in curls])

    def power_normalization(self, source: str) -> Array:
        """Return what turns the unnormalized power into that of the source on a full sky."""
        spectrum = self.spectra[source]
        product = self.normalization(spectrum.first) * self.normalization(spectrum.second)
        return product / self.pattern_moment(2)


def _n0_spectra(maps: list[Harmonics], estimator: QuadraticEstimator) -> Matrices:
    """Return the matrices of spectra for each of the estimator's ``n0_pairs``."""
    maps = [truncate(part, estimator.lmax) for part in maps]
    if estimator.is_cross_only:
        spectra = [mean_cross_spectra(maps)]
    else:
        spectra = [cmb_spectra(maps[a], maps[b]) for a, b in estimator.n0_pairs]
    return np.array([to_matrices(part, estimator.lmax) for part in spectra])
