"""The lensing amplitude from the reconstruction, from the CMB's smoothing, and from both.

All else is held at the data set's fiducial model (Schmittfull et al. Eqs. 54 to 61).
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset import DataSet
from cmblenslike.likelihood.parameters import smoothed
from cmblenslike.theory.spectra import CMB_SPECTRA, Array


@dataclass(frozen=True, eq=False)
class Estimator:
    """An amplitude that is linear in a data set's bandpowers d: ``weights @ (d - floor)``.

    For a signal s with the covariance C, the best weights and their error are

        weights = error^2 C^-1 s,    error = (s^T C^-1 s)^(-1/2).
    """

    value: float
    """The data set's own amplitude."""
    error: float
    """Its standard deviation."""
    weights: Array
    """One for each of the data set's bandpowers, and zero for those that are not used."""
    floor: Array
    """The bandpowers at an amplitude of zero."""

    @classmethod
    def from_weights(cls, dataset: DataSet, weights: Array, floor: Array, error: float) -> Self:
        """Apply ``weights`` to ``dataset``."""
        return cls(float(weights @ (dataset.values - floor)), error, weights, floor)

    def __call__(self, values: Array) -> Array:
        """Return the amplitude of each row of other bandpowers, laid out as ``dataset.values``."""
        return np.asarray((values - self.floor) @ self.weights)


@dataclass(frozen=True)
class Amplitudes:
    """The three estimators of one data set."""

    lensing: Estimator
    """A of Eq. 54."""
    smoothing: Estimator
    """A' of Eq. 55."""
    combined: Estimator
    """A_C of Eq. 59, with the error of Eq. 60."""
    correlation: float
    """That of A and A' (Eq. 56)."""
    error_rise: float
    """The error of A_C, over what it would be without that correlation (Eq. 61)."""


def fiducial_bandpowers(dataset: DataSet, *, lensing: float, smoothing: float) -> Array:
    """Return the fiducial bandpowers, with ``A_phiphi`` and ``A_smooth`` at these values."""
    if dataset.fiducial is None:
        raise InputError("an amplitude needs fiducial spectra, and this data set has none")
    lensed, unlensed = dataset.fiducial.lensed, dataset.fiducial.unlensed
    spectra = {n: smoothed(lensed[n], unlensed[n], smoothing) for n in CMB_SPECTRA}
    spectra["pp"] = lensing * lensed["pp"]
    # These two differ only for delensed blocks, which are made from the unlensed spectra.
    one, floor = (dataset.predict(spectra, {**unlensed, "pp": a * lensed["pp"]}) for a in (1, 0))
    return smoothed(one, floor, smoothing)


def _best_fit(dataset: DataSet, blocks: Collection[str], floor: Array, one: Array) -> Estimator:
    """Fit the ``blocks``, given by name or spectrum, with ``floor`` + A (``one - floor``)."""
    used = [n for n, block in dataset.blocks.items() if n in blocks or block.spectrum in blocks]
    rows = np.r_[tuple(dataset.slices[name] for name in used)] if used else np.zeros(0, int)
    signal, weights = (one - floor)[rows], np.zeros(dataset.size)
    if not signal.any():
        raise InputError(f"this amplitude needs bandpowers of {' or '.join(blocks)}")
    name = f"the covariance of {', '.join(used)}"
    weights[rows] = precision_matrix(dataset.select(used).covariance(), name) @ signal
    variance = 1 / float(weights[rows] @ signal)
    return Estimator.from_weights(dataset, variance * weights, floor, variance**0.5)


def lensing_estimator(dataset: DataSet, *, smoothing: float = 1.0) -> Estimator:
    """Return A, the best ``A_phiphi`` of all the lensing blocks (Eqs. 54 and 57).

    Parameters
    ----------
    dataset
        A data set with fiducial spectra and lensing bandpowers.
    smoothing
        The value at which ``A_smooth`` is fixed. It matters where there are linear corrections:
        more smoothing lowers the reconstruction's response.

    Raises
    ------
    InputError
        If the data set lacks either, or the block's covariance is not positive definite.
    """
    floor, one = (fiducial_bandpowers(dataset, lensing=a, smoothing=smoothing) for a in (0, 1))
    return _best_fit(dataset, ["pp"], floor, one)


def smoothing_estimator(dataset: DataSet) -> Estimator:
    """Return A', the best ``A_smooth`` of all the CMB blocks (Eqs. 55 and 57).

    The signal is the lensed spectra less the unlensed ones.

    Parameters
    ----------
    dataset
        A data set with fiducial spectra and CMB bandpowers.

    Raises
    ------
    InputError
        If the data set lacks either, or the blocks' covariance is not positive definite.
    """
    floor, one = (fiducial_bandpowers(dataset, lensing=1, smoothing=a) for a in (0, 1))
    return _best_fit(dataset, CMB_SPECTRA, floor, one)


def every_estimator(dataset: DataSet) -> dict[str, Estimator]:
    """Return the amplitudes on which a covariance is tested, as far as ``dataset`` has them.

    They are that of each CMB block by its name, ``smoothing`` (A'), ``lensing`` (A), and
    ``lensing given the CMB``: the best ``A_phiphi`` under the joint covariance.
    """
    one, found = fiducial_bandpowers(dataset, lensing=1, smoothing=1), {}
    cmb = dataset.cmb_names
    for name in cmb:
        found[name] = _best_fit(dataset, [name], np.zeros(dataset.size), one)
    if cmb:
        found["smoothing"] = smoothing_estimator(dataset)
    if dataset.lensing_names:
        found["lensing"] = lensing_estimator(dataset)
        if cmb:
            floor = fiducial_bandpowers(dataset, lensing=0, smoothing=1)
            found["lensing given the CMB"] = _best_fit(dataset, dataset.blocks, floor, one)
    return found


def amplitudes(dataset: DataSet) -> Amplitudes:
    """Return A, A' and their combination, correlated by the cross terms that ``dataset`` holds.

    The combination is unbiased for an amplitude that scales lenses and smoothing alike. Without
    linear corrections it has the inverse-variance weights of Eq. 59,

        A_C = (A / sigma^2 + A' / sigma'^2) / (1 / sigma^2 + 1 / sigma'^2).

    The weights ignore the correlation, and the error includes it.

    Parameters
    ----------
    dataset
        A data set with fiducial spectra, and both CMB and lensing bandpowers.

    Raises
    ------
    InputError
        If the data set lacks one of those.
    """
    parts = lensing_estimator(dataset), smoothing_estimator(dataset)
    weights, errors = np.array([p.weights for p in parts]), np.array([p.error for p in parts])
    covariance = weights @ dataset.covariance() @ weights.T
    correlation = float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))
    floor, one = (fiducial_bandpowers(dataset, lensing=a, smoothing=a) for a in (0, 1))
    responses = weights @ (one - floor)
    shares = responses / errors**2 / np.sum((responses / errors) ** 2)
    independent = float(np.linalg.norm(shares * errors))
    error = float(np.sqrt(independent**2 + 2 * correlation * np.prod(shares * errors)))
    combined = Estimator.from_weights(dataset, shares @ weights, floor, error)
    return Amplitudes(*parts, combined, correlation, error / independent)
