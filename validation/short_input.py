"""What the short input of a small build changes, on the same skies with and without it.

The maps have uneven noise, and a mask with no taper and 300 holes of about a pixel. Both builds
analyse one data map. Run it with: python validation/short_input.py
"""

import tempfile

import numpy as np

from cmblenslike.build.assemble import assemble
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.sims import DATA, Wrapped
from cmblenslike.build.sims.simulated import SimulatedSims
from cmblenslike.maps.harmonics import cross_spectrum, truncate, unit_normal

SKIES, LONG_INPUT = 100, 1256
ESTIMATOR = {"estimator": "temperature", "cmb_range": [2, 64]}
SPLIT = {"beam": 40, "noise": {"temperature": 30, "contrast": 6}}
HOLES = {"count": 300, "radius": 15, "apodization": 0}
VALUES = {
    "nside": 128,
    "lmax": 256,
    "mask": {"sky_fraction": 0.7, "apodization": 0, "holes": HOLES},
    "cmb": {"tt": {"range": [10, 249], "width": 20}},
    "lensing": ESTIMATOR | {"bins": {"edges": [2, 20, 60]}},
    "tau_nl": ESTIMATOR | {"range": [1, 10], "modulated": 4},
}


class Nested(SimulatedSims):
    """Skies with the random numbers of the long input, so that the two can be compared."""

    def unit_fields(self, which, draw, rows):
        return truncate(unit_normal(rows, LONG_INPUT, self.rng(which, draw)), self.input_lmax)


class WithData(Wrapped):
    def __init__(self, inner, data):
        super().__init__(inner)
        self._data, self.data_form = data, "harmonics"

    def changed(self, sky, which):
        return self._data if which == DATA else sky

    def key(self):
        return {}


def mean_field_shift(short, long, name):
    """Return the change in the mean field, over the noise of one sky, at the worst L."""
    ours, theirs = (result.reduction.named[name] for result in (short, long))
    change = np.mean(np.subtract(ours.mean_field.halves, theirs.mean_field.halves), axis=0)[0, 0]
    noise = theirs.simulations["power"][:, 0].mean(axis=0)
    return np.sqrt(np.max(cross_spectrum(change, change)[2:60] / noise[2:60]))


def shifts(short, long):
    """Yield what changes, and its largest change in standard deviations."""
    datasets = short.dataset, long.dataset
    parts = {
        "bandpowers": [(d.values, d.covariance(hartlap=False)) for d in datasets],
        "tau_NL(L)": [(d.tau_nl.estimates, d.tau_nl.covariance) for d in datasets],
    }
    for name, ((found, covariance), (expected, reference)) in parts.items():
        errors = np.sqrt(np.diag(reference))
        yield f"The data's {name}", np.abs((found - expected) / errors).max()
        yield "Their covariance", np.abs((covariance - reference) / np.outer(errors, errors)).max()
    for name in long.dataset.blocks:
        rows = long.simulations[name]
        change = (short.simulations[name] - rows).mean(axis=0)
        yield f"The simulations' mean {name}", np.abs(change / rows.std(axis=0)).max()
    for source in "lensing", "tau_nl":
        yield f"The mean field of {source}", mean_field_shift(short, long, source)


def main():
    values = VALUES | {"splits": [SPLIT], "simulations": {"count": SKIES}}
    pipeline = assemble(BuildSettings.from_dict(values))
    given, ends = pipeline.sims, (pipeline.sims.input_lmax, LONG_INPUT)
    both = [Nested(given.instrument, given.model, input_lmax=last) for last in ends]
    data = both[1].data()
    with tempfile.TemporaryDirectory() as store:
        short, long = (pipeline.with_sims(WithData(sims, data)).run(store) for sims in both)
        print(f"The short input ends at l = {ends[0]}")
        for quantity, shift in shifts(short, long):
            print(f"{quantity}: {shift:.1e} sigma")


if __name__ == "__main__":
    main()
