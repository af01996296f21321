"""What is kept of each sky of a full-sky build, and how a covariance term is measured on them."""

from dataclasses import replace

import numpy as np
from scipy import stats

from cmblenslike.analysis.amplitudes import lensing_estimator
from cmblenslike.theory.corrections import with_fixed_n0
from cmblenslike.theory.lensed import gradient_spectra
from cmblenslike.theory.response import normalization, response
from cmblenslike.theory.spectra import binned


def per_sky(result):
    """Return bandpowers with a row for each simulation, from a build with an empirical N0.

    - ``tt``, ..., ``pp``: as in the data set.
    - ``pp_fixed_n0``: the lensing power less the analytic N0 and N1.
    - ``input``, ``with_input``: the power of the input phi, and its cross-power with the estimate,
      which is normalized here as if the spectra in the weights were the sky's response.
    - ``smoothing/tt``, ...: the noise-free lensed spectrum less the unlensed one.
    """
    reduction, skies = result.reduction, dict(result.simulations)
    stored, lensing = reduction.named["lensing"].simulations, reduction.lensing
    spectra = reduction.main.simulations
    model, windows = lensing.model, lensing.model.windows
    as_weighted = replace(model.estimator, response=model.estimator.weights)
    amplitude = normalization(as_weighted, stored["input"].shape[1] - 1)
    power = lensing.normalized(stored["power"]) - lensing.n0 - lensing.n1
    skies["pp_fixed_n0"] = binned(power[:, 0], windows) + sum(
        binned(reduction.analysis.sims.missing[name], rows)
        for name, rows in with_fixed_n0(model.corrections, model.estimator, windows).items()
    )
    skies["input"] = binned(stored["input"], windows)
    skies["with_input"] = binned(stored["with_input"] * amplitude, windows)
    for name in result.dataset.blocks.keys() - {"pp"}:
        rows = result.dataset.blocks[name].windows
        unlensed = binned(spectra["unlensed"][name], rows) if name != "bb" else 0
        skies[f"smoothing/{name}"] = binned(spectra["lensed"][name], rows) - unlensed
    return dict(sorted(skies.items()))


def response_shortfall(skies, dataset, estimator, last_input):
    """Return by what fraction the response falls short of the weights' own, in the amplitude.

    The results are the skies' mean, its error, and the prediction for input up to ``last_input``.
    """
    fit, windows = lensing_estimator(dataset.select(["pp"])), dataset.blocks["pp"].windows
    measured = (skies["input"] - skies["with_input"]) @ fit.weights
    spectra = gradient_spectra(dataset.fiducial.up_to(last_input).unlensed, estimator.lmax)
    lmax = windows.shape[1] - 1
    ratio = response(replace(estimator, response=spectra), lmax) * normalization(estimator, lmax)
    predicted = windows @ ((1 - ratio) * dataset.fiducial.lensed["pp"][: lmax + 1]) @ fit.weights
    return measured.mean(), stats.sem(measured), predicted


def mean_amplitude(skies, dataset):
    """Return the mean amplitude and its error, without the cosmic variance of the input phi."""
    excess = (skies["pp"] - skies["input"]) @ lensing_estimator(dataset.select(["pp"])).weights
    return 1 + excess.mean(), stats.sem(excess)


def response_noise(skies):
    """Return the part of the lensing power that is linear in both phi and the estimate's error.

    Its covariance with the CMB is D4, free of E8 and of most of the reconstruction's noise.
    """
    return 2 * (skies["with_input"] - skies["input"])


def cross_block(dataset, spectrum, labels):
    """Return the sum of the named terms, or zero, with a row for each bandpower of ``spectrum``."""
    present = [label for label in labels if label in dataset.terms]
    return dataset.covariance(present)[dataset.slices[spectrum], dataset.slices["pp"]]


def term_amplitude(lensing, cmb, term, *, others=0, lensing_variance=None):
    """Fit the skies' cross-covariance as ``others`` plus a multiple of ``term``.

    Return the multiple and its error, from the scatter of each sky's share. If the variance of
    ``lensing`` is known exactly, the chance excess of the sample's is taken out of the fit.
    """
    x, y, count = lensing - lensing.mean(axis=0), cmb - cmb.mean(axis=0), len(cmb)
    known = 0
    if lensing_variance is not None:
        known = term + others
        y = y - (x / lensing_variance) @ known.T
    weights = term / np.outer(y.var(axis=0), x.var(axis=0))
    shares = np.sum((y @ weights) * x, axis=1) * count / (count - 1)
    shares = (shares + np.sum(weights * (known - others))) / np.sum(weights * term)
    return shares.mean(), stats.sem(shares)


def input_variance(dataset):
    """Return the cosmic variance of the lensing bandpowers of the input phi."""
    windows = dataset.blocks["pp"].windows
    ell = np.arange(windows.shape[1])
    return windows**2 @ (2 * dataset.fiducial.unlensed["pp"][ell] ** 2 / (2 * ell + 1))


def cross_misfit(lensing, cmb, dataset, spectrum):
    """Return chi^2 per element of the sample cross-covariance about the model's, and its error."""
    pair = dataset.select([spectrum, "pp"])
    errors = np.sqrt(np.diag(covariance := pair.covariance()))
    root = np.linalg.cholesky(covariance / np.outer(errors, errors))
    whitened = np.cov(np.linalg.solve(root, (np.hstack([cmb, lensing]) / errors).T))
    cross = whitened[pair.slices[spectrum], pair.slices["pp"]]
    return (len(cmb) - 1) * np.mean(cross**2), np.sqrt(2 / cross.size)
