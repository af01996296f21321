"""Forecasts with delensed spectra or iterative lensing, and what is done with them."""

from dataclasses import replace

import numpy as np
import pytest
from cobaya.model import get_model

import cmblenslike
from cmblenslike.analysis.amplitudes import amplitudes, smoothing_estimator
from cmblenslike.analysis.decorrelation import delensed
from cmblenslike.base.errors import InputError
from cmblenslike.export import export
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings
from cmblenslike.join_settings import JoinSettings
from cmblenslike.likelihood.joint import JointLikelihood
from cmblenslike.plots.dataset import plot_dataset
from cmblenslike.summary import summary_text
from cmblenslike.theory.delensing import with_lenses
from cmblenslike.theory.lensed import lensed_spectra
from cmblenslike.theory.spectra import CMB_SPECTRA, ell_factor, raw_per_scaled

BINS = {"range": [30, 1229], "width": 100}
LENSING = {"cmb_range": [30, 1200], "bins": {"edges": [20, 60, 150, 300, 501]}}
DEEP = {"noise": {"temperature": 0.5, "beam": 2}, "cmb": dict.fromkeys(CMB_SPECTRA, BINS)}
ITERATIVE = DEEP | {"delensed": True, "lensing": LENSING | {"iterative": True}}


def made(settings, **options):
    single = {} if "experiments" in settings else {"sky_fraction": 0.5}
    return forecast(ForecastSettings.from_dict(single | settings), **options)


def curve(path, level, name="pp"):
    """Write a noise that is constant in [L(L+1)]^2 N_L / 2pi, and return its settings."""
    ell = np.arange(2, 2001)
    noise = level * raw_per_scaled("pp", 2000)[2:] * (ell * (ell + 1) / 2) ** (2 * (name == "kk"))
    np.savetxt(path, np.c_[ell, noise], header=f"l {name}")
    return {"noise": {"file": path, "convention": "C_l"}, "bins": LENSING["bins"]}


def errors(dataset):
    return np.sqrt(np.diag(dataset.covariance()))


@pytest.fixture(scope="module")
def iterative(tmp_path_factory):
    path = tmp_path_factory.mktemp("delensed") / "deep.npz"
    made(ITERATIVE).save(path)
    return path


@pytest.fixture(scope="module")
def dataset(iterative):
    return cmblenslike.load(iterative)


@pytest.fixture(scope="module")
def lensed():
    return made(DEEP | {"lensing": LENSING})


def another_model(fiducial):
    """Return lensed and unlensed spectra with shifted peaks, a tilt, B modes and more lensing."""
    ell = np.arange(fiducial.lmax + 1)
    unlensed = {n: np.interp(ell / 1.01, ell, cl) for n, cl in fiducial.unlensed.items()}
    unlensed = {n: cl * (ell > 1) * (1 + ell / 2e4) for n, cl in unlensed.items()}
    unlensed |= {"pp": 1.3 * fiducial.unlensed["pp"], "bb": 1e-3 * unlensed["ee"] * (ell <= 600)}
    return with_lenses(replace(fiducial, unlensed=unlensed), unlensed["pp"]).lensed, unlensed


def test_iteration_and_delensing_sharpen_the_lenses_and_clear_the_b_modes(dataset, lensed):
    assert dataset.delensed_names == [*CMB_SPECTRA, "pp"]
    assert (errors(dataset) < errors(lensed))[dataset.slices["pp"]].all()
    assert (dataset.blocks["bb"].values < 0.5 * lensed.blocks["bb"].values)[:5].all()
    assert "E8" in lensed.terms and "E8" not in dataset.terms
    assert "From delensed maps: tt, te, ee, bb, pp." in summary_text(dataset)
    fiducial = dataset.fiducial
    for options in ({}, {"use": ["pp"], "cmb_marginalized": True}):
        likelihood = JointLikelihood(dataset, **options)
        assert likelihood.chi_squared(fiducial.lensed, unlensed=fiducial.unlensed) < 1e-9
    assert not likelihood.unlensed_lmax()


def test_the_likelihood_lenses_another_model_by_what_the_fixed_filter_leaves(dataset):
    spectra, unlensed = another_model(dataset.fiducial)
    weight, noise = vars(dataset.blocks["tt"].delensing).values()
    residual = (1 - weight) ** 2 * unlensed["pp"] + weight**2 * noise
    exact = lensed_spectra(unlensed | {"pp": residual}, 1229)
    cmb = dataset.select(CMB_SPECTRA)
    truth = np.concatenate([b.windows @ exact[n] + b.offset for n, b in cmb.blocks.items()])
    cmb_alone = {name: unlensed[name] for name in CMB_SPECTRA}
    assert JointLikelihood(cmb).chi_squared(spectra, unlensed=cmb_alone) > 1e3
    moved = JointLikelihood(cmb.with_values(truth))
    assert moved.chi_squared({"pp": spectra["pp"]}, unlensed=cmb_alone) < 0.02
    assert "A_phiphi" not in moved.parameters
    with pytest.raises(InputError, match=r"tt of the unlensed spectra is missing.*l = 3500"):
        moved.chi_squared(spectra)
    with pytest.raises(InputError, match="need the model's unlensed spectra"):
        dataset.predict(spectra)


def test_a_smooth_scales_the_skys_lenses_and_not_the_estimates_noise(dataset):
    fiducial, cmb = dataset.fiducial, dataset.select(CMB_SPECTRA)
    stronger = fiducial.unlensed | {"pp": 1.1 * fiducial.unlensed["pp"]}
    data = cmb.with_values(cmb.predict(fiducial.lensed, stronger))
    found = smoothing_estimator(data)
    assert found.value == pytest.approx(1.1, abs=0.005) and found.error < 0.02
    chi2 = [
        JointLikelihood(data).chi_squared(fiducial.lensed, unlensed=fiducial.unlensed, A_smooth=a)
        for a in found.value + found.error * np.array([-1, 0, 1])
    ]
    assert np.diff(chi2) == pytest.approx([-1, 1], abs=1e-6)
    assert amplitudes(dataset).combined.value == pytest.approx(1)


def test_many_models_at_once_give_what_each_gives(dataset):
    likelihood, fiducial = JointLikelihood(dataset), dataset.fiducial
    models = [(fiducial.lensed, fiducial.unlensed), another_model(fiducial)]
    both = [
        {n: np.transpose([m[k][n] * ell_factor(n, fiducial.lmax) for m in models]) for n in names}
        for k, names in enumerate([["pp"], CMB_SPECTRA])
    ]
    found = likelihood.evaluate(*both, {"A_smooth": np.array([1.1, 1])})["total"]
    each = zip(models, [1.1, 1], strict=True)
    assert found == pytest.approx(
        [likelihood.chi_squared(s, unlensed=u, A_smooth=a) for (s, u), a in each]
    )


def test_camb_under_cobaya_fits_the_mock_at_its_own_cosmology(iterative, dataset):
    params = {n: x for n, x in dataset.fiducial.origin["parameters"].items() if n[0] != "l"}
    info = {"likelihood": {"cmblenslike.CMBLensLike": {"dataset": str(iterative)}}}
    info |= {"theory": {"camb": None}, "params": params | {"ns": {"prior": [0.9, 1]}}}
    with get_model(info) as model:
        at, off = (-2 * model.loglike([params["ns"] + step], False, False) for step in (0, 0.02))
    assert at < 0.5 and off > 30


def test_a_noise_too_high_to_delens_gives_the_lensed_forecast(tmp_path):
    settings = DEEP | {"lensing": curve(tmp_path / "noise.txt", 9e-5, "kk")}
    plain, hardly = made(settings), made(settings | {"delensed": True})
    scale = errors(plain)
    assert hardly.values == pytest.approx(plain.values, rel=5e-3)
    cmb = slice(plain.lensing_rows.start)
    difference = (hardly.covariance() - plain.covariance()) / np.outer(scale, scale)
    assert np.abs(difference[cmb, cmb]).max() < 0.01
    # The variance of a bin is that of its modes together.
    ell = np.arange(20, 60)
    power = plain.fiducial.lensed["pp"][ell] * ell_factor("pp", 59)[ell] + 9e-5
    expected = np.sum((2 * ell + 1) * 0.5 / (2 * power**2)) ** -0.5
    assert scale[plain.lensing_rows.start] == pytest.approx(expected)


def test_a_tracer_removes_the_square_of_its_correlation_from_the_b_modes(tmp_path, lensed):
    settings = DEEP | {"delensed": True, "cmb": {"bb": BINS}}
    found = made(settings | {"tracer": {"correlation": 0.8}}).values
    assert found[:3] / lensed.blocks["bb"].values[:3] == pytest.approx(1 - 0.8**2, rel=0.05)
    np.savetxt(tmp_path / "rho.txt", [[2, 0.8], [9000, 0.8]])
    assert made(settings | {"tracer": {"file": tmp_path / "rho.txt"}}).values == pytest.approx(
        found
    )


def test_twins_with_no_noise_share_all_but_the_noise_of_their_estimates(tmp_path):
    """With one tracer, two experiments delens one sky alike, so they must measure the same."""
    twin = {"noise": {"temperature": 0.01, "beam": 1}, "sky": 1, "delensed": True}
    twin["cmb"] = dict.fromkeys(["ee", "bb"], BINS | {"width": 400})
    experiments = [twin | {"name": name} for name in "ab"]
    both = made({"experiments": experiments, "tracer": {"correlation": 0.7}})
    correlation = both.covariance() / np.outer(errors(both), errors(both))
    assert correlation[:6, 6:] == pytest.approx(correlation[:6, :6], abs=2e-3)


def test_every_kind_of_experiment_together_is_positive_definite(tmp_path):
    small = {"sky": 1, "noise": DEEP["noise"], "cmb": {"bb": {"edges": [30, 200, 600]}}}
    small["lensing"] = LENSING | {"cmb_range": [30, 600], "estimator": "polarization"}
    iterative = small | {"lensing": small["lensing"] | {"iterative": True}}
    kinds = [small, small | {"delensed": True}, iterative, iterative | {"delensed": True}]
    found = made(
        {"experiments": [each | {"name": n} for n, each in zip("abcd", kinds, strict=True)][::-1]}
    )
    variance = found.select(["pp"]).covariance(["response_variance"])
    assert (variance**2 <= 1.0001 * np.outer(*[np.diag(variance)] * 2)).all()
    e8 = found.terms["E8"]
    assert ("b.bb", "b.pp") not in e8 and ("d.bb", "d.pp") not in e8
    assert 0 < e8["b.bb", "a.pp"][0, 2] < 0.5 * e8["a.bb", "a.pp"][0, 2]
    likelihood, fiducial = JointLikelihood(found), found.fiducial
    assert likelihood.chi_squared(fiducial.lensed, unlensed=fiducial.unlensed) < 1e-9


def test_the_figure_draws_the_delensed_curve_under_delensed_points(dataset, lensed):
    axes = plot_dataset([dataset, lensed], panels=["bb"]).axes[0]
    curves = [line.get_ydata() for line in axes.lines if line.get_label() == "Fiducial model"]
    assert len(curves) == 2 and curves[0][50] < 0.5 * curves[1][50]


def test_what_cannot_hold_a_delensed_block_says_so(dataset, tmp_path):
    for format in ("sacc", "cmblikes"):
        with pytest.raises(InputError, match="pp must be predicted from delensed spectra"):
            export(dataset, tmp_path / format, format=format)
    with pytest.raises(InputError, match="are from delensed maps"):
        delensed(dataset)
    export(dataset, tmp_path, format="text")
    _, weight, noise = np.loadtxt(tmp_path / "ee_delensing.txt").T
    assert weight == pytest.approx(dataset.blocks["ee"].delensing.filter)
    assert noise == pytest.approx(dataset.blocks["ee"].delensing.noise, abs=0, rel=1e-9)
    with pytest.raises(InputError, match="of delensed maps, but a join's covariance"):
        JoinSettings.from_file(tmp_path / "join.yaml")
    with pytest.raises(InputError, match="delensed"):
        JoinSettings.from_dict({"delensed": True})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lensing": None}, "give the lensing or the tracer"),
        ({"cmb": {}}, "give the bins of the spectra"),
        ({"delensed": False, "tracer": {"correlation": 0.5}}, "only serves to delens"),
        ({"tracer": {"correlation": 1}}, "tracer.correlation"),
        ({"tracer": {}}, "either correlation or file"),
        ({"splits": 4}, "across_splits: false"),
        ({"lensing": LENSING | {"n0": "analytic"}}, "Use realization_dependent"),
        ({"sky_fraction": {"cmb": 0.5, "lensing": 0.25, "overlap": 0.25}}, "covers only 50%"),
    ],
)
def test_settings_that_cannot_be_met_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        made(ITERATIVE | change)


def test_bad_curves_are_refused(tmp_path):
    lensing = curve(tmp_path / "noise.txt", 1e-8)
    as_kappa = lensing | {"noise": lensing["noise"] | {"convention": "D_l"}}
    np.savetxt(tmp_path / "rho.txt", [[2, 0.8], [90, 80]])
    for change, message in [
        ({"lensing": as_kappa}, "check `convention`"),
        ({"lensing": lensing | {"bins": {"edges": [20, 2500]}}}, "covers l = 2 to 2000"),
        ({"lensing": lensing | {"iterative": True}}, "unknown key"),
        ({"tracer": {"file": tmp_path / "rho.txt"}}, "is 80 at L = 90"),
    ]:
        with pytest.raises(InputError, match=message):
            made(ITERATIVE | change)
