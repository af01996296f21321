from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cmblenslike
from cmblenslike import InputError, JointLikelihood
from cmblenslike.experiment.marginalize import with_lensing_alone
from cmblenslike.theory.spectra import CMB_SPECTRA, ell_factor

GAUSSIAN = ["tt", "te", "ee", "bb", "pp"]
DATASET = cmblenslike.load("low_noise")
LENSED, UNLENSED = DATASET.fiducial.lensed, DATASET.fiducial.unlensed


@pytest.fixture(scope="module")
def likelihood():
    return JointLikelihood(DATASET, use=GAUSSIAN)


def direct_chi_squared(dataset, spectra, extra=0):
    model = np.concatenate([block.predict(n, spectra) for n, block in dataset.blocks.items()])
    errors = np.sqrt(np.diag(dataset.covariance()))
    residuals = (dataset.values - model - extra) / errors
    return residuals @ np.linalg.solve(dataset.covariance() / np.outer(errors, errors), residuals)


def test_scatter_free_data_fit_their_fiducial_model():
    assert JointLikelihood(DATASET).chi_squared(LENSED, tau_NL=0) == pytest.approx(0, abs=1e-12)


@given(st.lists(st.floats(-0.05, 0.05), min_size=5, max_size=5))
def test_parameters_act_as_documented(likelihood, shifts):
    amplitude, tilt, smoothing, calibration, efficiency = np.array(shifts) + [1, 0, 1, 1, 1]  # noqa: RUF005
    spectra = {
        name: (UNLENSED[name] + smoothing * (LENSED[name] - UNLENSED[name]))
        / (calibration**2 * efficiency ** {"tt": 0, "te": 1}.get(name, 2))
        for name in CMB_SPECTRA
    }
    ell = np.arange(len(LENSED["pp"])).clip(1)
    spectra["pp"] = amplitude * (ell / 124) ** tilt * LENSED["pp"]
    ours = likelihood.chi_squared(
        LENSED,
        unlensed=UNLENSED,
        A_phiphi=amplitude,
        n_phiphi=tilt,
        A_smooth=smoothing,
        A_cal=calibration,
        P_cal=efficiency,
    )
    assert ours == pytest.approx(direct_chi_squared(DATASET, spectra), rel=1e-8, abs=1e-10)


def test_templates_are_point_sources_and_a_wider_beam():
    likelihood = JointLikelihood(DATASET, use=["tt", "ee"])
    ell = np.arange(len(LENSED["tt"]))
    with_sources = {**LENSED, "tt": LENSED["tt"] + 2 / ell_factor("tt", 3000)[-1]}
    assert likelihood.chi_squared(with_sources) > 100
    assert likelihood.chi_squared(with_sources, A_point_sources=-2) < 1e-10
    sigma = np.radians(1.4 / 60) / np.sqrt(8 * np.log(2))
    loss = np.exp(-ell * (ell + 1) * sigma**2 * (1.003**2 - 1))
    smeared = {name: LENSED[name] * loss for name in CMB_SPECTRA}
    assert likelihood.chi_squared(smeared, beam_error=-0.003) < 1e-4 * likelihood.chi_squared(
        smeared
    )


@pytest.mark.parametrize("cross", [[], ["E8"], ["D4"], ["E8", "D4"]])
def test_cross_terms_switch(cross):
    names = [*cross, "ISW"] if cross else []
    groups = {"E8": {"E8", "E8_response"}, "D4": {"D4", "D4_n1", "D4_e_modes"}, "ISW": {"ISW"}}
    dropped = {term for name in groups.keys() - set(names) for term in groups[name]}
    expected = replace(DATASET, terms={n: t for n, t in DATASET.terms.items() if n not in dropped})
    spectra = {**LENSED, "pp": 1.02 * LENSED["pp"]}
    ours = JointLikelihood(DATASET, use=GAUSSIAN, cross_covariance=cross).chi_squared(spectra)
    assert ours == pytest.approx(direct_chi_squared(expected, spectra), rel=1e-8)


def test_independent_blocks_add_up():
    likelihood = JointLikelihood(DATASET, use=["ee", "pp", "tau_nl"], cross_covariance=[])
    parts = likelihood.chi_squared_by_block(LENSED, A_cal=1.001, tau_NL=300)
    assert min(parts.values()) > 0.1
    assert parts["total"] == pytest.approx(parts["ee"] + parts["pp"] + parts["tau_nl"])


def test_cuts_keep_whole_bins_and_shorten_what_is_asked_of_the_theory():
    likelihood = JointLikelihood(DATASET, use="TT, te", ell_range={"TT": [100, 1000]})
    bins = likelihood.dataset.blocks["tt"].bins
    assert (bins.ell_min[0], bins.lmax) == (120, 974)
    assert likelihood.lmax == {"tt": 974, "te": 2999}


def test_marginalizing_follows_the_measured_cmb_and_adds_its_errors():
    truth = {name: cl * (1 if name == "pp" else 1.01) for name, cl in LENSED.items()}
    blocks = {n: replace(b, values=b.predict(n, truth)) for n, b in DATASET.blocks.items()}
    dataset = with_lensing_alone(replace(DATASET, blocks=blocks), LENSED)
    alone = JointLikelihood(dataset, use="pp", cmb_marginalized=True)
    unmarginalized = JointLikelihood(dataset, use="pp", cmb_marginalized=False)
    assert list(alone.lmax) == ["pp"]
    assert alone.chi_squared(LENSED) < 1e-3 * unmarginalized.chi_squared(LENSED)
    # The corrections, applied to unbinned spectra, scatter as the added term says.
    corrections = DATASET.blocks["pp"].corrections
    noise = (np.radians(1 / 60)) ** 2
    modes = 0.4 * (2 * np.arange(3001) + 1)
    from_tt = (corrections["tt"] ** 2) @ (2 * (LENSED["tt"][:3001] + noise) ** 2 / modes)
    independent = DATASET.select(["tt", "pp"]).with_cross_terms([])
    only_tt = with_lensing_alone(independent, LENSED).lensing_alone
    added = np.diag(only_tt.covariance(["cmb_marginalization"]))
    # The lowest lensing bin also feels structure in l that is finer than the CMB bins.
    np.testing.assert_allclose(added[1:], from_tt[1:], rtol=0.15)


def test_a_sample_covariance_gets_the_hartlap_factor_of_the_bins_left():
    sample = replace(DATASET, terms={"sample": DATASET.terms["gaussian"]})
    options = {"use": "tt", "ell_range": {"tt": [30, 479]}}
    exact = JointLikelihood(sample, **options).chi_squared(LENSED, A_cal=1.01)
    counted = JointLikelihood(replace(sample, sample_sizes={"sample": 101}), **options)
    assert counted.chi_squared(LENSED, A_cal=1.01) == pytest.approx(exact * (101 - 10 - 2) / 100)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"uses": ["tt"]}, "'uses' is not one of use, cross_covariance"),
        ({"use": ["tb"]}, "use: 'tb' is not one of tt, te"),
        ({"use": []}, "use is empty; choose from tt, te"),
        ({"cross_covariance": ["E9"]}, "'E9' is not one of E8, D4"),
        ({"ell_range": {"tt": [40, 60]}}, "holds no whole bin of tt"),
        ({"ell_range": {"tt": [600, 60]}}, "is empty"),
        ({"use": ["tt"], "ell_range": {"ee": [2, 600]}}, "ell_range: 'ee' is not one of tt"),
        ({"use": ["pp"]}, "cmb_marginalized must be given"),
        ({"cmb_marginalized": True}, "needs pp and no CMB block"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        JointLikelihood(DATASET, **options)


@pytest.mark.parametrize(
    ("change", "parameters", "message"),
    [
        ({"tt": LENSED["tt"][:2000]}, {}, "tt of the spectra ends at l = 1999; it must reach"),
        ({"ee": LENSED["ee"] * np.nan}, {}, "NaN"),
        ({"tt": LENSED["tt"] * ell_factor("tt", 4000)}, {}, "raw C_l"),
        ({"ee": LENSED["ee"] * 1e-12}, {}, "raw C_l"),
        ({"pp": LENSED["pp"] * ell_factor("pp", 4000) * np.pi / 2}, {}, "not kappa"),
        ({}, {"A_smooth": 1.1}, "unlensed spectra is missing"),
        ({}, {"A_lens": 1.1}, "'A_lens' is not one of A_phiphi"),
    ],
)
def test_bad_spectra_and_parameters_are_named(likelihood, change, parameters, message):
    with pytest.raises(InputError, match=message):
        likelihood.chi_squared({**LENSED, **change}, **parameters)


def test_a_covariance_that_is_not_positive_definite_is_refused():
    too_strong = {pair: 30 * matrix for pair, matrix in DATASET.terms["E8"].items()}
    with pytest.raises(InputError, match="not positive definite: the lowest eigenvalue"):
        JointLikelihood(replace(DATASET, terms={**DATASET.terms, "E8": too_strong}))
