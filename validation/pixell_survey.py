"""A ground-based survey that lenspyx, pixell and healpy simulate, with no code of ours.

python validation/pixell_survey.py FOLDER writes the files of data/settings/four_car_splits.yaml.
Only the fiducial spectra come from this package.
"""

import sys
from functools import lru_cache
from pathlib import Path

import healpy
import numpy as np
from astropy.io import fits
from lenspyx.cachers import cacher_mem
from lenspyx.remapping.deflection_029 import deflection
from lenspyx.remapping.utils_geom import Geom
from pixell import enmap, pointsrcs, utils
from scipy import fft

from cmblenslike.experiment import LENSES_REACH, fiducial_for

DECLINATIONS, WIDTH = (-60, 20), 150  # In degrees, as in act_like.yaml. So are the next two lines.
BEAM, DEPTH, KNEE, SLOPE, PLATEAU, SPLITS = 1.4, 24, 1000, 3, 10, 4
SOURCES = [(300_000, 10, 0.0), (50_000, 4, 2.5)]  # The count, D_3000 in uK^2, and FWHM in arcmin.
HOLES, HOLE_RADIUS, HOLE_TAPER, EDGE_TAPER = 1000, 8, 20, 180  # Sizes are in arcmin.
BRIGHT_SOURCE, PICKUP = 5000, 100  # In uK: the peak in each hole, and the rms of the stripes.
MARGIN = 30  # The rows beyond the patch, over which the sky is tapered for Fourier transforms.
RESOLUTION, SEED, DATA_SKY = 5, 2304, 10**6


class Survey:
    """Four splits of I, Q and U in CAR pixels of ``resolution`` arcmin, between ``declinations``.

    ``unlensed`` has the raw C_l ``tt``, ``te``, ``ee``, ``pp``, ``tp`` and ``ep``. Lensing takes
    most of the time, so two patches on opposite sides are cut from each lensed sky.
    """

    def __init__(self, unlensed, resolution=RESOLUTION, declinations=DECLINATIONS):
        self.unlensed, self.step = unlensed, resolution * utils.arcmin
        whole = enmap.fullsky_geometry(res=self.step, variant="fejer1")
        first, last = (round((90 + end) * 60 / resolution) for end in declinations)
        self.band = enmap.slice_geometry(*whole, np.s_[first - MARGIN : last + MARGIN, :])
        self.inside = np.s_[..., MARGIN:-MARGIN, : round(WIDTH * 60 / resolution)]
        self.shape, self.wcs = enmap.slice_geometry(*self.band, self.inside[1:])
        self.lmax = whole[0][0] - 1
        rng, (low, high) = np.random.default_rng(SEED), enmap.corners(self.shape, self.wcs)
        holes = round(HOLES * np.ptp(declinations) / np.ptp(DECLINATIONS))
        sines = rng.uniform(np.sin(low[0]), np.sin(high[0]), holes)
        self.holes = np.array([np.arcsin(sines), rng.uniform(*sorted([low[1], high[1]]), holes)])
        self.inverse_variances = [self._inverse_variance(split) for split in range(SPLITS)]
        radii = np.linspace(0, 4 * utils.arcmin + self.step, 100)
        width = np.hypot(BEAM * utils.arcmin, self.step) * utils.fwhm
        profile = np.array([radii, np.exp(-0.5 * (radii / width) ** 2)])
        peaks = np.full(holes, BRIGHT_SOURCE, np.float32)
        self.bright = pointsrcs.sim_objects(self.shape, self.wcs, self.holes, peaks, profile)
        ell = np.maximum(enmap.modlmap(self.shape, self.wcs)[:, : self.shape[1] // 2 + 1], PLATEAU)
        self.colour = np.sqrt(1 + (KNEE / ell) ** SLOPE).astype(np.float32)

    def _inverse_variance(self, split):
        """The variance changes by a factor of 6 over the patch, and otherwise in each split."""
        dec, ra = enmap.posmap(self.shape, self.wcs)
        pattern = np.exp(0.6 * np.sin(4 * dec) + 0.3 * np.cos(5 * ra + 9 * dec + split))
        areas = enmap.pixsizemap(self.shape, self.wcs)
        pattern /= np.average(pattern, weights=areas)
        return (areas / pattern / (DEPTH * utils.arcmin) ** 2).astype(np.float32)

    def mask(self):
        """Return the product of cosine tapers from the edge and from the holes."""
        inside = enmap.zeros(self.shape, self.wcs, bool)
        inside[1:-1, 1:-1] = True
        edge = enmap.distance_transform(inside) / utils.arcmin / EDGE_TAPER
        holes = enmap.distance_from(self.shape, self.wcs, self.holes) / utils.arcmin
        rises = np.clip([edge, (holes - HOLE_RADIUS) / HOLE_TAPER], 0, 1)
        return enmap.enmap(np.prod(np.sin(np.pi / 2 * rises) ** 2, axis=0), self.wcs, np.float32)

    def splits(self, number):
        """Yield each split of one sky, in uK and with the sign of U that healpy has."""
        rng, (band, _) = np.random.default_rng([SEED, 1, number]), self._signal(number // 2)
        signal = np.roll(band, number % 2 * band.shape[-1] // 2, axis=-1)[self.inside].copy()
        signal[0] += self.bright
        signal += PICKUP * rng.standard_normal((3, self.shape[0], 1), np.float32)
        for inverse_variance in self.inverse_variances:
            white = rng.standard_normal(signal.shape, np.float32)
            noise = fft.irfft2(fft.rfft2(white) * self.colour, self.shape)
            noise *= inverse_variance**-0.5
            noise[1:] *= 2**0.5
            yield enmap.enmap(signal + noise, self.wcs, copy=False)

    def write(self, folder):
        """Write one sky with ACT's conventions, and with a mask that is compressed in tiles."""
        folder.mkdir(parents=True, exist_ok=True)
        ell, sigma = np.arange(10_001), BEAM * utils.arcmin * utils.fwhm
        beam = sigma**2 * healpy.gauss_beam(BEAM * utils.arcmin, ell[-1])
        modes = [1e-3 * beam * (ell / 3000) ** power for power in (1, 2)]
        for split, image in enumerate(self.splits(DATA_SKY)):
            name = str(folder / f"set{split}")
            image[2] *= -1
            enmap.write_map(f"{name}_map.fits", image, extra={"BUNIT": "uK", "POLCCONV": "IAU"})
            weights = self.inverse_variances[split]
            enmap.write_map(f"{name}_ivar.fits", weights, extra={"BUNIT": "uK^-2"})
            np.savetxt(f"{name}_beam.txt", np.transpose([ell, beam, *modes]))
        lossless = {"compression_type": "GZIP_2", "quantize_level": 0}
        mask = fits.CompImageHDU(np.asarray(self.mask()), self.wcs.to_header(), **lossless)
        mask.writeto(folder / "mask.fits", overwrite=True)

    def potential(self, number):
        """Return the harmonics of the phi that lensed one sky."""
        turn = enmap.posaxes(*self.band)[1][-1] + number % 2 * np.pi
        return self._signal(number // 2)[1] * np.exp(-1j * turn * healpy.Alm.getlm(self.lmax)[1])

    @lru_cache(1)  # noqa: B019
    def _signal(self, number):
        rng = np.random.default_rng([SEED, 0, number])
        sky, phi = self._lensed(rng)
        areas = enmap.pixsizemap(*self.band, broadcastable=True)
        for count, power, size in SOURCES:
            shape = healpy.gauss_beam(size * utils.arcmin, 3000)[-1]
            density = count / (4 * np.pi)
            flux = np.sqrt(power * 2 * np.pi / (3000 * 3001) / density) / shape
            counts = rng.poisson(density * areas, self.band[0]) / areas - density
            sky[0] += self._smoothed((flux * counts).astype(np.float32), size)
        rows = np.arange(sky.shape[1])
        rise = np.clip(np.minimum(rows, rows[::-1]) / (MARGIN / 2), 0, 1)
        sky *= np.sin(np.pi / 2 * rise[:, None]).astype(np.float32) ** 2
        sky = enmap.enmap(self._smoothed(sky, BEAM), self.band[1], copy=False)
        return np.asarray(enmap.apply_window(sky), np.float32), phi

    def _lensed(self, rng):
        """Return the lensed CMB at the pixels' centres, and phi. The input ends at their limit."""
        np.random.seed(rng.integers(2**32))  # noqa: NPY002 (healpy has no other seed)
        names = "tt", "ee", "pp", "te", "ep", "tp"
        t, e, phi = healpy.synalm([self.unlensed[n][: self.lmax + 1] for n in names], new=True)
        (rows, around), ell = self.band[0], np.arange(self.lmax + 1.0)
        dec = enmap.posaxes(*self.band)[0]
        same = np.ones(rows)
        starts = (np.arange(rows) * around).astype(np.uint64)
        # These rings run eastwards from zero, and pixell's westwards, so the sky is turned.
        rings = Geom(
            np.pi / 2 - dec[::-1], 0 * same, (same * around).astype(np.uint64), starts, same
        )
        gradient = healpy.almxfl(phi, np.sqrt(ell * (ell + 1)))
        lens = deflection(rings, gradient, None, numthreads=1, epsilon=1e-5, cacher=cacher_mem())
        fields = [
            np.atleast_2d(lens.gclm2lenmap(alm.astype(np.complex64), None, spin, False))
            for alm, spin in ((t, 0), (e, 2))
        ]
        lensed = np.concatenate(fields, dtype=np.float32).reshape(3, rows, around)
        return lensed[:, ::-1, ::-1], phi

    def _smoothed(self, maps, fwhm):
        """Convolve the band with a Gaussian that is round on the sky: along rows, then columns."""
        if not fwhm:
            return maps
        sigma, (rows, around) = fwhm * utils.arcmin * utils.fwhm, self.band[0]
        along = np.arange(around // 2 + 1) / np.cos(enmap.posaxes(*self.band)[0])[:, None]
        across = 2 * np.pi * fft.rfftfreq(rows, self.step)[:, None]
        for axis, ell in (-1, along), (-2, across):
            beam = np.exp(-0.5 * (sigma * ell) ** 2).astype(np.float32)
            maps = fft.irfft(fft.rfft(maps, axis=axis) * beam, maps.shape[axis], axis=axis)
        return maps


if __name__ == "__main__":
    Survey(fiducial_for(None, LENSES_REACH).unlensed).write(Path(sys.argv[1]))
