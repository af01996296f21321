"""Maps that fit their description or do not: simulated Gaussian skies, and real ones."""

from dataclasses import replace

import healpy
import numpy as np
import pytest
from small_universe import small_universe

from cmblenslike import InputError
from cmblenslike.build import checks
from cmblenslike.build.assemble import assemble
from cmblenslike.build.run import build
from cmblenslike.build.screening.skies import screened
from cmblenslike.build.settings import BuildSettings
from cmblenslike.maps.checks.mismatch import REAL_SKY, SIMULATED_SKY, find_mismatch
from cmblenslike.maps.checks.repeats import require_distinct_skies
from cmblenslike.maps.checks.stated_spectra import StatedSpectra
from cmblenslike.maps.grids import Grid
from cmblenslike.maps.harmonics import draw, multiply
from cmblenslike.maps.pseudo_cl import Coupling
from cmblenslike.theory.spectra import POINT_SOURCE_UNIT, gaussian_beam, to_matrices

NSIDE, SKY_LMAX, BEAM = 128, 383, 40
BINS = {"range": [40, 249], "width": 30}
SPLIT = {"beam": BEAM, "noise": {"temperature": 300, "polarization": 20}, "data": "data.fits"}
SETTINGS = {
    "nside": NSIDE,
    "lmax": 256,
    "pixel_window": False,
    "splits": [SPLIT],
    "mask": {"sky_fraction": 0.75, "apodization": 0},
    "cmb": {"tt": BINS, "te": BINS, "ee": BINS},
    "simulations": {"count": 8},
    "covariance": "analytic",
}
PIXEL_WINDOW = 0.71 * healpy.nside2resol(NSIDE, arcmin=True)  # As a Gaussian's FWHM.
HARDENED = {"cmb_range": [40, 250], "bins": {"edges": [2, 40]}, "hardened_against": "point_sources"}


def radio(power):
    return {"radio": {"kind": "point_sources", "count": 10**6, "power": power}}


def write(path, seed=0, *, beam=BEAM, noise=1, power=1, sign=1, lowest_m=0, sources=0):
    rng, spectra = np.random.default_rng(seed), dict(small_universe().lensed)
    spectra["tt"] = spectra["tt"] + sources * POINT_SOURCE_UNIT
    sky = multiply(draw(spectra, "teb", SKY_LMAX, rng), power**0.5 * gaussian_beam(beam, SKY_LMAX))
    sky[:, healpy.Alm.getlm(SKY_LMAX)[1] < lowest_m] = 0
    maps = Grid.healpix(NSIDE).synthesize_stokes(sky, threads=1)
    levels = noise * np.array([[300], [20], [20]]) / healpy.nside2resol(NSIDE, arcmin=True)
    maps = (maps + levels * rng.normal(size=maps.shape)) * [[1], [sign], [sign]]
    header = [("POLCCONV", "COSMO")]
    healpy.write_map(path, maps, column_units="uK", extra_header=header, dtype=np.float32)


def built(folder, **changes):
    settings = BuildSettings.from_dict(SETTINGS | changes, folder=folder)
    return build(settings, folder / "store", fiducial=small_universe(), progress=False)


def screen_data(folder, fiducial=None, **changes):
    settings = BuildSettings.from_dict(SETTINGS | changes, folder=folder)
    screened(assemble(settings, fiducial=fiducial))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"beam": 1.1 * BEAM}, "a wider `beam`"),
        ({"beam": 0.9 * BEAM}, "a narrower `beam`"),
        (
            {"beam": np.hypot(BEAM, PIXEL_WINDOW)},
            "a wider .* `pixel_window`, which is set to false",
        ),
        ({"noise": 1 / 0.8}, "more noise than `noise` states"),
        ({"sign": -1}, "the sign of both Q and U"),
        ({"power": 1.2}, "the maps' calibration"),
        ({"lowest_m": 15}, "a filter"),
        ({"lowest_m": 4}, "a filter"),
    ],
)
def test_data_that_do_not_fit_stop_the_build_before_any_simulation(tmp_path, fault, cause):
    write(tmp_path / "data.fits", **fault)
    with pytest.raises(InputError, match=f"data.fits.*likely cause is {cause}") as refusal:
        built(tmp_path, mismatch_allowed="any")
    assert "mismatch_allowed" not in str(refusal.value)
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    ("sky", "provision"),
    [
        ({"sources": 60000}, {"lensing": HARDENED}),
        ({"sources": 60000}, {"lensing": HARDENED | {"hardened_against": {"profile": 5}}}),
        ({"sources": 60000}, {"foregrounds": radio(40000)}),
    ],
)
def test_a_difference_that_the_settings_provide_for_passes(tmp_path, sky, provision):
    write(tmp_path / "data.fits", **sky)
    with pytest.raises(InputError, match="likely cause"):
        screen_data(tmp_path, small_universe())
    screen_data(tmp_path, small_universe(), **provision)


def test_a_foreground_far_from_its_stated_level_is_named(tmp_path):
    write(tmp_path / "data.fits", sources=60000)
    with pytest.raises(InputError, match=r"more of `foregrounds\.radio` than stated"):
        screen_data(tmp_path, small_universe(), foregrounds=radio(10000))


def test_the_first_simulations_are_judged_before_the_rest_are_run(tmp_path):
    write(tmp_path / "data.fits", power=1.03)  # A real sky may differ by that much.
    for index in range(9):
        write(tmp_path / f"{index}.fits", index + 1, power=1.06)
    files = {"splits": [SPLIT | {"simulations": {"files": "%d.fits"}}], "simulations": {"count": 9}}
    with pytest.raises(InputError, match=r"the first 8 simulations .* another `cosmology`"):
        built(tmp_path, **files)
    assert len(set(tmp_path.glob("store/*/unpaired-*"))) == 8


def test_the_build_prints_each_blocks_fit(tmp_path):
    write(tmp_path / "data.fits")
    result = built(tmp_path)
    text = checks.describe_checks(result)
    residuals = result.dataset.blocks["te"].values - result.dataset.blocks["te"].predict(
        "te", small_universe().lensed
    )
    expected = residuals @ np.linalg.solve(result.dataset.covariance()[7:14, 7:14], residuals)
    assert f"te: chi2 = {expected:.1f} for 7 bins" in text


def test_the_data_must_have_the_noise_of_the_simulations_that_is_taken_from_them(tmp_path):
    for index, name in enumerate([*range(8), "data"]):
        write(tmp_path / f"{name}.fits", index, noise=2 if name == "data" else 1.6)
    splits = [SPLIT | {"simulations": {"files": "%d.fits"}}]
    with pytest.raises(InputError, match=r"differ from the simulations.*more noise"):
        built(
            tmp_path, splits=splits, cmb={"tt": BINS}, mismatch_allowed="noise", covariance="mixed"
        )


@pytest.mark.parametrize(
    ("mask", "split"),
    [
        ({"sky_fraction": 0.6}, {"beam": 400, "noise": {"temperature": 0.1}}),
        (
            {"sky_fraction": 0.7, "holes": {"count": 30, "radius": 240, "apodization": 0}},
            {"beam": 30, "noise": {"temperature": 300, "knee": 300, "slope": 3, "contrast": 30}},
        ),
    ],
)
def test_sharp_masks_and_steep_spectra_raise_no_false_alarm(fiducial, mask, split):
    bins = {"range": [2, 64], "width": 21}
    values = {"nside": 32, "lmax": 64, "splits": [split], "mask": mask | {"apodization": 0}}
    settings = BuildSettings.from_dict(
        SETTINGS | values | {"cmb": dict.fromkeys(["tt", "te", "ee", "bb"], bins)}
    )
    sims, rng = assemble(settings, fiducial=fiducial).sims, np.random.default_rng(0)
    instrument, used = sims.instrument, dict.fromkeys(["tt", "te", "ee", "bb"], range(20, 65))
    stated, skies = StatedSpectra(instrument, sims.model, used), []
    coupling = Coupling.from_mask(
        instrument.geometry, instrument.apodized, lmax=64, lmax_theory=95, threads=1
    ).matrices
    beamed = to_matrices(fiducial.lensed, 95) * instrument.transfers[0][0, :, None, None] ** 2
    bb = coupling["++"] @ beamed[:, 2, 2] + coupling["--"] @ beamed[:, 1, 1]
    np.testing.assert_allclose(stated.signals[0, 0][2:, 2, 2], bb[2:], rtol=1e-3)
    for _ in range(50):
        sky, noise = draw(fiducial.lensed, "teb", 95, rng), (instrument.noises[0], rng)
        skies.append(to_matrices(instrument.noisy([sky], [noise]).spectra, 64))
        assert not find_mismatch(stated, {(0, 0): skies[-1]}, (0, 0), replace(REAL_SKY, noise=0.01))
    mean = {(0, 0): np.mean(skies, axis=0)}
    assert not find_mismatch(stated, mean, (0, 0), replace(SIMULATED_SKY, noise=0.07), skies=50)
    spectra = np.array(skies)[:, stated.is_unmixed, 0, 0]
    require_distinct_skies(range(50), spectra, stated.sky_fraction)


@pytest.mark.parametrize("name", ["smica", "nilc"])
def test_plancks_maps_fit_their_description_and_no_other(real_data, tmp_path, name):
    folder = real_data / "planck_maps_nside128"
    data = {"file": folder / f"map_{name}_nside_128.fits", "unit": "uK"}
    honest = {
        "splits": [{"beam": 60, "noise": {"temperature": 30}, "data": data}],
        "mask": {"map": folder / "com_mask_cutoff_0.9_nside_128.fits", "apodization": 0},
        "cmb": {"tt": {"range": [2, 256], "width": 51}},
    }
    screen_data(tmp_path, **honest, pixel_window=real_data / "healpix_pixwin")
    with pytest.raises(InputError, match="`pixel_window`, which is set to false"):
        screen_data(tmp_path, **honest)


def test_wmaps_maps_fit_their_description(real_data, tmp_path):
    folder, bins = real_data / "wmap7_nside32", {"range": [2, 64], "width": 9}

    def band(name, beam, **noise):
        file = folder / f"wmap_band_iqumap_r9_7yr_{name}_v4_udgraded32.fits"
        data = {"file": file, "unit": "mK", "polarization_convention": "COSMO"}
        return {"beam": beam, "noise": noise, "data": data}

    v = band("V", 21, temperature=450, polarization=630)
    w = band("W", 13, temperature=620, polarization=730, knee=24)
    mask = folder / "wmap_temperature_analysis_mask_r9_7yr_v4_udgraded32.fits"
    common = {"nside": 32, "lmax": 64, "pixel_window": real_data / "healpix_pixwin"}
    common |= {"mask": {"map": mask, "apodization": 0}, "cmb": {"tt": bins, "te": bins, "ee": bins}}
    for splits in [v], [w], [v, w]:
        screen_data(tmp_path, **common, splits=splits)
    with pytest.raises(InputError, match="hold the same map"):
        screen_data(tmp_path, **common, splits=[v, v])
