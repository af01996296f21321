"""The manual's Python snippets run as they are printed: each page's in order, in one namespace."""

import re
from pathlib import Path

import healpy as hp
import numpy as np
import pytest
from manual import ROOT, run, snippets
from ruamel.yaml import YAML

from cmblenslike import load
from cmblenslike.build.settings import BuildSettings
from cmblenslike.dataset.bundled import copy_examples
from cmblenslike.theory.spectra import ell_factor, gaussian_beam

RUN_ELSEWHERE = {"maps.md"}  # By tests/build/test_products.py, which has the build that it needs.
PAGES = [ROOT / "README.md", ROOT / "chains/README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.fixture(autouse=True)
def _in_folder_of_examples(tmp_path, monkeypatch):
    copy_examples(tmp_path)
    monkeypatch.chdir(tmp_path)


def test_every_snippet_has_a_test():
    for page in PAGES:
        fences = re.findall(r"(?:```|~~~) *py", page.read_text(), flags=re.IGNORECASE)
        assert len(fences) == len(snippets(page)), f"{page} has a block that would not be run"
        is_run = f"test_{page.stem}" in globals() or page.name in RUN_ELSEWHERE
        assert not fences or is_run, f"{page} needs a test here"


def test_tutorial():
    page = ROOT / "docs/tutorial.md"
    run(page)
    Path("tutorial.yaml").write_text(*snippets(page, "yaml"))
    settings = BuildSettings.from_file("tutorial.yaml")
    assert hp.read_map("map.fits", field=None).shape == (3, hp.nside2npix(settings.nside))


def test_datasets():
    names = run(ROOT / "docs/datasets.md")
    saved = load("part.npz")
    assert names["e8"].shape == (len(saved.blocks["ee"]), len(saved.blocks["pp"]))


def test_likelihood():
    names = run(ROOT / "docs/likelihood.md")
    assert names["likelihood"].chi_squared(names["spectra"]) < 1e-3


def test_analysis():
    names = run(ROOT / "docs/analysis.md")
    assert list(names["errors"].parameters) == ["A_phiphi", "A_smooth"]
    assert names["amplitudes"](load("delensed.npz")).correlation == pytest.approx(0, abs=1e-9)


def test_figures():
    assert run(ROOT / "docs/figures.md")["panels"]["tt"].get_yscale() == "linear"
    assert Path("tt.pdf").read_bytes().startswith(b"%PDF")


def test_export():
    (written,) = run(ROOT / "docs/export.md")["written"].files
    assert written.samefile("cut.fits")


def test_join(real_data):
    Path("DIR").symlink_to(real_data)
    # The cross terms and corrections take most of a minute, and test_act_dr6.py has them.
    path, yaml = Path("data/settings/act_dr6.yaml"), YAML()
    settings = yaml.load(path)
    settings["cross_terms"] = settings["lensing"]["compute_corrections"] = False
    yaml.dump(settings, path)
    assert run(ROOT / "docs/join.md")["dataset"].size == 135 + 10


def test_tables(fiducial):
    # Stand-ins for the reader's own files.
    ell, order = np.arange(2, 3001), ["tt", "ee", "bb", "te"]
    columns = [ell_factor(name, 3000)[ell] * fiducial.lensed[name][ell] for name in order]
    np.savetxt("lensedCls.dat", np.column_stack([ell, *columns]), header="L TT EE BB TE")
    np.savetxt("beam.txt", np.column_stack([ell, gaussian_beam(5, 3000)[ell]]))
    names = run(ROOT / "docs/tables.md")
    np.testing.assert_allclose(names["spectra"]["ee"][ell], fiducial.lensed["ee"][ell])
    np.testing.assert_allclose(names["beam"][ell], gaussian_beam(5, 3000)[ell], rtol=1e-5)


def test_python(capsys):
    run(ROOT / "docs/python.md")
    last_lines = capsys.readouterr().out.splitlines()[-3:]
    over_n0 = {name: float(ratio) for name, ratio in map(str.split, last_lines)}
    # The mean is over 270,000 modes, which scatter by 0.3%.
    assert min(over_n0["sources"], over_n0["lensing"]) > 1.02
    assert over_n0["hardened"] == pytest.approx(1, abs=0.02)
