"""The settings of a build. docs/build.md describes each."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from cmblenslike.base.limits import MAX_NSIDE, MAX_RECONSTRUCTIONS, MAX_SPLITS
from cmblenslike.base.settings import ExistingPath, LowerCase, Multipole, Settings
from cmblenslike.build.settings.conflicts import refuse_conflicts
from cmblenslike.build.settings.foregrounds import ForegroundSettings
from cmblenslike.build.settings.instrument import (
    CarOrPath,
    FilterSettings,
    MaskSettings,
    SplitSettings,
    StripeSettings,
)
from cmblenslike.build.settings.maps import MapsSettings
from cmblenslike.build.settings.names import Name, with_blocks_chosen
from cmblenslike.build.settings.reconstructions import (
    AnyReconstruction,
    BuildLensingSettings,
    BuildModulationSettings,
    ReconstructionSettings,
)
from cmblenslike.build.settings.simulations import (
    HeldOutSettings,
    SimulationSettings,
    SkyTruth,
)
from cmblenslike.experiment import LENSES_REACH, Cosmology
from cmblenslike.experiment.settings import (
    BinSettings,
    CMBName,
)
from cmblenslike.maps.frames import Frame
from cmblenslike.maps.geometry import Geometry
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.reach import REACH_STEP
from cmblenslike.theory.cosmology import LENSING_MARGIN

DEFAULT_MODULATION_LMAX = 64


class BuildSettings(Settings):
    """Maps, simulations, and the bandpowers to make of them.

    The attributes are the keys of a settings file. Read one with ``from_file``, or the same as a
    dict with ``from_dict``. At least one of ``cmb``, ``lensing`` and ``tau_nl`` must be given.
    """

    cosmology: Cosmology | None = None
    """The fiducial model: arguments of ``camb.set_params`` or files. Unset, Planck's of 2018."""
    nside: Annotated[int, Field(ge=1, le=MAX_NSIDE)] | None = None
    """The HEALPix resolution of every map."""
    car: CarOrPath | None = None
    """The CAR pixels of every map, in place of ``nside``."""
    lmax: Annotated[Multipole, Field(ge=8)]
    """The last multipole that is analysed: at most the geometry's ``highest_lmax``."""
    pixel_window: Annotated[bool | ExistingPath, Field(union_mode="left_to_right")] | None = None
    """Whether the maps have their pixels' window beside their beam. Files need an answer.

    True downloads HEALPix's window once, and a folder with a copy of healpy-data supplies it.
    """
    coordinates: Annotated[Frame, LowerCase] | None = None
    """Those of the maps. Unset, the headers' or else galactic, but equatorial for CAR."""
    deboosted: bool | None = None
    """True if the observer's motion was taken out of the data."""
    splits: Annotated[list[SplitSettings], Field(min_length=1, max_length=MAX_SPLITS)]
    """One map, or several of the same sky with independent noise."""
    mask: MaskSettings | None = None
    """Unset, the whole sky is used."""
    foregrounds: ForegroundSettings | None = None
    """What the sky holds beside the CMB. Skies that we simulate get it, and files must have it."""
    stripes: StripeSettings | None = None
    """A cut of Fourier modes that the build makes in every map."""
    transfer_function: Annotated[Literal["simulations"], LowerCase] | None = None
    """Set if the user's data and simulations are already filtered, and alike."""
    filter: FilterSettings = Field(default_factory=FilterSettings)
    """How the maps are filtered for the reconstructions."""
    cmb: dict[CMBName, BinSettings] = Field(default_factory=dict)
    """The bins of each CMB spectrum that is wanted, out of ``tt``, ``te``, ``ee`` and ``bb``."""
    lensing: BuildLensingSettings | None = None
    """The reconstruction that gives the lensing block. A file may name one of the others."""
    tau_nl: BuildModulationSettings | None = None
    """The same for the tau_NL block."""
    reconstructions: Annotated[
        dict[Name, AnyReconstruction], Field(max_length=MAX_RECONSTRUCTIONS)
    ] = Field(default_factory=dict)
    """Further reconstructions. `named` has them together with the blocks'."""
    maps: Annotated[dict[Name, MapsSettings], Field(max_length=MAX_RECONSTRUCTIONS)] = Field(
        default_factory=dict
    )
    """Further maps of the same sky, from which a reconstruction may be made."""
    simulations: SimulationSettings
    """The skies that give the mean field, N0, the normalization and the covariance."""
    covariance: Annotated[Literal["mixed", "simulations", "analytic"], LowerCase] = "mixed"
    """The analytic one corrected by the simulations, theirs alone, or the analytic one alone."""
    simulated_data: SkyTruth | None = None
    """Where no split has ``data``: how the sky that stands for them departs from the rest."""
    mismatch_allowed: Annotated[Literal["noise", "any"], LowerCase] | None = None
    """Either accepts other noise in the user's maps, where no result depends on the stated one."""
    held_out: list[HeldOutSettings] = Field(default_factory=list)
    """Groups of further simulated skies, which test what the build recovers."""
    blind: bool | None = None
    """True seals the data's results, and shows only their null tests, until they are unblinded."""

    @model_validator(mode="before")
    @classmethod
    def _choose_blocks(cls, values: Any) -> Any:
        return with_blocks_chosen(values) if isinstance(values, Mapping) else values

    @model_validator(mode="after")
    def _check_blocks(self) -> Self:
        if not (self.cmb or self.lensing or self.tau_nl):
            raise ValueError("give at least one of cmb, lensing and tau_nl")
        return self

    @model_validator(mode="after")
    def _check_conflicts(self) -> Self:
        refuse_conflicts(self)
        return self

    @model_validator(mode="after")
    def _check_faults(self) -> Self:
        for truth in filter(None, (self.simulated_data, *self.held_out)):
            for key, values in truth.faults.items():
                if len(values) not in (1, len(self.splits)):
                    raise ValueError(f"{key}: give one, or one for each split")
            if truth.polarization_angle and not self.polarized:
                raise ValueError("polarization_angle: this build uses no polarization")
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
    def depends_on_frame(self) -> bool:
        """Whether we place anything on the sky: the galactic cut, the scan or the motion."""
        truths = [truth for truth in (self.simulated_data, *self.held_out) if truth]
        scanned = any(split.noise.contrast != 1 for split in self.splits)
        scanned |= any(truth.noise_contrast for truth in truths)
        cut = self.mask is not None and self.mask.sky_fraction < 1
        return cut or scanned or self.simulations.doppler is not None

    @property
    def has_data(self) -> bool:
        """Whether the data are the user's maps, rather than one more simulation."""
        return self.splits[0].data is not None

    @property
    def has_simulation_files(self) -> bool:
        """Whether the simulations are the user's files."""
        return self.splits[0].simulations is not None

    @property
    def has_signal_files(self) -> bool:
        """Whether the user's simulations have their signal and their noise in separate files."""
        return all(split.simulations and split.simulations.noise for split in self.splits)

    @property
    def is_filtered(self) -> bool:
        """Whether modes are missing from the maps, by our cut or by the user's own filter."""
        return bool(self.stripes or self.transfer_function)

    @property
    def has_uneven_noise(self) -> bool:
        """Whether any split's depth varies over the sky."""
        return any(split.noise.contrast != 1 or split.noise.variance for split in self.splits)

    @property
    def is_isotropic(self) -> bool:
        """Whether the simulations have no preferred direction, and so no mean field."""
        pixels = self.has_data or self.filter.kind == "optimal"
        return not (self.mask or self.has_uneven_noise or pixels or self.simulations.doppler)

    @property
    def has_analytic_n0(self) -> bool:
        """Whether the lensing N0 needs no simulations."""
        n0 = self.lensing.n0 if self.lensing else None
        return n0 in ("analytic", "empirical") and self.is_isotropic

    @property
    def pairs_skies(self) -> bool:
        """Whether any N0 needs each simulation paired with the data and with its neighbour."""
        return bool(self.tau_nl or (self.lensing and not self.has_analytic_n0))

    @property
    def named(self) -> dict[str, ReconstructionSettings]:
        """Every reconstruction by its name, with the blocks' first."""
        blocks = {block.label: block for block in (self.lensing, self.tau_nl) if block}
        return blocks | self.reconstructions

    @property
    def estimators(self) -> dict[str, ReconstructionSettings]:
        """The settings of each quadratic estimator: NAME, and any second one as NAME.second."""
        estimators = {}
        for name, part in self.named.items():
            estimators[name] = part
            if part.source == "modulation" and part.second_estimator not in (None, part.estimator):
                second: dict[str, object] = {"estimator": part.second_estimator}
                if part.second_estimator == "polarization":
                    second["hardened_against"] = None
                estimators[f"{name}.second"] = part.model_copy(update=second)
        return estimators

    @property
    def users_of_maps(self) -> list[ReconstructionSettings]:
        """The estimators over whose multipoles the maps must fit the settings."""
        return list(self.estimators.values())

    @property
    def potential_lmax(self) -> int | None:
        """The highest L of any lensing reconstruction."""
        return max((r.lmax for r in self.named.values() if r.source == "lensing"), default=None)

    @property
    def modulation_lmax(self) -> int:
        """Where the modulation of a sky with a true tau_NL ends."""
        reaches = (part.lmax for part in self.named.values() if part.source == "modulation")
        return max(reaches, default=DEFAULT_MODULATION_LMAX)

    @property
    def polarized(self) -> bool:
        """Whether anything needs Q and U."""
        fields = [part.estimator for part in self.estimators.values()]
        return bool(self.cmb.keys() - {"tt"} or set(fields) - {"temperature"})

    @property
    def purifies(self) -> bool:
        """Whether each sky's counterterm is measured, to take the E modes out of BB."""
        return bool(self.polarized and self.mask and self.mask.pure_b)

    @property
    def least_sky_lmax(self) -> int:
        """How far every table must reach, since any mask brings down the power above lmax."""
        return min(self.lmax + REACH_STEP, self.geometry.band_limit) if self.mask else self.lmax

    @property
    def most_sky_lmax(self) -> int:
        """How far the pixels and the unlensed input let a simulated sky reach."""
        ends = self.geometry.band_limit, self.unlensed_lmax, self.lensed_lmax + LENSING_MARGIN
        return min(ends) if self.mask else self.lmax

    @property
    def sky_lmax(self) -> int:
        """Where the skies that we simulate end, and those that we read as harmonics."""
        return self.simulations.sky_lmax or self.least_sky_lmax

    def with_sky_lmax(self, last: int) -> Self:
        """Return the settings of skies that end at ``last``."""
        if last == self.sky_lmax:
            return self
        simulations = self.simulations.model_copy(update={"sky_lmax": last})
        return self.model_copy(update={"simulations": simulations})

    @property
    def lensed_lmax(self) -> int:
        """Up to where lensing must be right. B modes come from much smaller scales."""
        return max(self.lmax + LENSING_MARGIN, LENSES_REACH) if "bb" in self.cmb else self.lmax

    @property
    def unlensed_lmax(self) -> int:
        """Where the input of a simulated sky ends, if the fiducial spectra reach so far."""
        return self.simulations.input_lmax or self.lensed_lmax + LENSING_MARGIN

    def work(self) -> dict[str, Any]:
        """Return what the result of one simulation depends on. All else only combines them.

        It names the records of a part (`cmblenslike.build.settings.parts`), under the rule in
        `cmblenslike.build.store`.
        """
        apart = ("cmb", "covariance", "held_out", "coordinates", "deboosted", "mismatch_allowed")
        lensing = {"bins", "n0", "n1_pairs", "monte_carlo_normalization", "linear_corrections"}
        elsewhere, naming = (
            ("reconstructions", "maps", "blind"),
            {"source", "name", "maps", "compared_with"},
        )
        combining: dict[str, Any] = dict.fromkeys(apart + elsewhere, True) | {
            "transfer_function": True,
            "simulations": {"count", "foregrounds_in"},
            "lensing": lensing | naming,
            "tau_nl": {"range", "n0", "modulated"} | naming,
        }
        reaches = [part.lmax if part else None for part in (self.lensing, self.tau_nl)]
        implied = {"polarized": self.polarized, "reaches": [self.lensed_lmax, *reaches]}
        if self.frame != "galactic" and self.depends_on_frame:
            implied["coordinates"] = self.frame
        # Without the unset ones, a new optional setting leaves stored work under its old name.
        work: dict[str, Any] = self.model_dump(exclude=combining, exclude_none=True) | implied
        if self.sky_lmax == self.least_sky_lmax:
            work["simulations"].pop("sky_lmax", None)
        if self.lensing:
            work["lensing"]["across_splits"] = self.lensing.pairing(len(self.splits)) != "coadd"
        return work
