import cobaya
import numpy as np
import pytest
from getdist.gaussian_mixtures import GaussianND
from scipy.optimize import minimize

from cmblenslike import InputError, JointLikelihood, load
from cmblenslike.analysis.fisher_bias import bias_of, read_truth, true_run
from cmblenslike.analysis.fisher_run import derivatives
from cmblenslike.formats.getdist_gaussian import write_gaussian
from cmblenslike.plots.chains import triangle
from cmblenslike.plots.limits import limits_latex
from cmblenslike.plots.posteriors import load_posteriors

OURS = "cmblenslike.CMBLensLike"
OPTIONS = {"use": ["tt", "pp"], "cross_covariance": ["E8"]}
FLAT = {"prior": {"min": 0.5, "max": 1.5}, "ref": 1, "proposal": 0.002}
PRIOR_WIDTH = 0.002
RUN = {
    "theory": {"scaled_theory.Scaled": {"dataset": "low_noise"}},
    "likelihood": {OURS: {"dataset": "low_noise", **OPTIONS}},
    "params": {
        "amplitude": FLAT,
        "A_phiphi": FLAT | {"latex": r"A_{\phi\phi}"},
        "A_cal": {"prior": {"dist": "norm", "loc": 1, "scale": PRIOR_WIDTH}, "proposal": 1e-4},
        "lens_rms": None,
        "seen": {"derived": "lambda amplitude, A_cal: 10 * amplitude / A_cal**2"},
        "twice": {"derived": "lambda A_phiphi: 2 * A_phiphi"},
        "still": {"derived": "lambda amplitude: 0 * amplitude"},
        "chi2_pp_CMBLensLike": None,
    },
}


@pytest.fixture(scope="module")
def found():
    return derivatives(RUN)


def test_errors_agree_with_a_chain_that_starts_from_the_saved_proposal(found, tmp_path):
    forecast = found.forecast
    assert list(forecast.centre)[3:] == ["lens_rms", "seen", "twice"]
    write_gaussian(forecast.to_getdist(), tmp_path / "fisher")
    options = {"seed": 1, "max_samples": 2500, "Rminus1_stop": 0, "measure_speeds": False}
    options |= {"covmat": str(tmp_path / "fisher.covmat"), "learn_proposal": False}
    sampler = cobaya.run(RUN | {"sampler": {"mcmc": options}})[1]
    chain = sampler.samples(to_getdist=True)
    for name, error in forecast.errors.items():
        independent = chain.getEffectiveSamples(chain.index[name])
        assert independent > 400
        assert chain.std(name) == pytest.approx(error, rel=3 / np.sqrt(2 * independent))
    errors = found.errors()
    printed = np.r_[errors.errors["E8"], errors.derived.errors["E8"]]
    np.testing.assert_allclose(list(forecast.errors.values()), printed, rtol=1e-7)
    assert errors.errors["E8+D4"][1] != pytest.approx(printed[1], rel=1e-5)


def test_the_saved_forecast_opens_in_getdist_and_is_drawn_as_ellipses(found, tmp_path):
    prefix = tmp_path / "fisher"
    write_gaussian(found.forecast.to_getdist(), prefix)
    names = (tmp_path / "fisher.paramnames").read_text().splitlines()
    theirs = GaussianND(f"{prefix}.means", f"{prefix}.cov", names=names)
    assert theirs.paramNames.getDerivedNames() == ["lens_rms", "seen", "twice"]
    np.testing.assert_allclose(theirs.covs[0], found.forecast.covariance, rtol=1e-7)
    posteriors, error = load_posteriors([prefix]), found.forecast.errors["A_phiphi"]
    assert rf"$A_{{\phi\phi}}$ & $1.0000 \pm {error:.4f}$" in limits_latex(posteriors)
    figure = triangle(posteriors, ["A_phiphi", "lens_rms"])
    (panel,) = (axes for axes in figure.axes if axes.collections)
    reach = max(path.vertices[:, 0].max() for path in panel.collections[0].get_paths())
    assert (reach - 1) / error == pytest.approx(np.sqrt(-2 * np.log(0.05)), rel=0.01)
    (tmp_path / "fisher.updated.yaml").touch()
    with pytest.raises(InputError, match="both a chain and a Fisher forecast"):
        load_posteriors([prefix])


@pytest.mark.parametrize(
    ("truth", "sources", "lenses"),
    [
        (read_truth("A_point_sources=0.3"), 0.3, 1),
        ({"theory": {"scaled_theory.Scaled": {"dataset": "low_noise", "lenses": 1.01}}}, 0, 1.01),
    ],
)
def test_the_bias_is_where_a_fit_to_the_true_sky_lands(found, truth, sources, lenses):
    dataset = load("low_noise").select(OPTIONS["use"])
    spectra = dataset.fiducial.lensed
    values = dataset.predict({**spectra, "pp": lenses * spectra["pp"]})
    values[dataset.slices["tt"]] += sources * dataset.blocks["tt"].templates["A_point_sources"]
    likelihood = JointLikelihood(dataset.with_values(values), **OPTIONS)
    root = np.linalg.cholesky(found.forecast.sampled_covariance)

    def chi_squared(whitened):
        amplitude, lensing, calibration = 1 + root @ whitened
        model = {name: amplitude * cl for name, cl in spectra.items()}
        fit = likelihood.chi_squared(model, A_phiphi=lensing, A_cal=calibration)
        return fit + ((calibration - 1) / PRIOR_WIDTH) ** 2

    best = minimize(chi_squared, np.zeros(3), options={"eps": 1e-5})
    amplitude, lensing, calibration = 1 + root @ best.x
    expected = {
        "A_phiphi": lensing - 1,
        "lens_rms": amplitude**0.5 - lenses**0.5,
        "seen": 10 * amplitude / calibration**2 - 10,
    }
    result = bias_of(found.forecast, true_run(RUN, truth))
    assert max(abs(expected[name]) / result.errors[name] for name in expected) > 1
    for name, shift in expected.items():
        assert result.shifts[name] == pytest.approx(shift, abs=0.02 * result.errors[name])
    assert result.chi_squared == pytest.approx(best.fun, rel=0.01, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A_point_sources", "give NAME=VALUE"),
        ("A_phiphi=1.1", "A_phiphi: the truth must leave"),
        ("A_typo=1", "cobaya cannot evaluate.*A_typo"),
        ("A_point_sources=0", "the same data"),
    ],
)
def test_a_truth_that_gives_no_bias_is_told_why(found, text, message):
    with pytest.raises(InputError, match=message):
        bias_of(found.forecast, true_run(RUN, read_truth(text)))
