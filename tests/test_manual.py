"""The manual's Python snippets run as they are printed: each page's in order, in one namespace."""

import re
from functools import partial
from pathlib import Path

import healpy as hp
import numpy as np
import pytest
from manual import ROOT, run, snippets
from ruamel.yaml import YAML
from typer.main import get_command
from typer.testing import CliRunner

from cmblenslike import load
from cmblenslike.build.settings import BuildSettings
from cmblenslike.cli import app
from cmblenslike.dataset.bundled import copy_examples
from cmblenslike.maps.harmonics import draw
from cmblenslike.theory.spectra import ell_factor, gaussian_beam

RUN_ELSEWHERE = {"maps.md", "stages.md"}  # By test_products.py and test_stages.py in tests/build.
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


def test_real_sky(real_data, fiducial, monkeypatch):
    """A simulated sky at nside 1024 stands for Planck's download: NESTED, in K, with columns."""
    monkeypatch.setattr(hp, "pixwin", partial(hp.pixwin, datapath=real_data / "healpix_pixwin"))
    sky = draw(fiducial.lensed, "t", 600, np.random.default_rng(0))[0].astype(complex)

    def seen(nside, arcmin, window=1):
        transfer = hp.gauss_beam(np.radians(arcmin / 60), 600) * window
        return hp.alm2map(hp.almxfl(sky, transfer), nside)

    def write(name, *maps, **columns):
        nested = [hp.reorder(each, r2n=True) for each in maps]
        hp.write_map(name, nested, nest=True, coord="GALACTIC", dtype=np.float32, **columns)

    fine = seen(1024, 5, hp.pixwin(1024, lmax=600)) / 1e6
    kept = 1.0 * (np.abs(hp.pix2vec(512, np.arange(12 * 512**2))[2]) > 0.2)
    columns = {"column_names": ["I_STOKES", "Q_STOKES"], "column_units": "K_CMB"}
    write("COM_CMB_IQU-smica_2048_R3.00_full.fits", fine, 0 * fine, **columns)
    write("COM_Mask_CMB-common-Mask-Int_2048_R3.00.fits", kept, column_names=["TMASK"])
    run(ROOT / "docs/real_sky.md")
    expected = seen(512, 5.2)
    # Leaving the beam at 5 arcmin would give 1e-3.
    assert np.std(hp.read_map("smica.fits") - expected) < 3e-4 * np.std(expected)
    # Smoothing moves a straight edge's 90% level by 1.28 sigma, which is 0.01 in z.
    assert hp.read_map("mask.fits").mean() == pytest.approx(0.79, abs=0.004)


@pytest.mark.parametrize("command", ["forecast", "build", "join"])
def test_the_reference_of_settings_is_what_the_command_prints(command):
    printed = CliRunner().invoke(app, ["settings", command]).stdout
    page = ROOT / f"docs/settings/{command}.md"
    assert page.read_text() == printed, "run `make reference`"
    assert not re.findall(r"^- `\w+`(?: \(.*\))?: (?: Its keys .*)?$", printed, flags=re.MULTILINE)


def test_the_reference_of_commands_has_every_option():
    sections = (ROOT / "docs/commands.md").read_text().split("\n## `cmblenslike ")[1:]
    described = {section.partition("`")[0]: section for section in sections}
    commands = get_command(app).commands
    assert described.keys() == commands.keys(), "run `make reference`"
    for name, command in commands.items():
        for option in command.params:
            assert option.opts[0] in described[name], "run `make reference`"


def test_one_key_is_described_with_those_under_it():
    printed = CliRunner().invoke(app, ["settings", "build", "mask"]).stdout
    assert re.findall("^## (.*)", printed, flags=re.MULTILINE) == ["mask", "mask.holes", "mask.map"]
    assert "`pure_b` (default `true`)" in printed
    assert "`apodization` (required)" in printed
