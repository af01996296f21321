"""The tau_NL block from the spectra of data and simulations (Marzouk et al. Sec. II C)."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.build.reconstruction import ModulationReconstruction, power_between
from cmblenslike.build.reduce.measurements import Stack
from cmblenslike.build.reduce.n0 import monte_carlo_n0, realization_dependent_n0
from cmblenslike.build.reduce.shrinkage import shrunk_covariance
from cmblenslike.build.store.records import Record
from cmblenslike.dataset.bandpowers import TauNLSpectrum
from cmblenslike.maps.grids import Grid, Harmonics, Maps
from cmblenslike.maps.harmonics import cross_spectrum, extend
from cmblenslike.maps.pseudo_cl import coupling_kernel
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.spectra import Array

# The variance that N simulations add to the data, in units of one sky's over N (Eq. 2.34).
_MEAN_FIELD_VARIANCE = 2
_BIAS_VARIANCE = 9
_POOLED_BIAS_VARIANCE = 1  # Only that of the mean power is left.
_LARGEST_BIAS_ERROR = 0.25


class ModulationSpectrum:
    """Debiases and calibrates the modulation power of any sky. Arrays run over L from 0.

    With C_L the normalized power of its estimate less the mean field, Eqs. 2.26, 2.30 and 2.31 give

        tau_NL(L) = k_L (C_L - N0_L - lensing bias_L) / C_L^zeta*.
    """

    def __init__(
        self,
        reconstruction: ModulationReconstruction,
        simulations: Stack,
        modulated: Iterable[Record],
    ) -> None:
        self._filter, self._lmax = reconstruction.filter, reconstruction.lmax
        self.ells = np.arange(reconstruction.bins.ell_min.min(), reconstruction.bins.lmax + 1)
        zeta = reconstruction.sims.model.fiducial.zeta
        self.zeta = np.pad(zeta, (0, self._lmax))[: self._lmax + 1]
        self._scale = reconstruction.power_normalization
        self._powers = self.normalized(simulations["power"])
        self.mean_power = self._powers.mean(axis=0)
        """N^MC,(0) of Eq. 2.29."""
        self._modes = (2 * np.arange(self._lmax + 1) + 1) * self._filter.sky_fraction
        self._is_cross_spectrum = reconstruction.second_filter is not None
        self._pooled = self._poorly_sampled()
        self.n0 = self._steadied(monte_carlo_n0(simulations))
        self.lensing_bias = self.mean_power - self.n0
        """Eq. 2.27."""
        self.data_n0 = self.n0
        if reconstruction.n0 == "realization_dependent":
            self.data_n0 = self._steadied(realization_dependent_n0(simulations))
        self._coupling = self._kernel(1) * (2 * np.arange(self._lmax + 1) + 1) * self.zeta
        self.recovered, self.expected = self._paired_powers(modulated)
        """For each modulated sky, the power that it gained, and that of its masked input."""
        self.calibration = self._calibration()
        """k_L of Eq. 2.30."""

    def normalized(self, power: Array) -> Array:
        """Apply the analytic normalization to the power of one sky or of several."""
        return (power * self._scale)[..., 0, :]

    def _poorly_sampled(self) -> NDArray[np.intp]:
        """Return the lowest L, at which few simulations could leave the biases' sum negative."""
        if self._is_cross_spectrum:  # Its biases are near zero in any case.
            return np.zeros(0, np.intp)
        relative_variance = 2 * _BIAS_VARIANCE / (len(self._powers) * self._modes)
        return np.flatnonzero(relative_variance > _LARGEST_BIAS_ERROR**2)[1:]

    def _steadied(self, power: Array) -> Array:
        """Normalize an N0. The poorly sampled L share one ratio of it to the mean power."""
        n0, pooled = self.normalized(power), self._pooled
        if pooled.size:
            reach = slice(1, pooled[-1] + 2)
            ratio = self._modes[reach] @ n0[reach] / (self._modes[reach] @ self.mean_power[reach])
            n0[pooled] = ratio * self.mean_power[pooled]
        return n0

    def _pattern_harmonics(self, power: int) -> Harmonics:
        lmax, pattern = 2 * self._lmax, self._filter.response_pattern
        if pattern is None:
            return extend(np.array([[np.sqrt(4 * np.pi) + 0j]]), lmax)
        geometry = self._filter.instrument.geometry
        return geometry.harmonics(pattern[None].astype(float) ** power, None, lmax=lmax, threads=1)

    def _kernel(self, power: int) -> Array:
        """Return the coupling of multipoles by a power of the response's pattern."""
        harmonics = self._pattern_harmonics(power)
        spectrum = cross_spectrum(harmonics, harmonics)
        kernel = coupling_kernel(spectrum, "00", (self._lmax + 1,) * 2, 1)
        return kernel / self._filter.moment(2) ** power

    @cached_property
    def _pattern(self) -> tuple[Grid, Maps]:
        grid = Grid.gauss_legendre(degree=4 * self._lmax)
        return grid, grid.synthesize(self._pattern_harmonics(1), spin=0, threads=1)

    def seen(self, field: Harmonics) -> Harmonics:
        """Return a modulation times the response's pattern, up to the last L that is stored."""
        grid, pattern = self._pattern
        masked = pattern * grid.synthesize(field, spin=0, threads=1)
        return grid.analyze(masked, spin=0, lmax=self._lmax, threads=1)

    def _paired_powers(self, modulated: Iterable[Record]) -> tuple[Array, Array]:
        recovered, expected = [], []
        for record in modulated:
            change = record["change"]
            recovered.append(self.normalized(power_between(change, change)))
            seen = self.seen(record["field"])
            expected.append(cross_spectrum(seen, seen) / self._filter.moment(2))
        return np.array(recovered), np.array(expected)

    def _calibration(self) -> Array:
        """Compare each sky's recovered power with that of its own input, seen through the mask.

        Neither the noise nor the cosmic variance of f enters that ratio, and the mask's mean
        effect on the input is known exactly. The ratio is binned as in Sec. IV, and interpolated.
        """
        # One bin for each of L = 1 to 4, then widths of 3, 6, 9, ...
        edges = np.cumsum([1, 1, 1, 1, 1, *range(3, 3 * self._lmax, 3)])
        bins = Bins.from_edges([*edges[edges <= self._lmax], self._lmax + 1])
        ell = np.arange(self._lmax + 1)
        weights = bins.members * ell * (ell + 1)
        ratio = (weights @ self.recovered.mean(axis=0)) / (weights @ self.expected.mean(axis=0))
        mean_power = np.interp(ell, bins.centres, ratio) * self._coupling.sum(axis=1)
        return np.asarray(self.zeta / np.where(mean_power > 0, mean_power, 1))

    def _in_tau(self, power: Array) -> Array:
        return (self.calibration * power)[..., self.ells] / self.zeta[self.ells]

    def estimates(self, skies: Stack) -> Array:
        """Return tau_NL(L) of skies other than the data, whose N0 is the simulations' mean."""
        return self._in_tau(self.normalized(skies["power"]) - self.mean_power)

    def blocks(self, skies: Stack, covariance: str) -> list[TauNLSpectrum]:
        """Return the block of each of several skies other than the data."""
        template = self._block(self.mean_power, self.n0, covariance)
        return [replace(template, estimates=row) for row in self.estimates(skies)]

    def block(self, data: Stack, covariance: str) -> TauNLSpectrum:
        """Return the data's block. ``covariance`` is mixed, simulations or analytic."""
        return self._block(self.normalized(data["power"][0]), self.data_n0, covariance)

    def _block(self, power: Array, n0: Array, kind: str) -> TauNLSpectrum:
        count, ells, modes = len(self._powers), self.ells, self._modes[self.ells]
        samples = self._in_tau(self._powers)
        noise, bias, mean = map(self._in_tau, (n0, self.lensing_bias, self.mean_power))
        estimates = self._in_tau(power) - noise - bias
        if self._is_cross_spectrum:
            # Footnote 7: a cross-spectrum's noise is its scatter, not its small mean.
            noise = mean = np.sqrt(modes * samples.var(axis=0, ddof=1) / 2)
            bias = np.zeros(len(ells))
        if (lost := np.minimum(noise, noise + bias) <= 0).any():
            raise InputError(
                f"{count} simulations are too few for the N0 of tau_nl, which comes out negative "
                f"at L = {ells[lost][0]}: raise simulations.count"
            )
        covariance = 2 * np.outer(mean, mean) * self._kernel(2)[np.ix_(ells, ells)]
        if kind == "mixed":
            covariance = shrunk_covariance(covariance, samples, [ells.astype(float)])
        elif kind == "simulations":
            covariance = np.atleast_2d(np.cov(samples, rowvar=False))
        from_biases = np.where(np.isin(ells, self._pooled), _POOLED_BIAS_VARIANCE, _BIAS_VARIANCE)
        windows = self._coupling[ells]
        return TauNLSpectrum(
            ells=ells,
            estimates=estimates,
            noise=noise,
            lensing_bias=bias,
            fiducial_noise=mean,
            covariance=covariance,
            monte_carlo_variance=(_MEAN_FIELD_VARIANCE + from_biases) / count * 2 * mean**2 / modes,
            windows=windows / windows.sum(axis=1, keepdims=True),
            simulations=count if kind == "simulations" else None,
        )
