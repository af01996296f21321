"""The Gaussian likelihood of CMB and lensing bandpowers (Schmittfull et al. Eqs. 62 and 65)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dsymv

from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset import DataSet
from cmblenslike.likelihood.parameters import LENSING_PIVOT, smoothed
from cmblenslike.theory.spectra import Array, Spectra, raw_per_scaled

_SPARSE_BELOW = 0.2  # The filled fraction under which a sparse product is the faster.
_SPARSE_OVERHEAD = 5000  # Its fixed cost, as a number of filled elements.


@dataclass(frozen=True, eq=False)
class _Projection:
    """Adds ``matrix`` times the D_l of ``spectrum`` to ``rows`` of the prediction."""

    spectrum: str
    rows: slice
    matrix: Any
    length: int


class GaussianLikelihood:
    """chi^2 of the Gaussian blocks of a data set, with all the covariance terms that it holds.

    The parameters change the model's spectra, on which the windows and linear corrections of
    `Bandpowers` then act:

        C_L^pp -> A_phiphi (L / 124)^n_phiphi C_L^pp
        C_l^XY -> [C_l^XY + (A_smooth - 1) (C_l^XY - C_l^XY,unlensed)] / (A_cal^2 P_cal^p)

    The first is Schmittfull et al. Eq. 66, ``A_smooth`` is the A' of their Eq. 55, and p counts
    the polarized fields among X and Y. Templates are added afterwards, without calibration.

    Parameters
    ----------
    dataset
        A data set that is already cut to the bandpowers and terms to use.
    """

    def __init__(self, dataset: DataSet) -> None:
        self._slices = dataset.slices
        self._covariance = dataset.covariance()
        name = f"the covariance of {', '.join(dataset.blocks)} (terms {', '.join(dataset.terms)})"
        self._precision = np.asfortranarray(precision_matrix(self._covariance, name))
        self._values = dataset.values
        self._offset = np.zeros(dataset.size)
        self._projections: list[_Projection] = []
        self.templates: dict[str, Array] = {}
        self.lmax: dict[str, int] = {}
        """The last multipole that is needed of each spectrum."""
        for name, block in dataset.blocks.items():
            rows = self._slices[name]
            self._offset[rows] = 0 if block.offset is None else block.offset
            for label, template in block.templates.items():
                self.templates.setdefault(label, np.zeros(dataset.size))[rows] = template
            for spectrum, matrix in block.linear_parts(name):
                self._add_projection(spectrum, rows, matrix)
        self._log_ell = np.log(np.maximum(np.arange(self.lmax.get("pp", 0) + 1), 1) / LENSING_PIVOT)

    def _add_projection(self, spectrum: str, rows: slice, matrix: Array) -> None:
        if matrix.any():
            lmax = int(np.flatnonzero(matrix.any(axis=0))[-1])
            scaled = matrix[:, : lmax + 1] * raw_per_scaled(spectrum, lmax)
            is_sparse = np.count_nonzero(scaled) < _SPARSE_BELOW * scaled.size - _SPARSE_OVERHEAD
            stored = sparse.csr_array(scaled) if is_sparse else scaled
            self._projections.append(_Projection(spectrum, rows, stored, lmax + 1))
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
        """
        seen = {name: self._as_observed(name, spectra, parameters, unlensed) for name in self.lmax}
        prediction = self._offset.copy()
        for part in self._projections:
            prediction[part.rows] += part.matrix @ seen[part.spectrum][: part.length]
        for name, template in self.templates.items():
            prediction += parameters[name] * template
        return prediction

    def _as_observed(
        self, name: str, spectra: Spectra, parameters: Mapping[str, float], unlensed: Spectra | None
    ) -> Array:
        end = self.lmax[name] + 1
        spectrum = spectra[name][:end]
        if name == "pp":
            if parameters["n_phiphi"]:
                spectrum = spectrum * np.exp(parameters["n_phiphi"] * self._log_ell)
            return spectrum * parameters["A_phiphi"]
        if unlensed is not None:
            spectrum = smoothed(spectrum, unlensed[name][:end], parameters["A_smooth"])
        polarized_legs = 2 - name.count("t")
        return spectrum * (parameters["A_cal"] ** -2 * parameters["P_cal"] ** -polarized_legs)

    def chi_squared(self, prediction: Array) -> float:
        """Return the chi^2 of what `predict` gave, under the joint covariance."""
        return self.squared_length(self._values - prediction)

    def squared_length(self, residuals: Array) -> float:
        """Return the chi^2 of a difference between two sets of bandpowers."""
        return float(residuals @ dsymv(1.0, self._precision, residuals))

    def block_chi_squared(self, prediction: Array, name: str) -> float:
        """Return the chi^2 of one block under its own covariance."""
        residuals = (self._values - prediction)[self._slices[name]]
        return float(residuals @ self._block_precisions[name] @ residuals)

    @cached_property
    def _block_precisions(self) -> dict[str, Array]:
        return {n: precision_matrix(self._covariance[s, s], n) for n, s in self._slices.items()}
