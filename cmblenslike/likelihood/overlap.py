"""Telling whether two likelihoods hold the same data."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any, Self

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.dataset import DataSet
from cmblenslike.theory.spectra import Array

_SAME = 1e-5  # Copies in text or in single precision agree to this.
_CMB = ("tt", "te", "ee")
# Parts of the class and file names of other people's likelihoods of Planck's data. PR4's
# ISW-lensing likelihoods are not among them, since they subtract the TT and lensing that they use.
_PLANCK_LENSING = ("planck_2018_lensing", "planckpr4lensing.planckpr4lensing", "consext8")
_PLANCK_HIGH_ELL = ("planck_2018_highl", "planck_npipe_highl", "planck_pliklite", "hillipop")
_OUR_PLANCK = ("cmblenslike.planck", "cmblenslike.likelihood.cobaya_planck")


@dataclass(frozen=True, eq=False)
class Measurement:
    """What identifies one block of a data set, by the first and last multipole of each bin."""

    values: dict[tuple[int, int], float]
    variances: dict[tuple[int, int], float]
    used: set[tuple[int, int]]
    has_scatter: bool
    """Forecasts without scatter have the same values for every experiment."""

    def overlaps(self, other: Self) -> bool:
        """Tell whether both are one measurement, and use a bin of it in common."""
        common = self.values.keys() & other.values.keys()

        def agree(first: Mapping[Any, float], second: Mapping[Any, float]) -> bool:
            return all(abs(first[b] - second[b]) <= _SAME * abs(first[b]) for b in common)

        return (
            bool(self.used & other.used)
            and agree(self.values, other.values)
            and (self.has_scatter or agree(self.variances, other.variances))
        )

    def is_among(self, bandpowers: Array) -> bool:
        """Tell whether bins in use are among unlabelled ``bandpowers``: D_l, C_l or C_L^kappa."""
        values = np.array([self.values[label] for label in self.used])
        centres = np.mean(list(self.used), axis=1)
        forms = (values, values * 2 * np.pi / (centres * (centres + 1)), values * np.pi / 2)
        found = (np.isclose(f[:, None], bandpowers, rtol=_SAME, atol=0).any(axis=1) for f in forms)
        # Among hundreds of bins, a few agree by chance.
        return self.has_scatter and max(map(np.sum, found)) >= max(3, len(values) / 5)


def measurements(whole: DataSet, used: DataSet) -> dict[str, Measurement]:
    """Describe each block of ``used``, which is what a likelihood's options leave of ``whole``."""
    found = {}
    for name, part in used.parts.items():
        if name == "tau_nl":
            assert whole.tau_nl is not None
            values, variance = whole.tau_nl.estimates, np.diag(whole.tau_nl.covariance)
            residuals = values - np.median(values)
        else:
            values = whole.blocks[name].values
            own = [term[name, name] for term in whole.terms.values() if (name, name) in term]
            variance = np.sum([np.diag(matrix) for matrix in own], axis=0)
            residuals = values - _fiducial_bandpowers(whole, name)
        labels = _labels(whole.parts[name])
        found[name] = Measurement(
            values=dict(zip(labels, values, strict=True)),
            variances=dict(zip(labels, variance, strict=True)),
            used=set(_labels(part)) & set(labels),
            has_scatter=bool(np.max(residuals**2 / variance) > 1e-6),
        )
    return found


def _labels(part: Any) -> list[tuple[int, int]]:
    return list(zip(part.bins.ell_min.tolist(), part.bins.ell_max.tolist(), strict=True))


def _fiducial_bandpowers(dataset: DataSet, name: str) -> Array | float:
    """Return what a block would hold without scatter, which only a simulated one can."""
    if not dataset.simulated or dataset.fiducial is None:
        return 0.0
    return dataset.blocks[name].predict(name, dataset.fiducial.lensed)


def published_bandpowers(likelihood: Any) -> Array:
    """Return the data of cobaya's plik_lite or CMBlikes, or of ACT's lensing likelihoods."""
    data = getattr(likelihood, "data", None)
    arrays = [getattr(likelihood, name, None) for name in ("X_data", "bandpowers")]
    arrays.append(data.get("data_binned_clkk") if isinstance(data, Mapping) else None)
    return np.concatenate([[], *(a.ravel() for a in arrays if isinstance(a, np.ndarray))])


def counted_twice(first: str, second: str, data: str) -> InputError:
    """Return the error for two likelihoods that both hold ``data``."""
    return InputError(
        f"{second} also holds {data}, which would be counted twice beside {first}. Remove one, or "
        "give them different parts with `use` or `ell_range`"
    )


def require_planck_once(blocks: Mapping[str, Any], classes: Mapping[str, type]) -> None:
    """Refuse our Planck likelihood beside another analysis of the same Planck maps.

    ``blocks`` is the ``likelihood`` block of a cobaya input. A likelihood that is not in
    ``classes`` is known by its names alone, so that nothing is imported.
    """
    options = {name: block if isinstance(block, Mapping) else {} for name, block in blocks.items()}
    origins = {name: _origin(name, options[name], classes.get(name)) for name in blocks}
    ours = {name for name in blocks if any(mark in origins[name].lower() for mark in _OUR_PLANCK)}
    for first, second in permutations(blocks, 2):
        if first in ours and second not in ours:
            theirs = _planck_blocks(origins[second], options[second])
            use = str(options[first].get("use") or (*_CMB, "pp")).lower()
            if shared := [block for block in theirs if block in use]:
                raise counted_twice(first, second, f"Planck's {', '.join(shared)}")


def _origin(name: str, options: Mapping[str, Any], cls: type | None) -> str:
    """Return the full names of a likelihood's class, last, and of its bases."""
    cls = cls or options.get("external")
    if isinstance(cls, type):
        return " ".join(f"{base.__module__}.{base.__name__}" for base in reversed(cls.__mro__))
    return str(options.get("class") or name)


def _planck_blocks(origin: str, options: Mapping[str, Any]) -> list[str]:
    """Return the blocks of Planck's data that another author's likelihood holds."""
    names = f"{origin} {Path(str(options.get('dataset_file'))).name}".lower()
    # The likelihoods of ACT's lensing, alone or with SPT's, add PR4's in these variants.
    with_act = "actplanck" in str(options.get("variant")).lower()
    if with_act or any(mark in names for mark in _PLANCK_LENSING):
        return ["pp"]
    if not any(mark in names for mark in _PLANCK_HIGH_ELL):
        return []
    chosen = (options.get("dataset_params") or {}).get("use_cl")
    # plik_lite may be told its spectra. Otherwise they are in the name of the class, as in TTTEEE.
    stated = str(chosen).upper() if chosen and "lite" in names else origin.rpartition(".")[2]
    return [block for block in _CMB if block.upper() in stated] or list(_CMB)
