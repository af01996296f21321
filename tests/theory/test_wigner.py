from math import factorial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmblenslike.theory.wigner import Quadrature


def explicit_d(ell, m, n, theta):
    if max(abs(m), abs(n)) > ell:
        return 0 * theta
    root = np.sqrt(float(np.prod([factorial(ell + k) for k in (m, -m, n, -n)], dtype=object)))
    return sum(
        (-1) ** (m - n + s)
        * root
        / (factorial(ell + n - s) * factorial(s) * factorial(m - n + s) * factorial(ell - m - s))
        * np.cos(theta / 2) ** (2 * ell + n - m - 2 * s)
        * np.sin(theta / 2) ** (m - n + 2 * s)
        for s in range(max(0, n - m), min(ell + n, ell - m) + 1)
    )


def test_sums_match_wigners_explicit_formula():
    quadrature = Quadrature(16)
    theta = np.arccos(np.polynomial.legendre.leggauss(quadrature.size)[0])[::-1]
    spins = [(m, n) for m in range(-4, 5) for n in range(-4, 5)]
    spectra = np.random.default_rng(1).normal(size=(5, 8))
    functions = quadrature.to_angles(spins, np.array([spectra] * len(spins)))
    for (m, n), function in zip(spins, functions, strict=True):
        table = np.array([(2 * ell + 1) * explicit_d(ell, m, n, theta) for ell in range(8)])
        assert function == pytest.approx(spectra @ table / (4 * np.pi), abs=1e-12)


@given(st.integers(-4, 4), st.integers(-4, 4), st.integers(4, 300), st.integers(1, 7))
def test_round_trip_returns_the_spectra(m, n, lmax, rows):
    spectra = np.random.default_rng(lmax).normal(size=(1, rows, lmax + 1))
    spectra[..., : max(abs(m), abs(n))] = 0
    quadrature = Quadrature(2 * lmax)
    functions = quadrature.to_angles([(m, n)], spectra)
    assert quadrature.to_multipoles([(m, n)], functions, lmax) == pytest.approx(spectra, abs=1e-9)


@given(st.integers(-4, 4), st.integers(-4, 4), st.integers(4, 300))
def test_many_rows_at_once_give_what_each_gives_alone(m, n, lmax):
    spectra = np.random.default_rng(lmax).normal(size=(1, 100, lmax + 1))
    spectra[0, 0, : lmax - 1] = 0
    quadrature = Quadrature(2 * lmax + 3)
    functions = quadrature.to_angles([(m, n)], spectra)
    alone = quadrature.to_angles([(m, n)], spectra[:, :3])
    np.testing.assert_allclose(functions[:, :3], alone, rtol=0, atol=1e-10 * np.abs(alone).max())
    spectra[..., : max(abs(m), abs(n))] = 0
    back = quadrature.to_multipoles([(m, n)], functions, lmax)
    np.testing.assert_allclose(back, spectra, rtol=0, atol=1e-9)
