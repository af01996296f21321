"""What a depth that varies over the sky does to the noise of a lensing reconstruction."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cmblenslike.experiment.analytic import LensingModel
from cmblenslike.maps.instrument import Instrument
from cmblenslike.theory.cross_only import SplitNoise
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.spectra import Array


@dataclass(frozen=True, eq=False)
class UnevenNoise:
    """The noise under the isotropic filter, as raw spectra from L = 0.

    Each part of the sky has the reconstruction noise N(d) of its own noise variance d. The mean
    power holds <N>, but its variance holds <N^2>, which is more than <N>^2. Both means are taken
    at two values of d, one rms scatter to each side. That is exact for N0, which is quadratic in d.
    """

    n0: Array
    """The mean N0."""
    variance: Array
    """What is added to the squared total power, beyond the square of its mean."""

    @classmethod
    def of(cls, model: LensingModel, instrument: Instrument) -> Self:
        """Return that of an estimator on these maps."""
        estimator, lmax = model.estimator, model.bins.lmax
        if not (scatter := _scatter_of_depth(instrument)):
            return cls(model.n0, np.zeros(lmax + 1))
        n0, split_power, split_variance = np.zeros((3, 2, lmax + 1))
        for side, depth in enumerate([1 - scatter, 1 + scatter]):
            local = replace(estimator, noises=tuple(depth * noise for noise in estimator.noises))
            split_noise = SplitNoise.of(local, lmax)
            n0[side] = n0_bias(local, lmax)
            split_power[side], split_variance[side] = split_noise.power, split_noise.variance
        # A build scales an even sky's split noise to the mean power that its simulations have.
        even = model.split_noise
        counted = even.scaled(split_power.mean(axis=0) / np.where(even.power > 0, even.power, 1))
        further = np.maximum(split_variance.mean(axis=0) - counted.variance, 0)
        return cls(n0.mean(axis=0), np.var(n0 + split_power, axis=0) + further)


def _scatter_of_depth(instrument: Instrument) -> float:
    """Return the relative rms of the splits' mean variance in T, as the power weights the sky."""
    depths = [noise.relative_variance for noise in instrument.noises]
    if all(depth is None for depth in depths):
        return 0
    total = np.asarray(sum(1 if depth is None else np.atleast_2d(depth)[0] for depth in depths))
    weights = 1 if instrument.apodized is None else instrument.apodized.ravel() ** 4
    mean, mean_square = (instrument.geometry.mean(weights * total**power) for power in (1, 2))
    return float(np.sqrt(max(mean_square * instrument.mask_moment(4) / mean**2 - 1, 0)))
