"""All of a reduction that needs no sky: windows, analytic biases and the analytic covariance."""

from functools import cached_property

import numpy as np

from cmblenslike.build.analysis import Analysis
from cmblenslike.build.filters import Filter
from cmblenslike.build.reconstruction import LensingReconstruction, ModulationReconstruction
from cmblenslike.build.reduce.cmb import CMBBandpowers
from cmblenslike.build.reduce.lensing import LensingBandpowers
from cmblenslike.build.reduce.sample_size import require_enough_simulations
from cmblenslike.build.reduce.uneven_noise import UnevenNoise
from cmblenslike.experiment.modes import FEWEST_MODES, require_enough_modes
from cmblenslike.maps.instrument import Instrument
from cmblenslike.maps.pseudo_covariance import edge_noise_covariance
from cmblenslike.theory.cosmology import LENSING_MARGIN
from cmblenslike.theory.covariance import SkyCoverage, lensing_induced_terms
from cmblenslike.theory.spectra import Array
from cmblenslike.theory.terms import Terms, merged, scaled


class AnalyticModel:
    """Making one already refuses bins that cannot work."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, named = analysis, analysis.reconstructions
        require_enough_simulations(analysis)
        block = named.get(analysis.lensing or "")
        self._lensing = block if isinstance(block, LensingReconstruction) else None
        self.sky = sky_coverage(analysis.sims.instrument, block.filter if block else None)
        binned = [(name, f"cmb.{name}", bins, self.sky.cmb) for name, bins in analysis.cmb.items()]
        binned += [
            (name, f"{name}.bins", own.bins, own.filter.sky_fraction)
            for name, own in named.items()
            if not isinstance(own, ModulationReconstruction)
        ]
        for name, where, bins, fraction in binned:
            fewest = analysis.fewest_modes.get(name, FEWEST_MODES)
            require_enough_modes(bins, where, fraction, fewest)
        self.cmb = CMBBandpowers(analysis.sims, analysis.cmb) if analysis.cmb else None

    def prepare(self) -> None:
        """Do now the work that would otherwise wait for the reduction."""
        _ = self._fixed_terms, self._uneven, self._edges
        for own in self.analysis.reconstructions.values():
            if isinstance(own, LensingReconstruction) and own.sims.has_sky:
                _ = own.normalization, own.n1, own.n0_slopes, own.model.corrections

    @cached_property
    def _fixed_terms(self) -> tuple[Terms, Terms]:
        """The covariance's terms that need no simulation: the CMB's own, and the cross terms."""
        fiducial, windows, of_cmb = self.analysis.fiducial, {}, {}
        if self.cmb:
            # Lensing's terms need spectra well past the windows, whose tails hardly change them.
            end = fiducial.lmax - LENSING_MARGIN + 1
            windows = {name: rows[:, :end] for name, rows in self.cmb.windows.items()}
            induced = lensing_induced_terms(fiducial, windows, sky_fraction=self.sky.cmb)
            of_cmb = merged({"gaussian": self.cmb.gaussian_covariance()}, induced)
        if self._lensing is None:
            return of_cmb, {}
        return of_cmb, self._lensing.model.cross_terms(windows, self.sky)

    @cached_property
    def _uneven(self) -> UnevenNoise | None:
        """The optimal filter has none, since its response follows the depth."""
        own = self._lensing
        if own is None or not own.filter.sees_taper:
            return None
        return UnevenNoise.of(own.model, own.sims.instrument)

    @cached_property
    def _edges(self) -> Array | None:
        """Behind a taper: the covariance over L of any N0 beyond that of the uneven depth."""
        own = self._lensing
        if own is None or not own.filter.sees_taper or own.sims.instrument.apodized is None:
            return None
        instrument, mask = own.sims.instrument, own.sims.instrument.apodized
        options = {"lmax": instrument.lmax, "threads": instrument.threads}
        each_multipole = np.eye(len(own.model.n0))
        return edge_noise_covariance(instrument.geometry, mask, each_multipole, **options)

    def terms(self, lensing: LensingBandpowers | None) -> Terms:
        """Return the covariance of the Gaussian blocks, with the N0 that the simulations have."""
        of_cmb, cross = self._fixed_terms
        if lensing is None:
            return of_cmb
        # The noise that counts is what mask and uneven depth really leave.
        model = lensing.model
        excess, split_excess = (
            np.interp(np.arange(len(model.n0)), model.bins.centres, ratio)
            for ratio in (lensing.noise_excess, lensing.split_excess)
        )
        noisier = model.own_terms(
            self.sky.lensing, order="all", n0_scale=excess, split_scale=split_excess
        )
        own = noisier | cross
        if not lensing.reconstruction.is_isotropic:
            # Each side of the spectrum has the mean of half the simulations removed.
            own |= scaled({"mean_field": own["gaussian"]}, 2 / self.analysis.count)
        if self._uneven and self._uneven.variance.any():
            modes = (2 * np.arange(len(model.n0)) + 1) * self.sky.lensing
            weighted = model.windows * 2 * self._uneven.variance / modes
            own["uneven_noise"] = {("pp", "pp"): weighted @ model.windows.T}
        if self._uneven and self._edges is not None:
            # What uneven depth does not explain has leaked in at the edges, and has few modes.
            leaked = model.windows * np.maximum(excess * model.n0 - self._uneven.n0, 0)
            own["edge_noise"] = {("pp", "pp"): leaked @ self._edges @ leaked.T}
        return merged(of_cmb, own)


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
