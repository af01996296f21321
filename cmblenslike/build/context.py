"""What every step of a build works from."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cmblenslike.build.estimators.reconstruction import Reconstruction
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.plan import Plan, by_date
from cmblenslike.build.screening.observer import require_stated_motion
from cmblenslike.build.screening.repeats import require_distinct_files
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.settings.instrument import FilterSettings
from cmblenslike.build.settings.parts import PartSettings, parts_of
from cmblenslike.build.skies.band_limit import sky_reach, sufficient_input_lmax
from cmblenslike.build.skies.combined import part_instrument
from cmblenslike.build.skies.files import (
    all_skies,
    are_maps,
    check_headers,
    common_frame,
    compared_files,
    data_files,
    with_available_fields,
)
from cmblenslike.build.skies.foregrounds import Foregrounds, sky_spectra
from cmblenslike.build.skies.instrument import Instrument
from cmblenslike.build.skies.transfer import with_filtering
from cmblenslike.build.store import Store
from cmblenslike.build.store.contents import Contents
from cmblenslike.experiment import LENSES_REACH, fiducial_for
from cmblenslike.fiducial import fiducial_arrays
from cmblenslike.maps.filter.optimal import DEFAULT_TOLERANCE
from cmblenslike.maps.fits import SkyFile
from cmblenslike.theory.cosmology import Fiducial


@dataclass(frozen=True, eq=False)
class BuildContext:
    """One part of a build, with every file that its settings name checked or read."""

    settings: PartSettings
    build: BuildSettings
    """The settings of the whole build."""
    fiducial: Fiducial
    instrument: Instrument
    observed: tuple[Instrument, ...]
    """That of each side of its maps. Parts on the same maps have the same objects here."""
    reconstruction: Reconstruction
    plan: Plan
    dated_plan: Plan
    """The same tasks as version 0.1 named them."""
    store: Store
    contents: Contents
    """The digests of the user's skies, if the simulations are files."""
    headers: Mapping[Path, SkyFile]
    """Of every map and every file of harmonics."""
    reach: int
    """The last multipole of the sky that matters behind the masks. The CMB's windows end there."""

    @staticmethod
    def from_settings(
        settings: BuildSettings, store: Path, fiducial: Fiducial | None, ranks: Ranks
    ) -> "BuildContext":
        """Return the first of `contexts_of`, which is all of a plain build."""
        return contexts_of(settings, store, fiducial, ranks)[0]


def contexts_of(
    settings: BuildSettings,
    store: Path,
    fiducial: Fiducial | None,
    ranks: Ranks,
    *,
    progress: bool = False,
) -> list[BuildContext]:
    """Check the files that the settings name, and find each part's records, without writing.

    The parameters are those of `cmblenslike.build.run.build`.
    """
    settings = ranks.on_first(partial(with_available_fields, settings))
    headers: dict[Path, SkyFile] = {}
    for maps in _observed(parts_of(settings)):
        headers |= ranks.on_first(partial(check_headers, maps))
    settings = settings.model_copy(update={"coordinates": common_frame(settings, headers)})
    model: dict[str, object]
    if fiducial is None:
        lmax = max(settings.lensed_lmax, settings.potential_lmax or 0, LENSES_REACH)
        fiducial = fiducial_for(settings.cosmology, lmax)
        model = {"camb": fiducial.origin.get("camb")}
    else:
        spectra = b"".join(array.tobytes() for array in fiducial_arrays(fiducial).values())
        model = {"cosmology": hashlib.sha256(spectra).hexdigest()}
    for truth in (None, settings.simulated_data, *settings.held_out):
        Foregrounds.from_settings(settings, fiducial, truth)  # It refuses a bad table.
    given = _observed(parts_of(settings))
    described = [Instrument.from_settings(maps, threads=ranks.threads) for maps in given]
    reach = settings.sky_lmax
    if settings.cmb or settings.has_data:
        reach = ranks.on_first(lambda: max(sky_reach(own, fiducial) for own in described))
    described = [described[given.index(maps)] for maps in _sides(parts_of(settings))]
    # One rank asks the file system, for all.
    settings, parts, stores = ranks.on_first(
        partial(_with_stores, settings, _sky_end(settings, reach, headers), fiducial, store, model)
    )
    distinct, chosen = _observed(parts), _sides(parts_of(settings))
    instruments = [described[chosen.index(maps)].with_settings(maps) for maps in distinct]
    instruments = [with_filtering(own, fiducial, headers, ranks) for own in instruments]
    instruments = [own.with_filled_holes(sky_spectra(settings, fiducial)) for own in instruments]
    observed = [tuple(instruments[distinct.index(s.observed)] for s in p.sides) for p in parts]
    reconstructions = [
        Reconstruction(part_instrument(part, sides), fiducial)
        for part, sides in zip(parts, observed, strict=True)
    ]
    for part, reconstruction in zip(parts, reconstructions, strict=True):
        if ranks.rank == 0 and not part.is_difference:
            require_stated_motion(part, reconstruction, fiducial.zeta)
    files = list(dict.fromkeys(path for maps in distinct for path in compared_files(maps)))
    contents = Contents.of(files, stores[0], ranks, progress=progress)
    if settings.has_simulation_files and ranks.rank == 0:
        for maps in distinct:
            require_distinct_files(maps, contents.digests)
    contexts = []
    for part, records, sides, own in zip(parts, stores, observed, reconstructions, strict=True):
        plan = ranks.on_first(partial(Plan, part, records, contents.digests.__getitem__))
        dated = ranks.on_first(partial(Plan, part, records, by_date))
        seeing = part, settings, fiducial, own.instrument, sides, own
        contexts.append(BuildContext(*seeing, plan, dated, records, contents, headers, reach))
    return contexts


def _sides(parts: Sequence[PartSettings]) -> list[PartSettings]:
    return [side.observed for part in parts for side in part.sides]


def _observed(parts: Sequence[PartSettings]) -> list[PartSettings]:
    """Return the maps that are read or simulated, each once."""
    sides = _sides(parts)
    return [maps for place, maps in enumerate(sides) if maps not in sides[:place]]


def _sky_end(settings: BuildSettings, reach: int, headers: Mapping[Path, SkyFile]) -> int:
    """Return where new skies end.

    They go on to ``reach`` only beside real maps, and only if more than the mean of that power
    matters or the simulations have it anyway.
    """
    matters = settings.estimators or "bb" in settings.cmb or settings.has_simulation_files
    if settings.simulations.sky_lmax or not (matters and are_maps(data_files(settings), headers)):
        return settings.sky_lmax
    skies = [sky for maps in _observed(parts_of(settings)) for sky in all_skies(maps)]
    files = [headers[path] for sky in skies for split in sky for path in split.paths]
    ends = [file.lmax or 0 for file in files if file.kind == "alm"]
    return max(settings.sky_lmax, min(reach, settings.most_sky_lmax, *ends))


def _with_stores(
    settings: BuildSettings,
    sky_end: int,
    fiducial: Fiducial,
    root: Path,
    model: Mapping[str, object],
) -> tuple[BuildSettings, list[PartSettings], list[Store]]:
    """Return the settings that the skies get, their parts, and the records of each.

    Records that were begun under an earlier version's defaults are finished with those. Otherwise
    today's, ``sky_end`` among them, are written into the settings, and so into the records' name.
    ``lensing`` and ``tau_nl`` share their records, unless one was begun without the other.
    ``model`` names the fiducial.
    """

    def choice(
        chosen: BuildSettings, *, together: bool
    ) -> tuple[BuildSettings, list[PartSettings], list[Store]]:
        parts = parts_of(chosen, together=together)
        return chosen, parts, [Store.for_work(root, {**part.work(), **model}) for part in parts]

    def begun(parts: Sequence[PartSettings], stores: Sequence[Store]) -> int:
        pairs = zip(parts, stores, strict=True)
        return sum(max(len(part.names), 1) for part, store in pairs if store.folder.exists())

    released = choice(settings, together=True)
    if all(store.folder.exists() for store in released[2]):
        return released
    ends = dict.fromkeys([sky_end, settings.sky_lmax])  # Version 0.2 had only the second.
    later = [_with_new_defaults(settings.with_sky_lmax(end), fiducial) for end in ends]
    choices = [choice(s, together=t) for s in (*later, settings) for t in (True, False)]
    return max(choices, key=lambda found: begun(*found[1:]))


def _with_new_defaults(settings: BuildSettings, fiducial: Fiducial) -> BuildSettings:
    if last := sufficient_input_lmax(settings, fiducial):
        simulations = settings.simulations.model_copy(update={"input_lmax": last})
        settings = settings.model_copy(update={"simulations": simulations})
    if settings.mask and settings.mask.pure_b is None and "bb" in settings.cmb:
        mask = settings.mask.model_copy(update={"pure_b": True})
        settings = settings.model_copy(update={"mask": mask})
    maps = {
        name: own.model_copy(update={"filter": _with_new_tolerance(own.filter)})
        if own.filter
        else own
        for name, own in settings.maps.items()
    }
    return settings.model_copy(
        update={"filter": _with_new_tolerance(settings.filter), "maps": maps}
    )


def _with_new_tolerance(solver: FilterSettings) -> FilterSettings:
    if solver.kind == "optimal" and "tolerance" not in solver.model_fields_set:
        return solver.model_copy(update={"tolerance": DEFAULT_TOLERANCE})
    return solver
