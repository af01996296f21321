"""A build's null and consistency tests, as a data set keeps them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.files import prefixed, unprefixed
from cmblenslike.dataset.bandpowers import require_array
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.spectra import Array

FAILING_PROBABILITY = 0.003
"""Below this, a test or the whole set of them is marked as failed."""


@dataclass(frozen=True)
class Shift:
    """A test's result as one number, which is zero on average."""

    quantity: str
    """``amplitude`` of lensing, ``tau_NL``, or the polarization ``angle`` in degrees."""
    value: float
    error: float
    """Its scatter in the simulations, widened so that three errors are as rare as three sigma."""


@dataclass(frozen=True, eq=False, kw_only=True)
class NullTest:
    """Bandpowers that should be zero, and how far from it they are."""

    name: str
    bins: Bins
    values: Array
    """About the simulations' mean, as (bin,). Only their ratios to their errors have a meaning."""
    covariance: Array
    """That of the simulations, with the Monte Carlo error of what was subtracted."""
    chi_squared: float
    probability: float
    """That of a larger chi^2, allowing for the number of simulations."""
    shift: Shift | None = None

    @property
    def residuals(self) -> Array:
        """Each bin's value over its error."""
        return np.asarray(self.values / np.sqrt(np.diag(self.covariance)))

    @property
    def failed(self) -> bool:
        """Whether chance would give so large a chi^2 less than once in 300 times."""
        return self.probability < FAILING_PROBABILITY

    def __str__(self) -> str:
        fit = f"chi2 = {self.chi_squared:.1f} for {len(self.values)} bins"
        return f"{self.name}: {fit}, p = {self.probability:.2g}{' (FAILED)' if self.failed else ''}"


@dataclass(frozen=True, eq=False)
class NullTests:
    """All the tests of one sky. They are correlated, so simulations judge them as a whole."""

    tests: tuple[NullTest, ...]
    simulated: Array
    """Each simulation's p-values, against all the other simulations, as (simulation, test)."""

    def __post_init__(self) -> None:
        shape = len(self.simulated), len(self.tests)
        require_array("the simulations' p-values", self.simulated, shape)
        for test in self.tests:
            require_array(f"the null test {test.name}", test.values, (len(test.bins),))
            require_array(f"the covariance of {test.name}", test.covariance, (len(test.bins),) * 2)

    def __getitem__(self, name: str) -> NullTest:
        return {test.name: test for test in self.tests}[name]

    @property
    def probabilities(self) -> Array:
        """The p-value of each test."""
        return np.array([test.probability for test in self.tests])

    @property
    def worst(self) -> NullTest:
        """The test with the lowest p-value."""
        return self.tests[int(self.probabilities.argmin())]

    @property
    def chance_of_worst(self) -> float:
        """The chance that a clean sky has any test as bad as `worst`.

        If k of N simulations have one, it is (k + 1) / (N + 1). If none has, and if it is smaller,
        it is the number of tests times the p-value, which no correlation can exceed.
        """
        lowest = self.worst.probability
        if len(self.tests) == 1:
            return lowest
        worse = self.simulated.min(axis=1) <= lowest
        return _share(worse) if worse.any() else min(_share(worse), len(self.tests) * lowest)

    @property
    def chance_of_distribution(self) -> float:
        """The chance that a clean sky's p-values are as far from uniform, towards either end.

        The distance is that of Cramer and von Mises, and the simulations give its distribution.
        """
        expected = (np.arange(len(self.tests)) + 0.5) / len(self.tests)
        rows = np.sort([self.probabilities, *self.simulated], axis=1)
        own, *others = np.sum((rows - expected) ** 2, axis=1)
        return _share(np.array(others) >= own)

    @property
    def failed(self) -> bool:
        """Whether the worst test is too bad even for the worst of so many."""
        return self.chance_of_worst < FAILING_PROBABILITY

    def to_archive(self) -> tuple[dict[str, NDArray[Any]], list[dict[str, Any]]]:
        """Return its arrays, and its entry in a header."""
        arrays, header = {"simulated": self.simulated}, []
        for number, test in enumerate(self.tests):
            own = {"values": test.values, "covariance": test.covariance, **vars(test.bins)}
            arrays |= prefixed(str(number), own)
            fit = {"chi_squared": test.chi_squared, "probability": test.probability}
            header.append({"name": test.name, **fit, "shift": test.shift and asdict(test.shift)})
        return arrays, header

    @classmethod
    def from_archive(cls, arrays: Mapping[str, NDArray[Any]], header: list[dict[str, Any]]) -> Self:
        """Undo `to_archive`."""
        tests = []
        for number, entry in enumerate(header):
            own = unprefixed(str(number), arrays)
            bins = Bins(own.pop("ell_min"), own.pop("ell_max"))
            shift = entry["shift"] and Shift(**entry["shift"])
            fields: dict[str, Any] = entry | own | {"bins": bins, "shift": shift}
            tests.append(NullTest(**fields))
        return cls(tuple(tests), arrays["simulated"])


def _share(is_as_extreme: NDArray[np.bool_]) -> float:
    """Return the data's rank among themselves and the simulations, as a fraction."""
    return float((is_as_extreme.sum() + 1) / (len(is_as_extreme) + 1))
