"""The files of skies that the settings name, checked before any is read."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cmblenslike.base.errors import InputError
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.settings.instrument import MapFile, numbered
from cmblenslike.build.settings.maps import ObservedMaps
from cmblenslike.build.settings.reconstructions import ReconstructionSettings
from cmblenslike.build.sims.files import SkyFiles, SplitFiles
from cmblenslike.maps import fits
from cmblenslike.maps.checks.repeats import INDEPENDENT_SKIES
from cmblenslike.maps.frames import Frame


def with_available_fields(settings: BuildSettings) -> BuildSettings:
    """Give each estimator that is unset the temperature alone, if the data have nothing else."""
    files = [split.data.file for split in settings.splits if split.data]
    if not files or any(len(fits.inspect(path).columns) >= 3 for path in files):
        return settings

    def settled(wanted: ReconstructionSettings | None) -> ReconstructionSettings | None:
        stated = {"estimator", "polarization_range"}
        if not wanted or wanted.source == "rotation" or wanted.model_fields_set & stated:
            return wanted
        return wanted.model_copy(update={"estimator": "temperature"})

    others = {name: settled(wanted) for name, wanted in settings.reconstructions.items()}
    blocks = {"lensing": settled(settings.lensing), "tau_nl": settled(settings.tau_nl)}
    return settings.model_copy(update={**blocks, "reconstructions": others})


def checked_files(
    settings: BuildSettings, maps: ObservedMaps
) -> tuple[SkyFiles, list[fits.SkyFile]]:
    """Return those of some maps' skies, and the header of every file that the maps need.

    A file that is missing, cut short or in other pixels is refused.
    """
    wanted, headers = settings.simulations, list[fits.SkyFile]()

    def checked(paths: Sequence[Path], stated: fits.MapConventions) -> SplitFiles:
        found = [fits.check_sky(p, polarized=settings.polarized, stated=stated) for p in paths]
        headers.extend(found)
        return SplitFiles(found, stated)

    sources = [split.simulations for split in maps.splits if split.simulations]
    numbers = range(wanted.first, wanted.first + wanted.count) if sources else []
    phi = wanted.potential_files
    files = SkyFiles(
        [checked([split.data.file], split.data.stated) for split in maps.splits if split.data],
        [
            [checked([numbered(p, n) for p in (s.files, s.noise) if p], s.stated) for s in sources]
            for n in numbers
        ],
        [numbered(phi.files, number) for number in numbers] if phi else [],
        phi.table if phi else 1,
        settings.potential_lmax or 0,
    )
    others: list[MapFile | None] = [split.noise.variance for split in maps.splits]
    others += maps.filter.templates
    headers += map(fits.check_potential, files.potentials)
    headers += [fits.inspect(source.file) for source in others if source]
    headers += [fits.inspect(settings.car.file)] if settings.car and settings.car.file else []
    for header in headers:
        header.require_pixels_of(settings.geometry)
    if maps.mask and maps.mask.map:  # Its reader judges its pixels, since it may regrade them.
        headers.append(fits.inspect(maps.mask.map.file))
    return files, headers


def common_frame(stated: Frame | None, headers: Sequence[fits.SkyFile]) -> Frame | None:
    """Return the coordinates, if they are ``stated`` or any header gives them. They must agree."""
    frames = {header.coordinates: str(header.path) for header in headers if header.coordinates}
    if stated:
        frames[stated] = "`coordinates`"
    if len(frames) > 1:
        found = ", ".join(f"{source} is {frame}" for frame, source in frames.items())
        raise InputError(f"the files are in different coordinates: {found}")
    return next(iter(frames), None)


def require_distinct_files(
    files: SkyFiles, digests: Mapping[Path, str], *, noiseless: bool
) -> None:
    """Refuse two skies that have a file's bytes in common. The splits of one sky may.

    Skies that are ``noiseless`` may also share a noise file of zeros.
    """
    owners: dict[str, tuple[int, Path]] = {}
    for sky, splits in enumerate([files.data, *files.simulations]):
        for file in (file for split in splits for file in split.files[: 1 if noiseless else None]):
            owner, original = owners.setdefault(digests[file.path], (sky, file.path))
            if owner != sky:
                fault = "given for two skies" if file.path == original else f"a copy of {original}"
                raise InputError(f"{file.path} is {fault}. {INDEPENDENT_SKIES}")
