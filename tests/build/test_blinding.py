"""Nothing that a blind build shows depends on the data's amplitudes, until it is unblinded."""

import re
from dataclasses import replace

import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.model import get_model
from small_universe import small_universe
from typer.testing import CliRunner

import cmblenslike
from cmblenslike.base.errors import InputError
from cmblenslike.build import run
from cmblenslike.build.checks import describe_checks
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.work import Worker
from cmblenslike.cli import app
from cmblenslike.dataset.file import load_even_if_blind
from cmblenslike.summary import summary_text

ESTIMATOR = {"estimator": "temperature", "cmb_range": [2, 32]}
SETTINGS = {
    "nside": 16,
    "lmax": 32,
    "splits": [{"beam": 120, "noise": {"temperature": 100}}],
    "cmb": {"tt": {"range": [4, 27], "width": 12}},
    "lensing": ESTIMATOR | {"bins": {"edges": [4, 12, 24]}, "monte_carlo_normalization": False},
    "tau_nl": ESTIMATOR | {"range": [1, 6], "modulated": 2},
    "reconstructions": {"low": {"like": "tau_nl", "cmb_range": [2, 24]}},
    "simulations": {"count": 8, "input_lmax": 64},
    "covariance": "analytic",
    "simulated_data": {"tau_NL": 54321},
    "blind": True,
}


def built(folder, **changes):
    settings = BuildSettings.from_dict(SETTINGS | changes)
    return run.build(settings, folder / "store", fiducial=small_universe(), progress=False)


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("blind")


@pytest.fixture(scope="module")
def blind(folder):
    result = built(folder)
    result.stored.save(folder / "blind.npz")
    return result


def test_only_the_null_tests_differ_between_two_skies(folder, blind):
    other = built(folder, simulated_data={"tau_NL": 1, "A_phiphi": 3, "power": 1.2})

    def shown(result):
        same_tests = replace(result.stored, null_tests=blind.stored.null_tests)
        return describe_checks(replace(result, stored=same_tests)), summary_text(same_tests)

    assert shown(other) == shown(blind)
    assert "low less tau_nl" in shown(blind)[0] and "curl of lensing" in shown(blind)[1]
    for name in "expected", "analytic":
        np.testing.assert_array_equal(getattr(other, name).values, getattr(blind, name).values)
    assert not np.allclose(other.stored.unblind().values, blind.stored.unblind().values)
    with pytest.raises(InputError, match="this build is blind"):
        _ = blind.dataset


def test_the_file_the_figures_and_the_maps_hold_no_result(folder, blind, monkeypatch):
    monkeypatch.setattr(run, "build", lambda *_, **__: blind)
    output = folder / "out" / "a.npz"
    run.build_to_file(
        BuildSettings.from_dict(SETTINGS), output, folder / "store", maps=folder / "maps"
    )
    written = {path.name for path in (folder / "maps").glob("*/*")}
    assert written == {"mask.fits", "noise_cl.fits"}
    assert {path.name for path in output.parent.iterdir()} == {"a.npz", "a.null_tests.png"}
    with np.load(output) as archive:
        assert {name.split("/")[0] for name in archive} == {"header.json", "sealed", "null_tests"}
        assert b"54321" not in archive["header.json"].item()
        assert b"values.npy" not in archive["sealed"].tobytes()


@pytest.mark.parametrize(
    "arguments",
    [
        "export FILE --format text -o OUT",
        "info FILE --tau-nl-range 1 2",
        "plot FILE --panel pp -o OUT.png",
        "plot FILE --panel series -o OUT.png",
        "plot FILE low_noise -o OUT.png",
    ],
)
def test_commands_that_would_show_it_refuse(folder, blind, tmp_path, arguments):
    words = [w.replace("FILE", str(folder / "blind.npz")) for w in arguments.split()]
    with pytest.raises(InputError, match="is blind"):
        command(*(word.replace("OUT", str(tmp_path / "out")) for word in words))
    assert not any(tmp_path.iterdir())


def test_no_chain_or_fisher_matrix_can_use_it(folder, blind):
    likelihood = {"cmblenslike.CMBLensLike": {"dataset": str(folder / "blind.npz")}}
    with pytest.raises(LoggedError, match="is blind"):
        get_model({"likelihood": likelihood})


def test_unblinding_reruns_nothing_and_is_recorded(folder, blind, tmp_path, monkeypatch):
    monkeypatch.setattr(Worker, "run", lambda _, task: pytest.fail(f"{task} was run again"))
    command("unblind", folder / "blind.npz", "-o", tmp_path / "open.npz", "--note", "agreed: #1")
    opened = cmblenslike.load(tmp_path / "open.npz")
    record = opened.provenance["unblinded"]
    assert record["note"] == "agreed: #1" and re.match(r"\d{4}-", record["time"])
    assert record["seal"] == load_even_if_blind(folder / "blind.npz").digest
    assert "unblinded:" in command("info", tmp_path / "open.npz") and opened.dipoles
    with pytest.raises(InputError, match="is not blind"):
        command("unblind", tmp_path / "open.npz", "-o", tmp_path / "again.npz")
    with pytest.raises(InputError, match="holds the work of a blind build"):
        built(folder, blind=None)
    plain = built(folder, blind=False).dataset
    assert summary_text(replace(opened, provenance={})) == summary_text(
        replace(plain, provenance={})
    )


def test_a_damaged_seal_is_refused(blind):
    with pytest.raises(InputError, match="damaged"):
        replace(blind.stored, sealed=blind.stored.sealed[:-1]).unblind()
