"""The user's data and simulations, from FITS files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.build.keys import Key
from cmblenslike.build.sims import DATA, Form, Sky, Stream, Which
from cmblenslike.build.sims.simulated import SimulatedSims
from cmblenslike.build.store import file_digest
from cmblenslike.maps import fits
from cmblenslike.maps.checks.masked_already import MaskedAlready
from cmblenslike.maps.foregrounds import SkyModel
from cmblenslike.maps.grids import Harmonics, Maps
from cmblenslike.maps.harmonics import cross_spectrum, multipoles
from cmblenslike.maps.instrument import Instrument, Observation


class SplitFiles(NamedTuple):
    """The files that add up to one split, the signal first, and what is stated about them."""

    files: Sequence[fits.SkyFile]
    stated: fits.MapConventions

    @property
    def signal(self) -> "SplitFiles":
        """The first file alone."""
        return SplitFiles(self.files[:1], self.stated)


@dataclass(frozen=True, eq=False)
class SkyFiles:
    """The files of one set of maps, whose headers have been checked."""

    data: Sequence[SplitFiles]
    simulations: Sequence[Sequence[SplitFiles]] = ()
    """The splits of each, or none if we simulate them."""
    potentials: Sequence[Path] = ()
    """The harmonics of each simulation's input phi, if they are known."""
    potential_table: int | str = 1
    potential_lmax: int = 0
    """How far those are read."""
    digests: Mapping[Path, str] = field(default_factory=dict)
    """Of each file of a simulation."""

    @property
    def headers(self) -> list[fits.SkyFile]:
        """Those of the data's maps, and of all the simulations'."""
        return [file for sky in (self.data, *self.simulations) for own in sky for file in own.files]

    @property
    def every_path(self) -> list[Path]:
        """Those of the `headers`, and the ``potentials``."""
        return [*(file.path for file in self.headers), *self.potentials]

    def paths(self, index: int) -> list[Path]:
        """Return those of one simulation's maps."""
        return [file.path for split in self.simulations[index] for file in split.files]


def form_of(splits: Sequence[SplitFiles]) -> Form:
    """Return the form of the sky in these files or, with none, of one that we simulate."""
    if not splits:
        return "ours"
    return "maps" if any(split.files[0].kind == "map" for split in splits) else "harmonics"


class _Sums(NamedTuple):
    """What the files of one split hold, added up as far as that needs no transform."""

    maps: Maps | None
    harmonics: Harmonics | None


class FileSims(SimulatedSims):
    """Skies from ``files``. Whatever they lack is simulated, with these ``options``.

    ``deboosted`` says that the observer's motion was taken out of the data.
    """

    def __init__(
        self,
        instrument: Instrument,
        model: SkyModel,
        files: SkyFiles,
        *,
        deboosted: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(instrument, model, **options)
        self.files, self.simulated, self.is_isotropic = files, False, False
        self.data_form = form_of(files.data)
        if files.simulations:
            self.sims_form, self.motion_treatment = form_of(files.simulations[0]), "as_simulated"
            self.signal_has_noise = any(len(split.files) == 1 for split in files.simulations[0])
        if deboosted:
            self.motion_treatment = "deboosted"
        self._upcoming: int | None = None
        self._ahead: dict[int, Future[list[_Sums]]] = {}

    def data(self) -> Sky:
        self._require_unmasked(self.files.data)
        return self._sky(self.files.data, map(self._read, self.files.data), None)

    def sim(self, index: int) -> Sky:
        if not self.files.simulations:
            return super().sim(index)
        splits = self.files.simulations[index]
        if index == 0:
            self._require_unmasked(splits)
        sums = self._ahead.pop(index).result() if index in self._ahead else map(self._read, splits)
        sky = self._sky(splits, sums, self._potential(index))
        del sums  # So that the maps of only one sky are held.
        if self._upcoming == index + 1:
            reader, following = ThreadPoolExecutor(1), self.files.simulations[index + 1]
            self._ahead = {index + 1: reader.submit(lambda: list(map(self._read, following)))}
            reader.shutdown(wait=False)
        return sky

    def signal(self, index: int) -> Observation:
        splits = self.files.simulations[index]
        if not self.signal_has_noise:
            splits = [split.signal for split in splits]
        return self.instrument.observe(map(self._total, map(self._read, splits)), for_spectra=False)

    def key(self) -> Key:
        data = [(file_digest(own.files[0].path), repr(own.stated)) for own in self.files.data]
        stated = [repr(own.stated) for sky in self.files.simulations[:1] for own in sky]
        return {**super().key(), "data": data, "simulations": stated}

    def inputs(self, index: int) -> tuple[str, ...]:
        files = self.files
        paths = [*files.paths(index), *files.potentials[index:][:1]] if files.simulations else []
        return tuple(files.digests[path] for path in paths)

    def names(self, which: Which) -> list[list[str]]:
        if which != DATA and not (which.stream is Stream.SIMULATION and self.files.simulations):
            return super().names(which)
        splits = self.files.data if which == DATA else self.files.simulations[which.index]
        return [[str(file.path) for file in split.files] for split in splits]

    def expect(self, index: int) -> None:
        self._upcoming = index

    @cached_property
    def _masked_already(self) -> MaskedAlready:
        return MaskedAlready(self.instrument.geometry, self.instrument.apodized)

    def _require_unmasked(self, splits: Sequence[SplitFiles]) -> None:
        for split in splits:
            maps, harmonics = self._read(split.signal)
            if maps is None and harmonics is not None and self.instrument.apodized is not None:
                maps = self.instrument.to_pixels(harmonics[:1])
            if maps is not None and (sign := self._masked_already.find(maps[0])):
                raise InputError(
                    f"{split.files[0].path} was already masked: {sign}. Its power would come out "
                    "low. Give it as a map, with that mask's file under `masked_by`; or else cut "
                    "those pixels in `mask`"
                )

    def _potential(self, index: int) -> Harmonics | None:
        table, lmax = self.files.potential_table, self.files.potential_lmax
        if not (self.files.potentials and lmax):
            return None
        path, fiducial = self.files.potentials[index], self.model.fiducial.lensed["pp"]
        potential = fits.read_potential(path, lmax=lmax, table=table)
        ratio = np.median(cross_spectrum(potential, potential)[2:] / fiducial[2 : lmax + 1])
        if not 0.5 < ratio < 2:
            raise InputError(
                f"table {table} of {path} has {ratio:.3g} times the fiducial power of phi. "
                "Is it kappa? If phi is in another table, give `potential: {files: ..., table: 4}`"
            )
        return potential

    def _sky(
        self, splits: Sequence[SplitFiles], sums: Iterable[_Sums], potential: Harmonics | None
    ) -> Sky:
        def modulation(factor: Harmonics) -> Observation:
            signals = (self._total(self._read(split.signal)) for split in splits)
            return self.instrument.modulated(signals, factor)

        return Sky(self.instrument.observe(map(self._total, sums)), potential, modulation)

    def _total(self, sums: _Sums) -> Maps | Harmonics:
        """Return one split without its monopole and dipole. The input is overwritten."""
        maps, harmonics = sums
        if maps is None:
            assert harmonics is not None
            return harmonics
        maps[0] -= self.instrument.dipole_fit(maps[0])
        if harmonics is not None:
            maps += self.instrument.to_pixels(harmonics)
        return maps

    def _read(self, split: SplitFiles) -> _Sums:
        """Read one split. This runs beside other work, so it makes no transform."""
        files, stated = split
        maps = (self._read_map(file, stated) for file in files if file.kind == "map")
        harmonics = (self._read_alm(file, stated) for file in files if file.kind == "alm")
        return _Sums(_added(maps), _added(harmonics))

    def _read_alm(self, file: fits.SkyFile, stated: fits.MapConventions) -> Harmonics:
        polarized, lmax = self.instrument.polarized, self.instrument.sky_lmax
        harmonics = fits.read_alm(file, polarized=polarized, lmax=lmax, stated=stated)
        harmonics[0, multipoles(lmax) < 2] = 0
        return harmonics

    def _read_map(self, file: fits.SkyFile, stated: fits.MapConventions) -> Maps:
        instrument, mask = self.instrument, self.instrument.apodized
        sky = fits.read_map(
            file, polarized=instrument.polarized, stated=stated, geometry=instrument.geometry
        )
        if not sky.valid.all() and (mask is None or mask[~sky.valid].any()):
            raise InputError(
                f"{file.path} has NaN or UNSEEN pixels that the mask does not cut"
                + (", or is smaller than the mask" if file.image else "")
            )
        return sky.maps


def _added(terms: Iterator[NDArray[Any]]) -> NDArray[Any] | None:
    """Return the sum, in the memory of the first term, or None if there is none."""
    total = next(terms, None)
    for term in terms:
        total += term
    return total
