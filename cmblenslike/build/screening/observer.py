"""What the observer's motion does to a modulation, and whether tau_NL can do without it."""

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.reconstruction import Reconstruction
from cmblenslike.build.sims import Sims
from cmblenslike.maps.harmonics import cross_spectrum
from cmblenslike.maps.lensing import Doppler
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.response import n0_bias, response
from cmblenslike.theory.sources import LENSING, MODULATION
from cmblenslike.theory.spectra import Array

_USUAL_BOOST_FACTOR = 2.0  # That near 143 GHz, where most of a cleaned map's weight is.
_TOLERATED_SHIFT = 0.25  # Of the error of tau_NL.


def measures_motion(sims: Sims) -> bool:
    """Tell whether the simulations were put at rest on purpose, with a speed of zero."""
    return sims.motion is not None and sims.motion.beta == 0


def expected_motion(sims: Sims) -> Doppler:
    """Return the simulations' motion or else the Sun's, at their frequency or a usual one."""
    if sims.motion and sims.motion.beta:
        return sims.motion
    factor = sims.motion.boost_factor if sims.motion else _USUAL_BOOST_FACTOR
    return Doppler.of_sun(sims.instrument.frame, factor)


def apparent_dipole(motion: Doppler, estimator: QuadraticEstimator) -> float:
    """Return the dipole along ``motion`` that an estimator of the modulation finds.

    It is (boost_factor - R^phi / R) beta, where R^phi is its response at L = 1 to the aberration's
    potential -beta . n.
    """
    leak = response(estimator, 1, to=LENSING)[1] / response(estimator, 1)[1]
    return float(motion.beta * (motion.boost_factor - leak))


def apparent_aberration(motion: Doppler, estimator: QuadraticEstimator) -> float:
    """Return the speed along ``motion`` that an estimator of lensing finds.

    It is (1 - boost_factor R^f / R) beta, where R^f is its response at L = 1 to a modulation.
    """
    leak = response(estimator, 1, to=MODULATION)[1] / response(estimator, 1)[1]
    return float(motion.beta * (1 - motion.boost_factor * leak))


def require_harmless_motion(reconstruction: Reconstruction) -> None:
    """Refuse maps whose motion, of which nothing is stated, would pass for tau_NL."""
    motion = Doppler.of_sun(reconstruction.sims.instrument.frame, _USUAL_BOOST_FACTOR)
    shift, error = false_tau_nl(motion, reconstruction)
    if abs(shift) > _TOLERATED_SHIFT * error:
        raise InputError(
            f"tau_nl: the observer's motion would be read as a tau_NL of about {shift:.0f}, where "
            f"the error is about {error:.0f}. Put it into the simulations with "
            "`simulations.doppler.boost_factor`, one for all splits or a list with one for each "
            "(1.5 at 100 GHz, 2.0 at 143 GHz, 3.1 at 217 GHz). If it was taken out of the maps, "
            "set `deboosted: true`"
        )


def false_tau_nl(motion: Doppler, reconstruction: Reconstruction) -> tuple[float, float]:
    """Return the tau_NL that ``motion`` gives if the simulations lack it, and the error of tau_NL.

    Both are of the best fit to L in its bins. The mask spreads the `apparent_dipole` to
    higher L.
    """
    lowest, highest = reconstruction.bins.ell_min.min(), reconstruction.bins.lmax
    both = [reconstruction.estimators[i] for i in (0, -1)]
    zeta = reconstruction.sims.model.fiducial.zeta
    amplitudes = [apparent_dipole(motion, estimator) for estimator in both]
    noises = [n0_bias(estimator, highest) for estimator in both]
    power = np.prod(amplitudes) * _masked_dipole_power(motion, reconstruction, highest)
    ells = np.arange(lowest, highest + 1)
    modes = (2 * ells + 1) * reconstruction.filter.sky_fraction
    # The spectrum between two estimators has half the variance of one estimator's.
    contractions = 1 if reconstruction.second_filter else 2
    variance = contractions * (noises[0] * noises[1])[ells] / modes
    information = np.sum(zeta[ells] ** 2 / variance)
    shift = np.sum(zeta[ells] * power[ells] / variance) / information
    return float(shift), float(information**-0.5)


def _masked_dipole_power(motion: Doppler, reconstruction: Reconstruction, lmax: int) -> Array:
    """Return the spectrum of the cosine from the direction of motion, as the estimator sees it."""
    pattern = reconstruction.filter.response_pattern
    if pattern is None:
        return np.where(np.arange(lmax + 1) == 1, 4 * np.pi / 9, 0.0)
    geometry = reconstruction.sims.instrument.geometry
    cosine = geometry.grid.cosine_from(motion.longitude, motion.latitude)
    seen = geometry.harmonics(cosine, pattern, lmax=lmax, threads=1)
    return cross_spectrum(seen, seen) / reconstruction.filter.moment(2)
