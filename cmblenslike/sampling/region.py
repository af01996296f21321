"""Where CAMB calls are wanted, and where those already made pin a fit down."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cmblenslike.errors import InputError
from cmblenslike.sampling.polynomial import Powers, all_powers, monomials
from cmblenslike.theory.spectra import Array

_POWER_LAWS = {"As", "sigma8", "ombh2", "omch2", "omegabh2", "omegach2", "H0"}
_POWER_LAWS |= {"cosmomc_theta", "thetastar"}
_TRUSTED_LEVERAGE = 6.0
"""A quadratic's variance at the edge of the trusted region, over that of one call."""
_PLANNED_LEVERAGE = 3.0


@dataclass(frozen=True, eq=False)
class Frame:
    """Coordinates that are centred on a cloud of CAMB inputs and scaled to its width."""

    logarithmic: NDArray[np.bool_]
    centre: Array
    scale: Array
    whitening: Array
    """Removes the correlations from the coordinates, and puts the cloud in the unit ball."""

    @classmethod
    def around(cls, names: Sequence[str], cloud: Array) -> Self:
        """Return the frame of ``cloud``, which has one column for each of ``names``."""
        logarithmic = np.array([name in _POWER_LAWS for name in names]) & (cloud > 0).all(axis=0)
        cloud = np.log(cloud, where=logarithmic, out=cloud.copy())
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
        return cls(logarithmic, centre, scale, whitening / radius)

    def holds(self, inputs: Array) -> NDArray[np.bool_]:
        """Say which ``inputs`` have coordinates."""
        return np.asarray((inputs[..., self.logarithmic] > 0).all(axis=-1))

    def coordinates(self, inputs: Array) -> Array:
        """Return the variables of the polynomials."""
        values: Array = np.log(inputs, where=self.logarithmic, out=inputs.copy())
        return (values - self.centre) / self.scale

    def weights(self, coordinates: Array) -> Array:
        """Weigh calls down outside the cloud, faster than a quadratic's error grows there."""
        weights: Array = np.linalg.norm(coordinates @ self.whitening, axis=-1).clip(1) ** -4.0
        return weights


@dataclass(frozen=True, eq=False)
class Region:
    """The inputs at which a set of calls determines a polynomial.

    It is bounded by a contour of the regression's leverage, which follows a curved posterior.
    """

    frame: Frame
    powers: Powers
    covariance: Array
    """Of the coefficients, for calls of unit variance."""

    @classmethod
    def of_calls(cls, frame: Frame, inputs: Array, *, degree: int = 2) -> Self:
        """Return the region that calls at ``inputs`` cover."""
        powers = all_powers(len(frame.centre), degree)
        information = 1e-8 * np.eye(len(powers))
        if len(inputs):
            coordinates = frame.coordinates(inputs[frame.holds(inputs)])
            design = monomials(coordinates @ frame.whitening, powers)
            design *= frame.weights(coordinates)[:, None]
            information += design.T @ design
        covariance: Array = np.linalg.inv(information)
        return cls(frame, powers, covariance)

    def reach(self, coordinates: Array) -> Any:
        """Return how far out points lie: below 1 inside the region, above 1 outside it."""
        design = monomials(coordinates @ self.frame.whitening, self.powers)
        return np.vecdot(design @ self._scaled_covariance, design)

    def gaps(self, candidates: Array) -> list[int]:
        """Pick ``candidates`` whose calls would bring them all well inside the region.

        Each is the least well determined of those left: a sequential D-optimal design.
        """
        design = monomials(self.frame.coordinates(candidates) @ self.frame.whitening, self.powers)
        projected, picked = design @ self.covariance, []
        while (leverage := np.vecdot(projected, design)).max() > _PLANNED_LEVERAGE:
            worst = int(np.argmax(leverage))
            picked.append(worst)
            overlap = design @ projected[worst]
            projected = projected - np.outer(overlap, projected[worst]) / (1 + leverage[worst])
        return picked

    @cached_property
    def _scaled_covariance(self) -> Array:
        return self.covariance / _TRUSTED_LEVERAGE
