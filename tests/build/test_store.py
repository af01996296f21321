"""Where a store keeps its records, in both versions of its format. Never remake the files."""

import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np

from cmblenslike.base.yaml_text import read_yaml
from cmblenslike.build.context import BuildContext
from cmblenslike.build.parallel import Ranks
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.store import Store
from cmblenslike.build.store.records import Task
from cmblenslike.maps.filter.optimal import DEFAULT_TOLERANCE

RELEASED = Path(__file__).parents[1] / "released"


def released_store(version, folder):
    shutil.copytree(RELEASED / version / "store", folder, dirs_exist_ok=True)
    (note,) = folder.glob("*/settings.json")
    return Store.for_work(folder, json.loads(note.read_text()))


def test_no_folder_gets_more_than_a_hundred_records_of_a_kind(tmp_path):
    store = Store.for_work(tmp_path, {})
    folders = Counter(store.path(Task("simulation", index)).parent for index in range(1050))
    assert sorted(folders.values()) == [50] + 10 * [100]


def test_version_1_records_past_the_first_hundred_are_found_where_they_lie(tmp_path):
    store = released_store("1", tmp_path)
    old, new = Task("simulation", 207), Task("simulation", 208)
    record = store.read(Task("simulation", 7))
    store.path(Task("simulation", 7)).rename(store.folder / old.file_name)
    assert store.lacking([old, new]) == [new]
    store.write(new, store.read(old))
    assert (store.folder / "00200" / new.file_name).is_file()
    np.testing.assert_array_equal(store.read(new)["filtered"], record["filtered"])


def test_a_begun_store_keeps_its_filters_tolerance_and_a_new_one_gets_the_default(tmp_path):
    def context(**stated):
        values = read_yaml(RELEASED / "1" / "build.yaml") | {
            "filter": {"kind": "optimal", **stated}
        }
        return BuildContext.from_settings(BuildSettings.from_dict(values), tmp_path, None, Ranks())

    new, begun = context(), context(tolerance=1e-3)
    assert new.settings.filter.tolerance == DEFAULT_TOLERANCE
    assert new.store != begun.store
    begun.store.folder.mkdir()
    assert context().store == begun.store
    assert context().settings.filter.tolerance == 1e-3


def test_a_store_of_version_2_opens_whole(tmp_path):
    store = released_store("2", tmp_path)
    tasks = [Task("data", 0), Task("simulation", 99), Task("simulation", 100)]
    assert set(map(store.path, tasks)) == set(tmp_path.rglob("*.npz"))
    for task in tasks:
        assert store.read(task)["estimate"]["lensing"].any()
