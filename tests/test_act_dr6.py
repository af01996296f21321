import numpy as np
import pytest
from cobaya import run
from cobaya.yaml import yaml_load_file
from stored_theory import stored_theory

from cmblenslike import JointLikelihood
from cmblenslike.dataset.bundled import RUNS, SETTINGS
from cmblenslike.formats.spectrum_table import SpectrumTable
from cmblenslike.join import join
from cmblenslike.join_settings import JoinSettings


@pytest.fixture(scope="module")
def settings(real_data):
    return JoinSettings.from_file(SETTINGS / "act_dr6.yaml", folder=real_data)


@pytest.fixture(scope="module")
def joined(settings):
    return join(settings)


def test_the_cmb_part_gives_the_published_chi_squared(joined, real_data):
    path = real_data / "act_dr6/cmb_only/test_spectrum.txt"
    spectra = SpectrumTable(file=path, convention="D_l", unit="uK^2").read(
        ["tt", "te", "ee"], 2, 6325
    )
    likelihood = JointLikelihood(joined, use=["tt", "te", "ee"])
    assert likelihood.chi_squared(spectra) == pytest.approx(177.564, abs=1e-3)


def test_lensing_alone_gives_the_published_chi_squared(joined, real_data):
    path, columns = real_data / "act_dr6/lensing/test_spectrum.txt", [*"l-----", "kk"]
    table = SpectrumTable(file=path, convention="C_l", unit="uK^2", columns=columns)
    likelihood = JointLikelihood(joined, use="pp", cmb_marginalized=True)
    assert likelihood.chi_squared(table.read(["pp"], 2, 3000)) == pytest.approx(14.058, abs=1e-3)


def test_the_join_has_the_plain_covariance_and_our_corrections(joined, real_data):
    published = np.loadtxt(real_data / "act_dr6/lensing/covmat_act.txt")[2:-6, 2:-6]
    expected = published * (2 / np.pi) ** 2 * 795 / (796 - 10 - 2)
    np.testing.assert_allclose(joined.select(["pp"]).covariance(), expected, rtol=1e-12)
    assert {"E8", "D4"} < set(joined.terms)
    assert "not the publisher's" in joined.provenance["linear_corrections"]


def test_the_example_run_samples_at_fixed_spectra(joined, tmp_path):
    joined.save(tmp_path / "act_dr6.npz")
    info = yaml_load_file(str(RUNS / "act_dr6.yaml"))
    info["likelihood"]["cmblenslike.CMBLensLike"]["dataset"] = str(tmp_path / "act_dr6.npz")
    amplitude = {"prior": {"min": 0.5, "max": 1.5}, "ref": 1.0, "proposal": 0.02}
    params = {name: info["params"][name] for name in ("A_cal", "P_cal")}
    _, sampler = run(
        {
            "theory": stored_theory(joined.fiducial.lensed),
            "likelihood": info["likelihood"],
            "params": params | {"A_phiphi": amplitude, "stored": 1.0},
            "sampler": {"mcmc": {"seed": 1, "max_samples": 1000, "measure_speeds": False}},
        }
    )
    chain = sampler.samples(skip_samples=0.2)
    # ACT finds 1.013 +- 0.023 against Planck's best fit (arXiv:2304.05202).
    assert chain.mean()[2] == pytest.approx(1.013, abs=0.023)
    assert chain.cov()[2, 2] ** 0.5 == pytest.approx(0.023, rel=0.25)
