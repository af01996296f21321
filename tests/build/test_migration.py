"""Stores that the releases made open whole and finish their builds. Never remake those files."""

import os
import shutil
import subprocess
import sys
import tarfile
import time
import warnings
from pathlib import Path

import healpy
import numpy as np
import pytest

from cmblenslike.base.files import read_archive, write_archive
from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.build.migration import EarlierStoreWarning
from cmblenslike.build.run import build, estimate_cost
from cmblenslike.build.settings import BuildSettings

RELEASED = Path(__file__).parents[1] / "released"
OF_BOTH = ["optimal", "masked_bb", "files", "unset_input_lmax"]
CASES = [f"{v}/{name}" for v in "12" for name in OF_BOTH] + ["2/car_splits", "2/named"]
pytestmark = pytest.mark.filterwarnings("ignore::cmblenslike.build.migration.EarlierStoreWarning")


@pytest.fixture
def unpacked(tmp_path):
    def unpack(case):
        version, name = case.split("/")
        with tarfile.open(RELEASED / version / "builds.tar.xz") as archive:
            own = [member for member in archive if member.name.startswith(f"./{name}/")]
            archive.extractall(tmp_path, own, filter="data")
        return tmp_path / name

    return unpack


def settings_in(folder, **changes):
    return BuildSettings.from_dict(read_yaml(folder / "build.yaml") | changes, folder=folder)


def built(folder, store="finished", **changes):
    return build(settings_in(folder, **changes), folder / store, progress=False).dataset


def left_to_do(folder, **changes):
    return estimate_cost(settings_in(folder, **changes), folder / "finished").tasks


def old_files(store):
    folders = [note.parent for note in store.glob("*/settings.json")]
    return {path: path.read_bytes() for own in folders for path in own.rglob("*") if path.is_file()}


def assert_as_released(dataset, folder):
    released = np.load(folder / "result.npz")
    # The reduction has since been mended, which moves version 0.1's BB by 0.08 of its error.
    assert np.abs((dataset.values - released["values"]) / released["errors"]).max() < 0.1


@pytest.mark.parametrize("case", CASES)
def test_a_store_opens_whole_and_a_half_finished_one_ends_the_same(unpacked, case):
    folder = unpacked(case)
    before = old_files(folder / "finished")
    # Earlier versions did not keep the data's power for matching.
    assert left_to_do(folder) == ("files" in case)
    with pytest.warns(EarlierStoreWarning, match="records were migrated"):
        whole = built(folder)
    assert_as_released(whole, folder)
    assert old_files(folder / "finished") == before
    resumed = built(folder, "half_finished")
    errors = np.sqrt(np.diag(whole.covariance()))
    assert np.abs((resumed.values - whole.values) / errors).max() < 0.01
    if whole.tau_nl:
        errors = np.sqrt(np.diag(whole.tau_nl.covariance))
        assert np.abs((resumed.tau_nl.estimates - whole.tau_nl.estimates) / errors).max() < 0.01


@pytest.mark.parametrize("case", ["1/masked_bb", "1/unset_input_lmax", "2/named"])
def test_it_is_migrated_once_and_the_old_folders_may_then_go(unpacked, case):
    folder = unpacked(case)
    first = built(folder)
    for note in list(folder.glob("finished/*/settings.json")):
        shutil.rmtree(note.parent)
    records = set(folder.rglob("*.npz"))
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        again = built(folder)
    assert not any("were migrated" in str(own.message) for own in said)
    assert set(folder.rglob("*.npz")) == records
    np.testing.assert_array_equal(again.values, first.values)


@pytest.mark.parametrize(
    ("case", "line"),
    [
        ("1/masked_bb", "mask.pure_b: false"),
        ("1/unset_input_lmax", "input_lmax: 1016"),
        ("2/files", "simulations.sky_lmax"),
    ],
)
def test_a_build_says_what_it_keeps_of_an_earlier_default(unpacked, case, line):
    with pytest.warns(EarlierStoreWarning, match=line):
        left_to_do(unpacked(case))


def test_the_tolerance_is_that_of_the_settings_whatever_is_on_disk(unpacked):
    folder = unpacked("1/optimal")
    assert built(folder).provenance["settings"]["filter"]["tolerance"] == 3e-3
    assert left_to_do(folder, filter={"kind": "optimal", "tolerance": 1e-3}) == 0
    assert left_to_do(folder, filter={"kind": "optimal", "tolerance": 1e-4}) == 11


@pytest.mark.parametrize(
    "changes",
    [
        {"mask": {"sky_fraction": 0.8, "apodization": 600}},
        {"mask": {"apodization": 600}},
        {"simulations": {"count": 8, "input_lmax": 32, "seed": 1}},
        {"simulations": {"count": 8, "input_lmax": 40}},
        {"coordinates": "ecliptic"},
        {"simulated_data": {"power": 2}},
    ],
)
def test_records_of_other_skies_are_not_taken(unpacked, changes):
    assert left_to_do(unpacked("2/optimal"), **changes) == 11


def test_only_the_estimator_that_has_changed_is_made_again(unpacked):
    folder = unpacked("2/optimal")
    lensing = read_yaml(folder / "build.yaml")["lensing"] | {"weights": "lensed"}
    assert left_to_do(folder, lensing=lensing) == 9  # Not tau_NL's two modulated skies.


def test_a_file_that_was_replaced_under_its_old_date_is_read_again(unpacked):
    folder = unpacked("1/files")
    path = folder / "maps/noise_a_5.fits"
    before, noise = path.stat(), healpy.read_map(path)
    healpy.write_map(path, noise[::-1], dtype="f4", column_units="uK", overwrite=True)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    np.testing.assert_allclose(built(folder).values, built(folder, "fresh").values, rtol=1e-4)


def test_records_of_data_whose_dipole_was_left_in_are_not_taken(unpacked):
    folder = unpacked("1/files")
    (path,) = folder.glob("finished/*/data-*")
    arrays, _ = read_archive(path, kind="build record", version=1)
    arrays["pseudo/tt"][2:4] *= 1.5
    write_archive(path, arrays, {}, kind="build record", version=1)
    assert_as_released(built(folder), folder)


def test_a_kill_during_the_migration_loses_nothing(unpacked):
    folder = unpacked("2/named")
    before = old_files(folder / "finished")
    command = [sys.executable, "-c", "from cmblenslike.cli import main; main()", "build"]
    with subprocess.Popen(
        [*command, "build.yaml", "-oa.npz", "--store=finished"], cwd=folder
    ) as job:
        while job.poll() is None and len(list(folder.glob("finished/*/key.json"))) < 2:
            time.sleep(0.001)
        job.kill()
    assert old_files(folder / "finished") == before and not (folder / "a.npz").exists()
    assert left_to_do(folder) == 0
    assert_as_released(built(folder), folder)


@pytest.mark.parametrize(("version", "count", "kept"), [("1", 8, 8), ("2", 101, 2)])
def test_the_first_released_stores_serve_every_record_that_they_have(
    tmp_path, version, count, kept
):
    shutil.copytree(RELEASED / version / "store", tmp_path / "finished")
    shutil.copy(RELEASED / "1/build.yaml", tmp_path)
    modulated = 2 * (version == "2")
    simulations = {"count": count, "input_lmax": 32}
    assert left_to_do(tmp_path, simulations=simulations) == count - kept + modulated
