"""A run's posterior in the Gaussian approximation, and the bias that unmodelled data give it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from getdist.gaussian_mixtures import GaussianND

from cmblenslike.theory.spectra import Array

# Derived parameters make a covariance singular, and getdist inverts it.
_DERIVED_EXCESS = 1e-8


@dataclass(frozen=True, eq=False)
class Bias:
    """How far a fit lands from the truth. Each mapping has sampled and derived parameters."""

    shifts: Mapping[str, float]
    """The best fit less the true value."""
    errors: Mapping[str, float]
    """The marginalized errors."""
    chi_squared: float
    """What the best fit leaves of the difference, priors included: how well it could be seen."""

    def __str__(self) -> str:
        width = max(map(len, ["Parameter", *self.shifts]))
        lines = [f"{'Parameter':{width}}  {'Fitted - true':>14}  {'In sigma':>9}"]
        for name, shift in self.shifts.items():
            lines.append(f"{name:{width}}  {shift:+14.4g}  {shift / self.errors[name]:+z9.2f}")
        return "\n".join([*lines, f"The best fit leaves chi^2 = {self.chi_squared:.3g}."])


@dataclass(frozen=True, eq=False, kw_only=True)
class FisherForecast:
    """The Gaussian posterior of a run about its centre, with the run's own cross terms.

    With J the data's derivatives by the sampled parameters, P the data's precision and G the
    derivatives of any parameters, the covariance of those is G F^-1 G^T, where F is J P J^T plus
    the information of the priors.
    """

    centre: Mapping[str, float]
    """The value of each sampled parameter, and then of each derived one."""
    labels: Mapping[str, str]
    """The LaTeX of each."""
    sampled_covariance: Array
    """F^-1, of shape (sampled, sampled)."""
    gradients: Array
    """G, of shape (parameter, sampled). It starts with the identity."""
    slopes: Array
    """J, of shape (sampled, datum). The data are our bandpowers, and then any BAO distances."""
    precision: Array
    """P, of shape (datum, datum)."""
    predicted: Array
    """The data that the centre predicts."""

    @property
    def sampled(self) -> list[str]:
        """The names of the sampled parameters."""
        return list(self.centre)[: len(self.sampled_covariance)]

    @property
    def covariance(self) -> Array:
        """The covariance of all the parameters, in the order of `centre`."""
        product = self.gradients @ self.sampled_covariance @ self.gradients.T
        return np.asarray((product + product.T) / 2)

    @property
    def errors(self) -> dict[str, float]:
        """The marginalized error of each parameter."""
        return dict(zip(self.centre, np.sqrt(np.diag(self.covariance)).tolist(), strict=True))

    def to_getdist(self) -> GaussianND:
        """Return the posterior as getdist's Gaussian, which its plots take in place of a chain."""
        is_derived = [name not in self.sampled for name in self.centre]
        excess = np.where(is_derived, _DERIVED_EXCESS * np.diag(self.covariance), 0)
        means, covariance = list(self.centre.values()), self.covariance + np.diag(excess)
        gaussian = GaussianND(means, covariance, names=list(self.centre))
        for parameter, derived in zip(gaussian.paramNames.names, is_derived, strict=True):
            parameter.label, parameter.isDerived = self.labels[parameter.name], derived
        return gaussian

    def bias(self, excess: Array, *, true_values: Mapping[str, float] | None = None) -> Bias:
        """Return the bias, to first order, if the data hold something that the model lacks.

            shift of the sampled parameters = F^-1 J P excess

        Priors, and likelihoods that are not among the data, stay centred on the true values.

        Parameters
        ----------
        excess
            The true data less `predicted`, of shape (datum,).
        true_values
            Those of the derived parameters, where they differ from `centre`.
        """
        pull = self.slopes @ self.precision @ excess
        shift = self.sampled_covariance @ pull
        true = {**self.centre, **(true_values or {})}
        shifts = {
            name: float(change + (self.centre[name] - true[name]))
            for name, change in zip(self.centre, self.gradients @ shift, strict=True)
        }
        left = excess @ self.precision @ excess - pull @ shift
        return Bias(shifts, self.errors, max(float(left), 0))
