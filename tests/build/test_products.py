"""The files of ``build --maps``, as healpy and pixell read them, and the report of those builds."""

import json
import subprocess
import sys
import time

import healpy as hp
import numpy as np
import pytest
from astropy.io import fits
from cross_correlation import cross_amplitudes, survey
from manual import ROOT
from manual import run as run_page
from pixell import enmap
from scipy import stats
from small_builds import LENSING, MASK, TAU_NL, run, split
from typer.testing import CliRunner

from cmblenslike import load
from cmblenslike.base.errors import InputError
from cmblenslike.build.products import MapOutputs, map_outputs
from cmblenslike.build.report import plot_report
from cmblenslike.build.settings import BuildSettings
from cmblenslike.cli import app
from cmblenslike.maps.fits.writing import Notes, write_mask
from cmblenslike.maps.geometry.car import Car
from cmblenslike.maps.harmonics import draw

COUNT, EDGES = 8, np.array([10, 40, 120])


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return run(
        tmp_path_factory.mktemp("store"),
        COUNT,
        splits=[split(10)],
        mask=MASK,
        cmb={"tt": {"range": [10, 249], "width": 60}},
        lensing=LENSING | {"n0": "monte_carlo", "linear_corrections": False, "map_lmax": 200},
        tau_nl=TAU_NL | {"range": [1, 12], "modulated": 3},
        covariance="analytic",
    )


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    folder = tmp_path_factory.mktemp("maps")
    MapOutputs(folder, COUNT, replace=False).write(result)
    return folder


def read(folder, name):
    return hp.read_alm(folder / f"{name}_alm.fits")


@pytest.mark.parametrize("galaxy_mask", [None, survey()], ids=["whole", "part"])
def test_kappa_crossed_with_galaxies_returns_the_input(folder, galaxy_mask):
    ratios = cross_amplitudes(folder / "lensing", range(COUNT), EDGES, galaxy_mask).mean(axis=1)
    assert stats.sem(ratios) < 0.02
    assert ratios.mean() == pytest.approx(1, abs=4 * stats.sem(ratios))


def test_kappa_goes_on_past_the_bins_to_map_lmax(folder, tmp_path):
    own, past = folder / "lensing", slice(130, 201)
    assert hp.Alm.getlmax(len(read(own, "data"))) == 200
    ratios = cross_amplitudes(own, range(COUNT), np.array([130, 200]), None)[:, 0]
    assert ratios.mean() == pytest.approx(1, abs=4 * stats.sem(ratios)) and ratios.std() < 0.06
    noise, fiducial, _ = hp.read_cl(own / "noise_cl.fits")
    power = hp.alm2cl(read(own, "data")) / fits.getval(own / "mask.fits", "W2", ext=1)
    assert np.mean(power[past] / (noise + fiducial)[past]) == pytest.approx(1, abs=0.08)
    assert noise[120:126].mean() == pytest.approx(noise[114:120].mean(), rel=0.15)
    with pytest.raises(InputError, match="map_lmax must be from the end of the bins, 119, to 511"):
        run(tmp_path, COUNT, lensing=LENSING | {"map_lmax": 512})


def test_the_manuals_cross_spectrum_is_near_one(folder, tmp_path, monkeypatch):
    (tmp_path / "maps").symlink_to(folder)
    monkeypatch.chdir(tmp_path)
    assert run_page(ROOT / "docs/maps.md")["ratio"] == pytest.approx(1, abs=0.1)


def test_the_manuals_cross_spectrum_is_near_one_on_a_patch_of_car(tmp_path, monkeypatch):
    patch = {"resolution": 27, "declination": [-60, 10], "right_ascension": [-70, 70]}
    result = run(
        tmp_path / "store",
        COUNT,
        nside=None,
        car=patch,
        splits=[split(5)],
        mask={"apodization": 300},
        lensing=LENSING | {"bins": {"edges": [10, 120]}, "linear_corrections": False},
        covariance="analytic",
    )
    MapOutputs(tmp_path / "maps", 1, replace=False).write(result)
    monkeypatch.chdir(tmp_path)
    # A mean over the file's pixels would give the patch's share of the sky, which is 0.2.
    assert run_page(ROOT / "docs/maps.md")["ratio"] == pytest.approx(1, abs=0.3)


def test_a_build_that_stops_among_its_maps_carries_on_with_the_same_command(tmp_path):
    tau_nl = {"estimator": "temperature", "cmb_range": [2, 16], "range": [1, 4], "modulated": 2}
    values = {"nside": 8, "lmax": 16, "splits": [split()], "tau_nl": tau_nl, "blind": True}
    values |= {"reconstructions": {"low": {"like": "tau_nl", "cmb_range": [2, 12]}}}
    (tmp_path / "a.yaml").write_text(json.dumps(values | {"simulations": {"count": 8}}))
    arguments = ["build", "a.yaml", "-o", "a.npz", "--maps", "maps", "--map-simulations", "8"]
    command = [sys.executable, "-c", "from cmblenslike.cli import app; app()", *arguments]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while process.poll() is None and not (tmp_path / "maps/tau_nl/mask.fits").exists():
            time.sleep(0.002)
        process.kill()
    assert (tmp_path / "maps/tau_nl/mask.fits").exists() and not (tmp_path / "a.npz").exists()
    subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "a.npz").exists()
    assert (tmp_path / "maps/low/simulation_0007_alm.fits").exists()
    with pytest.raises(InputError, match="already exists"):
        map_outputs(tmp_path / "maps", BuildSettings.from_file(tmp_path / "a.yaml"))


def test_the_measured_response_is_a_small_correction(folder):
    # Otherwise it could hide a wrong unit, or a wrong mean of the mask.
    for name in "lensing", "tau_nl":
        response = hp.read_cl(folder / name / "noise_cl.fits")[2]
        assert np.median(response) == pytest.approx(1, abs=0.05)
        assert fits.getval(folder / name / "data_alm.fits", "MCNORM", ext=1)


@pytest.mark.parametrize(("name", "signal"), [("lensing", 1), ("tau_nl", 0)])
def test_the_power_of_data_and_simulations_is_the_stated_noise_and_signal(folder, name, signal):
    noise, fiducial, _ = hp.read_cl(folder / name / "noise_cl.fits")
    mask = hp.read_map(folder / name / "mask.fits")
    mean_square = fits.getval(folder / name / "mask.fits", "W2", ext=1)
    assert mean_square == pytest.approx(np.mean(mask**2), rel=1e-5)
    ell = np.arange(10 * signal + 1, len(noise))
    modes = 2 * ell + 1
    for skies in ["data"], [f"simulation_{number:04d}" for number in range(COUNT)]:
        power = np.mean([hp.alm2cl(read(folder / name, sky)) for sky in skies], axis=0)
        ratio = power[ell] / mean_square / (noise + signal * fiducial)[ell]
        # The noise's own Monte Carlo error is that of about 4 skies.
        error = np.sqrt(2 / (modes.sum() * mean_square) * (1 / len(skies) + 1 / 4))
        assert np.average(ratio, weights=modes) == pytest.approx(1, abs=0.03 + 3 * error)


def test_a_modulated_sky_gains_the_mask_times_its_input(folder):
    own = folder / "tau_nl"
    mask, truth = hp.read_map(own / "mask.fits"), read(own, "modulated_0001_input")
    expected = hp.map2alm(mask * hp.alm2map(truth, 128), 12, iter=0)
    gained = read(own, "modulated_0001") - read(own, "simulation_0001")
    assert np.linalg.norm(gained - expected) < 0.2 * np.linalg.norm(expected)


def test_the_report_has_every_picture_and_no_empty_one(result, tmp_path):
    figure = plot_report(result, tmp_path / "report.png")
    axes = [axes for part in figure.subfigs for axes in part.axes]
    assert all(each.has_data() for each in axes)
    titles = [each.get_title() for each in axes]
    for start in "T of", "Q of", "U of", "Convergence of the data", "Dipole in tau_nl", "TT:":
        assert sum(title.startswith(start) for title in titles) == 1
    areas = [part.bbox_relative.width * part.bbox_relative.height for part in figure.subfigs]
    assert sum(areas) > 0.95
    matrix = axes[titles.index("Correlation: the data set")]
    assert [label.get_text() for label in matrix.get_xticklabels()][:2] == ["40", "100"]


def test_the_command_on_a_map_of_temperature_alone(tmp_path, monkeypatch, fiducial):
    monkeypatch.chdir(tmp_path)
    sky = draw(fiducial.lensed, "t", 32, np.random.default_rng(0))[0].astype(complex)
    hp.write_map("t.fits", hp.alm2map(sky, 16), column_units="uK", coord="C")
    (tmp_path / "a.yaml").write_text(
        "{nside: 16, lmax: 32, pixel_window: false, simulations: {count: 8},"
        " splits: [{data: t.fits, beam: 0, noise: {temperature: 1}}],"
        " tau_nl: {cmb_range: [2, 32], range: [1, 5], modulated: 2},"
        " reconstructions: {Low: {like: tau_nl, cmb_range: [2, 16]}}}"
    )

    def build(*options):
        arguments = ["build", "a.yaml", "--store", "s", *options]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).output

    def files():
        return {path.name for path in (tmp_path / "maps/low").iterdir()}

    assert "Dipole of the modulation in low" in build(
        "-oa.npz", "--maps=maps", "--map-simulations=1"
    )
    assert load("a.npz").dipoles.keys() == {"tau_nl", "low"}
    plain = {"data_alm.fits", "mean_field_alm.fits", "mask.fits", "noise_cl.fits"}
    skies = {f"{n}_alm.fits" for n in ("simulation_0000", "modulated_0000", "modulated_0000_input")}
    assert files() == plain | skies
    header = fits.getheader("maps/low/data_alm.fits", 1)
    stated = [header[key] for key in ("COORDSYS", "ESTIMATR", "LMAX_T", "SIMULATE")]
    assert stated == ["C", "temperature", 16, False]
    refused = {
        "already exists": ["--maps=maps"],
        "give 0 to 8": ["--maps=other", "--map-simulations=9"],
        "give --maps too": ["--map-simulations=1"],
        "not a writable folder": ["--maps=t.fits"],
    }
    for message, options in refused.items():
        with pytest.raises(InputError, match=message):
            build("-ob.npz", *options)
    assert not (tmp_path / "b.npz").exists()
    (tmp_path / "maps/low/galaxies.fits").touch()
    build("-oa.npz", "--maps=maps", "--force")
    assert files() == plain | {"galaxies.fits"}


def test_pixell_finds_a_car_mask_in_its_place(tmp_path):
    car = Car.from_resolution(120, latitudes=(-50, 10), longitudes=(330, 40))
    x, y, z = car.directions(np.arange(car.npix)).T
    write_mask(tmp_path / "mask.fits", x + 2 * y + 3 * z, car, "equatorial", Notes())
    image = enmap.read_map(str(tmp_path / "mask.fits"))
    latitude, longitude = image.posmap()
    expected = np.cos(latitude) * (np.cos(longitude) + 2 * np.sin(longitude)) + 3 * np.sin(latitude)
    np.testing.assert_allclose(image, expected, atol=1e-6)
