"""From a finished store to a data set."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cmblenslike.base.precision import precision_matrix
from cmblenslike.build.context import BuildContext
from cmblenslike.build.reduce import covariance
from cmblenslike.build.reduce.amplitude_check import AmplitudeCheck
from cmblenslike.build.reduce.cmb import CMBBandpowers
from cmblenslike.build.reduce.lensing import LensingBandpowers, LensingTheory
from cmblenslike.build.reduce.measurements import Measurements, Stack
from cmblenslike.build.reduce.modulation import ModulationSpectrum
from cmblenslike.build.reduce.sample_size import require_enough_simulations
from cmblenslike.build.skies.band_limit import input_lmax, missing_power
from cmblenslike.build.store.records import to_arrays
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.file import provenance
from cmblenslike.experiment.analytic import LensingModel
from cmblenslike.experiment.marginalize import with_lensing_alone
from cmblenslike.experiment.settings import require_gaussian_bins
from cmblenslike.theory.spectra import Array
from cmblenslike.theory.terms import split_term


@dataclass(frozen=True, eq=False)
class BuildResult:
    """What `cmblenslike.build.run.build` returns: a data set, and what went into it."""

    dataset: DataSet
    """The data's bandpowers and tau_NL block, with the covariance that the settings choose."""
    analytic: DataSet
    """Its CMB and lensing blocks with only the analytic covariance, for comparison."""
    simulations: Mapping[str, Array]
    """Each simulation's values of each block (``tt``, ..., ``pp``, ``tau_nl``).

    The shape is (simulation, bin), or (simulation, L) for ``tau_nl``. The units are the block's.
    """
    held_out: list[list[DataSet]]
    """For each group of ``held_out`` in the settings, the data set that each of its skies gives."""
    reduction: "Reduction"
    """The steps in between, such as N0, N1 and the normalization in ``reduction.lensing``."""
    amplitude_check: AmplitudeCheck | None
    """How the covariance of the CMB and lensing blocks, if there are any, fits the simulations."""


class Reduction:
    """Combines the records of a build. Making one already refuses bins that cannot work."""

    def __init__(self, context: BuildContext) -> None:
        require_enough_simulations(context.settings)
        self.settings, self.fiducial, self.plan = context.settings, context.fiducial, context.plan
        self.reconstruction, self.store = context.reconstruction, context.store
        self.instrument = context.instrument
        self._sky = covariance.sky_coverage(context.instrument, context.reconstruction)
        require_gaussian_bins(self.settings.cmb, self.settings.lensing, self._sky)
        last_input = input_lmax(self.settings, self.fiducial)
        self.missing = missing_power(self.fiducial, last_input, self.settings.sky_lmax)
        """The power that the skies that we simulate lack."""
        self._cmb: CMBBandpowers | None = None
        if self.settings.cmb:
            self._cmb = CMBBandpowers(context.instrument, self.fiducial.lensed, self.missing)
        self.lensing: LensingBandpowers | None = None
        self.modulation: ModulationSpectrum | None = None

    def prepare(self) -> None:
        """Do now the analytic work, which needs no sky. Otherwise `run` does it."""
        _ = self._covariance
        if theory := self.lensing_theory:
            _ = theory.scale, theory.n1, theory.n0_slopes, theory.model.corrections

    @cached_property
    def lensing_theory(self) -> LensingTheory | None:
        """The lensing estimator's analytic biases and windows, if there is one."""
        wanted = self.settings.lensing
        if wanted is None:
            return None
        model = LensingModel.from_estimator(
            self.reconstruction.estimators["lensing"],
            self.fiducial,
            wanted.bins.bins,
            realization_dependent=wanted.follows_realization,
        )
        return LensingTheory(model, self.reconstruction)

    @cached_property
    def _covariance(self) -> covariance.AnalyticCovariance:
        model = self.lensing_theory.model if self.lensing_theory else None
        parts = self.fiducial, self._cmb, model, self.instrument, self._sky
        return covariance.AnalyticCovariance(*parts)

    def run(self, measurements: Measurements) -> BuildResult:
        """Combine the spectra of every task of the plan."""
        settings, self.measurements = self.settings, measurements
        self.data = measurements.of([self.plan.data])
        self._simulations = measurements.simulations
        self.simulations = to_arrays(self._simulations)
        """Their spectra by the names in a record's file, with a row for each."""
        self._prepare_sources()
        samples = self._values(self._simulations)
        dataset = analytic = self._analytic_dataset()
        check = None
        if dataset.blocks:
            rows = np.hstack([samples[name] for name in dataset.blocks])
            if settings.covariance != "simulations":
                precision_matrix(analytic.covariance(), "the analytic covariance")
            dataset = covariance.with_covariance(settings.covariance, analytic, rows)
            check = AmplitudeCheck.of(dataset, rows)
            check.require_passed(settings.covariance)
            dataset = self._with_monte_carlo_errors(dataset)
        held_out = [self._datasets_of(skies, dataset) for skies in measurements.held_out]
        dataset = with_lensing_alone(dataset, self.fiducial.lensed)
        if self.modulation:
            block = self.modulation.block(self.data, settings.covariance)
            dataset = replace(dataset, tau_nl=block)
            samples["tau_nl"] = self.modulation.estimates(self._simulations)
        return BuildResult(dataset, analytic, samples, held_out, self, check)

    def _prepare_sources(self) -> None:
        settings, reconstruction = self.settings, self.reconstruction
        if theory := self.lensing_theory:
            pairs = [self.store.read(task)["n1"] for task in self.plan.n1_pairs]
            self.lensing = LensingBandpowers(
                settings, theory, self._simulations, pairs, self.missing
            )
        if settings.tau_nl:
            modulated = map(self.store.read, self.plan.modulated)
            self.modulation = ModulationSpectrum(
                settings.tau_nl, self.fiducial.zeta, reconstruction, self._simulations, modulated
            )

    def _values(self, skies: Stack) -> dict[str, Array]:
        """Return the Gaussian bandpowers of skies other than the data."""
        ours = not self.settings.has_simulation_files
        values = self._cmb.of_skies(skies, self._simulations, ours=ours) if self._cmb else {}
        return values | ({"pp": self.lensing.of_skies(skies)[:, 0]} if self.lensing else {})

    def _analytic_dataset(self) -> DataSet:
        settings, blocks = self.settings, {}
        if self._cmb:
            values = self._cmb.of_skies(self.data, self._simulations, ours=not settings.has_data)
            blocks = self._cmb.blocks({name: rows[0] for name, rows in values.items()})
        if self.lensing and settings.lensing:
            corrected = settings.lensing.linear_corrections
            gradient = self.lensing.of_data(self.data)[0]
            blocks["pp"] = self.lensing.model.block(gradient, corrected=corrected)
        record = provenance("build", settings.model_dump(mode="json", exclude_none=True))
        return DataSet(
            blocks=blocks,
            terms=self._covariance.terms(self.lensing),
            fiducial=self.fiducial,
            simulated=not settings.has_data,
            provenance=record,
        )

    def _with_monte_carlo_errors(self, dataset: DataSet) -> DataSet:
        """Add the errors of the biases that were taken from finitely many simulations."""
        count, places = self.settings.simulations.count, dataset.slices
        total, term = dataset.covariance(hartlap=False), {}
        if self._cmb and self._cmb.noise_is_sampled:
            term = split_term(total / count, {n: rows for n, rows in places.items() if n != "pp"})
        if self.lensing:
            errors = np.sqrt(np.diag(total)[places["pp"]])
            term["pp", "pp"] = self.lensing.monte_carlo_fraction * np.outer(errors, errors)
        return replace(dataset, terms={**dataset.terms, "monte_carlo": term}) if term else dataset

    def _datasets_of(self, skies: Stack, dataset: DataSet) -> list[DataSet]:
        values, count = self._values(skies), len(skies["pseudo"]["tt"])
        kind = self.settings.covariance
        spectra = self.modulation.blocks(skies, kind) if self.modulation else [None] * count
        rows = np.hstack([np.zeros((count, 0)), *(values[name] for name in dataset.blocks)])
        return [
            replace(dataset.with_values(row), tau_nl=spectrum, simulated=True)
            for row, spectrum in zip(rows, spectra, strict=True)
        ]
