"""Where a build's data set and report go, so that no build overwrites another's."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import require_writable, user_path


def _version(path: Path) -> tuple[int, int] | None:
    status = path.stat() if path.exists() else None
    return (status.st_ino, status.st_mtime_ns) if status else None


@dataclass(frozen=True)
class Outputs:
    """The two files, and the data set that was in their place when the build began."""

    dataset: Path
    report: Path
    replaced: tuple[int, int] | None

    @classmethod
    def at(cls, dataset: Path, *, replace: bool) -> Self:
        """Refuse names that cannot be written. The report of ``a.npz`` is ``a.report.png``."""
        dataset = user_path(dataset)
        require_writable(dataset, replace=replace)
        report = dataset.with_name(f"{dataset.name.removesuffix('.npz')}.report.png")
        require_writable(report)
        return cls(dataset, report, _version(dataset))

    def write(
        self, save: Callable[[Path], None], draw: Callable[[Path], object], store: Path
    ) -> None:
        """Make both files apart, and put them in place unless another build got there first."""
        folder = self.dataset.parent
        folder.mkdir(parents=True, exist_ok=True)
        claim = folder / f".{self.dataset.name}.writing"
        kept = f"No work is lost: run it again with another --output and with --store {store}"
        with tempfile.TemporaryDirectory(".partial", ".", folder) as name:
            staging = Path(name)
            save(staging / self.dataset.name)
            draw(staging / self.report.name)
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
                for path in self.report, self.dataset:
                    (staging / path.name).replace(path)
            finally:
                claim.unlink()
