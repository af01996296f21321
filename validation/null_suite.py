"""The null tests on clean simulated skies, and on skies with a known fault.

One build in the small universe tests held-out skies. Since those share their simulations, many
independent, smaller builds then test their own data, whose curl has a realization-dependent N0.
"""

import numpy as np
import results
from scipy import stats
from small_builds import run, split

from cmblenslike.dataset.null_tests import FAILING_PROBABILITY

NAME, SIMULATIONS, CLEAN, FAULTY = "null_tests", 100, 200, 10
BUILDS, FEW_SIMULATIONS = 50, 16
FAULTS = {
    "20 bright sources": {"point_sources": {"count": 20, "power": 100_000}},
    "One split's beam 3% wider": {"extra_beam": [0, 15]},
    "Polarization angle of 0.5 degrees": {"polarization_angle": 0.5},
    "The same in one split": {"polarization_angle": [0, 0.5]},
}


def suite(lmax, edges, *, polarized=True):
    """Return the settings of every kind of test, with lensing and the modulation."""
    whole, lower = [8, lmax], [8, 3 * lmax // 4]
    fields = "minimum_variance" if polarized else "temperature"
    named = {
        "low": {"like": "lensing", "cmb_range": lower},
        "cut": {"like": "lensing", "maps": "smaller"},
        "halves": {"like": "lensing", "maps": "halves"},
        "f_low": {"like": "tau_nl", "cmb_range": lower},
        "f_cut": {"like": "tau_nl", "maps": "smaller"},
        "f_halves": {"like": "tau_nl", "maps": "halves", "across_splits": None},
    }
    if polarized:
        named |= {
            "tt": {"like": "lensing", "estimator": "temperature"},
            "pol": {"like": "lensing", "estimator": "polarization"},
            "f_hardened": {"like": "tau_nl", "hardened_against": "point_sources"},
            "hardened": {"like": "tt", "hardened_against": "point_sources"},
        }
    return {
        "nside": lmax // 2,
        "lmax": lmax,
        "splits": [split(contrast=3) | {"beam": 60}] * 2,
        "mask": {"sky_fraction": 0.8, "apodization": 600},
        "maps": {
            "smaller": {"mask": {"sky_fraction": 0.65, "apodization": 600}},
            "halves": {"difference": "splits"},
        },
        "lensing": {"estimator": fields, "cmb_range": whole, "bins": {"edges": edges}},
        "tau_nl": {
            "estimator": "temperature",
            "cmb_range": whole,
            "range": [1, 20],
            "modulated": 4,
        },
        "reconstructions": named,
    }


def _rows(skies):
    """Return each sky's p-values, and then its two chances."""
    tests = [sky.null_tests for sky in skies]
    return np.array(
        [[*t.probabilities, t.chance_of_worst, t.chance_of_distribution] for t in tests]
    )


def held_out(store):
    groups = [{"count": CLEAN}, *({"count": FAULTY, **fault} for fault in FAULTS.values())]
    settings = suite(128, [4, 12, 24, 40, 64]) | {"simulations": {"input_lmax": 256}}
    return run(store, SIMULATIONS, held_out=groups, **settings)


def independent(store, seed):
    settings = suite(32, [4, 10, 18, 30], polarized=False)
    settings["lensing"]["monte_carlo_normalization"] = False
    settings["reconstructions"] = {n: settings["reconstructions"][n] for n in ("cut", "f_cut")}
    simulations = {"seed": seed, "input_lmax": 64}
    return run(store, FEW_SIMULATIONS, simulations=simulations, covariance="analytic", **settings)


def simulate(store, ranks):
    if ranks.rank > 0:
        return
    result = held_out(store)
    clean, *faulty = map(_rows, result.held_out)
    arrays = {"clean": clean, "faulty": np.array(faulty)}
    arrays["names"] = np.array([test.name for test in result.dataset.null_tests.tests])
    arrays["builds"] = _rows([independent(store, seed).dataset for seed in range(BUILDS)])
    results.save(NAME, exact=arrays)


def _uniformity(title, rows):
    """Return a table's row. The tests of one sky are correlated, so errors come from the skies."""
    tests, worst = rows[:, :-2], rows[:, -2]
    shares = [np.mean(tests < level, axis=1) for level in (0.5, 0.05, FAILING_PROBABILITY)]
    entries = [f"{100 * share.mean():.1f} +- {100 * stats.sem(share):.1f}%" for share in shares]
    chances = f"{np.sum(worst < 0.1)} of {len(rows)}"
    return f"| {title} | {tests.shape[1]} | {' | '.join(entries)} | {chances} |"


def table():
    found = results.load(NAME)
    lines = [
        "| Clean skies | Tests | p < 0.5 | p < 0.05 | p < 0.003 | Chance of the worst < 0.1 |",
        "|---|---|---|---|---|---|",
        _uniformity(f"{CLEAN} held out, with {SIMULATIONS} simulations", found["clean"]),
        _uniformity(f"{BUILDS} builds, with {FEW_SIMULATIONS} simulations each", found["builds"]),
        "",
        "| Fault | Skies that fail | Tests that fail on most of them |",
        "|---|---|---|",
    ]
    for title, rows in zip(("None", *FAULTS), (found["clean"], *found["faulty"]), strict=True):
        failed = rows < FAILING_PROBABILITY
        names = ", ".join(f"`{name}`" for name in found["names"][failed[:, :-2].mean(axis=0) > 0.5])
        lines.append(f"| {title} | {failed[:, -2].sum()} of {len(rows)} | {names} |")
    return lines
