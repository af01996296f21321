import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cmblenslike.maps.gradient import synthesize_gradient
from cmblenslike.maps.grids import Grid
from cmblenslike.maps.harmonics import unit_normal


@given(st.integers(1, 100), st.booleans())
def test_equals_the_spin_transform(lmax, healpix):
    grid = Grid.healpix(8) if healpix else Grid.gauss_legendre(degree=3 * lmax)
    harmonics = unit_normal(1, lmax, np.random.default_rng(lmax))
    expected = grid.synthesize(harmonics.astype(complex), spin=1, threads=1)
    found = synthesize_gradient(grid, harmonics, threads=1)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4 * expected.std())
