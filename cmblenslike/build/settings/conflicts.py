"""Keys of a build's settings that are each valid, but cannot stand together."""

from typing import TYPE_CHECKING

from cmblenslike.base.errors import require_choice
from cmblenslike.base.limits import MAX_BANDPOWERS, require_at_most
from cmblenslike.build.settings.maps import MAIN_MAPS, ObservedMaps
from cmblenslike.build.settings.names import SOURCE_OF_BLOCK

if TYPE_CHECKING:
    from cmblenslike.build.settings import BuildSettings


def refuse_conflicts(settings: "BuildSettings") -> None:
    """Raise a ValueError for the first conflict. pydantic reports it as the settings' fault."""
    if not (settings.cmb or settings.lensing or settings.tau_nl):
        raise ValueError("give at least one of cmb, lensing and tau_nl")
    _check_names(settings)
    _check_multipoles(settings)
    _check_car(settings)
    _check_filtering(settings)
    _check_counts(settings)
    for name, maps in settings.every_observed.items():
        try:
            _check_frequencies(settings, maps)
            _check_sources(settings, maps)
            _check_files(settings, maps)
            _check_motion(settings, maps)
        except ValueError as error:
            raise ValueError(f"{'' if name == MAIN_MAPS else f'maps.{name}: '}{error}") from error
    for name, own in settings.named.items():
        is_apart = settings.observed(own.maps).has_signal_files
        if own.source == "modulation" and settings.has_simulation_files and not is_apart:
            raise ValueError(f"{name} modulates the signal alone: give simulations.noise apart")
    _check_faults(settings)


def _check_names(settings: "BuildSettings") -> None:
    if MAIN_MAPS in settings.maps:
        raise ValueError(f"maps: {MAIN_MAPS} is the name of the build's own")
    if settings.lensing and settings.tau_nl and settings.lensing.label == settings.tau_nl.label:
        raise ValueError(f"the reconstruction {settings.lensing.label} is given twice")
    for name, wanted in settings.named.items():
        require_choice(f"{name}.maps", wanted.maps, [MAIN_MAPS, *settings.maps])
        if wanted.name not in (None, name):
            raise ValueError(f"reconstructions.{name}: it cannot have another name")
        peers = [other for other, own in settings.named.items() if own.source == wanted.source]
        for other in wanted.compared_with or ():
            require_choice(f"{name}.compared_with", other, peers)
        if name in SOURCE_OF_BLOCK and wanted.key != name:
            raise ValueError(f"{name} names a reconstruction of {SOURCE_OF_BLOCK[name]}")


def _check_multipoles(settings: "BuildSettings") -> None:
    if settings.lmax > settings.geometry.highest_lmax:
        raise ValueError(
            f"lmax = {settings.lmax} needs finer pixels: {settings.geometry} allows "
            f"{settings.geometry.highest_lmax}"
        )
    ends = {f"cmb.{name}": bins.bins.lmax for name, bins in settings.cmb.items()}
    ends |= {f"{name}.cmb_range": own.cmb_lmax for name, own in settings.named.items()}
    if (settings.simulations.input_lmax or settings.sky_lmax) < settings.sky_lmax:
        raise ValueError(f"simulations.input_lmax must be at least {settings.sky_lmax}")
    if not settings.least_sky_lmax <= settings.sky_lmax <= settings.most_sky_lmax:
        raise ValueError(
            f"simulations.sky_lmax must be from {settings.least_sky_lmax} to "
            f"{settings.most_sky_lmax}, with this lmax, mask and pixels"
        )
    for name, end in ends.items():
        if end > settings.lmax:
            raise ValueError(f"{name} reaches l = {end}, past lmax = {settings.lmax}")


def _check_sources(settings: "BuildSettings", maps: ObservedMaps) -> None:
    for key in ("data", "simulations"):
        if len({getattr(split, key) is None for split in (*settings.splits, *maps.splits)}) > 1:
            raise ValueError(
                f"splits: give {key} for every split, or for none, so that all show the same skies"
            )
    # A whole, even sky is simulated without pixels, and so with other noise.
    if settings.mask is None and (maps.mask or maps.filter.kind != settings.filter.kind):
        raise ValueError(
            "another mask or kind of filter needs a mask in the build itself. "
            "For the whole sky, give `mask: {apodization: 0}`"
        )
    if (settings.has_data or settings.has_simulation_files) and settings.pixel_window is None:
        raise ValueError(
            "pixel_window must be given with files: true or a folder to apply the pixels', "
            "false if the beam includes it or the files have none"
        )
    if settings.has_simulation_files and not settings.has_data:
        raise ValueError("splits: simulations from files need a data map")
    if settings.has_data and settings.simulated_data:
        raise ValueError("simulated_data cannot be given together with a data map")
    if settings.has_simulation_files and (settings.held_out or settings.simulations.doppler):
        raise ValueError("held_out and simulations.doppler are for skies that we simulate")
    if settings.simulations.potential and not settings.has_simulation_files:
        raise ValueError("simulations.potential is for simulations from files")


def _check_frequencies(settings: "BuildSettings", maps: ObservedMaps) -> None:
    if len(channels := maps.channels) == 1:
        return
    if None in channels:
        raise ValueError("splits: give a frequency for every split, or for none")
    if len(set(map(len, channels.values()))) > 1:
        counts = ", ".join(f"{len(own)} at {f:g} GHz" for f, own in channels.items())
        raise ValueError(f"splits: each frequency needs equally many, but there are {counts}")
    if settings.transfer_function:
        raise ValueError(
            "transfer_function: frequencies that were filtered apart cannot be combined at each l. "
            "Give unfiltered maps and `stripes`, or combine them yourself"
        )
    motion = settings.simulations.doppler
    if motion and "boost_factor" in motion.model_fields_set and len(motion.factors) == 1:
        raise ValueError(
            "simulations.doppler.boost_factor differs between the frequencies: leave it out"
        )


def _check_car(settings: "BuildSettings") -> None:
    if settings.car and not settings.mask:
        raise ValueError("car needs mask.apodization, the width of the taper on its edges")
    if settings.car and not isinstance(settings.pixel_window, bool | None):
        raise ValueError("pixel_window: give true or false, since CAR's needs no folder")


def _check_filtering(settings: "BuildSettings") -> None:
    if settings.stripes and not settings.mask:
        raise ValueError("stripes need a mask. For the whole sky, give mask: {apodization: 0}")
    if settings.stripes and settings.stripes.ly and not settings.car:
        raise ValueError("stripes.ly needs CAR maps, since HEALPix has no columns")
    if settings.transfer_function and not settings.has_simulation_files:
        raise ValueError("transfer_function is measured on your files: give splits.simulations")
    if settings.transfer_function and settings.stripes and settings.simulations.power_matching:
        raise ValueError(
            "power_matching must know what stripes alone remove, which transfer_function "
            "hides: cut the stripes in your files, or leave out power_matching"
        )
    has_pairs = any(own.n1_pairs for own in settings.named.values() if own.source == "lensing")
    if settings.transfer_function and has_pairs:
        raise ValueError(
            "lensing.n1_pairs are skies that we simulate, which lack the filter of your "
            "files: with transfer_function, leave them out"
        )


def _check_files(settings: "BuildSettings", maps: ObservedMaps) -> None:
    """Two steps read the signal files alone, and so must know what is in them."""
    if settings.transfer_function and len(maps.splits) == 1 and not maps.has_signal_files:
        raise ValueError(
            "transfer_function cannot tell one map's signal from its noise: give "
            "simulations.noise apart, or more splits"
        )
    if not (settings.foregrounds and maps.has_signal_files):
        return
    place = settings.simulations.foregrounds_in
    if any(own.source == "modulation" for own in settings.named.values()) and place != "noise":
        raise ValueError(
            "tau_nl modulates the signal files, so they must hold the CMB alone. Put the "
            "foregrounds in the noise files, and set simulations.foregrounds_in: noise"
        )
    if settings.transfer_function and place is None:
        raise ValueError(
            "transfer_function is measured on the signal files. Say which files hold the "
            "foregrounds: set simulations.foregrounds_in to signal or to noise"
        )


def _check_motion(settings: "BuildSettings", maps: ObservedMaps) -> None:
    motion = settings.simulations.doppler
    if motion and settings.deboosted:
        raise ValueError("maps that are deboosted need no simulations.doppler")
    if motion and len(motion.factors) not in (1, len(maps.splits)):
        raise ValueError("simulations.doppler.boost_factor: give one, or one for each split")


def _check_counts(settings: "BuildSettings") -> None:
    require_at_most("the number of bandpowers", settings.bandpower_count, MAX_BANDPOWERS)
    if settings.simulations.power_matching > settings.simulations.count:
        raise ValueError("power_matching cannot exceed simulations.count")


def _check_faults(settings: "BuildSettings") -> None:
    splits = len(settings.splits) // len(settings.observed().channels)
    for truth in filter(None, (settings.simulated_data, *settings.held_out)):
        for key, values in truth.faults.items():
            if len(values) not in (1, splits):
                raise ValueError(f"{key}: give one, or one for each split")
        if truth.polarization_angle and not settings.polarized:
            raise ValueError("polarization_angle: this build uses no polarization")
