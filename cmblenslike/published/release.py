"""What we know of one published measurement."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cmblenslike.dataset import DataSet
from cmblenslike.dataset.priors import Prior
from cmblenslike.join_parts import read_part
from cmblenslike.join_settings import LensingPartSettings, PartSettings, ReconstructionSettings
from cmblenslike.published.checks import KnownChi2
from cmblenslike.published.sources import Download
from cmblenslike.theory.block_names import block_name

TT_TE_EE = ("tt", "te", "ee")


def read_cmb_files(form: str, path: Path) -> DataSet:
    """Read CMB bandpowers in the format that a join calls ``form``."""
    return read_part("cmb", PartSettings.from_dict({form: path}, name="cmb")).dataset


def read_lensing_files(form: str, path: Path, marginalized: Path | None) -> DataSet:
    """Read lensing bandpowers, and their form for use alone, likewise."""
    files = {form: path, "marginalized": {form: marginalized} if marginalized else None}
    return read_part("lensing", LensingPartSettings.from_dict(files, name="lensing")).dataset


@dataclass(frozen=True, eq=False, kw_only=True)
class Publication:
    """Files that can be installed, checked and cited. A path is the packages' ``data`` folder."""

    name: str
    sources: tuple[Download, ...]
    checks: Callable[[Path], Iterable[KnownChi2]]
    """Gives the publisher's test values beside ours."""
    citations: tuple[str, ...]
    """Keys of ``Published.bibtex``."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Release(Publication):
    """One experiment's CMB spectra, or its lensing spectrum."""

    experiment: str
    spectra: tuple[str, ...]
    title: str
    """What a paper would call it, in LaTeX."""
    read: Callable[[Path], DataSet]
    """Gives blocks with bare names, their published covariance, and any ``lensing_alone``."""
    sky: float
    """The fraction of the sky that it covers."""
    parameters: Mapping[str, Collection[str]] = field(default_factory=dict)
    """The spectra on which each of its calibrations acts."""
    templates: tuple[str, ...] = ()
    """The amplitudes of its templates."""
    priors: tuple[Prior, ...] = ()
    """The publisher's priors on these. A lensing map has the one that it was calibrated on."""
    reconstruction: ReconstructionSettings | None = None
    """Our stand-in for its lensing estimator. With none, it has E8 and no D4."""

    @property
    def kind(self) -> str:
        """``cmb`` or ``lensing``."""
        return "lensing" if "pp" in self.spectra else "cmb"

    @property
    def footprint(self) -> str:
        """The name of its part of the sky, such as ``act.cmb``."""
        return block_name(self.experiment, self.kind)

    @property
    def blocks(self) -> list[str]:
        """The names of its blocks, such as ``act.tt``."""
        return [block_name(self.experiment, spectrum) for spectrum in self.spectra]
