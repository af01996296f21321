"""The settings of one reconstruction of a build: of lensing, or of a modulation."""

from collections.abc import Mapping
from math import ceil
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

from pydantic import BeforeValidator, Field, ValidationInfo

from cmblenslike.base.errors import require_choice
from cmblenslike.base.settings import LowerCase, Settings
from cmblenslike.build.settings.maps import MAIN_MAPS
from cmblenslike.build.settings.names import SOURCE_OF_BLOCK, Name, as_list
from cmblenslike.build.settings.simulations import (
    Count,
)
from cmblenslike.experiment.settings import (
    EstimatorSettings,
    LensingSettings,
    ModulationSettings,
)
from cmblenslike.theory.estimator import Fields
from cmblenslike.theory.splits import Pairing, lensing_pairing, modulation_pairing

N0Kind = Literal["realization_dependent", "empirical", "monte_carlo", "analytic"]


def _rounded_up(estimator: EstimatorSettings, needed: int, step: int) -> int:
    """Round a reconstruction's reach up, so that small changes of bins reuse the stored work."""
    return min(ceil(needed / step) * step, 2 * estimator.cmb_lmax - 1)


class _Named(Settings):
    """What sets one reconstruction apart from the others of a build."""

    key: ClassVar[str]
    """The settings' key of its source's block, and what records call its estimates."""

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


class BuildLensingSettings(LensingSettings, _Named):
    """A lensing reconstruction from maps, with the keys of a forecast's and these."""

    key = "lensing"
    source: Annotated[Literal["lensing"], LowerCase] = "lensing"
    n0: Annotated[N0Kind, LowerCase] = "realization_dependent"  # type: ignore[assignment]
    """The Gaussian bias that is subtracted from the data's power.

    - ``realization_dependent``: from the data paired with each simulation.
    - ``empirical``: from the data's own filtered spectra (Schmittfull et al. Eq. 17).
    - ``monte_carlo``: from pairs of simulations.
    - ``analytic``: from the fiducial spectra, only for an even, unmasked, simulated sky.
    """
    across_splits: bool | None = None
    """Whether its legs are from different splits, rather than from their coadd.

    With four splits or more that is the cross-only estimator, and the default.
    """
    n1_pairs: Count = 0
    """The number of pairs of skies on which N1 is measured. With none, it is analytic."""
    monte_carlo_normalization: bool = True
    """Whether the lensing power that the simulations recover corrects the normalization."""

    @property
    def lmax(self) -> int:
        """The highest L that is reconstructed and stored."""
        return _rounded_up(self, self.bins.bins.lmax, 128)

    def pairing(self, splits: int) -> Pairing:
        """Return how it takes its legs from this many splits."""
        return lensing_pairing(splits, self.across_splits)

    @property
    def follows_realization(self) -> bool:
        """Whether the N0 that is subtracted follows the data's own CMB power."""
        return self.n0 in ("realization_dependent", "empirical")


class BuildModulationSettings(ModulationSettings, _Named):
    """A modulation reconstruction from maps, with the keys of a forecast's and these."""

    key = "tau_nl"
    source: Annotated[Literal["modulation"], LowerCase] = "modulation"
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


ReconstructionSettings: TypeAlias = BuildLensingSettings | BuildModulationSettings


def _by_source(values: Any, info: ValidationInfo) -> Any:
    """Validate a reconstruction here, so that an error is that of its own source alone."""
    if isinstance(values, ReconstructionSettings):
        return values
    source = values.get("source") if isinstance(values, Mapping) else None
    if source is None:
        raise ValueError("give its source, lensing or modulation, or the one that it is `like`")
    require_choice("source", str(source).lower(), SOURCE_OF_BLOCK.values())
    model = BuildLensingSettings if source.lower() == "lensing" else BuildModulationSettings
    return model.model_validate(values, context=info.context)


AnyReconstruction: TypeAlias = Annotated[ReconstructionSettings, BeforeValidator(_by_source)]
"""The type of an entry under ``reconstructions``."""
