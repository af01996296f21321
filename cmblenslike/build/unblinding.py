"""Opening all that a blind build sealed: its data set, its report and its maps."""

from functools import partial
from pathlib import Path

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import atomic_write, require_writable, user_path
from cmblenslike.build.outputs import Outputs, figures_of
from cmblenslike.build.sealing import DATA_MAP, SEALED_MAP
from cmblenslike.dataset.blind import BlindDataSet
from cmblenslike.dataset.file import load_even_if_blind


def unblind_to_file(
    dataset: Path, output: Path, *, note: str = "", maps: Path | None = None, replace: bool = False
) -> str:
    """Write a blind build's results, without its settings, input or store, and say which files.

    Parameters
    ----------
    dataset, output
        The blind data set, and the open one. The figures are written beside that.
    note
        Any text to record with this step.
    maps
        The folder that the blind build wrote its maps to. Each reconstruction gets its data's file.
    replace
        Whether ``output``, and those files, may be replaced.
    """
    outputs, blind = Outputs.at(output, replace=replace), load_even_if_blind(dataset)
    if not isinstance(blind, BlindDataSet):
        raise InputError(f"{dataset} is not blind")
    opened = blind.unblind(note)
    report = blind.unseal(blind.report, f"the report in {dataset}") if blind.report else b""
    fields = _opened_maps(blind, user_path(maps), replace=replace) if maps else {}
    for path, content in fields.items():
        with atomic_write(path) as stream:
            stream.write(content)
    figures = figures_of(opened, partial(Path.write_bytes, data=report) if report else None)
    written = outputs.write(opened.save, figures, "Run it again with another --output")
    lines = [written, *(f"Wrote {path}" for path in fields)]
    if not report:
        lines.append("This file holds no report. For that, build again with `blind: false`")
    return "\n".join([*lines, "`cmblenslike info` now shows the results"])


def _opened_maps(blind: BlindDataSet, folder: Path, *, replace: bool) -> dict[Path, bytes]:
    """Return the content of each file to write, so that all are checked before any is written."""
    again = f"Run the blind build again with --maps {folder} --force, which reuses every sky"
    opened = {}
    for path in sorted(folder.glob(f"*/{SEALED_MAP}")):
        try:
            content = blind.unseal(path.read_bytes(), str(path))
        except InputError as error:
            raise InputError(f"{error}. {again}") from error
        target = path.with_name(DATA_MAP)
        # One that an interrupted run wrote is no loss.
        is_same = target.is_file() and target.read_bytes() == content
        require_writable(target, replace=replace or is_same)
        opened[target] = content
    if not opened:
        raise InputError(f"--maps: {folder} holds no NAME/{SEALED_MAP}. {again}")
    return opened
