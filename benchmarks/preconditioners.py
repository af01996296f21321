"""The optimal filter's preconditioner beside others, on the filter case with angles 4 times larger.

Each figure is the work to bring the rms error of the filtered harmonics below 1.6% at l >= 25,
which is plancklens's accuracy, and then below 0.1% in every octave.
"""

import time
from itertools import islice

import healpy as hp
import numpy as np
from scipy import linalg

from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial
from cmblenslike.maps.filter.inverse_noise import InverseNoise
from cmblenslike.maps.filter.wiener import WienerSystem
from cmblenslike.maps.geometry.healpix import Healpix
from cmblenslike.maps.grids import Grid, lmax_of
from cmblenslike.maps.harmonics import cross_spectrum, draw, extend, mix, multipoles, truncate
from cmblenslike.maps.masks import source_holes
from cmblenslike.maps.noise import scan_variance
from cmblenslike.theory.spectra import ARCMIN, gaussian_beam, to_matrices

ZOOM, NSIDE, LMAX = 4, 256, 384
DENSE_LMAX, MOST_ITERATIONS = 24, 200
# The rows of T, E and B, the noise in uK-arcmin on the real sky, and its contrast.
CASES = {
    "T, Planck": (slice(0, 1), 35, 1),
    "P, Planck": (slice(1, 3), 55, 6),
    "P, 5 uK-arcmin": (slice(1, 3), 5, 6),
}


def simulated_case(rows, level, contrast):
    """Return the system, and maps of its sky and noise."""
    rng, grid = np.random.default_rng(0), Grid.healpix(NSIDE)
    beam, lensed = gaussian_beam(5 * ZOOM, LMAX), load_fiducial(PLANCK_FIDUCIAL).lensed
    signal = {name: ZOOM**2 * cl[::ZOOM][: LMAX + 1] * beam**2 for name, cl in lensed.items()}
    signal = {name: cl * (np.arange(LMAX + 1) >= 2) for name, cl in signal.items()}
    mask = np.abs(grid.cosine_from(0, 90)[0]) >= 0.3
    mask = mask * source_holes(
        Healpix(NSIDE), count=1000 // ZOOM**2, radius_arcmin=15 * ZOOM, rng=rng
    )
    power = (ZOOM * level * ARCMIN) ** 2 * scan_variance(Healpix(NSIDE), contrast=contrast)[0]
    maps = grid.synthesize_stokes(draw(signal, "teb", LMAX, rng), threads=1)[rows]
    maps = maps + np.sqrt(power / hp.nside2pixarea(NSIDE)) * rng.normal(size=maps.shape)
    noise = InverseNoise(Healpix(NSIDE), [mask / power] * len(maps), LMAX, threads=1)
    covariance = to_matrices(signal, LMAX)[:, rows, rows]
    return WienerSystem(
        covariance,
        noise,
        free_dipole=True,
        tolerance=1e-5,
        ell_range=(2, LMAX),
        max_iterations=3000,
    ), maps


def isotropic(system, ours):
    return lambda residual: mix(ours.isotropic, residual)


def pseudo_inverse(system, ours):
    """That of Seljebotn et al. (arXiv:1710.00621), with ten times the noise under the mask."""
    depth = ours.depths[0]
    inverse = InverseNoise(
        Healpix(NSIDE),
        [depth**2 / np.maximum(row, depth / 10) for row in system.noise.weights],
        LMAX,
        threads=1,
    )

    def apply(residual):
        step = mix(ours.isotropic, residual)
        return mix(ours.isotropic, inverse.from_sky(step) + mix(system.inverse_prior, step))

    return apply


def dense_inverse(system):
    """Return the exact solver of the equations for l <= DENSE_LMAX."""
    noise, prior = system.noise, system.inverse_prior
    weights = np.array(noise.weights, float)[:1]
    depth = noise.grid.analyze(weights, spin=0, lmax=2 * DENSE_LMAX, threads=1)
    grid, spin = Grid.gauss_legendre(degree=4 * DENSE_LMAX), noise.spins[0]
    pattern = grid.synthesize(depth, spin=0, threads=1)
    shape = len(noise.spins), len(multipoles(DENSE_LMAX))
    used = np.ones((shape[0], shape[1], 2), bool)
    used[:, : DENSE_LMAX + 1, 1] = False
    used = used.reshape(shape[0], -1)

    def harmonics(vector):
        parts = np.zeros(used.shape)
        parts[used] = vector
        return parts.view(complex)

    def image(sky):
        maps = pattern * grid.synthesize(sky, spin=spin, threads=1)
        return grid.analyze(maps, spin=spin, lmax=DENSE_LMAX, threads=1) + mix(prior, sky)

    columns = [image(harmonics(unit)).view(float)[used] for unit in np.eye(used.sum())]
    inverse = linalg.inv(np.transpose(columns))
    return lambda low: harmonics(inverse @ low.view(float)[used])


def dense_then_isotropic(system, ours):
    solve, high = dense_inverse(system), multipoles(LMAX) > DENSE_LMAX
    return lambda r: extend(solve(truncate(r, DENSE_LMAX)), LMAX) + high * mix(ours.isotropic, r)


def dense_plus_multilevel(system, ours):
    solve = dense_inverse(system)
    return lambda r: extend(solve(truncate(r, DENSE_LMAX)), LMAX) + ours(r)


CANDIDATES = {
    "isotropic": isotropic,
    "isotropic, dense at low l": dense_then_isotropic,
    "pseudo-inverse": pseudo_inverse,
    "multilevel (ours)": lambda system, ours: ours,
    "multilevel, plus dense at low l": dense_plus_multilevel,
}


def errors(found, exact):
    """Return the rms error at l >= 25, and the largest of any field's octave."""
    modes, octaves = 2 * np.arange(lmax_of(exact) + 1) + 1, [2, 16, 32, 64, 128, 256]
    error, size = (
        np.array([modes * cross_spectrum(r, r) for r in x]) for x in (found - exact, exact)
    )
    by_octave = np.add.reduceat(error, octaves, axis=1) / np.add.reduceat(size, octaves, axis=1)
    return np.sqrt([error[:, 25:].sum() / size[:, 25:].sum(), by_octave.max()])


def work_to_converge(system, precondition, maps, exact):
    """Return the iterations and CPU seconds at which each of the two errors is reached."""
    reached, seconds, start = {}, 0.0, time.process_time()
    steps = islice(system.iterates(maps, precondition), MOST_ITERATIONS + 1)
    for iteration, (sky, residual, _) in enumerate(steps):
        seconds += time.process_time() - start
        if iteration < 40 or iteration % 5 == 0:
            found = mix(system.inverse_prior, system.settled(sky, residual))
            for index in np.flatnonzero(errors(found, exact) < [0.016, 0.001]):
                reached.setdefault(index, f"{iteration} ({seconds:.1f} s)")
        if len(reached) == 2:
            break
        start = time.process_time()
    return [reached.get(index, f"over {MOST_ITERATIONS}") for index in (0, 1)]


def main():
    for case, options in CASES.items():
        system, maps = simulated_case(*options)
        exact = mix(system.inverse_prior, system.solve(maps).sky)
        for name, make in CANDIDATES.items():
            found = work_to_converge(system, make(system, system.preconditioner), maps, exact)
            print(f"{case}, {name}: {found[0]} iterations to 1.6%, {found[1]} to 0.1%", flush=True)


if __name__ == "__main__":
    main()
