"""Where the skies that we simulate end, and what they lack because of that.

The missing small lenses would have damped the acoustic peaks, made B modes and added to N1, and a
mask would have brought down power from past the lensed sky's end. All that is known on average, so
a reduction adds it to the bandpowers of each such sky.
"""

from functools import cache
from itertools import takewhile

import numpy as np

from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.skies.foregrounds import sky_spectra
from cmblenslike.build.skies.instrument import Instrument
from cmblenslike.maps.grids import Maps
from cmblenslike.maps.reach import mask_reach, power_from_past
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.lensed import lensed_spectra
from cmblenslike.theory.spectra import (
    CMB_SPECTRA,
    Array,
    Matrices,
    Spectra,
    field_indices,
    to_matrices,
)

_MARGINS = (512, 256, 128, 64, 0)  # The inputs that are tried, past the lensed sky's end.
# How far a shorter input may move the mean power, in standard deviations of one noiseless sky.
_SHIFT_IN_ESTIMATORS = 0.005
_SHIFT_IN_SPECTRA = 0.05  # The reduction takes this one out again.


def sky_reach(instrument: Instrument, fiducial: Fiducial) -> int:
    """Return the `mask_reach` of some maps, for their sharpest beam and all splits' least noise."""
    settings, threads = instrument.settings, instrument.threads
    last = min(settings.geometry.band_limit, fiducial.lmax)
    if not settings.mask or last <= settings.sky_lmax:
        return settings.sky_lmax
    signal, _ = _beamed_sky(instrument, fiducial, last)
    fields = slice(3 if settings.polarized else 1)
    noises = [to_matrices(n, settings.lmax)[:, fields, fields] for n in instrument.noise_spectra]
    noise, masks = np.min(noises, axis=0) / len(noises), _masks(instrument)
    reaches = [mask_reach(settings.geometry, own, signal, noise, threads=threads) for own in masks]
    return max(settings.sky_lmax, *reaches)


def leaked_power(instrument: Instrument, fiducial: Fiducial, reach: int) -> Spectra:
    """Return what a reconstruction sees of real maps past our skies' end, without the beam."""
    settings, (signal, beams) = instrument.settings, _beamed_sky(instrument, fiducial, reach)
    options = {"lmax": settings.lmax, "threads": instrument.threads}
    mask = _masks(instrument)[-1]
    (leak,) = power_from_past(settings.geometry, mask, signal, [settings.sky_lmax], **options)
    leak /= beams[: len(leak)]
    return {name: leak[:, *field_indices(name)] for name in CMB_SPECTRA}


def _beamed_sky(instrument: Instrument, fiducial: Fiducial, last: int) -> tuple[Matrices, Matrices]:
    """Return the sky's spectra to ``last`` through the sharpest beam, and that beam's products."""
    settings = instrument.settings.with_sky_lmax(last)
    transfers = instrument.with_settings(settings).transfers
    beam = np.broadcast_to(np.abs(transfers).max(axis=0), (3, last + 1)).T
    beams = beam[:, :, None] * beam[:, None, :]
    return to_matrices(sky_spectra(settings, fiducial), last) * beams, beams


def _masks(instrument: Instrument) -> list[Maps]:
    """Return the spectra's mask, and then any untapered one that real maps are filtered by."""
    settings, masks = instrument.settings, [instrument.apodized]
    if settings.has_data and (settings.filter.kind == "optimal" or settings.filter.fill_holes):
        masks.append(instrument.mask)
    return [mask for mask in masks if mask is not None]


def input_lmax(settings: BuildSettings, fiducial: Fiducial) -> int:
    """Return the last multipole of a simulated sky's unlensed fields and of its potential."""
    last = int(np.flatnonzero(fiducial.unlensed["tt"] + fiducial.unlensed["pp"])[-1])
    return min(settings.unlensed_lmax, last)


def sufficient_input_lmax(settings: BuildSettings, fiducial: Fiducial) -> int | None:
    """Return an input limit below `input_lmax` that makes the same skies on average, if any does.

    Let r_l be the relative change in the lensed spectrum. On a Gaussian sky, it moves the mean of
    no statistic by more than

        sqrt(sum over l of (2l + 1) r_l^2 / 2)

    standard deviations (the Cramer-Rao bound), whatever the mask and the noise. The limit also
    keeps every lens that can couple two multipoles of an estimator.
    """
    # B modes come from the smallest scales. Skies from files have no limit of ours.
    if settings.polarized or settings.has_simulation_files or settings.simulations.input_lmax:
        return None
    longest = input_lmax(settings, fiducial)
    reach = max((part.cmb_lmax for part in settings.estimators.values()), default=0)
    ell = np.arange(2, settings.lmax + 1)

    @cache
    def power(last: int) -> Array:
        return lensed_spectra(fiducial.up_to(last).unlensed, settings.lmax)["tt"][ell]

    def suffices(last: int) -> bool:
        terms = (ell + 0.5) * (power(last) / power(longest) - 1) ** 2
        in_estimators, in_spectra = np.sqrt([terms[ell <= reach].sum(), terms.sum()])
        return bool(in_estimators < _SHIFT_IN_ESTIMATORS and in_spectra < _SHIFT_IN_SPECTRA)

    limits = [settings.sky_lmax + margin for margin in _MARGINS]
    allowed = [last for last in limits if 2 * reach <= last < longest]
    return min(takewhile(suffices, allowed), default=None)


def missing_power(fiducial: Fiducial, last_input: int, lmax: int) -> Spectra:
    """Return the fiducial spectra less the mean ones of skies whose input ends at ``last_input``.

    They are raw C_l from l = 0: the CMB's to ``lmax``, and ``pp`` as far as the fiducial's.
    """
    simulated = lensed_spectra(fiducial.up_to(last_input).unlensed, lmax)
    potential = fiducial.lensed["pp"]
    missing = {name: fiducial.lensed[name][: lmax + 1] - cl for name, cl in simulated.items()}
    return missing | {"pp": np.where(np.arange(len(potential)) > last_input, potential, 0)}
