"""Matching the power of simulations and data (Marzouk et al. Appendix A)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from cmblenslike.build.filters import Filter, IsotropicFilter
from cmblenslike.build.keys import Key, fingerprint
from cmblenslike.build.sims import DATA, Draw, Keep, Sims, Sky, Stream, Which, Wrapped
from cmblenslike.build.sims.splits import Splits
from cmblenslike.build.store.records import Record, Task
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import cross_spectrum, multiply, truncate, unit_normal
from cmblenslike.maps.instrument import Observation
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.spectra import Array, padded

_BIN_WIDTH = 51  # Their footnote 8.


class Matched(Wrapped):
    """The skies of ``inner``, with Gaussian fields added to whichever have less filtered power.

    The difference is measured on the data and the first ``count`` simulations, each split through
    a filter of this ``kind``.
    """

    def __init__(
        self, inner: Sims, count: int, kind: Callable[..., Filter] = IsotropicFilter
    ) -> None:
        super().__init__(inner)
        self.is_isotropic, instrument = inner.is_isotropic, inner.instrument
        fields = "minimum_variance" if instrument.polarized else "temperature"
        splits = range(len(instrument.noises))
        self._filters = [
            kind(Splits(inner, [split]), (2, instrument.lmax), fields=fields, joint=False)
            for split in splits
        ]
        self._pairs = list(combinations_with_replacement(splits, 2))
        self.tasks = [Task("unpaired", index, inner.inputs(index)) for index in range(count)]
        self.records_key = {"power of": inner.identity, "filter": self._filters[0].identity}
        self._shortfall: Array | None = None

    def key(self) -> Key:
        inputs = fingerprint([task.inputs for task in self.tasks])
        return {"count": len(self.tasks), "inputs": inputs, "filter": self._filters[0].identity}

    def prepare(self, keep: Keep) -> None:
        def measured(task: Task) -> Record:
            which = DATA if task.kind == "data" else Which(Stream.SIMULATION, task.index)
            return {"matching": self.measure(self.inner.sky(which).observation)}

        super().prepare(keep)
        records = keep(self.records_key, [Task("data", 0), *self.tasks], measured)
        data, *simulations = (record["matching"] for record in records)
        self._shortfall = self.shortfall(data, simulations)

    def changed(self, sky: Sky, which: Which) -> Sky:
        if which.stream in (Stream.N1_FIRST, Stream.N1_SECOND):
            return sky
        if self._shortfall is None:
            self.prepare(lambda _, tasks, work: map(work, tasks))
        assert self._shortfall is not None
        power = -self._shortfall if which == DATA else self._shortfall
        added = self.addition(power, self.rng(which, Draw.MATCHING))
        return replace(sky, observation=sky.observation + added)

    def measure(self, observation: Observation) -> Array:
        """Return the filtered TT, EE and BB of each pair of splits, as (pair, field, l)."""
        filtered = (own(observation.of_splits([n]))[0] for n, own in enumerate(self._filters))
        maps = [truncate(own, self.instrument.lmax) for own in filtered]
        return np.array([list(map(cross_spectrum, maps[a], maps[b])) for a, b in self._pairs])

    def shortfall(self, data: Array, simulations: Sequence[Array]) -> Array:
        """Return the power that simulations lack, smoothed and beam-deconvolved (Eqs. A6-A11).

        The first row is shared by the splits; with several, a row for each one's own follows.
        """
        instrument, lmax = self.instrument, self.instrument.lmax
        mean = np.mean(simulations, axis=0)
        gains = [np.einsum("lii->il", own.isotropic()[0])[: data.shape[1]] for own in self._filters]
        pairs, is_own = self._pairs, np.array([a == b for a, b in self._pairs])
        gain = np.array([gains[a] * gains[b] for a, b in pairs])
        first = self._filters[0]
        gain *= instrument.mask_moment(2) if first.sees_taper else first.moment(1)
        if instrument.stripes and instrument.filtering:  # What is added is cut too.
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
        instrument, lmax = self.instrument, self.instrument.sky_lmax
        shared, *own = (
            multiply(unit_normal(len(rows), lmax, rng), np.sqrt(padded(rows, lmax).clip(0)))
            for rows in power
        )
        splits: list[Harmonics] = [shared + field for field in own] if own else [shared]
        return instrument.observe(map(multiply, splits, instrument.transfers), for_spectra=False)
