"""Writing a data set for other tools. docs/export.md describes each format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.base.files import require_writable, user_path, write_together
from cmblenslike.dataset import DataSet
from cmblenslike.formats.cmblikes import MARGINALIZED, cmblikes_files
from cmblenslike.formats.sacc_file import sacc_bytes
from cmblenslike.formats.text import listed_files, text_files


@dataclass(frozen=True)
class _Contents:
    """What an export is about to write."""

    files: dict[Path, bytes]
    """A file that names others comes before them."""
    omissions: Mapping[str, object]
    """What the format cannot hold, each with a value that is true if the data set has any."""
    earlier: list[Path] = field(default_factory=list)
    """Files of an earlier export to this place, which would pass for part of this one."""


@dataclass(frozen=True)
class Export:
    """What an export wrote."""

    files: list[Path]
    """The first is the one to open."""
    omissions: list[str]
    """What the format cannot hold."""


def export(dataset: DataSet, output: Path | str, *, format: str, replace: bool = False) -> Export:
    """Write a data set for other tools.

    Parameters
    ----------
    dataset
        What to write. A sample covariance takes the Hartlap factor of all its bins, so cut first.
    output
        For ``sacc``, a FITS file. For ``cmblikes``, a ``.dataset`` file, or a folder for
        ``lensing.dataset``. For ``text``, a folder.
    format
        ``sacc`` for the CMB and lensing blocks, as C_l in uK^2 and kappa; ``cmblikes`` for the
        lensing block; or ``text`` for all blocks, as tables of D_l.
    replace
        Whether to overwrite files. The old ones go only once all the new ones are on disk.

    Returns
    -------
    Export
        The files that were written, and what the format could not hold.

    Raises
    ------
    InputError
        If the format holds none of the blocks or cannot describe their delensing, or a file cannot
        or may not be written. Nothing is written then.
    """
    writers = {"sacc": _sacc, "cmblikes": _cmblikes, "text": _text}
    require_choice("format", format.lower(), writers)
    contents = writers[format.lower()](dataset, user_path(output))
    files = contents.files
    for path in [*files, *contents.earlier]:
        require_writable(path, replace=replace)
    # The file that names the others comes last, so that a broken-off export cannot be opened.
    write_together(dict(reversed(files.items())), obsolete=contents.earlier)
    is_sampled = dataset.sample_sizes.keys() & dataset.terms.keys()
    omissions = {
        **contents.omissions,
        "the number of simulations: the Hartlap factor of all bins is applied": is_sampled,
        "the modulation's dipole": dataset.dipoles,
        f"the priors: {'; '.join(map(str, dataset.priors))}": dataset.priors,
        "the null tests": dataset.null_tests,
        "the results of the reconstructions that are not blocks": dataset.series,
    }
    return Export(list(files), [what for what, is_present in omissions.items() if is_present])


def _require_lensed(dataset: DataSet, format: str) -> None:
    if names := ", ".join(dataset.delensed_names):
        raise InputError(
            f"{format} cannot say that {names} must be predicted from delensed spectra, so its "
            "readers would use lensed ones: export text, which holds the filter"
        )


def _sacc(dataset: DataSet, output: Path) -> _Contents:
    _require_lensed(dataset, "SACC")
    if not dataset.blocks:
        raise InputError("SACC cannot hold the tau_nl block, and there is no other: export text")
    blocks = dataset.blocks.values()
    private = "as SACC data: they are in its metadata, which only cmblenslike reads"
    omissions = {
        "the tau_nl block": dataset.tau_nl,
        "the CMB-marginalized lensing block": dataset.lensing_alone,
        "the separate covariance terms: it holds their sum": len(dataset.terms) > 1,
        f"linear corrections {private}": any(b.offset is not None or b.corrections for b in blocks),
        f"templates {private}": any(block.templates for block in blocks),
        f"calibration parameters {private}": any(block.calibration for block in blocks),
        "the fiducial spectra and the record of how the data set was made": True,
    }
    return _Contents({output: sacc_bytes(dataset)}, omissions)


def _cmblikes(dataset: DataSet, output: Path) -> _Contents:
    if not dataset.lensing_names:
        raise InputError(
            f"cmblikes holds the pp block, but there is only {', '.join(dataset.parts)}"
        )
    _require_lensed(dataset.select(["pp"]), "cmblikes")
    path = output if output.suffix == ".dataset" else output / "lensing.dataset"
    files = cmblikes_files(dataset.select(["pp"]), path)
    alone = path.with_stem(path.stem + MARGINALIZED)
    if dataset.lensing_alone:
        files |= cmblikes_files(dataset.lensing_alone, alone)
    others = [name for name in dataset.parts if name not in dataset.lensing_names]
    omissions = {
        f"the blocks {', '.join(others)}": others,
        "the covariance between CMB and lensing (E8 and D4)": dataset.cmb_names,
        "templates": any(dataset.blocks[name].templates for name in dataset.lensing_names),
        "amplitude and calibration parameters, which stay at their defaults": True,
        "the fiducial spectra and the record of how the data set was made": True,
    }
    return _Contents(files, omissions, [alone] if alone.is_file() else [])


def _text(dataset: DataSet, output: Path) -> _Contents:
    files = {output / name: contents for name, contents in reversed(text_files(dataset).items())}
    return _Contents(files, {"the record of how the data set was made": True}, listed_files(output))
