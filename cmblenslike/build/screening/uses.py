"""What the results of a build rest on, and so how closely its maps are judged."""

from dataclasses import dataclass
from functools import cached_property

from cmblenslike.build.analysis import Analysis
from cmblenslike.build.matching import Matched
from cmblenslike.build.reconstruction import Reconstruction
from cmblenslike.build.sims import Sims
from cmblenslike.maps.checks.power_check import PowerCheck
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.sources import MODULATION, Source
from cmblenslike.theory.spectra import CMB_SPECTRA

FIRST_ELL = 20
"""Below it there are few modes, and the optical depth is uncertain."""
# How well a region's noise must be known: where its pattern would pass for a modulation, where it
# adds to another source's mean field, and where it only sets errors.
_FOR_MODULATION, _FOR_MEAN_FIELD, FOR_ERRORS = 0.01, 0.1, 0.25


def unmatched(sims: Sims) -> Sims:
    """Return the skies before any power is added to them."""
    return sims.inner if isinstance(sims, Matched) else sims


@dataclass(frozen=True, eq=False)
class Uses:
    """What an ``analysis`` makes of some ``sims``, directly or through others that wrap them."""

    analysis: Analysis
    sims: Sims

    def _feeds(self, other: Sims) -> bool:
        return self.sims in (unmatched(other), *other.observed)

    @property
    def cmb(self) -> dict[str, Bins]:
        """The bins of the CMB spectra, if they come from these maps."""
        return dict(self.analysis.cmb) if self._feeds(self.analysis.sims) else {}

    @cached_property
    def reconstructions(self) -> dict[str, Reconstruction]:
        """Those that are made from them."""
        return {n: own for n, own in self.analysis.reconstructions.items() if self._feeds(own.sims)}

    def multipoles(self, first: int = FIRST_ELL) -> dict[str, range]:
        """Return the multipoles from ``first`` at which both fields of each spectrum are used."""
        ends: dict[str, list[int]] = {field: [] for field in "teb"}
        for name, bins in self.cmb.items():
            for field in name:
                ends[field] += [int(bins.ell_min.min()), bins.lmax]
        for own in self.reconstructions.values():
            for field, limits in (item for each in own.filters for item in each.ranges.items()):
                ends[field] += limits
        used = dict.fromkeys(CMB_SPECTRA, range(0))
        for name in CMB_SPECTRA:
            both = [ends[field] for field in name]
            if all(both):
                used[name] = range(max(first, *map(min, both)), min(map(max, both)) + 1)
        return used

    @property
    def harmless_sources(self) -> list[Source]:
        """Those against which the blocks or, if these maps give none, any estimator is hardened."""
        named, blocks = self.reconstructions, (self.analysis.lensing, self.analysis.tau_nl)
        chosen = [named[name] for name in blocks if name in named] or named.values()
        return [own.hardened_against for own in chosen if own.hardened_against]

    @property
    def is_matched(self) -> bool:
        """Whether every result comes from simulations that were given the data's power."""
        return not self.cmb and all(
            isinstance(r.sims, Matched) for r in self.reconstructions.values()
        )

    @property
    def noise_is_harmless(self) -> bool:
        """Whether the stated noise only sets weights, so that no result depends on it."""
        sets_errors = bool(self.cmb) and self.analysis.covariance == "analytic"
        return self.is_matched or (self.sims.sims_form != "ours" and not sets_errors)

    @property
    def noise_is_free(self) -> bool:
        """Whether the user allows other noise than the stated, and may."""
        return self.analysis.other_noise_allowed and self.noise_is_harmless

    @property
    def pattern_error(self) -> float:
        """The fraction by which the noise of a region may differ from the simulations'."""
        direct = [r for r in self.reconstructions.values() if unmatched(r.sims) is self.sims]
        biased = [own.source for own in direct if own.filter.pairing == "coadd"]
        return (
            _FOR_MODULATION if MODULATION in biased else _FOR_MEAN_FIELD if biased else FOR_ERRORS
        )

    @property
    def power_check(self) -> PowerCheck:
        """What each sky must pass."""
        stated = self.sims.instrument, self.sims.model.spectra, self.multipoles(2)
        return PowerCheck(*stated, self.noise_is_harmless, self.noise_is_free)
