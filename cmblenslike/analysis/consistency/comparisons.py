"""The tests of consistency, each as a `Statistic` of a linear model's residuals."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations, product
from typing import TypeAlias

import numpy as np
from scipy import linalg

from cmblenslike.analysis.consistency.linear import LEAST_SHARE, Block, LinearModel, Statistic
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.spectra import CMB_SPECTRA, Array

Tests: TypeAlias = Iterator[tuple[str, Statistic | None]]
Amplitudes: TypeAlias = Mapping[str, tuple[float, Array]]
"""The value of ``A_smooth`` and of ``A_phiphi``, and the prediction's derivative by each."""

_DATA = ("cmb", "lensing", "bao")
_MEASURED_SHARE = 0.5
"""Two fits are compared where their own data, and not a common prior, give most of the variance."""


def every_test(model: LinearModel, amplitudes: Amplitudes) -> dict[tuple[str, str], Statistic]:
    """Return each test that the data allow, by its group and its name."""
    groups = {"Fit": _fits(model), "Against all the rest": _predictions(model)}
    for first, second in _pairs(model):
        groups[f"Bandpowers: {second} less {first}"] = _bandpowers(model, first, second)
        groups[f"Parameters: {second} less {first}"] = _parameters(model, first, second)
    groups["Lensing"] = _amplitudes(model, amplitudes)
    return {(group, name): test for group, own in groups.items() for name, test in own if test}


def _fits(model: LinearModel) -> Tests:
    """Yield the chi^2 of all the data, and of each block under its own covariance."""
    identity = np.eye(len(model.residuals))
    blocks = [block for block in model.blocks if block.kind in _DATA]
    if len(blocks) > 1:
        yield "all", model.goodness(identity[model.rows(*_DATA)])
    for block in blocks:
        yield block.name, model.goodness(identity[block.rows])


def _predictions(model: LinearModel) -> Tests:
    """Compare each block with what the rest predict, by the parameters and by a shared sky.

    The chi^2 is how far that of the best fit falls if the block is left out.
    """
    pulls = model.precision @ model.left_over
    blocks = [block for block in model.blocks if block.kind in _DATA]
    for block in blocks if len(blocks) > 1 else ():
        before_fit = model.precision[np.ix_(block.rows, block.rows)]
        yield block.name, model.standardized(pulls[block.rows], before_fit)
    for block in model.blocks:
        if block.kind in ("prior", "expectation"):
            (row,) = block.rows
            if model.left_over[row, row] > LEAST_SHARE:
                yield block.name, model.number(-pulls[row] / pulls[row, row])


def _pairs(model: LinearModel) -> Iterator[tuple[str, str]]:
    blocks = (block for block in model.blocks if block.kind in ("cmb", "lensing"))
    return combinations(dict.fromkeys(block.experiment for block in blocks), 2)


def _common_bins(model: LinearModel, first: str, second: str) -> dict[str, tuple[Array, Array]]:
    """Return the `_difference` of each spectrum that two experiments measure at one multipole."""
    own = ([b for b in model.blocks if b.bins and b.experiment == name] for name in (first, second))
    pairs = ((one, other) for one, other in product(*own) if one.spectrum == other.spectrum)
    found = {pair[0].spectrum: _difference(*pair, len(model.residuals)) for pair in pairs}
    return {spectrum: each for spectrum, each in found.items() if len(each[0])}


def differences(model: LinearModel) -> dict[str, dict[str, tuple[Array, Array, Array]]]:
    """Return each pair's bandpowers on common bins: multipoles, differences and their errors."""
    residuals = model.left_over @ model.residuals
    return {
        f"{second} less {first}": {
            name: (ells, matrix @ residuals, np.sqrt(np.diag(model.variance(matrix))))
            for name, (matrix, ells) in common.items()
        }
        for first, second in _pairs(model)
        if (common := _common_bins(model, first, second))
    }


def _bandpowers(model: LinearModel, first: str, second: str) -> Tests:
    """Yield two experiments' differences on common bins, and their ratio and its tilt."""
    common = _common_bins(model, first, second)
    for label, spectra in (("CMB", CMB_SPECTRA), ("lensing", ("pp",))):
        found = {spectrum: each for spectrum, each in common.items() if spectrum in spectra}
        if not found:
            continue
        for spectrum, (matrix, _) in found.items():
            yield spectrum, model.goodness(matrix)
        matrix = np.vstack([own for own, _ in found.values()])
        if len(found) > 1:
            yield f"all {label}", model.goodness(matrix)
        power, logarithm = np.zeros((2, len(model.residuals)))
        for block in model.blocks:
            if block.bins and block.experiment == second and block.spectrum in spectra:
                power[block.rows] = model.predicted[block.rows]
                logarithm[block.rows] = np.log(block.bins.centres)
        yield f"{label} power", _multiple(model, matrix, power)
        if len(matrix) > 1:
            # About this pivot, the tilt is independent of the power.
            pivot = _best_weights(model, matrix, power) @ (power * logarithm)
            yield f"{label} tilt", _multiple(model, matrix, power * (logarithm - pivot))


def _difference(one: Block, other: Block, size: int) -> tuple[Array, Array]:
    """Return the rows that give ``other`` less ``one`` on the coarser's bins, and their centres."""
    assert one.bins is not None and other.bins is not None
    choices = []
    for coarse, fine, sign in ((other, one, 1), (one, other, -1)):
        assert coarse.bins is not None and fine.bins is not None
        shares = _shares(coarse.bins, fine.bins)
        covered = np.flatnonzero(shares.sum(axis=1) > 0.999)
        matrix = np.zeros((len(covered), size))
        matrix[:, coarse.rows[covered]] = sign * np.eye(len(covered))
        matrix[:, fine.rows] = -sign * shares[covered] / shares[covered].sum(axis=1, keepdims=True)
        choices.append((matrix, coarse.bins.centres[covered]))
    return min(choices, key=lambda choice: len(choice[0]) or np.inf)


def _shares(coarse: Bins, fine: Bins) -> Array:
    """Return the share of each ``coarse`` bin's multipoles that lie in each ``fine`` bin."""
    starts = np.maximum.outer(coarse.ell_min, fine.ell_min)
    ends = np.minimum.outer(coarse.ell_max, fine.ell_max)
    return np.asarray((ends + 1 - starts).clip(min=0) / coarse.widths[:, None])


def _best_weights(model: LinearModel, matrix: Array, signal: Array) -> Array:
    """Return the weights of r that measure a multiple of ``signal`` from ``matrix`` r alone."""
    shape = matrix @ signal
    weights = linalg.cho_solve(linalg.cho_factor(model.variance(matrix)), shape)
    return np.asarray(weights @ matrix / (weights @ shape))


def _multiple(model: LinearModel, matrix: Array, signal: Array) -> Statistic | None:
    """Return the multiple of ``signal`` in a difference, unless the fit's parameters absorb it."""
    weights = _best_weights(model, matrix, signal) @ model.left_over
    response = float(weights @ signal)
    return model.number(weights / response) if response > LEAST_SHARE else None


def _parameters(model: LinearModel, first: str, second: str) -> Tests:
    """Compare two experiments' own best fits, which share the priors and unknown likelihoods.

    With G the `LinearModel.fit` of each, the difference is (G_b - G_a) r. Its covariance holds
    G_a S_ab G_b^T, by which a shared sky makes it smaller than for independent data.
    """
    rows = [model.rows("cmb", "lensing", experiment=name) for name in (first, second)]
    common = np.flatnonzero(np.all([model.slopes[own].any(axis=0) for own in rows], axis=0))
    if not len(common):
        return
    difference = np.zeros((len(common), len(model.residuals)))
    of_data, total = np.zeros((2, len(common), len(common)))
    for sign, own in zip((-1, 1), rows, strict=True):
        estimator, covariance = model.fit(np.r_[own, model.rows("prior", "other")])
        difference += sign * estimator[common]
        on_data = estimator[np.ix_(common, own)]
        of_data += on_data @ model.covariance[np.ix_(own, own)] @ on_data.T
        total += covariance[np.ix_(common, common)]
    names = np.array(list(model.parameters))[common]
    measured = np.diag(of_data) > _MEASURED_SHARE * np.diag(total)
    for name, weights in zip(names[measured], difference[measured], strict=True):
        yield str(name), model.number(weights)
    scales = np.sqrt(np.diag(total))
    shares, axes = linalg.eigh(*(each / np.outer(scales, scales) for each in (of_data, total)))
    matrix = axes[:, shares > _MEASURED_SHARE].T @ (difference / scales[:, None])
    if len(matrix) > 1:
        yield "all", model.standardized(matrix, model.variance(matrix))


def fitted_amplitudes(model: LinearModel, amplitudes: Amplitudes) -> tuple[Array, Array]:
    """Return the values of both amplitudes at r = 0, and their rows of G when they are free too."""
    new = {name: each for name, each in amplitudes.items() if name not in model.parameters}
    wider = replace(
        model,
        parameters={**model.parameters, **{name: value for name, (value, _) in new.items()}},
        slopes=np.column_stack([model.slopes, *(slope for _, slope in new.values())]),
    )
    places = [list(wider.parameters).index(name) for name in amplitudes]
    return np.array([*wider.parameters.values()])[places], wider.fit(wider.fitted)[0][places]


def _amplitudes(model: LinearModel, amplitudes: Amplitudes) -> Tests:
    """Compare the lensing that smooths the CMB's spectra with that which is reconstructed."""
    if amplitudes:
        values, weights = fitted_amplitudes(model, amplitudes)
        yield (
            " less ".join(amplitudes),
            model.number(weights[0] - weights[1], values[0] - values[1]),
        )
