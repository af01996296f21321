"""What a build measures, and on how many skies."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.build.reconstruction import (
    LensingReconstruction,
    ModulationReconstruction,
    Reconstruction,
)
from cmblenslike.build.sims import Form, Sims
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.cosmology import Fiducial

FEWEST_SIMULATIONS = 8


class HeldOut(NamedTuple):
    """Further simulated skies, which serve for no bias or covariance and test what is recovered."""

    count: int  # type: ignore[assignment]
    truth: Hashable
    """What `Sims.held_out` is given. For our own skies it is a `Truth`."""
    form: Form | None = None
    """Where their power ends, if not as the simulations' does: ``maps`` for another code's maps."""


@dataclass(frozen=True, eq=False)
class Analysis:
    """The stages of a build, and what is wanted of them. A `Pipeline` is one that can be run."""

    sims: Sims
    """The skies that give the CMB spectra. Their model is the data set's fiducial one."""
    _: KW_ONLY
    count: int
    """The number of simulations."""
    cmb: Mapping[str, Bins] = field(default_factory=dict)
    """The bins of each CMB spectrum that is wanted, out of ``tt``, ``te``, ``ee`` and ``bb``."""
    reconstructions: Mapping[str, Reconstruction] = field(default_factory=dict)
    """By their names. Those that share a `Sims` share each sky, and likewise for a filter."""
    lensing: str | None = None
    """The name of the `LensingReconstruction` that is the data set's block, if any is."""
    tau_nl: str | None = None
    """The same for a `ModulationReconstruction`."""
    comparisons: Sequence[tuple[str, str]] | None = None
    """The pairs whose difference is a null test: by default, each with the first of its kind."""
    covariance: Literal["mixed", "simulations", "analytic"] = "mixed"
    held_out: Sequence[HeldOut] = ()
    blind: bool | None = None
    """True seals the results. A store that has served a blind build needs true or false."""
    other_noise_allowed: bool = False
    """Whether the maps' noise may be far from the instrument's, where no result depends on it."""
    fewest_modes: Mapping[str, int] = field(default_factory=dict)
    """By the name of a spectrum or reconstruction, the least in a bin, if that is not 20."""
    provenance: Mapping[str, Any] | None = None
    """What the data set records as its settings: by default, the stages' keys."""

    def __post_init__(self) -> None:
        if self.count < FEWEST_SIMULATIONS:
            raise InputError(f"count: a build needs at least {FEWEST_SIMULATIONS} simulations")
        if not (self.cmb or self.lensing or self.tau_nl):
            raise InputError("give at least one of cmb, lensing and tau_nl")
        instrument = self.sims.instrument
        for name, bins in self.cmb.items():
            require_choice(
                "cmb", name, ["tt", "te", "ee", "bb"] if instrument.polarized else ["tt"]
            )
            if bins.lmax > instrument.lmax:
                raise InputError(
                    f"cmb.{name} reaches l = {bins.lmax}, past lmax = {instrument.lmax}"
                )
        blocks = (self.lensing, LensingReconstruction), (self.tau_nl, ModulationReconstruction)
        for block, kind in blocks:
            if block is not None:
                names = [
                    name for name, own in self.reconstructions.items() if isinstance(own, kind)
                ]
                require_choice(f"the block's {kind.__name__}", block, names)
                if not self.reconstructions[block].sims.has_sky:
                    raise InputError(
                        f"{block} is reconstructed from a difference of maps, which holds no sky. "
                        "It can be a null test, but not the data set's block"
                    )
        for name in (name for pair in self.comparisons or () for name in pair):
            require_choice("comparisons", name, self.reconstructions)
        for name, own in self.reconstructions.items():
            if own.sims.model.fiducial is not self.fiducial:
                raise InputError(f"the sims of {name} must have the same fiducial as the others")
            if isinstance(own, ModulationReconstruction) and own.modulated > self.count:
                raise InputError(f"{name}.modulated cannot exceed the count of simulations")

    def with_sims(self, sims: Sims) -> Self:
        """Return it with other skies in place of `sims`. They must have the same instrument."""
        named = dict(self.reconstructions)
        for name, own in named.items():
            if own.sims is self.sims:
                named[name] = replace(own, sims=sims)
            elif self.sims in own.sims.observed:
                raise InputError(f"the skies of {name} wrap the old ones: make it again")
        return replace(self, sims=sims, reconstructions=named)

    @property
    def fiducial(self) -> Fiducial:
        """The model that the simulations follow."""
        return self.sims.model.fiducial

    @property
    def compared_pairs(self) -> Sequence[tuple[str, str]]:
        """The `comparisons`, or their default."""
        if self.comparisons is not None:
            return self.comparisons
        named = self.reconstructions
        firsts = {
            own.source: name for name, own in reversed(list(named.items())) if own.sims.has_sky
        }
        pairs = [(name, firsts.get(own.source, name)) for name, own in named.items()]
        return [(name, first) for name, first in pairs if name != first]

    @property
    def every_sims(self) -> list[Sims]:
        """That of the CMB spectra and those of the reconstructions, each once."""
        return list(
            dict.fromkeys([self.sims, *(own.sims for own in self.reconstructions.values())])
        )

    @property
    def observed(self) -> list[Sims]:
        """The maps that are read or simulated, each once."""
        return list(dict.fromkeys(own for sims in self.every_sims for own in sims.observed))
