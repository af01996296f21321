"""From a cobaya input that uses CAMB to a checked chain."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cobaya
import numpy as np
import pandas as pd
from cobaya import mpi
from cobaya.input import load_input, update_info
from cobaya.log import LoggedError
from cobaya.yaml import InputSyntaxError

from cmblenslike.errors import InputError
from cmblenslike.files import require_writable
from cmblenslike.sampling.check import BURN_IN, Check, check_chain
from cmblenslike.sampling.exact import ExactRun
from cmblenslike.sampling.outputs import ChainFiles
from cmblenslike.sampling.pilot import Cloud, model_input, replace_camb
from cmblenslike.sampling.setup import CambSetup
from cmblenslike.sampling.store import CallStore
from cmblenslike.sampling.surrogate import Surrogate
from cmblenslike.sampling.training import SurrogateError, Trainer, announce

THEORY = "cmblenslike.sampling.CambSurrogate"
_FEWEST_CHECK_POINTS = 20


@dataclass(frozen=True)
class Accuracy:
    """How good the surrogate must be, and how many CAMB calls it may take."""

    tolerance: float
    check_points: int
    max_calls: int

    def __post_init__(self) -> None:
        if not 0 < self.tolerance <= 1:
            raise InputError(f"tolerance is {self.tolerance}; it must be above 0 and at most 1")
        if self.check_points < _FEWEST_CHECK_POINTS:
            raise InputError(f"check_points must be at least {_FEWEST_CHECK_POINTS}")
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
    """Sample the cobaya input ``run`` on a surrogate for CAMB, and check the chain against CAMB.

    The chain goes to the prefix ``output``, or to the input's own, with ``.surrogate.npz`` and
    ``.check.yaml`` beside it. ``store`` is the folder of CAMB calls that runs share, by default
    ``camb.store`` beside the chain. ``tolerance`` limits the scatter of chi^2 over
    ``check_points`` fresh posterior points. Fitting gives up after ``max_calls`` new calls.

    Returns the measured errors, or None if no CAMB input varies, so that CAMB itself was used.
    """
    accuracy = Accuracy(tolerance, check_points, max_calls)
    info = _read_input(run, output, packages_path)
    if force or resume:
        info |= {"force": force, "resume": resume}
    files = ChainFiles(info["output"])
    try:
        with mpi.ProcessState("sample"):
            files.require_usable(force=bool(info.get("force")), resume=bool(info.get("resume")))
            store = (store or files.folder / "camb.store").expanduser()
            require_writable(store / "call")
            update_info({"sampler": info["sampler"]})  # Refuses unknown options.
            model = cobaya.get_model(model_input(info))
            setup = CambSetup.from_model(model, info["theory"]["camb"])
            if not setup.varied:
                announce("None of CAMB's inputs varies, so the run needs no surrogate.")
                cobaya.run(info)
                return None
            calls = mpi.share(CallStore.open(store, setup) if mpi.is_main_process() else None)
            return _sample_until_checked(info, ExactRun(model, calls), files, accuracy)
    except LoggedError as error:
        raise InputError(f"{run}: {error}") from error


def _read_input(run: Path, output: Path | None, packages_path: Path | None) -> dict[str, Any]:
    try:
        info: dict[str, Any] = load_input(str(run.expanduser()))
    except (OSError, UnicodeError, TypeError, InputSyntaxError, LoggedError) as error:
        raise InputError(f"cannot read {run} as a cobaya input: {error}") from error
    for key, path in (("output", output), ("packages_path", packages_path)):
        if path is not None:
            info[key] = str(path.expanduser())
    for block, name in (("theory", "camb"), ("sampler", "mcmc")):
        if not isinstance(info.get(block), Mapping) or name not in info[block]:
            raise InputError(f"{run} has no `{name}` under `{block}`: use cobaya-run for it")
    for key in ("post", "minimize", "test"):
        if info.get(key):
            raise InputError(f"{run} sets `{key}`: use cobaya-run for it")
    if not info["output"]:
        raise InputError(f"{run} switches its output off: give an output prefix")
    return info


def _sample_until_checked(
    info: Mapping[str, Any], exact: ExactRun, files: ChainFiles, accuracy: Accuracy
) -> Check:
    seed = (info["sampler"]["mcmc"] or {}).get("seed")
    rng = mpi.share(np.random.default_rng(seed))
    if exact.reused:
        announce(f"Found {exact.reused} stored CAMB calls in {exact.store.folder}.")
    if mpi.share(bool(info.get("resume")) and files.has_samples()):
        surrogate = Surrogate.load(files.surrogate)
        check = _run_and_check(_on_surrogate(info, exact, files), exact, surrogate, accuracy, rng)
        if faults := check.faults(accuracy.tolerance):
            raise SurrogateError(
                f"the resumed chain {files.prefix} fails its check: {'; '.join(faults)}. "
                "Do not use it: pass --force to refit and start again, or use cobaya-run"
            )
        return check
    trainer = Trainer(exact, info, max_calls=accuracy.max_calls, rng=rng)
    while True:
        surrogate = mpi.share(trainer.train(accuracy.tolerance))
        if mpi.is_main_process():
            files.remove_chain()
            files.check.unlink(missing_ok=True)
            surrogate.save(files.surrogate)
        mpi.sync_processes()
        fresh = _starting_from(_on_surrogate(info, exact, files), exact.model, trainer.cloud)
        check = _run_and_check(fresh, exact, surrogate, accuracy, rng)
        if not (faults := check.faults(accuracy.tolerance)):
            return check
        announce(f"The check failed: {'; '.join(faults)}. Refitting with more points.")
        if mpi.is_main_process():
            files.remove_chain()


def _on_surrogate(info: Mapping[str, Any], exact: ExactRun, files: ChainFiles) -> dict[str, Any]:
    """Return the input with the saved surrogate for its theory."""
    block = {"file": str(files.surrogate), "camb": exact.store.setup.options}
    # Dragging pays only when the theory is slow.
    mcmc = {**(info["sampler"]["mcmc"] or {}), "drag": False}
    return replace_camb(info, THEORY, block) | {"sampler": {"mcmc": mcmc}}


def _starting_from(info: Mapping[str, Any], model: Any, cloud: Cloud) -> dict[str, Any]:
    """Return the input for a new chain that starts in the posterior, with the pilot's proposal."""
    params = dict(info.get("params") or {})
    sampled = model.parameterization.sampled_params_info()
    conditional_widths = np.diag(np.linalg.inv(cloud.covariance)) ** -0.5
    for name, centre, width in zip(sampled, cloud.best, conditional_widths, strict=True):
        reference = {"dist": "norm", "loc": float(centre), "scale": float(width)}
        params[name] = {**sampled[name], "ref": reference}
    proposal = {"covmat": cloud.covariance.tolist(), "covmat_params": list(sampled)}
    sampler = {"mcmc": info["sampler"]["mcmc"] | proposal}
    kept = {key: value for key, value in info.items() if key not in ("force", "resume")}
    return kept | {"params": params, "sampler": sampler}


def _run_and_check(
    info: Mapping[str, Any],
    exact: ExactRun,
    surrogate: Surrogate,
    accuracy: Accuracy,
    rng: np.random.Generator,
) -> Check:
    _, sampler = cobaya.run(info)
    rows = sampler.collection.data.iloc[: len(sampler.collection)]
    chain = pd.concat(mpi.allgather(rows.iloc[int(BURN_IN * len(rows)) :]))
    in_chain = sum(mpi.allgather(sampler.model.theory[THEORY].camb_calls))
    check = check_chain(chain, exact, surrogate, points=accuracy.check_points, rng=rng)
    announce(check.summary())
    if mpi.is_main_process():
        faults = check.faults(accuracy.tolerance)
        calls = {"reused": exact.reused, "new": exact.attempts, "in_chain": in_chain}
        report = {"passed": not faults, "faults": faults, "tolerance": accuracy.tolerance}
        ChainFiles(info["output"]).write_check(report | asdict(check) | {"camb_calls": calls})
    return check
