"""What ``cmblenslike plot`` makes of its arguments."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import isfinite
from pathlib import Path

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import atomic_write, require_writable
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.blind import BlindDataSet
from cmblenslike.dataset.file import is_dataset, load, load_even_if_blind
from cmblenslike.plots import runs
from cmblenslike.plots.chain_files import StoredChain
from cmblenslike.plots.chains import triangle
from cmblenslike.plots.dataset import plot_dataset
from cmblenslike.plots.figure import require_picture_writable, save_figure
from cmblenslike.plots.limits import limits_latex, limits_text
from cmblenslike.plots.null_tests import plot_null_tests, plot_series
from cmblenslike.plots.points import BIN_WIDTH
from cmblenslike.plots.posteriors import distinct_names, load_posteriors


@dataclass(frozen=True, kw_only=True)
class PlotCommand:
    """The command's inputs and options. docs/figures.md describes each."""

    inputs: Sequence[str]
    labels: Sequence[str] | None
    panels: Sequence[str] | None
    bin_width: int | None
    lmax: int | None
    best_fit: bool
    packages_path: Path | None
    params: Sequence[str] | None
    markers: Sequence[str] | None
    burn_in: float
    table: Path | None

    def run(self, output: Path, *, replace: bool) -> str:
        """Write the figure, and return what is to be printed."""
        require_picture_writable(output, replace=replace)
        data = [name for name in self.inputs if is_dataset(name) or runs.is_run(Path(name))]
        if self.best_fit and (len(self.inputs) > 1 or is_dataset(self.inputs[0])):
            raise InputError("--best-fit takes one chain or cobaya input, and draws its own data")
        if data and len(data) < len(self.inputs):
            other = next(name for name in self.inputs if name not in data)
            raise InputError(f"{data[0]} holds bandpowers, but {other} is no data set or input")
        if data or self.best_fit:
            options = {"--param": self.params, "--marker": self.markers, "--table": self.table}
            _refuse(options, "bandpowers")
            lines = [] if self._draws_tests(output) else self._bandpowers(output)
        else:
            others = {"--panel": self.panels, "--bin-width": self.bin_width, "--lmax": self.lmax}
            _refuse(others, "a triangle")
            lines = self._posteriors(output, replace=replace)
        return "\n".join([*lines, f"Wrote {output}"])

    def _draws_tests(self, output: Path) -> bool:
        """Draw a build's null tests or series, if they are asked for or are all that can be."""
        panels = [panel.lower() for panel in self.panels or []]
        is_alone = len(self.inputs) == 1 and is_dataset(self.inputs[0])
        if {"null_tests", "series"} & set(panels):
            if len(panels) > 1 or not is_alone:
                raise InputError(
                    "--panel null_tests or series draws one data set, and nothing else"
                )
        elif panels or not is_alone:
            return False
        (name,) = self.inputs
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

    def _bandpowers(self, output: Path) -> list[str]:
        datasets: list[DataSet] | dict[str, DataSet]
        model = warning = None
        if self.best_fit:
            root = Path(self.inputs[0])
            datasets, model = runs.best_fit(root, packages_path=self.packages_path)
            warning = None if runs.is_run(root) else StoredChain.at(root).warning()
        else:
            datasets = self._datasets()
        plot_dataset(
            datasets,
            output,
            model=model,
            panels=self.panels,
            labels=self.labels,
            bin_width=BIN_WIDTH if self.bin_width is None else self.bin_width,
            lmax=self.lmax,
        )
        return [f"WARNING: {self.inputs[0]}: {warning}"] if warning else []

    def _datasets(self) -> list[DataSet] | dict[str, DataSet]:
        found = {}
        titles = distinct_names([Path(name) for name in self.inputs])
        for name, title in zip(self.inputs, titles, strict=True):
            if runs.is_run(Path(name)):
                own = runs.run_datasets(Path(name), packages_path=self.packages_path)
                for number, dataset in enumerate(own, 1):
                    found[f"{title}, {number}" if len(own) > 1 else title] = dataset
            else:
                found[title] = load(name)
        return found if len(found) > 1 else list(found.values())  # A lone one needs no name.

    def _posteriors(self, output: Path, *, replace: bool) -> list[str]:
        if self.table:
            require_writable(self.table, replace=replace)
        posteriors = load_posteriors(
            self.inputs, labels=self.labels, burn_in=self.burn_in, needed=self.params or ()
        )
        lines = [limits_text(posteriors, self.params)]
        markers = dict(map(_marker, self.markers or ()))
        save_figure(triangle(posteriors, self.params, markers=markers), output, bbox_inches="tight")
        if self.table:
            with atomic_write(self.table) as stream:
                stream.write(limits_latex(posteriors, self.params).encode())
            lines.append(f"Wrote {self.table}")
        return lines


def _marker(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    with suppress(ValueError):
        if isfinite(float(value)):
            return name.strip(), float(value)
    raise InputError(f"--marker {text}: give NAME=VALUE, such as ns=0.965")


def _refuse(options: Mapping[str, object], figure: str) -> None:
    for option, value in options.items():
        if value:
            raise InputError(f"{option} does not apply to {figure}, which these inputs give")
