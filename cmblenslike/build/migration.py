"""Taking over the records of a store of format 1 or 2. No other module knows those formats.

Such a store has a folder for each set of maps, with up to one reconstruction of each source in
every record. The folder's ``settings.json`` says what it holds. A build copies the records that it
needs into today's folders, one whole file at a time, and changes nothing that was there. So a kill
loses nothing, and other settings can still take over theirs.
"""

import json
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain, islice, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.files import atomic_write, read_archive, short_digest
from cmblenslike.build.assemble.maps import NamedMaps, Survey, as_plain
from cmblenslike.build.keys import fingerprint
from cmblenslike.build.matching import Matched
from cmblenslike.build.pipeline import Pipeline
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.settings.maps import ObservedMaps
from cmblenslike.build.settings.reconstructions import ReconstructionSettings
from cmblenslike.build.settings.simulations import HeldOutSettings
from cmblenslike.build.sims import DATA, Sims, Stream, Which, Wrapped
from cmblenslike.build.sims.files import FileSims
from cmblenslike.build.sims.splits import Difference, Splits
from cmblenslike.build.store import FORMAT, Store, file_digest
from cmblenslike.build.store.records import Record, Task, to_record
from cmblenslike.build.work import spectra_of
from cmblenslike.experiment.foreground_settings import TracerSourceSettings
from cmblenslike.formats.spectrum_table import SpectrumTable
from cmblenslike.maps.grids import lmax_of
from cmblenslike.maps.harmonics import truncate
from cmblenslike.theory.cosmology import LENSING_MARGIN

Arrays = dict[str, NDArray[Any]]
_KEPT_NOTES = "earlier"  # Copies of the old folders' notes, for when those have been deleted.
_SHARED = ("cosmology", "camb", "nside", "car", "lmax", "foregrounds", "stripes", "simulated_data")
_OF_ESTIMATOR = {"estimator", "cmb_range", "polarization_range", "joint_filter", "b_modes"}
_OF_ESTIMATOR |= {"weights", "hardened_against", "second_estimator"}
_RENAMED = {"with_data": "data_sim", "with_previous": "sim_sim"}
_RENAMED["split_noise_with_previous"] = "sim_sim_split_noise"


class EarlierStoreWarning(UserWarning):
    """A store of an earlier format has been taken over, or sets where a build's skies end."""


@dataclass(frozen=True, eq=False)
class _Folder:
    """One folder of an earlier format, and its ``settings.json``."""

    path: Path
    note: Mapping[str, Any]

    @property
    def sides(self) -> list[tuple[Mapping[str, Any], list[int]]]:
        """The note of the maps, or of the two in a difference, and the splits that were taken."""
        whole = [[self.note, list(range(len(self.note["splits"])))]]
        model = {key: self.note[key] for key in ("camb", "cosmology") if key in self.note}
        return [(note | model, splits) for note, splits in self.note.get("sides", whole)]

    @property
    def modulation_lmax(self) -> int:
        """Where the modulation of a sky with a true tau_NL ended."""
        return int(self.note.get("modulation_lmax", self.note["reaches"][2] or 64))

    @property
    def input_lmax(self) -> int:
        """Where its skies' input ended."""
        usual = self.note["reaches"][0] + LENSING_MARGIN
        return int(self.note["simulations"].get("input_lmax", usual))

    @property
    def is_pure(self) -> bool:
        """Whether its spectra have what purifies BB."""
        return bool(self.note.get("mask", {}).get("pure_b"))

    def shows(self, note: Mapping[str, Any], maps: ObservedMaps, survey: Survey) -> bool:
        """Tell whether one of its `sides` has the skies of ``maps``, wherever those end."""
        settings, old = survey.settings, json.loads(json.dumps(note))
        for split in old["splits"]:
            for key in "files", "noise":
                split.get("simulations", {}).pop(key, None)
        old.get("mask", {}).pop("pure_b", None)
        del old["filter"]["tolerance"]
        wanted, potential = old["simulations"], old["simulations"].get("potential")
        # The frame was noted only where it mattered.
        is_placed = settings.frame != "galactic" and _depends_on_frame(settings, maps)
        found = {key: old[key] for key in (*_SHARED, "splits", "mask", "filter") if key in old} | {
            "simulations": {key: wanted[key] for key in ("seed", "doppler") if key in wanted},
            "coordinates": old.get("coordinates", "galactic") if is_placed else settings.frame,
            "polarized": old["polarized"],
            "pixel_window": bool(old.get("pixel_window")),
            "lensed_lmax": old["reaches"][0],
            "noise_of": old.get("noise_of", ""),
            "potential_table": potential["table"] if isinstance(potential, dict) else 1,
        }
        if old.get("simulated_data", {}).get("tau_NL"):
            found["modulation_lmax"] = self.modulation_lmax
        is_elsewhere = old.get("coordinates", settings.frame) != settings.frame
        return not is_elsewhere and _describes(found, partial(survey.description, maps))

    def has_estimator(self, wanted: ReconstructionSettings, sims: Sims, tolerance: float) -> bool:
        """Tell whether its records have that of ``wanted``, filtered at least as closely."""
        splits, old = len(sims.instrument.noises), self.note.get(wanted.key)
        matched = len(sims.tasks) if isinstance(sims, Matched) else 0
        if old is None or self.note["simulations"]["power_matching"] != matched:
            return False
        is_coadd = old.get("across_splits") is False or splits == 1
        solver = self.note["filter"]
        reach = self.note["reaches"][1 if wanted.key == "lensing" else 2]
        # Version 0.2 went no higher than 0.01, whatever was asked.
        is_close = solver["kind"] != "optimal" or min(solver["tolerance"], 0.01) <= tolerance

        def stated(*, with_defaults: bool = False) -> Any:
            return as_plain(
                wanted.model_dump(include=_OF_ESTIMATOR, exclude_defaults=not with_defaults)
            )

        is_alike = _describes({key: old[key] for key in _OF_ESTIMATOR & old.keys()}, stated)
        is_paired_alike = is_coadd == (wanted.pairing(splits) == "coadd")
        return is_alike and is_paired_alike and is_close and reach == wanted.lmax


def _describes(old: Any, stated: Callable[..., Any]) -> bool:
    """Tell whether an old note, with every value that was set, has the settings of today's."""

    def within(some: Any, every: Any) -> bool:
        if isinstance(some, dict) and isinstance(every, dict):
            return all(key in every and within(own, every[key]) for key, own in some.items())
        if isinstance(some, list) and isinstance(every, list) and len(some) == len(every):
            return all(map(within, some, every))
        return bool(some == every)

    return within(stated(), old) and within(old, stated(with_defaults=True))


def _depends_on_frame(settings: BuildSettings, maps: ObservedMaps) -> bool:
    truths = filter(None, (settings.simulated_data, *settings.held_out))
    scanned = any(split.noise.contrast != 1 for split in maps.splits)
    scanned |= any(truth.noise_contrast for truth in truths)
    is_cut = maps.mask and maps.mask.sky_fraction < 1
    return bool(scanned or settings.simulations.doppler or is_cut)


def _folders(root: Path) -> list[_Folder]:
    notes = {path.stem: path for path in root.glob(f"{_KEPT_NOTES}/*.json")}
    notes |= {path.parent.name: path for path in root.glob("*/settings.json")}
    return [_Folder(root / name, json.loads(notes[name].read_text())) for name in sorted(notes)]


def with_earlier_skies(survey: Survey, root: Path) -> BuildSettings:
    """Return the settings whose skies are those of the store, if an earlier version began them.

    Skies of two kinds cannot be mixed. So where the settings are silent, the skies end where the
    stored ones do, and BB stays unpurified if it was. A warning gives those values.
    """
    settings = survey.settings
    wanted, least = settings.simulations, settings.least_sky_lmax
    every = settings.every_observed.values()
    begun = [f for f in _folders(root) if any(f.shows(f.sides[0][0], own, survey) for own in every)]
    if not begun or settings.sky_lmax != least:
        return settings
    usual = wanted.input_lmax or survey.shortest_input(least)
    ends = [usual] if wanted.input_lmax else range(usual, settings.unlensed_lmax + 1)
    if not (begun := [folder for folder in begun if folder.input_lmax in ends]):
        return settings
    last, lines = min(folder.input_lmax for folder in begun), []
    settings = settings.with_simulations(sky_lmax=least, input_lmax=last)
    if last != usual:
        lines.append(f"`simulations.input_lmax: {last}`")
    if settings.has_data and settings.mask and not wanted.sky_lmax:
        lines.append(f"`simulations.sky_lmax: {least}`")
    mask = settings.mask
    is_open = mask and "bb" in settings.cmb and "pure_b" not in mask.model_fields_set
    if mask and is_open and not any(folder.is_pure for folder in begun):
        settings = settings.model_copy(update={"mask": mask.model_copy(update={"pure_b": False})})
        lines.append("`mask.pure_b: false`")
    if lines:
        text = f"an earlier version began {root} with {' and '.join(lines)}, so this build has that"
        warnings.warn(f"{text}. For today's defaults, give another store", EarlierStoreWarning, 2)
    return settings


class _Wanted(NamedTuple):
    """Records that today's store should have."""

    store: Store
    tasks: Sequence[Task]
    sims: Sims
    convert: Callable[[Arrays], Record]
    folders: Sequence[_Folder]
    """The old ones that have this kind of record, of whichever skies."""


_Move = tuple[_Wanted, Task, _Folder, Path, bool]


class Migration:
    """The records of earlier formats under ``root`` that a pipeline of some ``maps`` can use."""

    def __init__(self, maps: NamedMaps, pipeline: Pipeline, root: Path) -> None:
        self._maps, self._settings, self._pipeline, self._root = maps, maps.settings, pipeline, root
        self._is_same_sky = cache(self._compare_sky)

    def carry_out(self) -> None:
        """Copy them into today's folders, and say so."""
        taken: list[_Folder] = []
        for wanted, task, folder, path, is_dated in self.moves:
            # Version 0.1 knew files by date, and left the dipole in harmonics. So it is checked.
            read = {task.index, max(task.index - 1, 0) if task.kind == "simulation" else task.index}
            skies = [DATA, *(Which(Stream.SIMULATION, index) for index in read if is_dated)]
            if not all(self._is_same_sky(folder, wanted.sims, which) for which in skies):
                continue
            if folder not in taken:
                with atomic_write(self._root / _KEPT_NOTES / f"{folder.path.name}.json") as stream:
                    stream.write(json.dumps(folder.note).encode())
            record = wanted.convert(read_archive(path, **FORMAT)[0])
            if is_dated and "pseudo" in record:  # Those lack the spectra of each split.
                record = spectra_of(wanted.sims.sim(task.index), each_split=True)
            wanted.store.write(task, record)
            taken.append(folder)
        if taken:
            names = ", ".join(dict.fromkeys(folder.path.name for folder in taken))
            warnings.warn(
                f"{self._root} has an earlier format, and {len(taken)} records were migrated. "
                f"Their old folders ({names}) are unchanged: delete them once no build needs them",
                EarlierStoreWarning,
                2,
            )

    @cached_property
    def moves(self) -> list[_Move]:
        """Each record that is lacking, its old file, and whether that was named by dates."""
        folders, moves = [own for own in _folders(self._root) if own.path.is_dir()], list[_Move]()
        for wanted in self._wanted(folders) if folders else ():
            fitting = [own for own in wanted.folders if self._has_skies(own, wanted.sims)]
            for task in wanted.tasks:
                if fitting and task not in wanted.store:
                    moves += islice(self._possible_moves(wanted, task, fitting), 1)
        return moves

    def _wanted(self, folders: Sequence[_Folder]) -> Iterator[_Wanted]:
        spectra, named = self._pipeline.workers(self._root)
        for own in spectra:
            is_pure = own.sims.instrument.purifier is not None
            fitting = [f for f in folders if f.is_pure or not is_pure]
            tasks, convert = list(chain(*own.stages.values())), partial(_spectra, is_pure=is_pure)
            yield _Wanted(own.store, tasks, own.sims, convert, fitting)
        for name, worker in named.items():
            wanted, sims = self._settings.named[name], worker.sims
            tolerance = self._settings.observed(wanted.maps).filter.tolerance
            fitting = [f for f in folders if f.has_estimator(wanted, sims, tolerance)]
            tasks = list(chain(*worker.stages.values()))
            yield _Wanted(worker.store, tasks, sims, partial(_estimates, wanted.key), fitting)
            if isinstance(sims, Matched):
                store = Store.for_key(self._root, sims.records_key)
                yield _Wanted(store, sims.tasks, sims, _matching, fitting)

    def _has_skies(self, folder: _Folder, sims: Sims) -> bool:
        ours, settings, observed = _sides(sims), self._settings, self._maps.observed
        is_usual = settings.sky_lmax == settings.least_sky_lmax
        if not is_usual or folder.input_lmax != settings.unlensed_lmax:
            return False
        if [splits for _, splits in ours] != [splits for _, splits in folder.sides]:
            return False
        # No earlier version combined frequencies, so each side is one that is observed.
        return all(
            own in observed and folder.shows(note, observed[own], self._maps.survey)
            for (own, _), (note, _) in zip(ours, folder.sides, strict=True)
        )

    def _possible_moves(
        self, wanted: _Wanted, task: Task, folders: list[_Folder]
    ) -> Iterator[_Move]:
        """Yield one for each old file that has all that ``task`` needs."""
        kinds = ["simulation", "unpaired"] if task.kind == "unpaired" else [task.kind]
        kinds = ["power"] if wanted.convert is _matching else kinds
        truth, reads_files = "", bool(task.inputs) and task.kind != "held_out"
        if task.kind == "held_out":
            truths = [fingerprint(group.truth) for group in self._pipeline.held_out]
            group = self._settings.held_out[truths.index(task.inputs[0])]
            truth, lmax = _truth_text(group), self._settings.modulation_lmax
            folders = [own for own in folders if own.modulation_lmax == lmax or not group.tau_NL]
        for folder, by_date, kind in product(folders, (False, True), kinds):
            name = _old_name(folder, wanted.sims, kind, task.index, by_date, truth)
            for path in _found(folder, name, task.index):
                yield wanted, task, folder, path, by_date and reads_files

    def _compare_sky(self, folder: _Folder, sims: Sims, which: Which) -> bool:
        """Tell whether a sky's files still give the spectra in its old record."""
        if not sims.is_foreign or "sides" in folder.note:
            return True
        kinds = ["data"] if which == DATA else ["simulation", "unpaired"]
        names = [_old_name(folder, sims, k, which.index, d) for k in kinds for d in (True, False)]
        if not (paths := [path for name in names for path in _found(folder, name, which.index)]):
            return which == DATA
        stored, sky = read_archive(paths[0], **FORMAT)[0], sims.observed[0].sky(which)
        found = sky.observation.spectra
        pairs: list[tuple[NDArray[Any], NDArray[Any]]] = [
            (stored[f"pseudo/{n}"][2:], found[n][2:]) for n in ("tt", "ee") if n in found
        ]
        if sky.potential is not None and "potential" in stored:
            old = stored["potential"]
            pairs.append((old, truncate(sky.potential, lmax_of(old))))
        is_same = all(np.median(np.abs(a - b) - 1e-4 * np.abs(a)) <= 0 for a, b in pairs)
        return is_same and np.allclose(pairs[0][0][:29], pairs[0][1][:29], rtol=1e-2)


def _sides(sims: Sims) -> list[tuple[Sims, list[int]]]:
    if isinstance(sims, Matched):
        return _sides(sims.inner)
    if isinstance(sims, Difference):
        return _sides(sims.inner) + _sides(sims.other)
    if isinstance(sims, Splits):
        return [(sims.inner, sims.chosen)]
    return [(sims, list(range(len(sims.instrument.noises))))]


def _old_name(
    folder: _Folder, sims: Sims, kind: str, index: int, by_date: bool, truth: str = ""
) -> str:
    """Return a record's name, which had a digest of any truth, power matching and files."""
    read = (own.inner if isinstance(own, Wrapped) else own for own in sims.observed)
    files = [own.files for own in read if isinstance(own, FileSims) and own.files.simulations]
    variant, paths = truth, list[Path]()
    if files and kind not in ("power", "n1", "held_out"):
        matched = range(folder.note["simulations"]["power_matching"])
        variant = " ".join(_old_name(folder, sims, "power", own, by_date) for own in matched)
    if files and kind not in ("data", "n1", "held_out"):
        skies = [index, max(index - 1, 0)] if kind == "simulation" else [index]
        paths = [path for sky in skies for own in files for path in own.paths(sky)]
        paths += files[0].potentials[index : index + 1]
    inputs = [
        (p.name, p.stat().st_size, p.stat().st_mtime_ns) if by_date else files[0].digests[p]
        for p in paths
    ]
    suffix = f"-{short_digest(repr([variant, inputs]))}" if variant or inputs else ""
    return f"{kind}-{index:05d}{suffix}.npz"


def _found(folder: _Folder, name: str, index: int) -> list[Path]:
    """Return a record's file, if there is one. Format 2 had a folder for each further hundred."""
    places = folder.path, folder.path / f"{index - index % 100:05d}"
    return [place / name for place in places if (place / name).is_file()]


def _truth_text(group: HeldOutSettings) -> str:
    """Return what named a held-out sky: its JSON, and the digests of its tables."""
    later = ["noise_power", "noise_stripes", "foregrounds", "extra_beam", "polarization_angle"]
    keys = TracerSourceSettings.model_fields.keys()
    newer = {name: keys - own.model_fields_set for name, own in group.foregrounds.items()}
    unset = dict.fromkeys(set(later) - group.model_fields_set, True)
    text = group.model_dump_json(exclude={"foregrounds": newer, "count": True, **unset})
    values = (value for component in group.foregrounds.values() for _, value in component)
    return "\n".join([text, *(file_digest(v.file) for v in values if isinstance(v, SpectrumTable))])


def _spectra(old: Arrays, *, is_pure: bool) -> Record:
    unwanted = () if is_pure else ("pseudo/bc", "pseudo/cc")
    kinds = "pseudo/", "parity/", "unlensed/", "lensed/"
    new = {name: a for name, a in old.items() if name.startswith(kinds) and name not in unwanted}
    for name in (name.removeprefix("split_0/") for name in old if name.startswith("split_0/")):
        rows = (old.get(f"split_{split}/{name}") for split in range(len(old)))
        new[f"splits/{name}"] = np.array([row for row in rows if row is not None])
    return to_record(new)


def _estimates(key: str, old: Arrays) -> Record:
    own = ["filtered", "potential", "with_input", "input", "n1"] if key == "lensing" else ["field"]
    new = {name: old[name] for name in own if name in old}
    for name in "power", "split_noise", *_RENAMED:
        if f"{name}/{key}" in old:
            new[_RENAMED.get(name, name)] = old[f"{name}/{key}"]
    for name in "estimate", "change":
        if both := [old[own] for own in (f"{name}/{key}", f"{name}/{key}.second") if own in old]:
            new[name] = np.array(both)
    return to_record(new)


def _matching(old: Arrays) -> Record:
    return {"matching": old["power"]}
