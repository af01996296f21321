"""Fisher errors with and without the cross terms (Schmittfull et al. Eq. 63)."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset import CROSS_TERMS, CROSS_TERMS_IN_WORDS, DataSet
from cmblenslike.likelihood.gaussian import conditional_precision
from cmblenslike.theory.spectra import Array

NO_CROSS_TERMS = "none"


@dataclass(frozen=True, eq=False)
class FisherErrors:
    """Each parameter's marginalized error, for each choice of cross terms."""

    parameters: Sequence[str]
    """The names, in the order of each array of errors."""
    errors: Mapping[str, Array]
    """By ``none``, ``E8`` and ``E8+D4``. ``E8`` is absent if the two were measured together."""
    derived: "FisherErrors | None" = None
    """The same for the derived parameters, if there are any."""

    def rise(self, choice: str) -> Array:
        """Return the fraction by which a choice of cross terms raises each error."""
        return np.asarray(self.errors[choice] / self.errors[NO_CROSS_TERMS] - 1)

    def __str__(self) -> str:
        groups = {"Parameter": self} | ({"Derived": self.derived} if self.derived else {})
        width = max(len(n) for title, group in groups.items() for n in (title, *group.parameters))
        tables = (group._table(title, width) for title, group in groups.items())
        return "\n".join([CROSS_TERMS_IN_WORDS, *tables] if len(self.errors) > 1 else tables)

    def _table(self, title: str, width: int) -> str:
        choices = [choice for choice in self.errors if choice != NO_CROSS_TERMS]
        lines = [f"{title:{width}}  No cross terms" + "".join(f"{c:>22}" for c in choices)]
        for i, name in enumerate(self.parameters):
            cells = (f"{self.errors[c][i]:.4g} ({self.rise(c)[i]:+.2%})" for c in choices)
            plain = f"{name:{width}}  {self.errors[NO_CROSS_TERMS][i]:14.4g}"
            lines.append(plain + "".join(f"{cell:>22}" for cell in cells))
        return "\n".join(lines)


def data_precision(dataset: DataSet, *, conditional: bool = False) -> Array:
    """Return C^-1 or, if ``conditional``, the precision of the lensing given the CMB."""
    precision = precision_matrix(dataset.covariance(), "the covariance")
    return conditional_precision(precision, dataset.lensing_rows) if conditional else precision


def fisher_matrix(dataset: DataSet, slopes: Array, *, conditional: bool = False) -> Array:
    """Return F = slopes C^-1 slopes^T (Eq. 63), for ``slopes`` of shape (parameter, bandpower).

    If ``conditional``, it is the information of the lensing given the CMB.
    """
    return np.asarray(slopes @ data_precision(dataset, conditional=conditional) @ slopes.T)


def fisher_errors(
    parameters: Sequence[str],
    measurements: Sequence[tuple[DataSet, Array]],
    *,
    other_information: Array | None = None,
    conditional: Collection[DataSet] = (),
    derived: Mapping[str, Array] | None = None,
) -> FisherErrors:
    """Return the marginalized errors with no cross terms, with E8, and with E8 and D4.

    With d the bandpowers and C their covariance, Eq. 63 and the errors are

        F_ij = (dd/dp_i)^T C^-1 (dd/dp_j),    error_i = sqrt[(F^-1)_ii].

    Parameters
    ----------
    parameters
        The parameters' names.
    measurements
        Independent data sets, each with the derivative of its bandpowers: an array of shape
        (parameter, bandpower), whose rows are laid out as ``dataset.values``.
    other_information
        The Fisher matrix of priors and other data, with the shape (parameter, parameter).
    conditional
        Those of the data sets of which only the lensing counts, given their CMB bandpowers.
    derived
        The derivative g of each derived parameter, of shape (parameter,). Its error is
        sqrt(g^T F^-1 g).

    Raises
    ------
    InputError
        If some combination of the parameters is unconstrained. The message names them.
    """
    choices: dict[str, Sequence[str]] = {NO_CROSS_TERMS: (), "E8": ["E8"], "E8+D4": CROSS_TERMS}
    if not all(dataset.has_separate_cross_terms for dataset, _ in measurements):
        del choices["E8"]
    covariances = {}
    for label, terms in choices.items():
        parts = [
            fisher_matrix(data.with_cross_terms(terms), rows, conditional=data in conditional)
            for data, rows in measurements
        ]
        if other_information is not None:
            parts.append(other_information)
        covariances[label] = parameter_covariance(np.sum(parts, axis=0), parameters)

    def errors(rows: Array) -> dict[str, Array]:
        return {label: np.sqrt(np.diag(rows @ c @ rows.T)) for label, c in covariances.items()}

    further = (
        FisherErrors(list(derived), errors(np.array([*derived.values()]))) if derived else None
    )
    return FisherErrors(parameters, errors(np.eye(len(parameters))), further)


def parameter_covariance(fisher: Array, parameters: Sequence[str]) -> Array:
    """Invert a Fisher matrix, or name the ``parameters`` that it leaves unconstrained."""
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
