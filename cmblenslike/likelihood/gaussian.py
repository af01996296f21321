"""The Gaussian likelihood of CMB and lensing bandpowers (Schmittfull et al. Eqs. 62 and 65)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dsymv

from cmblenslike.base.errors import InputError
from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import OFFSET, Bandpowers
from cmblenslike.dataset.calibration import calibrated
from cmblenslike.likelihood.parameters import rescaled_lenses, smoothed
from cmblenslike.theory.block_names import experiment_of
from cmblenslike.theory.delensing import Delensing
from cmblenslike.theory.spectra import CMB_SPECTRA, Array, Spectra, ell_factor, raw_per_scaled

_SPARSE_BELOW = 0.2  # The filled fraction under which a sparse product is the faster.
_SPARSE_OVERHEAD = 5000  # Its fixed cost, as a number of filled elements.


@dataclass(frozen=True, eq=False)
class _Projection:
    """Adds ``matrix`` times the calibrated D_l of ``spectrum`` to ``rows`` of the prediction."""

    spectrum: str
    delensing: Delensing | None
    rows: slice
    matrix: Any
    length: int
    calibration: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class _Template:
    """Adds ``values`` times the calibrated parameter ``amplitude``, or one, to ``rows``."""

    amplitude: str | None
    rows: slice
    values: Array
    calibration: Mapping[str, float]


def _factor(powers: Mapping[str, float], parameters: Mapping[str, float]) -> float:
    return prod(parameters[name] ** power for name, power in powers.items())


def _delensed(
    delensing: Delensing, potential: Array, unlensed: Spectra | None, smoothing: float
) -> Spectra:
    """Return delensed D_l from the unlensed ones and ``pp``, which may have a column a model."""
    if unlensed is None:
        raise InputError("delensed or iterative bandpowers need the model's unlensed spectra")
    lmax = delensing.lmax
    scaled = {name: unlensed[name] for name in CMB_SPECTRA} | {"pp": potential}
    cmb, lenses = raw_per_scaled("tt", lmax), raw_per_scaled("pp", lmax)
    rows = np.array([np.atleast_2d(spectrum[: lmax + 1].T) for spectrum in scaled.values()])
    models = rows.swapaxes(0, 1) * [lenses if name == "pp" else cmb for name in scaled]

    def with_lenses(amplitude: float) -> Array:
        raw = (
            dict(zip(scaled, [*model[:-1], amplitude * model[-1]], strict=True)) for model in models
        )
        found = np.array([[*delensing.spectra(each).values()] for each in raw])
        columns = np.moveaxis(found * ell_factor("tt", lmax), 0, -1)
        return np.asarray(columns.reshape(len(CMB_SPECTRA), lmax + 1, *potential.shape[1:]))

    spectra = with_lenses(1)
    if np.any(smoothing != 1):
        spectra = smoothed(spectra, with_lenses(0), smoothing)
    return dict(zip(CMB_SPECTRA, spectra, strict=True))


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

    The first is Schmittfull et al. Eq. 66, and ``A_smooth`` is the A' of their Eq. 55. For delensed
    spectra, "unlensed" means those that the same delensing would make of a sky with no lenses.
    Each block then has its own `Bandpowers.calibration`. Blocks that are named by their spectrum
    alone also see C_l^XY divided by A_cal^2 P_cal^p, where p counts the polarized fields.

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
        for name, block in dataset.blocks.items():
            rows, calibration = self._slices[name], block.calibration
            if block.offset is not None and calibration.get(OFFSET):
                self._templates.append(_Template(None, rows, block.offset, calibration[OFFSET]))
            elif block.offset is not None:
                self._offset[rows] = block.offset
            for label, values in block.templates.items():
                self._templates.append(_Template(label, rows, values, calibration.get(label, {})))
            for spectrum, matrix in block.linear_parts(name):
                self._add_projection(spectrum, rows, matrix, block)
        self.spectra = list(dict.fromkeys(part.spectrum for part in self._projections))
        """The spectra on which windows or corrections act, be they lensed or delensed."""
        self._delensings = {part.delensing for part in self._projections if part.delensing}
        self.delensing_lmax = max((each.lmax for each in self._delensings), default=0)
        """How far delensing needs the unlensed spectra and ``pp``, or zero if there is none."""
        self.lmax: dict[str, int] = {"pp": self.delensing_lmax} if self._delensings else {}
        """The last multipole that is needed of each lensed spectrum, and of ``pp``."""
        for part in self._projections:
            if not part.delensing:
                self.lmax[part.spectrum] = max(part.length - 1, self.lmax.get(part.spectrum, 0))
        self.templates = list(dict.fromkeys(t.amplitude for t in self._templates if t.amplitude))
        """The names of the templates' amplitudes."""
        powers = [part.calibration for part in self._projections]
        powers += [part.calibration for part in self._templates]
        self.calibrations = list(dict.fromkeys(name for each in powers for name in each))
        """The names of the calibrations that act on these blocks."""

    def _add_projection(self, spectrum: str, rows: slice, matrix: Array, block: Bandpowers) -> None:
        if matrix.any():
            lmax = int(np.flatnonzero(matrix.any(axis=0))[-1])
            scaled = matrix[:, : lmax + 1] * raw_per_scaled(spectrum, lmax)
            is_sparse = np.count_nonzero(scaled) < _SPARSE_BELOW * scaled.size - _SPARSE_OVERHEAD
            stored = sparse.csr_array(scaled) if is_sparse else scaled
            delensing = None if spectrum == "pp" else block.delensing
            calibration = block.calibration.get(spectrum, {})
            part = _Projection(spectrum, delensing, rows, stored, lmax + 1, calibration)
            self._projections.append(part)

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
            The unlensed CMB D_l. Delensing needs them, and ``A_smooth`` acts only with them.

        Many models are predicted at once if each spectrum has a column for each, and each
        parameter is a number or has a value for each. The result then has those columns.
        """
        lensed = {
            name: self._as_observed(name, spectra, parameters, unlensed) for name in self.lmax
        }
        seen: dict[Delensing | None, Spectra] = {None: lensed}
        for delensing in self._delensings:
            seen[delensing] = _delensed(delensing, spectra["pp"], unlensed, parameters["A_smooth"])
        each = np.ones(next(iter(lensed.values()), self._offset).shape[1:])
        prediction = np.multiply.outer(self._offset, each)
        for part in self._projections:
            binned = part.matrix @ seen[part.delensing][part.spectrum][: part.length]
            prediction[part.rows] += binned * _factor(part.calibration, parameters)
        for template in self._templates:
            level = parameters[template.amplitude] if template.amplitude else 1
            amplitude = level * _factor(template.calibration, parameters)
            prediction[template.rows] += np.multiply.outer(template.values, amplitude * each)
        return prediction

    def _as_observed(
        self, name: str, spectra: Spectra, parameters: Mapping[str, float], unlensed: Spectra | None
    ) -> Array:
        end = self.lmax[name] + 1
        spectrum = spectra[name][:end]
        if name == "pp":
            return rescaled_lenses(spectrum, parameters["A_phiphi"], parameters["n_phiphi"])
        if unlensed is None or np.all(parameters["A_smooth"] == 1):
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
