"""Whether the noise of each split is its own.

Divide the spectrum of every two splits by the root of their stated noise. The matrix of these is
the identity, plus the sky's part. That part is positive semidefinite whatever the sky, the beams
and the calibrations are. So no combination of the splits can have a power below one, unless they
share noise, as a coadd does with its splits.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from cmblenslike.maps.checks.mismatch import CHANCE, SHARED_NOISE
from cmblenslike.maps.checks.stated_spectra import StatedSpectra, across_all
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import cross_spectrum
from cmblenslike.theory.spectra import Array

_FILTERED_NOISE = 0.1  # The error of an isotropic model of what a filter leaves.


def quietest_combination(
    splits: Sequence[Harmonics], noises: Array, weights: Array
) -> tuple[float, list[int]]:
    """Return the least power over its stated noise of any combination, and the splits in that one.

    The arguments are of one field: each split's harmonics and masked N_l, and a weight for each l.
    """
    ell = np.flatnonzero(weights)
    matrix = np.zeros((len(splits),) * 2)
    for a, b in combinations_with_replacement(range(len(splits)), 2):
        scaled = cross_spectrum(splits[a], splits[b])[ell] / np.sqrt(noises[a] * noises[b])[ell]
        matrix[a, b] = matrix[b, a] = np.average(scaled, weights=weights[ell])
    powers, combinations = np.linalg.eigh(matrix)
    shares = np.abs(combinations[:, 0])
    return max(float(powers[0]), 0), np.flatnonzero(shares > shares.max() / 10).tolist()


def find_shared_noise(
    stated: StatedSpectra, splits: Sequence[Harmonics], error: float
) -> str | None:
    """Return how the masked ``splits`` share enough noise to matter, or None if they do not.

    ``error`` is the fraction by which their noise may differ from the stated.
    """
    used, count = stated.used, len(splits)
    error = max(error, _FILTERED_NOISE) if stated.instrument.filtering else error
    for field, name in enumerate(stated.instrument.noise_spectra[0]):
        noises = np.array([own[:, field, field] for own in stated.noises])
        ell = np.array(used[name], int)
        if not len(ell) or not (noises[:, ell] > 0).all():
            continue
        modes, noise = (2 * ell + 1) * stated.sky_fraction, noises[:, ell].mean(axis=0)
        shares = (noise / (noise + stated.signals[across_all(count)][ell, field, field])) ** 2
        weights = np.zeros(noises.shape[1])
        weights[ell] = modes * shares
        ratio, sharing = quietest_combination([own[field] for own in splits], noises, weights)
        # The least eigenvalue of a sample covariance is low by chance (Davidson and Szarek).
        samples = weights.sum() ** 2 / (modes @ shares**2)
        chance = (np.sqrt(count) + np.sqrt(-2 * np.log(CHANCE))) / np.sqrt(samples)
        least = max(1 - chance, 0) ** 2 * np.exp(-5 * error)
        # Less than one error of the measured power does no harm.
        if ratio < least - np.sqrt(2 / weights.sum()):
            numbers = ", ".join(str(split + 1) for split in sharing)
            return (
                f"in {name.upper()}, a combination of the splits {numbers} has {ratio:.2g} "
                f"times the noise that is stated. The likely cause is {SHARED_NOISE}; or else "
                "less noise than `noise` states"
            )
    return None
