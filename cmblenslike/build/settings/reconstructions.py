"""The settings of one reconstruction of a build: of lensing, a modulation or a rotation."""

from collections.abc import Mapping
from math import ceil
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias, get_args

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from cmblenslike.base.errors import require_choice
from cmblenslike.base.settings import LowerCase, Multipole, as_list
from cmblenslike.build.reconstruction import N0Kind
from cmblenslike.build.settings.maps import MAIN_MAPS
from cmblenslike.build.settings.names import SOURCES, Name
from cmblenslike.build.settings.simulations import Count
from cmblenslike.experiment.settings import (
    BinSettings,
    EstimatorSettings,
    LensingSettings,
    ModulationSettings,
)
from cmblenslike.theory.estimator import Fields
from cmblenslike.theory.splits import Pairing, lensing_pairing, modulation_pairing


def _rounded_up(estimator: EstimatorSettings, needed: int, step: int) -> int:
    """Round a reconstruction's reach up, so that small changes of bins reuse the stored work."""
    return min(ceil(needed / step) * step, 2 * estimator.cmb_lmax - 1)


class _Named(EstimatorSettings):
    """What sets one reconstruction apart from the others of a build."""

    key: ClassVar[str]
    """The settings' key of its source's block."""

    name: Name | None = None
    """Unset, it is the key under which the reconstruction stands."""
    maps: Name = MAIN_MAPS
    """Which of the build's ``maps`` it is made from."""
    compared_with: Annotated[tuple[Name, ...], BeforeValidator(as_list)] | None = None
    """Those that it is tested against. Unset, the one it is ``like``, or its source's block."""

    @property
    def label(self) -> str:
        """Its name, if it is a block."""
        return self.name or self.key

    @property
    def estimators(self) -> list[Fields]:
        """The fields of its estimator, and then those of any second one."""
        return [self.estimator]


class _Binned(_Named):
    """A reconstruction whose power is taken in bins."""

    bins: BinSettings
    """The bins in L."""
    across_splits: bool | None = None
    """Whether its legs are from different splits, rather than from their coadd.

    With four splits or more that is the cross-only estimator, and the default.
    """
    map_lmax: Multipole | None = None
    """The last L of its exported map. Unset, that of the bins."""

    @model_validator(mode="after")
    def _check_map_lmax(self) -> Self:
        lowest, highest = self.bins.bins.lmax, 2 * self.cmb_lmax - 1
        if self.map_lmax is not None and not lowest <= self.map_lmax <= highest:
            raise ValueError(
                f"map_lmax must be from the end of the bins, {lowest}, to {highest}, which is just "
                "below twice the last CMB multipole"
            )
        return self

    @property
    def lmax(self) -> int:
        """The highest L that is reconstructed and stored."""
        return _rounded_up(self, self.map_lmax or self.bins.bins.lmax, 128)

    def pairing(self, splits: int) -> Pairing:
        """Return how it takes its legs from this many splits."""
        return lensing_pairing(splits, self.across_splits)


class BuildLensingSettings(LensingSettings, _Binned):
    """A lensing reconstruction from maps, with the keys of a forecast's and these."""

    key = "lensing"
    source: Annotated[Literal["lensing"], LowerCase] = "lensing"
    """What is reconstructed."""
    n0: Annotated[N0Kind, LowerCase] = "realization_dependent"  # type: ignore[assignment]
    """The Gaussian bias that is subtracted from the data's power.

    - ``realization_dependent``: from the data paired with each simulation.
    - ``empirical``: from the data's own filtered spectra (Schmittfull et al. Eq. 17).
    - ``monte_carlo``: from pairs of simulations.
    - ``analytic``: from the fiducial spectra, only for an even, unmasked, simulated sky.
    """
    n1_pairs: Count = 0
    """The number of pairs of skies on which N1 is measured. With none, it is analytic."""
    monte_carlo_normalization: bool = True
    """Whether the simulations correct the analytic normalization, and with it the error of N1."""


class BuildModulationSettings(ModulationSettings, _Named):
    """A modulation reconstruction from maps, with the keys of a forecast's and these."""

    key = "tau_nl"
    source: Annotated[Literal["modulation"], LowerCase] = "modulation"
    """What is reconstructed."""
    second_estimator: Annotated[Fields, LowerCase] | None = None
    """If set, the power is taken between ``estimator`` and this one."""
    across_splits: bool | None = None
    """Whether one leg is from the even splits and one from the odd. With splits, by default."""
    n0: Annotated[Literal["realization_dependent", "monte_carlo"], LowerCase] = (
        "realization_dependent"
    )
    """The Gaussian bias: Eq. 2.28 of Marzouk et al., or that of pairs of simulations."""
    modulated: Annotated[Count, Field(ge=2)] = 30
    """How many of the simulations are also modulated, to measure k_L of their Eq. 2.30."""

    @property
    def lmax(self) -> int:
        """The highest L that is reconstructed, stored, and put into modulated skies."""
        # A mask brings in power from a little above the range.
        return _rounded_up(self, self.range[1] + 10, 64)

    def pairing(self, splits: int) -> Pairing:
        """Return how it takes its legs from this many splits."""
        return modulation_pairing(splits, self.across_splits)

    @property
    def estimators(self) -> list[Fields]:
        return list(dict.fromkeys([self.estimator, self.second_estimator or self.estimator]))


class BuildRotationSettings(_Binned):
    """A reconstruction of the rotation of polarization, whose power is a null test."""

    key = "rotation"
    source: Annotated[Literal["rotation"], LowerCase] = "rotation"
    """What is reconstructed."""
    estimator: Annotated[Literal["polarization", "minimum_variance"], LowerCase] = "polarization"
    """``polarization`` uses E and B, and ``minimum_variance`` T too."""


ReconstructionSettings: TypeAlias = (
    BuildLensingSettings | BuildModulationSettings | BuildRotationSettings
)


def _by_source(values: Any, info: ValidationInfo) -> Any:
    """Validate a reconstruction here, so that an error is that of its own source alone."""
    if isinstance(values, ReconstructionSettings):
        return values
    source = values.get("source") if isinstance(values, Mapping) else None
    if source is None:
        raise ValueError(f"give its source ({', '.join(SOURCES)}), or the one that it is `like`")
    require_choice("source", str(source).lower(), SOURCES)
    kind = get_args(ReconstructionSettings)[SOURCES.index(source.lower())]
    return kind.model_validate(values, context=info.context)


AnyReconstruction: TypeAlias = Annotated[ReconstructionSettings, BeforeValidator(_by_source)]
"""The type of an entry under ``reconstructions``."""
