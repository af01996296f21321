import shutil

import candl
import numpy as np
import pytest
import yaml
from perturbed_spectra import candl_chi_squared, perturbed

from cmblenslike import InputError, JointLikelihood
from cmblenslike.formats.candl import read_candl

ACT_LENSING = "ACT_DR6_Lens_v1/ACT_DR6_KK_lens_and_CMB.yaml"
SPT_LENSING = "SPT3G_2018_Lens_v0/SPT3G_2018_PP_lens_and_CMB.yaml"
SPT_LITE = "SPT3G_2018_TTTEEE_v0/SPT3G_2018_TTTEEE_lite.yaml"
LABELS = ("TT 90x150", "TE 90x150", "EE 90x150")


def assert_agrees_with_candl(path, spectra, parameters):
    dataset = read_candl(path)
    lensing = "pp" in dataset.blocks
    ours = JointLikelihood(dataset, cmb_marginalized=False if lensing else None)
    theirs = (candl.LensLike if lensing else candl.Like)(str(path), feedback=False)
    assert set(ours.nuisances) - {"A_cal", "P_cal"} == parameters.keys()
    for seed in (1, 2):
        sky = perturbed(spectra, seed)
        expected = candl_chi_squared(theirs, sky, parameters)
        assert ours.chi_squared(sky, **parameters) == pytest.approx(expected, rel=1e-9)
    return dataset


@pytest.mark.parametrize(
    ("name", "parameters"),
    [(ACT_LENSING, {}), (SPT_LENSING, {"A_fg": 1.7}), (SPT_LITE, {"Tcal": 1.01, "Ecal": 0.98})],
)
def test_public_data_give_candls_chi_squared(candl_folder, fiducial, name, parameters):
    assert_agrees_with_candl(candl_folder / "data" / name, fiducial.lensed, parameters)


def test_a_folder_with_its_own_templates_can_be_copied_out(candl_folder, tmp_path):
    folder = tmp_path / "ACT_DR6_Lens_v1"
    folder.symlink_to(candl_folder / "data" / folder.name)
    dataset = read_candl(folder / "ACT_DR6_KK_lens_and_CMB.yaml")
    assert dataset.blocks["pp"].corrections["tt"].any()


def test_priors_are_kept_for_reporting(candl_folder):
    assert list(map(str, read_candl(candl_folder / "data" / SPT_LITE).priors)) == [
        "tau = 0.054 +- 0.0074",
        "Tcal = 1 +- 0.00449 and Ecal = 1 +- 0.00727 (correlation 0.19)",
    ]


@pytest.fixture
def described(tmp_path):
    """Write a small simulated data set, whose windows have weight at both ends of their range."""
    rng = np.random.default_rng(0)
    ell = np.arange(2, 301)
    (tmp_path / "windows").mkdir()
    for label in LABELS:
        peaks = np.exp(-(((ell[:, None] - [20, 100, 200, 290]) / 30) ** 2))
        windows = peaks * rng.uniform(0.5, 1, peaks.shape)
        name = f"windows/{label.replace(' ', '_')}_window_functions.txt"
        np.savetxt(tmp_path / name, np.c_[ell, windows / windows.sum(axis=0)])
    np.savetxt(tmp_path / "values.txt", rng.normal(size=12))
    np.savetxt(tmp_path / "covariance.txt", np.cov(rng.normal(size=(12, 40))))
    np.savetxt(tmp_path / "shape.txt", np.c_[np.arange(400), np.sqrt(np.arange(400))])
    np.savetxt(tmp_path / "flags.txt", np.arange(12) % 3 > 0)

    def describe(**keys):
        description = {
            "name": "simulated",
            "band_power_file": "values.txt",
            "covariance_file": "covariance.txt",
            "window_functions_folder": "windows/",
            "spectra_info": [{label: 4} for label in LABELS],
            "data_model": [],
        }
        (tmp_path / "set.yaml").write_text(yaml.safe_dump(description | keys))
        return tmp_path / "set.yaml"

    return describe


def step(module, **arguments):
    return {"Module": f"common.{module}", **arguments}


def test_steps_act_in_their_order(described, fiducial):
    shape = {"template_file": "shape.txt", "affected_specs": [LABELS[0]], "ell_ref": 350}
    steps = [
        step("PoissonPower", spec_param_dict={LABELS[0]: "tt", LABELS[2]: "ee"}, ell_ref=100),
        step("CalibrationSingleScalar", cal_param="a"),
        step("AberrationCorrection", aberration_coefficient=0.05),
        step("kSZTemplateForeground", amp_param="ksz", **shape),
        step("CalibrationSingleScalarSquared", cal_param="b"),
        step("PolarisationCalibration", cal_param="c"),
        step("PolarisationCalibrationDivision", cal_param="d"),
        step("CalibrationAuto", spec_param_dict={LABELS[0]: ["a", "e", "e"]}),
        step("CalibrationCross", spec_param_dict={LABELS[1]: ["a", "b", "b", "a"]}),
    ]
    parameters = {"tt": 50, "ee": 9, "ksz": 300, "a": 1.1, "b": 0.8, "c": 1.3, "d": 0.7, "e": 1.2}
    assert_agrees_with_candl(described(data_model=steps), fiducial.lensed, parameters)


@pytest.mark.parametrize(
    ("selection", "size"),
    [
        ("TE remove", 8),
        ("EE 90x150 only", 4),
        (["150x90 only", "ell>250 remove", "ell>50 only", "TT remove"], 4),
        ([True, False] * 6, 6),
        ("flags.txt", 8),
        ("None", 12),
    ],
)
def test_crops_with_their_hartlap_factor(described, fiducial, selection, size):
    path = described(data_selection=selection, hartlap_correction={"N_sims": 40})
    assert assert_agrees_with_candl(path, fiducial.lensed, {}).size == size


def test_one_frequency_must_be_chosen(described, fiducial):
    labels = [{label: 4} for label in (*LABELS[:2], "TT 90x90")]
    folder = described().parent / "windows"
    (folder / "EE_90x150_window_functions.txt").rename(folder / "TT_90x90_window_functions.txt")
    with pytest.raises(InputError, match=r"several times \(TT 90x150, TE 90x150, TT 90x90"):
        read_candl(described(spectra_info=labels))
    path = described(spectra_info=labels, data_selection="TT 90x150 remove")
    assert_agrees_with_candl(path, fiducial.lensed, {})


def test_windows_with_a_missing_row_are_refused(described):
    path = described().parent / "windows" / "TE_90x150_window_functions.txt"
    np.savetxt(path, np.delete(np.loadtxt(path), 50, axis=0))
    with pytest.raises(InputError, match="has 53 in the place of 52"):
        read_candl(described())


def test_windows_in_a_file_for_each_bin(described, fiducial):
    path = described()
    files = [path.parent / f"windows/{n.replace(' ', '_')}_window_functions.txt" for n in LABELS]
    tables = np.array([np.loadtxt(file) for file in files])
    shutil.rmtree(path.parent / "windows")
    (path.parent / "windows").mkdir()
    for number in range(1, 5):
        table = np.c_[tables[0, :, 0], tables[:, :, number].T]
        np.savetxt(path.parent / f"windows/window_{number}.txt", table)
    assert_agrees_with_candl(path, fiducial.lensed, {})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data_model": [{"Block": "more.yaml"}]}, "lacks .*Block"),
        ({"data_model": [step("AberrationCorrection")]}, "aberration_coefficient: Field req"),
        (
            {"data_model": [step("CalibrationCross", spec_param_dict={LABELS[1]: list("abac")})]},
            "CalibrationCross of TE 90x150 is the mean of two different products",
        ),
        ({"blinding": True}, "blinding"),
        ({"beam_correlation_file": "covariance.txt"}, "unknown key: 'beam_correlation_file'"),
        ({"likelihood_form": "gaussian_beam_detcov"}, "likelihood_form"),
        ({"data_selection": "BB remove"}, "'BB remove' is not understood"),
        ({"data_selection": ["TT only", "EE only"]}, "keeps no bandpower"),
        ({"data_selection": [True] * 5}, r"data_selection has shape \(5,\)"),
        ({"spectra_info": [{LABELS[0]: 12}]}, "4 windows for 12 bandpowers"),
        ({"spectra_info": [{LABELS[0]: 4}]}, r"values.txt has shape \(12,\)"),
        ({"covariance_file": "absent.txt"}, "absent.txt does not exist"),
        ({"priors": [{"par_names": "tau", "central_value": 0.05}]}, "prior of tau needs"),
    ],
)
def test_what_we_lack_is_refused_by_name(described, keys, message):
    with pytest.raises(InputError, match=f"set.yaml.*{message}"):
        read_candl(described(**keys))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (
            "SPT3G_2018_TTTEEE_v0/SPT3G_2018_TTTEEE.yaml",
            "lacks common.SuperSampleLensing, common.CIB",
        ),
        ("ACT_DR6_Lens_v1/ACT_DR6_KK_index.yaml", "only an index.*ACT_DR6_KK_lens_and_CMB.yaml"),
    ],
)
def test_public_data_that_we_cannot_hold(candl_folder, name, message):
    with pytest.raises(InputError, match=message):
        read_candl(candl_folder / "data" / name)
