"""From a finished store to a data set."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from cmblenslike.analytic import LensingModel
from cmblenslike.build import covariance
from cmblenslike.build.cmb_bandpowers import CMBBandpowers
from cmblenslike.build.context import BuildContext
from cmblenslike.build.lensing_bandpowers import LensingBandpowers
from cmblenslike.build.measurements import Measurements, Stack
from cmblenslike.build.modulation_spectrum import ModulationSpectrum
from cmblenslike.build.sample_size import require_enough_simulations
from cmblenslike.dataset import DataSet
from cmblenslike.dataset_file import provenance
from cmblenslike.marginalize import with_lensing_alone
from cmblenslike.precision import precision_matrix
from cmblenslike.theory.spectra import Array
from cmblenslike.theory.terms import split_term


@dataclass(frozen=True, eq=False)
class BuildResult:
    """A data set, and what went into it."""

    dataset: DataSet
    analytic: DataSet
    """The same with the analytic covariance, for comparison."""
    simulations: Mapping[str, Array]
    """Each block's values, with a row for each simulation."""
    held_out: list[list[DataSet]]
    """For each group in the settings, the data set that each of its skies gives."""
    reduction: "Reduction"


class Reduction:
    """Combines the records of a build. Making one already refuses bins that cannot work."""

    def __init__(self, context: BuildContext) -> None:
        require_enough_simulations(context.settings)
        self.settings, self.fiducial, self.plan = context.settings, context.fiducial, context.plan
        self.reconstruction, self.store = context.reconstruction, context.store
        self._sky = covariance.sky_coverage(context.instrument, context.reconstruction)
        lensed = context.fiducial.lensed
        self._cmb = CMBBandpowers(context.instrument, lensed) if self.settings.cmb else None
        self.lensing: LensingBandpowers | None = None
        self.modulation: ModulationSpectrum | None = None

    def run(self) -> BuildResult:
        """Read the store, which must hold every task of the plan."""
        settings, plan = self.settings, self.plan
        self.measurements = Measurements(
            self.store, self.reconstruction, plan.simulations, isotropic=settings.is_isotropic
        )
        self.data = self.measurements.of([plan.data])
        self.simulations = self.measurements.of(plan.simulations)
        self._prepare_sources()
        samples = self._values(self.simulations)
        dataset = analytic = self._analytic_dataset()
        if dataset.blocks:
            dataset = covariance.with_covariance(settings.covariance, analytic, samples)
            dataset = self._with_monte_carlo_errors(dataset)
            precision_matrix(dataset.covariance(), f"the {settings.covariance} covariance")
        held_out = [
            self._datasets_of(self.measurements.of(tasks), dataset) for tasks in plan.held_out
        ]
        dataset = with_lensing_alone(dataset, self.fiducial.lensed)
        if self.modulation:
            block = self.modulation.block(self.data, sampled=settings.covariance != "analytic")
            dataset = replace(dataset, tau_nl=block)
            samples["tau_nl"] = self.modulation.estimates(self.simulations)
        return BuildResult(dataset, analytic, samples, held_out, self)

    def _prepare_sources(self) -> None:
        settings, reconstruction = self.settings, self.reconstruction
        if wanted := settings.lensing:
            estimator = reconstruction.estimators["lensing"]
            self.lensing = LensingBandpowers(
                wanted,
                LensingModel.from_estimator(estimator, self.fiducial, wanted.bins.bins),
                reconstruction,
                self.simulations,
                [self.store.read(task)["n1"] for task in self.plan.n1_pairs],
                analytic_n0=settings.has_analytic_n0,
            )
        if settings.tau_nl:
            modulated = map(self.store.read, self.plan.modulated)
            self.modulation = ModulationSpectrum(
                settings.tau_nl, self.fiducial.zeta, reconstruction, self.simulations, modulated
            )

    def _values(self, skies: Stack) -> dict[str, Array]:
        """Return the Gaussian bandpowers of skies other than the data."""
        values = self._cmb.of_skies(skies, self.simulations) if self._cmb else {}
        return values | ({"pp": self.lensing.of_skies(skies)[:, 0]} if self.lensing else {})

    def _analytic_dataset(self) -> DataSet:
        settings, blocks = self.settings, {}
        if self._cmb:
            values = self._cmb.of_skies(self.data, self.simulations)
            blocks = self._cmb.blocks({name: rows[0] for name, rows in values.items()})
        if self.lensing and settings.lensing:
            corrected = settings.lensing.linear_corrections
            blocks["pp"] = self.lensing.model.block(
                self.lensing.of_data(self.data)[0], corrected=corrected
            )
        record = provenance("build", settings.model_dump(mode="json", exclude_none=True))
        dataset = DataSet(
            blocks=blocks,
            terms={},
            fiducial=self.fiducial,
            simulated=not settings.has_data,
            provenance=record,
        )
        realized = bool(settings.lensing and settings.lensing.follows_realization)
        terms = covariance.analytic_terms(
            dataset, self._cmb, self.lensing, self._sky, realization_dependent=realized
        )
        return replace(dataset, terms=terms)

    def _with_monte_carlo_errors(self, dataset: DataSet) -> DataSet:
        """Add the errors of the biases that were taken from finitely many simulations."""
        count, places = self.settings.simulations.count, dataset.slices
        total, term = dataset.covariance(hartlap=False), {}
        if self._cmb and self._cmb.noise_is_sampled:
            term = split_term(total / count, {n: rows for n, rows in places.items() if n != "pp"})
        if self.lensing:
            fraction = self.lensing.monte_carlo_fraction
            # Each simulation had a mean field of the others removed, so theirs holds that error.
            if self.settings.covariance == "analytic" and not self.settings.is_isotropic:
                fraction = fraction + 2 / count
            term["pp", "pp"] = np.diag(fraction * np.diag(total)[places["pp"]])
        return replace(dataset, terms={**dataset.terms, "monte_carlo": term}) if term else dataset

    def _datasets_of(self, skies: Stack, dataset: DataSet) -> list[DataSet]:
        values, count = self._values(skies), len(skies["pseudo/tt"])
        sampled = self.settings.covariance != "analytic"
        spectra = (
            self.modulation.blocks(skies, sampled=sampled) if self.modulation else [None] * count
        )
        rows = np.hstack([np.zeros((count, 0)), *(values[name] for name in dataset.blocks)])
        return [
            replace(dataset.with_values(row), tau_nl=spectrum, simulated=True)
            for row, spectrum in zip(rows, spectra, strict=True)
        ]
