"""What ``cmblenslike plot`` makes of its arguments. docs/figures.md describes each."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import isfinite
from pathlib import Path

from cmblenslike.base.errors import InputError
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.blind import BlindDataSet
from cmblenslike.dataset.file import is_dataset, load, load_even_if_blind
from cmblenslike.plots import runs
from cmblenslike.plots.chain_files import StoredChain
from cmblenslike.plots.null_tests import plot_null_tests, plot_series
from cmblenslike.plots.points import Model
from cmblenslike.plots.posteriors import distinct_names


def are_chains(inputs: Sequence[str], *, best_fit: bool) -> bool:
    """Tell whether the inputs give a triangle. Otherwise they give data."""
    data = [name for name in inputs if is_dataset(name) or runs.is_run(Path(name))]
    if best_fit and (len(inputs) > 1 or is_dataset(inputs[0])):
        raise InputError("--best-fit takes one chain or cobaya input, and draws its own data")
    if data and len(data) < len(inputs):
        other = next(name for name in inputs if name not in data)
        raise InputError(f"{data[0]} holds bandpowers, but {other} is no data set or input")
    return not (data or best_fit)


def draws_tests(inputs: Sequence[str], panels: Sequence[str], output: Path) -> bool:
    """Draw a build's null tests or series, if they are asked for or are all that can be."""
    panels = [panel.lower() for panel in panels]
    is_alone = len(inputs) == 1 and is_dataset(inputs[0])
    if {"null_tests", "series"} & set(panels):
        if len(panels) > 1 or not is_alone:
            raise InputError("--panel null_tests or series draws one data set, and nothing else")
    elif panels or not is_alone:
        return False
    (name,) = inputs
    if panels == ["series"]:
        if (opened := load(name)).series is None:
            raise InputError(f"{name} holds no reconstructions beside its blocks")
        plot_series(opened.series, output, simulated=opened.simulated)
        return True
    dataset = load_even_if_blind(name)
    if not panels and not isinstance(dataset, BlindDataSet):
        return False
    if dataset.null_tests is None:
        raise InputError(f"{name} holds no null tests")
    plot_null_tests(dataset.null_tests, output, simulated=dataset.simulated)
    return True


def bandpowers(
    inputs: Sequence[str], packages_path: Path | None, *, best_fit: bool
) -> tuple[list[DataSet] | dict[str, DataSet], Model | None]:
    """Return the data sets and the model for `plot_dataset`, and print any warning of a chain."""
    paths, found = [Path(name) for name in inputs], {}
    if best_fit:
        fit = runs.best_fit(paths[0], packages_path=packages_path)
        if not runs.is_run(paths[0]) and (warning := StoredChain.at(paths[0]).warning()):
            print(f"WARNING: {inputs[0]}: {warning}")
        return fit
    for name, path, title in zip(inputs, paths, distinct_names(paths), strict=True):
        if runs.is_run(path):
            own = runs.run_datasets(path, packages_path=packages_path)
            for number, dataset in enumerate(own, 1):
                found[f"{title}, {number}" if len(own) > 1 else title] = dataset
        else:
            found[title] = load(name)
    return (found if len(found) > 1 else list(found.values())), None  # A lone one needs no name.


def read_marker(text: str) -> tuple[str, float]:
    """Return the name and the value that the option ``--marker`` gives."""
    name, _, value = text.partition("=")
    with suppress(ValueError):
        if isfinite(float(value)):
            return name.strip(), float(value)
    raise InputError(f"--marker {text}: give NAME=VALUE, such as ns=0.965")


def refuse(options: Mapping[str, object], figure: str) -> None:
    """Refuse any of these ``options`` that is given, since they do not apply to ``figure``."""
    for option, value in options.items():
        if value:
            raise InputError(f"{option} does not apply to {figure}, which these inputs give")
