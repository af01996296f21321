import os
import subprocess
import sys
import warnings
from pathlib import Path
from typing import get_args, get_type_hints

import numpy as np
import pytest
from matplotlib.image import imread

from cmblenslike import InputError, load
from cmblenslike.base.yaml_text import yaml_text
from cmblenslike.cli import app, main
from cmblenslike.likelihood.parameters import DEFAULTS
from cmblenslike.plots.figure import figure_in, require_own_picture

FORECAST = "noise: {temperature: 27, beam: 7}\nsky_fraction: 1\n"
TAU_NL = FORECAST + "tau_nl: {cmb_range: [2, 500]}\n"


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run the command line in a scratch folder; return its exit status and what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)  # To restore it.

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["cmblenslike", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    return run


def test_forecast_writes_a_data_set_and_keeps_an_existing_one(command, tmp_path):
    settings = {"noise": {"temperature": 27, "beam": 7}, "sky_fraction": 1}
    settings["tau_nl"] = {"cmb_range": [2, 500]}
    (tmp_path / "settings.yaml").write_text(yaml_text(settings))
    arguments = ("forecast", "settings.yaml", "--output", "out/mock.npz")
    assert command(*arguments)[0] == 0
    assert len(load("out/mock.npz").tau_nl) == 50
    assert "already exists" in command(*arguments)[0]
    assert command(*arguments, "--force")[0] == 0


def test_info_describes_blocks_terms_and_the_limit(command):
    status, text = command("info", "schmittfull2013")
    assert status == 0
    for expected in ("Simulated data", "2-2002", "E8", "tau_NL < 1029"):
        assert expected in text
    assert text.index("from reconstruction") < text.index("Covariance term")
    assert "pivot_scalar" not in text
    assert "pivot_scalar" in command("info", "schmittfull2013", "--settings")[1]
    assert "from L = 2 to 10" in command("info", "schmittfull2013", "--tau-nl-range", "2", "10")[1]
    assert "no data set 'missing'" in command("info", "missing")[0]


def test_best_fit_and_profile_print_their_results(command):
    run = {"likelihood": {"unit": "lambda x: -x**2 / 2"}, "params": {"x": {"prior": [0, 9]}}}
    Path("run.yaml").write_text(yaml_text(run))
    status, text = command("best-fit", "run.yaml", "--output", "out/x")
    assert status == 0 and "chi^2 of all the data  0.00" in text
    assert "95% confidence: 0 to 1.9" in command("profile", "run.yaml", "x", "-o", "out/x")[1]
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "x.minimum",
        "x.minimum.txt",
        "x.profile_x.txt",
    ]
    assert "does not sample y" in command("profile", "run.yaml", "y")[0]


def test_plot_draws_a_data_set(command):
    assert command("plot", "schmittfull2013", "--output", "figure.png")[0] == 0
    assert imread("figure.png").std() > 0.05
    Path("mine.png").write_text("mine")
    assert "mine.png already exists" in command("plot", "schmittfull2013", "-o", "mine.png")[0]
    assert Path("mine.png").read_text() == "mine"
    assert command("plot", "schmittfull2013", "-o", "mine.png", "--force")[0] == 0
    assert "format of figure.doc" in command("plot", "schmittfull2013", "-o", "figure.doc")[0]


def test_examples_never_overwrite_an_edited_file(command, tmp_path):
    assert "yaml/quickstart.yaml" in command("examples")[1]
    assert (tmp_path / "data" / "settings" / "low_noise.yaml").is_file()
    (tmp_path / "yaml" / "quickstart.yaml").write_text("edited")
    assert "already exists" in command("examples")[0]
    assert (tmp_path / "yaml" / "quickstart.yaml").read_text() == "edited"


def test_fisher_prints_each_error_and_names_a_missing_run(command):
    assert "cannot read missing.yaml" in command("fisher", "missing.yaml")[0]
    command("examples")
    status, text = command("fisher", "yaml/schmittfull2013.yaml")
    assert status == 0
    errors = {line.split()[0]: float(line.split()[1]) for line in text.splitlines()[-2:]}
    assert errors == pytest.approx({"A_phiphi": 0.0254, "A_smooth": 0.0386}, abs=1e-4)


def test_fisher_saves_draws_and_gives_a_bias(command):
    command("examples")
    arguments = ("fisher", "yaml/schmittfull2013.yaml", "--output", "f", "--plot", "f.pdf")
    status, text = command(*arguments, "--bias", "A_cal=1.001")
    assert status == 0 and "Bias if the sky follows A_cal=1.001" in text
    assert Path("f.covmat").read_text().startswith("# A_phiphi A_smooth\n")
    assert Path("f.pdf").read_bytes().startswith(b"%PDF")
    assert "already exists" in command(*arguments)[0]


def test_plot_writes_a_table_of_limits_and_refuses_the_other_figures_options(command, tmp_path):
    command("examples")
    command("fisher", "yaml/schmittfull2013.yaml", "--output", "f")
    triangle = ("plot", "f", "-o", "f.png")
    assert command(*triangle, "--table", "f.tex", "--marker", "A_phiphi=1.01")[0] == 0
    assert "tabular" in (tmp_path / "f.tex").read_text()
    assert "f.tex already exists" in command(*triangle, "--table", "f.tex")[0]
    assert "give NAME=VALUE" in command(*triangle, "--marker", "A_phiphi")[0]
    assert "--lmax does not apply" in command(*triangle, "--lmax", "100")[0]
    assert "--param does not apply" in command("plot", "planck_like", "-o", "a.png", "--param=x")[0]


def test_cobaya_starts_without_compiling_and_numba_stays_usable():
    pytest.importorskip("numba")
    program = (
        "from cmblenslike.base.cobaya_start import skip_compilation; skip_compilation()\n"
        "import numba, cobaya.functions\n"
        "assert not hasattr(cobaya.functions._rvs, 'py_func')\n"
        "assert hasattr(numba.njit(lambda: 1), 'py_func')"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "0"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def test_export_and_join_start_without_cobaya():
    program = "import sys, cmblenslike.export, cmblenslike.join; assert 'cobaya' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("suffix", ["png", "pdf", "svg", "eps", "jpg", "tiff"])
def test_only_our_own_picture_under_its_own_name_may_be_replaced(tmp_path, suffix):
    ours, renamed, theirs = (tmp_path / f"{stem}.{suffix}" for stem in ("ours", "final", "theirs"))
    with figure_in(ours, size=(1, 1), title="") as figure:
        figure.savefig(theirs)
    require_own_picture(ours)
    for path in (ours.rename(renamed), theirs):
        with pytest.raises(InputError, match="add --force"):
            require_own_picture(path)


def test_info_does_not_count_noise_as_signal(command):
    dataset = load("schmittfull2013").select(["pp"]).cut({"pp": (600, 1002)})
    errors = dataset.covariance().diagonal() ** 0.5
    noise = np.random.default_rng(0).normal(size=dataset.size) * 3 * errors
    dataset.with_values(dataset.values + noise).save("noisy.npz")
    row = command("info", "noisy.npz")[1].partition("\npp ")[2].split()
    expected = np.linalg.norm(dataset.values / errors)
    assert np.linalg.norm((dataset.values + noise) / errors) > 1.2 * expected
    assert float(row[2]) == pytest.approx(expected, rel=0.1, abs=0.05)


def test_info_gives_true_correlations_and_says_what_is_held(command):
    text = command("info", "low_noise")[1]
    table = text.partition("Largest correlation  Blocks\n")[2].partition("\n\n")[0]
    largest = {line.split()[0]: float(line.split()[1]) for line in table.splitlines()}
    dataset = load("low_noise")
    tt, te = dataset.slices["tt"], dataset.slices["te"]
    errors = dataset.covariance().diagonal() ** 0.5
    between = dataset.covariance(["gaussian"])[tt, te].diagonal() / errors[tt] / errors[te]
    assert abs(between).max() - 1e-4 < largest["gaussian"] and max(largest.values()) < 1
    assert "the templates (A_point_sources, beam_error) held at zero" in text
    assert "templates" not in command("info", "schmittfull2013")[1].partition("Made by")[0]


def test_a_tilde_is_the_home_folder(command, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    assert command("examples", "~")[0] == 0
    (home / "settings.yaml").write_text(TAU_NL)
    arguments = ("forecast", "~/settings.yaml", "--output=~/a.npz")
    assert command(*arguments) == (0, f"Wrote {home}/a.npz\n")
    assert "already exists" in command(*arguments)[0]
    load("~/a.npz").save("~/b.npz")
    assert (home / "b.npz").is_file() and list(tmp_path.iterdir()) == [home]
    assert "no home folder ~nobody-here" in command("examples", "~nobody-here/a")[0]
    assert "no home folder ~nobody-here" in command("info", "~nobody-here/a")[0]
    for inputs in (["~nobody-here/a"], ["~nobody-here/a", "b"]):
        assert "no home folder ~nobody-here" in command("plot", *inputs, "-o", "a.png")[0]


def test_every_path_of_every_command_is_expanded():
    commands = [
        c for group in app.registered_groups for c in group.typer_instance.registered_commands
    ]
    hints = [get_type_hints(c.callback, include_extras=True) for c in commands]
    annotated = [get_args(hint) for each in hints for hint in each.values() if get_args(hint)]
    paths = [option for kind, option in annotated if kind in (Path, Path | None)]
    assert paths and all(option.callback(Path("~")) == Path.home() for option in paths)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cmb:\n" + "- " * 3000, "nested too deeply"),
        ("seed: 2018-13-45", "cannot read settings.yaml"),
        *(
            (f"templates: {{{name}: beam}}", f"templates.{name}: {name} is a parameter of the")
            for name in [*DEFAULTS, "tau_NL"]
        ),
    ],
    ids=lambda value: value[:20],
)
def test_bad_settings_give_one_message(command, text, cause):
    Path("settings.yaml").write_text(TAU_NL + text)
    assert cause in command("forecast", "settings.yaml", "--output", "a.npz")[0]


def test_our_warnings_are_plain_lines_and_others_keep_their_place():
    script = """
import warnings
from cmblenslike import cli
ours = type("Outdated", (UserWarning,), {"__module__": "cmblenslike.base.errors"})
cli.app = lambda: (warnings.warn("Remake\\nit.", ours), warnings.warn("Theirs."))
cli.main()
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    ours, theirs = run.stderr.splitlines()[:2]
    assert ours == "cmblenslike: warning: Remake it."
    assert theirs == "<string>:5: UserWarning: Theirs."


def test_running_out_of_memory_is_one_message(command, monkeypatch):
    monkeypatch.setattr("cmblenslike.summary.summary_text", lambda *_, **__: np.empty(2**57))
    assert "out of memory (Unable to allocate 1.00 EiB" in command("info", "schmittfull2013")[0]
