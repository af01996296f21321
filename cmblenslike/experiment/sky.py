"""Where on the sky each measurement lies, and how much any two of them overlap.

A footprint is the sky of one experiment's CMB spectra or of its lensing: ``act.cmb`` and
``act.lensing``, or ``cmb`` and ``lensing`` if the experiment has no name.

A spectrum of a field that is weighted by w has the variance of the sky fraction
f = <w^2>^2 / <w^4>, where <> is the mean over the sphere. Two spectra have their full-sky
covariance times <w^2 w'^2> / (<w^2> <w'^2>), which is overlap / (f f'). For the CMB, w is the
mask. A reconstruction is quadratic in the masked maps, so its w is the mask's square.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Discriminator, Field, Tag, model_validator

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.base.settings import ExistingPath, LowerCase, Settings, SkyFraction
from cmblenslike.theory.block_names import block_name, experiment_of, spectrum_of

_ROUNDING = 1e-9
_POWER_OF_MASK = {"cmb": 2, "lensing": 4}  # That which weights a spectrum.


class MaskFile(Settings):
    """The mask of a map, with its apodization: a HEALPix FITS file of weights from 0 to 1.

    A bare path will do where the header says everything.
    """

    file: ExistingPath
    """Its path."""
    column: str | None = None
    """The mask's column, in a file that holds several."""
    ordering: str | None = None
    """RING or NESTED."""
    frame: Annotated[Literal["galactic", "ecliptic", "equatorial"], LowerCase] | None = None
    """Its coordinates. They are needed only to compare it with another mask."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: object) -> object:
        return {"file": value} if isinstance(value, str | Path) else value


def _kind_of_sky(value: object) -> str:
    if isinstance(value, str):
        try:
            float(value)  # YAML reads 4e-2 as text.
        except ValueError:
            return "mask"
    return "mask" if isinstance(value, Mapping | Path | MaskFile) else "fraction"


Sky = Annotated[
    Annotated[SkyFraction, Tag("fraction")] | Annotated[MaskFile, Tag("mask")],
    Discriminator(_kind_of_sky),
]
"""A sky fraction, or a mask."""
Overlap = Annotated[float, Field(ge=0, le=1)]
_Name = Annotated[str, LowerCase]


class OverlapSettings(Settings):
    """The fraction of the whole sky that two footprints have in common."""

    between: tuple[_Name, _Name]
    """Each is a footprint, such as ``act.cmb``, or an experiment, which stands for both of its."""
    fraction: Overlap
    """It is 0 if they lie apart."""


class ExperimentSky(Settings):
    """Where an experiment measures the CMB spectra and its reconstructions.

    One fraction or one mask stands for both, which then overlap wholly.
    """

    cmb: Sky
    """The sky fraction or the mask of the CMB spectra."""
    lensing: Sky
    """That of the reconstructions."""
    overlap: Overlap | None = None
    """The fraction of the whole sky in both. Two masks give their own."""

    @model_validator(mode="before")
    @classmethod
    def _from_one_sky(cls, value: object) -> object:
        if isinstance(value, Mapping) and "file" not in map(str.lower, map(str, value)):
            return value
        overlap = value if _kind_of_sky(value) == "fraction" else None
        return {"cmb": value, "lensing": value, "overlap": overlap}

    def footprints(
        self, experiment: str = ""
    ) -> tuple[dict[str, float | MaskFile], list[OverlapSettings]]:
        """Return the same as the two arguments of `Footprints.from_settings`."""
        cmb, lensing = block_name(experiment, "cmb"), block_name(experiment, "lensing")
        skies = {cmb: self.cmb, lensing: self.lensing}
        if self.overlap is None:
            return skies, []
        return skies, [OverlapSettings(between=(cmb, lensing), fraction=self.overlap)]


@dataclass(frozen=True)
class Footprints:
    """The sky fraction of each footprint, and the overlaps that are known."""

    fractions: Mapping[str, float]
    overlaps: Mapping[frozenset[str], float]

    @classmethod
    def from_settings(
        cls, skies: Mapping[str, float | MaskFile], overlaps: Sequence[OverlapSettings] = ()
    ) -> Self:
        """Read the masks, and gather the overlaps.

        Two masks give their own overlap, and the full sky overlaps everything, unless ``overlaps``
        says otherwise. There, an entry that names footprints holds over one that names experiments.

        Parameters
        ----------
        skies
            The sky fraction or the mask of each footprint, by its name.
        overlaps
            The stated overlaps.

        Raises
        ------
        InputError
            If a mask cannot be read, or an overlap names nothing, is given twice, or is impossible.
        """
        stated = _stated(skies, overlaps)
        masks = {name: sky for name, sky in skies.items() if isinstance(sky, MaskFile)}
        measured = _from_masks(masks) if masks else {}
        fractions = {
            name: measured[frozenset([name])] if isinstance(sky, MaskFile) else sky
            for name, sky in skies.items()
        }
        for pair, overlap in stated.items():
            _require_possible({name: fractions[name] for name in sorted(pair)}, overlap)
        implied = {
            frozenset((a, b)): fractions[b]
            for a, b in product(fractions, repeat=2)
            if a == b or fractions[a] == 1
        }
        return cls(fractions, implied | measured | stated)

    def fraction(self, name: str) -> float:
        """Return the sky fraction of a footprint. For a mask it is <w^2>^2 / <w^4>."""
        return self.fractions[name]

    def overlap(self, first: str, second: str) -> float:
        """Return the fraction of the sky in both footprints.

        Raises
        ------
        InputError
            If it was neither stated nor implied.
        """
        if (pair := frozenset((first, second))) not in self.overlaps:
            raise InputError(
                f"overlaps: the overlap of {first} and {second} is needed. Give both as masks, or "
                f"add {{between: [{first}, {second}], fraction: ...}}, with 0 if they lie apart"
            )
        return self.overlaps[pair]

    def scale(self, first: str, second: str) -> float:
        """Return overlap / (f f'), which takes a full-sky covariance to that of two footprints."""
        return self.overlap(first, second) / (self.fractions[first] * self.fractions[second])


def is_possible_overlap(first: float, second: float, overlap: float) -> bool:
    """Tell whether two parts of the sky of these sizes can have this overlap."""
    return first + second - 1 - _ROUNDING <= overlap <= min(first, second) + _ROUNDING


def _require_possible(fractions: Mapping[str, float], overlap: float) -> None:
    first, second = fractions.values()
    if not is_possible_overlap(first, second, overlap):
        sizes = " and ".join(f"{name} ({fraction:.4g})" for name, fraction in fractions.items())
        raise InputError(
            f"overlaps: {sizes} cannot overlap by {overlap:g}, but only by "
            f"{max(first + second - 1, 0):.4g} to {min(first, second):.4g}"
        )


def _stated(
    footprints: Mapping[str, object], overlaps: Sequence[OverlapSettings]
) -> dict[frozenset[str], float]:
    """Return the stated overlap of each pair of different footprints."""
    members = {name: [name] for name in footprints}
    for experiment in filter(None, map(experiment_of, footprints)):
        members[experiment] = [name for name in footprints if experiment_of(name) == experiment]
    # For each pair, the fractions by how many of an entry's two names are footprints.
    found: dict[frozenset[str], dict[int, float]] = {}
    for entry in overlaps:
        for name in entry.between:
            require_choice("overlaps: unknown experiment or footprint", name, members)
        rank = sum(name in footprints for name in entry.between)
        for a, b in product(*(members[name] for name in entry.between)):
            by_rank = found.setdefault(frozenset((a, b)), {})
            if a != b and by_rank.setdefault(rank, entry.fraction) != entry.fraction:
                raise InputError(
                    f"overlaps: {a} and {b} are given both {by_rank[rank]:g} and {entry.fraction:g}"
                )
    return {pair: by_rank[max(by_rank)] for pair, by_rank in found.items() if by_rank}


def _from_masks(masks: Mapping[str, MaskFile]) -> dict[frozenset[str], float]:
    """Return the overlap of every two of these footprints, and of each with itself."""
    from cmblenslike.experiment.mask_files import on_one_grid  # It loads healpy and astropy.

    read, weights = on_one_grid(list(dict.fromkeys(masks.values()))), {}
    for name, file in masks.items():
        weight = read[file] ** _POWER_OF_MASK[spectrum_of(name)]
        # In this unit, the mean of a product of two weights is their overlap.
        weights[name] = weight * float(weight.mean(dtype=float) / np.mean(weight**2, dtype=float))
    return {
        frozenset((a, b)): float(np.mean(weights[a] * weights[b], dtype=float))
        for a, b in combinations_with_replacement(weights, 2)
    }
