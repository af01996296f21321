"""Nothing that a blind build shows depends on the data's amplitudes, until it is unblinded."""

import re
from dataclasses import replace

import healpy as hp
import numpy as np
import pytest
from cobaya.log import LoggedError
from cobaya.model import get_model
from matplotlib.image import imread
from small_universe import small_universe
from typer.testing import CliRunner

import cmblenslike
from cmblenslike.analysis.goodness import fiducial_fits
from cmblenslike.base.errors import InputError
from cmblenslike.build import run
from cmblenslike.build.checks import describe_checks
from cmblenslike.build.reduce.field import reconstructed_fields
from cmblenslike.build.settings import BuildSettings
from cmblenslike.cli import app
from cmblenslike.dataset.blind import BlindDataSet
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


def test_only_the_null_tests_and_the_free_fits_differ_between_two_skies(folder, blind):
    other = built(folder, simulated_data={"tau_NL": 1, "A_phiphi": 3, "power": 1.2})

    def shown(result):
        same_tests = replace(result.stored, null_tests=blind.stored.null_tests)
        checks = describe_checks(replace(result, stored=same_tests))
        texts = checks, summary_text(same_tests, settings=True)
        return [re.sub(r"; chi2 = \S+", "", text) for text in texts]

    assert shown(other) == shown(blind)
    assert "low less tau_nl" in shown(blind)[0] and "curl of lensing" in shown(blind)[1]
    assert blind.stored.null_tests["low less tau_nl"].shift is None
    assert blind.stored.unblind().null_tests["low less tau_nl"].shift.error > 0
    for name in "expected", "analytic":
        np.testing.assert_array_equal(getattr(other, name).values, getattr(blind, name).values)
    assert not np.allclose(other.stored.unblind().values, blind.stored.unblind().values)
    with pytest.raises(InputError, match="this build is blind"):
        _ = blind.dataset


def test_a_blind_fit_sees_a_wrong_shape_but_no_amplitude(folder):
    sealed = built(folder, cmb={"tt": {"range": [4, 27], "width": 4}}).stored
    dataset = sealed.unblind()
    lensed, unlensed = dataset.fiducial.lensed, dataset.fiducial.unlensed

    def fit_with(name, spectrum):
        block, values = dataset.blocks[name], dataset.values.copy()
        change = block.predict(name, lensed | {name: spectrum}) - block.predict(name, lensed)
        values[dataset.slices[name]] += change
        text = summary_text(BlindDataSet.of(dataset.with_values(values)))
        return float(re.search(rf"{name}: .*; chi2 = (\S+) for", text)[1])

    assert fit_with("pp", 5 * lensed["pp"]) == fit_with("pp", lensed["pp"])
    assert fit_with("tt", 4 * lensed["tt"] - 2 * unlensed["tt"]) == fit_with("tt", lensed["tt"])
    bump = 1 + 3 * (np.abs(np.arange(len(lensed["tt"])) - 17.5) < 2)
    assert fit_with("tt", bump * lensed["tt"]) > 50 > 20 > fit_with("tt", lensed["tt"])


def test_a_large_tau_nl_does_not_fail_the_difference_of_two_masks(tmp_path):
    result = built(
        tmp_path,
        blind=False,
        cmb={},
        lensing=None,
        nside=32,
        lmax=64,
        mask={"sky_fraction": 0.8, "apodization": 300},
        maps={"cut": {"mask": {"sky_fraction": 0.6, "apodization": 300}}},
        tau_nl=ESTIMATOR | {"cmb_range": [2, 64], "range": [1, 10], "modulated": 10},
        reconstructions={"cut": {"like": "tau_nl", "maps": "cut"}},
        simulations={"count": 40, "input_lmax": 128},
        held_out=[{"count": 20, "tau_NL": 1e5}],
    )
    (skies,) = result.held_out
    tests = [sky.null_tests["cut less tau_nl"] for sky in skies]
    # Judged by the simulations' power alone, most fail, and the shifts' rms is 15 sigma.
    assert sum(test.failed for test in tests) <= 2
    assert 0.5 < np.sqrt(np.mean([(t.shift.value / t.shift.error) ** 2 for t in tests])) < 1.6
    shapes = [sky.null_tests[f"shape of {n}"] for sky in skies for n in ("tau_nl", "cut")]
    assert sum(test.failed for test in shapes) <= 1
    assert 0.3 < np.mean([test.probability for test in shapes]) < 0.75
    assert np.mean([fiducial_fits(sky)["tau_nl"][0] for sky in skies]) > 100
    assert np.mean([fiducial_fits(sky, free=True)["tau_nl"][0] for sky in skies]) < 12


def test_the_file_the_figures_and_the_maps_hold_no_result_until_unblinded(folder, blind):
    output = folder / "out" / "a.npz"
    output.parent.mkdir()
    output.with_name("a.report.png").touch()  # That of an open build, whose data set was moved.
    run.build_to_file(
        BuildSettings.from_dict(SETTINGS), output, folder / "store", maps=folder / "maps"
    )
    written = {path.name for path in (folder / "maps").glob("*/*")}
    assert written == {"mask.fits", "noise_cl.fits", "data_alm.sealed"}
    assert {path.name for path in output.parent.iterdir()} == {"a.npz", "a.null_tests.png"}
    with np.load(output) as archive:
        kinds = {name.split("/")[0] for name in archive}
        assert kinds == {"header.json", "sealed", "report", "null_tests"}
        assert b"PNG\r\n" not in archive["report"].tobytes()
        assert b"54321" not in archive["header.json"].item()
        assert b"values.npy" not in archive["sealed"].tobytes()
    assert b"XTENSION" not in (folder / "maps/lensing/data_alm.sealed").read_bytes()

    opened, maps = output.with_name("open.npz"), ("--maps", folder / "maps")
    with pytest.raises(InputError, match="sealed by another run"):
        command("unblind", folder / "blind.npz", "-o", opened, *maps)
    with pytest.raises(InputError, match="holds no NAME/data_alm"):
        command("unblind", output, "-o", opened, "--maps", folder)
    assert not opened.exists()
    command("unblind", output, "-o", opened, *maps)
    assert imread(output.with_name("open.report.png")).std() > 0.1
    assert output.with_name("open.series.png").exists()
    settings = BuildSettings.from_dict(SETTINGS | {"blind": False})
    fields = reconstructed_fields(run.build(settings, folder / "store", progress=False))
    for name, field in fields.items():
        found = hp.read_alm(folder / "maps" / name / "data_alm.fits")
        np.testing.assert_allclose(found, field.data[0], rtol=1e-6)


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


def test_unblinding_reruns_nothing_and_is_recorded(folder, blind, tmp_path):
    records = set(folder.rglob("store/*/*.npz"))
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
    assert set(folder.rglob("store/*/*.npz")) == records
    assert summary_text(replace(opened, provenance={})) == summary_text(
        replace(plain, provenance={})
    )


def test_a_damaged_seal_is_refused(blind):
    with pytest.raises(InputError, match="damaged"):
        replace(blind.stored, sealed=blind.stored.sealed[:-1]).unblind()
