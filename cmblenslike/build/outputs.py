"""Where a build's data set and figures go, so that no build overwrites another's."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import require_writable, user_path
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.blind import BlindDataSet

Drawing = Callable[[Path], object]
_FIGURES = ("report", "null_tests", "series")


def figures_of(stored: DataSet | BlindDataSet, report: Drawing | None) -> dict[str, Drawing]:
    """Return what draws each figure that belongs beside a build's data set."""
    from cmblenslike.plots.null_tests import plot_null_tests, plot_series

    figures = {"report": report} if report else {}
    if isinstance(stored, DataSet) and stored.series and stored.series.modulations:
        figures["series"] = partial(plot_series, stored.series, simulated=stored.simulated)
    # The report has the curl or the modulation's spectrum, if that is the only one.
    if (tests := stored.null_tests) and (len(tests.tests) > 1 or not report):
        figures["null_tests"] = partial(plot_null_tests, tests, simulated=stored.simulated)
    return figures


def _version(path: Path) -> tuple[int, int] | None:
    status = path.stat() if path.exists() else None
    return (status.st_ino, status.st_mtime_ns) if status else None


@dataclass(frozen=True)
class Outputs:
    """The files, and the data set that was in their place when the build began."""

    dataset: Path
    figures: Mapping[str, Path]
    """Those of ``a.npz`` are ``a.report.png``, ``a.null_tests.png`` and ``a.series.png``."""
    replaced: tuple[int, int] | None

    @classmethod
    def at(cls, dataset: Path, *, replace: bool) -> Self:
        """Refuse names that cannot be written."""
        dataset = user_path(dataset)
        require_writable(dataset, replace=replace)
        stem = dataset.name.removesuffix(".npz")
        figures = {kind: dataset.with_name(f"{stem}.{kind}.png") for kind in _FIGURES}
        for path in figures.values():
            require_writable(path)
        return cls(dataset, figures, _version(dataset))

    def write(self, save: Callable[[Path], None], draw: Mapping[str, Drawing], kept: str) -> str:
        """Make the files apart, and put them in place unless another build got there first.

        Any earlier figure of this name goes, even if ``draw`` has no new one: it shows other
        results, and a blind build must leave none beside it. ``kept`` is the advice that ends an
        error. The result is a line that names the files.
        """
        folder = self.dataset.parent
        folder.mkdir(parents=True, exist_ok=True)
        claim = folder / f".{self.dataset.name}.writing"
        with tempfile.TemporaryDirectory(".partial", ".", folder) as name:
            staging = Path(name)
            save(staging / self.dataset.name)
            for kind, drawing in draw.items():
                drawing(staging / self.figures[kind].name)
            try:
                claim.touch(exist_ok=False)
            except FileExistsError as error:
                raise InputError(
                    f"another build is writing {self.dataset}, or was killed as it did and left "
                    f"{claim}. {kept}"
                ) from error
            try:
                if _version(self.dataset) not in (self.replaced, None):
                    raise InputError(f"{self.dataset} was written while this build ran. {kept}")
                for kind in self.figures.keys() - draw.keys():
                    self.figures[kind].unlink(missing_ok=True)
                for path in *(self.figures[kind] for kind in draw), self.dataset:
                    (staging / path.name).replace(path)
            finally:
                claim.unlink()
        *others, last = map(str, [self.dataset, *(self.figures[kind] for kind in draw)])
        return f"Wrote {', '.join(others)}{' and ' * bool(others)}{last}"
