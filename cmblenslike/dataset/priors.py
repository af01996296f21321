"""The priors that come with published data."""

from dataclasses import dataclass
from math import sqrt
from typing import Any, Self


@dataclass(frozen=True)
class Prior:
    """A Gaussian prior that a publisher recommends. It is reported, and never applied."""

    parameters: tuple[str, ...]
    """The names of one parameter, or of several that are correlated."""
    means: tuple[float, ...]
    """The central value of each."""
    covariance: tuple[tuple[float, ...], ...]
    """Their covariance, row by row."""

    def __str__(self) -> str:
        errors = [sqrt(row[index]) for index, row in enumerate(self.covariance)]
        each = zip(self.parameters, self.means, errors, strict=True)
        text = " and ".join(f"{name} = {mean:g} +- {error:.3g}" for name, mean, error in each)
        if len(errors) == 2:
            return f"{text} (correlation {self.covariance[0][1] / errors[0] / errors[1]:.2f})"
        return text if len(errors) == 1 else f"{text} (correlated)"

    @classmethod
    def from_header(cls, fields: dict[str, Any]) -> Self:
        """Return the prior whose fields JSON has turned into lists."""
        rows = tuple(tuple(row) for row in fields["covariance"])
        return cls(tuple(fields["parameters"]), tuple(fields["means"]), rows)
