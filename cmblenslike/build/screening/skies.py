"""What the user's skies must pass: the data first, then the simulations as they come."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.context import BuildContext
from cmblenslike.build.screening.mismatch import (
    IF_MEANT,
    REAL_SKY,
    SIMULATED_SKY,
    Allowance,
    find_mismatch,
    find_missing_modes,
)
from cmblenslike.build.screening.repeats import require_distinct_skies
from cmblenslike.build.screening.stated_spectra import Across, StatedSpectra, across_all
from cmblenslike.build.skies import files as sky_files
from cmblenslike.build.skies.simulated import Sky
from cmblenslike.build.store.records import Record, Task
from cmblenslike.theory.spectra import Matrices, to_matrices

# D_l at l = 3000 in uK^2: of the sources in a cleaned map, and more than any map has.
_USUAL_SOURCES, _ANY_SOURCES = 100.0, 1e5
_MATCHED_POWER = 0.05
# How well the noise power must be known: to be subtracted, to be simulated, or to set weights.
_SUBTRACTED_NOISE, _SIMULATED_NOISE, _WEIGHTING_NOISE, _ANY_NOISE = 0.01, 0.03, 0.07, 1.0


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
        usable = np.array(self._temperatures)[:, self._stated.is_unmixed][:, 2:]
        require_distinct_skies(self._files[: count + 1], usable, self._stated.sky_fraction)
        mean = {across: total / count for across, total in self._sums.items()}
        first = sky_files.simulation_files(self._settings, 0)
        self._judge(f"the first {count} simulations", first, mean, SIMULATED_SKY, count)
        if self._subtracts_noise:
            fault = find_mismatch(
                self._stated,
                self._data,
                (0, 0),
                replace(self._real_sky, noise=_SUBTRACTED_NOISE),
                skies=count / (count + 1),
                expected=mean[0, 0],
            )
            subject = f"the data ({self._files[0]}) differ from the simulations"
            self._refuse(f"{subject}, whose excess over the signal is taken for their noise", fault)

    @property
    def _across(self) -> Across:
        return across_all(len(self._settings.splits))

    @property
    def _subtracts_noise(self) -> bool:
        return len(self._settings.splits) == 1 and bool(self._settings.cmb)

    @property
    def _stated_noise_error(self) -> float:
        if self._settings.mismatch_allowed:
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
        if settings.simulations.power_matching and not settings.cmb:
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
        allowance = replace(allowance, noise=self._stated_noise_error)
        for across in measured:
            files = ", ".join(str(splits[split].paths[0]) for split in dict.fromkeys(across))
            fault = find_mismatch(self._stated, measured, across, allowance, skies=skies)
            self._refuse(
                f"{name} ({files}{', ...' if skies > 1 else ''}) do not fit the settings", fault
            )

    def _refuse(self, subject: str, fault: str | None) -> None:
        if fault and self._settings.mismatch_allowed != "any":
            raise InputError(f"{subject}: {fault}. {IF_MEANT}")
