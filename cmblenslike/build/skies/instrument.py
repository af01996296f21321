"""What the beams, noise and mask of a build make of a sky."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import chain, cycle, starmap
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.skies.filling import FilledHoles, coadd_spectra
from cmblenslike.build.skies.filtering import Filtering
from cmblenslike.build.skies.instrument_inputs import (
    apodized_mask,
    described_noise,
    mask_factors,
    noise_colour,
    pixel_window,
    split_transfer,
)
from cmblenslike.maps import fits
from cmblenslike.maps.across_splits import mean_cross_spectra
from cmblenslike.maps.geometry import Geometry
from cmblenslike.maps.geometry.car import Car
from cmblenslike.maps.grids import Grid, Harmonics, Maps, lmax_of
from cmblenslike.maps.harmonics import multiply, truncate
from cmblenslike.maps.noise import Noise
from cmblenslike.maps.observing import NoiseDraw, observed_harmonics
from cmblenslike.maps.pure_b import Purifier, counterterm_spectra
from cmblenslike.maps.stripes import without_stripes
from cmblenslike.theory.spectra import Array, Spectra, held
from cmblenslike.theory.splits import first_equal


@dataclass(frozen=True, eq=False)
class Observation:
    """One sky as each split sees it. It is linear in the sky, so observations add."""

    harmonics: tuple[Harmonics, ...]
    """Of the apodized maps, to lmax, with the beam still in them."""
    maps: tuple[Maps, ...]
    """The unmasked maps, which only the optimal filter needs."""
    counterterms: tuple[Harmonics, ...] = ()
    """What purifies each split's B. Only the CMB bandpowers need them, so a sum has none."""
    filled: tuple[Harmonics, ...] = ()
    """The ``harmonics`` with the mask's holes filled, if the reconstructions take those instead."""

    @cached_property
    def spectra(self) -> dict[str, Array]:
        """The mean pseudo-spectra of every two splits, or those of the only one."""
        spectra = mean_cross_spectra(self.harmonics)
        if self.counterterms:
            pairs = zip(self.harmonics, self.counterterms, strict=True)
            rows = [np.vstack([fields[2], counterterm]) for fields, counterterm in pairs]
            spectra |= mean_cross_spectra(
                rows, lambda one, other: counterterm_spectra((one[0], other[0]), (one[1], other[1]))
            )
        return spectra

    def __add__(self, other: "Observation") -> "Observation":
        return Observation(
            tuple(a + b for a, b in zip(self.harmonics, other.harmonics, strict=True)),
            tuple(a + b for a, b in zip(self.maps, other.maps, strict=True)),
            filled=tuple(a + b for a, b in zip(self.filled, other.filled, strict=True)),
        )


@dataclass(frozen=True, eq=False)
class Instrument:
    """Everything that stands between a lensed sky and the maps."""

    settings: BuildSettings
    transfers: tuple[Array, ...]
    """Each split's beam times pixel window, with a row for each field."""
    noises: tuple[Noise, ...]
    apodized: Maps | None
    threads: int
    purifier: Purifier | None = None
    """The derivatives of the apodized mask, if B modes are purified."""
    filtering: Filtering | None = None
    """What is left of filtered maps. It is in neither `transfers` nor `noises`."""
    holes: FilledHoles | None = None
    """Set by `with_filled_holes`."""
    _moments: dict[int, float] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_settings(cls, settings: BuildSettings, *, threads: int) -> Self:
        """Read every file that describes the maps, and fetch the pixel window.

        The files' headers must have passed `cmblenslike.build.skies.files.check_headers`.
        """
        # Splits with one noise description share its maps.
        distinct = {
            noise: described_noise(settings, noise) for noise in {s.noise for s in settings.splits}
        }
        noises = tuple(distinct[split.noise] for split in settings.splits)
        apodized = apodized_mask(settings, noises)
        return cls(settings, (), noises, apodized, threads).with_settings(settings)

    def with_settings(self, settings: BuildSettings) -> Self:
        """Return it for settings of the same maps and mask, whose sky may end elsewhere."""
        last, window = settings.sky_lmax, pixel_window(settings, self.apodized)
        transfers = tuple(split_transfer(settings, split, window) for split in settings.splits)
        coloured = {
            split.noise: replace(noise, colour=noise_colour(split.noise, last))
            for split, noise in zip(settings.splits, self.noises, strict=True)
        }
        purifier = self.purifier
        if self.apodized is not None and settings.purifies and not purifier:
            options = {"lmax": settings.lmax, "threads": self.threads}
            purifier = Purifier.from_mask(self.geometry, self.apodized, **options)
        return replace(
            self,
            settings=settings,
            transfers=transfers,
            noises=tuple(coloured[split.noise] for split in settings.splits),
            purifier=purifier,
            filtering=self.filtering and Filtering(held(self.filtering.kept, last)),
        )

    def with_filled_holes(self, sky: Spectra) -> Self:
        """Return it with any holes that the settings fill, for a ``sky`` of these spectra."""
        if self.settings.filter.fill_holes is None:
            return self
        cuts = list(mask_factors(self.settings, self.noises))
        spectra = coadd_spectra(sky, self.transfers, self.noise_spectra)
        return replace(self, holes=FilledHoles.from_cuts(self.settings, cuts, *spectra))

    @cached_property
    def mask(self) -> Maps | None:
        """The mask before apodization, which only the optimal filter needs to hold."""
        cuts = [cut for cut, _ in mask_factors(self.settings, self.noises)]
        return reduce(np.multiply, cuts) if cuts else None

    @property
    def geometry(self) -> Geometry:
        """The pixels of the maps."""
        return self.settings.geometry

    @property
    def grid(self) -> Grid:
        """Their rings."""
        return self.geometry.grid

    def mask_moment(self, power: int) -> float:
        """Return the sky's mean of a power of the apodized mask."""
        if self.apodized is None:
            return 1.0
        if power not in self._moments:
            self._moments[power] = float(self.geometry.mean(self.apodized**power))
        return self._moments[power]

    def templates(self) -> list[Maps]:
        """Read the filter's temperature templates, which are zero where they have no value."""
        return [
            fits.read_template(t.file, stated=t.stated, geometry=self.geometry)
            for t in self.settings.filter.templates
        ]

    @cached_property
    def noise_spectra(self) -> tuple[Spectra, ...]:
        """Each split's N_l as observed, averaged over the sky that the mask keeps."""
        result = []
        for noise in self.noises:
            scales = np.ones(3)
            if noise.relative_variance is not None and self.apodized is not None:
                kept = self.geometry.mean(noise.relative_variance * self.apodized**2)
                scales *= kept / self.mask_moment(2)
                scales[1:] = scales[1:].mean()
            spectra = noise.spectra(self.settings.lmax).items()
            result.append({n: scale * cl for scale, (n, cl) in zip(scales, spectra, strict=False)})
        return tuple(result)

    def deconvolved_noise(self, split: int) -> Spectra:
        """Return one split's `noise_spectra` over its squared transfer function."""
        spectra = zip(self.noise_spectra[split].items(), self.transfers[split], strict=True)
        return {name: cl / transfer[: len(cl)] ** 2 for (name, cl), transfer in spectra}

    def observe(
        self, splits: Iterable[Maps | Harmonics], *, for_spectra: bool = True
    ) -> Observation:
        """Mask and transform each split's maps, or harmonics with the beam in them.

        If the result is not ``for_spectra`` of the CMB, it is spared the counterterms.
        """
        lmax, keep_maps = self.settings.lmax, self.settings.filter.kind == "optimal"
        harmonics, maps, counterterms, filled = [], [], [], []
        for part in splits:
            if np.iscomplexobj(part) and self.apodized is None and not keep_maps:
                harmonics.append(truncate(np.asarray(part), lmax))
                continue
            pixels = self.to_pixels(part)
            if self.holes:
                filled.append(self._filled(pixels, self.holes))
            pixels = self.without_stripes(pixels, self.apodized)
            harmonics.append(
                self.geometry.harmonics(pixels, self.apodized, lmax=lmax, threads=self.threads)
            )
            if for_spectra and self.purifier:
                counterterms.append(self.purifier.counterterm(pixels))
            if keep_maps:
                maps.append(pixels)
            del part, pixels  # Before the next split is made.
        return Observation(tuple(harmonics), tuple(maps), tuple(counterterms), tuple(filled))

    def _filled(self, maps: Maps, holes: FilledHoles) -> Harmonics:
        """Holes are filled first, so that the cut of stripes neither sees them nor spreads them."""
        maps, mask = self.without_stripes(holes.fill(maps), holes.apodized), holes.apodized
        return self.geometry.harmonics(maps, mask, lmax=self.settings.lmax, threads=self.threads)

    def without_stripes(self, maps: Maps, mask: Maps | None) -> Maps:
        """Return maps with the settings' stripes cut from the sky that ``mask`` keeps."""
        stripes = self.settings.stripes
        if stripes is None or mask is None:
            return maps
        options = {"lx": stripes.lx, "ly": stripes.ly}
        return without_stripes(self.geometry, maps, mask > 0, **options, threads=self.threads)

    def with_mean_filter(self) -> Self:
        """Return the instrument whose beams and noise alone give the filtered maps' spectra."""
        if self.filtering is None:
            return self
        transfers = tuple(transfer * np.sqrt(self.filtering.kept) for transfer in self.transfers)
        return replace(
            self, transfers=transfers, noises=tuple(map(self.filtering.noise, self.noises))
        )

    def to_pixels(self, part: NDArray[Any]) -> Maps:
        """Return maps as they are, and harmonics with the `transfers` in them as maps."""
        if not np.iscomplexobj(part):
            return part
        if car := self._averaging:
            return car.pixel_means(multiply(part, self._inverse_window), threads=self.threads)
        return self.grid.synthesize_stokes(part, threads=self.threads)

    @property
    def _averaging(self) -> Car | None:
        """Pixels whose window is not isotropic, so that `transfers` hold only its mean."""
        return (
            self.settings.car.geometry if self.settings.car and self.settings.pixel_window else None
        )

    @cached_property
    def _inverse_window(self) -> Array:
        return np.asarray(1 / pixel_window(self.settings, self.apodized)[0])

    def noiseless(self, sky: Harmonics) -> Observation:
        """Observe a sky through the beams and the mask."""
        beamed = self._beamed([sky])
        seen, copies = self.observe(beamed, for_spectra=False), len(self.transfers) // len(beamed)
        return Observation(seen.harmonics * copies, seen.maps * copies, filled=seen.filled * copies)

    def noisy(self, skies: Sequence[Harmonics], draws: Sequence[NoiseDraw]) -> Observation:
        """Observe one sky for all splits, or each split's own, with a draw of each one's noise."""
        beamed, mask = self._beamed(skies), self.apodized
        share = len(draws) // len(beamed)
        groups = [(sky, draws[i * share : (i + 1) * share]) for i, sky in enumerate(beamed)]
        is_white = all(noise.colour is None for noise, _ in draws)
        needs_maps = [self._averaging, self.purifier, self.settings.stripes, not is_white]
        if mask is None or any(needs_maps) or self.holes or self.settings.filter.kind == "optimal":
            return self.observe(chain.from_iterable(starmap(self._with_noise, groups)))
        options = {"lmax": self.settings.lmax, "threads": self.threads}
        harmonics = (observed_harmonics(sky, own, mask, **options) for sky, own in groups)
        return Observation(tuple(chain.from_iterable(harmonics)), ())

    def _beamed(self, skies: Sequence[Harmonics]) -> list[Harmonics]:
        """Return what each split sees, or one result for all if they share a sky and a beam."""
        if len(skies) == 1 and not any(first_equal(self.transfers)):
            return [multiply(skies[0], self.transfers[0])]
        return list(map(multiply, cycle(skies), self.transfers))

    def _with_noise(self, sky: Harmonics, draws: Sequence[NoiseDraw]) -> Iterator[Maps | Harmonics]:
        """Yield a sky plus each noise. An even, whole sky needs no pixels."""
        if self.apodized is None and self.settings.filter.kind == "isotropic":
            for noise, rng in draws:
                yield sky + noise.draw_harmonics(rng, lmax=lmax_of(sky), threads=self.threads)
            return
        signal = self.to_pixels(sky)
        for noise, rng in draws:
            maps = noise.draw_maps(rng, threads=self.threads)
            maps += signal
            yield maps
            del maps
