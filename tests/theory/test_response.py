from dataclasses import replace
from itertools import product

import direct_sums
import numpy as np
import pytest

from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.response import (
    n0_bias,
    n0_derivatives,
    normalization,
    response,
    response_derivatives,
)
from cmblenslike.theory.sources import (
    LENSING,
    MODULATION,
    POINT_SOURCES,
    ROTATION,
    extended_sources,
)
from cmblenslike.theory.spectra import CMB_SPECTRA, raw_per_scaled, to_matrices, white_noise

FIELDS = ("temperature", "polarization", "minimum_variance")
CLUSTERS = extended_sources(1 / (1 + np.arange(301) / 40))


def noise(level, lmax):
    return white_noise(temperature=level, polarization=level / 30, fwhm_arcmin=30, lmax=lmax)


def small(fiducial, source=LENSING, *, splits=False, lmax=60, **options):
    noises = [noise(900, lmax), noise(2000, lmax)] if splits else noise(900, lmax)
    return QuadraticEstimator.from_spectra(
        source, fiducial.lensed, noises, ell_range=(4, lmax), **options
    )


@pytest.mark.parametrize(
    ("source", "fields"),
    [*product([LENSING, MODULATION], FIELDS), *product([ROTATION], FIELDS[1:])],
    ids=lambda value: getattr(value, "name", value),
)
@pytest.mark.parametrize(("splits", "joint"), [(False, True), (False, False), (True, True)])
def test_response_and_n0_match_direct_sums(fiducial, source, fields, splits, joint):
    estimator = small(fiducial, source, splits=splits, joint=joint, fields=fields)
    a, b = estimator.leg_maps
    for L in (1, 2, 37, 110):

        def direct(left, right, L=L):
            return direct_sums.kernel(L, *[estimator.response] * 2, left, right, source.name)

        expected = direct(estimator.filters[a], estimator.filters[b]) / 2
        power = direct(estimator.filtered(a, a), estimator.filtered(b, b))
        power += direct(estimator.filtered(a, b), estimator.filtered(b, a))
        assert response(estimator, 120)[L] == pytest.approx(expected, rel=1e-8)
        assert n0_bias(estimator, 120)[L] == pytest.approx(power / 4 / expected**2, rel=1e-8, abs=0)


@pytest.mark.parametrize("fields", ["temperature", "minimum_variance"])
@pytest.mark.parametrize(("splits", "joint"), [(False, True), (True, False)])
@pytest.mark.parametrize("source", [POINT_SOURCES, CLUSTERS], ids=lambda source: source.name)
def test_hardening_matches_direct_sums(fiducial, fields, splits, joint, source):
    options = {"splits": splits, "joint": joint, "fields": fields}
    plain = small(fiducial, **options)
    hardened = small(fiducial, hardened_against=source, **options)
    profiles = np.outer(source.profile_to(60), source.profile_to(60))
    a, b = plain.leg_maps
    filters, filtered = [plain.filters[a], plain.filters[b]], plain.filtered
    for L in (2, 37, 110):
        lens = direct_sums.covariance_change(L, plain.response)
        point = np.zeros_like(lens)
        point[..., 0, 0] = profiles * direct_sums.coupling(L, 60, 0, "modulation")
        leak = direct_sums.contract(L, lens, point, *filters)
        weights = lens - leak / direct_sums.contract(L, point, point, *filters) * point
        expected = direct_sums.contract(L, weights, lens, *filters) / 2
        power = direct_sums.contract(L, weights, weights, filtered(a, a), filtered(b, b))
        power += direct_sums.contract(L, weights, weights, filtered(a, b), filtered(b, a))
        assert response(plain, 120, to=source)[L] == pytest.approx(leak / 2, rel=1e-8)
        assert abs(response(hardened, 120, to=source)[L]) < 1e-8 * abs(leak)
        assert response(hardened, 120)[L] == pytest.approx(expected, rel=1e-7)
        assert n0_bias(hardened, 120)[L] == pytest.approx(power / 4 / expected**2, rel=1e-7, abs=0)


@pytest.mark.parametrize("source", [LENSING, MODULATION], ids=lambda source: source.name)
@pytest.mark.parametrize("fields", FIELDS)
def test_n0_matches_plancklens(real_data, source, fields):
    table = np.loadtxt(real_data / "ffp10" / "FFP10_wdipole_lensedCls.dat")
    lensed = {
        name: np.r_[0, column] * raw_per_scaled(name, len(table))
        for name, column in zip(("tt", "ee", "bb", "te"), table.T[1:], strict=True)
    }
    planck = white_noise(temperature=35, polarization=55, fwhm_arcmin=5, lmax=2048)
    estimator = QuadraticEstimator.from_spectra(
        source, lensed, planck, ell_range=(100, 2048), fields=fields
    )
    reference = np.loadtxt(real_data.parent / "reference" / "noise_planck_like.txt")
    expected = reference[:, 1 + 3 * (source is MODULATION) + FIELDS.index(fields)]
    ours = n0_bias(estimator, 2000)[reference[:, 0].astype(int)]
    np.testing.assert_allclose(ours, expected, rtol=1e-4)


def test_curl_noise_matches_tempura(fiducial):
    pytempura = pytest.importorskip("pytempura")
    estimator = small(fiducial, lmax=300, fields="temperature")
    signal, observed = estimator.signal[:, 0, 0], estimator.observed(0, 0)[:, 0, 0]
    gradient, curl = pytempura.norm_lens.qtt(200, 4, 300, signal, signal, observed)
    np.testing.assert_allclose(n0_bias(estimator, 200)[2:], gradient[2:], rtol=1e-6)
    np.testing.assert_allclose(n0_bias(estimator, 200, curl=True)[2:], curl[2:], rtol=1e-6)


def test_rotation_noise_matches_tempura(fiducial):
    pytempura = pytest.importorskip("pytempura")
    estimator = small(fiducial, ROTATION, lmax=300, fields="polarization")
    ee, total = estimator.signal[:, 1, 1], estimator.observed(0, 0)
    # tempura has EB alone, with no B modes in its weights. Two E modes add the rest.
    signal = to_matrices({"ee": ee}, 300)
    estimator = replace(estimator, weights=signal, response=signal)
    only_e = [matrices * np.diag([0, 1, 0]) for matrices in estimator.filters]
    of_eb = response(estimator, 200) - response(replace(estimator, filters=only_e), 200)
    expected, _ = pytempura.norm_general.qeb("rot", 200, 4, 300, ee, ee, *total.T[[1, 2], [1, 2]])
    np.testing.assert_allclose(1 / of_eb[2:], expected[2:], rtol=1e-6)


def test_rotation_and_lensing_do_not_respond_to_each_other(fiducial):
    assert not response(small(fiducial), 50, to=ROTATION).any()
    with pytest.raises(ValueError, match="imaginary and odd in s"):
        replace(ROTATION, leg_weight=lambda spin, ell: ell + 1j * spin)


def test_hardening_against_a_profile_matches_tempura(fiducial):
    """Its hardened normalization is A / (1 - A A_s R^2), for the cross response R."""
    pytempura = pytest.importorskip("pytempura")
    estimator = small(fiducial, lmax=300, fields="temperature", hardened_against=CLUSTERS)
    signal, total = {"TT": estimator.signal[:, 0, 0]}, {"TT": estimator.observed(0, 0)[:, 0, 0]}
    profile = CLUSTERS.profile_to(300)
    norms = pytempura.get_norms(["TT", "SRC"], signal, signal, total, 4, 300, profile=profile)
    cross = pytempura.get_cross("SRC", "TT", signal, total, 4, 300, profile=profile)
    plain = norms["TT"][0]
    expected = plain / (1 - plain * norms["SRC"] * cross**2)
    assert (expected[2:] / plain[2:]).max() > 1.2
    # The two differ only at the last L that tempura is asked for.
    np.testing.assert_allclose(normalization(estimator, 299)[2:], expected[2:-1], rtol=1e-6)


@pytest.mark.parametrize("blind_to", [None, POINT_SOURCES])
@pytest.mark.parametrize("splits", [False, True])
@pytest.mark.parametrize("name", CMB_SPECTRA)
def test_derivatives_match_finite_differences(fiducial, name, splits, blind_to):
    estimator = small(fiducial, splits=splits, joint=False, hardened_against=blind_to)
    rng = np.random.default_rng(2)
    windows = rng.uniform(size=(3, 81)) * np.arange(81) ** 4
    change = fiducial.lensed[name][:61] * rng.uniform(size=61)
    step = to_matrices({name: change}, 60)

    up, down = (
        windows @ n0_bias(replace(estimator, signal=estimator.signal + s * step / 10), 80)
        for s in (1, -1)
    )
    slope = n0_derivatives(estimator, windows)[name] @ change
    np.testing.assert_allclose(slope, 5 * (up - down), rtol=1e-6)

    relative = response(replace(estimator, response=step), 80)[1:] / response(estimator, 80)[1:]
    slope = response_derivatives(estimator, windows)[name] @ change
    np.testing.assert_allclose(slope, windows[:, 1:] @ relative, rtol=1e-6)


def test_n0_derivative_obeys_the_sum_rule(fiducial):
    estimator = small(fiducial, lmax=400)
    ells = [2, 50, 399, 700]
    slopes = n0_derivatives(estimator, np.eye(701)[ells])
    observed = {n: fiducial.lensed[n][:401] + noise(900, 400).get(n, 0) for n in CMB_SPECTRA}
    total = sum(slopes[name] @ observed[name] for name in CMB_SPECTRA)
    np.testing.assert_allclose(total, 2 / response(estimator, 700)[ells], rtol=1e-7)
