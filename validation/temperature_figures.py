"""Our versions of the figures of Schmittfull et al."""

import numpy as np
from lensed_skies import cross_block
from matplotlib.colors import CenteredNorm
from scipy.ndimage import gaussian_filter
from temperature import (
    FINE_BINS,
    cross_terms_in,
    fiducial,
    lensing_model,
    model,
    per_multipole_correlation,
    skies,
    unbinned,
)
from temperature_rows import CROSS, measured_correlation, paper_model

from cmblenslike.analysis.amplitudes import amplitudes
from cmblenslike.analysis.decorrelation import rank_one
from cmblenslike.plots.figure import LABELS, figure_in
from cmblenslike.theory.spectra import ell_factor

SMOOTHED = "correlation of single multipoles, smoothed"
CONTOURS = [2.30, 6.18, 11.83]  # Delta chi^2 of 68%, 95% and 99.7% for two parameters.


def mean_power(path):
    known, sky = lensing_model(), skies()
    ell = np.arange(2, len(known.n0))
    factor, potential = ell_factor("pp", ell[-1])[2:], fiducial().lensed["pp"][ell]
    centres, n1 = known.bins.centres, known.windows @ known.n1
    with figure_in(path, size=(10, 4), title="Fig. 1: 1000 simulated reconstructions") as figure:
        spectra, biases = figure.subplots(1, 2)
        curves = {"$C$": potential, "$C + N_1$": potential + known.n1[2:], "$N_0$": known.n0[2:]}
        for label, curve in curves.items():
            spectra.loglog(ell, factor * curve, label=label, linewidth=1)
        for key, label, colour in (("pp_fixed_n0", "fixed", "c"), ("pp", "empirical", "b")):
            mean, scatter = sky[key].mean(axis=0), sky[key].std(axis=0)
            style = {
                "fmt": ".",
                "color": colour,
                "elinewidth": 0.7,
                "label": f"less the {label} $N_0$",
            }
            spectra.errorbar(centres, mean + n1, scatter, **style)
            excess = (mean + n1 - model().blocks["pp"].values) / scatter
            biases.errorbar(centres, excess, len(sky[key]) ** -0.5, **style)
        biases.plot(centres, n1 / scatter, "C1", label="$N_1$")
        spectra.set(xlabel="$L$", ylabel=LABELS["pp"], ylim=(1e-9, 3e-5))
        biases.set(xlabel="$L$", ylabel=r"(mean power $- C$) / one sky's $\sigma$")
        for axes in (spectra, biases):
            axes.legend(fontsize="small")


def _matrices(path, title, dataset, panels, label):
    """Draw matrices over a data set's TT and lensing bins, on one colour scale."""
    bins = [dataset.blocks[name].bins for name in ("pp", "tt")]
    edges = [np.append(each.ell_min, each.lmax + 1) for each in bins]
    norm = CenteredNorm(halfrange=np.abs(next(iter(panels.values()))).max())
    with figure_in(path, size=(1 + 3.6 * len(panels), 3.9), title=title) as figure:
        row = figure.subplots(1, len(panels), sharey=True)
        for axes, (name, matrix) in zip(row, panels.items(), strict=True):
            image = axes.pcolormesh(*edges, matrix, cmap="RdBu_r", norm=norm, rasterized=True)
            axes.set(title=name, xlabel=r"$L_\phi$")
        row[0].set(ylabel="$L_T$")
        figure.colorbar(image, ax=row, label=label)


def _smoothed(dataset, cross, widths):
    """Return the correlation of single multipoles, smoothed over so many TT and lensing bins."""
    return gaussian_filter(per_multipole_correlation(dataset, cross), widths)


def _sample_cross(lensing, cmb):
    return np.cov(cmb, lensing, rowvar=False)[: cmb.shape[1], cmb.shape[1] :]


def noise_term(path):
    dataset, sky = model(empirical=False), skies()
    crosses = {
        "Eq. 36": cross_block(dataset, "tt", ["noise_cross"]),
        "Simulated, fixed $N_0$": _sample_cross(sky["pp_fixed_n0"], sky["tt"]),
        "Simulated, empirical $N_0$": _sample_cross(sky["pp"], sky["tt"]),
    }
    panels = {name: _smoothed(dataset, cross, (3, 1.5)) for name, cross in crosses.items()}
    _matrices(path, "Fig. 4: the noise term", dataset, panels, SMOOTHED)


def matter_term(path):
    dataset, sky = cross_terms_in(model().blocks["tt"].bins, FINE_BINS), skies()
    crosses = {
        "Eq. E8": cross_block(dataset, "tt", ["E8"]),
        r"Simulated input $\phi$": _sample_cross(sky["fine_input"], sky["smoothing/tt"]),
    }
    panels = {name: _smoothed(dataset, cross, (5, 3)) for name, cross in crosses.items()}
    _matrices(path, "Fig. 5: the cosmic variance of the lenses", dataset, panels, SMOOTHED)


def first_mode(path):
    mode = rank_one(unbinned())
    panels = {
        "Eq. E8": cross_block(unbinned(), "tt", ["E8"]),
        "Rank one": mode.singular_values[0] * np.outer(mode.cmb, mode.lensing),
    }
    _matrices(path, "Fig. 6: E8's first mode", unbinned(), panels, r"covariance [$\mu$K$^2$]")


def amplitude_correlation(path):
    ends = model().blocks["pp"].bins.ell_max[:26]
    with figure_in(path, size=(10, 4), title="Fig. 8: the correlation of A and A'") as figure:
        for axes, empirical in zip(figure.subplots(1, 2, sharey=True), (False, True), strict=True):
            terms = CROSS[: 3 - empirical]
            for label, chosen in {"sum": terms, **{name: [name] for name in terms}}.items():
                cuts = [paper_model(*chosen, empirical=empirical, lmax=end) for end in ends]
                axes.plot(ends, [amplitudes(cut).correlation for cut in cuts], label=label)
            cuts = [paper_model(empirical=empirical, lmax=end) for end in ends[1::2]]
            found = np.array([measured_correlation(cut, empirical=empirical) for cut in cuts])
            axes.errorbar(ends[1::2], *found.T, fmt="kx", elinewidth=0.7, label="1000 skies")
            title = f"{'Empirical' if empirical else 'Fixed'} $N_0$"
            axes.set(title=title, xlabel=r"highest $L_\phi$", ylabel="correlation")
            axes.legend(fontsize="small", ncols=2)


def likelihood_widths(path, cases, tests):
    grid = np.linspace(0.85, 1.32, 190)
    title = "Fig. 9: the likelihoods of 15 skies, and the scatter of 1000 peaks (black)"
    with figure_in(path, size=(11, 6), title=title) as figure:
        panels = figure.subplots(2, 3, sharex=True, sharey=True).flat
        for axes, (name, likelihood, rows) in zip(panels, cases, strict=True):
            for row in rows[:15]:
                chi_squared = np.array([likelihood.chi_squared(a, values=row) for a in grid])
                density = np.exp((chi_squared.min() - chi_squared) / 2)
                axes.plot(grid, density / np.trapezoid(density, grid), linewidth=0.6)
            mean, variance = tests[name].peaks.mean(), tests[name].scatter.item()
            normal = np.exp(-((grid - mean) ** 2) / variance / 2) / np.sqrt(2 * np.pi * variance)
            axes.plot(grid, normal, "k", linewidth=2.5)
            axes.set(title=name, xlabel="$A$")


def tilt_contours(path, cases, tests):
    grid = np.stack(np.meshgrid(np.linspace(0.82, 1.18, 41), np.linspace(-0.2, 0.2, 41)), axis=-1)
    points = grid.reshape(-1, 2)
    title = "Fig. 10: the likelihoods of 9 skies, and the scatter of 1000 peaks (grey)"
    with figure_in(path, size=(12, 4.2), title=title) as figure:
        panels = figure.subplots(1, len(cases), sharex=True, sharey=True)
        for axes, (name, likelihood, rows) in zip(panels, cases, strict=True):
            offsets = grid - tests[name].peaks.mean(axis=0)
            scatter = np.sum(offsets @ np.linalg.inv(tests[name].scatter) * offsets, axis=-1)
            x, y = np.moveaxis(grid, -1, 0)
            axes.contourf(x, y, scatter, [0, *CONTOURS], colors=["0.55", "0.72", "0.88"])
            predictions = [likelihood.predict(*point) for point in points]
            for index, row in enumerate(rows[:9]):
                surface = np.array([np.sum(likelihood.residuals(row, p) ** 2) for p in predictions])
                surface = (surface - surface.min()).reshape(x.shape)
                axes.contour(x, y, surface, CONTOURS[:2], colors=f"C{index}", linewidths=0.8)
            axes.set(title=name, xlabel="$A$", ylabel="$n$")
