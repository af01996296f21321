"""The foregrounds that the settings describe, and what they add to CMB bandpowers."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from cmblenslike.base.errors import InputError, errors_of
from cmblenslike.dataset.bandpowers import OFFSET, Bandpowers
from cmblenslike.experiment.analytic import LensingModel
from cmblenslike.experiment.foreground_settings import (
    ClusterSettings,
    ComponentSettings,
    GaussianSettings,
    PoissonSettings,
    TemplateSettings,
)
from cmblenslike.experiment.profiles import profile_values
from cmblenslike.formats.spectrum_table import SpectrumTable
from cmblenslike.maps.foregrounds import Component, GaussianField, SkyModel, Sources, parameter_of
from cmblenslike.theory.response import n0_derivatives
from cmblenslike.theory.spectra import (
    CMB_SPECTRA,
    POINT_SOURCE_UNIT,
    Array,
    binned,
    held,
    padded,
    raw_per_scaled,
)

_FAINTEST_AT_PIVOT = 1e-2  # Of a Gaussian profile. Below it, `power` is surely meant for another l.
_WITH_LENSES = ("tp", "ep")
# D_l in uK^2 at 150 GHz, as in the tests of the Simons Observatory's likelihood MFLike.
_CIB_SHOT_NOISE, _CIB_CLUSTERED = 6.9, 4.9
_USUAL_POWER = {"tsz": 3.3, "ksz": 1.6, "cib": 11.8, "radio": 3.1, "dust": 2.8}
_POLARIZED_DUST = {"te": 0.1, "ee": 0.1, "bb": 0.05}
_TEMPLATES_END = 10_000
_MOST_CONTRAST = 1.5  # The rms of ln(density). Past it, a few peaks hold nearly all the sources.


def components_of(
    wanted: Mapping[str, ComponentSettings], needed: int, potential: Array
) -> dict[str, Component]:
    """Read and check some components, each at its own frequency.

    They reach as far as ``potential``, the lenses' raw spectrum. A table must reach ``needed``.
    """
    components: dict[str, Component] = {}
    for name, own in wanted.items():
        with errors_of(f"foregrounds.{name}"):
            if isinstance(own, TemplateSettings):
                component = _template(own, needed, potential)
            elif isinstance(own, GaussianSettings):
                component = _gaussian_field(own, needed, potential)
            else:
                component = _sources(own, needed, potential)
        components[name] = replace(component, emission=own.emission)
    return components


def with_foreground_power(
    block: Bandpowers, spectrum: str, model: SkyModel, experiment: str = ""
) -> Bandpowers:
    """Return a CMB block whose prediction has the foregrounds, and a template for each."""

    def seen(spectra: Mapping[str, Array]) -> Array:
        return np.asarray(sum(binned(spectra[n], rows) for n, rows in block.linear_parts(spectrum)))

    each = {parameter_of(n, experiment): seen(model.spectra_of(n)) for n in model.foregrounds}
    return replace(
        block,
        offset=seen(model.foreground_spectra) + (0 if block.offset is None else block.offset),
        templates={**block.templates, **{name: own for name, own in each.items() if own.any()}},
        calibration={**block.calibration, OFFSET: {}},
    )


def lensing_templates(
    lensing: LensingModel, model: SkyModel, biases: Mapping[str, Array], experiment: str = ""
) -> dict[str, Array]:
    """Return what each component adds to lensing: by a fixed N0, and by any raw ``biases``."""
    is_fixed = model.foregrounds and not lensing.realization_dependent
    slopes = n0_derivatives(lensing.estimator, lensing.windows) if is_fixed else {}
    shifts = {}
    for name in model.foregrounds:
        parts = [binned(model.spectra_of(name)[n], rows) for n, rows in slopes.items()]
        parts += [binned(biases[name], lensing.windows)] if name in biases else []
        shifts[parameter_of(name, experiment)] = np.sum(parts, axis=0)
    return {name: shift for name, shift in shifts.items() if shift.any()}


@cache
def _sz_template(kind: str) -> Array:
    """Return the D_l of Battaglia et al. from l = 0, over that at l = 3000."""
    from fgspectra import power

    template = power.tSZ_150_bat() if kind == "tsz" else power.kSZ_bat()
    return np.asarray(template(ell=np.arange(_TEMPLATES_END + 1), ell_0=3000))


def _template(wanted: TemplateSettings, needed: int, potential: Array) -> Component:
    kind, lmax = wanted.kind, len(potential) - 1
    ell, per_d_l = np.arange(lmax + 1.0).clip(1), raw_per_scaled("tt", lmax)
    per_d_l[:2], flat = 0, ell * (ell + 1) * POINT_SOURCE_UNIT / (2 * np.pi)
    if kind == "dust":
        usual = {name: level * (ell / 500) ** -0.4 for name, level in _POLARIZED_DUST.items()}
        usual["tt"] = _USUAL_POWER[kind] * (ell / 500) ** -0.6
    elif kind == "cib":
        usual = {"tt": _CIB_SHOT_NOISE * flat + _CIB_CLUSTERED * (ell / 3000) ** 0.8}
    else:
        shape = flat if kind == "radio" else held(_sz_template(kind), lmax)
        usual = {"tt": _USUAL_POWER[kind] * shape}
    scale = 1 if wanted.power is None else wanted.power / _USUAL_POWER[kind]
    spectra = {name: scale * usual.get(name, 0) * per_d_l for name in (*CMB_SPECTRA, "ep")}
    if wanted.count:
        profile = np.sqrt(spectra["tt"] / POINT_SOURCE_UNIT)
        contrast = _contrast(wanted, needed, potential)
        return Sources(wanted.count, POINT_SOURCE_UNIT, profile, True, contrast=contrast)
    with_lenses = wanted.lens_correlation * np.sqrt(spectra["tt"] * potential)
    return GaussianField(spectra | {"tp": with_lenses, "pp": potential})


def _contrast(
    wanted: PoissonSettings | ClusterSettings | TemplateSettings, needed: int, potential: Array
) -> Array | None:
    ell = np.arange(len(potential))
    # Every simulated sky reaches `needed`, so its clustering does not depend on where it ends.
    contrast = wanted.bias * ell * (ell + 1) / 2 * np.sqrt(potential) * (ell <= needed)
    if (rms := np.sqrt((2 * ell + 1) @ contrast**2 / (4 * np.pi))) > _MOST_CONTRAST:
        raise InputError(f"bias must be below {wanted.bias * _MOST_CONTRAST / rms:.3g} here")
    return contrast if wanted.bias else None


def _sources(wanted: PoissonSettings | ClusterSettings, needed: int, potential: Array) -> Sources:
    """Describe point sources or clusters. A table must reach ``needed``."""
    lmax, contrast = len(potential) - 1, _contrast(wanted, needed, potential)
    if not isinstance(wanted, ClusterSettings):
        power = wanted.power * POINT_SOURCE_UNIT
        return Sources(wanted.count, power, np.ones(lmax + 1), True, contrast=contrast)
    pivot, last = wanted.pivot, max(lmax, wanted.pivot)
    known = _last_read(wanted.profile, max(needed, pivot), last)
    profile = profile_values(wanted.profile, (2, known), last)
    if profile[pivot] < _FAINTEST_AT_PIVOT and not isinstance(wanted.profile, SpectrumTable):
        raise InputError(
            f"a profile of {wanted.profile:g} arcmin leaves almost no power at l = {pivot}. "
            "Give `power` at a lower `pivot`"
        )
    power = wanted.power * 2 * np.pi / (pivot * (pivot + 1)) / profile[pivot] ** 2
    return Sources(wanted.count, power, profile[: lmax + 1], True, contrast=contrast)


def _gaussian_field(wanted: GaussianSettings, needed: int, potential: Array) -> GaussianField:
    """Read a table that reaches ``needed``, as far as ``potential``, the lenses' spectrum."""
    table, lmax = wanted.spectra, len(potential) - 1
    if not {"tt", "ee", "bb"}.intersection(table.names):
        raise InputError(f"{table.file} has no column tt, ee or bb. Name them in `columns`")
    spectra = {name: np.zeros(lmax + 1) for name in (*CMB_SPECTRA, *_WITH_LENSES)}
    names = [name for name in spectra if name in table.names]
    for name, known in table.read(names, 2, _last_read(table, needed, lmax)).items():
        spectra[name] = (padded if name in _WITH_LENSES else held)(known, lmax)
    if wanted.lens_correlation is not None:
        if "tp" in table.names:
            raise InputError(f"{table.file} has a column tp, so leave out lens_correlation")
        spectra["tp"] = wanted.lens_correlation * np.sqrt(np.abs(spectra["tt"]) * potential)
    for name in CMB_SPECTRA:
        spectra[name] *= wanted.amplitude
    for name in _WITH_LENSES:
        spectra[name] *= np.sqrt(wanted.amplitude) * (potential > 0)
    with errors_of(table.file):
        return GaussianField(spectra | {"pp": potential})


def _last_read(source: SpectrumTable | float, needed: int, lmax: int) -> int:
    """Return how far a table is read. Past its end, it keeps its last C_l."""
    end = source.ell_range[1] if isinstance(source, SpectrumTable) else lmax
    return min(max(end, needed), lmax)
