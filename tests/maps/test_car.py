"""CAR maps against pixell, which writes the files and makes the reference transforms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pixell import curvedsky, enmap

from cmblenslike.base.errors import InputError
from cmblenslike.maps import fits
from cmblenslike.maps.filter.optimal import OptimalFilter
from cmblenslike.maps.geometry.car import Car
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.harmonics import cross_spectrum, multiply, multipoles, unit_normal
from cmblenslike.maps.masks import apodize, galactic_cut, source_holes
from cmblenslike.maps.noise import Noise, scan_variance
from cmblenslike.theory.spectra import ARCMIN

LMAX = 40
PATCH = Car.from_resolution(120, latitudes=(-66, 20), longitudes=(-70, 50))
ACT_HEADER = {"BUNIT": "uK", "POLCCONV": "IAU", "CTYPE3": "STOKES", "CRPIX3": 1.0, "CRVAL3": 1.0}


def sky(lmax=LMAX, seed=0):
    harmonics = unit_normal(3, lmax, np.random.default_rng(seed)).astype(complex)
    harmonics[1:, multipoles(lmax) < 2] = 0
    return harmonics


def pixell_maps(variant="fejer1"):
    geometry = enmap.fullsky_geometry(res=np.radians(2), dims=(3,), variant=variant)
    return curvedsky.alm2map(sky(), enmap.zeros(*geometry))


def written(path, maps, **header):
    enmap.write_map(str(path), maps, extra=header)
    return path


@pytest.mark.parametrize("variant", ["fejer1", "cc"])
@pytest.mark.parametrize("axes", [(1, 1), (-1, 1), (1, -1)])
def test_a_file_like_acts_holds_the_sky_that_pixell_put_in(tmp_path, variant, axes):
    maps = pixell_maps(variant)[:, 10:60, 50:140][:, :: axes[0], :: axes[1]]
    path = written(tmp_path / "map.fits", maps * [[[1]], [[1]], [[-1]]], **ACT_HEADER)
    np.testing.assert_array_equal(enmap.read_map(str(path)), maps)  # pixell turns U over, too.
    file = fits.inspect(path)
    car, found = file.geometry, fits.read_map(path, polarized=True, geometry=file.geometry)
    assert file.coordinates == "equatorial"
    np.testing.assert_array_equal(found.valid, car.footprint())
    expected = car.grid.synthesize_stokes(sky(), threads=1) * car.footprint()
    np.testing.assert_allclose(found.maps, expected, atol=1e-4)


@given(
    south=st.integers(-90, 60), west=st.integers(-360, 360), span=st.integers(6, 360),
    start=st.integers(0, 179), columns=st.integers(2, 180),
)  # fmt: skip
def test_any_rectangle_is_read_into_any_other(tmp_path_factory, south, west, span, start, columns):
    whole = Car.from_resolution(120)
    own = Car(whole.north, whole.west + 2 * start, 90, columns, 2, 180)
    car = Car.from_resolution(120, latitudes=(south, south + 30), longitudes=(west, west + span))
    path = tmp_path_factory.getbasetemp() / "rectangle.fits"
    written(path, own.to_enmap(own.grid.cosine_from(40, 10)), BUNIT="uK")
    x, y, _ = car.directions(np.arange(car.npix)).T
    is_in_file = (np.degrees(np.arctan2(y, x)) - own.west + 1) % 360 < 2 * columns
    if not (valid := is_in_file & car.footprint()).any():
        with pytest.raises(InputError, match="no valid pixel"):
            fits.read_map(path, polarized=False, geometry=car)
        return
    found = fits.read_map(path, polarized=False, geometry=car)
    np.testing.assert_array_equal(found.valid, valid)
    np.testing.assert_allclose(found.maps, car.grid.cosine_from(40, 10) * valid, atol=1e-6)


def test_pixels_and_areas_are_pixells():
    whole, theirs = Car.from_resolution(120), pixell_maps()
    ours = whole.to_enmap(whole.grid.synthesize_stokes(sky(), threads=1))
    np.testing.assert_allclose(ours, theirs, atol=1e-9)
    np.testing.assert_allclose(np.exp(1j * ours.posmap()), np.exp(1j * theirs.posmap()), atol=1e-9)
    areas = PATCH.to_enmap(PATCH.areas())
    np.testing.assert_allclose(areas, areas.pixsizemap(), rtol=1e-6)
    assert 4 * np.pi * PATCH.mean(PATCH.footprint()) == pytest.approx(areas.area())
    np.testing.assert_array_equal(PATCH.areas(slice(170, 400)), PATCH.areas()[170:400])


def test_masked_harmonics_are_pixells():
    mask = apodize(PATCH, PATCH.footprint(), width_arcmin=900)
    maps = PATCH.grid.synthesize_stokes(sky(), threads=1)
    expected = curvedsky.map2alm(PATCH.to_enmap(maps * mask), lmax=LMAX)
    found = PATCH.harmonics(maps, mask, lmax=LMAX, threads=1)
    assert np.abs(found - expected).max() < 2e-3 * expected.std()


def test_a_band_sums_over_only_the_even_rings_near_it():
    band, lmax = Car.from_resolution(30, latitudes=(-50, -30)), 300
    transform, harmonics = band.grid.transform(lmax, np.float32), sky(lmax)[1:].astype("c8")
    assert transform.modes(harmonics, spin=2, threads=1)[0].any(axis=1).mean() < 0.4
    maps = band.grid.synthesize(harmonics, spin=2, threads=1)
    found = transform.synthesize(harmonics, spin=2, threads=1)
    np.testing.assert_allclose(found, maps, atol=1e-4 * maps.std())
    expected = band.grid.analyze(maps, spin=2, lmax=lmax, threads=1)
    found = transform.analyze(lambda zone: maps[:, zone.pixels], spin=2, threads=1)
    np.testing.assert_allclose(found, expected, atol=1e-4 * expected.std())


def test_pixel_means_are_those_of_pixells_window():
    # Around a great circle through both poles, the whole sky is periodic in both directions.
    whole, maps = Car.from_resolution(120), pixell_maps()
    doubled = enmap.enmap(np.hstack([maps, np.roll(maps[:, ::-1], 90, axis=2)]), maps.wcs)
    found = whole.to_enmap(whole.pixel_means(sky(), threads=1))
    assert (found - maps).std() > 0.03 * maps.std()
    np.testing.assert_allclose(found, enmap.apply_window(doubled)[:, :90], atol=1e-5 * maps.std())


def test_the_mean_window_is_what_the_exact_one_does_to_the_kept_sky():
    car = Car.from_resolution(60, latitudes=(-75, 20))
    mask = apodize(car, car.grid.cosine_from(0, -90)[0] > 0.7, width_arcmin=600)
    harmonics, window = sky(150)[:1], car.pixel_window(150, mask=mask)[0]

    def power(maps):
        masked = car.harmonics(maps, mask, lmax=120, threads=1)
        return cross_spectrum(masked, masked)[80:].sum()

    exact = power(car.pixel_means(harmonics, threads=1))
    mean = power(car.grid.synthesize_stokes(multiply(harmonics, window), threads=1))
    # The window takes 16% of the power. That of the whole band would take 3% more.
    assert mean / exact == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize(("lx", "ly"), [(9, 5), (9, 0), (0, 12)])
def test_the_stripes_are_those_of_pixells_wavenumbers(lx, ly):
    maps = np.random.default_rng(0).normal(size=(3, PATCH.npix))
    theirs = PATCH.to_enmap(maps)
    along_y, along_x = np.abs(theirs.lmap())
    expected = enmap.ifft(enmap.fft(theirs) * (along_x >= lx) * (along_y >= ly)).real
    PATCH.cut_stripes(maps, lx=lx, ly=ly, threads=1)
    np.testing.assert_allclose(PATCH.to_enmap(maps), expected, atol=1e-10)


def test_stripes_on_healpix_are_the_low_orders():
    healpix, harmonics = Healpix(64), sky(12)
    maps = healpix.grid.synthesize_stokes(harmonics, threads=1)
    healpix.cut_stripes(maps, lx=3, ly=0, threads=1)
    harmonics[:, : 13 + 12 + 11] = 0
    np.testing.assert_allclose(
        healpix.harmonics(maps, None, lmax=12, threads=1), harmonics, atol=2e-3
    )


def test_the_taper_is_a_cosine_of_the_distance_from_holes_and_from_the_edge():
    whole, options = Car.from_resolution(120), {"count": 30, "radius_arcmin": 250}
    holes = source_holes(PATCH, **options, rng=np.random.default_rng(0))
    places = PATCH.directions(np.arange(PATCH.npix))
    centres = np.random.default_rng(0).standard_normal((30, 3))
    nearest = (places @ centres.T / np.linalg.norm(centres, axis=1)).max(axis=1)
    np.testing.assert_array_equal(holes, nearest < np.cos(250 * ARCMIN))
    mask, everywhere = holes * PATCH.footprint(), whole.directions(np.arange(whole.npix))
    is_beyond = np.abs(np.degrees(np.arcsin(everywhere[:, 2])) + 23) > 43
    cut, kept = np.vstack([places[mask == 0], everywhere[is_beyond]]), mask > 0
    distance = np.arccos((places[kept].astype("f4") @ cut.T.astype("f4")).max(axis=1))
    expected = np.sin(np.pi / 2 * np.minimum(distance / np.radians(15), 1)) ** 2
    np.testing.assert_allclose(apodize(PATCH, mask, width_arcmin=900)[kept], expected, atol=1e-4)
    np.testing.assert_array_equal(apodize(whole, np.ones(whole.npix), width_arcmin=900), 1)


def test_patterns_on_a_patch_are_those_of_the_whole_sky():
    import healpy

    healpix = Healpix(128)
    same = healpy.vec2pix(128, *PATCH.directions(np.arange(PATCH.npix)).T)
    cuts = [galactic_cut(g, sky_fraction=0.6, frame="equatorial") for g in (PATCH, healpix)]
    assert np.mean(cuts[0] != cuts[1][same]) < 0.005
    depths = [scan_variance(g, contrast=3)[0] for g in (PATCH, healpix)]
    np.testing.assert_allclose(depths[0], depths[1][same], rtol=0.02)


def test_even_noise_has_its_level_where_the_pixels_are_small():
    car, rng = Car.from_resolution(120, latitudes=(50, 80)), np.random.default_rng(0)
    noise = Noise(car, (30,))
    drawn = [
        car.harmonics(noise.draw_maps(rng, threads=1), None, lmax=60, threads=1) for _ in "ab" * 10
    ]
    power = np.mean([cross_spectrum(a, a)[20:] for a in drawn]) / car.mean(car.footprint())
    assert power == pytest.approx((30 * ARCMIN) ** 2, rel=0.06)  # 7000 modes: 1.7%.
    again = Noise.from_variance(car, noise.variance())
    np.testing.assert_allclose(again.variance(), noise.variance(), rtol=1e-5)
    np.testing.assert_allclose(again.relative_variance, 1 / car.mean(car.footprint()), rtol=1e-5)


def test_the_optimal_filter_is_the_dense_inverse():
    car, lmax = Car.from_resolution(600, latitudes=(-80, 30), longitudes=(0, 250)), 12
    rng, kept, ell = np.random.default_rng(0), car.footprint(), np.arange(lmax + 1)
    signal = 300 * (ell > 1) / (1 + ell) ** 2
    variance, (maps, template) = rng.uniform(1, 9, car.npix), 10 * rng.normal(size=(2, 1, car.npix))
    places = car.directions(np.flatnonzero(kept))
    covariance = np.polynomial.legendre.legval(
        places @ places.T, signal * (ell + 0.5) / (2 * np.pi)
    )
    ignored = np.column_stack([np.ones(len(places)), places, template[0, kept]])
    covariance += np.diag(variance[kept]) + 1e6 * ignored @ ignored.T
    weighted = np.zeros_like(maps)
    weighted[0, kept] = np.linalg.solve(covariance, maps[0, kept])
    expected = car.harmonics(weighted / car.areas(), None, lmax=lmax, threads=1)
    options = {"transfer": np.ones(lmax + 1), "noise_variance": variance, "mask": 1.0 * kept}
    options |= {"fields": "temperature", "templates": [template], "tolerance": 1e-5}
    found = OptimalFilter({"tt": signal}, geometry=car, lmax=lmax, threads=1, **options)(maps)
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(("unit", "factor"), [("uK^-2", 1), ("1/mK^2", 1e6), ("K**-2", 1e12)])
def test_an_inverse_variance_like_acts(tmp_path, unit, factor):
    inverse = np.random.default_rng(0).uniform(-1, 4, PATCH.npix).clip(0) * PATCH.footprint()
    path = written(tmp_path / "ivar.fits", PATCH.to_enmap(inverse * factor), BUNIT=unit)
    found = fits.read_variance(path, polarized=True, inverse=True, geometry=PATCH)
    np.testing.assert_array_equal(found.valid, inverse > 0)
    np.testing.assert_allclose(found.maps * inverse, [[1], [2], [2]] * found.valid, rtol=1e-6)
    with pytest.raises(InputError, match="inverse: true"):
        fits.read_variance(path, polarized=True, geometry=PATCH)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"CTYPE1": "RA---TAN"}, "not those of a CAR map"),
        ({"CRVAL2": -30.0}, "not parallels"),
        ({"PC1_2": 0.1}, "rotated"),
        ({"CDELT1": -1.9}, "do not fit evenly"),
        ({"CDELT2": 9.0}, "past a pole"),
        ({"CRPIX1": 7.25}, "but the settings say CAR"),
        ({"CDELT1": -1.0}, "but the settings say CAR"),
        ({"CTYPE3": "FREQ"}, "does not run over I, Q and U"),
        ({"POLCCONV": ""}, "set `polarization_convention`"),
        ({"BUNIT": ""}, "set `unit`"),
    ],
)
def test_bad_images_are_refused_by_name(tmp_path, change, cause):
    maps = PATCH.to_enmap(np.ones((3, PATCH.npix)))
    path = written(tmp_path / "bad.fits", maps, **ACT_HEADER | change)
    with pytest.raises(InputError, match=f"bad.fits.*{cause}"):
        fits.read_map(path, polarized=True, geometry=PATCH)


def test_a_car_mask_is_not_taken_for_a_healpix_one(tmp_path):
    path = written(tmp_path / "mask.fits", PATCH.to_enmap(np.ones(PATCH.npix)))
    with pytest.raises(InputError, match="a HEALPix map is needed"):
        fits.read_mask(path)
