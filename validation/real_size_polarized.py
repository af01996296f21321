"""The experiment of polarized.py on the real sky: 1 uK-arcmin, 1.4 arcmin and l <= 2000."""

from itertools import takewhile

import numpy as np
import polarized
import results
from lensed_skies import mean_amplitude, per_sky
from scipy import stats

from cmblenslike.build.assemble import assemble
from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.theory.spectra import binned

EXPERIMENT = polarized.REAL_SIZE
NAME, SKIES, N1_PAIRS = EXPERIMENT.name, 300, 16
_LAST_BINS = 3


def build_settings(count, **lensing):
    # The default covariance, so that a build does not stop at the misfit that is being measured.
    values = EXPERIMENT.build_settings(count) | {"covariance": "mixed"}
    return BuildSettings.from_dict(values | {"lensing": values["lensing"] | lensing})


def simulate(store):
    build(build_settings(SKIES, n1_pairs=N1_PAIRS), store)


def worker_of(settings, store):
    return assemble(settings).workers(store)[1]["lensing"]


def finished_skies(store):
    worker = worker_of(build_settings(SKIES), store)
    return len(list(takewhile(worker.store.__contains__, worker.simulations)))


def compact(store, count):
    result = build(build_settings(count), store, progress=False)
    by_default = build_settings(count // 2, monte_carlo_normalization=True)
    normalization = build(by_default, store, progress=False).reduction.lensing.normalization
    paired, lensing = (
        worker_of(build_settings(count, n1_pairs=N1_PAIRS), store),
        result.reduction.lensing,
    )
    pairs = [paired.store.read(t)["n1"][0] for t in paired.n1_pairs if t in paired.store]
    windows = lensing.model.windows
    exact = {
        "normalization": normalization,
        "n1": binned(lensing.n1[0], windows),
        "paired_n1": binned(lensing.normalized(np.array(pairs)[:, None])[:, 0], windows),
    }
    results.save(NAME, skies=per_sky(result), exact=exact)


def default_amplitude():
    """Return the mean amplitude of the later skies under the earlier ones' normalization."""
    skies = EXPERIMENT.skies
    later = slice(len(skies["pp"]) // 2, None)
    held_out = {"pp": skies["pp"][later] / skies["normalization"], "input": skies["input"][later]}
    mean, error = mean_amplitude(held_out, polarized.model(EXPERIMENT))
    return mean, np.sqrt(2) * error  # The normalization is from as many skies.


def highest_bins():
    """Return the lines of a table of what is left in the last bins, and of N1 there."""
    skies, dataset = EXPERIMENT.skies, polarized.model(EXPERIMENT)
    block, errors = dataset.blocks["pp"], np.sqrt(np.diag(dataset.select(["pp"]).covariance()))
    excess, n1 = skies["pp"] - skies["input"], skies["n1"]
    samples = {
        "The skies' excess power, in one sky's sigma": excess / errors,
        "The same over N1": excess / n1,
        f"N1 of {len(skies['paired_n1'])} simulated pairs over the formula's, less one": (
            skies["paired_n1"] / n1 - 1
        ),
    }
    last = range(len(block) - _LAST_BINS, len(block))
    rows = {"L": [f"{block.bins.ell_min[i]} to {block.bins.ell_max[i]}" for i in last]}
    rows["---"] = ["---"] * _LAST_BINS
    rows["N1 over the signal"] = [f"{n1[i] / block.values[i]:.2f}" for i in last]
    for name, each in samples.items():
        rows[name] = [f"{each[:, i].mean():+.3f} +- {stats.sem(each[:, i]):.3f}" for i in last]
    return [f"| {' | '.join([name, *cells])} |" for name, cells in rows.items()]


def table():
    mean, error = default_amplitude()
    default = f"| Mean amplitude with the default normalization | {mean:.4f} +- {error:.4f} |"
    return [*polarized.table(EXPERIMENT), default, "", *highest_bins()]
