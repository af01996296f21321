"""What ``build --maps`` writes: each reconstruction as FITS files, for cross-correlation."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cmblenslike.base.errors import InputError
from cmblenslike.base.files import require_writable, user_path
from cmblenslike.build.field_files import write_field
from cmblenslike.build.reduce.field import reconstructed_fields
from cmblenslike.build.reduce.reduction import BuildResult
from cmblenslike.build.sealing import SEALED_MAP
from cmblenslike.build.settings import BuildSettings
from cmblenslike.dataset.blind import BlindDataSet

_OUR_FILES = re.compile(
    r"(data_alm|mean_field_alm|mask|noise_cl|(simulation|modulated)_\d{4,}(_input)?_alm)\.fits"
    f"|{re.escape(SEALED_MAP)}"
)
_UNFINISHED = ".unfinished"  # Marks files whose build has yet to write its data set.


@dataclass(frozen=True)
class MapOutputs:
    """The folder for a build's reconstructions, and how many simulations go into it."""

    folder: Path
    simulations: int
    replace: bool
    first: int = 0
    """The number in the first simulation's name."""

    def write(self, result: BuildResult, finish: Callable[[], str] | None = None) -> list[str]:
        """Write every reconstruction of ``result``, and return the lines that say so.

        A folder's old files go only once all its new ones are complete, so the two never mix.
        Until ``finish`` has returned its own line, the new ones may be replaced without asking.
        So a build that is killed before then carries on with the same command.
        """
        lines, fields = [], reconstructed_fields(result)
        blind = result.stored if isinstance(result.stored, BlindDataSet) else None
        numbers = range(self.first, self.first + self.simulations)
        for name, field in fields.items():
            folder = self.folder / name
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(".partial", ".", folder) as staging:
                write_field(Path(staging), name, field, numbers, blind=blind)
                _require_free(folder, replace=self.replace)
                (folder / _UNFINISHED).touch()
                for path in _earlier_files(folder):
                    path.unlink()
                for path in Path(staging).iterdir():
                    path.replace(folder / path.name)
            withheld = ", with the data's own sealed" if blind else ""
            lines.append(f"Wrote the reconstruction {name} to {folder}{withheld}")
        lines += [finish()] if finish else []
        for name in fields:
            (self.folder / name / _UNFINISHED).unlink(missing_ok=True)
        return lines


def map_outputs(
    folder: Path | None, settings: BuildSettings, *, simulations: int = 0, replace: bool = False
) -> MapOutputs | None:
    """Return what is to be written, and refuse before any work what could not or may not be.

    Parameters
    ----------
    folder
        It gets a folder for each reconstruction, under that reconstruction's name. With None,
        nothing is wanted, and None is returned.
    settings
        Those of the build.
    simulations
        How many of the first simulations are written beside the data.
    replace
        Whether an earlier export's files may be replaced. Any other file is left alone.
    """
    if folder is None:
        if simulations:
            raise InputError("--map-simulations needs a folder: give --maps too")
        return None
    if not settings.named:
        raise InputError("--maps: the settings have no reconstruction; add lensing or tau_nl")
    if not 0 <= simulations <= settings.simulations.count:
        raise InputError(
            f"--map-simulations: give 0 to {settings.simulations.count}, which is "
            f"simulations.count, not {simulations}"
        )
    folder = user_path(folder)
    for name in settings.named:
        _require_free(folder / name, replace=replace)
    first = settings.simulations.first if settings.has_simulation_files else 0
    return MapOutputs(folder, simulations, replace, first)


def _require_free(folder: Path, *, replace: bool) -> None:
    for path in [folder / "mask.fits", *_earlier_files(folder)]:
        require_writable(path, replace=replace or (folder / _UNFINISHED).exists())


def _earlier_files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*") if _OUR_FILES.fullmatch(path.name)]
