"""The mean of noisy samples, drawn towards what is expected of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cmblenslike.theory.spectra import Array


@dataclass(frozen=True, eq=False)
class WienerMean:
    """The Wiener estimate of the mean of some samples."""

    mean: Array
    gain: Array
    """Its derivative by their plain mean, with each bin in units of its own scatter."""

    @classmethod
    def of(cls, samples: Array, start: Array, mismatch: float, *, inflation: float = 1) -> Self:
        """Expect the mean within ``mismatch`` of ``start``, and inflate its plain variance."""
        errors = np.sqrt(inflation * samples.var(axis=0, ddof=1) / len(samples))
        one, scaled = np.eye(len(start)), start / errors
        prior = mismatch**2 * (one + 1) * np.outer(scaled, scaled)
        gain = np.linalg.solve(prior + one, prior)
        return cls(start + errors * (gain @ ((samples.mean(axis=0) - start) / errors)), gain)
