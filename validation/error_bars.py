"""How near the default covariance comes to the true errors, from a few of the kept skies."""

import masked
import numpy as np
import polarized
import results
import temperature
from scipy import stats

from cmblenslike.base.precision import precision_matrix
from cmblenslike.build.reduce.covariance import with_covariance
from cmblenslike.experiment.marginalize import cmb_transfer
from cmblenslike.likelihood.parameters import smoothed
from cmblenslike.theory.spectra import CMB_SPECTRA

FITS = ("A_phiphi, joint", "A_smooth, joint", "A_phiphi, CMB marginalized", "A_smooth, CMB alone")
CASES = [
    ("temperature", ("tt",)),
    *((name, s) for name in ("polarized", *masked.MASKS) for s in (("tt",), CMB_SPECTRA)),
]


def derivatives(dataset):
    """Return the change of the bandpowers with A_phiphi and with A_smooth."""
    lensed, unlensed = dataset.fiducial.lensed, dataset.fiducial.unlensed
    unsmoothed = {name: smoothed(lensed[name], unlensed[name], 0) for name in CMB_SPECTRA}
    without = [lensed | {"pp": 0 * lensed["pp"]}, lensed | unsmoothed]
    return np.array([dataset.predict(lensed) - dataset.predict(spectra) for spectra in without])


def best_fits(slopes, combination, covariance):
    """Return the weights on all bandpowers, and the errors, of a fit to ``combination`` of them."""
    seen = slopes @ combination.T
    weighted = seen @ precision_matrix(combination @ covariance @ combination.T, "the covariance")
    variances = np.linalg.inv(weighted @ seen.T)
    return variances @ weighted @ combination, np.sqrt(np.diag(variances))


def true_over_quoted(analytic, skies, draws, *, covariance="mixed"):
    """Return a row for each of ``draws``, and a column for each of ``FITS``.

    A draw is the indices of some ``skies``, and their bandpowers in a build of those alone. They
    make the covariance, and the true error is the scatter of the other skies.
    """
    slopes, every, lensing = derivatives(analytic), np.eye(analytic.size), analytic.slices["pp"]
    cases = [
        (slopes, every),
        (slopes[:1], every[lensing] - cmb_transfer(analytic, analytic.fiducial.lensed)),
        (slopes[1:], every[: lensing.start]),
    ]
    ratios = []
    for indices, drawn in draws:
        total = with_covariance(covariance, analytic, drawn).covariance()
        others, fits = np.delete(skies, indices, axis=0), [best_fits(*c, total) for c in cases]
        ratios.append(np.concatenate([(others @ w.T).std(axis=0, ddof=1) / e for w, e in fits]))
    return np.array(ratios)


def study(name, spectra):
    """Return the analytic data set of some kept skies, and their bandpowers."""
    if name == "temperature":
        analytic = temperature.model(order="all", corrected=True)
    else:
        analytic = polarized.model() if name == "polarized" else masked.model(name)
    analytic, skies = analytic.select([*spectra, "pp"]), results.load(name)
    return analytic, np.hstack([skies[block] for block in analytic.blocks])


def ratios(name, spectra, count, draws):
    """Return :func:`true_over_quoted` for ``draws`` builds of ``count`` simulations."""
    analytic, skies = study(name, spectra)
    rng = np.random.default_rng(0)

    def draw():
        indices = 1 + rng.choice(len(skies) - 1, count, replace=False)
        drawn = skies[indices]
        if name in masked.MASKS:
            drawn[:, analytic.slices["pp"]] = masked.lensing_from(name, indices)
        return indices, drawn

    return true_over_quoted(analytic, skies, (draw() for _ in range(draws)))


def analytic_ratios(name, spectra):
    """Return each of ``FITS``'s scatter over its analytic error, and the error of those."""
    analytic, skies = study(name, spectra)
    found = true_over_quoted(analytic, skies, [([], skies)], covariance="analytic")[0]
    return found, (2 * len(skies)) ** -0.5


def statistical_limit(count):
    """Return how often the scatter of ``count`` Gaussian amplitudes alone is right to 10%."""
    return np.diff(stats.chi2.cdf((count - 1) / np.array([1.1, 0.9]) ** 2, count - 1)).item()


def table(draws=200):
    """Return the lines of the page's table."""
    lines = [f"| Skies | Simulations | {' | '.join(FITS)} |", "|---" * (len(FITS) + 2) + "|"]
    for name, spectra in CASES:
        title = f"{name.capitalize()}, {'TT' if len(spectra) == 1 else 'all four'}"
        found, error = analytic_ratios(name, spectra)
        cells = [f"{ratio:.2f} +- {error:.2f}" for ratio in found]
        lines.append(f"| {title} | none: analytic | {' | '.join(cells)} |")
        for count in (40, 100, 300):
            found = ratios(name, spectra, count, draws)
            shares = np.mean(abs(found - 1) < 0.1, axis=0)
            ranges = zip(shares, *np.percentile(found, [5, 95], axis=0), strict=True)
            cells = ["{:.0%} ({:.2f}-{:.2f})".format(*figures) for figures in ranges]
            lines.append(f"| | {count} | {' | '.join(cells)} |")
    return lines
