"""A covariance as a sum of named terms, each with a matrix for each pair of blocks."""

from collections.abc import Mapping, Sized
from itertools import accumulate, combinations_with_replacement
from typing import TypeAlias

from cmblenslike.theory.spectra import Array

Term: TypeAlias = dict[tuple[str, str], Array]
"""One part of a covariance: a matrix for each pair of spectra that it couples, each pair once."""
Terms: TypeAlias = dict[str, Term]


def block_slices(blocks: Mapping[str, Sized]) -> dict[str, slice]:
    """Return where each block lies when they are laid end to end."""
    ends = zip(blocks.items(), accumulate(map(len, blocks.values())), strict=True)
    return {name: slice(end - len(block), end) for (name, block), end in ends}


def split_term(matrix: Array, slices: Mapping[str, slice]) -> Term:
    """Cut a symmetric matrix into its blocks."""
    pairs = combinations_with_replacement(slices, 2)
    return {(a, b): matrix[slices[a], slices[b]] for a, b in pairs}


def scaled(terms: Mapping[str, Term], factor: float) -> Terms:
    """Multiply every term by ``factor``, and drop those that are empty."""
    return {n: {p: factor * m for p, m in term.items()} for n, term in terms.items() if term}


def merged(*groups: Mapping[str, Mapping[tuple[str, str], Array]]) -> Terms:
    """Gather terms that cover different pairs of spectra, though they may share a name."""
    terms: Terms = {}
    for group in groups:
        for name, term in group.items():
            terms.setdefault(name, {}).update(term)
    return terms
