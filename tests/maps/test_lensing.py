import ducc0
import healpy
import numpy as np
import pytest
from lensed_harmonics import lens

from cmblenslike.base.errors import InputError
from cmblenslike.maps.grids import Grid
from cmblenslike.maps.harmonics import cross_spectrum, draw, multiply, multipoles, unit_normal
from cmblenslike.maps.lensing import Doppler, LensedSky, _moved_points, remap

LMAX = 96


@pytest.fixture(scope="module")
def sky(fiducial):
    """T, E, B and a potential 10 times too strong, so that rotation and second order matter."""
    spectra = {**fiducial.unlensed, "bb": fiducial.unlensed["ee"] / 2}
    fields = draw(spectra, "tebp", LMAX, np.random.default_rng(0))
    return fields[:3], 10 * fields[3:]


def relative_error(found, expected):
    return np.max(np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1))


def lenspyx_maps(unlensed, phi, geometry):
    lenspyx = pytest.importorskip("lenspyx")
    ell = np.arange(LMAX + 1.0)
    deflection = multiply(phi[0].astype(complex), np.sqrt(ell * (ell + 1)))
    rows = list(unlensed.astype(complex))
    maps = lenspyx.alm2lenmap(rows, deflection, geometry=geometry, epsilon=1e-10, nthreads=1)
    return np.atleast_2d(maps)


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_maps_agree_with_lenspyx(sky, rows):
    unlensed, phi = sky
    expected = lenspyx_maps(unlensed[:rows], phi, ("healpix", {"nside": 32}))
    maps = remap(unlensed[:rows], phi, Grid.healpix(32), threads=1)
    assert maps.dtype == np.float32
    assert relative_error(maps, expected) < 1e-5


@pytest.mark.parametrize("strength", [0, 1, 300])
def test_points_move_as_in_double_precision_even_across_a_pole(sky, strength):
    grid, phi = Grid.healpix(64), strength * sky[1].astype(complex)
    deflection = grid.gradient(phi, threads=1).T
    expected = ducc0.misc.get_deflected_angles(deflect=deflection, **grid.rings)
    found = _moved_points(phi, grid, grid.transform(LMAX, float), 1)
    assert (found >= 0).all()
    assert (found <= [np.pi, 2 * np.pi]).all()
    error = np.linalg.norm(healpy.ang2vec(*found.T) - healpy.ang2vec(*expected.T), axis=1)
    assert (error < 1e-14 + 1e-6 * np.linalg.norm(deflection, axis=1)).all()


def test_harmonics_agree_with_lenspyx(sky):
    maps = lenspyx_maps(*sky, ("gl", {"lmax": 300})).reshape(3, 301, -1)
    options = {"lmax": 64, "geometry": "GL"}
    expected = np.concatenate(
        [
            ducc0.sht.analysis_2d(map=maps[:1], spin=0, **options),
            ducc0.sht.analysis_2d(map=maps[1:], spin=2, **options),
        ]
    )
    assert relative_error(lens(*sky, lmax=64, threads=1), expected) < 1e-5


def test_lensing_makes_the_b_modes_that_camb_predicts(fiducial):
    from camb.correlations import lensed_cls

    lmax, limit = 200, 500
    fields = draw(fiducial.unlensed, "pte", limit, np.random.default_rng(1))
    b_modes = lens(fields[1:], fields[:1], lmax=lmax, threads=1)[2]
    ell = np.arange(1001.0)
    scale = ell * (ell + 1) / (2 * np.pi)
    unlensed = np.zeros((1001, 4))
    unlensed[: limit + 1, 1] = cross_spectrum(fields[2], fields[2])
    potential = np.pad(cross_spectrum(fields[0], fields[0]), (0, 1000 - limit))
    predicted = lensed_cls(unlensed * scale[:, None], potential * scale**2 * 2 * np.pi)[:, 2]
    used = slice(20, lmax + 1)
    ratio = (cross_spectrum(b_modes, b_modes) * scale[: lmax + 1])[used] / predicted[used]
    modes = 2 * ell[used] + 1
    assert np.average(ratio, weights=modes) == pytest.approx(1, abs=4 * np.sqrt(2 / modes.sum()))


def test_small_lenses_do_not_alias_into_large_scale_b_modes(fiducial):
    fields = draw(fiducial.unlensed, "pte", 600, np.random.default_rng(3))
    fine = Grid.gauss_legendre(degree=2000)
    maps = remap(fields[1:], fields[:1], fine, threads=1)
    expected = fine.analyze_stokes(maps, lmax=50, threads=1)
    found = lens(fields[1:], fields[:1], lmax=50, threads=1)
    assert relative_error(found, expected) ** 2 < 1e-4
    coarse = Grid.gauss_legendre(degree=50 + 600 + 300)
    maps = remap(fields[1:], fields[:1], coarse, threads=1)
    assert relative_error(coarse.analyze_stokes(maps, lmax=50, threads=1), expected) ** 2 > 1e-2


def test_modulation_is_the_product_with_the_lensed_sky(sky):
    field = unit_normal(1, 5, np.random.default_rng(2))
    fine = Grid.gauss_legendre(degree=500)
    product = remap(*sky, fine, threads=1) * fine.synthesize(field, spin=0, threads=1)
    expected = fine.analyze_stokes(product, lmax=64, threads=1)
    lensed = LensedSky.from_unlensed(*sky, lmax=64, threads=1)
    before = lensed.harmonics(threads=1)
    assert relative_error(lensed.modulation(field, threads=1), expected) < 1e-5
    np.testing.assert_array_equal(lensed.harmonics(threads=1), before)


@pytest.mark.parametrize("boost_factor", [0.0, 1.0, 3.0])
def test_doppler_is_the_lorentz_transformation(sky, boost_factor):
    temperature = sky[0][:1] * (multipoles(LMAX) < 8)
    doppler = Doppler(boost_factor=boost_factor)
    velocity = doppler.beta * healpy.ang2vec(doppler.longitude, doppler.latitude, lonlat=True)
    seen = np.transpose(healpy.pix2vec(8, np.arange(768)))
    # A photon that arrives from n has momentum -n; boost that back to the CMB's frame.
    gamma = 1 / np.sqrt(1 - doppler.beta**2)
    along = seen @ velocity
    rest = seen + np.outer(gamma**2 / (gamma + 1) * along - gamma, velocity)
    blueshift = 1 / (gamma * (1 - along))
    expected = blueshift**boost_factor * ducc0.sht.synthesis_general(
        alm=temperature.astype(complex),
        spin=0,
        lmax=LMAX,
        loc=np.transpose(healpy.vec2ang(rest)),
        epsilon=1e-10,
    )
    grid, no_lenses = Grid.healpix(8), np.zeros((1, 3), complex)
    boosted = remap(temperature, no_lenses, grid, doppler=doppler, threads=1)
    assert relative_error(boosted, expected) < 1e-5
    assert relative_error(remap(temperature, no_lenses, grid, threads=1), expected) > 1e-3


def test_an_accuracy_beyond_single_precision_is_refused(sky):
    with pytest.raises(InputError, match="accuracy"):
        lens(*sky, lmax=8, accuracy=1e-8, threads=1)
