"""The results of the tests of consistency, and their table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from cmblenslike.analysis.consistency.linear import Statistic
from cmblenslike.base.tables import aligned
from cmblenslike.theory.spectra import Array


@dataclass(frozen=True)
class Outcome:
    """One test's result, under one covariance."""

    chi2: float
    dof: float
    """The mean chi^2 of consistent data. A fit lowers it by a fraction for each block."""
    pte: float
    """The probability that they exceed `chi2`."""
    difference: tuple[float, float] | None = None
    """If the test is of one number, that number and its error."""

    @classmethod
    def of(cls, test: Statistic, residuals: Array) -> Self:
        """Apply a test to a linear model's ``residuals``."""
        terms = test.matrix @ residuals + test.offset
        chi2 = float(terms @ terms)
        difference = (float(terms[0]) * test.unit, test.unit) if test.unit else None
        return cls(chi2, float(test.weights.sum()), float(test.distribution.sf(chi2)), difference)

    def __str__(self) -> str:
        if self.difference:
            return with_error(*self.difference, sign="+")
        return f"{self.chi2:.1f} for {round(self.dof, 1):g}"


def with_error(value: float, error: float, sign: str = "") -> str:
    """Write a value to the second digit of its error."""
    exponent = int(f"{error:.1e}".partition("e")[2])
    if exponent < -6:
        return f"({with_error(value / 10**exponent, error / 10**exponent, sign)})e{exponent}"
    places = max(1 - exponent, 0)
    return f"{value:{sign}z.{places}f} +- {error:.{places}f}"


@dataclass(frozen=True)
class Comparison:
    """A test under the shared covariance, beside what independence would give."""

    group: str
    name: str
    shared: Outcome
    independent: Outcome | None
    """With no covariance between experiments, or between CMB and lensing."""


@dataclass(frozen=True)
class Consistency:
    """Every test of a run or a data set. ``print`` gives the table."""

    tests: Sequence[Comparison]
    chance_of_worst: float
    """The chance that consistent data have any test with a PTE as low as `worst`'s."""
    parameters: Mapping[str, tuple[float, float]]
    """The best fit of each parameter, with its Fisher error. Empty if `notes` say why."""
    amplitudes: Mapping[str, tuple[float, float]]
    """The same for ``A_smooth`` and ``A_phiphi``, if they are freed together."""
    differences: Mapping[str, Mapping[str, tuple[Array, Array, Array]]]
    """By pair of experiments and by spectrum: the common bins' multipoles, the difference of the
    residuals at the best fit, and its error. They are in the bandpowers' units."""
    simulated: bool
    notes: Sequence[str]
    """What was held fixed, or not tested."""

    def __getitem__(self, key: tuple[str, str]) -> Comparison:
        """Return a test by its group and name, as in ``["Fit", "act.tt"]``."""
        return {(test.group, test.name): test for test in self.tests}[key]

    @property
    def worst(self) -> Comparison:
        """The test with the lowest PTE."""
        return min(self.tests, key=lambda test: test.shared.pte)

    def __str__(self) -> str:
        rows = [("Test", "chi^2, or difference", "PTE", "If independent", "PTE")]
        for group, tests in groupby(self.tests, key=lambda test: test.group):
            rows.append((group, "", "", "", ""))
            rows += [(f"  {t.name}", *_cells(t.shared), *_cells(t.independent)) for t in tests]
        lines = ["These data are simulated."] if self.simulated else []
        lines.append(aligned(rows))
        worst = self.worst
        verdict = [
            "",
            f"The worst of {len(self.tests)} tests is {worst.name} ({worst.group}), with a PTE of "
            f"{worst.shared.pte:.2g}. The chance of one as bad is {self.chance_of_worst:.2g}.",
        ]
        lines += verdict if len(self.tests) > 1 else []
        fits = {"Best fit": self.parameters, "With both amplitudes free": self.amplitudes}
        for title, fit in fits.items():
            if values := ", ".join(f"{name} = {with_error(*each)}" for name, each in fit.items()):
                lines.append(f"{title}: {values}.")
        return "\n".join([*lines, *self.notes])


def _cells(outcome: Outcome | None) -> tuple[str, str]:
    return (str(outcome), f"{outcome.pte:#.2g}") if outcome else ("", "")
