"""Where a store keeps its records."""

from collections import Counter

import numpy as np
import pytest

from cmblenslike import InputError
from cmblenslike.build.keys import fingerprint
from cmblenslike.build.store import Store
from cmblenslike.build.store.records import Task


def test_no_folder_gets_more_than_a_hundred_records_of_a_kind(tmp_path):
    store = Store.for_key(tmp_path, {})
    folders = Counter(store.path(Task("simulation", index)).parent for index in range(1050))
    assert sorted(folders.values()) == [50] + 10 * [100]


def test_a_paired_record_serves_an_unpaired_task_but_not_the_reverse(tmp_path):
    store, paired = Store.for_key(tmp_path, {}), [Task("simulation", index) for index in (0, 1)]
    unpaired = [Task("unpaired", task.index, served_by=task) for task in paired]
    store.write(paired[0], {"power": np.ones(1)})
    store.write(unpaired[1], {"power": np.zeros(1)})
    assert [store.read(task)["power"][0] for task in unpaired] == [1, 0]
    assert paired[1] not in store


def test_a_key_takes_an_array_only_as_its_fingerprint(tmp_path):
    with pytest.raises(InputError, match="Take a fingerprint"):
        Store.for_key(tmp_path, {"weights": np.ones(3)})
    assert (
        fingerprint(np.ones(3))
        == fingerprint(np.ones(3) + 1e-13)
        != fingerprint(np.ones(3) * 1.001)
    )
