"""Shrinkage: correcting a model by simulations, as far as they can be believed.

Each step measures a departure of the simulations from the model, and keeps the fraction
1 - noise / departure^2 of it, where the noise is the squared departure that chance alone would give
(James and Stein; Ledoit and Wolf). So a model that is right stays nearly untouched by a few
simulations, and many simulations overrule one that is wrong. An error that is too small does more
harm than one that is too large, so a variance is lowered only as far as the simulations leave no
doubt.

``samples`` have a row for each simulation, and a column for each row of the ``model``.
"""

from collections.abc import Sequence

import numpy as np
from scipy import linalg, stats

from cmblenslike.theory.spectra import Array

_BINS_PER_COEFFICIENT = 5
_MOST_COEFFICIENTS = 6
_DOUBT = 0.01  # The chance that a variance which is right is lowered.


def shrunk_covariance(model: Array, samples: Array, ells: Sequence[Array]) -> Array:
    """Return ``model`` corrected in its variances, smoothly, and then in every element.

    ``ells`` holds the bin centres of each spectrum, in the order of the columns. The result is
    positive definite for any number of simulations.
    """
    deviations = samples - samples.mean(axis=0)
    errors = np.sqrt(np.diag(model))
    by_spectrum = np.split(deviations / errors, np.cumsum([len(e) for e in ells])[:-1], axis=1)
    scale = errors * np.sqrt(np.concatenate(list(map(_variance_ratio, ells, by_spectrum))))
    # On a small patch, single multipoles are degenerate down to rounding errors.
    correlation = model / np.outer(errors, errors) + 1e-12 * np.eye(len(model))
    root = scale[:, None] * linalg.cholesky(correlation, lower=True)
    whitened = linalg.solve_triangular(root, deviations.T, lower=True).T
    kept = _believed_elements(whitened)
    return np.asarray((1 - kept) * root @ root.T + kept * np.cov(samples, rowvar=False))


def shrunk_conditional(model: Array, samples: Array, given: Array, ells: Array) -> Array:
    """Return a joint covariance with ``given`` as its first block, and the model's cross block.

    Call the first columns c and the rest, with bin centres ``ells``, p. At low noise most of p's
    variance follows c, and a sampled S_pp would leave the rest as a small difference of noisy
    numbers. So the simulations correct the covariance of p - B c, with B = S_pc S_cc^-1, and the
    part B S_cp is added back.
    """
    c, p = slice(len(given)), slice(len(given), None)
    expected = model[p, p] - _regression(model[p, c], model[c, c]) @ model[c, p]
    slopes = _regression(model[p, c], given)
    residual = shrunk_covariance(expected, samples[:, p] - samples[:, c] @ slopes.T, [ells])
    return np.block([[given, model[c, p]], [model[p, c], residual + slopes @ model[c, p]]])


def shrunk_amplitudes(model: Array, samples: Array, weights: Array) -> Array:
    """Return ``model`` stretched along a few amplitudes, each a row of ``weights``.

    A slight correlation of all bins changes an amplitude's error by much, yet is lost among the
    elements of the whole matrix. Each stretch carries along whatever is correlated with its
    amplitude. Holding the others fixed would invent correlations, which a fit would then exploit.
    """
    weights = weights / np.sqrt(np.sum(weights @ model * weights, axis=1, keepdims=True))
    freedom = len(samples) - 1
    departures = _cautious(np.log(np.var(samples @ weights.T, axis=0, ddof=1)), freedom)
    targets = np.exp(_believed(2 * len(weights) / freedom, np.sum(departures**2)) * departures)
    for row, target in zip(weights, targets, strict=True):
        direction = model @ row
        variance = row @ direction
        model = model + (target - variance) / variance**2 * np.outer(direction, direction)
    return model


def shrunk_regression(features: Array, target: Array) -> Array:
    """Return the slopes of ``target`` on the columns of ``features``. All have a mean of zero."""
    sizes = np.linalg.norm(features, axis=0)
    slopes, _, rank, _ = np.linalg.lstsq(features / np.where(sizes > 0, sizes, 1), target)
    slopes /= np.where(sizes > 0, sizes, 1)
    fitted = features @ slopes
    noise = np.sum((target - fitted) ** 2) / (len(target) - rank - 1)
    return np.asarray(_believed(float(rank * noise), float(fitted @ fitted)) * slopes)


def shrunk_mean(
    samples: Array, start: Array, mismatch: float, *, inflation: float = 1
) -> tuple[Array, Array]:
    """Return the Wiener estimate of a mean that is expected within ``mismatch`` of ``start``.

    Beside it is its gain: its derivative by the plain mean, with each bin in units of its own
    scatter. ``inflation`` multiplies the variance of that plain mean.
    """
    errors = np.sqrt(inflation * samples.var(axis=0, ddof=1) / len(samples))
    one, scaled = np.eye(len(start)), start / errors
    prior = mismatch**2 * (one + 1) * np.outer(scaled, scaled)
    gain = np.linalg.solve(prior + one, prior)
    return start + errors * (gain @ ((samples.mean(axis=0) - start) / errors)), gain


def _cautious(departures: Array, freedom: Array | int) -> Array:
    """Raise each ln(sample variance / model) below zero to its upper limit, or else to zero."""
    limits = departures - np.log(stats.chi2.ppf(_DOUBT, freedom) / freedom)
    return np.asarray(np.maximum(departures, np.minimum(limits, 0)))


def _believed(noise: float, squared_departure: float) -> float:
    return 1 - noise / max(squared_departure, noise)


def _regression(cross: Array, covariance: Array) -> Array:
    errors = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(errors, errors)
    return np.asarray(np.linalg.solve(correlation, (cross / errors).T).T / errors)


def _variance_ratio(ells: Array, deviations: Array) -> Array:
    """Fit the variance of ``deviations``, which should be one, with a polynomial in ln l."""
    ratios = deviations.var(axis=0, ddof=1)
    degree = min(len(ells) // _BINS_PER_COEFFICIENT, _MOST_COEFFICIENTS - 1)
    basis = np.linalg.qr(np.vander(np.log(ells) - np.log(ells).mean(), degree + 1))[0]
    shape = np.exp(basis @ (basis.T @ np.log(ratios)))
    # At its ends, a polynomial rests on few bins.
    freedom = (len(deviations) - 1) / np.sum(basis**2, axis=1)
    departures = _cautious(np.log(shape * np.mean(ratios / shape)), freedom)
    # From the fourth moments, since a power of few modes is far from Gaussian.
    noise = np.mean(np.var(deviations**2 / ratios, axis=0, ddof=1)) / (len(deviations) - 1)
    return np.asarray(np.exp(_believed((degree + 1) * noise, np.sum(departures**2)) * departures))


def _believed_elements(whitened: Array) -> float:
    """Return the weight of the sample covariance, for rows whose covariance should be one."""
    count, size = whitened.shape
    products = whitened @ whitened.T
    squares = np.sum(products**2)
    departure = squares / (count - 1) ** 2 - 2 * np.trace(products) / (count - 1) + size
    scatter = np.sum(np.diag(products) ** 2) - squares / count
    # Few rows tell their own scatter poorly, and a chance departure lowers half the variances.
    elements = size * (size + 1) / 2
    noise = max(scatter * count / ((count - 1) ** 2 * (count - 2)), 2 * elements / (count - 1))
    return _believed(noise * float(stats.chi2.isf(_DOUBT, elements)) / elements, departure)
