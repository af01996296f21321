"""What a build can say about its own soundness."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.analysis.goodness import fiducial_fits
from cmblenslike.build.null_tests import curl_name
from cmblenslike.build.reduce.reduction import BuildResult
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.blind import BlindDataSet
from cmblenslike.dataset.null_tests import NullTest
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood
from cmblenslike.summary import null_test_table, sealed_blocks
from cmblenslike.tau_nl import estimator_weights
from cmblenslike.theory.spectra import Array


def curl_test(result: BuildResult) -> NullTest:
    """Return the curl test of a build's lensing block."""
    tests, block = result.stored.null_tests, result.reduction.analysis.lensing
    assert tests is not None and block is not None
    return tests[curl_name(block)]


def tau_nl_correlations(result: BuildResult) -> dict[str, float]:
    """Return the simulations' correlation of Eq. 2.32's estimate with each block's amplitude."""
    dataset, samples, modulation = result.expected, result.simulations, result.reduction.modulation
    assert modulation is not None and dataset.fiducial is not None
    tau_nl = samples["tau_nl"] @ estimator_weights(modulation.ells)
    covariance, correlations = dataset.covariance(), {}
    for name, place in dataset.slices.items():
        model = dataset.blocks[name].predict(name, dataset.fiducial.lensed)
        amplitudes = samples[name] @ np.linalg.solve(covariance[place, place], model)
        correlations[name] = float(np.corrcoef(tau_nl, amplitudes)[0, 1])
    return correlations


def combined_posterior(datasets: Sequence[DataSet]) -> tuple[Array, Array]:
    """Return a grid of tau_NL, and the product of the skies' posteriors over its peak (Fig. 4)."""
    likelihoods = [TauNLLikelihood(dataset.tau_nl) for dataset in datasets if dataset.tau_nl]
    grid = likelihoods[0].grid()
    chi_squared = np.sum([likelihood.chi_squared_on(grid) for likelihood in likelihoods], axis=0)
    return grid, np.exp((chi_squared.min() - chi_squared) / 2)


def describe_checks(result: BuildResult) -> str:
    """Return the fits, the amplitude unless blind, the null tests, and the held-out skies'."""
    dataset, analysis = result.expected, result.reduction.analysis
    lines = [f"{'Simulated' if result.stored.simulated else 'Measured'} data."]
    if isinstance(result.stored, BlindDataSet):
        lines += sealed_blocks(result.stored)
    else:
        for name, (chi_squared, bins) in fiducial_fits(result.dataset).items():
            lines.append(f"{name}: chi2 = {chi_squared:.1f} for {bins} bins, at the fiducial model")
    if analysis.lensing:
        fit = lensing_estimator(dataset)
        value = "blind" if analysis.blind else f"{lensing_estimator(result.dataset).value:.3f}"
        lines.append(f"Lensing amplitude: {value} +- {fit.error:.3f}")
    if parameters := ", ".join(name for prior in dataset.priors for name in prior.parameters):
        lines.append(
            f"Here the foregrounds are at their stated levels. A run marginalizes {parameters}."
        )
    if tests := result.stored.null_tests:
        lines += ["", *null_test_table(tests), ""]
    if result.amplitude_check:
        lines.append(str(result.amplitude_check))
    if analysis.tau_nl and dataset.blocks:
        found = ", ".join(f"{name} {r:+.2f}" for name, r in tau_nl_correlations(result).items())
        error = analysis.count**-0.5
        lines.append(f"Correlation of tau_NL with each amplitude (+- {error:.2f}): {found}")
    if not analysis.blind:
        lines += [line for n, own in result.dataset.dipoles.items() for line in own.describe(n)]
    for group, datasets in zip(analysis.held_out, result.held_out, strict=True):
        truth = group.truth
        lines.append(f"{group.count} held-out skies, {truth}:")
        if analysis.lensing:
            estimator = lensing_estimator(dataset, smoothing=getattr(truth, "A_phiphi", 1))
            amplitudes = estimator(np.array([sky.values for sky in datasets]))
            lines.append(
                f"  mean amplitude {amplitudes.mean():.3f} +- {stats.sem(amplitudes):.3f}; "
                f"scatter {amplitudes.std(ddof=1):.3f}, quoted error {fit.error:.3f}"
            )
        if analysis.tau_nl:
            grid, product = combined_posterior(datasets)
            low, high = grid[product > np.exp(-0.5)][[0, -1]]
            lines.append(
                f"  product of posteriors: tau_NL = {grid[product.argmax()]:.0f}, "
                f"from {low:.0f} to {high:.0f}"
            )
        if tested := [sky.null_tests for sky in datasets if sky.null_tests]:
            lines.append(f"  {sum(own.failed for own in tested)} of them fail the null tests")
    return "\n".join(lines)
