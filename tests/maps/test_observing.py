import healpy
import numpy as np
import pytest

from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.harmonics import unit_normal
from cmblenslike.maps.noise import Noise, knee_colour
from cmblenslike.maps.observing import observed_harmonics

NSIDE, LMAX, SKY_LMAX = 64, 128, 170
PIXELS = 12 * NSIDE**2


def roughest_mask():
    """Each pixel has a weight of its own, a fifth are holes, and a whole zone of rings is cut."""
    mask = np.random.default_rng(0).uniform(-0.25, 1, PIXELS).clip(0).astype(np.float32)
    mask[:10_000] = 0
    return mask


def draws(rows):
    """One even noise, and one whose depth jumps between pixels and between T, Q and U."""
    variance = 10 ** np.random.default_rng(1).uniform(1, 5, (rows, PIXELS))
    noises = (
        Noise(Healpix(NSIDE), (3000, 5000)[:rows]),
        Noise.from_variance(Healpix.of(variance), variance),
    )
    return [(noise, np.random.default_rng(seed)) for seed, noise in enumerate(noises)]


@pytest.mark.parametrize("rows", [1, 3])
def test_zones_give_what_healpy_makes_of_whole_maps(rows):
    sky, mask = unit_normal(rows, SKY_LMAX, np.random.default_rng(2)), roughest_mask()
    signal = healpy.alm2map(sky.astype(complex).squeeze(), NSIDE)
    found = observed_harmonics(sky, draws(rows), mask, lmax=LMAX, threads=1)
    for harmonics, (noise, rng) in zip(found, draws(rows), strict=True):
        maps = mask * (signal + noise.draw_maps(rng, threads=1))
        error = harmonics - (expected := healpy.map2alm(maps.squeeze(), lmax=LMAX, iter=0))
        assert np.abs(error).max() < 2e-5 * expected.std()
    threaded = observed_harmonics(sky, draws(rows), mask, lmax=LMAX, threads=2)
    np.testing.assert_array_equal(threaded, found)


def test_rings_inside_a_wide_cut_are_skipped_without_a_trace():
    nside, lmax = 256, 400
    sky = unit_normal(3, lmax, np.random.default_rng(3))
    height = healpy.pix2vec(nside, np.arange(12 * nside**2))[2]
    mask = ((height > 0.6) | (height < -0.4)).astype(np.float32)
    silent = Noise(Healpix(nside), (0, 0)), np.random.default_rng(0)
    (found,) = observed_harmonics(sky, [silent], mask, lmax=lmax, threads=1)
    expected = healpy.map2alm(mask * healpy.alm2map(sky.astype(complex), nside), lmax=lmax, iter=0)
    assert np.abs(found - expected).max() < 2e-5 * expected.std()


def test_coloured_noise_is_refused():
    noise = Noise(Healpix(NSIDE), (30,), colour=knee_colour(knee=20, slope=2, lmax=LMAX))
    sky, rng = np.zeros((1, 6), np.complex64), np.random.default_rng(0)
    with pytest.raises(ValueError, match="coloured"):
        observed_harmonics(sky, [(noise, rng)], roughest_mask(), lmax=2, threads=1)
