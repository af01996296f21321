"""Lensing bandpowers from the spectra of data and simulations."""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from cmblenslike.analytic import LensingModel
from cmblenslike.build.measurements import Stack, monte_carlo_n0, realization_dependent_n0
from cmblenslike.build.reconstruction import Reconstruction
from cmblenslike.build.settings import BuildLensingSettings
from cmblenslike.errors import InputError
from cmblenslike.theory.n1 import n1_bias
from cmblenslike.theory.response import n0_bias, n0_filtered_gradient
from cmblenslike.theory.spectra import Array, Matrices, binned

_EXPECTED_MISMATCH = 0.1  # Of the analytic normalization: overall, and again in each bin.


class LensingBandpowers:
    """Debiases and normalizes the lensing power of any sky.

    Arrays have a row for the gradient and one for the curl, the null test.
    """

    def __init__(
        self,
        settings: BuildLensingSettings,
        model: LensingModel,
        reconstruction: Reconstruction,
        simulations: Stack,
        n1_pairs: Sequence[Array],
        *,
        analytic_n0: bool,
    ) -> None:
        self.model, self._settings = model, settings
        self._reconstruction, self._simulations = reconstruction, simulations
        self._analytic_n0 = analytic_n0
        self._end = model.bins.lmax + 1
        self._scale = reconstruction.power_normalization("lensing")[:, : self._end]
        estimator, potential = model.estimator, model.fiducial.lensed["pp"]
        if n1_pairs:
            self.n1 = self.normalized(np.mean(n1_pairs, axis=0))
        else:
            self.n1 = np.array([model.n1, n1_bias(estimator, potential, self._end - 1, curl=True)])
        if analytic_n0:
            self.n0 = np.array([model.n0, n0_bias(estimator, self._end - 1, curl=True)])
            maps = combinations_with_replacement(range(len(estimator.filters)), 2)
            self._mean_filtered = np.array([estimator.filtered(*pair) for pair in maps])
        else:
            self.n0 = self.normalized(monte_carlo_n0(simulations, "lensing"))
            self._mean_filtered = simulations["filtered"].mean(axis=0, dtype=float)

    def normalized(self, power: Array) -> Array:
        """Apply the analytic normalization to unbinned power."""
        return power[..., : self._end] * self._scale

    def _binned(self, spectra: Array) -> Array:
        return binned(spectra, self.model.windows)

    def of_data(self, data: Stack) -> Array:
        """Return the bandpowers of the data, with the N0 that the settings choose."""
        if self._settings.n0 != "realization_dependent":
            return np.asarray(self.of_skies(data)[0])
        n0 = self.normalized(realization_dependent_n0(self._simulations, "lensing"))
        power = self.normalized(data["power/lensing"][0])
        return self._binned(power - n0 - self.n1) / self.normalization

    def curls(self, data: Stack) -> tuple[Array, Array]:
        """Return the curl bandpowers of the data, and of each simulation, about the latter's mean.

        A mask turns some gradient into curl, so that mean is not zero. The curl's N1 is taken at
        each sky's own lensing amplitude.
        """
        skies = np.concatenate([self.of_data(data)[None], self.of_skies(self._simulations)])
        signal = self._binned(self.model.fiducial.lensed["pp"])
        weights = signal / skies[1:, 0].var(axis=0)
        excess = skies[:, 0] @ weights / (signal @ weights) - 1
        curls = skies[:, 1] - np.outer(excess, self._binned(self.n1[1]) / self.normalization)
        curls -= curls[1:].mean(axis=0)
        return curls[0], curls[1:]

    def of_skies(self, skies: Stack) -> Array:
        """Return the bandpowers of other skies. Eq. 17 stands in for a realization-dependent N0."""
        return np.asarray(self._unnormalized(skies) / self.normalization)

    def _unnormalized(self, skies: Stack) -> Array:
        values = self._binned(self.normalized(skies["power/lensing"]) - self.n0 - self.n1)
        if self._settings.follows_realization:
            slopes = self._n0_slopes
            for row, filtered in zip(values, skies["filtered"], strict=True):
                row -= np.tensordot(slopes, filtered - self._mean_filtered, axes=4)
        return np.asarray(values)

    @cached_property
    def _n0_slopes(self) -> Matrices:
        """Schmittfull et al. Eq. 31, by the stored spectra: (row, bin, pair of maps, l, 3, 3)."""
        estimator = self.model.estimator
        pairs = list(combinations_with_replacement(range(len(estimator.filters)), 2))
        rows = []
        for curl in (False, True):
            parts = n0_filtered_gradient(estimator, self.model.windows, curl=curl)
            sums = [np.sum([parts[p] for p in {pair, pair[::-1]}], axis=0) for pair in pairs]
            rows.append(np.stack(sums, axis=1))
        # A mask lowers the filtered power of a sky by the mean of the response's pattern.
        return np.asarray(np.divide(rows, self._reconstruction.pattern_moment(1)))

    @cached_property
    def normalization(self) -> Array:
        """The Monte Carlo normalization: the simulations' debiased power over their input.

        That ratio is noisy where lensing is barely detected. So it starts from the squared
        response to the input potential, which is precise but misses how the response varies over
        the sky, and moves towards the ratio as far as the ratio's error allows.
        """
        simulations, bins = self._simulations, len(self.model.bins)
        if not self._settings.monte_carlo_normalization:
            return np.ones(bins)
        start, truth = np.ones(bins), self._binned(self.model.fiducial.lensed["pp"])
        if "input" in simulations:
            truth = self._binned(simulations["input"].mean(axis=0))
            amplitude = self._reconstruction.normalization("lensing")[0]
            crossed = self._binned(amplitude * simulations["with_input"]) / truth
            inputs = self._binned(simulations["input"]) / truth
            responses = 1 + crossed / self._reconstruction.pattern_moment(1) - inputs
            start = _towards_mean(start, responses) ** 2
        # The Monte Carlo N0 under the power scatters as much again.
        result = _towards_mean(start, self._unnormalized(simulations)[:, 0] / truth, inflation=2)
        if (far := (result < 0.2) | (result > 5)).any():
            raise InputError(
                f"the simulations recover {result[far][0]:.2g} of their lensing power in the bin "
                f"from L = {self.model.bins.ell_min[far][0]}. They are not lensed as the fiducial "
                "model says, or too few to tell: check them, or widen the bins"
            )
        return np.asarray(result)

    @property
    def noise_excess(self) -> Array:
        """The N0 of the normalized bandpowers, over the analytic N0 of an even, whole sky."""
        return self._binned(self.n0[0]) / self._binned(self.model.n0) / self.normalization

    @property
    def monte_carlo_fraction(self) -> Array:
        """The variance that finitely many simulations add to the data, over that of one sky.

        It is at most 9/N (arXiv:1807.06210): 1/N for the normalization, and 8/N of the part that
        is noise for the realization-dependent N0.
        """
        settings = self._settings
        if self._analytic_n0:
            terms = np.full(len(self.model.bins), float(settings.monte_carlo_normalization))
        else:
            noise = self._binned(self.n0[0])
            share = noise / self._binned(
                self.normalized(self._simulations["power/lensing"].mean(0))[0]
            )
            terms = 1 + 8 * share**2 * (settings.n0 == "realization_dependent")
        return np.asarray(terms / len(self._simulations["power/lensing"]))


def _towards_mean(start: Array, samples: Array, *, inflation: float = 1) -> Array:
    """Return the Wiener estimate of the mean of ``samples``, if it is expected near ``start``."""
    noise = np.diag(inflation * samples.var(axis=0, ddof=1) / len(samples))
    prior = _EXPECTED_MISMATCH**2 * (np.eye(len(start)) + 1) * np.outer(start, start)
    return np.asarray(start + prior @ np.linalg.solve(prior + noise, samples.mean(axis=0) - start))
