"""From a cobaya input that uses CAMB to a checked chain."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cobaya
import numpy as np
import pandas as pd
from cobaya import mpi
from cobaya.input import update_info

from cmblenslike.base.errors import InputError
from cmblenslike.cobaya_input import model_input
from cmblenslike.likelihood.cobaya_base import reading_data_once
from cmblenslike.sampling.check import BURN_IN, FEWEST_POINTS, Check, check_chain
from cmblenslike.sampling.exact import ExactRun
from cmblenslike.sampling.inputs import (
    THEORY,
    new_chain,
    read_input,
    resumed_chain,
    stopping_together,
)
from cmblenslike.sampling.outputs import ChainFiles
from cmblenslike.sampling.training import SurrogateError, Trainer, announce


@dataclass(frozen=True)
class _Goal:
    """How good the surrogate must be, and how many CAMB calls it may take."""

    tolerance: float
    check_points: int
    max_calls: int

    def __post_init__(self) -> None:
        if not 0 < self.tolerance <= 1:
            raise InputError(f"tolerance is {self.tolerance}; it must be above 0 and at most 1")
        if self.check_points < FEWEST_POINTS:
            raise InputError(f"check_points must be at least {FEWEST_POINTS}")
        if self.max_calls < 1:
            raise InputError("max_calls must be at least 1")


def sample(
    run: Path,
    *,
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
    cobaya then samples on them, and calls CAMB only outside the region that they cover. Last,
    points of the chain are evaluated with exact CAMB. If they fail the `Check`, they join the fit
    and the chain is run again. Under MPI, the ranks share the calls and run one chain each.

    Parameters
    ----------
    run
        A cobaya input with ``camb`` as a theory and ``mcmc`` as its sampler.
    output
        The chain's prefix. By default, the input's own. ``PREFIX.surrogate.npz`` and
        ``PREFIX.check.yaml`` are written beside the chain.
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
        If the input needs more than a surrogate can hold, a chain is in the way, no fit is
        accurate enough, or a resumed chain fails its check.
    """
    goal = _Goal(tolerance, check_points, max_calls)
    info = read_input(run, output, packages_path)
    if force or resume:
        info |= {"force": force, "resume": resume}
    files = ChainFiles(info["output"])
    with stopping_together(run), reading_data_once():
        files.require_usable(force=bool(info.get("force")), resume=bool(info.get("resume")))
        model = cobaya.get_model(model_input(info))
        update_info({"sampler": info["sampler"]})  # Refuses unknown options.
        if exact := ExactRun.open(model, info, store):
            return _sample_until_checked(info, exact, files, goal)
        announce("None of CAMB's inputs varies, so the run needs no surrogate.")
        cobaya.run(info)
        return None


def _sample_until_checked(
    info: Mapping[str, Any], exact: ExactRun, files: ChainFiles, goal: _Goal
) -> Check:
    seed = (info["sampler"]["mcmc"] or {}).get("seed")
    rng = mpi.share(np.random.default_rng(seed))
    setup = exact.store.setup
    if mpi.share(bool(info.get("resume")) and files.has_samples()):
        check = _run_and_check(resumed_chain(info, setup, exact.model), exact, goal, rng)
        if faults := check.faults(goal.tolerance):
            raise SurrogateError(
                f"the resumed chain {files.prefix} fails its check: {'; '.join(faults)}. "
                "Do not use it: pass --force to refit and start again, or use cobaya-run"
            )
        return check
    trainer = Trainer(exact, info, max_calls=goal.max_calls, rng=rng)
    while True:
        surrogate = trainer.train(goal.tolerance)
        if mpi.is_main_process():
            # Another run may have taken the prefix while this one was fitting.
            files.require_usable(force=bool(info.get("force")), resume=False)
            files.remove_chain()
            files.check.unlink(missing_ok=True)
            surrogate.save(files.surrogate)
        mpi.sync_processes()
        cloud = trainer.cloud
        chain = new_chain(info, setup, exact.model, start=cloud.best, covariance=cloud.covariance)
        check = _run_and_check(chain, exact, goal, rng)
        if not (faults := check.faults(goal.tolerance)):
            return check
        announce(f"The check failed: {'; '.join(faults)}. Refitting with more points.")
        if mpi.is_main_process():
            files.remove_chain()


def _run_and_check(
    info: Mapping[str, Any], exact: ExactRun, goal: _Goal, rng: np.random.Generator
) -> Check:
    _, sampler = cobaya.run(info)
    rows = sampler.collection.data.iloc[: len(sampler.collection)]
    chain = pd.concat(mpi.allgather(rows.iloc[int(BURN_IN * len(rows)) :]))
    theory = sampler.model.theory[THEORY]
    in_chain = sum(mpi.allgather(theory.camb_calls))
    check = check_chain(
        chain, exact, theory.surrogate, points=goal.check_points, rng=rng, tolerance=goal.tolerance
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
        ChainFiles(info["output"]).write_check(report | asdict(check) | {"camb_calls": calls})
    return check
