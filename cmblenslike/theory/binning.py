"""Bins of multipoles, and the windows that average a spectrum over them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from cmblenslike.theory.spectra import Array, ell_factor


@dataclass(frozen=True, eq=False)
class Bins:
    """The lowest and the highest multipole of each bin, both included."""

    ell_min: NDArray[np.int64]
    ell_max: NDArray[np.int64]

    @classmethod
    def from_edges(cls, edges: Sequence[int]) -> Self:
        """Return the bins between neighbouring edges.

        Parameters
        ----------
        edges
            Increasing multipoles. Each but the last starts a bin, and the last is one past the end:
            ``[8, 41, 85]`` gives the bins 8-40 and 41-84.
        """
        ends = np.array(edges, dtype=np.int64)
        return cls(ends[:-1], ends[1:] - 1)

    def __len__(self) -> int:
        return len(self.ell_min)

    @property
    def centres(self) -> Array:
        """The midpoint of each bin."""
        return np.asarray((self.ell_min + self.ell_max) / 2)

    @property
    def widths(self) -> NDArray[np.int64]:
        """The number of multipoles in each bin."""
        return self.ell_max - self.ell_min + 1

    @property
    def lmax(self) -> int:
        """The highest multipole of any bin."""
        return int(self.ell_max.max())

    @property
    def members(self) -> Array:
        """A row for each bin over l = 0..lmax: one inside the bin, and zero outside."""
        ell = np.arange(self.lmax + 1)
        return ((ell >= self.ell_min[:, None]) & (ell <= self.ell_max[:, None])).astype(float)

    def windows(self, spectrum: str, weights: Array | None = None) -> Array:
        """Return the rows that take raw C_l to the mean of D_l in each bin.

        D_l is l(l+1) C_l / 2pi for the CMB, and [L(L+1)]^2 C_L / 2pi for ``pp``.

        Parameters
        ----------
        spectrum
            The spectrum's name, such as ``tt`` or ``pp``.
        weights
            The weight of each D_l in the mean, from l = 0 to at least ``lmax``. Equal by default.

        Returns
        -------
        windows :
            An array of shape (bin, lmax + 1).
        """
        rows = self.members * (1 if weights is None else weights[: self.lmax + 1])
        return np.asarray(rows / rows.sum(axis=1, keepdims=True) * ell_factor(spectrum, self.lmax))
