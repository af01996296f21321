"""The pictures that show whether a build went well."""

from collections.abc import Callable
from functools import partial
from math import ceil
from pathlib import Path

import ducc0
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from cmblenslike.build.checks import combined_posterior, curl_test
from cmblenslike.build.reduce.lensing import LensingBandpowers
from cmblenslike.build.reduce.modulation import ModulationSpectrum
from cmblenslike.build.reduce.part import PartReduction
from cmblenslike.build.reduce.reduction import BuildResult
from cmblenslike.build.work import CALIBRATION_TAU_NL
from cmblenslike.maps.grids import Harmonics, lmax_of
from cmblenslike.maps.harmonics import multiply, truncate
from cmblenslike.plots.dataset import draw_tau_nl_posterior, draw_tau_nl_spectrum
from cmblenslike.plots.figure import LABELS, draw_correlation, figure_in, logarithmic_multipoles
from cmblenslike.theory.spectra import ell_factor

_COLUMNS = 3
_MAP_LMAX = 200
_Panel = Callable[[Axes], None]


def plot_report(result: BuildResult, output: Path) -> None:
    """Draw maps, spectra with their biases, the curl test, correlations and the tau_NL checks."""
    reduction, dataset = result.reduction, result.dataset
    panels: list[_Panel] = []
    if lensing := reduction.lensing:
        panels += [partial(_draw_map, *item) for item in _maps(result, lensing).items()]
        panels += [partial(draw, result, lensing) for draw in (_draw_lensing, _draw_curl)]
    if dataset.blocks:
        samples = np.hstack([result.simulations[name] for name in dataset.blocks])
        matrices = {"the data set": dataset.covariance(), "analytic": result.analytic.covariance()}
        matrices["simulations"] = np.atleast_2d(np.cov(samples, rowvar=False))
        draw = partial(draw_correlation, slices=dataset.slices)
        for name, matrix in matrices.items():
            panels.append(partial(draw, covariance=matrix, title=f"Correlation: {name}"))
    if (modulation := reduction.modulation) and dataset.tau_nl:
        panels += [
            partial(_draw_modulation, result, modulation),
            partial(_draw_recovery, modulation),
            partial(draw_tau_nl_spectrum, spectrum=dataset.tau_nl),
            partial(draw_tau_nl_posterior, spectrum=dataset.tau_nl),
        ]
        if result.held_out:
            panels.append(partial(_draw_held_out, result))
    rows = ceil(len(panels) / _COLUMNS)
    title = f"Build of {'simulated' if dataset.simulated else 'measured'} data"
    with figure_in(output, size=(5.2 * _COLUMNS, 4 * rows), title=title) as figure:
        for index, panel in enumerate(panels):
            panel(figure.add_subplot(rows, _COLUMNS, index + 1))


def _part(result: BuildResult, block: str) -> PartReduction:
    return result.reduction.named[getattr(result.reduction.settings, block).label]


def _maps(result: BuildResult, lensing: LensingBandpowers) -> dict[str, Harmonics]:
    """Return the Wiener-filtered deflection of the data, and of a simulation beside its input."""
    reduction, model = _part(result, "lensing"), lensing.model
    lmax = min(model.bins.lmax, _MAP_LMAX)
    ell, signal = np.arange(lmax + 1), model.fiducial.lensed["pp"][: lmax + 1]
    total = signal + model.n0[: lmax + 1]
    wiener = np.sqrt(ell * (ell + 1)) * signal / np.where(signal > 0, total, 1)
    wiener[: model.bins.ell_min.min()] = 0
    amplitude = reduction.reconstruction.normalization("lensing")[0, : lmax + 1]
    maps: dict[str, Harmonics] = {}
    plan, mean_field = reduction.plan, reduction.measurements.mean_field
    for name, task, index in ("data", plan.data, None), ("simulation", plan.simulations[0], 0):
        record = reduction.store.read(task)
        if name == "data" or "potential" in record:
            estimates = record["estimate"]
            if mean_field:
                estimates = mean_field.removed_from(estimates, index)[0]
            gradient = truncate(estimates["lensing"][:1], lmax)
            maps[f"Reconstructed deflection: {name}"] = multiply(gradient, wiener * amplitude)
        if "potential" in record:
            potential = truncate(record["potential"], lmax)
            maps[f"Input deflection: {name}"] = multiply(potential, wiener)
            break
    return maps


def _draw_map(title: str, harmonics: Harmonics, axes: Axes) -> None:
    image = ducc0.sht.synthesis_2d(
        alm=harmonics,
        spin=0,
        lmax=lmax_of(harmonics),
        geometry="F1",
        ntheta=360,
        nphi=720,
        phi0=np.pi,
    )[0]
    axes.imshow(image[:, ::-1], extent=(180, -180, -90, 90), cmap="RdBu_r", norm=CenteredNorm())
    axes.set(title=title, xlabel="longitude", ylabel="latitude")


def _draw_lensing(result: BuildResult, lensing: LensingBandpowers, axes: Axes) -> None:
    dataset, model = result.dataset, lensing.model
    lmax = model.bins.lmax
    curves = {
        "fiducial": model.fiducial.lensed["pp"][: lmax + 1],
        "N0": lensing.n0[0],
        "N1": lensing.n1[0],
    }
    if (power := _part(result, "lensing").measurements.mean_field_power("lensing")) is not None:
        curves["mean field"] = np.abs(lensing.normalized(power)[0])
    ell, factor = np.arange(2, lmax + 1), ell_factor("pp", lmax)
    for name, curve in curves.items():
        axes.loglog(ell, (curve * factor)[2:], label=name, linewidth=1)
    errors = np.sqrt(np.diag(dataset.covariance()))[dataset.slices["pp"]]
    values = dataset.blocks["pp"].values
    axes.errorbar(model.bins.centres, values, errors, fmt="k.", label="bandpowers")
    axes.set(title="Lensing", xlabel="$L$", ylabel=LABELS["pp"])
    axes.legend(fontsize="small")


def _draw_curl(result: BuildResult, lensing: LensingBandpowers, axes: Axes) -> None:
    curl = curl_test(result)
    axes.errorbar(lensing.model.bins.centres, curl.values / curl.errors, 1, fmt="k.")
    axes.axhline(0, color="C0", linewidth=1)
    axes.set(title=str(curl), xlabel="$L$", ylabel=r"curl power / $\sigma$")


def _draw_modulation(result: BuildResult, modulation: ModulationSpectrum, axes: Axes) -> None:
    """Marzouk et al. Fig. 2."""
    curves = {
        "N0 of the data": modulation.data_n0,
        "mean of simulations": modulation.mean_power,
        "|lensing bias|": np.abs(modulation.lensing_bias),
        rf"$\tau_{{\rm NL}}$ = {CALIBRATION_TAU_NL}": CALIBRATION_TAU_NL * modulation.zeta,
    }
    if (power := _part(result, "tau_nl").measurements.mean_field_power("tau_nl")) is not None:
        curves["|mean field|"] = np.abs(modulation.normalized(power))
    for name, curve in curves.items():
        axes.loglog(np.arange(1, len(curve)), curve[1:], label=name, linewidth=1)
    axes.set(title="Modulation", xlabel="$L$", ylabel="$C_L^f$")
    axes.legend(fontsize="small")


def _draw_recovery(modulation: ModulationSpectrum, axes: Axes) -> None:
    """Marzouk et al. Fig. 3, over the input spectrum."""
    ells = modulation.ells
    recovered = (modulation.recovered * modulation.calibration)[:, ells]
    recovered /= CALIBRATION_TAU_NL * modulation.zeta[ells]
    low, high = np.percentile(recovered, [16, 84], axis=0)
    axes.fill_between(ells, low, high, alpha=0.3, label="68% of skies")
    axes.plot(ells, recovered.mean(axis=0), ".-", label="recovered / input")
    axes.plot(ells, modulation.calibration[ells], "k--", label="$k_L$")
    axes.set(title=f"{len(recovered)} modulated skies")
    logarithmic_multipoles(axes)
    axes.legend(fontsize="small")


def _draw_held_out(result: BuildResult, axes: Axes) -> None:
    """Marzouk et al. Fig. 4."""
    end = 0.0
    for group, datasets in zip(result.reduction.settings.held_out, result.held_out, strict=True):
        grid, product = combined_posterior(datasets)
        label = rf"{group.count} skies, $\tau_{{\rm NL}}$ = {group.tau_NL:g}"
        (line,) = axes.plot(grid, product, label=label)
        axes.axvline(group.tau_NL, color=line.get_color(), linestyle=":")
        end = max(end, grid[product > 1e-4][-1], 1.1 * group.tau_NL)
    axes.set(title="Product of held-out posteriors", xlabel=r"$\tau_{\rm NL}$", xlim=(0, end))
    axes.legend(fontsize="small")
