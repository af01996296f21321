"""Where the skies that we simulate end, and what they lack because of that.

The missing small lenses would have damped the acoustic peaks, made B modes and added to N1, and a
mask would have brought down power from past the lensed sky's end. All that is known on average, so
a reduction adds it to the bandpowers of each such sky.
"""

from functools import cache
from itertools import takewhile

import numpy as np

from cmblenslike.maps.foregrounds import SkyModel
from cmblenslike.maps.grids import Maps
from cmblenslike.maps.instrument import Instrument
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


def sky_reach(instrument: Instrument, model: SkyModel, mask: Maps | None) -> int:
    """Return the `mask_reach` of some maps, for their sharpest beam and all splits' least noise."""
    signal, _ = _beamed_sky(instrument, model)
    if mask is None or len(signal) - 1 <= instrument.sky_lmax:
        return instrument.sky_lmax
    fields = slice(3 if instrument.polarized else 1)
    noises = [to_matrices(n, instrument.lmax)[:, fields, fields] for n in instrument.noise_spectra]
    noise = np.min(noises, axis=0) / len(noises)
    reach = mask_reach(instrument.geometry, mask, signal, noise, threads=instrument.threads)
    return max(instrument.sky_lmax, reach)


def sharpest_mask(instrument: Instrument) -> Maps | None:
    """Return the mask of a reconstruction: untapered with inpainting or the optimal filter."""
    return (
        instrument.untapered if instrument.keeps_maps or instrument.holes else instrument.apodized
    )


def leaked_power(instrument: Instrument, model: SkyModel) -> Spectra:
    """Return what a reconstruction sees of real maps past ``sky_lmax``, without the beam."""
    (signal, beams), mask = _beamed_sky(instrument, model), sharpest_mask(instrument)
    if mask is None or len(signal) - 1 <= instrument.sky_lmax:
        return {}
    options = {"lmax": instrument.lmax, "threads": instrument.threads}
    (leak,) = power_from_past(instrument.geometry, mask, signal, [instrument.sky_lmax], **options)
    leak /= beams[: len(leak)]
    return {name: leak[:, *field_indices(name)] for name in CMB_SPECTRA}


def _beamed_sky(instrument: Instrument, model: SkyModel) -> tuple[Matrices, Matrices]:
    """Return all of the sky's spectra through the sharpest beam, and that beam's products."""
    sharpest = np.abs(instrument.beams).max(axis=0)[:, : model.lmax + 1]
    beam = np.broadcast_to(sharpest, (3, sharpest.shape[1])).T
    beams = beam[:, :, None] * beam[:, None, :]
    return to_matrices(model.spectra, len(beam) - 1) * beams, beams


def last_input(fiducial: Fiducial, wanted: int) -> int:
    """Return ``wanted``, or the end of the unlensed spectra if that comes first."""
    return min(wanted, int(np.flatnonzero(fiducial.unlensed["tt"] + fiducial.unlensed["pp"])[-1]))


def sufficient_input_lmax(
    fiducial: Fiducial, longest: int, *, lmax: int, sky_lmax: int, reach: int
) -> int:
    """Return the shortest input, up to ``longest``, that makes the same temperature on average.

    Let r_l be the relative change in the lensed spectrum. On a Gaussian sky, it moves the mean of
    no statistic by more than

        sqrt(sum over l of (2l + 1) r_l^2 / 2)

    standard deviations (the Cramer-Rao bound), whatever the mask and the noise. The limit also
    keeps every lens that can couple two multipoles of an estimator that ends at ``reach``.
    """
    ell = np.arange(2, lmax + 1)

    @cache
    def power(last: int) -> Array:
        return lensed_spectra(fiducial.up_to(last).unlensed, lmax)["tt"][ell]

    def suffices(last: int) -> bool:
        terms = (ell + 0.5) * (power(last) / power(longest) - 1) ** 2
        in_estimators, in_spectra = np.sqrt([terms[ell <= reach].sum(), terms.sum()])
        return bool(in_estimators < _SHIFT_IN_ESTIMATORS and in_spectra < _SHIFT_IN_SPECTRA)

    limits = [sky_lmax + margin for margin in _MARGINS]
    allowed = [last for last in limits if 2 * reach <= last < longest]
    return min(takewhile(suffices, allowed), default=longest)


def missing_power(fiducial: Fiducial, last: int, lmax: int) -> Spectra:
    """Return the fiducial spectra less the mean ones of skies whose input ends at ``last``.

    They are raw C_l from l = 0: the CMB's to ``lmax``, and ``pp`` as far as the fiducial's.
    """
    simulated = lensed_spectra(fiducial.up_to(last).unlensed, lmax)
    potential = fiducial.lensed["pp"]
    missing = {name: fiducial.lensed[name][: lmax + 1] - cl for name, cl in simulated.items()}
    return missing | {"pp": np.where(np.arange(len(potential)) > last, potential, 0)}
