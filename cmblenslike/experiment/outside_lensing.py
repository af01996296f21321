"""Knowledge of the lenses that a forecast does not compute: a curve of noise, or a tracer."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from cmblenslike.base.errors import InputError
from cmblenslike.base.limits import MAX_ELL
from cmblenslike.base.settings import EllRange, ExistingPath, Settings
from cmblenslike.experiment.settings import BinSettings
from cmblenslike.formats.spectrum_table import SpectrumTable, Unit, require_positive
from cmblenslike.formats.table import read_table
from cmblenslike.theory.spectra import Array, ell_factor

# The lowest [L(L+1)]^2 N_L / 2pi. The signal peaks at 1.3e-7, and Planck's noise is 2e-7.
_CREDIBLE_NOISE = (1e-11, 1e-4)


class _LensingTable(SpectrumTable):
    """A table of a lensing spectrum, which needs no unit."""

    unit: Unit = "uK^2"


class LensingCurveSettings(Settings):
    """Lensing bandpowers with a given noise, in place of an estimator."""

    noise: _LensingTable
    """A table with the whole noise of the reconstruction, as the column ``pp`` or ``kk``."""
    bins: BinSettings
    """The bins in L."""

    def spectrum(self) -> Array:
        """Return the noise as a raw C_L^phiphi from L = 0. It is zero where the table has none."""
        (first, last), bins = self.noise.ell_range, self.bins.bins
        lowest = int(bins.ell_min[0])
        noise = self.noise.read(["pp"], min(max(first, 2), lowest), max(last, bins.lmax))["pp"]
        require_positive(f"{self.noise.file}: the lensing noise", noise, lowest, bins.lmax)
        least = (noise * ell_factor("pp", len(noise) - 1))[lowest : bins.lmax + 1].min()
        if not _CREDIBLE_NOISE[0] < least < _CREDIBLE_NOISE[1]:
            raise InputError(
                f"{self.noise.file}: [L(L+1)]^2 N_L / 2pi is {least:.3g} at its lowest: check "
                "`convention`, and whether the column is pp or kk"
            )
        return np.maximum(noise, 0)


class TracerSettings(Settings):
    """A map from outside, such as the infrared background, by its correlation with the lenses."""

    correlation: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Its correlation coefficient rho (not rho^2), if that is the same at every L."""
    file: ExistingPath | None = None
    """In its place, a table of L and rho. It is interpolated, and is zero past its ends."""
    range: EllRange = (2, MAX_ELL)
    """The first and the last L at which it is used."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.correlation is None) == (self.file is None):
            raise ValueError("give either correlation or file")
        return self

    def correlations(self) -> Array:
        """Return rho_L from L = 0 to the highest multipole that there can be."""
        ell = np.arange(2 * MAX_ELL + 1)
        rho = np.interp(ell, *_read(self.file), 0, 0) if self.file else self.correlation or 0.0
        return np.where((ell >= self.range[0]) & (ell <= self.range[1]), rho, 0)


def _read(path: Path) -> tuple[Array, Array]:
    cells = read_table(path).matrix()
    if cells.shape[1] != 2 or (np.diff(cells[:, 0]) <= 0).any():
        raise InputError(f"{path} needs two columns: rising multipoles L, and the correlation")
    if (wrong := np.abs(cells[:, 1]) >= 1).any():
        ell, rho = cells[wrong.argmax()]
        raise InputError(f"{path}: the correlation is {rho:g} at L = {ell:g}, and must be below 1")
    return cells[:, 0], cells[:, 1]
