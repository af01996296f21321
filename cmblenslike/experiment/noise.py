"""An experiment's noise spectra, from its settings."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from cmblenslike.base.errors import InputError
from cmblenslike.base.settings import Settings, one_or_many
from cmblenslike.dataset.bandpowers import Indices
from cmblenslike.experiment.settings import EstimatorSettings
from cmblenslike.formats.spectrum_table import SpectrumTable
from cmblenslike.theory.spectra import ARCMIN, Array, Spectra, polarization_level, white_noise

_Level = Annotated[float, Field(ge=0)]
_AUTO_SPECTRA = ("tt", "ee", "bb")
_CREDIBLE_DEPTHS = (0.2, 3000)  # uK-arcmin
_SLOPE_OF_D_L = 0.9  # dlnN/dlnl. It is 2 for white noise given as D_l, and 0 at low l for C_l.
_CHECKED_TO = 5000  # The level and slope of curves are judged to here, even if less is used.


class NoiseSettings(Settings):
    """White noise in uK-arcmin behind a Gaussian beam, whose FWHM is in arcmin, or curves."""

    temperature: _Level | None = None
    """The white noise of T, in uK-arcmin."""
    polarization: _Level | None = None
    """That of each of Q and U. By default, sqrt(2) times ``temperature``."""
    beam: _Level | None = None
    """The FWHM of the Gaussian beam, in arcmin."""
    curves: Annotated[list[SpectrumTable], one_or_many(SpectrumTable)] = Field(default_factory=list)
    """Beam-deconvolved noise spectra, in place of the three numbers: a table, or a list of them."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.curves:
            valid = self.temperature is None and self.polarization is None and self.beam is None
        else:
            valid = self.temperature is not None and self.beam is not None
        if not valid:
            raise ValueError("give either temperature and beam (and polarization), or curves")
        return self

    def spectra(self, lmax: int) -> Spectra:
        """Return the beam-deconvolved ``tt``, ``ee`` and ``bb`` noise, as raw C_l for l = 0..lmax.

        Where curves have no value they are given a finite, positive stand-in, so every use of
        them must first pass `require_cover` or `require_cover_of`.
        """
        if self.curves:
            return {name: _everywhere(self._table_of(name), name, lmax) for name in _AUTO_SPECTRA}
        assert self.temperature is not None and self.beam is not None
        with np.errstate(all="ignore"):
            noise = white_noise(
                temperature=self.temperature,
                polarization=polarization_level(self.temperature, self.polarization),
                fwhm_arcmin=self.beam,
                lmax=lmax,
            )
        # Covariances hold the square of the noise, which must not overflow either.
        if not all(spectrum[-1] < 1e100 for spectrum in noise.values()):
            raise InputError(f"noise.beam: {self.beam} arcmin leaves no signal at l = {lmax}")
        return noise

    def require_cover(self, fields: str, lmin: int, lmax: int) -> None:
        """Refuse curves that lack the noise of ``fields``, such as ``te``, from lmin to lmax."""
        if not self.curves:
            return
        lmin = max(lmin, 2)
        for name in (field * 2 for field in fields):
            table = self._table_of(name)
            curve = table.read([name], lmin, lmax)[name]
            if (curve[lmin:] <= 0).any():
                raise InputError(
                    f"{table.file}: the {name} noise is not positive at "
                    f"l = {lmin + np.argmax(curve[lmin:] <= 0)}, which is used"
                )

    def require_cover_of(self, estimator: EstimatorSettings) -> None:
        """Refuse curves that lack a field or a multipole that ``estimator`` uses."""
        for field, (lmin, lmax) in estimator.ranges.items():
            self.require_cover(field, lmin, lmax)

    def _table_of(self, name: str) -> SpectrumTable:
        """Return the table that holds a spectrum, or else the first, which will say it lacks it."""
        holding = [table for table in self.curves if name in table.names]
        if len(holding) > 1:
            raise InputError(f"both {holding[0].file} and {holding[1].file} give the {name} noise")
        return (holding or self.curves)[0]


def _everywhere(curves: SpectrumTable, name: str, lmax: int) -> Array:
    """Return a curve for l = 0..lmax, with its gaps and ends filled from its positive values."""
    if name not in curves.names:
        return np.ones(lmax + 1)
    first, last = curves.ell_range
    curve = curves.read([name], max(first, 2), min(last, max(lmax, _CHECKED_TO)))[name]
    if not len(ells := np.flatnonzero(curve > 0)):
        return np.ones(lmax + 1)
    _require_credible(f"{curves.file}: the {name} noise", ells, curve[ells])
    return np.interp(np.arange(lmax + 1), ells, curve[ells])


def _require_credible(label: str, ells: Indices, noise: Array) -> None:
    """Refuse noise whose level or slope betrays another convention than the stated one."""
    depth = np.sqrt(noise.min()) / ARCMIN
    if not _CREDIBLE_DEPTHS[0] <= depth <= _CREDIBLE_DEPTHS[1]:
        raise InputError(
            f"{label} is {depth:.3g} uK-arcmin at its lowest: check `convention` and `unit`"
        )
    octaves = np.floor(np.log2(ells / ells[0]))
    levels = [np.median(noise[octaves == octave]) for octave in np.unique(octaves)[:-1]]
    if len(levels) > 1 and np.diff(np.log2(levels)).min() > _SLOPE_OF_D_L:
        raise InputError(f"{label} rises at every l, as D_l does: check `convention`")
