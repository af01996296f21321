"""Builds from several frequencies, and sources that trace the lenses."""

import healpy as hp
import numpy as np
import pytest
from manual import ROOT, snippets
from scipy import stats
from small_universe import small_universe

from cmblenslike import InputError, JointLikelihood
from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.build.assemble import assemble
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.sims.simulated import Truth
from cmblenslike.experiment import fiducial_for
from cmblenslike.maps.harmonics import cmb_spectra, cross_spectrum, multiply, truncate
from cmblenslike.theory.frequencies import Emission

LMAX = 64
BINS = {"range": [5, 64], "width": 15}
LENSING = {"estimator": "temperature", "cmb_range": [4, LMAX], "bins": {"edges": [4, 20, 50]}}
CLUSTERS = {"kind": "clusters", "count": 4000, "power": 900, "profile": 100, "pivot": 60}
TSZ = {"tsz": CLUSTERS | {"scaling": "tsz"}}
MASK = {"sky_fraction": 0.7, "apodization": 900}


def splits(count=2, levels=(600, 800), beams=(130, 80), **noise):
    each = zip([90, 150], levels, beams, strict=True)
    given = [{"frequency": f, "beam": b, "noise": {"temperature": t, **noise}} for f, t, b in each]
    return [split for split in given for _ in range(count)]


def settings(**changes):
    plain = {"nside": 32, "lmax": LMAX, "splits": splits(), "cmb": {"tt": BINS}}
    plain |= {"simulations": {"count": 8, "input_lmax": 95}, "covariance": "analytic"}
    return BuildSettings.from_dict(plain | changes)


def stages(**changes):
    return assemble(settings(**changes), fiducial=small_universe())


def built(store, **changes):
    return build(settings(**changes), store, fiducial=small_universe(), progress=False)


def unbeamed(sims, index, split=0):
    harmonics = sims.sim(index).observation.harmonics[split]
    return multiply(harmonics, 1 / sims.instrument.transfers[split][:, : LMAX + 1])


def assert_mean(samples, expected, precision):
    assert stats.sem(samples) < precision * abs(expected)
    assert abs(np.mean(samples) - expected) < 4 * stats.sem(samples)


def test_the_combination_has_the_foregrounds_and_the_noise_that_it_states():
    dust = {"dust": {"kind": "dust", "power": 50}}
    options = {"cmb": {"ee": BINS}, "splits": splits(knee=20, levels=(60, 80))}
    sims = stages(foregrounds=TSZ | dust, **options).sims
    quiet = stages(cmb={"ee": BINS}, splits=[{"beam": 0, "noise": {"temperature": 0}}]).sims
    ratios, stated = [], sims.model.foreground_spectra
    for index in range(20):
        noiseless = sims.held_out(index, Truth(noise_power=0)).observation.harmonics[0]
        left = multiply(noiseless, 1 / sims.instrument.transfers[0])
        left -= quiet.held_out(index, Truth()).observation.harmonics[0]
        difference = unbeamed(sims, index, 0) - unbeamed(sims, index, 1)
        shared, noise = cmb_spectra(left, left), cmb_spectra(difference, difference)
        expected = sims.instrument.deconvolved_noise(0)
        ratios.append(
            [np.mean(shared[n][8:] / stated[n][8:]) for n in expected]
            + [np.mean(noise[n][8:] / cl[8:] / 2) for n, cl in expected.items()]
        )
    for samples in np.transpose(ratios):
        assert_mean(samples, 1, 0.03)


def test_deprojection_leaves_no_trace_of_clusters_in_any_split():
    clean, dirty = (stages(foregrounds=own, deproject="tsz").sims for own in (None, TSZ))
    alone = [stages(foregrounds=own).sims.observed[0] for own in (None, TSZ)]
    at_90 = np.abs(unbeamed(alone[1], 0) - unbeamed(alone[0], 0)).max()
    for split in 0, 1:
        assert np.abs(unbeamed(dirty, 0, split) - unbeamed(clean, 0, split)).max() < 1e-3 * at_90
    ours, theirs = (Emission("tsz").at(frequency) for frequency in (90, 150))
    np.testing.assert_allclose(dirty.weights[0, 2:, 0], theirs / (theirs - ours))


def test_stated_clusters_leave_lensing_and_its_templates_if_only_that_deprojects_them(tmp_path):
    maps = {"clean": {"deproject": "tsz"}}
    for name in "main", "clean":
        lensing = LENSING | {"maps": name, "n0": "monte_carlo"}
        dataset = built(tmp_path, foregrounds=TSZ, maps=maps, lensing=lensing).dataset
        assert list(dataset.blocks["tt"].templates) == ["delta_tsz"]
        assert bool(dataset.blocks["pp"].templates) == (name == "main")


@pytest.mark.parametrize("count", [1, 4])
def test_channels_without_foregrounds_are_one_of_their_combined_depth(tmp_path, count):
    options = {"cmb": {"tt": BINS, "ee": BINS}, "lensing": LENSING}
    one = [{"beam": 80, "noise": {"temperature": 480, "knee": 20}}] * count
    several, single = (
        built(tmp_path, splits=own, **options).analytic
        for own in (splits(count, beams=(80, 80), knee=20), one)
    )
    for names in ("tt", "tt"), ("ee", "ee"), ("tt", "ee"):
        np.testing.assert_allclose(
            *(own.terms["gaussian"][names] for own in (several, single)), rtol=1e-4, atol=1e-12
        )
    np.testing.assert_allclose(several.blocks["pp"].windows, single.blocks["pp"].windows, rtol=1e-5)
    assert JointLikelihood(several.select(["tt", "ee"])).chi_squared(small_universe().lensed) < 25


def test_the_frequencies_of_a_sky_are_lensed_once_and_have_independent_noise():
    sims = stages(splits=splits(levels=(9000, 9000), beams=(0, 0))).sims
    low, high = (own.sim(0) for own in sims.observed)
    assert low.made_from[0] is high.made_from[0]
    first, second = (np.subtract(*sky.observation.harmonics)[0] for sky in (low, high))
    assert abs(np.corrcoef(first.real, second.real)[0, 1]) < 0.1


def test_each_frequency_has_its_own_boost_factor():
    simulations = {"count": 8, "input_lmax": 95, "doppler": {"beta": 0.01}}
    quiet = splits(1, levels=(0, 0), beams=(0, 0))
    sims = stages(splits=quiet, simulations=simulations, deproject="tsz").sims
    # x coth(x/2) - 1 is the tSZ effect's spectrum plus 3.
    for own, factor in zip([*sims.observed, sims], [1.4023, 2.0467, 3], strict=True):
        stated = simulations | {"doppler": {"beta": 0.01, "boost_factor": factor}}
        alone = stages(splits=[{"beam": 0, "noise": {"temperature": 0}}], simulations=stated).sims
        expected = unbeamed(alone, 0)
        assert np.std(unbeamed(own, 0) - expected) < 3e-4 * np.std(expected)
        assert own.motion.boost_factor == pytest.approx(factor, abs=1e-3)


def test_tracing_sources_have_the_spectra_and_the_bispectrum_of_their_density():
    sources = {"kind": "point_sources", "count": 4000, "power": 1e6, "bias": 18}
    quiet = [{"beam": 0, "noise": {"temperature": 0}}]
    both = {"a": sources, "b": sources | {"bias": 12}}
    clean, dirty = (stages(splits=quiet, foregrounds=own).sims for own in (None, both))
    model, ell, found = dirty.model, np.arange(2, LMAX + 1), []
    potential = small_universe().unlensed["pp"][ell]
    flat = model.foregrounds["a"].power
    with_kappa = 30 * ell * (ell + 1) / 2 * potential
    geometry = dirty.instrument.geometry
    for index in range(40):
        added, phi = (
            unbeamed(dirty, index) - unbeamed(clean, index),
            truncate(dirty.sim(index).potential, LMAX),
        )
        squared = geometry.grid.synthesize(added, spin=0, threads=1) ** 2
        squared = geometry.harmonics(squared, None, lmax=LMAX, threads=1)
        with_cmb = cross_spectrum(added[0], unbeamed(clean, index)[0])
        power = cross_spectrum(added[0], added[0]) + 2 * with_cmb
        found.append(
            [
                np.average(power[ell] / model.foreground_spectra["tt"][ell], weights=ell**3.0),
                np.average(cross_spectrum(added[0], phi[0])[ell] / with_kappa, weights=ell),
                np.average(cross_spectrum(squared[0], phi[0])[ell] / with_kappa, weights=ell),
            ]
        )
    power, cross, bispectrum = np.transpose(found)
    assert model.foreground_spectra["tt"][30] > 1.5 * 2 * flat
    assert_mean(power, 1, 0.02)
    assert_mean(cross, np.sqrt(flat * 4000 / (4 * np.pi)), 0.02)
    # Their shot noise alone would give this. A Gaussian field would give nothing.
    assert bispectrum.mean() > max(
        flat * (LMAX + 1) ** 2 / (4 * np.pi) / 2, 5 * stats.sem(bispectrum)
    )


def test_a_masked_build_with_every_block_and_both_null_tests(tmp_path):
    maps = {"f090": {"frequency": 90}, "f150": {"frequency": 150}, "clean": {"deproject": "tsz"}}
    maps["null"] = {"difference": ["f090", "f150"]}
    others = {name: {"like": "lensing", "maps": name} for name in ("clean", "null")}
    unstated = {"count": 2, "foregrounds": {"tsz": TSZ["tsz"] | {"count": 30, "power": 9000}}}
    result = built(
        tmp_path,
        splits=splits(4, contrast=3),
        mask=MASK,
        foregrounds={"dust": {"kind": "dust", "power": 30}},
        maps=maps,
        cmb=dict.fromkeys(["tt", "te", "ee", "bb"], BINS),
        lensing=LENSING,
        tau_nl={
            "estimator": "temperature",
            "cmb_range": [4, LMAX],
            "range": [1, 3],
            "modulated": 4,
        },
        reconstructions=others,
        simulations={"count": 24, "input_lmax": 95},
        held_out=[unstated],
    )
    tests = result.dataset.null_tests
    assert not tests.failed
    for sky in result.held_out[0]:
        for name in "null map null", "clean less lensing":
            assert sky.null_tests[name].chi_squared > 10 * tests[name].chi_squared
    gaussian = result.dataset.select(["tt", "te", "ee", "bb"])
    assert JointLikelihood(gaussian).chi_squared(small_universe().lensed) < stats.chi2(16).isf(1e-3)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"splits": splits()[:3]}, "2 at 90 GHz, 1 at 150 GHz"),
        ({"splits": [*splits(1), {"beam": 9, "noise": {"temperature": 9}}]}, "for every split"),
        ({"splits": splits()[:2], "deproject": "tsz"}, "several frequencies"),
        ({"deproject": ["tsz", "cib"]}, "needs 3 frequencies"),
        ({"maps": {"a": {"frequency": 95}}}, "maps.a: no split has the frequency 95"),
        ({"maps": {"a": {"frequency": 90, "deproject": "tsz"}}}, "leave out frequency"),
        ({"filter": {"kind": "optimal"}, "mask": MASK}, "isotropic filter"),
        ({"simulations": {"count": 8, "doppler": {"boost_factor": 2}}}, "leave it out"),
        ({"foregrounds": {"a": CLUSTERS | {"bias": 900}}}, "bias must be below"),
    ],
)
def test_bad_settings_are_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        stages(**changes)


def write_example(folder, nside, dust=30):
    """Write the manual's settings, and simulated maps for them that healpy makes."""
    path = folder / "two_frequencies.yaml"
    path.write_text(snippets(ROOT / "docs/frequencies.md", "yaml")[-1])
    rng, lmax = np.random.default_rng(1), 3 * nside - 1
    ell = np.arange(lmax + 1).clip(2)
    power = 2 * np.pi * dust * (ell / 500) ** -0.6 / (ell * (ell + 1))
    unit = rng.normal(size=(2, hp.Alm.getsize(lmax), 2)) @ [0.5**0.5, 0.5**0.5 * 1j]
    unit[:, : lmax + 1] = 2**0.5 * unit[:, : lmax + 1].real * (np.arange(lmax + 1) > 1)
    spectra = fiducial_for(None, lmax).lensed["tt"][: lmax + 1], power
    cmb, emitted = map(hp.almxfl, unit, np.sqrt(spectra))
    for frequency, factor, beam, level in (90, 0.352, 30, 120), (150, 1, 20, 80):
        sky = hp.alm2map(cmb + factor * emitted, nside, fwhm=np.radians(beam / 60))
        for split in 1, 2, 3, 4:
            noise = rng.normal(size=len(sky)) * level / hp.nside2resol(nside, arcmin=True)
            name = folder / f"f{frequency:03d}_{split}.fits"
            hp.write_map(name, sky + noise, column_units="uK", coord="G", overwrite=True)
    return path


def test_the_manuals_example_from_files_at_half_its_size(tmp_path):
    example = read_yaml(write_example(tmp_path, 128)) | {"nside": 128, "lmax": 250}
    example |= {"cmb": {"tt": {"range": [30, 229], "width": 50}}, "simulations": {"count": 8}}
    example["lensing"] = {"cmb_range": [30, 250], "bins": {"edges": [8, 100]}}
    example["lensing"]["monte_carlo_normalization"] = False  # Lensing is far from detected here.
    example["covariance"] = "analytic"
    wanted = BuildSettings.from_dict(example, folder=tmp_path)
    dataset = build(wanted, tmp_path / "store", progress=False).dataset
    assert JointLikelihood(dataset).chi_squared(dataset.fiducial.lensed) < stats.chi2(5).isf(1e-3)
    assert not dataset.null_tests.failed
    assert {"deprojected less lensing", "null map frequencies"} <= {
        test.name for test in dataset.null_tests.tests
    }
    write_example(tmp_path, 128, dust=3000)
    with pytest.raises(InputError, match=r"f090_1.fits.*dust"):
        build(wanted, tmp_path / "store", progress=False)
