"""Data sets that an earlier version made with numbers now known to be off."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from cmblenslike.dataset import DataSet


class OutdatedDataSetWarning(UserWarning):
    """A data set opens with its stored numbers, but should be made again."""


def known_faults(dataset: DataSet) -> Iterator[str]:
    """Yield what is wrong with ``dataset``, going by the version and the command that made it."""
    record = dataset.provenance
    version = record.get("versions", {}).get("cmblenslike")
    command, settings = record.get("command"), record.get("settings", {})
    if version == "0.2.0" and command == "build" and _allowed_harmful_mismatch(settings):
        yield "`mismatch_allowed` let its maps differ from settings on which its results rest"
    if version == "0.2.0" and command == "build":
        if any("data" in split for split in settings["splits"]) and _ends_too_soon(dataset):
            yield "its last CMB bins hold power that the mask brought from past their windows"
        if "simulations_excess" in dataset.terms and settings["simulations"]["count"] < 40:
            yield "its `mixed` errors, from so few simulations, can be far too small"
    is_uncertain = settings.get("published") or (command == "build" and settings.get("foregrounds"))
    has_nuisances = any(block.parameters for block in dataset.blocks.values())
    if version in ("0.1.0", "0.2.0") and is_uncertain and has_nuisances:
        yield "earlier runs held its calibrations or foregrounds fixed, for want of their priors"
    if version != "0.1.0":
        return
    if command == "build":
        yield "a build's means and errors can be wrong at low noise and behind a mask"
    has_lensing = "pp" in dataset.blocks
    if command == "forecast" and has_lensing and settings.get("derivative_order") != "first":
        yield "its lensing errors are too small"
    if "noise_cross" in dataset.terms or "n0_variance" in dataset.terms:
        yield "its fixed N0 does not follow the CMB spectra"
    alone = dataset.lensing_alone
    if alone and "D4" in dataset.terms and _has_own_marginalization(alone):
        yield "its errors with cmb_marginalized are too large"


def _allowed_harmful_mismatch(settings: Mapping[str, Any]) -> bool:
    """Tell whether a build of real maps could accept more than noise that only set weights."""
    allowed, split = settings.get("mismatch_allowed"), settings.get("splits", [{}])[0]
    if not allowed or "data" not in split:
        return False
    if settings.get("cmb"):
        harmless = "simulations" in split and settings["covariance"] != "analytic"
    else:
        harmless = "simulations" in split or settings["simulations"].get("power_matching")
    return allowed == "any" or not harmless


def _ends_too_soon(dataset: DataSet) -> bool:
    """Tell whether the windows end at lmax + 128, and their last 64 multipoles still matter."""
    end, names = dataset.provenance["settings"]["lmax"] + 128, dataset.cmb_names
    if not (names and dataset.fiducial) or dataset.blocks[names[0]].windows.shape[1] != end + 1:
        return False
    lensed = dataset.fiducial.lensed
    shorter = {name: cl * (np.arange(len(cl)) <= end - 64) for name, cl in lensed.items()}
    change = dataset.predict(lensed) - dataset.predict(shorter)
    shifts = (change / np.sqrt(np.diag(dataset.covariance())))[: dataset.lensing_rows.start]
    return bool(np.abs(shifts).max() > 0.1)


def _has_own_marginalization(alone: DataSet) -> bool:
    """Tell whether we marginalized the block. A published one has no term for that."""
    return any(matrix.any() for matrix in alone.terms.get("cmb_marginalization", {}).values())
