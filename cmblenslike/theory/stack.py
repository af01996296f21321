"""The windows of several experiments, as those of one that has all their bandpowers."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cmblenslike.theory.block_names import spectrum_of
from cmblenslike.theory.spectra import Array, padded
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
            windows[spectrum] = _stacked(members.values())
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

    def gathered(self, term: Term) -> Term:
        """Undo `split`, with zeros for the pairs of blocks that ``term`` lacks."""
        whole: Term = {}
        for (a, b), matrix in term.items():
            first, second = spectrum_of(a), spectrum_of(b)
            empty = np.zeros((len(self.windows[first]), len(self.windows[second])))
            whole.setdefault((first, second), empty)[self.rows[a], self.rows[b]] = matrix
        return whole


def by_spectrum(groups: Sequence[Mapping[str, Array]], sizes: Sequence[int]) -> dict[str, Array]:
    """Stack derivatives of blocks with ``sizes`` rows, with zeros where one lacks a spectrum."""
    names = dict.fromkeys(name for group in groups for name in group)
    blocks = list(zip(groups, sizes, strict=True))
    return {
        n: _stacked([group.get(n, np.zeros((size, 1))) for group, size in blocks]) for n in names
    }


def _stacked(parts: Collection[Array]) -> Array:
    lmax = max(rows.shape[1] for rows in parts) - 1
    return np.vstack([padded(rows, lmax) for rows in parts])
