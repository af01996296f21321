"""The Gaussian likelihood of CMB and lensing bandpowers (Schmittfull et al. Eqs. 62 and 65)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dsymv

from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.calibration import calibrated
from cmblenslike.likelihood.parameters import rescaled_lenses, smoothed
from cmblenslike.theory.block_names import experiment_of
from cmblenslike.theory.spectra import Array, Spectra, raw_per_scaled

_SPARSE_BELOW = 0.2  # The filled fraction under which a sparse product is the faster.
_SPARSE_OVERHEAD = 5000  # Its fixed cost, as a number of filled elements.


@dataclass(frozen=True, eq=False)
class _Projection:
    """Adds ``matrix`` times the calibrated D_l of ``spectrum`` to ``rows`` of the prediction."""

    spectrum: str
    rows: slice
    matrix: Any
    length: int
    calibration: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class _Template:
    """Adds ``values`` times the calibrated parameter ``amplitude`` to ``rows``."""

    amplitude: str
    rows: slice
    values: Array
    calibration: Mapping[str, float]


def _factor(powers: Mapping[str, float], parameters: Mapping[str, float]) -> float:
    return prod(parameters[name] ** power for name, power in powers.items())


def conditional_precision(precision: Array, lensing: slice) -> Array:
    """Return the matrix Q for which r^T Q r is the chi^2 of the lensing, given the CMB.

    With p and c the lensing and CMB bandpowers, r their residuals and S their covariance,
    p(lensing | CMB) has the residual r_p - B r_c and the covariance S_pp - B S_cp, where
    B = S_pc S_cc^-1. In terms of P = S^-1, that residual is P_pp^-1 (P r)_p and that covariance is
    P_pp^-1. So Q = P_:p P_pp^-1 P_p:, which gives the joint chi^2 less the CMB's own.

    Parameters
    ----------
    precision
        P, of shape (size, size).
    lensing
        The rows of the lensing bandpowers.
    """
    covariance = precision_matrix(precision[lensing, lensing], "the lensing given the CMB")
    return precision[:, lensing] @ covariance @ precision[lensing]


class GaussianLikelihood:
    """chi^2 of the Gaussian blocks of a data set, with all the covariance terms that it holds.

    The parameters change the model's spectra, on which the windows and linear corrections of
    `Bandpowers` then act:

        C_L^pp -> A_phiphi (L / 124)^n_phiphi C_L^pp
        C_l^XY -> C_l^XY + (A_smooth - 1) (C_l^XY - C_l^XY,unlensed)

    The first is Schmittfull et al. Eq. 66, and ``A_smooth`` is the A' of their Eq. 55. Each block
    then has its own `Bandpowers.calibration`. Blocks that are named by their spectrum alone also
    see C_l^XY divided by A_cal^2 P_cal^p, where p counts the polarized fields among X and Y.

    Parameters
    ----------
    dataset
        A data set that is already cut to the bandpowers and terms to use.
    conditional
        Whether to give the lensing bandpowers' chi^2 at the measured CMB bandpowers, as
        `conditional_precision` describes, in the place of the joint one.
    """

    def __init__(self, dataset: DataSet, *, conditional: bool = False) -> None:
        if not any(map(experiment_of, dataset.blocks)):
            dataset = calibrated(dataset, "A_cal", "P_cal")
        self._slices = dataset.slices
        self._covariance = dataset.covariance()
        name = f"the covariance of {', '.join(dataset.blocks)} (terms {', '.join(dataset.terms)})"
        precision = precision_matrix(self._covariance, name)
        if conditional:
            precision = conditional_precision(precision, dataset.lensing_rows)
        self._precision = np.asfortranarray(precision)
        self._values = dataset.values
        self._offset = np.zeros(dataset.size)
        self._projections: list[_Projection] = []
        self._templates: list[_Template] = []
        self.lmax: dict[str, int] = {}
        """The last multipole that is needed of each spectrum."""
        for name, block in dataset.blocks.items():
            rows, calibration = self._slices[name], block.calibration
            self._offset[rows] = 0 if block.offset is None else block.offset
            for label, values in block.templates.items():
                self._templates.append(_Template(label, rows, values, calibration.get(label, {})))
            for spectrum, matrix in block.linear_parts(name):
                self._add_projection(spectrum, rows, matrix, calibration.get(spectrum, {}))
        self.templates = list(dict.fromkeys(part.amplitude for part in self._templates))
        """The names of the templates' amplitudes."""
        powers = [part.calibration for part in self._projections]
        powers += [part.calibration for part in self._templates]
        self.calibrations = list(dict.fromkeys(name for each in powers for name in each))
        """The names of the calibrations that act on these blocks."""

    def _add_projection(
        self, spectrum: str, rows: slice, matrix: Array, calibration: Mapping[str, float]
    ) -> None:
        if matrix.any():
            lmax = int(np.flatnonzero(matrix.any(axis=0))[-1])
            scaled = matrix[:, : lmax + 1] * raw_per_scaled(spectrum, lmax)
            is_sparse = np.count_nonzero(scaled) < _SPARSE_BELOW * scaled.size - _SPARSE_OVERHEAD
            stored = sparse.csr_array(scaled) if is_sparse else scaled
            self._projections.append(_Projection(spectrum, rows, stored, lmax + 1, calibration))
            self.lmax[spectrum] = max(lmax, self.lmax.get(spectrum, 0))

    def predict(
        self, spectra: Spectra, parameters: Mapping[str, float], unlensed: Spectra | None = None
    ) -> Array:
        """Return the model's bandpowers, in the order and units of `DataSet.values`.

        Parameters
        ----------
        spectra
            Lensed D_l in uK^2, and [L(L+1)]^2 C_L / 2pi for ``pp``, from l = 0 to at least `lmax`.
        parameters
            The value of every parameter, templates included. None has a default here.
        unlensed
            The unlensed CMB D_l. ``A_smooth`` acts only if they are given.

        Many models are predicted at once if each spectrum has a column for each, and each
        parameter is a number or has a value for each. The result then has those columns.
        """
        seen = {name: self._as_observed(name, spectra, parameters, unlensed) for name in self.lmax}
        each = np.ones(next(iter(seen.values()), self._offset).shape[1:])
        prediction = np.multiply.outer(self._offset, each)
        for part in self._projections:
            binned = part.matrix @ seen[part.spectrum][: part.length]
            prediction[part.rows] += binned * _factor(part.calibration, parameters)
        for template in self._templates:
            amplitude = parameters[template.amplitude] * _factor(template.calibration, parameters)
            prediction[template.rows] += np.multiply.outer(template.values, amplitude * each)
        return prediction

    def _as_observed(
        self, name: str, spectra: Spectra, parameters: Mapping[str, float], unlensed: Spectra | None
    ) -> Array:
        end = self.lmax[name] + 1
        spectrum = spectra[name][:end]
        if name == "pp":
            return rescaled_lenses(spectrum, parameters["A_phiphi"], parameters["n_phiphi"])
        if unlensed is None:
            return spectrum
        return smoothed(spectrum, unlensed[name][:end], parameters["A_smooth"])

    def chi_squared(self, prediction: Array) -> Any:
        """Return the chi^2 of each model that `predict` gave, under the joint covariance."""
        if prediction.ndim == 1:
            return self.squared_length(self._values - prediction)
        residuals = self._values - prediction.T
        return np.vecdot(residuals @ self._precision, residuals)

    def squared_length(self, residuals: Array) -> float:
        """Return the chi^2 of a difference between two sets of bandpowers."""
        return float(residuals @ dsymv(1.0, self._precision, residuals))

    def block_chi_squared(self, prediction: Array, name: str) -> Any:
        """Return the chi^2 of one block under its own covariance."""
        residuals = (self._values - prediction.T)[..., self._slices[name]]
        chi2 = np.vecdot(residuals @ self._block_precisions[name], residuals)
        return chi2 if chi2.ndim else float(chi2)

    @cached_property
    def _block_precisions(self) -> dict[str, Array]:
        return {n: precision_matrix(self._covariance[s, s], n) for n, s in self._slices.items()}
