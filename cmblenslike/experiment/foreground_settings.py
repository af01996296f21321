"""The settings of the foregrounds, for forecasts and builds. docs/frequencies.md has each."""

from typing import Annotated, Literal, Self, cast, get_args

from pydantic import BeforeValidator, Discriminator, Field, StringConstraints, Tag, model_validator

from cmblenslike.base.settings import (
    Frequency,
    LowerCase,
    Multipole,
    NonNegative,
    Settings,
    as_list,
    given_keys,
)
from cmblenslike.experiment.profiles import ProfileSettings
from cmblenslike.formats.spectrum_table import SpectrumTable
from cmblenslike.theory.frequencies import Emission, Law

_Correlation = Annotated[float, Field(ge=-1, le=1)]
_Count = Annotated[int, Field(ge=1, le=100_000_000)]


class EmissionSettings(Settings):
    """How a component depends on the frequency."""

    scaling: Annotated[Law, LowerCase] | None = None
    """Its spectrum in frequency. Unset, that of its ``kind``, or else ``cmb``, which is flat."""
    frequency: Frequency = 150.0
    """Where its power is given, in GHz. A map with no frequency has it at that level."""
    index: Annotated[float, Field(ge=-10, le=10)] | None = None
    """The spectral index beta, in place of the usual one of ``cib``, ``dust`` or ``radio``."""

    @property
    def emission(self) -> Emission:
        """The same, as a function of frequency."""
        kind = getattr(self, "kind", "cmb")
        return Emission(self.scaling or _LAWS.get(kind, "cmb"), self.frequency, self.index)

    @model_validator(mode="after")
    def _check_emission(self) -> Self:
        law = self.emission.law
        if self.index is not None and law in ("cmb", "tsz"):
            raise ValueError(f"index: the scaling {law} has none")
        if law == "tsz" and 200 < self.frequency < 235:
            raise ValueError("frequency: the tSZ effect vanishes near 217 GHz, so give another")
        return self


_LAWS: dict[str, Law] = {law: law for law in get_args(Law)}


class TracerSourceSettings(EmissionSettings):
    """Sources that may cluster where the lenses do."""

    bias: Annotated[float, Field(ge=0)] = 0.0
    """Sources with a ``count`` trace the lenses, with a density that goes as exp(bias kappa).

    Their clustering adds to ``power``.
    """


class PointSourceSettings(Settings):
    """Equally bright, unpolarized sources at random places on the whole sky."""

    count: _Count
    """How many there are on the whole sky."""
    power: NonNegative
    """Their D_l at l = 3000, in uK^2."""


class PoissonSettings(PointSourceSettings, TracerSourceSettings):
    """Equal, unpolarized point sources, whose number in each sky has a Poisson distribution."""

    kind: Annotated[Literal["point_sources"], LowerCase]
    """Which kind of component it is."""


class ClusterSettings(PointSourceSettings, TracerSourceSettings):
    """Poisson sources that all have one shape."""

    kind: Annotated[Literal["clusters"], LowerCase]
    """Which kind of component it is."""
    profile: ProfileSettings
    """A Gaussian's FWHM in arcmin, or a table of their TT, whose amplitude does not matter."""
    pivot: Annotated[Multipole, Field(ge=2)] = 3000
    """The multipole at which D_l is ``power``."""


class GaussianSettings(EmissionSettings):
    """A Gaussian field, which may be polarized and correlated with the lenses."""

    kind: Annotated[Literal["gaussian"], LowerCase]
    """Which kind of component it is."""
    spectra: SpectrumTable
    """Any of its ``tt``, ``te``, ``ee`` and ``bb``, and its ``tp`` and ``ep`` with the lenses."""
    amplitude: NonNegative = 1.0
    """A factor on its power. Its correlation with the lenses stays as it is."""
    lens_correlation: _Correlation | None = None
    """The correlation coefficient of its T with phi at every l, in place of a column ``tp``."""


class TemplateSettings(TracerSourceSettings):
    """A known component, with its usual spectrum in l. It is Gaussian, unless it has a count."""

    kind: Annotated[Literal["tsz", "ksz", "cib", "radio", "dust"], LowerCase]
    """Which kind of component it is."""
    power: NonNegative | None = None
    """TT as D_l in uK^2, at l = 3000 or, for ``dust``, at 500. Unset, it is the usual level."""
    count: _Count | None = None
    """For ``tsz`` and ``radio``: how many equal sources a build draws on the whole sky."""
    lens_correlation: _Correlation = 0.0
    """Without a count: the correlation coefficient of its emission with phi."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.count and (self.kind not in ("tsz", "radio") or self.lens_correlation):
            raise ValueError(
                "count is for tsz and radio, which then take bias, not lens_correlation"
            )
        if self.bias and not self.count:
            raise ValueError("bias is for sources with a count. A field takes lens_correlation")
        return self


def _kind(value: object) -> str:
    kind = str(given_keys(value).get("kind", "")).lower()
    return "[template]" if kind in ("tsz", "ksz", "cib", "radio", "dust") else kind


def _by_name(value: object) -> object:
    """Let a list of known components stand for each at its usual level."""
    if isinstance(value, list | str):
        return {str(kind): {"kind": kind} for kind in cast(list[object], as_list(value))}
    return value


ComponentSettings = Annotated[
    Annotated[PoissonSettings, Tag("point_sources")]
    | Annotated[ClusterSettings, Tag("clusters")]
    | Annotated[GaussianSettings, Tag("gaussian")]
    | Annotated[TemplateSettings, Tag("[template]")],
    Discriminator(
        _kind,
        custom_error_type="foreground",
        custom_error_message=(
            "give a `kind`: tsz, ksz, cib, radio, dust, point_sources, clusters or gaussian"
        ),
    ),
]
"""One component of the foregrounds."""
_Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9_]{1,40}$"), LowerCase]
ForegroundSettings = Annotated[
    dict[_Name, ComponentSettings], Field(max_length=20), BeforeValidator(_by_name)
]
"""Components, by names of the user's choice, which are taken in lower case."""
Deprojection = Annotated[tuple[_Name, ...], BeforeValidator(as_list)]
"""What a combination of frequencies nulls: components by their names, or else kinds."""
