"""A user's own simulations, filter and source get all that ours do. They are the manual's."""

import contextlib
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import healpy as hp
import numpy as np
import pytest
from manual import ROOT, run, snippets
from small_universe import small_universe

from cmblenslike import load
from cmblenslike.base.errors import InputError
from cmblenslike.build.analysis import HeldOut
from cmblenslike.build.reduce.field import reconstructed_fields
from cmblenslike.build.run import build, build_to_file
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.sims import Wrapped
from cmblenslike.maps.harmonics import cross_spectrum, draw
from cmblenslike.summary import summary_text

PAGE = ROOT / "docs/stages.md"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stages")
    with contextlib.chdir(folder):
        return run(PAGE) | {"store": folder / "rotation.store"}


def rotation_test(dataset):
    (test,) = (own for own in dataset.null_tests.tests if own.name == "power of alpha")
    return test


def with_stages(page, sims=None, own_filter=None):
    pipeline = page["pipeline"].with_sims(sims or page["sims"])
    alpha = replace(pipeline.reconstructions["alpha"], filter=own_filter or page["notched"])
    return replace(pipeline, reconstructions={"alpha": alpha})


def test_the_injected_field_is_recovered_and_fails_the_null_test(page):
    field = reconstructed_fields(page["result"])["alpha"]
    seen = hp.alm2map(page["angle"][0].astype(complex), 128) * field.mask
    seen = hp.map2alm(seen, lmax=40)
    modes, power = 2 * np.arange(41) + 1, cross_spectrum(seen, seen)
    slope = modes @ cross_spectrum(field.data[0].astype(complex), seen) / (modes @ power)
    error = np.sqrt(modes @ (power * field.noise)) / (modes @ power)
    assert error < 0.04
    assert slope == pytest.approx(1, abs=3 * error)
    assert rotation_test(page["result"].dataset).probability < 1e-4


def test_held_out_skies_give_their_rotation_power(page):
    class Rotated(page["GaussianSims"]):
        def held_out(self, index, truth):
            angle = draw({"aa": truth * np.ones(41)}, "a", 40, np.random.default_rng([3, index]))
            turn = page["pixels"].grid.synthesize(angle, spin=0, threads=1)[0]
            return self.observed_sky(1000 + index, turn)

    sims, power = Rotated(page["instrument"], page["model"], simulated=True), 2e-6
    pipeline = replace(with_stages(page, sims), held_out=[HeldOut(20, power)])
    own = pipeline.run(page["store"], progress=False).reduction.named["alpha"]
    # The last bin lacks the power that the mask would bring down from past L = 40.
    ratios = own.other.of_skies(own.held_out[0])[:, :-1].mean(axis=1) / power
    error = ratios.std(ddof=1) / np.sqrt(len(ratios))
    assert error < 0.04
    assert ratios.mean() == pytest.approx(1, abs=3 * error)


def test_a_finished_store_is_reused_and_a_blind_build_is_sealed(page, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in page["store"].rglob("*.npz")}
    again = page["pipeline"].run(page["store"], progress=False)
    assert {path: path.stat().st_mtime_ns for path in before} == before
    np.testing.assert_array_equal(again.dataset.values, page["result"].dataset.values)
    blind = replace(page["pipeline"], count=8, blind=True).run(tmp_path, progress=False)
    with pytest.raises(InputError, match="blind"):
        blind.dataset  # noqa: B018
    assert rotation_test(blind.stored).probability < 0.01


def test_a_stage_that_changed_under_its_key_is_refused(page):
    class Notched(page["Notched"]):
        def isotropic(self):
            return [(np.arange(257) < 250)[:, None, None] * own for own in super().isotropic()]

    class GaussianSims(page["GaussianSims"]):
        def sim(self, index):
            return super().sim(index + 1)

    changed = Notched(page["sims"], ell_range=(30, 256), fields="polarization")
    with pytest.raises(InputError, match="is not what GaussianSims and Notched now give"):
        with_stages(page, own_filter=changed).run(page["store"], progress=False)
    sims = GaussianSims(page["instrument"], page["model"], simulated=True)
    with pytest.raises(InputError, match="is not what GaussianSims now give"):
        with_stages(page, sims).run(page["store"], progress=False)


def test_a_wrapper_changes_the_skies_of_its_reconstruction(page):
    class Exchanged(Wrapped):
        def changed(self, sky, which):
            return self.inner.sim(99) if which.stream == 0 else sky

        def key(self):
            return {}

    result = with_stages(page, Exchanged(page["sims"])).run(page["store"], progress=False)
    assert rotation_test(result.dataset).probability > 0.003


def test_two_ranks_give_the_same_data_set(page, tmp_path):
    script = "".join(snippets(PAGE)).replace(
        '"rotation.store"', '"store", Ranks.from_environment()'
    )
    script = script.replace("result.dataset.save", "if not result: exit()\nresult.dataset.save")
    script = f"from cmblenslike.build.parallel import Ranks\n{script}"
    command = [Path(sys.executable).parent / "mpiexec", "-n", "2", sys.executable, "-c", script]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    found, alone = load(tmp_path / "rotation.npz"), page["result"].dataset
    np.testing.assert_allclose(found.values, alone.values, rtol=1e-6)
    for own, other in zip(*(d.series.powers["alpha"][1:] for d in (found, alone)), strict=True):
        np.testing.assert_allclose(own, other, rtol=1e-4)


ROTATION = {
    "nside": 32,
    "lmax": 64,
    "splits": [{"beam": 60, "noise": {"temperature": 3, "polarization": 4}}],
    "cmb": {"ee": {"range": [4, 63], "width": 20}},
    "reconstructions": {
        "alpha": {"source": "rotation", "cmb_range": [2, 64], "bins": {"edges": [2, 8, 16]}}
    },
    "simulations": {"count": 16, "input_lmax": 128},
}


def test_a_settings_file_has_the_rotation_as_a_null_test_and_a_map(tmp_path):
    output, settings = tmp_path / "a.npz", BuildSettings.from_dict(ROTATION)
    printed = build_to_file(settings, output, tmp_path / "store", maps=tmp_path / "maps")
    assert "power of alpha" in printed
    assert "FAILED" not in printed
    assert "alpha  L = 8-15  C_L" in summary_text(load(output))
    assert hp.Alm.getlmax(len(hp.read_alm(tmp_path / "maps/alpha/data_alm.fits"))) == 15


def test_an_even_rotation_is_the_monopole_of_the_field(tmp_path):
    masked = {"mask": {"sky_fraction": 0.9, "apodization": 900}}
    turned = ROTATION | masked | {"simulated_data": {"polarization_angle": 2}}
    result = build(BuildSettings.from_dict(turned), tmp_path, fiducial=small_universe())
    field = reconstructed_fields(result)["alpha"]
    mean = np.sqrt(4 * np.pi) * field.mask.mean()
    error = np.degrees(np.sqrt(field.noise[0]) / mean)
    assert error < 0.2
    assert np.degrees(field.data[0, 0].real / mean) == pytest.approx(2, abs=3 * error)
