"""The shape of the cross-covariance, and two ways to remove it (Schmittfull et al. Sec. V B)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.base.precision import precision_matrix
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import Bandpowers, stacked
from cmblenslike.theory.block_names import spectrum_of
from cmblenslike.theory.spectra import Array, padded
from cmblenslike.theory.terms import split_term

# A mode with this many times its own variance counts for nothing, and the rest stays invertible.
_PROJECTED_VARIANCE = 1e7


@dataclass(frozen=True, eq=False)
class RankOne:
    """E8 as ``singular_values[0]`` times the outer product of ``cmb`` and ``lensing`` (Eq. 46)."""

    singular_values: Array
    """All of them, in uK^2. For narrow bins they are those of single multipoles."""
    lensing: Array
    """u at each lensing bandpower. Its squares, summed over multipoles, give one."""
    cmb: Array
    """The same for v."""


def rank_one(dataset: DataSet, spectrum: str = "tt") -> RankOne:
    """Decompose E8 into its singular vectors, of which the first is nearly all (Eq. 46).

        cov(lensing at L, CMB at l) = lambda_1 u_L v_l + ...

    Each bandpower is weighted by the square root of its width, so that the result does not depend
    on the bins if they are narrow. The sign of u is chosen to make it mostly positive.

    Parameters
    ----------
    dataset
        A data set with the term ``E8``.
    spectrum
        The CMB spectrum whose covariance with lensing is decomposed. Several experiments' blocks
        are laid end to end, unless one is named, as in ``act.tt``.

    Raises
    ------
    InputError
        If the data set has no E8 for that spectrum.
    """
    coupled = {name for blocks in dataset.terms.get("E8", {}) for name in blocks}
    if spectrum not in {*coupled, *map(spectrum_of, coupled)} - {"pp"}:
        raise InputError(f"this data set has no term E8 between {spectrum} and pp")
    pair = dataset.select([spectrum, "pp"])
    cmb_rows, lensing_rows = slice(pair.lensing_rows.start), pair.lensing_rows
    e8 = pair.covariance(["E8"])[cmb_rows, lensing_rows]
    widths = np.sqrt(np.concatenate([block.bins.widths for block in pair.blocks.values()]))
    rows, columns = widths[cmb_rows], widths[lensing_rows]
    cmb, singular_values, lensing = np.linalg.svd(e8 * np.outer(rows, columns), full_matrices=False)
    sign = np.sign(lensing[0].sum())
    return RankOne(singular_values, sign * lensing[0] / columns, sign * cmb[:, 0] / rows)


def projected(dataset: DataSet, spectrum: str = "tt") -> DataSet:
    """Return the data set with `rank_one`'s u projected out of the lensing bandpowers.

    A new term, ``projection``, gives that mode a huge variance. The CMB blocks stay as they are,
    but the lensing loses much of its power (Sec. V D 2).

    Parameters
    ----------
    dataset
        A data set with the term ``E8``.
    spectrum
        The CMB spectrum whose E8 gives the mode.

    Raises
    ------
    InputError
        If the data set has no E8 for that spectrum.
    """
    mode, alone = rank_one(dataset, spectrum).lensing, dataset.select(["pp"])
    information = mode @ precision_matrix(alone.covariance(), "the covariance of pp") @ mode
    term = split_term(np.outer(mode, mode) * _PROJECTED_VARIANCE / information, alone.slices)
    return replace(dataset, terms={**dataset.terms, "projection": term}, lensing_alone=None)


def delensed(dataset: DataSet) -> DataSet:
    """Return the data set whose CMB bandpowers have lost the part that follows the lensing ones.

    For CMB bandpowers c and lensing bandpowers p, Eqs. 50 and 51 are

        c -> c - A (p - p_fiducial),    A = cov(c, p) cov(p, p)^-1.

    The paper calls this delensing. It only recombines bandpowers and gains no information, unlike
    the delensing of maps in `cmblenslike.theory.delensing`.

    The predictions change with the values, so the likelihood stays the same with no cross block.
    The covariance becomes one term, ``delensed``. Each CMB block now mixes in the lensing blocks'
    spectra, so the result keeps the experiments' own calibrations only if all blocks agree on them.

    Parameters
    ----------
    dataset
        A data set with fiducial spectra, and both CMB and lensing bandpowers.

    Raises
    ------
    InputError
        If the data set lacks one of those, or its maps are delensed.
    """
    if not (dataset.cmb_names and dataset.lensing_names) or dataset.fiducial is None:
        raise InputError("delensing needs fiducial spectra, and both CMB and lensing bandpowers")
    if dataset.delensed_names:
        raise InputError(
            f"Eq. 50 is for lensed bandpowers, but {', '.join(dataset.delensed_names)} are from "
            "delensed maps"
        )
    covariance, places, alone = dataset.covariance(), dataset.slices, dataset.select(["pp"])
    cross, own = covariance[:, dataset.lensing_rows], alone.covariance()
    gain = cross @ precision_matrix(own, "the covariance of pp")
    lensing, mean = stacked(list(alone.blocks.values())), alone.predict(dataset.fiducial.lensed)
    cmb = {name: places[name] for name in dataset.cmb_names}
    blocks = {n: _less(dataset.blocks[n], gain[rows], lensing, mean) for n, rows in cmb.items()}
    calibration = _common_calibration(dataset)
    blocks = {n: replace(b, calibration=calibration) for n, b in {**blocks, **alone.blocks}.items()}
    term = split_term(covariance - gain @ cross.T, cmb) | split_term(own, alone.slices)
    return replace(dataset, blocks=blocks, terms={"delensed": term}, sample_sizes={})


def _common_calibration(dataset: DataSet) -> dict[str, Mapping[str, float]]:
    """Return each spectrum's calibration, or none at all unless every block has the same."""
    common: dict[str, Mapping[str, float]] = {}
    for name, block in dataset.blocks.items():
        if block.calibration.keys() & block.templates.keys():
            return {}
        for spectrum, _ in block.linear_parts(name):
            powers = block.calibration.get(spectrum, {})
            if common.setdefault(spectrum, powers) != powers:
                return {}
    return common


def _less(block: Bandpowers, gain: Array, lensing: Bandpowers, mean: Array) -> Bandpowers:
    """Subtract ``gain`` times the lensing bandpowers' excess over ``mean``."""
    corrections = dict(block.corrections)
    for source, rows in lensing.linear_parts("pp"):
        parts = corrections.get(source, np.zeros((len(block), 1))), -gain @ rows
        lmax = max(part.shape[1] for part in parts) - 1
        corrections[source] = padded(parts[0], lmax) + padded(parts[1], lmax)
    templates = dict(block.templates)
    for label, template in lensing.templates.items():
        templates[label] = templates.get(label, 0) - gain @ template
    own, other = (0 if part.offset is None else part.offset for part in (block, lensing))
    return replace(
        block,
        values=block.values - gain @ (lensing.values - mean),
        corrections=corrections,
        offset=own - gain @ (other - mean),
        templates=templates,
    )
