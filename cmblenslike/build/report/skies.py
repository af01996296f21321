"""The report's maps: the data, what is reconstructed from them, and each modulation's dipole."""

import numpy as np
from matplotlib.axes import Axes

from cmblenslike.build.reduce.field import ReconstructedField, reconstructed_fields
from cmblenslike.build.reduce.reduction import BuildResult
from cmblenslike.build.report.panel import Panel, panel
from cmblenslike.build.sims import Sims
from cmblenslike.dataset.dipole import ModulationDipole, direction_of
from cmblenslike.maps.dipole import dipole_harmonics
from cmblenslike.maps.grids import Maps, by_spin
from cmblenslike.maps.harmonics import multiply, truncate
from cmblenslike.plots.sky import SkyView
from cmblenslike.theory.sources import MODULATION, ROTATION

_MASK_LMAX = 512
_KAPPA_LMAX, _MODULATION_LMAX = 100, 10  # On the whole sky. Finer detail would hide the large.
_UNITS = {MODULATION: "$f$", ROTATION: r"$\alpha$, in radians"}


def sky_panels(result: BuildResult) -> list[Panel]:
    """Return the maps of the data and of each reconstruction."""
    dataset, block = result.dataset, result.reduction.analysis.lensing
    panels = _data_panels(result.reduction.analysis.sims)
    for name, field in reconstructed_fields(result).items():
        if not field.reconstruction.sims.has_sky:
            continue
        view = _view(field.reconstruction.sims, field.reconstruction.filter.response_pattern)
        if field.is_lensing:
            panels += _kappa_panels(name, field, view, is_block=name == block)
        else:
            lmax = min(field.lmax, round(_MODULATION_LMAX / view.size))
            (image,) = view.image(truncate(field.data, lmax))
            source = field.reconstruction.source
            title = rf"{source.name.capitalize()} of the data in {name}, $L \leq {lmax}$"
            panels.append(panel(view.draw, image, title=title, unit=_UNITS.get(source, "")))
        if name in dataset.dipoles:
            panels.append(panel(_draw_dipole, name, dataset.dipoles[name]))
    return panels


def _view(sims: Sims, mask: Maps | None) -> SkyView:
    if mask is None:
        return SkyView()
    instrument, lmax = sims.instrument, min(sims.instrument.lmax, _MASK_LMAX)
    weights = instrument.geometry.harmonics(mask[None], None, lmax=lmax, threads=instrument.threads)
    return SkyView.around(weights)


def _data_panels(sims: Sims) -> list[Panel]:
    """Return T, Q and U as the spectra see them: masked, and with the beam still in them."""
    view = _view(sims, sims.instrument.apodized)
    mean = np.mean(sims.data().observation.harmonics, axis=0)
    images = np.concatenate([view.image(rows, spin=spin) for spin, rows in by_spin(mean)])
    where = (
        rf"{sims.instrument.frame} coordinates, $\ell \leq {min(view.lmax, sims.instrument.lmax)}$"
    )
    return [
        panel(view.draw, image, title=f"{name} of the data in {where}", unit=r"$\mu$K")
        for name, image in zip("TQU", images, strict=False)
    ]


def _kappa_panels(
    name: str, field: ReconstructedField, view: SkyView, *, is_block: bool
) -> list[Panel]:
    """Return the data's convergence and, for the block, a simulation's beside its input."""
    maps = {f"Convergence of the data in {name}": field.data}
    if is_block and (sky := field.simulation(0)).input is not None:
        maps |= {"Convergence of a simulation": sky.estimate, "That simulation's input": sky.input}
    signal, lowest = field.fiducial, field.reconstruction.bins.ell_min.min()
    wiener = signal / np.where(signal > 0, signal + field.noise, 1)
    wiener[:lowest] = 0
    lmax = min(field.lmax, max(round(_KAPPA_LMAX / view.size), 2 * lowest))
    unit = rf"$\kappa$, Wiener-filtered, ${lowest} \leq L \leq {lmax}$"
    return [
        panel(
            view.draw, *view.image(multiply(truncate(kappa, lmax), wiener)), title=title, unit=unit
        )
        for title, kappa in maps.items()
    ]


def _draw_dipole(axes: Axes, name: str, dipole: ModulationDipole) -> None:
    view = SkyView()
    (image,) = view.image(dipole_harmonics(np.array([0, *dipole.vector])))
    title = (
        rf"Dipole in {name}: {dipole.debiased_amplitude:.2g} "
        rf"$\pm$ {dipole.along(dipole.vector)[1]:.2g}, "
        rf"p = {dipole.probability:.2g} ({dipole.significance:.1f}$\sigma$)"
    )
    unit = "$v / c$ along the line of sight" if dipole.is_aberration else "$f$"
    view.draw(axes, image, title=title, unit=f"{unit}, in galactic coordinates")
    markers = {
        "dipole": ("*", dipole.direction),
        f"our motion, {dipole.motion_amplitude:.2g}": ("P", direction_of(dipole.motion_direction)),
    }
    for label, (marker, direction) in markers.items():
        text = "{} at ({:.0f}°, {:.0f}°)".format(label, *direction)
        axes.plot(*view.project(*direction), marker, color="gold", mec="k", ms=11, label=text)
    axes.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.3), ncols=2)
