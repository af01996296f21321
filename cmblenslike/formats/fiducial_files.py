"""Fiducial spectra from the files of CAMB, CLASS or the Planck archive."""

from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, StrictBool

from cmblenslike.base.errors import InputError
from cmblenslike.base.settings import LowerCase, Settings, given_keys
from cmblenslike.formats.spectrum_table import SpectrumTable
from cmblenslike.theory.cosmology import LENSING_MARGIN, Fiducial
from cmblenslike.theory.spectra import CMB_SPECTRA, Array, Spectra, spectrum_scale

# Tried in this order, so that a number in quotes reaches CAMB as a number.
_Argument = Annotated[StrictBool | int | float | str, Field(union_mode="left_to_right")]
CambParameters = dict[str, _Argument]
_BANDS = (slice(2, 100), slice(100, 700), slice(700, 2000))
# Wider than any viable cosmology strays, and narrower than the pi / 2 between kappa's and phi's.
_LARGEST_MISFIT = 0.3


class FiducialFiles(Settings):
    """Files of spectra, and the cosmology that supplies what they do not hold."""

    lensed: SpectrumTable
    """The lensed ``tt``, ``te``, ``ee`` and ``bb``. This or `unlensed` needs phi or kappa too."""
    unlensed: SpectrumTable | None = None
    """The unlensed spectra, which must reach 1000 past the last multipole in use."""
    gradient: SpectrumTable | None = None
    """The spectra of the lensed fields with their gradients, as in CAMB's ``gradlensedCls``."""
    complete_with: Annotated[Literal["planck2018"], LowerCase] | CambParameters
    """``planck2018``, or CAMB's arguments: the cosmology that supplies the rest."""

    @property
    def reference(self) -> CambParameters | None:
        """The arguments for CAMB, or None for Planck's cosmology."""
        return self.complete_with if isinstance(self.complete_with, dict) else None

    def read(self, lmax: int) -> dict[str, dict[str, Array]]:
        """Read the files.

        Parameters
        ----------
        lmax
            The last multipole in use. Every file must reach it, and is read up to 1000 further.

        Returns
        -------
        dict
            Under ``lensed``, and ``unlensed`` and ``gradient`` if they are given, the raw C_l from
            l = 0 by name. Zeros that pad a column are dropped.
        """
        groups = {}
        for group in ("lensed", "unlensed", "gradient"):
            if table := getattr(self, group):
                optional = {"pp", "tp", "ep"} if group != "gradient" else set()
                names = [*CMB_SPECTRA, *sorted(optional & set(table.names))]
                needed = lmax + LENSING_MARGIN if group == "unlensed" else lmax
                end = min(max(table.ell_range[1], needed), lmax + LENSING_MARGIN)
                spectra = table.read(names, 2, end)
                groups[group] = {
                    n: _without_padding(table, n, cl, needed, group) for n, cl in spectra.items()
                }
        if not any("pp" in spectra for spectra in groups.values()):
            raise InputError("cosmology: neither the lensed nor the unlensed file has a PP column")
        return groups

    def completed(self, groups: Mapping[str, Spectra], reference: Fiducial) -> Fiducial:
        """Check the files' spectra against another cosmology's, and take what they lack from it.

        Each spectrum goes on past its end as the reference's. Missing unlensed or gradient spectra
        are the reference's, changed by the fractions by which the lensed file differs from it.

        Parameters
        ----------
        groups
            What `read` gave.
        reference
            The spectra of `complete_with`.

        Raises
        ------
        InputError
            If a spectrum is typically over 30% from the reference, or BB shows that a file is
            lensed where it should be unlensed, or the reverse.
        """
        known = {**reference.unlensed, **reference.lensed}
        for group, spectra in groups.items():
            self._require_resemblance(group, spectra, reference)
        given = {
            group: {
                name: _continued(cl, getattr(reference, group).get(name, known[name]))
                for name, cl in spectra.items()
            }
            for group, spectra in groups.items()
        }
        lensed = {name: given["lensed"][name] for name in CMB_SPECTRA}
        preferred = known | given["lensed"] | given.get("unlensed", {})
        potential = {name: preferred[name] for name in ("pp", "tp", "ep")}
        unlensed, gradient = (
            given.get(group) or _moved_like(getattr(reference, group), reference.lensed, lensed)
            for group in ("unlensed", "gradient")
        )
        return Fiducial(
            lensed=lensed | {"pp": potential["pp"]},
            unlensed=unlensed | potential,
            gradient=gradient,
            zeta=reference.zeta,
            origin={**reference.origin, "files": self.model_dump(mode="json")},
        )

    def _require_resemblance(self, group: str, spectra: Spectra, reference: Fiducial) -> None:
        path = getattr(self, group).file
        expected = {**getattr(reference, group), "pp": reference.lensed["pp"]}
        for name in (name for name in ("tt", "ee", "te", "pp") if name in spectra):
            scale = spectrum_scale(name, expected)
            # Reionization moves the lowest l of EE and TE.
            bands = _BANDS[1:] if name in ("ee", "te") else _BANDS
            for band in bands:
                ells = np.arange(len(spectra[name]))[band]
                found, wanted = (cl[name][ells] / scale[ells] for cl in (spectra, expected))
                if len(found) and np.median(abs(found - wanted)) > _LARGEST_MISFIT:
                    raise InputError(
                        f"{path}: from l = {band.start}, {name} is {np.median(found / wanted):.3g} "
                        "times that of `complete_with`. Check `convention`, `unit`, the order of "
                        "the columns, and phi against kappa"
                    )
        ells = np.arange(len(spectra["bb"]))[2:1000]
        b_modes = np.median(spectra["bb"][ells] / reference.lensed["bb"][ells])
        found_group = "lensed" if b_modes > 0.3 else "unlensed"
        if group not in ("gradient", found_group):
            raise InputError(
                f"{path} does not hold {group} spectra: its BB is {b_modes:.2g} times lensing's"
            )


def names_files(cosmology: object) -> bool:
    """Tell settings that name files from arguments for CAMB."""
    return bool(given_keys(cosmology).keys() & FiducialFiles.model_fields)


def _without_padding(
    table: SpectrumTable, name: str, spectrum: Array, needed: int, group: str
) -> Array:
    """Drop the zeros that fill a column to the end of the file."""
    if name == "bb" and group != "lensed":
        return spectrum
    trimmed = np.trim_zeros(spectrum, "b")
    if len(trimmed) <= needed and name not in ("tp", "ep"):
        raise InputError(
            f"{table.file}: {name} is zero from l = {len(trimmed)}, but {group} spectra are "
            f"needed up to l = {needed}"
        )
    return trimmed


def _continued(spectrum: Array, reference: Array) -> Array:
    return np.concatenate([spectrum, reference[len(spectrum) :]])


def _moved_like(spectra: Spectra, before: Spectra, after: Spectra) -> dict[str, Array]:
    """Change the power and the TE correlation of ``spectra`` as from ``before`` to ``after``."""

    def over(numerator: Array, denominator: Array) -> Array:
        return np.divide(numerator, denominator, out=0 * numerator, where=denominator > 0)

    moved = {}
    for name in CMB_SPECTRA:
        own, old, new = (spectrum_scale(name, group) for group in (spectra, before, after))
        change = over(after[name], new) - over(before[name], old)
        moved[name] = (spectra[name] + change * own) * over(new, old)
    return moved
