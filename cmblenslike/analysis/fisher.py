"""Fisher errors with and without the cross terms (Schmittfull et al. Eq. 63)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset import CROSS_TERMS, DataSet
from cmblenslike.theory.spectra import Array

NO_CROSS_TERMS = "none"


@dataclass(frozen=True, eq=False)
class FisherErrors:
    """Each parameter's marginalized error, for each choice of cross terms."""

    parameters: Sequence[str]
    errors: Mapping[str, Array]
    """By ``none``, ``E8`` and ``E8+D4``. ``E8`` is absent if the two were measured together."""

    def rise(self, choice: str) -> Array:
        """Return the fraction by which a choice of cross terms raises each error."""
        return np.asarray(self.errors[choice] / self.errors[NO_CROSS_TERMS] - 1)

    def __str__(self) -> str:
        choices = [choice for choice in self.errors if choice != NO_CROSS_TERMS]
        width = max(map(len, ["Parameter", *self.parameters]))
        lines = [f"{'Parameter':{width}}  No cross terms" + "".join(f"{c:>22}" for c in choices)]
        for i, name in enumerate(self.parameters):
            cells = (f"{self.errors[c][i]:.4g} ({self.rise(c)[i]:+.2%})" for c in choices)
            plain = f"{name:{width}}  {self.errors[NO_CROSS_TERMS][i]:14.4g}"
            lines.append(plain + "".join(f"{cell:>22}" for cell in cells))
        return "\n".join(lines)


def fisher_matrix(dataset: DataSet, slopes: Array) -> Array:
    """Return Eq. 63. ``slopes`` has a row for each parameter: the derivative of the bandpowers."""
    return np.asarray(slopes @ precision_matrix(dataset.covariance(), "the covariance") @ slopes.T)


def fisher_errors(
    parameters: Sequence[str],
    measurements: Sequence[tuple[DataSet, Array]],
    *,
    other_information: Array | None = None,
) -> FisherErrors:
    """Compare the errors from independent data sets, each given with its ``slopes``.

    ``other_information`` is the Fisher matrix of priors and other data.
    """
    choices: dict[str, Sequence[str]] = {NO_CROSS_TERMS: (), "E8": ["E8"], "E8+D4": CROSS_TERMS}
    if not all(dataset.has_separate_cross_terms for dataset, _ in measurements):
        del choices["E8"]
    errors = {}
    for label, terms in choices.items():
        parts = [fisher_matrix(data.with_cross_terms(terms), rows) for data, rows in measurements]
        if other_information is not None:
            parts.append(other_information)
        errors[label] = np.sqrt(np.diag(_inverse(np.sum(parts, axis=0), parameters)))
    return FisherErrors(parameters, errors)


def _inverse(fisher: Array, parameters: Sequence[str]) -> Array:
    try:
        return precision_matrix(fisher, "the Fisher matrix")
    except InputError as error:
        scale = np.where(np.diag(fisher) == 0, 1, np.sqrt(np.abs(np.diag(fisher))))
        flattest = np.linalg.eigh(fisher / np.outer(scale, scale))[1][:, 0]
        # Name the parameters that have a fair share in the least constrained direction.
        names = [name for name, share in zip(parameters, flattest, strict=True) if abs(share) > 0.1]
        what = names[0] if len(names) == 1 else f"a mix of {', '.join(names)}"
        raise InputError(
            f"nothing in the run constrains {what}: fix a parameter, or give it a Gaussian prior"
        ) from error
