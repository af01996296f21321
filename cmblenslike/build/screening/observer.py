"""The observer's motion: in simulated skies, and whether tau_NL can do without it."""

from statistics import fmean

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.estimators.reconstruction import Reconstruction
from cmblenslike.build.settings import BuildSettings
from cmblenslike.dataset.dipole import MotionTreatment
from cmblenslike.maps.frames import Frame, from_galactic
from cmblenslike.maps.harmonics import cross_spectrum
from cmblenslike.maps.lensing import Doppler
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.response import n0_bias, response
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import Array

_USUAL_BOOST_FACTOR = 2.0  # That near 143 GHz, where most of a cleaned map's weight is.
_TOLERATED_SHIFT = 0.25  # Of the error of tau_NL.


def _motion(frame: Frame, beta: float, boost_factor: float) -> Doppler:
    direction = from_galactic((Doppler.longitude, Doppler.latitude), frame)
    return Doppler(beta, *direction, boost_factor)


def simulated_motion(settings: BuildSettings) -> Doppler | None:
    """Return the motion in the maps' coordinates, with the mean of the splits' boost factors."""
    wanted = settings.simulations.doppler
    return _motion(settings.frame, wanted.beta, fmean(wanted.factors)) if wanted else None


def expected_motion(settings: BuildSettings) -> Doppler:
    """Return the simulations' motion or, if they have none, the Sun's at a usual frequency."""
    return simulated_motion(settings) or _motion(settings.frame, Doppler.beta, _USUAL_BOOST_FACTOR)


def motion_treatment(settings: BuildSettings) -> MotionTreatment:
    """Return what has become of the motion's dipole in a reconstruction."""
    if settings.simulations.doppler:
        return "subtracted"
    if settings.deboosted:
        return "deboosted"
    return "as_simulated" if settings.has_simulation_files else "left_in"


def apparent_dipole(motion: Doppler, estimator: QuadraticEstimator) -> float:
    """Return the dipole along ``motion`` that an estimator of the modulation finds.

    It is (boost_factor - R^phi / R) beta, where R^phi is its response at L = 1 to the aberration's
    potential -beta . n.
    """
    leak = response(estimator, 1, to=LENSING)[1] / response(estimator, 1)[1]
    return float(motion.beta * (motion.boost_factor - leak))


def require_stated_motion(
    settings: BuildSettings, reconstruction: Reconstruction, zeta: Array
) -> None:
    """Refuse the user's maps with our simulations, if their motion would pass for tau_NL."""
    wanted = settings.simulations.doppler
    stated = settings.deboosted or (wanted and "boost_factor" in wanted.model_fields_set)
    if stated or not settings.tau_nl or not settings.has_data or settings.has_simulation_files:
        return
    motion = _motion(settings.frame, Doppler.beta, _USUAL_BOOST_FACTOR)
    shift, error = false_tau_nl(motion, settings.tau_nl.range, reconstruction, zeta)
    if abs(shift) > _TOLERATED_SHIFT * error:
        raise InputError(
            f"tau_nl: the observer's motion would be read as a tau_NL of about {shift:.0f}, where "
            f"the error is about {error:.0f}. Put it into the simulations with "
            "`simulations.doppler.boost_factor`, one for all splits or a list with one for each "
            "(1.5 at 100 GHz, 2.0 at 143 GHz, 3.1 at 217 GHz). If it was taken out of the maps, "
            "set `deboosted: true`"
        )


def false_tau_nl(
    motion: Doppler, ell_range: tuple[int, int], reconstruction: Reconstruction, zeta: Array
) -> tuple[float, float]:
    """Return the tau_NL that ``motion`` gives if the simulations lack it, and the error of tau_NL.

    Both are of the best fit to L in ``ell_range``. The mask spreads the `apparent_dipole` to
    higher L.
    """
    lowest, highest = ell_range
    spectrum, amplitudes, noises = reconstruction.spectra["tau_nl"], [], []
    for name in spectrum.first, spectrum.second:
        estimator = reconstruction.estimators[name]
        amplitudes.append(apparent_dipole(motion, estimator))
        noises.append(n0_bias(estimator, highest))
    power = np.prod(amplitudes) * _masked_dipole_power(motion, reconstruction, highest)
    ells = np.arange(lowest, highest + 1)
    modes = (2 * ells + 1) * reconstruction.sky_fraction
    # The spectrum between two estimators has half the variance of one estimator's.
    contractions = 2 if spectrum.first == spectrum.second else 1
    variance = contractions * (noises[0] * noises[1])[ells] / modes
    information = np.sum(zeta[ells] ** 2 / variance)
    shift = np.sum(zeta[ells] * power[ells] / variance) / information
    return float(shift), float(information**-0.5)


def _masked_dipole_power(motion: Doppler, reconstruction: Reconstruction, lmax: int) -> Array:
    """Return the spectrum of the cosine from the direction of motion, as the estimator sees it."""
    pattern = reconstruction.response_pattern
    if pattern is None:
        return np.where(np.arange(lmax + 1) == 1, 4 * np.pi / 9, 0.0)
    geometry = reconstruction.geometry
    cosine = geometry.grid.cosine_from(motion.longitude, motion.latitude)
    seen = geometry.harmonics(cosine, pattern, lmax=lmax, threads=1)
    return cross_spectrum(seen, seen) / reconstruction.pattern_moment(2)
