"""What the sky holds beside the CMB: each component's spectra, and how it is drawn.

Foregrounds are not lensed, and every split sees the same ones through its beam.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.settings.foregrounds import (
    ClusterSettings,
    GaussianSettings,
    PointSourceSettings,
    PoissonSettings,
)
from cmblenslike.build.settings.simulations import SkyTruth
from cmblenslike.experiment.profiles import profile_values
from cmblenslike.formats.spectrum_table import SpectrumTable
from cmblenslike.maps.grids import Harmonics, lmax_of
from cmblenslike.maps.harmonics import (
    correlate,
    extend,
    multiply,
    poisson_sources,
    truncate,
    unit_normal,
)
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.response import normalization, response
from cmblenslike.theory.sources import extended_sources
from cmblenslike.theory.spectra import CMB_SPECTRA, POINT_SOURCE_UNIT, Array, Spectra, held, padded

FIXED_SOURCES = "point sources"
"""The component that `SkyTruth.point_sources` adds. No name of the user's has a space."""
_FAINTEST_AT_PIVOT = 1e-2  # Of a Gaussian profile. Below it, `power` is surely meant for another l.
_WITH_LENSES = ("tp", "ep")

UnitLenses: TypeAlias = Callable[[], Harmonics]
"""Gives one row: a sky's potential over the square root of its spectrum."""


@dataclass(frozen=True, eq=False)
class Sources:
    """Equal sources at random places, whose spectrum is C_l = ``power`` u_l^2."""

    count: int
    """Their mean number on the whole sky."""
    power: float
    """In uK^2."""
    profile: Array
    """u_l, from l = 0 to the sky's last."""
    is_poisson: bool
    """Whether their number varies from sky to sky."""

    @classmethod
    def from_settings(cls, wanted: PointSourceSettings, needed: int, lmax: int) -> Self:
        """Describe point sources or clusters up to ``lmax``. A table must reach ``needed``."""
        if not isinstance(wanted, ClusterSettings):
            power = wanted.power * POINT_SOURCE_UNIT
            return cls(wanted.count, power, np.ones(lmax + 1), isinstance(wanted, PoissonSettings))
        pivot, last = wanted.pivot, max(lmax, wanted.pivot)
        known = _last_read(wanted.profile, max(needed, pivot), last)
        profile = profile_values(wanted.profile, (2, known), last)
        if profile[pivot] < _FAINTEST_AT_PIVOT and not isinstance(wanted.profile, SpectrumTable):
            raise InputError(
                f"a profile of {wanted.profile:g} arcmin leaves almost no power at l = {pivot}. "
                "Give `power` at a lower `pivot`"
            )
        power = wanted.power * 2 * np.pi / (pivot * (pivot + 1)) / profile[pivot] ** 2
        return cls(wanted.count, power, profile[: lmax + 1], is_poisson=True)

    @property
    def spectra(self) -> Spectra:
        """``tt``, with no monopole."""
        return {"tt": np.concatenate([[0.0], self.power * self.profile[1:] ** 2])}

    def bias_of(self, estimator: QuadraticEstimator, lmax: int) -> Array:
        """Return what their trispectrum adds to the power of an estimate, for L = 0..lmax.

        The local power of n sources a steradian, each of flux S, has the flat spectrum n S^4. With
        the estimator's normalization A, and its response R to that power, the bias is

            (A_L R_L)^2 n S^4.
        """
        plain = response(estimator, lmax, to=extended_sources(self.profile))
        leak = normalization(estimator, lmax) * plain
        return np.asarray(leak**2 * 4 * np.pi * self.power**2 / self.count)

    def draw(self, rng: np.random.Generator, _lenses: UnitLenses, *, threads: int) -> Harmonics:
        """Return the row T."""
        count = int(rng.poisson(self.count)) if self.is_poisson else self.count
        lmax = len(self.profile) - 1
        if not count:
            return np.zeros((1, (lmax + 1) * (lmax + 2) // 2), np.complex64)
        power = self.power * (count / self.count)
        points = poisson_sources(count, power, lmax, rng, threads=threads)
        return multiply(points, self.profile)[None]


@dataclass(frozen=True, eq=False)
class GaussianField:
    """A Gaussian field, part of which follows the lenses."""

    spectra: Spectra
    """Its CMB spectra, its ``tp`` and ``ep``, and the lenses' ``pp``, to the sky's last l."""

    @classmethod
    def from_settings(cls, wanted: GaussianSettings, needed: int, potential: Array) -> Self:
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
        spectra["pp"] = potential
        if (impossible := _is_impossible(spectra)).any():
            raise InputError(
                f"{table.file} describes no sky at l = {impossible.argmax()}: a power is negative, "
                "or a correlation is above 1. Check `convention` and `unit`; tp is with phi"
            )
        return cls(spectra)

    def draw(self, rng: np.random.Generator, lenses: UnitLenses, *, threads: int) -> Harmonics:
        """Return the row T, and E and B if it is polarized."""
        fields = "teb" if self.spectra["ee"].any() or self.spectra["bb"].any() else "t"
        lmax, unit = len(self.spectra["pp"]) - 1, lenses()
        resize = truncate if lmax_of(unit) >= lmax else extend
        unit = np.concatenate([resize(unit, lmax), unit_normal(len(fields), lmax, rng)])
        return correlate(self.spectra, "p" + fields, unit)[1:]


Component: TypeAlias = Sources | GaussianField


def _last_read(source: SpectrumTable | float, needed: int, lmax: int) -> int:
    """Return how far a table is read. Past its end, it keeps its last C_l."""
    end = source.ell_range[1] if isinstance(source, SpectrumTable) else lmax
    return min(max(end, needed), lmax)


def _is_impossible(spectra: Spectra) -> NDArray[np.bool_]:
    """Return, for each l, whether the fields' covariance has a negative eigenvalue."""
    fields, zero = "tebp", np.zeros_like(spectra["pp"])
    rows = [[spectra.get(a + b, spectra.get(b + a, zero)) for a in fields] for b in fields]
    covariance = np.transpose(rows, (2, 0, 1))
    # The floor keeps a field of no power from hiding a cross-spectrum.
    sizes = np.sqrt(np.abs(np.einsum("lii->li", covariance)) + 1e-100)
    correlation = covariance / (sizes[:, :, None] * sizes[:, None, :])
    return np.asarray(np.linalg.eigvalsh(correlation)[:, 0] < -1e-10)


@dataclass(frozen=True, eq=False)
class Foregrounds:
    """Components by their names, on the fiducial sky. There may be none."""

    components: Mapping[str, Component]
    fiducial: Fiducial
    lmax: int
    """The sky's last multipole."""

    @classmethod
    def from_settings(
        cls, settings: BuildSettings, fiducial: Fiducial, truth: SkyTruth | None = None
    ) -> Self:
        """Read and check the stated components, with the changes that one sky's ``truth`` makes."""
        lmax, changes = settings.sky_lmax, truth.foregrounds if truth else None
        needed = settings.least_sky_lmax
        components: dict[str, Component] = {}
        for name, part in {**(settings.foregrounds or {}), **(changes or {})}.items():
            try:
                if isinstance(part, GaussianSettings):
                    potential = fiducial.unlensed["pp"][: lmax + 1]
                    components[name] = GaussianField.from_settings(part, needed, potential)
                else:
                    components[name] = Sources.from_settings(part, needed, lmax)
            except InputError as error:
                raise InputError(f"foregrounds.{name}: {error}") from error
        if truth and truth.point_sources:
            components[FIXED_SOURCES] = Sources.from_settings(truth.point_sources, needed, lmax)
        return cls(components, fiducial, lmax)

    def spectra_of(self, name: str) -> dict[str, Array]:
        """Return the four CMB spectra of one component."""
        own = self.components[name].spectra
        return {spectrum: own.get(spectrum, np.zeros(self.lmax + 1)) for spectrum in CMB_SPECTRA}

    @property
    def spectra(self) -> dict[str, Array]:
        """All that the foregrounds add to the four CMB spectra.

        Two fields X and Y that follow the lenses have C^XY = C^Xphi C^Yphi / C^phiphi. That holds
        between two components, and between a component and the CMB.
        """
        end = self.lmax + 1
        total = {name: np.zeros(end) for name in CMB_SPECTRA}
        for component in self.components:
            for name, spectrum in self.spectra_of(component).items():
                total[name] += spectrum
        potential = self.fiducial.unlensed["pp"][:end]
        following = [c.spectra for c in self.components.values() if isinstance(c, GaussianField)]
        for one, other in combinations([*following, self.fiducial.unlensed], 2):
            for name in ("tt", "te", "ee"):
                x, y = (field + "p" for field in name)
                both = one[x][:end] * other[y][:end] + other[x][:end] * one[y][:end]
                total[name] += np.divide(both, potential, out=np.zeros(end), where=potential > 0)
        return total


def sky_spectra(settings: BuildSettings, fiducial: Fiducial) -> Spectra:
    """Return the four spectra of the lensed CMB plus the foregrounds, to where the sky ends."""
    added = Foregrounds.from_settings(settings, fiducial).spectra
    return {name: fiducial.lensed[name][: len(part)] + part for name, part in added.items()}


def parameter_of(name: str) -> str:
    """Return the name of the amplitude of a component's template."""
    return f"delta_{name}"
