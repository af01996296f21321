from dataclasses import replace

import numpy as np
import pytest
from flat_sky import look_up, pair_response, source_response
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import maximum_filter1d
from scipy.special import sph_legendre_p_all
from scipy.stats import qmc

from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.n1 import n1_bias, n1_derivatives, n1_matrix
from cmblenslike.theory.n1 import plane as n1_plane
from cmblenslike.theory.sources import LENSING, MODULATION, POINT_SOURCES, extended_sources
from cmblenslike.theory.spectra import CMB_SPECTRA, raw_per_scaled, to_matrices, white_noise

FIELDS = ("temperature", "polarization", "minimum_variance")
CLUSTERS = extended_sources(np.exp(-((np.arange(401) / 250) ** 2)))


def experiment(lensed, ell_range, levels=(5.0,), *, source=LENSING, **options):
    noises = [
        white_noise(temperature=level, polarization=1.5 * level, fwhm_arcmin=2, lmax=ell_range[1])
        for level in levels
    ]
    return QuadraticEstimator.from_spectra(source, lensed, noises, ell_range=ell_range, **options)


def n1_at(estimator, clpp, ells, **options):
    return n1_matrix(estimator, ells, lmax_phi=len(clpp) - 1, **options) @ clpp


def flat_windows(edges):
    ell = np.arange(edges[-1], dtype=float)
    return (np.digitize(ell, edges) == np.arange(1, len(edges))[:, None]) * (ell * (ell + 1)) ** 2


@pytest.fixture(scope="module")
def clpp(fiducial):
    return fiducial.unlensed["pp"][:3001]


def direct_n1(estimator, clpp, ell, *, curl=False, sky=None, seed=0, points=2**17):
    """Both contractions of the four-dimensional integral, by quasi-random sampling.

    Between seeds it scatters by up to 1%.
    """
    sky = estimator.weights if sky is None else sky
    total, radius = np.sqrt(ell * (ell + 1.0)), estimator.lmax + 1
    width, height = radius - total / 2, np.sqrt(radius**2 - total**2 / 4)
    x, y, x_other, y_other = 2 * qmc.Sobol(4, seed=seed).random(points).T - 1
    l1, l3 = (total / 2 + width * u + 1j * height * v for u, v in ((x, y), (x_other, y_other)))
    l2, l4 = total - l1, total - l3

    def normalized_weight(first, second):
        def filtered(change):
            one, other = estimator.filters[0], estimator.filters[-1]
            weight = look_up(one, first) @ change @ look_up(other, second)
            return weight + look_up(other, first) @ change @ look_up(one, second)

        f = pair_response(estimator.weights, first, second, curl=curl)
        weight = filtered(f)
        if estimator.hardened_against:
            shape = source_response(estimator.hardened_against, estimator.lmax, first, second)
            weight -= filtered(shape) * np.vdot(weight, shape) / np.vdot(filtered(shape), shape)
        return weight / np.vdot(weight, f) * points

    def contraction(weight, third, fourth):
        lens = np.interp(np.abs(l1 - third) - 0.5, np.arange(len(clpp)), clpp, right=0)
        carried = pair_response(sky, l1, -third) @ weight @ pair_response(sky, l2, -fourth).mT
        return np.mean(lens * np.sum(mine * carried, axis=(1, 2)))

    mine, theirs = normalized_weight(l1, l2), normalized_weight(l3, l4)
    return contraction(theirs, l3, l4) + contraction(theirs.mT, l4, l3)


def curved_n1(estimator, clpp, ells):
    """Temperature's exact N1 on the sphere: a trace over every l and m, for each lens K and M."""
    lmax = estimator.lmax
    reach = max(lmax, len(clpp) - 1, *ells)
    nodes, areas = np.polynomial.legendre.leggauss(lmax + reach // 2 + 1)
    harmonics = sph_legendre_p_all(reach, reach, np.arccos(nodes))[0]
    orders = np.arange(-lmax, lmax + 1)
    legs = harmonics[: lmax + 1, orders].swapaxes(0, 1)
    cl, inverse = estimator.weights[:, 0, 0], estimator.filters[0][:, 0, 0]
    laplacian = np.arange(lmax + 1) * np.arange(1, lmax + 2)

    def covariance_change(k, m):
        gaunt = (legs[m:] * (2 * np.pi * areas * harmonics[k, m])) @ legs[: len(legs) - m].mT
        half = (k * (k + 1) + laplacian - laplacian[:, None]) * cl / 2
        return gaunt * (half + half.T)

    responses = np.array([covariance_change(ell, 0) for ell in ells])
    weights = inverse[:, None] * responses * inverse
    weights /= np.sum(weights * responses, axis=(1, 2, 3), keepdims=True)
    n1 = 0
    for k, m in zip(*np.tril_indices(len(clpp)), strict=True):
        change = covariance_change(k, m)
        traces = (weights[:, m:] @ change) * (change @ weights[:, : len(legs) - m])
        n1 += 2 * (2 if m else 1) * clpp[k] * traces.sum(axis=(1, 2, 3))
    return n1


def test_agrees_with_the_exact_sum_on_the_sphere():
    """On so small a sky, taking L for sqrt(L(L+1)) would be wrong by tens of per cent."""
    ell = np.arange(37.0)
    sky = {"tt": np.exp(-((ell / 22) ** 2)) / (ell + 3) ** 2}
    noise = {"tt": np.full(37, 1e-4)}
    estimator = QuadraticEstimator.from_spectra(
        LENSING, sky, noise, ell_range=(5, 36), fields="temperature"
    )
    clpp, ells = ((ell >= 2) * np.exp(-ell / 8) / (ell + 1) ** 3)[:25], [1, 2, 5, 10, 20, 30]
    ours, exact = n1_at(estimator, clpp, ells), curved_n1(estimator, clpp, ells)
    np.testing.assert_allclose(ours[:-1], exact[:-1], rtol=0.01)
    # N1 has just changed sign at the last L, so the scale there is that of the L before.
    assert abs(ours[-1] - exact[-1]) < 0.03 * exact[-2] * (20 / 30) ** 4


@pytest.mark.parametrize(
    ("ell", "curl", "options"),
    [
        (150, False, {"fields": "temperature"}),
        (700, False, {"fields": "temperature"}),
        (150, False, {"fields": "temperature", "hardened_against": POINT_SOURCES}),
        (300, False, {"levels": (30.0,), "hardened_against": POINT_SOURCES}),
        (100, False, {"fields": "temperature", "hardened_against": CLUSTERS}),
        (120, False, {"fields": "polarization"}),
        (150, False, {"levels": (30.0,)}),
        (150, True, {"levels": (30.0,)}),
        (100, False, {"levels": (10.0, 60.0), "joint": False}),
        (150, False, {"levels": (20.0,), "polarization_ell_range": (90, 300)}),
    ],
)
def test_agrees_with_direct_integration(fiducial, clpp, ell, curl, options):
    estimator = experiment(fiducial.lensed, (40, 400), **options)
    direct = direct_n1(estimator, clpp, ell, curl=curl)
    assert n1_at(estimator, clpp, [ell], curl=curl)[0] / direct == pytest.approx(1, abs=0.025)


@pytest.mark.parametrize("fields", FIELDS)
def test_agrees_with_lensitbiases(real_data, fields):
    def read(name, **columns):
        table = np.loadtxt(real_data / "ffp10" / f"FFP10_wdipole_{name}.dat")
        assert table[0, 0] == 1
        return {
            n: np.r_[0, table[:, i]] * raw_per_scaled(n, len(table)) for n, i in columns.items()
        }

    reference = np.loadtxt(real_data.parent / "reference" / "noise_planck_like.txt")
    reference = reference[reference[:, 0] >= 100]
    estimator = QuadraticEstimator.from_spectra(
        LENSING,
        read("lensedCls", tt=1, ee=2, bb=3, te=4),
        white_noise(temperature=35, polarization=55, fwhm_arcmin=5, lmax=2048),
        ell_range=(100, 2048),
        fields=fields,
    )
    ells, expected = reference[:, 0].astype(int), reference[:, 7 + FIELDS.index(fields)]
    clpp = read("lenspotentialCls", pp=5)["pp"]
    np.testing.assert_allclose(n1_bias(estimator, clpp, 2000)[ells], expected, rtol=0.05)
    # The reference puts multipole L at the length L, under a curved-sky normalization. That makes
    # it a few per cent low; the test on the sphere shows which is right.
    lens = np.arange(len(clpp))
    alike = n1_bias(estimator, clpp * (lens / (lens + 0.5)) ** 5, 2000)[ells]
    alike *= (ells / (ells + 1)) ** 2
    # Polarization crosses zero near L = 1600, so the scale there is that of the L before.
    scale = np.abs(expected)
    if fields == "polarization":
        scale[ells == 1600] = scale[ells == 1200] * (1200 / 1600) ** 4
    assert np.all(np.abs(alike - expected) < 0.03 * scale)


@pytest.mark.parametrize(
    ("ell_range", "ells"), [((30, 3000), [2, 300, 2800, 5500]), ((2, 200), [2, 10, 100, 300])]
)
def test_a_finer_lattice_changes_little(fiducial, clpp, monkeypatch, ell_range, ells):
    estimator = experiment(fiducial.lensed, ell_range, (1.0,), fields="polarization")
    usual = n1_at(estimator, clpp, ells)
    monkeypatch.setattr(n1_plane, "MAX_STEP", 22.0)
    monkeypatch.setattr(n1_plane, "MIN_POINTS", 150 if ell_range[1] < 500 else 50)
    np.testing.assert_allclose(usual, n1_at(estimator, clpp, ells), rtol=0.015)


def test_the_bias_is_precise_where_it_exceeds_the_signal_of_deep_maps(fiducial, clpp):
    estimator = experiment(fiducial.lensed, (30, 2000), (1.0,), fields="polarization")
    ells = [1200, 1500, 1800]
    converged = n1_at(estimator, clpp, ells, max_step=10)
    assert converged[-1] > clpp[ells[-1]]
    assert n1_at(estimator, clpp, ells)[-1] > 1.01 * converged[-1]
    np.testing.assert_allclose(n1_bias(estimator, clpp, 1800)[ells], converged, rtol=0.003)


def test_the_spline_follows_the_oscillations_of_polarization(fiducial, clpp):
    estimator = experiment(fiducial.lensed, (100, 1400), (35.0,), fields="polarization")
    ells = np.r_[2, 5, 14, np.arange(37, 2700, 71)]
    scale = (ells * (ells + 1.0)) ** 2
    exact = n1_at(estimator, clpp, ells, max_step=20) * scale
    splined = n1_bias(estimator, clpp, 2900)
    assert exact.min() < 0 < exact.max()
    assert np.all(np.abs(splined[ells] * scale - exact) < 0.02 * maximum_filter1d(abs(exact), 5))
    assert splined[0] == 0
    assert not splined[2801:].any()


WINDOWS = flat_windows([8, 60, 200, 500])


@pytest.fixture(scope="module")
def splits(fiducial):
    return experiment(fiducial.lensed, (100, 1400), (10.0, 20.0))


@pytest.fixture(scope="module")
def derivatives(splits, clpp):
    return n1_derivatives(splits, clpp, WINDOWS)


def test_sum_rules(fiducial, splits, clpp, derivatives):
    binned = WINDOWS @ n1_bias(splits, clpp, 499, max_step=40)
    np.testing.assert_allclose(derivatives["pp"] @ clpp, binned, rtol=1e-10)
    total = sum(derivatives[name] @ fiducial.lensed[name][:1401] for name in CMB_SPECTRA)
    np.testing.assert_allclose(total, 2 * binned, rtol=5e-4)


@pytest.mark.parametrize("name", CMB_SPECTRA)
def test_derivatives_agree_with_finite_differences(
    fiducial, splits, clpp, derivatives, monkeypatch, name
):
    """Change the sky under fixed weights, by a tilt and a shift of the acoustic peaks."""
    cl, ell = fiducial.lensed[name][:1402], np.arange(1402)
    change = (cl * ell / 1400 + 0.05 * ell * np.gradient(cl))[:1401]
    sky = replace(splits, weights=to_matrices({name: change}, 1400))
    table, plane_at = n1_plane.Tables.from_estimator(sky).spectra, n1_plane.Plane.at

    def binned(amount):
        def changed(*args, **options):
            plane = plane_at(*args, **options)
            pairs = zip(plane.spectra, plane.legs, strict=True)
            return replace(plane, spectra=[c + amount * leg.matrix(table) for c, leg in pairs])

        monkeypatch.setattr(n1_plane.Plane, "at", changed)
        return WINDOWS @ n1_bias(splits, clpp, 499, max_step=40)

    expected = (binned(1) - binned(-1)) / 2  # Exact, since N1 is quadratic in the spectra.
    size = np.abs(derivatives[name] * change).sum(axis=1)
    assert np.all(np.abs(derivatives[name] @ change - expected) < 0.01 * size)


@pytest.mark.parametrize("name", ["pp", *CMB_SPECTRA])
def test_derivatives_are_smooth_and_end_with_the_filters(fiducial, clpp, derivatives, name):
    rows = derivatives[name][:, 100:1401]
    scale = clpp if name == "pp" else fiducial.lensed[name.replace("te", "ee")]
    relative = rows * scale[100:1401]
    assert rows.all()
    assert np.all(abs(np.diff(relative, 2)).max(axis=1) < 0.03 * abs(relative).max(axis=1))
    assert derivatives[name][:, :100].any() == (name == "pp")


def test_derivatives_agree_with_direct_integration(fiducial, clpp):
    estimator = experiment(fiducial.lensed, (40, 400), (30.0,))
    change = {name: fiducial.lensed[name][:401] * np.arange(401) / 400 for name in ("te", "ee")}
    step = to_matrices(change, 400)
    up, down = (direct_n1(estimator, clpp, 150, sky=estimator.weights + s) for s in (step, -step))
    derivatives = n1_derivatives(estimator, clpp, np.eye(151)[150:])
    ours = sum(derivatives[name][0] @ change[name] for name in change)
    assert ours / ((up - down) / 2) == pytest.approx(1, abs=0.025)


@settings(max_examples=10)
@given(
    low=st.integers(2, 60),
    span=st.integers(0, 90),
    lmax=st.integers(0, 12),
    fields=st.sampled_from(FIELDS),
)
def test_sum_rules_hold_for_any_small_experiment(fiducial, clpp, low, span, lmax, fields):
    estimator = experiment(fiducial.lensed, (low, low + span), fields=fields)
    bias = n1_bias(estimator, clpp, lmax)
    derivatives = n1_derivatives(estimator, clpp, np.eye(lmax + 1), threads=2)
    assert np.isfinite(bias).all()
    np.testing.assert_allclose(derivatives["pp"] @ clpp, bias, rtol=1e-8)
    parts = [derivatives[n] * fiducial.lensed[n][: low + span + 1] for n in CMB_SPECTRA]
    assert np.all(abs(np.sum(parts, axis=(0, 2)) - 2 * bias) <= 0.01 * np.abs(parts).sum((0, 2)))


def test_unused_fields_have_no_derivative(fiducial, clpp):
    estimator = experiment(fiducial.lensed, (40, 300), fields="temperature")
    derivatives = n1_derivatives(estimator, clpp, flat_windows([8, 30]))
    assert [name for name, rows in derivatives.items() if rows.any()] == ["pp", "tt"]


def test_refuses_other_sources(fiducial, clpp):
    with pytest.raises(ValueError, match="estimator of lensing"):
        n1_bias(experiment(fiducial.lensed, (40, 300), source=MODULATION), clpp, 100)
