"""The tests of consistency, against direct fits, Gaussian draws and simulated maps."""

from dataclasses import replace

import consistent_skies
import numpy as np
import pytest
from consistent_skies import CALIBRATION, PAIR, TILT, fault, probabilities, run_of, skies
from scipy import stats
from scipy.optimize import least_squares
from small_universe import small_universe
from typer.testing import CliRunner

from cmblenslike import InputError, load
from cmblenslike.analysis.consistency import at_fiducial, consistency
from cmblenslike.analysis.consistency.comparisons import every_test
from cmblenslike.analysis.consistency.expansion import RunFit
from cmblenslike.analysis.consistency.linear import chance_of_worst
from cmblenslike.analysis.fisher_model import fisher_model
from cmblenslike.cli import app
from cmblenslike.dataset.calibration import calibrated
from cmblenslike.dataset.priors import Prior

BANDPOWERS, PARAMETERS = f"Bandpowers: {PAIR}", f"Parameters: {PAIR}"


def sky(index=0, **faults):
    dataset, residuals = skies()
    return dataset.with_values(dataset.values + residuals[index] + fault(**faults))


def with_priors(dataset, *, absolute):
    """Give each experiment a calibration, with a prior of 0.2% or of 0.3%."""
    blocks = {}
    for name in dataset.experiments:
        blocks |= calibrated(dataset.select([name]), f"A_{name}").blocks
    errors = {"A_wide": 0.002, "A_deep": 0.003}
    priors = (Prior.gaussian(name, 1, error, absolute=absolute) for name, error in errors.items())
    return replace(dataset, blocks=blocks).with_priors(priors)


def test_every_pte_is_uniform_on_pairs_of_maps_of_one_sky_and_not_if_independent():
    shared, apart = probabilities(), probabilities(independent=True)
    for key, values in shared.items():
        # Chance exceeds this distance once in 200 for 1500 skies, and the model is good to 2%.
        assert stats.kstest(values, "uniform").statistic < 0.045 + 0.02, key
        assert np.mean(values < 0.05) == pytest.approx(0.05, abs=0.025), key
    for key in ((BANDPOWERS, "all CMB"), (PARAMETERS, "all")):
        assert stats.kstest(apart[key], "uniform").statistic > 0.1


@pytest.mark.parametrize(
    ("faults", "name", "size"),
    [
        ({"calibration": 2 * CALIBRATION}, "CMB power", 0.061),
        ({"tilt": 3 * TILT}, "CMB tilt", 0.18),
    ],
)
def test_an_injected_fault_is_caught_and_measured(faults, name, size):
    for source in (run_of(sky(**faults)), sky(**faults)):
        result = consistency(source)
        value, error = result[BANDPOWERS, name].shared.difference
        assert result.chance_of_worst < 1e-3 and value == pytest.approx(size, abs=3 * error)
        assert error < size / 5
    assert consistency(run_of(sky())).chance_of_worst > 0.05


@pytest.mark.parametrize(("absolute", "name"), [(False, "its prior"), (True, "A_wide")])
def test_a_calibration_that_the_fit_absorbs_is_caught_by_its_prior(absolute, name):
    result = consistency(with_priors(sky(calibration=0.03), absolute=absolute))
    test = result["Against all the rest", f"A_deep less {name}"].shared
    assert test.pte < 1e-4 and test.difference[0] == pytest.approx(
        -0.03, abs=3 * test.difference[1]
    )


def direct_fit(dataset, prior=None):
    """Return the lowest chi^2 over the amplitude and the tilt, and where it lies."""
    root = np.linalg.cholesky(dataset.covariance())

    def whitened(point):
        spectra = {
            name: cl * point[0] * (np.arange(len(cl)).clip(1) / consistent_skies.PIVOT) ** point[1]
            for name, cl in small_universe().lensed.items()
        }
        pulls = np.linalg.solve(root, dataset.values - dataset.predict(spectra))
        return np.r_[pulls, prior(point)] if prior else pulls

    found = least_squares(whitened, [1.0, 0.0])
    return 2 * found.cost, found.x


def test_the_figures_are_those_of_direct_fits():
    dataset = sky(2)
    info = run_of(dataset)
    info["params"]["amplitude"]["ref"], info["params"]["tilt"]["ref"] = 1.3, -0.2
    result, (lowest, point) = consistency(info), direct_fit(dataset)
    assert result["Fit", "all"].shared.chi2 == pytest.approx(lowest, abs=0.01)
    assert result["Fit", "all"].shared.dof == pytest.approx(dataset.size - 2)
    for (value, error), expected in zip(result.parameters.values(), point, strict=True):
        assert value == pytest.approx(expected, abs=0.02 * error)
    without = direct_fit(dataset.select(dataset.blocks.keys() - {"deep.ee"}))[0]
    assert result["Against all the rest", "deep.ee"].shared.chi2 == pytest.approx(
        lowest - without, abs=0.03
    )
    wide, deep = (direct_fit(dataset.select([name]))[1] for name in dataset.experiments)
    for name, expected in zip(result.parameters, deep - wide, strict=True):
        value, error = result[PARAMETERS, name].shared.difference
        assert value == pytest.approx(expected, abs=0.05 * error)


def test_other_likelihoods_enter_the_fit_and_a_bound_holds_a_parameter():
    info = run_of(sky())
    info["likelihood"]["other"] = (
        "lambda amplitude, tilt: -((amplitude + tilt - 1.03) / 0.004)**2 / 2"
    )
    result = consistency(info)
    point = direct_fit(sky(), lambda point: (point.sum() - 1.03) / 0.004)[1]
    for (value, error), expected in zip(result.parameters.values(), point, strict=True):
        assert value == pytest.approx(expected, abs=0.03 * error)
    assert "data are not known: other" in str(result)
    info = run_of(sky())
    info["params"]["tilt"] |= {"prior": [0.03, 0.5], "ref": 0.03}
    result = consistency(info)
    assert "tilt = 0.03." in result.notes[0]
    assert result["Fit", "all"].shared.dof == pytest.approx(sky().size - 1)


def test_a_wall_of_the_prior_within_a_step_of_the_best_fit_does_no_harm():
    lowest, point = direct_fit(sky())
    info = run_of(sky()) | {
        "prior": {"wall": lambda tilt: 0 if tilt < point[1] + 0.003 else -np.inf}
    }
    info["params"]["tilt"]["ref"] = -0.05
    assert consistency(info)["Fit", "all"].shared.chi2 == pytest.approx(lowest, abs=0.01)


def test_the_amplitudes_are_the_same_whether_or_not_the_run_samples_them():
    dataset = load("planck_like")
    info = at_fiducial(dataset)
    info["params"] |= {
        name: {"prior": [0, 2], "proposal": 0.02} for name in ("A_smooth", "A_phiphi")
    }
    fixed, free = consistency(dataset), consistency(info)
    for name, expected in free.parameters.items():
        assert fixed.amplitudes[name] == pytest.approx(expected, abs=3e-4)
    key = "Lensing", "A_smooth less A_phiphi"
    assert fixed[key].shared.difference == pytest.approx(free[key].shared.difference, abs=3e-4)


def test_the_chance_of_the_worst_is_that_among_the_skies():
    with fisher_model(run_of(sky())) as run:
        found = RunFit(run).best(progress=False)
    tests = every_test(found.model, found.amplitudes)
    lowest = np.min([*probabilities().values()], axis=0)
    chance = chance_of_worst(found.model, tests.values(), 0.02)
    assert chance == pytest.approx(np.mean(lowest < 0.02), abs=0.04)
    assert chance < 1 - 0.98 ** len(tests) - 0.1  # The tests are correlated.


def test_the_command_on_a_data_set(tmp_path):
    sky().save(tmp_path / "sky.npz")
    arguments = ["consistency", str(tmp_path / "sky.npz"), "--plot", str(tmp_path / "c.pdf")]
    text = CliRunner().invoke(app, arguments, catch_exceptions=False).output
    assert "These data are simulated" in text and BANDPOWERS in text
    assert (tmp_path / "c.pdf").read_bytes().startswith(b"%PDF")


def test_one_block_is_enough_and_none_is_refused():
    assert len(consistency(load("planck_like").select(["pp"])).tests) == 1
    with pytest.raises(InputError, match="need CMB or lensing bandpowers"):
        consistency(load("planck_like").select(["tau_nl"]))
    info = at_fiducial(sky())
    info["likelihood"]["data"]["conditional"] = True
    info["likelihood"]["cmb"] = {"external": lambda _self: 0.0, "requires": {"Cl": {"tt": 250}}}
    with pytest.raises(InputError, match="drop `conditional`"):
        consistency(info)
