import re

import candl
import numpy as np
import pytest
from cobaya import get_model
from cobaya.bib import get_bib_info
from cobaya.input import update_info
from cobaya.likelihoods.base_classes import CMBlikes
from cobaya.likelihoods.planck_2018_highl_plik.TTTEEE_lite_native import TTTEEE_lite_native
from cobaya.log import LoggedError
from command_line import command_line
from perturbed_spectra import candl_chi_squared, perturbed, scaled
from stored_theory import stored_theory

from cmblenslike import InputError, Published, load
from cmblenslike.likelihood.overlap import require_published_once
from cmblenslike.published import planck_2018, published_dataset
from cmblenslike.published.choice import RELEASES

NAME = "cmblenslike.Published"
ALL_THREE = {
    "cmb": ["planck", "act_dr6", "spt3g_d1"],
    "lensing": ["planck_pr4", "act_dr6", "spt3g_muse"],
}
SPT_2018 = {"cmb": "spt3g_2018", "lensing": "spt3g_2018"}


def model_of(packages, spectra, likelihoods, params=None):
    params = {"stored": 1.0, **(params or {})}
    info = {"theory": stored_theory(spectra), "likelihood": likelihoods, "params": params}
    return get_model(info, packages_path=str(packages))


def test_without_cross_terms_it_is_the_sum_of_the_publishers_codes(
    all_packages, candl_folder, fiducial
):
    options = {
        "cmb": ["spt3g_2018", "act_dr6", "planck"],
        "lensing": ["planck_2018", "spt3g_2018"],
        "calibration": "separate",
        "cross_covariance": [],
    }
    point = {
        "A_planck": 0.996,
        "A_act": 1.01,
        "P_act": 0.98,
        "Tcal": 1.007,
        "Ecal": 0.99,
        "A_fg": 2,
    }
    spectra = perturbed(fiducial.lensed, 3)
    dl, gain = scaled(spectra), point["A_planck"]
    plik = TTTEEE_lite_native(packages_path=str(all_packages))
    lensing = CMBlikes({"dataset_file": str(all_packages / "data" / planck_2018.LENSING_FILE)})
    expected = plik.get_chi_squared(0, dl["tt"], dl["te"], dl["ee"], gain)
    expected -= 2 * lensing.log_likelihood(dl, A_planck=gain)
    for cls, name in [
        (candl.Like, "ACT_DR6_CMB_only_v0/ACT_DR6_CMB_only.yaml"),
        (candl.Like, "SPT3G_2018_TTTEEE_v0/SPT3G_2018_TTTEEE_lite.yaml"),
        (candl.LensLike, "SPT3G_2018_Lens_v0/SPT3G_2018_PP_lens_and_CMB.yaml"),
    ]:
        like = cls(str(candl_folder / "data" / name), feedback=False)
        expected += candl_chi_squared(like, spectra, point)
    model = model_of(all_packages, spectra, {NAME: options})
    assert -2 * model.loglike(point)[0] == pytest.approx(expected, abs=1e-6)


def test_all_three_experiments_under_one_covariance(all_packages, tmp_path):
    published_dataset(all_packages, **ALL_THREE).save(tmp_path / "all.npz")
    dataset = load(tmp_path / "all.npz")
    assert dataset.size == 613 + 135 + 196 + 9 + 10 + 16
    assert ("planck.tt", "act.pp") in dataset.terms["D4"]
    assert ("act.ee", "spt3g.pp") in dataset.terms["E8"]
    assert not any("spt3g.pp" in pair for pair in dataset.terms["D4"])
    between_lenses = [n for n, term in dataset.terms.items() if ("planck.pp", "act.pp") in term]
    assert [dataset.sample_sizes[label] for label in between_lenses] == [400]
    assert [prior.parameters for prior in dataset.priors].count(("tau",)) == 2
    # Summed over l, relative errors share the sum of 2 / (2l + 1), times overlap / (f f').
    covariance, places = dataset.covariance(), dataset.slices
    means = np.zeros((2, dataset.size))
    for row, name in zip(means, ("planck.tt", "act.tt"), strict=True):
        block = dataset.blocks[name]
        is_inside = (block.bins.centres > 675) & (block.bins.centres < 1125)
        row[places[name]] = is_inside * block.bins.widths / block.values
    expected = np.log(1125 / 675) * 0.22 / (0.57 * 0.242)
    assert means[0] @ covariance @ means[1] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"cmb": "act_dr6"}, ["tau = 0.0566 +- 0.0058."]),
        ({"cmb": "act_dr6", "parameter_names": {"A_act": "gain"}}, ["tau = 0.0566 +- 0.0058."]),
        ({"lensing": "planck_pr4", "cmb_marginalized": True}, []),
    ],
)
def test_the_log_recommends_only_priors_that_would_add_something(
    all_packages, fiducial, caplog, options, expected
):
    with caplog.at_level("INFO"):
        model_of(all_packages, fiducial.lensed, {NAME: options})
    assert [text.partition(": ")[2] for text in caplog.messages if "recommend" in text] == expected


def test_a_releases_name_stands_for_its_blocks_and_its_experiment(all_packages):
    options = {
        "cmb": "spt3g_d1",
        "lensing": ["planck_pr4", "spt3g_muse"],
        "use": ["SPT3G_D1.ee", "spt3g_muse"],
        "ell_range": {"spt3g_d1.ee": [400, 999], "spt3g_muse.pp": [100, 300]},
        "cross_covariance": [],
    }
    blocks = Published(options, packages_path=str(all_packages)).joint.dataset.blocks
    assert {name: len(block) for name, block in blocks.items()} == {"ee": 12, "pp": 4}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "choose releases: cmb has planck, act_dr6"),
        ({"cmb": "act"}, "cmb: 'act' is not one of planck, act_dr6"),
        ({"cmb": ["spt3g_2018", "spt3g_d1"]}, "spt3g_2018 and spt3g_d1 .* counted twice"),
        ({"lensing": "planck_2018, planck_pr4"}, "planck_2018 and planck_pr4 .* counted twice"),
        ({"lensing": ["spt3g_2018", "spt3g_muse"]}, "spt3g_2018 and spt3g_muse .* counted twice"),
        ({"cmb": "spt3g_2018", "use": "spt3g_d1.tt"}, "use: 'spt3g_d1.tt' is not one of"),
        (
            {"cmb": "act_dr6", "ell_range": {"act.tt": [2, 900], "act_dr6.tt": [2, 999]}},
            "are the same block",
        ),
    ],
)
def test_a_bad_choice_is_refused_before_any_file_is_read(tmp_path, fiducial, options, message):
    with pytest.raises(LoggedError, match=message):
        model_of(tmp_path, fiducial.lensed, {NAME: options})


@pytest.mark.parametrize(
    ("options", "sampled"),
    [
        (ALL_THREE, "A_planck A_act P_act Tcal Ecal"),
        (ALL_THREE | {"use": ["act.tt", "spt3g.tt", "act.pp"]}, "A_act Tcal"),
        (ALL_THREE | {"conditional": True}, "A_planck"),
        ({"lensing": ["planck_pr4", "spt3g_2018"], "cmb_marginalized": True}, "A_fg"),
        ({"cmb": "spt3g_2018", "use": "ee", "parameter_names": {"Ecal": "gain"}}, "gain"),
    ],
)
def test_the_parameters_that_act_are_sampled_by_default(options, sampled):
    params = update_info({"likelihood": {NAME: options}})["params"]
    assert [name for name, info in params.items() if "prior" in info] == sampled.split()


def test_a_run_can_fix_tie_or_widen_each_parameter(candl_packages, fiducial):
    params = {"A_fg": 1.0, "Ecal": "lambda Tcal: Tcal", "Tcal": {"prior": {"min": 0.5, "max": 1.5}}}
    options = SPT_2018 | {"cross_covariance": []}
    model = model_of(candl_packages, fiducial.lensed, {NAME: options}, params)
    result = model.logposterior({"Tcal": 1.02})
    assert result.logprior == 0
    joint = model.likelihood[NAME].joint
    expected = joint.chi_squared(fiducial.lensed, A_fg=1, Tcal=1.02, Ecal=1.02)
    assert -2 * result.loglike == pytest.approx(expected)


def cited(info):
    """Return what ``cobaya-bib`` lists for a run, or for a bare name."""
    with command_line("cobaya-bib", info):
        descriptions, entries = (found["likelihood"].popitem()[1] for found in get_bib_info(info))
    keys = re.findall(r"@article\{(.*),", entries)
    assert set(keys) == set(",".join(re.findall(r"\\cite\{(.*?)\}", descriptions)).split(","))
    return set(re.findall(r'eprint = "(.*)"', entries)) - {"1308.0286"}


def test_only_the_chosen_releases_are_cited():
    assert cited({"likelihood": {NAME: {"cmb": "planck"}}}) == {"1907.12875"}
    joint = {"lensing": ["planck_pr4", "spt3g_muse"], "cmb": "act_dr6", "use": "pp"}
    assert cited({"likelihood": {NAME: joint}}) == {"2206.07773", "2411.06000", "2504.20038"}
    planck = {"likelihood": {"cmblenslike.Planck": {"lensing": 2018}}}
    assert cited(planck) == {"1907.12875", "1807.06210"}
    assert len(cited(NAME)) == len({key for release in RELEASES for key in release.citations})


def candl_block(file, **options):
    return {"class": "candl.interface.CandlCobayaLikelihood", "data_set_file": file, **options}


@pytest.mark.parametrize(
    ("name", "block", "ours", "shared"),
    [
        ("act_dr6_cmbonly", {}, {}, "ACT's tt, te, ee"),
        ("act_dr6_cmbonly", {}, {"conditional": True}, None),
        ("act_dr6_cmbonly", {"ell_cuts": {"TT": [600, 6500]}}, {"use": "ee"}, None),
        ("act_dr6_mflike.ACTDR6MFLike", {}, {"use": ["planck", "act.pp"]}, None),
        ("act_dr6_cmbonly.PlanckActCut", {}, {}, "Planck's tt, te, ee"),
        ("act_dr6_cmbonly.PlanckActCut", {}, {"use": "act"}, None),
        ("act_dr6_lenslike.ACTDR6LensLike", {}, {"conditional": True}, "ACT's pp"),
        ("act_dr6_spt_lenslike.ACTDR6LensLike", {"variant": "spt3g"}, {}, "SPT-3G's pp"),
        ("act_dr6_lenslike", {"variant": "actplanck_baseline"}, {}, "Planck's pp and ACT's pp"),
        ("muse3glike.cobaya.spt3g_2yr", {"components": ["\u03d5\u03d5"]}, {}, "SPT-3G's pp"),
        ("spt3g_2020.TEEE", {}, {}, "SPT-3G's te, ee"),
        (
            "spt",
            candl_block("spt_candl_data.SPT3G_D1_TnE", variant="lite"),
            {},
            "SPT-3G's tt, te, ee",
        ),
        ("spt", candl_block("spt_candl_data.SPT3G_D1_EE"), {}, "SPT-3G's ee"),
        (
            "spt",
            candl_block("a/SPT3G_2018_TTTEEE.yaml", data_selection="TT only"),
            {},
            "SPT-3G's tt",
        ),
        ("spt", candl_block("candl.data.SPT3G_2018_Lens"), {}, "SPT-3G's pp"),
        ("spt", candl_block("spt_candl_data.SPT3G_D1_KK_GMV"), {}, "SPT-3G's pp"),
        ("spt", candl_block("spt_candl_data.SPT3G_D1_BB"), {}, None),
        ("planck_2018_lowl.EE_sroll2", {}, {}, None),
    ],
)
def test_other_authors_likelihoods_are_known_by_name(name, block, ours, shared):
    blocks = {NAME: ALL_THREE | ours, name: block}
    if shared is None:
        require_published_once(blocks, {})
    else:
        with pytest.raises(InputError, match=f"also holds {shared}, which"):
            require_published_once(blocks, {})


PLANCK_TT, ALONE = {"cmb": "planck", "use": "tt"}, {"cmb_marginalized": True}
SPT_LOW = ALONE | {"lensing": "spt3g_2018", "ell_range": {"pp": [50, 320]}}
MUSE = ALONE | {"lensing": "spt3g_muse"}


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (PLANCK_TT, {"cmb": "act_dr6", "use": "te"}, "Planck's tt in a and ACT's te in b see the"),
        (ALONE | {"lensing": "planck_pr4"}, ALONE | {"lensing": "act_dr6"}, "see the same sky"),
        (SPT_LOW, MUSE, "same sky, which would be counted twice. Choose one"),
        (
            PLANCK_TT,
            ALONE | {"lensing": "planck_pr4"},
            "cmb_marginalized: true is for lensing alone",
        ),
        (
            PLANCK_TT | {"ell_range": {"tt": [30, 570]}},
            {"cmb": "act_dr6"},
            "A_planck and A_act both hold Planck's absolute calibration",
        ),
        (SPT_LOW, MUSE | {"ell_range": {"pp": [320, 4000]}}, None),
        (PLANCK_TT, {"lensing": "act_dr6", "cmb_marginalized": False}, None),
        (PLANCK_TT, MUSE, None),
    ],
)
def test_two_likelihoods_may_not_share_a_sky(all_packages, fiducial, first, second, message):
    common = {"class": NAME, "cross_covariance": []}
    likelihoods = {"a": common | first, "b": common | second}
    if message:
        with pytest.raises(LoggedError, match=message):
            model_of(all_packages, fiducial.lensed, likelihoods)
    else:
        model = model_of(all_packages, fiducial.lensed, likelihoods)
        assert np.isfinite(model.loglike(model.prior.reference())[0])


def test_a_conditional_likelihood_needs_the_cmb_beside_it(candl_packages, fiducial):
    def beside(lmax):
        other = {"external": lambda _self: 0.0, "requires": {"Cl": {"ee": lmax}}}
        ours = SPT_2018 | {"conditional": True, "cross_covariance": []}
        return model_of(candl_packages, fiducial.lensed, {NAME: ours, "other": other})

    with pytest.raises(LoggedError, match=r"no likelihood beside .* has the CMB above l = 50"):
        beside(29)
    assert len(beside(2000).likelihood) == 2


def test_a_saved_set_is_known_under_other_names(candl_packages, candl_folder, fiducial, tmp_path):
    saved = published_dataset(candl_packages, lensing=["spt3g_2018"]).of_experiment("pole")
    saved.save(tmp_path / "saved.npz")
    alone = {"cmb_marginalized": True}
    ours = {"cmblenslike.CMBLensLike": alone | {"dataset": str(tmp_path / "saved.npz")}}
    with pytest.raises(LoggedError, match=r"also holds these data of pole\.pp"):
        model_of(candl_packages, fiducial.lensed, ours | {NAME: alone | {"lensing": "spt3g_2018"}})
    file = str(candl_folder / "data/SPT3G_2018_Lens_v0/SPT3G_2018_PP_lens_only.yaml")
    theirs = {"candl": candl_block(file, lensing=True, feedback=False)}
    with pytest.raises(LoggedError, match=r"candl also holds these data of pole\.pp"):
        model_of(candl_packages, fiducial.lensed, ours | theirs, {"A_fg": 1})
