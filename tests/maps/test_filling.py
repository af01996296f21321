"""Finding a mask's holes, and filling them."""

import healpy as hp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial.legendre import legval

from cmblenslike.maps.filter.filling import HoleFilling
from cmblenslike.maps.filter.optimal import OptimalFilter
from cmblenslike.maps.geometry.car import Car
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.harmonics import cross_spectrum, draw, multiply
from cmblenslike.maps.holes import find_holes
from cmblenslike.theory.spectra import ARCMIN

GEOMETRY, LMAX = Healpix(32), 64
ELL = np.arange(LMAX + 1.0)
SHAPE = (ELL >= 2) * np.exp(-((ELL / 28) ** 2)) / (ELL + 5) ** 2
SPECTRA = {"tt": 100 * SHAPE, "ee": SHAPE, "bb": SHAPE / 100}
NOISE = [1e-4, 1e-6]


def discs(degrees, *centres):
    return GEOMETRY.discs(np.radians(np.array(centres, float)), np.radians(degrees))


def pixels_of(holes):
    return sorted(pixel for hole in holes for pixel in hole.pixels)


def test_only_small_holes_with_sky_all_around_them_are_found():
    """One hole is on the pole and one on the meridian where the rings start."""
    small, large, cut = discs(4, (0, 0), (40, 0)), discs(9, (50, 100)), discs(50, (140, 200))
    island, bay = discs(4, (140, 200)), discs(4, (88, 200))
    kept = ~(small | large | cut | bay) | island
    holes = find_holes(GEOMETRY, kept, radius_arcmin=240)
    assert len(holes) == 2
    assert pixels_of(holes) == np.flatnonzero(small).tolist()
    holes = find_holes(GEOMETRY, kept, radius_arcmin=540)
    assert pixels_of(holes) == np.flatnonzero(small | large).tolist()
    assert find_holes(GEOMETRY, ~cut | island, radius_arcmin=540) == []
    assert find_holes(GEOMETRY, np.ones_like(kept), radius_arcmin=540) == []


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.floats(0, 180), st.floats(0, 360), st.floats(0.1, 12))
def test_a_disc_is_found_whole_at_its_own_radius(colatitude, longitude, degrees):
    hole = discs(degrees, (colatitude, longitude))
    found = find_holes(GEOMETRY, ~hole, radius_arcmin=60 * degrees)
    assert pixels_of(found) == np.flatnonzero(hole).tolist()


def test_the_isotropic_filter_of_a_filled_map_is_nearly_the_optimal_filter():
    rng = np.random.default_rng(0)
    places = hp.pix2ang(2, np.arange(0, 48, 2))
    kept = ~GEOMETRY.discs(np.transpose(places), 200 * ARCMIN)
    levels = np.array(NOISE)[[0, 1, 1], None]
    variance = levels / GEOMETRY.areas() * np.ones(GEOMETRY.npix)
    maps = GEOMETRY.grid.synthesize_stokes(draw(SPECTRA, "teb", LMAX, rng), threads=1)
    maps = maps + np.sqrt(variance) * rng.standard_normal(maps.shape)
    exact = OptimalFilter(
        SPECTRA,
        geometry=GEOMETRY,
        transfer=np.ones(LMAX + 1),
        noise_variance=variance,
        lmax=LMAX,
        mask=kept.astype(float),
        threads=1,
    )(maps)
    total = np.array(list(SPECTRA.values())) + levels

    def errors(pixels):
        """The power of each field's error, over that of the filtered field."""
        filtered = multiply(hp.map2alm(pixels, lmax=LMAX), 1 / total)
        return [
            np.mean(cross_spectrum(a - b, a - b)[4:] / cross_spectrum(b, b)[4:])
            for a, b in zip(filtered, exact, strict=True)
        ]

    holes = find_holes(GEOMETRY, kept, radius_arcmin=200)
    filling = HoleFilling(GEOMETRY, holes, kept, SPECTRA, NOISE)
    filled = filling(np.where(kept, maps, 1e6))
    assert np.array_equal(filled[:, kept], maps[:, kept])
    assert min(errors(maps * kept)) > 0.04
    assert max(errors(filled)) < 0.001
    assert filling(maps[:1]) == pytest.approx(filled[:1])


def test_fine_car_pixels_are_filled_nearly_as_well_as_if_none_were_averaged():
    car = Car.from_resolution(45, latitudes=(30, 70))
    kept = ~car.discs(np.radians([[40, 100]]), 100 * ARCMIN)
    holes, noise = find_holes(car, kept, radius_arcmin=100), 10 * NOISE[0]
    near = np.flatnonzero(car.discs(np.radians([[40, 100]]), np.radians(9)))
    directions, inside = car.directions(near), ~kept[near]
    sky = legval(directions @ directions.T, (2 * ELL + 1) / (4 * np.pi) * SPECTRA["tt"])
    total = sky + np.diag(noise / car.areas()[near])
    best = np.zeros((inside.sum(), len(near)))
    best[:, ~inside] = np.linalg.solve(total[~inside][:, ~inside], sky[~inside][:, inside]).T
    filling = HoleFilling(car, holes, kept, SPECTRA, [noise])
    ours = np.transpose([filling(np.eye(1, car.npix, pixel))[0, ~kept] for pixel in near])

    def mean_squared_error(weights):
        return np.trace(weights @ (total @ weights.T - 2 * sky[:, inside]) + sky[inside][:, inside])

    assert 1 < mean_squared_error(ours) / mean_squared_error(best) < 1.2
