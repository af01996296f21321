"""How far past the last multipole that is analysed a mask still sees the sky."""

from collections.abc import Iterable, Iterator

import numpy as np

from cmblenslike.maps.geometry import Geometry
from cmblenslike.maps.grids import Maps
from cmblenslike.maps.harmonics import cross_spectrum
from cmblenslike.theory.spectra import Matrices, to_matrices
from cmblenslike.theory.wigner import Quadrature

REACH_STEP = 128
"""A reach is a multiple of this past lmax, so that rounding errors seldom change it."""
_NEGLIGIBLE_CHI_SQUARED = 0.01
_SPINS = [(0, 0), (2, 0), (2, 2), (2, -2)]


def least_sky_lmax(geometry: Geometry, lmax: int, *, is_masked: bool) -> int:
    """Return how far every sky must reach, since any mask brings down the power above lmax."""
    return min(lmax + REACH_STEP, geometry.band_limit) if is_masked else lmax


def mask_reach(
    geometry: Geometry, mask: Maps, signal: Matrices, noise: Matrices, *, threads: int
) -> int:
    """Return the last multipole of the sky that matters to the pseudo-spectra up to lmax.

    With M the mask's coupling, the sky past R adds b_l = sum over l' > R of M_ll' C_l' to the
    pseudo-spectra. With P_l their mean, signal plus noise, that has

        chi^2 = f_sky sum over l of (2l + 1) / 2 tr[(P_l^-1 b_l)^2].

    The result is the first R, in steps of `REACH_STEP`, at which this is under 0.01. Leaving out
    the rest then moves no bandpower, whatever the bins, and no parameter by 0.1 sigma.

    Parameters
    ----------
    geometry
        The pixels.
    mask
        One map of weights.
    signal
        The sky's raw C_l over (T, E, B) with the beam in them, as (l, 3, 3), for as far as the maps
        hold any. The result is at most their last multipole.
    noise
        The same of the noise, up to lmax. It is (lmax + 1, 1, 1) if only T is used.
    threads
        How many to use.
    """
    lmax, last, fields = len(noise) - 1, len(signal) - 1, slice(noise.shape[1])
    ends = range(lmax + REACH_STEP, last, REACH_STEP)
    every = power_from_past(geometry, mask, signal, [1, *ends], lmax=lmax, threads=threads)
    leaks = (leak[2:, fields, fields] for leak in every)
    squared = mask.ravel() ** 2
    sky_fraction = geometry.mean(squared) ** 2 / geometry.mean(squared**2)
    modes, mean = (np.arange(2, lmax + 1) + 0.5) * sky_fraction, next(leaks) + noise[2:]
    for end, leak in zip(ends, leaks, strict=True):
        relative = np.linalg.solve(mean, leak)
        if np.einsum("l,lij,lji", modes, relative, relative) < _NEGLIGIBLE_CHI_SQUARED:
            return end
    return last


def power_from_past(
    geometry: Geometry,
    mask: Maps,
    signal: Matrices,
    ends: Iterable[int],
    *,
    lmax: int,
    threads: int,
) -> Iterator[Matrices]:
    """Yield b_l of `mask_reach` up to ``lmax``, over the mean squared mask, for each R in ``ends``.

    A mask multiplies the sky's correlation functions by its own, so no coupling matrix is needed.
    """
    last = len(signal) - 1
    harmonics = geometry.harmonics(mask.reshape(1, -1), None, lmax=lmax + last, threads=threads)
    power = cross_spectrum(harmonics, harmonics) / geometry.mean(mask.ravel() ** 2)
    quadrature = Quadrature(2 * (lmax + last))
    correlation = quadrature.to_angles(_SPINS[:1], power[None])
    tt, te, ee, bb = (signal[:, i, j] for i, j in [(0, 0), (0, 1), (1, 1), (2, 2)])
    rows = np.array([tt, te, ee + bb, ee - bb])
    for end in ends:
        functions = quadrature.to_angles(_SPINS, rows * (np.arange(last + 1) > end))
        tt, te, plus, minus = quadrature.to_multipoles(_SPINS, functions * correlation, lmax)
        pseudo = {"tt": tt, "te": te, "ee": (plus + minus) / 2, "bb": (plus - minus) / 2}
        yield to_matrices(pseudo, lmax)
