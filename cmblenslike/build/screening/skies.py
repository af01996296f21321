"""What the user's skies must pass: the data first, then the simulations as they come."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.context import BuildContext
from cmblenslike.build.screening.comparison import used_multipoles
from cmblenslike.build.screening.mismatch import (
    REAL_SKY,
    SIMULATED_SKY,
    Allowance,
    find_mismatch,
    find_missing_modes,
)
from cmblenslike.build.screening.noise_pattern import NoisePattern
from cmblenslike.build.screening.power_check import IF_NOISE
from cmblenslike.build.screening.repeats import require_distinct_skies
from cmblenslike.build.screening.shared_noise import find_shared_noise
from cmblenslike.build.screening.stated_spectra import Across, StatedSpectra, across_all
from cmblenslike.build.screening.tolerance import (
    PATTERN_ERRORS,
    is_matched,
    noise_is_free,
    noise_is_harmless,
    pattern_error,
)
from cmblenslike.build.skies import files as sky_files
from cmblenslike.build.skies.foregrounds import sky_spectra
from cmblenslike.build.skies.simulated import Sky
from cmblenslike.build.store.records import Record, Task
from cmblenslike.theory.spectra import Matrices, to_matrices

# D_l at l = 3000 in uK^2: of the sources in a cleaned map, and more than any map has.
_USUAL_SOURCES, _ANY_SOURCES = 100.0, 1e5
_MATCHED_POWER = 0.05
# How well the noise power must be known: to be subtracted, to be simulated, or to set weights.
_SUBTRACTED_NOISE, _SIMULATED_NOISE, _WEIGHTING_NOISE, _ANY_NOISE = 0.01, 0.03, 0.07, 1.0
_NOISE_MATTERS = (
    "The results or their errors rest on the stated `noise`, so no option accepts another. "
    "Mend it, or give your own simulations with a `covariance` that uses them"
)


class Screening:
    """Stops a build whose maps are not as the settings describe them, or hold one sky twice."""

    def __init__(self, context: BuildContext, data: Sky) -> None:
        """Judge the ``data``."""
        self._context, self._settings = context, context.settings
        self._stated = StatedSpectra(context.instrument, context.fiducial)
        self._data = self._spectra(data.record)
        self._files = [splits[0].paths[0] for splits in sky_files.all_skies(self._settings)]
        self._sums: dict[Across, Matrices] = {}
        self._temperatures = [self._data[self._across][:, 0, 0]]
        temperature, power = data.observation.harmonics[0][0], self._data[0, 0][:, 0, 0]
        subject = f"the data ({self._files[0]}) do not fit the settings"
        self._refuse(subject, find_missing_modes(self._stated, temperature, power))
        self._judge("the data", sky_files.data_files(self._settings), self._data, self._real_sky, 1)
        if len(self._settings.splits) > 1:
            error = self._stated_noise_error
            self._refuse(
                subject, find_shared_noise(self._stated, data.observation.harmonics, error)
            )

    def add_simulations(self, tasks: Sequence[Task]) -> None:
        """Take in the records of the next simulations from files, and judge all so far."""
        if not tasks:
            return
        for task in tasks:
            spectra = self._spectra(self._context.store.read(task))
            self._sums = {
                across: self._sums.get(across, 0) + part for across, part in spectra.items()
            }
            self._temperatures.append(spectra[self._across][:, 0, 0].copy())
        count = len(self._temperatures) - 1
        first = min(used.start for used in used_multipoles(self._settings, 2).values() if used)
        usable = np.array(self._temperatures)[:, first:][:, self._stated.is_unmixed[first:]]
        require_distinct_skies(self._files[: count + 1], usable, self._stated.sky_fraction)
        mean = {across: total / count for across, total in self._sums.items()}
        files = sky_files.simulation_files(self._settings, 0)
        self._judge(f"the first {count} simulations", files, mean, SIMULATED_SKY, count)
        if is_matched(self._settings):
            return
        # Whatever the settings state, the simulations' noise is what the results rest on.
        error = _SUBTRACTED_NOISE if self._subtracts_noise else _SIMULATED_NOISE
        use = "is taken for their noise" if self._subtracts_noise else "sets their errors"
        for split, (paths, _) in enumerate(sky_files.data_files(self._settings)):
            fault = find_mismatch(
                self._stated,
                self._data,
                (split, split),
                replace(self._real_sky, noise=error),
                skies=count / (count + 1),
                expected=mean[split, split],
            )
            subject = f"the data ({paths[0]}) differ from the simulations"
            self._refuse(f"{subject}, whose excess over the signal {use}", fault)

    @property
    def _across(self) -> Across:
        return across_all(len(self._settings.splits))

    @property
    def _subtracts_noise(self) -> bool:
        return len(self._settings.splits) == 1 and bool(self._settings.cmb)

    @property
    def _stated_noise_error(self) -> float:
        if noise_is_free(self._settings):
            return _ANY_NOISE
        if self._settings.has_simulation_files:
            return _WEIGHTING_NOISE
        return _SUBTRACTED_NOISE if self._subtracts_noise else _SIMULATED_NOISE

    @cached_property
    def _real_sky(self) -> Allowance:
        """Widen a real sky's allowance by what the settings provide for."""
        settings, allowance = self._settings, REAL_SKY
        if "tt" not in settings.cmb:
            allowance = replace(allowance, point_sources=_USUAL_SOURCES)
        for source in filter(None, (part.blind_to for part in settings.users_of_maps)):
            if source.profile is None:
                allowance = replace(allowance, point_sources=_ANY_SOURCES)
            else:
                values = source.profile.values
                profile = np.pad(values, (0, settings.sky_lmax + 1 - len(values)), mode="edge")
                allowance = replace(allowance, profiles=(*allowance.profiles, profile))
        if is_matched(settings):
            allowance = replace(allowance, each_band=_MATCHED_POWER)
        return allowance

    def _spectra(self, record: Record) -> dict[Across, Matrices]:
        """Return a sky's pseudo-spectra, first across its splits, which is free of noise."""
        spectra = {self._across: record["pseudo"]}
        spectra |= {(split, split): own for split, own in enumerate(record.get("splits", []))}
        return {across: to_matrices(part, self._settings.lmax) for across, part in spectra.items()}

    def _judge(
        self,
        name: str,
        splits: Sequence[sky_files.SplitFiles],
        measured: Mapping[Across, Matrices],
        allowance: Allowance,
        skies: int,
    ) -> None:
        def fault_of(across: Across, noise: float) -> str | None:
            allowed = replace(allowance, noise=noise)
            return find_mismatch(self._stated, measured, across, allowed, skies=skies)

        for across in measured:
            fault = fault_of(across, self._stated_noise_error)
            if fault and not fault_of(across, _ANY_NOISE):
                fault += f". {IF_NOISE if noise_is_harmless(self._settings) else _NOISE_MATTERS}"
            files = ", ".join(str(splits[split].paths[0]) for split in dict.fromkeys(across))
            self._refuse(
                f"{name} ({files}{', ...' if skies > 1 else ''}) do not fit the settings", fault
            )

    def _refuse(self, subject: str, fault: str | None) -> None:
        if fault:
            raise InputError(f"{subject}: {fault}")


class PatternCheck:
    """Stops a build whose data have another pattern of noise than the first simulations."""

    def __init__(self, context: BuildContext, data: Sky) -> None:
        settings = context.settings
        sky, self._error = sky_spectra(settings, context.fiducial), pattern_error(settings)
        self._pattern = NoisePattern(context.instrument, sky, used_multipoles(settings))
        self._skies = [self._pattern.measure(data.observation.harmonics)]
        self._hardened = any(own.blind_to for own in settings.users_of_maps)
        count = 8 if self._error < PATTERN_ERRORS["errors"] else 3
        self.simulations = count if self._pattern else 0
        """How many to `add`. A few will do where the allowance is far above their scatter."""
        self._files = ", ".join(str(split.paths[0]) for split in sky_files.data_files(settings))
        self._cause = (
            "simulations with other noise than the data's"
            if settings.has_simulation_files
            else "a `noise` that lacks the maps' `variance`, or has it inverted or out of place"
        )

    def add(self, simulation: Sky) -> None:
        """Take in the next simulation, and judge the data after the last."""
        self._skies.append(self._pattern.measure(simulation.observation.harmonics))
        data, *others = self._skies
        if len(others) < self.simulations:
            return
        if fault := self._pattern.find_mismatch(data, others, self._error, sources=self._hardened):
            raise InputError(
                f"the data ({self._files}) have another pattern of noise than the simulations: "
                f"{fault}. The likely cause is {self._cause}; or else uneven foregrounds outside "
                "the mask"
            )
