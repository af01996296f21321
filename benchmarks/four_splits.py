"""One simulation's cross-only powers from four splits: with itself, the data and the next one.

As in `estimators.py`, the legs of the data and of the previous simulation are already held, so a
simulation costs four sets of legs. The same sums take 30 calls of lenspyx's ``qest``: one for each
of the six pairs of its own splits, and one for each of the twelve pairs with either other sky.
The accuracy is that of the power between two skies. ``qest`` is in lenspyx's source repository but
not in its wheel, so without it only our time is given.
"""

import importlib.util
import sys
from itertools import combinations, permutations

import numpy as np
from timing import THREADS, report, timed, yardstick

from cmblenslike.dataset.bundled import PLANCK_FIDUCIAL
from cmblenslike.fiducial import load_fiducial
from cmblenslike.maps.across_splits import paired_estimates
from cmblenslike.maps.harmonics import cross_spectrum, draw, mix
from cmblenslike.maps.quadratic import QuadraticEngine
from cmblenslike.theory.estimator import QuadraticEstimator
from cmblenslike.theory.sources import LENSING
from cmblenslike.theory.spectra import from_matrices, white_noise

SPLITS, TARGET = 4, 2.5
KEYS = {"temperature": "ptt", "minimum_variance": "p"}


def time_ours(estimator, skies):
    """Return the seconds for three powers, and the one with the data."""
    engine = QuadraticEngine({"g": estimator}, {"g": estimator.lmax}, threads=THREADS)
    held = [list(map(engine.legs, sky)) for sky in skies[1:]]

    def work():
        legs = list(map(engine.legs, skies[0]))
        return [paired_estimates(engine, legs, other).power("g") for other in [legs, *held]][1]

    return timed(work)


def time_peer(estimator, skies, key):
    """The same with lenspyx, which uses every core."""
    from lenspyx.qest.qest import eval_qe

    rows = [[dict(zip("teb", s.astype(complex), strict=False)).get for s in sky] for sky in skies]
    weights, lmax = from_matrices(estimator.weights), estimator.lmax

    def power(other):
        each = {}
        for pair in combinations(range(SPLITS), 2):
            orders = [pair] if other is rows[0] else permutations(pair)
            parts = [
                eval_qe(key, lmax, weights, rows[0][a], lmax, get_alm2=other[b]) for a, b in orders
            ]
            each[pair] = np.mean(parts, axis=0)
        disjoint = [(p, q) for p, q in combinations(each, 2) if not set(p) & set(q)]
        return np.mean([list(map(cross_spectrum, each[p], each[q])) for p, q in disjoint], axis=0)

    return timed(lambda: [power(other) for other in rows][1])


def main(lmax=2048, *chosen):
    lmax, lensed, rng = int(lmax), load_fiducial(PLANCK_FIDUCIAL).lensed, np.random.default_rng(0)
    noise = white_noise(temperature=24, polarization=34, fwhm_arcmin=1.4, lmax=lmax)
    has_peer = importlib.util.find_spec("lenspyx") and importlib.util.find_spec("lenspyx.qest")
    for fields in chosen or KEYS:
        estimator = QuadraticEstimator.from_spectra(
            LENSING, lensed, [noise] * SPLITS, ell_range=(100, lmax), fields=fields
        )
        rows = "t" if fields == "temperature" else "teb"
        signals = [draw(lensed, rows, lmax, rng) for _ in range(3)]
        skies = [
            [mix(matrices, sky + draw(noise, rows, lmax, rng)) for matrices in estimator.filters]
            for sky in signals
        ]
        ours, found = time_ours(estimator, skies)
        work = f"Three cross-only {fields} powers, l and L to {lmax} ({ours / yardstick():.1f} U)"
        if not has_peer:
            print(f"{work}: {ours:.3g} s; lenspyx.qest is not installed")
            continue
        peer, expected = time_peer(estimator, skies, KEYS[fields])
        error = np.max(np.abs(found[:, 2:] / expected[:, 2:] - 1))
        accuracy = f"within {error:.0e} of lenspyx at every L"
        report(work, ours, peer, target=TARGET, peer_name="lenspyx", accuracy=accuracy)


if __name__ == "__main__":
    main(*sys.argv[1:])
