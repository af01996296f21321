"""How lensing bandpowers follow a model other than the fiducial one (arXiv:1807.06210)."""

from collections.abc import Mapping

from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.n1 import N1Slopes
from cmblenslike.theory.response import n0_derivatives, response_derivatives
from cmblenslike.theory.spectra import Array, up_to


def linear_corrections(
    estimator: QuadraticEstimator, windows: Array, potential: Array, *, n1: N1Slopes | None = None
) -> dict[str, Array]:
    """Return how lensing bandpowers change with the true spectra, beyond their windows.

    An estimate that was normalized and debiased on the fiducial sky has the mean

        (R_L / R_L^fid)^2 C_L^phiphi + N1_L - N1_L^fid.

    To first order, the CMB spectra change R and N1, and C^phiphi changes N1.

    Parameters
    ----------
    estimator
        An estimator of lensing.
    windows
        The bandpowers' windows on raw C_L^phiphi, with the shape (bandpower, L).
    potential
        The fiducial raw C_L^phiphi from L = 0. It must reach as far as the windows, and counts in
        N1 up to twice ``estimator.lmax``.
    n1
        N1's derivatives for this estimator and potential, if they are at hand.

    Returns
    -------
    corrections :
        d(bandpowers)/dC_l by ``pp``, ``tt``, ``te``, ``ee`` and ``bb``, each of shape
        (bandpower, multipole). A spectrum on which nothing depends is left out.
    """
    lmax = windows.shape[1] - 1
    signal = windows * up_to(potential, lmax, "pp")
    corrections = (n1 or N1Slopes.of(estimator, potential, lmax)).binned(windows)
    corrections["pp"] = corrections["pp"][:, : 2 * estimator.lmax + 1]
    for name, slope in response_derivatives(estimator, 2 * signal).items():
        corrections[name] = corrections[name] + slope
    return {name: rows for name, rows in corrections.items() if rows.any()}


def with_fixed_n0(
    corrections: Mapping[str, Array], estimator: QuadraticEstimator, windows: Array
) -> dict[str, Array]:
    """Add dN0/dC_l to `linear_corrections`, for bandpowers that had a fixed N0 subtracted.

    The Gaussian power of the reconstruction follows the true CMB spectra, and whatever of it the
    fixed N0 misses stays in the bandpowers.
    """
    slopes = {name: rows for name, rows in n0_derivatives(estimator, windows).items() if rows.any()}
    return {**corrections} | {n: rows + corrections.get(n, 0) for n, rows in slopes.items()}
