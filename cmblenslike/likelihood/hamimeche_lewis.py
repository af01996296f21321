"""The Hamimeche-Lewis likelihood of tau_NL (Marzouk et al. Eqs. 2.33 to 2.35)."""

import numpy as np
from scipy.integrate import cumulative_trapezoid

from cmblenslike.base.errors import InputError
from cmblenslike.dataset.bandpowers import TauNLSpectrum
from cmblenslike.likelihood.parameters import TAU_NL_PIVOT
from cmblenslike.theory.spectra import Array


def gaussianized(x: Array) -> Array:
    """Return g(x) of Hamimeche and Lewis (arXiv:0801.0554), for measured over model power x > 0.

    g(x) = sign(x - 1) sqrt(2 (x - ln x - 1))
    """
    return np.asarray(np.sign(x - 1) * np.sqrt(2 * np.maximum(x - np.log(x) - 1, 0)))


class TauNLLikelihood:
    """chi^2 of a tau_NL spectrum (Marzouk et al. Eqs. 2.33 and 2.35).

        chi^2 = sum over L, L' of g(x_L) (M^-1)_LL' g(x_L')
        x_L = (estimate_L + noise_L) / (tau_NL(L) + noise_L)

    g is `gaussianized`, M is `TauNLSpectrum.relative_covariance`, and the model's tau_NL(L) is
    seen through the spectrum's windows.

    With ``lensing_bias``, that bias is added above and below in x(L), being part of the measured
    power; without it, x(L) is Eq. 2.35 as printed.

    Where the measured power is not positive, g(x) does not exist. Such a multipole counts as a
    power of zero, through the limit of its exact likelihood, nu ln(1 + tau_NL / noise) with
    nu = 2 N^2 / M_LL modes, and as uncorrelated with the rest. No floor enters.

    With correlated multipoles, Eq. 2.33 peaks too high, because g(x) has the mean -S_LL / 3 for
    a relative covariance S. With ``debiased``, each ln(tau_NL + noise) is added with the weight
    (2/3) sum over L' of (M^-1)_LL' (S_LL' - S_L'L'), which cancels the mean slope of chi^2 at the
    truth to second order in x - 1. It is zero for an exact, diagonal covariance.

    Parameters
    ----------
    spectrum
        The measured modulation power, already cut to the multipoles to use.
    lensing_bias
        Whether the noise in x(L) includes the lensing bias.
    debiased
        Whether to cancel the bias that correlated multipoles give.
    """

    def __init__(
        self, spectrum: TauNLSpectrum, *, lensing_bias: bool = True, debiased: bool = True
    ) -> None:
        self._spectrum = spectrum
        self._noise = spectrum.noise + (spectrum.lensing_bias if lensing_bias else 0)
        measured = spectrum.estimates + self._noise
        self._positive = measured > 0
        self._measured = measured[self._positive]
        covariance, precision = spectrum.relative_covariance(), spectrum.relative_precision()
        kept, lost = np.flatnonzero(self._positive), np.flatnonzero(~self._positive)
        # The inverse of the covariance of the multipoles that are kept, as a Schur complement.
        coupling = precision[np.ix_(kept, lost)]
        self._precision = precision[np.ix_(kept, kept)]
        self._precision -= coupling @ np.linalg.solve(precision[np.ix_(lost, lost)], coupling.T)
        self._log_weights = np.zeros(len(spectrum))
        self._log_weights[lost] = 2 / np.diag(covariance)[lost]
        if debiased:
            scale = np.outer(spectrum.fiducial_noise, spectrum.fiducial_noise)
            scatter = (spectrum.covariance / scale)[np.ix_(kept, kept)]
            # A sample's own noise cancels part of its inverse, which the true S would not.
            excess = self._precision * (scatter / spectrum.hartlap - np.diag(scatter))
            self._log_weights[kept] = 2 / 3 * excess.sum(axis=1)
        self._scaled_ell = np.maximum(np.arange(spectrum.windows.shape[1]), 1) / TAU_NL_PIVOT
        self._untilted = spectrum.windows.sum(axis=1)

    def chi_squared(self, tau_nl: float, tilt: float = 0.0) -> float:
        """Return -2 ln L for the model tau_NL(L) = ``tau_nl`` (L/2)^``tilt``.

        Parameters
        ----------
        tau_nl
            The amplitude at L = 2.
        tilt
            The likelihood's parameter ``n_tau_NL``.

        Raises
        ------
        InputError
            If ``tau_nl`` is so negative that the model's power, with noise, is not positive.
        """
        return float(self.chi_squared_on(np.array([tau_nl]), tilt)[0])

    def chi_squared_on(self, tau_nl: Array, tilt: float | Array = 0.0) -> Array:
        """Return `chi_squared` at each value of the vector ``tau_nl``, and of ``tilt`` if many."""
        shape = self._untilted
        if np.count_nonzero(tilt):
            shape = self._scaled_ell ** np.expand_dims(tilt, -1) @ self._spectrum.windows.T
        model = tau_nl[:, None] * shape + self._noise
        if not (model > 0).all():
            raise InputError(
                f"tau_NL = {tau_nl.min():g} gives no positive modulation power: "
                "tau_NL is a variance, so start its prior at 0"
            )
        g = gaussianized(self._measured / model[:, self._positive])
        logarithms = np.log(model / self._noise) @ self._log_weights
        return np.asarray(np.sum((g @ self._precision) * g, axis=1) + logarithms)

    def grid(self) -> Array:
        """Return values of tau_NL from 0, fine enough for a posterior and far into its tail.

        Steps are even up to about the error of tau_NL, and then grow geometrically.
        """
        modes = 2 * np.sum(self._spectrum.fiducial_noise**2 / np.diag(self._spectrum.covariance))
        return np.asarray(np.sinh(np.linspace(0, 20, 8001)) * self._noise.min() / np.sqrt(modes))

    def posterior(self, tilt: float = 0.0) -> tuple[Array, Array]:
        """Return the posterior of tau_NL for a flat prior from 0.

        Parameters
        ----------
        tilt
            The fixed value of ``n_tau_NL``.

        Returns
        -------
        grid : Array
            Unevenly spaced values of tau_NL.
        density : Array
            The posterior at each, with an integral of one.

        Raises
        ------
        InputError
            If too few multipoles leave a tail that cannot be integrated.
        """
        grid = self.grid()
        chi_squared = self.chi_squared_on(grid, tilt)
        density = np.exp((chi_squared.min() - chi_squared) / 2)
        total = np.trapezoid(density, grid)
        if density[-1] * grid[-1] > 1e-3 * total:
            raise InputError(
                "the posterior of tau_NL has too long a tail to integrate: use more multipoles"
            )
        return grid, density / total

    def upper_limit(self, probability: float = 0.95, *, tilt: float = 0.0) -> float:
        """Return the upper limit on tau_NL that its `posterior` gives.

        Parameters
        ----------
        probability
            The posterior's mass below the limit.
        tilt
            The fixed value of ``n_tau_NL``.
        """
        grid, density = self.posterior(tilt)
        return float(np.interp(probability, cumulative_trapezoid(density, grid, initial=0), grid))
