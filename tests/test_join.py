"""Joins of simulated tables, written here from a forecast in other people's conventions."""

from copy import deepcopy

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from cmblenslike import InputError, JointLikelihood, load
from cmblenslike.cli import app
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings
from cmblenslike.join import join
from cmblenslike.join_settings import JoinSettings

NOISE = {"temperature": 10, "beam": 3}
SKY = {"cmb": 0.7, "lensing": 0.6, "overlap": 0.5}
ESTIMATOR = {"estimator": "temperature", "cmb_range": [30, 1500]}
EDGES = [10, 40, 80, 130, 190, 260]
CMB = {"range": [100, 1299], "width": 30}


@pytest.fixture(scope="module")
def truth():
    settings = {
        "noise": NOISE,
        "sky_fraction": SKY,
        "cmb": {"ee": CMB, "tt": CMB},
        "lensing": ESTIMATOR | {"bins": {"edges": EDGES}},
        "tau_nl": ESTIMATOR | {"range": [1, 20]},
        "seed": 1,
    }
    return forecast(ForecastSettings.from_dict(settings))


@pytest.fixture(scope="module")
def folder(truth, tmp_path_factory):
    """The CMB as D_l in K^2 with EE first, lensing as C_L of kappa, modulation as C_L."""
    folder = tmp_path_factory.mktemp("published")

    def save(name, *columns, header=""):
        np.savetxt(folder / name, np.column_stack(columns), header=header)

    tt, ee, pp = truth.blocks.values()
    ell = np.arange(2, 1300)
    weights = (tt.windows[:, 2:] * 2 * np.pi / (ell * (ell + 1))).T
    order = np.r_[40:80, 0:40]
    save("cmb.txt", np.r_[ee.values, tt.values] * 1e-12)
    save("wide.txt", tt.bins.centres, tt.values * 1e-12, ee.values * 1e-12, header="ell TT EE")
    save("cmb_cov.txt", truth.covariance()[np.ix_(order, order)] * 1e-24)
    save("cmb_cov_uK.txt", truth.covariance()[np.ix_(order, order)])
    save("windows.txt", ell, weights)
    save("windows_backwards.txt", ell, weights[:, ::-1])
    save("windows_shifted.txt", ell + 10, weights)
    save("windows_huge.txt", ell + 10**9, weights)
    save("bare_windows.txt", weights)
    save("sources.txt", ell, np.full(len(ell), 1e-6), header="l TT")
    ell = np.arange(2, 260)
    save("kk.txt", pp.values * np.pi / 2)
    save("kk_cov.txt", truth.select(["pp"]).covariance() * np.pi**2 / 4)
    save("kk_tight.txt", truth.select(["pp"]).covariance() * 1e-3)
    save("kk_skew.txt", np.triu(truth.select(["pp"]).covariance() + 1e-16))
    save("kk_windows.txt", pp.windows[:, 2:] * 2 * np.pi / (ell * (ell + 1.0)) ** 2)
    save("kk_tt.txt", pp.corrections["tt"][:, 2:] * np.pi / 2)
    save("fiducial.txt", np.arange(1501), truth.fiducial.lensed["tt"][:1501], header="l tt")
    tau, zeta = truth.tau_nl, truth.fiducial.zeta[1:21]
    save("tau.txt", tau.ells, (tau.estimates + tau.noise) * zeta, tau.noise * zeta)
    save("tau_cov.txt", tau.covariance * np.outer(zeta, zeta))
    return folder


SETTINGS = {
    "simulated": True,
    "sky_fraction": SKY,
    "cmb": {
        "tables": {
            "convention": "D_l",
            "unit": "K^2",
            "values": "cmb.txt",
            "covariance": "cmb_cov.txt",
            "spectra": {"EE": {"windows": "windows.txt"}, "TT": {"windows": "windows.txt"}},
        }
    },
    "lensing": {
        "tables": {
            "convention": "C_l",
            "values": "kk.txt",
            "covariance": "kk_cov.txt",
            "spectra": {"kk": {"windows": "kk_windows.txt", "first_ell": 2, "edges": EDGES}},
        },
        "reconstruction": ESTIMATOR | {"noise": NOISE},
    },
    "tau_nl": {
        "file": "tau.txt",
        "columns": ["L", "power", "noise"],
        "convention": "C_L",
        "covariance": "tau_cov.txt",
    },
}
KK = SETTINGS["lensing"]["tables"]["spectra"]["kk"]


def joined(folder, changes=None, without=()):
    """Join the settings above, with changes such as ``{"cmb.tables.unit": "uK^2"}``."""
    settings = {key: value for key, value in deepcopy(SETTINGS).items() if key not in without}
    for path, value in (changes or {}).items():
        *parents, key = path.split(".")
        group = settings
        for parent in parents:
            group = group[parent]
        group[key] = value
    return join(JoinSettings.from_dict(settings, folder=folder))


def test_the_command_rebuilds_the_forecast_that_the_tables_came_from(folder, truth, tmp_path):
    (folder / "join.yaml").write_text(yaml.safe_dump(SETTINGS, sort_keys=False))
    command = ["join", str(folder / "join.yaml"), "--output", str(tmp_path / "joined.npz")]
    assert CliRunner().invoke(app, command).exit_code == 0
    ours = load(tmp_path / "joined.npz")
    assert ours.simulated and "computed by cmblenslike" in ours.provenance["linear_corrections"]
    np.testing.assert_allclose(ours.values, truth.values, rtol=1e-12)
    for term in ("E8", "D4"):
        np.testing.assert_allclose(ours.covariance([term]), truth.covariance([term]), rtol=1e-7)
    spectra = {name: 1.01 * cl for name, cl in truth.fiducial.lensed.items()}
    for options, parameters in [
        ({}, {"tau_NL": 80}),
        ({"use": "pp", "cmb_marginalized": True}, {}),
    ]:
        theirs, mine = (
            JointLikelihood(dataset, **options).chi_squared(spectra, **parameters)
            for dataset in (truth, ours)
        )
        assert mine == pytest.approx(theirs, rel=1e-8)
    assert "already exists" in str(CliRunner().invoke(app, command).exception)


def test_spectra_may_lie_side_by_side(folder, truth):
    ours = joined(folder, {"cmb.tables.values": "wide.txt"}, without=["lensing", "tau_nl"])
    np.testing.assert_allclose(ours.values, truth.values[:80], rtol=1e-12)


def test_selection_hartlap_and_templates(folder, truth):
    sources = {"file": "sources.txt", "convention": "C_l", "unit": "uK^2"}
    changes = {
        "cmb.use": ["TT"],
        "cmb.ell_range": {"tt": [160, 400]},
        "cmb.templates": {"A_ps": sources},
        "lensing.bins": {"pp": [2, 4]},
        "lensing.simulations": 21,
        "lensing.compute_corrections": False,
        "tau_nl.ell_range": [2, 9],
        "cross_terms": False,
    }
    ours = joined(folder, changes)
    expected = truth.select(["tt", "pp"]).cut({"tt": (160, 400), "pp": (40, 189)})
    np.testing.assert_allclose(ours.values, expected.values, rtol=1e-12)
    np.testing.assert_allclose(
        ours.covariance()[8:, 8:] * (21 - 3 - 2) / 20, expected.covariance()[8:, 8:], rtol=1e-12
    )
    ell = np.arange(160, 190)
    assert ours.blocks["tt"].templates["A_ps"][0] == pytest.approx(
        np.mean(1e-6 * ell * (ell + 1) / (2 * np.pi))
    )
    assert list(ours.tau_nl.ells) == list(range(2, 10))


def test_published_corrections_are_kept(folder, truth):
    changes = {
        "lensing.tables.unit": "uK^2",
        "lensing.tables.spectra.kk.corrections": {"tt": "kk_tt.txt"},
        "lensing.tables.corrections_vanish_at": {
            "file": "fiducial.txt",
            "convention": "C_l",
            "unit": "uK^2",
        },
    }
    ours = joined(folder, changes, without=["cmb", "tau_nl"])
    spectra = truth.fiducial.lensed | {"tt": 1.03 * truth.fiducial.lensed["tt"]}
    np.testing.assert_allclose(
        ours.blocks["pp"].predict("pp", spectra), truth.blocks["pp"].predict("pp", spectra), 1e-9
    )
    assert ours.provenance["linear_corrections"] == "published"
    assert ours.lensing_alone is None
    with pytest.raises(InputError, match="by its corrections"):
        joined(folder, changes | {"lensing.tables.unit": "K^2"})


BARE = {"windows": "bare_windows.txt", "edges": list(range(100, 1301, 30))}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"cmb.tables.convention": "C_l"}, "times the fiducial prediction"),
        ({"cmb.tables.window_convention": "C_l"}, "times the fiducial prediction"),
        ({"cmb.tables.unit": "uK^2"}, r"tt is 1e-12 times"),
        ({"cmb.tables.unit": None}, "give the unit"),
        ({"cmb.tables.covariance": "cmb_cov_uK.txt"}, "times full-sky cosmic variance"),
        ({"cmb.tables.covariance": "kk_cov.txt"}, "covariance of its 80 bandpowers has shape"),
        ({"cmb.tables.values": "kk.txt"}, "has 5 rows, but the windows are 40 of ee, 40 of tt"),
        (
            {"cmb.tables.spectra": {name: {"windows": "windows.txt"} for name in ("tt", "ee")}},
            "order of the spectra",
        ),
        ({"cmb.tables.spectra.tt": {"windows": "windows.txt"}}, "tt is given twice"),
        ({"cmb.tables.spectra.TT.windows": "windows_backwards.txt"}, "order"),
        ({"cmb.tables.spectra.EE.windows": "windows_shifted.txt"}, "windows moved by -(9|10)"),
        ({"cmb.tables.spectra.TT": BARE}, "give the multipole of its first weight"),
        ({"cmb.tables.spectra.TT": BARE | {"first_ell": 0}}, "shifted by -2"),
        (
            {
                "cmb.tables.values": "wide.txt",
                "cmb.tables.spectra.TT": {"windows": "bare_windows.txt", "first_ell": 1},
            },
            "shifted by -1",
        ),
        ({"cmb.tables.spectra.TT.first_ell": 2}, "leave out `first_ell`"),
        ({"cmb.tables.spectra.TT.windows": "windows_huge.txt"}, "above the limit of 20000"),
        ({"cmb.simulations": 10**9}, "less than or equal to 100000"),
        ({"cmb.simulations": 50, "cross_terms": False}, "cannot be inverted for 80 bins"),
        ({"cmb.tables.spectra.TT.templates": {"A_cal": "cmb.txt"}}, "A_cal is a parameter of"),
        ({"cmb.bins": {"tt": [0, 9]}}, "has bandpowers 1 to 40"),
        ({"cmb.simulation": 50}, "unknown key: 'simulation'"),
        ({"lensing.tables.spectra": {"pp": KK}}, "phi against kappa"),
        (
            {"lensing.tables.spectra": {"pp": KK}, "lensing.tables.convention": "D_l"},
            r"pp is 1.[4-7]\d* times",
        ),
        ({"lensing.tables.spectra.kk.first_ell": 3}, r"shifted by \+1"),
        ({"lensing.tables.spectra.kk.edges": None}, "would go unnoticed"),
        ({"lensing.tables.covariance": "kk_skew.txt"}, "kk_skew.txt: the covariance is not symm"),
        (
            {"lensing.tables.covariance": "kk_tight.txt", "check_conventions": False},
            "joined covariance .* is not positive definite",
        ),
        ({"lensing.reconstruction": None}, "E8 and D4 need"),
        ({"lensing.reconstruction": None, "cross_terms": False}, "without linear corrections"),
        ({"lensing.reconstruction": {"noise": NOISE, "cmb_range": [2, 900]}}, "which estimator"),
        ({"lensing.reconstruction.cmb_range": [2, 100]}, "cannot be reconstructed"),
        ({"tau_nl.convention": "tau_NL"}, "check `convention`"),
        ({"tau_nl.columns": ["L", "estimate", "noise"]}, "still holds its noise"),
        ({"tau_nl.columns": None}, "no column named l, noise, estimate"),
    ],
)
def test_a_slip_is_refused_with_its_cause(folder, changes, cause):
    with pytest.raises(InputError, match=cause):
        joined(folder, {"lensing.compute_corrections": "corrections" in cause} | changes)


def test_modulation_alone_is_a_data_set(folder, truth):
    ours = JointLikelihood(joined(folder, without=["cmb", "lensing"]))
    theirs = JointLikelihood(truth, use="tau_nl")
    assert ours.chi_squared(tau_NL=300) == pytest.approx(theirs.chi_squared(tau_NL=300))
