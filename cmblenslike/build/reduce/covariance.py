"""The covariance of a build's Gaussian blocks: analytic, from simulations, or a mix."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from cmblenslike.analysis.amplitudes import every_estimator
from cmblenslike.build.filters import Filter
from cmblenslike.build.reduce.amplitude_check import AmplitudeCheck
from cmblenslike.build.reduce.cmb import CMBBandpowers
from cmblenslike.build.reduce.lensing import LensingBandpowers
from cmblenslike.build.reduce.lensing_theory import LensingTheory
from cmblenslike.build.reduce.shrinkage import (
    shrunk_amplitudes,
    shrunk_conditional,
    shrunk_covariance,
)
from cmblenslike.dataset import DataSet
from cmblenslike.experiment.analytic import LensingModel
from cmblenslike.maps.grids import Maps
from cmblenslike.maps.instrument import Instrument
from cmblenslike.maps.pseudo_covariance import edge_noise_covariance
from cmblenslike.theory.cosmology import LENSING_MARGIN, Fiducial
from cmblenslike.theory.covariance import SkyCoverage, lensing_induced_terms
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.spectra import Array
from cmblenslike.theory.terms import Terms, merged, scaled, split_term

_MOST_ROUNDS = 10
_FOLDS = 8


def sky_coverage(instrument: Instrument, lensing: Filter | None) -> SkyCoverage:
    """Return the effective sky fractions of the apodized mask and of the ``lensing`` filter's."""
    mask, pattern = instrument.apodized, lensing.response_pattern if lensing else None
    cmb = instrument.mask_moment(2) ** 2 / instrument.mask_moment(4)
    if lensing is None:
        return SkyCoverage(cmb, cmb, cmb)
    if mask is None or pattern is None:
        return SkyCoverage(cmb, lensing.sky_fraction, cmb * lensing.sky_fraction)
    together = float(instrument.geometry.mean((mask * pattern) ** 2))
    scale = together / (instrument.mask_moment(2) * lensing.moment(2))
    return SkyCoverage(cmb, lensing.sky_fraction, scale * cmb * lensing.sky_fraction)


class AnalyticCovariance:
    """The analytic terms. Making one does nearly all their work, and needs no simulation."""

    def __init__(
        self,
        fiducial: Fiducial,
        cmb: CMBBandpowers | None,
        theory: LensingTheory | None,
        sky: SkyCoverage,
    ) -> None:
        self._theory, self._sky = theory, sky
        # Lensing's terms need spectra well past the windows, whose far tails hardly change them.
        end = fiducial.lmax - LENSING_MARGIN + 1
        windows = {name: rows[:, :end] for name, rows in cmb.windows.items()} if cmb else {}
        self._of_cmb: list[Terms] = []
        if cmb:
            self._of_cmb.append({"gaussian": cmb.gaussian_covariance()})
            self._of_cmb.append(lensing_induced_terms(fiducial, windows, sky_fraction=sky.cmb))
        self._cross = theory.model.cross_terms(windows, sky) if theory else {}
        self._edges: tuple[Array, Array] | None = None
        if theory and theory.reconstruction.filter.sees_taper:
            model, instrument = theory.model, theory.reconstruction.sims.instrument
            if (mask := instrument.apodized) is None:
                return
            between_multipoles = edge_noise_covariance(
                instrument.geometry,
                mask,
                np.eye(len(model.n0)),
                lmax=instrument.lmax,
                threads=instrument.threads,
            )
            self._edges = _uneven_n0(model, instrument, mask), between_multipoles

    def terms(self, lensing: LensingBandpowers | None, count: int) -> Terms:
        """Return every term, with the N0 that the ``count`` simulations have."""
        if lensing is None:
            return merged(*self._of_cmb)
        # The noise that counts is what mask and uneven depth really leave.
        model = lensing.model
        excess, split_excess = (
            np.interp(np.arange(len(model.n0)), model.bins.centres, ratio)
            for ratio in (lensing.noise_excess, lensing.split_excess)
        )
        noisier = model.own_terms(
            self._sky.lensing, order="all", n0_scale=excess, split_scale=split_excess
        )
        own = noisier | self._cross
        if self._theory and not self._theory.reconstruction.is_isotropic:
            # Each side of the spectrum has the mean of half the simulations removed.
            own |= scaled({"mean_field": own["gaussian"]}, 2 / count)
        if self._edges:
            # What uneven depth does not explain has leaked in at the edges, and has few modes.
            uneven_n0, between_multipoles = self._edges
            leaked = model.windows * np.maximum(excess * model.n0 - uneven_n0, 0)
            own["edge_noise"] = {("pp", "pp"): leaked @ between_multipoles @ leaked.T}
        return merged(*self._of_cmb, own)


def _uneven_n0(model: LensingModel, instrument: Instrument, mask: Maps) -> Array:
    """Return the mean N0 over a sky of uneven depth, with the first map's depth in T for all."""
    depth, estimator = instrument.noises[0].relative_variance, model.estimator
    if depth is None:
        return model.n0
    weights, variance = mask.ravel() ** 2 * instrument.geometry.areas(), np.atleast_2d(depth)[0]
    mean, mean_square = (np.average(variance**power, weights=weights) for power in (1, 2))
    scatter = np.sqrt(max(mean_square / mean**2 - 1, 0))
    # N0 is quadratic in the noise's variance, so two values give its mean.
    cases = [tuple(f * noise for noise in estimator.noises) for f in (1 - scatter, 1 + scatter)]
    biases = [n0_bias(replace(estimator, noises=case), model.bins.lmax) for case in cases]
    return np.asarray(np.mean(biases, axis=0))


def with_covariance(kind: str, analytic: DataSet, samples: Array) -> DataSet:
    """Give a data set that holds the analytic terms the covariance of this ``kind``.

    ``samples`` has a row for each simulation, laid out as ``analytic.values``.
    """
    if kind == "analytic":
        return analytic
    if kind == "simulations":
        sampled = np.atleast_2d(np.cov(samples, rowvar=False))
        terms = {"simulations": split_term(sampled, analytic.slices)}
        return replace(analytic, terms=terms, sample_sizes={"simulations": len(samples)})
    return _mixed(analytic, samples)


def held_out_check(kind: str, analytic: DataSet, samples: Array) -> AmplitudeCheck:
    """Test `with_covariance` on each eighth of the ``samples``, having made it of the others."""
    if kind == "analytic":
        return AmplitudeCheck.of(analytic, samples)
    deviations, squares = samples - samples.mean(axis=0), defaultdict[str, float](float)
    for fold in np.array_split(np.arange(len(samples)), _FOLDS):
        dataset = with_covariance(kind, analytic, np.delete(samples, fold, axis=0))
        for name, fit in every_estimator(dataset).items():
            squares[name] += float(np.sum((deviations[fold] @ fit.weights / fit.error) ** 2))
    ratios = {name: (total / (len(samples) - 1)) ** 0.5 for name, total in squares.items()}
    return AmplitudeCheck(ratios, len(samples))


def _mixed(analytic: DataSet, samples: Array) -> DataSet:
    """Add what the simulations show the analytic terms to lack, as one more term."""
    model = analytic.covariance()

    def with_total(total: Array) -> DataSet:
        excess = split_term((total + total.T) / 2 - model, analytic.slices)
        return replace(analytic, terms={**analytic.terms, "simulations_excess": excess})

    ells = [block.bins.centres for block in analytic.blocks.values()]
    if "pp" in analytic.blocks and len(ells) > 1:
        cmb = slice(analytic.slices["pp"].start)
        given = shrunk_covariance(model[cmb, cmb], samples[:, cmb], ells[:-1])
        total = shrunk_conditional(model, samples, given, ells[-1])
    else:
        total = shrunk_covariance(model, samples, ells)
    # The stretch also moves each amplitude's weights, so a model that is far off needs more rounds.
    for _ in range(_MOST_ROUNDS):
        weights = np.array([fit.weights for fit in every_estimator(with_total(total)).values()])
        total = shrunk_amplitudes(total, samples, weights)
        if not AmplitudeCheck.of(with_total(total), samples).failures:
            break
    return with_total(total)
