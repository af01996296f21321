"""What is known of a data set's parameters before its bandpowers are fitted."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from math import sqrt
from typing import Any, Self

FOREGROUND_ERROR = 0.3
"""The fraction by which the level of a build's stated foreground is uncertain."""
LOOSE_ERROR = 0.05
"""The prior of a calibration that the bandpowers are left to fix. It adds 0.25% to the weight of
Planck's, and keeps a fit well posed where they cannot."""


@dataclass(frozen=True)
class Prior:
    """A Gaussian or flat prior.

    Under cobaya, a calibration or template amplitude that has one is sampled with it by default.
    A publisher's prior on any other parameter, such as ``tau``, is only reported.
    """

    parameters: tuple[str, ...]
    """The names of one parameter, or of several that are correlated."""
    means: tuple[float, ...]
    """The central value of each."""
    covariance: tuple[tuple[float, ...], ...]
    """Their covariance, row by row."""
    limits: tuple[float, float] | None = None
    """The ends of a flat prior. Its mean is then the nominal value."""
    absolute: bool = False
    """Whether it holds the error of Planck's absolute calibration, on which others rest."""

    @classmethod
    def gaussian(cls, name: str, mean: float, error: float, *, absolute: bool = False) -> Self:
        """Return the prior ``name`` = ``mean`` +- ``error``."""
        return cls((name,), (mean,), ((error**2,),), absolute=absolute)

    @classmethod
    def flat(cls, name: str, nominal: float, lowest: float, highest: float) -> Self:
        """Return a prior that is flat from ``lowest`` to ``highest``."""
        return cls((name,), (nominal,), (((highest - lowest) ** 2 / 12,),), (lowest, highest))

    @property
    def errors(self) -> dict[str, float]:
        """The standard deviation of each parameter."""
        return {name: sqrt(self.covariance[i][i]) for i, name in enumerate(self.parameters)}

    def __str__(self) -> str:
        if self.limits:
            return f"{self.parameters[0]} flat from {self.limits[0]:g} to {self.limits[1]:g}"
        errors = list(self.errors.values())
        each = zip(self.parameters, self.means, errors, strict=True)
        text = " and ".join(f"{name} = {mean:g} +- {error:.3g}" for name, mean, error in each)
        if len(errors) == 2:
            return f"{text} (correlation {self.covariance[0][1] / errors[0] / errors[1]:.2f})"
        return text if len(errors) == 1 else f"{text} (correlated)"

    @classmethod
    def from_header(cls, fields: dict[str, Any]) -> Self:
        """Return the prior whose fields JSON has turned into lists."""
        rows = tuple(tuple(row) for row in fields["covariance"])
        limits = tuple(fields.get("limits") or ()) or None
        absolute = bool(fields.get("absolute"))
        return cls(tuple(fields["parameters"]), tuple(fields["means"]), rows, limits, absolute)


PLANCK_CALIBRATION = Prior.gaussian("A_planck", 1, 0.0025, absolute=True)


def foreground_priors(amplitudes: Iterable[str]) -> tuple[Prior, ...]:
    """Return the prior of each ``delta_NAME`` of a build."""
    return tuple(Prior.gaussian(name, 0, FOREGROUND_ERROR) for name in amplitudes)


def absolute_calibration(priors: Iterable[Prior], on_cmb: Collection[str]) -> str | None:
    """Name the one calibration that is to have the absolute prior, if any has such a prior.

    It is the best known of those that act ``on_cmb`` bandpowers, or of all if none does.
    """
    errors = {name: e for prior in priors if prior.absolute for name, e in prior.errors.items()}
    candidates = [name for name in errors if name in on_cmb] or list(errors)
    return min(candidates, key=errors.__getitem__, default=None)


def counted_once(priors: Iterable[Prior], absolute: str | None) -> Iterator[Prior]:
    """Yield ``priors``, with those loosened that would repeat the error of ``absolute``."""
    for prior in priors:
        if prior.absolute and absolute not in prior.parameters:
            for name, mean in zip(prior.parameters, prior.means, strict=True):
                yield Prior.gaussian(name, mean, LOOSE_ERROR)
        else:
            yield prior
