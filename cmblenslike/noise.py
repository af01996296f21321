"""An experiment's noise spectra, from its settings."""

from typing import Annotated

import numpy as np
from pydantic import Field

from cmblenslike.errors import InputError
from cmblenslike.settings import Settings
from cmblenslike.theory.spectra import Spectra, white_noise

_Level = Annotated[float, Field(ge=0)]


class NoiseSettings(Settings):
    """White noise in uK-arcmin behind a Gaussian beam, whose FWHM is in arcmin."""

    temperature: _Level
    polarization: _Level | None = None
    """By default, sqrt(2) times ``temperature``."""
    beam: _Level

    def spectra(self, lmax: int) -> Spectra:
        """Return the beam-deconvolved ``tt``, ``ee`` and ``bb`` noise."""
        polarization = (
            np.sqrt(2) * self.temperature if self.polarization is None else self.polarization
        )
        with np.errstate(all="ignore"):
            noise = white_noise(
                temperature=self.temperature,
                polarization=polarization,
                fwhm_arcmin=self.beam,
                lmax=lmax,
            )
        if not all(spectrum[-1] < 1e100 for spectrum in noise.values()):
            raise InputError(f"noise.beam: {self.beam} arcmin leaves no signal at l = {lmax}")
        return noise
