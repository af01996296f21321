"""Stripes that a build cuts, and filters that the user's simulations carry."""

import healpy
import numpy as np
import pytest
from pixell import enmap
from small_universe import small_universe

from cmblenslike import InputError
from cmblenslike.build.assemble import assemble
from cmblenslike.build.matching import Matched
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.maps.filtering import Filtering
from cmblenslike.maps.geometry.car import Car
from cmblenslike.maps.harmonics import cross_spectrum, draw, mix, multiply, unit_normal
from cmblenslike.maps.noise import Noise
from cmblenslike.maps.quadratic import QuadraticEngine
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.lensed import lensed_spectra
from cmblenslike.theory.response import n0_bias, normalization
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import gaussian_beam

CAR = Car.from_resolution(112.5, latitudes=(-70, 40))
LMAX, SKY_LMAX, COUNT, LEVEL = 64, 95, 16, 40
SPLIT = {"beam": 100, "noise": {"temperature": LEVEL}}
BINS = {"range": [20, 63], "width": 11}
BASE = {
    "car": {"resolution": 112.5, "declination": [-70, 40]},
    "lmax": LMAX,
    "pixel_window": False,
    "splits": [SPLIT] * 2,
    "mask": {"apodization": 900, "holes": {"count": 8, "radius": 200, "apodization": 400}},
    "cmb": {"tt": BINS},
    "simulations": {"count": COUNT},
}
ELL = np.arange(SKY_LMAX + 1)
AMPLITUDES = 1 - np.exp(-((ELL / np.array([[25], [18], [18]])) ** 2))


def built(folder, **changes):
    settings = BuildSettings.from_dict(BASE | changes, folder=folder)
    return build(settings, folder / "store", fiducial=small_universe(), progress=False)


def measured_filter(folder, **changes):
    settings = BuildSettings.from_dict(BASE | changes, folder=folder)
    context = assemble(settings, fiducial=small_universe())
    return context.sims.instrument.filtering.kept


def write(path, maps):
    enmap.write_map(str(path), CAR.to_enmap(maps), extra={"BUNIT": "uK", "POLCCONV": "COSMO"})


def observed(rng, amplitudes=1):
    """Return the maps of a Gaussian sky and of two noises, all through one filter."""
    sky = multiply(draw(small_universe().lensed, "teb", SKY_LMAX, rng), gaussian_beam(100, 95))
    noise = Noise(CAR, (LEVEL, LEVEL * 2**0.5))
    parts = sky, *(noise.draw_harmonics(rng, lmax=SKY_LMAX, threads=1) for _ in "ab")
    return [CAR.grid.synthesize_stokes(multiply(p, amplitudes + 0 * ELL), threads=1) for p in parts]


def test_a_cut_of_low_orders_leaves_the_share_of_the_others(tmp_path):
    whole = {"car": None, "nside": 32, "mask": {"apodization": 0}}
    kept = measured_filter(tmp_path, stripes={"lx": 8}, cmb={"ee": BINS}, **whole)
    ell = ELL[20:60]
    # 8 skies have 120 cut modes at each l, and a band has three or more l.
    np.testing.assert_allclose(1 - kept[:, ell], [15 / (2 * ell + 1)] * 3, rtol=0.25)
    assert np.mean((1 - kept[:, ell]) * (2 * ell + 1)) == pytest.approx(15, rel=0.05)


def test_pickup_in_the_data_changes_nothing_once_stripes_are_cut(tmp_path):
    rng = np.random.default_rng(0)
    sky, noise, _ = observed(rng)
    pickup = 1000 * rng.normal(size=(3, CAR.rows)).repeat(CAR.around, axis=1)
    write(tmp_path / "clean.fits", sky + noise)
    write(tmp_path / "striped.fits", sky + noise + pickup)
    clean, striped = (
        built(tmp_path, splits=[SPLIT | {"data": name}], stripes={"lx": 4}).dataset
        for name in ("clean.fits", "striped.fits")
    )
    errors = np.sqrt(np.diag(clean.covariance()))
    assert np.abs((striped.values - clean.values) / errors).max() < 0.05
    with pytest.raises(InputError, match=r"striped\.fits has .* times the TT power"):
        built(tmp_path, splits=[SPLIT | {"data": "striped.fits"}])


def test_bandpowers_follow_the_sky_and_errors_grow_through_a_cut(tmp_path):
    groups = [{"count": 4}, {"count": 4, "power": 1.5}]
    result = built(tmp_path, stripes={"lx": 8, "ly": 5}, held_out=groups)
    plain, louder = (np.mean([sky.values for sky in group], axis=0) for group in result.held_out)
    model = result.dataset.predict(small_universe().lensed)
    errors = np.sqrt(np.diag(result.dataset.covariance()))
    assert np.abs((plain - model) / errors).max() < 3.5 * np.sqrt(1 / 4 + 1 / COUNT)
    # Were the lost power only added back, this would be 0.73.
    assert np.mean((louder - plain) / plain) / 0.5 == pytest.approx(1, abs=0.05)
    uncut = built(tmp_path, simulations={"count": 8}, covariance="analytic").analytic
    kept = np.diag(uncut.covariance()) / np.diag(result.analytic.covariance())
    ell = result.dataset.blocks["tt"].bins.centres
    np.testing.assert_allclose(kept, 2 / np.pi * (np.arccos(7.5 / ell) - np.arcsin(5 / ell)), 0.12)


def test_the_b_modes_that_a_cut_makes_follow_ee(tmp_path):
    groups = [{"count": 3}, {"count": 3, "power": 2}]
    options = {"splits": [SPLIT | {"noise": {"temperature": 1}}] * 2, "cmb": {"bb": BINS}}
    options |= {"stripes": {"lx": 8, "ly": 5}, "simulations": {"count": 8, "input_lmax": 100}}
    result = built(tmp_path, held_out=groups, **options)
    plain, louder = (np.mean([sky.values for sky in group], axis=0) for group in result.held_out)
    lensed, block = small_universe().lensed, result.dataset.blocks["bb"]
    from_ee = block.predict("bb", lensed | {"bb": 0 * lensed["bb"]})
    assert (from_ee / block.predict("bb", lensed)).mean() > 0.2
    # The band limit's missing B modes are added to each sky, and do not rise with the power.
    cut = small_universe().up_to(100).unlensed
    expected = block.predict("bb", lensed_spectra(cut, SKY_LMAX))
    assert np.mean((louder - plain) / expected) == pytest.approx(1, abs=0.2)


def test_power_matching_makes_up_for_what_the_cut_takes_of_its_fields(tmp_path):
    changes = {"stripes": {"lx": 14, "ly": 10}, "splits": [SPLIT]}
    settings = BuildSettings.from_dict(BASE | changes)
    context = assemble(settings, fiducial=small_universe())
    matching, rng = Matched(context.sims, 1), np.random.default_rng(0)

    def power(spectra):
        return np.mean([matching.measure(matching.addition(spectra, rng)) for _ in range(20)], 0)

    sky = small_universe().lensed["tt"][None, None, : LMAX + 1]
    simulated = power(sky)
    added = power(matching.shortfall(2 * simulated, [simulated]))
    assert np.mean(added[..., 25:] / simulated[..., 25:]) == pytest.approx(1, abs=0.06)


def test_the_model_estimator_has_the_n0_of_maps_with_missing_modes():
    lensed, rng, kept = small_universe().lensed, np.random.default_rng(0), 1 - 0.5 * ELL / 95
    own = {"ell_range": (10, LMAX), "fields": "temperature"}
    estimator = QuadraticEstimator.from_spectra(LENSING, lensed, {"tt": 0 * ELL}, **own)
    engine, powers = QuadraticEngine({"pp": estimator}, {"pp": 40}, threads=1), []
    for _ in range(20):
        sky = multiply(unit_normal(1, LMAX, rng), np.sqrt(lensed["tt"]))
        sky *= rng.random(sky.shape) < kept[healpy.Alm.getlm(LMAX)[0]]
        legs = engine.legs(mix(engine.filters[0], sky))
        estimate = engine.mean_estimate([(legs, legs)])["pp"][0]
        powers.append(cross_spectrum(estimate, estimate))
    model = Filtering(kept[None]).estimator(estimator)
    ratio = (np.mean(powers, axis=0) * normalization(model, 40) ** 2)[10:] / n0_bias(model, 40)[10:]
    assert ratio.mean() == pytest.approx(1, abs=0.06)  # With no model it is 0.55.


@pytest.fixture(scope="module")
def filtered(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("filtered"), np.random.default_rng(1)
    for index in range(COUNT + 1):
        sky, first, second = observed(rng, AMPLITUDES)
        parts = {"sky": sky, "noise": first, "a": sky + first, "b": sky + second}
        for name, maps in parts.items():
            write(folder / f"{name}_{index}.fits", maps)
    return folder


def files(name, **simulations):
    simulations = simulations or {"files": f"{name}_%d.fits"}
    return SPLIT | {"data": f"{name}_{COUNT}.fits", "simulations": simulations}


USERS = {"cmb": dict.fromkeys(["tt", "ee", "bb"], BINS), "transfer_function": "Simulations"}


@pytest.mark.parametrize(
    "splits", [[files("a"), files("b")], [files("a", files="sky_%d.fits", noise="noise_%d.fits")]]
)
def test_the_users_filter_is_measured_and_undone(filtered, splits):
    result = built(filtered, splits=splits, **USERS)
    kept, dataset = result.reduction.main.instrument.filtering.kept, result.dataset
    np.testing.assert_allclose(kept[:, 28:60], AMPLITUDES[:, 28:60] ** 2, atol=0.07)
    residuals = dataset.values - dataset.predict(small_universe().lensed)
    assert residuals @ np.linalg.solve(dataset.covariance(), residuals) < 33  # 12 bins: p = 0.001.
    assert ("tt", "tt") in dataset.terms["monte_carlo"]


SOURCES = {"radio": {"kind": "point_sources", "count": 10**6, "power": 3e6}}
APART = {"splits": [files("a", files="sky_%d.fits", noise="noise_%d.fits")], "foregrounds": SOURCES}
MODULATION = {"cmb_range": [20, LMAX], "modulated": 2}


def test_the_filter_is_measured_on_the_cmb_alone_if_the_foregrounds_are_with_the_noise(filtered):
    def kept(place):
        simulations = {"count": COUNT, "foregrounds_in": place}
        return measured_filter(filtered, **USERS, **APART, simulations=simulations)[0, 28:60]

    np.testing.assert_allclose(kept("Noise"), AMPLITUDES[0, 28:60] ** 2, atol=0.07)
    assert np.mean(kept("signal") / kept("noise")) < 0.8


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {"stripes": {"lx": 5}, "simulations": {"count": COUNT, "power_matching": 4}},
            "what stripes alone remove",
        ),
        (APART, "set simulations.foregrounds_in to signal or to noise"),
        (APART | {"tau_nl": MODULATION}, "must hold the CMB alone"),
        (
            APART
            | {"reconstructions": {"f": MODULATION | {"source": "modulation"}}}
            | {"simulations": {"count": COUNT, "foregrounds_in": "signal"}},
            "must hold the CMB alone",
        ),
        ({"lensing": {"cmb_range": [20, LMAX], "bins": BINS, "n1_pairs": 4}}, "lack the filter"),
        ({"transfer_function": None}, "transfer_function: simulations"),
        ({"splits": [files(n) | {"beam": 160} for n in "ab"]}, "a filter cannot add any"),
        ({"cmb": {"tt": {"edges": [2, 14, 40]}}}, "the filter leaves .* from l = 2"),
        ({"splits": [files("a")]}, "cannot tell one map's signal from its noise"),
        ({"splits": [SPLIT]}, "measured on your files"),
        ({"stripes": {}}, "give lx, ly or both"),
        ({"car": None, "nside": 32, "stripes": {"ly": 5}}, "ly needs CAR"),
        ({"car": None, "nside": 32, "stripes": {"lx": 5}, "mask": None}, "stripes need a mask"),
    ],
)
def test_bad_filtering_is_refused(filtered, changes, cause):
    with pytest.raises(InputError, match=cause):
        built(filtered, **USERS | {"splits": [files("a"), files("b")]} | changes)


def test_data_that_are_filtered_otherwise_than_the_simulations_are_refused(filtered):
    sky, *noises = observed(np.random.default_rng(2), AMPLITUDES * np.exp(-((ELL / 110) ** 2)))
    for name, noise in zip("ab", noises, strict=True):
        write(filtered / f"other_{name}.fits", sky + noise)
    splits = [files(name) | {"data": f"other_{name}.fits"} for name in "ab"]
    with pytest.raises(InputError, match=r"the data .* do not fit the settings"):
        built(filtered, splits=splits, **USERS)


def test_noise_stops_rising_below_its_plateau():
    def noise_of(**plateau):
        noise = {"temperature": LEVEL, "knee": 40, "slope": 3} | plateau
        settings = BuildSettings.from_dict(BASE | {"splits": [SPLIT | {"noise": noise}]})
        return assemble(settings, fiducial=small_universe()).sims.instrument.noise_spectra[0]["tt"]

    white = np.radians(LEVEL / 60) ** 2
    np.testing.assert_allclose(noise_of()[[2, 10, 40]] / white, [8001, 65, 2])
    np.testing.assert_allclose(noise_of(plateau=10)[[2, 10, 40]] / white, [65, 65, 2])
