from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import cmblenslike
from cmblenslike import InputError, JointLikelihood
from cmblenslike.base.yaml_text import yaml_text
from cmblenslike.plots.dataset import plot_dataset
from cmblenslike.plots.figure import save_figure
from cmblenslike.plots.points import Model
from cmblenslike.plots.runs import best_fit, run_datasets

DEEP = cmblenslike.load("low_noise")


def axes_of(figure):
    return {axes.get_label(): axes for axes in figure.axes}


def drawn(figure, spectrum, index=0):
    """Read one experiment's points back from the figure."""
    axes = axes_of(figure)
    line, _, bars = axes[spectrum].containers[index].lines
    ends = np.array(bars[-1].get_segments())[:, :, 1]
    return SimpleNamespace(
        ell=line.get_xdata(),
        values=line.get_ydata(),
        errors=np.ptp(ends, axis=1) / 2,
        residuals=axes[f"{spectrum} residuals"].lines[index].get_ydata(),
    )


def test_overlaid_points_are_the_bandpowers_and_lie_on_the_curve(tmp_path):
    errors = np.sqrt(np.diag(DEEP.covariance()))
    high = replace(DEEP.with_values(DEEP.values + 2 * errors), simulated=False)
    labels = ["_a $5", r"$\nu$ $\bad$"]
    figure = plot_dataset([DEEP, high], panels=["tt", "te", "pp"], labels=labels)
    rows = DEEP.slices["tt"]
    first, second = drawn(figure, "tt"), drawn(figure, "tt", 1)
    np.testing.assert_allclose(second.values, high.values[rows])
    np.testing.assert_allclose(second.errors, errors[rows])
    np.testing.assert_allclose(second.residuals, 2)
    np.testing.assert_allclose(first.residuals, 0, atol=1e-6)
    for name, tolerance in (("tt", 0.01), ("te", 0.03), ("pp", 0.02)):
        points, curve = drawn(figure, name), axes_of(figure)[name].lines[0].get_data()
        misses = np.interp(points.ell, *curve) - points.values
        assert np.abs(misses).max() < tolerance * np.abs(curve[1]).max()
    texts = [text.get_text() for text in figure.legends[0].get_texts()]
    assert texts == [r"_a \$5 (simulated)", r"$\nu$ \$\bad\$", "Fiducial model"]
    save_figure(figure, tmp_path / "figure.pdf")
    assert b"/Type3" not in (tmp_path / "figure.pdf").read_bytes()


def test_averaged_points_have_the_error_of_their_correlated_bins():
    dataset = DEEP.select(["tt"])
    size = dataset.size
    covariance = 4 * (0.5 * np.eye(size) + 0.5)
    dataset = replace(dataset, terms={"flat": {("tt", "tt"): covariance}})
    points = drawn(plot_dataset(dataset, panels=["tt"], bin_width=90, lmax=1019), "tt")
    # The bins are 45 wide from l = 30, and the first is more than an octave by itself.
    np.testing.assert_allclose(points.values[1], dataset.values[1:3].mean())
    np.testing.assert_allclose(points.errors, [2, *[np.sqrt(3)] * 10, 2])


def test_a_negative_bandpower_is_marked_on_the_logarithmic_axis():
    dataset = DEEP.select(["ee"])
    values = np.where(np.arange(dataset.size) == 60, -1, dataset.values)
    figure = plot_dataset(dataset.with_values(values), panels=["ee"])
    marks = np.vstack([each.get_offsets() for each in axes_of(figure)["ee"].collections[1:]])
    assert marks[:, 0].tolist() == pytest.approx([dataset.blocks["ee"].bins.centres[60]], abs=1)


def test_a_data_set_with_no_fiducial_has_no_residuals():
    figure = plot_dataset(replace(DEEP, fiducial=None), panels=["pp", "correlation"])
    assert list(axes_of(figure)) == ["pp", "correlation"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"panels": ["kk"]}, "panel: 'kk' is not one of tt, te, ee, bb, pp, correlation"),
        ({"labels": ["a", "b"]}, "one label for each experiment"),
        ({"lmax": 1}, "leaves no bandpower"),
        ({"model": Model("mine", DEEP.fiducial.up_to(500).lensed)}, "mine end before"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(InputError, match=message):
        plot_dataset(DEEP, **options)


def test_the_best_fit_has_the_likelihoods_residuals_and_the_skys_spectra(tmp_path):
    best = {"A_phiphi": 1.1, "n_phiphi": 0.1, "A_smooth": 1.2, "A_cal": 1.01, "A_point_sources": 9}
    point = {"half": 0.51, "theirs": 0.0} | best
    params = {name: {"prior": {"min": -99, "max": 99}} for name in point}
    params["half"]["drop"] = True
    info = {
        "theory": {"scaled": {"class": "scaled_theory.Scaled", "dataset": "low_noise"}},
        "likelihood": {
            "cmblenslike.CMBLensLike": {"dataset": "low_noise", "use": ["tt", "pp"]},
            "not.installed": {},
        },
        "params": params | {"amplitude": {"value": "lambda half: 2 * half", "derived": False}},
        "sampler": {"mcmc": {}},
    }
    (tmp_path / "run.updated.yaml").write_text(yaml_text(info))
    lensed, unlensed = (
        {name: 1.02 * cl for name, cl in spectra.items()}
        for spectra in (DEEP.fiducial.lensed, DEEP.fiducial.unlensed)
    )
    joint = JointLikelihood(DEEP, use=["tt", "pp"])
    expected = joint.chi_squared(lensed, unlensed=unlensed, **best)
    rows = np.tile([1, 9.0, *point.values(), 0, 0, 0, expected, 0], (30, 1))
    rows[:, 1:] += np.abs(np.arange(30) - 7)[:, None] * 1e-2
    np.savetxt(tmp_path / "run.1.txt", rows)
    (dataset,), model = best_fit(tmp_path / "run")
    assert JointLikelihood(dataset).chi_squared(model.spectra) == pytest.approx(expected)
    assert model.spectra["pp"][248] / lensed["pp"][248] == pytest.approx(1.1 * 2**0.1)
    assert model.spectra["tt"][2900] == pytest.approx(
        (1.2 * lensed["tt"] - 0.2 * unlensed["tt"])[2900]
    )
    # In the damping tail, the points have lost the point sources and the calibration.
    assert dataset.blocks["tt"].values[-1] - DEEP.blocks["tt"].values[-1] == pytest.approx(
        -8.2, abs=0.3
    )

    def lensing_drawn(**changes):
        at_minimum = {"minuslogpost": 8.5, **point, "A_phiphi": 1.0}
        at_minimum |= {"minuslogprior__0": len(point) * np.log(198), "chi2__not.installed": 0}
        chi2 = joint.chi_squared(lensed, unlensed=unlensed, **best | {"A_phiphi": 1.0})
        at_minimum |= {"chi2__cmblenslike.CMBLensLike": chi2} | changes
        header = " ".join(at_minimum)
        np.savetxt(tmp_path / "run.minimum.txt", [list(at_minimum.values())], header=header)
        return best_fit(tmp_path / "run")[1].spectra["pp"][124] / lensed["pp"][124]

    assert lensing_drawn() == pytest.approx(1.0)
    # The minima of other runs: other data, one more likelihood, and other priors.
    for other in ("chi2__cmblenslike.CMBLensLike", "chi2__bao", "minuslogprior__0"):
        assert lensing_drawn(**{other: 32}) == pytest.approx(1.1)
    rows[:, -2] += 100
    np.savetxt(tmp_path / "run.1.txt", rows)
    with pytest.raises(InputError, match="its data or theory have changed"):
        best_fit(tmp_path / "run")


def test_a_run_without_our_likelihood_is_refused(tmp_path):
    run = tmp_path / "other.yaml"
    run.write_text(yaml_text({"theory": {"camb": None}, "likelihood": {"bao.desi_dr2": None}}))
    with pytest.raises(InputError, match="no cmblenslike likelihood"):
        run_datasets(run)


def test_an_input_is_drawn_at_its_own_minimum_and_at_no_other(tmp_path):
    run = tmp_path / "fit.yaml"
    info = {
        "theory": {"scaled": {"class": "scaled_theory.Scaled", "dataset": "low_noise"}},
        "likelihood": {"cmblenslike.CMBLensLike": {"dataset": "low_noise", "use": ["tt", "pp"]}},
        "params": {"amplitude": 1.0, "A_phiphi": {"prior": {"min": 0, "max": 2}}},
        "output": str(tmp_path / "fit"),
    }
    run.write_text(yaml_text(info))
    with pytest.raises(InputError, match="has no best fit"):
        best_fit(run)
    chi2 = JointLikelihood(DEEP, use=["tt", "pp"]).chi_squared(DEEP.fiducial.lensed, A_phiphi=1.01)
    header = "minuslogpost A_phiphi minuslogprior__0 chi2__cmblenslike.CMBLensLike"
    np.savetxt(tmp_path / "fit.minimum.txt", [[chi2 / 2, 1.01, np.log(2), chi2]], header=header)
    _, model = best_fit(run)
    assert model.spectra["pp"][100] / DEEP.fiducial.lensed["pp"][100] == pytest.approx(1.01)
    run.write_text(yaml_text(info | {"params": info["params"] | {"amplitude": 1.01}}))
    with pytest.raises(InputError, match="has no best fit"):
        best_fit(run)
