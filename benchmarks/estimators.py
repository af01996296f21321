"""One simulation's three quadratic estimates: with itself, with the data and with the next one.

The legs of the data and of the previous simulation are already held, as they are in a build, so
each simulation costs one set of legs and three pairings. The peer is lenspyx's ``qest``, which is
in its source repository but not in its wheel. If it cannot be imported, its recorded cost in U is
used, and the accuracy is that against our own estimate on a finer grid.
"""

import importlib.util

import numpy as np
from timing import THREADS, best_time, report, yardstick

from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial
from cmblenslike.maps.harmonics import cross_spectrum, draw, mix, truncate
from cmblenslike.maps.quadratic import QuadraticEngine
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.sources import LENSING, MODULATION
from cmblenslike.theory.spectra import from_matrices, white_noise

LMAX = 2048
# Source, fields, highest L, lenspyx's key, its recorded cost in U, and the target ratio.
CASES = [
    (LENSING, "temperature", 400, "ptt", 5.0, 4),
    (LENSING, "temperature", 2048, "ptt", 9.4, 2.5),
    (LENSING, "minimum_variance", 400, "p", 19, 3),
    (LENSING, "minimum_variance", 2048, "p", 30, 2.5),
    (MODULATION, "minimum_variance", 100, "f", 10.7, 4),
]


def time_ours(estimator, reach, skies):
    """Return the seconds for three estimates, and the estimate with the data."""
    engine = QuadraticEngine({"g": estimator}, {"g": reach}, threads=THREADS)
    held, results = [engine.legs(sky) for sky in skies[1:]], {}

    def work():
        legs = engine.legs(skies[0])
        results.update(enumerate(engine.estimate(legs, other)["g"] for other in [legs, *held]))

    return best_time(work, repeats=2), results[1]


def time_peer(estimator, reach, skies, key):
    """The same with lenspyx, which uses every core."""
    from lenspyx.qest.qest import eval_qe

    rows = [dict(zip("teb", sky.astype(complex), strict=True)).get for sky in skies]
    weights, results = from_matrices(estimator.weights), {}

    def work():
        for index, other in enumerate(rows):
            results[index] = eval_qe(key, LMAX, weights, rows[0], reach, get_alm2=other)

    # For spin 0, lenspyx's harmonics are minus the usual ones.
    return best_time(work, repeats=1), results[1] * (1 if estimator.source.spin else -1)


def on_finer_grid(estimator, reach, skies):
    engine = QuadraticEngine({"g": estimator}, {"g": reach + 300}, threads=THREADS)
    return truncate(engine.estimate(*map(engine.legs, skies[:2]))["g"], reach)


def worst_error(found, expected):
    """Return the largest relative rms error of any L >= 2, in gradient or curl."""
    return max(
        np.sqrt(np.max(cross_spectrum(error, error)[2:] / cross_spectrum(row, row)[2:]))
        for error, row in zip(found - expected, expected, strict=True)
    )


def main():
    lensed, rng = load_fiducial(PLANCK_FIDUCIAL).lensed, np.random.default_rng(0)
    noise = white_noise(temperature=35, polarization=55, fwhm_arcmin=5, lmax=LMAX)
    maps = [draw(lensed, "teb", LMAX, rng) + draw(noise, "teb", LMAX, rng) for _ in range(3)]
    has_peer = importlib.util.find_spec("lenspyx") and importlib.util.find_spec("lenspyx.qest")
    for source, fields, reach, key, recorded, target in CASES:
        estimator = QuadraticEstimator.from_spectra(
            source, lensed, noise, ell_range=(100, LMAX), fields=fields
        )
        skies = [mix(estimator.filters[0], harmonics) for harmonics in maps]
        ours, found = time_ours(estimator, reach, skies)
        if has_peer:
            peer, expected = time_peer(estimator, reach, skies, key)
        else:
            peer, expected = recorded * yardstick(), on_finer_grid(estimator, reach, skies)
        report(
            f"Three {fields} {source.name} estimates to L = {reach} ({ours / yardstick():.1f} U)",
            ours,
            peer,
            target=target,
            peer_name=f"lenspyx ({peer / yardstick():.1f} U{'' if has_peer else ', recorded'})",
            accuracy=f"within {worst_error(found, expected):.0e} of "
            f"{'lenspyx' if has_peer else 'a finer grid'} at every L",
        )


if __name__ == "__main__":
    main()
