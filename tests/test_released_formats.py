"""What users stored with a released version must keep opening whole. Never remake these files."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import cmblenslike
from cmblenslike.build.migration import EarlierStoreWarning
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.dataset.outdated import OutdatedDataSetWarning, known_faults
from cmblenslike.sampling.surrogate import Surrogate

FIRST = Path(__file__).parent / "released" / "1"


def test_a_data_set_of_version_1_is_saved_again_unchanged(tmp_path):
    with pytest.warns(OutdatedDataSetWarning, match="should be made again: a build's means"):
        dataset = cmblenslike.load(FIRST / "dataset.npz")
    assert list(dataset.parts) == ["tt", "pp", "tau_nl"] and dataset.lensing_alone
    dataset.save(tmp_path / "again.npz")
    with np.load(FIRST / "dataset.npz") as old, np.load(tmp_path / "again.npz") as new:
        for name in set(old) - {"header.json"}:
            np.testing.assert_array_equal(new[name], old[name])


def test_a_data_set_of_version_2_gives_the_likelihood_that_it_gave():
    dataset = cmblenslike.load(FIRST.with_name("2") / "dataset.npz")
    assert dataset.experiments == ["wide", "deep"]
    assert list(map(str, dataset.priors)) == ["A_deep = 1 +- 0.003"]
    spectra = dataset.fiducial.lensed
    parameters = {"A_wide": 1.004, "P_wide": 0.99, "A_deep": 0.995, "P_deep": 1.02, "A_ps": 20}
    joint = cmblenslike.JointLikelihood(dataset).chi_squared(spectra, **parameters)
    alone = cmblenslike.JointLikelihood(dataset, use="pp", cmb_marginalized=True)
    assert [joint, alone.chi_squared(spectra)] == pytest.approx([104.28404, 3.93908], abs=1e-4)


def test_only_the_kinds_that_have_changed_are_outdated():
    def faults(name, version):
        dataset = cmblenslike.load(name)
        record = {**dataset.provenance, "versions": {"cmblenslike": version}}
        return "; ".join(known_faults(replace(dataset, provenance=record)))

    assert "too small; its errors with cmb_marginalized are too large" in faults(
        "low_noise", "0.1.0"
    )
    assert not faults("schmittfull2013", "0.1.0")
    assert not faults("low_noise", "0.2.0")


def test_a_store_of_version_1_still_gives_its_data_set(tmp_path):
    """tests/build/test_migration.py has the stores of every kind of build."""
    store = shutil.copytree(FIRST / "store", tmp_path / "store")
    with pytest.warns(EarlierStoreWarning):
        found = build(BuildSettings.from_file(FIRST / "build.yaml"), store, progress=False).dataset
    with pytest.warns(OutdatedDataSetWarning):
        released = cmblenslike.load(FIRST / "dataset.npz")
    np.testing.assert_allclose(found.values, released.values, rtol=1e-4)


def test_a_surrogate_of_version_1_still_gives_cambs_expansion_rate():
    surrogate, inputs = Surrogate.load(FIRST / "surrogate.npz"), np.array([67.5, 0.12])
    found = surrogate.predict(surrogate.region.frame.coordinates(inputs), ["z/Hubble"])["z/Hubble"]
    matter = (0.12 + 0.0224 + 0.06 / 93.14) / 0.675**2
    assert 299792.458 * found == pytest.approx(67.5 * np.sqrt(1 + 7 * matter), rel=1e-3)
