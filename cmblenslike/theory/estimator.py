"""The description of a quadratic estimator on an isotropic sky."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from cmblenslike.theory.kernel import Kernel
from cmblenslike.theory.sources import Change, Source
from cmblenslike.theory.spectra import FIELDS, Matrices, Spectra, to_matrices

Fields: TypeAlias = Literal["temperature", "polarization", "minimum_variance"]
FIELDS_OF: dict[Fields, str] = {"temperature": "t", "polarization": "eb", "minimum_variance": "teb"}
_Range: TypeAlias = tuple[int, int]


def field_ranges(
    fields: Fields, ell_range: _Range, polarization_ell_range: _Range | None, *, b_modes: bool
) -> dict[str, _Range]:
    """Return the first and last multipole of each field in use, among ``t``, ``e`` and ``b``."""
    used = FIELDS_OF[fields] if b_modes else FIELDS_OF[fields].removesuffix("b")
    polarized = polarization_ell_range or ell_range
    return {field: ell_range if field == "t" else polarized for field in used}


@dataclass(frozen=True, eq=False)
class QuadraticEstimator:
    """An estimator of ``source`` from one map, or across two splits.

    Each map X is filtered to Xbar = F X. With delta C the change that the source makes in a
    covariance whose spectra are ``weights``, the unnormalized estimate from maps a and b is

        (1/2) Xbar_a^dagger delta C Xbar_b

    (Marzouk et al. Eqs. 2.12 and 2.20). For lensed temperature, with F = 1 / (C_l + N_l), that is
    Eqs. 9 and 11 of Schmittfull et al. without A_L.

    This only describes the estimator, and `from_spectra` is the way to make one. Its arrays hold a
    matrix over (T, E, B) for each l, with the shape (lmax + 1, 3, 3).
    """

    source: Source
    """What it reconstructs."""
    weights: Matrices
    """The spectra in the weights, for the fields in use."""
    response: Matrices
    """The spectra through which the fiducial sky responds to the source."""
    signal: Matrices
    """The lensed spectra that all maps share."""
    noises: tuple[Matrices, ...]
    """The beam-deconvolved noise of each map, independent between maps."""
    filters: tuple[Matrices, ...]
    """F for each map. It is zero for the fields and multipoles that are left out."""
    hardened_against: Source | None = None
    """A source to which it is made blind, by subtracting a multiple of that one's estimate."""

    @classmethod
    def from_spectra(
        cls,
        source: Source,
        lensed: Spectra,
        noise: Spectra | Sequence[Spectra],
        *,
        ell_range: tuple[int, int],
        fields: Fields = "minimum_variance",
        joint: bool = True,
        weights: Spectra | None = None,
        polarization_ell_range: tuple[int, int] | None = None,
        hardened_against: Source | None = None,
        b_modes: bool = True,
    ) -> Self:
        """Describe the estimator on inverse-variance filtered maps.

        All spectra are raw C_l in uK^2 from l = 0, and must reach the last multipole that is used.
        An absent one counts as zero, except for the noise of a field in use.

        Parameters
        ----------
        source
            What to reconstruct: ``LENSING``, ``MODULATION``, ``POINT_SOURCES`` or your own.
        lensed
            The sky's ``tt``, ``te``, ``ee`` and ``bb``.
        noise
            The beam-deconvolved noise spectra of one map, or a pair for two splits.
        ell_range
            The first and the last CMB multipole, both included. None below 2 is used.
        fields
            ``temperature`` for T, ``polarization`` for E and B, or ``minimum_variance`` for all.
        joint
            Whether the filter keeps TE. Otherwise each field is filtered alone.
        weights
            The spectra in the weights, by default ``lensed``. For lensing, gradient spectra are
            more accurate. They stand for the sky's ``response`` too.
        polarization_ell_range
            Another range for E and B.
        hardened_against
            A source to which the estimator is made blind.
        b_modes
            Whether polarization includes B.
        """
        ranges = field_ranges(fields, ell_range, polarization_ell_range, b_modes=b_modes)
        lmax = max(high for _, high in ranges.values())
        kept = np.zeros((lmax + 1, 3), dtype=bool)
        for field, (low, high) in ranges.items():
            kept[max(low, 2) : high + 1, FIELDS.index(field)] = True
        coupled = kept[:, :, None] & kept[:, None, :]
        if not joint:
            coupled &= np.eye(3, dtype=bool)
        signal = to_matrices(lensed, lmax)
        splits = noise if isinstance(noise, Sequence) else [noise]
        if len(splits) > 2 or any(2 * field not in split for field in ranges for split in splits):
            names = ", ".join(2 * field for field in ranges)
            raise ValueError(f"noise must hold {names}, for one map or for each of two splits")
        noises = tuple(to_matrices(split, lmax) for split in splits)
        # Ones on the diagonal of the fields left out keep each matrix invertible.
        inverses = [np.linalg.inv(np.where(coupled, signal + n, np.eye(3))) for n in noises]
        in_use = np.array([field in ranges for field in FIELDS])
        response = source.acts_on(to_matrices(weights or lensed, lmax))
        return cls(
            source=source,
            weights=np.where(np.outer(in_use, in_use), response, 0),
            response=response,
            signal=signal,
            noises=noises,
            filters=tuple(np.where(coupled, inverse, 0) for inverse in inverses),
            hardened_against=hardened_against,
        )

    @property
    def lmax(self) -> int:
        """The highest CMB multipole that enters."""
        return len(self.weights) - 1

    @property
    def leg_maps(self) -> tuple[int, int]:
        """Which map feeds each of the two legs."""
        return 0, len(self.filters) - 1

    def observed(self, first: int, second: int) -> Matrices:
        """Return the expected cross-spectra of two maps, noise included where they are one."""
        return self.signal + self.noises[first] if first == second else self.signal

    def filtered(self, first: int, second: int) -> Matrices:
        """Return the expected cross-spectra of two filtered maps."""
        return self.filters[first] @ self.observed(first, second) @ self.filters[second]

    def change_by(self, source: Source) -> Change:
        """Return what ``source`` does to the fiducial sky."""
        spectra = self.response if source == self.source else source.acts_on(self.signal)
        return Change(source, spectra)

    def weighting(self, lmax: int, *, curl: bool = False) -> list[Change]:
        """Return the parts of the weights, for L = 0..lmax.

        A plain estimator has one part. Hardening adds the other source's weights times -c_L, where
        c_L is this estimator's response to that source over that source's response to itself.
        None of our sources leaks into a curl, so a ``curl`` estimator is never hardened.
        """
        own = Change(self.source, self.weights)
        if self.hardened_against is None or curl:
            return [own]
        other = self.change_by(self.hardened_against)
        filters = [self.filters[index] for index in self.leg_maps]
        leak, full = (Kernel([part], [other], lmax)(*filters) for part in (own, other))
        # Beyond twice the last multipole, only rounding errors are left of both.
        seen = (full > 0) & (np.arange(lmax + 1) <= 2 * self.lmax)
        return [own, replace(other, scale=-np.divide(leak, full, out=0 * leak, where=seen))]

    def response_kernel(self, lmax: int, *, to: Source | None = None, curl: bool = False) -> Kernel:
        """Return the kernel between the weights and a source, by default the estimator's own."""
        change = self.change_by(to or self.source)
        return Kernel(self.weighting(lmax, curl=curl), [change], lmax, curl=curl)

    def noise_kernel(self, lmax: int, *, curl: bool = False) -> Kernel:
        """Return the kernel between the weights and themselves."""
        weighting = self.weighting(lmax, curl=curl)
        return Kernel(weighting, weighting, lmax, curl=curl)

    @property
    def is_optimal(self) -> bool:
        """Whether one map is weighted by its inverse covariance and response, so that N0 = 1/R."""
        in_use = self.weights.any(axis=0)
        return (
            len(self.filters) == 1
            and np.array_equal(self.weights, np.where(in_use, self.response, 0))
            and np.allclose(self.filtered(0, 0), self.filters[0], rtol=1e-9, atol=0)
        )
