"""A data set, described in words and numbers."""

import textwrap

import numpy as np

from cmblenslike.analysis.amplitudes import amplitudes, lensing_estimator
from cmblenslike.analysis.goodness import fiducial_fits
from cmblenslike.base.errors import InputError
from cmblenslike.base.yaml_text import yaml_text
from cmblenslike.dataset import CROSS_TERMS_IN_WORDS, DataSet
from cmblenslike.dataset.bandpowers import TauNLSpectrum
from cmblenslike.dataset.blind import BlindDataSet
from cmblenslike.dataset.null_tests import NullTests
from cmblenslike.dataset.series import Series
from cmblenslike.tau_nl import credible_interval, shape_test, weighted_estimate

_LONG_RECORDS = ("settings", "stages")


def summary_text(dataset: DataSet | BlindDataSet, *, settings: bool = False) -> str:
    """Return the description of a data set that ``cmblenslike info`` prints.

    First come the lensing amplitudes, the estimate and 95% bounds of tau_NL, and a build's null
    tests. Then come each block's signal-to-noise ratio and fiducial chi^2 under the block's own
    covariance, the largest correlation that each covariance term makes, and what made the data set.

    Parameters
    ----------
    dataset
        Any data set. A section that needs a part which it lacks is left out. Of a blind one,
        only the blocks' sizes and fits, the null tests and the settings are shown.
    settings
        Whether to end with the settings that it was made from.
    """
    sections = [["Simulated data." if dataset.simulated else "Measured data."]]
    sections += [sealed_blocks(dataset)] if isinstance(dataset, BlindDataSet) else _results(dataset)
    if dataset.null_tests:
        sections.append(null_test_table(dataset.null_tests))
    if isinstance(dataset, DataSet):
        sections += _contents(dataset)
    shown = {k: v for k, v in dataset.provenance.items() if settings or k not in _LONG_RECORDS}
    lines = ["Made by:", textwrap.indent(yaml_text(shown, inline_leaves=True).rstrip(), "  ")]
    if len(shown) < len(dataset.provenance):
        lines.append("`info --settings` shows its settings.")
    return "\n\n".join("\n".join(section) for section in [*sections, lines])


def null_test_table(tests: NullTests) -> list[str]:
    """Return the lines of a table of null tests, and the verdict on all of them together."""
    width = max(len("Null test"), *(len(test.name) for test in tests.tests))
    lines = [f"{'Null test':{width}}  Bins     chi2        p  Shift"]
    for test in tests.tests:
        shift = ""
        if found := test.shift:
            shift = f"{found.quantity} {_with_error(found.value, found.error, '+')}"
            shift += " degrees" if found.quantity == "angle" else ""
        fit = f"{len(test.bins):5} {test.chi_squared:8.1f} {test.probability:8.2g}"
        lines.append(f"{test.name:{width}} {fit}  {shift}{'  FAILED' * test.failed}".rstrip())
    if len(tests.tests) > 1:
        lines += [
            f"Chance of a test as bad as the worst ({tests.worst.name}): "
            f"{tests.chance_of_worst:.2g}{' (FAILED)' * tests.failed}",
            f"Chance of p-values as far from uniform: {tests.chance_of_distribution:.2g}",
        ]
    if tests.failed:
        lines.append(
            "The data hold something that the simulations lack, such as foregrounds, other noise "
            "or another beam. Do not trust the results before you know what."
        )
    return lines


def _with_error(value: float, error: float, sign: str = "") -> str:
    """Round both to two digits of the error."""
    decimals = max(1 - int(np.floor(np.log10(error))), 0) if error > 0 else 0
    return f"{value:{sign}.{decimals}f} +- {error:.{decimals}f}"


def sealed_blocks(dataset: BlindDataSet) -> list[str]:
    """Return the lines that give each block's size, and its fit with the blind amplitudes free."""
    fits = fiducial_fits(dataset.unblind(), free=True)
    lines = ["Blind until `cmblenslike unblind`. Each block's fit, with its amplitudes left free:"]
    for name, (bins, low, high) in dataset.blocks.items():
        chi_squared, freedom = fits[name]
        fit = f"chi2 = {chi_squared:.1f} for {freedom}" if freedom else "too few to test"
        lines.append(f"  {name}: {bins} bins, {low} to {high}; {fit}")
    return lines


def _series(series: Series) -> list[str]:
    """List what each reconstruction gives, as Tables I and II of Marzouk et al. do."""
    width = max(map(len, [*series.amplitudes, *series.modulations, *series.powers]))
    lines = ["Each reconstruction by itself:"]
    for name, found in series.amplitudes.items():
        lines.append(f"  {name:{width}}  amplitude {_with_error(*found)}")
    for name in series.modulations:
        for spectrum in series.by_last_multipole(name):
            found_to = "; ".join(_tau_nl(spectrum)).removeprefix("weighted estimate: ")
            lines.append(f"  {name:{width}}  to L = {spectrum.ells[-1]:<3}  {found_to}")
    for name, (bins, values, errors) in series.powers.items():
        for first, last, value, error in zip(
            bins.ell_min, bins.ell_max, values, errors, strict=True
        ):
            lines.append(f"  {name:{width}}  L = {first}-{last}  C_L {value:.3g} +- {error:.2g}")
    return lines


def _results(dataset: DataSet) -> list[list[str]]:
    sections = []
    if dataset.lensing_names and dataset.fiducial is not None:
        sections.append(_amplitudes(dataset))
    if dataset.tau_nl is not None:
        ells = dataset.tau_nl.ells
        title = f"tau_nl, from L = {ells.min()} to {ells.max()}:"
        sections.append([title, *(f"  {line}" for line in _tau_nl(dataset.tau_nl))])
    sections += [dipole.describe(name) for name, dipole in dataset.dipoles.items()]
    if dataset.series:
        sections.append(_series(dataset.series))
    return sections


def _contents(dataset: DataSet) -> list[list[str]]:
    sections = [_blocks(dataset), _terms(dataset)] if dataset.blocks else []
    if "E8" in dataset.terms:
        sections.append([CROSS_TERMS_IN_WORDS])
    if dataset.priors:
        title = "Priors, with which a run samples the calibrations and templates by default:"
        sections.append([title, *(f"  {prior}" for prior in dataset.priors)])
    return sections


def _blocks(dataset: DataSet) -> list[str]:
    width = max(map(len, ["Block", *dataset.blocks]))
    lines = [f"{'Block':{width}}  Bins  Multipoles      S/N  Fiducial chi2  Also depends on"]
    for name, precision in dataset.block_precisions().items():
        block = dataset.blocks[name]
        fit, signal = "", block.values
        if dataset.fiducial is not None:
            # The data's own norm would count their noise as signal, one unit for each bin.
            signal = block.predict(name, dataset.fiducial.lensed, dataset.fiducial.unlensed)
            residuals = block.values - signal
            fit = f"{residuals @ precision @ residuals:.1f}"
        lines.append(
            f"{name:{width}} {len(block):5}  {f'{block.bins.ell_min.min()}-{block.bins.lmax}':11}"
            f"{np.sqrt(signal @ precision @ signal):8.1f}  {fit:>13}  "
            f"{', '.join([*block.corrections, *block.parameters])}".rstrip()
        )
    if dataset.fiducial is not None and _template_names(dataset):
        lines.append("The fiducial chi2 holds the templates at zero.")
    lines += _delensing(dataset)
    if dataset.lensing_alone is not None:
        lines.append("pp can be used alone, with cmb_marginalized: true.")
    return lines


def _delensing(dataset: DataSet) -> list[str]:
    """Say which blocks are delensed, and how much of the deflection's variance that leaves."""
    lines = []
    for delensing in dict.fromkeys(b.delensing for b in dataset.blocks.values() if b.delensing):
        names = [name for name, block in dataset.blocks.items() if block.delensing == delensing]
        line = f"From delensed maps: {', '.join(names)}"
        if dataset.fiducial is not None:
            ell, true = np.arange(delensing.lmax + 1), dataset.fiducial.unlensed["pp"]
            weights = ell * (ell + 1.0) * (2 * ell + 1)
            left = weights @ delensing.residual(true) / (weights @ true[ell])
            line += f". These keep {left:.1%} of the deflection's variance"
        lines.append(f"{line}.")
    return lines


def _terms(dataset: DataSet) -> list[str]:
    """List the most that each term adds to the correlation of two different bandpowers."""
    width = max(20, *map(len, dataset.terms))
    lines = [f"{'Covariance term':{width}} Largest correlation  Blocks"]
    errors = np.sqrt(np.diag(dataset.covariance()))
    for label, term in dataset.terms.items():
        correlations = dataset.covariance([label]) / errors / errors[:, None]
        np.fill_diagonal(correlations, 0)
        blocks = ", ".join(name for name in dataset.blocks if any(name in pair for pair in term))
        count = dataset.sample_sizes.get(label)
        origin = f" (from {count} simulations)" if count else ""
        lines.append(f"{label:{width}} {np.abs(correlations).max():19.4f}  {blocks}{origin}")
    return lines


def _amplitudes(dataset: DataSet) -> list[str]:
    held = "all else at the fiducial model"
    if templates := _template_names(dataset):
        held += f" and the templates ({templates}) held at zero"
    found = amplitudes(dataset) if dataset.cmb_names else None
    named = {"reconstruction": found.lensing if found else lensing_estimator(dataset)}
    named |= {"smoothing": found.smoothing, "both": found.combined} if found else {}
    each = {}
    if len(dataset.lensing_names) > 1:
        each = {name: lensing_estimator(dataset.select([name])) for name in dataset.lensing_names}
    return [
        f"Lensing amplitudes, with {held}:",
        *(f"  from {n}: {fit.value:.4f} +- {fit.error:.4f}" for n, fit in named.items()),
        *([f"  correlation of the first two: {found.correlation:.3f}"] if found else []),
        *(f"  from {n} alone: {fit.value:.4f} +- {fit.error:.4f}" for n, fit in each.items()),
    ]


def _template_names(dataset: DataSet) -> str:
    return ", ".join(dict.fromkeys(n for block in dataset.blocks.values() for n in block.templates))


def _tau_nl(spectrum: TauNLSpectrum) -> list[str]:
    """Give the estimate and the bounds, unless the modulation is something else."""
    if (shape := shape_test(spectrum, "the spectrum's shape")) and shape.failed:
        worst = shape.residuals.argmax()
        return [
            f"no scale-invariant tau_NL fits {shape}",
            f"the largest excess is at L = {shape.bins.ell_min[worst]}. Look for an uneven beam, "
            "noise or foreground",
        ]
    try:
        low, high = credible_interval(spectrum)
        bounds = f"interval: {low:.0f} < tau_NL" if low else "limit: tau_NL"
        bounds += f" < {high:.0f}"
    except InputError as fault:
        bounds = f"limit: none, since {fault}"
    estimate = _with_error(*weighted_estimate(spectrum))
    return [f"weighted estimate: tau_NL = {estimate}", f"95% {bounds}"]
