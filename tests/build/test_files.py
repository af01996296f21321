"""Builds from FITS files, which hold simulated skies of the small universe."""

import os
import shutil
import threading

import healpy
import numpy as np
import pytest
import yaml
from lensed_harmonics import lens
from small_universe import small_universe

from cmblenslike import InputError
from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.dataset.bundled import SETTINGS
from cmblenslike.maps import fits
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.harmonics import draw, multiply, truncate
from cmblenslike.maps.masks import galactic_cut
from cmblenslike.theory.spectra import gaussian_beam

NSIDE, LMAX, COUNT, BEAM, LEVEL = 32, 64, 8, 120, 60
SKY_LMAX = 3 * NSIDE - 1
MASK = galactic_cut(Healpix(NSIDE), sky_fraction=0.8)
BINS = {"range": [8, 57], "width": 10}


@pytest.fixture(scope="module")
def skies():
    """The data first, then the simulations: signal harmonics, signal map, two noises, phi."""
    rng, result = np.random.default_rng(1), []
    sigma = LEVEL / healpy.nside2resol(NSIDE, arcmin=True) * np.array([[1], [2**0.5], [2**0.5]])
    for _ in range(COUNT + 1):
        unlensed = draw(small_universe().unlensed, "pte", 200, rng)
        lensed = lens(unlensed[1:], unlensed[:1], lmax=SKY_LMAX, threads=1)
        alm = multiply(lensed, gaussian_beam(BEAM, SKY_LMAX)).astype(complex)
        signal = healpy.alm2map(alm, NSIDE)
        result.append((alm, signal, sigma * rng.normal(size=(2, *signal.shape)), unlensed[0]))
    return result


def clean(path, maps):
    healpy.write_map(
        path, maps, column_units="uK", extra_header=[("POLCCONV", "COSMO")], dtype=np.float32
    )


def as_users_have_it(path, maps):
    """NESTED, kelvin, IAU, a monopole and dipole, and UNSEEN or NaN under the mask."""
    maps = maps * [[1e-6], [1e-6], [-1e-6]]
    maps[0] += 1e-3 * (1 + healpy.pix2vec(NSIDE, np.arange(maps.shape[1]))[0])
    maps[:, MASK == 0] = np.nan if "data" in path.name else healpy.UNSEEN
    header = [("POLCCONV", "IAU")]
    healpy.write_map(
        path,
        healpy.reorder(maps, r2n=True),
        nest=True,
        column_units="K_CMB",
        extra_header=header,
        dtype=np.float32,
    )


def written(folder, skies, write=clean, suffix=".fits"):
    folder.mkdir(exist_ok=True)
    healpy.write_map(folder / "mask.fits", MASK, dtype=np.float32)
    for index, (_, signal, noises, potential) in enumerate(skies):
        write(
            folder / (f"sim_{index + 9:03d}{suffix}" if index else f"data{suffix}"),
            signal + noises[0],
        )
        healpy.write_alm(
            str(folder / f"phi_{index + 9}.fits"), truncate(potential, 128).astype(complex)
        )
    split = {"beam": BEAM, "noise": {"temperature": LEVEL}, "data": f"data{suffix}"}
    return {
        "nside": NSIDE,
        "lmax": LMAX,
        "pixel_window": False,
        "splits": [split | {"simulations": {"files": f"sim_%03d{suffix}"}}],
        "mask": {"map": "mask.fits", "apodization": 600},
        "cmb": {"tt": BINS, "te": BINS, "ee": BINS},
        "lensing": {"cmb_range": [8, 64], "bins": {"edges": [2, 40]}, "linear_corrections": False},
        "simulations": {"count": COUNT, "first": 10, "potential": "phi_%d.fits"},
        "covariance": "analytic",
    }


def built(folder, values):
    settings = BuildSettings.from_dict(values, folder=folder)
    return build(settings, folder / "store", fiducial=small_universe(), progress=False)


@pytest.fixture(scope="module")
def reference(tmp_path_factory, skies):
    folder = tmp_path_factory.mktemp("clean")
    return built(folder, written(folder, skies)).dataset


def deviations(dataset, values):
    return np.abs(dataset.values - values) / np.sqrt(np.diag(dataset.covariance()))


def test_files_give_the_input_spectra_and_count_as_measured(reference):
    model = [b.predict(name, reference.fiducial.lensed) for name, b in reference.blocks.items()]
    assert deviations(reference, np.concatenate(model)).max() < 3.7
    assert lensing_estimator(reference).error < 1
    assert not reference.simulated
    assert ("tt", "ee") in reference.terms["monte_carlo"]


def test_a_second_map_is_tested_against_the_first_on_the_users_simulations(skies, tmp_path):
    values = written(tmp_path, skies) | {"cmb": {}}
    values["lensing"]["estimator"] = "temperature"
    (split,) = values["splits"]
    (tmp_path / "b").mkdir()
    for index, (_, signal, noises, _) in enumerate(skies):
        name = f"sim_{index + 9:03d}" if index else "data"
        clean(tmp_path / f"b/{name}.fits", signal + noises[1])
    clean(tmp_path / "b/gain.fits", 1.02 * skies[0][1] + skies[0][2][1])
    named = {name: {"like": "lensing", "maps": name} for name in ("b", "residual")}

    def tests_with(data):
        other = split | {"data": data, "simulations": {"files": "b/sim_%03d.fits"}}
        maps = {"b": {"splits": [other]}, "residual": {"difference": ["main", "b"]}}
        return built(tmp_path, values | {"maps": maps, "reconstructions": named}).dataset.null_tests

    same = tests_with("b/data.fits")
    assert same["b less lensing"].shift.error > 0 and same.probabilities.min() > 0.01
    assert tests_with("b/gain.fits")["null map residual"].failed


def test_each_simulation_but_the_first_is_read_once_beside_other_work(
    reference, skies, tmp_path, monkeypatch
):
    reads, read_map = [], fits.read_map

    def noted(file, **options):
        if isinstance(file, fits.SkyFile) and "sim" in file.path.name:
            reads.append((file.path.name, threading.current_thread() is threading.main_thread()))
        return read_map(file, **options)

    monkeypatch.setattr(fits, "read_map", noted)
    values = written(tmp_path, skies) | {"lensing": None}
    found = built(tmp_path, values).dataset
    assert reads[-COUNT:] == [(f"sim_{10 + n:03d}.fits", n == 0) for n in range(COUNT)]
    assert len(reads) <= COUNT + 3  # The check of the noise's pattern reads the first few too.
    np.testing.assert_array_equal(found.blocks["te"].values, reference.blocks["te"].values)


def test_other_conventions_give_the_same_data_set(reference, skies, tmp_path):
    folder = tmp_path / "100% done, 50%d"
    values = written(folder, skies, as_users_have_it, ".fits.gz")
    for index, (*_, potential) in enumerate(skies, 9):
        tables = truncate(np.array([potential * 0] * 3 + [potential], complex), 128)
        healpy.write_alm(str(folder / f"phi_{index}.fits"), list(tables), overwrite=True)
    with pytest.raises(InputError, match=r"table 1 of .*phi_10.fits has 0 times.*`potential: "):
        built(folder, values)
    values["simulations"]["potential"] = {"files": "phi_%d.fits", "table": 4}
    healpy.write_cl(folder / "beams.fits", [gaussian_beam(b, SKY_LMAX) for b in (5, BEAM)] * 2)
    values["splits"][0]["beam"] = {"file": "beams.fits", "column": "gradient"}
    dataset = built(folder, values).dataset
    assert deviations(reference, dataset.values).max() < 1e-3


def test_harmonics_with_a_dipole_plus_noise_maps_give_the_same_data_set(reference, skies, tmp_path):
    values = written(tmp_path, skies)
    for index, (alm, _, noises, _) in enumerate(skies[1:], 10):
        with_dipole = alm.copy()
        with_dipole[0, [0, 1, SKY_LMAX + 1]] = 1e5
        healpy.write_alm(str(tmp_path / f"cmb_{index}.fits"), list(with_dipole))
        clean(tmp_path / f"noise_{index}.fits", noises[0])
    values["splits"][0]["simulations"] = {
        "files": "cmb_%d.fits",
        "noise": "noise_%d.fits",
        "unit": "uK",
    }
    assert deviations(reference, built(tmp_path, values).dataset.values).max() < 0.02


def mislabelled(transform):
    return lambda path, maps: clean(path, transform(maps) if "data" in path.name else maps)


def unlabelled(path, maps):
    healpy.write_map(path, maps, dtype=np.float32)


def with_hole(path, maps):
    clean(
        path, np.where(np.arange(maps.shape[1]) == (0 if "013" in path.name else -1), np.nan, maps)
    )


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (mislabelled(lambda maps: maps * 1e-3), "data.fits has .* `unit`"),
        (mislabelled(lambda maps: healpy.reorder(maps, r2n=True)), "data.fits has .* `ordering`"),
        (
            mislabelled(lambda maps: maps * [[1], [1], [-1]]),
            "data.fits .* `polarization_convention`",
        ),
        (mislabelled(lambda maps: healpy.ud_grade(maps, 16)), "data.fits has nside 16"),
        (unlabelled, "header is silent, so set `unit`"),
        (with_hole, "sim_013.fits has NaN or UNSEEN pixels that the mask does not cut"),
    ],
)
def test_a_misread_map_stops_the_build_with_its_cause(skies, tmp_path, write, message):
    with pytest.raises(InputError, match=message):
        built(tmp_path, written(tmp_path, skies, write))


def test_a_missing_simulation_stops_the_build_before_any_work(skies, tmp_path):
    values = written(tmp_path, skies)
    (tmp_path / "sim_017.fits").unlink()
    with pytest.raises(InputError, match=r"sim_017\.fits"):
        built(tmp_path, values)
    assert not (tmp_path / "store").exists()


def replace_unnoticed(path, maps):
    """Put other maps in a file of the same size and date."""
    before = path.stat()
    path.unlink()
    clean(path, maps)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def test_a_replaced_file_is_never_served_from_the_store(reference, skies, tmp_path):
    values = written(tmp_path, skies)
    originals = {"sim_012.fits": skies[3], "data.fits": skies[0]}
    for name, (_, signal, noises, _) in originals.items():
        replace_unnoticed(tmp_path / name, signal + noises[1])
    distances = [deviations(reference, built(tmp_path, values).dataset.values).max()]
    for name, (_, signal, noises, _) in reversed(originals.items()):
        replace_unnoticed(tmp_path / name, signal + noises[0])
        distances.append(deviations(reference, built(tmp_path, values).dataset.values).max())
    assert min(distances[:2]) > 0.01
    assert distances[2] < 1e-6


@pytest.mark.parametrize("original", ["data.fits", "sim_011.fits"])
def test_a_sky_given_twice_is_known_in_any_form(skies, tmp_path, original):
    values, copy = written(tmp_path, skies) | {"lensing": None}, tmp_path / "sim_016.fits"
    shutil.copy(tmp_path / original, copy)
    with pytest.raises(InputError, match=f"sim_016.fits is a copy of .*{original}"):
        built(tmp_path, values)
    assert not list(tmp_path.glob("store/*/data-*"))
    copy.unlink()
    as_users_have_it(copy, healpy.read_map(tmp_path / original, field=None))
    with pytest.raises(InputError, match=f"sim_016.fits holds the same sky as .*{original}"):
        built(tmp_path, values)


def test_splits_may_share_their_signal_but_not_their_noise(skies, tmp_path):
    values = written(tmp_path, skies) | {"lensing": None}
    for index, (_, signal, noises, _) in enumerate(skies, 9):
        for name, maps in ("cmb", signal), ("a", noises[0]), ("b", noises[1]):
            clean(tmp_path / f"{name}_{index}.fits", maps)
    clean(tmp_path / "other.fits", skies[0][1] + skies[0][2][1])
    as_users_have_it(tmp_path / "same.fits", skies[0][1] + skies[0][2][0])

    def with_second(data, noise):
        splits = [
            values["splits"][0] | {"data": d, "simulations": {"files": "cmb_%d.fits", "noise": n}}
            for d, n in [("data.fits", "a_%d.fits"), (data, noise)]
        ]
        return built(tmp_path, values | {"splits": splits}).dataset

    dataset = with_second("other.fits", "b_%d.fits")
    model = [b.predict(name, dataset.fiducial.lensed) for name, b in dataset.blocks.items()]
    assert deviations(dataset, np.concatenate(model)).max() < 3.7
    for data, noise, named in [
        ("data.fits", "b_%d.fits", "data.fits"),
        ("same.fits", "b_%d.fits", "same.fits"),
        ("other.fits", "a_%d.fits", "a_10.fits"),
    ]:
        with pytest.raises(InputError, match=f"{named} hold the same map, or the same noise"):
            with_second(data, noise)


def test_a_template_removes_dust_from_the_data(skies, tmp_path):
    values = written(tmp_path, skies) | {"cmb": {}}
    values["lensing"]["estimator"] = "temperature"
    dust = np.random.default_rng(2).normal(size=len(MASK)) * (np.arange(len(MASK)) < 2000)
    healpy.write_map(tmp_path / "dust.fits", dust, column_units="MJy/sr", dtype=np.float32)
    results = {}
    values["filter"] = {"kind": "optimal", "tolerance": 0.01, "templates": ["dust.fits"]}
    for amount in 0, 150:
        (tmp_path / "data.fits").unlink()
        clean(
            tmp_path / "data.fits", skies[0][1] + skies[0][2][0] + amount * dust * [[1], [0], [0]]
        )
        results[amount] = lensing_estimator(built(tmp_path, values).dataset)
    assert results[150].value == pytest.approx(results[0].value, abs=0.01 * results[0].error)
    values["filter"]["templates"] = []
    with pytest.raises(InputError, match="foregrounds outside the mask"):
        built(tmp_path, values)


def test_the_npipe_example_runs_on_small_files_of_its_layout(skies, tmp_path):
    values = yaml.safe_load((SETTINGS / "npipe_tau_nl.yaml").read_text())
    for which, (name, split) in enumerate(zip("AB", values["splits"], strict=True)):
        folder = tmp_path / "npipe" / name
        folder.mkdir(parents=True)
        unlabelled(folder / "data.fits", 1e-6 * (skies[0][1] + skies[0][2][which]))
        for index, (_, signal, noises, _) in enumerate(skies[1:], 200):
            unlabelled(folder / f"cmb_{index:04d}.fits", 1e-6 * signal)
            unlabelled(folder / f"noise_{index:04d}.fits", 1e-6 * noises[which])
        split.update(beam=BEAM, noise={"temperature": LEVEL})
    unlabelled(tmp_path / "npipe" / "mask.fits", MASK)
    values.update(nside=NSIDE, lmax=LMAX, pixel_window=False, covariance="analytic")
    values["tau_nl"].update(cmb_range=[8, 64], range=[4, 20], modulated=4)
    values["filter"].update(tolerance=0.01)
    values["simulations"].update(count=COUNT, power_matching=4)
    result = built(tmp_path, values)
    spectrum = result.dataset.tau_nl
    errors = np.sqrt(np.diag(spectrum.covariance) + spectrum.monte_carlo_variance)
    assert np.abs(spectrum.estimates / errors).max() < 4
    assert result.reduction.modulation.calibration[4:21] == pytest.approx(1, abs=0.4)
