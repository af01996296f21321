"""The records of one part of a build, and what they give for each of its reconstructions."""

from functools import cached_property

import numpy as np

from cmblenslike.build.context import BuildContext
from cmblenslike.build.reduce.lensing import LensingBandpowers
from cmblenslike.build.reduce.lensing_theory import LensingTheory
from cmblenslike.build.reduce.measurements import Measurements
from cmblenslike.build.reduce.modulation import ModulationSpectrum
from cmblenslike.build.skies.band_limit import leaked_power
from cmblenslike.build.skies.files import are_maps, data_files, simulation_files
from cmblenslike.experiment.analytic import LensingModel
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.spectra import Array, Spectra


class PartReduction:
    """One set of maps, with at most one reconstruction of each source.

    Its records and its `reconstruction` know these by their settings' ``key``. A difference of maps
    responds to no source, so it has neither `lensing` nor `modulation`.
    """

    def __init__(self, context: BuildContext, missing: Spectra) -> None:
        """``missing`` is the power that the skies that we simulate lack."""
        self.settings, self.plan, self.store = context.settings, context.plan, context.store
        self.instrument, self.reconstruction = context.instrument, context.reconstruction
        self.context, self._fiducial, self._missing = context, context.fiducial, missing
        if wanted := self.settings.lensing:
            where = f"{self.settings.names[wanted.key]}.bins"
            wanted.bins.require_enough_modes(where, self.reconstruction.sky_fraction)
        self.lensing: LensingBandpowers | None = None
        self.modulation: ModulationSpectrum | None = None

    @cached_property
    def lensing_theory(self) -> LensingTheory | None:
        """The lensing estimator's analytic biases and windows, if there is one."""
        wanted = self.settings.lensing
        if wanted is None or self.settings.is_difference:
            return None
        model = LensingModel.from_estimator(
            self.reconstruction.estimators[wanted.key],
            self._fiducial,
            wanted.bins.bins,
            realization_dependent=wanted.follows_realization,
        )
        return LensingTheory(model, self.reconstruction)

    @property
    def modulation_noise(self) -> Array:
        """The normalized power of the modulation's first estimator on unmodulated skies."""
        reconstruction, skies = self.reconstruction, self.simulations
        if "first_power" in skies:
            power = skies["first_power"]
        elif reconstruction.spectra["tau_nl"].second == "tau_nl":
            power = skies["power"]["tau_nl"][:, 0]
        else:  # Only its spectrum with the second was kept, but then the sky is whole and even.
            return n0_bias(reconstruction.estimators["tau_nl"], reconstruction.lmax["tau_nl"])
        scale = reconstruction.normalization("tau_nl")[0] ** 2 / reconstruction.pattern_moment(2)
        return np.asarray(scale * power.mean(axis=0))

    def _leaked_power(self) -> Spectra:
        """Return what the mask brings down in the data alone, if a Monte Carlo N0 then lacks it."""
        settings, reach, headers = self.settings, self.context.reach, self.context.headers
        assert settings.lensing is not None
        if settings.lensing.follows_realization or reach == settings.sky_lmax:
            return {}
        files = data_files(settings), simulation_files(settings, 0)
        only_in_data = are_maps(files[0], headers) and not are_maps(files[1], headers)
        return leaked_power(self.instrument, self._fiducial, reach) if only_in_data else {}

    def take(self, measurements: Measurements) -> None:
        """Work out the biases and normalizations from the part's finished records."""
        settings, simulations = self.settings, measurements.simulations
        self.measurements, self.simulations = measurements, simulations
        self.data = measurements.of([self.plan.data])
        if theory := self.lensing_theory:
            pairs = [self.store.read(task)["n1"] for task in self.plan.n1_pairs]
            lacking = self._missing, self._leaked_power()
            self.lensing = LensingBandpowers(settings, theory, simulations, pairs, *lacking)
        if settings.tau_nl and not settings.is_difference:
            modulated = map(self.store.read, self.plan.modulated)
            self.modulation = ModulationSpectrum(
                settings.tau_nl, self._fiducial.zeta, self.reconstruction, simulations, modulated
            )
