"""The realization-dependent N0 of skies that were not paired with every simulation.

The data's N0 follows all their two-point power, wherever on the sky it lies. Eq. 17 of Schmittfull
et al. follows only the mean filtered spectra. Behind a mask those hold leaked power, which counts
differently, and miss the power along the edges. Simulations that are debiased by it alone thus
scatter more than the data do: by a tenth behind a tapered mask, and a fifth behind a sharp one.

Each simulation is paired with its neighbours and with the data, which measures its N0 without bias
but with much noise. A regression on a few precise tracers takes the noise out.
"""

from dataclasses import dataclass

import numpy as np

from cmblenslike.build.reduce.shrinkage import shrunk_regression
from cmblenslike.theory.spectra import Array


@dataclass(frozen=True, eq=False)
class PairedSimulations:
    """Binned spectra with a row for each simulation or pair. Powers are in units of N0."""

    tracers: Array
    """(simulation, bin, tracer). The first three add up to Eq. 17."""
    pair_tracers: Array
    """Their sum over each simulation and the one before it."""
    with_previous: Array
    """It varies as the sum of both partners' N0."""
    with_data: Array


def fitted_remainder(tracers: Array, paired: PairedSimulations) -> Array:
    """Return the N0 that Eq. 17 misses, as (sky, bin), for skies with these ``tracers``.

    Its mean over the skies is zero: Eq. 17 is right for a change in the spectra that all share.
    """
    features = np.concatenate([_centred(paired.pair_tracers), _centred(paired.tracers)])
    powers = np.concatenate([_centred(paired.with_previous), _centred(paired.with_data)])
    missed = powers - features[..., :3].sum(axis=-1)
    slopes = list(map(shrunk_regression, features.swapaxes(0, 1), missed.T))
    return np.asarray(np.sum(_centred(tracers) * slopes, axis=-1))


def _centred(rows: Array) -> Array:
    return np.asarray(rows - rows.mean(axis=0))
