"""Noise that is not as stated, in maps that healpy and pixell simulated to their pixels' limit."""

import healpy as hp
import numpy as np
import pytest
from pixell import curvedsky, enmap
from small_universe import small_universe

from cmblenslike import InputError
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings

NSIDE, LAST, BEAM, LEVEL = 64, 191, 60, 2500
ELL = np.arange(LAST + 1)
LONGITUDE, LATITUDE = np.radians(hp.pix2ang(NSIDE, np.arange(12 * NSIDE**2), lonlat=True))
PATTERN = 1 + 0.6 * np.sin(LONGITUDE)
VARIANCE = (LEVEL / hp.nside2resol(NSIDE, arcmin=True)) ** 2
BINS = {"range": [38, 127], "width": 30}
TAU_NL = {"estimator": "temperature", "cmb_range": [12, 128], "range": [1, 6], "modulated": 4}
SETTINGS = {
    "nside": NSIDE,
    "lmax": 128,
    "pixel_window": False,
    "deboosted": True,
    "mask": {"sky_fraction": 0.8, "apodization": 300},
    "simulations": {"count": 8, "input_lmax": 256},
}


def harmonics(seed, factor=1, dust=0):
    np.random.seed(seed)  # noqa: NPY002
    spectra = [small_universe().lensed[n][: LAST + 1] * factor for n in ("tt", "ee", "bb", "te")]
    spectra[1] = spectra[1] + dust
    beam = hp.gauss_beam(np.radians(BEAM / 60), LAST)
    return np.array([hp.almxfl(row, beam) for row in hp.synalm(spectra, new=True)])


def sky(seed=0, **options):
    return hp.alm2map(harmonics(seed, **options), NSIDE)


def noise(seed, level=LEVEL):
    unit = np.random.default_rng(seed).normal(size=(3, 12 * NSIDE**2))
    return unit * np.sqrt([[1], [2], [2]]) * level / hp.nside2resol(NSIDE, arcmin=True)


def split(path, maps, level=LEVEL, **stated):
    header = [("POLCCONV", "COSMO")]
    hp.write_map(path, maps, column_units="uK", extra_header=header, overwrite=True)
    return {"data": path, "beam": BEAM, "noise": stated or {"temperature": level}}


def inverse(path, values):
    hp.write_map(path, values, column_units="uK^-2", overwrite=True)
    return {"file": path, "inverse": True}


def built(folder, *splits, **changes):
    settings = BuildSettings.from_dict(SETTINGS | {"splits": splits} | changes)
    return build(settings, folder / "store", fiducial=small_universe(), progress=False).dataset


def chi_squared(dataset):
    residuals = dataset.values - dataset.predict(small_universe().lensed)
    return residuals @ np.linalg.solve(dataset.covariance(), residuals)


@pytest.mark.parametrize("stated", ["even", "flipped", "true"])
def test_a_pattern_of_noise_does_not_pass_for_a_modulation(tmp_path, stated):
    maps, path = sky() + np.sqrt(PATTERN) * noise(1), tmp_path / "data.fits"
    pattern = {"even": 1 + 0 * PATTERN, "flipped": 2 - PATTERN, "true": PATTERN}[stated]
    own = split(path, maps, variance=inverse(tmp_path / "ivar.fits", 1 / (VARIANCE * pattern)))
    if stated == "true":
        assert built(tmp_path, own, tau_nl=TAU_NL).dipoles["tau_nl"].probability > 0.003
        return
    with pytest.raises(InputError, match=r"data\.fits\) have another pattern of noise.*`variance`"):
        built(tmp_path, own, tau_nl=TAU_NL, mismatch_allowed="any")
    assert not (tmp_path / "store").exists()


def test_a_modulation_as_strong_as_that_pattern_is_measured(tmp_path):
    maps = sky() * (1 + 0.3 * np.sin(LONGITUDE) * np.cos(LATITUDE)) + noise(1)
    dipole = built(tmp_path, split(tmp_path / "data.fits", maps), tau_nl=TAU_NL).dipoles["tau_nl"]
    np.testing.assert_allclose(dipole.vector, [0, 0.3, 0], atol=0.08)


def test_the_users_simulations_must_have_the_datas_pattern(tmp_path):
    def with_simulations(pattern):
        for index in range(8):
            split(tmp_path / f"cmb_{index}.fits", sky(index + 1))
            split(tmp_path / f"noise_{index}.fits", np.sqrt(pattern) * noise(index + 2))
        files = {"files": tmp_path / "cmb_%d.fits", "noise": tmp_path / "noise_%d.fits"}
        return built(
            tmp_path, own | {"simulations": files}, tau_nl=TAU_NL, simulations={"count": 8}
        )

    own = split(tmp_path / "data.fits", sky() + np.sqrt(PATTERN) * noise(1))
    with pytest.raises(InputError, match="simulations with other noise than the data's"):
        with_simulations(1)
    assert with_simulations(PATTERN).dipoles["tau_nl"].probability > 0.003


def test_a_flipped_map_of_weights_on_car_is_refused(tmp_path):
    shape, wcs = enmap.band_geometry(np.radians([-70, 20]), res=np.pi / 192)
    pattern = 1 + 0.6 * np.sin(enmap.posmap(shape, wcs)[1])
    variance = np.radians(LEVEL / 60) ** 2 / enmap.pixsizemap(shape, wcs) * pattern
    maps = curvedsky.alm2map(harmonics(0)[0], enmap.zeros(shape, wcs))
    maps += np.sqrt(variance) * np.random.default_rng(1).normal(size=shape)
    enmap.write_map(str(tmp_path / "data.fits"), maps, extra={"BUNIT": "uK"})

    def with_weights(weights):
        path = tmp_path / "ivar.fits"
        enmap.write_map(str(path), enmap.enmap(weights, wcs), extra={"BUNIT": "uK^-2"})
        own = {"data": tmp_path / "data.fits", "beam": BEAM}
        own["noise"] = {"variance": {"file": path, "inverse": True}}
        patch = {"nside": None, "car": own["data"], "mask": {"apodization": 400}}
        return built(tmp_path, own, tau_nl=TAU_NL, **patch)

    with pytest.raises(InputError, match="another pattern of noise"):
        with_weights(1 / variance[:, ::-1])
    assert with_weights(1 / variance).dipoles["tau_nl"].probability > 0.003


def test_splits_pass_by_themselves_but_not_beside_their_coadd(tmp_path):
    maps = [sky() + noise(seed, 400) for seed in range(4)]
    splits = [split(tmp_path / f"{n}.fits", own, 400) for n, own in enumerate(maps)]
    assert chi_squared(built(tmp_path, *splits, cmb={"ee": BINS})) < 16  # 3 bins: p = 0.001.
    coadd = split(tmp_path / "coadd.fits", np.mean(maps, axis=0), 200)
    with pytest.raises(InputError, match=r"3\.fits and .*coadd\.fits hold .* leave out any copy"):
        built(tmp_path, *splits, coadd, cmb={"ee": BINS}, mismatch_allowed="any")
    with pytest.raises(InputError, match="noise that the splits share"):
        built(tmp_path, *splits[:2], coadd, cmb={"ee": BINS})


def test_noise_that_two_of_many_splits_partly_share_is_found(tmp_path):
    noises = [noise(seed, 400) for seed in range(6)]
    noises[5] = 0.4 * noises[2] + np.sqrt(1 - 0.4**2) * noises[5]
    splits = [split(tmp_path / f"{n}.fits", sky() + own, 400) for n, own in enumerate(noises)]
    with pytest.raises(InputError, match=r"splits 3, 6 has 0\.[56]\d* times .* the splits share"):
        built(tmp_path, *splits, cmb={"ee": BINS})


@pytest.mark.parametrize("allowed", [None, "noise", "any"])
@pytest.mark.parametrize("stated", [320, 4000])
def test_no_option_accepts_wrong_noise_that_would_be_subtracted(tmp_path, stated, allowed):
    own = split(tmp_path / "data.fits", sky() + noise(1, 400), stated)
    with pytest.raises(InputError, match="`noise`") as refusal:
        built(tmp_path, own, cmb={"ee": BINS}, mismatch_allowed=allowed)
    assert "mismatch_allowed" not in str(refusal.value)


def test_other_noise_is_offered_and_right_where_the_simulations_carry_it(tmp_path):
    for index in range(12):
        split(tmp_path / f"{index}.fits", sky(index + 1) + noise(index + 2, 400))
    own = split(tmp_path / "data.fits", sky() + noise(1, 400), 280)
    own["simulations"] = {"files": tmp_path / "%d.fits"}
    common = {"cmb": {"ee": BINS}, "simulations": {"count": 12}}
    with pytest.raises(InputError, match="set `mismatch_allowed: noise`"):
        built(tmp_path, own, **common)
    with pytest.raises(InputError, match="no option accepts"):
        built(tmp_path, own, **common, mismatch_allowed="noise", covariance="analytic")
    assert chi_squared(built(tmp_path, own, **common, mismatch_allowed="noise")) < 16


@pytest.mark.parametrize("fault", [{"factor": ELL > 32}, {"dust": 0.3 * (ELL < 30)}])
def test_multipoles_that_are_not_used_are_not_judged(tmp_path, fault):
    own = split(tmp_path / "data.fits", sky(**fault) + noise(1, 20), 20)
    bins = {"range": [48, 127], "width": 40}
    dataset = built(tmp_path, own, cmb=dict.fromkeys(["tt", "te", "ee"], bins))
    assert chi_squared(dataset) < 22  # 6 bins: p = 0.001.
    with pytest.raises(InputError, match="l = 16 to 31"):
        built(tmp_path, own, cmb=dict.fromkeys(["tt", "ee"], bins | {"range": [8, 127]}))
