"""What the results of a build rest on, and so how closely its maps are judged."""

from cmblenslike.build.screening.comparison import used_multipoles
from cmblenslike.build.screening.power_check import PowerCheck
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.skies.foregrounds import sky_spectra
from cmblenslike.build.skies.instrument import Instrument
from cmblenslike.theory.cosmology import Fiducial

# How well a region's noise must be known: where its pattern would pass for a modulation, where it
# adds to the mean field of lensing, and where it only sets errors.
PATTERN_ERRORS = {"modulation": 0.01, "lensing": 0.1, "errors": 0.25}


def is_matched(settings: BuildSettings) -> bool:
    """Tell whether every result comes from simulations that were given the data's power."""
    return bool(settings.simulations.power_matching) and not settings.cmb


def noise_is_harmless(settings: BuildSettings) -> bool:
    """Tell whether the stated noise only sets weights, so that no result depends on it."""
    sets_errors = bool(settings.cmb) and settings.covariance == "analytic"
    return is_matched(settings) or (settings.has_simulation_files and not sets_errors)


def noise_is_free(settings: BuildSettings) -> bool:
    """Tell whether the user allows other noise than the stated, and may."""
    return bool(settings.mismatch_allowed) and noise_is_harmless(settings)


def pattern_error(settings: BuildSettings) -> float:
    """Return the fraction by which the noise of a region may differ from the simulations'."""
    count = len(settings.splits)
    biased = [own.source for own in settings.named.values() if own.pairing(count) == "coadd"]
    return min(PATTERN_ERRORS[use] for use in ("errors", *biased))


def power_check(settings: BuildSettings, instrument: Instrument, fiducial: Fiducial) -> PowerCheck:
    """Return what each sky of ``instrument`` must pass, for the analysis of ``settings``."""
    signal, used = sky_spectra(settings, fiducial), used_multipoles(settings, 2)
    return PowerCheck(
        instrument, signal, used, noise_is_harmless(settings), noise_is_free(settings)
    )
