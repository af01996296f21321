"""From a finished store to a data set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.base.precision import precision_matrix
from cmblenslike.build.reduce.analytic import AnalyticModel
from cmblenslike.build.reduce.covariance import AmplitudeCheck, held_out_check, with_covariance
from cmblenslike.build.reduce.dipole import dipoles
from cmblenslike.build.reduce.foregrounds import with_foregrounds
from cmblenslike.build.reduce.measurements import SkyRecords, Stack
from cmblenslike.build.reduce.reconstructed import Reconstructed
from cmblenslike.build.sims import Form
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import TauNLSpectrum
from cmblenslike.dataset.blind import BlindDataSet
from cmblenslike.dataset.file import provenance
from cmblenslike.dataset.null_tests import NullTests
from cmblenslike.dataset.series import Series
from cmblenslike.experiment.marginalize import with_lensing_alone
from cmblenslike.maps.foregrounds import parameter_of
from cmblenslike.theory.spectra import Array
from cmblenslike.theory.terms import split_term

Tester = Callable[[int | None], list[NullTests | None]]
"""Gives the null tests of each sky in a held-out group or, for None, of the data."""


@dataclass(frozen=True, eq=False)
class BuildResult:
    """What `cmblenslike.build.run.build` returns: a data set, and what went into it."""

    stored: DataSet | BlindDataSet
    """What belongs in the file: `dataset`, sealed if the build is blind."""
    expected: DataSet
    """Its CMB and lensing blocks with the fiducial model's bandpowers in place of the data's."""
    analytic: DataSet
    """Those blocks with only the analytic covariance. Blind, they have the model's bandpowers."""
    simulations: Mapping[str, Array]
    """Each simulation's values of each block (``tt``, ..., ``pp``, ``tau_nl``).

    The shape is (simulation, bin), or (simulation, L) for ``tau_nl``. The units are the block's.
    """
    held_out: list[list[DataSet]]
    """For each group of ``held_out`` in the settings, the data set that each of its skies gives."""
    reduction: "Reduction"
    """The steps in between, such as N0, N1 and the normalization in ``reduction.lensing``."""
    amplitude_check: AmplitudeCheck | None
    """How the covariance of the CMB and lensing blocks, if any, fits simulations held out."""

    @property
    def dataset(self) -> DataSet:
        """The data's bandpowers and tau_NL block, with the covariance that the settings choose."""
        if isinstance(self.stored, BlindDataSet):
            raise InputError("this build is blind: save its `stored`, and unblind that later")
        return self.stored


class Reduction:
    """The steps from a build's records to its data set."""

    def __init__(
        self, model: AnalyticModel, main: SkyRecords, named: Mapping[str, Reconstructed]
    ) -> None:
        self._model, self._cmb, self.fiducial = model, model.cmb, model.analysis.fiducial
        self.analysis = analysis = model.analysis
        """The pipeline that was run."""
        self.main = main
        """The records of the CMB spectra, and their ``instrument``."""
        self.named = named
        """What each reconstruction gives, by its name."""
        self.lensing = self.named[analysis.lensing].lensing if analysis.lensing else None
        """The steps of the lensing block, such as its ``n0``, ``n1`` and ``normalization``."""
        self.modulation = self.named[analysis.tau_nl].modulation if analysis.tau_nl else None
        """The steps of the tau_NL block."""

    def result(self, null_tests: Tester, series: Series | None) -> BuildResult:
        """Combine the spectra of every task."""
        analysis, kind = self.analysis, self.analysis.covariance
        samples = self._values(lambda records: records.simulations, analysis.sims.sims_form)
        dataset = analytic = self._analytic_dataset()
        check = None
        if dataset.blocks:
            rows = np.hstack([samples[name] for name in dataset.blocks])
            if kind != "simulations":
                precision_matrix(analytic.covariance(), "the analytic covariance")
            dataset = with_covariance(kind, analytic, rows)
            check = held_out_check(kind, analytic, rows)
            check.require_passed(kind)
            dataset = self._with_monte_carlo_errors(dataset)
        groups = range(len(analysis.held_out))
        held_out = [self._datasets_of(group, dataset, null_tests(group)) for group in groups]
        expected = self._without_data(dataset)
        unknown = list(map(parameter_of, analysis.sims.model.foregrounds))
        dataset = with_lensing_alone(dataset, self.fiducial.lensed, foregrounds=unknown)
        if self.modulation and analysis.tau_nl:
            records = self.named[analysis.tau_nl]
            dataset = replace(dataset, tau_nl=self.modulation.block(records.data, kind))
            samples["tau_nl"] = self.modulation.estimates(records.simulations)
        tests = null_tests(None)[0]
        dataset = replace(dataset, dipoles=dipoles(self.named), null_tests=tests, series=series)
        stored = BlindDataSet.of(dataset) if analysis.blind else dataset
        analytic = self._without_data(analytic) if analysis.blind else analytic
        return BuildResult(stored, expected, analytic, samples, held_out, self, check)

    def _without_data(self, dataset: DataSet) -> DataSet:
        values = dataset.predict(self.fiducial.lensed) if dataset.blocks else np.zeros(0)
        return replace(dataset.with_values(values), simulated=True, provenance={})

    def _values(self, skies: Callable[[SkyRecords], Stack], form: Form) -> dict[str, Array]:
        """Return the Gaussian bandpowers of some ``skies`` other than the data."""
        values, main, analysis = {}, self.main, self.analysis
        if self._cmb:
            values = self._cmb.of_skies(skies(main), main.simulations, form)
        if self.lensing and analysis.lensing:
            values["pp"] = self.lensing.of_skies(skies(self.named[analysis.lensing]), form)[:, 0]
        return values

    def _analytic_dataset(self) -> DataSet:
        analysis, main, blocks = self.analysis, self.main, {}
        if self._cmb:
            values = self._cmb.of_skies(main.data, main.simulations, analysis.sims.data_form)
            blocks = self._cmb.blocks({n: rows[0] for n, rows in values.items()}, main.simulations)
        if self.lensing and analysis.lensing:
            blocks["pp"] = self.lensing.block(self.named[analysis.lensing].data)
        keys = {name: own.key() for name, own in analysis.reconstructions.items()}
        settings = analysis.provenance or {"sims": analysis.sims.identity, "reconstructions": keys}
        stages = {name: own.stages for name, own in analysis.reconstructions.items()}
        dataset = DataSet(
            blocks=blocks,
            terms=self._model.terms(self.lensing),
            fiducial=self.fiducial,
            simulated=analysis.sims.simulated,
            provenance=provenance("build", dict(settings), stages=stages),
        )
        return with_foregrounds(dataset, analysis.sims.model, self.lensing, self._model.sky)

    def _with_monte_carlo_errors(self, dataset: DataSet) -> DataSet:
        """Add the errors of the biases that were taken from finitely many simulations."""
        count, places = self.analysis.count, dataset.slices
        total, term = dataset.covariance(hartlap=False), {}
        if self._cmb and self._cmb.bias_is_sampled:
            term = split_term(total / count, {n: rows for n, rows in places.items() if n != "pp"})
        if self.lensing:
            errors = np.sqrt(np.diag(total)[places["pp"]])
            term["pp", "pp"] = self.lensing.monte_carlo_fraction * np.outer(errors, errors)
        return replace(dataset, terms={**dataset.terms, "monte_carlo": term}) if term else dataset

    def _datasets_of(
        self, group: int, dataset: DataSet, tests: list[NullTests | None]
    ) -> list[DataSet]:
        """Return the data set of each held-out sky of one group."""
        analysis = self.analysis
        values = self._values(lambda records: records.held_out[group], self.main.form(group))
        spectra: Sequence[TauNLSpectrum | None] = [None] * len(tests)
        if self.modulation and analysis.tau_nl:
            skies = self.named[analysis.tau_nl].held_out[group]
            spectra = self.modulation.blocks(skies, analysis.covariance)
        rows = np.hstack([np.zeros((len(tests), 0)), *(values[name] for name in dataset.blocks)])
        return [
            replace(dataset.with_values(row), tau_nl=spectrum, null_tests=own, simulated=True)
            for row, spectrum, own in zip(rows, spectra, tests, strict=True)
        ]
