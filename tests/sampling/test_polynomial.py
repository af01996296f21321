import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmblenslike.sampling import polynomial


@given(st.integers(1, 5), st.integers(1, 4))
def test_every_monomial_appears_once_with_its_value(variables, degree):
    powers = polynomial.all_powers(variables, degree)
    assert len(np.unique(powers, axis=0)) == len(powers) == math.comb(variables + degree, degree)
    points = np.random.default_rng(0).normal(size=(3, variables))
    direct = np.prod(points[:, None] ** powers, axis=2)
    np.testing.assert_allclose(polynomial.monomials(points, powers), direct)
    np.testing.assert_allclose(polynomial.monomials(points[0], powers), direct[0])


def test_a_sparse_quartic_is_found_from_fewer_points_than_it_could_have_terms():
    def truth(x):
        first, second = x[:, 0], x[:, 1]
        return np.transpose(
            [x.sum(axis=1) + first**2 + first**3 / 5, first * second + first**4 / 30]
        )

    rng = np.random.default_rng(1)
    points, fresh = rng.normal(size=(50, 6)), rng.normal(size=(200, 6))
    values, weights = truth(points) + 1e-5 * rng.normal(size=(50, 2)), np.ones(50)
    powers = polynomial.choose_powers(points, values, weights, most=35)
    coefficients = polynomial.fit_coefficients(points, values, weights, powers)
    errors = polynomial.monomials(fresh, powers) @ coefficients - truth(fresh)
    assert errors.std() < 1e-4


def test_noise_earns_few_terms():
    rng = np.random.default_rng(2)
    points, noise = rng.normal(size=(60, 4)), rng.normal(size=(60, 100))
    assert len(polynomial.choose_powers(points, noise, np.ones(60), most=40)) == 5


def test_left_out_errors_match_refitting_without_each_point():
    rng = np.random.default_rng(3)
    design, values = rng.normal(size=(12, 4)), rng.normal(size=(12, 2))
    direct = 0
    for row in range(12):
        others = np.arange(12) != row
        fit = np.linalg.lstsq(design[others], values[others])[0]
        direct += np.sum((design[row] @ fit - values[row]) ** 2)
    basis, column = np.hsplit(np.linalg.qr(design)[0], [3])
    residual = values - basis @ (basis.T @ values)
    assert polynomial._left_out_errors(basis, residual, column)[0] == pytest.approx(direct)
