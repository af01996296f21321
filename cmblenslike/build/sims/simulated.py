"""Skies that we simulate. Each depends only on the seed, its purpose and its number."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import cycle
from statistics import fmean
from weakref import WeakValueDictionary
from zlib import crc32

import numpy as np

from cmblenslike.build.keys import Key, fingerprint
from cmblenslike.build.sims import DATA, Draw, Form, Sims, Sky, Stream, Which
from cmblenslike.build.store.records import Record
from cmblenslike.dataset.dipole import MotionTreatment
from cmblenslike.maps.band_limit import last_input, missing_power
from cmblenslike.maps.foregrounds import Component, SkyModel
from cmblenslike.maps.grids import Harmonics, dipole, lmax_of
from cmblenslike.maps.harmonics import (
    cmb_spectra,
    correlate,
    draw,
    multiply,
    multipoles,
    unit_normal,
)
from cmblenslike.maps.instrument import Instrument
from cmblenslike.maps.lensing import Doppler, LensedSky
from cmblenslike.maps.noise import Noise, scan_depth, stripes
from cmblenslike.theory.cosmology import LENSING_MARGIN
from cmblenslike.theory.frequencies import Emission
from cmblenslike.theory.spectra import Spectra, gaussian_beam, padded

FIXED_SOURCES = "point sources"
"""The name of a `Truth`'s exact number of sources. No name in a settings file has a space."""


@dataclass(frozen=True, eq=False)
class Truth:
    """How a sky departs from the simulations. The fields are the keys of ``simulated_data``."""

    A_phiphi: float = 1.0
    tau_NL: float = 0.0
    modulation_lmax: int = 64
    """Where the modulation ends."""
    power: float = 1.0
    noise_contrast: float | None = None
    noise_power: float = 1.0
    noise_stripes: float = 0.0
    foregrounds: Mapping[str, Component] = field(default_factory=dict)
    extra_beam: tuple[float, ...] = ()
    polarization_angle: tuple[float, ...] = ()

    def __str__(self) -> str:
        words = [f"A_phiphi = {self.A_phiphi:g}", f"tau_NL = {self.tau_NL:g}"]
        words += [f"with their own {name}" for name in self.foregrounds]
        faults = {"extra_beam": self.extra_beam, "polarization_angle": self.polarization_angle}
        return ", ".join(words + [f"{key} = {list(own)}" for key, own in faults.items() if own])


AS_SIMULATED = Truth()


@dataclass(frozen=True, eq=False)
class _Signal:
    """What all maps see of one sky."""

    harmonics: Harmonics
    """All that is the same at every frequency."""
    emitted: list[tuple[Emission, Harmonics]]
    lensed: LensedSky
    potential: Harmonics
    spectra: Record

    def at(self, frequency: float | None) -> Harmonics:
        """Return the whole sky at one frequency."""
        sky = self.harmonics.copy() if self.emitted else self.harmonics
        for emission, rows in self.emitted:
            sky[: len(rows)] += emission.at(frequency) * rows
        return sky


# While a sky of one instrument is held, any other finds its signal here, and need not lens it.
_SIGNALS: WeakValueDictionary[Hashable, _Signal] = WeakValueDictionary()


class SimulatedSims(Sims):
    """Gaussian T, E and phi of the fiducial model, lensed and observed. One more is the data.

    Parameters
    ----------
    instrument, model, seed
        As for `Sims`. The lensed sky ends at the instrument's ``sky_lmax``.
    frequency
        In GHz, at which the model's foregrounds are seen. By default, each is at its own.
    input_lmax
        Where the unlensed sky and phi end: by default, 1000 past the instrument's ``lmax``.
    motion
        The observer's motion, in the maps' coordinates.
    boost_factors
        One for each split, if they differ from the motion's own.
    truth
        How the data depart from the simulations.
    noise_of
        A name that makes the noise independent of that of other maps with the same seed.
    description
        All of this in plain values. If it is given, it names the records on any machine.
    """

    data_form: Form = "ours"
    sims_form: Form = "ours"

    def __init__(
        self,
        instrument: Instrument,
        model: SkyModel,
        *,
        seed: int = 0,
        frequency: float | None = None,
        input_lmax: int | None = None,
        motion: Doppler | None = None,
        boost_factors: Sequence[float] = (),
        truth: Truth = AS_SIMULATED,
        noise_of: str = "",
        description: Key | None = None,
    ) -> None:
        super().__init__(instrument, model.at(frequency), simulated=True, seed=seed)
        self._any_frequency, self.frequency = model, frequency
        self.input_lmax = last_input(model.fiducial, input_lmax or instrument.lmax + LENSING_MARGIN)
        self._common_motion, self.boost_factors, self.truth = motion, list(boost_factors), truth
        self.motion = motion
        if motion and boost_factors:
            self.motion = replace(motion, boost_factor=fmean(boost_factors))
        self.noise_of, self.description = noise_of, description
        self.motion_treatment: MotionTreatment = "subtracted" if motion else "left_in"
        is_even = all(noise.relative_variance is None for noise in instrument.noises)
        self.is_isotropic = is_even and not (instrument.needs_pixels or motion)

    def data(self) -> Sky:
        return self._observed(DATA, self.truth)

    def sim(self, index: int) -> Sky:
        return self._observed(Which(Stream.SIMULATION, index), AS_SIMULATED)

    def held_out(self, index: int, truth: Hashable) -> Sky:
        assert isinstance(truth, Truth)
        return self._observed(Which(Stream.HELD_OUT, index), truth)

    def n1_sky(self, index: int, cmb: Stream, lenses: Stream) -> Sky:
        signal = self._signal(Which(cmb, index), Which(lenses, index), None)
        return Sky(self.instrument.noiseless(signal.harmonics), made_from=(signal,))

    def key(self) -> Key:
        changes = fingerprint([self._common_motion, self.boost_factors, self.truth, self.frequency])
        return {"input_lmax": self.input_lmax, "noise_of": self.noise_of, "changes": changes}

    @cached_property
    def identity(self) -> Key:
        return self.description or super().identity

    @cached_property
    def missing(self) -> Spectra:
        return missing_power(self.model.fiducial, self.input_lmax, self.instrument.sky_lmax)

    def rng(self, which: Which, draw: int) -> np.random.Generator:
        if self.noise_of and Draw.NOISE <= draw < Draw.POINT_SOURCES:
            own = crc32(self.noise_of.encode())
            return np.random.default_rng([self.seed, which.stream, which.index, draw, own])
        return super().rng(which, draw)

    def _observed(self, which: Which, truth: Truth) -> Sky:
        instrument, signal = self.instrument, self._signal(which, which, truth)
        skies = [sky * truth.power**0.5 for sky in self._seen_by_splits(signal)]
        if (truth.extra_beam or truth.polarization_angle) and not self.noise_of:
            skies = _with_faults(skies, truth, len(instrument.noises))
        if truth.noise_stripes:
            skies = self._with_stripes(skies, which, truth.noise_stripes)
        draws = [(n, self.rng(which, Draw.NOISE + i)) for i, n in enumerate(self.noises(truth))]
        modulated = partial(signal.lensed.modulation, threads=instrument.threads)
        return Sky(
            instrument.noisy(skies, draws),
            signal.potential,
            lambda factor: instrument.noiseless(modulated(factor)),
            signal.spectra,
            made_from=(signal,),
        )

    def noises(self, truth: Truth) -> list[Noise]:
        """Return what each split's noise is drawn from, in a sky with this ``truth``."""
        instrument, scale = self.instrument, (truth.power * truth.noise_power) ** 0.5
        noises = [
            replace(noise, levels=tuple(level * scale for level in noise.levels))
            for noise in instrument.noises
        ]
        if truth.noise_contrast:
            depth = scan_depth(instrument.geometry, instrument.frame, truth.noise_contrast)
            return [replace(noise, relative_variance=depth) for noise in noises]
        return noises

    def _signal(self, cmb: Which, lenses: Which, truth: Truth | None) -> _Signal:
        """Return a lensed CMB, with its modulation and foregrounds if it has a ``truth``."""
        instrument, threads = self.instrument, self.instrument.threads
        model = self._any_frequency  # Known by its contents, since each `Sims` has a copy.
        shared = model.fiducial, *model.foregrounds.items(), self.seed, self._common_motion
        ends = instrument.polarized, self.input_lmax, instrument.sky_lmax
        if known := _SIGNALS.get(name := (*shared, *ends, cmb, lenses, truth)):
            return known
        lensed, potential, unlensed = self._lensed(cmb, lenses, (truth or AS_SIMULATED).A_phiphi)
        sky = lensed.harmonics(threads=threads)
        spectra = Record(unlensed=cmb_spectra(unlensed, unlensed), lensed=cmb_spectra(sky, sky))
        del unlensed
        if truth and truth.tau_NL:
            factor = modulation_field(self, cmb, truth.tau_NL, truth.modulation_lmax)
            sky += lensed.modulation(factor, threads=threads)
        components = {**model.foregrounds, **truth.foregrounds} if truth else {}
        emitted = []
        for label, component in components.items():
            named = Draw.FOREGROUNDS + crc32(label.encode())
            rng = self.rng(cmb, Draw.POINT_SOURCES if label == FIXED_SOURCES else named)
            unit = partial(self.unit_fields, lenses, Draw.LENSES, 1)
            rows = component.draw(rng, unit, lmax=lensed.lmax, threads=threads)[: len(sky)]
            if component.emission.law == "cmb":
                sky[: len(rows)] += rows
            else:
                emitted.append((component.emission, rows))
        return _SIGNALS.setdefault(name, _Signal(sky, emitted, lensed, potential, spectra))

    def _with_stripes(self, skies: list[Harmonics], which: Which, power: float) -> list[Harmonics]:
        """Return each split's sky with stripes that will have ``power`` times its noise's."""
        results: list[Harmonics] = []
        for split, sky in zip(range(len(self.instrument.noises)), cycle(skies)):
            noise = np.array(list(self.instrument.deconvolved_noise(split).values()))
            unit = stripes(len(noise), lmax_of(sky), self.rng(which, Draw.STRIPES + split))
            results.append(sky + multiply(unit, np.sqrt(padded(power * noise, lmax_of(sky)))))
        return results

    def _seen_by_splits(self, signal: _Signal) -> list[Harmonics]:
        """Return one sky for all splits, or each one's with its own boost factor for the mean."""
        sky, mean = signal.at(self.frequency), self._common_motion
        if not mean or np.allclose(self.boost_factors, mean.boost_factor, rtol=1e-12):
            return [sky]
        velocity = mean.beta * dipole(mean.longitude, mean.latitude)
        change = signal.lensed.modulation(velocity, threads=self.instrument.threads)
        factors = self.boost_factors[: 1 if len(set(self.boost_factors)) == 1 else None]
        return [sky + (own - mean.boost_factor) * change for own in factors]

    def unit_fields(self, which: Which, draw: Draw, rows: int) -> Harmonics:
        """Return the fields with C_l = 1 from which a sky's potential or unlensed CMB is made."""
        return unit_normal(rows, self.input_lmax, self.rng(which, draw))

    def _lensed(
        self, cmb: Which, lenses: Which, amplitude: float
    ) -> tuple[LensedSky, Harmonics, Harmonics]:
        """Return the lensed sky, its potential, and its unlensed T and E."""
        instrument, lmax = self.instrument, self.input_lmax
        fields = "pte" if instrument.polarized else "pt"
        # With a last row for B, which is zero, lensing needs no copy of E.
        rows = np.zeros((4 if instrument.polarized else 2, len(multipoles(lmax))), np.complex64)
        rows[:1] = self.unit_fields(lenses, Draw.LENSES, 1)
        rows[1 : len(fields)] = self.unit_fields(cmb, Draw.CMB, len(fields) - 1)
        rows[: len(fields)] = correlate(self.model.fiducial.unlensed, fields, rows[: len(fields)])
        rows[0] *= amplitude**0.5
        lensed = LensedSky.from_unlensed(
            rows[1:],
            rows[:1],
            lmax=instrument.sky_lmax,
            doppler=self._common_motion,
            threads=instrument.threads,
        )
        return lensed, rows[:1].copy(), rows[1 : len(fields)]


def modulation_field(sims: Sims, which: Which, tau_nl: float, lmax: int) -> Harmonics:
    """Draw one sky's f, with the spectrum tau_NL C_L^zeta*."""
    zeta = sims.model.fiducial.zeta
    rng = sims.rng(which, Draw.MODULATION)
    return draw({"ff": tau_nl * zeta}, "f", min(lmax, len(zeta) - 1), rng)


def _with_faults(skies: Sequence[Harmonics], truth: Truth, splits: int) -> list[Harmonics]:
    """Return each split's sky with a wrong beam or angle, given one for all or each one's own."""
    widths, angles = (cycle(own or [0.0]) for own in (truth.extra_beam, truth.polarization_angle))
    return [
        _rotated(multiply(sky, gaussian_beam(width, lmax_of(sky))), angle)
        for _, sky, width, angle in zip(range(splits), cycle(skies), widths, angles)
    ]


def _rotated(harmonics: Harmonics, degrees: float) -> Harmonics:
    """Multiply Q + iU, and so E + iB, by exp(2i angle), in place."""
    if degrees and len(harmonics) == 3:
        cosine, sine = np.cos(np.radians(2 * degrees)), np.sin(np.radians(2 * degrees))
        harmonics[1:] = np.array([[cosine, -sine], [sine, cosine]]) @ harmonics[1:]
    return harmonics
