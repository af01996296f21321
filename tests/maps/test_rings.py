import ducc0
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmblenslike.maps.grids import Grid, lmax_of
from cmblenslike.maps.harmonics import multiply, unit_normal

TOLERANCES = {np.complex64: 1e-5, np.complex128: 1e-10}
precisions = st.sampled_from(list(TOLERANCES))
grids = st.one_of(
    st.sampled_from([1, 8, 64]).map(Grid.healpix),
    st.integers(6, 500).map(lambda degree: Grid.gauss_legendre(degree=degree)),
)


def white(rows, lmax, precision):
    return unit_normal(rows, lmax, np.random.default_rng(lmax)).astype(precision)


def on_every_ring(grid, harmonics, spin):
    mode = "GRAD_ONLY" if spin and len(harmonics) == 1 else "STANDARD"
    return ducc0.sht.synthesis(
        alm=harmonics.astype(complex), lmax=lmax_of(harmonics), spin=spin, mode=mode, **grid.rings
    )


def assert_close(found, expected, precision):
    assert found.real.dtype == precision().real.dtype
    assert np.abs(found - expected).max() < TOLERANCES[precision] * np.abs(expected).max()


@given(grids, st.integers(3, 300), st.integers(0, 3), precisions)
def test_transforms_equal_sums_on_every_ring(grid, lmax, spin, precision):
    harmonics, transform = white(1 + bool(spin), lmax, precision), grid.transform(lmax, precision)
    maps = transform.synthesize(harmonics, spin=spin, threads=1)
    assert_close(maps, on_every_ring(grid, harmonics, spin), precision)
    expected = ducc0.sht.adjoint_synthesis(
        map=maps.astype(float), lmax=lmax, spin=spin, ringfactor=grid.pixel_area, **grid.rings
    )
    found = transform.analyze(lambda zone: maps[:, zone.pixels], spin=spin, threads=1)
    assert_close(found, expected, precision)


@pytest.mark.parametrize(("precision", "tolerance"), [(np.complex64, 3e-5), (np.complex128, 1e-8)])
@given(grids, st.integers(1, 300))
def test_the_gradient_equals_the_spin_transform(precision, tolerance, grid, lmax):
    harmonics, ell = white(1, lmax, precision), np.arange(lmax + 1.0)
    expected = on_every_ring(grid, multiply(harmonics.astype(complex), (ell**2 + ell) ** 0.5), 1)
    error = grid.gradient(harmonics, threads=1) - expected
    assert error.std() < tolerance * expected.std()


@given(grids, st.integers(3, 300))
def test_the_gradient_of_polarization_raises_and_lowers_its_spin(grid, lmax):
    harmonics, ell = white(2, lmax, np.complex64), np.arange(lmax + 1.0)
    by_theta, by_phi = np.array([1, 1j]) @ grid.gradient(harmonics, threads=1).reshape(2, 2, -1)
    for spin, found, factor in (
        (3, -by_theta - 1j * by_phi, (ell - 2) * (ell + 3)),
        (1, by_theta - 1j * by_phi, (ell + 2) * (ell - 1)),
    ):
        weighted = multiply(harmonics.astype(complex), np.sqrt(factor.clip(0)) * (ell >= 2))
        expected = np.array([1, 1j]) @ on_every_ring(grid, weighted, spin)
        assert np.std(found - expected) < 3e-5 * expected.std()


def test_no_order_that_matters_is_dropped_near_the_poles():
    grid, harmonics = Grid.gauss_legendre(degree=4400), white(1, 1200, np.complex128)
    found = grid.synthesize(harmonics, spin=2, threads=1)
    assert_close(found, on_every_ring(grid, harmonics, 2), np.complex128)


def test_results_do_not_depend_on_the_number_of_threads():
    grid = Grid.healpix(512)
    maps = np.random.default_rng(0).standard_normal((2, grid.npix), dtype=np.float32)
    one, two = (grid.analyze(maps, spin=2, lmax=500, threads=threads) for threads in (1, 2))
    np.testing.assert_array_equal(one, two)
