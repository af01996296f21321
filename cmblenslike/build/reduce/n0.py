"""The Gaussian bias N0: from pairs of simulations, the data's own, and the semi-analytic one."""

from dataclasses import dataclass

import numpy as np

from cmblenslike.build.reduce.measurements import Stack
from cmblenslike.build.reduce.shrinkage import shrunk_regression
from cmblenslike.theory.spectra import Array, Matrices


def monte_carlo_n0(simulations: Stack) -> Array:
    """Return MCN0, the Gaussian power from the sim-sim terms, unnormalized, as (row, L).

    With C(a, b) the power of the symmetrized estimate that has a leg from each of two skies,

        N0 = 2 <C(simulation i, simulation i - 1)>.
    """
    return np.asarray(2 * simulations["sim_sim"].mean(axis=0))


def realization_dependent_n0(simulations: Stack) -> Array:
    """Return RDN0, the data's own Gaussian power, unnormalized, as (row, L).

    It is Eq. 2.28 of Marzouk et al., whose four terms with the data are one power of a symmetrized
    estimate. In the notation of `monte_carlo_n0`,

        N0 = 4 <C(simulation i, data)> - 2 <C(simulation i, simulation i - 1)>.
    """
    data_sim = simulations["data_sim"].mean(axis=0)
    return np.asarray(4 * data_sim - monte_carlo_n0(simulations))


def semi_analytic_changes(slopes: Matrices, filtered: Matrices, mean: Matrices) -> Array:
    """Return how each sky's T, E and B move its N0 in their Eq. 17, as (sky, row, bin, field)."""
    axes = [1, 2, 3], [2, 3, 4]
    by_field = [
        np.tensordot(filtered[..., i, :] - mean[..., i, :], slopes[..., i, :], axes)
        for i in range(3)
    ]
    return np.stack(by_field, axis=-1)


@dataclass(frozen=True, eq=False)
class PairedSimulations:
    """Binned spectra with a row for each simulation or pair. Powers are in units of N0."""

    tracers: Array
    """(simulation, bin, tracer). The first three add up to Eq. 17."""
    pair_tracers: Array
    """Their sum over each simulation and the one before it."""
    sim_sim: Array
    """It varies as the sum of both partners' N0."""
    data_sim: Array


def fitted_remainder(tracers: Array, paired: PairedSimulations) -> Array:
    """Return the N0 that Eq. 17 misses, as (sky, bin), for skies with these ``tracers``.

    The data's N0 follows all their two-point power, wherever on the sky it lies. Eq. 17 follows
    only the mean filtered spectra. Behind a mask those hold leaked power, which counts differently,
    and miss the power along the edges. Simulations that are debiased by it alone thus scatter more
    than the data do: by a tenth behind a tapered mask, and a fifth behind a sharp one.

    Each simulation is paired with its neighbours and with the data, which measures its N0 without
    bias but with much noise. A regression on a few precise tracers takes the noise out.

    Its mean over the skies is zero: Eq. 17 is right for a change in the spectra that all share.
    """
    features = np.concatenate([_centred(paired.pair_tracers), _centred(paired.tracers)])
    powers = np.concatenate([_centred(paired.sim_sim), _centred(paired.data_sim)])
    missed = powers - features[..., :3].sum(axis=-1)
    slopes = list(map(shrunk_regression, features.swapaxes(0, 1), missed.T))
    return np.asarray(np.sum(_centred(tracers) * slopes, axis=-1))


def _centred(rows: Array) -> Array:
    return np.asarray(rows - rows.mean(axis=0))
