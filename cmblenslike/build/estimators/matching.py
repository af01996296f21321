"""Matching the power of simulations and data (Marzouk et al. Appendix A)."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from cmblenslike.build.estimators.filters import CombinedSplits, Filter, SkyModel
from cmblenslike.build.skies.foregrounds import sky_spectra
from cmblenslike.build.skies.instrument import Instrument, Observation
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import cross_spectrum, multiply, truncate, unit_normal
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.estimator import Fields, QuadraticEstimator
from cmblenslike.theory.sources import MODULATION
from cmblenslike.theory.spectra import Array, padded

_BIN_WIDTH = 51  # Their footnote 8.


class PowerMatching:
    """Measures each sky's filtered power, and makes up the difference with Gaussian fields."""

    def __init__(self, instrument: Instrument, fiducial: Fiducial) -> None:
        settings, signal = instrument.settings, sky_spectra(instrument.settings, fiducial)
        fields: Fields = "minimum_variance" if settings.polarized else "temperature"
        self._instrument, self._model = instrument, SkyModel(signal, fields, joint=False)
        splits = range(len(instrument.noises))
        self._maps = [CombinedSplits(instrument, [split]) for split in splits]
        self._pairs = list(combinations_with_replacement(splits, 2))
        self._matrices = [
            QuadraticEstimator.from_spectra(
                MODULATION,
                signal,
                split.noise,
                ell_range=(2, settings.lmax),
                fields=fields,
                joint=False,
            ).filters[0]
            for split in self._maps
        ]

    @cached_property
    def _filters(self) -> list[Filter]:
        pairs = zip(self._maps, self._matrices, strict=True)
        return [split.filter(matrices, self._model) for split, matrices in pairs]

    def measure(self, observation: Observation) -> Array:
        """Return the filtered TT, EE and BB of each pair of splits, as (pair, field, l)."""
        lmax = self._instrument.settings.lmax
        maps = [truncate(apply(observation), lmax) for apply in self._filters]
        return np.array([list(map(cross_spectrum, maps[a], maps[b])) for a, b in self._pairs])

    def shortfall(self, data: Array, simulations: Sequence[Array]) -> Array:
        """Return the power that simulations lack, smoothed and beam-deconvolved (Eqs. A6-A11).

        The first row is shared by the splits; with several, a row for each one's own follows.
        """
        instrument, lmax = self._instrument, self._instrument.settings.lmax
        mean = np.mean(simulations, axis=0)
        gains = [np.einsum("lii->il", matrices)[: data.shape[1]] for matrices in self._matrices]
        pairs, is_own = self._pairs, np.array([a == b for a, b in self._pairs])
        gain = np.array([gains[a] * gains[b] for a, b in pairs])
        if instrument.settings.filter.kind == "optimal" and instrument.mask is not None:
            gain *= instrument.geometry.mean(instrument.mask)
        else:
            gain *= instrument.mask_moment(2)
        if instrument.settings.stripes and instrument.filtering:  # What is added is cut too.
            gain *= instrument.filtering.kept[:, : lmax + 1]
        # In units of the two maps' mean power the difference is smooth enough to interpolate.
        autos = mean[is_own]
        scale = np.array([np.sqrt(autos[a] * autos[b]) for a, b in pairs])[..., 2:]
        edges = np.linspace(2, lmax + 1, max(lmax // _BIN_WIDTH, 1) + 1).round().astype(int)
        bins = Bins.from_edges(edges.tolist())
        ell = np.arange(2, lmax + 1)
        weights = bins.members[:, 2:] * (2 * ell + 1)
        weights /= weights.sum(axis=1, keepdims=True)
        relative = ((data - mean)[..., 2:] / scale) @ weights.T
        smooth = np.apply_along_axis(lambda row: np.interp(ell, weights @ ell, row), -1, relative)
        difference = np.zeros(data.shape)
        difference[..., 2:] = smooth * scale / gain[..., 2:]
        if len(difference) == 1:
            return difference
        shared = difference[~is_own].mean(axis=0)
        return np.array([shared, *(difference[is_own] - shared)])

    def addition(self, power: Array, rng: np.random.Generator) -> Observation:
        """Draw the positive part of ``power``: the shortfall or, for the data, minus it."""
        instrument, lmax = self._instrument, self._instrument.settings.sky_lmax
        shared, *own = (
            multiply(unit_normal(len(rows), lmax, rng), np.sqrt(padded(rows, lmax).clip(0)))
            for rows in power
        )
        splits: list[Harmonics] = [shared + field for field in own] if own else [shared]
        return instrument.observe(map(multiply, splits, instrument.transfers), for_spectra=False)
