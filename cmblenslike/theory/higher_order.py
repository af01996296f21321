"""The covariance that lensing bandpowers inherit from the spectra on which they depend.

Schmittfull et al. take the reconstruction's signal to be the realized C^phiphi. But its response
and N1 follow the realized CMB spectra and lenses too, as the linear corrections say, and so does
an N0 that is not realization-dependent. Simulations of a low-noise sky need all these terms.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from cmblenslike.theory.block_names import spectrum_of
from cmblenslike.theory.cmb_covariance import (
    COARSE_BANDS,
    Windows,
    e_mode_scatter,
    lens_bands,
    lens_coupling_with,
    lens_modes,
)
from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.delensing import reciprocal
from cmblenslike.theory.lensed import lensed_spectra_derivative
from cmblenslike.theory.lenses import Lenses
from cmblenslike.theory.spectra import Array, Spectra, binned_overlap
from cmblenslike.theory.terms import Term, Terms, merged

_Pairs = Collection[tuple[str, str]]


@dataclass(frozen=True, eq=False)
class Block:
    """Bandpowers, and the lenses that they see."""

    windows: Array
    lenses: Lenses


@dataclass(frozen=True, eq=False)
class Following(Block):
    """Lensing bandpowers, and how they follow the spectra of their estimator's maps."""

    in_maps: Lenses
    """The lenses that those maps hold."""
    corrections: Windows
    n0_slopes: Windows


def higher_order_terms(
    fiducial: Fiducial,
    cmb_windows: Windows,
    lensing_windows: Array,
    *,
    corrections: Windows,
    d4: Term,
    n0_slopes: Windows,
    quick: bool = False,
) -> Terms:
    """Return the terms beyond the paper's model, for the full sky.

    - ``E8_response``: the realized lenses also set N1 and, by smoothing the CMB, the response.
    - ``D4_n1``: the realized CMB power rescales N1 as it does the signal. It is Eq. D5, given the
      shape of D4, which is exact for its sum over CMB multipoles.
    - ``D4_e_modes``: the E modes that set the response are those that are lensed into B.
    - ``D2``: N0 carries the non-Gaussian covariance of the CMB spectra (Eq. D2).
    - ``lens_variance`` and ``n0_coupling``: what these add to the bandpowers' own covariance.

    Parameters
    ----------
    fiducial
        The sky's spectra.
    cmb_windows
        For each CMB spectrum, an array of shape (bandpower, l).
    lensing_windows
        The windows on raw C_L^phiphi, with the shape (bandpower, L).
    corrections
        The lensing bandpowers' `linear_corrections`, without N0's part.
    d4
        The term D4 of the same bandpowers, on the full sky.
    n0_slopes
        The derivative of their N0 by the CMB spectra. Empty if that N0 is realization-dependent.
    quick
        As for `lensed_spectra_derivative`.
    """
    true = Lenses(fiducial)
    cmb = {name: Block(rows, true) for name, rows in cmb_windows.items()}
    lensing = {"pp": Following(lensing_windows, true, true, corrections, n0_slopes)}
    pairs = [(name, "pp") for name in [*cmb, "pp"]]
    return higher_order_between(cmb, lensing, pairs, d4=d4, quick=quick)


def higher_order_between(
    cmb: Mapping[str, Block],
    lensing: Mapping[str, Following],
    pairs: _Pairs,
    *,
    d4: Term,
    quick: bool,
) -> Terms:
    """Return the `higher_order_terms` of these pairs of blocks, whose second is of lensing."""
    terms = _from_lenses(cmb, lensing, pairs, quick)
    for a, b in pairs:
        if (a, b) in d4 and "pp" in (block := lensing[b]).corrections:
            potential = block.in_maps.sky.lensed["pp"]
            n1 = binned_overlap(potential, block.corrections["pp"])
            signal = binned_overlap(potential, block.windows)
            terms.setdefault("D4_n1", {})[a, b] = d4[a, b] * n1 / signal
    coupled = _from_coupling(cmb, lensing, pairs)
    for pair in coupled.get("D2", {}).keys() & terms.get("D2", {}).keys():
        coupled["D2"][pair] += terms["D2"][pair]
    return merged(terms, coupled)


def _from_lenses(
    cmb: Mapping[str, Block], lensing: Mapping[str, Following], pairs: _Pairs, quick: bool
) -> Terms:
    """Return what the cosmic variance of the lenses adds beyond E8.

    Each mode of that variance moves the CMB bandpowers (``seen``), and the lensing ones both
    through their windows (``direct``) and through the response, N1 and N0 (``shifts``). A
    covariance is a sum over modes of the product of two such moves, times the share of that mode
    which their two fields of lenses have in common.
    """
    used: list[tuple[Lenses, Windows]]
    used = [(block.lenses, {spectrum_of(name): block.windows}) for name, block in cmb.items()]
    used += [(b.in_maps, rows) for b in lensing.values() for rows in (b.corrections, b.n0_slopes)]
    changes = {
        lenses: _changes(lenses.sky, [rows for each, rows in used if each is lenses], quick)
        for lenses in dict.fromkeys(each for each, _ in used)
    }
    seen = {n: binned_overlap(changes[b.lenses][spectrum_of(n)], b.windows) for n, b in cmb.items()}
    shifts, moves, shared = {}, {}, cache(_shared_variance)
    for name, block in lensing.items():
        sources = {"E8_response": block.corrections, "D2": block.n0_slopes}
        shifts[name] = {n: _applied(m, changes[block.in_maps]) for n, m in sources.items() if m}
        direct = binned_overlap(_modes(block.lenses.sky), block.windows)
        moves[name] = [(block.lenses, direct), *((block.in_maps, m) for m in shifts[name].values())]
    terms: Terms = {"E8_response": {}, "D2": {}, "lens_variance": {}}
    for a, b in pairs:
        if a in cmb:
            for label, shift in shifts[b].items():
                terms[label][a, b] = seen[a] * shared(cmb[a].lenses, lensing[b].in_maps) @ shift.T
        elif shifts[a] or shifts[b]:
            # The first product, of the two direct moves, is part of the Gaussian covariance.
            parts = [
                x * shared(f, g) @ y.T for (f, x), (g, y) in [*product(moves[a], moves[b])][1:]
            ]
            terms["lens_variance"][a, b] = np.sum(parts, axis=0)
    return {label: term for label, term in terms.items() if term}


def _modes(sky: Fiducial) -> Array:
    return lens_modes(sky.unlensed["pp"], coarseness=COARSE_BANDS)


def _changes(sky: Fiducial, groups: Collection[Windows], quick: bool) -> Spectra:
    """Return how each mode of a sky's lenses changes the spectra on which these windows act."""
    used = [(name, rows) for group in groups for name, rows in group.items() if name != "pp"]
    changes = {"pp": _modes(sky)}
    if used:
        lmax, names = max(m.shape[1] for _, m in used) - 1, {name for name, _ in used}
        changes |= lensed_spectra_derivative(
            sky.unlensed, changes["pp"], lmax, spectra=names, quick=quick
        )
    return changes


def _shared_variance(first: Lenses, second: Lenses) -> Array:
    """Return the mean over each mode of cross^2 / (power power'), with the powers of `_modes`."""
    ours, theirs = (lenses.sky.unlensed["pp"] for lenses in (first, second))
    squared = np.where(ours * theirs > 0, first.cross(second) ** 2 * reciprocal(ours * theirs), 1)
    bands = lens_bands(len(ours), coarseness=COARSE_BANDS)
    return np.asarray(binned_overlap(squared, bands) / bands.sum(axis=1))


def _from_coupling(
    cmb: Mapping[str, Block], lensing: Mapping[str, Following], pairs: _Pairs
) -> Terms:
    """Return what the non-Gaussian covariance of the CMB adds, apart from the lenses' variance."""
    n0_slopes = {n: {s: m for s, m in b.n0_slopes.items() if m.any()} for n, b in lensing.items()}
    following = {
        n: {s: m for s, m in b.corrections.items() if s != "pp"} for n, b in lensing.items()
    }
    # The CMB power that each block measures, be it as bandpowers or as a fixed N0's error.
    power = {n: {spectrum_of(n): block.windows} for n, block in cmb.items()} | n0_slopes
    skies = {n: b.lenses.sky for n, b in cmb.items()} | {
        n: b.in_maps.sky for n, b in lensing.items()
    }
    ends = (m.shape[1] for group in (power, following) for g in group.values() for m in g.values())
    lmax = max(ends, default=1) - 1

    @cache
    def coupling(name: str, only_b_modes: bool) -> Spectra:
        rows = {"bb": power[name]["bb"]} if only_b_modes else power[name]
        return lens_coupling_with(skies[name].lensed, rows, lmax)

    scatter = cache(lambda name: e_mode_scatter(skies[name].lensed, power[name]["bb"]))

    def through_e_modes(a: str, b: str) -> list[Array]:
        if "bb" in power[a] and following[b]:
            return [_applied(following[b], coupling(a, True)).T]
        return []

    def through_n0(a: str, b: str) -> list[Array]:
        if not (power[a] and power[b]):
            return []
        parts = [_applied(power[a], coupling(b, False))]
        if "bb" in power[a] and "bb" in power[b]:
            parts.append(binned_overlap(scatter(b), scatter(a)))
        return parts

    terms: Terms = {"D4_e_modes": {}, "D2": {}, "n0_coupling": {}}
    for a, b in pairs:
        parts = {"D4_e_modes": through_e_modes(a, b), "D2": through_n0(a, b)}
        if a in lensing:
            mirrored = [part.T for part in through_e_modes(b, a)]
            parts = {"n0_coupling": [*parts["D4_e_modes"], *parts["D2"], *mirrored]}
        for label, matrices in parts.items():
            if matrices:
                terms[label][a, b] = np.sum(matrices, axis=0)
    return {label: term for label, term in terms.items() if term}


def _applied(windows: Windows, spectra: Spectra) -> Array:
    """Sum each window on its spectrum, or on each row of changes in it, as far as both reach."""
    parts = [binned_overlap(spectra[name], rows) for name, rows in windows.items()]
    return np.asarray(np.sum(parts, axis=0))
