"""The settings that forecasts, builds and joins share: bins, estimators and sky fractions."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Literal, Protocol, Self

from pydantic import Field, model_validator

from cmblenslike.base.errors import InputError
from cmblenslike.base.limits import MAX_ELL
from cmblenslike.base.settings import EllRange, LowerCase, Settings, SkyFraction
from cmblenslike.experiment.modes import FEWEST_MODES, require_enough_modes
from cmblenslike.experiment.profiles import Hardening, hardening_source
from cmblenslike.experiment.sky import ExperimentSky, Overlap, is_possible_overlap
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.cosmology import ZETA_LMAX, Fiducial
from cmblenslike.theory.covariance import SkyCoverage
from cmblenslike.theory.estimator import Fields, QuadraticEstimator, field_ranges
from cmblenslike.theory.sources import Source
from cmblenslike.theory.spectra import Spectra

CMBName = Annotated[Literal["tt", "te", "ee", "bb"], LowerCase]


class BinSettings(Settings):
    """Bins, either from their ``edges`` or as a ``range`` cut into one ``width``."""

    edges: list[Annotated[int, Field(ge=2, le=MAX_ELL + 1)]] | None = None
    """Where each bin starts, then one past the end: ``[8, 41, 85]`` gives 8-40 and 41-84."""
    range: EllRange | None = None
    """The first and the last multipole, both included."""
    width: Annotated[int, Field(ge=1)] | None = None
    """The number of multipoles in each bin of the range. The last bin may have fewer."""
    fewest_modes: Annotated[int, Field(ge=1)] = FEWEST_MODES
    """The least sum of 2l + 1 over a bin, times the sky fraction.

    The power of n modes has the skewness sqrt(8 / n), which a Gaussian likelihood ignores.
    """

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = {key for key in ("edges", "range", "width") if getattr(self, key) is not None}
        if given not in ({"edges"}, {"range", "width"}):
            raise ValueError("give either edges, or range and width")
        if self.range and self.range[0] < 2:
            raise ValueError("range must start at 2 or above")
        edges = self.edges
        if edges is not None and (len(edges) < 2 or any(b <= a for a, b in pairwise(edges))):
            raise ValueError("edges must be two or more increasing multipoles")
        return self

    @property
    def bins(self) -> Bins:
        """The bins. The last of a range may be narrower than the rest."""
        if self.edges is not None:
            return Bins.from_edges(self.edges)
        assert self.range is not None and self.width is not None
        lowest, highest = self.range
        return Bins.from_edges([*range(lowest, highest + 1, self.width), highest + 1])


class EstimatorSettings(Settings):
    """Which fields and multipoles a quadratic estimator uses, and how it weights them."""

    estimator: Annotated[Fields, LowerCase] = "minimum_variance"
    """``temperature`` uses T, ``polarization`` E and B, and ``minimum_variance`` all three."""
    cmb_range: EllRange
    """The first and the last CMB multipole, both included."""
    polarization_range: EllRange | None = None
    """Another range for E and B."""
    joint_filter: bool = True
    """Whether T and E are filtered together, allowing for their correlation TE."""
    b_modes: bool = True
    """False leaves B out of a polarized estimator.

    A primordial tau_NL makes no B modes, so Marzouk et al. (footnote 4) advise that for deep data.
    At 1 uK-arcmin, B adds 11% to the modulation's response.
    """
    weights: Annotated[Literal["gradient", "lensed"], LowerCase] = "gradient"
    """The spectra in lensing's weights. Other sources always take the lensed ones.

    A forecast takes them for the sky's response too.
    """
    hardened_against: Hardening | None = None
    """What it is bias-hardened against: ``point_sources``, or sources with a ``profile``.

    N0, N1, the corrections and the covariance all allow for it. The sources are unpolarized.
    """

    @model_validator(mode="after")
    def _check_hardening(self) -> Self:
        if self.hardened_against and self.estimator == "polarization":
            raise ValueError("hardened_against: sources do not bias polarization; leave it out")
        return self

    @property
    def ranges(self) -> dict[str, tuple[int, int]]:
        """The first and last multipole of each field in use, among ``t``, ``e`` and ``b``."""
        return field_ranges(
            self.estimator, self.cmb_range, self.polarization_range, b_modes=self.b_modes
        )

    @property
    def cmb_lmax(self) -> int:
        """The highest CMB multipole that the estimator uses."""
        return max(highest for _, highest in self.ranges.values())

    @property
    def blind_to(self) -> Source | None:
        """The source that ``hardened_against`` describes."""
        if self.hardened_against is None:
            return None
        return hardening_source(self.hardened_against, self.cmb_range, self.cmb_lmax)

    def require_reach(self, lmax: int) -> None:
        """Refuse a reconstruction up to an ``lmax`` that no pair of CMB multipoles reaches."""
        if lmax >= 2 * self.cmb_lmax:
            raise InputError(f"L = {lmax} cannot be reconstructed from l <= {self.cmb_lmax}")

    def quadratic_estimator(
        self,
        source: Source,
        fiducial: Fiducial,
        noise: Spectra | Sequence[Spectra],
        *,
        sky: Spectra | None = None,
    ) -> QuadraticEstimator:
        """Return the estimator of ``source``. Only lensing has gradient spectra.

        ``sky`` gives the spectra of the CMB plus any foregrounds, which no source acts on.
        """
        gradient = self.weights == "gradient" and source.spin > 0
        return QuadraticEstimator.from_spectra(
            source,
            sky or fiducial.lensed,
            noise,
            ell_range=self.cmb_range,
            polarization_ell_range=self.polarization_range,
            fields=self.estimator,
            joint=self.joint_filter,
            weights=fiducial.gradient if gradient else fiducial.lensed,
            hardened_against=self.blind_to,
            b_modes="b" in self.ranges,
        )


class SkySettings(ExperimentSky):
    """The sky fractions of the CMB spectra, of the reconstructions, and of their overlap.

    One number stands for all three.
    """

    cmb: SkyFraction
    """That of the CMB spectra."""
    lensing: SkyFraction
    """That of the reconstructions."""
    overlap: Overlap
    """The fraction of the whole sky in both. The cross terms go as overlap / (cmb x lensing)."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not is_possible_overlap(self.cmb, self.lensing, self.overlap):
            raise ValueError("two parts of the sky of these sizes cannot have this overlap")
        return self

    @property
    def coverage(self) -> SkyCoverage:
        """The same fractions, for the covariance."""
        return SkyCoverage(self.cmb, self.lensing, self.overlap)


class LensingSettings(EstimatorSettings):
    """The lensing reconstruction and its bandpowers."""

    bins: BinSettings
    """The bins in L."""
    n0: Annotated[Literal["realization_dependent", "analytic"], LowerCase] = "realization_dependent"
    """Whether the N0 that is subtracted follows the data's own power, or is fixed.

    These are Eqs. 17 and 16 of Schmittfull et al. A fixed N0 brings their Eqs. 30 and 36 into the
    covariance.
    """
    linear_corrections: bool = True
    """Whether the normalization, N1 and a fixed N0 follow the sampled spectra."""

    @model_validator(mode="after")
    def _check_reach(self) -> Self:
        self.require_reach(self.bins.bins.lmax)
        return self


class ModulationSettings(EstimatorSettings):
    """The modulation reconstruction behind the tau_NL block."""

    range: EllRange = (1, 50)
    """The first and the last L of the modulation's spectrum, both included."""

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if self.range[0] < 1 or self.range[1] > ZETA_LMAX:
            raise ValueError(f"range must lie within 1 to {ZETA_LMAX}")
        self.require_reach(self.range[1])
        return self


class _Binned(Protocol):
    @property
    def bins(self) -> BinSettings: ...


def require_gaussian_bins(
    cmb: Mapping[CMBName, BinSettings], lensing: _Binned | None, sky: SkyCoverage
) -> None:
    """Refuse CMB or lensing bins that have too few modes for a Gaussian likelihood."""
    for name, bins in cmb.items():
        require_enough_modes(bins.bins, f"cmb.{name}", sky.cmb, bins.fewest_modes)
    if lensing:
        require_enough_modes(
            lensing.bins.bins, "lensing.bins", sky.lensing, lensing.bins.fewest_modes
        )
