"""The beams, noise and mask that a build's settings describe, read or made."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from pathlib import Path

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.settings.instrument import BeamFile, MapNoiseSettings, SplitSettings
from cmblenslike.formats import spectrum_table
from cmblenslike.maps import fits, masks
from cmblenslike.maps.fits.beam import read_beam
from cmblenslike.maps.frames import from_galactic
from cmblenslike.maps.grids import Maps
from cmblenslike.maps.noise import ECLIPTIC_POLE, Noise, knee_colour, scan_variance
from cmblenslike.theory.spectra import Array, gaussian_beam, polarization_level

_HOLES_SEED = 0  # The holes belong to the experiment, so they do not follow the simulations' seed.


def scan_depth(settings: BuildSettings, contrast: float) -> Maps:
    """Return the relative variance of a scan through the ecliptic poles, in the maps' frame."""
    pole = from_galactic(ECLIPTIC_POLE, settings.frame)
    return scan_variance(settings.geometry, contrast=contrast, pole=pole)


def _beam(beam: float | Path | BeamFile, lmax: int, further: int, *, polarized: bool) -> Array:
    read = partial(read_beam, lmax=lmax, further=further, polarized=polarized)
    if isinstance(beam, BeamFile):
        return read(beam.file, table=beam.table, columns=beam.column)
    if not isinstance(beam, Path):
        return gaussian_beam(beam, lmax + further)
    if ".fits" in map(str.lower, beam.suffixes):
        return read(beam)
    return spectrum_table.read_beam(beam, lmax, further=further)


def continued_beam(beam: Array, lmax: int) -> Array:
    """Return a beam up to ``lmax``, going on as the Gaussian that passes through its last value."""
    beyond = np.arange(beam.shape[-1], lmax + 1) / (beam.shape[-1] - 1)
    return np.concatenate([beam, np.clip(beam[..., -1:], 0, 1) ** beyond**2], axis=-1)


def pixel_window(settings: BuildSettings, apodized: Maps | None) -> Array:
    """Return the window of T, E and B, which is one unless the settings ask for it."""
    if not settings.pixel_window:
        return np.ones((3, settings.sky_lmax + 1))
    folder = settings.pixel_window if isinstance(settings.pixel_window, Path) else None
    return settings.geometry.pixel_window(settings.sky_lmax, mask=apodized, folder=folder)


def split_transfer(settings: BuildSettings, split: SplitSettings, window: Array) -> Array:
    """Return a split's beam times the pixel ``window``, with a row for each field."""
    least, last = settings.least_sky_lmax, settings.sky_lmax
    known = _beam(split.beam, least, last - least, polarized=settings.polarized)
    transfer = window * continued_beam(known, last)
    transfer[:, :2] = transfer[:, 2:3]  # l < 2 is unused, but is divided by.
    if (lost := transfer[:, : settings.lmax + 1].min(axis=0) < 1e-6).any():
        beam = split.beam.file if isinstance(split.beam, BeamFile) else split.beam
        raise InputError(f"the beam {beam} leaves no signal at l = {lost.argmax()}: lower lmax")
    return transfer if settings.polarized else transfer[:1]


def noise_colour(noise: MapNoiseSettings, lmax: int) -> Array | None:
    """Return N_l over its white level, or None if the noise is white."""
    return knee_colour(knee=noise.knee, slope=noise.slope, lmax=lmax) if noise.knee else None


def described_noise(settings: BuildSettings, noise: MapNoiseSettings) -> Noise:
    """Return the noise that a split's settings describe."""
    geometry, colour = settings.geometry, noise_colour(noise, settings.sky_lmax)
    if source := noise.variance:
        variance = fits.read_variance(
            source.file,
            polarized=settings.polarized,
            inverse=bool(source.inverse),
            stated=source.stated,
            geometry=geometry,
        )
        return Noise.from_variance(geometry, variance.maps, colour=colour)
    assert noise.temperature is not None
    polarization = polarization_level(noise.temperature, noise.polarization)
    levels = (noise.temperature, polarization) if settings.polarized else (noise.temperature,)
    depth = scan_depth(settings, noise.contrast) if noise.contrast != 1 else None
    return Noise(geometry, levels, depth, colour)


def mask_factors(settings: BuildSettings, noises: Sequence[Noise]) -> Iterator[tuple[Maps, float]]:
    """Yield the mask's factors, each with its taper's width. They cut what no data cover, too."""
    geometry, wanted = settings.geometry, settings.mask
    covered = geometry.footprint() if settings.has_data or wanted else np.ones(1, bool)
    for split, noise in zip(settings.splits, noises, strict=True):
        if split.data and fits.inspect(split.data.file).kind == "map":
            data = fits.read_map(
                split.data.file,
                polarized=settings.polarized,
                stated=split.data.stated,
                geometry=geometry,
            )
            # pixell leaves zeros where nothing was observed.
            covered &= data.maps.any(axis=0) if settings.car else data.valid
        if split.noise.variance and noise.relative_variance is not None:
            covered = covered & (noise.relative_variance[0] > 0)
    if wanted is None:
        if not covered.all():
            raise InputError(
                f"{np.count_nonzero(~covered)} pixels of the data or their variance have no value. "
                "To cut them, give mask.apodization"
            )
        return
    mask = masks.galactic_cut(geometry, sky_fraction=wanted.sky_fraction, frame=settings.frame)
    mask = mask * covered
    if source := wanted.map:
        mask *= fits.read_mask(
            source.file, column=source.column, stated=source.stated, geometry=geometry
        )
    yield mask, wanted.apodization
    if holes := wanted.holes:
        rng = np.random.default_rng(_HOLES_SEED)
        cut = masks.source_holes(geometry, count=holes.count, radius_arcmin=holes.radius, rng=rng)
        yield cut, holes.apodization


def apodized_mask(settings: BuildSettings, noises: Sequence[Noise]) -> Maps | None:
    """Return the product of the tapered `mask_factors`, or None for the whole sky."""
    tapered = [
        masks.apodize(settings.geometry, cut, width_arcmin=width)
        for cut, width in mask_factors(settings, noises)
    ]
    if not tapered:
        return None
    apodized: Maps = reduce(np.multiply, tapered)
    if not apodized.any():
        raise InputError("mask: it keeps no sky")
    return apodized
