"""The report's counterparts of the figures of Marzouk et al."""

import numpy as np
from matplotlib.axes import Axes

from cmblenslike.base.errors import InputError
from cmblenslike.build.checks import combined_posterior
from cmblenslike.build.reconstruction import CALIBRATION_TAU_NL
from cmblenslike.build.reduce.modulation import ModulationSpectrum
from cmblenslike.build.reduce.reconstructed import Reconstructed
from cmblenslike.build.reduce.reduction import BuildResult
from cmblenslike.build.report.panel import Panel, panel
from cmblenslike.dataset.bandpowers import TauNLSpectrum
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood
from cmblenslike.plots.dataset import draw_tau_nl_posterior, draw_tau_nl_spectrum
from cmblenslike.plots.figure import logarithmic_multipoles


def modulation_panels(result: BuildResult) -> list[Panel]:
    """Return the tau_NL block's biases, calibration, spectrum and posterior."""
    reduction, spectrum = result.reduction, result.dataset.tau_nl
    if not (reduction.analysis.tau_nl and reduction.modulation and spectrum):
        return []
    records = reduction.named[reduction.analysis.tau_nl]
    panels = [
        panel(_draw_biases, records, reduction.modulation),
        panel(_draw_recovery, reduction.modulation),
        panel(draw_tau_nl_spectrum, spectrum),
    ]
    if _has_posterior(spectrum):
        panels.append(panel(draw_tau_nl_posterior, spectrum))
    if result.held_out:
        panels.append(panel(_draw_held_out, result))
    return panels


def _has_posterior(spectrum: TauNLSpectrum) -> bool:
    """Too few multipoles give no proper one."""
    try:
        TauNLLikelihood(spectrum).posterior()
    except InputError:
        return False
    return True


def _draw_biases(axes: Axes, records: Reconstructed, modulation: ModulationSpectrum) -> None:
    """Marzouk et al. Fig. 2."""
    curves = {
        "N0 of the data": modulation.data_n0,
        "mean of simulations": modulation.mean_power,
        "|lensing bias|": np.abs(modulation.lensing_bias),
        rf"$\tau_{{\rm NL}}$ = {CALIBRATION_TAU_NL}": CALIBRATION_TAU_NL * modulation.zeta,
    }
    if (power := records.mean_field_power) is not None:
        curves["|mean field|"] = np.abs(modulation.normalized(power))
    for name, curve in curves.items():
        axes.loglog(np.arange(1, len(curve)), curve[1:], label=name, linewidth=1)
    axes.set(title="Modulation", xlabel="$L$", ylabel="$C_L^f$")
    axes.legend(fontsize="small")


def _draw_recovery(axes: Axes, modulation: ModulationSpectrum) -> None:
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


def _draw_held_out(axes: Axes, result: BuildResult) -> None:
    """Marzouk et al. Fig. 4."""
    end = 0.0
    for group, datasets in zip(result.reduction.analysis.held_out, result.held_out, strict=True):
        grid, product = combined_posterior(datasets)
        tau_nl = getattr(group.truth, "tau_NL", 0)
        label = rf"{group.count} skies, $\tau_{{\rm NL}}$ = {tau_nl:g}"
        (line,) = axes.plot(grid, product, label=label)
        axes.axvline(tau_nl, color=line.get_color(), linestyle=":")
        end = max(end, grid[product > 1e-4][-1], 1.1 * tau_nl)
    axes.set(title="Product of held-out posteriors", xlabel=r"$\tau_{\rm NL}$", xlim=(0, end))
    axes.legend(fontsize="small")
