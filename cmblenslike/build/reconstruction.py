"""The third stage of a build: the quadratic estimator of one source, on filtered skies."""

from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.filters import Filter
from cmblenslike.build.keys import Key, fingerprint
from cmblenslike.build.sims import Sims
from cmblenslike.experiment.analytic import LensingModel
from cmblenslike.maps.across_splits import mean_cross_spectra, paired_estimates
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import cmb_spectra, cross_spectrum, truncate
from cmblenslike.maps.instrument import Observation
from cmblenslike.maps.quadratic import Legs, QuadraticEngine
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.lensed import lensing_response
from cmblenslike.theory.n1 import n1_bias
from cmblenslike.theory.response import n0_filtered_gradient, normalization
from cmblenslike.theory.sources import LENSING, MODULATION, Source
from cmblenslike.theory.spectra import Array, Matrices, to_matrices

N0Kind = Literal["realization_dependent", "empirical", "monte_carlo", "analytic"]
Filtered = list[list[Harmonics]]
"""One sky's filtered maps, for each estimator."""
SkyLegs = list[tuple[Legs, ...]]
"""The real-space legs of those, ready to be paired with any other sky's."""
CALIBRATION_TAU_NL = 1500
"""That of the modulated skies which measure k_L, as in Marzouk et al."""

_lensing_response = lru_cache(4)(lensing_response)  # It is slow, and often the same.


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """The quadratic estimate of any source. Its power, less the biases, is a null test.

    An estimate is a product of two filtered maps, its legs. A sky's legs are made once, so that
    pairing it with another sky costs no further filtering. Estimates are unnormalized, with the
    shape (estimator, row, coefficient), and their powers have the shape (row, L). The rows are the
    gradient and the curl of a source with spin, or else the field itself.

    Parameters
    ----------
    sims
        The skies.
    filter
        How each is weighted. It also chooses the fields, the CMB multipoles and the splits.
    source
        What is reconstructed: one of `cmblenslike.theory.sources`, or your own.
    lmax
        The last L that is stored. Other bins within it need no new simulations.
    bins
        Those of its power.
    hardened_against
        A source of temperature against which it is bias-hardened.
    gradient_weights
        Whether a source with spin has the lensed gradient spectra in its weights.
    second_filter
        That of a second estimator. The power is then taken between the two.
    map_lmax
        The last L of its exported map, if that is past the bins.
    """

    sims: Sims
    filter: Filter
    source: Source
    lmax: int
    bins: Bins
    _: KW_ONLY
    hardened_against: Source | None = None
    gradient_weights: bool = True
    second_filter: Filter | None = None
    map_lmax: int | None = None

    def __post_init__(self) -> None:
        if any(own.instrument is not self.sims.instrument for own in self.filters):
            raise InputError("the filter of a reconstruction must be made for the same sims")
        if not self.bins.lmax <= self.lmax < 2 * self._weights[0].lmax:
            raise InputError(
                f"lmax = {self.lmax} must be from the end of the bins, {self.bins.lmax}, to below "
                f"twice the filter's last multipole, {self._weights[0].lmax}"
            )
        if self.map_lmax is not None and not self.bins.lmax <= self.map_lmax <= self.lmax:
            raise InputError(f"map_lmax must be from the end of the bins to lmax = {self.lmax}")

    def key(self) -> Key:
        """Return all that its estimates depend on."""
        return {
            "sims": self.sims.identity,
            "filters": [own.identity for own in self.filters],
            "sources": [_key_of(own) for own in (self.source, self.hardened_against) if own],
            "gradient_weights": self.gradient_weights and self.source.spin > 0,
            "lmax": self.lmax,
        }

    @property
    def stages(self) -> str:
        """The names of its stages, which the data set records."""
        return f"{type(self.sims).__name__}, {type(self.filter).__name__}, {self.source.name}"

    @property
    def filters(self) -> list[Filter]:
        """That of each estimator."""
        return [self.filter, self.second_filter] if self.second_filter else [self.filter]

    @property
    def is_isotropic(self) -> bool:
        """Whether its estimates have no mean field."""
        return self.sims.is_isotropic and all(own.is_isotropic for own in self.filters)

    @property
    def pairs_skies(self) -> bool:
        """Whether its N0 needs each simulation paired with the data and with its neighbour."""
        return self.sims.has_sky

    @cached_property
    def _weights(self) -> list[QuadraticEstimator]:
        model = self.sims.model
        is_gradient = self.gradient_weights and self.source.spin > 0
        return [
            QuadraticEstimator.from_filters(
                self.source,
                model.spectra,
                own.noises(),
                own.isotropic(),
                weights=model.fiducial.gradient if is_gradient else model.fiducial.lensed,
                hardened_against=self.hardened_against if "t" in own.ranges else None,
            )
            for own in self.filters
        ]

    @cached_property
    def estimators(self) -> list[QuadraticEstimator]:
        """The isotropic form of each, with the sky's true response."""
        estimators, fiducial = self._weights, self.sims.model.fiducial
        if self.source == LENSING:
            estimators = [
                replace(e, response=_lensing_response(fiducial, e.lmax)) for e in estimators
            ]
        filtering = self.sims.instrument.filtering
        return list(map(filtering.estimator, estimators)) if filtering else estimators

    @cached_property
    def _engines(self) -> list[QuadraticEngine]:
        name, threads = self.source.name, self.sims.instrument.threads
        return [
            QuadraticEngine({name: e}, {name: self.lmax}, threads=threads) for e in self._weights
        ]

    def filtered(self, observation: Observation) -> Filtered:
        """Filter one sky."""
        return [own.of(observation) for own in self.filters]

    def legs(self, filtered: Filtered) -> SkyLegs:
        """Return the legs of a `filtered` sky."""
        return [tuple(map(e.legs, maps)) for e, maps in zip(self._engines, filtered, strict=True)]

    def paired(self, first: SkyLegs, second: SkyLegs) -> tuple[Harmonics, Array | None]:
        """Return the estimates with one leg from each sky, symmetrized over skies and splits.

        Beside them is the instrument's noise in their power, if the estimator is cross-only.
        """
        found, name = list(map(paired_estimates, self._engines, first, second)), self.source.name
        noise = None if self.second_filter else found[0].split_noise.get(name)
        return np.array([own.mean[name] for own in found]), noise

    def estimates(self, observation: Observation) -> Harmonics:
        """Return the estimates of one sky by itself."""
        legs = self.legs(self.filtered(observation))
        return self.paired(legs, legs)[0]

    def n0_spectra(self, filtered: Filtered) -> Matrices:
        """Return the spectra that the semi-analytic N0 follows: (pair of maps, l, 3, 3)."""
        estimator = self._weights[0]
        maps = [truncate(own, estimator.lmax) for own in filtered[0]]
        if estimator.is_cross_only:
            spectra = [mean_cross_spectra(maps)]
        else:
            spectra = [cmb_spectra(maps[a], maps[b]) for a, b in estimator.n0_pairs]
        return np.array([to_matrices(own, estimator.lmax) for own in spectra], "f4")

    @cached_property
    def normalization(self) -> Array:
        """A_L, as (estimator, row, L)."""
        curls = [False, True] if self.source.spin else [False]
        return np.array(
            [[normalization(e, self.lmax, curl=c) for c in curls] for e in self.estimators]
        )

    @property
    def power_normalization(self) -> Array:
        """What turns the unnormalized power into that of the source on a full sky, as (row, L)."""
        return np.asarray(self.normalization[0] * self.normalization[-1] / self.filter.moment(2))

    @cached_property
    def windows(self) -> Array:
        """What takes its raw C_L to bandpowers, as (bin, L): the mean over each bin's modes."""
        modes = self.bins.members * (2 * np.arange(self.bins.lmax + 1) + 1)
        return np.asarray(modes / modes.sum(axis=1, keepdims=True))

    @cached_property
    def n0_slopes(self) -> Matrices:
        """Schmittfull et al. Eq. 31 by the `n0_spectra`, as (row, bin, pair of maps, l, 3, 3)."""
        estimator, rows = self.estimators[0], []
        for curl in (False, True) if self.source.spin else (False,):
            by_order = n0_filtered_gradient(estimator, self.windows, curl=curl)
            orders = [by_order.keys() & {pair, pair[::-1]} for pair in estimator.n0_pairs]
            sums = [np.sum([by_order[order] for order in both], axis=0) for both in orders]
            rows.append(np.stack(sums, axis=1))
        # The optimal filter's spectra also hold the modes that the estimator leaves out.
        used = np.einsum("lii->li", estimator.filters[0]) > 0
        slopes = np.array(rows) * (used[:, :, None] & used[:, None, :])
        # A mask lowers the filtered power of a sky by the mean of the response's pattern.
        return np.asarray(slopes / self.filter.moment(1))


@dataclass(frozen=True, eq=False)
class LensingReconstruction(Reconstruction):
    """One of lensing, which can be the data set's block. Its further fields are settings' keys."""

    source: Source = field(default=LENSING, kw_only=True)
    _: KW_ONLY
    n0: N0Kind = "realization_dependent"
    n1_pairs: int = 0
    monte_carlo_normalization: bool = True
    linear_corrections: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n0 == "analytic" and not self.is_isotropic:
            raise InputError("n0: analytic holds only for an even, unmasked, simulated sky")
        is_measured = self.monte_carlo_normalization and self.follows_realization
        if self.sims.instrument.filtering and not is_measured:
            raise InputError(
                "filtered maps need monte_carlo_normalization, and n0: realization_dependent or "
                "empirical"
            )

    @property
    def follows_realization(self) -> bool:
        """Whether the N0 that is subtracted follows the data's own CMB power."""
        return self.n0 in ("realization_dependent", "empirical")

    @property
    def has_analytic_n0(self) -> bool:
        """Whether its N0 needs no simulations."""
        return self.n0 in ("analytic", "empirical") and self.is_isotropic

    @property
    def pairs_skies(self) -> bool:
        return self.sims.has_sky and not self.has_analytic_n0

    @cached_property
    def model(self) -> LensingModel:
        """The windows, linear corrections and covariance of its isotropic form."""
        arguments = self.estimators[0], self.sims.model.fiducial, self.bins
        return LensingModel.from_estimator(
            *arguments, realization_dependent=self.follows_realization
        )

    @cached_property
    def windows(self) -> Array:
        """Those of its `model`."""
        return self.model.windows

    @cached_property
    def n1(self) -> Array:
        """The analytic N1, as (row, L)."""
        arguments = self.estimators[0], self.sims.model.fiducial.lensed["pp"], self.bins.lmax
        return np.array([n1_bias(*arguments, curl=curl) for curl in (False, True)])


@dataclass(frozen=True, eq=False)
class ModulationReconstruction(Reconstruction):
    """One of a modulation, which can be the tau_NL block, over every L that its ``bins`` span.

    Its further fields are settings' keys. Its skies must have a ``modulation``.
    """

    source: Source = field(default=MODULATION, kw_only=True)
    _: KW_ONLY
    n0: Literal["realization_dependent", "monte_carlo"] = "realization_dependent"
    modulated: int = 30

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._weights[0].is_cross_only:
            raise InputError("tau_NL needs the power of one estimate: use the pairing two_maps")


def power_between(first: Harmonics, second: Harmonics, split_noise: Array | None = None) -> Array:
    """Return the power between the first estimator of ``first`` and the last of ``second``."""
    power = np.array([cross_spectrum(a, b) for a, b in zip(first[0], second[-1], strict=True)])
    return power if split_noise is None else power - split_noise


def _key_of(source: Source) -> Key:
    """Know a source by what its weights give, so that a changed one starts fresh records."""
    ell, spectra = np.array([2.0, 3, 30, 300, 3000]), np.arange(1.0, 10).reshape(1, 3, 3)
    weights = [source.field_weight(ell), *(source.leg_weight(s, ell) for s in (0, 2, -2))]
    return {
        source.name: fingerprint([source.spin, weights, source.acts_on(spectra), source.profile])
    }
