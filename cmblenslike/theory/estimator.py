"""The description of a quadratic estimator on an isotropic sky."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Literal, Self, TypeAlias

import numpy as np

from cmblenslike.theory.kernel import Kernel
from cmblenslike.theory.sources import Change, Source
from cmblenslike.theory.spectra import FIELDS, Matrices, Spectra, to_matrices
from cmblenslike.theory.splits import CROSS_ONLY_FROM, MapPair, map_pairs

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


def inverse_variance_filters(
    signal: Spectra, noises: Sequence[Spectra], ranges: Mapping[str, _Range], *, joint: bool
) -> list[Matrices]:
    """Return (signal + noise)^-1 of each map as (l, 3, 3), and zero outside the `field_ranges`.

    Four or more maps all get the filter of their plain mean. Unless it is ``joint``, each field is
    filtered alone.
    """
    if any(2 * field not in noise for field in ranges for noise in noises):
        names = ", ".join(2 * field for field in ranges)
        raise ValueError(f"noise must hold {names}, for one map or for each split")
    lmax = max(high for _, high in ranges.values())
    kept = np.zeros((lmax + 1, 3), dtype=bool)
    for field, (low, high) in ranges.items():
        kept[max(low, 2) : high + 1, FIELDS.index(field)] = True
    coupled = kept[:, :, None] & kept[:, None, :]
    if not joint:
        coupled &= np.eye(3, dtype=bool)
    sky, added = to_matrices(signal, lmax), [to_matrices(noise, lmax) for noise in noises]
    if len(added) >= CROSS_ONLY_FROM:
        added = [_noise_of_mean(added)] * len(added)
    # Ones on the diagonal of the fields left out keep each matrix invertible.
    inverses = [np.linalg.inv(np.where(coupled, sky + noise, np.eye(3))) for noise in added]
    return [np.where(coupled, inverse, 0) for inverse in inverses]


@dataclass(frozen=True, eq=False)
class QuadraticEstimator:
    """An estimator of ``source`` from one map, across two splits, or across four or more.

    Each map X is filtered to Xbar = F X. With delta C the change that the source makes in a
    covariance whose spectra are ``weights``, the unnormalized estimate from maps a and b is

        (1/2) Xbar_a^dagger delta C Xbar_b

    (Marzouk et al. Eqs. 2.12 and 2.20). For lensed temperature, with F = 1 / (C_l + N_l), that is
    Eqs. 9 and 11 of Schmittfull et al. without A_L.

    With four or more splits it is the cross-only estimator (Madhavacheril et al.,
    arXiv:2011.02475). Its power is the mean product of the estimates from maps a and b and from
    maps c and d, over all ways to choose four different maps. Every split then gets the filter that
    is optimal for their plain mean, so that all pairs respond alike.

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
            What to reconstruct: one of `cmblenslike.theory.sources`, or your own.
        lensed
            The sky's ``tt``, ``te``, ``ee`` and ``bb``.
        noise
            The beam-deconvolved noise spectra of one map, or a list with those of each split: two,
            or four and more for the cross-only estimator.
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
        splits = noise if isinstance(noise, Sequence) else [noise]
        filters = inverse_variance_filters(lensed, splits, ranges, joint=joint)
        return cls.from_filters(
            source, lensed, splits, filters, weights=weights, hardened_against=hardened_against
        )

    @classmethod
    def from_filters(
        cls,
        source: Source,
        lensed: Spectra,
        noises: Sequence[Spectra],
        filters: Sequence[Matrices],
        *,
        weights: Spectra | None = None,
        hardened_against: Source | None = None,
    ) -> Self:
        """Describe the estimator on maps with any isotropic ``filters``, each (lmax + 1, 3, 3).

        ``noises`` has the spectra of each map. The rest is as for `from_spectra`.
        """
        if len(filters) in (0, 3):
            raise ValueError(
                f"an estimator takes one map, two, or four and more, but not {len(filters)}. "
                "Of three splits, coadd two or all"
            )
        lmax, in_use = len(filters[0]) - 1, np.any(filters, axis=(0, 1, 2))
        response = source.acts_on(to_matrices(weights or lensed, lmax))
        return cls(
            source=source,
            weights=np.where(np.outer(in_use, in_use), response, 0),
            response=response,
            signal=to_matrices(lensed, lmax),
            noises=tuple(to_matrices(noise, lmax) for noise in noises),
            filters=tuple(filters),
            hardened_against=hardened_against,
        )

    @property
    def lmax(self) -> int:
        """The highest CMB multipole that enters."""
        return len(self.weights) - 1

    @property
    def is_cross_only(self) -> bool:
        """Whether its power holds no map twice, and so no bias from their noise."""
        return len(self.filters) >= CROSS_ONLY_FROM

    @property
    def leg_maps(self) -> MapPair:
        """Which map feeds each of the two legs. Any other pair of maps responds as these do."""
        return map_pairs(len(self.filters))[0]

    @property
    def sides(self) -> tuple[MapPair, MapPair]:
        """The maps of the two estimates in a term of the power. Every term has the same mean."""
        return ((0, 1), (2, 3)) if self.is_cross_only else (self.leg_maps, self.leg_maps)

    @property
    def n0_pairs(self) -> list[MapPair]:
        """The pairs of maps whose spectra N0 follows, each once.

        For a cross-only estimator, (0, 1) stands for the mean over every two different maps.
        """
        if self.is_cross_only:
            return [self.leg_maps]
        return list(combinations_with_replacement(range(len(self.filters)), 2))

    @property
    def averaged(self) -> Self:
        """For a cross-only estimator, that of the splits' plain mean. Any other is its own.

        It has the same filter, and so the same response and N1.
        """
        if not self.is_cross_only:
            return self
        return replace(self, noises=(_noise_of_mean(self.noises),), filters=self.filters[:1])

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


def _noise_of_mean(noises: Sequence[Matrices]) -> Matrices:
    return np.asarray(np.sum(noises, axis=0) / len(noises) ** 2)
