"""The user's data and simulations, from FITS files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.build.screening.power_check import PowerCheck
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.settings.instrument import FileConventions, MapFile, numbered
from cmblenslike.build.settings.reconstructions import ReconstructionSettings
from cmblenslike.build.skies.instrument import Instrument, Observation
from cmblenslike.build.skies.simulated import Sky
from cmblenslike.build.store.records import Record
from cmblenslike.maps import fits
from cmblenslike.maps.dipole import DipoleFit
from cmblenslike.maps.frames import Frame
from cmblenslike.maps.grids import Harmonics, Maps
from cmblenslike.maps.harmonics import cmb_spectra, cross_spectrum, multipoles
from cmblenslike.theory.cosmology import Fiducial


class SplitFiles(NamedTuple):
    """The files that add up to one split, the signal first, and what is stated about them."""

    paths: list[Path]
    conventions: FileConventions


def data_files(settings: BuildSettings) -> list[SplitFiles]:
    """Return the files of the data."""
    return [SplitFiles([s.data.file], s.data) for s in settings.splits if s.data]


def simulation_files(settings: BuildSettings, index: int) -> list[SplitFiles]:
    """Return the files of one simulation, counted from zero."""
    number = settings.simulations.first + index
    sources = [split.simulations for split in settings.splits if split.simulations]
    return [SplitFiles([numbered(p, number) for p in (s.files, s.noise) if p], s) for s in sources]


def potential_file(settings: BuildSettings, index: int) -> Path | None:
    """Return the harmonics of one simulation's input lensing potential, if there are any."""
    source = settings.simulations.potential_files
    return numbered(source.files, settings.simulations.first + index) if source else None


def all_skies(settings: BuildSettings) -> Iterator[list[SplitFiles]]:
    """Yield the files of the data, and then those of each simulation from files."""
    yield data_files(settings)
    for index in range(settings.simulations.count if settings.has_simulation_files else 0):
        yield simulation_files(settings, index)


def compared_files(settings: BuildSettings) -> list[Path]:
    """Return every file of a sky or of its potential, if the simulations are files."""
    if not settings.has_simulation_files:
        return []
    skies = [path for splits in all_skies(settings) for split in splits for path in split.paths]
    return skies + _potential_files(settings)


def _potential_files(settings: BuildSettings) -> list[Path]:
    indices = range(settings.simulations.count)
    return [path for index in indices if (path := potential_file(settings, index))]


def with_available_fields(settings: BuildSettings) -> BuildSettings:
    """Give each estimator that is unset the temperature alone, if the data have nothing else."""
    files = [path for split in data_files(settings) for path in split.paths]
    if not files or any(len(fits.inspect(path).columns) >= 3 for path in files):
        return settings

    def settled(wanted: ReconstructionSettings | None) -> ReconstructionSettings | None:
        if not wanted or wanted.model_fields_set & {"estimator", "polarization_range"}:
            return wanted
        return wanted.model_copy(update={"estimator": "temperature"})

    others = {name: settled(wanted) for name, wanted in settings.reconstructions.items()}
    blocks = {"lensing": settled(settings.lensing), "tau_nl": settled(settings.tau_nl)}
    return settings.model_copy(update={**blocks, "reconstructions": others})


def check_headers(settings: BuildSettings) -> dict[Path, fits.SkyFile]:
    """Return every file's header, and refuse one that is missing, cut short or in other pixels."""
    headers = [fits.check_potential(path) for path in _potential_files(settings)]
    headers += [
        fits.check_sky(path, polarized=settings.polarized, stated=conventions.stated)
        for splits in all_skies(settings)
        for paths, conventions in splits
        for path in paths
    ]
    others: list[MapFile | None] = [split.noise.variance for split in settings.splits]
    others += settings.filter.templates
    others += [settings.mask.map] if settings.mask else []
    headers += [fits.inspect(source.file) for source in others if source]
    headers += [fits.inspect(settings.car.file)] if settings.car and settings.car.file else []
    for header in headers:
        header.require_pixels_of(settings.geometry)
    return {header.path: header for header in headers}


def are_maps(splits: Sequence[SplitFiles], headers: Mapping[Path, fits.SkyFile]) -> bool:
    """Tell whether a sky's signal is read from maps. Any other sky ends at `sky_lmax`."""
    return any(headers[split.paths[0]].kind == "map" for split in splits)


def common_frame(settings: BuildSettings, headers: Mapping[Path, fits.SkyFile]) -> Frame | None:
    """Return the coordinates, if any header or the settings give them. They must agree."""
    frames = {
        header.coordinates: str(path) for path, header in headers.items() if header.coordinates
    }
    if settings.coordinates:
        frames[settings.coordinates] = "`coordinates`"
    if len(frames) > 1:
        found = ", ".join(f"{source} is {frame}" for frame, source in frames.items())
        raise InputError(f"the files are in different coordinates: {found}")
    return next(iter(frames), None)


class _Sums(NamedTuple):
    """What the files of one split hold, added up as far as that needs no transform."""

    maps: Maps | None
    harmonics: Harmonics | None


class FileSkies:
    """Reads skies, and stops at one that fails the ``check``."""

    def __init__(
        self,
        instrument: Instrument,
        fiducial: Fiducial,
        headers: Mapping[Path, fits.SkyFile],
        check: PowerCheck | None = None,
    ) -> None:
        self._check = check
        self.instrument, self.fiducial, self.headers = instrument, fiducial, headers
        self.upcoming: int | None = None
        """A simulation that is read in the background, once the one before it is returned."""
        self._ahead: dict[int, Future[list[_Sums]]] = {}

    def data(self) -> Sky:
        """Return the data."""
        splits = data_files(self.instrument.settings)
        return self._sky(splits, map(self._read, splits), None)

    def simulation(self, index: int) -> Sky:
        """Return one simulation, counted from zero."""
        settings = self.instrument.settings
        splits = simulation_files(settings, index)
        sums = self._ahead.pop(index).result() if index in self._ahead else map(self._read, splits)
        sky = self._sky(splits, sums, self._potential(index))
        del sums  # So that the maps of only one sky are held.
        if self.upcoming == index + 1:
            reader, following = ThreadPoolExecutor(1), simulation_files(settings, index + 1)
            self._ahead = {index + 1: reader.submit(lambda: list(map(self._read, following)))}
            reader.shutdown(wait=False)
        return sky

    def signal(self, index: int) -> Observation:
        """Return one simulation, unchecked and unpurified, without any noise in other files."""
        splits = simulation_files(self.instrument.settings, index)
        if self.instrument.settings.has_signal_files:
            splits = [SplitFiles(paths[:1], conventions) for paths, conventions in splits]
        totals = (self._total(self._read(split)) for split in splits)
        return self.instrument.observe(totals, for_spectra=False)

    def _potential(self, index: int) -> Harmonics | None:
        settings = self.instrument.settings
        source, path = settings.simulations.potential_files, potential_file(settings, index)
        if not (source and path and (lmax := settings.potential_lmax)):
            return None
        potential = fits.read_potential(path, lmax=lmax, table=source.table)
        ratio = np.median(
            cross_spectrum(potential, potential)[2:] / self.fiducial.lensed["pp"][2 : lmax + 1]
        )
        if not 0.5 < ratio < 2:
            raise InputError(
                f"table {source.table} of {path} has {ratio:.3g} times the fiducial power of phi. "
                "Is it kappa? If phi is in another table, give `potential: {files: ..., table: 4}`"
            )
        return potential

    def _sky(
        self, splits: Sequence[SplitFiles], sums: Iterable[_Sums], potential: Harmonics | None
    ) -> Sky:
        instrument = self.instrument
        observation = instrument.observe(map(self._total, sums))
        own, inputs = [observation.spectra], Record()
        if len(splits) > 1:
            own = [cmb_spectra(harmonics, harmonics) for harmonics in observation.harmonics]
            inputs = Record(splits=own)
        if self._check:
            self._check([split.paths for split in splits], observation.harmonics, own)

        def modulated(field: Harmonics) -> Iterator[Maps]:
            # f varies on scales far above the beam, so it may multiply the beamed signal.
            factor = instrument.grid.synthesize(field, spin=0, threads=instrument.threads)
            for paths, conventions in splits:
                signal = self._total(self._read(SplitFiles(paths[:1], conventions)))
                yield factor * instrument.to_pixels(signal)

        return Sky(
            observation,
            potential,
            lambda field: instrument.observe(modulated(field), for_spectra=False),
            inputs,
        )

    def _total(self, sums: _Sums) -> Maps | Harmonics:
        """Return one split without its monopole and dipole. The input is overwritten."""
        maps, harmonics = sums
        if maps is None:
            assert harmonics is not None
            return harmonics
        maps[0] -= self._dipole(maps[0])
        if harmonics is not None:
            maps += self.instrument.to_pixels(harmonics)
        return maps

    def _read(self, split: SplitFiles) -> _Sums:
        """Read one split. This runs beside other work, so it makes no transform."""
        files, stated = [self.headers[path] for path in split.paths], split.conventions.stated
        maps = (self._read_map(file, stated) for file in files if file.kind == "map")
        harmonics = (self._read_alm(file, stated) for file in files if file.kind == "alm")
        return _Sums(_added(maps), _added(harmonics))

    def _read_alm(self, file: fits.SkyFile, stated: fits.MapConventions) -> Harmonics:
        settings = self.instrument.settings
        lmax = settings.sky_lmax
        harmonics = fits.read_alm(file, polarized=settings.polarized, lmax=lmax, stated=stated)
        harmonics[0, multipoles(lmax) < 2] = 0
        return harmonics

    def _read_map(self, file: fits.SkyFile, stated: fits.MapConventions) -> Maps:
        mask, settings = self.instrument.apodized, self.instrument.settings
        sky = fits.read_map(
            file, polarized=settings.polarized, stated=stated, geometry=settings.geometry
        )
        if not sky.valid.all() and (mask is None or mask[~sky.valid].any()):
            raise InputError(
                f"{file.path} has NaN or UNSEEN pixels that the mask does not cut"
                + (", or is smaller than the mask" if file.image else "")
            )
        return sky.maps

    @cached_property
    def _dipole(self) -> DipoleFit:
        """Monopole and dipole can be far above the rest, and a mask would spread them."""
        instrument = self.instrument
        return DipoleFit(instrument.grid, instrument.apodized, threads=instrument.threads)


def _added(parts: Iterator[NDArray[Any]]) -> NDArray[Any] | None:
    """Return the sum, in the memory of the first part, or None if there is none."""
    total = next(parts, None)
    for part in parts:
        total += part
    return total
