"""Spherical-harmonic transforms that spend no Legendre sums on surplus rings.

At each m, a band-limited field is a trigonometric polynomial in theta. So the sums over l, which
are nearly all the cost, are done on just enough evenly spaced rings. A windowed sinc then gives
the field, or its slope, on any other ring. Pixels are visited a zone of rings at a time, in cache.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil, floor, pi
from typing import Any, TypeAlias, TypeVar

import ducc0
import numpy as np
from numpy.typing import DTypeLike, NDArray

from cmblenslike.theory.spectra import Array
from cmblenslike.theory.threads import single_threaded_blas

Modes: TypeAlias = NDArray[Any]
"""Real and imaginary parts of the Fourier modes: (component, even ring, 2 m + part)."""
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_RINGS_IN_A_ZONE = 64
_NODES_IN_A_BAND = 5
# The interpolation's error is about exp(-steepness), by the size of a float in bytes.
_STEEPNESS = {4: 15, 8: 28}
# More rings make the sums over l dearer, and the interpolation cheaper.
_OVERSAMPLING = {4: 1.15, 8: 1.3}
# Y_lm is far below rounding once m passes l sin(theta) by this much.
_ORDERS_PAST_TURNING = 160


def in_order(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> Iterator[_Result]:
    """Yield the result of ``work`` for each item. Only a few items are taken ahead of their turn.

    The calling thread takes the items, so making them overlaps with the work on earlier ones.
    """
    with single_threaded_blas(), ThreadPoolExecutor(threads) as pool:
        if threads == 1:
            yield from map(work, items)
            return
        pending: deque[Future[_Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _half_width(precision: np.dtype[Any]) -> int:
    size = precision.itemsize
    return ceil(_STEEPNESS[size] / (pi * (1 - 1 / _OVERSAMPLING[size])))


def _windowed_sinc(distance: Array, precision: np.dtype[Any]) -> Array:
    circle = np.sqrt(np.maximum(1 - (distance / _half_width(precision)) ** 2, 0))
    return np.asarray(np.sinc(distance) * np.exp(_STEEPNESS[precision.itemsize] * (circle - 1)))


@dataclass(frozen=True, eq=False)
class Zone:
    """A few neighbouring rings of a grid."""

    rings: slice
    pixels: slice
    geometry: Mapping[str, NDArray[Any]]
    positions: Array
    """Each ring's place among the even rings that it is interpolated from."""
    sources: tuple[slice, slice, slice]
    """The part of the modes that matters here."""
    precision: np.dtype[Any]

    def _kernel(self, shift: float) -> Array:
        rings = np.arange(self.sources[1].start, self.sources[1].stop)
        return _windowed_sinc(self.positions[:, None] - rings + shift, self.precision)

    @cached_property
    def values(self) -> NDArray[Any]:
        """The matrix from the even rings to these."""
        return self._kernel(0).astype(self.precision)

    @cached_property
    def slopes(self) -> NDArray[Any]:
        """Its derivative by position."""
        step = 2.0**-16
        return ((self._kernel(step) - self._kernel(-step)) / (2 * step)).astype(self.precision)

    def means(self, height: float) -> NDArray[Any]:
        """Return the matrix to the mean over a band about each ring, ``height`` even rings high."""
        nodes, weights = np.polynomial.legendre.leggauss(_NODES_IN_A_BAND)
        kernels = [self._kernel(node * height / 2) for node in nodes]
        return np.asarray(np.average(kernels, axis=0, weights=weights), self.precision)

    def interpolate(self, matrix: NDArray[Any], modes: Modes) -> NDArray[Any]:
        """Return complex modes on these rings."""
        return np.asarray((matrix @ modes[self.sources]).view(np.result_type(modes, 1j)))

    def synthesize(self, modes: Modes, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """Return the zone's pixels."""
        return self.to_pixels(self.interpolate(self.values, modes), out)

    def to_pixels(self, own_modes: NDArray[Any], out: NDArray[Any] | None) -> NDArray[Any]:
        """Sum complex modes on these rings over m."""
        return np.asarray(ducc0.sht.leg2map(leg=own_modes, map=out, **self.geometry))

    def analyze(self, pixels: NDArray[Any], areas: Array) -> Modes:
        """Return the adjoint of `synthesize`, with each ring weighted by its pixels' area."""
        own = ducc0.sht.map2leg(map=pixels, mmax=self.sources[2].stop // 2 - 1, **self.geometry)
        weighted = self.values.T * areas.astype(self.precision)
        return np.asarray(weighted @ own.view(self.precision))


class RingTransform:
    """Transforms between harmonics and contiguous rings.

    In single precision they are good to about 1e-6, and in double to 1e-11.

    Parameters
    ----------
    rings
        ``theta``, ``nphi``, ``phi0`` and ``ringstart``, as `Grid.rings` gives them.
    areas
        That of each ring's pixels, in steradians.
    lmax
        The band limit.
    precision
        ``float32`` or ``float64``.
    """

    def __init__(
        self, rings: Mapping[str, NDArray[Any]], areas: Array, lmax: int, precision: DTypeLike
    ) -> None:
        self._areas, self._lmax, self._precision = areas, lmax, np.dtype(precision)
        self._theta = rings["theta"]
        count = ceil(_OVERSAMPLING[self._precision.itemsize] * (lmax + 1))
        margin = _half_width(self._precision) + 1
        self._spacing = pi / count
        self._even_theta = (np.arange(count) + 0.5) * self._spacing
        self._inner, self._length = slice(margin, margin + count), count + 2 * margin
        # Past a pole, a meridian carries on as the opposite one.
        self._margins = np.r_[:margin, margin + count : self._length]
        around = (self._margins - margin) % (2 * count)
        self._is_opposite = around >= count
        self._mirrors = margin + np.minimum(around, 2 * count - 1 - around)
        starts = range(0, len(self._theta), _RINGS_IN_A_ZONE)
        self.zones = [self._zone(rings, slice(i, i + _RINGS_IN_A_ZONE)) for i in starts]
        # Rings that cover only a band of the sky need only the even rings near it.
        sources = [zone.sources[1] for zone in self.zones]
        self._used = slice(
            max(min(part.start for part in sources), self._inner.start),
            min(max(part.stop for part in sources), self._inner.stop),
        )

    def _zone(self, rings: Mapping[str, NDArray[Any]], part: slice) -> Zone:
        theta, nphi, start = rings["theta"][part], rings["nphi"][part], rings["ringstart"][part]
        positions, reach = theta / self._spacing + self._inner.start - 0.5, self._inner.start - 1
        near = slice(ceil(positions.min()) - reach, floor(positions.max()) + reach + 1)
        mmax = min(self._lmax, int(self._lmax * np.sin(theta).max()) + _ORDERS_PAST_TURNING)
        return Zone(
            rings=part,
            pixels=slice(int(start[0]), int(start[0] + nphi.sum())),
            geometry={"nphi": nphi, "phi0": rings["phi0"][part], "ringstart": start - start[0]},
            positions=positions,
            sources=(slice(None), near, slice(2 * mmax + 2)),
            precision=self._precision,
        )

    def _margin_signs(self, spin: int) -> NDArray[Any]:
        """Return what takes each mirror's modes to its margin: (-1)^(m + spin) across a pole."""
        m = np.arange(self._lmax + 1).repeat(2)
        flipped = self._is_opposite[:, None] & ((m + spin) % 2 == 1)
        return np.where(flipped, -1, 1).astype(self._precision)

    def zeros(self, rows: int) -> Modes:
        """Return empty modes, to which `Zone.analyze` of each zone is added at its ``sources``."""
        return np.zeros((rows, self._length, 2 * self._lmax + 2), self._precision)

    def _for_ducc(self, modes: Modes, spin: int, zones: Sequence[Zone] | None) -> dict[str, Any]:
        """Return the arguments by which ducc0 reads or fills ``modes``."""
        legs = modes[:, self._used].view(np.result_type(modes, 1j))
        theta = self._even_theta[self._used.start - self._inner.start :][: legs.shape[1]]
        if zones is not None:
            is_needed = np.zeros(self._length, bool)
            for zone in zones:
                is_needed[zone.sources[1]] = True
            # ducc0 cannot skip a ring, but one at the pole has almost no orders m to sum.
            theta = np.where(is_needed[self._used], theta, 0)
        return {"leg": legs, "lmax": self._lmax, "theta": theta, "spin": spin}

    def modes(
        self,
        harmonics: NDArray[Any],
        *,
        spin: int,
        zones: Sequence[Zone] | None = None,
        threads: int,
    ) -> Modes:
        """Sum over l. If ``zones`` are given, the result serves only those."""
        modes = self.zeros(2 if spin else 1)
        ducc0.sht.alm2leg(alm=harmonics, nthreads=threads, **self._for_ducc(modes, spin, zones))
        modes[:, self._margins] = modes[:, self._mirrors] * self._margin_signs(spin)
        return modes

    def harmonics(
        self, modes: Modes, *, spin: int, zones: Sequence[Zone] | None = None, threads: int
    ) -> NDArray[Any]:
        """Return the adjoint of `modes` for the same ``zones``. The input is overwritten."""
        folded = modes[:, self._margins] * self._margin_signs(spin)
        for mirror, part in zip(self._mirrors, folded.swapaxes(0, 1), strict=True):
            modes[:, mirror] += part
        return np.asarray(ducc0.sht.leg2alm(nthreads=threads, **self._for_ducc(modes, spin, zones)))

    def each_zone(self, work: Callable[[Zone], _Result], threads: int) -> Iterator[_Result]:
        """Yield the result of ``work`` for each zone, in order."""
        return in_order(work, self.zones, threads)

    def _filled(
        self, rows: int, fill: Callable[[Zone, NDArray[Any]], object], threads: int
    ) -> NDArray[Any]:
        maps = np.empty((rows, self.zones[-1].pixels.stop), self._precision)
        list(self.each_zone(lambda zone: fill(zone, maps[:, zone.pixels]), threads))
        return maps

    def synthesize(self, harmonics: NDArray[Any], *, spin: int, threads: int) -> NDArray[Any]:
        """Return the maps of one spin."""
        modes = self.modes(harmonics, spin=spin, threads=threads)
        return self._filled(len(modes), lambda zone, out: zone.synthesize(modes, out), threads)

    def band_means(
        self, harmonics: NDArray[Any], *, height: float, spin: int, threads: int
    ) -> NDArray[Any]:
        """Return maps of one spin, averaged over ``height`` radians of theta about each ring."""
        modes = self.modes(harmonics, spin=spin, threads=threads)

        def fill(zone: Zone, out: NDArray[Any]) -> None:
            zone.to_pixels(zone.interpolate(zone.means(height / self._spacing), modes), out)

        return self._filled(len(modes), fill, threads)

    def gradient(self, harmonics: NDArray[Any], *, threads: int) -> NDArray[Any]:
        """Return `Grid.gradient`, for one sum over l."""
        modes = self.modes(harmonics, spin=2 * (len(harmonics) - 1), threads=threads)
        return self._filled(2 * len(modes), partial(self.gradient_in, modes), threads)

    def gradient_in(self, modes: Modes, zone: Zone, out: NDArray[Any]) -> None:
        """Fill ``out`` with one zone's part of `gradient`."""
        by_theta, by_phi = np.split(out, 2)
        zone.to_pixels(zone.interpolate(zone.slopes / self._spacing, modes), by_theta)
        theta = self._theta[zone.rings, None]
        over_sine = zone.interpolate(zone.values / np.sin(theta).astype(self._precision), modes)
        change = over_sine * (1j * np.arange(over_sine.shape[-1], dtype=self._precision))
        if len(modes) == 2:
            # The basis of Q and U turns along a ring, which adds 2i cot(theta) (Q + iU).
            over_sine *= 2 * np.cos(theta).astype(self._precision)
            change[0] -= over_sine[1]
            change[1] += over_sine[0]
        zone.to_pixels(change, by_phi)

    def analyze(
        self, pixels_in: Callable[[Zone], NDArray[Any] | None], *, spin: int, threads: int
    ) -> NDArray[Any]:
        """Integrate maps against the harmonics. ``pixels_in`` gives a zone's, or None for zeros."""

        def share(zone: Zone) -> Modes | None:
            pixels = pixels_in(zone)
            return None if pixels is None else zone.analyze(pixels, self._areas[zone.rings])

        modes, filled = self.zeros(2 if spin else 1), []
        for zone, part in zip(self.zones, self.each_zone(share, threads), strict=True):
            if part is not None:
                modes[zone.sources] += part
                filled.append(zone)
        return self.harmonics(modes, spin=spin, zones=filled, threads=threads)
