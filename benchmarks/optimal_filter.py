"""The optimal filter of one simulated, masked temperature map, against plancklens's multigrid.

plancklens is not on PyPI. Its recorded cost on this case is 120 U, at an rms error of 1.6% in the
filtered harmonics at l >= 100. Errors here are against a solve of far tighter tolerance.
"""

import healpy as hp
import numpy as np
from timing import THREADS, best_time, report, yardstick

from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial
from cmblenslike.maps.filter.optimal import OptimalFilter
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.grids import Grid
from cmblenslike.maps.harmonics import cross_spectrum, draw, multiply
from cmblenslike.maps.masks import source_holes
from cmblenslike.theory.spectra import ARCMIN, gaussian_beam

NSIDE, LMAX = 1024, 1536
PEER_COST = 120


def simulated_case(signal):
    """Return the filter's options, and a map at 35 uK-arcmin with a 5 arcmin beam."""
    rng, grid = np.random.default_rng(0), Grid.healpix(NSIDE)
    beam = gaussian_beam(5, LMAX)
    mask = np.abs(grid.cosine_from(0, 90)) >= 0.3
    mask = mask * source_holes(Healpix(NSIDE), count=1000, radius_arcmin=15, rng=rng)
    variance = np.full(grid.npix, (35 * ARCMIN) ** 2 / hp.nside2pixarea(NSIDE))
    sky = grid.synthesize(multiply(draw(signal, "t", LMAX, rng), beam), spin=0, threads=THREADS)
    options = {"transfer": beam, "noise_variance": variance, "mask": mask, "lmax": LMAX}
    options |= {"geometry": Healpix(NSIDE), "fields": "temperature", "threads": THREADS}
    return options, sky + np.sqrt(variance) * rng.normal(size=sky.shape)


def describe_error(found, exact):
    modes = 2 * np.arange(LMAX + 1) + 1
    error, size = (modes * cross_spectrum(x, x) for x in (found - exact, exact))
    return (
        f"rms error {np.sqrt(error[100:].sum() / size[100:].sum()):.1e} at l >= 100, "
        f"{np.sqrt(np.max(error[2:] / size[2:])):.1e} at the worst l"
    )


def measure(name, signal, options, data, exact):
    made, found = [], []
    set_up = best_time(lambda: made.append(OptimalFilter(signal, **options)), repeats=1)
    seconds = best_time(lambda: found.append(made[0](data)), repeats=1)
    report(
        f"Optimal filter, {name} ({made[0].iterations[0]} iterations, "
        f"{seconds / yardstick():.0f} U, after {set_up / yardstick():.0f} U of set-up)",
        seconds,
        PEER_COST * yardstick(),
        target=3,
        peer_name=f"plancklens ({PEER_COST} U, recorded)",
        accuracy=describe_error(found[0], exact),
    )


def main():
    signal = load_fiducial(PLANCK_FIDUCIAL).lensed
    options, data = simulated_case(signal)
    exact = OptimalFilter(signal, tolerance=1e-5, **options)(data)
    measure("tolerance 0.1", signal, options | {"tolerance": 0.1}, data, exact)
    measure("default tolerance", signal, options, data, exact)


if __name__ == "__main__":
    main()
