"""Builds on CAR from files that pixell wrote, beside the same simulated skies on HEALPix."""

import healpy
import numpy as np
import pytest
from lensed_harmonics import lens
from pixell import curvedsky, enmap
from small_universe import small_universe

from cmblenslike import InputError
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.maps.harmonics import draw, multiply, unit_normal
from cmblenslike.theory.spectra import ARCMIN, gaussian_beam

NSIDE, LMAX, SKY_LMAX, COUNT, BEAM, LEVEL = 32, 56, 95, 8, 120, 60
SHAPE, WCS = enmap.band_geometry(np.radians([-75, 30]), res=np.pi / 96)
BINS = {"range": [10, 54], "width": 15}
ANALYSIS = {
    "lmax": LMAX,
    "pixel_window": False,
    "cmb": dict.fromkeys(["tt", "te", "ee"], BINS),
    "lensing": {"cmb_range": [10, LMAX], "bins": {"edges": [4, 20, 40]}},
    "simulations": {"count": COUNT},
    "covariance": "analytic",
}


def taper(declination, right_ascension):
    """A smooth mask that both kinds of pixels can have."""
    right_ascension = (right_ascension + 180) % 360 - 180
    inside = np.minimum(50 - np.abs(declination + 22), 130 - np.abs(right_ascension))
    return np.sin(np.pi / 2 * np.clip(inside / 20, 0, 1)) ** 2


def write_car(path, harmonics):
    maps = curvedsky.alm2map(harmonics, enmap.zeros((3, *SHAPE), WCS))[..., 20:170]
    maps[2] *= -1
    enmap.write_map(str(path), maps, extra={"BUNIT": "uK", "POLCCONV": "IAU"})


def write_healpix(path, harmonics):
    header = [("POLCCONV", "COSMO")]
    healpy.write_map(path, healpy.alm2map(harmonics, NSIDE), column_units="uK", extra_header=header)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("both"), np.random.default_rng(3)
    for index in range(COUNT + 1):
        unlensed = draw(small_universe().unlensed, "pte", 200, rng)
        lensed = lens(unlensed[1:], unlensed[:1], lmax=SKY_LMAX, threads=1)
        noise = LEVEL * ARCMIN * np.sqrt([[1], [2], [2]]) * unit_normal(3, SKY_LMAX, rng)
        harmonics = multiply(lensed, gaussian_beam(BEAM, SKY_LMAX)) + noise
        write_car(folder / f"car_{index}.fits", harmonics)
        write_healpix(folder / f"healpix_{index}.fits", harmonics)
    mask = enmap.enmap(taper(*np.degrees(enmap.posmap(SHAPE, WCS))), WCS)
    enmap.write_map(str(folder / "car_mask.fits"), mask)
    places = healpy.pix2ang(NSIDE, np.arange(12 * NSIDE**2), lonlat=True)
    healpy.write_map(folder / "healpix_mask.fits", taper(*places[::-1]))
    inverse = enmap.pixsizemap(SHAPE, WCS) / (LEVEL * ARCMIN) ** 2
    enmap.write_map(str(folder / "ivar.fits"), inverse, extra={"BUNIT": "uK^-2"})
    return folder


def settings(folder, kind="car", split=None, **changes):
    own = {"beam": BEAM, "noise": {"temperature": LEVEL}, "data": f"{kind}_{COUNT}.fits"}
    values = {"nside": NSIDE}
    if kind == "car":
        values = {"car": "car_0.fits"}
        own["noise"] = {"variance": {"file": "ivar.fits", "inverse": True}}
    values["splits"] = [own | {"simulations": {"files": f"{kind}_%d.fits"}} | (split or {})]
    values["mask"] = {"map": f"{kind}_mask.fits", "apodization": 0}
    return BuildSettings.from_dict(ANALYSIS | values | changes, folder=folder)


def built(wanted, store):
    return build(wanted, store, fiducial=small_universe(), progress=False).dataset


def test_the_same_skies_give_the_same_data_set_on_both(folder, tmp_path):
    car, healpix = (built(settings(folder, kind), tmp_path) for kind in ("car", "healpix"))
    errors = [np.sqrt(np.diag(dataset.covariance())) for dataset in (car, healpix)]
    assert np.abs((car.values - healpix.values) / errors[1]).max() < 0.05
    np.testing.assert_allclose(*errors, rtol=0.01)


def test_a_wrong_sign_of_u_is_caught_on_car(folder, tmp_path):
    enmap.write_map(str(tmp_path / "bare.fits"), enmap.read_map(str(folder / "car_8.fits")))
    data = {"file": tmp_path / "bare.fits", "unit": "uK", "polarization_convention": "COSMO"}
    with pytest.raises(InputError, match="polarization_convention"):
        built(settings(folder, split={"data": data}), tmp_path)


def test_our_skies_on_a_patch_pass_the_checks_of_real_maps(folder, tmp_path):
    wanted = settings(folder, split={"simulations": None}, lensing=None, mask={"apodization": 900})
    dataset = built(wanted, tmp_path)
    residuals = dataset.values - dataset.predict(small_universe().lensed)
    assert residuals @ np.linalg.solve(dataset.covariance(), residuals) < 27  # 9 bins: p = 0.001.


def test_coloured_noise_on_a_band_takes_its_bias_from_the_simulations(tmp_path):
    noise = {"temperature": 3000, "knee": 50, "slope": 3}
    values = {"car": {"resolution": 120, "declination": [-60, 0]}, "mask": {"apodization": 900}}
    values |= {"lmax": 56, "splits": [{"beam": 60, "noise": noise}], "cmb": {"tt": BINS}}
    values |= {"simulations": {"count": 8, "input_lmax": 100}}
    wanted = BuildSettings.from_dict(values)
    result = build(wanted, tmp_path, fiducial=small_universe(), progress=False)
    model = result.dataset.predict(small_universe().lensed)
    np.testing.assert_allclose(result.simulations["tt"].mean(axis=0), model, rtol=1e-4)
    assert ("tt", "tt") in result.dataset.terms["monte_carlo"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"nside": NSIDE}, "either nside for HEALPix maps, or car"),
        ({"car": None}, "either nside for HEALPix maps, or car"),
        ({"car": "healpix_0.fits"}, "healpix_0.fits is not a CAR map"),
        ({"car": {"resolution": 7}}, "do not fit evenly"),
        ({"car": {"resolution": 0.1}}, "above the limit"),
        ({"car": {"resolution": 120}}, "car_8.fits has CAR .* but the settings say CAR"),
        ({"car": {"file": "car_0.fits", "declination": [50, 60]}}, "at least two rows"),
        ({"car": {"file": "car_0.fits", "right_ascension": [100, 260]}}, "not one piece"),
        ({"car": None, "nside": NSIDE}, "car_8.fits has CAR .* but the settings say nside 32"),
        ({"mask": None}, "car needs mask.apodization"),
        ({"mask": {"map": "healpix_mask.fits", "apodization": 0}}, "mask.fits has nside 32"),
        ({"coordinates": "galactic"}, "different coordinates"),
        ({"lmax": 65}, "needs finer pixels: CAR .* allows 64"),
    ],
)
def test_bad_geometry_is_refused(folder, tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        built(settings(folder, **changes), tmp_path)
