"""Two likelihoods of the lensing bandpowers alone, and their test (Schmittfull et al. Sec. VI)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from cmblenslike.base.errors import InputError
from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset import DataSet
from cmblenslike.likelihood.gaussian import GaussianLikelihood
from cmblenslike.likelihood.hamimeche_lewis import gaussianized
from cmblenslike.likelihood.parameters import defaults_with
from cmblenslike.theory.spectra import Array, ell_factor


@dataclass(frozen=True, eq=False)
class Fit:
    """The peak of a likelihood in A, or in A and n (Eq. 66), and the covariance at the peak."""

    best: Array
    """(A,) or (A, n)."""
    covariance: Array
    """(J^T J)^-1, for the derivative J of the residuals by those parameters."""


@dataclass(frozen=True, eq=False)
class WidthTest:
    """How a likelihood's peaks scatter between simulated skies, beside the width that it claims."""

    peaks: Array
    """A row for each sky."""
    scatter: Array
    """The covariance of the peaks."""
    width: Array
    """The mean covariance that the likelihood gives for one sky."""

    @property
    def excess(self) -> float:
        """By what fraction the scatter's interval or contour area is the larger (Figs. 9, 11)."""
        return float(np.sqrt(np.linalg.det(np.linalg.solve(self.width, self.scatter))) - 1)


class LensingLikelihood(ABC):
    """A likelihood of a data set's ``pp`` blocks, with the CMB spectra at their fiducial values.

    Parameters
    ----------
    dataset
        A data set with fiducial spectra and lensing bandpowers.
    """

    def __init__(self, dataset: DataSet) -> None:
        if dataset.fiducial is None:
            raise InputError("a lensing likelihood needs fiducial spectra; this data set has none")
        self.dataset = dataset.select(["pp"])
        self._model = GaussianLikelihood(self.dataset)
        self._spectra, self._unlensed = (
            {name: cl * ell_factor(name, len(cl) - 1) for name, cl in spectra.items()}
            for spectra in (dataset.fiducial.lensed, dataset.fiducial.unlensed)
        )
        self._others = defaults_with(self._model.templates, self._model.calibrations)

    @abstractmethod
    def residuals(self, values: Array, predicted: Array) -> Array:
        """Return the numbers whose squares sum to -2 ln L, up to a constant."""

    def predict(self, amplitude: float, tilt: float = 0.0) -> Array:
        """Return the bandpowers of Eq. 66, for the amplitude A and the tilt n.

        C_L^phiphi = A (L / 124)^n C_L^fiducial
        """
        parameters = self._others | {"A_phiphi": amplitude, "n_phiphi": tilt}
        return self._model.predict(self._spectra, parameters, self._unlensed)

    def chi_squared(
        self, amplitude: float, tilt: float = 0.0, *, values: Array | None = None
    ) -> float:
        """Return -2 ln L of the data set's bandpowers, or of other ``values``."""
        values = self.dataset.values if values is None else values
        return float(np.sum(self.residuals(values, self.predict(amplitude, tilt)) ** 2))

    def fit(self, values: Array | None = None, *, tilt: bool = False) -> Fit:
        """Find the peak of the likelihood, by least squares.

        Parameters
        ----------
        values
            Lensing bandpowers to fit in place of the data set's own.
        tilt
            Whether n is free as well as A.

        Raises
        ------
        InputError
            If there are too few bandpowers for a tilt, or no peak is found.
        """
        given = self.dataset.values if values is None else values
        start = [1.0, 0.0] if tilt else [1.0]
        if len(given) < len(start):
            raise InputError("a tilt needs at least two lensing bandpowers")
        found = least_squares(lambda p: self.residuals(given, self.predict(*p)), start)
        if not found.success:
            raise InputError(f"the lensing likelihood has no peak: {found.message}")
        return Fit(found.x, np.linalg.inv(found.jac.T @ found.jac))

    def width_test(self, simulations: Array, *, tilt: bool = False) -> WidthTest:
        """Fit simulated skies, and compare the scatter of the peaks with the likelihood's width.

        Parameters
        ----------
        simulations
            Lensing bandpowers, with the shape (sky, bandpower).
        tilt
            Whether n is free as well as A, which makes it the test of Sec. VI B.
        """
        if simulations.ndim != 2 or simulations.shape[1] != self.dataset.size:
            raise InputError(
                f"the simulations have the shape {simulations.shape}, but each row must hold "
                f"{self.dataset.size} lensing bandpowers"
            )
        fits = [self.fit(values, tilt=tilt) for values in simulations]
        peaks = np.array([fit.best for fit in fits])
        width = np.mean([fit.covariance for fit in fits], axis=0)
        return WidthTest(peaks, np.atleast_2d(np.cov(peaks, rowvar=False)), width)


class GaussianPower(LensingLikelihood):
    """Eq. 65: Gaussian in the bandpowers d, with all their covariance C. It is what chains use.

        -2 ln L = (d - model)^T C^-1 (d - model)

    Parameters
    ----------
    dataset
        A data set with fiducial spectra and lensing bandpowers.
    """

    def __init__(self, dataset: DataSet) -> None:
        super().__init__(dataset)
        precision = precision_matrix(self.dataset.covariance(), "the covariance of pp")
        self._whitening = np.linalg.cholesky(precision).T

    def residuals(self, values: Array, predicted: Array) -> Array:
        return np.asarray(self._whitening @ (values - predicted))


class GaussianField(LensingLikelihood):
    """Eq. 64: as if the reconstructed map were Gaussian. Only for comparison: it is too narrow.

        -2 ln L = sum over bins of modes (x - ln x - 1),    x = (d + noise) / (model + noise)

    Each bin has the noise at which its modes have the bin's variance: that of the term
    ``gaussian`` if there is one, and otherwise the total.

    Parameters
    ----------
    dataset
        A data set with fiducial spectra and lensing bandpowers.
    sky_fraction
        The share of each L's 2L + 1 modes that is seen.
    """

    def __init__(self, dataset: DataSet, *, sky_fraction: float) -> None:
        super().__init__(dataset)
        if not 0 < sky_fraction <= 1:
            raise InputError(f"sky_fraction must be above 0 and at most 1, not {sky_fraction}")
        block, *others = self.dataset.blocks.values()
        if others:
            raise InputError("Eq. 64 is for one reconstruction: select one experiment's pp")
        bins, terms = block.bins, self.dataset.terms
        self._modes = sky_fraction * bins.widths * (2 * bins.centres + 1)
        variance = np.diag(self.dataset.covariance(["gaussian"] if "gaussian" in terms else None))
        self._noise = np.sqrt(self._modes * variance / 2) - self.predict(1.0)

    def residuals(self, values: Array, predicted: Array) -> Array:
        if (values + self._noise <= 0).any():
            raise InputError("Eq. 64 needs a positive power in each bin, noise included")
        with np.errstate(invalid="ignore"):  # The fit steps back from a negative model.
            ratio = (values + self._noise) / (predicted + self._noise)
            return np.asarray(np.sqrt(self._modes / 2) * gaussianized(ratio))
