"""All of a reduction that needs no sky: windows, analytic biases and the analytic covariance."""

from functools import cached_property

from cmblenslike.build.analysis import Analysis
from cmblenslike.build.reconstruction import LensingReconstruction, ModulationReconstruction
from cmblenslike.build.reduce.cmb import CMBBandpowers
from cmblenslike.build.reduce.covariance import AnalyticCovariance, sky_coverage
from cmblenslike.build.reduce.lensing_theory import LensingTheory
from cmblenslike.build.reduce.sample_size import require_enough_simulations
from cmblenslike.experiment.modes import FEWEST_MODES, require_enough_modes


class AnalyticModel:
    """Making one already refuses bins that cannot work."""

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, named = analysis, analysis.reconstructions
        require_enough_simulations(analysis)
        self.lensing_theories = {
            name: LensingTheory(own)
            for name, own in named.items()
            if isinstance(own, LensingReconstruction) and own.sims.has_sky
        }
        self._lensing = self.lensing_theories.get(analysis.lensing or "")
        block = self._lensing.reconstruction.filter if self._lensing else None
        self.sky = sky_coverage(analysis.sims.instrument, block)
        binned = [(name, f"cmb.{name}", bins, self.sky.cmb) for name, bins in analysis.cmb.items()]
        binned += [
            (name, f"{name}.bins", own.bins, own.filter.sky_fraction)
            for name, own in named.items()
            if not isinstance(own, ModulationReconstruction)
        ]
        for name, where, bins, fraction in binned:
            require_enough_modes(
                bins, where, fraction, analysis.fewest_modes.get(name, FEWEST_MODES)
            )
        self.cmb = CMBBandpowers(analysis.sims, analysis.cmb) if analysis.cmb else None

    @cached_property
    def covariance(self) -> AnalyticCovariance:
        """That of the data set's Gaussian blocks."""
        return AnalyticCovariance(self.analysis.fiducial, self.cmb, self._lensing, self.sky)

    def prepare(self) -> None:
        """Do now the work that would otherwise wait for the reduction."""
        _ = self.covariance
        for theory in self.lensing_theories.values():
            _ = theory.scale, theory.n1, theory.n0_slopes, theory.model.corrections
