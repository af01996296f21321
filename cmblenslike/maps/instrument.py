"""What beams, noise and a mask make of a sky."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from itertools import chain, cycle, starmap
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.maps.across_splits import mean_cross_spectra
from cmblenslike.maps.dipole import DipoleFit
from cmblenslike.maps.filtering import Filtering
from cmblenslike.maps.frames import Frame
from cmblenslike.maps.geometry import Geometry
from cmblenslike.maps.geometry.car import Car
from cmblenslike.maps.grids import Grid, Harmonics, Maps, lmax_of
from cmblenslike.maps.harmonics import cmb_spectra, multiply, truncate
from cmblenslike.maps.inpainting import FilledHoles
from cmblenslike.maps.noise import Noise
from cmblenslike.maps.observing import NoiseDraw, observed_harmonics
from cmblenslike.maps.pure_b import Purifier, counterterm_spectra
from cmblenslike.maps.reach import least_sky_lmax
from cmblenslike.maps.stripes import without_stripes
from cmblenslike.theory.spectra import Array, Spectra, held
from cmblenslike.theory.splits import first_equal
from cmblenslike.theory.threads import default_threads


@dataclass(frozen=True, eq=False)
class Observation:
    """One sky as each split sees it. It is linear in the sky, so observations add."""

    harmonics: tuple[Harmonics, ...]
    """Of the apodized maps in uK, to lmax, with the beam still in them. Rows are T, or T, E, B."""
    maps: tuple[Maps, ...] = ()
    """The unmasked maps, if the instrument ``keeps_maps``."""
    counterterms: tuple[Harmonics, ...] = ()
    """What purifies each split's B. Only the CMB bandpowers need them, so a sum has none."""
    filled: tuple[Harmonics, ...] = ()
    """The ``harmonics`` with the mask's holes filled, if the reconstructions take those instead."""

    @cached_property
    def spectra(self) -> dict[str, Array]:
        """The mean pseudo-C_l of every two splits, or those of the only one."""
        spectra = mean_cross_spectra(self.harmonics)
        if self.counterterms:
            pairs = zip(self.harmonics, self.counterterms, strict=True)
            rows = [np.vstack([fields[2], counterterm]) for fields, counterterm in pairs]
            spectra |= mean_cross_spectra(
                rows, lambda one, other: counterterm_spectra((one[0], other[0]), (one[1], other[1]))
            )
        return spectra

    @cached_property
    def own_spectra(self) -> dict[str, Array]:
        """The pseudo-C_l of each split with itself, as (split, l)."""
        each = [cmb_spectra(own, own) for own in self.harmonics]
        return {name: np.array([own[name] for own in each]) for name in each[0]}

    def of_splits(self, chosen: Sequence[int]) -> "Observation":
        """Return that of some splits."""
        kinds: tuple[Any, ...] = self.harmonics, self.maps, self.counterterms, self.filled
        return Observation(*(tuple(kind[split] for split in chosen if kind) for kind in kinds))

    def __add__(self, other: "Observation") -> "Observation":
        return Observation(
            tuple(a + b for a, b in zip(self.harmonics, other.harmonics, strict=True)),
            tuple(a + b for a, b in zip(self.maps, other.maps, strict=True)),
            filled=tuple(a + b for a, b in zip(self.filled, other.filled, strict=True)),
        )


@dataclass(frozen=True, eq=False)
class Instrument:
    """Everything that stands between a lensed sky and the masked maps of its splits."""

    geometry: Geometry
    """The pixels."""
    lmax: int
    """The last multipole that is analysed."""
    beams: Sequence[Array]
    """Each split's beam times its pixel window from l = 0, for all fields or as rows T, E and B.

    Behind a mask, one that ends before the pixels' band limit goes on as a Gaussian.
    """
    noises: Sequence[Noise]
    """Each split's. The maps are polarized if these have a level for polarization."""
    apodized: Maps | None = None
    """The tapered mask, as one map, or None for the whole sky."""
    _: KW_ONLY
    mask: Maps | None = None
    """The mask before its taper, for the optimal filter. By default, wherever that is not zero."""
    keeps_maps: bool = False
    """Whether an `Observation` holds the maps too, as the optimal filter needs."""
    templates: Sequence[Maps] = ()
    """Maps that the optimal filter projects out of T."""
    frame: Frame = "galactic"
    sky_lmax: int = 0
    """Where a sky that is given as harmonics ends. It is at least `least_sky_lmax`."""
    pixel_window: Array | None = None
    """The window that is in the ``beams``, as (3, l), if the maps have one."""
    stripes: tuple[float, float] | None = None
    """The ``lx`` and ``ly`` of the Fourier modes that are cut. `Filtered` sets them."""
    filtering: Filtering | None = field(default=None, compare=False)
    """What is left of filtered maps. It is in neither the ``beams`` nor the ``noises``."""
    holes: FilledHoles | None = None
    """The holes that are inpainted for the reconstructions."""
    purifier: Purifier | None = field(default=None, compare=False)
    """The derivatives of the apodized mask, if B modes are purified."""
    threads: int = field(default_factory=default_threads, compare=False)

    def __post_init__(self) -> None:
        if len(self.beams) != len(self.noises) or not self.noises:
            raise InputError("an instrument needs one beam and one noise for each split")
        if self.lmax > self.geometry.highest_lmax:
            raise InputError(f"lmax = {self.lmax} needs finer pixels than {self.geometry}")
        if min(beam.shape[-1] for beam in self.beams) <= self.lmax:
            raise InputError(f"every beam must reach lmax = {self.lmax}")
        is_masked = self.apodized is not None
        end = self.geometry.band_limit if is_masked else self.lmax
        shape = 3 if self.polarized else 1, end + 1
        rows = (continued_beam(np.atleast_2d(beam), end)[: shape[0]] for beam in self.beams)
        coloured = {
            noise: replace(noise, colour=held(noise.colour, end))
            for noise in self.noises
            if noise.colour is not None
        }
        least = least_sky_lmax(self.geometry, self.lmax, is_masked=is_masked)
        completed = {
            "beams": tuple(np.broadcast_to(beam, shape) for beam in rows),
            "noises": tuple(coloured.get(noise, noise) for noise in self.noises),
            "sky_lmax": min(max(self.sky_lmax, least), end),
        }
        for name, value in completed.items():
            object.__setattr__(self, name, value)

    @property
    def polarized(self) -> bool:
        """Whether the maps have Q and U."""
        return len(self.noises[0].levels) > 1

    @property
    def grid(self) -> Grid:
        """The rings of the pixels."""
        return self.geometry.grid

    @property
    def transfers(self) -> list[Array]:
        """The ``beams`` up to ``sky_lmax``, each with a row for each field."""
        return [beam[:, : self.sky_lmax + 1] for beam in self.beams]

    @property
    def needs_pixels(self) -> bool:
        """Whether a sky that is given as harmonics must be made into maps."""
        return self.apodized is not None or self.keeps_maps

    @property
    def untapered(self) -> Maps | None:
        """The ``mask``, or its default."""
        if self.mask is None and self.apodized is not None:
            return (self.apodized > 0).astype(np.float32)
        return self.mask

    @cached_property
    def _moments(self) -> dict[int, float]:
        return {}

    def mask_moment(self, power: int) -> float:
        """Return the sky's mean of a power of the apodized mask."""
        if self.apodized is None:
            return 1.0
        if power not in self._moments:
            self._moments[power] = float(self.geometry.mean(self.apodized**power))
        return self._moments[power]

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
            spectra = noise.spectra(self.lmax).items()
            result.append({n: scale * cl for scale, (n, cl) in zip(scales, spectra, strict=False)})
        return tuple(result)

    def deconvolved_noise(self, split: int) -> Spectra:
        """Return one split's `noise_spectra` over its squared beam."""
        spectra = zip(self.noise_spectra[split].items(), self.beams[split], strict=True)
        return {name: cl / beam[: len(cl)] ** 2 for (name, cl), beam in spectra}

    @cached_property
    def dipole_fit(self) -> DipoleFit:
        """Takes a map to its monopole and dipole on the kept sky, which a mask would spread."""
        return DipoleFit(self.grid, self.apodized, threads=self.threads)

    def of_splits(self, chosen: Sequence[int]) -> Self:
        """Return that of some splits."""
        beams, noises = [self.beams[i] for i in chosen], [self.noises[i] for i in chosen]
        return replace(self, beams=beams, noises=noises)

    def with_mean_filter(self) -> Self:
        """Return the instrument whose beams and noise alone give the filtered maps' spectra."""
        if self.filtering is None:
            return self
        beams = [beam * np.sqrt(self.filtering.kept) for beam in self.beams]
        return replace(self, beams=beams, noises=list(map(self.filtering.noise, self.noises)))

    def observe(
        self, splits: Iterable[Maps | Harmonics], *, for_spectra: bool = True
    ) -> Observation:
        """Mask and transform a sky.

        Parameters
        ----------
        splits
            Each split's maps in uK, with the rows T, or T, Q and U, and without a monopole or a
            dipole. Harmonics with the beam in them will do too.
        for_spectra
            False spares the work that only the CMB spectra need.
        """
        harmonics, maps, counterterms, filled = [], [], [], []
        for split in splits:
            if split.shape[:-1] != self.beams[0].shape[:-1]:
                rows = "T, Q and U" if self.polarized else "T alone"
                raise InputError(f"a split needs the rows {rows}, but has the shape {split.shape}")
            if np.iscomplexobj(split) and not self.needs_pixels:
                harmonics.append(truncate(np.asarray(split), self.lmax))
                continue
            pixels = self.to_pixels(split)
            if holes := self.holes:
                # They are filled first, so that the cut of stripes does not spread them.
                whole = self.without_stripes(holes.fill(pixels), holes.apodized)
                filled.append(self._harmonics(whole, holes.apodized))
                del whole
            pixels = self.without_stripes(pixels, self.apodized)
            harmonics.append(self._harmonics(pixels, self.apodized))
            if for_spectra and self.purifier:
                counterterms.append(self.purifier.counterterm(pixels))
            if self.keeps_maps:
                maps.append(pixels)
            del split, pixels  # Before the next split is made.
        return Observation(tuple(harmonics), tuple(maps), tuple(counterterms), tuple(filled))

    def _harmonics(self, maps: Maps, mask: Maps | None) -> Harmonics:
        return self.geometry.harmonics(maps, mask, lmax=self.lmax, threads=self.threads)

    def modulated(self, signals: Iterable[Maps | Harmonics], field: Harmonics) -> Observation:
        """Observe f times each split's CMB, given as for `observe` and without noise.

        f varies on scales far above the beam, so it may multiply the CMB after that.
        """
        factor = self.grid.synthesize(field, spin=0, threads=self.threads)
        return self.observe((factor * self.to_pixels(own) for own in signals), for_spectra=False)

    def without_stripes(self, maps: Maps, mask: Maps | None) -> Maps:
        """Return maps with any ``stripes`` cut from the sky that ``mask`` keeps."""
        if self.stripes is None or mask is None:
            return maps
        lx, ly = self.stripes
        return without_stripes(self.geometry, maps, mask > 0, lx=lx, ly=ly, threads=self.threads)

    def to_pixels(self, sky: NDArray[Any]) -> Maps:
        """Return maps as they are, and harmonics with the ``beams`` in them as maps."""
        if not np.iscomplexobj(sky):
            return sky
        # CAR's window is not isotropic, so the beams hold only its mean.
        if isinstance(self.geometry, Car) and self.pixel_window is not None:
            sharp = multiply(sky, 1 / held(self.pixel_window[0], lmax_of(sky)))
            return self.geometry.pixel_means(sharp, threads=self.threads)
        return self.grid.synthesize_stokes(sky, threads=self.threads)

    def noiseless(self, sky: Harmonics) -> Observation:
        """Observe a sky's harmonics through the beams and the mask."""
        beamed = self._beamed([sky])
        seen, copies = self.observe(beamed, for_spectra=False), len(self.beams) // len(beamed)
        return Observation(seen.harmonics * copies, seen.maps * copies, filled=seen.filled * copies)

    def noisy(self, skies: Sequence[Harmonics], draws: Sequence[NoiseDraw]) -> Observation:
        """Observe one sky for all splits, or each split's own, with a draw of each one's noise."""
        beamed, mask = self._beamed(skies), self.apodized
        share = len(draws) // len(beamed)
        groups = [(sky, draws[i * share : (i + 1) * share]) for i, sky in enumerate(beamed)]
        is_white = all(noise.colour is None for noise, _ in draws)
        is_averaged = isinstance(self.geometry, Car) and self.pixel_window is not None
        needs_maps = is_averaged, self.purifier, self.stripes, self.holes, self.keeps_maps
        if mask is None or any(needs_maps) or not is_white:
            return self.observe(chain.from_iterable(starmap(self._with_noise, groups)))
        options = {"lmax": self.lmax, "threads": self.threads}
        harmonics = (observed_harmonics(sky, own, mask, **options) for sky, own in groups)
        return Observation(tuple(chain.from_iterable(harmonics)))

    def _beamed(self, skies: Sequence[Harmonics]) -> list[Harmonics]:
        """Return what each split sees, or one result for all if they share a sky and a beam."""
        if len(skies) == 1 and not any(first_equal(self.transfers)):
            return [multiply(skies[0], self.beams[0])]
        return list(map(multiply, cycle(skies), self.beams))

    def _with_noise(self, sky: Harmonics, draws: Sequence[NoiseDraw]) -> Iterator[Maps | Harmonics]:
        """Yield a sky plus each noise, whose colour ends where that sky does."""
        lmax = lmax_of(sky)
        signal: NDArray[Any] = self.to_pixels(sky) if self.needs_pixels else sky
        for noise, rng in draws:
            if noise.colour is not None:
                noise = replace(noise, colour=noise.colour[..., : lmax + 1])
            if not self.needs_pixels:
                yield sky + noise.draw_harmonics(rng, lmax=lmax, threads=self.threads)
                continue
            maps = noise.draw_maps(rng, threads=self.threads)
            maps += signal
            yield maps
            del maps


def continued_beam(beam: Array, lmax: int) -> Array:
    """Return a beam up to ``lmax``, going on as the Gaussian that passes through its last value."""
    beyond = np.arange(beam.shape[-1], lmax + 1) / (beam.shape[-1] - 1)
    rest = np.clip(beam[..., -1:], 0, 1) ** beyond**2
    return np.concatenate([beam[..., : lmax + 1], rest], axis=-1)
