import sys

import pytest
import yaml
from matplotlib.image import imread

from cmblenslike import load
from cmblenslike.cli import main


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Run the command line in a scratch folder; return its exit status and what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["cmblenslike", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, capsys.readouterr().out

    return run


def test_forecast_writes_a_data_set_and_keeps_an_existing_one(command, tmp_path):
    settings = {"noise": {"temperature": 27, "beam": 7}, "sky_fraction": 1}
    settings["tau_nl"] = {"cmb_range": [2, 500]}
    (tmp_path / "settings.yaml").write_text(yaml.safe_dump(settings))
    arguments = ("forecast", "settings.yaml", "--output", "out/mock.npz")
    assert command(*arguments)[0] == 0
    assert len(load("out/mock.npz").tau_nl) == 50
    assert "already exists" in command(*arguments)[0]
    assert command(*arguments, "--force")[0] == 0


def test_info_describes_blocks_terms_and_the_limit(command):
    status, text = command("info", "schmittfull2013")
    assert status == 0
    for expected in ("Simulated data", "2-2002", "E8", "tau_NL < 1029", "pivot_scalar"):
        assert expected in text
    assert "from L = 2 to 10" in command("info", "schmittfull2013", "--tau-nl-range", "2", "10")[1]
    assert "no data set 'missing'" in command("info", "missing")[0]


def test_plot_draws_a_data_set(command):
    assert command("plot", "schmittfull2013", "--output", "figure.png")[0] == 0
    assert imread("figure.png").std() > 0.05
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
