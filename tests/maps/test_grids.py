import healpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmblenslike.maps.grids import Grid
from cmblenslike.maps.harmonics import multipoles, unit_normal


def white(rows, lmax, seed, *, lmin=0):
    unit = unit_normal(rows, lmax, np.random.default_rng(seed)).astype(complex)
    return unit * (multipoles(lmax) >= lmin)


@given(lmax=st.integers(3, 200), spin=st.integers(0, 3))
def test_gauss_legendre_analysis_undoes_synthesis(lmax, spin):
    harmonics = white(2 if spin else 1, lmax, lmax, lmin=spin)
    grid = Grid.gauss_legendre(degree=2 * lmax)
    maps = grid.synthesize(harmonics, spin=spin, threads=1)
    assert np.abs(grid.analyze(maps, spin=spin, lmax=lmax, threads=1) - harmonics).max() < 1e-6


def test_gauss_legendre_is_exact_for_products_and_no_larger_than_needed():
    def product(degree):
        grid = Grid.gauss_legendre(degree=degree)
        scalar = grid.synthesize(white(1, 300, 1), spin=0, threads=1)
        tensor = grid.synthesize(white(2, 300, 2), spin=2, threads=1)
        return grid.analyze(scalar * tensor, spin=2, lmax=50, threads=1)

    exact = product(1400)
    assert np.abs(product(650) - exact).max() < 1e-6 * exact.std()
    assert np.abs(product(640) - exact).max() > 1e-3 * exact.std()
    assert Grid.gauss_legendre(degree=4000).npix < 0.7 * 2001 * 4001


def test_gauss_legendre_covers_the_sphere():
    grid = Grid.gauss_legendre(degree=77)
    assert grid.pixel_area @ grid.nphi == pytest.approx(4 * np.pi)


def test_stokes_maps_are_healpys():
    harmonics = white(3, 20, 3, lmin=2)
    maps = Grid.healpix(16).synthesize_stokes(harmonics, threads=1)
    np.testing.assert_allclose(maps, healpy.alm2map(harmonics, 16), atol=1e-10)
    back = Grid.healpix(16).analyze_stokes(maps, lmax=20, threads=1)
    np.testing.assert_allclose(back, healpy.map2alm(maps, lmax=20, iter=0), atol=1e-10)
