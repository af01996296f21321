"""The windows of several experiments, as those of one that has all their bandpowers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from cmblenslike.theory.block_names import spectrum_of
from cmblenslike.theory.spectra import Array, padded_alike
from cmblenslike.theory.terms import Term, block_slices


@dataclass(frozen=True, eq=False)
class Stack:
    """The windows of each spectrum, and the rows that each block has among them."""

    windows: Mapping[str, Array]
    rows: Mapping[str, slice]

    @classmethod
    def of(cls, blocks: Mapping[str, Array]) -> Self:
        """Stack windows that are given by the names of their blocks."""
        windows, rows = {}, {}
        for spectrum in dict.fromkeys(map(spectrum_of, blocks)):
            members = {name: part for name, part in blocks.items() if spectrum_of(name) == spectrum}
            windows[spectrum] = np.vstack(padded_alike(members.values()))
            rows.update(block_slices(members))
        return cls(windows, rows)

    def split(self, term: Term, pairs: Iterable[tuple[str, str]]) -> Term:
        """Cut the matrices of these pairs of blocks out of a term of the stacked windows."""
        both = {(b, a): matrix.T for (a, b), matrix in term.items()} | term
        return {
            (a, b): both[spectra][self.rows[a], self.rows[b]]
            for a, b in pairs
            if (spectra := (spectrum_of(a), spectrum_of(b))) in both
        }
