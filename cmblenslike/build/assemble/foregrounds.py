"""The foregrounds that the settings describe, and the skies that depart from the simulations."""

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.settings.foregrounds import (
    ClusterSettings,
    ForegroundSettings,
    GaussianSettings,
    PointSourceSettings,
    PoissonSettings,
)
from cmblenslike.build.settings.simulations import SkyTruth
from cmblenslike.build.sims.simulated import FIXED_SOURCES, Truth
from cmblenslike.experiment.profiles import profile_values
from cmblenslike.formats.spectrum_table import SpectrumTable
from cmblenslike.maps.foregrounds import Component, GaussianField, Sources
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.spectra import CMB_SPECTRA, POINT_SOURCE_UNIT, Array, held, padded

_FAINTEST_AT_PIVOT = 1e-2  # Of a Gaussian profile. Below it, `power` is surely meant for another l.
_WITH_LENSES = ("tp", "ep")


def components_of(
    wanted: ForegroundSettings, settings: BuildSettings, fiducial: Fiducial
) -> dict[str, Component]:
    """Read and check some components, as far as any mask can bring their power down."""
    needed, lmax, components = (
        settings.least_sky_lmax,
        settings.last_seen(fiducial),
        dict[str, Component](),
    )
    for name, own in wanted.items():
        try:
            components[name] = (
                _gaussian_field(own, needed, fiducial.unlensed["pp"][: lmax + 1])
                if isinstance(own, GaussianSettings)
                else _sources(own, needed, lmax)
            )
        except InputError as error:
            raise InputError(f"foregrounds.{name}: {error}") from error
    return components


def truth_of(wanted: SkyTruth, settings: BuildSettings, fiducial: Fiducial) -> Truth:
    """Return the departures of the simulated data, or of a group of held-out skies."""
    components = components_of(wanted.foregrounds, settings, fiducial)
    if wanted.point_sources:
        components[FIXED_SOURCES] = _sources(wanted.point_sources, 0, settings.last_seen(fiducial))
    plain = wanted.model_dump(exclude={"count", "point_sources", "foregrounds"})
    plain |= {"modulation_lmax": settings.modulation_lmax} if wanted.tau_NL else {}
    return Truth(**plain, foregrounds=components)


def _sources(wanted: PointSourceSettings, needed: int, lmax: int) -> Sources:
    """Describe point sources or clusters up to ``lmax``. A table must reach ``needed``."""
    if not isinstance(wanted, ClusterSettings):
        power = wanted.power * POINT_SOURCE_UNIT
        return Sources(wanted.count, power, np.ones(lmax + 1), isinstance(wanted, PoissonSettings))
    pivot, last = wanted.pivot, max(lmax, wanted.pivot)
    known = _last_read(wanted.profile, max(needed, pivot), last)
    profile = profile_values(wanted.profile, (2, known), last)
    if profile[pivot] < _FAINTEST_AT_PIVOT and not isinstance(wanted.profile, SpectrumTable):
        raise InputError(
            f"a profile of {wanted.profile:g} arcmin leaves almost no power at l = {pivot}. "
            "Give `power` at a lower `pivot`"
        )
    power = wanted.power * 2 * np.pi / (pivot * (pivot + 1)) / profile[pivot] ** 2
    return Sources(wanted.count, power, profile[: lmax + 1], is_poisson=True)


def _gaussian_field(wanted: GaussianSettings, needed: int, potential: Array) -> GaussianField:
    """Read a table that reaches ``needed``, as far as ``potential``, the lenses' spectrum."""
    table, lmax = wanted.spectra, len(potential) - 1
    if not {"tt", "ee", "bb"}.intersection(table.names):
        raise InputError(f"{table.file} has no column tt, ee or bb. Name them in `columns`")
    spectra = {name: np.zeros(lmax + 1) for name in (*CMB_SPECTRA, *_WITH_LENSES)}
    names = [name for name in spectra if name in table.names]
    for name, known in table.read(names, 2, _last_read(table, needed, lmax)).items():
        spectra[name] = (padded if name in _WITH_LENSES else held)(known, lmax)
    if wanted.lens_correlation is not None:
        if "tp" in table.names:
            raise InputError(f"{table.file} has a column tp, so leave out lens_correlation")
        spectra["tp"] = wanted.lens_correlation * np.sqrt(np.abs(spectra["tt"]) * potential)
    for name in CMB_SPECTRA:
        spectra[name] *= wanted.amplitude
    for name in _WITH_LENSES:
        spectra[name] *= np.sqrt(wanted.amplitude) * (potential > 0)
    try:
        return GaussianField(spectra | {"pp": potential})
    except InputError as error:
        raise InputError(f"{table.file}: {error}") from error


def _last_read(source: SpectrumTable | float, needed: int, lmax: int) -> int:
    """Return how far a table is read. Past its end, it keeps its last C_l."""
    end = source.ell_range[1] if isinstance(source, SpectrumTable) else lmax
    return min(max(end, needed), lmax)
