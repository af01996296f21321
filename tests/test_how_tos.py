"""The first commands of each how-to run as they are printed, in a folder with the examples.

Builds get the fewest simulations that they take. Two log-normal bins stand in for Planck's low-l
TT, and `cobaya-install` only tests that the data are there.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from manual import ROOT, snippets
from ruamel.yaml import YAML

from cmblenslike import load
from cmblenslike.dataset.bundled import copy_examples

RUN_ELSEWHERE = {"frequencies", "stages"}  # By the files of those names in tests/build.


@pytest.fixture(autouse=True)
def _in_folder_of_examples(tmp_path, monkeypatch):
    copy_examples(tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def _with_public_data(all_packages, real_data):
    Path("packages").symlink_to(all_packages)
    stand_in = {"python_path": ROOT / "chains/thinned", "path": real_data / "planck_low_lognormal"}
    for path in Path("yaml").glob("planck_*.yaml"):
        run = YAML().load(path)
        if run["likelihood"].pop("planck_2018_lowl.TT", False) is None:
            run["likelihood"]["lognormal_tt.LognormalTT"] = {k: str(v) for k, v in stand_in.items()}
            YAML().dump(run, path)


def with_few_simulations(path, **changes):
    settings = YAML().load(Path(path))
    settings["simulations"]["count"] = 8
    settings.update(changes)
    YAML().dump(settings, Path(path))


def printed_by(page):
    commands = snippets(ROOT / f"docs/{page}.md", "sh")[0]
    commands = re.sub("(?m)^cobaya-install .*", r"\g<0> --test", commands)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-e", "-c", commands],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def number_after(pattern, text):
    return float(re.search(rf"{pattern}\s*(-?\d+\.\d+)", text)[1])


def test_every_how_to_has_a_test():
    rows = re.findall(
        r"^\| (?:Making a data set|Using one) .*", (ROOT / "README.md").read_text(), re.M
    )
    pages = set(re.findall(r"docs/(\w+)\.md", "".join(rows))) - RUN_ELSEWHERE
    tested = "".join(name + "_" for name in globals() if name.startswith("test_"))
    assert len(pages) > 10
    assert not [page for page in pages if f"_{page}_" not in tested]


def test_forecast():
    assert "Simulated data" in printed_by("forecast")
    assert load("mock.npz").size == load("low_noise").size
    assert Path("mock.png").exists()


def test_delensing():
    printed = printed_by("delensing")
    assert number_after(r"\n\s*nnu +\S+", printed) == pytest.approx(0.027, abs=0.001)


def test_build():
    with_few_simulations("data/settings/small_build.yaml")
    assert "curl of lensing" in printed_by("build")
    assert list(load("small.npz").blocks) == ["tt", "te", "ee", "pp"]


def test_maps():
    with_few_simulations("data/settings/small_build.yaml", simulations={"count": 10})
    printed_by("maps")
    assert Path("maps/lensing/simulation_0009_input_alm.fits").exists()


def test_ground():
    with_few_simulations("data/settings/small_ground.yaml")
    printed_by("ground")
    assert "split_noise" in load("ground.npz").terms


def test_reconstructions():
    Path("several.yaml").write_text(snippets(ROOT / "docs/reconstructions.md", "yaml")[0])
    printed = printed_by("reconstructions")
    for test in ("hardened less tt", "cleaner less lensing", "shape of dipole", "power of alpha"):
        assert test in printed


def test_null_tests():
    with_few_simulations("data/settings/null_tests.yaml")
    assert "null map noise" in printed_by("null_tests")
    assert "4 May" in load("final.npz").provenance["unblinded"]["note"]
    assert Path("maps/lensing/data_alm.fits").exists()


def test_join(real_data):
    Path("DIR").symlink_to(real_data)
    assert "E8" in printed_by("join")
    assert load("act_dr6.npz").size == 135 + 10


@pytest.mark.usefixtures("_with_public_data")
def test_published_and_then_models():
    assert "2503.14452" in printed_by("published")
    assert YAML().load(Path("chains/planck_act_desi.check.yaml"))["passed"]
    assert number_after("nrun =", printed_by("models")) == pytest.approx(0.004, abs=0.001)
    assert "tabular" in Path("models.tex").read_text()


@pytest.mark.usefixtures("_with_public_data")
def test_sampling():
    assert number_after(r"\nns", printed_by("sampling")) == pytest.approx(0.965, abs=0.002)
    assert Path("chains/planck_lcdm.minimum").exists()


@pytest.mark.usefixtures("_with_public_data")
def test_consistency():
    assert number_after("The chance of one as bad is", printed_by("consistency")) > 0.3
    assert Path("consistency.png").exists()


def test_analysis():
    assert "Bias if the sky follows A_cal=1.001" in printed_by("analysis")
    assert "tabular" in Path("forecast.tex").read_text()


def test_figures():
    printed_by("figures")
    assert Path("two.pdf").read_bytes().startswith(b"%PDF")


def test_export():
    printed_by("export")
    assert load("again.npz").values == pytest.approx(load("low_noise").values)
