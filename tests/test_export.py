import os
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import sacc
from cobaya import get_model
from stored_theory import stored_theory
from typer.testing import CliRunner

from cmblenslike import InputError, JointLikelihood, load
from cmblenslike.cli import app
from cmblenslike.export import export
from cmblenslike.join import join
from cmblenslike.join_settings import JoinSettings

NUISANCE = {"A_point_sources": 2.0, "beam_error": 0.01, "A_cal": 1.002}


@pytest.fixture(scope="module")
def dataset():
    ranges = dict.fromkeys(["tt", "te", "ee", "bb"], (2, 630)) | {"pp": (2, 130), "tau_nl": (2, 12)}
    return replace(load("low_noise").cut(ranges), sample_sizes={"gaussian": 500})


@pytest.fixture(scope="module")
def spectra(dataset):
    return {
        name: cl * (1 + 0.02 * np.sin(np.arange(len(cl)) / (70 + 30 * index)))
        for index, (name, cl) in enumerate(dataset.fiducial.lensed.items())
    }


def chi_squared(dataset, spectra, parameters=None, **options):
    return JointLikelihood(dataset, **options).chi_squared(spectra, **(parameters or {}))


def from_sacc(path, **options):
    source = {"file": path, "convention": "C_l", "unit": "uK^2", **options}
    return join(JoinSettings.from_dict({"joint": {"sacc": source}}))


@pytest.mark.parametrize(("suffix", "marginalized"), [("", False), ("_CMBmarged", True)])
def test_cobayas_cmblikes_gives_our_chi_squared(tmp_path, dataset, spectra, suffix, marginalized):
    export(dataset, tmp_path / "my lenses.dataset", format="cmblikes")
    path = tmp_path / f"my lenses{suffix}.dataset"
    stock = {"class": "cobaya.likelihoods.base_classes.CMBlikes", "dataset_file": str(path)}
    info = {"theory": stored_theory(spectra), "likelihood": {"stock": stock}}
    model = get_model(info | {"params": {"stored": 1.0}})
    ours = chi_squared(dataset, spectra, use="pp", cmb_marginalized=marginalized)
    assert ours > 0.1
    assert -2 * model.loglike({})[0] == pytest.approx(ours, rel=1e-9)
    again = join(JoinSettings.from_dict({"joint": {"cmblikes": path}}))
    assert again.simulated
    assert chi_squared(again, spectra, cmb_marginalized=False) == pytest.approx(ours, rel=1e-9)


def test_a_sacc_round_trip_keeps_chi_squared_in_any_order(tmp_path, dataset, spectra):
    path, blocks = tmp_path / "data.fits", list(dataset.blocks)
    assert "the tau_nl block" in export(dataset, path, format="sacc").omissions
    ours = chi_squared(dataset, spectra, NUISANCE, use=blocks)
    assert from_sacc(path).simulated
    assert chi_squared(from_sacc(path), spectra, NUISANCE) == pytest.approx(ours, rel=1e-9)
    data = sacc.Sacc.load_fits(str(path))
    data.reorder(np.random.default_rng(0).permutation(len(data)))
    data.save_fits(str(path), overwrite=True)
    assert chi_squared(from_sacc(path), spectra, NUISANCE) == pytest.approx(ours, rel=1e-9)
    with pytest.raises(InputError, match="says that it holds C_l"):
        from_sacc(path, convention="D_l")


def test_sacc_holds_what_its_data_types_say(tmp_path, dataset):
    export(dataset, tmp_path / "data.fits", format="sacc")
    data, lensed = sacc.Sacc.load_fits(str(tmp_path / "data.fits")), dataset.fiducial.lensed
    ell = np.arange(len(lensed["pp"]))
    kappa = lensed["pp"] * (ell * (ell + 1.0)) ** 2 / 4
    for tracer, truth in {"kappa": kappa, "temperature": lensed["tt"]}.items():
        centres, values, indices = data.get_ell_cl("cl_00", tracer, tracer, return_ind=True)
        windows = data.get_bandpower_windows(indices)
        np.testing.assert_allclose(truth[windows.values] @ windows.weight, values, rtol=1e-9)
        np.testing.assert_allclose(values, truth[centres.astype(int)], rtol=0.05)


def foreign_sacc(path, dataset):
    """Write D_l and phi as another code would: other names, ET for TE, and shuffled."""
    data = sacc.Sacc()
    for name in ("s0", "s2", "lenses", "other"):
        data.add_tracer("Misc", name)
    kinds = {
        "pp": ("cl_00", "lenses", "lenses"),
        "ee": ("cmb_polarization_cl_ee", "s2", "s2"),
        "te": ("cl_e0", "s2", "s0"),
        "tt": ("cl_00", "s0", "s0"),
    }
    for name, kind in kinds.items():
        block = dataset.blocks[name]
        ell = np.arange(2, block.windows.shape[1])
        per_scaled = 2 * np.pi / (ell * (ell + 1.0)) ** (1 + (name == "pp"))
        window = sacc.BandpowerWindow(ell, (block.windows[:, 2:] * per_scaled).T)
        data.add_ell_cl(*kind, block.bins.centres, block.values, window=window)
    order = np.concatenate([np.arange(dataset.size)[dataset.slices[name]] for name in kinds])
    data.add_ell_cl("cl_00", "s0", "other", [100], [7.0])
    covariance = np.eye(dataset.size + 1)
    covariance[:-1, :-1] = dataset.covariance()[np.ix_(order, order)]
    data.add_covariance(covariance)
    data.reorder(np.random.default_rng(1).permutation(len(data)))
    data.save_fits(str(path))


def test_a_sacc_file_from_the_library_gives_the_same_chi_squared(tmp_path, dataset, spectra):
    plain = {
        name: replace(block, corrections={}, offset=None) for name, block in dataset.blocks.items()
    }
    dataset = replace(dataset, blocks=plain).select(["tt", "te", "ee", "pp"])
    foreign_sacc(path := tmp_path / "theirs.fits", dataset)
    tracers = {"s0": "temperature", "s2": "polarization", "lenses": "phi"}
    theirs = from_sacc(path, convention="D_l", tracers=tracers)
    assert chi_squared(theirs, spectra) == pytest.approx(chi_squared(dataset, spectra), rel=1e-9)
    for options, cause in [
        ({"convention": "C_l", "tracers": tracers}, "times the fiducial prediction"),
        ({"tracers": tracers | {"other": "temperature"}}, "choose with `tracers`"),
        ({"convention": "D_l"}, "does not say what its tracers are"),
    ]:
        with pytest.raises(InputError, match=cause):
            from_sacc(path, **options)
    path.write_bytes(path.read_bytes()[:4000])
    with pytest.raises(InputError, match=r"truncated, damaged|no covariance"):
        from_sacc(path)


def test_text_joins_again_to_the_same_likelihood(tmp_path, dataset, spectra):
    settings = export(dataset, tmp_path / "text", format="text").files[0]
    again = join(JoinSettings.from_file(settings).model_copy(update={"check_conventions": True}))
    assert again.simulated
    for parameters, options in [
        (NUISANCE | {"tau_NL": 30, "n_tau_NL": 0.2}, {}),
        ({}, {"use": "pp", "cmb_marginalized": True}),
    ]:
        ours = chi_squared(dataset, spectra, parameters, **options)
        assert chi_squared(again, spectra, parameters, **options) == pytest.approx(ours, rel=1e-9)


def test_the_command_says_what_is_lost_and_overwrites_nothing(tmp_path):
    command = ["export", "schmittfull2013", "--format", "cmblikes", "--output", str(tmp_path)]
    assert "- the blocks tt, tau_nl" in CliRunner().invoke(app, command).output
    (tmp_path / "lensing.dataset").write_text("mine")
    assert "already exists" in str(CliRunner().invoke(app, command).exception)
    assert (tmp_path / "lensing.dataset").read_text() == "mine"
    assert CliRunner().invoke(app, [*command, "--force"]).exit_code == 0


@pytest.mark.parametrize(
    ("use", "format", "cause"),
    [
        ("tau_nl", "sacc", "export text"),
        ("tt", "cmblikes", "only tt"),
        ("tt", "fits", "not one of"),
    ],
)
def test_an_impossible_export_is_refused(tmp_path, dataset, use, format, cause):
    with pytest.raises(InputError, match=cause):
        export(dataset.select([use]), tmp_path / "out", format=format)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("lensing.dataset", "cl_lmax = ", "cl_lmax = 1000000", "above the limit"),
        ("lensing.dataset", "nbins = ", "nbins = 1000000", "above the limit"),
        ("lensing.dataset", "nbins = 5", "nbins = 4", "covariance has shape"),
        ("lensing_files/bandpowers.dat", "\n2 ", "\n#2 ", "with no gap"),
        ("lensing_files/bandpowers.dat", "PP", "pp", "no column PP"),
    ],
)
def test_a_faulty_dataset_file_is_refused(tmp_path, dataset, name, old, new, cause):
    lensing = replace(dataset.blocks["pp"], corrections={}, offset=None)
    plain = replace(dataset.select(["pp"]), blocks={"pp": lensing}, lensing_alone=None)
    path = export(plain, tmp_path, format="cmblikes").files[0]
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        join(JoinSettings.from_dict({"joint": {"cmblikes": path}}))


def visible(folder):
    return {p: p.read_bytes() for p in folder.rglob("[!.]*") if p.is_file()}


@pytest.mark.parametrize("format", ["cmblikes", "text"])
def test_a_forced_export_never_mixes_old_and_new(tmp_path, monkeypatch, dataset, format):
    """Look at the folder after every change to it, since a kill could come at any of them."""
    new = dataset.select(["pp"]).cut({"pp": (40, 130)})
    new = replace(new, blocks={"pp": replace(new.blocks["pp"], corrections={})}, lensing_alone=None)
    new = replace(new, fiducial=None)
    export(dataset.select(["pp"]), tmp_path, format=format)
    (mine := tmp_path / "covariance_mine.txt").write_text("kept")
    before, states = visible(tmp_path), []

    def watched(change):
        return lambda *given, **named: (change(*given, **named), states.append(visible(tmp_path)))

    for name in ("replace", "unlink"):
        monkeypatch.setattr(Path, name, watched(getattr(Path, name)))
    written = export(new, tmp_path, format=format, replace=True).files
    after = visible(tmp_path)
    changed = [path for path in written if after[path] != before[path]]
    assert len(changed) > 3 and mine in after
    for state in states:
        assert len({state[path] == after[path] for path in changed if path in state}) <= 1
        if state.get(written[0]) == after[written[0]]:
            assert state == after
    assert {path for path in after if path.parent == tmp_path} <= {*written, mine}


def test_a_full_disk_leaves_the_old_export_whole(tmp_path, monkeypatch, dataset):
    export(dataset, tmp_path, format="cmblikes")
    before = visible(tmp_path)
    monkeypatch.setattr(os, "fsync", Mock(side_effect=[None, None, OSError("No space left")]))
    with pytest.raises(OSError, match="No space"):
        export(dataset.cut({"pp": (40, 130)}), tmp_path, format="cmblikes", replace=True)
    assert visible(tmp_path) == before and not list(tmp_path.rglob(".*"))


def test_two_dataset_files_never_share_their_tables(tmp_path, dataset):
    first, second = (
        export(dataset, tmp_path / f"{stem}.dataset", format="cmblikes").files
        for stem in ("v1.0", "v1_0")
    )
    assert not set(first) & set(second)
    second[0].rename(tmp_path / "kept.dataset")
    with pytest.raises(InputError, match=r"where .*kept\.dataset has its own"):
        export(dataset, second[0], format="cmblikes", replace=True)
