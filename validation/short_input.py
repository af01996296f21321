"""What the short input of a small build changes, on the same skies with and without it.

The maps have uneven noise, and a mask with no taper and 300 holes of about a pixel. Both builds
analyse one data map. Run it with: python validation/short_input.py
"""

import tempfile
from pathlib import Path
from unittest.mock import patch

import healpy
import numpy as np
from stored_skies import context_of

from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.build.skies import simulated
from cmblenslike.maps.harmonics import cross_spectrum, truncate, unit_normal

SKIES, LONG_INPUT = 100, 1256
ESTIMATOR = {"estimator": "temperature", "cmb_range": [2, 64]}
SPLIT = {"beam": 40, "noise": {"temperature": 30, "contrast": 6}}
HOLES = {"count": 300, "radius": 15, "apodization": 0}
VALUES = {
    "nside": 128,
    "lmax": 256,
    "pixel_window": False,
    "deboosted": True,
    "mask": {"sky_fraction": 0.7, "apodization": 0, "holes": HOLES},
    "cmb": {"tt": {"range": [10, 249], "width": 20}},
    "lensing": ESTIMATOR | {"bins": {"edges": [2, 20, 60]}},
    "tau_nl": ESTIMATOR | {"range": [1, 10], "modulated": 4},
}


def settings_with(split, kind="isotropic", **simulations):
    changes = {"splits": [split], "simulations": {"count": SKIES, **simulations}}
    return BuildSettings.from_dict(VALUES | changes | {"filter": {"kind": kind}})


def write_data(path):
    # Only this filter's skies keep their maps.
    settings = settings_with(SPLIT, kind="optimal", input_lmax=LONG_INPUT)
    context = context_of(settings, path.parent)
    skies = simulated.SimulatedSkies(context.instrument, context.fiducial)
    maps = skies.sky(simulated.Stream.DATA, 0).observation.maps[0]
    healpy.write_map(path, maps[0], dtype=np.float32, column_units="uK")


def nested_draw(rows, lmax, rng):
    """Give a short input the numbers of the long one, so that the skies can be compared."""
    return truncate(unit_normal(rows, LONG_INPUT, rng), lmax)


def mean_field_shift(short, long, source):
    """Return the change in the mean field, over the noise of one sky, at the worst L."""
    fields = [result.reduction.main.measurements.mean_field for result in (short, long)]
    change = sum(fields[0].half(i)[source][0] - fields[1].half(i)[source][0] for i in (0, 1)) / 2
    noise = long.reduction.simulations[f"power/{source}"][:, 0].mean(axis=0)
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
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(folder / "data.fits")
        split = SPLIT | {"data": folder / "data.fits"}
        with patch.object(simulated, "unit_normal", nested_draw):
            short = build(settings_with(split), folder)
        long = build(settings_with(split, input_lmax=LONG_INPUT), folder)
        print(f"The short input ends at l = {short.reduction.settings.unlensed_lmax}")
        for quantity, shift in shifts(short, long):
            print(f"{quantity}: {shift:.1e} sigma")


if __name__ == "__main__":
    main()
