"""The dipole of a reconstructed modulation or of lensing, with its errors and significance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from scipy import special

from cmblenslike.dataset.bandpowers import require_array
from cmblenslike.theory.spectra import Array

MotionTreatment = Literal["subtracted", "deboosted", "left_in", "as_simulated"]
_TREATMENTS: dict[MotionTreatment, str] = {
    "subtracted": "The simulations hold it, so it has been subtracted.",
    "deboosted": "It was taken out of the maps.",
    "left_in": "The simulations lack it, so a real sky's results include it.",
    "as_simulated": "It has been subtracted if your simulations hold it.",
}


def direction_of(vector: Array) -> tuple[float, float]:
    """Return the longitude, from 0 to 360, and the latitude of (x, y, z), in degrees."""
    x, y, z = vector
    longitude, latitude = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    return float(longitude % 360), float(latitude)


@dataclass(frozen=True, eq=False, kw_only=True)
class ModulationDipole:
    """The vector d of a sky that is multiplied by 1 + d . n, where n is the line of sight.

    Vectors are (x, y, z) in galactic coordinates, whatever those of the maps were: x points to
    the galactic centre, and z to the north pole. No likelihood uses the dipole.
    """

    vector: Array
    """The unbiased estimate of d, of shape (3,)."""
    covariance: Array
    """Its covariance on skies with no modulation, of shape (3, 3)."""
    freedom: int
    """How well simulations fix that: chi^2 / 3 follows the F distribution of 3 and this many."""
    motion_direction: Array
    """The unit vector along the observer's motion."""
    motion_amplitude: float
    """The dipole that this estimator finds along that motion, at `boost_factor`."""
    boost_factor: float
    """That of the simulations or, if they state none, a usual one."""
    motion_treatment: MotionTreatment
    """Whether the motion's dipole is still in `vector`."""
    is_aberration: bool = False
    """If so, d is instead the velocity, over that of light, whose lensing potential is -d . n."""

    def __post_init__(self) -> None:
        require_array("the dipole", self.vector, (3,))
        require_array("the dipole's covariance", self.covariance, (3, 3))
        require_array("the direction of motion", self.motion_direction, (3,))

    @property
    def amplitude(self) -> float:
        """The length of `vector`. Noise makes it larger: quote `debiased_amplitude`."""
        return float(np.linalg.norm(self.vector))

    @property
    def debiased_amplitude(self) -> float:
        """sqrt(`amplitude`^2 - `chance_amplitude`^2), or zero if chance gives more."""
        return float(np.sqrt(max(self.amplitude**2 - self.chance_amplitude**2, 0)))

    @property
    def chance_amplitude(self) -> float:
        """The root mean square of `amplitude` on skies with no modulation."""
        return float(np.sqrt(np.trace(self.covariance)))

    @property
    def direction(self) -> tuple[float, float]:
        """The galactic longitude and latitude where the sky is most enhanced, in degrees."""
        return direction_of(self.vector)

    @property
    def direction_error(self) -> float:
        """The angle that the errors across `vector` subtend, in degrees."""
        across = self.chance_amplitude**2 - self.along(self.vector)[1] ** 2
        return float(np.degrees(np.arctan2(np.sqrt(across), self.amplitude)))

    @property
    def angle_from_motion(self) -> float:
        """In degrees."""
        cosine = self.along(self.motion_direction)[0] / self.amplitude
        return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))

    def along(self, axis: Array) -> tuple[float, float]:
        """Return the component along ``axis``, an (x, y, z) of any length, and its error."""
        unit = axis / np.linalg.norm(axis)
        return float(self.vector @ unit), float(np.sqrt(unit @ self.covariance @ unit))

    @property
    def chi_squared(self) -> float:
        """That of no modulation, with three degrees of freedom."""
        return float(self.vector @ np.linalg.solve(self.covariance, self.vector))

    @property
    def probability(self) -> float:
        """The chance of a larger `chi_squared`, in any direction, on a sky with no modulation."""
        return float(special.fdtrc(3, self.freedom, self.chi_squared / 3))

    @property
    def probability_range(self) -> tuple[float, float]:
        """The Monte Carlo error of `probability`, as its values one standard deviation either way.

        With other simulations, N = `freedom` + 3 of them, chi^2 would change by 2 sqrt(chi^2 / N)
        through their mean, and by chi^2 sqrt(2 / `freedom`) through their covariance.
        """
        length = np.sqrt(self.chi_squared)
        error = np.sqrt(1 / (self.freedom + 3) + self.chi_squared / (2 * self.freedom))
        ends = np.maximum([length + error, length - error], 0)
        low, high = special.fdtrc(3, self.freedom, ends**2 / 3)
        return float(low), float(high)

    @property
    def significance(self) -> float:
        """The number of standard deviations that a Gaussian exceeds, either way, as rarely."""
        return float(-special.ndtri(self.probability / 2))

    def describe(self, name: str) -> list[str]:
        """Return the lines that the build and ``info`` print for the reconstruction ``name``."""
        motion = direction_of(self.motion_direction)
        along, error = self.along(self.motion_direction)
        what = (
            "Velocity over c from the aberration"
            if self.is_aberration
            else "Dipole of the modulation"
        )
        return [
            f"{what} in {name}, in galactic coordinates:",
            f"  amplitude: {self.debiased_amplitude:.3g} +- {self.along(self.vector)[1]:.2g}, "
            f"from a length of {self.amplitude:.3g} where chance alone gives "
            f"{self.chance_amplitude:.2g} rms",
            f"  direction: {_position(self.direction)}, to {self.direction_error:.0f} degrees",
            f"  significance: chi2 = {self.chi_squared:.1f} for 3 components, "
            f"p = {self.probability:.2g} ({self.significance:.1f} sigma); "
            "other simulations would give p = {:.2g} to {:.2g}".format(*self.probability_range),
            f"  along the observer's motion, {self.angle_from_motion:.0f} degrees away at "
            f"{_position(motion)}: {along:.2g} +- {error:.2g}",
            f"  That motion gives {self.motion_amplitude:.2g}, for a boost factor of "
            f"{self.boost_factor:.3g}. {_TREATMENTS[self.motion_treatment]}",
        ]

    def to_header(self) -> dict[str, Any]:
        """Return it as plain JSON values."""
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_header(cls, header: Mapping[str, Any]) -> Self:
        """Undo `to_header`."""
        arrays = {name: np.array(v, float) for name, v in header.items() if isinstance(v, list)}
        return cls(**{**header, **arrays})


def _position(direction: tuple[float, float]) -> str:
    return "(l, b) = ({:.0f}, {:.0f})".format(*direction)
