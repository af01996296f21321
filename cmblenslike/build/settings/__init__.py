"""The settings of a build."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from cmblenslike.base.errors import require_choice
from cmblenslike.base.limits import MAX_NSIDE, MAX_RECONSTRUCTIONS, MAX_SPLITS
from cmblenslike.base.settings import ExistingPath, LowerCase, Multipole, Settings
from cmblenslike.build.settings.conflicts import refuse_conflicts
from cmblenslike.build.settings.instrument import (
    CarOrPath,
    FilterSettings,
    MaskSettings,
    SplitSettings,
    StripeSettings,
)
from cmblenslike.build.settings.maps import MAIN_MAPS, MapsSettings, ObservedMaps
from cmblenslike.build.settings.names import Name, with_blocks_chosen
from cmblenslike.build.settings.reconstructions import (
    AnyReconstruction,
    BuildLensingSettings,
    BuildModulationSettings,
    ReconstructionSettings,
)
from cmblenslike.build.settings.simulations import HeldOutSettings, SimulationSettings, SkyTruth
from cmblenslike.experiment import LENSES_REACH, Cosmology
from cmblenslike.experiment.foreground_settings import Deprojection, ForegroundSettings
from cmblenslike.experiment.settings import BinSettings, CMBName
from cmblenslike.maps.frames import Frame
from cmblenslike.maps.geometry import Geometry
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.reach import least_sky_lmax
from cmblenslike.theory.cosmology import LENSING_MARGIN, Fiducial

DEFAULT_MODULATION_LMAX = 64


class BuildSettings(Settings):
    """Maps, simulations, and the bandpowers to make of them.

    At least one of ``cmb``, ``lensing`` and ``tau_nl`` must be given. If the data's files hold only
    T, an ``estimator`` that is unset is ``temperature``.
    """

    cosmology: Cosmology | None = None
    """The fiducial model: arguments of ``camb.set_params`` or files. Unset, Planck's of 2018."""
    nside: Annotated[int, Field(ge=1, le=MAX_NSIDE)] | None = None
    """The HEALPix resolution of every map."""
    car: CarOrPath | None = None
    """The CAR pixels of every map, in place of ``nside``."""
    lmax: Annotated[Multipole, Field(ge=8)]
    """The last multipole that is analysed.

    It is at most twice ``nside``, or 7200 over a CAR pixel's side in arcmin.
    """
    pixel_window: Annotated[bool | ExistingPath, Field(union_mode="left_to_right")] | None = None
    """Whether the maps have their pixels' window beside their beam. Files need an answer.

    True downloads HEALPix's window once, and a folder with a copy of healpy-data supplies it.
    """
    coordinates: Annotated[Frame, LowerCase] | None = None
    """Those of the maps, in which the built-in cut, ``contrast`` and ``doppler`` are placed.

    Unset, they are the headers' or else galactic, but equatorial for CAR.
    """
    deboosted: bool = False
    """True if the observer's motion was taken out of the data."""
    splits: Annotated[list[SplitSettings], Field(min_length=1, max_length=MAX_SPLITS)]
    """One map, or up to 32 of the same sky with independent noise."""
    mask: MaskSettings | None = None
    """The part of the sky that is used. Unset, it is the whole."""
    foregrounds: ForegroundSettings = Field(default_factory=dict)
    """What the sky holds beside the CMB. Skies that we simulate get it, and files must have it."""
    deproject: Deprojection = ()
    """What is nulled in the combination of the splits' frequencies."""
    stripes: StripeSettings | None = None
    """A Fourier-space filter that the build applies to the data and to every simulation."""
    transfer_function: Annotated[Literal["simulations"], LowerCase] | None = None
    """Set if the user's data and simulations are already filtered, and alike."""
    filter: FilterSettings = Field(default_factory=FilterSettings)
    """How the maps are filtered for the reconstructions."""
    cmb: dict[CMBName, BinSettings] = Field(default_factory=dict)
    """The bins of each CMB spectrum that is wanted, out of ``tt``, ``te``, ``ee`` and ``bb``."""
    lensing: BuildLensingSettings | None = None
    """The reconstruction that gives the lensing block, or the name of one of the others."""
    tau_nl: BuildModulationSettings | None = None
    """The same for the tau_NL block."""
    reconstructions: Annotated[
        dict[Name, AnyReconstruction], Field(max_length=MAX_RECONSTRUCTIONS)
    ] = Field(default_factory=dict)
    """Further reconstructions, by name. Each needs a ``source``, or another that it is ``like``."""
    maps: Annotated[dict[Name, MapsSettings], Field(max_length=MAX_RECONSTRUCTIONS)] = Field(
        default_factory=dict
    )
    """Further maps of the same sky, from which a reconstruction may be made."""
    simulations: SimulationSettings
    """The skies that give the mean field, N0, the normalization and the covariance."""
    covariance: Annotated[Literal["mixed", "simulations", "analytic"], LowerCase] = "mixed"
    """The analytic one shrunk towards the simulations', theirs alone, or the analytic one alone."""
    simulated_data: SkyTruth | None = None
    """Where no split has ``data``: how the sky that stands for them departs from the rest."""
    mismatch_allowed: Annotated[Literal["noise", "any"], LowerCase] | None = None
    """Either value accepts other noise than the stated, where no result depends on it."""
    held_out: list[HeldOutSettings] = Field(default_factory=list)
    """Groups of further simulated skies, which test what the build recovers."""
    blind: bool | None = None
    """True seals the data's results, and shows only their null tests, until they are unblinded."""

    @model_validator(mode="before")
    @classmethod
    def _choose_blocks(cls, values: Any) -> Any:
        return with_blocks_chosen(values) if isinstance(values, Mapping) else values

    @model_validator(mode="after")
    def _check_conflicts(self) -> Self:
        refuse_conflicts(self)
        return self

    @property
    def bandpower_count(self) -> int:
        """The number of CMB and lensing bandpowers."""
        lensing = len(self.lensing.bins.bins) if self.lensing else 0
        return lensing + sum(len(bins.bins) for bins in self.cmb.values())

    @property
    def geometry(self) -> Geometry:
        """The pixels of the maps."""
        if self.car and not self.nside:
            return self.car.geometry
        if self.nside and not self.car:
            return Healpix(self.nside)
        raise ValueError("give either nside for HEALPix maps, or car for CAR maps")

    @property
    def frame(self) -> Frame:
        """The coordinates of the maps."""
        return self.coordinates or ("equatorial" if self.car else "galactic")

    @property
    def has_data(self) -> bool:
        """Whether the data are the user's maps, rather than one more simulation."""
        return self.splits[0].data is not None

    @property
    def has_simulation_files(self) -> bool:
        """Whether the simulations are the user's files."""
        return self.splits[0].simulations is not None

    @property
    def named(self) -> dict[str, ReconstructionSettings]:
        """Every reconstruction by its name, with the blocks' first."""
        blocks = {block.label: block for block in (self.lensing, self.tau_nl) if block}
        return blocks | self.reconstructions

    def observed(self, name: str = MAIN_MAPS, within: tuple[str, ...] = ()) -> ObservedMaps:
        """Return what is read or simulated for the maps ``name``: of a difference, the first."""
        if name == MAIN_MAPS:
            return ObservedMaps(self.splits, self.mask, self.filter)
        require_choice(f"maps.{within[-1]}" if within else "maps", name, [MAIN_MAPS, *self.maps])
        if name in within:
            raise ValueError(f"maps.{name}: it is made of itself")
        own = self.maps[name]
        like, *_ = (self.observed(other, (*within, name)) for other in own.made_of)
        owner = name if own.splits else like.noise_of
        return ObservedMaps(
            own.splits or like.splits, own.mask or like.mask, own.filter or like.filter, owner
        )

    @property
    def every_observed(self) -> dict[str, ObservedMaps]:
        """`observed` of all maps, by their names."""
        return {name: self.observed(name) for name in (MAIN_MAPS, *self.maps)}

    @property
    def potential_lmax(self) -> int | None:
        """The highest L of any lensing reconstruction."""
        return max((r.lmax for r in self.named.values() if r.source == "lensing"), default=None)

    @property
    def modulation_lmax(self) -> int:
        """Where the modulation of a sky with a true tau_NL ends."""
        reaches = (own.lmax for own in self.named.values() if own.source == "modulation")
        return max(reaches, default=DEFAULT_MODULATION_LMAX)

    @property
    def polarized(self) -> bool:
        """Whether anything needs Q and U."""
        fields = {field for own in self.named.values() for field in own.estimators}
        return bool(self.cmb.keys() - {"tt"} or fields - {"temperature"})

    @property
    def purifies_b(self) -> bool:
        """Whether BB is measured behind a mask, and is to be purified."""
        return "bb" in self.cmb and self.mask is not None and self.mask.pure_b

    @property
    def least_sky_lmax(self) -> int:
        """How far every table must reach, since any mask brings down the power above lmax."""
        return least_sky_lmax(self.geometry, self.lmax, is_masked=self.mask is not None)

    @property
    def most_sky_lmax(self) -> int:
        """How far the pixels and the unlensed input let a simulated sky reach."""
        ends = self.geometry.band_limit, self.unlensed_lmax, self.lensed_lmax + LENSING_MARGIN
        return min(ends) if self.mask else self.lmax

    @property
    def sky_lmax(self) -> int:
        """Where the skies that we simulate end, and those that we read as harmonics."""
        return self.simulations.sky_lmax or self.least_sky_lmax

    def last_seen(self, fiducial: Fiducial) -> int:
        """Return the last multipole of ``fiducial`` that any mask could bring down to lmax."""
        return min(self.geometry.band_limit, fiducial.lmax) if self.mask else self.lmax

    def with_simulations(self, **changes: int) -> Self:
        """Return the settings with other values of some keys of ``simulations``."""
        return self.model_copy(update={"simulations": self.simulations.model_copy(update=changes)})

    @property
    def lensed_lmax(self) -> int:
        """Up to where lensing must be right. B modes come from much smaller scales."""
        return max(self.lmax + LENSING_MARGIN, LENSES_REACH) if "bb" in self.cmb else self.lmax

    @property
    def unlensed_lmax(self) -> int:
        """Where the input of a simulated sky ends, if the fiducial spectra reach so far."""
        return self.simulations.input_lmax or self.lensed_lmax + LENSING_MARGIN
