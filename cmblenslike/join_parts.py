"""The parts of a join: reading them, and supplying what their publishers left out."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from cmblenslike.base.errors import InputError, errors_of, require_choice
from cmblenslike.dataset import PUBLISHED, DataSet
from cmblenslike.dataset.bandpowers import SPECTRA, Bandpowers
from cmblenslike.dataset.calibration import with_parameter_names
from cmblenslike.dataset.priors import PLANCK_CALIBRATION
from cmblenslike.experiment.calibration import CalibrationSettings
from cmblenslike.experiment.sky import MaskFile
from cmblenslike.formats.candl import read_candl
from cmblenslike.formats.cmblikes import read_cmblikes
from cmblenslike.formats.plik_lite import read_plik_lite
from cmblenslike.formats.spectrum_table import SpectrumTable
from cmblenslike.formats.windows import trimmed
from cmblenslike.join_settings import (
    JointPartSettings,
    LensingPartSettings,
    PartSettings,
    ReconstructionSettings,
    SourceSettings,
)
from cmblenslike.theory.block_names import block_name
from cmblenslike.theory.corrections import linear_corrections, with_fixed_n0
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.lensing_block import LensingMeasurement
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import CMB_SPECTRA

_SPECTRA_OF = {"cmb": CMB_SPECTRA, "lensing": ("pp",), "joint": SPECTRA}


@dataclass(frozen=True, eq=False)
class PublishedLensing:
    """One block of lensing bandpowers, with what a join must know of its estimator."""

    block: Bandpowers
    estimator: ReconstructionSettings | None
    """None if nothing is to be computed from one."""
    needs_corrections: bool

    @property
    def origin_of_corrections(self) -> str:
        """Whose linear corrections the block has once it is `completed`."""
        if self.needs_corrections:
            return "computed by cmblenslike from the stated noise; not the publisher's"
        return "published" if self.block.corrections else "none"

    def completed(self, fiducial: Fiducial) -> tuple[Bandpowers, LensingMeasurement]:
        """Return the block with its linear corrections, and what the cross terms need of it."""
        block, stated = self.block, self.estimator
        if stated is None:
            return block, LensingMeasurement(block.windows)
        noise = stated.noise.spectra(stated.cmb_lmax)
        estimator = stated.quadratic_estimator(LENSING, fiducial, noise)
        realization_dependent = stated.n0 == "realization_dependent"
        corrections = block.corrections
        if self.needs_corrections:
            complete = corrections = linear_corrections(
                estimator, block.windows, fiducial.lensed["pp"]
            )
            if not realization_dependent:
                complete = with_fixed_n0(corrections, estimator, block.windows)
            corrected = block.with_corrections(complete, fiducial.lensed)
            assert corrected.offset is not None
            published_offset = 0 if block.offset is None else block.offset
            block = replace(corrected, offset=corrected.offset + published_offset)
        return block, LensingMeasurement(
            block.windows, estimator, corrections, realization_dependent
        )


@dataclass(frozen=True, eq=False)
class Part:
    """Bandpowers that were published with one covariance, and how they were measured."""

    label: str
    """What a message calls it."""
    dataset: DataSet
    """Its blocks, named ``EXPERIMENT.SPECTRUM`` unless the join has one unnamed experiment."""
    skies: Mapping[str, float | MaskFile] = field(default_factory=dict)
    """The sky fraction or the mask of each of its footprints, such as ``act.cmb``."""
    reconstructions: Mapping[str, ReconstructionSettings | None] = field(default_factory=dict)
    """By experiment, the quadratic estimator of its lensing, or None if it used none."""
    compute_corrections: bool = False
    """Whether to compute linear corrections for a quadratic estimate that has none."""

    def lensing(self, name: str, *, is_coupled: bool) -> PublishedLensing:
        """Check what is known of the lensing block ``name``, which may need cross terms."""
        block = self.dataset.blocks[name]
        stated = self.reconstructions.get(block.experiment)
        is_quadratic = stated is not None or block.experiment not in self.reconstructions
        needs_corrections = is_quadratic and self.compute_corrections and not block.corrections
        if not (needs_corrections or (is_coupled and is_quadratic)):
            return PublishedLensing(block, None, needs_corrections=False)
        with errors_of(self.label):
            return PublishedLensing(block, _checked(stated, block, is_coupled), needs_corrections)


def _checked(
    stated: ReconstructionSettings | None, lensing: Bandpowers, is_coupled: bool
) -> ReconstructionSettings:
    if stated is None and is_coupled:
        raise InputError("E8 and D4 need `reconstruction`, or quadratic: false")
    if stated is None:
        raise InputError(
            "these bandpowers come without linear corrections. Give `reconstruction` to have them "
            "computed, or set compute_corrections: false"
        )
    if "estimator" not in stated.model_fields_set:
        stated = stated.model_copy(update={"estimator": _fields_of(lensing)})
    stated.require_reach(lensing.bins.lmax)
    stated.noise.require_cover_of(stated)
    return stated


def _fields_of(lensing: Bandpowers) -> str:
    """Tell the estimator from the spectra that its linear corrections depend on."""
    corrected = lensing.corrections.keys() & {"tt", "ee"}
    if not corrected:
        raise InputError(
            "no linear corrections tell which estimator these bandpowers are from. "
            "State it as reconstruction.estimator in the settings of `cmblenslike join`"
        )
    if len(corrected) == 1:
        return "temperature" if "tt" in corrected else "polarization"
    return "minimum_variance"


def read_part(kind: str, settings: PartSettings, *, check: bool = True) -> Part:
    """Read one part of a join, keep the bandpowers that are asked for, and add their parameters.

    Parameters
    ----------
    kind
        ``cmb``, ``lensing`` or ``joint``. Any blocks of another kind in the files are left out.
    settings
        Its files and its cuts.
    check
        Whether to refuse windows that lie elsewhere than the stated bins or centres.

    Returns
    -------
    Part
        Its data set has the one covariance term ``published_<kind>``.
    """
    label = f"{kind} {settings.name}" if settings.name else kind
    with errors_of(label):
        part = _read(kind, settings, settings.simulations, _SPECTRA_OF[kind], check)
        if isinstance(settings, JointPartSettings) and settings.marginalized:
            alone = _read(kind, settings.marginalized, settings.simulations, ["pp"], check)
            _require_same_bandpowers(part, alone)
            part = replace(part, lensing_alone=alone)
        part = _selected(_named(kind, part, settings), settings)
        part = _with_templates(_with_parameters(part, settings), settings.templates)
        if settings.plik_lite:
            part = _with_plancks_prior(part)
    if not isinstance(settings, LensingPartSettings):
        footprint = block_name(settings.name or "", "cmb")
        return Part(label, part, {footprint: settings.sky} if settings.sky else {})
    origins = settings.origins
    skies = {block_name(name, "lensing"): each.sky for name, each in origins.items() if each.sky}
    known = {n: o.reconstruction for n, o in origins.items() if o.reconstruction or not o.quadratic}
    return Part(label, part, skies, known, settings.compute_corrections)


def _named(kind: str, part: DataSet, settings: PartSettings) -> DataSet:
    """Name the blocks after their experiment, unless the files have done so."""
    if part.experiments == [""]:
        part = part.of_experiment(settings.name or "")
    stated = [settings.name or ""]
    if isinstance(settings, LensingPartSettings):
        stated = list(settings.origins)
    if set(stated) != set(part.experiments) and (kind != "joint" or settings.name):
        raise InputError(
            f"its files hold {', '.join(part.blocks)}, but the settings describe "
            f"{', '.join(stated) or 'one experiment with no name'}"
        )
    return part


def _with_parameters(part: DataSet, settings: PartSettings) -> DataSet:
    """Rename the files' own parameters, and calibrate each named experiment that has none."""
    own = dict.fromkeys(name for block in part.blocks.values() for name in block.parameters)
    for name in settings.parameter_names:
        require_choice("parameter_names", name, own)
    part = with_parameter_names(part, settings.parameter_names)
    has_calibration = any(any(block.calibration.values()) for block in part.blocks.values())
    if settings.calibration and has_calibration:
        raise InputError("its files have a calibration already: rename it with parameter_names")
    if settings.calibration:
        return settings.calibration.apply(part)
    if has_calibration or settings.candl:
        return part
    blocks = dict(part.blocks)
    for experiment in filter(None, part.experiments):
        blocks |= (
            CalibrationSettings.named_after(experiment).apply(part.select([experiment])).blocks
        )
    return replace(part, blocks=blocks)


def _with_plancks_prior(part: DataSet) -> DataSet:
    """Give Planck's prior to the overall calibration, which `calibrated` lists first."""
    block = part.blocks[part.cmb_names[0]]
    overall = tuple(block.calibration.get(block.spectrum, {}))[:1]
    return part.with_priors([replace(PLANCK_CALIBRATION, parameters=overall)] if overall else [])


def _read(
    kind: str,
    source: SourceSettings,
    simulations: int | None,
    spectra: Collection[str],
    check: bool,
) -> DataSet:
    if reader := source.tables or source.sacc:
        part = reader.read(check=check)
    elif source.cmblikes:
        part = read_cmblikes(source.cmblikes)
    elif source.candl:
        part = read_candl(source.candl)
    else:
        assert source.plik_lite is not None
        part = read_plik_lite(source.plik_lite)
    if not (wanted := [name for name, block in part.blocks.items() if block.spectrum in spectra]):
        raise InputError(f"its files hold {', '.join(part.blocks)}, not {' or '.join(spectra)}")
    part, term = part.select(wanted), f"{PUBLISHED}_{kind}"
    simulations = simulations or part.sample_sizes.get(PUBLISHED)
    sample_sizes = {term: simulations} if simulations else {}
    return replace(part, terms={term: part.terms[PUBLISHED]}, sample_sizes=sample_sizes)


def _require_same_bandpowers(part: DataSet, alone: DataSet) -> None:
    def centres(dataset: DataSet) -> dict[str, list[float]]:
        return {n: dataset.blocks[n].bins.centres.tolist() for n in dataset.lensing_names}

    if centres(part) != centres(alone):
        raise InputError("marginalized must have the same lensing bins as the part itself")
    if any(block.corrections.keys() - {"pp"} for block in alone.blocks.values()):
        raise InputError("marginalized has corrections that still depend on the CMB spectra")


def _selected(part: DataSet, settings: PartSettings) -> DataSet:
    if settings.use is not None:
        part = part.select(settings.use)
    indices = {name: np.arange(len(block)) for name, block in part.blocks.items()}
    for name, (first, last) in part.by_block("bins", settings.bins).items():
        if first < 1 or last > len(indices[name]):
            raise InputError(
                f"bins: {name} has bandpowers 1 to {len(indices[name])}, not {first} to {last}"
            )
        indices[name] = np.arange(first - 1, last)
    part = part.take(indices).cut(settings.ell_range)
    # Drop the multipoles that only the bandpowers left out had used.
    blocks = {name: replace(b, windows=trimmed(b.windows)) for name, b in part.blocks.items()}
    return replace(part, blocks=blocks)


def _with_templates(part: DataSet, templates: Mapping[str, SpectrumTable]) -> DataSet:
    blocks = dict(part.blocks)
    for parameter, table in templates.items():
        if not (names := [name for name in blocks if blocks[name].spectrum in table.names]):
            raise InputError(f"{table.file} has no column of {' or '.join(blocks)}")
        for name in names:
            block = blocks[name]
            if parameter in block.templates:
                raise InputError(f"the template {parameter} of {name} is given twice")
            used = np.flatnonzero(block.windows.any(axis=0))
            ends = max(int(used[0]), 2), block.windows.shape[1] - 1
            shape = table.read([block.spectrum], *ends)[block.spectrum]
            binned = {**block.templates, parameter: block.windows @ shape}
            blocks[name] = replace(block, templates=binned)
    alone = part.lensing_alone
    if alone and (shared := {p: t for p, t in templates.items() if "pp" in t.names}):
        alone = _with_templates(alone, shared)
    return replace(part, blocks=blocks, lensing_alone=alone)
