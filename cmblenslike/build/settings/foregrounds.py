"""The settings of a build's foregrounds. docs/ground.md describes each."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Discriminator, Field, StringConstraints, Tag

from cmblenslike.base.settings import LowerCase, Multipole, Settings
from cmblenslike.build.settings.instrument import NonNegative
from cmblenslike.experiment.profiles import ProfileSettings
from cmblenslike.formats.spectrum_table import SpectrumTable


class PointSourceSettings(Settings):
    """Equally bright, unpolarized sources at random places on the whole sky."""

    count: Annotated[int, Field(ge=1, le=100_000_000)]
    """How many there are."""
    power: NonNegative
    """Their D_l at l = 3000, in uK^2."""


class PoissonSettings(PointSourceSettings):
    """Such sources, whose number in each sky is drawn from a Poisson distribution."""

    kind: Annotated[Literal["point_sources"], LowerCase]


class ClusterSettings(PointSourceSettings):
    """Poisson sources that all have one shape."""

    kind: Annotated[Literal["clusters"], LowerCase]
    profile: ProfileSettings
    """A Gaussian's FWHM in arcmin, or a table of their TT, whose amplitude does not matter."""
    pivot: Annotated[Multipole, Field(ge=2)] = 3000
    """The multipole at which D_l is ``power``."""


class GaussianSettings(Settings):
    """A Gaussian field, which may be polarized and correlated with the lenses."""

    kind: Annotated[Literal["gaussian"], LowerCase]
    spectra: SpectrumTable
    """Any of its ``tt``, ``te``, ``ee`` and ``bb``, and its ``tp`` and ``ep`` with the lenses."""
    amplitude: NonNegative = 1.0
    """A factor on its power. Its correlation with the lenses stays as it is."""
    lens_correlation: Annotated[float, Field(ge=-1, le=1)] | None = None
    """The correlation coefficient of its T with phi at every l, in place of a column ``tp``."""


def _kind(value: object) -> str:
    keys = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    return next((str(kind).lower() for key, kind in keys.items() if str(key).lower() == "kind"), "")


ComponentSettings = Annotated[
    Annotated[PoissonSettings, Tag("point_sources")]
    | Annotated[ClusterSettings, Tag("clusters")]
    | Annotated[GaussianSettings, Tag("gaussian")],
    Discriminator(
        _kind,
        custom_error_type="foreground",
        custom_error_message="give a `kind`: point_sources, clusters or gaussian",
    ),
]
"""One component of the foregrounds."""
_Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9_]{1,40}$"), LowerCase]
ForegroundSettings = Annotated[dict[_Name, ComponentSettings], Field(max_length=20)]
"""Components, by names of the user's choice, which are taken in lower case."""
