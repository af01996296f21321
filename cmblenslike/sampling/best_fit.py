"""Best fits and profile likelihoods of a cobaya input, on a surrogate that CAMB checks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cobaya
import numpy as np
from cobaya import mpi
from cobaya.collection import SampleCollection

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import atomic_write, require_writable
from cmblenslike.cobaya_input import model_input
from cmblenslike.likelihood.cobaya_base import CobayaLikelihood, reading_data_once
from cmblenslike.sampling.exact import ExactRun
from cmblenslike.sampling.inputs import read_minimization, stopping_together
from cmblenslike.sampling.intervals import Limits, interval, next_value
from cmblenslike.sampling.minima import TOLERANCE, Minimizer, Minimum
from cmblenslike.sampling.outputs import ChainFiles
from cmblenslike.sampling.pilot import explore
from cmblenslike.sampling.training import Trainer, announce, starting_cloud

LEVELS = (0.6827, 0.95)
_FIT_TOLERANCE = 0.1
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
        width = max(len(name) for name, _ in rows)
        lines = [f"{name:{width}}  {value}".rstrip() for name, value in rows]
        return "\n".join([*lines, _agreement([self.surrogate_error])])


@dataclass(frozen=True, eq=False)
class Profile:
    """The lowest chi^2 at each value of one parameter. Every chi^2 is from exact CAMB."""

    parameter: str
    table: Any
    """A pandas table with a row for each value, in increasing order. It has a chain's columns,
    ``delta_chi2``, which includes the priors, and ``surrogate_error``."""
    intervals: dict[float, Limits]
    """The limits at 68.27% and 95% confidence. None is a limit that the profile did not reach."""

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
            lines.append(f"{level:.0%} confidence: {low} to {high}")
        return "\n".join(lines)


def best_fit(
    run: Path,
    *,
    output: Path | None = None,
    packages_path: Path | None = None,
    store: Path | None = None,
    force: bool = False,
    max_calls: int = 1000,
) -> BestFit:
    """Find the maximum of a run's likelihood times its priors, and write ``PREFIX.minimum.txt``.

    The search runs on a surrogate, fitted as for `cmblenslike.sampling.run.sample` and from the
    same stored calls. Exact CAMB must agree with it at the minimum to 0.05 in chi^2.

    Parameters
    ----------
    run
        A cobaya input with ``camb`` as a theory, or with no theory. Its sampler is not used.
    output
        The prefix of the file to write. By default, the input's own.
    packages_path
        Where ``cobaya-install`` put the data. By default, the input's or cobaya's own.
    store
        The folder of CAMB calls that runs share. By default, ``camb.store`` beside the output.
    force
        Replace the file if it exists.
    max_calls
        The number of new CAMB calls after which fitting the surrogate gives up.

    Raises
    ------
    InputError
        If the input needs more than a surrogate can hold, the file is in the way, or the
        surrogate cannot be brought to agree with CAMB.
    """
    info = read_minimization(run, output, packages_path)
    path = ChainFiles(info["output"]).minimum
    with _model_for(run, info, path, force=force) as model:
        minimizer = _minimizer(model, info, store, max_calls)
        best = minimizer.minimum(minimizer.cloud.best, np.full(model.prior.d(), True))
        _write(_table(model, [best]), path)
        parameters = model.parameterization
        names = [*parameters.sampled_params(), *parameters.derived_params()]
        values = zip(names, map(float, [*best.point, *best.result.derived]), strict=True)
        return BestFit(
            {name: value for name, value in values if not name.startswith("chi2__")},
            dict(zip(model.likelihood, map(float, -2 * best.result.loglikes), strict=True)),
            _blocks(model, best),
            best.surrogate_error,
        )


def profile(
    run: Path,
    parameter: str,
    *,
    output: Path | None = None,
    packages_path: Path | None = None,
    store: Path | None = None,
    force: bool = False,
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
    output, packages_path, store, force, max_calls
        As for `best_fit`.

    Raises
    ------
    InputError
        If the parameter is not sampled, and as `best_fit` does.
    """
    info = read_minimization(run, output, packages_path)
    path = ChainFiles(info["output"]).profile(parameter)
    with _model_for(run, info, path, force=force) as model:
        names = list(model.parameterization.sampled_params())
        if parameter not in names:
            raise InputError(
                f"{run} does not sample {parameter}. Give it a prior, or profile one of "
                f"{', '.join(names)}"
            )
        index = names.index(parameter)
        bounds = model.prior.pdf[index].support()
        minima = _scan(_minimizer(model, info, store, max_calls), index, bounds)
        values, chi2 = np.transpose([(each.point[index], each.chi2) for each in minima])
        table = _table(model, minima).assign(
            delta_chi2=chi2 - chi2.min(), surrogate_error=[each.surrogate_error for each in minima]
        )
        _write(table, path)
        return Profile(parameter, table, {p: interval(values, chi2, bounds, p) for p in LEVELS})


@contextmanager
def _model_for(run: Path, info: Mapping[str, Any], path: Path, *, force: bool) -> Iterator[Any]:
    """Yield the input's model, if the result can be written to ``path``."""
    with stopping_together(run), reading_data_once():
        require_writable(path, replace=force or bool(info.get("force")))
        model = cobaya.get_model(model_input(info))
        if not model.prior.d():
            raise InputError(f"{run} samples no parameter")
        yield model


def _minimizer(
    model: Any, info: Mapping[str, Any], store: Path | None, max_calls: int
) -> Minimizer:
    rng = np.random.default_rng(0)
    exact = ExactRun.open(model, info, store) if info.get("theory") else None
    if exact is None:
        return Minimizer(model, explore(model, starting_cloud(model, rng), rng), None)
    trainer = Trainer(exact, info, max_calls=max_calls, rng=rng)
    trainer.pilot.use(trainer.train(_FIT_TOLERANCE))
    return Minimizer(trainer.pilot.model, trainer.cloud, exact)


def _scan(minimizer: Minimizer, index: int, bounds: tuple[float, float]) -> list[Minimum]:
    """Return the minima of a profile of the sampled parameter ``index``, by increasing value."""
    covariance, everything = minimizer.cloud.covariance, np.full(len(minimizer.cloud.best), True)
    others, width = np.arange(len(everything)) != index, np.sqrt(covariance[index, index])
    best = minimizer.minimum(minimizer.cloud.best, everything)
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
    provider, blocks = model.provider, {}
    for name, each in model.likelihood.items():
        if isinstance(each, CobayaLikelihood):
            values = {p: provider.get_param(p) for p in each.input_params}
            chi2 = each.joint.chi_squared_by_block(
                provider.get_Cl(ell_factor=False) if each.joint.lmax else None,
                unlensed=provider.get_unlensed_Cl(False) if "A_smooth" in values else None,
                **each.own_parameters(values),
            )
            blocks[name] = {n: (chi2[n], len(part)) for n, part in each.joint.dataset.parts.items()}
    return blocks


def _table(model: Any, minima: Sequence[Minimum]) -> Any:
    """Return the minima with the columns of a chain."""
    collection = SampleCollection(model)
    for each in minima:
        collection.add(each.point, logpost=each.result)
    return collection.data.iloc[: len(minima)].astype(float)


def _write(table: Any, path: Path) -> None:
    if mpi.is_main_process():
        with atomic_write(path) as stream:
            np.savetxt(stream, table, fmt="%.10g", header=" ".join(table))
        announce(f"Wrote {path}")


def _agreement(errors: Sequence[float]) -> str:
    return f"The search's chi^2 was within {np.abs(errors).max():.3f} of these exact values."
