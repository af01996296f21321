"""Plain tables of bandpowers, windows and covariance."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.base.limits import MAX_BANDPOWERS, MAX_ELL, require_at_most
from cmblenslike.base.settings import ExistingPath, LowerCase, Multipole, ParameterName, Settings
from cmblenslike.dataset import DataSet
from cmblenslike.formats.published import PublishedBlock, SpectrumUnits, converted, stored_as
from cmblenslike.formats.spectrum_table import Convention, SpectrumTable, Unit
from cmblenslike.formats.table import read_table
from cmblenslike.formats.windows import read_windows
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.block_names import experiment_of, spectrum_of
from cmblenslike.theory.spectra import CMB_SPECTRA, Array
from cmblenslike.theory.terms import block_slices

_Spectrum = Annotated[Literal["tt", "te", "ee", "bb", "pp", "kk"], LowerCase]
_SPECTRA = (*CMB_SPECTRA, "pp", "kk")


def _checked_block(name: str) -> str:
    require_choice("spectrum", spectrum_of(name), _SPECTRA)
    return name


_BlockName = Annotated[str, LowerCase, AfterValidator(_checked_block)]
_VALUE_NAMES = ("value", "bandpower", "bandpowers", "D_l", "C_l", "D_ell", "C_ell", "D_b", "C_b")
_CENTRE_NAMES = ("l", "l_eff", "l_av", "l_centre", "l_center")
_Columns = dict[str, Array]


class SpectrumFiles(Settings):
    """The files of one spectrum."""

    windows: ExistingPath
    """A column of multipoles, and then a column of weights for each bandpower."""
    values: ExistingPath | None = None
    """This spectrum's bandpowers, in place of a file that all spectra share."""
    first_ell: Multipole | None = None
    """The multipole of the first weight, if ``windows`` has no column of multipoles.

    Multipoles then run along its longer side, and ``edges`` or labelled values must confirm it.
    """
    edges: list[Annotated[int, Field(ge=0, le=MAX_ELL + 1)]] | None = None
    """The first multipole of each bin, and one past the end of the last.

    Cuts go by these, or by the windows if there are none.
    """
    corrections: dict[_Spectrum, ExistingPath] = Field(default_factory=dict)
    """For each spectrum, the derivative of the bandpowers by it, laid out like `windows`."""
    offset: ExistingPath | None = None
    """One number for each bandpower, which is added to the prediction."""
    templates: dict[ParameterName, ExistingPath] = Field(default_factory=dict)
    """For each parameter, one number a bandpower: what a unit of it adds to the prediction."""
    calibration: dict[str, dict[ParameterName, float]] = Field(default_factory=dict)
    """For a spectrum or template, the power of each parameter that multiplies it.

    An example is ``{te: {A_act: -2, P_act: -1}}``.
    """

    @model_validator(mode="before")
    @classmethod
    def _refuse_delensed(cls, value: object) -> object:
        if isinstance(value, dict) and "delensing" in value:  # As an export writes it.
            raise ValueError(
                "these bandpowers are of delensed maps, but a join's covariance is for lensed "
                "ones. Use the forecast's own data set"
            )
        return value


class BandpowerTables(Settings):
    """Bandpowers, their windows and their covariance, as plain tables."""

    convention: Convention
    """Of the values and the covariance: ``C_l``, ``D_l`` or ``CLASS``."""
    window_convention: Convention | None = None
    """What the windows and corrections act on, if that is not `convention`."""
    unit: Unit | None = None
    """Of the CMB spectra, such as ``uK^2``. Lensing without CMB corrections needs none."""
    spectra: Annotated[dict[_BlockName, SpectrumFiles], Field(min_length=1)]
    """The files of each spectrum, in the order of the covariance. ``pp`` is phi, ``kk`` kappa.
    Those of several experiments are named as in ``act.kk``."""
    values: ExistingPath | None = None
    """The bandpowers of all spectra, one below the other or in named columns side by side."""
    columns: list[str] | None = None
    """A name for every column of the values, if they have no header."""
    covariance: ExistingPath
    """A square matrix over all the bandpowers."""
    corrections_vanish_at: SpectrumTable | None = None
    """The spectra at which the linear corrections are zero, in place of each `offset`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, files in self.spectra.items():
            if (files.values is None) == (self.values is None):
                raise ValueError(f"give the values of {name} once: for all spectra, or for each")
            if self.unit is None and {spectrum_of(name), *files.corrections} & set(CMB_SPECTRA):
                raise ValueError("give the unit of the CMB spectra, such as uK^2")
            if files.corrections and not (files.offset or self.corrections_vanish_at):
                raise ValueError(f"the corrections of {name} need offset or corrections_vanish_at")
            if files.offset and self.corrections_vanish_at:
                raise ValueError("give offset or corrections_vanish_at, not both")
        return self

    def read(self, *, check: bool = True) -> DataSet:
        """Read the tables.

        Parameters
        ----------
        check
            Whether to refuse windows that lie elsewhere than the stated bins or centres.

        Returns
        -------
        DataSet
            In D_l, with lensing as phi, and with the one covariance term ``published``.
        """
        spectra = self.spectra
        windows = {n: read_windows(files.windows, files.first_ell) for n, files in spectra.items()}
        require_at_most("the number of bandpowers", sum(map(len, windows.values())), MAX_BANDPOWERS)
        columns = self._columns(self.values, windows) if self.values else {}
        for name, files in spectra.items():
            if files.values:
                columns |= self._columns(files.values, {name: windows[name]})
        blocks = [_block(n, files, windows[n], columns[n], check) for n, files in spectra.items()]
        covariance = read_table(self.covariance).matrix()
        acted_on = self.window_convention or self.convention
        units = SpectrumUnits(self.convention, acted_on, self.unit or "uK^2")
        origin = f"the tables of {self.covariance}"
        return self._with_offsets(converted(blocks, covariance, units, origin=origin, check=check))

    def _columns(self, path: Path, windows: dict[str, Array]) -> dict[str, _Columns]:
        """Share a table out among spectra, which lie one below the other or side by side."""
        table, counts = read_table(path), {name: len(rows) for name, rows in windows.items()}
        known = (*_SPECTRA, *_VALUE_NAMES, *_CENTRE_NAMES, "l_min", "l_max")
        columns = table.columns(known, self.columns)
        named = columns.keys() & set(_SPECTRA)
        wanted = [spectrum_of(name) for name in counts]
        if named and (not named >= set(wanted) or len(set(wanted)) < len(wanted)):
            raise InputError(
                f"{path} has columns of {', '.join(sorted(named))}, but `spectra` lists "
                f"{', '.join(counts)}"
            )
        for end in columns.keys() & {"l_min", "l_max"}:
            require_at_most(f"{path}: {end}", table.whole_numbers(columns[end]).max(), MAX_ELL)
        expected = set(counts.values()) if named else {sum(counts.values())}
        if expected != {len(table)}:
            sizes = ", ".join(f"{count} of {name}" for name, count in counts.items())
            raise InputError(f"{path} has {len(table)} rows, but the windows are {sizes}")
        if named:
            return {name: columns | {"value": columns[spectrum_of(name)]} for name in counts}
        candidates = [columns[name] for name in _VALUE_NAMES if name in columns]
        if len(candidates) > 1:
            raise InputError(f"{path} has several columns of bandpowers: choose with `columns`")
        if candidates:
            columns["value"] = candidates[0]
        elif (numbers := table.matrix()).shape[1] == 1:
            columns["value"] = numbers[:, 0]
        table.require(["value"], columns)
        return {
            name: {label: column[place] for label, column in columns.items()}
            for name, place in block_slices(windows).items()
        }

    def _with_offsets(self, dataset: DataSet) -> DataSet:
        blocks = dict(dataset.blocks)
        for name, block in dataset.blocks.items():
            if block.corrections and (table := self.corrections_vanish_at):
                spectra = {
                    source: table.read([source], 2, rows.shape[1] - 1)[source]
                    for source, rows in block.corrections.items()
                }
                blocks[name] = block.with_corrections(block.corrections, spectra)
        return replace(dataset, blocks=blocks)


def _block(
    name: str, files: SpectrumFiles, windows: Array, columns: _Columns, check: bool
) -> PublishedBlock:
    bins = Bins.from_edges(files.edges) if files.edges else None
    if bins is None and columns.keys() >= {"l_min", "l_max"}:
        bins = Bins(columns["l_min"].astype(np.int64), columns["l_max"].astype(np.int64))
    if bins is not None and (len(bins) != len(windows) or (bins.ell_max < bins.ell_min).any()):
        raise InputError(f"the edges of {name} must rise, and bound its {len(windows)} bandpowers")
    centres = next((columns[label] for label in _CENTRE_NAMES if label in columns), None)
    if check and files.first_ell is not None and bins is None and centres is None:
        raise InputError(
            f"{files.windows} names no multipoles, so a wrong `first_ell` would go unnoticed: give "
            "the published `edges` of its bins, or values with a column l, or l_min and l_max"
        )
    corrections = {str(n): read_windows(p, files.first_ell) for n, p in files.corrections.items()}
    if len(set(map(stored_as, corrections))) < len(corrections):
        raise InputError(f"the corrections of {name} act on both phi and kappa: choose one")
    for source, rows in corrections.items():
        if len(rows) != len(windows):
            raise InputError(
                f"the {source} correction of {name} has {len(rows)} bandpowers, not {len(windows)}"
            )
    return PublishedBlock(
        spectrum=spectrum_of(name),
        experiment=experiment_of(name),
        calibration=files.calibration,
        values=columns["value"],
        windows=windows,
        bins=bins,
        centres=centres,
        corrections=corrections,
        offset=_vector(files.offset, len(windows)) if files.offset else None,
        templates={label: _vector(path, len(windows)) for label, path in files.templates.items()},
    )


def _vector(path: Path, count: int) -> Array:
    rows = read_table(path).matrix()
    if rows.size != count or 1 not in rows.shape:
        raise InputError(
            f"{path} has {len(rows)} rows of {rows.shape[1]}; it needs one number for each of "
            f"{count} bandpowers"
        )
    return rows.ravel()
