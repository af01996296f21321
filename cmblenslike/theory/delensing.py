"""Delensing by a filtered estimate of the lenses, and the iterative estimator that it gives.

An estimate phi + n, with the noise power N_L, is multiplied by a filter W_L, and the maps are moved
back by the deflection of that. This leaves the lenses (1 - W) phi - W n, with the power

    C_L^res = (1 - W_L)^2 C_L^phiphi + W_L^2 N_L.

The delensed spectra are the unlensed ones, lensed by C^res (Green, Meyers and van Engelen,
arXiv:1609.08143). The noise n is taken to be independent of the maps that are delensed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cmblenslike.theory.cosmology import Fiducial
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.lensed import gradient_spectra, lensed_spectra
from cmblenslike.theory.response import n0_bias
from cmblenslike.theory.spectra import CMB_SPECTRA, Array, Spectra, from_matrices, padded, up_to

_CONVERGED = 1e-3  # The relative change of the residual lenses at which the iteration ends.
_MOST_ITERATIONS = 300


@dataclass(frozen=True, eq=False)
class Delensing:
    """A fixed filter, and the noise of the estimate on which it acts.

    Both start at L = 0, and end where the spectra that are to be delensed must. Two with the same
    numbers are equal.
    """

    filter: Array
    """W_L. It is zero where the lenses are left in place."""
    noise: Array
    """N_L, as a raw C_L^phiphi."""

    @classmethod
    def optimal(cls, potential: Array, noises: Sequence[Array]) -> Self:
        """Return the Wiener filter W = C / (C + N) of the best mean of some estimates.

        Parameters
        ----------
        potential
            The fiducial raw C_L^phiphi. The result has its length.
        noises
            The noise power of each estimate from L = 0, independent of the others'. It is zero, or
            has ended, where there is no such estimate. None is used below L = 2.
        """
        lmax = len(potential) - 1
        weight = np.sum([reciprocal(padded(noise[: lmax + 1], lmax)) for noise in noises], axis=0)
        weight[:2] = 0
        return cls(potential * weight / (potential * weight + 1), reciprocal(weight))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Delensing) and all(
            np.array_equal(ours, vars(other)[name]) for name, ours in vars(self).items()
        )

    def __hash__(self) -> int:
        return hash(float(self.filter.sum()))

    @property
    def lmax(self) -> int:
        """The last multipole that is needed of the unlensed spectra and of C_L^phiphi."""
        return len(self.filter) - 1

    def residual(self, potential: Array) -> Array:
        """Return C_L^res for L = 0..lmax, on a sky with this raw C_L^phiphi."""
        potential = up_to(potential, self.lmax, "pp")
        return (1 - self.filter) ** 2 * potential + self.filter**2 * self.noise

    def spectra(self, unlensed: Spectra) -> dict[str, Array]:
        """Return the delensed spectra of any model.

        Parameters
        ----------
        unlensed
            Its raw ``tt``, ``te``, ``ee``, ``bb`` and ``pp``, from l = 0 to at least `lmax`.

        Returns
        -------
        delensed :
            ``tt``, ``te``, ``ee`` and ``bb`` for l = 0..lmax. The last 1000 lack the power that
            comes from smaller scales.
        """
        cmb = {name: up_to(unlensed[name], self.lmax, f"unlensed {name}") for name in CMB_SPECTRA}
        return lensed_spectra(cmb | {"pp": self.residual(unlensed["pp"])}, self.lmax, quick=True)

    def sky(self, fiducial: Fiducial) -> Fiducial:
        """Return the delensed fiducial sky, whose ``pp`` is C^res. See `with_lenses`."""
        potential = fiducial.unlensed["pp"].copy()
        potential[: self.lmax + 1] = self.residual(potential)
        return with_lenses(fiducial, potential)


def with_lenses(fiducial: Fiducial, potential: Array) -> Fiducial:
    """Return the sky that has the same unlensed CMB, and lenses with this raw C_L^phiphi.

    Lenses past the end of its spectra still make 6% of the lensed BB 1000 multipoles before it. So
    they are continued as a power law, half as far again.
    """
    lmax, true = fiducial.lmax, fiducial.unlensed["pp"]
    earlier, ells = 4 * lmax // 5, np.arange(lmax + 1, 3 * lmax // 2)
    longer = {name: padded(fiducial.unlensed[name], ells[-1]) for name in CMB_SPECTRA}
    slope = np.log(true[lmax] / true[earlier]) / np.log(lmax / earlier) if true[lmax] > 0 else 0
    longer["pp"] = np.append(potential, potential[lmax] * (ells / lmax) ** slope)
    return replace(
        fiducial,
        lensed=lensed_spectra(longer, lmax, quick=True) | {"pp": potential},
        unlensed={**fiducial.unlensed, "pp": potential},
        gradient=from_matrices(gradient_spectra(longer, lmax, quick=True)),
    )


def tracer_noise(potential: Array, correlation: Array | float) -> Array:
    """Return N_L = C_L^phiphi (1 / rho_L^2 - 1) for a tracer with the correlation rho_L.

    It is zero where rho is, as `Delensing.optimal` takes it.
    """
    return potential * (1 - correlation**2) * reciprocal(np.asarray(correlation**2, dtype=float))


def iterated(
    estimator_on: Callable[[Fiducial], QuadraticEstimator],
    fiducial: Fiducial,
    *,
    lmax: int,
    other_noises: Sequence[Array] = (),
) -> Delensing:
    """Return the delensing that the iterative estimator achieves.

    Delensed maps give a quadratic estimator a lower N0, mostly because they have fewer B modes, and
    that estimate delenses them further. At the fixed point, the quadratic estimator on the result's
    `Delensing.sky` has the N0 and N1 of the iterative one (Legrand and Carron, arXiv:2112.05764).

    Parameters
    ----------
    estimator_on
        Takes a sky to the estimator of lensing that suits it.
    fiducial
        The lensed sky.
    lmax
        The last multipole of the result, which ``fiducial`` must reach.
    other_noises
        Those of external tracers that delens the maps too.

    Raises
    ------
    ValueError
        If it does not converge.
    """
    sky, potential = fiducial, up_to(fiducial.unlensed["pp"], lmax, "pp")
    for _ in range(_MOST_ITERATIONS):
        delensing = Delensing.optimal(potential, [n0_bias(estimator_on(sky), lmax), *other_noises])
        before, sky = sky.unlensed["pp"], delensing.sky(fiducial)
        if np.allclose(sky.unlensed["pp"], before, rtol=_CONVERGED, atol=0):
            return delensing
    raise ValueError(f"the iterative estimator has not converged in {_MOST_ITERATIONS} steps")


def reciprocal(values: Array) -> Array:
    """Return 1 / ``values`` where they are positive, and zero elsewhere."""
    return np.asarray(np.divide(1, values, out=np.zeros(values.shape), where=values > 0))
