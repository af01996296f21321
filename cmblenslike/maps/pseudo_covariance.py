"""The Gaussian covariance of decoupled bandpowers, in the narrow-kernel approximation.

This is Efstathiou's (astro-ph/0307515), with mask-coupled spectra for the signal (Nicola et al.,
arXiv:2010.09717). The masked sky is a sum of parts, each with a pseudo-spectrum and a pattern
of variance on the sky: the signal, which follows the squared mask; each map's noise; and the
B modes that the mask makes of E, which follow its squared gradient. Purification takes most of
those away, and adds power that follows the squares of the mask's gradient and of its curvature.

That approximation takes power that has leaked from far lower multipoles for independent modes. In
fact a sharp edge shows the same few large-scale modes at every l, so a further term correlates all
bins. Errors still come out too small for BB where E modes dominate it, and a build corrects them.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import combinations_with_replacement, permutations, product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cmblenslike.maps.geometry import Geometry
from cmblenslike.maps.grids import Harmonics, Maps
from cmblenslike.maps.harmonics import cross_spectrum, extend, multiply
from cmblenslike.maps.noise import Noise
from cmblenslike.maps.pseudo_cl import (
    Blocks,
    CoupledSpins,
    Decoupling,
    coupling_kernel,
)
from cmblenslike.theory.spectra import CMB_SPECTRA, FIELDS, Array, Spectra, up_to
from cmblenslike.theory.splits import first_equal, map_pairs
from cmblenslike.theory.terms import Term

_Leg: TypeAlias = tuple[str, int]
"""A field, and which of the maps it is read from."""
_KERNELS_HELD = 24  # Many splits with depths of their own need too many to hold all.


@dataclass(frozen=True, eq=False)
class _Pattern:
    """A variance on the sky: its mean, and the harmonics of its ratio to that."""

    mean: float
    harmonics: Harmonics
    on_edge: bool = False

    @classmethod
    def of(cls, geometry: Geometry, variance: Maps | None, lmax: int, threads: int) -> "_Pattern":
        """Describe a map of variance. None stands for one that is 1 everywhere."""
        if variance is None or not variance.any():
            even = extend(np.array([[np.sqrt(4 * np.pi) + 0j]]), lmax)
            return cls(1.0 if variance is None else 0.0, even)
        mean = float(geometry.mean(variance.ravel()))
        relative = np.asarray(variance / mean, np.float32).reshape(1, -1)
        return cls(mean, geometry.harmonics(relative, None, lmax=lmax, threads=threads))


_Parts: TypeAlias = list[tuple[_Pattern, Array]]


@dataclass(frozen=True, eq=False)
class _Correlations:
    """The parts of the correlations between maps that follow one pattern."""

    pattern: _Pattern
    maps: NDArray[np.intp]
    """The two maps of each part, as (part, 2)."""
    spectra: Array
    """(part, l)"""


def _edge(geometry: Geometry, mask: Maps, lmax: int, threads: int) -> _Pattern:
    """Return the mask's squared gradient, as multipoles up to ``lmax`` see it."""
    ell = np.arange(lmax + 1.0)
    weights = geometry.harmonics(mask.reshape(1, -1), None, lmax=lmax, threads=threads)
    gradient = geometry.grid.synthesize(
        multiply(weights, np.sqrt(ell * (ell + 1))), spin=1, threads=threads
    )
    variance = np.square(gradient, out=gradient).sum(axis=0)
    return replace(_Pattern.of(geometry, variance, 2 * lmax, threads), on_edge=True)


def edge_noise_covariance(
    geometry: Geometry, mask: Maps, weights: Array, *, lmax: int, threads: int
) -> Array:
    """Return the covariance of bandpowers of a Gaussian noise that lies along the mask's edges.

    Parameters
    ----------
    geometry
        The pixels.
    mask
        One map of weights. The noise's variance follows its squared gradient.
    weights
        A row over L from 0 for each bandpower: its window times the noise's mean spectrum.
    lmax
        That of the maps, which sets how thin an edge can be.
    threads
        How many to use.

    Returns
    -------
    Array
        Shape (bandpowers, bandpowers).
    """
    harmonics, size = _edge(geometry, mask, lmax, threads).harmonics, weights.shape[1]
    kernel = coupling_kernel(cross_spectrum(harmonics, harmonics), "00", (size, size), threads)
    return np.asarray(2 * weights @ kernel @ weights.T)


def bandpower_covariance(
    decoupling: Decoupling, signal: Spectra, noise: Sequence[Noise], *, threads: int
) -> Term:
    """Return the Gaussian covariance of decoupled bandpowers. The module says how it is found.

    Parameters
    ----------
    decoupling
        The estimator, with its mask and transfer functions.
    signal
        The sky's raw C_l in uK^2, without beams, from l = 0 to the coupling's `lmax_theory`.
    noise
        One entry for the spectra of a map with itself. For the mean spectra between every two of
        several maps, one for each of those, whose noise is independent.
    threads
        How many to use.

    Returns
    -------
    Term
        A matrix over their bins for each pair of the estimator's spectra, each pair once.
    """
    transfers = decoupling.transfers
    if len(noise) != len(transfers) and (len(noise) != 1 or any(first_equal(transfers))):
        raise ValueError(f"there are {len(transfers)} maps, but the noise of {len(noise)}")
    sky = _MaskedSky(decoupling, signal, noise, threads)
    matrices = decoupling.matrices
    pairs = list(combinations_with_replacement(matrices, 2))
    covariance: Term = {}
    for a, b in product(CMB_SPECTRA, repeat=2):
        if users := [(x, y) for x, y in pairs if a in matrices[x] and b in matrices[y]]:
            pseudo = sky.covariance(a, b)
            for x, y in users:
                term = matrices[x][a] @ pseudo @ matrices[y][b].T
                covariance[x, y] = covariance.get((x, y), 0) + term
    edges = sky.edge_covariance(matrices)
    return {pair: covariance[pair] + edges.get(pair, 0) for pair in pairs}


class _MaskedSky:
    """The parts of the masked maps, and the covariance of their pseudo-spectra."""

    def __init__(
        self, decoupling: Decoupling, signal: Spectra, noise: Sequence[Noise], threads: int
    ) -> None:
        self._coupling, self._transfers = decoupling.coupling, decoupling.transfers[: len(noise)]
        self._signal, self._noise, self._threads = signal, noise, threads
        self._lmax = self._coupling.lmax
        geometry, mask = self._coupling.geometry, self._coupling.mask
        self._bulk = self._pattern(None if mask is None else mask**2)
        self._edge = cache(
            lambda: self._bulk if mask is None else _edge(geometry, mask, self._lmax, threads)
        )
        self._depths: list[tuple[Maps, _Pattern]] = []
        self._kernel = lru_cache(_KERNELS_HELD)(self._compute_kernel)
        self._parts = cache(self._compute_parts)

    def covariance(self, first: str, second: str) -> Array:
        """Apply Wick's theorem to two pseudo-spectra, each a mean over every two different maps.

        For the fields ab and cd it is the mean of C^ac_ik C^bd_jm + C^ad_ik C^bc_jm, over the maps
        i != j and k != m.
        """
        count = len(self._noise)
        crossed = 1 - np.eye(count) if count > 1 else np.ones((1, 1))
        factors: dict[tuple[frozenset[_Pattern], CoupledSpins], list[tuple[Array, Array]]]
        factors = defaultdict(list)
        for c, d in permutations(second):
            both = self._by_pattern(first[0], c), self._by_pattern(first[1], d)
            for one, other in product(*both):
                left, right = sorted((one, other), key=lambda side: len(side.maps))
                (i, k), (j, m) = left.maps.T, right.maps.T
                allowed = crossed[np.ix_(i, j)] * crossed[np.ix_(k, m)]
                if allowed.any():
                    patterns = frozenset((left.pattern, right.pattern))
                    kernel = _spins(first, second, on_edge=any(p.on_edge for p in patterns))
                    factors[patterns, kernel].append((left.spectra, allowed @ right.spectra))
        total = np.zeros((self._lmax + 1, self._lmax + 1))
        for key, spectra in factors.items():
            lefts, rights = np.concatenate(spectra, axis=1)
            total += self._kernel(*key) * (lefts.T @ rights)
        return np.asarray((total + total.T) / (2 * crossed.sum() ** 2))

    def _by_pattern(self, a: str, b: str) -> list[_Correlations]:
        """Return the correlation of field ``a`` of each map with field ``b`` of each."""
        same, found = first_equal(self._transfers), defaultdict(list)
        for i, j in product(range(len(self._noise)), repeat=2):
            # Between different maps only the beams matter, so equal ones share their parts.
            legs = ((a, i), (b, j)) if i == j else ((a, same[i]), (b, same[j]))
            for pattern, power in self._parts(*legs, i == j):
                found[pattern].append(((i, j), power))
        return [
            _Correlations(pattern, *map(np.array, zip(*rows, strict=True)))
            for pattern, rows in found.items()
        ]

    def edge_covariance(self, matrices: Blocks) -> Term:
        """Return the covariance of the power that edges scatter from l' below l / 2 to l.

        That power is the mask's own at l, times the mean square of the large scales along the
        edge. The mean square is a sum over l' of spectra measured with the edge as their mask.
        The Q along an edge leaks into E and the U into B, and the two are independent.
        """
        if self._coupling.mask is None:
            return {}
        ell = np.arange(self._lmax + 1)
        is_far = 2 * ell[: self._lmax // 2 + 1] < ell[:, None]
        far = slice(is_far.shape[1])
        term: Term = {}
        for name in sorted({seen for row in matrices.values() for seen in row} - {"te"}):
            kernel: CoupledSpins = "00" if name == "tt" else "++"
            sources = ("t",) if name == "tt" else ("e", "b")
            power = np.sum([self._across(field) for field in sources], axis=0)
            leaks = self._coupling.matrices[kernel][:, far] * is_far * power[far]
            if name == "bb" and (purification := self._coupling.purification):
                leaks *= purification.leak_kept(self._across("e"))[:, None]
            edge_kernel = self._kernel(frozenset([self._edge()]), kernel)
            along_edge = 2 * len(sources) * edge_kernel[far, far]
            binned = {x: row[name] @ leaks for x, row in matrices.items() if name in row}
            for x, y in combinations_with_replacement(binned, 2):
                term[x, y] = term.get((x, y), 0) + binned[x] @ along_edge @ binned[y].T
        return term

    def _across(self, field: str) -> Array:
        """Return the mean spectrum of one field's signal between every two maps."""
        pairs = map_pairs(len(self._noise))
        return np.asarray(np.mean([self._beamed((field, i), (field, j)) for i, j in pairs], axis=0))

    def _beamed(self, first: _Leg, second: _Leg) -> Array:
        """Return the spectrum of the signal between two legs, before the mask."""
        (a, i), (b, j) = first, second
        name = a + b if a + b in self._signal else b + a
        beams = self._transfers[i][FIELDS.index(a)] * self._transfers[j][FIELDS.index(b)]
        return np.asarray(beams * up_to(self._signal[name], self._coupling.lmax_theory, name))

    def _compute_parts(self, first: _Leg, second: _Leg, is_one_map: bool) -> _Parts:
        """Return the correlation of two legs. That of E with B is about half the sum of theirs."""
        (a, i), (b, j), purification = first, second, self._coupling.purification
        if {a, b} == {"t", "b"}:
            return []
        if {a, b} == {"e", "b"}:
            impurity = 1 - purification.purity if purification else 1
            both = [
                (p, impurity * power) for p, power in self._parts(("e", i), ("e", j), is_one_map)
            ]
            both += self._parts(("b", i), ("b", j), is_one_map)
            return [(pattern, power / 2) for pattern, power in both]
        parts, noise = self._signal_parts(first, second), None
        if a == b and is_one_map:
            noise = self._noise[i]
            depth = self._depth(noise, a)
            parts.append((depth, depth.mean * noise.spectra(self._lmax)[a + b]))
        if a == "b" and purification:
            sky = {x + x: self._beamed((x, i), (x, j)) for x in "eb"}
            patterns = self._bulk, self._edge(), self._curvature
            parts += zip(patterns, purification.added_by_place(sky, noise), strict=True)
        return parts

    @cached_property
    def _curvature(self) -> _Pattern:
        assert self._coupling.purification is not None
        squared = np.square(self._coupling.purification.purifier.curvature).sum(axis=0)
        return replace(self._pattern(squared), on_edge=True)

    def _signal_parts(self, first: _Leg, second: _Leg) -> _Parts:
        (a, i), (b, j) = first, second

        def coupled(kernel: CoupledSpins, x: str, y: str) -> Array:
            return np.asarray(self._coupling.matrices[kernel] @ self._beamed((x, i), (y, j)))

        if "t" in (a, b):
            return [(self._bulk, coupled("00" if a == b else "02", a, b))]
        if a == "e":
            return [(self._bulk, coupled("++", a, a) + coupled("--", "b", "b"))]
        return [(self._bulk, coupled("++", a, a)), (self._edge(), coupled("--", "e", "e"))]

    def _pattern(self, variance: Maps | None) -> _Pattern:
        return _Pattern.of(self._coupling.geometry, variance, 2 * self._lmax, self._threads)

    def _depth(self, noise: Noise, field: str) -> _Pattern:
        """Return the pattern of one field's masked noise, computed once if maps share it."""
        rows, mask = noise.relative_variance, self._coupling.mask
        if rows is None:
            return self._bulk
        rows = np.atleast_2d(rows)
        relative = rows[0] if field == "t" or len(rows) == 1 else rows[1:].mean(axis=0)
        for known, pattern in self._depths:
            if np.array_equal(known, relative):
                return pattern
        pattern = self._pattern(relative if mask is None else relative * mask**2)
        self._depths.append((relative, pattern))
        return pattern

    def _compute_kernel(self, patterns: frozenset[_Pattern], spins: CoupledSpins) -> Array:
        """Return the coupling by two patterns, or by one with itself."""
        harmonics = [pattern.harmonics for pattern in patterns]
        power = cross_spectrum(harmonics[0], harmonics[-1])
        return coupling_kernel(power, spins, (self._lmax + 1, self._lmax + 1), self._threads)


def _spins(first: str, second: str, *, on_edge: bool) -> CoupledSpins:
    """Return the kernel that couples two spectra in their covariance."""
    if {first, second} == {"ee", "bb"}:
        return "--"
    if on_edge:  # Leakage is already pure B, and varies over the sky as a scalar would.
        return "00"
    by_count_of_t: dict[int, CoupledSpins] = {0: "++", 1: "++", 2: "02", 3: "00", 4: "00"}
    return by_count_of_t[(first + second).count("t")]
