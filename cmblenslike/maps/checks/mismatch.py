"""Judging whether maps fit their description, and naming the likely cause if they do not."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import stats

from cmblenslike.maps.checks.comparison import Comparison, smooth_ratio
from cmblenslike.maps.checks.stated_spectra import Across, StatedSpectra
from cmblenslike.maps.foregrounds import Sources
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import multipoles
from cmblenslike.theory.spectra import POINT_SOURCE_UNIT, Array, Matrices

FILTERED = (
    "a filter that took out large scales or modes along the scans, "
    "which needs `transfer_function: simulations`"
)
SHARED_NOISE = "noise that the splits share, as a coadd does with its own splits"
CHANCE = 1e-7
"""That of each test's failing on maps that are as described."""

_FREE = 10.0  # A fractional error that constrains nothing.
# Of the measured transfer function, of the power that a filter removes, and of its leak from E.
_TRANSFER_ERROR, _FILTER_ERROR, _FILTER_LEAK = 0.02, 0.25, 0.1
_LOW_M = 2  # The highest |m| that a filter along the scans is taken to remove.

# These pick spectra out of matrices over (T, E, B).
_TT, _BB = np.diag([1.0, 0, 0]), np.diag([0, 0, 1.0])
_TE = np.array([[0, 1.0, 0], [1, 0, 0], [0, 0, 0]])
_POLARIZATION = np.diag([0, 1.0, 1])


@dataclass(frozen=True)
class Allowance:
    """How far maps may be from the settings, as standard deviations in fractions of a power."""

    calibration: float
    polarization_efficiency: float
    tilt: float
    """For each factor of e in l."""
    lensing: float
    """Of what lensing adds to the spectra."""
    each_band: float
    noise: float = 0.0
    """Of its level, and again in each band."""
    point_sources: float = 0.0
    """Their D_l at l = 3000, in uK^2."""
    foregrounds: float = 0.0
    """Of each stated component."""
    profiles: tuple[Array, ...] = ()
    """Those of sources of which any amount is allowed."""


REAL_SKY = Allowance(
    calibration=0.015,
    polarization_efficiency=0.03,
    tilt=0.005,
    lensing=0.15,
    each_band=0.01,
    foregrounds=0.3,
)
"""Planck's errors on the parameters, and a usual experiment's on calibration and foregrounds."""
SIMULATED_SKY = Allowance(
    calibration=0.003,
    polarization_efficiency=0.003,
    tilt=0.001,
    lensing=0.05,
    each_band=0.005,
    foregrounds=0.03,
)
"""The accuracy of simulations, and of the model of their pixels and mask."""


def find_mismatch(
    stated: StatedSpectra,
    measured: Mapping[Across, Matrices],
    across: Across,
    allowance: Allowance,
    *,
    skies: float = 1,
    expected: Matrices | None = None,
) -> str | None:
    """Return how some splits' spectra differ from the stated ones and why, or None if they fit.

    The residuals r of the bands have a covariance C, which is the skies' own scatter plus the
    ``allowance``. They fail if r^T C^-1 r is too large, or if fitting the shape s of any one likely
    cause lowers it by too much. That gain is

        (s^T C^-1 r)^2 / (s^T C^-1 s),

    and the cause with the largest is named.

    Parameters
    ----------
    stated
        The spectra that the settings imply.
    measured
        The mean pseudo-spectra of each split and across all, as (l, 3, 3) in uK^2.
    across
        Those to judge.
    allowance
        The differences that are no fault.
    skies
        The number of skies in that mean.
    expected
        The simulations' mean, if that stands in for the stated signal plus noise.
    """
    comparison = Comparison(stated, measured, across)
    if not comparison.bands:
        return None
    total = comparison.signal + comparison.noise if expected is None else expected
    model = comparison.binned(total)
    residuals = comparison.binned(measured[across]) - model
    covariance = comparison.covariance / skies + _allowed(stated, comparison, across, allowance)
    precision = np.linalg.inv(covariance)
    chi_squared = residuals @ precision @ residuals
    explained: dict[str, float] = {}
    noise_of = "`noise` states" if expected is None else "the simulations have"
    for shape, if_less, if_more in _causes(stated, comparison, noise_of):
        change = comparison.binned(shape)
        if change.any():
            overlap = change @ precision @ residuals
            cause = if_more if overlap > 0 else if_less
            gain = float(overlap**2 / (change @ precision @ change))
            explained[cause] = max(gain, explained.get(cause, 0))
    best = max(explained.values())
    if chi_squared < stats.chi2.isf(CHANCE, len(model)) and best < stats.chi2.isf(CHANCE, 1):
        return None
    causes = sorted(explained, key=explained.__getitem__, reverse=True)
    # Name the causes that fit nearly as well as the best, and doubt all if that leaves much over.
    causes = [cause for cause in causes if explained[cause] > 0.9 * best][:2]
    if best < 0.7 * (chi_squared - len(model)):
        causes.insert(0, "a sky of another `cosmology`")
    worst = np.argmax(np.abs(residuals) / np.sqrt(np.diag(covariance)))
    name, band = comparison.bands[worst]
    ratio = 1 + residuals[worst] / model[worst]
    return (
        f"{name.upper()} at l = {band[0]} to {band[-1]} is {ratio:.3g} times what it should be "
        f"(chi2 = {chi_squared:.0f} for {len(model)} bands in all). "
        f"The likely cause is {'; or else '.join(causes)}"
    )


def _allowed(
    stated: StatedSpectra, comparison: Comparison, across: Across, sizes: Allowance
) -> Array:
    """Return the covariance of the differences that are no fault."""
    signal, noise, fiducial = comparison.signal, comparison.noise, stated.model.fiducial
    ell = np.arange(len(signal))[:, None, None].clip(1)
    leakage = stated.leakage_scatter(across)
    lensing = stated.unmixed(fiducial.lensed, across) - stated.unmixed(fiducial.unlensed, across)
    coherent = [
        sizes.calibration * signal,
        sizes.polarization_efficiency * signal * (_POLARIZATION + _TE / 2),
        sizes.tilt * signal * np.log(ell / 500),
        sizes.lensing * lensing,
        sizes.noise * noise * _TT,
        sizes.noise * noise * _POLARIZATION,
        sizes.point_sources * POINT_SOURCE_UNIT * _flat(stated, across),
        leakage * _TT,
        leakage * _POLARIZATION,
    ]
    for name, component in stated.model.foregrounds.items():
        count = component.count * stated.sky_fraction if isinstance(component, Sources) else np.inf
        coherent.append(
            np.sqrt(sizes.foregrounds**2 + 1 / count) * _foreground(stated, name, across)
        )
    changes = [comparison.binned(change) for change in coherent]
    free = [spectrum[:, None, None] * _TT for spectrum in stated.template_spectra]
    free += [stated.unmixed({"tt": profile**2}, across) for profile in sizes.profiles]
    for shape in map(comparison.binned, free):
        changes.append(_FREE * shape / (np.abs(shape).max() or 1))
    each_band = [
        sizes.each_band * _fully_correlated(signal),
        sizes.lensing / 3 * signal * _BB,
        sizes.noise * noise,
        _fully_correlated(leakage),
    ]
    if filtering := stated.instrument.filtering:
        each_band.append(_filter_error(filtering.matrices(len(signal) - 1), signal + noise))
    variances = np.sum([comparison.binned(change) ** 2 for change in each_band], axis=0)
    return np.asarray(np.transpose(changes) @ changes + np.diag(variances))


def _filter_error(kept: Matrices, total: Matrices) -> Matrices:
    """Return how far filtered spectra may be from the isotropic model, E's leak into B included."""
    lost = np.abs(1 - kept)
    leak = _FILTER_LEAK * lost * total[:, 1, 1, None, None] * _BB
    return np.asarray(
        (_TRANSFER_ERROR + _FILTER_ERROR * lost / kept) * _fully_correlated(total) + leak
    )


def _fully_correlated(spectra: Matrices) -> Matrices:
    """Give TE the size of sqrt(TT EE): its errors do not vanish where it does."""
    amplitudes = np.sqrt(np.abs(np.einsum("lii->li", spectra)))
    return np.asarray(amplitudes[:, :, None] * amplitudes[:, None, :])


def _flat(stated: StatedSpectra, across: Across) -> Matrices:
    return stated.unmixed({"tt": np.ones(stated.instrument.sky_lmax + 1)}, across)


def _foreground(stated: StatedSpectra, name: str, across: Across) -> Matrices:
    return stated.unmixed(stated.model.spectra_of(name), across)


def _causes(
    stated: StatedSpectra, comparison: Comparison, noise_of: str
) -> list[tuple[Matrices, str, str]]:
    """Return the shape of each fault, with its name if there is less of that, and if more."""
    signal, noise = comparison.signal, comparison.noise
    ell = np.arange(len(signal))[:, None, None].clip(1)
    wider, narrower = "a wider `beam` than stated", "a narrower `beam` than stated"
    if stated.instrument.pixel_window is not None:
        narrower += ", or a `pixel_window` that the maps lack or the beam includes"
    else:
        wider += ", or the maps' `pixel_window`, which is set to false"
    scale = "the maps' calibration, or a sky of another `cosmology`"
    efficiency = "the polarization's efficiency, angle or `polarization_convention`"
    sign = "the sign of both Q and U, which turns TE over"
    foregrounds = "foregrounds outside the mask"
    components = []
    for name in stated.model.foregrounds:
        text = f"of `foregrounds.{name}` than stated"
        components.append((_foreground(stated, name, (0, 0)), f"less {text}", f"more {text}"))
    quieter, noisier = (f"{amount} noise than {noise_of}" for amount in ("less", "more"))
    shared = np.mean(stated.noises, axis=0) * (not noise.any())
    return [
        (signal * ell**2, wider, narrower),
        *((shared * fields, wider, SHARED_NOISE) for fields in (_TT, _POLARIZATION)),
        *((noise * fields, quieter, noisier) for fields in (_TT, _POLARIZATION, np.eye(3))),
        (signal, scale, scale),
        (signal * (_POLARIZATION + _TE / 2), efficiency, efficiency),
        (signal * _TE, sign, efficiency),
        (signal / ell, FILTERED, f"{foregrounds}, or noise with a `knee`"),
        (_POLARIZATION / ell**2.5, FILTERED, f"{foregrounds}, or noise with a `knee`"),
        (_flat(stated, (0, 0)), scale, f"point sources or other {foregrounds}"),
        *components,
    ]


def find_missing_modes(stated: StatedSpectra, temperature: Harmonics, power: Array) -> str | None:
    """Return a description of the fault if the first split's T lacks the modes of low m.

    Filtering scans along the parallels removes those. ``power`` is the spectrum of ``temperature``.
    """
    instrument = stated.instrument
    signal, noise = stated.signals[0, 0][:, 0, 0], stated.noises[0][:, 0, 0]
    ells = np.array(stated.used["tt"], int)
    ells = ells[(signal > 4 * noise)[ells] & stated.is_unmixed[ells]]
    if not len(ells) or instrument.filtering:
        return None
    level = (signal + noise) * smooth_ratio(power, signal + noise)
    # Harmonics are stored by m, so those of low m come first.
    count = sum(instrument.lmax + 1 - m for m in range(_LOW_M + 1))
    low = multipoles(instrument.lmax)[:count]
    per_ell = np.bincount(low, np.abs(temperature[:count]) ** 2) / (_LOW_M + 1)
    ratio = np.mean(per_ell[ells] / level[ells])
    if instrument.apodized is not None:
        # Modes of low m have the same power at each colatitude, whatever its area.
        grid = instrument.grid
        rings = np.add.reduceat(instrument.apodized**2, grid.ringstart.astype(int)) / grid.nphi
        ratio *= instrument.mask_moment(2) * np.pi / (rings @ np.gradient(grid.theta))
    modes = (_LOW_M + 1) * len(ells) * stated.sky_fraction
    if ratio > min(0.5, stats.chi2.ppf(CHANCE, modes) / modes):
        return None
    return (
        f"modes with |m| <= {_LOW_M} have {ratio:.2g} times the power of the rest. "
        f"The likely cause is {FILTERED}"
    )
