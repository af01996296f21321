"""From a finished store to a data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.base.precision import precision_matrix
from cmblenslike.build.context import BuildContext
from cmblenslike.build.null_tests import null_tests, series
from cmblenslike.build.reduce import covariance
from cmblenslike.build.reduce.amplitude_check import AmplitudeCheck
from cmblenslike.build.reduce.cmb import CMBBandpowers
from cmblenslike.build.reduce.dipole import modulation_dipole
from cmblenslike.build.reduce.foregrounds import with_foregrounds
from cmblenslike.build.reduce.lensing import LensingBandpowers
from cmblenslike.build.reduce.measurements import Measurements, Stack
from cmblenslike.build.reduce.modulation import ModulationSpectrum
from cmblenslike.build.reduce.part import PartReduction
from cmblenslike.build.reduce.sample_size import require_enough_simulations
from cmblenslike.build.skies.band_limit import input_lmax, missing_power
from cmblenslike.build.skies.files import SplitFiles, are_maps, data_files, simulation_files
from cmblenslike.build.skies.foregrounds import Foregrounds, parameter_of, sky_spectra
from cmblenslike.build.store.records import to_arrays
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.blind import BlindDataSet
from cmblenslike.dataset.file import provenance
from cmblenslike.experiment.marginalize import with_lensing_alone
from cmblenslike.experiment.settings import require_gaussian_bins
from cmblenslike.maps.fits import SkyFile
from cmblenslike.theory.spectra import Array, Spectra
from cmblenslike.theory.terms import split_term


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
    """Combines the records of a build. Making one already refuses bins that cannot work."""

    def __init__(self, *contexts: BuildContext) -> None:
        """``contexts`` are those of all the build's parts."""
        settings, fiducial = self.settings, self.fiducial = contexts[0].build, contexts[0].fiducial
        require_enough_simulations(settings)
        self.missing = missing_power(fiducial, input_lmax(settings, fiducial), settings.sky_lmax)
        """The power that the skies that we simulate lack."""
        self.parts = [PartReduction(context, self.missing) for context in contexts]
        self.main = self.parts[0]
        """The part whose records give the CMB spectra."""
        found = {name: part for part in self.parts for name in part.settings.names.values()}
        self.named = {name: found[name] for name in settings.named}
        """The part that holds each reconstruction, by that reconstruction's name."""
        self._of_lensing = self.named[settings.lensing.label] if settings.lensing else self.main
        self._of_modulation = self.named[settings.tau_nl.label] if settings.tau_nl else self.main
        self._sky = covariance.sky_coverage(self.main.instrument, self._of_lensing.reconstruction)
        require_gaussian_bins(settings.cmb, None, self._sky)
        self._cmb: CMBBandpowers | None = None
        self._whole = self.main.settings.with_sky_lmax(contexts[0].reach)
        if settings.cmb:
            sky = sky_spectra(self._whole, fiducial)
            self._data_lack, self._simulations_lack = (
                self._lacking(sky, files, contexts[0].headers)
                for files in (data_files(settings), simulation_files(settings, 0))
            )
            # Past the windows, real maps still have the CMB's power, which limits B's purity.
            signal = {n: np.append(cl, fiducial.lensed[n][len(cl) :]) for n, cl in sky.items()}
            instrument = self.main.instrument.with_settings(self._whole)
            self._cmb = CMBBandpowers(instrument, signal, self._simulations_lack)

    def _lacking(
        self, sky: Spectra, files: Sequence[SplitFiles], headers: Mapping[Path, SkyFile]
    ) -> Spectra:
        """Return what the sky in ``files``, or with none a sky of ours, lacks of these spectra."""
        end = self.settings.sky_lmax + 1
        if not files:
            return {name: np.append(self.missing[name], cl[end:]) for name, cl in sky.items()}
        is_cut = (not are_maps(files, headers)) * (np.arange(len(sky["tt"])) >= end)
        return {name: cl * is_cut for name, cl in sky.items()}

    @property
    def lensing(self) -> LensingBandpowers | None:
        """The steps of the lensing block, once `run` has been called."""
        return self._of_lensing.lensing if self.settings.lensing else None

    @property
    def modulation(self) -> ModulationSpectrum | None:
        """The steps of the tau_NL block, once `run` has been called."""
        return self._of_modulation.modulation if self.settings.tau_nl else None

    def prepare(self) -> None:
        """Do now the analytic work, which needs no sky. Otherwise `run` does it."""
        _ = self._covariance
        for part in self.parts:
            if theory := part.lensing_theory:
                _ = theory.scale, theory.n1, theory.n0_slopes, theory.model.corrections

    @cached_property
    def _covariance(self) -> covariance.AnalyticCovariance:
        part = self._of_lensing
        theory = part.lensing_theory if self.settings.lensing else None
        model = theory.model if theory else None
        return covariance.AnalyticCovariance(
            self.fiducial, self._cmb, model, part.instrument, self._sky
        )

    def run(self, measurements: Sequence[Measurements]) -> BuildResult:
        """Combine the spectra of every task, given the ``measurements`` of each part."""
        settings = self.settings
        for part, own in zip(self.parts, measurements, strict=True):
            part.take(own)
        self.simulations = to_arrays(self.main.simulations)
        """The spectra of `main`'s by the names in a record's file, with a row for each."""
        samples = self._values(self.main.simulations, self._of_lensing.simulations)
        dataset = analytic = self._analytic_dataset()
        check = None
        if dataset.blocks:
            rows = np.hstack([samples[name] for name in dataset.blocks])
            if settings.covariance != "simulations":
                precision_matrix(analytic.covariance(), "the analytic covariance")
            dataset = covariance.with_covariance(settings.covariance, analytic, rows)
            check = covariance.held_out_check(settings.covariance, analytic, rows)
            check.require_passed(settings.covariance)
            dataset = self._with_monte_carlo_errors(dataset)
        held_out = [self._datasets_of(group, dataset) for group in range(len(settings.held_out))]
        expected = self._without_data(dataset)
        unknown = [parameter_of(name) for name in settings.foregrounds or {}]
        dataset = with_lensing_alone(dataset, self.fiducial.lensed, foregrounds=unknown)
        if self.modulation:
            block = self.modulation.block(self._of_modulation.data, settings.covariance)
            dataset = replace(dataset, tau_nl=block)
            samples["tau_nl"] = self.modulation.estimates(self._of_modulation.simulations)
        dipoles = {
            part.settings.names["tau_nl"]: modulation_dipole(part)
            for part in self.parts
            if part.modulation
        }
        dataset = replace(dataset, dipoles=dipoles)
        (tests,) = null_tests(settings, self.main, self.named)
        dataset = replace(dataset, null_tests=tests, series=series(settings, self.named))
        stored = BlindDataSet.of(dataset) if settings.blind else dataset
        analytic = self._without_data(analytic) if settings.blind else analytic
        return BuildResult(stored, expected, analytic, samples, held_out, self, check)

    def _without_data(self, dataset: DataSet) -> DataSet:
        values = dataset.predict(self.fiducial.lensed) if dataset.blocks else np.zeros(0)
        return replace(dataset.with_values(values), simulated=True, provenance={})

    def _values(self, cmb: Stack, lensing: Stack) -> dict[str, Array]:
        """Return the Gaussian bandpowers of skies other than the data, from each block's part."""
        values = {}
        if self._cmb:
            values = self._cmb.of_skies(cmb, self.main.simulations, self._simulations_lack)
        return values | ({"pp": self.lensing.of_skies(lensing)[:, 0]} if self.lensing else {})

    def _analytic_dataset(self) -> DataSet:
        settings, blocks = self.settings, {}
        if self._cmb:
            main = self.main
            values = self._cmb.of_skies(main.data, main.simulations, self._data_lack)
            blocks = self._cmb.blocks(
                {name: rows[0] for name, rows in values.items()}, main.simulations
            )
        if self.lensing and settings.lensing:
            corrected = settings.lensing.linear_corrections
            gradient = self.lensing.of_data(self._of_lensing.data)[0]
            blocks["pp"] = self.lensing.model.block(gradient, corrected=corrected)
        record = provenance("build", settings.model_dump(mode="json", exclude_none=True))
        dataset = DataSet(
            blocks=blocks,
            terms=self._covariance.terms(self.lensing),
            fiducial=self.fiducial,
            simulated=not settings.has_data,
            provenance=record,
        )
        foregrounds = Foregrounds.from_settings(self._whole, self.fiducial)
        return with_foregrounds(dataset, foregrounds, self.lensing, self._sky)

    def _with_monte_carlo_errors(self, dataset: DataSet) -> DataSet:
        """Add the errors of the biases that were taken from finitely many simulations."""
        count, places = self.settings.simulations.count, dataset.slices
        total, term = dataset.covariance(hartlap=False), {}
        if self._cmb and self._cmb.bias_is_sampled:
            term = split_term(total / count, {n: rows for n, rows in places.items() if n != "pp"})
        if self.lensing:
            errors = np.sqrt(np.diag(total)[places["pp"]])
            term["pp", "pp"] = self.lensing.monte_carlo_fraction * np.outer(errors, errors)
        return replace(dataset, terms={**dataset.terms, "monte_carlo": term}) if term else dataset

    def _datasets_of(self, group: int, dataset: DataSet) -> list[DataSet]:
        """Return the data set of each held-out sky of one group."""
        parts = self.main, self._of_lensing, self._of_modulation
        cmb, lensing, modulated = (part.measurements.held_out[group] for part in parts)
        values, count = self._values(cmb, lensing), self.settings.held_out[group].count
        kind = self.settings.covariance
        spectra = self.modulation.blocks(modulated, kind) if self.modulation else [None] * count
        rows = np.hstack([np.zeros((count, 0)), *(values[name] for name in dataset.blocks)])
        tests = null_tests(self.settings, self.main, self.named, group)
        return [
            replace(dataset.with_values(row), tau_nl=spectrum, null_tests=own, simulated=True)
            for row, spectrum, own in zip(rows, spectra, tests, strict=True)
        ]
