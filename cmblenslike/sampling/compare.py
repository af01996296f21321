"""Extensions of a run's model against that model: their limits, best fits and evidences."""

from collections.abc import Sequence
from math import hypot, log
from pathlib import Path
from typing import Any, NamedTuple

import cobaya
import numpy as np
from cobaya import mpi

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import require_writable, write_text
from cmblenslike.cobaya_input import model_input
from cmblenslike.extensions import EXTENSIONS, PARAMETERS, extension_names, fixed_value
from cmblenslike.plots.posteriors import Posterior, load_posteriors
from cmblenslike.sampling.best_fit import write_minimum
from cmblenslike.sampling.comparison import Comparison, ModelResult
from cmblenslike.sampling.evaluations import Evaluations
from cmblenslike.sampling.evidence import Evidence, bridge_evidence
from cmblenslike.sampling.exact import ExactRun
from cmblenslike.sampling.inputs import read_input, with_models, working_on
from cmblenslike.sampling.minima import Minimizer
from cmblenslike.sampling.outputs import ChainFiles
from cmblenslike.sampling.run import Goal, checked_chain
from cmblenslike.sampling.setup import CambSetup
from cmblenslike.sampling.training import announce


class _Fit(NamedTuple):
    chi2: float
    evidence: Evidence
    posterior: Posterior
    setup: CambSetup


def compare(
    run: Path,
    models: Sequence[str],
    *,
    output: Path | None = None,
    packages_path: Path | None = None,
    store: Path | None = None,
    table: Path | None = None,
    force: bool = False,
    tolerance: float = 0.1,
    max_calls: int = 1000,
) -> Comparison:
    """Sample a run and each of some extensions, and set each against the run's own model.

    Each gets a checked chain and a best fit, as `cmblenslike.sampling.run.sample` and
    `cmblenslike.sampling.best_fit.best_fit` write them, at ``PREFIX`` or ``PREFIX_MODEL``. A chain
    that is there already is resumed, and all share one store of CAMB calls.

    Parameters
    ----------
    run
        A cobaya input with ``camb`` as a theory and ``mcmc`` as its sampler.
    models
        The extensions, each a name in `cmblenslike.extensions.EXTENSIONS` or several joined by
        ``+``.
    table
        A file to write the comparison to, as LaTeX.
    force
        Replace the chains and the table.
    output, packages_path, store, tolerance, max_calls
        As for `cmblenslike.sampling.run.sample`. ``max_calls`` holds for each model.

    Raises
    ------
    InputError
        If a model is unknown or no extension of the run, and as ``sample`` and ``best_fit`` do.
    """
    goal = Goal(tolerance, max_calls=max_calls)
    base = read_input(run, output, packages_path, for_chain=True)
    base |= {"force": force, "resume": not force}
    chosen = {"+".join(names): names for names in (extension_names([each]) for each in models)}
    if not chosen:
        raise InputError(f"give at least one model to compare: {', '.join(EXTENSIONS)}")
    inputs = {name: with_models(base, names, own_prefix=True) for name, names in chosen.items()}
    with working_on(run):
        for info in (base, *inputs.values()):
            ChainFiles(info["output"]).require_usable(force=force, resume=not force)
        if table:
            require_writable(table, replace=force or _is_ours(table))
        reference, results = _fit(base, store, goal, is_extended=False), []
        for name, names in chosen.items():
            announce(f"The model {name}:")
            found = _fit(inputs[name], store, goal, is_extended=True)
            freed = [key for each in names for key in EXTENSIONS[each].parameters]
            share = np.prod([EXTENSIONS[each].allowed_share for each in names])
            results.append(
                ModelResult(
                    name=name,
                    posterior=found.posterior,
                    parameters=freed,
                    delta_chi2=found.chi2 - reference.chi2,
                    at_edge=any(fixed_value(base, key) in PARAMETERS[key].prior for key in freed),
                    log_bayes=found.evidence.log - log(share) - reference.evidence.log,
                    log_bayes_error=hypot(found.evidence.error, reference.evidence.error),
                )
            )
        comparison = Comparison(results, reference.setup.h0_range)
        if table and mpi.is_main_process():
            write_text(table, comparison.latex())
        return comparison


def _is_ours(table: Path) -> bool:
    """Tell whether an earlier comparison wrote this file, so that resuming may replace it."""
    return table.is_file() and table.read_bytes().startswith(f"% {Comparison.TITLE}".encode())


def _fit(info: dict[str, Any], store: Path | None, goal: Goal, *, is_extended: bool) -> _Fit:
    model, files = cobaya.get_model(model_input(info)), ChainFiles(info["output"])
    if (exact := ExactRun.open(model, info, store)) is None:
        raise InputError("the run varies none of CAMB's inputs, so it has no model to compare")
    chain = checked_chain(info, exact, goal, keep_input=is_extended)
    best = Minimizer(chain.posterior.on_surrogate, chain.cloud, exact).best()
    write_minimum(best, model, files)
    rows, weights = Evaluations.from_chain(chain.rows, model), chain.rows["weight"].to_numpy()
    wide, rng = chain.cloud.mixture, np.random.default_rng(0)
    found = mpi.share(bridge_evidence(chain.posterior, rows, weights, wide, rng))
    # Exact CAMB changes ln Z by ln <exp(-error / 2)>, which half the rms error in chi^2 bounds.
    of_surrogate = hypot(chain.check.chi2_offset, chain.check.chi2_scatter) / 2
    evidence = Evidence(found.log, hypot(found.error, of_surrogate))
    mpi.sync_processes()
    (posterior,) = load_posteriors([files.updated_input])
    return _Fit(best.chi2, evidence, posterior, exact.store.setup)
