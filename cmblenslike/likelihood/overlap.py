"""Telling whether two likelihoods hold the same data."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations, product
from typing import Any, Self

import numpy as np

import cmblenslike
from cmblenslike.base.errors import InputError
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import Bandpowers
from cmblenslike.likelihood.other_likelihoods import blocks_of
from cmblenslike.theory.block_names import experiment_of, spectrum_of
from cmblenslike.theory.spectra import Array

_SAME = 1e-5  # Copies in text or in single precision agree to this.
_TITLES = {"planck": "Planck", "act": "ACT", "spt3g": "SPT-3G"}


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
    return dataset.blocks[name].predict(name, dataset.fiducial.lensed, dataset.fiducial.unlensed)


def same_data(ours: Mapping[str, Measurement], theirs: Mapping[str, Measurement]) -> list[str]:
    """Name those of our blocks that are among theirs, under whatever name and labels of bins."""

    def is_in(one: Measurement, other: Measurement) -> bool:
        return one.overlaps(other) or one.is_among(np.array([other.values[b] for b in other.used]))

    return [
        name
        for name, one in ours.items()
        if any(is_in(one, theirs[n]) for n in theirs if spectrum_of(n) == spectrum_of(name))
    ]


def same_sky(first: DataSet, second: DataSet) -> Iterator[tuple[Bandpowers, Bandpowers]]:
    """Yield the pairs of published blocks that measure the same modes of the sky.

    Planck, ACT and SPT-3G all overlap. One experiment's different spectra may be used apart.
    """
    for one, other in product(first.blocks.values(), second.blocks.values()):
        # Some releases give one multipole to both of two neighbouring bins.
        starts = np.maximum.outer(one.bins.ell_min, other.bins.ell_min)
        ends = np.minimum.outer(one.bins.ell_max, other.bins.ell_max)
        are_cmb = "pp" not in (one.spectrum, other.spectrum)
        is_alike = one.spectrum == other.spectrum or (
            are_cmb and one.experiment != other.experiment
        )
        if is_alike and (starts < ends).any():
            yield one, other


def published_bandpowers(likelihood: Any) -> Array:
    """Return the data of cobaya's plik_lite or CMBlikes, of ACT's likelihoods, or of candl's."""
    data = getattr(likelihood, "data", None)
    arrays = [getattr(likelihood, name, None) for name in ("X_data", "bandpowers", "data_vec")]
    arrays.append(getattr(getattr(likelihood, "candl_like", None), "data_bandpowers", None))
    arrays.append(data.get("data_binned_clkk") if isinstance(data, Mapping) else None)
    return np.concatenate([[], *(np.asarray(a).ravel() for a in arrays if hasattr(a, "__array__"))])


def counted_twice(first: str, second: str, data: str) -> InputError:
    """Return the error for two likelihoods that both hold ``data``."""
    return InputError(
        f"{second} also holds {data}, which would be counted twice beside {first}. Remove one, or "
        "give them different parts with `use` or `ell_range`"
    )


def require_published_once(blocks: Mapping[str, Any], classes: Mapping[str, type]) -> None:
    """Refuse `Published` or `Planck` beside another author's analysis of the same maps.

    ``blocks`` is the ``likelihood`` block of a cobaya input. Another author's likelihood that is
    not in ``classes`` is known by its names alone, so that nothing of it is imported.
    """
    options = {name: block if isinstance(block, Mapping) else {} for name, block in blocks.items()}
    found = {name: classes.get(name) or _class_of(name, options[name]) for name in blocks}
    for first, second in permutations(blocks, 2):
        if counted_blocks := getattr(found[first], "counted_blocks", None):
            theirs = blocks_of(found[second], options[second])
            if shared := [block for block in counted_blocks(options[first]) if block in theirs]:
                raise counted_twice(first, second, in_words(shared))
        # A chain keeps a digest of each of our likelihoods' data in its version.
        digest = str(options[first].get("version"))
        if re.search(r"\+[0-9a-f]{16}$", digest) and digest == options[second].get("version"):
            raise counted_twice(first, second, "the very same data")


def _class_of(name: str, options: Mapping[str, Any]) -> type | str:
    """Return a likelihood's class if that is given or is one of ours, and else its name."""
    if isinstance(external := options.get("external"), type):
        return external
    name = str(options.get("class") or name)
    own_name = name.rpartition(".")[2]
    is_ours = name.startswith("cmblenslike.") and own_name in cmblenslike.__all__
    return getattr(cmblenslike, own_name) if is_ours else name


def in_words(blocks: Collection[str]) -> str:
    """Describe published blocks, as in "Planck's tt, te and ACT's pp"."""
    spectra: dict[str, list[str]] = {}
    for block in blocks:
        spectra.setdefault(_TITLES.get(name := experiment_of(block), name), []).append(
            spectrum_of(block)
        )
    return " and ".join(f"{title}'s {', '.join(names)}" for title, names in spectra.items())
