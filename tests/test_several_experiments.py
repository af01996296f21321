"""Two simulated experiments on one sky, through the likelihood, the join, exports and analysis."""

from dataclasses import replace

import numpy as np
import pytest
from cobaya import get_model
from cobaya.likelihood import Likelihood
from cobaya.log import LoggedError
from stored_theory import stored_theory

from cmblenslike import InputError, JointLikelihood, load
from cmblenslike.analysis.amplitudes import amplitudes, lensing_estimator
from cmblenslike.analysis.decorrelation import delensed, projected
from cmblenslike.analysis.fisher import fisher_matrix
from cmblenslike.dataset.priors import Prior
from cmblenslike.experiment.marginalize import with_lensing_alone
from cmblenslike.export import export
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings
from cmblenslike.formats.cmblikes import read_cmblikes
from cmblenslike.join import join
from cmblenslike.join_settings import JoinSettings
from cmblenslike.plots.dataset import plot_dataset
from cmblenslike.summary import summary_text

NOISE = {"wide": {"temperature": 30, "beam": 6}, "deep": {"temperature": 8, "beam": 2}}
SKY = {"wide": 0.7, "deep": 0.3}
OVERLAPS = [
    {"between": ["wide", "deep"], "fraction": 0.25},
    *({"between": [name, name], "fraction": SKY[name]} for name in SKY),
]
ESTIMATOR = {"estimator": "temperature", "cmb_range": [100, 1000]}
BINS = {"wide": {"range": [100, 699], "width": 50}, "deep": {"range": [400, 999], "width": 60}}
CALIBRATIONS = {"A_wide": 1.004, "P_wide": 0.99, "A_deep": 0.995, "P_deep": 1.02}


@pytest.fixture(scope="module")
def both():
    lensing = ESTIMATOR | {"bins": {"edges": [10, 50, 110, 200]}}
    experiments = [
        {"name": n, "noise": NOISE[n], "sky": SKY[n], "cmb": {"tt": b, "te": b}, "lensing": lensing}
        for n, b in BINS.items()
    ]
    experiments[1]["templates"] = {"A_ps": "point_sources"}
    settings = {"experiments": experiments, "overlaps": OVERLAPS, "seed": 3}
    dataset = forecast(ForecastSettings.from_dict(settings))
    return replace(dataset, priors=(Prior(("A_deep",), (1.0,), ((0.003**2,),)),))


def tilted(dataset):
    lensed = dataset.fiducial.lensed
    return {name: cl * (1 + 0.01 * np.sin(np.arange(len(cl)) / 90)) for name, cl in lensed.items()}


def chi_squared(dataset, spectra, parameters=CALIBRATIONS, **options):
    likelihood = JointLikelihood(dataset, **options)
    own = {name: value for name, value in parameters.items() if name in likelihood.parameters}
    return likelihood.chi_squared(spectra, **own)


def test_a_name_means_a_block_a_spectrum_or_an_experiment(both):
    assert list(both.blocks) == ["wide.tt", "wide.te", "deep.tt", "deep.te", "wide.pp", "deep.pp"]
    assert list(both.select(["tt"]).blocks) == ["wide.tt", "deep.tt"]
    assert list(both.select(["wide.pp", "deep"]).blocks) == [
        *("deep.tt", "deep.te", "deep.pp", "wide.pp")
    ]
    # The more precise name holds, in either order.
    cut = both.cut({"wide.tt": (100, 300), "tt": (500, 800)})
    assert (cut.blocks["wide.tt"].bins.lmax, cut.blocks["deep.tt"].bins.lmax) == (299, 759)
    one = both.select(["deep"]).with_plain_names()
    assert list(one.blocks) == ["tt", "te", "pp"] and list(one.select(["deep.te"]).blocks) == ["te"]
    with pytest.raises(InputError, match=r"'act.tt' is not one of tt, te, pp, wide, deep, wide.tt"):
        both.select(["act.tt"])
    with pytest.raises(InputError, match=r"must be named EXPERIMENT\.SPECTRUM"):
        replace(both, blocks={"tt": both.blocks["wide.tt"], **both.blocks})


def test_each_calibration_acts_on_its_own_experiment(both):
    spectra, residuals = tilted(both), []
    for name, block in both.blocks.items():
        overall, polarization = (CALIBRATIONS[f"{x}_{block.experiment}"] for x in "AP")
        seen = {
            n: cl / overall**2 / polarization ** (2 - n.count("t")) for n, cl in spectra.items()
        }
        residuals.append(block.values - block.predict(name, seen | {"pp": spectra["pp"]}))
    residuals = np.concatenate(residuals)
    expected = residuals @ np.linalg.solve(both.covariance(), residuals)
    assert chi_squared(both, spectra) == pytest.approx(expected, rel=1e-9)
    with pytest.raises(InputError, match="'A_cal' is not one of"):
        JointLikelihood(both).chi_squared(spectra, A_cal=1.01)


def test_without_our_terms_it_is_the_sum_of_its_parts(both):
    spectra, parts = tilted(both), (["wide.tt", "wide.te"], ["deep.tt", "deep.te"])
    apart = sum(chi_squared(both, spectra, use=use) for use in parts)
    apart += sum(
        chi_squared(both, spectra, use=n, cmb_marginalized=False) for n in both.lensing_names
    )
    assert chi_squared(both, spectra, cross_covariance=[]) == pytest.approx(apart, rel=1e-10)
    assert abs(chi_squared(both, spectra) - apart) > 0.5


@pytest.mark.parametrize("cmb", [["tt", "te"], ["deep.tt"]])
def test_conditional_and_cmb_make_the_joint_likelihood(both, cmb):
    spectra, used = tilted(both), both.select([*cmb, "pp"])
    conditional = chi_squared(used, spectra, conditional=True)
    assert conditional + chi_squared(used, spectra, use=cmb) == pytest.approx(
        chi_squared(used, spectra), rel=1e-10
    )
    # The same from its definition, without calibrations.
    covariance, residuals = used.covariance(), used.values - used.predict(spectra)
    p, c = used.lensing_rows, slice(used.lensing_rows.start)
    gain = np.linalg.solve(covariance[c, c], covariance[c, p]).T
    left, spread = residuals[p] - gain @ residuals[c], covariance[p, p] - gain @ covariance[c, p]
    expected = left @ np.linalg.solve(spread, left)
    assert chi_squared(used, spectra, {}, conditional=True) == pytest.approx(expected, rel=1e-8)
    slopes = used.values[None]
    of_cmb = fisher_matrix(used.select(cmb), slopes[:, c])
    assert fisher_matrix(used, slopes, conditional=True) + of_cmb == pytest.approx(
        fisher_matrix(used, slopes)
    )


def test_conditional_needs_both_kinds(both):
    with pytest.raises(InputError, match="conditional: true needs pp and a CMB block"):
        JointLikelihood(both, use="pp", conditional=True)


def test_lensing_alone_is_unbiased_when_the_cmb_is_not_the_fiducial_one(both):
    truth = dict(both.fiducial.lensed) | {"tt": 1.03 * both.fiducial.lensed["tt"]}
    measured = with_lensing_alone(both.with_values(both.predict(truth)), both.fiducial.lensed)
    options = {"use": "pp", "parameters": {}}
    wrong = chi_squared(measured, both.fiducial.lensed, cmb_marginalized=False, **options)
    right = chi_squared(measured, both.fiducial.lensed, cmb_marginalized=True, **options)
    assert wrong > 0.05 and right < 0.05 * wrong


def model_of(tmp_path, params, **likelihoods):
    blocks = {}
    for name, given in likelihoods.items():
        if isinstance(given, tuple):
            dataset, options = given
            dataset.save(path := tmp_path / f"{name}.npz")
            given = {"class": "cmblenslike.CMBLensLike", "dataset": str(path), **options}
        blocks[name] = given
    theory = stored_theory(load("low_noise").fiducial.lensed)
    return get_model({"theory": theory, "likelihood": blocks, "params": {"stored": 1.0, **params}})


def unnamed(dataset, experiment):
    """Return one experiment as a data set of the first format would hold it."""
    one = dataset.select([experiment]).with_plain_names()
    blocks = {n: replace(b, experiment="", calibration={}) for n, b in one.blocks.items()}
    return replace(one, blocks=blocks, lensing_alone=None)


def test_two_likelihoods_share_a_calibration_only_on_purpose(both, tmp_path):
    wide, deep = unnamed(both, "wide"), unnamed(both, "deep")

    def loglikes(params, first, second):
        model = model_of(tmp_path, params, a=(wide, first), b=(deep, second))
        return model.loglikes({})[0]

    with pytest.raises(LoggedError, match="P_cal would act on both a and b"):
        loglikes({"P_cal": 1.05}, {}, {})
    plain = loglikes({}, {}, {})
    own = loglikes({"P_deep": 1.05}, {}, {"parameter_names": {"P_cal": "P_deep"}})
    shared = loglikes({"P": 1.05}, *[{"parameter_names": {"P_cal": "P"}}] * 2)
    assert own[0] == plain[0] != shared[0] and own[1] == shared[1] != plain[1]
    with pytest.raises(LoggedError, match="P_cal would act on both b and a"):
        loglikes({"P_cal": 1.05}, {"parameter_names": {"P_cal": "P_cal"}}, {})
    with pytest.raises(LoggedError, match="parameter_names: 'T_cal' is not one of A_cal, P_cal"):
        loglikes({}, {"parameter_names": {"T_cal": "T"}}, {})


def test_another_authors_likelihood_shares_only_a_name_that_says_whose_it_is(both, tmp_path):
    def taking(name):
        return type("Theirs", (Likelihood,), {"params": {name: None}, "logp": lambda *_, **__: 0})

    with pytest.raises(LoggedError, match="A_cal would act on both ours and theirs"):
        model_of(tmp_path, {"A_cal": 1.0}, ours=(unnamed(both, "deep"), {}), theirs=taking("A_cal"))
    # cobaya wants two likelihoods' defaults to agree, so ours are dropped.
    ours = (both, {"params": {}})
    model = model_of(tmp_path, {"A_deep": 1.0}, ours=ours, theirs=taking("A_deep"))
    assert "A_deep" in model.likelihood["ours"].input_params


@pytest.mark.parametrize("is_named", [True, False])
def test_a_conditional_likelihood_stands_beside_its_cmb_under_cobaya(both, tmp_path, is_named):
    dataset, name = (both, "A_deep") if is_named else (unnamed(both, "deep"), "A_cal")
    parts = {"cmb": (dataset, {"use": ["tt", "te"]}), "lenses": (dataset, {"conditional": True})}
    apart = model_of(tmp_path, {name: 1.01}, **parts).loglike({})[0]
    derived = "chi2_deep_pp_joint" if is_named else "chi2_pp_joint"
    joint = model_of(tmp_path, {name: 1.01, derived: None}, joint=(dataset, {})).logposterior({})
    assert apart == pytest.approx(joint.loglike, rel=1e-10) and joint.derived[0] > 0
    with pytest.raises(LoggedError, match="counted twice"):
        model_of(tmp_path, {}, **parts | {"lenses": (dataset, {})})


def test_every_file_gives_the_same_likelihood(both, tmp_path):
    spectra, parameters = tilted(both), CALIBRATIONS | {"A_ps": 20}
    both.save(tmp_path / "both.npz")
    assert "A_deep = 1 +- 0.003" in export(both, tmp_path / "text", format="text").omissions[-1]
    export(both, tmp_path / "both.fits", format="sacc")
    sacc = {"file": tmp_path / "both.fits", "convention": "C_l", "unit": "uK^2"}
    copies = [
        load(tmp_path / "both.npz"),
        join(JoinSettings.from_file(tmp_path / "text" / "join.yaml")),
        join(JoinSettings.from_dict({"joint": {"sacc": sacc}})),
    ]
    assert copies[0].priors == both.priors
    for copy in copies:
        assert list(copy.blocks) == list(both.blocks)
        assert chi_squared(copy, spectra, parameters) == pytest.approx(
            chi_squared(both, spectra, parameters), rel=1e-7
        )
    alone = {"use": "pp", "cmb_marginalized": True}
    assert chi_squared(copies[1], spectra, **alone) == pytest.approx(
        chi_squared(both, spectra, **alone)
    )
    stacked = read_cmblikes(export(both, tmp_path / "pp.dataset", format="cmblikes").files[0])
    lensing = {"parameters": {}, "use": "pp", "cmb_marginalized": False}
    assert chi_squared(stacked, spectra, **lensing) == pytest.approx(
        chi_squared(both, spectra, **lensing)
    )


@pytest.fixture(scope="module")
def published(both, tmp_path_factory):
    """The settings of a join of the four parts, and of both lensing blocks as one part."""
    folder = tmp_path_factory.mktemp("parts")

    def tables(name, use):
        part = both.select(use).with_plain_names()
        blocks = {n: replace(b, calibration={}) for n, b in part.blocks.items()}
        export(replace(part, blocks=blocks, fiducial=None), folder / name, format="text")
        joint = JoinSettings.from_file(folder / name / "join.yaml").joint
        return {"tables": joint.tables}

    origins = {n: {"sky": SKY[n], "reconstruction": ESTIMATOR | {"noise": NOISE[n]}} for n in SKY}
    settings = {
        "cmb": [{"name": n, "sky": SKY[n]} | tables(n, [f"{n}.tt", f"{n}.te"]) for n in SKY],
        "lensing": [{"name": n} | origins[n] | tables(f"{n}_pp", [f"{n}.pp"]) for n in SKY],
        "overlaps": OVERLAPS,
    }
    return settings, {"experiments": origins} | tables("pp", ["pp"])


def correlation_error(found, expected):
    errors = np.sqrt(np.diag(expected.covariance()))
    return np.abs((found.covariance() - expected.covariance()) / np.outer(errors, errors)).max()


def test_a_join_of_the_parts_restores_the_covariance_between_them(both, published):
    settings, together = published
    joined = join(JoinSettings.from_dict(settings))
    assert list(joined.blocks) == list(both.blocks)
    # A join leaves out the N1 that two reconstructions share, which is 0.013 of their 0.53.
    assert correlation_error(joined, both) < 0.02
    assert correlation_error(joined.with_cross_terms([]), both) > 0.3
    assert chi_squared(joined, tilted(both)) == pytest.approx(chi_squared(both, tilted(both)), 0.01)
    # What was published between two experiments gets nothing added, and is never removed.
    joined = join(JoinSettings.from_dict(settings | {"lensing": together}))
    for kept in (joined, joined.with_cross_terms([])):
        assert correlation_error(kept.select(["pp"]), both.select(["pp"])) < 1e-9
    assert correlation_error(joined, both) < 0.003


def test_bandpowers_that_are_not_a_quadratic_estimate_get_e8_alone(published):
    settings, _ = published
    muse = settings["lensing"][1] | {"reconstruction": None, "quadratic": False}
    joined = join(JoinSettings.from_dict(settings | {"lensing": muse}))
    assert [n for n, term in joined.terms.items() if ("wide.tt", "deep.pp") in term] == ["E8"]


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("cmb", {"name": None}, "give every part the `name` of its experiment"),
        ("cmb", {"name": "wide"}, "two parts hold wide.tt"),
        ("cmb", {"name": "my.own"}, "'my.own' cannot name an experiment"),
        ("cmb", {"sky": None}, "need the sky of deep.cmb"),
        ("cmb", {"name": "third"}, "the overlap of wide.cmb and third.cmb is needed"),
        ("cmb", {"calibration": {"overall": "A_wide"}}, "A_wide is a parameter of both wide and"),
        ("lensing", {"reconstruction": None}, "lensing deep: E8 and D4 need `reconstruction`"),
    ],
)
def test_a_slip_in_a_list_of_parts_is_named(published, kind, changes, message):
    first, second = published[0][kind]
    with pytest.raises(InputError, match=message):
        join(JoinSettings.from_dict(published[0] | {kind: [first, second | changes]}))


def test_the_analysis_takes_all_the_experiments(both, tmp_path):
    spectra, each = tilted(both), [lensing_estimator(both.select([n])) for n in both.lensing_names]
    independent = sum(fit.error**-2 for fit in each) ** -0.5
    assert independent < amplitudes(both).lensing.error < min(fit.error for fit in each)
    assert lensing_estimator(both.with_cross_terms([])).error == pytest.approx(independent)
    assert chi_squared(delensed(both), spectra, {}) == pytest.approx(chi_squared(both, spectra, {}))
    assert "A_deep" not in JointLikelihood(delensed(both)).parameters
    assert lensing_estimator(projected(both)).error > 1.5 * independent
    text = summary_text(both)
    assert "from deep.pp alone" in text and "A_deep = 1 +- 0.003" in text and "P_wide" in text
    plot_dataset(both, tmp_path / "both.png")
    assert (tmp_path / "both.png").stat().st_size > 50_000
