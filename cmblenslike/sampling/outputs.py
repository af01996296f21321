"""The files of one chain."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cobaya.output import split_prefix
from cobaya.yaml import yaml_dump

from cmblenslike.base.chain_rows import rows_record
from cmblenslike.base.errors import InputError
from cmblenslike.base.files import atomic_write, require_writable, write_text
from cmblenslike.base.yaml_text import read_yaml, yaml_text

_CHAIN_ENDINGS = r"\d+\.txt|checkpoint|progress|covmat|(input|updated)\.yaml|updated\.dill_pickle"


def write_table(table: Any, path: Path | str) -> None:
    """Write a pandas table as cobaya writes a chain, all of it or nothing."""
    with atomic_write(Path(path)) as stream:
        np.savetxt(stream, table.to_numpy(), fmt="%.10g", header=" ".join(table))


@dataclass(frozen=True)
class ChainFiles:
    """cobaya's files for an output prefix, and the surrogate and check that go beside them."""

    prefix: str

    @property
    def folder(self) -> Path:
        return Path(split_prefix(self.prefix)[0])

    @property
    def surrogate(self) -> Path:
        return self._named("surrogate.npz")

    @property
    def check(self) -> Path:
        return self._named("check.yaml")

    @property
    def updated_input(self) -> Path:
        return self._named("updated.yaml")

    @property
    def minimum(self) -> Path:
        return self._named("minimum.txt")

    @property
    def getdist_minimum(self) -> Path:
        return self._named("minimum")

    def profile(self, parameter: str) -> Path:
        """Return the table of this parameter's profile likelihood."""
        return self._named(f"profile_{parameter}.txt")

    def has_samples(self) -> bool:
        """Say whether a chain has been written here."""
        return bool(self._matching(r"\d+\.txt"))

    def require_usable(self, *, force: bool, resume: bool) -> None:
        """Refuse to start if that would fail later, or would replace a chain unasked."""
        require_writable(self.surrogate)
        if force and resume:
            raise InputError("force and resume cannot both be set")
        if self.has_samples() and not (force or resume):
            raise InputError(
                f"there is a chain at {self.prefix}: choose another output, or pass --resume to "
                "continue it or --force to replace it"
            )
        for path in (self.surrogate, self.updated_input):
            if self.has_samples() and resume and not path.is_file():
                raise InputError(
                    f"cannot resume {self.prefix}: {path} is missing. A chain that was made by "
                    "cobaya-run is resumed by cobaya-run"
                )

    def remove_chain(self) -> None:
        """Delete cobaya's files, the surrogate and the check."""
        for path in (*self._matching(_CHAIN_ENDINGS), self.surrogate, self.check):
            path.unlink(missing_ok=True)

    def write_check(self, report: Mapping[str, Any]) -> None:
        """Write the measured errors, with a record of the rows that they hold for."""
        rows = rows_record(self._matching(r"\d+\.txt"))
        write_text(self.check, yaml_text({**report, "rows": rows}))

    def passed_check(self) -> dict[str, Any] | None:
        """Return the report of the check, if these very rows passed it."""
        report = read_yaml(self.check) if self.check.is_file() else {}
        is_of_these = report.get("rows") == rows_record(self._matching(r"\d+\.txt"))
        return dict(report) if is_of_these and report.get("passed") is True else None

    def write_model(self, info: Mapping[str, Any]) -> None:
        """Write an extended input as it was run, with CAMB, for any command to take."""
        kept = {key: value for key, value in info.items() if key not in ("force", "resume")}
        write_text(self._named("model.yaml"), yaml_dump(kept))

    def _named(self, ending: str) -> Path:
        name = split_prefix(self.prefix)[1]
        return self.folder / (f"{name}.{ending}" if name else ending)

    def _matching(self, endings: str) -> list[Path]:
        start = re.escape(self._named("x").name[:-1])
        paths = self.folder.glob("*")
        return [path for path in paths if re.fullmatch(f"{start}({endings})", path.name)]
