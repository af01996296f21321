"""The dipole of a modulation or of lensing, from the lowest multipoles of its reconstruction."""

from collections.abc import Mapping

import numpy as np

from cmblenslike.build.reduce.reconstructed import Reconstructed
from cmblenslike.build.screening.observer import (
    apparent_aberration,
    apparent_dipole,
    expected_motion,
    measures_motion,
)
from cmblenslike.dataset.dipole import ModulationDipole
from cmblenslike.maps.dipole import dipole_components, dipole_harmonics
from cmblenslike.maps.frames import galactic_axes, unit_vector
from cmblenslike.maps.grids import Grid, Harmonics, lmax_of
from cmblenslike.maps.harmonics import multiply, multipoles, truncate
from cmblenslike.maps.lensing import Doppler
from cmblenslike.theory.spectra import Array

_LAST_FITTED = 8
_PATTERN_LMAX = 2  # Only these multipoles of a pattern mix monopoles and dipoles.


def dipoles(named: Mapping[str, Reconstructed]) -> dict[str, ModulationDipole]:
    """Return that of each modulation and, if the motion is being measured, of each lensing."""
    found = {name: dipole_of(own) for name, own in named.items() if own.modulation}
    for name, own in named.items():
        if own.lensing and measures_motion(own.reconstruction.sims):
            found[name] = dipole_of(own)
    return found


def dipole_of(own: Reconstructed) -> ModulationDipole:
    """Return the data's dipole d of a modulation or, of lensing, the v / c in phi = -v . n.

    A mask weights the four components of f = f_0 + d . n unequally, and mixes them. With g their
    reconstruction less its mean field, and R its 4 x 4 response,

        (f_0, d) = R^-1 g.

    Fitting f_0 too keeps an error in the maps' calibration from passing for a dipole on an uneven
    patch. The covariance is that of the unmodulated simulations.
    """
    sims, worker = own.reconstruction.sims, own.worker
    estimate = dipole_components(worker.store.read(worker.data)["estimate"][0, :1])
    if "dipole" in own.simulations:
        solver = aberration_solver(own) if own.lensing else dipole_solver(own)
        samples = own.simulations["dipole"] @ solver.T
        vector = solver @ estimate - samples.mean(axis=0)
        covariance, freedom = covariance_about_mean(samples)
    else:
        # On a whole, even sky R is 1, and the simulations keep only their power.
        amplitude = own.reconstruction.normalization[0, 0, 1]
        vector = amplitude * galactic_axes(sims.instrument.frame) @ estimate[1:]
        covariance = np.eye(3) * 3 * own.mean_power[1] / (4 * np.pi)
        freedom = 3 * len(worker.simulations)
    motion = expected_motion(sims)
    apparent = apparent_aberration if own.lensing else apparent_dipole
    return ModulationDipole(
        vector=vector,
        covariance=covariance,
        freedom=freedom,
        motion_direction=unit_vector(Doppler.longitude, Doppler.latitude),
        motion_amplitude=apparent(motion, own.reconstruction.estimators[0]),
        boost_factor=motion.boost_factor,
        motion_treatment="left_in" if measures_motion(sims) else sims.motion_treatment,
        is_aberration=own.lensing is not None,
    )


def aberration_solver(own: Reconstructed) -> Array:
    """Return the 3 x 4 matrix that takes an unnormalized estimate's components to galactic v.

    A dipole has no shear, so the estimate sees only its convergence, times the mask's pattern.
    """
    pattern, instrument = own.reconstruction.filter.response_pattern, own.instrument
    response = np.eye(3)
    if pattern is not None:
        geometry, axes = instrument.geometry, [(0, 0), (90, 0), (0, 90)]
        cosines = (geometry.grid.cosine_from(*axis) for axis in axes)
        seen = (geometry.harmonics(cosine, pattern, lmax=1, threads=1) for cosine in cosines)
        response = np.transpose([dipole_components(field)[1:] for field in seen])
    inverse = -own.reconstruction.normalization[0, 0, 1] * np.linalg.inv(response)
    return np.asarray(galactic_axes(instrument.frame) @ inverse @ np.eye(4)[1:])


def dipole_solver(own: Reconstructed) -> Array:
    """Return the 3 x 4 matrix that takes an unnormalized estimate's components to galactic d."""
    amplitudes = own.reconstruction.normalization[0, 0, [0, 1, 1, 1]]
    inverse = np.linalg.inv(_response(own)) * amplitudes
    return np.asarray(galactic_axes(own.instrument.frame) @ inverse[1:])


def covariance_about_mean(samples: Array) -> tuple[Array, int]:
    """Return the covariance of one more sky about the mean of N samples, and its freedom.

    The factor (N - 1) / (N - 3) makes Hotelling's test an F test of chi^2 / 3.
    """
    count = len(samples)
    return np.cov(samples, rowvar=False) * (1 + 1 / count) * (count - 1) / (count - 3), count - 3


def _response(own: Reconstructed) -> Array:
    """Return R, with a column for each component of f.

    The estimate of f is about the mask's pattern times f. The filters and uneven noise change
    that by a smooth factor on the sky, which is fitted to the modulated skies.
    """
    modulation, templates, misfits = own.modulation, [], []
    assert modulation is not None
    amplitude = own.reconstruction.normalization[0, 0]
    last = min(_LAST_FITTED, len(amplitude) - 1 - _PATTERN_LMAX)
    for record in own.modulated:
        seen = modulation.seen(record["field"])
        misfits.append(truncate(multiply(record["change"][0], amplitude) - seen, last)[0])
        templates.append(_times_patterns(seen, last))
    # As real numbers, each complex harmonic is two equations.
    design, misfit = (np.hstack(rows).astype(complex).view(float) for rows in (templates, misfits))
    factor = np.linalg.lstsq(design.T, misfit)[0]
    columns = []
    for components in np.eye(4):
        seen = modulation.seen(dipole_harmonics(components))
        response = truncate(seen, 1) + factor @ _times_patterns(seen, 1)
        columns.append(dipole_components(response))
    return np.transpose(columns)


def _times_patterns(field: Harmonics, lmax: int) -> Harmonics:
    """Return the field times each real harmonic up to `_PATTERN_LMAX`, as a row to ``lmax``."""
    field = truncate(field, lmax + _PATTERN_LMAX).astype(complex)
    grid = Grid.gauss_legendre(degree=2 * lmax_of(field))
    units = np.eye(len(multipoles(_PATTERN_LMAX)), dtype=complex)
    patterns = [*units, *(1j * units[_PATTERN_LMAX + 1 :])]  # Those of m = 0 are real.
    pixels, *factors = (grid.synthesize(a[None], spin=0, threads=1) for a in (*field, *patterns))
    return np.vstack([grid.analyze(pixels * f, spin=0, lmax=lmax, threads=1) for f in factors])
