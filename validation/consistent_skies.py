"""The tests of `cmblenslike consistency` on the skies of two_experiments.py.

Each experiment's own covariance is that of the skies. The one between them is our model's, so it
is the tests of the pair that put it to the proof. The spectra have a free amplitude and tilt.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import results
from cobaya.theory import Theory
from scipy import stats
from small_universe import small_universe
from two_experiment_terms import terms
from two_experiments import EXPERIMENTS, SPECTRA

from cmblenslike.analysis.consistency import at_fiducial
from cmblenslike.analysis.consistency.comparisons import every_test
from cmblenslike.analysis.consistency.expansion import RunFit
from cmblenslike.analysis.fisher_model import fisher_model
from cmblenslike.dataset import DataSet
from cmblenslike.dataset.bandpowers import Bandpowers
from cmblenslike.dataset.names import joins_experiments
from cmblenslike.theory.binning import Bins
from cmblenslike.theory.spectra import ell_factor, raw_per_scaled
from cmblenslike.theory.terms import split_term

PAIR = "deep less wide"
ROWS = {
    "Fit of all the data": ("Fit", "all"),
    "`deep.ee` against all the rest": ("Against all the rest", "deep.ee"),
    "Difference of the CMB bandpowers": (f"Bandpowers: {PAIR}", "all CMB"),
    "Its power": (f"Bandpowers: {PAIR}", "CMB power"),
    "Its tilt": (f"Bandpowers: {PAIR}", "CMB tilt"),
    "Difference of the lensing bandpowers": (f"Bandpowers: {PAIR}", "pp"),
    "Difference of the parameters": (f"Parameters: {PAIR}", "all"),
    "The two lensing amplitudes": ("Lensing", "A_smooth less A_phiphi"),
}
CALIBRATION, TILT, PIVOT = 0.015, 0.06, 150


class Tilted(Theory):
    """The small universe's spectra, times an amplitude and a power of l."""

    params = {"amplitude": None, "tilt": None}  # noqa: RUF012

    def get_Cl(self, **options):
        point, found = self.current_state["params"], {}
        for name, cl in small_universe().lensed.items():
            slope = (np.arange(len(cl)).clip(1) / PIVOT) ** point["tilt"]
            unit = ell_factor(name, len(cl) - 1) if options.get("ell_factor") else 1
            found[name] = cl * point["amplitude"] * slope * unit
        return found


@cache
def skies():
    """Return the data set at the skies' mean, and each independent sky less that mean."""
    stored, blocks, units = results.load("two_experiments"), {}, {}
    for experiment, own in EXPERIMENTS.items():
        for spectrum in (*SPECTRA, "pp"):
            name, windows = f"{experiment}.{spectrum}", own.windows[spectrum]
            # These are pseudo-spectra, so the mask's share of the power is divided out.
            units[name] = 1 / (windows @ raw_per_scaled(spectrum, windows.shape[1] - 1))
            bins = Bins.from_edges(own.lensing_edges if spectrum == "pp" else own.cmb_edges)
            blocks[name] = Bandpowers(
                bins=bins, values=units[name], windows=windows * units[name][:, None]
            )
    dataset = DataSet(blocks=blocks, terms={}, fiducial=small_universe(), simulated=True)
    rows = np.hstack([stored[name] * units[name] for name in dataset.blocks])
    sample = split_term(np.cov(rows.T), dataset.slices)
    covariance = {"skies": {pair: m for pair, m in sample.items() if not joins_experiments(pair)}}
    for label in terms().keys() - {"ISW"}:  # The skies have no such correlation.
        between = ((pair, m) for pair, m in terms()[label].items() if joins_experiments(pair))
        covariance[label] = {(a, b): m * np.outer(units[a], units[b]) for (a, b), m in between}
    dataset = replace(dataset, terms=covariance).with_values(
        dataset.predict(small_universe().lensed)
    )
    return dataset, (rows - rows.mean(axis=0))[::2]  # The others are their twins, lensed by -phi.


def run_of(dataset):
    """Return the cobaya input that fits an amplitude and a tilt to ``dataset``."""
    params = {
        "amplitude": {"prior": [0.5, 1.5], "ref": 1.0, "proposal": 0.01},
        "tilt": {"prior": [-0.5, 0.5], "ref": 0.0, "proposal": 0.01},
    }
    return at_fiducial(dataset) | {"theory": {"tilted": {"external": Tilted}}, "params": params}


def fault(calibration=0.0, tilt=0.0):
    """Return what an error in the calibration or the slope of the deep CMB adds to the data."""
    dataset = skies()[0]
    added = np.zeros(dataset.size)
    for name in (f"deep.{spectrum}" for spectrum in SPECTRA):
        block = dataset.blocks[name]
        factor = (1 + calibration) ** 2 * (block.bins.centres / PIVOT) ** tilt
        added[dataset.slices[name]] = block.values * (factor - 1)
    return added


@cache
def _tests():
    with fisher_model(run_of(skies()[0])) as run:
        found = RunFit(run).best(progress=False)
    return [every_test(m, found.amplitudes) for m in (found.model, found.model.independent())]


def probabilities(*, independent=False, **faults):
    """Return each test's PTE on every sky."""
    residuals = skies()[1] + fault(**faults)
    return {
        key: test.distribution.sf(np.sum((residuals @ test.matrix.T) ** 2, axis=1))
        for key, test in _tests()[independent].items()
    }


def table():
    """Return the lines of the page's table."""
    cases = [{}, {"independent": True}, {"calibration": CALIBRATION}, {"tilt": TILT}]
    columns = [probabilities(**case) for case in cases]
    lines = [
        "| Test | Distance from uniform | PTE below 0.05 | If independent "
        f"| With a calibration of {CALIBRATION:.1%} | With a tilt of {TILT} |",
        "|---|---|---|---|---|---|",
    ]
    for label, key in ROWS.items():
        distance = stats.kstest(columns[0][key], "uniform").statistic
        shares = " | ".join(f"{np.mean(each[key] < 0.05):.1%}" for each in columns)
        lines.append(f"| {label} | {distance:.3f} | {shares} |")
    return lines


if __name__ == "__main__":
    print(*table(), sep="\n")
