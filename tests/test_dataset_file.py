import json
from dataclasses import replace

import numpy as np
import pytest

from cmblenslike import InputError, JointLikelihood, load
from cmblenslike.base.files import atomic_write
from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL, bundled_datasets


@pytest.fixture
def saved(tmp_path):
    load("schmittfull2013").save(tmp_path / "data")
    return tmp_path / "data"


def rewrite(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    change(arrays)
    with path.open("wb") as stream:
        np.savez(stream, **arrays)


@pytest.mark.parametrize("name", bundled_datasets())
def test_a_saved_and_moved_data_set_is_the_same(name, tmp_path):
    original = load(name)
    original.save(tmp_path / "first.npz")
    copy = load((tmp_path / "first.npz").rename(tmp_path / "moved"))
    assert copy.provenance == original.provenance
    for options in ({}, {"use": ["pp", "tau_nl"], "cmb_marginalized": True}):
        first, second = (
            JointLikelihood(dataset, **options).chi_squared(
                dataset.fiducial.lensed, A_phiphi=1.1, tau_NL=400
            )
            for dataset in (original, copy)
        )
        assert first == second > 1


def test_a_truncated_file_is_refused(saved):
    saved.write_bytes(saved.read_bytes()[:50_000])
    with pytest.raises(InputError, match=f"{saved} is truncated"):
        load(saved)


def newer(arrays):
    header = json.loads(arrays["header.json"].item())
    arrays["header.json"] = np.bytes_(json.dumps(header | {"version": 99}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (newer, "format version 99.*upgrade cmblenslike"),
        (lambda arrays: arrays["tt/values"].put(7, np.nan), r"tt values holds NaN.*\[7\]"),
        (lambda arrays: arrays.pop("pp/windows"), "lacks 'windows'"),
        (lambda arrays: arrays.update({"covariance/E8/tt/pp": np.ones((2, 2))}), "E8 .* has shape"),
        (lambda arrays: arrays.update({"tt/values": np.array([print])}), "allow_pickle=False"),
    ],
)
def test_damaged_contents_are_named(saved, change, message):
    rewrite(saved, change)
    with pytest.raises(InputError, match=message):
        load(saved)


def test_another_kind_of_archive_is_refused():
    with pytest.raises(InputError, match="is a cmblenslike fiducial, not a data set"):
        load(PLANCK_FIDUCIAL)


def test_a_file_never_hides_behind_a_bundled_name(saved, monkeypatch):
    monkeypatch.chdir(saved.parent)
    replace(load(saved), simulated=False).save("low_noise")
    with pytest.raises(InputError, match="both a bundled data set and a file"):
        load("low_noise")
    assert not load("./low_noise").simulated


def test_an_interrupted_write_leaves_the_old_file(saved):
    before = saved.read_bytes()
    with pytest.raises(KeyboardInterrupt), atomic_write(saved) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
