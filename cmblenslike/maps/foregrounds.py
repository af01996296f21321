"""What the sky holds beside the CMB: each component's spectra, and how it is drawn.

Foregrounds are not lensed, and every split sees the same ones through its beam.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.maps.grids import Harmonics
from cmblenslike.maps.harmonics import (
    correlate,
    multiply,
    poisson_sources,
    resized,
    unit_normal,
)
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.response import normalization, response
from cmblenslike.theory.sources import extended_sources
from cmblenslike.theory.spectra import CMB_SPECTRA, Array, Spectra, padded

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
    """u_l, from l = 0."""
    is_poisson: bool
    """Whether their number varies from sky to sky."""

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

    def draw(
        self, rng: np.random.Generator, _lenses: UnitLenses, *, lmax: int, threads: int
    ) -> Harmonics:
        """Return the row T."""
        count = int(rng.poisson(self.count)) if self.is_poisson else self.count
        if not count:
            return np.zeros((1, (lmax + 1) * (lmax + 2) // 2), np.complex64)
        power = self.power * (count / self.count)
        points = poisson_sources(count, power, lmax, rng, threads=threads)
        return multiply(points, self.profile)[None]


@dataclass(frozen=True, eq=False)
class GaussianField:
    """A Gaussian field, part of which follows the lenses."""

    spectra: Spectra
    """Its CMB spectra, its ``tp`` and ``ep``, and the lenses' ``pp``, from l = 0."""

    def __post_init__(self) -> None:
        if (impossible := _is_impossible(self.spectra)).any():
            raise InputError(
                f"its spectra describe no sky at l = {impossible.argmax()}: a power is negative, "
                "or a correlation is above 1. Check `convention` and `unit`; tp is with phi"
            )

    def draw(
        self, rng: np.random.Generator, lenses: UnitLenses, *, lmax: int, threads: int
    ) -> Harmonics:
        """Return the row T, and E and B if it is polarized."""
        fields = "teb" if self.spectra["ee"].any() or self.spectra["bb"].any() else "t"
        unit = np.concatenate([resized(lenses(), lmax), unit_normal(len(fields), lmax, rng)])
        return correlate(self.spectra, "p" + fields, unit)[1:]


Component: TypeAlias = Sources | GaussianField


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
class SkyModel:
    """The fiducial CMB, and any foregrounds by their names."""

    fiducial: Fiducial
    foregrounds: Mapping[str, Component] = field(default_factory=dict)

    @property
    def lmax(self) -> int:
        """The last multipole of all that it holds."""
        ends = (len(own.spectra["tt"]) - 1 for own in self.foregrounds.values())
        return min([self.fiducial.lmax, *ends])

    def spectra_of(self, name: str) -> dict[str, Array]:
        """Return the four CMB spectra of one component."""
        own = self.foregrounds[name].spectra
        return {
            spectrum: padded(own.get(spectrum, np.zeros(1))[: self.lmax + 1], self.lmax)
            for spectrum in CMB_SPECTRA
        }

    @property
    def foreground_spectra(self) -> dict[str, Array]:
        """All that the foregrounds add to the four CMB spectra.

        Two fields X and Y that follow the lenses have C^XY = C^Xphi C^Yphi / C^phiphi. That holds
        between two components, and between a component and the CMB.
        """
        end = self.lmax + 1
        total = {name: np.zeros(end) for name in CMB_SPECTRA}
        for component in self.foregrounds:
            for name, spectrum in self.spectra_of(component).items():
                total[name] += spectrum
        potential = self.fiducial.unlensed["pp"][:end]
        following = [c.spectra for c in self.foregrounds.values() if isinstance(c, GaussianField)]
        for one, other in combinations([*following, self.fiducial.unlensed], 2):
            for name in ("tt", "te", "ee"):
                x, y = (letter + "p" for letter in name)
                both = one[x][:end] * other[y][:end] + other[x][:end] * one[y][:end]
                total[name] += np.divide(both, potential, out=np.zeros(end), where=potential > 0)
        return total

    @cached_property
    def spectra(self) -> Spectra:
        """The four spectra of the lensed CMB plus the foregrounds."""
        added = self.foreground_spectra.items()
        return {name: self.fiducial.lensed[name][: len(own)] + own for name, own in added}


def parameter_of(name: str) -> str:
    """Return the name of the amplitude of a component's template."""
    return f"delta_{name}"
