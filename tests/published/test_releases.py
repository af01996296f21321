"""Each release against the values of its publisher."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import candl
import numpy as np
import pytest
from packages import D1_LITE
from perturbed_spectra import candl_chi_squared, perturbed

from cmblenslike import JointLikelihood
from cmblenslike.formats.candl import read_candl_spectra
from cmblenslike.published import (
    act_dr6,
    joint_lensing,
    planck_2018,
    planck_pr4,
    spt3g_2018,
    spt3g_d1,
    spt3g_muse,
)
from cmblenslike.published.checks import chi_squared
from cmblenslike.published.choice import RELEASES
from cmblenslike.theory.spectra import raw_per_scaled

LENSING = {"act": act_dr6.LENSING, "planck": planck_pr4.LENSING, "spt3g": spt3g_muse.LENSING}


@cache
def read(release, packages):
    return release.read(packages / "data")


def found(publication, packages):
    checks = list(publication.checks(packages / "data"))
    assert all(check.is_met for check in checks)
    return [check.found for check in checks]


@pytest.mark.parametrize(
    ("release", "values"),
    [
        (act_dr6.CMB, [695.5870]),
        (act_dr6.LENSING, [14.1305, 14.0569]),
        (spt3g_2018.CMB, [141.7400]),
        (spt3g_2018.LENSING, [20.7735, 13.6901]),
    ],
)
def test_candls_test_values(candl_packages, release, values):
    assert found(release, candl_packages) == pytest.approx(values, abs=1e-4)


def test_acts_own_test_of_its_cmb_likelihood(candl_packages):
    """The file holds D_l under the windows from two versions of CAMB, set as in ACT's test."""
    with np.load(Path(__file__).with_name("act_test_spectra.npz")) as stored:
        for version, log_likelihood in {"1.5.9": -395.48, "2.0.5": -392.89}.items():
            raw = stored[version] * raw_per_scaled("tt", 6325)
            spectra = dict(zip(("tt", "te", "ee"), raw, strict=True))
            result = chi_squared(read(act_dr6.CMB, candl_packages), spectra)
            assert -result / 2 == pytest.approx(log_likelihood, abs=0.005)


def test_the_joint_lensing_releases_values_for_lensing_alone(all_packages):
    assert joint_lensing.check(all_packages / "data", ["act"], 14.06).is_met
    assert found(spt3g_muse.LENSING, all_packages) == pytest.approx([19.69], abs=0.005)
    assert found(joint_lensing.COVARIANCE, all_packages) == pytest.approx([21.07, 38.17], abs=0.005)


@pytest.fixture(scope="module")
def joint_test_spectra(real_data):
    stem = real_data / "joint_lensing/like_corrs/cosmo2017_10K_acc3_"
    lensed = np.loadtxt(f"{stem}lensedCls.dat", skiprows=1, max_rows=4000).T[1:]
    potential = np.loadtxt(f"{stem}lenspotentialCls.dat", skiprows=1, max_rows=4000, usecols=5)
    columns = zip(("tt", "ee", "bb", "te", "pp"), [*lensed, potential], strict=True)
    return {name: np.r_[0, 0, dl] * raw_per_scaled(name, 4001) for name, dl in columns}


@pytest.mark.parametrize(
    ("experiments", "published", "ours"),
    [
        (["act", "planck"], 21.46, 22.06),
        (["act", "spt3g"], 35.63, 35.62),
        (["act", "planck", "spt3g"], 38.67, 39.28),
    ],
)
def test_the_joint_lensing_releases_values_with_corrections(
    all_packages, joint_test_spectra, experiments, published, ours
):
    releases = {name: read(LENSING[name], all_packages) for name in experiments}
    dataset = joint_lensing.joined(all_packages / "data", releases)
    assert chi_squared(dataset, joint_test_spectra) == pytest.approx(ours, abs=0.01)
    # PR4's corrections vanish at its own fiducial, and the joint code's at the test spectra.
    blocks = {
        name: block.with_corrections(block.corrections, joint_test_spectra)
        for name, block in dataset.blocks.items()
        if name == "planck.pp"
    }
    as_theirs = replace(dataset, blocks=dataset.blocks | blocks)
    assert chi_squared(as_theirs, joint_test_spectra) == pytest.approx(published, abs=0.01)


def test_planck_and_muse_keep_their_published_cross_block(all_packages, real_data):
    name = "covmat_actplanckspt3g_analytic_offdiagonal_no_cmbmarg.txt"
    published = np.loadtxt(real_data / "joint_lensing" / name)[18:, 18:]
    dataset = joint_lensing.read(all_packages / "data", ["planck", "spt3g"])
    hartlap = (400 - 25 - 2) / (400 - 1)
    np.testing.assert_allclose(dataset.covariance() * hartlap * (np.pi / 2) ** 2, published)


def test_plancks_stored_values_are_met(all_packages):
    for release in (planck_2018.CMB, planck_2018.LENSING, planck_pr4.LENSING):
        assert found(release, all_packages)


def test_d1_with_stand_in_windows_is_candls_and_misses_the_publishers_value(all_packages, fiducial):
    data, point = all_packages / "data", {"Tcal": 1.001, "Ecal": 0.999, "tau": 0.054}
    like = candl.Like(str(data / D1_LITE / "SPT3G_D1_TnE_lite.yaml"), feedback=False)
    spectra = read_candl_spectra((data / D1_LITE).parents[1] / "tests/SPT3G_D1_TnE_test_spec.txt")
    (check,) = spt3g_d1.CMB.checks(data)
    with_priors = candl_chi_squared(like, spectra, point) + 2 * like.prior_logl(point)
    assert check.found == pytest.approx(with_priors, abs=1e-6)
    assert 0.1 < abs(check.found - 2 * 83.2092) < 4
    sky, gains = perturbed(fiducial.lensed, 1), {"Tcal": 1.01, "Ecal": 0.97}
    ours = JointLikelihood(read(spt3g_d1.CMB, all_packages)).chi_squared(sky, **gains)
    assert ours == pytest.approx(candl_chi_squared(like, sky, gains), rel=1e-9)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: f"{release.kind}-{release.name}")
def test_the_declared_parameters_are_the_files_own_with_their_priors(all_packages, release):
    dataset = read(release, all_packages)
    assert tuple(dataset.blocks) == release.spectra
    for name, block in dataset.blocks.items():
        declared = {n for n, spectra in release.parameters.items() if name in spectra}
        assert set(block.parameters) == declared | set(release.templates)
    if alone := dataset.lensing_alone:
        assert set(alone.blocks["pp"].parameters) == set(release.templates)
    stated = {prior.parameters: prior for prior in release.priors}
    for prior in (prior for prior in dataset.priors if prior.parameters != ("tau",)):
        own = stated[prior.parameters]
        assert (own.means, own.absolute) == (prior.means, prior.absolute)
        np.testing.assert_allclose(own.covariance, prior.covariance, rtol=1e-3)
