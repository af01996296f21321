"""The covariance between the measurements of one or more experiments that see one sky.

Equation numbers are those of Schmittfull et al. Different experiments have independent noise.

Most terms come from the sky alone. For those, several experiments are one with more bandpowers:
their windows are stacked, so that each costly derivative is taken once. Only the terms that hold
an estimator's filters, or that join maps with different `lenses`, are computed for each pair.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from typing import TypeAlias

import numpy as np

from cmblenslike.theory.block_names import block_name, experiment_of, is_lensing, spectrum_of
from cmblenslike.theory.cmb_covariance import (
    Windows,
    gaussian_between,
    lens_induced_covariance,
    lens_variance_covariance,
)
from cmblenslike.theory.cosmology import LENSING_MARGIN, Fiducial
from cmblenslike.theory.delensing import Delensing
from cmblenslike.theory.higher_order import Block, higher_order_between
from cmblenslike.theory.lensed import Order, lensed_spectra_derivative, windows_before_lensing
from cmblenslike.theory.lenses import Lenses
from cmblenslike.theory.lensing_block import LensingBlock, LensingMeasurement
from cmblenslike.theory.spectra import Array, binned_overlap, padded, up_to
from cmblenslike.theory.stack import Stack
from cmblenslike.theory.terms import Term, Terms, merged

_Pair: TypeAlias = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Measurements:
    """What one experiment measures."""

    cmb: Windows = field(default_factory=dict)
    """For any of ``tt``, ``te``, ``ee`` and ``bb``, an array of shape (bandpower, l)."""
    lensing: LensingMeasurement | None = None
    """Its lensing bandpowers, from the same maps."""
    delensing: Delensing | None = None
    """What its CMB spectra are delensed by: its reconstruction, the one tracer, or both."""


def footprint_of(block: str) -> str:
    """Return where a block lies: ``act.cmb`` for ``act.tt``, and ``lensing`` for ``pp``."""
    return block_name(experiment_of(block), "lensing" if is_lensing(block) else "cmb")


def terms_between(
    fiducial: Fiducial,
    experiments: Mapping[str, Measurements],
    scale: Callable[[str, str], float],
    *,
    order: Order = "all",
    quick: bool = False,
    known: Collection[tuple[str, str]] = (),
) -> Terms:
    """Return the covariance between every two blocks that differ in experiment or in kind.

    - A CMB block and a lensing block have the terms of `covariance.cross_terms`. If they are of
      different experiments, the lensed spectra without noise take the place of C_l^obs.
    - Two experiments' CMB blocks have ``shared_sky``, which is Eq. 20 without noise, and the terms
      of `covariance.lensing_induced_terms`.
    - Two experiments' lensing blocks have ``shared_sky``: 2 (C_L^phiphi + N0_L + N1_L)^2 / (2L+1),
      with the `response.shared_n0` and the `n1.shared_n1`. They also share the
      ``response_variance``, ``n0_variance`` and ``secondary`` of `covariance.reconstruction_terms`
      and `secondary.secondary_covariance`.

    What the `higher_order_terms` add to a lensing block's own covariance is returned too.

    Where maps are delensed, the cross-spectrum of the two blocks' `lenses.Lenses` takes the place
    of C_L^phiphi in the terms of the lenses' variance. Every N0 must then be realization-dependent.

    Parameters
    ----------
    fiducial
        The sky's spectra, which must reach 1000 multipoles past the CMB windows.
    experiments
        By name. The one with the name ``""`` has the bare block names ``tt`` to ``pp``.
    scale
        Takes the names of two footprints (`footprint_of`) to overlap / (f f'), by which their
        full-sky terms are multiplied. A pair for which it is zero has no terms.
    order
        The order in C^phiphi of the lensed spectra's derivative. The paper's is ``first``.
    quick
        Whether to approximate, for published bandpowers: the derivative keeps only small angles,
        and of the lens-induced terms, two CMB blocks share only ``lens_variance``. Two deep
        experiments on one sky need the exact terms to stay positive definite.
    known
        Pairs of blocks, in either order, that are left out because their covariance is known.

    Returns
    -------
    terms :
        By name and then by pair of blocks, such as ``terms["E8"]["planck.tt", "act.pp"]``. A CMB
        block comes before a lensing one, and otherwise they are in the order of ``experiments``.
    """
    true, lensing = Lenses(fiducial), {}
    cmb: dict[str, Block] = {}
    for name, measured in experiments.items():
        estimate = LensingBlock(true=true, **vars(measured.lensing)) if measured.lensing else None
        if estimate:
            lensing[block_name(name, "pp")] = estimate
        lenses = estimate.left_by(measured.delensing) if estimate else true.less(measured.delensing)
        cmb |= {block_name(name, n): Block(rows, lenses) for n, rows in measured.cmb.items()}
    left_out = {frozenset(pair) for pair in known}

    def wanted(pairs: Iterable[_Pair]) -> dict[_Pair, float]:
        unknown = [pair for pair in pairs if frozenset(pair) not in left_out]
        return {pair: factor for pair in unknown if (factor := scale(*map(footprint_of, pair)))}

    apart = [(a, b) for a, b in combinations(cmb, 2) if experiment_of(a) != experiment_of(b)]
    cmb_pairs, mixed_pairs = wanted(apart), wanted(product(cmb, lensing))
    lensing_pairs = wanted(combinations(lensing, 2))
    factors = cmb_pairs | mixed_pairs | lensing_pairs | wanted((name, name) for name in lensing)
    cross = _cmb_with_lensing(cmb, lensing, order, quick)
    following = {name: block.following() for name, block in lensing.items()}
    with_lensing = [pair for pair in factors if pair[1] in lensing]
    higher = {}
    if any(block.corrections for block in following.values()):
        d4 = cross.get("D4", {})
        higher = higher_order_between(cmb, following, with_lensing, d4=d4, quick=quick)
    full_sky = merged(
        _cmb_with_cmb(cmb, cmb_pairs, order, quick),
        cross,
        higher,
        *(_as_terms((a, b), lensing[a].with_lensing(lensing[b])) for a, b in lensing_pairs),
    )
    terms = {
        label: {pair: factors[pair] * matrix for pair, matrix in term.items() if pair in factors}
        for label, term in full_sky.items()
    }
    return {label: term for label, term in terms.items() if term}


def _cmb_with_cmb(
    cmb: Mapping[str, Block], pairs: Collection[_Pair], order: Order, quick: bool
) -> Terms:
    """Return what the CMB blocks of different experiments share, on the full sky."""
    by_lenses: dict[frozenset[Lenses], list[_Pair]] = {}
    for a, b in pairs:
        by_lenses.setdefault(frozenset((cmb[a].lenses, cmb[b].lenses)), []).append((a, b))
    terms = []
    for lenses, own in by_lenses.items():
        blocks = {name: block for name, block in cmb.items() if block.lenses in lenses}
        if len(lenses) == 1:
            windows = {name: block.windows for name, block in blocks.items()}
            terms.append(_on_one_sky(cmb[own[0][0]].lenses.sky, windows, own, order, quick))
        else:
            terms.append(_on_the_common_sky(blocks, own, order, quick))
    return merged(*terms)


def _on_one_sky(
    sky: Fiducial, cmb: Windows, pairs: Collection[_Pair], order: Order, quick: bool
) -> Terms:
    shared = gaussian_between(sky.lensed, cmb, pairs)
    stack = Stack.of(cmb)
    if quick:
        variance = lens_variance_covariance(sky, stack.windows, order=order, quick=True)
        induced = {"lens_variance": variance}
    else:
        induced = lens_induced_covariance(sky, stack.windows, order=order)
    return {"shared_sky": shared} | {n: stack.split(term, pairs) for n, term in induced.items()}


def _on_the_common_sky(
    cmb: Mapping[str, Block], pairs: list[_Pair], order: Order, quick: bool
) -> Terms:
    """Return the terms between maps that hold two different fields of lenses.

    Each field is a part that the two share, plus a rest that is independent of the other field. On
    average that rest only smooths the spectra of the sky that the shared part has lensed. So each
    bandpower is a sum of bandpowers of that common sky, with smoother windows.
    """
    first, second = (cmb[name].lenses for name in pairs[0])
    common = first.common_sky(second)
    windows: dict[str, Array] = {}
    for name, block in cmb.items():
        rest = {**common.lensed, "pp": block.lenses.sky.lensed["pp"] - common.lensed["pp"]}
        before = windows_before_lensing(rest, block.windows, spectrum_of(name))
        windows |= {f"{name}.{source}": rows for source, rows in before.items()}
    # The windows now reach as far as the spectra, though they have next to no weight there.
    longer = {n: padded(cl, common.lmax + LENSING_MARGIN) for n, cl in common.unlensed.items()}
    parts = [(a, b) for a, b in product(windows, repeat=2) if (_whole(a), _whole(b)) in pairs]
    terms: Terms = {}
    in_parts = _on_one_sky(replace(common, unlensed=longer), windows, parts, order, quick)
    for label, term in in_parts.items():
        summed = terms.setdefault(label, {})
        for (a, b), matrix in term.items():
            summed[_whole(a), _whole(b)] = summed.get((_whole(a), _whole(b)), 0) + matrix
    return terms


_whole = experiment_of  # The ``act.ee`` of which ``act.ee.bb`` is a part.


def _cmb_with_lensing(
    cmb: Mapping[str, Block], lensing: Mapping[str, LensingBlock], order: Order, quick: bool
) -> Terms:
    """Return the cross terms of Schmittfull et al. on the full sky."""
    if not (cmb and lensing):
        return {}
    quadratic = {name: block for name, block in lensing.items() if block.estimator}
    fields = dict.fromkeys(block.lenses for block in cmb.values())
    return merged(
        *({"E8": _e8(lenses, cmb, lensing, order, quick)} for lenses in fields),
        {"D4": {}, "ISW": _isw(cmb, quadratic)},
        *(block.with_cmb(name, cmb) for name, block in quadratic.items()),
    )


def _e8(
    lenses: Lenses,
    cmb: Mapping[str, Block],
    lensing: Mapping[str, LensingBlock],
    order: Order,
    quick: bool,
) -> Term:
    """Return Eq. E8 for the CMB blocks that hold these lenses."""
    seen = {name: block.windows for name, block in cmb.items() if block.lenses is lenses}
    variances = {}
    for name, block in lensing.items():
        lmax = block.windows.shape[1] - 1
        cross, power = (up_to(lenses.cross(f), lmax, "pp") for f in (block.lenses, lenses))
        # Lenses that a Wiener filter leaves share nothing with its estimate but rounding errors.
        if (np.abs(cross) > 1e-9 * power)[block.windows.any(axis=0)].any():
            variances[name] = _per_mode(block.windows) * cross**2
    if not variances:
        return {}
    stack, lmax = Stack.of(variances), max(rows.shape[1] for rows in seen.values()) - 1
    changes = lensed_spectra_derivative(
        lenses.sky.unlensed,
        stack.windows["pp"],
        lmax,
        order=order,
        spectra={*map(spectrum_of, seen)},
        quick=quick,
    )
    return {
        (a, b): binned_overlap(changes[spectrum_of(a)][stack.rows[b]], seen[a])
        for a, b in product(seen, variances)
    }


def _isw(cmb: Mapping[str, Block], lensing: Mapping[str, LensingBlock]) -> Term:
    """Return Eq. F3."""
    term = {}
    for a, b in product(cmb, lensing):
        if spectrum_of(a) != "bb":
            windows, unlensed = lensing[b].windows, lensing[b].lenses.sky.unlensed
            first, second = (unlensed[f + "p"][: windows.shape[1]] for f in spectrum_of(a))
            term[a, b] = binned_overlap(_per_mode(windows) * first * second, cmb[a].windows)
    return term


def _per_mode(windows: Array) -> Array:
    return np.asarray(windows * 2 / (2 * np.arange(windows.shape[1]) + 1))


def _as_terms(pair: _Pair, matrices: Mapping[str, Array]) -> Terms:
    return {label: {pair: matrix} for label, matrix in matrices.items()}
