"""What a build can say about its own soundness."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.build.reduce.reduction import BuildResult
from cmblenslike.build.skies.foregrounds import parameter_of
from cmblenslike.dataset import DataSet
from cmblenslike.likelihood.hamimeche_lewis import TauNLLikelihood
from cmblenslike.tau_nl import estimator_weights
from cmblenslike.theory.spectra import Array

_FAILING_PROBABILITY = 0.003
# What N simulations add to the variance, in units of one sky's over N. Their plain mean adds 1.
_PAIRED_N0_VARIANCE = 9


@dataclass(frozen=True, eq=False)
class CurlTest:
    """The data's curl bandpowers, which should be consistent with zero."""

    values: Array
    """About the simulations' mean, in the bins and units of the lensing bandpowers."""
    errors: Array
    """The simulations' scatter, with the Monte Carlo error of what was subtracted."""
    chi_squared: float
    probability: float
    """That of a larger chi^2."""

    @property
    def failed(self) -> bool:
        """Whether chance would give so large a curl less than once in 300 times."""
        return self.probability < _FAILING_PROBABILITY

    def __str__(self) -> str:
        fit = f"chi2 = {self.chi_squared:.1f} for {len(self.values)} bins"
        return f"Curl: {fit}, p = {self.probability:.2g}{' (FAILED)' if self.failed else ''}"


def curl_test(result: BuildResult) -> CurlTest:
    """Compare the data's curl with the simulations', by Hotelling's test.

    For p bins and a covariance from N simulations, chi^2 (N - p) / (p (N - 1)) follows the F
    distribution with p and N - p degrees of freedom. With under two simulations a bin, the bins
    are taken to be independent, and N - 1 takes the place of N - p.

    Parameters
    ----------
    result
        A build that has a lensing block.
    """
    reduction = result.reduction
    assert reduction.lensing is not None and reduction.settings.lensing is not None
    values, simulated = reduction.lensing.curls(
        reduction.named[reduction.settings.lensing.label].data
    )
    count, bins = simulated.shape
    is_paired = reduction.settings.lensing.n0 == "realization_dependent"
    monte_carlo = (_PAIRED_N0_VARIANCE if is_paired else 1) / count
    errors = simulated.std(axis=0, ddof=1) * np.sqrt(1 + monte_carlo)
    scaled = values / errors
    correlation, freedom = np.eye(bins), count - 1
    if count >= 2 * bins:
        correlation, freedom = np.atleast_2d(np.corrcoef(simulated, rowvar=False)), count - bins
    chi_squared = float(scaled @ np.linalg.solve(correlation, scaled))
    ratio = chi_squared * freedom / (bins * (count - 1))
    return CurlTest(values, errors, chi_squared, stats.f.sf(ratio, bins, freedom))


def tau_nl_correlations(result: BuildResult) -> dict[str, float]:
    """Return the simulations' correlation of Eq. 2.32's estimate with each block's amplitude."""
    dataset, samples = result.dataset, result.simulations
    assert dataset.tau_nl is not None and dataset.fiducial is not None
    tau_nl = samples["tau_nl"] @ estimator_weights(dataset.tau_nl.ells)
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


def fiducial_fits(dataset: DataSet) -> dict[str, tuple[float, int]]:
    """Return the chi^2 of each block by itself at the fiducial model, and its number of bins."""
    assert dataset.fiducial is not None
    fits = {}
    for name, precision in dataset.block_precisions().items():
        block = dataset.blocks[name]
        residuals = block.values - block.predict(name, dataset.fiducial.lensed)
        fits[name] = float(residuals @ precision @ residuals), len(block)
    if spectrum := dataset.tau_nl:
        fits["tau_nl"] = TauNLLikelihood(spectrum).chi_squared(0), len(spectrum.ells)
    return fits


def describe_checks(result: BuildResult) -> str:
    """Return the fits, the amplitude, the null test, and what the held-out skies give, as text."""
    dataset, settings = result.dataset, result.reduction.settings
    lines = [f"{'Simulated' if dataset.simulated else 'Measured'} data."]
    for name, (chi_squared, bins) in fiducial_fits(dataset).items():
        lines.append(f"{name}: chi2 = {chi_squared:.1f} for {bins} bins, at the fiducial model")
    if "bb" in settings.cmb and settings.mask and settings.mask.pure_b is None:
        lines.append(
            "BB is not purified, since the store was begun without that. "
            "For smaller errors, set `mask.pure_b: true`, which starts fresh records."
        )
    if settings.lensing:
        fit, curl = lensing_estimator(dataset), curl_test(result)
        lines += [f"Lensing amplitude: {fit.value:.3f} +- {fit.error:.3f}", str(curl)]
        if curl.failed:
            lines.append(
                "  Lensing makes no such curl, so the data hold something that the simulations "
                "lack, such as foregrounds or other noise. Do not trust the lensing bandpowers."
            )
    if settings.foregrounds and dataset.blocks:
        parameters = ", ".join(map(parameter_of, settings.foregrounds))
        lines.append(f"The foregrounds are at their stated levels. In a run, sample {parameters}.")
    if result.amplitude_check:
        lines.append(str(result.amplitude_check))
    if settings.tau_nl and dataset.blocks:
        found = ", ".join(f"{name} {r:+.2f}" for name, r in tau_nl_correlations(result).items())
        error = settings.simulations.count**-0.5
        lines.append(f"Correlation of tau_NL with each amplitude (+- {error:.2f}): {found}")
    lines += [line for name, own in dataset.dipoles.items() for line in own.describe(name)]
    for group, datasets in zip(settings.held_out, result.held_out, strict=True):
        sources = f", {group.point_sources.count} point sources" if group.point_sources else ""
        sources += f", with their own {', '.join(group.foregrounds)}" if group.foregrounds else ""
        lines.append(
            f"{group.count} held-out skies, A_phiphi = {group.A_phiphi:g}, "
            f"tau_NL = {group.tau_NL:g}{sources}:"
        )
        if settings.lensing:
            estimator = lensing_estimator(dataset, smoothing=group.A_phiphi)
            amplitudes = estimator(np.array([sky.values for sky in datasets]))
            lines.append(
                f"  mean amplitude {amplitudes.mean():.3f} +- {stats.sem(amplitudes):.3f}; "
                f"scatter {amplitudes.std(ddof=1):.3f}, quoted error {fit.error:.3f}"
            )
        if settings.tau_nl:
            grid, product = combined_posterior(datasets)
            low, high = grid[product > np.exp(-0.5)][[0, -1]]
            lines.append(
                f"  product of posteriors: tau_NL = {grid[product.argmax()]:.0f}, "
                f"from {low:.0f} to {high:.0f}"
            )
    return "\n".join(lines)
