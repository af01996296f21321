"""The terms between experiments. tests/test_validation.py holds them to simulated skies."""

from dataclasses import replace
from itertools import product

import direct_sums
import numpy as np
import pytest

from cmblenslike.experiment.analytic import LensingModel
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.cmb_covariance import gaussian_covariance
from cmblenslike.theory.covariance import SkyCoverage, cross_terms, lensing_induced_terms
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.lensed import lensed_spectra_derivative
from cmblenslike.theory.lensing_block import LensingMeasurement
from cmblenslike.theory.pairs import Measurements, terms_between
from cmblenslike.theory.response import n0_derivatives, shared_n0
from cmblenslike.theory.sources import LENSING, POINT_SOURCES
from cmblenslike.theory.spectra import CMB_SPECTRA, field_indices, padded, to_matrices, white_noise

LMAX = 40
UNBINNED = dict.fromkeys(CMB_SPECTRA, np.eye(LMAX + 1)[2:])
LENS_ELLS = [3, 20]
LENS_WINDOWS = np.eye(21)[LENS_ELLS]


def noise(level):
    return white_noise(temperature=900 * level, polarization=20 * level, fwhm_arcmin=30, lmax=LMAX)


def estimator_of(sky, noises, ell_range=(2, LMAX), **options):
    return QuadraticEstimator.from_spectra(
        LENSING, sky.lensed, noises, ell_range=ell_range, **options
    )


def full_sky(*_):
    return 1.0


def assert_close(actual, expected, tolerance=1e-7):
    assert np.abs(expected).max() > 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.fixture(scope="module")
def sky(fiducial):
    """The fiducial sky with only its large lenses, which keeps every sum short."""
    short = fiducial.up_to(1100)
    potential = {"pp": short.unlensed["pp"][:101]}
    # Power that ends abruptly would alias into the tiny lensed EE of the lowest multipoles.
    damping = np.exp(-((np.arange(1101) / 250) ** 2))
    unlensed = {name: spectrum * damping for name, spectrum in short.unlensed.items()}
    return replace(short, unlensed=unlensed | potential, lensed=short.lensed | potential)


@pytest.mark.parametrize("splits", [1, 2])
def test_the_shared_n0_matches_direct_sums(sky, splits):
    first = estimator_of(sky, [noise(1), noise(3)][:splits], joint=False)
    second = estimator_of(sky, [noise(2), noise(0.5)], ell_range=(10, 30))
    ours, theirs = (
        [np.pad(f, [(0, LMAX + 1 - len(f)), (0, 0), (0, 0)]) for f in each.filters]
        for each in (first, second)
    )
    signal = to_matrices(sky.lensed, LMAX)
    for L in LENS_ELLS:

        def kernel(left, right, L=L):
            return direct_sums.kernel(L, signal, signal, left, right)

        pairings = sum(
            kernel(ours[0] @ signal @ one, ours[-1] @ signal @ other)
            for one, other in (theirs, theirs[::-1])
        )
        expected = pairings / (kernel(ours[0], ours[-1]) * kernel(*theirs))
        assert shared_n0(first, second, 20)[L] == pytest.approx(expected, rel=1e-7, abs=0)


def test_d4_with_another_experiment_matches_direct_sums(sky):
    estimator = estimator_of(sky, noise(1))
    experiments = {
        "a": Measurements(UNBINNED),
        "b": Measurements(UNBINNED, LensingMeasurement(LENS_WINDOWS, estimator)),
    }
    d4 = terms_between(sky, experiments, full_sky, quick=True)["D4"]
    L, ell, signal, (weight,) = LENS_ELLS[1], 25, estimator.signal, estimator.filters
    amplitude = 2 / direct_sums.kernel(L, signal, signal, weight, weight)
    for name in CMB_SPECTRA:
        pick = to_matrices({name: np.eye(LMAX + 1)[ell] / len(set(name))}, LMAX) / (2 * ell + 1)
        for experiment, spectra in {"a": signal, "b": estimator.observed(0, 0)}.items():
            summed = direct_sums.kernel(L, signal, signal, weight, weight @ spectra @ pick)
            expected = 4 * sky.lensed["pp"][L] * amplitude * summed
            found = d4[f"{experiment}.{name}", "b.pp"][ell - 2, 1]
            assert found == pytest.approx(expected, rel=1e-7, abs=0)


def test_fixed_n0s_follow_the_cosmic_variance_that_the_experiments_share(sky):
    estimators = {"a": estimator_of(sky, noise(1)), "b": estimator_of(sky, noise(2), joint=False)}
    experiments = {
        name: Measurements(UNBINNED, LensingMeasurement(LENS_WINDOWS, each, None, False))
        for name, each in estimators.items()
    }
    terms = terms_between(sky, experiments, full_sky, quick=True)
    a, b = (n0_derivatives(each, LENS_WINDOWS) for each in estimators.values())
    shared = {(x, y): terms["shared_sky"].get((f"a.{x}", f"b.{y}")) for x, y in product(a, b)}
    through = {
        x: sum(shared[x, y] @ b[y][:, 2:].T for y in b if shared[x, y] is not None) for x in a
    }
    for name, expected in through.items():
        assert_close(terms["noise_cross"][f"a.{name}", "b.pp"], expected)
    expected = sum(a[name][:, 2:] @ matrix for name, matrix in through.items())
    np.testing.assert_allclose(terms["n0_variance"]["a.pp", "b.pp"], expected, rtol=1e-7)


def test_shared_cosmic_variance_matches_simulated_spectra(sky):
    ell, count, rng = 30, 20_000, np.random.default_rng(4)

    def modes(spectra):
        matrix = to_matrices(spectra, LMAX)[ell]
        return rng.multivariate_normal(np.zeros(3), matrix, (count, 2 * ell + 1))

    signal = modes(sky.lensed)
    a, b = (
        {n: np.mean(np.prod(seen[..., field_indices(n)], -1), 1) for n in CMB_SPECTRA}
        for seen in (signal + modes(noise(level)) for level in (3, 1))
    )
    one_multipole = Measurements(dict.fromkeys(CMB_SPECTRA, np.eye(ell + 1)[[ell]]))
    terms = terms_between(sky, dict.fromkeys("ab", one_multipole), full_sky, quick=True)
    for x, y in product(CMB_SPECTRA, repeat=2):
        expected = terms["shared_sky"].get((f"a.{x}", f"b.{y}"), 0)
        assert abs(np.cov(a[x], b[y])[0, 1] - expected) < 5 * a[x].std() * b[y].std() / count**0.5


@pytest.mark.parametrize(
    "options", [{}, {"fields": "temperature", "hardened_against": POINT_SOURCES}]
)
def test_twins_without_noise_share_the_whole_of_their_covariance(sky, options):
    estimator, bins = estimator_of(sky, noise(0), **options), Bins.from_edges([2, 10, 30])
    model = LensingModel.from_estimator(estimator, sky, bins, realization_dependent=False)
    windows = {name: Bins.from_edges([2, 20, 41]).windows(name) for name in CMB_SPECTRA}
    groups = (
        {"gaussian": gaussian_covariance(sky.lensed, windows)},
        lensing_induced_terms(sky, windows),
        model.own_terms(1.0, order="all"),
        model.cross_terms(windows, SkyCoverage()),
    )
    twin = Measurements(windows, model.reconstruction("all"))
    terms = terms_between(sky, {"a": twin, "b": twin}, full_sky)
    for label, term in (item for group in groups for item in group.items()):
        shared = terms["shared_sky" if label == "gaussian" else label]
        for (x, y), matrix in term.items():
            size = np.abs(matrix).max()
            np.testing.assert_allclose(shared[f"a.{x}", f"b.{y}"], matrix, atol=1e-6 * size)


def test_each_pair_keeps_its_own_windows_corrections_and_overlap(sky):
    cmb = {
        "a": {"ee": Bins.from_edges([5, 20, 30]).windows("ee")},
        "b": {name: Bins.from_edges([2, 9, 25, 41]).windows(name) for name in ("tt", "ee")},
    }
    windows = {"a": LENS_WINDOWS, "b": Bins.from_edges([2, 5, 9, 15]).windows("pp")}
    corrections = {
        "a": {"tt": 1e-14 * UNBINNED["tt"][[20, 30]], "pp": 0.1 * LENS_WINDOWS},
        "b": {"ee": 1e-5 * UNBINNED["ee"][[5, 20, 30]]},
    }
    estimator = estimator_of(sky, noise(0))  # With no noise, its own CMB blocks are no different.
    experiments = {
        name: Measurements(
            cmb[name], LensingMeasurement(windows[name], estimator, corrections[name])
        )
        for name in "ab"
    }
    scales = {("a.cmb", "a.lensing"): 2, ("a.cmb", "b.lensing"): 3, ("b.cmb", "a.lensing"): 5}
    terms = terms_between(sky, experiments, lambda *pair: scales.get(pair, 0))
    checked = set()
    for (first, second), factor in scales.items():
        x, y = first[0], second[0]
        alone = cross_terms(sky, estimator, cmb[x], windows[y], corrections=corrections[y])
        for label in alone.keys() - {"lens_variance"}:
            for (name, _), matrix in alone[label].items():
                checked.add(pair := (f"{x}.{name}", f"{y}.pp"))
                assert_close(terms[label][pair], factor * matrix, 1e-4)
    assert {pair for term in terms.values() for pair in term} == checked


def test_without_an_estimator_only_the_lenses_are_shared_and_known_pairs_are_not_asked_for(sky):
    quadratic = LensingMeasurement(LENS_WINDOWS, estimator_of(sky, noise(1)))
    experiments = {
        "a": Measurements({"tt": UNBINNED["tt"]}, quadratic),
        "muse": Measurements(lensing=LensingMeasurement(padded(LENS_WINDOWS, 50))),
    }
    scales = {("a.cmb", "muse.lensing"): 1, ("a.lensing", "muse.lensing"): 2}
    known = [("a.pp", "a.tt"), ("a.pp", "a.pp"), ("muse.pp", "muse.pp")]
    terms = terms_between(sky, experiments, lambda *pair: scales[pair], known=known)
    assert {label: list(term) for label, term in terms.items()} == {
        "E8": [("a.tt", "muse.pp")],
        "shared_sky": [("a.pp", "muse.pp")],
    }
    variance = [2 * sky.lensed["pp"][L] ** 2 / (2 * L + 1) for L in LENS_ELLS]
    np.testing.assert_allclose(terms["shared_sky"]["a.pp", "muse.pp"], 2 * np.diag(variance))


def test_small_angles_give_the_derivative_of_every_spectrum_to_a_percent(fiducial):
    unlensed = fiducial.up_to(2000).unlensed
    changes = Bins.from_edges([8, 40, 200, 400]).members * unlensed["pp"][:400]
    exact, quick = (
        lensed_spectra_derivative(unlensed, changes, 1000, quick=q) for q in (False, True)
    )
    for name in CMB_SPECTRA:
        windows = Bins.from_edges(range(31, 1002, 10)).windows(name)
        for found, expected in zip(quick[name], exact[name], strict=True):
            assert_close(windows @ found, windows @ expected, 0.01)
