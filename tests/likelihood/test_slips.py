"""Ordinary slips in a run: the same data twice, a rebuilt data set, and spectra given wrongly."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from cobaya import get_model, post, run
from cobaya.doc import doc_script
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError
from cobaya.theory import Theory
from cobaya.yaml import yaml_dump, yaml_load
from command_line import command_line
from stored_theory import stored_theory

import cmblenslike
from cmblenslike import InputError, JointLikelihood
from cmblenslike.likelihood.joint import LikelihoodOptions
from cmblenslike.likelihood.overlap import require_published_once

NAME = "cmblenslike.CMBLensLike"
WHOLE = cmblenslike.load("schmittfull2013")
LENSED, UNLENSED = WHOLE.fiducial.lensed, WHOLE.fiducial.unlensed
FORECAST = WHOLE.select(["tt", "pp"])
AMPLITUDE = {"prior": {"min": 0, "max": 2}, "ref": 1.0, "proposal": 0.01}


def observed(seed):
    errors = np.sqrt(np.diag(FORECAST.covariance()))
    scatter = errors * np.random.default_rng(seed).normal(size=len(errors))
    return FORECAST.with_values(FORECAST.values + scatter)


def noisier(dataset):
    terms = {n: {pair: 1.1 * m for pair, m in term.items()} for n, term in dataset.terms.items()}
    return replace(dataset, terms=terms)


def block_of(dataset, path, **options):
    dataset.save(path)
    return {"class": NAME, "dataset": str(path), **options}


def run_of(likelihoods, spectra=LENSED):
    params = {"A_smooth": AMPLITUDE, "stored": 1.0}
    return {"theory": stored_theory(spectra, UNLENSED), "likelihood": likelihoods, "params": params}


SKY = observed(1)
LOW, HIGH = ({"use": "tt", "ell_range": {"tt": ends}} for ends in ([2, 1000], [1000, 3000]))


@pytest.mark.parametrize(
    ("first", "second", "options", "shared"),
    [
        (SKY, SKY.with_values(SKY.values.astype(np.float32)), ({}, {}), "tt, pp"),
        (SKY, noisier(SKY), ({}, LOW), "tt"),
        (SKY, SKY.cut({"tt": (900, 3000)}), (LOW, {}), "tt"),
        (FORECAST, FORECAST, ({}, {"use": "pp", "cmb_marginalized": True}), "pp"),
        (SKY, SKY, (LOW, HIGH), None),
        (SKY, SKY, ({"use": "tt"}, {"use": "pp", "cmb_marginalized": False}), None),
        (SKY, observed(2), ({}, {}), None),
        (FORECAST, noisier(FORECAST), ({}, {}), None),  # Another experiment has the same values.
    ],
)
def test_a_data_set_is_known_by_its_content(tmp_path, first, second, options, shared):
    likelihoods = {
        "a": block_of(first, tmp_path / "a.npz", **options[0]),
        "b": block_of(second, tmp_path / "b.npz", **options[1]),
    }
    if shared:
        with pytest.raises(LoggedError, match=f"data of {shared}, which would be counted twice"):
            get_model(run_of(likelihoods))
    else:
        assert np.isfinite(get_model(run_of(likelihoods)).loglike([1.0])[0])


def test_our_data_are_known_inside_a_likelihood_that_holds_them_as_kappa(tmp_path):
    def beside(sky):
        class Kappa(Likelihood):
            params = {"A_smooth": None}  # noqa: RUF012

            def initialize(self):
                self.data = {"data_binned_clkk": sky.blocks["pp"].values * np.pi / 2}

        return run_of({"ours": block_of(SKY, tmp_path / "a.npz"), "theirs": Kappa})

    assert len(get_model(beside(observed(2))).likelihood) == 2
    with pytest.raises(LoggedError, match="theirs also holds these data of pp"):
        get_model(beside(SKY))


@pytest.mark.parametrize(
    ("name", "options", "shared"),
    [
        ("act_dr6_lenslike.ACTDR6LensLike", {"variant": "actplanck_baseline"}, "pp"),
        ("act_dr6_spt_lenslike.ACTDR6LensLike", {"variant": "actplanckspt3g_extended"}, "pp"),
        ("act_dr6_lenslike.ACTDR6LensLike", {"variant": "act_baseline"}, None),
        ("planckpr4lensing.PlanckPR4LensingMarged", None, "pp"),
        ("planckpr4lensing.planckpr4iswlensing.ISWLensingTTPP", None, None),
        ("planckpr4lensing.ISWLensingTT", None, None),
        ("planck_NPIPE_highl_CamSpec.TTTEEE", None, "tt, te, ee"),
        ("renamed", {"class": "planck_2020_hillipop.TE"}, "te"),
    ],
)
def test_other_analyses_of_plancks_maps(name, options, shared):
    blocks = {"cmblenslike.Planck": None, name: options}
    if shared:
        with pytest.raises(InputError, match=f"{name} also holds Planck's {shared},"):
            require_published_once(blocks, {})
    else:
        require_published_once(blocks, {})


def test_lensing_that_has_absorbed_the_cmb_is_refused_beside_it(tmp_path):
    sky = cmblenslike.load("planck_like")
    likelihoods = {
        "cmb": {"class": NAME, "dataset": "planck_like", "use": "tt"},
        "lensing": {"class": NAME, "dataset": "planck_like", "use": "pp", "cmb_marginalized": True},
    }
    with pytest.raises(LoggedError, match="beside cmb they would be counted twice"):
        get_model(run_of(likelihoods, sky.fiducial.lensed))


def chain_of(dataset, folder, rows=30):
    block = block_of(dataset, folder / "data.npz", use="tau_nl")
    return {
        "likelihood": {"ours": block},
        "params": {"tau_NL": {"prior": {"min": 0, "max": 20000}, "ref": 300, "proposal": 400}},
        "sampler": {"mcmc": {"max_samples": rows, "seed": 1, "measure_speeds": False}},
        "output": str(folder / "chain"),
    }


def test_post_cannot_add_data_that_the_chain_has(tmp_path, caplog):
    info = chain_of(WHOLE, tmp_path)
    run(info)
    added = {"likelihood": {"copy": block_of(WHOLE, tmp_path / "copy.npz", use="tau_nl")}}
    twice = {"output": info["output"], "post": {"suffix": "x", "add": added}}
    with command_line("cobaya-post", twice), pytest.raises(LoggedError, match="counted twice"):
        post(twice)
    assert not list(tmp_path.glob("*post*.txt"))
    swapped = twice | {"post": {"suffix": "y", "add": added, "remove": {"likelihood": "ours"}}}
    with command_line("cobaya-post", swapped):
        post(swapped)
    assert "nothing checks" not in caplog.text
    post(twice | {"post": {"suffix": "z", "add": added}})
    assert "nothing checks that these data go with them" in caplog.text


def test_an_input_copied_from_another_chains_runs_and_resumes(tmp_path):
    run(chain_of(WHOLE, tmp_path))
    copied = yaml_load((tmp_path / "chain.updated.yaml").read_text())
    copied["likelihood"]["ours"]["ell_range"] = {"tau_nl": [1, 10]}
    for rows in (30, 60):
        copied["sampler"] = chain_of(WHOLE, tmp_path, rows)["sampler"]
        assert len(run(copied, output=str(tmp_path / "new"), resume=True)[1].samples()) == rows


def test_the_guard_holds_however_cobaya_is_started(tmp_path):
    run(chain_of(WHOLE, tmp_path))
    tau_nl = replace(WHOLE.tau_nl, estimates=WHOLE.tau_nl.estimates + 50)
    (tmp_path / "run.yaml").write_text(yaml_dump(chain_of(replace(WHOLE, tau_nl=tau_nl), tmp_path)))
    command = [sys.executable, "-m", "cobaya.run", tmp_path / "run.yaml", "--resume"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode and "have changed since the chain began" in result.stdout


def test_a_chain_does_not_resume_on_a_rebuilt_data_set(tmp_path):
    run(chain_of(WHOLE, tmp_path))
    rows = (tmp_path / "chain.1.txt").read_bytes()
    tau_nl = replace(WHOLE.tau_nl, covariance=1.001 * WHOLE.tau_nl.covariance)
    for _ in range(2):  # A refusal must not wipe the chain's record.
        with pytest.raises(LoggedError, match="data of ours have changed since the chain began"):
            run(chain_of(replace(WHOLE, tau_nl=tau_nl), tmp_path, 60), resume=True)
    assert (tmp_path / "chain.1.txt").read_bytes() == rows
    same = replace(WHOLE, provenance={"made": "again"})
    assert len(run(chain_of(same, tmp_path, 60), resume=True)[1].samples()) == 60


def test_a_chain_with_no_record_of_its_data_resumes_only_when_told_to(tmp_path):
    run(chain_of(WHOLE, tmp_path))
    updated = yaml_load((tmp_path / "chain.updated.yaml").read_text())
    updated["likelihood"]["ours"]["version"] = "0.1.0"
    del updated["likelihood"]["ours"]["max_theory_error"]
    (tmp_path / "chain.updated.yaml").write_text(yaml_dump(updated))
    info = chain_of(WHOLE, tmp_path, 60)
    with pytest.raises(LoggedError, match="--allow-changes"):
        run(info, resume=True)
    assert len(run(info, resume=True, allow_changes=True)[1].samples()) == 60


def test_the_fingerprint_sees_each_part_of_a_data_set():
    def changed(name, **fields):
        return replace(SKY, blocks=SKY.blocks | {name: replace(SKY.blocks[name], **fields)})

    tt = SKY.blocks["tt"]
    others = [
        observed(2),
        noisier(SKY),
        SKY.with_cross_terms([]),
        changed("tt", windows=1.0001 * tt.windows),
        changed("tt", templates={"dust": 0.01 * tt.values}),
        changed("tt", templates={"dust": 0.02 * tt.values}),
    ]
    prints = [JointLikelihood(dataset).fingerprint() for dataset in (SKY, *others)]
    assert len(set(prints)) == len(prints)
    assert JointLikelihood(SKY.with_values(SKY.values * (1 + 1e-14))).fingerprint() == prints[0]


def ending_at(name, last):
    return LENSED | {name: LENSED[name] * (np.arange(len(LENSED[name])) <= last)}


@pytest.mark.parametrize(
    ("spectra", "message"),
    [
        ({name: cl[2:] for name, cl in LENSED.items()}, "must start at l = 0"),
        (LENSED | {"pp": LENSED["pp"][2:]}, "pp of the .* must start at l = 0"),
        (ending_at("tt", 1992), "tt of the .* is zero from l = 1993; it must reach l = 2002"),
        (LENSED | {"tt": 1e-12 * LENSED["tt"]}, "1e-12 times the data set's fiducial"),
    ],
)
def test_wrong_spectra_are_refused_with_and_without_cobaya(tmp_path, spectra, message):
    with pytest.raises(InputError, match=message):
        JointLikelihood(SKY).chi_squared(spectra)
    block = block_of(SKY, tmp_path / "a.npz", stop_at_error=False)
    with pytest.raises(LoggedError, match=message):
        get_model(run_of({"ours": block}, spectra)).loglike([1.0])


def test_a_dipole_and_another_cosmology_are_accepted():
    spectra = {name: 3 * np.r_[0, 3 * cl[2], cl[2:]] for name, cl in LENSED.items()}
    assert JointLikelihood(SKY).chi_squared(spectra) > 1e3


def test_a_theory_that_ignores_the_ell_factor_is_refused(tmp_path):
    class Raw(Theory):
        params = {"stored": 1.0}  # noqa: RUF012

        def get_Cl(self, **_):
            return LENSED

        get_unlensed_Cl = get_Cl

    info = run_of({"ours": block_of(SKY, tmp_path / "a.npz")}) | {"theory": {"raw": Raw}}
    with pytest.raises(LoggedError, match="it must give D_l"):
        get_model(info).loglike([1.0])


def test_nan_is_a_rejected_point_if_the_run_says_so(tmp_path):
    block = block_of(SKY, tmp_path / "a.npz", stop_at_error=False)
    info = run_of({"ours": block}, LENSED | {"tt": np.nan * LENSED["tt"]})
    info["params"]["chi2_tt_ours"] = None
    assert get_model(info).logposterior([1.0]).logpost == -np.inf


@pytest.mark.parametrize(("name", "own"), [(NAME, "dataset"), ("cmblenslike.Planck", "lensing")])
def test_cobaya_doc_lists_every_option_with_its_default(capsys, name, own):
    doc_script([name])
    listed = yaml_load(capsys.readouterr().out)["likelihood"][name]
    assert own in listed
    defaults = {option: field.default for option, field in LikelihoodOptions.model_fields.items()}
    assert {option: listed[option] for option in defaults} == defaults
