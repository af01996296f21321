"""The covariance of a build's Gaussian blocks: analytic, from simulations, or a mix."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.polynomial import Polynomial

from cmblenslike.build.cmb_bandpowers import CMBBandpowers
from cmblenslike.build.instrument import Instrument
from cmblenslike.build.lensing_bandpowers import LensingBandpowers
from cmblenslike.build.reconstruction import Reconstruction
from cmblenslike.dataset import DataSet
from cmblenslike.theory.covariance import SkyCoverage, lensing_induced_terms
from cmblenslike.theory.spectra import Array
from cmblenslike.theory.terms import Term, Terms, block_slices, merged, split_term

_BINS_PER_COEFFICIENT = 5
_MOST_COEFFICIENTS = 6


def sky_coverage(instrument: Instrument, reconstruction: Reconstruction) -> SkyCoverage:
    """Return the effective sky fractions of the apodized mask and of the response's pattern."""
    mask, pattern = instrument.apodized, reconstruction.response_pattern
    if mask is None or pattern is None:
        return SkyCoverage()
    cmb = instrument.mask_moment(2) ** 2 / instrument.mask_moment(4)
    lensing = reconstruction.pattern_moment(2) ** 2 / reconstruction.pattern_moment(4)
    together = float(np.mean((mask * pattern) ** 2, dtype=float))
    scale = together / (instrument.mask_moment(2) * reconstruction.pattern_moment(2))
    return SkyCoverage(cmb, lensing, scale * cmb * lensing)


def analytic_terms(
    dataset: DataSet,
    cmb: CMBBandpowers | None,
    lensing: LensingBandpowers | None,
    sky: SkyCoverage,
    *,
    realization_dependent: bool,
) -> Terms:
    """Return every analytic term for the windows of ``dataset``."""
    assert dataset.fiducial is not None
    windows = {name: block.windows for name, block in dataset.blocks.items() if name != "pp"}
    groups: list[Terms] = []
    if cmb:
        groups.append({"gaussian": cmb.gaussian_covariance()})
        groups.append(lensing_induced_terms(dataset.fiducial, windows, sky_fraction=sky.cmb))
    if lensing:
        # The noise that counts is what mask and uneven depth really leave.
        model = lensing.model
        excess = np.interp(np.arange(len(model.n0)), model.bins.centres, lensing.noise_excess)
        groups.append(
            model.terms(
                windows,
                sky,
                order="all",
                realization_dependent=realization_dependent,
                n0_scale=excess,
            )
        )
    return merged(*groups)


def sample_term(samples: Mapping[str, Array]) -> Term:
    """Return the sample covariance of blocks that have a row for each simulation."""
    covariance = np.atleast_2d(np.cov(np.hstack(list(samples.values())), rowvar=False))
    return split_term(covariance, block_slices({name: rows.T for name, rows in samples.items()}))


def with_covariance(kind: str, analytic: DataSet, samples: Mapping[str, Array]) -> DataSet:
    """Give a data set that holds the analytic terms the covariance of this ``kind``."""
    count = len(next(iter(samples.values())))
    if kind == "analytic":
        return analytic
    if kind == "simulations":
        terms = {"simulations": sample_term(samples)}
        return replace(analytic, terms=terms, sample_sizes={"simulations": count})
    variances = np.diag(analytic.covariance())
    scales = {
        name: _smooth_ratio(block.bins.centres, samples[name], variances[analytic.slices[name]])
        ** 0.5
        for name, block in analytic.blocks.items()
        if name != "pp"
    }

    def rescaled(term: Mapping[tuple[str, str], Array]) -> Term:
        return {
            (a, b): matrix if b == "pp" else matrix * np.outer(scales[a], scales[b])
            for (a, b), matrix in term.items()
            if a != "pp"
        }

    terms = {label: kept for label, term in analytic.terms.items() if (kept := rescaled(term))}
    if "pp" not in samples:
        return replace(analytic, terms=terms)
    terms["lensing_simulations"] = sample_term({"pp": samples["pp"]})
    return replace(analytic, terms=terms, sample_sizes={"lensing_simulations": count})


def _smooth_ratio(ells: Array, samples: Array, variances: Array) -> Array:
    """Fit the simulations' variance over the analytic one with a polynomial in ln l."""
    ratios = samples.var(axis=0, ddof=1) / variances
    degree = min(len(ells) // _BINS_PER_COEFFICIENT, _MOST_COEFFICIENTS - 1)
    if not degree:
        return np.full(len(ells), ratios.mean())
    shape = np.exp(Polynomial.fit(np.log(ells), np.log(ratios), degree)(np.log(ells)))
    return np.asarray(shape * np.mean(ratios / shape))
