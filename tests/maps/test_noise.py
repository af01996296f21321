import healpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmblenslike.base.errors import InputError
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.noise import Noise, knee_colour, scan_variance

NSIDE, LMAX = 32, 64
COLOUR = knee_colour(knee=20, slope=2, lmax=95)


@pytest.mark.parametrize("colour", [None, COLOUR, np.stack([COLOUR, 2 * COLOUR, COLOUR**0])])
@pytest.mark.parametrize("contrast", [None, 5])
@pytest.mark.parametrize("in_pixels", [True, False])
def test_noise_has_its_stated_spectrum(colour, contrast, in_pixels):
    pattern = contrast and scan_variance(Healpix(NSIDE), contrast=contrast)
    noise, rng, skies = (
        Noise(Healpix(NSIDE), (30, 50), pattern, colour),
        np.random.default_rng(0),
        20,
    )
    if in_pixels:
        maps = [noise.draw_maps(rng, threads=1) for _ in range(skies)]
        assert maps[0].dtype == np.float32
        drawn = [healpy.map2alm(m, lmax=LMAX, iter=0) for m in maps]
    else:
        drawn = [noise.draw_harmonics(rng, lmax=LMAX, threads=1) for _ in range(skies)]
    measured = np.mean([healpy.alm2cl(alm.astype(complex))[:3] for alm in drawn], axis=0)
    expected = np.radians([[30 / 60], [50 / 60], [50 / 60]]) ** 2 * np.ones(LMAX + 1)
    if colour is not None:
        expected = expected * colour[..., : LMAX + 1]
    np.testing.assert_allclose(list(noise.spectra(LMAX).values()), expected)
    for band in (slice(2, 15), slice(15, LMAX + 1)):
        modes = 2 * np.arange(LMAX + 1)[band] + 1
        ratios = np.average((measured / expected)[:, band], weights=modes, axis=1)
        np.testing.assert_allclose(ratios, 1, atol=4 * np.sqrt(2 / (skies * modes.sum())))


def test_pixels_have_the_variance_that_was_given():
    variance = np.random.default_rng(1).uniform(1, 9, (3, 12 * NSIDE**2)) * [[1], [2], [5]]
    noise = Noise.from_variance(Healpix.of(variance), variance)
    np.testing.assert_allclose(noise.variance(), variance, rtol=1e-6)
    whitened = noise.draw_maps(np.random.default_rng(2), threads=1) / np.sqrt(variance)
    np.testing.assert_allclose(whitened.var(axis=1), 1, atol=4 * np.sqrt(2 / variance.shape[1]))


def test_even_variance_is_the_level_over_the_pixel_size():
    side = healpy.nside2resol(8, arcmin=True)
    np.testing.assert_allclose(
        Noise(Healpix(8), (30,)).variance(), np.full((1, 768), (30 / side) ** 2), 1e-6
    )


@given(contrast=st.floats(1, 6))
def test_the_scan_is_deepest_at_the_ecliptic_poles(contrast):
    variance = scan_variance(Healpix(128), contrast=contrast)[0]
    pole = healpy.vec2pix(128, *healpy.Rotator(coord="EG")([0, 0, 1]))
    assert variance.mean(dtype=float) == pytest.approx(1)
    assert variance.max() / variance[pole] == pytest.approx(contrast, rel=0.01)


def test_bad_noise_is_refused():
    with pytest.raises(InputError, match="contrast"):
        scan_variance(Healpix(8), contrast=0.5)
    with pytest.raises(InputError, match="levels"):
        Noise(Healpix(8), (-1.0,))
    with pytest.raises(InputError, match="relative_variance"):
        Noise(Healpix(1), (1.0,), np.full((1, 12), np.nan))
    with pytest.raises(InputError, match="nside 8"):
        Noise(Healpix(8), (1.0,), np.ones((1, 12)))
    with pytest.raises(InputError, match="3 rows"):
        Noise(Healpix(1), (1.0,), np.ones((3, 12)))
    with pytest.raises(InputError, match="T and P"):
        Noise(Healpix(1), (1.0, 2.0, 2.0))
