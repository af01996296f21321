"""The first stage of a build: the data and their simulations, as an instrument observes them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Literal, NamedTuple, Self, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.keys import Key, fingerprint
from cmblenslike.build.store.records import Record, Task
from cmblenslike.dataset.dipole import MotionTreatment
from cmblenslike.maps.foregrounds import SkyModel
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.instrument import Instrument, Observation
from cmblenslike.maps.lensing import Doppler
from cmblenslike.theory.spectra import Spectra

Form: TypeAlias = Literal["maps", "harmonics", "ours"]
"""Where a sky's power ends: at its pixels' limit, at the instrument's ``sky_lmax``, or also at the
end of the unlensed input from which we made it."""
Keep: TypeAlias = Callable[[Key, Sequence[Task], Callable[[Task], Record]], Iterable[Record]]
"""Gives the records of some tasks. It shares their work among the ranks, and stores it by a key."""


class Stream(IntEnum):
    """What a sky is for. Skies of different streams are independent."""

    DATA = 0
    SIMULATION = 1
    HELD_OUT = 2
    N1_FIRST = 3
    N1_SECOND = 4


class Draw(IntEnum):
    """What some random numbers of a sky are for."""

    LENSES = 0
    CMB = 1
    MODULATION = 2
    MATCHING = 3
    NOISE = 4  # And one more for each further split.
    STRIPES = 40  # Likewise.
    POINT_SOURCES = 100
    FOREGROUNDS = 2**32  # Plus the checksum of the component's name.


class Which(NamedTuple):
    """One sky."""

    stream: Stream
    index: int = 0  # type: ignore[assignment]
    truth: Hashable = None
    """For a held-out sky, that of its group. For N1, the `Stream` of its lenses."""


DATA = Which(Stream.DATA)


@dataclass(frozen=True, eq=False)
class Sky:
    """One observed sky, and what is known of its inputs."""

    observation: Observation
    """From `Instrument.observe`."""
    potential: Harmonics | None = None
    """The input phi as (1, coefficient), which makes lensing's normalization more precise."""
    modulation: Callable[[Harmonics], Observation] | None = None
    """For tau_NL: takes f to what a factor of 1 + f on the CMB adds. See `Instrument.modulated`."""
    inputs: Record = field(default_factory=Record)
    """Spectra of what went into it, to be stored with its own."""
    made_from: tuple[object, ...] = ()
    """What other skies may be made from too. It stays in memory for as long as this one does."""


class Sims(ABC):
    """The data, and numbered simulations of them. Subclass it to bring your own.

    A subclass gives `data`, `sim` and `key`. `held_out` and `n1_sky` are optional.

    Parameters
    ----------
    instrument
        The pixels, beams, noise and mask.
    model
        The fiducial CMB and any foregrounds, of which the simulations are lensed realizations.
    simulated
        Whether the data are simulated too. The data set says so.
    seed
        That of `rng`.
    """

    data_form: Form = "maps"
    sims_form: Form = "maps"
    is_isotropic = False
    """Whether the simulations have no preferred direction, so that no mean field is measured."""
    signal_has_noise = True
    has_sky = True
    """False if the sky cancels in these maps, which then serve only for a null test."""
    has_exact_windows = True
    """False if they were weighted in l behind the mask. The simulations then mend the spectra."""
    motion: Doppler | None = None
    """The observer's motion, if we put it into the simulations."""
    motion_treatment: MotionTreatment = "as_simulated"

    def __init__(
        self, instrument: Instrument, model: SkyModel, *, simulated: bool, seed: int = 0
    ) -> None:
        self.instrument, self.model, self.simulated, self.seed = instrument, model, simulated, seed
        self._in_memory: WeakValueDictionary[Which, Sky] = WeakValueDictionary()

    @abstractmethod
    def data(self) -> Sky:
        """Return the data."""

    @abstractmethod
    def sim(self, index: int) -> Sky:
        """Return one simulation, counted from zero. It must be the same at every call."""

    @abstractmethod
    def key(self) -> Key:
        """Return all that the skies depend on, beyond the arguments of this class.

        It names their records, so skies that have changed must have another key.
        """

    def held_out(self, index: int, truth: Hashable) -> Sky:
        """Return a sky that is independent of the simulations, and has this ``truth``."""
        raise InputError(f"held_out: {type(self).__name__} has no method held_out")

    def n1_sky(self, index: int, cmb: Stream, lenses: Stream) -> Sky:
        """Return, without noise, one of two CMBs lensed by one of two potentials."""
        raise InputError(f"n1_pairs: {type(self).__name__} has no method n1_sky")

    def signal(self, index: int) -> Observation:
        """Return one simulation without its noise, unless `signal_has_noise`."""
        return self.sim(index).observation

    def seen_through(self, instrument: Instrument) -> Self:
        """Return the same skies through another instrument, for a wrapper whose key tells which."""
        other = copy(self)
        other.instrument, other._in_memory = instrument, WeakValueDictionary()
        return other

    def sky(self, which: Which) -> Sky:
        """Return any sky. While someone still holds it, it is not made again."""
        stream, index, truth = which
        if (sky := self._in_memory.get(which)) is not None:
            return sky
        if stream is Stream.DATA:
            sky = self.data()
        elif stream is Stream.SIMULATION:
            sky = self.sim(index)
        elif stream is Stream.HELD_OUT:
            sky = self.held_out(index, truth)
        else:
            assert isinstance(truth, Stream)
            sky = self.n1_sky(index, stream, truth)
        return self._in_memory.setdefault(which, sky)

    def rng(self, which: Which, draw: int) -> np.random.Generator:
        """Return the generator of one `Draw` of one sky."""
        return np.random.default_rng([self.seed, which.stream, which.index, draw])

    @cached_property
    def identity(self) -> Key:
        """The `key`, with all else that the skies depend on."""
        shared = fingerprint([self.instrument, self.model])
        return {type(self).__name__: self.key(), "instrument and model": shared, "seed": self.seed}

    @property
    def is_foreign(self) -> bool:
        """Whether the data were not made by us, and so must be checked."""
        return self.data_form != "ours"

    @property
    def observed(self) -> tuple["Sims", ...]:
        """The maps that are read or simulated to make these. Those are the ones to be checked."""
        return (self,)

    @property
    def missing(self) -> Spectra:
        """The mean power that skies of the `Form` ``ours`` lack, as raw C_l from l = 0."""
        return {name: 0 * spectrum for name, spectrum in self.model.fiducial.lensed.items()}

    def inputs(self, index: int) -> tuple[str, ...]:
        """Return what one simulation alone depends on, such as the digests of its files."""
        return ()

    def names(self, which: Which) -> list[list[str]]:
        """Return what messages call each split of a sky: its signal, and any noise apart."""
        sky = "the data" if which == DATA else f"simulation {which.index}"
        return [[f"split {n + 1} of {sky}"] for n in range(len(self.instrument.noises))]

    def expect(self, index: int) -> None:  # noqa: B027
        """Take the hint that a simulation comes next, to read it in the meantime."""

    def prepare(self, keep: Keep) -> None:  # noqa: B027
        """Do any long work that all skies need. Every rank calls it, before the first sky."""


class Wrapped(Sims):
    """The skies of ``inner``, changed, with those of any ``others``.

    A subclass gives `changed` and `key`.
    """

    def __init__(self, inner: Sims, *others: Sims) -> None:
        super().__init__(inner.instrument, inner.model, simulated=inner.simulated, seed=inner.seed)
        self.inner, self.sources = inner, (inner, *others)
        self.has_sky, self.has_exact_windows = inner.has_sky, inner.has_exact_windows
        self.data_form, self.sims_form = inner.data_form, inner.sims_form
        self.motion, self.motion_treatment = inner.motion, inner.motion_treatment

    @abstractmethod
    def changed(self, sky: Sky, which: Which) -> Sky:
        """Return what becomes of one of the inner skies, which must be left as it is."""

    def _wrapped(self, which: Which) -> Sky:
        changed = self.changed(sky := self.inner.sky(which), which)
        return replace(changed, made_from=(sky, *changed.made_from))

    def data(self) -> Sky:
        return self._wrapped(DATA)

    def sim(self, index: int) -> Sky:
        return self._wrapped(Which(Stream.SIMULATION, index))

    def held_out(self, index: int, truth: Hashable) -> Sky:
        return self._wrapped(Which(Stream.HELD_OUT, index, truth))

    def n1_sky(self, index: int, cmb: Stream, lenses: Stream) -> Sky:
        return self._wrapped(Which(cmb, index, lenses))

    @cached_property
    def identity(self) -> Key:
        return {type(self).__name__: self.key(), "of": self.inner.identity}

    @property
    def observed(self) -> tuple[Sims, ...]:
        return tuple(own for sims in self.sources for own in sims.observed)

    @property
    def missing(self) -> Spectra:
        return self.inner.missing

    def inputs(self, index: int) -> tuple[str, ...]:
        return tuple(own for sims in self.sources for own in sims.inputs(index))

    def names(self, which: Which) -> list[list[str]]:
        return self.inner.names(which)

    def expect(self, index: int) -> None:
        for sims in self.sources:
            sims.expect(index)

    def prepare(self, keep: Keep) -> None:
        for sims in self.sources:
            sims.prepare(keep)
