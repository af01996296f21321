"""What the user's skies must pass: the data first, then the simulations as they come."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.analysis import Analysis
from cmblenslike.build.screening.uses import FOR_ERRORS, Uses, unmatched
from cmblenslike.build.sims import DATA, Sims, Sky, Stream, Which
from cmblenslike.build.store.records import Record
from cmblenslike.build.work import spectra_of
from cmblenslike.maps.checks.mismatch import (
    REAL_SKY,
    SIMULATED_SKY,
    Allowance,
    find_mismatch,
    find_missing_modes,
)
from cmblenslike.maps.checks.noise_pattern import NoisePattern
from cmblenslike.maps.checks.power_check import IF_NOISE
from cmblenslike.maps.checks.repeats import require_distinct_skies
from cmblenslike.maps.checks.shared_noise import find_shared_noise
from cmblenslike.maps.checks.stated_spectra import Across, StatedSpectra, across_all
from cmblenslike.theory.spectra import Matrices, held, to_matrices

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

    def __init__(self, uses: Uses, data: Sky) -> None:
        """Judge the ``data``."""
        self._uses, self._sims, self._instrument = uses, uses.sims, uses.sims.instrument
        splits = len(self._instrument.noises)
        self._across, self._subtracts_noise = across_all(splits), splits == 1 and bool(uses.cmb)
        # How well the noise that the results rest on must be known.
        self._noise_error = _SUBTRACTED_NOISE if self._subtracts_noise else _SIMULATED_NOISE
        uses.power_check(self._sims.names(DATA), data.observation)
        self._stated = StatedSpectra(self._instrument, self._sims.model, uses.multipoles())
        self._data = self._spectra(spectra_of(data, each_split=True))
        self._files = [self._sims.names(DATA)[0][0]]
        self._sums: dict[Across, Matrices] = {}
        self._temperatures = [self._data[self._across][:, 0, 0]]
        temperature, power = data.observation.harmonics[0][0], self._data[0, 0][:, 0, 0]
        subject = f"the data ({self._files[0]}) do not fit the settings"
        _refuse(subject, find_missing_modes(self._stated, temperature, power))
        self._judge("the data", DATA, self._data, 1)
        if splits > 1:
            harmonics, error = data.observation.harmonics, self._stated_noise_error
            _refuse(subject, find_shared_noise(self._stated, harmonics, error))

    def add_simulations(self, records: Sequence[Record]) -> None:
        """Take in the records of the user's next simulations, and judge all so far."""
        if not records:
            return
        for spectra in map(self._spectra, records):
            which = Which(Stream.SIMULATION, len(self._files) - 1)
            self._files.append(self._sims.names(which)[0][0])
            for across, own in spectra.items():
                self._sums[across] = self._sums.get(across, 0) + own
            self._temperatures.append(spectra[self._across][:, 0, 0].copy())
        count = len(self._temperatures) - 1
        first = min(used.start for used in self._uses.multipoles(2).values() if used)
        usable = np.array(self._temperatures)[:, first:][:, self._stated.is_unmixed[first:]]
        require_distinct_skies(self._files, usable, self._stated.sky_fraction)
        mean = {across: total / count for across, total in self._sums.items()}
        self._judge(f"the first {count} simulations", Which(Stream.SIMULATION), mean, count)
        if self._uses.is_matched:
            return
        # Whatever the settings state, the simulations' noise is what the results rest on.
        use = "is taken for their noise" if self._subtracts_noise else "sets their errors"
        for split, paths in enumerate(self._sims.names(DATA)):
            fault = find_mismatch(
                self._stated,
                self._data,
                (split, split),
                replace(self._real_sky, noise=self._noise_error),
                skies=count / (count + 1),
                expected=mean[split, split],
            )
            subject = f"the data ({paths[0]}) differ from the simulations"
            _refuse(f"{subject}, whose excess over the signal {use}", fault)

    @property
    def _stated_noise_error(self) -> float:
        if self._uses.noise_is_free:
            return _ANY_NOISE
        return self._noise_error if self._sims.sims_form == "ours" else _WEIGHTING_NOISE

    @cached_property
    def _real_sky(self) -> Allowance:
        """Widen a real sky's allowance by what the settings provide for."""
        uses, allowance = self._uses, REAL_SKY
        if "tt" not in uses.cmb:
            allowance = replace(allowance, point_sources=_USUAL_SOURCES)
        for source in uses.harmless_sources:
            if source.profile is None:
                allowance = replace(allowance, point_sources=_ANY_SOURCES)
            else:
                profile = held(source.profile.values, self._instrument.sky_lmax)
                allowance = replace(allowance, profiles=(*allowance.profiles, profile))
        if uses.is_matched:
            allowance = replace(allowance, each_band=_MATCHED_POWER)
        return allowance

    def _spectra(self, record: Record) -> dict[Across, Matrices]:
        """Return a sky's pseudo-spectra, first across its splits, which is free of noise."""
        spectra = {self._across: record["pseudo"]}
        for split in range(len(self._instrument.noises) if "splits" in record else 0):
            spectra[split, split] = {name: rows[split] for name, rows in record["splits"].items()}
        return {across: to_matrices(own, self._instrument.lmax) for across, own in spectra.items()}

    def _judge(self, name: str, first: Which, measured: dict[Across, Matrices], skies: int) -> None:
        allowance = self._real_sky if first == DATA else SIMULATED_SKY

        def fault_of(across: Across, noise: float) -> str | None:
            allowed = replace(allowance, noise=noise)
            return find_mismatch(self._stated, measured, across, allowed, skies=skies)

        for across in measured:
            fault = fault_of(across, self._stated_noise_error)
            if fault and not fault_of(across, _ANY_NOISE):
                fault += f". {IF_NOISE if self._uses.noise_is_harmless else _NOISE_MATTERS}"
            files = ", ".join(self._sims.names(first)[split][0] for split in dict.fromkeys(across))
            more = ", ..." if skies > 1 else ""
            _refuse(f"{name} ({files}{more}) do not fit the settings", fault)


class PatternCheck:
    """Stops a build whose data have another pattern of noise than the first simulations."""

    def __init__(self, uses: Uses, data: Sky) -> None:
        self.sims = sims = uses.sims
        self._pattern = NoisePattern(sims.instrument, sims.model.spectra, uses.multipoles())
        self._skies = [self._pattern.measure(data.observation.harmonics)]
        self._error, self._hardened = uses.pattern_error, bool(uses.harmless_sources)
        count = 8 if self._error < FOR_ERRORS else 3
        self.simulations = count if self._pattern else 0
        """How many to `add`. A few will do where the allowance is far above their scatter."""
        self._files = ", ".join(split[0] for split in sims.names(DATA))
        self._cause = (
            "simulations with other noise than the data's"
            if sims.sims_form != "ours"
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


def screened(analysis: Analysis) -> dict[Sims, Screening]:
    """Judge all data that we did not make. Return what is to judge each one's simulations."""
    data = {own: own.sky(DATA) for own in analysis.observed if own.is_foreign}
    screenings = {own: Screening(Uses(analysis, own), sky) for own, sky in data.items()}
    analysed = dict.fromkeys(map(unmatched, analysis.every_sims))
    patterns = [
        PatternCheck(Uses(analysis, own), own.sky(DATA))
        for own in analysed
        if own.is_foreign and own.has_sky
    ]
    del data
    for index in range(max((check.simulations for check in patterns), default=0)):
        wanting = [check for check in patterns if index < check.simulations]
        skies = [check.sims.sky(Which(Stream.SIMULATION, index)) for check in wanting]
        for check in wanting:
            check.add(skies.pop(0))
    return screenings


def _refuse(subject: str, fault: str | None) -> None:
    if fault:
        raise InputError(f"{subject}: {fault}")
