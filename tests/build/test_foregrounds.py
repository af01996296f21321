"""Foregrounds in simulated skies, and what a build makes of them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from small_universe import small_universe

from cmblenslike import InputError, JointLikelihood
from cmblenslike.build.assemble import assemble
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.experiment.marginalize import with_lensing_alone
from cmblenslike.maps.foregrounds import Sources
from cmblenslike.maps.harmonics import (
    cmb_spectra,
    cross_spectrum,
    mix,
    multiply,
    poisson_sources,
    truncate,
)
from cmblenslike.maps.quadratic import QuadraticEngine
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.response import normalization
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import POINT_SOURCE_UNIT

LMAX = 64
ELL = np.arange(LMAX + 1.0)
PLAIN = {
    "nside": 32,
    "lmax": LMAX,
    "splits": [{"beam": 0, "noise": {"temperature": 0}}],
    "cmb": {"tt": {"range": [5, 64], "width": 15}},
    "simulations": {"count": 8, "input_lmax": 80},
    "covariance": "analytic",
}
CLUSTERS = {"kind": "clusters", "count": 40, "power": 900, "profile": 100, "pivot": 60}


def context(folder, **changes):
    settings = BuildSettings.from_dict(PLAIN | changes, folder=folder)
    return assemble(settings, fiducial=small_universe())


def gaussian(folder, name, options=None, **spectra):
    """Write a table of raw spectra, and return the settings of its component."""
    columns = np.transpose([ELL, *(ELL * 0 + spectrum for spectrum in spectra.values())])
    np.savetxt(folder / name, columns[2:], header=" ".join(["l", *spectra]))
    table = {"file": name, "convention": "C_l", "unit": "uK^2"}
    return {"Kind": "Gaussian", "spectra": table, **(options or {})}


def added(folder, foregrounds, count, **changes):
    """Yield the CMB, the foregrounds and the potential of each sky, from its pair without them."""
    clean, dirty = (context(folder, foregrounds=f, **changes).sims for f in (None, foregrounds))
    for index in range(count):
        without, sky = (skies.sim(index) for skies in (clean, dirty))
        cmb = without.observation.harmonics[0]
        yield cmb, sky.observation.harmonics[0] - cmb, truncate(sky.potential, LMAX)


def assert_mean(samples, expected, precision):
    assert stats.sem(samples) < precision * abs(expected)
    assert abs(np.mean(samples) - expected) < 4 * stats.sem(samples)


def test_gaussian_fields_follow_the_lenses_and_through_them_each_other_and_the_cmb(tmp_path):
    potential = small_universe().unlensed["pp"][: LMAX + 1]
    dust = {"tt": 4, "te": 1, "ee": 2, "bb": 1, "tp": potential**0.5, "ep": -(potential**0.5) / 2}
    both = {
        "cib": gaussian(tmp_path, "cib.txt", {"lens_correlation": 0.8, "amplitude": 9}, tt=1),
        "dust": gaussian(tmp_path, "dust.txt", **dust),
    }
    polarized = {"cmb": {"ee": PLAIN["cmb"]["tt"]}}
    skies = list(added(tmp_path, both, 8, **polarized))
    # The two follow phi with amplitudes of 2.4 and 1 in T, and of 0 and -0.5 in E.
    expected = {"tt": 9 + 4 + 2 * 2.4, "te": 1 - 2.4 / 2, "ee": 2, "bb": 1}
    for name, value in expected.items():
        assert_mean([cmb_spectra(f, f)[name][2:].mean() for _, f, _ in skies], value, 0.4)
    with_lenses = [cross_spectrum(f[0], p)[2:] / potential[2:] ** 0.5 for _, f, p in skies]
    assert_mean(np.mean(with_lenses, axis=1), 3.4, 0.02)
    stated = context(tmp_path, foregrounds=both).sims.model
    with_cmb = small_universe().unlensed["tp"][2 : LMAX + 1] / potential[2:] ** 0.5
    np.testing.assert_allclose(
        stated.foreground_spectra["tt"][2:], expected["tt"] + 2 * 3.4 * with_cmb
    )


def test_clusters_have_their_power_at_the_pivot_their_profile_and_a_poisson_number(tmp_path):
    spectra = [cross_spectrum(f, f) for _, f, _ in added(tmp_path, {"tsz": CLUSTERS}, 40)]
    shape = np.exp(-(ELL * (ELL + 1) - 60 * 61) * np.radians(100 / 60) ** 2 / (8 * np.log(2)))
    ratios = np.array(spectra) / (900 * 2 * np.pi / (60 * 61) * shape)
    assert_mean(ratios[:, 40:].mean(axis=1), 1, 0.04)
    assert_mean(ratios[:, 10:30].mean(axis=1) / ratios[:, 40:].mean(axis=1), 1, 0.02)
    assert ratios[:, 10:].mean(axis=1).std() == pytest.approx(40**-0.5, rel=0.35)


def test_the_released_point_sources_keep_their_numbers(tmp_path):
    clean, dirty = (
        context(tmp_path, simulated_data=truth).sims.data().observation.harmonics[0][0]
        for truth in (None, {"point_sources": {"count": 7, "power": 300}})
    )
    rng = np.random.default_rng([0, 0, 0, 100])
    expected = poisson_sources(7, 300 * POINT_SOURCE_UNIT, LMAX, rng, threads=1)
    assert np.array_equal(dirty, clean + expected)


def test_an_edited_table_makes_new_records(tmp_path):
    def names(power):
        cib = {"cib": gaussian(tmp_path, "cib.txt", tt=power)}
        (worker,), _ = context(tmp_path, held_out=[{"count": 2, "foregrounds": cib}]).workers(
            tmp_path
        )
        return worker.held_out[0][0].file_name, context(tmp_path, foregrounds=cib).sims.identity

    assert names(1) == names(1)
    assert all(before != after for before, after in zip(names(1), names(2), strict=True))


def test_the_bias_of_one_source_is_the_power_of_its_estimate():
    source = Sources(1, 3.0, np.exp(-ELL / 50), is_poisson=False)
    estimator = QuadraticEstimator.from_spectra(
        LENSING, small_universe().lensed, {"tt": ELL * 0}, ell_range=(4, LMAX), fields="temperature"
    )
    engine = QuadraticEngine({"a": estimator}, {"a": 40}, threads=1)
    legs = engine.legs(
        mix(estimator.filters[0], source.draw(np.random.default_rng(0), None, lmax=LMAX, threads=1))
    )
    estimate = multiply(engine.estimate(legs, legs)["a"][0], normalization(estimator, 40))
    power = cross_spectrum(estimate, estimate)
    np.testing.assert_allclose(source.bias_of(estimator, 40)[1:], power[1:], rtol=1e-3)


@pytest.fixture(scope="module")
def with_clusters(tmp_path_factory):
    """The held-out skies are the same but for their clusters: the second group has half more."""
    lensing = {"estimator": "temperature", "cmb_range": [4, LMAX], "bins": {"edges": [4, 20, 50]}}
    more = {"foregrounds": {"TSZ": CLUSTERS | {"count": 60, "power": 1350}}}
    values = {
        "foregrounds": {"tSZ": CLUSTERS},
        "lensing": lensing | {"n0": "analytic", "monte_carlo_normalization": False},
        "simulations": PLAIN["simulations"] | {"count": 120},
        "held_out": [{"count": 40, **more}],
    }
    settings, store = BuildSettings.from_dict(PLAIN | values), tmp_path_factory.mktemp("store")
    return build(settings, store, fiducial=small_universe(), progress=False)


def test_simulations_with_clusters_have_the_predicted_bandpowers_and_covariance(with_clusters):
    dataset, lensing = with_clusters.dataset, with_clusters.reduction.lensing
    residuals = np.hstack([with_clusters.simulations[name] for name in dataset.blocks])
    residuals -= dataset.predict(small_universe().lensed)
    errors = stats.sem(residuals)
    assert np.abs(residuals.mean(axis=0) / errors).max() < 3.5
    assert dataset.blocks["tt"].offset[-1] > 20 * errors[3]
    assert (lensing.model.windows @ lensing.source_bias / errors[-2:]).max() > 5
    ratios = residuals.std(axis=0) / np.sqrt(np.diag(dataset.covariance()))
    np.testing.assert_allclose(ratios, 1, atol=0.25)
    without = dataset.covariance(dataset.terms.keys() - {"source_noise"})
    assert (residuals.std(axis=0) / np.sqrt(np.diag(without))).max() > 1.5


def test_the_template_takes_up_more_clusters_in_every_block(with_clusters):
    dataset, (skies,) = with_clusters.dataset, with_clusters.held_out
    excess = np.array([sky.values for sky in skies]) - dataset.predict(small_universe().lensed)
    template = np.hstack([block.templates["delta_tsz"] for block in dataset.blocks.values()])
    assert np.abs((excess.mean(axis=0) - template / 2) / stats.sem(excess)).max() < 3.5
    mean = dataset.with_values(np.mean([sky.values for sky in skies], axis=0))
    fits = [
        JointLikelihood(mean).chi_squared(small_universe().lensed, delta_tsz=d) for d in (0, 0.5)
    ]
    assert fits[0] > 5 > 0.5 > fits[1]
    assert "delta_tsz = 0 +- 0.3" in map(str, dataset.priors)


def test_lensing_alone_does_not_take_a_foregrounds_excess_for_the_cmbs(with_clusters):
    dataset, spectra = with_clusters.dataset, small_universe().lensed
    template = np.hstack([block.templates["delta_tsz"] for block in dataset.blocks.values()])
    brighter = replace(dataset.with_values(dataset.values + template), lensing_alone=None)

    def residual(alone):
        return alone.values - alone.predict(spectra)

    blind = with_lensing_alone(brighter, spectra, foregrounds=["delta_tsz"]).lensing_alone
    np.testing.assert_allclose(residual(blind), residual(dataset.lensing_alone), rtol=1e-6)
    assert not blind.blocks["pp"].templates


@pytest.mark.parametrize(
    ("component", "message"),
    [
        ({"count": 3, "power": 1}, "foregrounds.x: give a `kind`"),
        (CLUSTERS | {"pivot": 3000}, "foregrounds.x: .* no power at l = 3000.* lower `pivot`"),
        (CLUSTERS | {"kind": "point_sources"}, "unknown key.*profile"),
        (
            {"table": {"tt": 1, "tp": 1}},
            "foregrounds.x: .*t.txt: its spectra describe no sky at l = 2",
        ),
        ({"table": {"tt": 1, "te": 0.1}}, "describe no sky"),
        ({"table": {"tt": 40 - ELL}}, "describe no sky at l = 41"),
        ({"table": {"pp": 1}}, "no column tt, ee or bb"),
        ({"table": {"tt": 1, "tp": 0}, "lens_correlation": 0.5}, "leave out lens_correlation"),
    ],
)
@pytest.mark.parametrize("held_out", [False, True])
def test_a_bad_component_is_refused_before_any_sky(tmp_path, component, message, held_out):
    if "table" in component:
        options = {key: value for key, value in component.items() if key != "table"}
        component = gaussian(tmp_path, "t.txt", options, **component["table"])
    stated = {"foregrounds": {"x": component}}
    with pytest.raises(InputError, match=message):
        context(tmp_path, **({"held_out": [{"count": 2, **stated}]} if held_out else stated))
