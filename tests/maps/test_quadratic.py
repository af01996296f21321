from functools import cache
from itertools import product

import ducc0
import healpy as hp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cmblenslike.maps.grids import Grid
from cmblenslike.maps.harmonics import (
    cross_spectrum,
    draw,
    mix,
    multiply,
    poisson_sources,
    unit_normal,
)
from cmblenslike.maps.quadratic import QuadraticEngine
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.response import n0_bias, normalization, response
from cmblenslike.theory.sources import (
    LENSING,
    MODULATION,
    POINT_SOURCES,
    ROTATION,
    Source,
    extended_sources,
)

FIELDS = ["temperature", "polarization", "minimum_variance"]
ELL = np.arange(200.0)
SIGNAL = {
    "tt": 9 / (3 + ELL),
    "ee": 2 / (5 + ELL),
    "bb": 1 / (9 + ELL),
    "te": np.cos(ELL) / (5 + ELL),
}
NOISE = {name: np.full(200, 0.03) for name in ("tt", "ee", "bb")}


def describe(source, lmax, noise=NOISE, **options):
    return QuadraticEstimator.from_spectra(source, SIGNAL, noise, ell_range=(2, lmax), **options)


def engine_of(estimator, lmax, threads=1):
    return QuadraticEngine({"a": estimator}, {"a": lmax}, threads=threads)


def estimate(engine, first, second):
    return engine.estimate(engine.legs(first), engine.legs(second))["a"]


def random_pair(lmax, seed=0):
    harmonics = unit_normal(6, lmax, np.random.default_rng(seed))
    harmonics = multiply(harmonics, np.arange(lmax + 1) >= 2)
    return harmonics[:3], harmonics[3:]


def assert_close(found, expected, tolerance=1e-5):
    assert np.abs(expected).max() > 0
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@cache
def three_j(l1, l2, l3, m2, m3):
    if abs(m2) > l2 or abs(m3) > l3:
        return 0.0
    first, values = ducc0.misc.wigner3j_int(l2, l3, m2, m3)
    return values[l1 - first] if 0 <= l1 - first < len(values) else 0.0


def coefficient(row, lmax, ell, m):
    value = row[hp.Alm.getidx(lmax, ell, abs(m))]
    return value if m >= 0 else (-1) ** m * np.conj(value)


def by_helicity(harmonics, lmax):
    """T, and (E +- iB)/sqrt(2), for every m."""
    modes = [(ell, m) for ell in range(2, lmax + 1) for m in range(-ell, ell + 1)]
    t, e, b = (np.array([coefficient(row, lmax, *mode) for mode in modes]) for row in harmonics)
    return modes, {0: t, 2: (e + 1j * b) / np.sqrt(2), -2: (e - 1j * b) / np.sqrt(2)}


def direct_sum(estimator, first, second, L, M):
    """Gradient and curl at one L and M, from the definition of a Source and Gaunt's integral."""
    source, lmax = estimator.source, estimator.lmax
    total = np.zeros(2, complex)
    for plain, other in [(first, second), (second, first)]:
        modes, left = by_helicity(plain, lmax)
        _, right = by_helicity(mix(estimator.weights, other), lmax)
        for i, j in np.ndindex(len(modes), len(modes)):
            (l1, m1), (l2, m2) = modes[i], modes[j]
            if m1 != m2 + M:
                continue
            size = np.sqrt((2 * l1 + 1) * (2 * L + 1) * (2 * l2 + 1) / (4 * np.pi))
            gaunt = (-1) ** m1 * size * three_j(l1, L, l2, M, m2)
            for s in left:
                for sense in [1, -1] if source.spin else [1]:
                    rho = sense * source.spin
                    weight = source.leg_weight(sense * s, np.array(float(l2)))
                    term = gaunt * three_j(l1, L, l2, -rho, rho - s) * weight
                    term = term * np.conj(left[s][i]) * right[s][j]
                    total += np.array([1, 1j * sense]) * term
    return np.conj(total) * source.field_weight(np.array(float(L))) / 2


def made_up_source(spin):
    def leg_weight(s, ell):
        return (1 + 0.2 * s * bool(spin) + 0.1 * ell) * (ell >= abs(s - spin))

    return Source("made up", spin, lambda ell: 1 + ell, leg_weight)


@pytest.mark.parametrize("fields", FIELDS)
@pytest.mark.parametrize("source", [LENSING, MODULATION, *map(made_up_source, range(4))])
def test_estimates_equal_sums_over_3j_symbols(source, fields):
    estimator = describe(source, 6, fields=fields)
    first, second = random_pair(6)
    found = estimate(engine_of(estimator, 12), first, second)
    modes = [(1, 0), (1, 1), (3, 2), (4, 0), (7, 7), (12, 5)]
    expected = np.array([direct_sum(estimator, first, second, *mode) for mode in modes]).T
    assert len(found) == (2 if source.spin else 1)
    assert_close(found[:, [hp.Alm.getidx(12, *mode) for mode in modes]], expected[: len(found)])


def changed_by(source, sky, field, lmax):
    """The part of a sky that is odd in the field, by remapping or multiplying actual maps."""
    grid = Grid.gauss_legendre(degree=4 * lmax)
    if source is MODULATION:
        maps = grid.synthesize_stokes(sky, threads=1) * grid.synthesize(field, spin=0, threads=1)
        return grid.analyze_stokes(maps, lmax=lmax, threads=1)
    if source is ROTATION:
        t, q, u = grid.synthesize_stokes(sky, threads=1)
        maps = np.array([0 * t, -2 * u, 2 * q]) * grid.synthesize(field, spin=0, threads=1)
        return grid.analyze_stokes(maps, lmax=lmax, threads=1)
    lenspyx = pytest.importorskip("lenspyx")
    geometry = ("gl", {"lmax": 2 * lmax})
    deflection = multiply(field, np.sqrt(ELL * (ELL + 1)))
    step = 1e-5
    ahead, behind = (
        np.array(lenspyx.alm2lenmap(list(sky), s * deflection, geometry, 1e-12, nthreads=1))
        for s in (step, -step)
    )
    rings = lenspyx.get_geom(geometry)
    change = (ahead - behind) / (2 * step)
    parts = [(change[:1], 0), (change[1:], 2)]
    return np.concatenate([rings.adjoint_synthesis(m, s, lmax, lmax, 1) for m, s in parts])


@pytest.mark.parametrize(
    ("source", "row", "fields"),
    [
        *product([LENSING], [0, 1], FIELDS),
        *product([MODULATION], [0], FIELDS),
        *product([ROTATION], [0], FIELDS[1:]),
    ],
)
def test_simulated_skies_give_back_their_source(source, row, fields):
    lmax, count, rng = 48, 80 if fields == "temperature" else 24, np.random.default_rng(1)
    estimator = describe(source, lmax, fields=fields)
    engine = engine_of(estimator, lmax)
    gain = response(estimator, lmax, curl=bool(row))
    ratios = []
    for _ in range(count):
        sky = multiply(draw(SIGNAL, "teb", lmax, rng), ELL >= 2).astype(complex)
        field = np.zeros((1 + source.spin, sky.shape[1]), complex)
        field[row] = multiply(unit_normal(1, lmax, rng), ELL >= 2)
        pair = (mix(estimator.filters[0], x) for x in (sky, changed_by(source, sky, field, lmax)))
        found = 2 * estimate(engine, *pair)[row]
        expected = gain * cross_spectrum(field[row], field[row])
        ratios.append(cross_spectrum(found, field[row]).sum() / expected.sum())
    error = np.std(ratios, ddof=1) / np.sqrt(count)
    assert error < 0.025
    assert abs(np.mean(ratios) - 1) < 4 * error


@pytest.mark.parametrize("fields", ["temperature", "minimum_variance"])
@pytest.mark.parametrize("kind", [POINT_SOURCES, extended_sources(np.exp(-ELL / 30))])
def test_one_source_is_seen_as_the_responses_say_and_not_at_all_after_hardening(fields, kind):
    source = poisson_sources(1, 1.0, 48, np.random.default_rng(0), threads=1)
    sky = np.pad(multiply(source, kind.profile_to(48))[None], ((0, 2), (0, 0)))
    # Its power is 4 pi times a delta function, whose harmonics are its own over sqrt(4 pi).
    local_power = source * np.sqrt(4 * np.pi)

    def found(estimator):
        filtered = mix(estimator.filters[0], sky)
        return estimate(engine_of(estimator, 48), filtered, filtered)[0, 1:]

    for estimator in (describe(s, 48, fields=fields) for s in (kind, LENSING)):
        expected = multiply(local_power, response(estimator, 48, to=kind))[1:]
        assert_close(found(estimator), expected, 1e-4)
    hardened = describe(LENSING, 48, fields=fields, hardened_against=kind)
    assert np.abs(found(hardened)).max() < 1e-4 * np.abs(expected).max()


@pytest.mark.parametrize(
    ("source", "blind_to"),
    [(LENSING, None), (MODULATION, None), (POINT_SOURCES, None), (LENSING, POINT_SOURCES)],
)
def test_gaussian_splits_have_the_analytic_noise(source, blind_to):
    lmax, count, rng = 48, 30, np.random.default_rng(2)
    noises = [NOISE, {name: 4 * level for name, level in NOISE.items()}]
    estimator = describe(source, lmax, noises, hardened_against=blind_to)
    engine = engine_of(estimator, lmax)
    ratios = []
    for _ in range(count):
        sky = draw(SIGNAL, "teb", lmax, rng)
        maps = [sky + draw(noise, "teb", lmax, rng) for noise in noises]
        found = estimate(engine, *map(mix, engine.filters, maps))[0]
        found = multiply(found, normalization(estimator, lmax))
        ratios.append(np.mean(cross_spectrum(found, found)[4:] / n0_bias(estimator, lmax)[4:]))
    error = np.std(ratios, ddof=1) / np.sqrt(count)
    assert error < 0.02
    assert abs(np.mean(ratios) - 1) < 4 * error


def test_sharing_an_engine_changes_no_estimate():
    estimators = {
        "tt": describe(LENSING, 30, fields="temperature"),
        "pp": describe(MODULATION, 20, fields="polarization"),
        "mv": describe(LENSING, 30, joint=False, polarization_ell_range=(2, 20)),
    }
    reach = {"tt": 60, "pp": 5, "mv": 17}
    engine = QuadraticEngine(estimators, reach, threads=1)
    pair = random_pair(30)
    legs = [engine.legs(x) for x in pair]
    for name, found in engine.estimate(*legs).items():
        assert_close(found, estimate(engine_of(estimators[name], reach[name]), *pair))
    np.testing.assert_allclose(engine.filters, estimators["mv"].filters)


@given(st.integers(3, 40), st.integers(2, 90), st.sampled_from(FIELDS), st.integers(0, 99))
def test_mean_over_pairs_is_the_mean_of_symmetric_estimates(lmax, reach, fields, seed):
    engine = engine_of(describe(LENSING, lmax, fields=fields), reach)
    a, b = map(engine.legs, random_pair(lmax, seed))
    separate = (engine.estimate(b, a)["a"] + engine.estimate(a, a)["a"]) / 2
    assert_close(engine.mean_estimate([(a, b), (a, a)])["a"], separate)


def test_low_multipoles_do_not_depend_on_the_grid_or_the_threads():
    estimator, pair = describe(LENSING, 199), random_pair(199)
    fine = estimate(engine_of(estimator, 398), *pair)
    np.testing.assert_array_equal(estimate(engine_of(estimator, 398, threads=2), *pair), fine)
    low = hp.Alm.getlm(398)[0] <= 20
    assert_close(estimate(engine_of(estimator, 20), *pair), fine[:, low], 3e-5)


def test_multipoles_outside_the_range_are_ignored():
    estimator = describe(LENSING, 20, polarization_ell_range=(8, 15))
    engine, pair = engine_of(estimator, 10), random_pair(25)
    polarized = (ELL >= 8) & (ELL <= 15)
    cut = (multiply(x, np.array([ELL <= 20, polarized, polarized])) for x in pair)
    np.testing.assert_array_equal(estimate(engine, *pair), estimate(engine, *cut))


def test_mismatched_input_is_refused():
    joint, temperature = describe(LENSING, 10), describe(LENSING, 10, fields="temperature")
    with pytest.raises(ValueError, match="'tt' filters T unlike"):
        QuadraticEngine({"mv": joint, "tt": temperature}, {"mv": 5, "tt": 5}, threads=1)
    with pytest.raises(ValueError, match="'e' filters EB unlike"):
        both = {"mv": joint, "e": describe(LENSING, 10, b_modes=False)}
        QuadraticEngine(both, {"mv": 5, "e": 5}, threads=1)
    with pytest.raises(ValueError, match="noise must hold tt, ee, bb, for one map or"):
        describe(LENSING, 10, {"tt": NOISE["tt"]})
    with pytest.raises(ValueError, match="two, or four and more, but not 3"):
        describe(LENSING, 10, [NOISE] * 3)
    engine, harmonics = engine_of(joint, 5), random_pair(10)[0]
    with pytest.raises(ValueError, match="lack the rows TEB"):
        engine.legs(harmonics[:1])
    with pytest.raises(ValueError, match="end at l = 9"):
        engine.legs(random_pair(9)[0])
    with pytest.raises(ValueError, match="all from this engine"):
        engine.estimate(engine.legs(harmonics), engine_of(temperature, 5).legs(harmonics))
