"""What the records of one reconstruction give."""

import numpy as np

from cmblenslike.build.reconstruction import ModulationReconstruction
from cmblenslike.build.reduce.lensing import LensingBandpowers
from cmblenslike.build.reduce.lensing_theory import LensingTheory
from cmblenslike.build.reduce.measurements import Powers
from cmblenslike.build.reduce.modulation import ModulationSpectrum
from cmblenslike.build.reduce.source_power import SourcePower
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.spectra import Array


class Reconstructed:
    """One reconstruction's records, with its biases and its normalization.

    It has one of `lensing`, `modulation` and `other`. A difference of maps responds to no source,
    and has none.
    """

    def __init__(self, records: Powers, theory: LensingTheory | None) -> None:
        self.records, self.data, self.simulations = records, records.data, records.simulations
        worker = records.worker
        self.reconstruction = reconstruction = worker.reconstruction
        self.lensing: LensingBandpowers | None = None
        self.modulation: ModulationSpectrum | None = None
        self.other: SourcePower | None = None
        if theory:
            pairs = [worker.store.read(task)["n1"] for task in worker.n1_pairs]
            self.lensing = LensingBandpowers(theory, self.simulations, pairs)
        elif reconstruction.sims.has_sky and isinstance(reconstruction, ModulationReconstruction):
            self.modulation = ModulationSpectrum(
                reconstruction, self.simulations, records.modulated
            )
        elif reconstruction.sims.has_sky:
            self.other = SourcePower(reconstruction, self.simulations)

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
