"""Forecasts from several frequencies, against direct matrix solutions and single channels."""

from functools import cache

import numpy as np
import pytest
from scipy import constants

from cmblenslike import InputError, JointLikelihood, load
from cmblenslike.experiment import fiducial_for
from cmblenslike.experiment.channels import CleanedMap
from cmblenslike.experiment.foregrounds import components_of
from cmblenslike.export import export
from cmblenslike.forecast import forecast
from cmblenslike.forecast_settings import ForecastSettings
from cmblenslike.join import join
from cmblenslike.join_settings import JoinSettings
from cmblenslike.maps.foregrounds import SkyModel
from cmblenslike.theory.frequencies import Emission, boost_factor, ilc_weights
from cmblenslike.theory.spectra import ARCMIN, ell_factor

CHANNELS = [
    {"frequency": 39, "temperature": 36, "beam": 5.1},
    {"frequency": 93, "temperature": 8, "beam": 2.2, "knee": [1500, 700], "slope": [3.5, 1.4]},
    {"frequency": 145, "temperature": 10, "polarization": 12, "beam": 1.4, "knee": 300},
    {"frequency": 280, "temperature": 54, "beam": 0.9},
]
KINDS = ["tsz", "ksz", "cib", "radio", "dust"]
BINS = {"range": [100, 699], "width": 100}
LENSING = {"cmb_range": [100, 700], "bins": {"edges": [20, 100, 300]}}
SMALL = {"sky_fraction": 0.4, "cmb": {"tt": BINS, "te": BINS, "ee": BINS}, "lensing": LENSING}


def made(**changes):
    return forecast(ForecastSettings.from_dict(SMALL | {"noise": {"channels": CHANNELS}} | changes))


@cache
def with_foregrounds():
    return made(foregrounds=KINDS)


def planck_law(frequency, temperature):
    return frequency**3 / np.expm1(constants.h * 1e9 * frequency / constants.k / temperature)


def direct_factor(kind, frequency):
    """Each intensity over that of a change in the CMB's temperature, relative to 150 GHz."""
    both, cmb = np.array([frequency, 150.0]), 2.72548
    unit = planck_law(both, cmb + 1e-5) - planck_law(both, cmb - 1e-5)
    x = constants.h * 1e9 * both / constants.k / cmb
    own = {
        "ksz": np.ones(2),
        "tsz": x * (np.exp(x) + 1) / np.expm1(x) - 4,
        "cib": both**2.2 * planck_law(both, 9.6) / unit,
        "dust": both**1.5 * planck_law(both, 19.6) / unit,
        "radio": both**-0.5 / unit,
    }[kind]
    return own[0] / abs(own[1])


def cleaned(deproject=(), lmax=3000, channels=CHANNELS, foregrounds=KINDS):
    settings = ForecastSettings.from_dict(
        SMALL | {"noise": {"channels": channels}, "foregrounds": foregrounds}
    )
    fiducial = fiducial_for(None, lmax)
    potential = fiducial.unlensed["pp"][: lmax + 1]
    model = SkyModel(fiducial, components_of(settings.foregrounds, lmax, potential))
    return model, CleanedMap.of(settings.noise, model, lmax, deproject)


def test_each_law_is_that_of_its_intensity_and_each_level_is_at_its_pivot():
    model, _ = cleaned()
    for kind, level in zip(KINDS, [3.3, 1.6, 11.8, 3.1, 2.8], strict=True):
        for frequency in 27, 93, 150, 280:
            found = model.foregrounds[kind].emission.at(frequency)
            assert found == pytest.approx(direct_factor(kind, frequency), rel=1e-6)
        scaled = model.spectra_of(kind)["tt"] * ell_factor("tt", 3000)
        assert scaled[500 if kind == "dust" else 3000] == pytest.approx(level)
    assert Emission("radio", 100, -2).at(100) == 1
    assert [boost_factor(f) for f in (143, 217)] == pytest.approx([1.96, 3.0], abs=0.01)


@pytest.mark.parametrize("deproject", [(), ("tsz",), ("cib",), ("tsz", "cib"), ("dust",)])
def test_weights_and_residuals_are_those_of_a_direct_solution(deproject):
    model, found = cleaned(deproject)
    factors = {k: np.array([direct_factor(k, c["frequency"]) for c in CHANNELS]) for k in KINDS}
    for ell in 30, 700, 3000:
        for field, name in enumerate(["tt", "ee"]):
            noise = []
            for own in CHANNELS:
                level = own.get("polarization", 2**0.5 * own["temperature"])
                level = (level if field else own["temperature"]) * ARCMIN
                knee, slope = (np.resize(own.get(key, 0), 2)[field] for key in ("knee", "slope"))
                loss = np.exp(ell * (ell + 1) * (own["beam"] * ARCMIN) ** 2 / (8 * np.log(2)))
                noise.append(level**2 * loss * (1 + bool(knee) * (knee / ell) ** (slope or 2)))
            power = {kind: model.spectra_of(kind)[name][ell] for kind in KINDS}
            total = np.diag(noise) + sum(power[k] * np.outer(f, f) for k, f in factors.items())
            nulled = [factors[kind] for kind in deproject if not field or kind == "dust"]
            mixing = np.array([np.ones(4), *nulled])
            # The least w C w, with a Lagrange multiplier for each constraint.
            system = np.block([[total, mixing.T], [mixing, np.zeros((len(mixing),) * 2)]])
            weights = np.linalg.solve(system, np.eye(len(system))[4])[:4]
            np.testing.assert_allclose(found.weights[field, ell], weights, rtol=1e-5, atol=1e-6)
            assert found.noise[name][ell] == pytest.approx(weights**2 @ noise, rel=1e-5, abs=0)
            for kind in KINDS:
                left = found.model.spectra_of(kind)[name][ell]
                expected = (weights @ factors[kind]) ** 2 * power[kind]
                assert left == pytest.approx(expected, rel=1e-4, abs=1e-9 * power[kind])


def test_no_other_weights_within_the_constraints_leave_less():
    rng = np.random.default_rng(0)
    for _ in range(30):
        count, constraints = rng.integers(3, 8), rng.integers(0, 2)
        noises, root = 10 ** rng.uniform(-6, 6, count), rng.normal(size=(count, 2))
        nulled = rng.normal(size=(constraints, count))
        weights = ilc_weights(noises, root @ root.T, nulled)
        mixing, total = np.vstack([np.ones(count), *nulled]), np.diag(noises) + root @ root.T
        allowed = np.linalg.svd(mixing)[2][len(mixing) :]
        np.testing.assert_allclose(mixing @ weights, np.eye(len(mixing))[0], atol=1e-9)
        slopes = allowed @ total @ weights / np.sqrt(np.diag(allowed @ total @ allowed.T))
        assert np.abs(slopes).max() < 1e-5 * np.sqrt(weights @ total @ weights)


def test_a_channel_whose_beam_has_died_changes_nothing():
    wide = {"frequency": 30, "temperature": 150, "beam": 200}
    plain, more = (cleaned(["tsz"], channels=CHANNELS + c)[1] for c in ([], [wide]))
    np.testing.assert_allclose(more.noise["tt"][400:], plain.noise["tt"][400:], rtol=1e-6)


def test_channels_without_foregrounds_are_one_of_their_combined_depth():
    channels = [{"frequency": f, "temperature": t, "beam": 7} for f, t in [(90, 15), (150, 20)]]
    extra = {"splits": 4, "tau_nl": {"cmb_range": [100, 700], "range": [1, 5]}}
    several = made(noise={"channels": channels}, **extra)
    one = made(noise={"temperature": 12, "beam": 7}, **extra)
    np.testing.assert_allclose(several.covariance(), one.covariance(), rtol=1e-6)
    np.testing.assert_allclose(several.tau_nl.noise, one.tau_nl.noise, rtol=1e-8)


def test_foregrounds_are_in_the_data_the_errors_and_templates_with_priors():
    dataset, clean = with_foregrounds(), made()
    assert JointLikelihood(dataset).chi_squared(dataset.fiducial.lensed) < 1e-10
    assert [prior.parameters[0] for prior in dataset.priors] == [f"delta_{k}" for k in KINDS]
    assert list(dataset.blocks["ee"].templates) == ["delta_dust"]
    block, left = dataset.blocks["tt"], cleaned(lmax=700)[1]
    power = left.model.spectra["tt"] + left.noise["tt"]
    np.testing.assert_allclose(block.values - clean.blocks["tt"].values, block.offset, rtol=1e-6)
    np.testing.assert_allclose(sum(block.templates.values()), block.offset)
    variance = block.windows**2 @ (2 * power**2 / (2 * np.arange(701) + 1) / 0.4)[:700]
    np.testing.assert_allclose(np.diag(dataset.terms["gaussian"]["tt", "tt"]), variance)


@pytest.mark.parametrize("form", ["npz", "text", "sacc"])
def test_calibration_scales_the_foregrounds_with_the_cmb_in_any_file(tmp_path, form):
    dataset, path = with_foregrounds(), tmp_path / {"npz": "a.npz", "sacc": "a.fits"}.get(form, "a")
    lensed = dataset.fiducial.lensed
    if form == "npz":
        dataset.save(path)
        dataset = load(path)
    else:
        (written, *_) = export(dataset, path, format=form).files
        table = {"joint": {"sacc": {"file": path, "convention": "C_l", "unit": "uK^2"}}}
        is_text = form == "text"
        dataset = join(
            JoinSettings.from_file(written) if is_text else JoinSettings.from_dict(table)
        )
    values = dataset.values.copy()
    for power, name in enumerate(["tt", "te", "ee"]):
        values[dataset.slices[name]] += 0.5 * dataset.blocks[name].templates["delta_dust"]
        values[dataset.slices[name]] /= 1.1**2 * 1.2**power
    likelihood = JointLikelihood(dataset.with_values(values).select(["tt", "te", "ee"]))
    parameters = {"delta_dust": 0.5, "A_cal": 1.1, "P_cal": 1.2}
    assert likelihood.chi_squared(lensed, **parameters) < 1e-10


def test_the_spectra_and_lensing_each_have_their_own_combination():
    bright = {"tsz": {"kind": "tsz", "power": 300}}
    two = {"foregrounds": bright, "noise": {"channels": CHANNELS[:2]}}
    two["noise"]["channels"] = [CHANNELS[1] | {"temperature": 200}, CHANNELS[2]]
    plain, both = made(**two), made(**two, deproject="tsz")
    mixed = made(**two, lensing=LENSING | {"deproject": "tsz"})
    assert "delta_tsz" in mixed.blocks["tt"].templates
    assert not both.blocks["tt"].templates and not both.priors
    for name, same, other in ("tt", plain, both), ("pp", both, plain):
        ours = mixed.terms["gaussian"][name, name]
        np.testing.assert_allclose(ours, same.terms["gaussian"][name, name])
        assert not np.allclose(ours, other.terms["gaussian"][name, name], rtol=0.01, atol=0)
    # D4 follows the two maps' cross-spectrum, which is the plain one's power.
    options = {"lmax": 700, "channels": two["noise"]["channels"], "foregrounds": bright}
    maps = (cleaned(names, **options)[1] for names in ((), ["tsz"]))
    least, more = (own.model.spectra["tt"] + own.noise["tt"] for own in maps)
    ratio = mixed.terms["D4"]["tt", "pp"][-1, 0] / both.terms["D4"]["tt", "pp"][-1, 0]
    expected = (least / more)[600:700]
    assert expected.min() < ratio < expected.max() < 0.9


def test_another_experiment_shares_the_cmb_but_not_the_foregrounds():
    """Without splits, a Gaussian foreground of flat C_l is only more noise."""
    flat = {"radio": {"kind": "radio", "power": (300 * ARCMIN) ** 2 * 3000 * 3001 / (2 * np.pi)}}
    measured = {"sky": 1, "cmb": {"tt": BINS}, "lensing": LENSING | {"estimator": "temperature"}}
    other = measured | {"name": "b", "noise": {"temperature": 20, "beam": 0}}

    def covariance(level, **more):
        first = measured | {"name": "a", "noise": {"temperature": level, "beam": 0}} | more
        return forecast(ForecastSettings.from_dict({"experiments": [first, other]})).covariance()

    as_sky, as_noise = covariance(400, foregrounds=flat), covariance(500)
    errors = np.sqrt(np.diag(as_noise))
    assert np.abs((as_sky - as_noise) / np.outer(errors, errors)).max() < 1e-6


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"deproject": "tzs"}, "deproject.*tzs"),
        ({"deproject": "ksz", "foregrounds": KINDS}, "differs from the CMB"),
        ({"deproject": ["tsz", "cib"], "noise": {"channels": CHANNELS[:2]}}, "3 frequencies"),
        ({"deproject": "tsz", "noise": {"temperature": 9, "beam": 2}}, "give noise.channels"),
        ({"noise": {"channels": CHANNELS, "beam": 2}}, "give either"),
        ({"noise": {"channels": [CHANNELS[0] | {"frequency": 9e10}]}}, "frequency"),
        ({"noise": {"channels": [CHANNELS[0] | {"beam": 900}]}}, "no signal"),
        ({"foregrounds": ["tsz", "zodi"]}, "give a `kind`"),
        ({"foregrounds": {"a": {"kind": "tsz", "frequency": 217}}}, "vanishes"),
        ({"foregrounds": {"a": {"kind": "cib", "bias": 2}}}, "lens_correlation"),
        ({"foregrounds": ["tsz"], "templates": {"delta_tsz": "point_sources"}}, "of a foreground"),
    ],
)
def test_bad_settings_are_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        made(**changes)
