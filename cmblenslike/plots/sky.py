"""The panel of a field on the sky, with its graticule and colour bar."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import ducc0
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from cmblenslike.maps.grids import Harmonics, lmax_of
from cmblenslike.maps.harmonics import truncate
from cmblenslike.theory.spectra import Array

_COLUMNS, _ROWS = 480, 240
_LEAST_WEIGHT = 0.25  # Above the ringing of a sharp mask's harmonics.
_LARGEST_ZOOMED = 0.6  # Of the whole sky's width.
_CUT_GREY = 0.75
_GRATICULE: dict[str, Any] = {"color": "0.25", "linewidth": 0.4}
_DEGREE_STEPS = [1, 1.5, 2, 3, 6, 10]


def _latitude(y: Array) -> Array:
    """Undo Mollweide's projection, in which the sky is the ellipse (x/2)^2 + y^2 <= 1."""
    angle = np.arcsin(np.clip(y, -1, 1))
    return np.asarray(np.degrees(np.arcsin((2 * angle + np.sin(2 * angle)) / np.pi)))


def _height(latitude: Array | float) -> Array:
    heights = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 2001))
    return np.asarray(np.interp(latitude, _latitude(heights), heights))


def _half_width(y: Array) -> Array:
    return np.asarray(2 * np.sqrt(np.maximum(1 - y**2, 1e-12)))


def _round_angles(angles: Array) -> Array:
    """Return about five round numbers of degrees within the range of ``angles``."""
    low, high = angles.min(), angles.max()
    ticks = np.array(MaxNLocator(6, steps=_DEGREE_STEPS).tick_values(low, high))
    return np.asarray(ticks[(low < ticks) & (ticks < high)])


@dataclass(frozen=True, eq=False)
class SkyView:
    """A part of Mollweide's projection, as seen from inside: longitude rises to the left."""

    mask: Harmonics | None = None
    """One row. Where it is low, the sky is drawn grey."""
    central_longitude: float = 0.0
    centre: tuple[float, float] = (0.0, 0.0)
    """The x and y in the middle of the picture."""
    size: float = 1.0
    """The picture's width over that of the whole sky."""

    @classmethod
    def around(cls, mask: Harmonics | None) -> Self:
        """Return the view of the whole sky, or a closer one if the mask keeps only a patch."""
        whole = cls(mask)
        longitudes = np.radians(whole._angles[0][whole._is_kept])
        turned = cls(mask, float(np.degrees(np.angle(np.exp(1j * longitudes).sum()))))
        points = np.array([axis[turned._is_kept] for axis in turned._plane])
        if not points.size:
            return whole
        size = 1.2 * max(np.ptp(points, axis=1) / (4, 2)) + 0.01
        x, y = (points.min(axis=1) + points.max(axis=1)) / 2
        return (
            cls(mask, turned.central_longitude, (x, y), size) if size < _LARGEST_ZOOMED else whole
        )

    @property
    def lmax(self) -> int:
        """The last multipole that the picture resolves."""
        return round(_ROWS / self.size)

    def project(self, longitude: Array | float, latitude: Array | float) -> tuple[Array, Array]:
        """Return the x and y of directions in degrees."""
        y, turn = _height(latitude), (longitude - self.central_longitude + 180) % 360 - 180
        return -turn / 180 * _half_width(y), y

    def image(self, harmonics: Harmonics, *, spin: int = 0) -> Array:
        """Return the maps of a field as (1, row, column), or (2, ...) with spin. NaN is no sky."""
        longitude, latitude = (np.radians(angle[self._is_sky]) for angle in self._angles)
        alm = truncate(harmonics, min(lmax_of(harmonics), self.lmax)).astype(complex)
        images = np.full((len(alm), _ROWS, _COLUMNS), np.nan)
        images[:, self._is_sky] = ducc0.sht.synthesis_general(
            alm=alm,
            spin=spin,
            lmax=lmax_of(alm),
            loc=np.column_stack([np.pi / 2 - latitude, longitude % (2 * np.pi)]),
            epsilon=1e-4,
        )
        return images

    def draw(self, axes: Axes, image: Array, *, title: str, unit: str) -> None:
        """Draw one row of `image`, with a colour bar that is labelled ``unit``."""
        kept = np.where(self._is_kept, image, np.nan)
        reach = np.nanpercentile(np.abs(kept), 99.7)
        grey = np.where(self._is_sky, _CUT_GREY, 1)
        show = partial(axes.imshow, extent=self._extent, origin="lower")
        show(grey, cmap="gray", vmin=0, vmax=1)
        shown = show(kept, cmap="RdBu_r", vmin=-reach, vmax=reach)
        self._draw_graticule(axes)
        axes.set(title=title, xlim=self._extent[:2], ylim=self._extent[2:], frame_on=self.size < 1)
        bar = axes.inset_axes((0.15, -0.09, 0.7, 0.05))
        ticks = MaxNLocator(4, symmetric=True)
        axes.figure.colorbar(shown, cax=bar, orientation="horizontal", label=unit, ticks=ticks)

    def _draw_graticule(self, axes: Axes) -> None:
        longitudes, latitudes = (_round_angles(angle[self._is_sky]) for angle in self._angles)
        along, middle = np.linspace(-90, 90, 361), float(_latitude(np.array(self.centre[1])))
        for longitude in longitudes:
            axes.plot(*self.project(longitude, along), **_GRATICULE)
            x, y = map(float, self.project(longitude, middle))
            axes.text(x, y, f"{longitude % 360:g}°", fontsize="x-small", va="bottom", clip_on=True)
        heights = _height(latitudes)
        axes.hlines(heights, -_half_width(heights), _half_width(heights), **_GRATICULE)
        axes.set_yticks(heights, [f"{latitude:g}°" for latitude in latitudes], fontsize="x-small")
        axes.tick_params(left=False, bottom=False, labelbottom=False)

    @property
    def _extent(self) -> tuple[float, float, float, float]:
        (x, y), size = self.centre, self.size
        return x - 2 * size, x + 2 * size, y - size, y + size

    @cached_property
    def _plane(self) -> tuple[Array, Array]:
        """The x and y of the centre of each pixel."""
        left, right, bottom, top = self._extent
        x = np.linspace(left, right, 2 * _COLUMNS + 1)[1::2]
        y = np.linspace(bottom, top, 2 * _ROWS + 1)[1::2]
        return np.broadcast_to(x, (_ROWS, _COLUMNS)), np.broadcast_to(y[:, None], (_ROWS, _COLUMNS))

    @cached_property
    def _angles(self) -> tuple[Array, Array]:
        """The longitude and latitude of each pixel, in degrees."""
        x, y = self._plane
        return self.central_longitude - 180 * x / _half_width(y), _latitude(y)

    @cached_property
    def _is_sky(self) -> NDArray[np.bool_]:
        x, y = self._plane
        return np.asarray((x / 2) ** 2 + y**2 < 1)

    @cached_property
    def _is_kept(self) -> NDArray[np.bool_]:
        if self.mask is None:
            return self._is_sky
        weight = self.image(self.mask)[0]
        return np.asarray(weight >= _LEAST_WEIGHT * np.nanmax(weight))
