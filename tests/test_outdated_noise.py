"""Which released builds could have accepted maps that made their results wrong."""

from dataclasses import replace
from pathlib import Path

import pytest

import cmblenslike
from cmblenslike.dataset.outdated import known_faults

OURS, FILES = {"data": {"file": "a"}}, {"data": {"file": "a"}, "simulations": {"files": "%d"}}


@pytest.mark.parametrize(
    ("changes", "is_off"),
    [
        ({"splits": [OURS]}, True),
        ({"splits": [OURS], "mismatch_allowed": None}, False),
        ({"splits": [OURS], "cmb": {}, "simulations": {"power_matching": 8}}, False),
        ({"splits": [FILES]}, False),
        ({"splits": [FILES], "covariance": "analytic"}, True),
        ({"splits": [FILES], "mismatch_allowed": "any"}, True),
    ],
)
def test_a_mismatch_that_mattered_is_named(changes, is_off):
    settings = {"lmax": 2000, "mismatch_allowed": "noise", "cmb": {"ee": {}}, "covariance": "mixed"}
    settings |= changes
    record = {"versions": {"cmblenslike": "0.2.0"}, "command": "build", "settings": settings}
    dataset = cmblenslike.load(Path(__file__).parent / "released/2/dataset.npz")
    faults = known_faults(replace(dataset, provenance=record))
    assert any("mismatch_allowed" in fault for fault in faults) == is_off
