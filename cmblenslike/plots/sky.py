"""The panel of a field on the sky, with its graticule and colour bar."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import ducc0
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from cmblenslike.dataset.dipole import direction_of
from cmblenslike.maps.grids import Harmonics, lmax_of
from cmblenslike.maps.harmonics import truncate
from cmblenslike.theory.spectra import Array

_COLUMNS, _ROWS = 480, 240
_LEAST_WEIGHT = 0.25  # Above the ringing of a sharp mask's harmonics.
_LARGEST_PATCH = 1.15  # Its radius in a `PatchView`: 109 degrees.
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


def _directions(longitude: Array | float, latitude: Array | float) -> Array:
    """Return the unit vectors of directions in degrees, with (x, y, z) as the first axis."""
    phi, height = np.radians(np.broadcast_arrays(longitude, latitude))
    return np.array([np.cos(height) * np.cos(phi), np.cos(height) * np.sin(phi), np.sin(height)])


def _round_angles(angles: Array) -> Array:
    """Return about five round numbers of degrees within the range of ``angles``."""
    low, high = angles.min(), angles.max()
    ticks = np.array(MaxNLocator(6, steps=_DEGREE_STEPS).tick_values(low, high))
    return np.asarray(ticks[(low < ticks) & (ticks < high)])


@dataclass(frozen=True, eq=False)
class SkyView:
    """The whole sky in Mollweide's projection, as seen from inside: longitude rises to the left."""

    mask: Harmonics | None = None
    """One row. Where it is low, the sky is drawn grey."""
    extent: tuple[float, float, float, float] = (-2, 2, -1, 1)
    """The picture's left, right, bottom and top. The whole sky has an area of 2 pi."""

    @staticmethod
    def around(mask: Harmonics) -> "SkyView":
        """Return the view of the whole sky, or a `PatchView` if the mask keeps only a patch."""
        whole = SkyView(mask)
        kept = [angle[whole._is_kept] for angle in whole._angles]
        mean = _directions(*kept).mean(axis=1)
        x, y = PatchView(mask, centre=direction_of(mean)).project(*kept)
        if np.hypot(x, y).max() > _LARGEST_PATCH:
            return whole
        margin = 0.06 * max(np.ptp(x), np.ptp(y)) + 0.01
        extent = x.min() - margin, x.max() + margin, y.min() - margin, y.max() + margin
        return PatchView(mask, extent, direction_of(mean))

    @property
    def size(self) -> float:
        """The picture's scale over that of the whole sky."""
        left, right, bottom, top = self.extent
        return max((right - left) / 4, (top - bottom) / 2)

    @property
    def lmax(self) -> int:
        """The last multipole that the picture resolves."""
        return round(_ROWS / self.size)

    def project(self, longitude: Array | float, latitude: Array | float) -> tuple[Array, Array]:
        """Return the x and y of directions in degrees."""
        y, turn = _height(latitude), (longitude + 180) % 360 - 180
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
        show = partial(axes.imshow, extent=self.extent, origin="lower")
        show(grey, cmap="gray", vmin=0, vmax=1)
        shown = show(kept, cmap="RdBu_r", vmin=-reach, vmax=reach)
        self._draw_graticule(axes)
        axes.set(title=title, xlim=self.extent[:2], ylim=self.extent[2:])
        axes.tick_params(left=False, bottom=False, labelbottom=False)
        bar = axes.inset_axes((0.15, -0.09, 0.7, 0.05))
        ticks = MaxNLocator(4, symmetric=True)
        axes.figure.colorbar(shown, cax=bar, orientation="horizontal", label=unit, ticks=ticks)

    def _draw_graticule(self, axes: Axes) -> None:
        longitudes, latitudes = (_round_angles(angle[self._is_sky]) for angle in self._angles)
        for longitude in longitudes:
            axes.plot(*self.project(longitude, np.linspace(-90, 90, 361)), **_GRATICULE)
            x, y = map(float, self.project(longitude, 0))
            axes.text(x, y, f"{longitude % 360:g}°", fontsize="x-small", va="bottom", clip_on=True)
        heights = _height(latitudes)
        axes.hlines(heights, -_half_width(heights), _half_width(heights), **_GRATICULE)
        axes.set_yticks(heights, [f"{latitude:g}°" for latitude in latitudes], fontsize="x-small")
        axes.set_frame_on(False)

    @cached_property
    def _plane(self) -> tuple[Array, Array]:
        """The x and y of the centre of each pixel."""
        left, right, bottom, top = self.extent
        x = np.linspace(left, right, 2 * _COLUMNS + 1)[1::2]
        y = np.linspace(bottom, top, 2 * _ROWS + 1)[1::2]
        return np.broadcast_to(x, (_ROWS, _COLUMNS)), np.broadcast_to(y[:, None], (_ROWS, _COLUMNS))

    @cached_property
    def _angles(self) -> tuple[Array, Array]:
        """The longitude and latitude of each pixel, in degrees."""
        x, y = self._plane
        return -180 * x / _half_width(y), _latitude(y)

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


@dataclass(frozen=True, eq=False)
class PatchView(SkyView):
    """Lambert's azimuthal projection. It keeps areas too, and shapes near its centre."""

    centre: tuple[float, float] = (0.0, 0.0)
    """Its longitude and latitude, in degrees."""

    @cached_property
    def _axes(self) -> Array:
        """The unit vectors to the right, up and to the centre, as rows."""
        longitude, latitude = self.centre
        directions = (longitude - 90, 0), (longitude, latitude + 90), self.centre
        return np.array([_directions(*direction) for direction in directions])

    def project(self, longitude: Array | float, latitude: Array | float) -> tuple[Array, Array]:
        right, up, cosine = np.tensordot(self._axes, _directions(longitude, latitude), 1)
        scale = np.maximum(1 + cosine, 1e-12) ** -0.5
        return scale * right, scale * up

    @cached_property
    def _angles(self) -> tuple[Array, Array]:
        x, y = self._plane
        cosine = np.maximum(1 - x**2 - y**2, -1)
        local = [x * np.sqrt(1 + cosine), y * np.sqrt(1 + cosine), cosine]
        x, y, z = np.tensordot(self._axes.T, local, 1)
        turn = (np.degrees(np.arctan2(y, x)) - self.centre[0] + 180) % 360 - 180
        return self.centre[0] + turn, np.degrees(np.arcsin(z.clip(-1, 1)))

    @cached_property
    def _is_sky(self) -> NDArray[np.bool_]:
        return np.asarray(np.hypot(*self._plane) < np.sqrt(2))

    def _draw_graticule(self, axes: Axes) -> None:
        longitude = self._angles[0]
        # Past a pole, the longitude jumps by a whole turn.
        is_joined = self._is_sky & (np.abs(longitude - self.centre[0]) < 170)
        labels = (lambda angle: f"{angle % 360:g}°"), (lambda angle: f"{angle:g}°")
        for angle, shown, label in zip(
            self._angles, (is_joined, self._is_sky), labels, strict=True
        ):
            levels = _round_angles(angle[self._is_kept])
            lines = axes.contour(*self._plane, np.where(shown, angle, np.nan), levels)
            lines.set(edgecolor=_GRATICULE["color"], linewidth=_GRATICULE["linewidth"])
            axes.clabel(lines, fmt=label, fontsize="x-small", colors="k")
        axes.set_yticks([])
