"""The memory that a build needs, from its settings alone.

The constants are bytes, fitted to the peaks of builds from nside 128 to 4096.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from cmblenslike.base.heap import reused_memory
from cmblenslike.base.limits import memory_limit, require_memory
from cmblenslike.build.settings import BuildSettings

_PROGRAM = 0.15e9
_MASK_PER_PIXEL = 8  # Before and after apodization.
_PURIFIER_PER_PIXEL = 16  # The mask's derivatives.
_COUNTERTERM_PER_PIXEL = 20  # Their products with Q and U.
_MAP_PER_PIXEL = 8  # For each of T, Q and U, before and after masking.
_STRIPES_PER_PIXEL = 4  # For a copy of each field, and the two transforms of one.
_SOLVER_PER_PIXEL = 4  # For each field of each split, in the optimal filter.
_COADD_PER_PIXEL = 8  # For each field, where that filter also solves for the splits' coadd.
# The rest are for each lmax^2.
_LENSING_TEMPERATURE, _LENSING_POLARIZED = 120, 190
_CHANNEL_HARMONICS = 4  # For each field of each split, while frequencies are combined.
_LEGS = 22  # For each field of one or two splits, in each estimator.
# A cross-only estimator holds three skies' legs of every split, on a grid of degree 2 lmax + L.
_CROSS_ONLY_LEGS = 12  # For each field of each split, and each degree^2.
# Reusing memory leaves gaps between the arrays, so it needs this much of the estimate to be there.
_ROOM_FOR_REUSE = 1.5


def peak_memory(settings: BuildSettings) -> float:
    """Estimate the bytes that one process needs while it works on the skies.

    Maps and masks grow with the number of pixels, and lensing and the estimators' legs with lmax^2.
    """
    fields, channels = 3 if settings.polarized else 1, len(settings.observed().channels)
    splits = len(settings.splits) // channels
    pixels = settings.geometry.npix
    total = _held_throughout(settings)
    if channels > 1:
        total += _CHANNEL_HARMONICS * fields * len(settings.splits) * settings.lmax**2
    is_uneven = any(split.noise.contrast != 1 or split.noise.variance for split in settings.splits)
    if settings.mask or settings.has_data or is_uneven:
        total += _MAP_PER_PIXEL * fields * pixels
    total += len(settings.maps) * (_MASK_PER_PIXEL + _MAP_PER_PIXEL * fields) * pixels
    if settings.stripes:
        total += _STRIPES_PER_PIXEL * (fields + 2) * pixels
    if settings.purifies_b:
        total += (_PURIFIER_PER_PIXEL + _COUNTERTERM_PER_PIXEL) * pixels
    if settings.filter.fill_holes:  # A second mask with its response, and a filled copy of a map.
        total += (_MASK_PER_PIXEL + _MAP_PER_PIXEL // 2 * fields) * pixels
    if settings.filter.kind == "optimal":
        total += _SOLVER_PER_PIXEL * fields * splits * pixels
        if splits > 1:
            total += _COADD_PER_PIXEL * fields * pixels
    if not settings.has_simulation_files:
        lmax = settings.unlensed_lmax
        total += (_LENSING_POLARIZED if settings.polarized else _LENSING_TEMPERATURE) * lmax**2
    for own in settings.named.values():
        own_fields = 1 if own.estimator == "temperature" else 3
        if own.pairing(splits) == "cross_only":
            total += _CROSS_ONLY_LEGS * own_fields * splits * (2 * own.cmb_lmax + own.lmax) ** 2
        else:
            total += _LEGS * own_fields * min(splits, 2) * own.cmb_lmax**2
    return total


def require_room(settings: BuildSettings, store: Path, *, processes: int = 1) -> None:
    """Refuse a build that cannot fit, if this machine runs ``processes`` of it."""
    # A store from a larger machine may hold every sky, and leave only the reduction.
    size = _held_throughout(settings) if any(store.rglob("*.npz")) else peak_memory(settings)
    what = f"each process of a build at {settings.geometry} and lmax {settings.lmax}"
    require_memory(what, size, "lower those, or ask for more memory", processes=processes)


def memory_for_skies(
    settings: BuildSettings, *, processes: int = 1
) -> AbstractContextManager[None]:
    """Trade some memory for speed, if each of this machine's ``processes`` has room to spare.

    That retunes the whole process's allocator, so only the command does it unasked.
    """
    has_room = _ROOM_FOR_REUSE * peak_memory(settings) * processes <= memory_limit().size
    return reused_memory() if has_room else nullcontext()


def describe_cost(settings: BuildSettings, measure: Callable[[], object]) -> str:
    """Return what ``measure`` finds by trying tasks or, if it has no room, the estimate."""
    if (size := peak_memory(settings)) <= memory_limit().size:
        with suppress(MemoryError):
            return str(measure())
    return (
        f"Memory: about {size / 1e9:.1f} GB a process, estimated from the settings\n"
        f"Time, disk and input files: not examined, since {memory_limit()}"
    )


def _held_throughout(settings: BuildSettings) -> float:
    return _PROGRAM + (_MASK_PER_PIXEL * settings.geometry.npix if settings.mask else 0)
