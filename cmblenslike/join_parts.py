"""Reading the parts of a join, and keeping the bandpowers that are asked for."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.dataset import PUBLISHED, DataSet
from cmblenslike.formats.cmblikes import read_cmblikes
from cmblenslike.formats.plik_lite import read_plik_lite
from cmblenslike.formats.spectrum_table import SpectrumTable
from cmblenslike.formats.windows import trimmed
from cmblenslike.join_settings import JointPartSettings, PartSettings, SourceSettings


def read_part(
    label: str, settings: PartSettings, spectra: Collection[str], *, check: bool
) -> DataSet:
    """Read one part of a join, keep the bandpowers that are asked for, and add their templates.

    Parameters
    ----------
    label
        The part's key in the settings. It starts any message.
    settings
        Its files and its cuts.
    spectra
        The blocks that such a part may hold. Any others in the files are left out.
    check
        Whether to refuse windows that lie elsewhere than the stated bins or centres.

    Returns
    -------
    DataSet
        With the one covariance term ``published_<label>``.
    """
    try:
        part = _read(label, settings, settings.simulations, spectra, check)
        if isinstance(settings, JointPartSettings) and settings.marginalized:
            alone = _read(label, settings.marginalized, settings.simulations, ["pp"], check)
            _require_same_bandpowers(part, alone)
            part = replace(part, lensing_alone=alone)
        return _with_templates(_selected(part, settings), settings.templates)
    except InputError as error:
        raise InputError(f"{label}: {error}") from error


def _read(
    label: str,
    source: SourceSettings,
    simulations: int | None,
    spectra: Collection[str],
    check: bool,
) -> DataSet:
    if reader := source.tables or source.sacc:
        part = reader.read(check=check)
    elif source.cmblikes:
        part = read_cmblikes(source.cmblikes)
    else:
        assert source.plik_lite is not None
        part = read_plik_lite(source.plik_lite)
    if not (wanted := [name for name in part.blocks if name in spectra]):
        raise InputError(f"its files hold {', '.join(part.blocks)}, not {' or '.join(spectra)}")
    part, term = part.select(wanted), f"{PUBLISHED}_{label}"
    sample_sizes = {term: simulations} if simulations else {}
    return replace(part, terms={term: part.terms[PUBLISHED]}, sample_sizes=sample_sizes)


def _require_same_bandpowers(part: DataSet, alone: DataSet) -> None:
    plain, marginalized = part.blocks.get("pp"), alone.blocks["pp"]
    if plain is None or not np.array_equal(plain.bins.centres, marginalized.bins.centres):
        raise InputError("marginalized must have the same lensing bins as the part itself")
    if marginalized.corrections.keys() - {"pp"}:
        raise InputError("marginalized has corrections that still depend on the CMB spectra")


def _selected(part: DataSet, settings: PartSettings) -> DataSet:
    if settings.use is not None:
        part = part.select(settings.use)
    indices = {name: np.arange(len(block)) for name, block in part.blocks.items()}
    for name, (first, last) in settings.bins.items():
        require_choice("bins", name, indices)
        if first < 1 or last > len(indices[name]):
            raise InputError(
                f"bins: {name} has bandpowers 1 to {len(indices[name])}, not {first} to {last}"
            )
        indices[name] = np.arange(first - 1, last)
    part = part.take(indices).cut({str(name): ends for name, ends in settings.ell_range.items()})
    # Drop the multipoles that only the bandpowers left out had used.
    blocks = {name: replace(b, windows=trimmed(b.windows)) for name, b in part.blocks.items()}
    return replace(part, blocks=blocks)


def _with_templates(part: DataSet, templates: Mapping[str, SpectrumTable]) -> DataSet:
    blocks = dict(part.blocks)
    for parameter, table in templates.items():
        if not (names := [name for name in blocks if name in table.names]):
            raise InputError(f"{table.file} has no column of {' or '.join(blocks)}")
        for name in names:
            block = blocks[name]
            if parameter in block.templates:
                raise InputError(f"the template {parameter} of {name} is given twice")
            used = np.flatnonzero(block.windows.any(axis=0))
            shape = table.read([name], max(int(used[0]), 2), block.windows.shape[1] - 1)[name]
            binned = {**block.templates, parameter: block.windows @ shape}
            blocks[name] = replace(block, templates=binned)
    alone = part.lensing_alone
    if alone and (shared := {p: t for p, t in templates.items() if "pp" in t.names}):
        alone = _with_templates(alone, shared)
    return replace(part, blocks=blocks, lensing_alone=alone)
