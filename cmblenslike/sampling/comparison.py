"""The result of a comparison of models, as text and as LaTeX."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from scipy.stats import chi2, norm

from cmblenslike.base.tables import aligned
from cmblenslike.extensions import EXTENSIONS, PARAMETERS
from cmblenslike.plots.limits import latex_limit, tabular, text_limit
from cmblenslike.plots.posteriors import Posterior
from cmblenslike.plots.text import for_latex


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelResult:
    """One extension against the run's own model."""

    name: str
    posterior: Posterior
    """Its chain."""
    parameters: Sequence[str]
    """Those that it frees."""
    delta_chi2: float
    """Its best fit's chi^2 less that of the run's own model, with priors that hold data."""
    at_edge: bool
    """Whether the run's own model has one of `parameters` at the edge of its prior."""
    log_bayes: float
    """ln of its evidence over that of the run's own model."""
    log_bayes_error: float
    """From the sampling of both, and from the errors of both surrogates."""

    @property
    def pte(self) -> float:
        """The chance of so large a gain in chi^2 if the run's own model is true.

        The gain follows chi^2 with a degree of freedom for each parameter (Wilks 1938). At an edge
        it has one fewer half of the time, since the fit stays on the edge (Chernoff 1954).
        """
        gain, count = -self.delta_chi2, len(self.parameters)
        if gain <= 0:
            return 1.0
        with_one_fewer = chi2.sf(gain, count - 1) if count > 1 else 0.0
        pte = chi2.sf(gain, count)
        return float((pte + with_one_fewer) / 2 if self.at_edge else pte)

    @property
    def significance(self) -> float:
        """The number of sigma beyond which the two tails of a Gaussian hold `pte`."""
        return float(abs(norm.isf(self.pte / 2)))

    def priors(self) -> str:
        """Describe the priors on which `log_bayes` rests."""
        ranges = (
            f"{PARAMETERS[name].prior[0]:g} < {name} < {PARAMETERS[name].prior[1]:g}"
            for name in self.parameters
        )
        conditions = (EXTENSIONS[name].condition for name in self.name.split("+"))
        return ", ".join([*ranges, *filter(None, conditions)])


@dataclass(frozen=True, eq=False)
class Comparison:
    """Extensions against a run's own model."""

    TITLE: ClassVar[str] = "From cmblenslike compare"

    models: Sequence[ModelResult]
    h0_range: tuple[float, ...] | None
    """The values of H0 beyond which CAMB gives no likelihood, if the run samples an angle."""

    def __str__(self) -> str:
        rows = [["model", "limits", "delta chi^2", "PTE", "sigma", "ln B", "flat priors"]]
        for each in self.models:
            first, *others = (text_limit(each.posterior, name) for name in each.parameters)
            rows.append([each.name, first, *_numbers(each, " +- "), each.priors()])
            rows += [["", limit, *[""] * 5] for limit in others]
        return "\n".join([aligned(rows, left=(0, 1, 6), indent="  "), *self._notes()])

    def latex(self) -> str:
        """Return the table as a LaTeX ``tabular``, with its notes as comments."""
        header = ["Model", "Parameter", "Limits", "Flat prior", r"$\Delta\chi^2$", "PTE"]
        rows = []
        for each in self.models:
            for index, name in enumerate(each.parameters):
                own = PARAMETERS[name]
                prior = "$[{:g}, {:g}]$".format(*own.prior)
                numbers = ["" if index else f"${x}$" for x in _numbers(each, r" \pm ")]
                limit = latex_limit(each.posterior, name)
                model = "" if index else for_latex(each.name)
                rows.append([model, f"${own.latex}$", limit, prior, *numbers])
        priors = (f"{each.name}: {each.priors()}" for each in self.models)
        comments = [self.TITLE, *self._notes(), *priors]
        return tabular([*header, r"$\sigma$", r"$\ln B$"], rows, comments)

    def _notes(self) -> list[str]:
        notes = [
            "Limits are means with 68% intervals, or at 95% where they are one-sided.",
            "A positive ln B favours the extension. It falls by 0.7 if a prior is twice as wide.",
        ]
        if self.h0_range:
            notes.append("Every model also has {:g} < H0 < {:g}.".format(*self.h0_range))
        return notes + [
            f"The prior sets the limits of {name} in {each.name}: {reason}."
            for each in self.models
            for name in each.parameters
            if (reason := each.posterior.marginal(name).set_by_prior)
        ]


def _numbers(result: ModelResult, plus_or_minus: str) -> list[str]:
    return [
        f"{result.delta_chi2:z.2f}",
        f"{result.pte:.{4 if result.pte < 0.01 else 2}f}" if result.pte >= 1e-4 else "< 0.0001",
        f"{result.significance:.1f}",
        f"{result.log_bayes:z.2f}{plus_or_minus}{result.log_bayes_error:.2f}",
    ]
