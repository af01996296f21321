"""A stand-in for cobaya's planck_2018_lowl.TT: two log-normal bins of mean D_l.

The bins are those of Prince and Dunkley, arXiv:2109.08547 (heatherprince/planck-low-py).
"""

from pathlib import Path

import numpy as np
from cobaya.likelihood import Likelihood


class LognormalTT(Likelihood):
    path: str = ""
    """The folder that holds lognormal_fit_2bins_TT.txt."""
    type = "CMB"
    stop_at_error = True

    def initialize(self):
        first, last, self.mu, self.sigma = np.loadtxt(
            Path(self.path) / "lognormal_fit_2bins_TT.txt"
        ).T
        ells = np.arange(last.max() + 1)
        inside = (first[:, None] <= ells) & (ells <= last[:, None])
        self.windows = inside / inside.sum(axis=1, keepdims=True)

    def get_requirements(self):
        return {"Cl": {"tt": self.windows.shape[1] - 1}}

    def get_can_support_params(self):
        return ["A_planck"]

    def log_likelihood(self, spectrum):
        """Return ln L for D_l in uK^2, indexed from l = 0."""
        log_power = np.log(self.windows @ spectrum[: self.windows.shape[1]])
        deviation = (log_power - self.mu) / self.sigma
        return -np.sum(deviation**2 / 2 + log_power + np.log(np.sqrt(2 * np.pi) * self.sigma))

    def logp(self, A_planck=1.0, **_):
        return self.log_likelihood(self.provider.get_Cl(ell_factor=True)["tt"] / A_planck**2)
