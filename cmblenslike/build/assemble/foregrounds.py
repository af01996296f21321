"""The foregrounds of a build, and the skies that depart from its simulations."""

import numpy as np

from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.settings.simulations import SkyTruth
from cmblenslike.build.sims.simulated import FIXED_SOURCES, Truth
from cmblenslike.experiment.foreground_settings import ForegroundSettings
from cmblenslike.experiment.foregrounds import components_of
from cmblenslike.maps.foregrounds import Component, Sources
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.spectra import POINT_SOURCE_UNIT


def foregrounds_of(
    wanted: ForegroundSettings, settings: BuildSettings, fiducial: Fiducial
) -> dict[str, Component]:
    """Return some components, as far as any mask can bring their power down."""
    potential = fiducial.unlensed["pp"][: settings.last_seen(fiducial) + 1]
    return components_of(wanted, settings.least_sky_lmax, potential)


def truth_of(wanted: SkyTruth, settings: BuildSettings, fiducial: Fiducial) -> Truth:
    """Return the departures of the simulated data, or of a group of held-out skies."""
    components = foregrounds_of(wanted.foregrounds, settings, fiducial)
    if fixed := wanted.point_sources:
        power, flat = fixed.power * POINT_SOURCE_UNIT, np.ones(settings.last_seen(fiducial) + 1)
        components[FIXED_SOURCES] = Sources(fixed.count, power, flat, is_poisson=False)
    plain = wanted.model_dump(exclude={"count", "point_sources", "foregrounds"})
    plain |= {"modulation_lmax": settings.modulation_lmax} if wanted.tau_NL else {}
    return Truth(**plain, foregrounds=components)
