"""The optimal inverse-variance filter of masked maps with uneven noise."""

from collections.abc import Callable
from functools import partial

import numpy as np

from cmblenslike.base.errors import InputError, require_choice
from cmblenslike.maps.filter.choice import pixels_if_quicker
from cmblenslike.maps.filter.inverse_noise import InverseNoise, Rows
from cmblenslike.maps.filter.iteration import Convergence
from cmblenslike.maps.filter.pixels import PixelSystem
from cmblenslike.maps.filter.projection import ProjectedSystem
from cmblenslike.maps.filter.wiener import WienerSystem
from cmblenslike.maps.geometry import Geometry
from cmblenslike.maps.grids import Harmonics, Maps
from cmblenslike.maps.harmonics import multiply
from cmblenslike.theory.estimator import FIELDS_OF, Fields
from cmblenslike.theory.spectra import Array, Matrices, Spectra, to_matrices, up_to

DEFAULT_TOLERANCE = 3e-3
"""It moves no bandpower, mean field or covariance by 0.01 sigma: see validation/filters.py."""
_STOKES = "TQU"


class OptimalFilter:
    """The inverse-variance filter of Marzouk et al. (below Eq. 2.12), set up once for many maps.

        Xbar = B^T (B C B^T + N)^-1 d

    B is the transfer function and the synthesis, C the sky's covariance, and N that of the noise.
    On a full sky with even noise, it is `QuadraticEstimator.filters` on the beam-deconvolved
    harmonics.

    It is solved by preconditioned conjugate gradients, and no solve depends on an earlier one. The
    unknowns are the sky's harmonics or, where a trial at set-up finds it quicker, the unmasked
    pixels. The second way holds 0.7 kB a pixel for T and 2.7 kB for Q and U, and at most 2.5 GB.

    Parameters
    ----------
    signal
        The lensed spectra C, as raw C_l in uK^2 before the beam. Any may be zero.
    geometry
        The pixels.
    transfer
        Beam times pixel window, from l = 0: one for all fields, or rows for T, E and B.
    noise_variance
        Each pixel's, in uK^2: one row, or rows for T, Q and U.
    lmax
        Where the sky model ends. Power above it leaks through the mask, so let it pass the
        estimator's last multipole where the sky is still well above the noise. All l from 2 are
        filtered; the estimator makes its own cuts.
    mask
        0 to 1, one row or three. It multiplies N^-1, and needs no apodization.
    fields
        ``temperature``, ``polarization``, or ``minimum_variance`` for both.
    joint
        Whether T and polarization are filtered together. If not, TE is dropped.
    extra_noise
        Spectra of isotropic noise beyond the pixels', not divided by the beam.
    templates
        Maps of which any amount in T is ignored. Each may cost one solve at set-up.
    project_dipole
        Whether the same holds for T's monopole and dipole.
    tolerance
        The rms error allowed in Xbar, relative to its size, in each field and each octave of
        multipoles. At least 1e-6. The error that is left is usually a few times smaller.
    ell_range
        The first and last multipole that will be used, by default 2 and `lmax`. The tolerance holds
        only there, which saves time since the lowest converge last. With templates it holds at all
        multipoles, as their amplitudes depend on all.
    max_iterations
        After these, a solve raises `ConvergenceError`.
    threads
        How many to use.
    """

    def __init__(
        self,
        signal: Spectra,
        *,
        geometry: Geometry,
        transfer: Array,
        noise_variance: Maps,
        lmax: int,
        mask: Maps | None = None,
        fields: Fields = "minimum_variance",
        joint: bool = True,
        extra_noise: Spectra | None = None,
        templates: Rows = (),
        project_dipole: bool = True,
        tolerance: float = DEFAULT_TOLERANCE,
        ell_range: tuple[int, int] | None = None,
        max_iterations: int = 2000,
        threads: int,
    ) -> None:
        require_choice("fields", fields, FIELDS_OF)
        if not 1e-6 <= tolerance < 1:
            raise InputError(
                f"the filter's tolerance must be from 1e-6 to below 1, not {tolerance}"
            )
        if lmax < 2:
            raise InputError(f"the filter's lmax must be at least 2, not {lmax}")
        if ell_range and not 2 <= ell_range[0] <= ell_range[1] <= lmax:
            raise InputError(f"the filter's ell_range must rise within 2 to {lmax}: {ell_range}")
        if ell_range is None or len(templates):
            ell_range = 2, lmax
        self._fields = fields
        self._rows = 1 if fields == "temperature" else 3
        transfer = up_to(transfer, lmax, "the transfer function")
        self._transfer = _three_rows(transfer, "transfer function").astype(float)
        covariance = self._covariance(signal, extra_noise or {}, lmax)
        self._blocks: list[tuple[slice, InverseNoise, Callable[[Rows], tuple[Harmonics, int]]]] = []
        for rows in _blocks(fields, joint):
            weights = _weights(geometry, noise_variance, mask, rows)
            noise = InverseNoise(geometry, weights, lmax, threads=threads)
            sky, has_t = covariance[:, rows, rows], rows.start == 0
            power = np.einsum("lii->il", sky) + 1 / noise.depths[:, None]
            convergence = Convergence(power, tolerance, ell_range, max_iterations)
            flat = [_template(template, weights[0]) for template in templates if has_t]
            free = project_dipole and has_t
            system = WienerSystem(sky, noise, free_dipole=free)
            pixels = partial(PixelSystem, sky, noise, templates=flat, free_dipole=free)
            solver = pixels_if_quicker(system, pixels, convergence) or ProjectedSystem(
                system, convergence, templates=flat, dipole=free
            )
            self._blocks.append((rows, noise, partial(solver.solve, convergence=convergence)))
        self.iterations: list[int] = []
        """How many iterations each block of fields took for the latest map."""

    def __call__(self, maps: Maps) -> Harmonics:
        """Filter one sky.

        Parameters
        ----------
        maps
            Shape (3, npix) for T, Q and U, or (1, npix) if `fields` is ``temperature``. They are in
            uK. Masked pixels may hold anything.

        Returns
        -------
        Harmonics
            Xbar in 1 / uK, to `lmax`: the row T for ``temperature``, and otherwise T, E and B, with
            zero for an unused T.

        Raises
        ------
        InputError
            If a pixel outside the mask has no value, or the solve does not converge.
        """
        npix = self._blocks[0][1].grid.npix
        if maps.shape not in [(self._rows, npix), (3, npix)]:
            raise InputError(
                f"the filter needs the maps {_STOKES[: self._rows]} with {npix} pixels each, "
                f"not an array of shape {maps.shape}"
            )
        for rows, noise, _ in self._blocks:
            for row, weights in enumerate(noise.weights, rows.start):
                _require_complete(maps[row], weights, f"the {_STOKES[row]} map")
        parts, self.iterations = [], []
        for rows, _, solve in self._blocks:
            filtered, iterations = solve(maps[rows])
            parts.append(multiply(filtered, self._transfer[rows]))
            self.iterations.append(iterations)
        if self._fields == "polarization":
            parts.insert(0, np.zeros_like(parts[0][:1]))
        return np.concatenate(parts)

    def _covariance(self, signal: Spectra, extra_noise: Spectra, lmax: int) -> Matrices:
        beam = self._transfer.T
        covariance = to_matrices(signal, lmax) * beam[:, :, None] * beam[:, None, :]
        covariance += to_matrices(extra_noise, lmax)
        covariance[:2, 1:, :] = covariance[:2, :, 1:] = 0
        tt, ee, bb = np.einsum("lii->il", covariance)
        possible = (np.minimum(tt, np.minimum(ee, bb)) >= 0) & (covariance[:, 0, 1] ** 2 <= tt * ee)
        possible &= np.isfinite(covariance).all(axis=(1, 2))
        if not possible.all():
            raise InputError(
                f"the filter's spectra are not those of any sky at l = {possible.argmin()}: "
                "a power or the transfer function is not finite, a power is negative, "
                "or TE is too large"
            )
        return np.asarray(covariance)


def _blocks(fields: Fields, joint: bool) -> list[slice]:
    """Return the sets of rows that are solved together."""
    if fields == "minimum_variance":
        return [slice(0, 3)] if joint else [slice(0, 1), slice(1, 3)]
    return [slice(0, 1) if fields == "temperature" else slice(1, 3)]


def _three_rows(values: Maps, name: str) -> Maps:
    rows = np.atleast_2d(values)
    if rows.ndim > 2 or len(rows) not in (1, 3):
        raise InputError(f"the filter's {name} needs one row or three, not the shape {rows.shape}")
    return np.broadcast_to(rows, (3, rows.shape[1]))


def _weights(
    geometry: Geometry, noise_variance: Maps, mask: Maps | None, rows: slice
) -> list[Maps]:
    """Return each Stokes map's weights. Those equal to the previous map's are stored once."""
    variances = _three_rows(noise_variance, "noise variance")
    masks = np.broadcast_to(1.0, variances.shape) if mask is None else _three_rows(mask, "mask")
    if masks.shape != variances.shape:
        raise InputError(
            f"the mask has {masks.shape[1]} pixels, but the noise variance has {variances.shape[1]}"
        )
    if variances.shape[1] != geometry.npix:
        raise InputError(
            f"the noise variance has {variances.shape[1]} pixels, "
            f"but {geometry} has {geometry.npix}"
        )
    weights: list[Maps] = []
    for variance, kept in zip(variances[rows], masks[rows], strict=True):
        row = _inverse_noise_power(geometry, variance, kept)
        weights.append(weights[-1] if weights and np.array_equal(row, weights[-1]) else row)
    return weights


def _inverse_noise_power(geometry: Geometry, variance: Maps, mask: Maps) -> Maps:
    """Return mask / (variance times pixel area)."""
    if not 0 <= mask.min() <= mask.max() <= 1 or not mask.any():
        raise InputError("the mask must lie between 0 and 1, and keep some of the sky")
    seen = mask > 0
    bad = np.count_nonzero(seen & ~(np.isfinite(variance) & (variance > 0)))
    if bad:
        raise InputError(
            f"the noise variance is zero, negative or not finite in {bad} unmasked pixels: "
            "the optimal filter needs some noise in every pixel that it uses"
        )
    weights: Maps = np.divide(mask, variance, out=np.zeros(len(mask), np.float32), where=seen)
    weights *= 1 / geometry.areas()
    return weights


def _require_complete(pixels: Maps, weights: Maps, name: str) -> None:
    # HEALPix marks a missing pixel with -1.6375e30.
    if not np.all(np.abs(pixels) < 1e30, where=weights > 0):
        raise InputError(f"{name} has missing or infinite pixels that the mask does not cover")


def _template(template: Maps, weights: Maps) -> Maps:
    if template.size != len(weights):
        raise InputError(f"a template has {template.size} pixels, but the maps have {len(weights)}")
    _require_complete(template.reshape(-1), weights, "a template")
    return template.reshape(-1)
