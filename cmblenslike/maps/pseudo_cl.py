"""CMB bandpowers from a cut sky (Hivon et al., astro-ph/0105302; Alonso et al., arXiv:1809.09603).

Pseudo-spectra are ``cmb_spectra`` of two results of `Geometry.harmonics`: unbinned, with
the beam still in them. Purified B modes also need those of
`cmblenslike.maps.pure_b.counterterm_spectra`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, TypeAlias

import ducc0
import numpy as np
from numpy.typing import NDArray

from cmblenslike.base.errors import InputError
from cmblenslike.maps.geometry import Geometry
from cmblenslike.maps.grids import Maps
from cmblenslike.maps.harmonics import cross_spectrum
from cmblenslike.maps.purification import Purification
from cmblenslike.theory.spectra import (
    Array,
    Spectra,
    binned,
    ell_factor,
    field_indices,
    padded,
    raw_per_scaled,
    up_to,
)
from cmblenslike.theory.splits import map_pairs

CoupledSpins: TypeAlias = Literal["00", "02", "++", "--"]
"""The spins that are coupled; ``++`` keeps E and B apart and ``--`` swaps them."""
Blocks: TypeAlias = Mapping[str, Mapping[str, Array]]
"""Matrices by the spectrum that they give, and then by the spectrum that they act on."""

_KERNELS: tuple[CoupledSpins, ...] = ("00", "02", "++", "--")
_COUPLED: dict[str, dict[str, CoupledSpins]] = {
    "tt": {"tt": "00"},
    "te": {"te": "02"},
    "ee": {"ee": "++", "bb": "--"},
    "bb": {"ee": "--", "bb": "++"},
}
_MAX_CONDITION = 1e6


def coupling_kernel(
    power: Array, kernel: CoupledSpins, shape: tuple[int, int], threads: int
) -> Array:
    """Return the sum over L of (2L+1)/4pi ``power`` times two 3j symbols, for each l and l'."""
    result = np.zeros((1, *shape))
    spectrum = padded(power[: sum(shape) - 1], sum(shape) - 2)[None]
    ducc0.misc.experimental.coupling_matrix_rect_new(
        spectrum, [_KERNELS.index(kernel)], result, nthreads=threads
    )
    return np.asarray(result[0])


@dataclass(frozen=True, eq=False)
class Coupling:
    """How a mask turns true spectra into mean pseudo-spectra.

    With W_L the mask's own spectrum, that of temperature is the sum over l' of M_ll' C_l', where

        M_ll' = (2l' + 1) / 4pi  sum over L of (2L + 1) W_L (l l' L; 0 0 0)^2.

    Each polarized field turns one 3j symbol into (l l' L; 2 -2 0). The terms with even l + l' + L
    then keep E and B apart, and the odd ones swap them.
    """

    geometry: Geometry
    mask: Maps | None
    power: Array | None
    """W_L, or None for the full sky."""
    lmax: int
    """The last multipole of the pseudo-spectra."""
    lmax_theory: int
    """The last multipole of the true spectra."""
    polarized: bool
    threads: int
    purification: Purification | None = None
    """What is added to the pseudo-spectrum of B. `matrices` are those of the plain one."""

    @classmethod
    def from_mask(
        cls,
        geometry: Geometry,
        mask: Maps | None,
        *,
        lmax: int,
        lmax_theory: int,
        polarized: bool = True,
        threads: int,
    ) -> Self:
        """Compute the coupling of a mask.

        Parameters
        ----------
        geometry
            The pixels.
        mask
            One map of weights, or None for the full sky.
        lmax
            The last multipole of the pseudo-spectra.
        lmax_theory
            That of the true spectra, at least `lmax`. The maps are taken to have no power past it.
        polarized
            Whether more than TT is wanted.
        threads
            How many to use.
        """
        if lmax_theory < lmax:
            raise ValueError(f"lmax_theory = {lmax_theory} is below lmax = {lmax}")
        if mask is None:
            return cls(geometry, None, None, lmax, lmax_theory, polarized, threads)
        if not mask.any():
            raise InputError("the mask keeps no sky")
        weights = geometry.harmonics(
            mask.reshape(1, -1).astype(float), None, lmax=lmax + lmax_theory, threads=threads
        )
        power = cross_spectrum(weights, weights)
        return cls(geometry, mask, power, lmax, lmax_theory, polarized, threads)

    @cached_property
    def matrices(self) -> Mapping[CoupledSpins, Array]:
        """Each has the shape (lmax + 1, lmax_theory + 1)."""
        kernels = _KERNELS if self.polarized else _KERNELS[:1]
        shape = self.lmax + 1, self.lmax_theory + 1
        modes = 2 * np.arange(self.lmax_theory + 1) + 1
        if self.power is None:
            return dict.fromkeys(kernels, np.eye(*shape)) | {"--": np.zeros(shape)}
        return {k: coupling_kernel(self.power, k, shape, self.threads) * modes for k in kernels}

    def purified(self, purification: Purification) -> Self:
        """Return the coupling with B purified so, for the same mask and multipoles."""
        if (purification.purifier.lmax, purification.lmax_theory) != (self.lmax, self.lmax_theory):
            raise ValueError("the purification and the coupling end at different multipoles")
        return replace(self, purification=purification)

    def decouple(self, binning: Mapping[str, Array], first: Array, *others: Array) -> "Decoupling":
        """Return the estimator of the bandpowers ``binning[name] @ C_l``.

        It bins the coupling matrix on both sides and inverts that. Multipoles around and between
        the bins get guard bins, which are solved for too, so that their power does not leak in.
        The estimator gives the bandpowers exactly if D_l is constant in each bin; its windows are
        exact for any spectrum.

        Parameters
        ----------
        binning
            For any of ``tt``, ``te``, ``ee`` and ``bb``, weights on raw C_l from l = 0, with a row
            for each bin. They end at or before `lmax`.
        first, others
            The transfer function of each map, to `lmax_theory`: one for all fields, or rows for
            T, E and B. With several maps, the pseudo-spectra are the mean over every two of them.

        Raises
        ------
        InputError
            If a bin is empty, lies where the beam is zero, or is too narrow for the mask.
        """
        length = self.lmax_theory + 1
        transfers = [
            np.broadcast_to(up_to(t, self.lmax_theory, "a transfer function"), (3, length))
            for t in (first, *others)
        ]
        matrices: dict[str, dict[str, Array]] = {}
        windows: dict[str, dict[str, Array]] = {}
        for name, kept in binning.items():
            # E and B are solved for together, even if only one is wanted.
            bins = {other: binning.get(other, kept) for other in _COUPLED[name]}
            matrices[name], windows[name] = self._solve(name, bins, transfers)
        # The copy does not hold the matrices, which are large and seldom needed again.
        return Decoupling(replace(self), tuple(transfers), matrices, windows)

    def _windows(self, seen: str, weights: Array) -> dict[str, Array]:
        """Return the windows on each beamed spectrum of sums over a pseudo-spectrum."""
        windows = {true: weights @ self.matrices[kernel] for true, kernel in _COUPLED[seen].items()}
        if seen == "bb" and self.purification:
            return {n: windows[n] + rows for n, rows in self.purification.windows(weights).items()}
        return windows

    def _solve(
        self, name: str, binning: Mapping[str, Array], transfers: Sequence[Array]
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """Return the matrices and windows of ``name``, from those that it is coupled to."""
        bands = {n: _Bands.of(n, bins, transfers, self.lmax) for n, bins in binning.items()}
        responses = {
            (seen, true): rows * bands[true].transfer
            for seen in bands
            for true, rows in self._windows(seen, bands[seen].weights).items()
        }
        coupled = np.block([[responses[s, t] @ bands[t].shapes.T for t in bands] for s in bands])
        if not np.linalg.cond(coupled) < _MAX_CONDITION:
            raise InputError(f"the {name} bins are too narrow for this mask to tell them apart")
        edges = np.cumsum([len(band.weights) for band in bands.values()])[:-1]
        inverse = dict(zip(bands, np.split(np.linalg.inv(coupled), edges), strict=True))[name]
        wanted = padded(binning[name], self.lmax_theory) @ bands[name].shapes.T @ inverse
        parts = dict(zip(bands, np.split(wanted, edges, axis=1), strict=True))
        return (
            {seen: part @ bands[seen].weights for seen, part in parts.items()},
            {t: np.sum([parts[s] @ responses[s, t] for s in bands], axis=0) for t in bands},
        )


@dataclass(frozen=True, eq=False)
class Decoupling:
    """A linear estimator of bandpowers, and what it measures."""

    coupling: Coupling
    transfers: tuple[Array, ...]
    """Of each map, with the rows T, E and B."""
    matrices: Blocks
    """From pseudo-spectra to bandpowers, each of shape (bins, lmax + 1)."""
    windows: Blocks
    """From true raw C_l to mean bandpowers, each of shape (bins, lmax_theory + 1)."""

    def bandpowers(self, pseudo_spectra: Spectra) -> dict[str, Array]:
        """Decouple pseudo-spectra, which may have a leading axis over skies."""
        if purification := self.coupling.purification:
            purified = pseudo_spectra["bb"] + purification.added(pseudo_spectra)
            pseudo_spectra = {**pseudo_spectra, "bb": purified}
        return _apply(self.matrices, pseudo_spectra)

    def expected(self, spectra: Spectra) -> dict[str, Array]:
        """Return the mean bandpowers of noiseless skies with these spectra."""
        return _apply(self.windows, spectra)


def _apply(blocks: Blocks, spectra: Spectra) -> dict[str, Array]:
    return {
        name: np.sum([binned(spectra[n], m, n) for n, m in row.items()], axis=0)
        for name, row in blocks.items()
    }


@dataclass(frozen=True, eq=False)
class _Bands:
    """One spectrum's bins, and guard bins that absorb the power around them."""

    transfer: Array
    weights: Array
    """Rows that average a pseudo-spectrum into D_l, with the transfer function removed."""
    shapes: Array
    """Rows of the C_l that have D_l = 1 in one bin. The last bin's goes on to lmax_theory."""

    @classmethod
    def of(cls, name: str, binning: Array, transfers: Sequence[Array], lmax: int) -> Self:
        i, j = field_indices(name)
        pairs = [(transfers[a], transfers[b]) for a, b in map_pairs(len(transfers))]
        transfer = np.mean([(a[i] * b[j] + a[j] * b[i]) / 2 for a, b in pairs], axis=0)
        flat = raw_per_scaled(name, len(transfer) - 1)
        kept, seen = padded(binning, lmax), transfer[: lmax + 1] != 0
        if (lost := kept.any(axis=0) & ~seen).any():
            raise InputError(f"a {name} bin holds l = {lost.argmax()}, where the beam is zero")
        if not (kept @ flat[: lmax + 1]).all():
            raise InputError(f"a {name} bin is empty")
        guards = _guards(kept != 0) & seen
        guards = guards[guards.any(axis=1)] * ell_factor(name, lmax)
        rows = np.vstack([kept, guards])
        rows /= (rows @ flat[: lmax + 1])[:, None]
        support = padded(rows, len(transfer) - 1) != 0
        last = np.flatnonzero(support.any(axis=0))[-1]
        support[support[:, last].argmax(), last:] = True
        return cls(transfer, rows / np.where(seen, transfer[: lmax + 1], 1), support * flat)


def _guards(support: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return a row for each run of l >= 2 that no bin holds.

    The run above the bins is no wider than the last of them: beyond, the beam may leave nothing.
    """
    ell = np.arange(support.shape[1])
    last = np.flatnonzero(support.any(axis=0))[-1]
    width = support[support[:, last].argmax()].sum()
    free = ~support.any(axis=0) & (ell >= 2) & (ell <= last + width)
    runs = np.flatnonzero(np.diff(free, prepend=False, append=False)).reshape(-1, 2)
    return np.asarray((ell >= runs[:, :1]) & (ell < runs[:, 1:]))
