"""The beams, noise and mask that a build's settings describe, read or made."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.settings.instrument import BeamFile, MapNoiseSettings, SplitSettings
from cmblenslike.build.settings.maps import ObservedMaps
from cmblenslike.formats import spectrum_table
from cmblenslike.maps import fits, masks
from cmblenslike.maps.checks.masked_already import in_runs
from cmblenslike.maps.fits.beam import read_beam
from cmblenslike.maps.foregrounds import SkyModel
from cmblenslike.maps.grids import Maps
from cmblenslike.maps.inpainting import LARGEST_HOLE, FilledHoles, coadd_spectra
from cmblenslike.maps.instrument import Instrument, continued_beam
from cmblenslike.maps.noise import Noise, knee_colour, scan_depth
from cmblenslike.theory.spectra import ARCMIN, Array, gaussian_beam, polarization_level

_HOLES_SEED = 0  # The holes belong to the experiment, so they do not follow the simulations' seed.
_ROUNDED_ZEROS = 8  # Fewer in a row may be small values that a file's compression rounded.


def instrument_of(
    settings: BuildSettings, maps: ObservedMaps, last: int, threads: int
) -> Instrument:
    """Read every file that describes some maps, and fetch the pixel window, up to l = ``last``."""
    geometry, solver = settings.geometry, maps.filter
    # Splits with one noise description share its maps.
    distinct = {own: _noise(settings, own, last) for own in {split.noise for split in maps.splits}}
    noises = [distinct[split.noise] for split in maps.splits]
    cuts, apodized, mask, window = list(_mask_factors(settings, maps, noises)), None, None, None
    if cuts:
        tapered = (masks.apodize(geometry, cut, width_arcmin=width) for cut, width in cuts)
        apodized = reduce(np.multiply, tapered)
        if not apodized.any():
            raise InputError("mask: it keeps no sky")
        if solver.kind == "optimal" or solver.fill_holes:
            mask = reduce(np.multiply, (cut for cut, _ in cuts))
    if settings.pixel_window:
        folder = settings.pixel_window if isinstance(settings.pixel_window, Path) else None
        window = geometry.pixel_window(last, mask=apodized, folder=folder)
    return Instrument(
        geometry,
        settings.lmax,
        [_transfer(settings, split, last, window) for split in maps.splits],
        noises,
        apodized,
        mask=mask,
        keeps_maps=solver.kind == "optimal",
        templates=[
            fits.read_template(own.file, stated=own.stated, geometry=geometry)
            for own in solver.templates
        ],
        frame=settings.frame,
        pixel_window=window,
        threads=threads,
    )


def with_filled_holes(
    instrument: Instrument, settings: BuildSettings, maps: ObservedMaps, model: SkyModel
) -> Instrument:
    """Return it with any holes that the settings inpaint."""
    if (radius := maps.filter.fill_holes) is None:
        return instrument
    if radius > (most := LARGEST_HOLE / settings.least_sky_lmax / ARCMIN):
        raise InputError(f"filter.fill_holes is a radius in arcmin, of at most {most:.0f} here")
    cuts = list(_mask_factors(settings, maps, instrument.noises))
    spectra = coadd_spectra(model.spectra, instrument.transfers, instrument.noise_spectra)
    holes = FilledHoles.from_cuts(instrument.geometry, radius, cuts, *spectra)
    return replace(instrument, holes=holes)


def _beam(beam: float | Path | BeamFile, lmax: int, further: int, *, polarized: bool) -> Array:
    read = partial(read_beam, lmax=lmax, further=further, polarized=polarized)
    if isinstance(beam, BeamFile):
        return read(beam.file, table=beam.table, columns=beam.column)
    if not isinstance(beam, Path):
        return gaussian_beam(beam, lmax + further)
    if ".fits" in map(str.lower, beam.suffixes):
        return read(beam)
    return spectrum_table.read_beam(beam, lmax, further=further)


def _transfer(
    settings: BuildSettings, split: SplitSettings, last: int, window: Array | None
) -> Array:
    """Return a split's beam times any pixel ``window``, with a row for each field."""
    least = settings.least_sky_lmax
    known = _beam(split.beam, least, last - least, polarized=settings.polarized)
    transfer = continued_beam(known, last) * (np.ones((3, 1)) if window is None else window)
    transfer[:, :2] = transfer[:, 2:3]  # l < 2 is unused, but is divided by.
    if (lost := transfer[:, : settings.lmax + 1].min(axis=0) < 1e-6).any():
        beam = split.beam.file if isinstance(split.beam, BeamFile) else split.beam
        raise InputError(f"the beam {beam} leaves no signal at l = {lost.argmax()}: lower lmax")
    return np.asarray(transfer)


def _noise(settings: BuildSettings, noise: MapNoiseSettings, last: int) -> Noise:
    geometry = settings.geometry
    shape = noise.model_dump(include={"knee", "slope", "plateau"})
    colour = knee_colour(**shape, lmax=last) if noise.knee else None
    if source := noise.variance:
        variance = fits.read_variance(
            source.file,
            polarized=settings.polarized,
            inverse=source.inverse,
            stated=source.stated,
            geometry=geometry,
        )
        return Noise.from_variance(geometry, variance.maps, colour=colour)
    assert noise.temperature is not None
    polarization = polarization_level(noise.temperature, noise.polarization)
    levels = (noise.temperature, polarization) if settings.polarized else (noise.temperature,)
    depth = scan_depth(geometry, settings.frame, noise.contrast) if noise.contrast != 1 else None
    return Noise(geometry, levels, depth, colour)


def _mask_factors(
    settings: BuildSettings, maps: ObservedMaps, noises: Sequence[Noise]
) -> Iterator[tuple[Maps, float]]:
    """Yield the mask's factors, each with its taper's width. They cut what no data cover, too."""
    geometry, wanted = settings.geometry, maps.mask
    covered = geometry.footprint() if settings.has_data or wanted else np.ones(1, bool)
    for split, noise in zip(maps.splits, noises, strict=True):
        if split.data and (header := fits.inspect(split.data.file)).kind == "map":
            data = fits.read_map(
                header,
                polarized=settings.polarized,
                stated=split.data.stated,
                geometry=geometry,
            )
            covered &= data.valid
            if header.image:  # pixell leaves zeros where nothing was observed.
                zeros = np.asarray(~data.maps.any(axis=0))
                covered &= ~(in_runs(zeros, _ROUNDED_ZEROS) if header.image.rounding else zeros)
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
