"""What the records of one reconstruction give."""

from collections.abc import Iterator
from operator import add

import numpy as np

from cmblenslike.build.parallel import Ranks
from cmblenslike.build.reconstruction import (
    LensingReconstruction,
    ModulationReconstruction,
    power_between,
)
from cmblenslike.build.reduce.lensing import LensingBandpowers
from cmblenslike.build.reduce.measurements import MeanField, SkyRecords
from cmblenslike.build.reduce.modulation import ModulationSpectrum
from cmblenslike.build.reduce.source_power import SourcePower
from cmblenslike.build.store.records import Record, Task
from cmblenslike.build.work import ReconstructionWorker, own_spectra
from cmblenslike.maps.dipole import dipole_components
from cmblenslike.maps.harmonics import cross_spectrum
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.spectra import Array


class Reconstructed(SkyRecords):
    """One reconstruction's records less any mean field, with its biases and its normalization.

    On the first rank it has one of `lensing`, `modulation` and `other`. A difference of maps
    responds to no source, and has none.
    """

    def __init__(self, worker: ReconstructionWorker, ranks: Ranks) -> None:
        self.reconstruction = own = worker.reconstruction
        self.mean_field: MeanField | None = None
        if not own.is_isotropic:
            count, store = len(worker.simulations), worker.store
            sums = np.zeros((2, *store.read(worker.data)["estimate"].shape), complex)
            for task in ranks.share(worker.simulations):
                sums[task.index % 2] += store.read(task)["estimate"]
            self.mean_field = MeanField(ranks.combined(sums, add), (count - count // 2, count // 2))
        super().__init__(worker, ranks)
        self.lensing: LensingBandpowers | None = None
        self.modulation: ModulationSpectrum | None = None
        self.other: SourcePower | None = None
        if ranks.rank > 0 or not own.sims.has_sky:
            return
        if isinstance(own, LensingReconstruction):
            pairs = [worker.store.read(task)["n1"] for task in worker.n1_pairs]
            self.lensing = LensingBandpowers(own, self.simulations, pairs)
        elif isinstance(own, ModulationReconstruction):
            self.modulation = ModulationSpectrum(own, self.simulations, self.modulated)
        else:
            self.other = SourcePower(own, self.simulations)

    def _read(self, task: Task) -> Record:
        record = super()._read(task)
        if self.mean_field is None:
            return record
        index = task.index if task.kind in ("simulation", "unpaired") else None
        first, second = self.mean_field.removed_from(record["estimate"], index)
        whole, one, other = (estimate[0, 0] for estimate in (record["estimate"], first, second))
        # Each side is crossed with the half that was removed from the other.
        crossed = cross_spectrum(one, whole - other) + cross_spectrum(other, whole - one)
        record |= own_spectra(first, second, record)
        record["with_mean_field"], record["first_power"] = crossed / 2, cross_spectrum(one, other)
        record["dipole"] = dipole_components(whole[None])
        return record

    @property
    def modulated(self) -> Iterator[Record]:
        """The records of the modulated skies, read one at a time."""
        return map(self.worker.store.read, self.worker.modulated)

    @property
    def mean_field_power(self) -> Array | None:
        """The unnormalized power of the mean field, between its two halves."""
        return power_between(*self.mean_field.halves) if self.mean_field else None

    @property
    def mean_power(self) -> Array:
        """The normalized power of the first estimator's map in the simulations, from L = 0."""
        reconstruction, skies = self.reconstruction, self.simulations
        if not reconstruction.second_filter:
            # A cross-only power lacks the instrument's noise, which the map has.
            power = (skies["power"] + skies.get("split_noise", 0))[:, 0]
        elif "first_power" in skies:
            power = skies["first_power"]
        else:  # Only its spectrum with the second was kept, but then the sky is whole and even.
            return n0_bias(reconstruction.estimators[0], reconstruction.lmax)
        scale = reconstruction.normalization[0, 0] ** 2 / reconstruction.filter.moment(2)
        return np.asarray(scale * power.mean(axis=0))
