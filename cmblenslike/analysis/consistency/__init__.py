"""Whether the model fits, and whether experiments agree, under their shared covariance."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from cobaya.theory import Theory

from cmblenslike.analysis.consistency.comparisons import differences, every_test, fitted_amplitudes
from cmblenslike.analysis.consistency.expansion import Expansion, RunFit
from cmblenslike.analysis.consistency.linear import chance_of_worst
from cmblenslike.analysis.consistency.report import Comparison, Consistency, Outcome
from cmblenslike.analysis.fisher_model import FisherModel, fisher_model
from cmblenslike.base.errors import InputError
from cmblenslike.dataset import DataSet
from cmblenslike.likelihood.cobaya_dataset import CMBLensLike
from cmblenslike.likelihood.default_params import with_todays_priors
from cmblenslike.theory.spectra import Array, Spectra, ell_factor


def consistency(source: Mapping[str, Any] | DataSet, *, progress: bool = False) -> Consistency:
    """Find the best fit, and test the fit of each block and the agreement between them.

    The model is taken to first order about the best fit, so each test is a chi^2 with a known
    distribution that allows for the fitted parameters. All cross terms are used, whatever the
    run's ``cross_covariance``. docs/consistency.md describes each test.

    Parameters
    ----------
    source
        A cobaya input with at least one of our likelihoods, whose sampler is not run. Or a data
        set, which is tested at its fiducial cosmology, with the nuisances free that have a prior.
    progress
        Whether to show progress on standard error.

    Raises
    ------
    InputError
        If there are no CMB or lensing bandpowers, a likelihood is ``conditional``, or the best
        fit is not found.
    """
    is_dataset = isinstance(source, DataSet)
    with fisher_model(at_fiducial(source) if isinstance(source, DataSet) else source) as run:
        expansion = RunFit(run).best(progress=progress)
    notes = ["The cosmology is the data set's fiducial one."] if is_dataset else []
    simulated = any(dataset.simulated for dataset in run.datasets)
    return tested(expansion, simulated=simulated, notes=[*notes, *_notes(run, expansion)])


def tested(expansion: Expansion, *, simulated: bool, notes: Sequence[str] = ()) -> Consistency:
    """Apply every test to a run that has been expanded about its best fit."""
    model, amplitudes = expansion.model, expansion.amplitudes
    shared, apart = (every_test(each, amplitudes) for each in (model, model.independent()))
    if not shared:
        raise InputError("the run fits as many parameters as it has data, so none can be tested")
    others = {key: Outcome.of(test, model.residuals) for key, test in apart.items()}
    tests = [
        Comparison(*key, Outcome.of(test, model.residuals), others.get(key))
        for key, test in shared.items()
    ]

    def estimates(names: Mapping[str, Any], values: Array, weights: Array) -> dict[str, Any]:
        errors = np.sqrt(np.diag(model.variance(weights)))
        found = zip(
            names, (values + weights @ model.residuals).tolist(), errors.tolist(), strict=True
        )
        return {name: (value, error) for name, value, error in found if error}

    point = np.array([*model.parameters.values()])
    best = estimates(model.parameters, point, model.fit(model.fitted)[0])
    return Consistency(
        tests=tests,
        chance_of_worst=chance_of_worst(model, shared.values(), min(t.shared.pte for t in tests)),
        parameters=best if expansion.is_settled else {},
        amplitudes=estimates(amplitudes, *fitted_amplitudes(model, amplitudes)),
        differences=differences(model),
        simulated=simulated,
        notes=notes,
    )


def at_fiducial(dataset: DataSet) -> dict[str, Any]:
    """Return the cobaya input of a data set whose cosmology is held at its fiducial model."""
    if not dataset.blocks or dataset.fiducial is None:
        raise InputError("the tests of a data set need CMB or lensing bandpowers, and a fiducial")
    fiducial = dataset.fiducial

    def given(spectra: Spectra, is_scaled: bool) -> Spectra:
        return {
            n: cl * ell_factor(n, len(cl) - 1) if is_scaled else cl for n, cl in spectra.items()
        }

    class Fiducial(Theory):  # type: ignore[misc]
        params = {"fiducial": 1.0}  # noqa: RUF012  cobaya wants a theory to have a parameter.

        def get_Cl(self, ell_factor: bool = False, **_: Any) -> Spectra:
            return given(fiducial.lensed, ell_factor)

        def get_unlensed_Cl(self, ell_factor: bool = False, **_: Any) -> Spectra:
            return given(fiducial.unlensed, ell_factor)

    class Given(CMBLensLike):
        @classmethod
        def opened(cls, name: object) -> DataSet:
            return with_todays_priors(dataset)

    options = {"external": Given, "cmb_marginalized": False}
    return {
        "theory": {"fiducial": {"external": Fiducial}},
        "likelihood": {"data": options},
        "params": {"fiducial": 1.0, **({"tau_NL": 0.0} if dataset.tau_nl else {})},
    }


def _notes(run: FisherModel, expansion: Expansion) -> Iterator[str]:
    if held := ", ".join(f"{name} = {value:g}" for name, value in expansion.at_bounds.items()):
        yield f"Held at an end of its prior: {held}."
    if not expansion.is_settled:
        yield (
            f"The linear model reaches {expansion.gain:.1f} below the lowest chi^2 found, as along "
            "a curved valley or past a wall of the prior. The tests allow for that, but "
            "differences of parameters are extrapolated. For the best fit, use `best-fit`."
        )
    if others := ", ".join(run.untested):
        yield f"In every fit, but not tested, since their data are not known: {others}."
    if any(each.joint.tau_nl for each in run.ours):
        yield "The tau_nl block is not Gaussian, and is not tested."
