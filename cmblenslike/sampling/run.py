"""From a cobaya input that uses CAMB to a checked chain."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import cobaya
import numpy as np
import pandas as pd
from cobaya import mpi
from cobaya.input import update_info

from cmblenslike.base.errors import InputError
from cmblenslike.cobaya_input import model_input
from cmblenslike.sampling.chain import WithExactTails, run_chain
from cmblenslike.sampling.check import BURN_IN, FEWEST_POINTS, Check, check_chain
from cmblenslike.sampling.evaluations import Evaluations
from cmblenslike.sampling.exact import ExactRun
from cmblenslike.sampling.inputs import (
    new_chain,
    read_input,
    resumed_chain,
    with_models,
    working_on,
)
from cmblenslike.sampling.outputs import ChainFiles
from cmblenslike.sampling.pilot import Cloud
from cmblenslike.sampling.surrogate import Surrogate
from cmblenslike.sampling.training import SurrogateError, Trainer, announce


@dataclass(frozen=True)
class Goal:
    """How good the surrogate must be, and how many CAMB calls it may take."""

    tolerance: float = 0.1
    check_points: int = 100
    max_calls: int = 1000

    def __post_init__(self) -> None:
        if not 0 < self.tolerance <= 1:
            raise InputError(f"tolerance is {self.tolerance}; it must be above 0 and at most 1")
        if self.check_points < FEWEST_POINTS:
            raise InputError(f"check_points must be at least {FEWEST_POINTS}")
        if self.max_calls < 1:
            raise InputError("max_calls must be at least 1")


@dataclass(frozen=True, eq=False)
class CheckedChain:
    """A chain, and what it was sampled on."""

    rows: Any
    """A pandas table of every MPI rank's rows, without their first 30%."""
    check: Check
    posterior: WithExactTails
    cloud: Cloud


def sample(
    run: Path,
    *,
    models: Sequence[str] = (),
    output: Path | None = None,
    packages_path: Path | None = None,
    store: Path | None = None,
    force: bool = False,
    resume: bool = False,
    tolerance: float = 0.1,
    check_points: int = 100,
    max_calls: int = 1000,
) -> Check | None:
    """Run a cobaya MCMC on a surrogate for CAMB, and check the chain against CAMB itself.

    Polynomials are fitted to CAMB calls about the posterior, which heated pilot chains locate.
    The chain then samples on them, and calls CAMB only outside the region that they cover. Last,
    points of it are evaluated with exact CAMB. If they fail the `Check`, they join the fit, and the
    chain is reweighted and checked anew.
    Under MPI, the ranks share the calls and run one chain each.

    Parameters
    ----------
    run
        A cobaya input with ``camb`` as a theory and ``mcmc`` as its sampler.
    models
        Names in `cmblenslike.extensions.EXTENSIONS`, all of which are added to the input. The
        result is written as ``PREFIX.model.yaml``.
    output
        The chain's prefix. By default, the input's own, followed by any ``models``.
        ``PREFIX.surrogate.npz`` and ``PREFIX.check.yaml`` are written beside the chain.
    packages_path
        Where ``cobaya-install`` put the data. By default, the input's or cobaya's own.
    store
        The folder of CAMB calls that runs share. By default, ``camb.store`` beside the chain.
    force
        Replace a chain at that prefix, once the new fit is ready.
    resume
        Continue a chain at that prefix, and then check it.
    tolerance
        The limit on the scatter and the mean of the surrogate's error in chi^2: above 0, and at
        most 1.
    check_points
        How many points of the chain the check draws. At least 20. It stops early once the rest
        would not change its verdict.
    max_calls
        The number of new CAMB calls after which fitting gives up.

    Returns
    -------
    Check | None
        The measured errors, or None if no input of CAMB varies, so that CAMB itself was used.

    Raises
    ------
    InputError
        If the input needs more than a surrogate can hold, a chain is in the way, or no fit is
        accurate enough.
    """
    goal = Goal(tolerance, check_points, max_calls)
    given = read_input(run, output, packages_path, for_chain=True)
    info = with_models(given, models, own_prefix=not output)
    if force or resume:
        info |= {"force": force, "resume": resume}
    files = ChainFiles(info["output"])
    with working_on(run):
        files.require_usable(force=bool(info.get("force")), resume=bool(info.get("resume")))
        model = cobaya.get_model(model_input(info))
        if exact := ExactRun.open(model, info, store):
            return checked_chain(info, exact, goal, keep_input=bool(models)).check
        announce("None of CAMB's inputs varies, so the run needs no surrogate.")
        cobaya.run(info)
        return None


def checked_chain(
    info: Mapping[str, Any], exact: ExactRun, goal: Goal, *, keep_input: bool
) -> CheckedChain:
    """Start or resume the chain of an input, and mend it until it passes its check."""
    update_info({"sampler": info["sampler"]})  # Refuses unknown options.
    files = ChainFiles(info["output"])
    rng = mpi.share(np.random.default_rng((info["sampler"]["mcmc"] or {}).get("seed")))
    setup, model = exact.store.setup, exact.model
    if mpi.share(bool(info.get("resume")) and files.has_samples()):
        chain, stored = resumed_chain(info, setup, model), Surrogate.load(files.surrogate)
        trainer = Trainer(exact, info, max_calls=goal.max_calls, rng=rng, surrogate=stored)
    else:
        trainer = Trainer(exact, info, max_calls=goal.max_calls, rng=rng)
        surrogate, cloud = trainer.train(goal.tolerance), trainer.cloud
        if mpi.is_main_process():
            # Another run may have taken the prefix while this one was fitting.
            files.require_usable(force=bool(info.get("force")), resume=False)
            files.remove_chain()
            if keep_input:
                files.write_model(info)
        _save(surrogate, files)
        chain = new_chain(info, setup, model, start=cloud.best, covariance=cloud.covariance)
    found = _run_and_check(chain, trainer, goal, reweight=False)
    while faults := "; ".join(found.check.faults(goal.tolerance)):
        announce(f"The check failed: {faults}. Refitting with more points.")
        try:
            _save(trainer.train(goal.tolerance), files)
        except SurrogateError as error:
            raise SurrogateError(
                f"{error}. The chain {files.prefix} fails its check, since {faults}. Do not use "
                "it as it is: it is kept, and --resume goes on mending it"
            ) from error
        chain = resumed_chain(info, setup, model)
        found = _run_and_check(chain, trainer, goal, reweight=True)
    return found


def _save(surrogate: Surrogate, files: ChainFiles) -> None:
    if mpi.is_main_process():
        surrogate.save(files.surrogate)
    mpi.sync_processes()


def _run_and_check(
    info: Mapping[str, Any], trainer: Trainer, goal: Goal, *, reweight: bool
) -> CheckedChain:
    exact, surrogate, rng = trainer.exact, trainer.posterior.surrogate, trainer.rng
    posterior = WithExactTails(trainer.posterior, exact)
    rows = run_chain(info, posterior, trainer.cloud, reweight=reweight)
    chain = pd.concat(mpi.allgather(rows.iloc[int(BURN_IN * len(rows)) :]))
    files = ChainFiles(info["output"])
    if check := mpi.share(_earlier_check(files, chain, trainer, goal)):
        announce(f"The chain {files.prefix} is finished and checked already.")
        return CheckedChain(chain, check, posterior, trainer.cloud)
    in_chain = sum(mpi.allgather(posterior.camb_calls))
    check = check_chain(
        chain, exact, surrogate, points=goal.check_points, rng=rng, tolerance=goal.tolerance
    )
    announce(check.summary())
    if mpi.is_main_process():
        faults = check.faults(goal.tolerance)
        calls = {
            "reused": exact.reused,
            "new": exact.attempts,
            "on_same_transfers": exact.on_same_transfers,
            "in_chain": in_chain,
        }
        report = {"passed": not faults, "faults": faults, "tolerance": goal.tolerance}
        files.write_check(report | asdict(check) | {"camb_calls": calls})
    return CheckedChain(chain, check, posterior, trainer.cloud)


def _earlier_check(files: ChainFiles, chain: Any, trainer: Trainer, goal: Goal) -> Check | None:
    """Return the check that these rows passed, if it was as strict and their chi^2 still holds."""
    if not (report := files.passed_check()) or report["tolerance"] > goal.tolerance:
        return None
    rows = Evaluations.from_chain(chain, trainer.posterior.model)[:: len(chain) // 20 + 1]
    if not np.median(np.abs(trainer.posterior(rows.points).chi2 - rows.chi2)) < 1e-3:
        return None
    return Check(**{each.name: report[each.name] for each in fields(Check)})
