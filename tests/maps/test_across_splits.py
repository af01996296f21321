from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cmblenslike.maps.across_splits import mean_cross_spectra, paired_estimates
from cmblenslike.maps.harmonics import cmb_spectra, cross_spectrum, draw, mix, unit_normal
from cmblenslike.maps.quadratic import QuadraticEngine
from cmblenslike.theory.cross_only import SplitNoise
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.response import n0_bias, normalization
from cmblenslike.theory.sources import LENSING

ELL = np.arange(41.0)
SIGNAL = {"tt": 9 / (3 + ELL), "ee": 2 / (5 + ELL), "bb": 1 / (9 + ELL), "te": 1 / (5 + ELL)}


def white(level):
    return {name: np.full(len(ELL), level) for name in ("tt", "ee", "bb")}


def engine_of(levels, lmax, **options):
    noises = list(map(white, levels))
    estimator = QuadraticEstimator.from_spectra(
        LENSING, SIGNAL, noises, ell_range=(2, lmax), **options
    )
    return QuadraticEngine({"g": estimator}, {"g": lmax}, threads=1)


@given(st.integers(2, 7), st.integers(0, 99))
def test_the_cross_spectra_are_the_mean_over_every_pair(count, seed):
    splits = list(unit_normal(3 * count, 9, np.random.default_rng(seed)).reshape(count, 3, -1))
    pairs = [cmb_spectra(a, b) for a, b in permutations(splits, 2)]
    for name, found in mean_cross_spectra(splits).items():
        np.testing.assert_allclose(found, np.mean([p[name] for p in pairs], axis=0), atol=1e-6)


@settings(max_examples=6)
@given(st.integers(4, 6), st.booleans(), st.integers(0, 99))
def test_the_power_is_the_sum_over_every_four_different_splits(count, two_skies, seed):
    engine, rng = engine_of([1] * count, 8), np.random.default_rng(seed)
    first = second = [engine.legs(unit_normal(3, 8, rng)) for _ in range(count)]
    if two_skies:
        second = [engine.legs(unit_normal(3, 8, rng)) for _ in range(count)]
    each = {
        (a, b): engine.estimate(first[a], second[b])["g"] for a, b in permutations(range(count), 2)
    }
    expected = [
        [cross_spectrum(one, other) for one, other in zip(each[a, b], each[c, d], strict=True)]
        for a, b, c, d in permutations(range(count), 4)
    ]
    found, mean = paired_estimates(engine, first, second), np.mean(list(each.values()), axis=0)
    expected = np.mean(expected, axis=0)
    np.testing.assert_allclose(found.power("g"), expected, atol=1e-4 * np.abs(expected).max())
    np.testing.assert_allclose(found.mean["g"], mean, atol=1e-5 * np.abs(mean).max())
    with pytest.raises(ValueError, match=f"legs of {count} maps"):
        paired_estimates(engine, first[1:], second)


def test_gaussian_splits_of_unequal_depth_have_the_analytic_mean_and_scatter():
    levels, lmax, count, rng = [0.8, 1.6, 1.6, 4], 40, 120, np.random.default_rng(0)
    engine = engine_of(levels, lmax, fields="temperature")
    estimator, powers, noises = engine.estimators["g"], [], []
    for _ in range(count):
        sky = draw(SIGNAL, "t", lmax, rng)
        splits = [sky + draw(white(level), "t", lmax, rng) for level in levels]
        legs = [engine.legs(part) for part in map(mix, engine.filters, splits)]
        found = paired_estimates(engine, legs, legs)
        powers.append(found.power("g")[0])
        noises.append(found.split_noise["g"][0])
    scale, used = normalization(estimator, lmax) ** 2, slice(4, None)
    n0, noise = n0_bias(estimator, lmax), SplitNoise.of(estimator, lmax)
    for samples, expected in (powers, n0), (noises, noise.power):
        ratios = np.mean((samples * scale)[:, used] / expected[used], axis=1)
        error = ratios.std() / np.sqrt(count)
        assert error < 0.05 and abs(ratios.mean() - 1) < 3 * error
    assert np.all(noise.power[used] > 3 * n0[used])  # Any of it in N0 would show.
    plain = (n0 + noise.power) ** 2
    assert np.all(noise.variance[used] > plain[used] / 2)
    variance = 2 * (plain + noise.variance) / (2 * ELL + 1)
    # 4400 samples give 2.5%, and the terms of the variance that couple two L add a few more.
    ratio = np.mean(np.var(powers * scale, axis=0, ddof=1)[used] / variance[used])
    assert ratio == pytest.approx(1.03, abs=0.08)
