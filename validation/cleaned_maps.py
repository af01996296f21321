"""The null tests of Planck's SMICA against its NILC map.

`python validation/cleaned_maps.py DATA STORE` prints the table of docs/validation.md. DATA is the
folder of public test data in docs/contributing.md.
"""

import sys
from pathlib import Path

import numpy as np

from cmblenslike.build.run import build
from cmblenslike.build.settings import BuildSettings
from cmblenslike.tau_nl import weighted_estimate

SIMULATIONS, BANDS = 100, (slice(2, 10), slice(10, 30), slice(30, 65))
NOISES = {
    "White, 5 uK-arcmin": {"temperature": 5},
    "White, 80 uK-arcmin": {"temperature": 80},
    # This knee and slope give the excess that the row before has in each band.
    "80 uK-arcmin, knee 13.5, slope 2.5": {"temperature": 80, "knee": 13.5, "slope": 2.5},
}


def run(data, store, noise):
    folder = data / "planck_maps_nside128"

    def splits(name):
        sky = {"file": folder / f"map_{name}_nside_128.fits", "unit": "uK"}
        return [{"data": sky, "beam": 60, "noise": noise}]

    settings = {
        "nside": 128,
        "lmax": 64,
        "pixel_window": data / "healpix_pixwin",
        "splits": splits("smica"),
        "mask": {"map": folder / "com_mask_cutoff_0.9_nside_128.fits", "apodization": 120},
        "maps": {"nilc": {"splits": splits("nilc")}, "residual": {"difference": ["main", "nilc"]}},
        "tau_nl": "smica",
        "reconstructions": {
            "smica": {"cmb_range": [2, 64], "range": [1, 10], "modulated": 10},
            "nilc": {"like": "smica", "maps": "nilc"},
            "residual": {"like": "smica", "maps": "residual"},
        },
        "simulations": {"count": SIMULATIONS},
    }
    return build(BuildSettings.from_dict(settings), store, progress=False)


def main(data, store):
    print(
        "| Noise simulated in each map | The difference's power over the simulations', at l = 2-9, "
        "10-29 and 30-64 | `nilc less smica` | Its shift in tau_NL | `null map residual` |"
    )
    print("|---|---|---|---|---|")
    for title, noise in NOISES.items():
        result = run(data, store, noise)
        residual, tests = result.reduction.named["residual"], result.dataset.null_tests
        between, null = tests["nilc less smica"], tests["null map residual"]
        sims, count = residual.reconstruction.sims, result.reduction.analysis.count
        own = sims.data().observation.spectra["tt"]
        simulated = np.mean([sims.sim(n).observation.spectra["tt"] for n in range(count)], axis=0)
        ratios = ", ".join(f"{(own[band] / simulated[band]).mean():.3g}" for band in BANDS)
        shift = f"{between.shift.value:.0f} +- {between.shift.error:.0f}"
        found = f"p = {between.probability:.2g} | {shift} | p = {null.probability:.2g}"
        print(f"| {title} | {ratios} | {found} |")
    value, error = weighted_estimate(result.dataset.tau_nl)
    print(f"SMICA's own tau_NL is {value:.0f} +- {error:.0f}")
    own, simulated = (s["power"][:, 0, 1:11] for s in (residual.data, residual.simulations))
    print("The null map's power over the mean, from L = 1:", (own[0] / simulated.mean(0)).round(1))


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
