"""The second stage of a build: inverse-variance filtering, split by split or coadded."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from cmblenslike.base.errors import InputError
from cmblenslike.build.keys import Key
from cmblenslike.build.sims import Sims
from cmblenslike.maps.coadd import Coadd, noise_of_mean
from cmblenslike.maps.filter.optimal import DEFAULT_TOLERANCE, OptimalFilter
from cmblenslike.maps.grids import Harmonics, Maps
from cmblenslike.maps.harmonics import mix, truncate
from cmblenslike.maps.instrument import Observation
from cmblenslike.theory.estimator import Fields, field_ranges, inverse_variance_filters
from cmblenslike.theory.spectra import FIELDS, Array, Matrices, Spectra
from cmblenslike.theory.splits import CROSS_ONLY_FROM, Pairing, first_equal, split_groups

LOOSEST_TOLERANCE = 1e-2
"""Of the optimal filter. A looser one could move the bandpowers."""


class Filter(ABC):
    """Takes an observation to the filtered maps from which an estimator makes its legs.

    To bring your own, subclass it or one of ours, and give `__call__`, `isotropic` and `key`.

    Parameters
    ----------
    sims
        The skies that it is for.
    pairing
        Whether it gives the splits' coadd, that of the even and of the odd splits, or each split
        for the cross-only estimator.
    """

    is_isotropic = False
    """Whether it treats all directions alike, so that it adds no mean field."""
    sees_taper = True
    """Whether it works on the apodized maps, whose edges then leak power into the estimates."""

    def __init__(self, sims: Sims, *, pairing: Pairing = "coadd") -> None:
        self.instrument, self.signal, self.pairing = sims.instrument, sims.model.spectra, pairing
        splits = len(self.instrument.noises)
        if splits < (least := {"coadd": 1, "two_maps": 2, "cross_only": CROSS_ONLY_FROM}[pairing]):
            raise InputError(f"the pairing {pairing} needs {least} splits or more")
        self.coadds = [Coadd(self.instrument, group) for group in split_groups(splits, pairing)]
        """The splits that go into each of its maps."""
        self._moments: dict[int, float] = {}

    @abstractmethod
    def __call__(self, observation: Observation) -> list[Harmonics]:
        """Return each map's filtered harmonics without the beam, in 1 / uK: T, or T, E and B."""

    @abstractmethod
    def isotropic(self) -> list[Matrices]:
        """Return each map's nearest isotropic filter as (l, 3, 3), zero where nothing is used.

        It gives the analytic response, N0 and N1, which the simulations then correct.
        """

    @abstractmethod
    def key(self) -> Key:
        """Return all that its results depend on, beyond the skies. It names their records."""

    @property
    def identity(self) -> Key:
        """The `key`, under the name of its class."""
        return {type(self).__name__: self.key(), "pairing": self.pairing}

    def of(self, observation: Observation) -> list[Harmonics]:
        """Filter an observation in single precision, with its holes inpainted if they are."""
        seen = Observation(observation.filled) if observation.filled else observation
        return [own.astype(np.complex64, copy=False) for own in self(seen)]

    def noises(self) -> list[Spectra]:
        """Return the beam-deconvolved noise spectra of each map."""
        return [coadd.noise for coadd in self.coadds]

    @cached_property
    def ranges(self) -> dict[str, tuple[int, int]]:
        """The first and last multipole of each field in use, among ``t``, ``e`` and ``b``."""
        is_used = np.any(self.isotropic(), axis=(0, 2)).T
        used = zip(FIELDS, map(np.flatnonzero, is_used), strict=True)
        return {name: (int(ell[0]), int(ell[-1])) for name, ell in used if len(ell)}

    @property
    def response_pattern(self) -> Maps | None:
        """An estimator's response at each pixel over the full sky's, as far as the mask sets it."""
        instrument = self.instrument
        if instrument.holes:
            return instrument.holes.response
        return None if instrument.apodized is None else instrument.apodized**2

    def moment(self, power: int) -> float:
        """Return the sky's mean of a power of `response_pattern`."""
        if power not in self._moments:
            pattern, mean = self.response_pattern, self.instrument.geometry.mean
            self._moments[power] = 1.0 if pattern is None else float(mean(pattern**power))
        return self._moments[power]

    @property
    def sky_fraction(self) -> float:
        """The fraction of the sky's modes that the power of an estimate has."""
        return self.moment(2) ** 2 / self.moment(4)


class IsotropicFilter(Filter):
    """The apodized mask, and then (signal + noise)^-1 at each l.

    Parameters
    ----------
    sims, pairing
        As for `Filter`.
    ell_range, fields, polarization_ell_range, joint, b_modes
        The modes that it keeps, as for `QuadraticEstimator.from_spectra`.
    """

    def __init__(
        self,
        sims: Sims,
        ell_range: tuple[int, int],
        *,
        fields: Fields = "minimum_variance",
        polarization_ell_range: tuple[int, int] | None = None,
        joint: bool = True,
        b_modes: bool = True,
        pairing: Pairing = "coadd",
    ) -> None:
        super().__init__(sims, pairing=pairing)
        self.fields, self.joint = fields, joint and fields == "minimum_variance"
        self._wanted = field_ranges(fields, ell_range, polarization_ell_range, b_modes=b_modes)
        # What a subclass does is not known.
        self.is_isotropic = type(self) is IsotropicFilter
        if fields != "temperature" and not self.instrument.polarized:
            raise InputError(f"a filter with the fields {fields} needs polarized maps")
        if (last := max(high for _, high in self._wanted.values())) > self.instrument.lmax:
            raise InputError(f"a filter reaches l = {last}, past lmax = {self.instrument.lmax}")

    @cached_property
    def _matrices(self) -> list[Matrices]:
        return inverse_variance_filters(self.signal, self.noises(), self._wanted, joint=self.joint)

    def isotropic(self) -> list[Matrices]:
        return self._matrices

    def key(self) -> Key:
        return {"ranges": self._wanted, "joint": self.joint}

    def __call__(self, observation: Observation) -> list[Harmonics]:
        maps = zip(self.isotropic(), self.coadds, strict=True)
        return [mix(own, coadd.harmonics(observation, len(own) - 1)) for own, coadd in maps]


class AnisotropicFilter(IsotropicFilter):
    """The optimal filter, which allows for the untapered mask and for uneven noise.

    It needs an instrument that ``keeps_maps``, and projects out that instrument's ``templates``.
    ``tolerance`` is the relative rms error that its conjugate gradients may leave. The other
    arguments are those of `IsotropicFilter`.
    """

    sees_taper = False

    def __init__(
        self,
        sims: Sims,
        ell_range: tuple[int, int],
        *,
        tolerance: float = DEFAULT_TOLERANCE,
        **modes: Any,
    ) -> None:
        super().__init__(sims, ell_range, **modes)
        if not self.instrument.keeps_maps or self.instrument.holes:
            raise InputError("the optimal filter needs an instrument that keeps_maps, and no holes")
        if not 0 < tolerance <= LOOSEST_TOLERANCE:
            raise InputError(f"the filter's tolerance must be at most {LOOSEST_TOLERANCE}")
        self.tolerance = tolerance
        self.coadds = [Coadd(self.instrument, own.splits, in_pixels=True) for own in self.coadds]

    def key(self) -> Key:
        return {**super().key(), "tolerance": self.tolerance}

    @property
    def response_pattern(self) -> Maps | None:
        return self.instrument.untapered

    def __call__(self, observation: Observation) -> list[Harmonics]:
        maps = zip(self._solvers, self.coadds, strict=True)
        return [truncate(solve(own.maps(observation)), self.instrument.lmax) for solve, own in maps]

    @cached_property
    def _solvers(self) -> list[OptimalFilter]:
        if self.pairing != "cross_only":
            return [self._solver(own.transfer, *own.noise_in_pixels()) for own in self.coadds]
        # Each split gets the filter of their plain mean. Those with one beam share it.
        instrument = self.instrument
        firsts = first_equal([beam[:, : instrument.lmax + 1] for beam in instrument.beams])
        solvers = {
            split: self._solver(instrument.transfers[split], *noise_of_mean(instrument, split))
            for split in set(firsts)
        }
        return [solvers[first] for first in firsts]

    def _solver(self, transfer: Array, variance: Maps, extra: Spectra) -> OptimalFilter:
        instrument, (firsts, lasts) = self.instrument, zip(*self.ranges.values(), strict=True)
        return OptimalFilter(
            self.signal,
            geometry=instrument.geometry,
            transfer=transfer,
            noise_variance=variance,
            lmax=instrument.sky_lmax,
            mask=instrument.untapered,
            fields=self.fields,
            joint=self.joint,
            extra_noise=extra,
            templates=instrument.templates,
            tolerance=self.tolerance,
            ell_range=(min(firsts), max(lasts)),
            threads=instrument.threads,
        )
