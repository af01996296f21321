"""Skies that we simulate. Each depends only on the seed, its purpose and its number."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import partial
from itertools import cycle
from zlib import crc32

import numpy as np

from cmblenslike.build.screening.observer import simulated_motion
from cmblenslike.build.settings.simulations import SkyTruth
from cmblenslike.build.skies.band_limit import input_lmax
from cmblenslike.build.skies.faults import with_faults
from cmblenslike.build.skies.foregrounds import FIXED_SOURCES, Foregrounds
from cmblenslike.build.skies.instrument import Instrument, Observation
from cmblenslike.build.skies.instrument_inputs import scan_depth
from cmblenslike.build.skies.latest import LatestSky
from cmblenslike.build.store.records import Record
from cmblenslike.maps.grids import Harmonics, dipole, lmax_of
from cmblenslike.maps.harmonics import (
    cmb_spectra,
    correlate,
    cross_spectrum,
    draw,
    multiply,
    multipoles,
    unit_normal,
)
from cmblenslike.maps.lensing import LensedSky
from cmblenslike.maps.noise import stripes
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.spectra import padded


class Stream(IntEnum):
    """What a sky is for. Skies of different streams are independent."""

    DATA = 0
    SIMULATION = 1
    HELD_OUT = 2
    N1_FIRST = 3
    N1_SECOND = 4


class Part(IntEnum):
    """What a random draw is for."""

    LENSES = 0
    CMB = 1
    MODULATION = 2
    MATCHING = 3
    NOISE = 4  # And one more for each further split.
    STRIPES = 40  # Likewise.
    POINT_SOURCES = 100
    FOREGROUNDS = 2**32  # Plus the checksum of the component's name.


@dataclass(frozen=True, eq=False)
class Sky:
    """One observed sky, and what is known of its inputs."""

    observation: Observation
    potential: Harmonics | None
    """The input phi, if it is known."""
    modulation: Callable[[Harmonics], Observation]
    """What multiplying the signal by 1 + f adds to the observation, given f."""
    inputs: Record
    """``unlensed`` and ``lensed`` if we simulated it, or each split's own spectra from files."""

    @property
    def record(self) -> Record:
        """The part of its record that needs no filter."""
        record = self.inputs | {"pseudo": self.observation.spectra}
        if len((splits := self.observation.harmonics)[0]) == 3:
            t, e, b = sum(splits[1:], splits[0]) / len(splits)
            record["parity"] = {"eb": cross_spectrum(e, b), "tb": cross_spectrum(t, b)}
        return record


@dataclass(frozen=True, eq=False)
class SimulatedSkies:
    """Gaussian T, E and phi of the fiducial model, lensed and observed."""

    instrument: Instrument
    fiducial: Fiducial
    latest: LatestSky = field(default_factory=LatestSky, kw_only=True)
    """Shared with the skies of the build's other maps, so that each is lensed once."""
    noise_of: str | None = field(default=None, kw_only=True)
    """The name of the maps, if their noise is independent of the main maps'."""

    def rng(self, stream: Stream, index: int, part: int) -> np.random.Generator:
        """Return the generator of one part of one sky."""
        seed = [self.instrument.settings.simulations.seed, stream, index, part]
        if self.noise_of and Part.NOISE <= part < Part.POINT_SOURCES:
            seed.append(crc32(self.noise_of.encode()))
        return np.random.default_rng(seed)

    def sky(self, stream: Stream, index: int, truth: SkyTruth | None = None) -> Sky:
        """Return a lensed sky, as each split observes it with its own noise.

        Parameters
        ----------
        stream, index
            What the sky is for, and its number. With the seed, they fix every random draw.
        truth
            How it departs from the fiducial simulations, if it does.
        """
        instrument, truth = self.instrument, truth or SkyTruth()
        threads = instrument.threads
        make = partial(self._signal, stream, index, truth)
        signal, lensed, potential, inputs = self.latest.get((stream, index, truth), "signal", make)
        signals = [part * truth.power**0.5 for part in self._seen_by_splits(signal, lensed)]
        del signal
        if self.noise_of is None:
            signals = with_faults(signals, truth, len(instrument.noises))
        if truth.noise_stripes:
            signals = self._with_stripes(signals, stream, index, truth.noise_stripes)
        noise_power = truth.power * (1 if truth.noise_power is None else truth.noise_power)
        noises = [
            replace(noise, levels=tuple(level * noise_power**0.5 for level in noise.levels))
            for noise in instrument.noises
        ]
        if truth.noise_contrast:
            depth = scan_depth(instrument.settings, truth.noise_contrast)
            noises = [replace(noise, relative_variance=depth) for noise in noises]
        draws = [(noise, self.rng(stream, index, Part.NOISE + i)) for i, noise in enumerate(noises)]
        return Sky(
            instrument.noisy(signals, draws),
            potential,
            lambda factor: instrument.noiseless(lensed.modulation(factor, threads=threads)),
            inputs,
        )

    def _signal(
        self, stream: Stream, index: int, truth: SkyTruth
    ) -> tuple[Harmonics, LensedSky, Harmonics, Record]:
        """Return what all maps see of a sky, its lensed CMB, its potential and its spectra."""
        threads = self.instrument.threads
        lensed, potential, unlensed = self._lensed(stream, stream, index, truth.A_phiphi)
        signal = lensed.harmonics(threads=threads)
        inputs: Record = {"unlensed": cmb_spectra(unlensed, unlensed)}
        inputs["lensed"] = cmb_spectra(signal, signal)
        del unlensed
        if truth.tau_NL:
            modulation = self.modulation_field(stream, index, truth.tau_NL)
            signal += lensed.modulation(modulation, threads=threads)
        foregrounds = Foregrounds.from_settings(self.instrument.settings, self.fiducial, truth)
        lenses = partial(self._unit_lenses, stream, index)
        for name, component in foregrounds.components.items():
            named = Part.FOREGROUNDS + crc32(name.encode())
            rng = self.rng(stream, index, Part.POINT_SOURCES if name == FIXED_SOURCES else named)
            rows = component.draw(rng, lenses, threads=threads)[: len(signal)]
            signal[: len(rows)] += rows
        return signal, lensed, potential, inputs

    def lensed_by(self, cmb: Stream, lenses: Stream, index: int) -> Observation:
        """Return, without noise, the CMB of one stream lensed by the potential of another."""

        def make() -> Harmonics:
            lensed, *_ = self._lensed(cmb, lenses, index, 1.0)
            return lensed.harmonics(threads=self.instrument.threads)

        return self.instrument.noiseless(self.latest.get(("pair", index), (cmb, lenses), make))

    def modulation_field(
        self, stream: Stream, index: int, tau_nl: float, lmax: int | None = None
    ) -> Harmonics:
        """Draw f with the spectrum tau_NL C_L^zeta*, by default as far as a sky's own reaches."""
        lmax = min(lmax or self.instrument.settings.modulation_lmax, len(self.fiducial.zeta) - 1)
        rng = self.rng(stream, index, Part.MODULATION)
        return draw({"ff": tau_nl * self.fiducial.zeta}, "f", lmax, rng)

    def _with_stripes(
        self, signals: list[Harmonics], stream: Stream, index: int, power: float
    ) -> list[Harmonics]:
        """Return each split's sky with stripes that will have ``power`` times its noise's."""
        instrument = self.instrument
        results: list[Harmonics] = []
        for split, signal in zip(range(len(instrument.noises)), cycle(signals)):
            noise = np.array(list(instrument.deconvolved_noise(split).values()))
            unit = stripes(
                len(noise), lmax_of(signal), self.rng(stream, index, Part.STRIPES + split)
            )
            results.append(signal + multiply(unit, np.sqrt(padded(power * noise, lmax_of(signal)))))
        return results

    def _seen_by_splits(self, signal: Harmonics, lensed: LensedSky) -> list[Harmonics]:
        """Return one sky for all splits, or each one's with its own boost factor for the mean."""
        settings = self.instrument.settings
        wanted, mean = settings.simulations.doppler, simulated_motion(settings)
        if not wanted or not mean or len(set(wanted.factors)) == 1:
            return [signal]
        velocity = mean.beta * dipole(mean.longitude, mean.latitude)
        per_factor = lensed.modulation(velocity, threads=self.instrument.threads)
        return [signal + (factor - mean.boost_factor) * per_factor for factor in wanted.factors]

    def _unit_lenses(self, stream: Stream, index: int) -> Harmonics:
        """Return the field with C_l = 1 from which a sky's potential is made."""
        lmax = input_lmax(self.instrument.settings, self.fiducial)
        return unit_normal(1, lmax, self.rng(stream, index, Part.LENSES))

    def _lensed(
        self, cmb: Stream, lenses: Stream, index: int, amplitude: float
    ) -> tuple[LensedSky, Harmonics, Harmonics]:
        """Return the lensed sky, its potential, and its unlensed T and E."""
        settings, spectra = self.instrument.settings, self.fiducial.unlensed
        lmax = input_lmax(settings, self.fiducial)
        fields = "pte" if settings.polarized else "pt"
        # With a last row for B, which is zero, lensing needs no copy of E.
        rows = np.zeros((4 if settings.polarized else 2, len(multipoles(lmax))), np.complex64)
        rows[:1] = self._unit_lenses(lenses, index)
        rows[1 : len(fields)] = unit_normal(len(fields) - 1, lmax, self.rng(cmb, index, Part.CMB))
        rows[: len(fields)] = correlate(spectra, fields, rows[: len(fields)])
        rows[0] *= amplitude**0.5
        lensed = LensedSky.from_unlensed(
            rows[1:],
            rows[:1],
            lmax=settings.sky_lmax,
            doppler=simulated_motion(settings),
            threads=self.instrument.threads,
        )
        return lensed, rows[:1].copy(), rows[1 : len(fields)]
