"""The shapes of extended sources, for hardening against them and for simulating them."""

from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
from pydantic import Discriminator, Field, Tag

from cmblenslike.base.errors import InputError
from cmblenslike.base.settings import LowerCase, Settings
from cmblenslike.formats.spectrum_table import SpectrumTable, require_positive
from cmblenslike.theory.sources import POINT_SOURCES, Source, extended_sources
from cmblenslike.theory.spectra import Array, gaussian_beam

_FAINTEST = 1e-3  # Below this, dividing by the response to the sources amplifies rounding errors.


def _has_keys(value: object) -> bool:
    return isinstance(value, Mapping | Settings)


ProfileSettings = Annotated[
    Annotated[float, Field(gt=0), Tag("FWHM")] | Annotated[SpectrumTable, Tag("table")],
    Discriminator(lambda value: "table" if _has_keys(value) else "FWHM"),
]
"""A Gaussian's FWHM in arcmin, or a table of the sources' TT, whose square root is the profile."""


class ExtendedSourceSettings(Settings):
    """Unpolarized sources that all have one shape, such as clusters."""

    profile: ProfileSettings
    """A Gaussian's FWHM in arcmin, or a table of their TT over ``cmb_range``.

    The profile is then the root of that spectrum, whose amplitude does not matter (Sailer, Schaan
    and Ferraro, arXiv:2007.04325).
    """


def _hardening_form(value: object) -> str | None:
    if _has_keys(value):
        return "sources"
    return "name" if str(value).lower() == "point_sources" else None


Hardening = Annotated[
    Annotated[Literal["point_sources"], LowerCase, Tag("name")]
    | Annotated[ExtendedSourceSettings, Tag("sources")],
    Discriminator(
        _hardening_form,
        custom_error_type="hardening",
        custom_error_message="give 'point_sources', or {profile: a FWHM in arcmin or a table}",
    ),
]
"""What an estimator can be made blind to."""


def profile_values(profile: float | SpectrumTable, ell_range: tuple[int, int], lmax: int) -> Array:
    """Return u_l for l = 0..lmax, at most one.

    Only the multipoles of ``ell_range`` count, and its two ends stand for those beyond them.
    """
    first, last = max(ell_range[0], 2), ell_range[1]
    if isinstance(profile, SpectrumTable):
        power = profile.read(["tt"], first, last)["tt"]
        require_positive(f"{profile.file}: TT, whose root is the profile,", power, first, last)
        values = np.sqrt(power[first:] / power.max())
    else:
        values = gaussian_beam(profile, last)[first:]
    return np.pad(values, (first, lmax - last), mode="edge")


def hardening_source(wanted: Hardening, ell_range: tuple[int, int], lmax: int) -> Source:
    """Return the source for an estimator that has T in ``ell_range``, and any field to ``lmax``."""
    if not isinstance(wanted, ExtendedSourceSettings):
        return POINT_SOURCES
    profile = profile_values(wanted.profile, ell_range, lmax)
    if (faint := profile <= _FAINTEST * profile.max()).any():
        raise InputError(
            f"hardened_against.profile is under {_FAINTEST:g} of its peak at l = "
            f"{max(faint.argmax(), ell_range[0])}, within cmb_range. A number is a FWHM in arcmin, "
            "and a table needs the right `convention`"
        )
    return extended_sources(profile / profile.max())
