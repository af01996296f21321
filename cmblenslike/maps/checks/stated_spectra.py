"""The pseudo-spectra that maps should have, if they are as their instrument and model state."""

from collections.abc import Mapping
from functools import cached_property
from itertools import combinations
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cmblenslike.maps.foregrounds import SkyModel
from cmblenslike.maps.grids import Harmonics, Maps
from cmblenslike.maps.harmonics import cross_spectrum
from cmblenslike.maps.instrument import Instrument
from cmblenslike.theory.spectra import Array, Matrices, Spectra, padded, to_matrices
from cmblenslike.theory.wigner import Quadrature

_MASK_MARGIN = 256  # The mask's spectrum must reach from the first peak to the last multipole.
_DOMINANCE = 2  # The power of its share with which leakage turns wholly uncertain.
_SPINS = [(0, 0), (2, 0), (2, 2), (2, -2)]

Across: TypeAlias = tuple[int, ...]
"""Splits whose spectra are averaged over every two: one split twice, or all the splits."""


def is_own(across: Across) -> bool:
    """Return whether these are one split's spectra with itself, which hold its noise."""
    return len(set(across)) == 1


def across_all(splits: int) -> Across:
    """Return the splits behind a sky's ``pseudo`` spectra."""
    return tuple(range(splits)) if splits > 1 else (0, 0)


class StatedSpectra:
    """Matrices over (T, E, B) for l = 0..lmax, of masked maps with their beams in them."""

    def __init__(
        self, instrument: Instrument, model: SkyModel, used: Mapping[str, range] | None = None
    ) -> None:
        self.used = used or {}
        """The multipoles at which each spectrum is to be judged."""
        instrument = instrument.with_mean_filter()
        self.instrument, self.model, self.sky = instrument, model, model.spectra
        self._kept = instrument.mask_moment(2)
        self._quadrature = Quadrature(2 * (instrument.lmax + instrument.sky_lmax + _MASK_MARGIN))
        splits, lmax = len(instrument.noises), instrument.lmax
        wanted = {across_all(splits), *((split, split) for split in range(splits))}
        self.signals = {across: self.masked(self.beamed(self.sky, across)) for across in wanted}
        """For each split with itself, and across all."""
        noises = [to_matrices(spectra, lmax) for spectra in instrument.noise_spectra]
        # The mask only rescales the white part, which has no last multipole.
        self._colours = [noise - noise[-1] for noise in noises]
        self.noises = [self._kept * n[-1] + self.masked(n - n[-1]) for n in noises]

    def unmixed(self, sky: Spectra, across: Across) -> Matrices:
        """Return what some splits would see of ``sky``, if the mask did not mix multipoles."""
        return self._kept * self.beamed(sky, across)[: self.instrument.lmax + 1]

    def leakage_scatter(self, across: Across) -> Matrices:
        """Return how much the power that the mask moves to each l differs from sky to sky.

        That power is set by the field along the mask's edge, where there are about
        6 l sqrt(f_sky) modes up to l. Where there is little else, no accuracy is assumed.
        """
        sources = [self.beamed(self.sky, across)]
        total = self.signals[across]
        if is_own(across):
            sources.append(self._colours[across[0]])
            total = total + self.noises[across[0]]
        ell = np.arange(len(sources[0]))[:, None, None]
        relative = np.maximum(3 * ell * self.sky_fraction**0.5, 1) ** -0.5
        leakage = np.sum([self._moved(part) for part in sources], axis=0)
        scatter = np.sum([self._moved(part * relative[: len(part)]) for part in sources], axis=0)
        share = np.divide(leakage, total, out=np.zeros_like(total), where=total > 0).clip(max=1)
        return np.asarray(scatter + leakage * share**_DOMINANCE)

    @cached_property
    def is_unmixed(self) -> NDArray[np.bool_]:
        """For each l, whether the first split's TT holds little that varies from other l."""
        total = self.signals[0, 0] + self.noises[0]
        return np.asarray(self.leakage_scatter((0, 0))[:, 0, 0] < total[:, 0, 0] / 10)

    @cached_property
    def sky_fraction(self) -> float:
        """The fraction of all modes that the signal or, if that is less, uneven noise leaves."""
        apodized, fractions = self.instrument.apodized, []
        geometry = self.instrument.geometry
        weight = np.ones(geometry.npix, "f4") if apodized is None else apodized**2
        depths = [noise.relative_variance for noise in self.instrument.noises]
        for depth in [np.ones((1, 1), "f4"), *(depth for depth in depths if depth is not None)]:
            power = weight * depth[0]
            fractions.append(geometry.mean(power) ** 2 / geometry.mean(power**2))
        return float(min(fractions))

    @cached_property
    def template_spectra(self) -> list[Array]:
        """The TT pseudo-spectrum of each pair of the filter's templates."""
        mask, lmax = self.instrument.apodized, self.instrument.lmax
        harmonics = [self._harmonics(own, mask, lmax) for own in self.instrument.templates]
        return [cross_spectrum(a, b) for n, a in enumerate(harmonics) for b in harmonics[n:]]

    def beamed(self, sky: Spectra, across: Across) -> Matrices:
        """Return what some splits see of ``sky`` before the mask, up to the sky's end."""
        transfers, lmax = self.instrument.transfers, self.instrument.sky_lmax
        beams = [np.broadcast_to(transfers[split], (3, lmax + 1)).T for split in across]
        both = np.mean([a[:, :, None] * b[:, None, :] for a, b in combinations(beams, 2)], axis=0)
        return np.asarray(to_matrices(sky, lmax) * (both + both.mT) / 2)

    def _moved(self, spectra: Matrices) -> Matrices:
        unmixed = self._kept * spectra[: self.instrument.lmax + 1]
        return np.asarray(np.abs(self.masked(spectra) - unmixed))

    @cached_property
    def _mask_correlation(self) -> Array:
        apodized, lmax = self.instrument.apodized, self.instrument.lmax + _MASK_MARGIN
        assert apodized is not None
        mask = self._harmonics(apodized.reshape(1, -1), None, lmax)
        return self._quadrature.to_angles(_SPINS[:1], cross_spectrum(mask, mask)[None])

    def masked(self, spectra: Matrices) -> Matrices:
        """Multiply the correlation functions by the mask's, which needs no coupling matrix."""
        lmax = self.instrument.lmax
        if self.instrument.apodized is None or not spectra.any():
            return spectra[: lmax + 1]
        tt, te, ee, bb = (spectra[:, i, j] for i, j in [(0, 0), (0, 1), (1, 1), (2, 2)])
        rows = padded(np.array([tt, te, ee + bb, ee - bb]), self.instrument.sky_lmax)
        functions = self._quadrature.to_angles(_SPINS, rows) * self._mask_correlation
        tt, te, plus, minus = self._quadrature.to_multipoles(_SPINS, functions, lmax)
        masked = {"tt": tt, "te": te, "ee": (plus + minus) / 2, "bb": (plus - minus) / 2}
        return to_matrices(masked, lmax)

    def _harmonics(self, pixels: Maps, mask: Maps | None, lmax: int) -> Harmonics:
        instrument = self.instrument
        return instrument.geometry.harmonics(pixels, mask, lmax=lmax, threads=instrument.threads)
