"""An experiment's noise spectra, from its settings."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from cmblenslike.base.errors import InputError
from cmblenslike.base.settings import Frequency, NonNegative, Settings, one_or_many
from cmblenslike.dataset.bandpowers import Indices
from cmblenslike.experiment.settings import EstimatorSettings
from cmblenslike.formats.spectrum_table import SpectrumTable, require_positive
from cmblenslike.theory.spectra import (
    ARCMIN,
    Array,
    Spectra,
    gaussian_beam,
    polarization_level,
    white_noise,
)

_Slope = Annotated[float, Field(gt=0, le=10)]
_FAINTEST_BEAM = 1e-40
_AUTO_SPECTRA = ("tt", "ee", "bb")
_CREDIBLE_DEPTHS = (0.2, 3000)  # uK-arcmin
_SLOPE_OF_D_L = 0.9  # dlnN/dlnl. It is 2 for white noise given as D_l, and 0 at low l for C_l.
_CHECKED_TO = 5000  # The level and slope of curves are judged to here, even if less is used.


class ChannelSettings(Settings):
    """One frequency, whose white noise is multiplied by 1 + (knee / l)^slope."""

    frequency: Frequency
    """In GHz."""
    temperature: Annotated[float, Field(gt=0)]
    """The white noise of T, in uK-arcmin."""
    polarization: Annotated[float, Field(gt=0)] | None = None
    """That of each of Q and U. By default, sqrt(2) times ``temperature``."""
    beam: NonNegative
    """The FWHM of the Gaussian beam, in arcmin."""
    knee: NonNegative | tuple[NonNegative, NonNegative] = 0.0
    """The multipole at which the noise power is twice the white one, or those of T and of P."""
    slope: _Slope | tuple[_Slope, _Slope] = 2.0
    """The noise is multiplied by 1 + (knee / l)^slope. It too may be a pair."""

    def spectra(self, lmax: int) -> Array:
        """Return the beam-deconvolved noise of T, E and B, as raw C_l of shape (3, lmax + 1)."""
        levels = self.temperature, polarization_level(self.temperature, self.polarization)
        level, knee, slope = (
            np.broadcast_to(own, 2)[[0, 1, 1], None] for own in (levels, self.knee, self.slope)
        )
        colour = 1 + (knee / np.arange(lmax + 1).clip(1)) ** slope
        beam = gaussian_beam(self.beam, lmax).clip(_FAINTEST_BEAM)
        return np.asarray(colour * (level * ARCMIN / beam) ** 2)


class NoiseSettings(Settings):
    """White noise in uK-arcmin behind a Gaussian beam in arcmin, or curves, or channels."""

    temperature: NonNegative | None = None
    """The white noise of T, in uK-arcmin."""
    polarization: NonNegative | None = None
    """That of each of Q and U. By default, sqrt(2) times ``temperature``."""
    beam: NonNegative | None = None
    """The FWHM of the Gaussian beam, in arcmin."""
    curves: Annotated[list[SpectrumTable], one_or_many(SpectrumTable)] = Field(default_factory=list)
    """Beam-deconvolved noise spectra, in place of the three numbers: a table, or a list of them."""
    channels: Annotated[list[ChannelSettings], Field(max_length=40)] = Field(default_factory=list)
    """Several frequencies with independent noise, in place of all the above."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.curves or self.channels:
            valid = self.temperature is None and self.polarization is None and self.beam is None
            valid &= not (self.curves and self.channels)
        else:
            valid = self.temperature is not None and self.beam is not None
        if not valid:
            raise ValueError(
                "give either temperature and beam (and polarization), or curves, or channels"
            )
        return self

    def spectra(self, lmax: int) -> Spectra:
        """Return the beam-deconvolved ``tt``, ``ee`` and ``bb`` noise, as raw C_l for l = 0..lmax.

        Where curves have no value they are given a finite, positive stand-in, so every use of
        them must first pass `require_cover` or `require_cover_of`. Channels are weighted by their
        inverse noise.
        """
        if self.channels:
            total = 1 / np.sum([1 / channel.spectra(lmax) for channel in self.channels], axis=0)
            if total.max() > 0.01 / _FAINTEST_BEAM:
                raise InputError(f"noise.channels: their beams leave no signal at l = {lmax}")
            return dict(zip(_AUTO_SPECTRA, total, strict=True))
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
            require_positive(f"{table.file}: the {name} noise", curve, lmin, lmax)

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
    curve = curves.read([name], max(first, 2), min(last, max(lmax, _CHECKED_TO)), gaps=True)[name]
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
