"""A named reconstruction is what a build of its own would give, at no cost to the others."""

from collections import Counter
from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from small_universe import small_universe

from cmblenslike.base.errors import InputError
from cmblenslike.build.assemble import assemble
from cmblenslike.build.reduce.field import reconstructed_fields
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.sims.simulated import SimulatedSims
from cmblenslike.maps.harmonics import cross_spectrum, draw

HALF = {"beam": 120, "noise": {"temperature": 300}}
LENSING = {
    "estimator": "temperature",
    "cmb_range": [2, 32],
    "bins": {"edges": [4, 12, 24]},
    "monte_carlo_normalization": False,
}
TAU_NL = {"estimator": "temperature", "cmb_range": [2, 32], "range": [1, 6], "modulated": 2}
SMALLER = {"sky_fraction": 0.6, "apodization": 600}
PLAIN = {
    "nside": 16,
    "lmax": 32,
    "splits": [HALF, HALF],
    "mask": {"sky_fraction": 0.9, "apodization": 600},
    "cmb": {"tt": {"range": [4, 27], "width": 12}},
    "lensing": LENSING,
    "simulations": {"count": 8, "input_lmax": 64},
    "covariance": "analytic",
}


def settings(**changes):
    return BuildSettings.from_dict(PLAIN | changes)


def run(store, **changes):
    return build(settings(**changes), store, fiducial=small_universe(), progress=False)


def records(store):
    return {path: path.stat().st_mtime_ns for path in store.rglob("*.npz")}


def test_all_maps_and_reconstructions_share_each_lensed_sky(tmp_path):
    lensed = Counter()

    class Counted(SimulatedSims):
        def unit_fields(self, which, draw, rows):
            lensed.update([(which, draw)])
            return super().unit_fields(which, draw, rows)

    maps = {"small": {"mask": SMALLER}}
    pipeline = assemble(settings(**like(maps="small"), maps=maps), fiducial=small_universe())
    named = {
        name: replace(own, sims=Counted(own.sims.instrument, own.sims.model, input_lmax=64))
        for name, own in pipeline.reconstructions.items()
    }
    replace(pipeline, sims=named["lensing"].sims, reconstructions=named).run(
        tmp_path, progress=False
    )
    assert set(lensed.values()) == {1} and len(lensed) == 2 * 9


def test_each_gives_the_numbers_of_its_own_build(tmp_path):
    named = {
        "maps": {"Small": {"mask": SMALLER}},
        "reconstructions": {
            "Low": {"like": "lensing", "cmb_range": [2, 24]},
            "cut": {"like": "low", "maps": "small"},
        },
    }
    first = run(tmp_path / "all", **named)
    stored = records(tmp_path)
    blocks = {"lensing": "CUT", "reconstructions": named["reconstructions"] | {"lensing": LENSING}}
    chosen = run(tmp_path / "all", **named | blocks).dataset
    assert records(tmp_path) == stored
    alone = run(tmp_path / "alone", mask=SMALLER, lensing=LENSING | {"cmb_range": [2, 24]}).dataset
    np.testing.assert_allclose(chosen.blocks["pp"].values, alone.blocks["pp"].values, rtol=1e-6)
    np.testing.assert_array_equal(chosen.blocks["tt"].values, first.dataset.blocks["tt"].values)
    assert not np.allclose(chosen.blocks["pp"].values / first.dataset.blocks["pp"].values, 1)
    recorded = BuildSettings.from_dict(chosen.provenance["settings"])
    assert list(recorded.named) == ["cut", "low", "lensing"]


def test_adding_one_computes_only_that_one(tmp_path):
    before, first = run(tmp_path).dataset, records(tmp_path)
    after, second = run(tmp_path, tau_nl=TAU_NL).dataset, records(tmp_path)
    assert first.items() <= second.items() and len(second) - len(first) == 1 + 8 + 2
    np.testing.assert_array_equal(after.values, before.values)
    renamed = {"a": LENSING | {"source": "lensing"}, "f": TAU_NL | {"source": "Modulation"}}
    again = run(tmp_path, lensing="a", tau_nl="f", reconstructions=renamed).dataset
    assert records(tmp_path) == second
    np.testing.assert_array_equal(again.tau_nl.estimates, after.tau_nl.estimates)


def test_a_difference_holds_the_noise_of_its_two_maps_and_no_sky(tmp_path):
    sharper = HALF | {"beam": 60}
    maps = {
        "halves": {"difference": "splits"},
        "second": {"use_splits": [2]},
        "twin": {"splits": [HALF, HALF]},
        "sharp": {"splits": [sharper, sharper]},
        "twins": {"difference": ["main", "twin"]},
        "beams": {"difference": ["main", "sharp"]},
    }
    named = {name: {"like": "lensing", "maps": name} for name in maps}
    wanted = settings(maps=maps, reconstructions=named, mask=None)
    made = assemble(wanted, fiducial=small_universe()).reconstructions
    seen = {name: own.sims.data().observation for name, own in made.items()}
    first, second = seen["lensing"].harmonics
    np.testing.assert_array_equal(seen["second"].harmonics, [second])
    np.testing.assert_array_equal(seen["halves"].harmonics, [(first - second) / 2])
    noise = (300 * np.pi / 10800) ** 2
    assert seen["lensing"].spectra["tt"][2:].min() > 50 * noise
    for name in "halves", "twins", "beams":
        power = np.mean(np.abs(seen[name].harmonics[0][0, 66:]) ** 2)
        # 500 coefficients give 5%, and matching the beams lowers the noise by 5%.
        assert power == pytest.approx(noise / 2, rel=0.2)


@pytest.mark.parametrize("others", [{"use_splits": [1]}, {"difference": "splits"}])
def test_maps_that_are_only_chosen_from_or_subtracted_are_checked_too(tmp_path, others):
    rng, beam = np.random.default_rng(0), np.radians(2)
    sky = hp.alm2map(draw(small_universe().lensed, "t", 32, rng)[0].astype(complex), 16, fwhm=beam)

    def split(name, factor=1):
        noise = rng.normal(size=sky.shape) * 300 / hp.nside2resol(16, arcmin=True)
        hp.write_map(path := tmp_path / f"{name}.fits", factor * sky + noise, column_units="uK")
        return HALF | {"data": str(path)}

    changes = like(maps="x") | {"splits": [split("a"), split("b")], "pixel_window": False}
    maps = {
        "wrong": {"splits": [split("c", 1.4), split("d", 1.4)]},
        "x": others | {"like": "wrong"},
    }
    with pytest.raises(InputError, match=r"c\.fits.* do not fit the settings"):
        run(tmp_path, **changes, maps=maps)


def test_a_polarized_build_of_some_splits_alone_tests_eb(tmp_path):
    lensing = LENSING | {"estimator": "polarization", "maps": "x", "linear_corrections": False}
    result = run(tmp_path, cmb={}, mask=None, maps={"x": {"use_splits": [2]}}, lensing=lensing)
    assert [test.name for test in result.dataset.null_tests.tests][1:] == ["EB", "TB"]


def test_the_noise_of_an_exported_field_holds_the_bias_of_stated_sources(tmp_path):
    sources = {"radio": {"kind": "point_sources", "count": 30, "power": 1e8}}
    lensing = LENSING | {"n0": "analytic", "linear_corrections": False}
    changes = {"cmb": {}, "mask": None, "covariance": "mixed", "foregrounds": sources}
    result = run(tmp_path, lensing=lensing, simulations={"count": 16, "input_lmax": 64}, **changes)
    field = reconstructed_fields(result)["lensing"]
    skies = [field.simulation(index).estimate for index in range(16)]
    power = np.mean([cross_spectrum(sky, sky) for sky in skies], axis=0)
    ratio = np.mean(power[8:] / (field.noise + field.fiducial)[8:])
    # The bias is 1.7 times N0, and the number of sources scatters by 5% over these skies.
    assert ratio == pytest.approx(1, abs=0.25)


def like(**changes):
    return {"reconstructions": {"b": {"like": "lensing", **changes}}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lensing": "b"}, "lensing: 'b' is not one of"),
        ({"reconstructions": {"b": LENSING}}, "reconstructions.b: give its source"),
        ({"reconstructions": {"lensing": LENSING}}, "lensing is given twice"),
        ({"reconstructions": {"../b": {"like": "lensing"}}}, "is no name"),
        ({"reconstructions": {"b": {"like": "b"}}}, "in a circle"),
        ({"reconstructions": {"tau_nl": {"like": "lensing"}}}, "tau_nl.*bins"),
        (like(cmb_range=[2, 99]), "b.cmb_range reaches l = 99"),
        (like(modulated=3), "reconstructions.b: unknown key: 'modulated'"),
        (like(maps="x"), "b.maps: 'x' is not one of main"),
        (like(maps="x", across_splits=True) | {"maps": {"x": {"use_splits": [1]}}}, "two splits"),
        ({"maps": {"x": {"use_splits": [3]}}}, "no split 3"),
        ({"maps": {"x": {"like": "x"}}}, "made of itself"),
        ({"maps": {"x": {"filter": "optimal"}}}, "maps.x.filter: give it as .* keys are kind"),
        ({"maps": {"x": {"difference": ["main"]}}}, "maps.x.difference: Input should be 'splits'"),
        ({"maps": {"x": {"difference": ["main", "main"]}}}, "leaves nothing"),
        ({"maps": {"x": {"mask": SMALLER}}, "mask": None}, "needs a mask in the build itself"),
        (
            {"maps": {"x": {"difference": "splits"}}, "lensing": LENSING | {"maps": "x"}},
            "not the data set's block",
        ),
    ],
)
def test_bad_names_and_maps_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        assemble(settings(**changes))
