"""Real maps have power to their pixels' limit, and a mask with holes brings it down."""

import shutil
from dataclasses import replace

import healpy
import numpy as np
import pytest
from mask_reach import LENSED, added, built, shifts, survey, write_maps

from cmblenslike import InputError
from cmblenslike.build.analysis import HeldOut
from cmblenslike.build.assemble import assemble
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.sims import Wrapped
from cmblenslike.dataset.outdated import known_faults
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.masks import source_holes
from cmblenslike.maps.pseudo_cl import Coupling
from cmblenslike.maps.reach import mask_reach, power_from_past
from cmblenslike.theory.spectra import binned, gaussian_beam, to_matrices

LMAX, LAST, BEAM = 120, 383, 15
BINS = {"range": [21, LMAX], "width": 50}
# A polarized foreground of white spectra, so that small maps have much power past lmax + 128.
WHITE = {"tt": 20, "te": 12, "ee": 10, "bb": 4}
SKY = {name: LENSED[name] + level for name, level in WHITE.items()}


@pytest.fixture
def sieve(tmp_path):
    """Settings whose table of the foreground ends at lmax + 128, as tables may."""
    ell = np.arange(2, LMAX + 129)
    np.savetxt(tmp_path / "white.txt", [[n, *WHITE.values()] for n in ell], header="l tt te ee bb")
    table = {"file": str(tmp_path / "white.txt"), "convention": "C_l", "unit": "uK^2"}
    white = {"kind": "gaussian", "spectra": table}
    values = survey(128, LMAX, beam=BEAM) | {"foregrounds": {"white": white}}
    values["mask"] = {"apodization": 0, "holes": {"count": 8000, "radius": 28, "apodization": 30}}
    return values | {"cmb": {"tt": BINS}, "simulations": {"count": 8, "input_lmax": LAST}}


def sky_lmax(dataset):
    return dataset.provenance["settings"]["simulations"].get("sky_lmax")


def test_the_reach_is_where_the_coupling_matrix_leaves_a_negligible_chi_squared():
    pixels, lmax, rng = Healpix(256), 200, np.random.default_rng(0)
    mask = source_holes(pixels, count=5000, radius_arcmin=30, rng=rng)
    tt = LENSED["tt"][: LAST + 1] * gaussian_beam(8, LAST) ** 2
    sizes = {"lmax": lmax, "threads": 1}
    coupling = Coupling.from_mask(pixels, mask, lmax_theory=LAST, polarized=False, **sizes)
    signal, kept = to_matrices({"tt": tt}, LAST), mask.mean()

    def leak(end):
        return coupling.matrices["00"][2:, end + 1 :] @ tt[end + 1 :] / kept

    def chi_squared(end):
        return kept * (np.arange(2, lmax + 1) + 0.5) @ (leak(end) / leak(1)) ** 2

    (found,) = power_from_past(pixels, mask, signal, [328], **sizes)
    np.testing.assert_allclose(found[2:, 0, 0], leak(328), rtol=0.01)
    reach = mask_reach(pixels, mask, signal, np.zeros((lmax + 1, 1, 1)), threads=1)
    assert chi_squared(reach) < 0.01 < chi_squared(reach - 128)
    assert mask_reach(pixels, mask, signal, np.full((lmax + 1, 1, 1), 10), threads=1) == 328


def as_harmonics(path):
    harmonics = healpy.map2alm(healpy.read_map(path), lmax=LAST, iter=3)
    healpy.write_alm(str(path.with_name("alm.fits")), harmonics)
    return path.with_name("alm.fits")


def in_sigma(dataset, values):
    return values / np.sqrt(np.diag(dataset.covariance()))


def test_the_windows_hold_what_leaks_into_all_four_spectra(tmp_path, sieve):
    values = sieve | {"cmb": dict.fromkeys(WHITE, BINS), "covariance": "mixed"}
    *real, cut = write_maps(tmp_path, values, SKY)
    ell = np.arange(LMAX + 129)
    np.savetxt(tmp_path / "beam.txt", np.transpose([ell, gaussian_beam(BEAM, ell[-1])]))
    values["splits"] = [values["splits"][0] | {"beam": str(tmp_path / "beam.txt")}]
    datasets = [built(values, path) for path in real]
    datasets.append(built(values | {"mismatch_allowed": "any"}, cut))
    for name, (found, left) in shifts(datasets, LMAX, SKY).items():
        assert np.abs(left).max() < 0.1 and abs(found[-1]) > 0.25, name
    dataset = datasets[0]
    assert sky_lmax(dataset) > LMAX + 128
    residuals = in_sigma(dataset, dataset.values - dataset.predict(LENSED))
    assert np.abs(residuals).max() < 3.5


def test_skies_that_end_early_get_the_leak_back(tmp_path, sieve):
    result = build(BuildSettings.from_dict(sieve), tmp_path, progress=False)
    dataset, far = result.dataset, SKY["tt"] * (np.arange(len(SKY["tt"])) > LMAX + 128)
    assert sky_lmax(dataset) is None
    assert in_sigma(dataset, binned(far, dataset.blocks["tt"].windows))[-1] > 1.5
    misfit = result.simulations["tt"].mean(axis=0) - dataset.predict(LENSED)
    assert np.abs(in_sigma(dataset, misfit)).max() < 3 / np.sqrt(8)


def test_harmonics_are_read_only_to_the_skies_end_and_get_the_rest_back(tmp_path, sieve):
    path = write_maps(tmp_path, sieve, SKY)[0]
    pixels = built(sieve, path)
    cut = built(sieve, as_harmonics(path), unit="uK")
    assert np.abs(in_sigma(pixels, cut.values - pixels.values)).max() < 0.6


def test_lensing_gets_long_skies_or_from_short_ones_the_leak_in_its_n0(tmp_path, sieve):
    lensing = {"cmb_range": [20, LMAX], "bins": {"edges": [20, 200]}, "n0": "monte_carlo"}
    values = sieve | {"cmb": {}, "lensing": lensing | {"monte_carlo_normalization": False}}
    plus, minus, near = write_maps(tmp_path, values, SKY)
    assert sky_lmax(built(values, plus)) > LMAX + 128
    shutil.rmtree(tmp_path / "store")
    short = values | {"simulations": values["simulations"] | {"sky_lmax": LMAX + 128}}
    datasets = [
        built(short, plus),
        built(short, minus),
        built(short, as_harmonics(near), unit="uK"),
    ]
    assert abs(in_sigma(datasets[0], added([own.values for own in datasets]))) < 0.3


def test_held_out_maps_are_given_back_nothing_that_the_simulations_lack(tmp_path, sieve):
    class DataAgain(Wrapped):
        def held_out(self, index, truth):
            return self.data()

        def changed(self, sky, which):
            return sky

        def key(self):
            return {}

    lensing = {"cmb_range": [20, LMAX], "bins": {"edges": [20, 200]}, "n0": "monte_carlo"}
    values = sieve | {"lensing": lensing | {"monte_carlo_normalization": False}}
    values["simulations"] |= {"sky_lmax": LMAX + 128}
    values["splits"] = [values["splits"][0] | {"data": write_maps(tmp_path, values, SKY)[0]}]
    given = assemble(BuildSettings.from_dict(values))
    groups = [HeldOut(2, None, "maps"), HeldOut(2, None)]
    pipeline = replace(given.with_sims(DataAgain(given.sims)), held_out=groups)
    result = pipeline.run(tmp_path / "store", progress=False)
    as_maps, as_ours = (
        in_sigma(result.dataset, skies[0].values - result.dataset.values)
        for skies in result.held_out
    )
    assert np.abs(as_maps).max() < 1e-3
    assert (as_ours[-2:] > 0.3).all()  # The last bin of TT, and that of lensing.


def test_a_released_data_set_whose_windows_end_too_soon_says_so(tmp_path, sieve):
    dataset = build(BuildSettings.from_dict(sieve), tmp_path, progress=False).dataset
    record = dataset.provenance | {"versions": {"cmblenslike": "0.2.0"}}
    record["settings"]["splits"][0]["data"] = "map.fits"

    def faults(tail):
        windows = dataset.blocks["tt"].windows[:, : LMAX + 129].copy()
        windows[:, LMAX + 1 :] *= tail
        blocks = {"tt": replace(dataset.blocks["tt"], windows=windows)}
        return "; ".join(known_faults(replace(dataset, blocks=blocks, provenance=record)))

    # The CMB alone is judged, and it is a twentieth of this sky.
    assert "past their windows" in faults(20)
    assert "past their windows" not in faults(0)


def test_a_sky_that_the_pixels_cannot_hold_is_refused(sieve):
    with pytest.raises(InputError, match=r"simulations\.sky_lmax must be from 248 to 383"):
        BuildSettings.from_dict(sieve | {"simulations": {"count": 8, "sky_lmax": 400}})
