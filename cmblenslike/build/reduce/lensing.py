"""Lensing bandpowers from the spectra of data and simulations."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.reconstruction import LensingReconstruction
from cmblenslike.build.reduce.measurements import Stack
from cmblenslike.build.reduce.n0 import (
    PairedSimulations,
    fitted_remainder,
    monte_carlo_n0,
    realization_dependent_n0,
    semi_analytic_changes,
)
from cmblenslike.build.reduce.shrinkage import shrunk_mean
from cmblenslike.build.sims import Form
from cmblenslike.dataset.bandpowers import Bandpowers
from cmblenslike.maps.band_limit import leaked_power
from cmblenslike.maps.foregrounds import Sources
from cmblenslike.theory.response import n0_bias, n0_derivatives
from cmblenslike.theory.spectra import Array, Spectra, binned

_EXPECTED_MISMATCH = 0.1  # Of the analytic normalization: overall, and again in each bin.


class LensingBandpowers:
    """Debiases and normalizes the lensing power of any sky.

    With C_L the power of its estimate less the mean field, and W the bins' windows,

        bandpowers = W (A_L^2 C_L / w - N0_L - N1_L - B_L) / normalization,

    where w is the sky's mean of the squared response pattern, and B the bias from the stated
    sources. Skies that we simulate also get back the power that their band limit took. Arrays have
    a row for the gradient and one for the curl, the null test: ``n0`` and ``n1`` are raw C_L^phiphi
    as (2, L), and bandpowers are (2, bin).
    """

    def __init__(
        self, reconstruction: LensingReconstruction, simulations: Stack, n1_pairs: Sequence[Array]
    ) -> None:
        self.reconstruction, self._simulations = reconstruction, simulations
        self.model = model = reconstruction.model
        sims, estimator, self._end = reconstruction.sims, model.estimator, model.bins.lmax + 1
        self._scale = reconstruction.power_normalization[:, : self._end]
        self.n1 = self.normalized(np.mean(n1_pairs, axis=0)) if n1_pairs else reconstruction.n1
        self._unscaled_n1 = np.zeros((2, len(model.bins)))
        if sims.instrument.filtering and not n1_pairs:
            # A filter lowers N1 as it does the signal, which a formula cannot know.
            self._unscaled_n1 = self._binned(self.n1)
        if reconstruction.has_analytic_n0:
            self.n0 = np.array([model.n0, n0_bias(estimator, self._end - 1, curl=True)])
            self._mean_filtered = np.array([estimator.filtered(*p) for p in estimator.n0_pairs])
        else:
            self.n0 = self.normalized(monte_carlo_n0(simulations))
            self._mean_filtered = simulations["filtered"].mean(axis=0, dtype=float)
        self.source_biases = _source_biases(reconstruction)
        """The raw C_L^phiphi that each stated component of sources adds to the gradient."""
        self.source_bias = sum(self.source_biases.values(), np.zeros(self._end))
        self.split_noise, self._pair_mean_fields = self._from_splits()
        """The instrument's noise in a cross-only estimate, which its power and its N0 lack."""
        self._offsets = self._missing_offsets(paired_n1=bool(n1_pairs))
        self.normalization, self._gain = self._monte_carlo_normalization()
        """The simulations' debiased power over their input, in each bin."""

    def _from_splits(self) -> tuple[Array, Array]:
        """Return the `split_noise`, and the power of how the pairs' mean fields differ.

        One mean field is subtracted for all pairs of splits. But behind a sharp mask, pairs with
        different beams have different ones, which a sky's own ``split_noise`` takes for noise. That
        of an estimate between two skies has no mean field, and half the noise.
        """
        if not self.model.estimator.is_cross_only:
            return np.zeros_like(self.n0), np.zeros_like(self.n0)
        noise = own = self._simulations["split_noise"].mean(axis=0)
        if not self.reconstruction.has_analytic_n0:
            noise = 2 * self._simulations["sim_sim_split_noise"].mean(axis=0)
        return self.normalized(noise), self.normalized(noise - own)

    def _missing_offsets(self, *, paired_n1: bool) -> dict[Form, Array]:
        """Return what to add to the power of a sky of each form.

        A sky of ours lacks some power, and so does a bias that was measured on such skies. The
        sources' bias is taken off here too.
        """
        sims, model = self.reconstruction.sims, self.model

        def change(spectra: Spectra, slopes: Mapping[str, Array]) -> Array:
            return np.asarray(sum(binned(spectra[name], rows) for name, rows in slopes.items()))

        in_sky, in_biases, leak = np.zeros((3, 2, len(model.bins)))
        in_sky[0] = self._binned(sims.missing["pp"]) + change(sims.missing, model.corrections)
        in_biases[0] = self._binned(self.source_bias)
        if self.reconstruction.n0 == "monte_carlo" and sims.sims_form == "ours":
            in_biases[0] += change(sims.missing, n0_derivatives(model.estimator, model.windows))
        if paired_n1:
            in_biases[0] += binned(sims.missing["pp"], model.corrections["pp"])
        # A Monte Carlo N0 lacks what the mask brings down in real maps alone.
        is_lacking = sims.sims_form != "maps" and not self.reconstruction.follows_realization
        if is_lacking and (leaked := leaked_power(sims.instrument, sims.model)):
            excess = change(leaked, n0_derivatives(model.estimator, model.windows))
            # The N0 behind the mask, and the curl's, grow by the same fraction as the analytic one.
            leak = excess / self._binned(model.n0) * self._binned(self.n0)
        return {"ours": in_sky - in_biases, "harmonics": -in_biases, "maps": -in_biases - leak}

    def _offset(self, form: Form | None = None) -> Array:
        return self._offsets[form or self.reconstruction.sims.sims_form]

    def normalized(self, power: Array) -> Array:
        """Apply the analytic normalization to unbinned power."""
        return power[..., : self._end] * self._scale

    def _binned(self, spectra: Array) -> Array:
        return binned(spectra, self.model.windows)

    def of_data(self, data: Stack) -> Array:
        """Return the bandpowers of the data, with the N0 that the settings choose."""
        if self.reconstruction.n0 == "realization_dependent":
            n0 = self.normalized(realization_dependent_n0(self._simulations))
            values = self._less_biases(data, n0)[0]
        else:
            values = self._debiased(data)[0]
        return self._calibrated(values + self._offset(self.reconstruction.sims.data_form))

    def block(self, data: Stack) -> Bandpowers:
        """Return the data set's block."""
        corrected = self.reconstruction.linear_corrections
        return self.model.block(self.of_data(data)[0], corrected=corrected)

    def _calibrated(self, debiased: Array) -> Array:
        return np.asarray((debiased + self._unscaled_n1) / self.normalization - self._unscaled_n1)

    def by_own_spectra(self, skies: Stack, form: Form | None = None) -> Array:
        """Return bandpowers whose N0 needs no pairing, and so is found alike for every sky."""
        return self._calibrated(self._debiased(skies) + self._offset(form))

    def of_skies(self, skies: Stack, form: Form | None = None) -> Array:
        """Return the bandpowers of other skies of one ``form``: by default, the simulations'.

        Pairing each with every simulation would cost too much, so Eq. 17 stands in for a
        realization-dependent N0, with what `fitted_remainder` adds to it.
        """
        values = self._debiased(skies) + self._offset(form)
        if self.reconstruction.n0 == "realization_dependent" and "with_mean_field" in skies:
            values[:, 0] -= fitted_remainder(self.n0_tracers(skies), self.paired_simulations)
        return self._calibrated(values)

    def n0_tracers(self, skies: Stack) -> Array:
        """Return the terms of Eq. 17 for T, E and B, and the estimate's power with the mean field.

        The shape is (sky, bin, 4).
        """
        by_field = self._n0_changes(skies)[:, 0]
        crossed = self._binned(skies["with_mean_field"][:, : self._end] * self._scale[0])
        return np.concatenate([by_field, crossed[..., None]], axis=-1)

    @cached_property
    def paired_simulations(self) -> PairedSimulations:
        """What the simulations show of their own realization-dependent N0."""
        sim_sim, data_sim = (
            4 * self._binned(self.normalized(pairing))[:, 0]
            for pairing in (self._simulations["sim_sim"], self._simulations["data_sim"])
        )
        tracers = self.n0_tracers(self._simulations)
        return PairedSimulations(tracers, tracers[1:] + tracers[:-1], sim_sim, data_sim)

    def _less_biases(self, skies: Stack, n0: Array) -> Array:
        power = self.normalized(skies["power"])
        return self._binned(power - n0 - self.n1 - self._pair_mean_fields)

    def _debiased(self, skies: Stack) -> Array:
        values = self._less_biases(skies, self.n0)
        if self.reconstruction.follows_realization:
            values -= self._n0_changes(skies).sum(axis=-1)
        return np.asarray(values)

    def _n0_changes(self, skies: Stack) -> Array:
        """Return how each sky's T, E and B move its N0 in Eq. 17, as (sky, row, bin, field)."""
        return self._simulated_changes if skies is self._simulations else self._changes_of(skies)

    @cached_property
    def _simulated_changes(self) -> Array:
        return self._changes_of(self._simulations)

    def _changes_of(self, skies: Stack) -> Array:
        slopes = self.reconstruction.n0_slopes
        return semi_analytic_changes(slopes, skies["filtered"], self._mean_filtered)

    def _monte_carlo_normalization(self) -> tuple[Array, Array]:
        """Return the `normalization`, and the gain of `shrunk_mean` that it has.

        The simulations' ratio is noisy where lensing is barely detected. So it starts from the
        squared response to the input potential, which is precise but misses how the response varies
        over the sky, and moves towards the ratio as far as the ratio's error allows.
        """
        own, simulations, bins = self.reconstruction, self._simulations, len(self.model.bins)
        start, truth = np.ones(bins), self._binned(self.model.fiducial.lensed["pp"])
        if not own.monte_carlo_normalization:
            return start, np.zeros((bins, bins))
        mismatch = _EXPECTED_MISMATCH
        if filtering := own.sims.instrument.filtering:
            mismatch += filtering.response_doubt(next(iter(own.filter.ranges.values())))
        if "input" in simulations:
            truth = self._binned(simulations["input"].mean(axis=0))
            if own.sims.sims_form == "ours":
                truth += self._binned(own.sims.missing["pp"])
            crossed = self._binned(own.normalization[0, 0] * simulations["with_input"]) / truth
            inputs = self._binned(simulations["input"]) / truth
            response, _ = shrunk_mean(1 + crossed / own.filter.moment(1) - inputs, start, mismatch)
            start, mismatch = response**2, _EXPECTED_MISMATCH
        power = (self._debiased(simulations) + self._offset() + self._unscaled_n1)[:, 0]
        recovered = power / (truth + self._unscaled_n1[0])
        # The Monte Carlo N0 under the power scatters as much again.
        mean, gain = shrunk_mean(recovered, start, mismatch, inflation=2)
        if (far := (mean < 0.2) | (mean > 5)).any():
            raise InputError(
                f"the simulations recover {mean[far][0]:.2g} of their lensing power in the "
                f"bin from L = {self.model.bins.ell_min[far][0]}. They are not lensed as the "
                "fiducial model says, or too few to tell: check them, or widen the bins"
            )
        return mean, gain

    @property
    def noise_excess(self) -> Array:
        """The N0 of the normalized bandpowers, over the analytic N0 of an even, whole sky."""
        return self._binned(self.n0[0]) / self._binned(self.model.n0) / self.normalization

    @property
    def split_excess(self) -> Array:
        """The same for the `split_noise`. It is zero where the model has none."""
        found = self._binned(self.split_noise[0]).clip(0) / self.normalization
        expected = self._binned(self.model.split_noise.power)
        return np.asarray(np.divide(found, expected, out=0 * found, where=expected > 0))

    @property
    def map_noise(self) -> Array:
        """The Gaussian power of the reconstructed map, as (row, L). It is N0, unless cross-only."""
        return self.n0 + self.split_noise

    @property
    def monte_carlo_fraction(self) -> Array:
        """The covariance that N simulations add to the data, over the products of one sky's errors.

        Let s be the share of N0 in the power, and G the weight of the simulations' power in the
        normalization. In units of one sky's variance, N times the result is the sum of:

        - the normalization's error: G^2 or, if the input potential is known, G^2 s^2 + 2 s (1 - s);
        - 4 s^2 for pairing the data with simulations, if N0 is realization-dependent;
        - (G + 1)^2 s^2 for pairing simulations with each other, or (G - 1)^2 s^2 for another N0
          from simulations.

        That is at most 9/N (arXiv:1807.06210). For a cross-only estimator, the `split_noise` counts
        with N0, and its further variance x (`cmblenslike.theory.cross_only`) enters as N0^2 does
        for G = 1.
        """
        simulations, gain = self._simulations, self._gain
        power = self._binned(self.normalized(simulations["power"].mean(axis=0))[0])
        n0 = np.minimum(self._binned(self.n0[0]), power)
        signal, noise = power - n0, n0 + self._binned(self.split_noise[0])
        further = self._binned(np.sqrt(self.model.split_noise.variance.clip(0)))
        further = (further * self.split_excess * self.normalization) ** 2
        variance, one = (signal + noise) ** 2 + further, np.eye(len(gain))

        def noise_through(weights: Array) -> Array:
            return np.asarray((weights * noise**2 / variance) @ weights.T)

        total = (gain * (1 - further / variance)) @ gain.T
        if "input" in simulations and self.reconstruction.monte_carlo_normalization:
            total = noise_through(gain) + np.diag(2 * signal * noise / variance)
        total += np.diag(further / variance)
        if self.reconstruction.n0 == "realization_dependent":
            total += noise_through(2 * one) + noise_through(gain + one)
            total += np.diag(8 * further / variance)
        elif not self.reconstruction.has_analytic_n0:
            total += noise_through(gain - one)
        return np.asarray(total / len(simulations["power"]))


def _source_biases(reconstruction: LensingReconstruction) -> dict[str, Array]:
    model, components = reconstruction.model, reconstruction.sims.model.foregrounds.items()
    sources = {name: own for name, own in components if isinstance(own, Sources)}
    biases = {name: own.bias_of(model.estimator, model.bins.lmax) for name, own in sources.items()}
    # Of sources that the estimator is hardened against, only rounding errors are left.
    return {name: bias for name, bias in biases.items() if (bias > 1e-12 * model.n0).any()}
