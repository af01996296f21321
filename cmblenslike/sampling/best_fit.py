"""Best fits and profile likelihoods of a cobaya input, on a surrogate that CAMB checks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import cobaya
import numpy as np
from cobaya import mpi

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import require_writable, write_text
from cmblenslike.base.tables import aligned
from cmblenslike.cobaya_input import model_input
from cmblenslike.extensions import label_for
from cmblenslike.likelihood.cobaya_base import CobayaLikelihood
from cmblenslike.sampling.evaluations import Evaluations
from cmblenslike.sampling.exact import ExactRun
from cmblenslike.sampling.inputs import (
    read_input,
    with_models,
    working_on,
)
from cmblenslike.sampling.intervals import Limits, interval, next_value
from cmblenslike.sampling.minima import RANGES_ONLY, TOLERANCE, Minimizer, Minimum
from cmblenslike.sampling.outputs import ChainFiles, write_table
from cmblenslike.sampling.pilot import explore, starting_cloud
from cmblenslike.sampling.posterior import Posterior
from cmblenslike.sampling.run import Goal
from cmblenslike.sampling.surrogate import Surrogate
from cmblenslike.sampling.training import Trainer, announce

LEVELS = (0.6827, 0.95)
_MOST_POINTS = 40


@dataclass(frozen=True)
class BestFit:
    """The maximum of a run's likelihood times its priors. Every number is from exact CAMB."""

    parameters: dict[str, float]
    """The sampled parameters, and then the derived ones."""
    chi2: dict[str, float]
    """-2 ln L of each likelihood."""
    blocks: dict[str, dict[str, tuple[float, int]]]
    """For each of our likelihoods, each block's own chi^2 and its number of bandpowers."""
    surrogate_error: float
    """CAMB's chi^2 less that which the surrogate predicted."""

    def __str__(self) -> str:
        rows = [(name, f"{value:.6g}") for name, value in self.parameters.items()]
        rows += [("", ""), ("chi^2 of all the data", f"{sum(self.chi2.values()):.2f}")]
        for name, chi2 in self.chi2.items():
            rows.append((f"  {name}", f"{chi2:.2f}"))
            for block, (own, size) in self.blocks.get(name, {}).items():
                rows.append((f"    {block}", f"{own:.2f} for {size} bandpowers"))
        return "\n".join([aligned(rows, left=(0, 1)), _agreement([self.surrogate_error])])


@dataclass(frozen=True, eq=False)
class Profile:
    """The lowest chi^2 at each value of one parameter. Every chi^2 is from exact CAMB."""

    parameter: str
    table: Any
    """A pandas table with a row for each value, in increasing order. It has a chain's columns,
    ``delta_chi2``, which includes the priors that hold data, and ``surrogate_error``."""
    intervals: dict[float, Limits]
    """The limits at 68.27% and 95% confidence. None is a limit that the profile did not reach."""
    bounds: tuple[float, float]
    """The ends of the parameter's prior, which the intervals take for physical."""
    prior: str | None
    """The name of the parameter's own prior, if that is a part of ``delta_chi2``."""

    @property
    def best(self) -> float:
        """The value with the lowest chi^2."""
        return float(self.table[self.parameter][self.table["delta_chi2"].idxmin()])

    def __str__(self) -> str:
        formats = {self.parameter: "{:.6g}".format, "delta_chi2": "{:.3f}".format}
        lines = [
            self.table.to_string(columns=list(formats), formatters=formats, index=False),
            _agreement(self.table["surrogate_error"]),
            f"Best fit: {self.parameter} = {self.best:.6g}",
        ]
        for level, limits in self.intervals.items():
            low, high = ("(not reached)" if limit is None else f"{limit:.6g}" for limit in limits)
            edges = [f"{limit:.6g}" for limit in limits if limit in self.bounds]
            note = f", where the prior and not the data sets {' and '.join(edges)}" if edges else ""
            lines.append(f"{level:.0%} confidence: {low} to {high}{note}")
        if self.prior:
            lines.append(f"These count the prior on {self.parameter} ({self.prior}) as data.")
        return "\n".join(lines)


def best_fit(
    run: Path,
    *,
    models: Sequence[str] = (),
    output: Path | None = None,
    packages_path: Path | None = None,
    store: Path | None = None,
    force: bool = False,
    tolerance: float = 0.1,
    max_calls: int = 1000,
) -> BestFit:
    """Find the maximum of a run's likelihood times its priors.

    A flat or log-uniform prior only sets a range. The result is written as ``PREFIX.minimum.txt``
    and, for getdist, as ``PREFIX.minimum``. The search runs on the surrogate of the chain at that
    prefix, or else on one that is fitted as for `cmblenslike.sampling.run.sample` and from the same
    stored calls. Exact CAMB must agree with it at the minimum to 0.05 in chi^2.

    Parameters
    ----------
    run
        A cobaya input with ``camb`` as a theory, or with no theory. Its sampler is not used.
    models
        Names in `cmblenslike.extensions.EXTENSIONS`, all of which are added to the input.
    output
        The prefix of the files to write. By default, the input's own, followed by any ``models``.
    packages_path
        Where ``cobaya-install`` put the data. By default, the input's or cobaya's own.
    store
        The folder of CAMB calls that runs share. By default, ``camb.store`` beside the output.
    force
        Replace the files if they exist.
    tolerance
        The scatter in chi^2 to which a new surrogate is fitted.
    max_calls
        The number of new CAMB calls after which fitting the surrogate gives up.

    Raises
    ------
    InputError
        If the input needs more than a surrogate can hold, the file is in the way, or the
        surrogate cannot be brought to agree with CAMB.
    """
    goal = Goal(tolerance, max_calls=max_calls)
    given = read_input(run, output, packages_path, for_chain=False)
    info = with_models(given, models, own_prefix=not output)
    files = ChainFiles(info["output"])
    with _model_for(run, info, [files.minimum, files.getdist_minimum], force=force) as model:
        best = _minimizer(model, info, store, goal, keep_input=bool(models)).best()
        write_minimum(best, model, files)
        parameters = model.parameterization
        names = [*parameters.sampled_params(), *parameters.derived_params()]
        values = zip(names, map(float, [*best.point, *best.row.derived[0]]), strict=True)
        return BestFit(
            {name: value for name, value in values if not name.startswith("chi2__")},
            dict(zip(model.likelihood, map(float, -2 * best.row.loglikes[0]), strict=True)),
            _blocks(model, best),
            best.surrogate_error,
        )


def profile(
    run: Path,
    parameter: str,
    *,
    models: Sequence[str] = (),
    output: Path | None = None,
    packages_path: Path | None = None,
    store: Path | None = None,
    force: bool = False,
    tolerance: float = 0.1,
    max_calls: int = 1000,
) -> Profile:
    """Profile one parameter, and write the table as ``PREFIX.profile_PARAMETER.txt``.

    From the best fit, the parameter steps each way until chi^2 has risen by over 5, or to a bound
    of its prior. Each minimum is found and checked as in `best_fit`. The intervals are those of
    `cmblenslike.sampling.intervals.interval`, which allow for the bounds.

    Parameters
    ----------
    run
        A cobaya input with ``camb`` as a theory, or with no theory. Its sampler is not used.
    parameter
        One of the input's sampled parameters.
    models, output, packages_path, store, force, tolerance, max_calls
        As for `best_fit`.

    Raises
    ------
    InputError
        If the parameter is not sampled, and as `best_fit` does.
    """
    goal = Goal(tolerance, max_calls=max_calls)
    given = read_input(run, output, packages_path, for_chain=False)
    info = with_models(given, models, own_prefix=not output)
    path = ChainFiles(info["output"]).profile(parameter)
    with _model_for(run, info, [path], force=force) as model:
        names = list(model.parameterization.sampled_params())
        if parameter not in names:
            raise InputError(
                f"{run} does not sample {parameter}. Give it a prior, or profile one of "
                f"{', '.join(names)}"
            )
        index = names.index(parameter)
        prior = model.prior.pdf[index]
        bounds = prior.support()
        minimizer = _minimizer(model, info, store, goal, keep_input=bool(models))
        minima = _scan(minimizer, index, bounds)
        values, chi2 = np.transpose([(each.point[index], each.chi2) for each in minima])
        table = Evaluations.joined([each.row for each in minima]).table(model)
        table["delta_chi2"] = chi2 - chi2.min()
        table["surrogate_error"] = [each.surrogate_error for each in minima]
        _write(table, path)
        intervals = {level: interval(values, chi2, bounds, level) for level in LEVELS}
        counted = [name for name, each in model.prior.external.items() if parameter in each.params]
        counted += [] if prior.dist.name in RANGES_ONLY else [prior.dist.name]
        return Profile(parameter, table, intervals, bounds, ", ".join(counted) or None)


def write_minimum(best: Minimum, model: Any, files: ChainFiles) -> None:
    """Write a best fit as a row of a chain, and in the form that getdist's ``getBestFit`` reads."""
    table, parameters = best.row.table(model), model.parameterization
    _write(table, files.minimum)
    row, labels = parameters.constant_params() | dict(table.iloc[0]), parameters.labels()
    chi2 = [f"chi2__{name}" for name in model.likelihood if f"chi2__{name}" not in labels]
    labels |= dict.fromkeys(chi2, r"\chi^2")
    lines = [f" -log(Like) = {row['minuslogpost']}", f"  chi-sq    = {2 * row['minuslogpost']}"]
    derived, numbers = [*parameters.derived_params(), *chi2], count(1)
    for names in (parameters.sampled_params(), parameters.constant_params(), derived):
        lines.append("")
        for name in names:
            label = " ".join(label_for(name, labels[name]).split())
            lines.append(f"{next(numbers):5}  {row[name]:16.9e}  {name}  {label}")
    if mpi.is_main_process():
        write_text(files.getdist_minimum, "\n".join([*lines, ""]))


@contextmanager
def _model_for(
    run: Path, info: Mapping[str, Any], paths: Sequence[Path], *, force: bool
) -> Iterator[Any]:
    """Yield the input's model, if the result can be written to ``paths``."""
    with working_on(run):
        for path in paths:
            require_writable(path, replace=force or bool(info.get("force")))
        model = cobaya.get_model(model_input(info))
        if not model.prior.d():
            raise InputError(f"{run} samples no parameter")
        yield model


def _minimizer(
    model: Any, info: Mapping[str, Any], store: Path | None, goal: Goal, *, keep_input: bool
) -> Minimizer:
    rng, files = np.random.default_rng(0), ChainFiles(info["output"])
    exact = ExactRun.open(model, info, store) if info.get("theory") else None
    if keep_input and mpi.is_main_process() and not files.has_samples():
        files.write_model(info)
    if exact is None:
        posterior = Posterior(model)
        return Minimizer(posterior, explore(posterior, starting_cloud(model, rng), rng), None)
    stored = Surrogate.load(files.surrogate) if files.surrogate.is_file() else None
    if stored and stored.setup == exact.store.setup:
        trainer = Trainer(exact, info, max_calls=goal.max_calls, rng=rng, surrogate=stored)
        # The chain may be of other data.
        if mpi.share(stored.region.covers(exact.inputs(trainer.cloud.points)).mean() > 0.9):
            announce(f"Using {files.surrogate}.")
            return Minimizer(trainer.posterior, trainer.cloud, exact)
    trainer = Trainer(exact, info, max_calls=goal.max_calls, rng=rng)
    trainer.train(goal.tolerance)
    return Minimizer(trainer.posterior, trainer.cloud, exact)


def _scan(minimizer: Minimizer, index: int, bounds: tuple[float, float]) -> list[Minimum]:
    """Return the minima of a profile of the sampled parameter ``index``, by increasing value."""
    covariance, everything = minimizer.cloud.covariance, np.full(len(minimizer.cloud.best), True)
    others, width = np.arange(len(everything)) != index, np.sqrt(covariance[index, index])
    best = minimizer.best()
    minima = {best.point[index]: best}
    for _ in range(_MOST_POINTS):
        values = np.array(sorted(minima))
        value = next_value(values, np.array([minima[v].chi2 for v in values]), bounds, width=width)
        if value is None:
            break
        nearest = minima[values[np.argmin(np.abs(values - value))]].point
        along_valley = nearest + covariance[index] / width**2 * (value - nearest[index])
        found = minima[value] = minimizer.minimum(np.where(others, along_valley, value), others)
        announce(f"At {value:.6g}, chi^2 is {found.chi2 - best.chi2:.3f} above the best fit.")
        if found.chi2 < best.chi2 - 2 * TOLERANCE:
            best = minimizer.minimum(found.point, everything)
            minima[best.point[index]] = best
    return [minima[value] for value in sorted(minima) if np.isfinite(minima[value].chi2)]


def _blocks(model: Any, best: Minimum) -> dict[str, dict[str, tuple[float, int]]]:
    model.logposterior(best.point)
    ours = ((n, each) for n, each in model.likelihood.items() if isinstance(each, CobayaLikelihood))
    return {name: each.block_fits() for name, each in ours}


def _write(table: Any, path: Path) -> None:
    if mpi.is_main_process():
        write_table(table, path)
        announce(f"Wrote {path}")


def _agreement(errors: Sequence[float]) -> str:
    return f"The search's chi^2 was within {np.abs(errors).max():.3f} of these exact values."
