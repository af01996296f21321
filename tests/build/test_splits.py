"""Builds from three splits and more, on simulated skies of the small universe."""

from itertools import combinations

import healpy
import numpy as np
import pytest
import splits as study
from small_universe import small_universe

from cmblenslike import InputError
from cmblenslike.build.assemble import assemble
from cmblenslike.build.filters import AnisotropicFilter
from cmblenslike.build.matching import Matched
from cmblenslike.build.reduce.n0 import realization_dependent_n0
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.sims import Sky, Wrapped
from cmblenslike.build.sims.simulated import Truth
from cmblenslike.maps.harmonics import cross_spectrum, draw, mix, multiply, truncate

LMAX = 32
TT = {"estimator": "temperature", "cmb_range": [4, LMAX]}
PLAIN = {
    "nside": 16,
    "lmax": LMAX,
    "lensing": TT | {"bins": {"edges": [4, 16, 32]}, "monte_carlo_normalization": False},
    "simulations": {"count": 8, "input_lmax": 64},
    "covariance": "analytic",
}


def splits(beams, levels=(2000,) * 5):
    return [{"beam": b, "noise": {"temperature": n}} for b, n in zip(beams, levels, strict=False)]


def run(folder, **values):
    settings = BuildSettings.from_dict(PLAIN | values, folder=folder)
    return build(settings, folder / "store", fiducial=small_universe(), progress=False)


def assembled(**values):
    return assemble(BuildSettings.from_dict(PLAIN | values), fiducial=small_universe())


def test_each_split_has_its_own_beam():
    instrument = assembled(splits=splits([100, 300, 100])).sims.instrument
    sky = draw(small_universe().lensed, "t", LMAX, np.random.default_rng(0))
    for seen, beam in zip(instrument.noiseless(sky).harmonics, instrument.transfers, strict=True):
        np.testing.assert_allclose(seen, multiply(sky, beam), rtol=1e-6)


def test_lensing_is_cross_only_from_four_splits_unless_that_is_declined():
    def pairings(count, **stated):
        values = {"lensing": PLAIN["lensing"] | stated, "tau_nl": TT | {"modulated": 2} | stated}
        named = assembled(**values, splits=splits([100] * count)).reconstructions
        return [own.filter.pairing for own in named.values()], {
            n: r.key() for n, r in named.items()
        }

    assert pairings(3)[0] == ["coadd", "two_maps"]
    assert pairings(3, across_splits=True)[0] == ["two_maps", "two_maps"]
    assert pairings(4)[0] == ["cross_only", "two_maps"]
    assert pairings(4, across_splits=False)[0] == ["coadd", "coadd"]
    assert pairings(4)[1]["lensing"] != pairings(4, across_splits=False)[1]["lensing"]
    assert pairings(2)[1]["lensing"] == pairings(2, across_splits=False)[1]["lensing"]
    with pytest.raises(InputError, match=r"splits.*at most 32"):
        BuildSettings.from_dict(PLAIN | {"splits": splits([100]) * 33})


@pytest.mark.parametrize("pairing", ["coadd", "two_maps", "cross_only"])
def test_the_optimal_filter_of_splits_with_their_own_beams_is_the_modelled_one(pairing):
    described = splits([60, 200, 60, 120], [300, 200, 400, 300])
    described[1]["noise"]["knee"] = 10
    options = {"nside": 32, "filter": {"kind": "optimal"}, "cmb": {"ee": {"edges": [4, 30]}}}
    sims = assembled(splits=described, **options).sims
    optimal = AnisotropicFilter(sims, (2, LMAX), tolerance=1e-4, pairing=pairing)
    sky = draw(small_universe().lensed, "teb", LMAX, np.random.default_rng(0))
    found = optimal(sims.instrument.noiseless(sky))
    for filtered, matrices in zip(found, optimal.isotropic(), strict=True):
        expected = mix(matrices, sky)
        errors = truncate(filtered, LMAX) - expected
        for error, row in zip(errors, expected, strict=True):
            assert np.max(cross_spectrum(error, error)[2:] / cross_spectrum(row, row)[2:]) < 1e-4


def test_power_matching_finds_the_one_split_that_lacks_noise():
    sims, fiducial = assembled(splits=splits([100, 200, 150, 100])).sims, small_universe()
    instrument, matching, rng = sims.instrument, Matched(sims, 1), np.random.default_rng(0)
    sky = instrument.noiseless(draw(fiducial.lensed, "t", LMAX, rng))
    lacking = np.zeros((5, 1, LMAX + 1))
    lacking[3, :, 2:] = 30 * fiducial.lensed["tt"][2 : LMAX + 1]
    noisier = matching.measure(sky + matching.addition(lacking, rng))
    found = matching.shortfall(noisier, [matching.measure(sky)])[:, 0, 2:] / lacking[3, 0, 2:]
    np.testing.assert_allclose(np.median(found, axis=1), [0, 0, 0, 1, 0], atol=0.2)


def test_a_truth_changes_the_power_of_the_noise_and_stripes_it():
    sims = assembled(splits=splits([100, 200]), lmax=64, nside=32).sims

    def seen(**truth):
        return np.array(sims.held_out(0, Truth(**truth)).observation.harmonics)

    plain, signal = seen(), seen(noise_power=0)
    np.testing.assert_allclose(seen(noise_power=4) - signal, 2 * (plain - signal), atol=1e-3)
    stripes = seen(noise_stripes=0.5) - plain
    for own, stated in zip(stripes, sims.instrument.noise_spectra, strict=True):
        assert np.mean(cross_spectrum(own, own)[10:] / stated["tt"][10:]) == pytest.approx(0.5, 0.3)
        assert not own[0, healpy.Alm.getlm(64)[1] > 6].any()
    assert abs(np.corrcoef(stripes[:, 0, :400].real)[0, 1]) < 0.2


def test_the_datas_own_n0_follows_their_sky_and_not_their_noise(tmp_path):
    """The data have twice the sky's power, and four times the noise's."""
    result = run(
        tmp_path,
        splits=splits([100, 150, 100, 120], [30_000] * 4),
        simulated_data={"power": 2, "noise_power": 2},
        simulations={"count": 24, "input_lmax": 64},
    )
    lensing = result.reduction.lensing
    own = lensing.normalized(
        realization_dependent_n0(result.reduction.named["lensing"].simulations)
    )
    # N0 is quadratic in the sky's power, so to first order it triples.
    assert np.mean(own[0, 4:] / lensing.model.n0[4:]) == pytest.approx(3, abs=0.6)
    assert np.mean(lensing.n0[0, 4:] / lensing.model.n0[4:]) == pytest.approx(1, abs=0.1)
    # With its noise, it would be higher by over four times this.
    assert np.mean(lensing.split_noise[0, 4:] / lensing.model.n0[4:]) > 0.5


def test_pairs_of_splits_with_different_mean_fields_leave_no_bias(tmp_path):
    """Two splits have one pattern of gain in every sky, and two have its opposite."""

    class WithGains(Wrapped):
        def changed(self, sky, which):
            pixels = sky.observation.maps[0]
            gain = 0.8 * np.cos(8 * healpy.pix2ang(16, np.arange(pixels.size))[0], dtype="f4")
            maps = [pixels * (1 + sign * gain) for sign in (1, 1, -1, -1)]
            return Sky(self.instrument.observe(maps), sky.potential)

        def key(self):
            return {}

    pipeline = assembled(
        splits=splits([100] * 4),
        mask={"apodization": 0},
        lensing=PLAIN["lensing"] | {"n0": "monte_carlo"},
        simulations={"count": 20, "input_lmax": 64},
    )
    silent = {"splits": splits([100], [0]), "filter": {"kind": "optimal"}}
    sims = WithGains(assembled(**silent, mask={"apodization": 0}).sims)
    sims.instrument, sims.model = pipeline.sims.instrument, pipeline.sims.model
    result = pipeline.with_sims(sims).run(tmp_path, progress=False)
    lensing, values = result.reduction.lensing, result.simulations["pp"]
    error = values.std(axis=0) * np.sqrt(2 / len(values))
    expected = result.dataset.blocks["pp"].predict("pp", result.dataset.fiducial.lensed)
    assert np.all(np.abs(values.mean(axis=0) - expected) < 3 * error)
    assert np.abs(lensing.model.windows @ lensing._pair_mean_fields[0] / error).max() > 6


def test_four_splits_from_files_are_screened_and_all_crossed(tmp_path):
    described = splits([100, 200, 100, 150], [2e4, 3e4, 2e4, 4e4])
    sims = assembled(splits=described, filter={"kind": "optimal"}).sims
    for index in range(9):
        maps = sims.held_out(index, Truth()).observation.maps
        for split, pixels in enumerate(maps):
            healpy.write_map(tmp_path / f"{split}_{index}.fits", pixels[0], column_units="uK")
    for split, values in enumerate(described):
        values |= {"data": f"{split}_8.fits", "simulations": {"files": f"{split}_%d.fits"}}
    settings = {"splits": described, "pixel_window": False, "cmb": {"tt": {"edges": [8, 20, 33]}}}
    result = run(tmp_path, **settings)
    record = result.reduction.main.data
    harmonics = [healpy.map2alm(pixels[0], LMAX, iter=0) for pixels in maps]
    crossed = np.mean([healpy.alm2cl(a, b) for a, b in combinations(harmonics, 2)], axis=0)
    np.testing.assert_allclose(record["pseudo"]["tt"][0, 4:], crossed[4:], rtol=0.01)
    assert record["splits"]["tt"].shape == (1, 4, LMAX + 1)
    assert "split_noise" in result.dataset.terms
    n0, model = result.reduction.lensing.map_noise[0], result.reduction.lensing.model
    assert np.mean(n0[4:] / (model.n0 + model.split_noise.power)[4:]) == pytest.approx(1, abs=0.15)

    described[2]["data"] = "0_8.fits"
    with pytest.raises(InputError, match=r"0_8.fits and .*0_8.fits hold the same map"):
        run(tmp_path, **settings)
    described[2] |= {"data": "2_8.fits", "beam": 900}
    with pytest.raises(InputError, match=r"2_8.fits.*likely cause"):
        run(tmp_path, **settings)


def test_wrong_noise_shifts_the_coadd_of_the_stored_skies_and_not_the_cross_only_power():
    for shift, error in study.shifts("cross-only"):
        assert abs(shift) < 0.1 and error < 0.05
    for shift, error in study.shifts("coadd"):
        assert shift > 0.1 + 5 * error
