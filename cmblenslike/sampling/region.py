"""Where CAMB calls are wanted, and where those already made pin a fit down."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import boxcox

from cmblenslike.base.errors import InputError
from cmblenslike.sampling.polynomial import Powers, all_powers, monomials
from cmblenslike.theory.spectra import Array

_POWER_LAWS = "As sigma8 ombh2 omch2 omegabh2 omegach2 H0 cosmomc_theta thetastar"
_EXPONENTS = dict.fromkeys(_POWER_LAWS.split(), 0.0) | {"tau": 0.5}
"""Box-Cox exponents; 0 is the logarithm. The root of tau suits both ln(tau^2) in the
reionization bump and -2 tau above it."""
_PLANNED_LEVERAGE = 3.0
"""The most that a fit's variance may be anywhere in the cloud, over that of one call."""
_LEVERAGE_MARGIN = 2.0
_OVERHANG = 1.2
"""Where the region ends at the latest, in units of the cloud's own extent."""


@dataclass(frozen=True, eq=False)
class Frame:
    """Coordinates that are centred on a cloud of CAMB inputs and scaled to its width."""

    exponents: Array
    centre: Array
    scale: Array
    whitening: Array
    """Removes the correlations from the coordinates, and puts the cloud in the unit ball."""
    ends: Array
    """The cloud's lowest and highest value of each coordinate."""

    @classmethod
    def around(cls, names: Sequence[str], cloud: Array) -> Self:
        """Return the frame of ``cloud``, which has one column for each of ``names``."""
        exponents = np.where((cloud > 0).all(axis=0), [_EXPONENTS.get(n, 1.0) for n in names], 1.0)
        cloud = _transformed(cloud, exponents)
        centre, scale = cloud.mean(axis=0), cloud.std(axis=0)
        scaled = (cloud - centre) / np.where(scale > 0, scale, np.inf)
        variances, axes = np.linalg.eigh(scaled.T @ scaled / len(cloud))
        if variances[0] < 1e-10:
            raise InputError(
                f"CAMB's inputs {', '.join(names)} do not vary independently, as a surrogate "
                "needs: use cobaya-run"
            )
        whitening = axes / np.sqrt(variances)
        radius = np.linalg.norm(scaled @ whitening, axis=1).max()
        ends = np.array([scaled.min(axis=0), scaled.max(axis=0)])
        return cls(exponents, centre, scale, whitening / radius, ends)

    def holds(self, inputs: Array) -> NDArray[np.bool_]:
        """Say which ``inputs`` have coordinates."""
        return np.asarray((inputs[..., self.exponents != 1] > 0).all(axis=-1))

    def coordinates(self, inputs: Array) -> Array:
        """Return the variables of the polynomials."""
        return (_transformed(inputs, self.exponents) - self.centre) / self.scale

    def radius(self, coordinates: Array) -> Any:
        """Return the distance from the centre, which is 1 for the cloud's farthest point."""
        whitened = coordinates @ self.whitening
        return np.sqrt(np.vecdot(whitened, whitened))

    def extent(self, coordinates: Array) -> Any:
        """Return a distance that passes 1 just beyond the cloud, along any axis or overall."""
        along_axes = (coordinates[..., None, :] / self.ends).max(axis=(-2, -1))
        return np.maximum(along_axes, self.radius(coordinates)) / _OVERHANG

    def weights(self, coordinates: Array) -> Array:
        """Weigh calls down outside the cloud, faster than a quadratic's error grows there."""
        weights: Array = self.radius(coordinates).clip(1) ** -4.0
        return weights


@dataclass(frozen=True, eq=False)
class Region:
    """The inputs near a cloud at which a set of calls determines a polynomial.

    It is bounded by a contour of the regression's leverage, which follows a curved posterior.
    """

    frame: Frame
    powers: Powers
    form: Array
    """The quadratic form in the monomials that is 1 on that contour."""

    @classmethod
    def around(cls, frame: Frame, cloud: Array, called: Array) -> Self:
        """Return the region about ``cloud`` that calls at the inputs ``called`` cover."""
        powers = all_powers(len(frame.centre), 2)
        covariance, design = _covariance(frame, powers, called), _design(frame, powers, cloud)
        worst = min(np.vecdot(design @ covariance, design).max(), _PLANNED_LEVERAGE)
        return cls(frame, powers, covariance / (_LEVERAGE_MARGIN * worst))

    def reach(self, coordinates: Array) -> Any:
        """Return how far out points lie: below 1 inside the region, above 1 outside it."""
        design = monomials(coordinates @ self.frame.whitening, self.powers)
        leverage = np.vecdot(design @ self.form, design)
        # A quadratic's leverage grows as the fourth power of the distance.
        return np.maximum(leverage**0.25, self.frame.extent(coordinates))

    def covers(self, inputs: Array) -> NDArray[np.bool_]:
        """Say which of CAMB's ``inputs`` lie inside."""
        with np.errstate(invalid="ignore"):
            reach = self.reach(self.frame.coordinates(inputs))
        return np.asarray(self.frame.holds(inputs) & (reach <= 1))


class Plan:
    """Picks the points at which to call CAMB, to fix a polynomial over a whole cloud.

    This is a sequential D-optimal design. The leverage at x is f(x)^T (F^T F)^-1 f(x), where f
    holds the weighted monomials and F has a row of them for each call, made or picked.

    Parameters
    ----------
    frame
        The coordinates of the cloud.
    called
        CAMB's varied inputs at the calls made so far, of shape (calls, inputs). There may be none.
    degree
        The polynomial's degree.
    """

    def __init__(self, frame: Frame, called: Array, *, degree: int) -> None:
        self._frame, self._powers = frame, all_powers(len(frame.centre), degree)
        self._covariance = _covariance(frame, self._powers, called)

    def picks(self, candidates: Array) -> Iterator[int]:
        """Yield the row of ``candidates`` of highest leverage, until none is above 3.

        Each joins F at once, so that picks from other candidates may come in between.
        """
        rows = np.flatnonzero(self._frame.holds(candidates))
        design = _weighted_design(self._frame, self._powers, candidates[rows])
        while True:
            projected = design @ self._covariance
            leverage = np.vecdot(projected, design)
            if leverage.max(initial=0) <= _PLANNED_LEVERAGE:
                return
            worst = np.argmax(leverage)
            # The Sherman-Morrison formula.
            self._covariance -= np.outer(projected[worst], projected[worst]) / (1 + leverage[worst])
            yield int(rows[worst])


def _transformed(inputs: Array, exponents: Array) -> Array:
    return np.where(exponents == 1, inputs, boxcox(inputs, exponents))


def _design(frame: Frame, powers: Powers, inputs: Array) -> Array:
    return monomials(frame.coordinates(inputs) @ frame.whitening, powers)


def _weighted_design(frame: Frame, powers: Powers, inputs: Array) -> Array:
    return _design(frame, powers, inputs) * frame.weights(frame.coordinates(inputs))[:, None]


def _covariance(frame: Frame, powers: Powers, called: Array) -> Array:
    """Return the covariance of a polynomial's coefficients, for calls of unit variance."""
    information = 1e-6 * np.eye(len(powers))  # Invertible even with too few calls.
    if len(called):
        design = _weighted_design(frame, powers, called[frame.holds(called)])
        information += design.T @ design
    return np.asarray(np.linalg.inv(information), float)
