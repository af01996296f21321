"""A table of modulation spectra, as the tau_NL block of a data set."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cmblenslike.base.errors import InputError
from cmblenslike.base.limits import MAX_SIMULATIONS, require_at_most
from cmblenslike.base.settings import EllRange, ExistingPath, Settings
from cmblenslike.dataset.bandpowers import TauNLSpectrum, require_array
from cmblenslike.formats.spectrum_table import spelt_as
from cmblenslike.formats.table import read_table
from cmblenslike.formats.windows import read_windows
from cmblenslike.theory.spectra import Array

_OPTIONAL = ("lensing_bias", "fiducial_noise", "monte_carlo_variance")
# The noise in C_L is about one over the number of CMB modes.
_CREDIBLE_NOISE = (1e-9, 1e-1)


class ModulationTable(Settings):
    """One row for each L, in units of C_L^zeta* (``tau_NL``) or as modulation power (``C_L``)."""

    file: ExistingPath
    columns: list[str] | None = None
    convention: Annotated[Literal["tau_NL", "C_L"], spelt_as({"taunl": "tau_NL", "cl": "C_L"})]
    covariance: ExistingPath
    windows: ExistingPath | None = None
    simulations: Annotated[int, Field(ge=1, le=MAX_SIMULATIONS)] | None = None
    ell_range: EllRange | None = None

    def read(self, zeta: Array, *, check: bool = True) -> TauNLSpectrum:
        """Return the whole table, given C_L^zeta*. With ``check``, its numbers must be credible."""
        table = read_table(self.file)
        columns = table.columns(("l", "estimate", "power", "noise", *_OPTIONAL), self.columns)
        table.require(["l", "noise", "power" if "power" in columns else "estimate"], columns)
        ells = table.whole_numbers(columns.pop("l"))
        require_at_most(f"{self.file}: the last multipole", ells.max(), len(zeta) - 1)
        if ells.min() < 1:
            raise InputError(f"{self.file}: L = 0 says nothing of tau_NL; start at L = 1 or above")
        covariance = read_table(self.covariance).matrix()
        require_array(str(self.covariance), covariance, (len(ells), len(ells)))
        scale = 1 / zeta[ells] if self.convention == "C_L" else np.ones(len(ells))
        vectors = {"lensing_bias": np.zeros(len(ells))} | {n: scale * c for n, c in columns.items()}
        biases = vectors["noise"] + vectors["lensing_bias"]
        spectrum = TauNLSpectrum(
            ells=ells,
            estimates=vectors["estimate"] if "estimate" in vectors else vectors["power"] - biases,
            noise=vectors["noise"],
            lensing_bias=vectors["lensing_bias"],
            fiducial_noise=vectors.get("fiducial_noise", biases),
            covariance=covariance * np.outer(scale, scale),
            monte_carlo_variance=scale * vectors.get("monte_carlo_variance", 0),
            windows=self._windows(ells),
            simulations=self.simulations,
        )
        spectrum.check(str(self.file))
        if check:
            self._require_credible(spectrum, zeta[ells])
        return spectrum

    def _windows(self, ells: NDArray[np.int64]) -> Array:
        if self.windows is None:
            return np.asarray(np.eye(ells.max() + 1)[ells])
        windows = read_windows(self.windows, None)
        require_array(str(self.windows), windows, (len(ells), None))
        if not np.allclose(windows.sum(axis=1), 1, atol=1e-3):
            raise InputError(f"{self.windows}: each window acts on tau_NL(L), and must sum to one")
        return windows

    def _require_credible(self, spectrum: TauNLSpectrum, zeta: Array) -> None:
        noise, ells = spectrum.noise * zeta, spectrum.ells
        rising = len(ells) > 2 and np.polyfit(np.log(ells), np.log(noise), 1)[0] > 1
        if rising or not _CREDIBLE_NOISE[0] < np.median(noise) < _CREDIBLE_NOISE[1]:
            raise InputError(
                f"{self.file}: as C_L its noise runs from {noise[0]:.3g} to {noise[-1]:.3g}, "
                "where a reconstruction's is nearly flat (Planck's is about 2e-6): "
                "check `convention`"
            )
        relative_variance = np.diag(spectrum.covariance) / spectrum.fiducial_noise**2
        excess = np.median(relative_variance * (ells + 0.5))
        if not 0.5 < excess < 1000:
            raise InputError(
                f"{self.covariance}: its variances are {excess:.3g} times those of this noise on "
                "the full sky: give the covariance in the convention of the table"
            )
        # Signal falls as 1 / L^2 against the noise, so only a slip can follow the noise itself.
        halves = np.array_split((spectrum.estimates / spectrum.noise)[np.argsort(ells)], 2)
        significant = np.sum(1 / abs(relative_variance)) > 25 and len(ells) > 1
        for sign, slip in ((1, "still holds"), (-1, "has twice lost")):
            if significant and all(abs(np.median(half) - sign) < 0.4 for half in halves):
                raise InputError(
                    f"{self.file}: the estimate {slip} its noise. Call a column `power` if the "
                    "noise is in it, and `estimate` if that was subtracted"
                )
