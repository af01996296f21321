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
from cmblenslike.formats.table import read_matrix, read_table
from cmblenslike.formats.windows import read_windows
from cmblenslike.theory.spectra import Array

_OPTIONAL = ("lensing_bias", "fiducial_noise", "monte_carlo_variance")
# The noise in C_L is about one over the number of CMB modes.
_CREDIBLE_NOISE = (1e-9, 1e-1)


class ModulationTable(Settings):
    """A modulation spectrum, with one row for each L from 1 or above.

    The columns, with the equations of Marzouk, Lewis and Carron (arXiv:2205.14408), are:

    - ``L``.
    - ``estimate``, with both biases subtracted (Eq. 2.31), or ``power``, with both still in it.
    - ``noise``, the realization-dependent Gaussian noise of Eq. 2.35.
    - Optionally ``lensing_bias`` (Eq. 2.27) and ``monte_carlo_variance`` (Eq. 2.34), else zero.
    - Optionally ``fiducial_noise`` (Eq. 2.33), else the sum of the two biases.
    """

    file: ExistingPath
    """The table."""
    columns: list[str] | None = None
    """A name for every column, if the table has no header."""
    convention: Annotated[Literal["tau_NL", "C_L"], spelt_as({"taunl": "tau_NL", "cl": "C_L"})]
    """``C_L`` for the power of f in T (1 + f), or ``tau_NL`` for that over C_L^zeta*."""
    covariance: ExistingPath
    """That of the estimates on skies without modulation, in the same convention."""
    windows: ExistingPath | None = None
    """A column of L, and then for each row of the table, weights on tau_NL(L) that sum to one.
    Without it the multipoles are uncoupled."""
    simulations: Annotated[int, Field(ge=1, le=MAX_SIMULATIONS)] | None = None
    """How many the covariance is the sample covariance of."""
    ell_range: EllRange | None = None
    """The lowest and the highest L that a join keeps."""

    def read(self, zeta: Array, *, check: bool = True) -> TauNLSpectrum:
        """Read the whole table, whatever `ell_range` is.

        Parameters
        ----------
        zeta
            The raw C_L^zeta* from L = 0, at least to the table's last row.
        check
            Whether to refuse a noise that is not credible, does not match the covariance, or is
            still in the estimates.

        Returns
        -------
        TauNLSpectrum
            In units of C_L^zeta*.
        """
        table = read_table(self.file)
        columns = table.columns(("l", "estimate", "power", "noise", *_OPTIONAL), self.columns)
        table.require(["l", "noise", "power" if "power" in columns else "estimate"], columns)
        ells = table.whole_numbers(columns.pop("l"))
        require_at_most(f"{self.file}: the last multipole", ells.max(), len(zeta) - 1)
        if ells.min() < 1:
            raise InputError(f"{self.file}: L = 0 says nothing of tau_NL; start at L = 1 or above")
        covariance = read_matrix(self.covariance, (len(ells), len(ells)))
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
        # On the full sky, that is 2 / (2L + 1).
        excess = np.median(relative_variance * (ells + 0.5))
        if not 0.5 < excess < 1000:
            raise InputError(
                f"{self.covariance}: its variances are {excess:.3g} times those of this noise on "
                "the full sky: give the covariance in the convention of the table"
            )
        # Signal falls as 1 / L^2 against the noise, so only a slip can follow the noise itself.
        halves = np.array_split((spectrum.estimates / spectrum.noise)[np.argsort(ells)], 2)
        # The noise as a whole must be measured to better than 5 sigma.
        significant = np.sum(1 / abs(relative_variance)) > 25 and len(ells) > 1
        for sign, slip in ((1, "still holds"), (-1, "has twice lost")):
            if significant and all(abs(np.median(half) - sign) < 0.4 for half in halves):
                raise InputError(
                    f"{self.file}: the estimate {slip} its noise. Call a column `power` if the "
                    "noise is in it, and `estimate` if that was subtracted"
                )
