"""What the sky holds beside the CMB: each component's spectra, and how it is drawn.

Foregrounds are not lensed. Each is one field on the sky, which a frequency only rescales.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Self, TypeAlias, cast, get_args

import ducc0
import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError, require_choice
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
from cmblenslike.theory.frequencies import Emission, Law, ilc_weights
from cmblenslike.theory.response import normalization, response
from cmblenslike.theory.sources import extended_sources
from cmblenslike.theory.spectra import CMB_SPECTRA, FIELDS, Array, Spectra, held, padded
from cmblenslike.theory.wigner import Quadrature

_NULLED = 1e-6  # What rounding leaves of a component that is deprojected.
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
    emission: Emission = field(default_factory=Emission)
    contrast: Array | None = None
    """If they trace the lenses, the rms of g in each mode, from l = 0.

    Their density goes as exp(g), where g is a multiple of the lenses' convergence.
    """

    @cached_property
    def spectra(self) -> Spectra:
        """``tt`` with no monopole: their shot noise, and any clustering."""
        shot = np.concatenate([[0.0], self.power * self.profile[1:] ** 2])
        return {"tt": shot + self.clustering_with(self)}

    @property
    def _intensity(self) -> Array:
        """Their mean flux a steradian, n S, times the profile."""
        return np.asarray(np.sqrt(self.power * self.count / (4 * np.pi)) * self.profile)

    def following(self, name: str) -> Array:
        """Return a field's cross-spectrum with phi, over the square root of phi's power."""
        return self._intensity * (0.0 if self.contrast is None or name != "t" else self.contrast)

    def clustering_with(self, other: Self) -> Array:
        """Return the TT between two populations, whose densities correlate as exp(xi_gg') - 1."""
        lmax = min(len(self.profile), len(other.profile)) - 1
        if self.contrast is None or other.contrast is None:
            return np.zeros(lmax + 1)
        quadrature, spins, end = Quadrature(4 * lmax), [(0, 0)], lmax + 1
        gaussian = quadrature.to_angles(spins, (self.contrast[:end] * other.contrast[:end])[None])
        (densities,) = quadrature.to_multipoles(spins, np.expm1(gaussian), lmax)
        densities[0] = 0
        return np.asarray(self._intensity[:end] * other._intensity[:end] * densities)

    def scaled(self, gains: Array) -> Self:
        """Return them in a map that multiplies each of T, E and B by ``gains``, as (3, l)."""
        return replace(self, profile=self.profile * held(gains[0], len(self.profile) - 1))

    def bias_of(self, estimator: QuadraticEstimator, lmax: int) -> Array:
        """Return what their trispectrum adds to the power of an estimate, for L = 0..lmax.

        The local power of n sources a steradian, each of flux S, has the flat spectrum n S^4. With
        the estimator's normalization A, and its response R to that power, the bias is

            (A_L R_L)^2 n S^4.
        """
        if not self.profile.any():  # They are deprojected.
            return np.zeros(lmax + 1)
        plain = response(estimator, lmax, to=extended_sources(self.profile))
        leak = normalization(estimator, lmax) * plain
        return np.asarray(leak**2 * 4 * np.pi * self.power**2 / self.count)

    def draw(
        self, rng: np.random.Generator, lenses: UnitLenses, *, lmax: int, threads: int
    ) -> Harmonics:
        """Return the row T."""
        if self.contrast is not None:
            tracer = multiply(resized(lenses(), lmax), self.contrast)
            return multiply(self._tracing(tracer, rng, lmax, threads), self.profile)
        count = int(rng.poisson(self.count)) if self.is_poisson else self.count
        if not count:
            return np.zeros((1, (lmax + 1) * (lmax + 2) // 2), np.complex64)
        power = self.power * (count / self.count)
        points = poisson_sources(count, power, lmax, rng, threads=threads)
        return multiply(points, self.profile)[None]

    def _tracing(
        self, g: Harmonics, rng: np.random.Generator, lmax: int, threads: int
    ) -> Harmonics:
        """Put Poisson numbers of points on Gauss-Legendre nodes, which need no pixel window."""
        assert self.contrast is not None
        rings = 3 * lmax // 2 + 1
        options = {"spin": 0, "lmax": lmax, "geometry": "GL", "nthreads": threads}
        contrast = ducc0.sht.synthesis_2d(alm=g, ntheta=rings, nphi=2 * rings, **options)
        variance = (2 * np.arange(lmax + 1) + 1) @ self.contrast[: lmax + 1] ** 2 / (4 * np.pi)
        means = ducc0.misc.GL_weights(rings, 2 * rings)[:, None] * self.count / (4 * np.pi)
        excess = rng.poisson(means * np.exp(contrast - variance / 2)) - means
        fluxes = (excess * np.sqrt(4 * np.pi * self.power / self.count)).astype(np.float32)
        harmonics: Harmonics = ducc0.sht.adjoint_synthesis_2d(map=fluxes, **options)
        harmonics[0, 0] = 0
        return harmonics


@dataclass(frozen=True, eq=False)
class GaussianField:
    """A Gaussian field, part of which follows the lenses."""

    spectra: Spectra
    """Its CMB spectra, its ``tp`` and ``ep``, and the lenses' ``pp``, from l = 0."""
    emission: Emission = field(default_factory=Emission)

    def __post_init__(self) -> None:
        if (impossible := _is_impossible(self.spectra)).any():
            raise InputError(
                f"its spectra describe no sky at l = {impossible.argmax()}: a power is negative, "
                "or a correlation is above 1. Check `convention` and `unit`; tp is with phi"
            )

    def following(self, name: str) -> Array:
        """Return a field's cross-spectrum with phi, over the square root of phi's power."""
        return _following(self.spectra, name)

    def scaled(self, gains: Array) -> Self:
        """Return it in a map that multiplies each of T, E and B by ``gains``, as (3, l)."""
        of = dict(zip(FIELDS, held(gains, len(self.spectra["pp"]) - 1), strict=True)) | {"p": 1.0}
        return replace(self, spectra={n: of[n[0]] * of[n[1]] * c for n, c in self.spectra.items()})

    def draw(
        self, rng: np.random.Generator, lenses: UnitLenses, *, lmax: int, threads: int
    ) -> Harmonics:
        """Return the row T, and E and B if it is polarized."""
        fields = "teb" if self.spectra["ee"].any() or self.spectra["bb"].any() else "t"
        unit = np.concatenate([resized(lenses(), lmax), unit_normal(len(fields), lmax, rng)])
        return correlate(self.spectra, "p" + fields, unit)[1:]


Component: TypeAlias = Sources | GaussianField


def _following(spectra: Spectra, name: str) -> Array:
    root = np.sqrt(spectra["pp"])
    return np.divide(spectra.get(name + "p", 0), root, out=np.zeros(len(root)), where=root > 0)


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
    """The fiducial CMB, and any foregrounds by their names.

    A map holds those of `at` its frequency, or of a sum of frequencies, `combined`.
    """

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

        That includes what they share with each other and with the CMB, through the lenses.
        """
        end, total = self.lmax + 1, {}
        for name in CMB_SPECTRA:
            total[name] = np.zeros(end)
            for first, second in product(self.foregrounds, repeat=2):
                total[name] += self._between(first, second, name)
            for own, fields in product(self.foregrounds.values(), (name, name[::-1])):
                of_cmb = _following(self.fiducial.unlensed, fields[1])
                total[name] += own.following(fields[0])[:end] * of_cmb[:end]
        return total

    def _between(self, first: str, second: str, name: str) -> Array:
        """Return a spectrum of two components. Different ones have C^Xphi C^Yphi / C^phiphi."""
        if first == second:
            return self.spectra_of(first)[name]
        one, other, end = self.foregrounds[first], self.foregrounds[second], self.lmax + 1
        if name == "tt" and isinstance(one, Sources) and isinstance(other, Sources):
            return one.clustering_with(other)[:end]
        return one.following(name[0])[:end] * other.following(name[1])[:end]

    def at(self, frequency: float | None) -> Self:
        """Return the sky at a frequency in GHz. For None, each component is at its own."""
        return self.combined([frequency], np.ones((3, 1, 1)))

    def combined(self, frequencies: Sequence[float | None], weights: Array) -> Self:
        """Return the sky of a sum of channels. Its ``weights`` are (T E or B, l, channel)."""
        left = {}
        for name, own in self.foregrounds.items():
            gains = weights @ np.array([own.emission.at(each) for each in frequencies])
            gains[np.abs(gains).max(axis=1) < _NULLED] = 0
            left[name] = own if own.emission.law == "cmb" else own.scaled(gains)
        return replace(self, foregrounds=left)

    def between_channels(self, frequencies: Sequence[float], lmax: int) -> Array:
        """Return the foregrounds' TT, EE and BB between channels, as (3, l, channel, channel)."""
        factors = {
            name: [own.emission.at(each) for each in frequencies]
            for name, own in self.foregrounds.items()
        }
        total = np.zeros((3, lmax + 1, len(frequencies), len(frequencies)))
        for first, second in product(factors, repeat=2):
            spectra = np.array([self._between(first, second, 2 * name) for name in FIELDS])
            total += held(spectra, lmax)[..., None, None] * np.outer(
                factors[first], factors[second]
            )
        return total

    def ilc_weights(
        self, frequencies: Sequence[float], noises: Array, deproject: Sequence[str] = ()
    ) -> Array:
        """Return the weights for `combined` that keep the CMB and leave the least power.

        Parameters
        ----------
        frequencies
            Each channel's, in GHz.
        noises
            Each channel's beam-deconvolved noise power, as (T E or B, l, channel).
        deproject
            What is nulled in T: components by their names, or else laws of `Emission`.
            ``dust`` and any polarized component are nulled in E and B too.
        """
        covariance = self.between_channels(frequencies, noises.shape[1] - 1)
        nulled: list[tuple[list[float], bool]] = []
        for name in deproject:
            own = self.foregrounds.get(name)
            if own is None:
                require_choice("deproject", name, [*self.foregrounds, *get_args(Law)[1:]])
            emission = own.emission if own else Emission(cast(Law, name))
            is_polarized = bool(self.spectra_of(name)["ee"].any()) if own else name == "dust"
            nulled.append(([emission.at(each) for each in frequencies], is_polarized))
        in_temperature = np.array([factors for factors, _ in nulled])
        in_polarization = np.array([factors for factors, is_polarized in nulled if is_polarized])
        each = in_temperature, in_polarization, in_polarization
        try:
            return np.array(list(map(ilc_weights, noises, covariance, each)))
        except ValueError as error:
            raise InputError(f"deproject: {', '.join(deproject)}: {error}") from error

    def added_to(self, cmb: Spectra) -> Spectra:
        """Return the four spectra of ``cmb`` plus the foregrounds, as far as those are known."""
        return {n: cmb[n][: len(own)] + own for n, own in self.foreground_spectra.items()}

    @cached_property
    def spectra(self) -> Spectra:
        """The four spectra of the lensed CMB plus the foregrounds."""
        return self.added_to(self.fiducial.lensed)


def parameter_of(name: str, experiment: str = "") -> str:
    """Return the name of the amplitude of a component's template."""
    return f"delta_{name}_{experiment}" if experiment else f"delta_{name}"
