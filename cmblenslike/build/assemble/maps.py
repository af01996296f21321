"""The `Sims` that each name under ``maps`` stands for."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any, Self, TypeVar, cast

from cmblenslike.base.errors import InputError
from cmblenslike.build.assemble.files import (
    checked_files,
    common_frame,
    require_distinct_files,
    with_available_fields,
)
from cmblenslike.build.assemble.foregrounds import foregrounds_of, truth_of
from cmblenslike.build.assemble.instrument import instrument_of, with_filled_holes
from cmblenslike.build.keys import Key
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.settings.instrument import FilterSettings, MaskSettings
from cmblenslike.build.settings.maps import MAIN_MAPS, MapsSettings, ObservedMaps
from cmblenslike.build.settings.simulations import SkyTruth
from cmblenslike.build.sims import Sims
from cmblenslike.build.sims.combined import Combined
from cmblenslike.build.sims.files import FileSims, SkyFiles, form_of
from cmblenslike.build.sims.filtered import Filtered
from cmblenslike.build.sims.simulated import SimulatedSims
from cmblenslike.build.sims.splits import Difference, Splits
from cmblenslike.build.store import file_digest
from cmblenslike.build.store.contents import digests_of
from cmblenslike.experiment import LENSES_REACH, fiducial_for
from cmblenslike.fiducial import fiducial_arrays
from cmblenslike.maps.band_limit import last_input, sky_reach, sufficient_input_lmax
from cmblenslike.maps.foregrounds import SkyModel
from cmblenslike.maps.instrument import Instrument
from cmblenslike.maps.lensing import Doppler
from cmblenslike.maps.pure_b import Purifier
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.frequencies import boost_factor

_Sims = TypeVar("_Sims", bound=Sims)
# All that the skies of some maps depend on. The simulations' files are known one by one instead.
_DESCRIBED: dict[str, Any] = {
    **dict.fromkeys(["cosmology", "nside", "car", "lmax", "foregrounds", "stripes"], True),
    **dict.fromkeys(["splits", "mask", "filter", "simulated_data"], True),
    "simulations": {"seed", "doppler"},
}
_NOT_DESCRIBED: dict[str, Any] = {
    "splits": {"__all__": {"simulations": {"files", "noise"}}},
    "mask": {"pure_b"},
    "filter": {"tolerance"},
}


@dataclass(frozen=True, eq=False)
class Survey:
    """Settings whose files' headers have been checked, and their fiducial model."""

    settings: BuildSettings
    """With the estimators and the coordinates that the files imply."""
    fiducial: Fiducial
    origin: Key
    """What stands for the fiducial beside the settings."""
    files: Mapping[str, SkyFiles]
    """By the name of the maps that give the splits."""

    @classmethod
    def of(cls, settings: BuildSettings, fiducial: Fiducial | None, ranks: Ranks) -> Self:
        """Check the files on the first rank. ``fiducial`` takes the place of ``cosmology``."""
        settings = ranks.on_first(partial(with_available_fields, settings))
        files, headers, every = {}, [], list(settings.every_observed.values())
        for maps in (own for place, own in enumerate(every) if own not in every[:place]):
            files[maps.noise_of], found = ranks.on_first(partial(checked_files, settings, maps))
            headers += found
        frame = common_frame(settings.coordinates, headers)
        settings = settings.model_copy(update={"coordinates": frame})
        if fiducial is not None:
            spectra = b"".join(array.tobytes() for array in fiducial_arrays(fiducial).values())
            origin: Key = {"cosmology": hashlib.sha256(spectra).hexdigest()}
        else:
            lmax = max(settings.lensed_lmax, settings.potential_lmax or 0, LENSES_REACH)
            fiducial = fiducial_for(settings.cosmology, lmax)
            origin = {"camb": fiducial.origin.get("camb")}
        return cls(settings, fiducial, origin, files)

    def description(self, maps: ObservedMaps, *, with_defaults: bool = False) -> dict[str, Any]:
        """Return what names the skies of some maps, but for where those end.

        Without the defaults, a new setting leaves stored work under its name.
        """
        settings, phi = self.settings, self.settings.simulations.potential_files
        own = settings.model_copy(
            update={"splits": maps.splits, "mask": maps.mask, "filter": maps.filter}
        )
        stated = own.model_dump(
            include=_DESCRIBED, exclude=_NOT_DESCRIBED, exclude_defaults=not with_defaults
        )
        implied = {
            "coordinates": settings.frame,
            "polarized": settings.polarized,
            "pixel_window": bool(settings.pixel_window),
            "lensed_lmax": settings.lensed_lmax,
            "noise_of": maps.noise_of,
            "potential_table": phi.table if phi else 1,
        }
        if settings.simulated_data and settings.simulated_data.tau_NL:
            implied["modulation_lmax"] = settings.modulation_lmax
        return as_plain(stated | implied | dict(self.origin))

    def shortest_input(self, sky_lmax: int) -> int:
        """Return the default ``input_lmax`` of skies that end at ``sky_lmax``."""
        settings = self.settings
        # B modes come from the smallest scales. Skies from files have no limit of ours.
        if settings.polarized or settings.has_simulation_files:
            return settings.unlensed_lmax
        longest = last_input(self.fiducial, settings.unlensed_lmax)
        reach = max((own.cmb_lmax for own in settings.named.values()), default=0)
        ends = {"lmax": settings.lmax, "sky_lmax": sky_lmax, "reach": reach}
        last = sufficient_input_lmax(self.fiducial, longest, **ends)
        return last if last < longest else settings.unlensed_lmax


def _of_splits(files: SkyFiles, chosen: list[int]) -> SkyFiles:
    data, *skies = ([sky[n] for n in chosen if sky] for sky in (files.data, *files.simulations))
    return replace(files, data=data, simulations=skies)


def as_plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return settings as JSON holds them. A file stands for its contents, wherever it lies."""
    return dict(json.loads(json.dumps(values, default=lambda p: _digest(p, p.stat().st_ctime_ns))))


@cache
def _digest(path: Path, _changed: int) -> str:
    return file_digest(path)


class NamedMaps:
    """Makes the `Sims` of each of a survey's maps once. ``store`` remembers the files' digests."""

    def __init__(
        self, survey: Survey, store: Path | None, ranks: Ranks, *, progress: bool = False
    ) -> None:
        self.survey, self._ranks, settings = survey, ranks, survey.settings
        components = foregrounds_of(settings.foregrounds, settings, survey.fiducial)
        self.model = SkyModel(survey.fiducial, components)
        self._truth = truth_of(settings.simulated_data or SkyTruth(), settings, survey.fiducial)
        self._instruments: dict[str, Instrument] = {}
        self._channels: dict[str, dict[Any, Sims]] = {}
        self._made: dict[str, Sims] = {}
        self.observed: dict[Sims, ObservedMaps] = {}
        """The settings of each `Sims` that is read or simulated."""
        self.settings = self._with_ends(settings)
        """The survey's, with where the skies end."""
        compared = [own for own in survey.files.values() if own.simulations]
        paths = dict.fromkeys(path for own in compared for path in own.every_path)
        self._digests = digests_of(list(paths), store, ranks, progress=progress)
        for name in settings.maps:
            self.sims(name)  # So that maps which nothing uses yet are checked too.

    def _with_ends(self, settings: BuildSettings) -> BuildSettings:
        """Beside real maps, skies reach as far as the masks see, if more than its mean matters."""
        files = self.survey.files.values()
        matters = settings.named or "bb" in settings.cmb or settings.has_simulation_files
        has_maps = form_of(self.survey.files[""].data) == "maps"
        if matters and has_maps and not settings.simulations.sky_lmax:
            every = list(dict.fromkeys(map(self._instrument, settings.every_observed.values())))
            masks = [(own, own.apodized) for own in every]
            masks += [(own, own.mask) for own in every if own.mask is not None]
            reach = self._ranks.on_first(lambda: max(sky_reach(i, self.model, m) for i, m in masks))
            ends = [f.lmax or 0 for own in files for f in own.headers if f.kind == "alm"]
            if (last := min(reach, settings.most_sky_lmax, *ends)) > settings.sky_lmax:
                settings = settings.with_simulations(sky_lmax=last)
        if settings.simulations.input_lmax:
            return settings
        last = self._ranks.on_first(partial(self.survey.shortest_input, settings.sky_lmax))
        return settings.with_simulations(input_lmax=last)

    def _instrument(self, maps: ObservedMaps) -> Instrument:
        if (name := repr(maps)) not in self._instruments:
            settings, threads = self.survey.settings, self._ranks.threads
            last = settings.last_seen(self.model.fiducial)
            self._instruments[name] = instrument_of(settings, maps, last, threads)
        return self._instruments[name]

    def once(self, sims: _Sims) -> _Sims:
        """Return ``sims``, or an equal one that was made before, so that they share each sky."""
        return cast(_Sims, self._made.setdefault(repr(sims.identity), sims))

    def sims(
        self,
        name: str,
        mask: MaskSettings | None = None,
        solver: FilterSettings | None = None,
        choice: MapsSettings | None = None,
    ) -> Sims:
        """Return the maps ``name``, as any that are made of them mask, filter and combine them."""
        own, wanted = self.settings.observed(name), self.settings.maps.get(name)
        own = own._replace(mask=mask or own.mask, filter=solver or own.filter)
        if wanted is None:
            return self._combination(own, choice or MapsSettings(deproject=self.settings.deproject))
        choice = choice or (wanted if wanted.chooses_channels else None)
        try:
            sims, *subtracted = (
                [self._combination(own, choice or wanted)]
                if wanted.splits
                else [self.sims(other, own.mask, own.filter, choice) for other in wanted.made_of]
            )
            if not sims.has_sky and (wanted.use_splits or wanted.difference == "splits"):
                raise InputError("maps like a difference take only a mask and a filter")
            chosen = [number - 1 for number in wanted.use_splits or ()]
            if chosen and chosen != list(range(len(sims.instrument.noises))):
                sims = Splits(sims, chosen)
            if wanted.difference:
                sims = Difference(sims, *subtracted) if subtracted else Difference.of_halves(sims)
        except InputError as error:
            if str(error).startswith("maps."):  # The fault is in those that these are made of.
                raise
            raise InputError(f"maps.{name}: {error}") from error
        return self.once(sims)

    def _combination(self, maps: ObservedMaps, choice: MapsSettings) -> Sims:
        """Return one frequency of some maps, or the combination of all."""
        channels = self._observed(maps)
        if choice.frequency and choice.frequency not in channels:
            raise InputError(f"no split has the frequency {choice.frequency:g}")
        if choice.frequency or (len(channels) == 1 and not choice.deproject):
            return channels.get(choice.frequency) or next(iter(channels.values()))
        if len(channels) == 1:
            raise InputError("deproject needs splits of several frequencies")
        return self.once(Combined(channels, self.model, choice.deproject or ()))

    def _observed(self, maps: ObservedMaps) -> dict[Any, Sims]:
        """Return the skies of each frequency. All of them share one mask."""
        settings = self.settings
        ends = {"sky_lmax": settings.sky_lmax, "input_lmax": settings.unlensed_lmax}
        description = self.survey.description(maps) | ends
        if known := self._channels.get(repr(description)):
            return known
        instrument = replace(self._instrument(maps), sky_lmax=settings.sky_lmax)
        instrument = with_filled_holes(instrument, settings, maps, self.model)
        is_main = description == self.survey.description(settings.observed(MAIN_MAPS)) | ends
        mask = instrument.apodized
        if is_main and settings.purifies_b and mask is not None:
            options = {"lmax": settings.lmax, "threads": instrument.threads}
            purifier = Purifier.from_mask(instrument.geometry, mask, **options)
            instrument = replace(instrument, purifier=purifier)
        files = replace(self.survey.files[maps.noise_of], digests=self._digests)
        if files.simulations:
            noiseless = any(split.noise.temperature == 0 for split in maps.splits)
            require_distinct_files(files, self._digests, noiseless=noiseless)
        channels = self._channels[repr(description)] = {}
        for frequency in maps.channels:
            sims = self._channel(maps, frequency, instrument, files, description)
            channels[frequency], self.observed[sims] = self.once(sims), maps
        return channels

    def _channel(
        self,
        maps: ObservedMaps,
        frequency: float | None,
        instrument: Instrument,
        files: SkyFiles,
        description: Key,
    ) -> Sims:
        settings, chosen = self.settings, maps.channels[frequency]
        wanted = settings.simulations
        instrument, files = instrument.of_splits(chosen), _of_splits(files, chosen)
        simulated: dict[str, Any] = {"seed": wanted.seed, "input_lmax": settings.unlensed_lmax}
        simulated |= {"truth": self._truth, "frequency": frequency}
        # The first frequency has the seeds that it would have alone.
        noise_of = f"{maps.noise_of} at {frequency} GHz" if chosen[0] else maps.noise_of
        simulated |= {"noise_of": noise_of, "description": {**description, "noise_of": noise_of}}
        if motion := wanted.doppler:
            factors = motion.factors
            if frequency and "boost_factor" not in motion.model_fields_set:
                factors = [boost_factor(split.frequency or 0) for split in maps.splits]
            simulated["motion"] = Doppler.of_sun(settings.frame, fmean(factors), motion.beta)
            simulated["boost_factors"] = [factors[n] for n in chosen] if factors[1:] else factors
        sims: Sims = (
            FileSims(instrument, self.model, files, deboosted=settings.deboosted, **simulated)
            if files.data
            else SimulatedSims(instrument, self.model, **simulated)
        )
        if not (settings.stripes or settings.transfer_function):
            return sims
        return Filtered(
            sims,
            stripes=(settings.stripes.lx, settings.stripes.ly) if settings.stripes else None,
            simulations=wanted.count if settings.transfer_function else 0,
            signal_is_cmb=maps.has_signal_files and wanted.foregrounds_in == "noise",
            ranks=self._ranks,
        )
